"""File locks, which the system releases when their process dies.

A lock call that fails for any reason, as on a file system without locks, means "in use" and never "acquired".
"""

import os
import sys
from errno import EACCES, EAGAIN, EDEADLK

from .errors import WheeljarError
from .syscalls import call_ignoring_oserror, fill_standard_descriptors, is_from_signal, open_descriptor, original_os

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_POLL_SECONDS = 0.002
#: On Windows other processes cannot read locked bytes, so we lock a range past the end of the file.
_WINDOWS_LOCK_OFFSET = 1 << 30


class FileLock:
    """A lock on a file. On NFS, an exclusive lock needs a writable descriptor: ``create`` or ``writable``."""

    def __init__(self, path: str, *, create: bool = True, writable: bool = False) -> None:
        self._path = path
        flags = os.O_RDWR if create or writable else os.O_RDONLY
        self._descriptor = open_descriptor(path, flags | os.O_CREAT if create else flags)

    def acquire(self, *, shared: bool = False, wait: bool = True) -> bool:
        """Return whether the lock is now held. With ``wait``, False means that the file system refused to lock."""
        if sys.platform == "win32":
            return shared or lock_bytes(self._descriptor, 0, 1, wait=wait)
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            if is_from_signal(error):
                raise
            return False
        return True

    def is_same_file(self, path: str) -> bool:
        """Return whether ``path`` still refers to the locked file."""
        try:
            return os.path.samestat(original_os.fstat(self._descriptor), original_os.stat(path))
        except OSError:
            return False

    def hold_until_exit(self) -> None:
        """Hold the lock until this process exits, even if the program closes every descriptor, as daemons do.

        This works by memory-mapping the file, since a lock lasts as long as its file is mapped.
        """
        if sys.platform == "win32":
            return
        duplicates = fill_standard_descriptors(self._descriptor)  # mmap allocates another descriptor.
        try:
            from mmap import ACCESS_READ, mmap

            mapping = mmap(self._descriptor, 0, access=ACCESS_READ)
        except (ImportError, OSError, ValueError):
            return
        finally:
            for duplicate in duplicates:
                original_os.close(duplicate)
        original_os.close(self._descriptor)
        # Freeing the mapping closes its descriptor, whose number the program may have reused by then. So keep the
        # mapping alive in a fork hook, because those are freed last.
        os.register_at_fork(before=mapping.tell)

    def acquire_inheritable(self) -> None:
        """Take a shared lock that stays held across ``exec``."""
        self.acquire(shared=True)
        os.set_inheritable(self._descriptor, True)

    def release(self) -> None:
        if sys.platform != "win32":
            # A forked child may share the descriptor.
            call_ignoring_oserror(fcntl.flock, self._descriptor, fcntl.LOCK_UN)
        original_os.close(self._descriptor)

    def __enter__(self) -> "FileLock":
        if not self.acquire():
            self.release()
            raise WheeljarError(f"cannot lock {self._path}. Set WHEELJAR_CACHE to a file system that supports locks.")
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def is_locked(path: str) -> bool:
    """Return whether any process has ``path`` locked or, on Windows, open. Return True if that is unknown."""
    try:
        if sys.platform == "win32":
            original_os.replace(path, path)
            return False
        writable_lock = call_ignoring_oserror(lambda: FileLock(path, create=False, writable=True))
        lock = writable_lock or FileLock(path, create=False)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        if is_from_signal(error):
            raise
        return True
    try:
        return not lock.acquire(wait=False)
    finally:
        lock.release()


def is_open_for_writing(path: str) -> bool:
    # Windows refuses to rename an open file. Linux refuses a read lease (F_SETLEASE) on a file open for writing.
    try:
        if sys.platform == "win32":
            return is_locked(path)
        if sys.platform == "linux":
            from _signal import SIGURG  # type: ignore[import-not-found]

            with original_os.FileIO(path) as file:
                # If the lease is broken, the default signal, SIGIO, would kill this process.
                fcntl.fcntl(file, fcntl.F_SETSIG, SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def lock_bytes(descriptor: int, start: int, count: int, *, wait: bool) -> bool:
    """Lock ``count`` bytes from ``start`` against other processes, until they are unlocked or the file is closed.

    Return whether the lock is now held. With ``wait``, False means that the file system refused to lock.
    """
    while True:
        try:
            if sys.platform == "win32":
                original_os.lseek(descriptor, _WINDOWS_LOCK_OFFSET + start, os.SEEK_SET)
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, count)
            else:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), count, start)
            return True
        except OSError as error:
            if is_from_signal(error):
                raise
            if error.errno not in (EACCES, EAGAIN, EDEADLK):
                return False
        if not wait:
            return False
        original_os.sleep(_POLL_SECONDS)


def unlock_bytes(descriptor: int, start: int, count: int) -> None:
    if sys.platform == "win32":
        original_os.lseek(descriptor, _WINDOWS_LOCK_OFFSET + start, os.SEEK_SET)
        call_ignoring_oserror(msvcrt.locking, descriptor, msvcrt.LK_UNLCK, count)
    else:
        call_ignoring_oserror(fcntl.lockf, descriptor, fcntl.LOCK_UN, count, start)
