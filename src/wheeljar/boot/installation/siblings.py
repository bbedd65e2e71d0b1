"""Moves or links the user data of sibling roots into the install root that a start uses."""

import os
from stat import S_IMODE

from ..system.locks import is_open_for_writing
from ..system.syscalls import (
    SEP,
    call_ignoring_oserror,
    list_directory,
    log_debug,
    original_os,
    path_exists,
    remove_tree,
    replace_path,
)
from ..unpack import unpacker
from ..venv import layout, mtime_stamps
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import InstallRoot, read_key, read_user_owned_paths, save_user_owned_paths
from ..venv.nested_wheel import FileEntry
from . import conflicts, deletions, eviction, inventory, upgrade
from .conflicts import ConflictLog
from .installation import Installation
from .inventory import FileInventory
from .links import LinkTable, LinkTarget


class RootUserData:
    """The user data of the install root ``name`` itself, as opposed to what it has inherited through links.

    Paths use this Python's layout.
    """

    def __init__(self, installation: Installation, name: str, *, trusts_stamps: bool = False) -> None:
        self.name = name
        self.inventory = file_inventory = FileInventory(installation, name, trusts_stamps=trusts_stamps)
        self.link_table = table = LinkTable(installation, file_inventory)
        user_paths = [path for path, _, is_user_data in file_inventory.classify_paths() if is_user_data]
        prefix = file_inventory.files.prefix
        convert_path = layout.to_current_layout if file_inventory.is_environment else str
        #: The paths that the program has created or modified. A directory implies all of its contents.
        self.paths = [convert_path(path) for path in sorted(user_paths) if not table.is_launcher_link(prefix + path)]
        self.deleted_paths = set(map(convert_path, file_inventory.find_deleted_paths() - table.inherited_deletions))
        self.changed_links = table.find_changed_links()

    def is_empty(self) -> bool:
        return not (self.paths or self.deleted_paths or self.changed_links)

    def find_shadowing_distributions(self, install_root: InstallRoot) -> list[deletions.ShadowingDistribution]:
        """Return the distributions that the program installed here and the build in ``install_root`` replaces."""
        file_inventory = self.inventory
        if not file_inventory.is_environment or (read_key(file_inventory.state.root) or [])[1:] == install_root.key[1:]:
            return []
        return deletions.find_shadowing_distributions(
            file_inventory.files, file_inventory.python_name, file_inventory.trees, install_root.wheels
        )

    def find_versions(self, path: str) -> list[FileEntry]:
        """Return the entries that this root's builds have at ``path``."""
        return [entry for tree in self.inventory.trees if (entry := tree.find_file(path))]


