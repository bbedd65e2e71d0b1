"""Limits disk use by removing files that came from an archive, are unmodified, and are not in use."""

import os
from stat import S_IXUSR

from ..system import lru
from ..system.syscalls import (
    call_ignoring_oserror,
    list_directory,
    log_debug,
    original_os,
    path_exists,
    remove_tree,
    replace_path,
)
from ..venv import layout
from ..venv.install_root import (
    KEY_FILE,
    SNAPSHOTS_DIRECTORY,
    UNPACKED_MARKER,
    UNPACKING_MARKER,
    UNSYNCED_PREFIX,
    USER_OWNED_PATHS_FILE,
    read_key,
)
from ..venv.nested_wheel import FileEntry
from . import inventory, leases, links, registry
from .installation import Installation
from .inventory import FileInventory

MAX_INSTALLATIONS_PER_APPLICATION = 4
MAX_INSTALLATIONS = 100
MAX_TOTAL_BYTES = 20 * 1000**3
_DISCARDED_PREFIX = ".discarded-"


def list_installations(root: str) -> list[Installation]:
    paths = [original_os.join(root, name) for name in list_directory(root) if not name.startswith(".")]
    return [installation for installation in map(Installation, paths) if path_exists(installation.state.root)]


def is_evicted(installation: Installation) -> bool:
    return not any(has_packed_files(installation, name) for name in installation.list_roots())


def has_packed_files(installation: Installation, name: str) -> bool:
    return any(
        path_exists(original_os.join(installation.get_state_directory(name), marker))
        for marker in (UNPACKING_MARKER, UNPACKED_MARKER)
    )


def select_evictable(root: str) -> list[Installation]:
    """Return the installations in ``root`` that exceed the limits: orphans first, then the least recently used."""
    metadata = {
        installation: installation.read_metadata()
        for installation in list_installations(root)
        if not is_evicted(installation) or not path_exists(installation.state.prefix + KEY_FILE)
    }
    entries = [(installation, installation.get_last_use_time()) for installation in metadata]
    return lru.select_evictable(
        sorted(entries, key=lambda entry: (path_exists(metadata[entry[0]].archive_path), entry[1]), reverse=True),
        max_count=MAX_INSTALLATIONS,
        max_bytes=MAX_TOTAL_BYTES,
        max_per_group=MAX_INSTALLATIONS_PER_APPLICATION,
        get_size=lambda installation: int(metadata[installation].size),
        get_group=lambda installation: metadata[installation].name or metadata[installation].title,
    )


def evict_over_limit(root: str) -> None:
    for installation in select_evictable(root):
        call_ignoring_oserror(evict_installation, installation)
    remove_stale_entries(root)


def remove_stale_entries(root: str) -> None:
    """Remove the directories of interrupted evictions in ``root``, and stale registry entries."""
    for name in list_directory(root):
        if name.startswith(_DISCARDED_PREFIX):
            call_ignoring_oserror(remove_tree, original_os.join(root, name))
    for entry in filter(_is_stale, registry.list_registry_entries({root, *registry.get_home_roots()})):
        call_ignoring_oserror(original_os.unlink, entry.path)


def _is_stale(entry: registry.RegistryEntry) -> bool:
    """Return whether the installation of ``entry`` is missing, or its archive path belonged to a deleted release."""
    installation = Installation(entry.installation_path)
    if not path_exists(installation.state.root):
        return not (entry.is_external and path_exists(entry.archive_path))  # Its volume may be mounted again.
    return not path_exists(entry.archive_path) and path_exists(installation.read_metadata().archive_path)


def evict_installation(installation: Installation) -> bool:
    """Remove the unmodified files of ``installation``. Return False if it is in use.

    The directory is removed too, unless the program has created, modified or deleted files in it.
    """
    if not installation.lock(wait=False):
        return False
    try:
        if leases.list_held_leases(installation.root):
            return False
        log_debug(f"evicting {installation.root}")
        is_empty = [evict_root(installation, name, preserve_modes=True) for name in installation.list_roots()]
        if all(is_empty) and list_directory(installation.root) == [layout.STATE]:
            delete_installation(installation)
    finally:
        installation.unlock()
    return True


