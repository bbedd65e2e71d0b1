"""Resolves a path as the operating system would, including links and "..", to see if it leads into the environment."""

import os

from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import IS_CASE_INSENSITIVE, IS_WINDOWS, SEP, call_ignoring_oserror, original_os
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import InstallRoot
from ..venv.nested_wheel import FileEntry
from .barrier import UnpackBarrier

#: The maximum number of links to follow and directories to enter. It keeps the recursion within Python's limit.
_MAX_RESOLUTION_STEPS = 100
_MAX_CACHED_DIRECTORIES = 10_000


class PathResolver:
    def __init__(self, barrier: UnpackBarrier) -> None:
        self._barrier = barrier
        self._resolved_directories: dict[str, str] = {}

    def locate_path(self, path: object) -> tuple[InstallRoot, str] | None:
        """If ``path`` resolves into an install root that is being unpacked, return that root and the relative path."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        try:
            text = os.fsdecode(path)
            if IS_WINDOWS:
                text = original_os.abspath(text).removeprefix("\\\\?\\")
            elif not text.startswith(SEP):
                text = f"{call_ignoring_oserror(original_os.getcwd) or ''}{SEP}{text}"
            resolved_path = self._resolve_path(text, _MAX_RESOLUTION_STEPS)
        except (TypeError, ValueError):  # The real call will raise the error.
            return None
        return self._locate_resolved_path(resolved_path)

    def _locate_resolved_path(self, path: str) -> tuple[InstallRoot, str] | None:
        if IS_CASE_INSENSITIVE:
            for install_root in self._barrier.install_roots:
                if (path + SEP).lower().startswith(install_root.files.prefix.lower()):
                    path = install_root.root + path[len(install_root.root) :]
        location = self._barrier.locate_path(path)
        return None if location is None or location[0].is_unpacked() else location

    def _resolve_path(self, path: str, steps_left: int) -> str:
        directory, separator, name = path.rpartition(SEP)
        if not separator:
            return path
        if not steps_left:
            self._barrier.unpack_remaining("a path is too long to follow")
            return path
        parent = self._resolved_directories.get(directory)
        if parent is None:
            if len(self._resolved_directories) > _MAX_CACHED_DIRECTORIES:
                self._resolved_directories = {}
            parent = self._resolved_directories[directory] = self._resolve_path(directory, steps_left - 1)
        if name in ("", "."):
            return parent
        if name == "..":
            # The system follows ".." only out of a directory that exists.
            self.unpack_on_demand(self._locate_resolved_path(parent))
            return parent.rpartition(SEP)[0]
        target = call_ignoring_oserror(original_os.readlink, path := parent + SEP + name)
        if target is None:
            return path
        return self._resolve_path(original_os.join(parent + SEP, target.removeprefix("\\\\?\\")), steps_left - 1)

    def unpack_on_demand(self, location: tuple[InstallRoot, str] | None, *, listed: bool = False) -> None:
        if location is not None:
            install_root, relative_path = location
            entry = find_entry(install_root, relative_path)
            while entry is None:  # Unpack a parent that is a file, so that the real call raises NotADirectoryError.
                relative_path = relative_path.rpartition(SEP)[0]
                if isinstance(entry := find_entry(install_root, relative_path), DirectoryNode):
                    return
            self._barrier.unpack_on_demand(install_root, entry, listed=listed)


def find_entry(install_root: InstallRoot, relative_path: str) -> DirectoryNode | FileEntry | None:
    try:
        return install_root.tree.find_path(relative_path)
    except WheeljarError as error:
        exit_with_error(error)
