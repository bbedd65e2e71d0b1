"""Classifies files as unpacked from a build or as user data, using snapshots of the builds' indexes."""

import os
from stat import S_ISDIR

from ..system.directory_writer import DirectoryWriter, is_partially_written, is_staged
from ..system.errors import WheeljarError
from ..system.syscalls import SEP, call_ignoring_oserror, list_directory, original_os, path_exists
from ..venv import layout, mtime_stamps
from ..venv.file_tree import DirectoryNode, FileTree
from ..venv.install_root import (
    UNPACKED_MARKER,
    UNPACKING_MARKER,
    read_index_snapshots,
    read_user_owned_paths,
    save_user_owned_paths,
)
from ..venv.nested_wheel import FileEntry
from .installation import Installation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

#: SQLite's journal files. They can hold commits that have not yet been written to the database file.
JOURNAL_SUFFIXES = ("-wal", "-shm", "-journal")
BYTECODE_DIRECTORY = "__pycache__"


def detect_python_name(environment: str) -> str:
    """Return the Python name in the paths of ``environment``, such as "python3.12" in ``lib/python3.12``."""
    names = [name for name in list_directory(original_os.join(environment, "lib")) if name.startswith("python")]
    return layout.PYTHON_NAME if layout.PYTHON_NAME in names or not names else names[0]


class FileInventory:
    """The files in one part of an installation, which does not have to be running.

    ``name`` selects the part: an install root, or "" for everything else in the installation. Files are compared by
    content. ``trusts_stamps`` skips that for a file with a valid mtime stamp, and is for read-only callers.
    """

    def __init__(self, installation: Installation, name: str, *, trusts_stamps: bool = False) -> None:
        self.name = name
        self.is_environment = layout.get_root_kind(name) == layout.ENVIRONMENT
        self.files = DirectoryWriter(original_os.join(installation.root, name) if name else installation.root)
        self.state = DirectoryWriter(installation.get_state_directory(name))
        self.python_name = detect_python_name(self.files.root) if self.is_environment else layout.PYTHON_NAME
        self.venv_files = layout.list_venv_files(self.python_name) if self.is_environment else set()
        self.user_owned_paths = read_user_owned_paths(self.state) if name else set()
        self.is_unpacked = path_exists(self.state.prefix + UNPACKED_MARKER)
        self._trusts_stamps = trusts_stamps
        self._verified_files = set() if trusts_stamps else installation.verified_files
        self._skipped_paths = {layout.STATE} if self.is_environment or not name else set()
        if not name:
            children = list_directory(installation.root)
            merged_roots = {child for child in children if _is_link_to_app(self.files.prefix + child)}
            self._skipped_paths |= {*installation.list_roots(), *merged_roots}
        #: The file tree of each build. There are several after an interrupted upgrade.
        self.trees: list[DirectoryNode] = []
        #: For each path, the file that each build has there.
        self.entries_by_path: dict[str, list[FileEntry]] = {}
        #: For each directory, the number of builds that have it.
        self._directory_counts: dict[str, int] = {}
        try:
            if name:
                for wheels in read_index_snapshots(self.state.root):
                    self._add_build(FileTree(wheels))
        except WheeljarError:
            self.trees, self.entries_by_path, self._directory_counts = [], {}, {}
        self._directories = {*self._directory_counts, *collect_parents(self.venv_files)}

    def _add_build(self, file_tree: FileTree) -> None:
        tree = file_tree.root if self.is_environment else file_tree.app
        entries = {layout.to_python_layout(entry.path, self.python_name): entry for entry in tree.walk_files()}
        empty_directories = {
            layout.to_python_layout(path, self.python_name) + SEP
            for path in tree.iter_empty_directories(file_tree.application)
        }
        self.trees.append(tree)
        for path, entry in entries.items():
            self.entries_by_path.setdefault(path, []).append(entry)
        for path in collect_parents(entries.keys() | empty_directories):
            self._directory_counts[path] = self._directory_counts.get(path, 0) + 1

    def classify_paths(self, directory: str = "") -> "Iterator[tuple[str, os.stat_result, bool]]":
        """Yield each path on disk with its status, and whether it is user data. A directory follows its contents.

        The launcher's state is skipped, and so are the contents of a directory that the program created.
        """
        for name in list_directory(self.files.prefix + directory):
            path = directory + name
            status = None if path in self._skipped_paths else self.files.get_status(path)
            if status is not None:
                is_user_data = self._is_user_data(path, status)
                if is_directory_status(status) and not is_user_data:
                    yield from self.classify_paths(path + SEP)
                yield path, status, is_user_data

    def _is_user_data(self, path: str, status: os.stat_result) -> bool:
        if is_directory_status(status):
            return path not in self._directories and original_os.basename(path) != BYTECODE_DIRECTORY
        is_bytecode = original_os.basename(original_os.dirname(path)) == BYTECODE_DIRECTORY
        if is_bytecode or path in self.venv_files or is_staged(path):
            return False
        if path in self.user_owned_paths or path not in self.entries_by_path:
            return True
        absolute_path = self.files.prefix + path
        key = (absolute_path, status.st_ino, status.st_ctime_ns)
        is_verified = key in self._verified_files and not has_journal(absolute_path)
        if is_verified or is_from_build(
            absolute_path,
            status,
            self.entries_by_path[path],
            is_unpacked=self.is_unpacked,
            trusts_stamps=self._trusts_stamps,
        ):
            self._verified_files.add(key)
            return False
        return True

    def find_deleted_paths(self) -> set[str]:
        """Return the builds' files and directories that the program has deleted."""
        candidates = set(self.user_owned_paths)
        if self.is_unpacked:
            candidates |= {path for path, entries in self.entries_by_path.items() if len(entries) == len(self.trees)}
            candidates |= {path for path, count in self._directory_counts.items() if count == len(self.trees)}
        return {path for path in candidates if self.files.get_status(path) is None}

    def has_user_data(self) -> bool:
        return any(is_user_data for _, _, is_user_data in self.classify_paths()) or bool(self.find_deleted_paths())

    def iter_user_data_files(self) -> "Iterator[tuple[str, os.stat_result]]":
        """Yield the absolute path and status of each file that the program created or modified."""
        for path, status, is_user_data in self.classify_paths():
            if is_user_data:
                yield from walk_files(self.files.prefix + path, status)

    def mark_not_unpacked(self, deleted: set[str]) -> None:
        """Make the next start unpack each missing file, except for the paths in ``deleted``."""
        user_owned_paths = {
            path
            for path in self.user_owned_paths
            if (status := self.files.get_status(path)) and not is_directory_status(status)
        }
        if self.is_unpacked:
            # A modified file that is short or unreadable must not be mistaken for a partially written one.
            for path, (entry, *_) in self.entries_by_path.items():
                if status := self.files.get_status(path):
                    is_short = status.st_size < entry.size and not mtime_stamps.has_mtime_stamp(status, entry)
                    if (is_partially_written(status) or is_short) and self._is_user_data(path, status):
                        user_owned_paths.add(path)
        save_user_owned_paths(self.state, user_owned_paths | deleted)
        for marker in (UNPACKED_MARKER, UNPACKING_MARKER):
            self.state.remove_file(marker)


