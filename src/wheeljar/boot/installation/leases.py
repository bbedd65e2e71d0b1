"""Tracks which builds are running in which install roots.

A lease is a lock file in the ``running`` directory. Every process of a running build holds a shared lock on it. The
system releases the lock when the process exits, even if it has changed its name. On Windows, the open handle acts as
the lock.
"""

import os

from ..system import machine
from ..system.directory_writer import DirectoryWriter
from ..system.locks import FileLock, is_locked
from ..system.syscalls import call_ignoring_oserror, list_directory, original_os, path_exists
from ..venv import layout

_LEASES_DIRECTORY = original_os.join(layout.STATE, "running")
#: The suffix of a lease that the file system could not lock. It counts as held until its host reboots.
_UNLOCKED_SUFFIX = ".unlocked"
#: The paths of the leases that this process holds.
_acquired_paths: list[str] = []


class Lease:
    def __init__(self, installation_path: str, name: str) -> None:
        self.path = original_os.join(installation_path, _LEASES_DIRECTORY, name)
        fields = [*name.removesuffix(_UNLOCKED_SUFFIX).split("."), "", "", "", ""]
        self.environment_name, self.build_id, self._boot_id, self._host_id = fields[:4]
        self.app_root_name, self.is_format_2 = fields[4] or layout.APP, not fields[4]

    @classmethod
    def from_build(cls, installation_path: str, environment_name: str, app_name: str, build_id: str) -> "Lease":
        name = f"{environment_name}.{build_id}.{machine.BOOT_ID}.{machine.get_host_id()}.{app_name}"
        return cls(installation_path, name)

    def acquire(self, archive_path: str) -> None:
        """Hold the lease until this process exits. In a read-only installation no lease is needed.

        The file contains ``archive_path``, so that child processes can find the archive.
        """
        directory, name = os.path.split(self.path)
        writer = DirectoryWriter(directory)
        if not path_exists(self.path):  # Replacing it would hide the locks that are on it.
            call_ignoring_oserror(writer.replace_file, name, [os.fsencode(archive_path)])
        if lock := call_ignoring_oserror(lambda: FileLock(self.path, create=False)):
            if not lock.acquire(shared=True):
                call_ignoring_oserror(writer.write_if_changed, name + _UNLOCKED_SUFFIX, os.fsencode(archive_path))
            lock.hold_until_exit()
            _acquired_paths.append(self.path)

    def is_held(self) -> bool:
        """Return whether any process holds this lease. If none does, remove its file."""
        is_other_boot = self._boot_id != machine.BOOT_ID
        is_foreign = is_other_boot and self._host_id != machine.get_host_id()
        if self.path.endswith(_UNLOCKED_SUFFIX):
            is_held = is_foreign or not is_other_boot
        elif is_foreign:
            is_held = is_locked(self.path) or call_ignoring_oserror(machine.has_cross_host_locks, self.path) is False
        else:
            is_held = is_locked(self.path)
        if not is_held:
            call_ignoring_oserror(original_os.unlink, self.path)
        return is_held


def keep_leases_across_exec() -> None:
    """Hold this process's leases through inheritable descriptors, because ``exec`` removes its memory mappings."""
    for path in _acquired_paths:
        if lock := call_ignoring_oserror(FileLock, path):
            lock.acquire_inheritable()


def list_leases(installation_path: str) -> list[Lease]:
    names = list_directory(original_os.join(installation_path, _LEASES_DIRECTORY))
    return [Lease(installation_path, name) for name in names]


def list_held_leases(installation_path: str, *, exclude: Lease | None = None) -> list[Lease]:
    """List the held leases. The caller must hold the installation's lock, so that no new one is acquired."""
    leases = list_leases(installation_path)
    return [lease for lease in leases if lease.path != (exclude and exclude.path) and lease.is_held()]


def find_busy_roots(installation_path: str) -> set[str]:
    """Return the names of the install roots that a process is running in."""
    leases = list_held_leases(installation_path)
    return {name for lease in leases for name in (lease.app_root_name, lease.environment_name)}
