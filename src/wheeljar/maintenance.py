"""Lists and removes what wheeljar stores on disk: installations, the build cache, and the logs of ``start``."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.installation import eviction, inventory, leases, lookup, pythons, registry
from wheeljar.boot.installation.deployment import Deployment
from wheeljar.boot.installation.installation import Installation
from wheeljar.boot.system import cache, permissions
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import layout
from wheeljar.cache import build_eviction
from wheeljar.cache.build_cache import try_exclusive_lock
from wheeljar.run import daemon


@dataclass(frozen=True)
class CacheItem:
    path: str
    size: int
    last_used: float
    #: What it is, and its state.
    description: str
    #: For an installation, the size of the files that its program created or modified.
    user_data_size: int | None = None


@dataclass(frozen=True)
class PruneResult:
    removed_count: int
    freed_bytes: int
    #: How many were left because they are in use.
    in_use_count: int


def _list_installation_roots() -> list[str]:
    return registry.get_cache_override_roots() or list(dict.fromkeys(registry.get_all_roots()))


def _list_installations() -> list[Installation]:
    """List the installations in WHEELJAR_CACHE if it is set, or else all of them, including those in other roots."""
    roots = _list_installation_roots()
    paths = [installation.root for root in roots for installation in eviction.list_installations(root)]
    paths += [entry.installation_path for entry in registry.list_registry_entries(roots)]
    installations = map(Installation, dict.fromkeys(paths))
    return sorted(filter(_is_owned_by_current_user, installations), key=Installation.get_last_use_time, reverse=True)


def _is_owned_by_current_user(installation: Installation) -> bool:
    status = installation.state.get_status("")
    return status is not None and (os.name == "nt" or status.st_uid == os.geteuid())


def _measure_user_data_files(installation: Installation, *, trusts_stamps: bool = False) -> dict[str, int]:
    """Return the size of each file that the program created or modified, by path."""
    inventories = inventory.iter_inventories(installation, trusts_stamps=trusts_stamps)
    return {
        path: status.st_size for file_inventory in inventories for path, status in file_inventory.iter_user_data_files()
    }


def _is_in_use(installation: Installation) -> bool:
    installation.lock()
    try:
        return bool(leases.list_held_leases(installation.root))
    finally:
        installation.unlock()


def _list_python_roots() -> list[str]:
    """List the directories that may hold unpacked bundled Pythons, given the current environment variables."""
    home_override = [os.path.expanduser(os.environ["WHEELJAR_HOME"])] if os.environ.get("WHEELJAR_HOME") else []
    roots = cache.get_override_roots() or [
        *registry.get_persistent_roots(),
        *registry.get_home_roots(),
        *home_override,
        *cache.get_temporary_roots(),
    ]
    directories = dict.fromkeys(os.path.join(root, cache.PYTHONS_DIRECTORY) for root in roots)
    return [
        directory
        for directory in directories
        if os.path.isdir(directory) and permissions.is_private(os.lstat(directory))
    ]


def _list_bundled_pythons() -> dict[str, float]:
    return {path: mtime for root in _list_python_roots() for path, mtime in pythons.list_pythons(root)}


def list_cache() -> list[CacheItem]:
    root = Path(cache.find_writable_root())
    items = []
    for installation in _list_installations():
        archive, size = installation.read_metadata().archive_path, build_eviction.measure_size(Path(installation.root))
        description = archive if os.path.exists(archive) else f"{archive}, which no longer exists"
        if _is_in_use(installation):
            description += ", in use"
        user_data_size = sum(_measure_user_data_files(installation, trusts_stamps=True).values())
        items.append(CacheItem(installation.root, size, installation.get_last_use_time(), description, user_data_size))
    for python, last_used in _list_bundled_pythons().items():
        description = "a Python for standalone archives" + (", in use" if pythons.is_in_use(python) else "")
        items.append(CacheItem(python, build_eviction.measure_size(Path(python)), last_used, description))
    for directory in map(Path, cache.list_format_1_directories()):  # Only their own launchers remove them.
        size = build_eviction.measure_size(directory)
        items.append(CacheItem(str(directory), size, directory.stat().st_mtime, "an archive of format 1"))
    for record in daemon.list_records():
        log = Path(record.process_tree.log_path)
        description = f"the log of {record.source}" + (", in use" if record.process_tree.list_processes() else "")
        size = build_eviction.measure_size(log.parent)
        items.append(CacheItem(str(log), size, daemon.get_last_write_time(record), description))
    if entries := build_eviction.list_entries(root / cache.BUILDS_DIRECTORY):
        size = sum(build_eviction.measure_size(entry) for entry, _ in entries)
        last_used = max(entry_time for _, entry_time in entries)
        items.append(CacheItem(str(root / cache.BUILDS_DIRECTORY), size, last_used, f"{len(entries)} entries"))
    return items


def prune_cache(*, everything: bool = False) -> PruneResult:
    """Remove what exceeds the limits or, with ``everything``, all that is not in use. User data is preserved."""
    root = Path(cache.find_writable_root())
    if everything:
        installations = list(filterfalse(eviction.is_evicted, _list_installations()))
    else:
        installations = [
            installation
            for directory in _list_installation_roots()
            for installation in eviction.select_evictable(directory)
            if _is_owned_by_current_user(installation)
        ]
    records = daemon.list_records() if everything else daemon.select_evictable()
    launchers = list((root / cache.LAUNCHERS_DIRECTORY).glob("*")) if everything else []
    if everything:
        python_paths = list(_list_bundled_pythons())
    else:
        python_paths = [path for directory in _list_python_roots() for path in pythons.select_evictable(directory)]
    paths = [Path(installation.root) for installation in installations]
    paths += [Path(record.process_tree.log_path).parent for record in records]
    paths += [*launchers, *map(Path, python_paths)]
    sizes = {path: build_eviction.measure_size(path) for path in paths}
    removed = [Path(installation.root) for installation in installations if eviction.evict_installation(installation)]
    removed += [Path(record.process_tree.log_path).parent for record in records if daemon.delete_record(record)]
    removed += [Path(path) for path in python_paths if pythons.evict_python(path)]
    for directory in _list_python_roots():
        pythons.remove_stale_temp_directories(directory)
    for launcher in launchers:
        launcher.unlink(missing_ok=True)
    removed += launchers
    for directory in _list_installation_roots():
        eviction.remove_stale_entries(directory)
    if (builds := root / cache.BUILDS_DIRECTORY).is_dir():
        with try_exclusive_lock(builds) as is_locked:
            if everything:
                entries = [entry for entry, _ in build_eviction.list_entries(builds)]
            else:
                entries = build_eviction.select_evictable(builds, time.time())
            sizes |= {entry: build_eviction.measure_size(entry) for entry in entries}
            removed += build_eviction.remove_entries(builds, entries) if is_locked else []
    freed = sum(sizes[path] - (build_eviction.measure_size(path) if path.exists() else 0) for path in removed)
    return PruneResult(len(removed), freed, len(sizes) - len(removed))


def remove_installation(archive: Path, confirm: Callable[[str, dict[str, int]], bool]) -> str | None:
    """Delete the installation of ``archive``, including its user data, if ``confirm`` returns True.

    ``confirm`` receives the directory and the size of each user data file. Return the directory, or None if refused.
    """
    installation = _find_installation(archive)
    in_use_error = WheeljarError(f"the installation at {installation.root} is in use. Stop its program first.")
    if _is_in_use(installation):
        raise in_use_error
    user_data_sizes = _measure_user_data_files(installation)
    if not confirm(installation.root, user_data_sizes):
        return None
    installation.lock()
    try:
        if leases.list_held_leases(installation.root):
            raise in_use_error
        if not _measure_user_data_files(installation).keys() <= user_data_sizes.keys():
            raise WheeljarError(f"the program has created more files in {installation.root} meanwhile. Try again.")
        eviction.delete_installation(installation)
    finally:
        installation.unlock()
    return installation.root


def _find_installation(archive: Path) -> Installation:
    """Find the installation of ``archive``, which need not exist and may also be the installation's path."""
    location = os.path.abspath(archive)
    if (archive / layout.STATE / "lock").is_file():
        return Installation(os.path.realpath(location))
    manifest = None
    if archive.exists():
        with suppress(WheeljarError), Archive.open(archive) as opened:
            manifest = opened.manifest
    deployment = Deployment(location, manifest)
    path = (manifest and lookup.find_in_home_override(deployment)) or lookup.find_existing_installation(deployment)[0]
    if path is None or not Installation(path).get_last_use_time():
        raise WheeljarError(f"{archive} has no installation. `wheeljar cache list` shows the existing ones.")
    return Installation(path)
