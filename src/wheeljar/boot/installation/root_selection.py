"""Chooses a start's install roots while another build is running, or sibling roots remain.

A running build's files must not change, and all builds should share one copy of the user data. Where an application
root cannot satisfy both, the data takes precedence.
"""

import os

from ..archive import index
from ..system.directory_writer import DirectoryWriter
from ..system.errors import WheeljarError
from ..system.locks import is_open_for_writing
from ..system.syscalls import call_ignoring_oserror, list_directory, original_os, remove_tree
from ..venv import layout
from ..venv.file_tree import FileTree
from ..venv.install_root import Environment, compute_key, read_index_snapshots, read_key
from . import deletions, eviction, leases, links, siblings
from .conflicts import ConflictLog
from .installation import Installation
from .inventory import detect_python_name
from .siblings import RootUserData

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class RootSelection:
    """The install roots for the build with ``file_tree`` and ``config_hash``. Requires the installation's lock."""

    def __init__(self, installation: Installation, file_tree: FileTree, config_hash: str) -> None:
        self._installation = installation
        self._file_tree = file_tree
        self._key = compute_key(config_hash, file_tree.wheels)
        self._metadata = metadata = installation.read_metadata()
        held_leases = leases.list_held_leases(installation.root)
        self._busy_roots = {name for lease in held_leases for name in (lease.app_root_name, lease.environment_name)}
        self._is_format_2_running = any(lease.is_format_2 for lease in held_leases)
        #: The root that the last start used comes first, and then the newer ones.
        self._app_roots = self._list_by_priority(layout.APP, metadata.app_root_name)
        self._environment_roots = self._list_by_priority(layout.ENVIRONMENT, metadata.environment_name)
        self._is_environment_idle = self._busy_roots.isdisjoint(self._environment_roots)
        # A running program may have a link's target open.
        for name in self._busy_roots.intersection(self._environment_roots):
            self._busy_roots |= {link.target[0] for link in links.read_links(installation.get_state_directory(name))[1]}
        self._user_data_by_root: dict[str, RootUserData] = {}
        self.app_root_name = self._select_app()
        self.environment_name = layout.ENVIRONMENT if self._is_environment_idle else self._select_environment()

    def _list_by_priority(self, kind: str, last_used: str) -> list[str]:
        return sorted(self._installation.list_roots(kind), key=lambda name: (name == last_used, len(name), name))[::-1]

    def _read_user_data(self, name: str) -> RootUserData:
        if name not in self._user_data_by_root:
            self._user_data_by_root[name] = RootUserData(self._installation, name)
        return self._user_data_by_root[name]

    def _read_key(self, name: str) -> list[str]:
        return read_key(self._installation.get_state_directory(name)) or []

    def _find_unused_name(self, kind: str) -> str:
        number = 2
        while (
            os.path.lexists(original_os.join(self._installation.root, f"{kind}{number}"))
            or f"{kind}{number}" in self._busy_roots
        ):
            number += 1
        return f"{kind}{number}"

    def _select_app(self) -> str:
        key = compute_key(layout.APP, [self._file_tree.application])
        matching = [name for name in self._app_roots if self._read_key(name) == key]
        running = next((name for name in matching if name in self._busy_roots), "")
        # A format 2 launcher uses only ``app``, so a rollback to it would not find the user data of a sibling.
        is_app_usable = layout.APP not in self._busy_roots or layout.APP in matching or self._is_format_2_running
        if self._app_roots == [layout.APP] and is_app_usable:
            return layout.APP
        roots_with_data = [name for name in self._app_roots if name != running and self._has_app_data(name)]
        if running and self._busy_roots.isdisjoint(roots_with_data):  # The data of the idle roots is moved into it.
            return running
        if running and self._has_app_data(running):
            roots_with_data = [name for name in self._app_roots if name in (running, *roots_with_data)]
        if roots_with_data and roots_with_data[0] in self._busy_roots:
            return roots_with_data[0]
        if layout.APP in roots_with_data or is_app_usable:
            return layout.APP
        idle = [name for name in (*roots_with_data, *matching, *self._app_roots) if name not in self._busy_roots]
        return idle[0] if idle else self._find_unused_name(layout.APP)

    def _has_app_data(self, name: str) -> bool:
        """Return whether the root ``name`` has user data. A packed data file open for writing soon will be."""
        user_data = self._read_user_data(name)
        file_inventory = user_data.inventory
        packed = file_inventory.entries_by_path if name in self._busy_roots and file_inventory.is_unpacked else {}
        paths = (file_inventory.files.prefix + path for path, entries in packed.items() if not entries[0].is_code)
        return not user_data.is_empty() or any(map(is_open_for_writing, paths))

    def _select_environment(self) -> str:
        """Prefer an environment that this build can share, then an idle one that it can upgrade, then a new one."""
        shareable = [name for name in self._environment_roots if self._can_share(name)]
        idle = [name for name in self._environment_roots if name not in self._busy_roots]
        for name in (*shareable, *idle):
            # Links can add the other roots' data to a root, but cannot replace its existing data.
            others = (other for other in self._environment_roots if other != name)
            if name == self._environment_roots[0] or self._read_user_data(name).is_empty():
                return name
            if all(self._read_user_data(other).is_empty() for other in others):
                return name
        return self._find_unused_name(layout.ENVIRONMENT)

    def _can_share(self, name: str) -> bool:
        """Return whether this build has the same files as the environment ``name``, ignoring RECORD."""
        key, state = self._read_key(name), self._installation.get_state_directory(name)
        if key == self._key:
            return True
        if self._key[:-1] not in (key[:-1], key):  # An interrupted upgrade leaves the application out of the key.
            return False
        builds = list(map(FileTree, read_index_snapshots(state)))
        if any(_list_application_files(build) != _list_application_files(self._file_tree) for build in builds):
            return False
        root = original_os.dirname(state)
        trees = [build.root for build in builds]
        return not deletions.find_shadowing_distributions(
            DirectoryWriter(root), detect_python_name(root), trees, self._file_tree.wheels
        )

    def prepare_roots(self, environment: Environment, update_roots: "Callable[[], None]") -> None:
        """Call ``update_roots`` to upgrade the roots of ``environment``, then merge or link their siblings' data."""
        installation, name = self._installation, self.environment_name
        is_merge = self._is_environment_idle and (self._environment_roots != [name] or self._has_links(name))
        if is_merge:
            log = ConflictLog(environment.venv)
            links.apply_link_changes(installation, self._environment_roots, log)
            log.report_conflicts()
        elif self._has_links(name) and name not in self._busy_roots and not self._can_share(name):
            eviction.evict_root(installation, name)  # An upgrade must not write through the links.
        if self.app_root_name not in self._app_roots:
            remove_tree(installation.get_state_directory(self.app_root_name))  # A killed eviction may have left it.
        update_roots()
        idle_apps = [other for other in self._app_roots if other not in (self.app_root_name, *self._busy_roots)]
        preferred_name = self.app_root_name if self.app_root_name in self._busy_roots else self._metadata.app_root_name
        idle_apps = [other for other in idle_apps if other != layout.APP or self._has_files(other)]
        siblings.merge_siblings(installation, environment.app, idle_apps, preferred_name)
        installation.state.make_directory(original_os.join("..", layout.APP))  # The environment's .pth file names it.
        others = [other for other in self._environment_roots if other != name]
        if is_merge:
            siblings.merge_siblings(installation, environment.venv, others, self._metadata.environment_name)
        elif others:
            self._link_environments(environment, others)

    def _has_files(self, name: str) -> bool:
        return (
            bool(list_directory(original_os.join(self._installation.root, name)))
            or not self._read_user_data(name).is_empty()
        )

    def _has_links(self, name: str) -> bool:
        return bool(links.read_links(self._installation.get_state_directory(name))[1])

    def _link_environments(self, environment: Environment, others: list[str]) -> None:
        """Link to the user data in ``others``, unless none has been in use since this build last scanned them."""
        running = leases.find_busy_roots(self._installation.root)
        signature = " ".join([*self._key, *sorted(running.intersection(others))])
        is_current = self.environment_name == self._environment_roots[0]
        is_repeat = is_current and links.read_links(environment.venv.state.root)[0] == signature
        if is_repeat and running.isdisjoint(others):
            return
        names = dict.fromkeys([*self._environment_roots, self.environment_name])
        roots = [RootUserData(self._installation, name, trusts_stamps=is_repeat) for name in names]
        try:
            siblings.link_siblings(self._installation, environment.venv, roots, signature)
        except PermissionError as error:
            raise WheeljarError(
                f"another build is running, and this one cannot link to the files that the program wrote in its "
                f"environment in {self._installation.root}: {error.strerror}. Stop that build first."
            ) from None
        # ``env`` stays unpacked, since the merge upgrades it in place.
        for name in set(others) - {layout.ENVIRONMENT, *running}:
            if eviction.has_packed_files(self._installation, name):
                call_ignoring_oserror(eviction.evict_root, self._installation, name)


def _list_application_files(file_tree: FileTree) -> dict[str, object]:
    """Return the fingerprint of each file, except RECORD, that the application installs in the virtual environment."""
    entries = file_tree.root.walk_files({file_tree.application})
    return {entry.path: entry.fingerprint for entry in entries if not entry.flags & index.RECORD}
