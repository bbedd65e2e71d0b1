"""Identifies the current machine and the current boot."""

import os
import sys
import time
import zlib

from .syscalls import call_ignoring_oserror, original_os

#: File systems on which every lock is visible: either they share locks between hosts, or only one host can mount them.
_COHERENT_LOCK_FILE_SYSTEMS = (b"btrfs", b"zfs", b"overlay", b"tmpfs", b"nfs", b"nfs4", b"ceph")
_LOCAL_LOCK_MOUNT_OPTIONS = (b"nolock", b"local_lock=all", b"local_lock=flock")
_FS_IOC_GETVERSION = 0x80087601


def read_proc(name: str) -> bytes:
    """Read ``name`` in /proc, where ``stat`` does not give the size. Return b"" if it cannot be read."""
    file = call_ignoring_oserror(original_os.FileIO, f"/proc/{name}")
    if file is None:
        return b""
    with file:
        return call_ignoring_oserror(file.readall) or b""


def _compute_boot_id() -> str:
    """Identify this boot. Outside Linux, use the boot time, which can also change when the clock is corrected."""
    if boot_id := read_proc("sys/kernel/random/boot_id"):
        return boot_id[:8].decode()
    uptime = time.monotonic() if sys.platform == "win32" else time.clock_gettime(time.CLOCK_MONOTONIC)
    return f"{int(original_os.time() - uptime) // 60:x}"


BOOT_ID = _compute_boot_id()


def get_host_id() -> str:
    name = os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def identify_file(path: str) -> str:
    """Return a value that stays the same if the file at ``path`` is renamed, and that no copy of it has."""
    descriptor = call_ignoring_oserror(original_os.open, path, os.O_RDONLY)
    try:
        status = call_ignoring_oserror(original_os.stat, path)
        generation = b""
        if sys.platform == "linux" and descriptor is not None:
            import fcntl

            # A copy that preserves its mtime may reuse the inode of a deleted file, but not its generation number.
            generation = call_ignoring_oserror(lambda: fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8))) or b""
    finally:
        if descriptor is not None:
            original_os.close(descriptor)
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {generation.hex()}" if status else ""


def has_cross_host_locks(path: str) -> bool:
    """Return whether another host's lock on ``path`` would be visible here, or False if that is unknown."""
    if sys.platform != "linux":
        # On Windows the lock is an open file, and file servers enforce that across hosts.
        return sys.platform == "win32"
    device = original_os.stat(path).st_dev
    if os.major(device):  # A local disk.
        return True
    for line in read_proc("self/mountinfo").splitlines():
        if line.split()[2] == b"0:%d" % os.minor(device):
            file_system, *_, options = line.partition(b" - ")[2].split()
            has_local_locks = any(option in options for option in _LOCAL_LOCK_MOUNT_OPTIONS)
            return file_system in _COHERENT_LOCK_FILE_SYSTEMS and not has_local_locks
    return False
