"""The symbolic links through which a virtual environment accesses the user data of its siblings.

The program may delete, replace or rename a link. A table of the created links reveals those changes, which are applied
to the targets once no process can have them open.
"""

import os
import zlib
from errno import EPERM
from stat import S_ISLNK, S_ISREG

from ..system.directory_writer import DirectoryWriter
from ..system.syscalls import SEP, call_ignoring_oserror, original_os, remove_tree, replace_path
from ..venv import layout, mtime_stamps
from ..venv.install_root import read_user_owned_paths, save_user_owned_paths
from . import conflicts, inventory
from .installation import Installation
from .inventory import FileInventory

#: In an environment's state directory. NUL-separated: a signature, then the five fields of each link.
TABLE_FILE = "links"
#: Holds a hard link to each symbolic link. Its link count distinguishes a deleted link from one moved elsewhere.
_HARD_LINKS_DIRECTORY = "links.d"
#: An install root's name, and a path in it, in this Python's layout.
LinkTarget = tuple[str, str]


class SiblingLink:
    """A link at ``path`` to ``target``, whose absolute path is ``target_path``, or an inherited deletion."""

    def __init__(self, path: str, target: LinkTarget, target_path: str, checksum: str) -> None:
        self.path = path
        self.target = target
        self.target_path = target_path
        #: The CRC of the target when the link was created, or "" if it is not a file.
        self.checksum = checksum


def read_links(state: str) -> tuple[str, list[SiblingLink]]:
    """Return the signature and the rows of the table in the state directory ``state``."""
    signature, *fields = os.fsdecode(DirectoryWriter(state).read_file(TABLE_FILE) or b"").split("\0")
    rows = zip(*[iter(fields)] * 5, strict=False)
    return signature, [
        SiblingLink(layout.to_current_layout(path), (root, layout.to_current_layout(root_path)), target_path, crc)
        for path, root, root_path, target_path, crc in rows
    ]


def compute_checksum(path: str) -> str:
    status = call_ignoring_oserror(original_os.lstat, path)
    is_regular_file = status is not None and S_ISREG(status.st_mode) and not inventory.has_journal(path)
    return f"{mtime_stamps.compute_file_crc(path)}" if is_regular_file else ""


