"""Repairs truncated native code, an install root whose completion marker is gone, and files corrupted by power loss.

No repair slows down an ordinary start, or overwrites a file that the program has edited.
"""

import os
import time
from stat import S_ISREG, S_IWGRP

from ..system.directory_writer import FILE_MODE
from ..system.syscalls import call_ignoring_oserror, is_signal_or_resource_error, list_directory, log_debug, original_os
from ..venv import mtime_stamps
from ..venv.install_root import UNPACKING_MARKER, Environment, InstallRoot, find_unsynced_markers, read_user_owned_paths
from ..venv.nested_wheel import FileEntry
from . import unpacker

#: Power loss drops whole sectors, and truncates a file at a page boundary.
_SECTOR_BYTES, _PAGE_BYTES = 512, 4096
#: Linux writes dirty pages back within about 35 seconds.
_WRITEBACK_SECONDS = 60


def restore_missing_files(environment: Environment) -> None:
    """Unpack again each install root of ``environment`` whose completion marker is gone."""
    try:
        for install_root in environment.install_roots:
            if not install_root.is_unpacked() and install_root.has_wheel(environment.file_tree.application):
                log_debug(f"restoring the missing files of {install_root.root}")
                unpacker.prepare_root(environment, install_root)
                unpacker.unpack_remaining(install_root)
    except OSError as error:
        if is_signal_or_resource_error(error):
            raise
        raise environment.create_write_error(error) from None


def restore_if_truncated(environment: Environment, install_root: InstallRoot, entry: FileEntry) -> None:
    """Unpack the native code ``entry`` again if its file is a prefix of it. Programs never truncate native code."""
    try:
        if environment.is_writable and _is_truncated(install_root, entry):
            with unpacker.JobTable(install_root) as job_table:
                job_table.lock_on_demand_writes()
                if install_root.has_wheel(entry.wheel) and _is_truncated(install_root, entry):
                    log_debug(f"restoring {entry.path}")
                    unpacker.mark_unsynced(install_root)
                    install_root.write_entry(entry)
    except OSError as error:
        if is_signal_or_resource_error(error):
            raise
        raise environment.create_write_error(error) from None


def _is_truncated(install_root: InstallRoot, entry: FileEntry) -> bool:
    status = install_root.files.get_status(entry.path)
    if status is None or not S_ISREG(status.st_mode) or (status.st_size >= entry.size and not entry.is_rewritten):
        return False
    size = 0
    with original_os.FileIO(install_root.get_path(entry.path)) as file:
        for chunk in entry.iter_installed_chunks(install_root.shebang):
            if not chunk.startswith(file.read(len(chunk))):
                return False
            size += len(chunk)
    return status.st_size < size


def remove_partial_files(install_root: InstallRoot) -> None:
    """Remove partial files, found by content, if a recursive chmod (Kubernetes' fsGroup) has changed their mode."""
    marker = install_root.state.get_status(UNPACKING_MARKER)
    if marker is None or not marker.st_mode & S_IWGRP or not install_root.files.supports_modes():
        return
    with unpacker.JobTable(install_root) as job_table:
        job_table.lock_all()
        if install_root.is_unpacked():
            return
        job_table.reset_progress()
        user_owned_paths = read_user_owned_paths(install_root.state)
        for entry in install_root.tree.walk_files():
            status = None if entry.path in user_owned_paths else install_root.files.get_status(entry.path)
            if status and not mtime_stamps.has_mtime_stamp(status, entry) and _is_truncated(install_root, entry):
                install_root.files.remove_file(entry.path)
        call_ignoring_oserror(original_os.chmod, install_root.state.prefix + UNPACKING_MARKER, FILE_MODE)


def repair_after_reboot(install_root: InstallRoot) -> None:
    """Unpack again each file that power loss has left truncated or zero-filled. Unpacking syncs nothing."""
    log_debug(f"checking {install_root.root}, which was written before this boot")
    with unpacker.JobTable(install_root) as job_table:
        job_table.lock_all()
        unsynced_markers = find_unsynced_markers(list_directory(install_root.state.root))
        job_table.reset_progress()
        for entry in install_root.tree.walk_files():
            status = install_root.files.get_status(entry.path)
            may_be_unsynced = status and _may_be_unsynced(status, entry)
            if may_be_unsynced and call_ignoring_oserror(_has_lost_writes, install_root, entry):
                unpacker.mark_unsynced(install_root)
                install_root.write_entry(entry)
        for name in unsynced_markers:
            install_root.state.remove_file(name)


def _may_be_unsynced(status: os.stat_result, entry: FileEntry) -> bool:
    """Return whether ``status`` has the stamp of ``entry``, and shows no later change (an edit) before this boot."""
    boot_time = original_os.time() - time.monotonic()
    has_later_change = status.st_mtime + _WRITEBACK_SECONDS < status.st_ctime < boot_time
    return S_ISREG(status.st_mode) and mtime_stamps.has_mtime_stamp(status, entry) and not has_later_change


def _has_lost_writes(install_root: InstallRoot, entry: FileEntry) -> bool:
    """Return whether the file of ``entry`` differs from it only by truncation or zero-filled sectors."""
    path = install_root.get_path(entry.path)
    if not entry.is_rewritten and mtime_stamps.compute_file_crc(path) == entry.crc:
        return False
    is_different, offset = False, 0
    with original_os.FileIO(path) as file:
        for expected in entry.iter_installed_chunks(install_root.shebang):
            actual = file.read(len(expected))
            if actual != expected:
                is_different = True
                for start in range(-(offset % _SECTOR_BYTES), len(actual), _SECTOR_BYTES):
                    sector = slice(max(start, 0), start + _SECTOR_BYTES)
                    if actual[sector].strip(b"\0") and not expected[sector].startswith(actual[sector]):
                        return False
            offset += len(expected)
        return is_different and not file.read(1)


def is_corrupt_copy(path: str, status: os.stat_result, entry: FileEntry) -> bool:
    """Return whether power loss has corrupted ``path``, unpacked from ``entry`` of an archive that is now gone.

    There are no original bytes to compare with, so only a file with a whole number of pages, or only zeros, counts.
    """
    if not _may_be_unsynced(status, entry) or (status.st_size > entry.size and not entry.is_rewritten):
        return False
    if status.st_size < entry.size and not status.st_size % _PAGE_BYTES:
        return True
    with original_os.FileIO(path) as file:
        return not any(chunk.strip(b"\0") for chunk in iter(lambda: file.read(1 << 16), b""))
