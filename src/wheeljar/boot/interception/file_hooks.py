"""Wraps the functions that open, stat or list a path, so that the file is on disk before the real function runs."""

import _io
import os
import sys

from ..system.syscalls import list_directory
from ..venv.file_tree import DirectoryNode
from ..venv.nested_wheel import FileEntry
from .barrier import UnpackBarrier
from .path_resolver import PathResolver, find_entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patcher import PreCallHook

    Args = tuple[Any, ...]
    Kwargs = dict[str, Any]

_STAT_FUNCTIONS = (
    *("stat", "lstat", "statx", "access", "readlink", "statvfs", "pathconf", "getxattr", "listxattr"),
    *("_path_exists", "_path_lexists", "_path_isdir", "_path_isfile", "_getfinalpathname", "_findfirstfile"),
)
_ENTRY_TYPES_BY_PREDICATE = {"exists": (DirectoryNode, FileEntry), "isdir": (DirectoryNode,), "isfile": (FileEntry,)}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def install_hooks(barrier: UnpackBarrier) -> None:
    hooks, patcher, os_module = _FileHooks(barrier), barrier.patcher, sys.modules[os.name]
    for name, entry_types in _ENTRY_TYPES_BY_PREDICATE.items():
        patcher.wrap_function(os.path, name, hooks.create_predicate_hook(name, entry_types))
    for name in _STAT_FUNCTIONS:
        patcher.wrap_function(os_module, name, hooks.create_read_hook(name))
    patcher.wrap_function(os_module, "listdir", hooks.intercept_listdir)
    patcher.wrap_function(os_module, "scandir", hooks.intercept_scandir)
    patcher.wrap_function(os_module, "chdir", hooks.intercept_chdir)
    patcher.wrap_function(os_module, "open", hooks.intercept_os_open)
    # This also covers ``open_code``, which the import system uses, since it looks up ``_io.open`` on every call.
    patcher.wrap_function(_io, "open", hooks.intercept_io_open)


def _get_path_argument(args: "Args", kwargs: "Kwargs") -> object:
    return args[0] if args else kwargs.get("path", kwargs.get("file", "."))


class _FileHooks:
    def __init__(self, barrier: UnpackBarrier) -> None:
        self._barrier = barrier
        self._resolver = PathResolver(barrier)

    def create_read_hook(self, function_name: str) -> "PreCallHook":
        return lambda args, kwargs: self._intercept_read(function_name, args, kwargs)

    def _intercept_read(self, function_name: str, args: "Args", kwargs: "Kwargs", *, listed: bool = False) -> "Any":
        """Unpack what a call is about to read. If that is impossible, return the call's result from the archive."""
        if self._barrier.is_complete():
            return None
        if kwargs.get("dir_fd") is not None:
            self._barrier.unpack_remaining("a path is relative to dir_fd")
            return None
        location = self._resolver.locate_path(path := _get_path_argument(args, kwargs))
        self._resolver.unpack_on_demand(location, listed=listed)
        if location is None or self._barrier.unpack_error is None:
            return None
        from .diskless import ArchivedPath

        archived_path = ArchivedPath(path, *location, self._barrier.exit_with_write_error)
        return archived_path.emulate_call(function_name, args, kwargs)

    def intercept_scandir(self, args: "Args", kwargs: "Kwargs") -> "Any":
        return self._intercept_read("scandir", args if args != (None,) else (), kwargs, listed=True)

    def intercept_listdir(self, args: "Args", kwargs: "Kwargs") -> "Any":
        if len(args) == 1 and not kwargs and isinstance(directory := self._find_in_index(args[0]), DirectoryNode):
            return list({**directory.subdirectories, **directory.files, **dict.fromkeys(list_directory(args[0]))})
        return self._intercept_read("listdir", args if args != (None,) else (), kwargs, listed=True)

    def create_predicate_hook(self, function_name: str, entry_types: tuple[type, ...]) -> "PreCallHook":
        """Return a hook that only reads the index, since programs often test hundreds of paths and open only one."""

        def intercept_predicate(args: "Args", kwargs: "Kwargs") -> bool | None:
            if len(args) == 1 and not kwargs and (entry := self._find_in_index(args[0])):
                return isinstance(entry, entry_types)
            result: bool | None = self._intercept_read(function_name, args, kwargs)
            return result

        return intercept_predicate

    def _find_in_index(self, path: object) -> DirectoryNode | FileEntry | None:
        """Look up a normalized, absolute path in the index. After unpacking, return None: the file may have changed."""
        text = path.__fspath__() if isinstance(path, os.PathLike) else path
        location = self._barrier.locate_path(text) if type(text) is str else None
        if location is None or location[0].is_unpacked():
            return None
        entry = find_entry(*location)
        return entry if entry and entry.path == location[1] else None

    def intercept_chdir(self, args: "Args", kwargs: "Kwargs") -> None:
        if self._resolver.locate_path(_get_path_argument(args, kwargs)):
            self._require_all_files("the working directory is in the environment")

    def intercept_io_open(self, args: "Args", kwargs: "Kwargs") -> "Any":
        mode = args[1] if len(args) > 1 else kwargs.get("mode")
        if not (isinstance(mode, str) and mode.strip("rbtU")):
            return self._intercept_read("io.open", args, kwargs)
        self._intercept_write(_get_path_argument(args, kwargs))
        return None

    def intercept_os_open(self, args: "Args", kwargs: "Kwargs") -> "Any":
        flags = args[1] if len(args) > 1 else kwargs.get("flags")
        path = _get_path_argument(args, kwargs)
        if isinstance(flags, int) and flags & _WRITE_FLAGS:
            self._intercept_write(path)
        elif (location := self._resolver.locate_path(path)) and isinstance(find_entry(*location), DirectoryNode):
            self._require_all_files("a directory of the environment is opened as a descriptor")
        else:
            return self._intercept_read("os.open", args, kwargs)
        return None

    def _intercept_write(self, path: object) -> None:
        if not self._barrier.unpack_remaining("a file is opened for writing") and self._resolver.locate_path(path):
            self._barrier.exit_with_write_error()

    def _require_all_files(self, reason: str) -> None:
        if not self._barrier.unpack_remaining(reason):
            self._barrier.exit_with_write_error()
