"""Tracks and evicts the unpacked Pythons of standalone archives."""

import os
from errno import ETXTBSY
from stat import S_ISDIR, S_ISREG

from ..system import lru
from ..system.directory_writer import is_partially_written
from ..system.locks import FileLock, is_locked
from ..system.syscalls import call_ignoring_oserror, list_directory, original_os, path_exists, remove_tree, replace_path
from ..venv import layout, mtime_stamps
from ..venv.file_tree import FileTree
from ..venv.install_root import KEY_FILE, UNPACKED_MARKER, read_index_snapshots
from ..venv.nested_wheel import FileEntry

MAX_PYTHONS = 8
#: The name prefix of temporary directories: a bootstrap Python, or a Python that is being removed.
TEMP_PREFIX = "scratch."
_STALE_TEMP_SECONDS = 60


def _get_lease_path(directory: str) -> str:
    return original_os.join(directory, layout.STATE, KEY_FILE)


def acquire_lease(directory: str) -> None:
    """Mark the Python in ``directory`` as in use until this process exits, and record the time of use."""
    if lock := call_ignoring_oserror(lambda: FileLock(_get_lease_path(directory), create=False)):
        lock.acquire(shared=True)
        lock.hold_until_exit()
    call_ignoring_oserror(original_os.utime, directory)


def is_in_use(directory: str) -> bool:
    """Return whether a process is using the Python in ``directory``.

    On Linux this also detects processes that hold no lock, since a running executable cannot be opened for writing.
    """
    for name in list_directory(bin_directory := original_os.join(directory, "bin")):
        try:
            original_os.close(original_os.open(original_os.join(bin_directory, name), os.O_WRONLY))
        except OSError as error:
            if error.errno == ETXTBSY:
                return True
    return is_locked(_get_lease_path(directory))


def list_pythons(root: str) -> list[tuple[str, float]]:
    """List each Python's directory with the time of its last use, most recent first."""
    pythons = [
        (directory := original_os.join(root, name), max(start_time, _get_last_execution_time(directory)))
        for name, start_time in lru.list_by_last_use(root)
        if not name.startswith(TEMP_PREFIX)
    ]
    return sorted(pythons, key=lambda python: python[1], reverse=True)


def _get_last_execution_time(directory: str) -> float:
    """Return the interpreter's access time, the only record of a virtual environment running it directly."""
    bin_directory = original_os.join(directory, "bin")
    paths = (original_os.join(bin_directory, name) for name in list_directory(bin_directory))
    statuses = (call_ignoring_oserror(original_os.stat, path) for path in paths)
    return max((status.st_atime for status in statuses if status), default=0)


def select_evictable(root: str) -> list[str]:
    return lru.select_evictable(list_pythons(root), max_count=MAX_PYTHONS)


def evict_python(directory: str) -> bool:
    """Remove the Python in ``directory``, or return False if it is in use or has user data.

    It is renamed first, so that no start finds it partially deleted.
    """
    # Check for use again, since comparing the files is slow.
    if is_in_use(directory) or has_user_data(directory) or is_in_use(directory):
        return False
    discarded_path = original_os.join(original_os.dirname(directory), TEMP_PREFIX + os.urandom(6).hex())
    replace_path(directory, discarded_path)
    remove_tree(discarded_path)
    return True


def has_user_data(directory: str) -> bool:
    """Return whether a file was created or modified in a Python's ``directory``, or True if that is unknown."""
    snapshots = read_index_snapshots(original_os.join(directory, layout.STATE))
    entries = {entry.path: entry for wheels in snapshots for entry in FileTree(wheels).root.walk_files()}
    is_incomplete = not path_exists(original_os.join(directory, layout.STATE, UNPACKED_MARKER))

    def is_user_data(relative_path: str) -> bool:
        status = original_os.lstat(path := original_os.join(directory, relative_path))
        if S_ISDIR(status.st_mode):
            return any(is_user_data(original_os.join(relative_path, name)) for name in original_os.listdir(path))
        if not S_ISREG(status.st_mode):
            return True
        if original_os.basename(original_os.dirname(path)) == "__pycache__" and path.endswith(".pyc"):
            return False
        entry = entries.get(relative_path) or entries.get(layout.to_current_layout(relative_path))
        if entry is None:
            return True
        # An interrupted unpacking leaves partially written files.
        return not (is_incomplete and is_partially_written(status)) and not _matches_entry(path, status, entry)

    names = call_ignoring_oserror(original_os.listdir, directory)
    return names is None or any(
        call_ignoring_oserror(is_user_data, name) is not False for name in names if name != layout.STATE
    )


def _matches_entry(path: str, status: os.stat_result, entry: FileEntry) -> bool:
    if entry.is_metadata and entry.is_rewritten:  # RECORD is generated, so the index has no checksum for it.
        return True
    return status.st_size == entry.size and mtime_stamps.compute_file_crc(path) == entry.crc


def remove_stale_temp_directories(root: str) -> None:
    """Remove the temporary directories that killed processes left behind."""
    for name in list_directory(root):
        if not name.startswith(TEMP_PREFIX):
            continue
        status = call_ignoring_oserror(original_os.lstat, path := original_os.join(root, name))
        if status and status.st_ctime < original_os.time() - _STALE_TEMP_SECONDS:
            call_ignoring_oserror(remove_tree, path)
