"""Serves reads from the archive when files cannot be unpacked, because nothing is writable or the disk is full.

Python code can open, stat and list the environment's paths. Anything else that needs a real file stops the program,
since pretending that the file is absent would change its results.
"""

import errno
import io
import os
import stat
import zlib

from ..system.directory_writer import is_partially_written
from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import (
    SEP,
    call_ignoring_oserror,
    is_signal_or_resource_error,
    list_directory,
    original_os,
    path_exists,
)
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import USER_OWNED_PATHS_FILE, InstallRoot
from ..venv.nested_wheel import FileEntry
from .path_resolver import find_entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

#: Every file's modification time, as if it had been unpacked now.
_UNPACK_TIME = int(original_os.time())
_PREDICATES = {"exists": bool, "lexists": bool, "isdir": stat.S_ISDIR, "isfile": stat.S_ISREG}
_OPEN_PARAMETERS = ("file", "mode", "buffering", "encoding", "errors", "newline", "closefd", "opener")
_STAT_TUPLE_FIELDS = ("st_mode", "st_ino", "st_dev", "st_nlink", "st_uid", "st_gid", "st_size")


class ArchivedPath:
    """A call's ``argument``, which resolves to ``relative_path`` in ``install_root``."""

    def __init__(
        self, argument: "Any", install_root: InstallRoot, relative_path: str, exit_program: "Callable[[], NoReturn]"
    ) -> None:
        self._argument = os.fspath(argument)
        self._install_root = install_root
        self._relative_path = relative_path
        self._exit_with_error = exit_program
        self._entry = find_entry(install_root, relative_path)

    def emulate_call(self, function_name: str, args: "tuple[Any, ...]", kwargs: "dict[str, Any]") -> "Any":
        """Return or raise what the function would if the path were on disk, or return None to make the real call."""
        status = self._install_root.files.get_status(self._relative_path)
        is_listing = function_name in ("listdir", "scandir") and isinstance(self._entry, DirectoryNode)
        if status and not (is_partially_written(status) or is_listing):
            return None
        if path_exists(self._install_root.state.prefix + USER_OWNED_PATHS_FILE):
            self._exit_with_error()  # The index lists files that the program has deleted.
        if predicate := _PREDICATES.get(function_name.removeprefix("_path_")):
            status = call_ignoring_oserror(self._create_status)
            return status is not None and predicate(status.st_mode)
        match function_name:
            case "stat" | "lstat":
                return self._create_status()
            case "access":
                mode, status = args[1] if len(args) > 1 else kwargs["mode"], call_ignoring_oserror(self._create_status)
                return status is not None and mode & ~(status.st_mode & (os.R_OK | os.X_OK)) == 0
            case "readlink":
                self._require_entry()
                raise self._create_error(errno.EINVAL)
            case "listdir":
                return self._list_names()
            case "scandir":
                return _DirectoryIterator(self._argument, self._list_names())
            case "io.open":
                return self._open_stream(dict(zip(_OPEN_PARAMETERS, args, strict=False)) | kwargs)
            case "os.open":
                return self._open_descriptor()
        self._require_entry()
        return self._exit_with_error()

    def _create_error(self, error_number: int) -> OSError:
        return OSError(error_number, os.strerror(error_number), self._argument)

    def _require_entry(self) -> DirectoryNode | FileEntry:
        entry, parent = self._entry, self._relative_path
        if entry and not (isinstance(entry, FileEntry) and os.fsdecode(self._argument).endswith(SEP)):
            return entry
        while entry is None:
            entry = find_entry(self._install_root, parent := original_os.dirname(parent))
        raise self._create_error(errno.ENOTDIR if isinstance(entry, FileEntry) else errno.ENOENT)

    def _read_bytes(self) -> bytes:
        if not isinstance(entry := self._require_entry(), FileEntry):
            raise self._create_error(errno.EISDIR)
        try:
            return b"".join(entry.iter_installed_chunks(self._install_root.shebang))
        except WheeljarError as error:
            exit_with_error(error)

    def _create_status(self) -> os.stat_result:
        mode, size = stat.S_IFDIR | 0o755, 0
        if isinstance(entry := self._require_entry(), FileEntry):
            mode = stat.S_IFREG | (0o755 if entry.is_executable else 0o644)
            size = len(self._read_bytes()) if entry.is_rewritten else entry.size
        path = os.fsencode(self._install_root.get_path(entry.path))
        inode = zlib.crc32(path) << 31 ^ zlib.adler32(path)
        attributes = {
            name: 0 for name in dir(os.stat_result) if name.startswith("st_") and name not in _STAT_TUPLE_FIELDS
        }
        for name in ("st_atime", "st_mtime", "st_ctime"):
            attributes |= {name: _UNPACK_TIME, f"{name}_ns": _UNPACK_TIME * 10**9}
        owner = (os.geteuid(), os.getegid()) if hasattr(os, "geteuid") else (0, 0)
        return os.stat_result((mode, inode, 0, 1, *owner, size, *[_UNPACK_TIME] * 3), attributes)

    def _list_names(self) -> "list[Any]":
        if not isinstance(directory := self._require_entry(), DirectoryNode):
            raise self._create_error(errno.ENOTDIR)
        on_disk = list_directory(self._install_root.get_path(directory.path))
        names = dict.fromkeys([*directory.subdirectories, *directory.files, *on_disk])
        return [os.fsencode(name) if isinstance(self._argument, bytes) else name for name in names]

    def _open_descriptor(self) -> int:
        """Copy the file into an anonymous one in memory. Only some Pythons on Linux can create those."""
        content = self._read_bytes()
        if not hasattr(os, "memfd_create"):
            self._exit_with_error()
        try:
            with io.BufferedWriter(original_os.FileIO(os.memfd_create("wheeljar"), "w")) as file:
                file.write(content)
                file.seek(0)
                return original_os.dup(file.fileno())
        except OSError as error:
            if is_signal_or_resource_error(error):
                raise
            self._exit_with_error()

    def _open_stream(self, arguments: "dict[str, Any]") -> "Any":
        if arguments.get("opener"):  # It calls os.open.
            return None
        raw_file: Any
        if hasattr(os, "memfd_create"):
            raw_file = original_os.FileIO(self._argument, opener=lambda *_: self._open_descriptor())
        else:
            raw_file = _MemoryFile(self._argument, self._read_bytes())
        mode = arguments.get("mode", "r")
        if "b" in mode:
            return raw_file if arguments.get("buffering") == 0 else io.BufferedReader(raw_file)
        encoding, errors, newline = map(arguments.get, ("encoding", "errors", "newline"))
        stream = io.TextIOWrapper(io.BufferedReader(raw_file), encoding, errors, newline)
        stream.mode = mode  # type: ignore[misc]
        return stream


class _MemoryFile(io.BytesIO):
    """A raw file that has no descriptor."""

    mode = "rb"

    def __init__(self, name: str | bytes, content: bytes) -> None:
        super().__init__(content)
        self.name = name


class _DirectoryEntry:
    """Like ``os.DirEntry``, which cannot be instantiated."""

    def __init__(self, directory: "Any", name: "Any") -> None:
        self.name = name
        self.path = original_os.join(directory, name)

    def __fspath__(self) -> "Any":
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return call_ignoring_oserror(original_os.readlink, self.path) is not None

    def is_junction(self) -> bool:
        return False


class _DirectoryIterator:
    """Like the result of ``os.scandir``."""

    def __init__(self, directory: "Any", names: "list[Any]") -> None:
        self._entries = (_DirectoryEntry(directory, name) for name in names)

    def __iter__(self) -> "Iterator[_DirectoryEntry]":
        return self

    def __next__(self) -> _DirectoryEntry:
        return next(self._entries)

    def __enter__(self) -> "_DirectoryIterator":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()