def _is_link_to_app(path: str) -> bool:
    """Return whether ``path`` is the symbolic link that replaces a merged sibling root."""
    return (
        layout.get_root_kind(original_os.basename(path)) == layout.APP
        and call_ignoring_oserror(original_os.readlink, path) == layout.APP
    )


def collect_parents(paths: set[str]) -> set[str]:
    parents: set[str] = set()
    for path in paths:
        while (path := path.rpartition(SEP)[0]) and path not in parents:
            parents.add(path)
    return parents


def is_directory_status(status: os.stat_result) -> bool:
    return S_ISDIR(status.st_mode)


def walk_files(path: str, status: os.stat_result) -> "Iterator[tuple[str, os.stat_result]]":
    """Yield ``path`` or, if it is a directory, each file and symbolic link below it, except bytecode."""
    if not is_directory_status(status):
        yield path, status
        return
    directory = DirectoryWriter(path)
    for name in list_directory(path):
        if name != BYTECODE_DIRECTORY and (child_status := directory.get_status(name)):
            yield from walk_files(directory.prefix + name, child_status)


def has_journal(path: str) -> bool:
    return any(path_exists(path + suffix) for suffix in JOURNAL_SUFFIXES)


def is_from_build(
    path: str, status: os.stat_result, versions: list[FileEntry], *, is_unpacked: bool, trusts_stamps: bool = False
) -> bool:
    """Return whether ``path`` is an unmodified copy of one of ``versions``, and so is safe to replace."""
    if not versions or is_directory_status(status) or (not versions[0].is_code and has_journal(path)):
        return False
    if is_partially_written(status) and not is_unpacked:  # No program writes a file before unpacking has finished.
        return True
    compare = mtime_stamps.is_unmodified if trusts_stamps else mtime_stamps.has_same_content
    return any(compare(path, status, entry) for entry in versions)


def iter_inventories(installation: Installation, *, trusts_stamps: bool = False) -> "Iterator[FileInventory]":
    return (FileInventory(installation, name, trusts_stamps=trusts_stamps) for name in (*installation.list_roots(), ""))
