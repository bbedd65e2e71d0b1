"""The original ``os`` functions, saved before the launcher or the program can wrap them, and helpers that use them."""

import _io
import os
import sys
import time
from errno import EEXIST, EMFILE, ENFILE, ENOMEM, ENOSYS, EOPNOTSUPP, EPERM
from stat import S_ISDIR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Result = TypeVar("Result")

#: Read once, because a program's tests may patch sys.platform.
IS_WINDOWS = sys.platform == "win32"
IS_CASE_INSENSITIVE = sys.platform != "linux"
SEP = os.sep
O_BINARY: int = getattr(os, "O_BINARY", 0)


class original_os:
    """The original functions.

    They are class attributes because fake file systems, such as pyfakefs, replace any module global that holds one. The
    ``os.path`` functions are here because tests mock those too.
    """

    access = os.access
    chmod = os.chmod
    close = os.close
    dup = os.dup
    fstat = os.fstat
    ftruncate = os.ftruncate
    getcwd = os.getcwd
    getpid = os.getpid
    link = os.link
    listdir = os.listdir
    lseek = os.lseek
    lstat = os.lstat
    mkdir = os.mkdir
    open = os.open
    read = os.read
    readlink = os.readlink
    rename = os.rename
    replace = os.replace
    rmdir = os.rmdir
    stat = os.stat
    symlink = os.symlink
    unlink = os.unlink
    utime = os.utime
    write = os.write
    abspath = os.path.abspath
    basename = os.path.basename
    dirname = os.path.dirname
    join = os.path.join
    normpath = os.path.normpath
    FileIO = _io.FileIO
    sleep = time.sleep
    time = time.time
    if sys.platform != "win32":
        fchmod = os.fchmod
        kill = os.kill
        pread = os.pread
        statvfs = os.statvfs
        waitpid = os.waitpid


def is_from_signal(error: OSError) -> bool:
    """Return whether the program's signal handler raised ``error``, as for a timeout. It must then propagate."""
    return error.errno is None or isinstance(error, (TimeoutError, InterruptedError))


def is_signal_or_resource_error(error: OSError) -> bool:
    """Return whether ``error`` comes from a signal handler or resource exhaustion, rather than from a file."""
    return is_from_signal(error) or error.errno in (EMFILE, ENFILE, ENOMEM)


def call_ignoring_oserror(function: "Callable[..., Result]", *arguments: object) -> "Result | None":
    """Return the result of ``function``, or None if it raises OSError. Errors from signal handlers still propagate."""
    try:
        return function(*arguments)
    except OSError as error:
        if is_from_signal(error):
            raise
        return None


def path_exists(path: str) -> bool:
    return original_os.access(path, os.F_OK)


def is_absent(path: str) -> bool:
    """Return whether ``path`` is known not to exist, which is False if a parent is inaccessible."""
    try:
        original_os.stat(path)
    except OSError as error:
        if is_from_signal(error):
            raise
        return isinstance(error, (FileNotFoundError, NotADirectoryError))
    return False


def is_directory(path: str) -> bool:
    status = call_ignoring_oserror(original_os.stat, path)
    return status is not None and S_ISDIR(status.st_mode)


def list_directory(directory: str) -> list[str]:
    return call_ignoring_oserror(original_os.listdir, directory) or []


def read_file(path: str) -> bytes:
    descriptor = original_os.open(path, os.O_RDONLY | O_BINARY)
    try:
        return original_os.read(descriptor, original_os.fstat(descriptor).st_size)
    finally:
        original_os.close(descriptor)