class _MergeTarget:
    """A fully unpacked install root that receives user data."""

    def __init__(self, install_root: InstallRoot) -> None:
        unpacker.unpack_remaining(install_root)
        self.install_root = install_root
        self.log = ConflictLog(install_root)

    def can_overwrite(self, path: str) -> bool:
        """Return whether a file can be written at ``path`` without losing user data."""
        status, absolute_path = self.install_root.files.get_status(path), self.install_root.get_path(path)
        if status is None:
            return not inventory.has_journal(absolute_path)
        if path.endswith(conflicts.FROM_BUILD_SUFFIX):
            return mtime_stamps.has_valid_stamp(absolute_path, status)
        if path in read_user_owned_paths(self.install_root.state):
            return False
        entry = self.install_root.tree.find_file(path)
        is_unmodified = entry is not None and inventory.is_from_build(absolute_path, status, [entry], is_unpacked=True)
        return is_unmodified and not is_open_for_writing(absolute_path)

    def remove_unmodified_directory(self, path: str) -> None:
        """Remove the packed directory ``path``, unless there is user data in it."""
        status = self.install_root.files.get_status(path)
        if status and inventory.is_directory_status(status) and self._is_packed_directory(path):
            files = inventory.walk_files(self.install_root.get_path(path), status)
            if all(self.can_overwrite(file.removeprefix(self.install_root.files.prefix)) for file, _ in files):
                remove_tree(self.install_root.get_path(path))

    def is_directory(self, path: str) -> bool:
        status = self.install_root.files.get_status(path)
        return inventory.is_directory_status(status) if status else self._is_packed_directory(path)

    def _is_packed_directory(self, path: str) -> bool:
        return isinstance(self.install_root.tree.find_path(path), DirectoryNode)

    def is_outdated_code(self, source: RootUserData, path: str) -> bool:
        """Return whether ``path`` in ``source`` is modified code that this build changes or removes."""
        new_entry, versions = self.install_root.tree.find_file(path), source.find_versions(path)
        entry = new_entry or next(iter(versions), None)
        return entry is not None and entry.is_code and not _is_unchanged(new_entry, versions)

    def write_build_version(self, source: RootUserData, path: str) -> None:
        """If this build changes ``path``, which is user data in ``source``, write its version as a conflict copy."""
        new_entry, versions = self.install_root.tree.find_file(path), source.find_versions(path)
        if new_entry and not _is_unchanged(new_entry, versions):
            status = call_ignoring_oserror(original_os.stat, self.install_root.get_path(path))
            if not (status and mtime_stamps.has_same_content(self.install_root.get_path(path), status, new_entry)):
                self.log.write_conflict_copy(new_entry, versions)

    def apply_deletions(self, source: RootUserData, shadowed: set[str]) -> set[str]:
        """Delete what the program has deleted in ``source``, unless it is user data here. Return the absent paths."""
        tree = self.install_root.tree
        deleted = source.deleted_paths - deletions.find_paths_to_reinstall(
            source.deleted_paths, source.inventory.trees, tree, shadowed
        )
        deleted = set(filter(tree.find_path, deleted))
        for path in sorted(deleted, reverse=True):
            if self.is_directory(path):
                call_ignoring_oserror(original_os.rmdir, self.install_root.get_path(path))
            elif self.install_root.files.get_status(path) and self.can_overwrite(path):
                self.install_root.files.remove_file(path)
                self.write_build_version(source, path)
        return {path for path in deleted if self.install_root.files.get_status(path) is None}


def _is_unchanged(new_entry: FileEntry | None, versions: list[FileEntry]) -> bool:
    return new_entry is not None and any(version.fingerprint == new_entry.fingerprint for version in versions)


def merge_siblings(
    installation: Installation, install_root: InstallRoot, names: list[str], preferred_name: str
) -> None:
    """Move the user data of the idle roots ``names`` into ``install_root``, and delete those roots.

    Of two versions of a path, the one in the root ``preferred_name`` keeps the path. A killed merge is safe to repeat.
    """
    for name in names:
        log_debug(f"merging {name} into {install_root.root}")
        source = RootUserData(installation, name)
        if not source.is_empty():
            destination, shadowing = _MergeTarget(install_root), source.find_shadowing_distributions(install_root)
            for distribution in shadowing:
                upgrade.back_up_distribution(source.inventory, distribution)
                destination.log.add_conflict(distribution.dist_info, conflicts.EDITED_SUFFIX)
            source = RootUserData(installation, name) if shadowing else source
            # A file that is moved away must not count as deleted at the next attempt.
            source.inventory.mark_not_unpacked(source.inventory.find_deleted_paths())
            for path in source.paths:
                _move_user_data(source, destination, path, is_preferred=name == preferred_name)
            destination.apply_deletions(source, {distribution.wheel_name for distribution in shadowing})
            destination.log.report_conflicts()
            if source.inventory.is_environment:
                upgrade.relocate_user_scripts(install_root)
            save_user_owned_paths(source.inventory.state, set())
        is_removed = eviction.evict_root(installation, name)
        if is_removed and source.paths and install_root.name == layout.APP:
            # The program may have stored the absolute paths of its files.
            call_ignoring_oserror(original_os.symlink, layout.APP, source.inventory.files.root, True)


