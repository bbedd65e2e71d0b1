"""Selects the build for a process started with an environment's Python.

A descendant of a running program gets that program's build, even if a newer one has been installed since. Any other
process, such as a git hook with a saved ``sys.executable``, gets the build of the archive on disk.
"""

import os
import sys

from ..archive.archive import Archive
from ..archive.index import ArchiveIndex
from ..archive.targets import read_targets
from ..system import machine
from ..system.errors import WheeljarError
from ..system.syscalls import call_ignoring_oserror, list_directory, original_os, path_exists, read_file
from ..venv import layout
from ..venv.install_root import Environment, read_index_snapshots, read_key
from ..venv.nested_wheel import NestedWheel
from . import leases, registry
from .installation import Installation
from .leases import Lease
from .opener import BUILD_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class OutdatedEnvironmentError(Exception):
    """The archive at ``location`` has another build, so it must be started to upgrade the installation."""

    def __init__(self, location: str, home: str) -> None:
        self.location = location
        #: The value of WHEELJAR_HOME that selects the installation, or "" if it needs none.
        self.home = home


def open_child_environment(prefix: str, python: str) -> Environment:
    root, name = os.path.split(prefix)
    installation = Installation(root)
    installation.lock()
    try:
        config_hash, *identities = read_key(installation.get_state_directory(name)) or [""]
        installed_id = identities.pop() if identities else ""
        metadata = installation.read_metadata()
        app_name = metadata.app_root_name
        if not path_exists(original_os.join(root, app_name)):
            app_name = layout.APP
        held_leases = [lease for lease in leases.list_held_leases(root) if lease.environment_name == name]
        lease = _find_ancestor_lease(held_leases, installed_id) or Lease.from_build(root, name, app_name, installed_id)
        is_descendant = lease in held_leases
        location = os.fsdecode(call_ignoring_oserror(read_file, lease.path) or b"") if is_descendant else ""
        location = location or metadata.archive_path
        wheels = _read_archive_wheels(location, {lease.build_id, *identities}, search_ancestors=is_descendant)
        is_app_current = read_key(installation.get_state_directory(app_name)) == [layout.APP, installed_id]
        if not (is_descendant or (wheels and is_app_current)) and _can_upgrade(installation, location):
            home = "" if registry.is_in_managed_root(root) else original_os.dirname(root)
            raise OutdatedEnvironmentError(location, home)
        wheels = wheels or _read_snapshot_wheels(installation, name, lease.build_id)
        if not wheels:
            raise WheeljarError(f"{location} was replaced or removed after this program started. Start it again.")
        # A child can outlive its parent, so it needs its own lease.
        Lease.from_build(root, name, lease.app_root_name, lease.build_id).acquire(location)
    finally:
        installation.unlock()
    return Environment(wheels, root, name, python, config_hash, lease.app_root_name)


def find_parent_prefix(location: str, build_id: str) -> str | None:
    """Return the virtual environment in which an ancestor runs ``location`` with a build other than ``build_id``.

    This finds a hosted program's spawned worker, which has copied its parent's ``sys.path``.
    """
    site_suffix = os.sep + layout.SITE
    for prefix in [entry.removesuffix(site_suffix) for entry in map(str, sys.path) if entry.endswith(site_suffix)]:
        root, name = os.path.split(prefix)
        for lease in leases.list_leases(root):
            if (
                lease.environment_name == name
                and lease.build_id != build_id
                and call_ignoring_oserror(read_file, lease.path) == os.fsencode(os.path.realpath(location))
                and any(_holds_lease(machine.read_proc(f"{pid}/maps"), lease) for pid in _iter_ancestor_pids())
            ):
                return prefix
    return None


def _holds_lease(memory_maps: bytes, lease: Lease) -> bool:
    return os.fsencode(lease.path) + b"\n" in memory_maps


def _can_upgrade(installation: Installation, location: str) -> bool:
    """Return whether this process can upgrade ``installation`` by starting the archive at ``location``."""
    if not _is_owner(installation.root) or not original_os.access(installation.state.root, os.W_OK):
        return False
    try:
        with Archive.open(location) as archive:
            return bool(archive.manifest.launcher_digest)
    except WheeljarError:
        return False


def _is_owner(root: str) -> bool:
    return sys.platform == "win32" or original_os.stat(root).st_uid == os.geteuid()


def _find_ancestor_lease(held_leases: list[Lease], installed_id: str) -> Lease | None:
    """Return the lease in ``held_leases`` that belongs to an ancestor of this process, or None."""
    build_id = os.environ.get(BUILD_VARIABLE, "")
    if len(matching := [lease for lease in held_leases if lease.build_id == build_id]) == 1:
        return matching[0]
    if not held_leases or (build_id == installed_id and not matching):  # The program has called exec().
        return None
    is_uncertain = sys.platform != "linux" or not _is_owner(original_os.dirname(held_leases[0].path))
    for pid in _iter_ancestor_pids():
        memory_maps = machine.read_proc(f"{pid}/maps")
        for lease in held_leases:
            if _holds_lease(memory_maps, lease):
                return lease
        # A process hides its mappings if it has changed its user or has capabilities.
        is_uncertain |= not memory_maps and machine.read_proc(f"{pid}/comm").startswith(b"python")
    if not is_uncertain:
        return None
    candidates = matching or held_leases
    if len({(lease.build_id, lease.app_root_name) for lease in candidates}) == 1:
        return candidates[0]
    raise WheeljarError(
        "two builds of this program are running, and this Python cannot tell which one started it. "
        "Stop the earlier one, and try again."
    )


def _iter_ancestor_pids() -> "Iterator[int]":
    """Yield this process's PID (it may be starting a subinterpreter), then its ancestors'. Linux only."""
    pid = original_os.getpid()
    while status := machine.read_proc(f"{pid}/stat"):
        yield pid
        pid = int(status.rpartition(b")")[2].split()[1])


def _read_archive_wheels(location: str, identities: set[str], *, search_ancestors: bool) -> list[NestedWheel]:
    """Read the wheels ``identities`` from ``location`` or, if it was replaced or renamed, an ancestor's descriptor."""
    for path in _iter_archive_paths(location) if search_ancestors else [location]:
        try:
            archive = Archive.open(path)
            for entry in dict.fromkeys(target.index for target in read_targets(archive.manifest, path)):
                archive_index = ArchiveIndex(archive.region(entry))
                rows = [row for row in archive_index.rows if row.identity in identities]
                if len(rows) == len(identities):
                    return [NestedWheel(row, archive, archive_index) for row in rows]
        except WheeljarError:
            continue
    return []


def _iter_archive_paths(location: str) -> "Iterator[str]":
    if path_exists(location):
        yield location
    for pid in _iter_ancestor_pids():
        for descriptor in list_directory(f"/proc/{pid}/fd"):
            target = call_ignoring_oserror(original_os.readlink, path := f"/proc/{pid}/fd/{descriptor}") or ""
            if original_os.dirname(target) == original_os.dirname(location) and os.path.isfile(path):
                yield path


def _read_snapshot_wheels(installation: Installation, name: str, build_id: str) -> list[NestedWheel]:
    """Return the wheels of ``build_id`` from the index snapshots of the install root ``name``, or []."""
    builds = read_index_snapshots(installation.get_state_directory(name))
    return next((wheels for wheels in builds if wheels[0].row.identity == build_id), [])