def append_to_file(path: str, data: bytes) -> None:
    """Append ``data`` with a single write, so that it cannot be interleaved with another process's."""
    descriptor = open_descriptor(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        original_os.write(descriptor, data)
    finally:
        original_os.close(descriptor)


def replace_path(source: str, destination: str) -> None:
    _retry_on_windows(original_os.replace, source, destination)


def rename_exclusive(source: str, destination: str) -> None:
    """Rename ``source`` to ``destination``, or raise FileExistsError. The caller removes ``source`` if it remains."""
    if IS_WINDOWS:
        return _retry_on_windows(original_os.rename, source, destination)
    try:
        return original_os.link(source, destination)
    except OSError as error:
        if error.errno not in (EPERM, EOPNOTSUPP, ENOSYS):
            raise
    # This file system has no hard links.
    if call_ignoring_oserror(original_os.lstat, destination):
        raise FileExistsError(EEXIST, os.strerror(EEXIST), destination)
    return original_os.replace(source, destination)


def _retry_on_windows(function: "Callable[[str, str], None]", source: str, destination: str) -> None:
    """Retry ``function`` for a second, as pip does, since a virus scanner may briefly hold a new file open."""
    if IS_WINDOWS:
        for _ in range(20):
            try:
                return function(source, destination)
            except PermissionError:
                original_os.sleep(0.05)
    return function(source, destination)


def remove_tree(path: str) -> None:
    """Remove ``path`` recursively. ``shutil`` is slow to import and would go through the program's patches."""
    try:
        original_os.unlink(path)
    except FileNotFoundError:
        pass
    except (IsADirectoryError, PermissionError):
        original_os.chmod(path, 0o700)
        for name in original_os.listdir(path):
            remove_tree(path + SEP + name)
        original_os.rmdir(path)


def get_free_space(directory: str) -> float:
    """Return the free space in bytes, or infinity if the system does not report it."""
    status = None if sys.platform == "win32" else call_ignoring_oserror(original_os.statvfs, directory)
    return status.f_bavail * status.f_frsize if status and status.f_blocks else float("inf")


def open_descriptor(path: str, flags: int = os.O_RDONLY) -> int:
    """Open a long-lived descriptor, avoiding numbers 0 to 2 in case a standard stream is closed."""
    descriptor = original_os.open(path, flags | O_BINARY, 0o600)
    if flags & os.O_CREAT and not IS_WINDOWS and ~original_os.fstat(descriptor).st_mode & 0o600:
        call_ignoring_oserror(original_os.fchmod, descriptor, 0o600)  # The umask may have removed the owner's access.
    if descriptor <= 2:
        duplicates = [descriptor, *fill_standard_descriptors(descriptor)]
        descriptor = original_os.dup(descriptor)
        for duplicate in duplicates:
            original_os.close(duplicate)
    return descriptor


def fill_standard_descriptors(descriptor: int) -> list[int]:
    """Fill whichever of 0, 1 and 2 are free with duplicates of ``descriptor``, for the caller to close."""
    duplicates = []
    while (duplicate := original_os.dup(descriptor)) <= 2:
        duplicates.append(duplicate)
    original_os.close(duplicate)
    return duplicates


def get_file_id(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def get_descriptor_file_id(descriptor: int) -> tuple[int, int] | None:
    """Return the device and inode of ``descriptor``, or None if it is closed."""
    status = call_ignoring_oserror(original_os.fstat, descriptor)
    return status and get_file_id(status)


#: The file that stderr pointed to at startup. Logging stops if the program redirects descriptor 2, since the new target
#: may be a pipe that the program parses, or that fills up before the program reads it.
_DEBUG_LOG_FILE_ID = get_descriptor_file_id(2) if os.environ.get("WHEELJAR_DEBUG", "") not in ("", "0") else None
_START_TIME = original_os.time()


def log_debug(message: str) -> None:
    """Write ``message`` to stderr if WHEELJAR_DEBUG is set."""
    if _DEBUG_LOG_FILE_ID and get_descriptor_file_id(2) == _DEBUG_LOG_FILE_ID:
        line = f"wheeljar[{original_os.getpid()}] {(original_os.time() - _START_TIME) * 1000:7.1f} ms  {message}\n"
        call_ignoring_oserror(original_os.write, 2, line.encode("utf-8", "backslashreplace"))


def log_warning(message: str) -> None:
    call_ignoring_oserror(original_os.write, 2, f"wheeljar: {message}\n".encode("utf-8", "backslashreplace"))