def _move_user_data(source: RootUserData, destination: _MergeTarget, path: str, *, is_preferred: bool) -> None:
    install_root, old_path = destination.install_root, source.link_table.get_absolute_path(path)
    status = call_ignoring_oserror(original_os.lstat, old_path)
    if status is None:  # A journal that was moved with its database.
        return
    if inventory.is_directory_status(status) and destination.is_directory(path):
        install_root.files.make_directory(path)
        mode = _make_writable(install_root.get_path(path))
        _make_writable(old_path)
        for name in sorted(list_directory(old_path)):
            _move_user_data(source, destination, path + SEP + name, is_preferred=is_preferred)
        call_ignoring_oserror(original_os.chmod, install_root.get_path(path), mode)
        call_ignoring_oserror(original_os.rmdir, old_path)
        return
    suffix = ""
    destination.remove_unmodified_directory(path)
    if destination.is_outdated_code(source, path):
        suffix = conflicts.EDITED_SUFFIX
    elif not destination.can_overwrite(path):
        is_bytecode = original_os.basename(original_os.dirname(path)) == inventory.BYTECODE_DIRECTORY
        if _is_duplicate(old_path, install_root.get_path(path)) or is_bytecode:
            original_os.unlink(old_path)
            return
        if is_preferred and not destination.is_directory(path) and install_root.files.get_status(path):
            destination.log.back_up_path(path, conflicts.CONFLICT_SUFFIX)
        else:
            suffix = conflicts.CONFLICT_SUFFIX
    if suffix:
        # Rename it in its own root, so that no kill can leave its journal beside the other database.
        while os.path.lexists(old_path + suffix) or install_root.files.get_status(path + suffix):
            suffix += "~"
        conflicts.rename_with_journals(old_path, old_path + suffix)
        destination.log.add_conflict(path, suffix.rstrip("~"))
    elif install_root.tree.find_file(path) and not source.find_versions(path):
        save_user_owned_paths(install_root.state, read_user_owned_paths(install_root.state) | {path})
    _make_parent(destination, path)
    if inventory.is_directory_status(status) and not suffix:
        install_root.files.remove_file(path)
    if inventory.is_directory_status(status):
        mode = _make_writable(old_path + suffix)
        replace_path(old_path + suffix, install_root.get_path(path + suffix))
        call_ignoring_oserror(original_os.chmod, install_root.get_path(path + suffix), mode)
    else:
        for journal_suffix in ("", *inventory.JOURNAL_SUFFIXES):
            if not journal_suffix or path_exists(old_path + suffix + journal_suffix):
                replace_path(old_path + suffix + journal_suffix, install_root.get_path(path + suffix + journal_suffix))
    if not suffix:
        destination.write_build_version(source, path)


def _make_writable(directory: str) -> int:
    """Return the previous mode of ``directory``. Moving it, or an entry in it, needs write permission."""
    mode = S_IMODE(original_os.stat(directory).st_mode)
    call_ignoring_oserror(original_os.chmod, directory, mode | 0o700)
    return mode


def _make_parent(destination: _MergeTarget, path: str) -> None:
    """Create the parent directory of ``path``. Back up any file that has the path of an ancestor."""
    install_root, parent = destination.install_root, ""
    for name in path.split(SEP)[:-1]:
        parent = original_os.join(parent, name)
        if install_root.files.get_status(parent) and not os.path.isdir(install_root.get_path(parent)):
            destination.log.back_up_path(parent, conflicts.CONFLICT_SUFFIX)
    install_root.files.make_directory(parent)


def _is_duplicate(path: str, other_path: str) -> bool:
    import filecmp

    if os.path.islink(path) or os.path.islink(other_path):
        target = call_ignoring_oserror(original_os.readlink, path)
        return target == call_ignoring_oserror(original_os.readlink, other_path)
    is_database = inventory.has_journal(path) or inventory.has_journal(other_path)
    return not is_database and os.path.isfile(other_path) and filecmp.cmp(path, other_path, shallow=False)