class LinkTable:
    """The links of the install root that ``file_inventory`` describes. Paths use this Python's layout."""

    def __init__(self, installation: Installation, file_inventory: FileInventory) -> None:
        self._installation = installation
        self._inventory = file_inventory
        self.signature, rows = read_links(file_inventory.state.root)
        self.links = {row.path: row for row in rows if row.target_path}
        self.inherited_deletions = {self._to_root_layout(row.path) for row in rows if not row.target_path}

    def _to_root_layout(self, path: str) -> str:
        return layout.to_python_layout(path, self._inventory.python_name)

    def get_absolute_path(self, path: str) -> str:
        return self._inventory.files.prefix + self._to_root_layout(path)

    def is_intact(self, link: SiblingLink) -> bool:
        return call_ignoring_oserror(original_os.readlink, self.get_absolute_path(link.path)) == link.target_path

    def is_launcher_link(self, absolute_path: str) -> bool:
        """Return whether the launcher created the link ``absolute_path``. After a kill, the table may lack it."""
        target_path = call_ignoring_oserror(original_os.readlink, absolute_path) or ""
        root = target_path.removeprefix(self._installation.root + SEP).partition(SEP)[0]
        is_to_sibling = target_path.startswith(self._installation.root + SEP) and root != self._inventory.name
        is_to_environment = self._inventory.is_environment and layout.get_root_kind(root) == layout.ENVIRONMENT
        if is_to_sibling and is_to_environment:
            return True
        return any(link.target_path == target_path for link in self.links.values())

    def find_changed_links(self) -> list[tuple[SiblingLink, str]]:
        """List each link that the program has changed, with its new absolute path, or "" if it was deleted."""
        changed = [link for link in self.links.values() if not self.is_intact(link)]
        if not changed:
            return []
        paths_by_target = {}
        for file_inventory in inventory.iter_inventories(self._installation, trusts_stamps=True):
            table = LinkTable(self._installation, file_inventory)
            intact_links = filter(table.is_intact, table.links.values())
            intact_paths = {table.get_absolute_path(link.path) for link in intact_links}
            for path, status in file_inventory.iter_user_data_files():
                if S_ISLNK(status.st_mode) and path not in intact_paths:
                    paths_by_target[original_os.readlink(path)] = path
        return [(link, paths_by_target.get(link.target_path, "")) for link in changed]

    def add_link(self, path: str, target: LinkTarget, target_path: str) -> None:
        """Create a link at ``path``, replacing any file there. :meth:`save` records it."""
        files, state = self._inventory.files, self._inventory.state
        files.make_directory(original_os.dirname(path))
        state.make_directory(_HARD_LINKS_DIRECTORY)
        state.remove_file(staged := original_os.join(_HARD_LINKS_DIRECTORY, "staged"))
        original_os.symlink(target_path, state.prefix + staged, os.path.isdir(target_path))
        if not os.path.islink(state.prefix + staged):
            raise OSError(EPERM, "this system does not support symbolic links")
        state.remove_file(hard_link := _get_hard_link_path(target_path))
        if original_os.link in os.supports_follow_symlinks:
            call_ignoring_oserror(
                lambda: original_os.link(state.prefix + staged, state.prefix + hard_link, follow_symlinks=False)
            )
        replace_path(state.prefix + staged, files.prefix + path)
        self.links[path] = SiblingLink(path, target, target_path, compute_checksum(target_path))

    def save(self, signature: str) -> None:
        rows = [*self.links.values(), *(SiblingLink(path, ("", ""), "", "") for path in self.inherited_deletions)]
        fields = [field for row in rows for field in (row.path, *row.target, row.target_path, row.checksum)]
        if signature or fields:
            self._inventory.state.write_if_changed(TABLE_FILE, os.fsencode("\0".join([signature, *fields])))
        else:
            self._inventory.state.remove_file(TABLE_FILE)

    def remove_links(self, links: list[SiblingLink]) -> None:
        """Remove ``links``. Save the table first, since a recorded but missing link counts as a user deletion."""
        for link in links:
            del self.links[link.path]
        self.save("")
        for link in links:
            if self.is_intact(link):
                original_os.unlink(self.get_absolute_path(link.path))

    def remove_intact_links(self) -> None:
        """Discard the links and deletions inherited from siblings. The root must be marked as not unpacked."""
        self.inherited_deletions = set()
        self.remove_links(list(filter(self.is_intact, self.links.values())))

    def is_replaced(self, link: SiblingLink) -> bool:
        """Return whether another file has replaced ``link``, and the link no longer exists at any path.

        A link that was only deleted does not count: a backup that the program made of it has none of the data.
        """
        status = self._inventory.state.get_status(_get_hard_link_path(link.target_path))
        return status is not None and status.st_nlink == 1 and os.path.lexists(self.get_absolute_path(link.path))

    def clear(self, link_paths: list[str]) -> None:
        """Remove the table, and then the links at ``link_paths``."""
        self.links, self.inherited_deletions = {}, set()
        self.save("")
        for path in link_paths:
            self._inventory.files.remove_file(path)
        remove_tree(self._inventory.state.prefix + _HARD_LINKS_DIRECTORY)


def _get_hard_link_path(target_path: str) -> str:
    encoded = os.fsencode(target_path)
    return original_os.join(_HARD_LINKS_DIRECTORY, f"{zlib.crc32(encoded):08x}{zlib.adler32(encoded):08x}")


def apply_link_changes(installation: Installation, names: list[str], log: conflicts.ConflictLog) -> None:
    """Apply the program's changes to links to their targets, and remove the links. The roots ``names`` must be idle.

    Of two changes to one target, the change in the earlier of ``names`` takes precedence.
    """
    inventories = {name: FileInventory(installation, name) for name in names}
    tables = {name: LinkTable(installation, file_inventory) for name, file_inventory in inventories.items()}
    for table in tables.values():
        for link, new_path in table.find_changed_links():
            root, path = link.target
            target = tables[root].get_absolute_path(path) if root in tables else ""
            if not os.path.lexists(target):
                continue
            if new_path:
                original_os.unlink(new_path)
                conflicts.rename_with_journals(target, new_path)
            elif link.checksum and link.checksum == compute_checksum(target) and table.is_replaced(link):
                original_os.unlink(target)
            else:
                conflicts.rename_with_suffix(target, conflicts.CONFLICT_SUFFIX)
                log.add_conflict(path, conflicts.CONFLICT_SUFFIX)
            # An evicted root has no other record of a deleted packed file.
            file_inventory = inventories[root]
            if (local_path := target[len(file_inventory.files.prefix) :]) in file_inventory.entries_by_path:
                save_user_owned_paths(file_inventory.state, read_user_owned_paths(file_inventory.state) | {local_path})
    for name, table in tables.items():
        file_inventory = FileInventory(installation, name, trusts_stamps=True)
        link_paths = [path for path, _, is_user_data in file_inventory.classify_paths() if is_user_data]
        link_paths = [path for path in link_paths if table.is_launcher_link(file_inventory.files.prefix + path)]
        if link_paths or table.inherited_deletions:
            deleted = file_inventory.find_deleted_paths() - table.inherited_deletions
            FileInventory(installation, name).mark_not_unpacked(deleted)
        table.clear(link_paths)