def reuse_orphaned_environment(installation: Installation, dependencies: list[str]) -> None:
    """Give ``installation`` an idle environment with the same ``dependencies`` whose archive no longer exists.

    Otherwise, jobs that run from temporary paths would each unpack the same wheels and evict the previous job's.
    """
    for other in list_installations(original_os.dirname(installation.root)):
        state = other.get_state_directory(layout.ENVIRONMENT)
        marker_path = original_os.join(state, UNPACKED_MARKER)
        is_reusable = (read_key(state) or [])[1:-1] == dependencies and path_exists(marker_path)
        if is_reusable and not path_exists(other.read_metadata().archive_path) and other.lock(wait=False):
            try:
                has_siblings = other.list_roots(layout.ENVIRONMENT) != [layout.ENVIRONMENT]
                if (
                    has_siblings
                    or leases.list_held_leases(other.root)
                    or FileInventory(other, layout.ENVIRONMENT).has_user_data()
                ):
                    continue
                log_debug(f"reusing the environment of {other.root}")
                replace_path(original_os.dirname(state), original_os.join(installation.root, layout.ENVIRONMENT))
            finally:
                other.unlock()
            evict_installation(other)
            return


def delete_installation(installation: Installation) -> None:
    """Delete the locked ``installation``. Rename it first, so that a kill cannot leave it partially deleted."""
    name = f"{_DISCARDED_PREFIX}{original_os.getpid()}-{original_os.time()}"
    discarded_path = original_os.join(original_os.dirname(installation.root), name)
    if os.name == "nt":  # Windows cannot move a directory that has an open file in it.
        installation.unlock()
    replace_path(installation.root, discarded_path)
    remove_tree(discarded_path)
    registry.unregister_installation(installation.root)


def _has_new_mode(status: os.stat_result, versions: list[FileEntry] | None) -> bool:
    """Ignore added group permissions, which a recursive chmod of the volume causes."""
    mode = status.st_mode
    return bool(versions) and all(entry.mode & ~mode or mode & ~entry.mode & S_IXUSR for entry in versions or ())


def evict_root(installation: Installation, name: str, *, preserve_modes: bool = False) -> bool:
    """Remove the unmodified files of the idle install root ``name``. Return True if that removed the whole root.

    With ``preserve_modes``, also retain each file that the program has made executable or less accessible.
    """
    file_inventory = FileInventory(installation, name)
    files, state = file_inventory.files, file_inventory.state
    link_table = links.LinkTable(installation, file_inventory)
    # Classify before deleting anything, since a database counts as user data only while its journal exists.
    unmodified = [(path, status) for path, status, is_user_data in file_inventory.classify_paths() if not is_user_data]
    if preserve_modes and file_inventory.is_unpacked and call_ignoring_oserror(state.supports_modes):
        versions = file_inventory.entries_by_path
        unmodified = [(path, status) for path, status in unmodified if not _has_new_mode(status, versions.get(path))]
    file_inventory.mark_not_unpacked(file_inventory.find_deleted_paths() - link_table.inherited_deletions)
    link_table.remove_intact_links()
    for path, status in unmodified:
        remove = original_os.rmdir if inventory.is_directory_status(status) else original_os.unlink
        call_ignoring_oserror(remove, files.prefix + path)
    if (
        set(list_directory(files.root)) - {layout.STATE}
        or path_exists(state.prefix + USER_OWNED_PATHS_FILE)
        or link_table.links
    ):
        if file_inventory.is_environment:
            retained = (KEY_FILE, SNAPSHOTS_DIRECTORY, USER_OWNED_PATHS_FILE, UNSYNCED_PREFIX, links.TABLE_FILE)
            for state_name in set(list_directory(state.root)):
                if not state_name.startswith(retained):
                    remove_tree(state.prefix + state_name)
        return False
    remove_tree(files.root)
    if name != layout.APP:
        remove_tree(state.root)
    return True