def link_siblings(
    installation: Installation, install_root: InstallRoot, roots: list[RootUserData], signature: str
) -> None:
    """Link each user data path of ``roots`` into ``install_root``. Earlier roots take precedence."""
    sources = [root for root in roots if root.name != install_root.name and not root.is_empty()]
    table = LinkTable(installation, FileInventory(installation, install_root.name))
    if sources or table.links:
        _SiblingLinker(_MergeTarget(install_root), table, roots).link_sources(sources)
    table.save(signature)


class _SiblingLinker:
    def __init__(self, destination: _MergeTarget, table: LinkTable, roots: list[RootUserData]) -> None:
        self._destination = destination
        self._link_table = table
        #: For each target whose link the program has changed, its new path, or "" if it was deleted.
        self._new_paths: dict[LinkTarget, str] = {}
        for root in reversed(roots):
            prefix = root.inventory.files.prefix
            for link, new_path in root.changed_links:
                is_in_root = new_path.startswith(prefix)
                self._new_paths[link.target] = layout.to_current_layout(new_path[len(prefix) :]) if is_in_root else ""
        self._linked_paths: set[str] = set()

    def link_sources(self, sources: list[RootUserData]) -> None:
        destination, table = self._destination, self._link_table
        shadowed = {}
        for source in sources:
            shadowed[source.name] = shadowing = source.find_shadowing_distributions(destination.install_root)
            hidden = {path for distribution in shadowing for path in (distribution.dist_info, *distribution.paths)}
            self._new_paths |= {(source.name, layout.to_current_layout(path)): "" for path in hidden}
            for path in source.paths:
                self._link_path(source, path)
        intact = filter(table.is_intact, table.links.values())
        stale = [
            link
            for link in intact
            if self._new_paths.get(link.target, link.path) != link.path or not os.path.lexists(link.target_path)
        ]
        table.inherited_deletions |= {link.path for link in stale if destination.install_root.tree.find_path(link.path)}
        table.remove_links(stale)
        for source in sources:
            names = {distribution.wheel_name for distribution in shadowed[source.name]}
            absent = {path for path in source.deleted_paths if destination.install_root.files.get_status(path) is None}
            table.inherited_deletions |= destination.apply_deletions(source, names) - absent
        destination.log.report_conflicts()

    def _link_path(self, source: RootUserData, source_path: str) -> None:
        destination, target_path = self._destination, source.link_table.get_absolute_path(source_path)
        path = self._new_paths.get((source.name, source_path), source_path)
        is_journal = path.endswith(inventory.JOURNAL_SUFFIXES) and path_exists(target_path.rpartition("-")[0])
        # SQLite resolves the link to a database, and creates the journals in its target's directory.
        if not path or is_journal or path in self._linked_paths or destination.is_outdated_code(source, path):
            return
        is_directory = inventory.is_directory_status(original_os.lstat(target_path))
        if is_directory and self._needs_per_entry_links(source, source_path, path):
            for name in set(list_directory(target_path)) - {inventory.BYTECODE_DIRECTORY}:
                self._link_path(source, source_path + SEP + name)
            return
        absolute_path = destination.install_root.get_path(path)
        is_below_link = os.path.realpath(original_os.dirname(absolute_path)) != original_os.dirname(absolute_path)
        existing = self._link_table.links.get(path)
        is_intact = existing is not None and self._link_table.is_intact(existing)
        if is_below_link or (existing and not is_intact) or not (is_intact or destination.can_overwrite(path)):
            return
        self._linked_paths.add(path)
        if not (existing and existing.target_path == target_path):
            self._link_table.add_link(path, (source.name, source_path), target_path)
            self._link_table.inherited_deletions.discard(path)
            destination.write_build_version(source, path)

    def _needs_per_entry_links(self, source: RootUserData, source_path: str, path: str) -> bool:
        return self._destination.is_directory(path) or any(
            name == source.name and other_path.startswith(source_path + SEP) for name, other_path in self._new_paths
        )
