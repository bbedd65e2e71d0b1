"""Writes files under a root. Their modes are those of an installation, whatever the umask."""

import os
from _thread import get_ident
from errno import EXDEV

from . import permissions
from .syscalls import (
    IS_WINDOWS,
    O_BINARY,
    SEP,
    call_ignoring_oserror,
    list_directory,
    original_os,
    read_file,
    rename_exclusive,
    replace_path,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

STAGING_PREFIX = ".staging-"
#: Replaces the process id in the name of a file that the unpacker stages.
_UNPACKER_WRITER_ID = "0"
FILE_MODE, EXECUTABLE_MODE = 0o644, 0o755
#: A file is unreadable until it is complete. That distinguishes it from one that the program has truncated.
_INCOMPLETE_MODE, _READ_BITS = 0o200, 0o444
#: Linux caches a larger write in larger pages, and a library that is mapped from those takes more memory.
_MAX_WRITE_BYTES = 1 << 16
_STALE_TEMP_FILE_SECONDS = 60
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | O_BINARY


def is_partially_written(status: os.stat_result) -> bool:
    return not status.st_mode & _READ_BITS


def is_staged(path: str) -> bool:
    prefix, _, numbers = original_os.basename(path).partition("-")
    return prefix + "-" == STAGING_PREFIX and numbers.count("-") == 2 and numbers.replace("-", "").isdigit()


class DirectoryWriter:
    """Paths are relative to ``root``. A file that replaces another is first written in ``staging_directory``."""

    def __init__(self, root: str, staging_directory: str = "") -> None:
        self.root = root
        self.prefix = root + SEP
        self._staging_directory = staging_directory or root
        self._staged_count = 0
        self._created_directories = {""}
        #: Whether the umask changes a new directory's mode. Detected from the first directory created.
        self._is_umask_restrictive: bool | None = None

    def get_status(self, path: str) -> os.stat_result | None:
        try:
            return original_os.lstat(self.prefix + path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read_file(self, path: str) -> bytes | None:
        return call_ignoring_oserror(read_file, self.prefix + path)

    def remove_file(self, path: str) -> None:
        try:
            original_os.unlink(self.prefix + path)
        except (FileNotFoundError, NotADirectoryError):
            pass

    def make_directory(self, path: str) -> None:
        permissions.make_directories(self.prefix + path if path else self.root, 0o755)

    def create_file(self, path: str, chunks: "Iterable[bytes]", mode: int = FILE_MODE, mtime_ns: int = 0) -> None:
        """Write a new file directly at ``path``, or raise FileExistsError."""
        self._ensure_directory(path.rpartition(SEP)[0])
        _write_new_file(self.prefix + path, chunks, mode, mtime_ns)

    def _ensure_directory(self, directory: str) -> None:
        """Create ``directory`` with one system call, since some wheels have nearly as many directories as files."""
        if directory not in self._created_directories:
            self._ensure_directory(directory.rpartition(SEP)[0])
            self._created_directories.add(directory)
            try:
                original_os.mkdir(path := self.prefix + directory, 0o755)
            except (FileExistsError, FileNotFoundError):
                return
            if self._is_umask_restrictive is None:
                self._is_umask_restrictive = original_os.stat(path).st_mode & 0o777 != 0o755
            if self._is_umask_restrictive:
                call_ignoring_oserror(original_os.chmod, path, 0o755)

    def replace_file(self, path: str, chunks: "Iterable[bytes]", mode: int = FILE_MODE, mtime_ns: int = 0) -> None:
        """Write the file at ``path`` atomically."""
        self._stage_and_commit(path, chunks, mode, mtime_ns, str(original_os.getpid()), replace_path)

    def publish_file(
        self, path: str, chunks: "Iterable[bytes]", mode: int, mtime_ns: int, is_finished: "Callable[[], bool]"
    ) -> None:
        """Unpack a file, unless a complete one is at ``path`` or ``is_finished`` returns True.

        This needs no lock. The file is staged before ``path`` is checked, and the last unpacker deletes the staged
        files before it finishes. So a writer that is suspended after its check has nothing left to rename.
        """

        def commit(staged: str, destination: str) -> None:
            status = self.get_status(path)
            if is_finished() or (status and not is_partially_written(status)):
                return
            try:
                replace_path(staged, destination) if status else rename_exclusive(staged, destination)
            except FileExistsError:  # Another writer has created the file since the check.
                commit(staged, destination)
            except FileNotFoundError:
                if call_ignoring_oserror(original_os.lstat, staged):
                    raise

        self._stage_and_commit(path, chunks, mode, mtime_ns, _UNPACKER_WRITER_ID, commit)

    def _stage_and_commit(
        self,
        path: str,
        chunks: "Iterable[bytes]",
        mode: int,
        mtime_ns: int,
        writer_id: str,
        commit: "Callable[[str, str], None]",
    ) -> None:
        destination = self.prefix + path
        staged = [self._stage_file(self._staging_directory, writer_id, chunks, mode, mtime_ns)]
        try:
            try:
                commit(staged[0], destination)
            except FileNotFoundError:
                self.make_directory(original_os.dirname(path))
                commit(staged[0], destination)
        except OSError as error:
            if error.errno != EXDEV:
                raise
            # The destination is on another file system, through a mount or a link.
            with original_os.FileIO(staged[0]) as file:
                contents = iter(lambda: file.read(_MAX_WRITE_BYTES), b"")
                staged.append(self._stage_file(original_os.dirname(destination), writer_id, contents, mode, mtime_ns))
            commit(staged[1], destination)
        finally:
            for staged_path in staged:
                call_ignoring_oserror(original_os.unlink, staged_path)

    def _stage_file(self, directory: str, writer_id: str, chunks: "Iterable[bytes]", mode: int, mtime_ns: int) -> str:
        while True:
            self._staged_count += 1
            # With the process id, no other writer reuses the name once this file has been deleted.
            name = f"{STAGING_PREFIX}{writer_id}-{original_os.getpid()}{get_ident()}-{self._staged_count}"
            staged = directory + SEP + name
            try:
                _write_new_file(staged, chunks, mode, mtime_ns)
            except FileExistsError:  # Left by a killed process, or created in another pid namespace.
                continue
            return staged

    def supports_modes(self) -> bool:
        """Return whether modes can identify partial files here. Windows and some shared directories have none."""
        probe = f"{self._staging_directory}{SEP}{STAGING_PREFIX}{_UNPACKER_WRITER_ID}-0-0"
        descriptor = original_os.open(probe, os.O_WRONLY | os.O_CREAT, _INCOMPLETE_MODE)
        try:
            return is_partially_written(original_os.fstat(descriptor))
        finally:
            original_os.close(descriptor)
            call_ignoring_oserror(original_os.unlink, probe)

    def remove_stale_temp_files(self) -> None:
        """Remove the staged files of killed processes. The caller must hold all job locks, if there are any.

        Some files are staged without a lock, so the process id in the name decides. Windows cannot check a process
        that way, so there the file's age decides.
        """
        for name in filter(is_staged, list_directory(self.root)):
            writer_id = name.split("-")[1]
            if writer_id == _UNPACKER_WRITER_ID:
                is_abandoned = True
            elif IS_WINDOWS:
                status = self.get_status(name)
                is_abandoned = status is not None and status.st_ctime < original_os.time() - _STALE_TEMP_FILE_SECONDS
            else:
                is_abandoned = not call_ignoring_oserror(lambda pid: original_os.kill(pid, 0) or True, int(writer_id))
            if is_abandoned:
                call_ignoring_oserror(original_os.unlink, self.prefix + name)

    def write_if_changed(self, path: str, data: bytes, *, executable: bool = False) -> None:
        if self.read_file(path) != data:
            self.replace_file(path, [data], EXECUTABLE_MODE if executable else FILE_MODE)

    def create_symlink(self, path: str, target: str) -> None:
        if call_ignoring_oserror(original_os.readlink, self.prefix + path) != target:
            self.make_directory(original_os.dirname(path))
            self.remove_file(path)
            original_os.symlink(target, self.prefix + path)


def _write_new_file(path: str, chunks: "Iterable[bytes]", mode: int, mtime_ns: int) -> None:
    try:
        descriptor = original_os.open(path, _CREATE_FLAGS, _INCOMPLETE_MODE)
    except FileNotFoundError:
        permissions.make_directories(original_os.dirname(path), 0o755)
        descriptor = original_os.open(path, _CREATE_FLAGS, _INCOMPLETE_MODE)
    try:
        try:
            for chunk in chunks:
                offset = original_os.write(descriptor, chunk) if len(chunk) <= _MAX_WRITE_BYTES else 0
                while offset < len(chunk):
                    offset += original_os.write(descriptor, memoryview(chunk)[offset : offset + _MAX_WRITE_BYTES])
            if not IS_WINDOWS:
                if mtime_ns:
                    original_os.utime(descriptor, ns=(mtime_ns, mtime_ns))
                original_os.fchmod(descriptor, mode)
        finally:
            original_os.close(descriptor)
    except BaseException:
        # Another writer may have replaced it with a complete file by now.
        status = call_ignoring_oserror(original_os.lstat, path)
        if status and (is_partially_written(status) or is_staged(path)):
            call_ignoring_oserror(original_os.unlink, path)
        raise
    if IS_WINDOWS and mtime_ns:
        original_os.utime(path, ns=(mtime_ns, mtime_ns))
