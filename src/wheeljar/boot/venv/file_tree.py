"""The merged file tree of a virtual environment with the archive's wheels installed."""

import os
import sys
from _frozen_importlib_external import BYTECODE_SUFFIXES, EXTENSION_SUFFIXES, SOURCE_SUFFIXES

from ..archive import index
from ..archive.regions import Span
from ..system.syscalls import IS_CASE_INSENSITIVE, SEP
from . import layout
from .nested_wheel import STARTUP_SUFFIXES, FileEntry, FileSource, NestedWheel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterator

_NAMES_ARE_UTF8 = sys.getfilesystemencoding() == "utf-8"


def to_filesystem_name(name: str) -> str:
    """Installers write names in UTF-8, whatever the locale in which they are later read."""
    return name if _NAMES_ARE_UTF8 else os.fsdecode(name.encode())


def _convert_record_names(record: index.DirectoryRecord) -> index.DirectoryRecord:
    if _NAMES_ARE_UTF8:
        return record
    files, directories = record
    converted_files = {to_filesystem_name(name): files[name] for name in files}
    return converted_files, {to_filesystem_name(name): directories[name] for name in directories}


class DirectoryNode:
    """One installed directory, which several wheels may share. Of two files with one name, the earlier wheel's wins."""

    __slots__ = ("_owners", "files", "path", "subdirectories", "wheels")

    def __init__(self, path: str, wheels: "tuple[NestedWheel, ...]" = ()) -> None:
        self.path = path
        #: The wheels that contribute to this directory. The first owns each file that is not in ``_owners``.
        self.wheels = wheels
        self._owners: dict[str, NestedWheel] | None = None
        self.files: dict[str, FileSource] = {}
        #: Until a subdirectory is loaded, its value is the span of its record, or one span for each wheel.
        self.subdirectories: dict[str, DirectoryNode | Span | list[tuple[NestedWheel, Span]]] = {}

    def merge_record(self, wheel: NestedWheel, record: index.DirectoryRecord) -> None:
        files, directories = _convert_record_names(record)
        for name, file in files.items():
            self.add_file(name, wheel, file)
        for name, span in directories.items():
            child = self.subdirectories.get(name)
            if isinstance(child, DirectoryNode):
                child.merge_record(wheel, wheel.load_record(span))
            else:
                self.subdirectories[name] = [*self._list_record_spans(child or []), (wheel, span)]

    def add_file(self, name: str, wheel: NestedWheel, source: FileSource) -> None:
        if name not in self.files:
            self._owners = self._owners or {}
            self.files[name], self._owners[name] = source, wheel

    def _list_record_spans(self, child: Span | list[tuple[NestedWheel, Span]]) -> list[tuple[NestedWheel, Span]]:
        return child if isinstance(child, list) else [(self.wheels[0], child)]

    def get_owner(self, name: str) -> NestedWheel:
        return (self._owners and self._owners.get(name)) or self.wheels[0]

    def get_file(self, name: str) -> FileEntry:
        return FileEntry(f"{self.path}{SEP}{name}" if self.path else name, self.get_owner(name), self.files[name])

    def get_subdirectory(self, name: str) -> "DirectoryNode":
        child = self.subdirectories[name]
        if isinstance(child, DirectoryNode):
            return child
        record_spans = self._list_record_spans(child)
        path = f"{self.path}{SEP}{name}" if self.path else name
        if len(record_spans) == 1:  # This is the usual case, and the record can be used as it is.
            wheel, span = record_spans[0]
            directory = DirectoryNode(path, self.wheels if child is not record_spans else (wheel,))
            directory.files, directory.subdirectories = _convert_record_names(wheel.load_record(span))  # type: ignore[assignment]
        else:
            directory = DirectoryNode(path, tuple(wheel for wheel, _ in record_spans))
            for wheel, span in record_spans:
                directory.merge_record(wheel, wheel.load_record(span))
        self.subdirectories[name] = directory
        return directory

    def ensure_directory(self, path: str) -> "DirectoryNode":
        """Return the node at ``path``, creating it if no wheel has it."""
        directory = self
        for name in filter(None, path.split(SEP)):
            directory.subdirectories.setdefault(name, [])
            directory = directory.get_subdirectory(name)
        return directory

    def find_child(self, name: str) -> "DirectoryNode | FileEntry | None":
        """Return the child ``name``, matching case as the platform's file system does."""
        if name in self.subdirectories:
            return self.get_subdirectory(name)
        if name in self.files:
            return self.get_file(name)
        if IS_CASE_INSENSITIVE:
            for child_name in [*self.subdirectories, *self.files]:
                if child_name.casefold() == name.casefold():
                    return self.find_child(child_name)
        return None

    def find_path(self, path: str) -> "DirectoryNode | FileEntry | None":
        """Return the node at the normalized, relative ``path``."""
        if not path:
            return self
        node: DirectoryNode | FileEntry | None = self
        for name in path.split(SEP):
            if not isinstance(node, DirectoryNode):
                return None
            child = node.subdirectories.get(name)
            node = child if isinstance(child, DirectoryNode) else node.find_child(name)
        return node

    def find_file(self, path: str) -> FileEntry | None:
        """Return the file at exactly ``path``, in the same letter case."""
        node = self.find_path(path)
        return node if isinstance(node, FileEntry) and node.path == path else None

    def has_module(self, name: str) -> bool:
        suffixes = SOURCE_SUFFIXES + BYTECODE_SUFFIXES + EXTENSION_SUFFIXES
        return name in self.subdirectories or any(name + suffix in self.files for suffix in suffixes)

    def walk_files(self, wheels: "Container[NestedWheel] | None" = None) -> "Iterator[FileEntry]":
        """Yield the files recursively, limited to those of ``wheels`` if it is not None."""
        for name in self.files:
            if wheels is None or self.get_owner(name) in wheels:
                yield self.get_file(name)
        for name, child in self.subdirectories.items():
            if (
                wheels is None
                or isinstance(child, DirectoryNode)
                or any(wheel in wheels for wheel, _ in self._list_record_spans(child))
            ):
                yield from self.get_subdirectory(name).walk_files(wheels)

    @property
    def is_empty(self) -> bool:
        """Whether a wheel lists this directory, but no files in it."""
        return bool(self.wheels) and not (self.files or self.subdirectories)

    def iter_empty_directories(self, application: NestedWheel) -> "Iterator[str]":
        """Yield the paths of empty directories recursively. Only ``application`` has any."""
        for name, child in self.subdirectories.items():
            if isinstance(child, DirectoryNode) or any(
                wheel is application for wheel, _ in self._list_record_spans(child)
            ):
                directory = self.get_subdirectory(name)
                yield from [directory.path] if directory.is_empty else directory.iter_empty_directories(application)


class FileTree:
    """The installed files of ``wheels``, of which the first is the application.

    ``root`` is the virtual environment, and ``app`` is the application's directory. If the wheels are extracted, that
    lies in the virtual environment, and only a script or a plain directory has one.
    """

    def __init__(self, wheels: list[NestedWheel]) -> None:
        self.wheels = wheels
        self.application = wheels[0]
        self.size = sum(wheel.row.size for wheel in wheels)
        self.root = DirectoryNode("")
        self.app = DirectoryNode("")
        roots = {wheel: wheel.row.roots for wheel in wheels}
        if not self.application.is_extracted:
            roots[self.application] = self._split_app_directory()
        # A wheel's data may add to any directory, so it is merged before any is loaded.
        for wheel in wheels:
            if index.DATA in roots[wheel]:
                self.root.merge_record(wheel, roots[wheel][index.DATA])
        self.site = self.root.ensure_directory(layout.SITE)
        self.scripts = self.root.ensure_directory(layout.SCRIPTS)
        for wheel in wheels:
            for scheme, record in roots[wheel].items():
                if scheme == index.SITE:
                    self.site.merge_record(wheel, record)
                elif scheme != index.DATA:
                    scheme_directory = layout.get_scheme_directory(scheme, wheel.name)
                    self.root.ensure_directory(scheme_directory).merge_record(wheel, record)
            for name, reference in wheel.get_console_script_files().items():
                self.scripts.add_file(name, wheel, reference)
        if self.application.is_extracted and self.application.row.is_synthetic:
            self._split_app_directory()

    def _split_app_directory(self) -> dict[str, index.DirectoryRecord]:
        """Populate ``self.app``, and return the application's remaining records, for the virtual environment."""
        wheel, roots = self.application, dict(self.application.row.roots)
        if wheel.row.is_synthetic:
            if span := roots.pop(index.DATA, ({}, {}))[1].get(layout.APP):
                self.app.merge_record(wheel, wheel.load_record(span))
        elif app_names := set(wheel.row.app_directory_names):
            self.app.merge_record(wheel, _filter_record(roots[index.SITE], app_names.__contains__))
            roots[index.SITE] = _filter_record(roots[index.SITE], lambda name: name not in app_names)
        return roots

    def list_libraries(self) -> list[tuple[NestedWheel, str, str]]:
        """List the wheel, scheme and path of each native file that is not a module."""
        return [(wheel, *library) for wheel in self.wheels for library in wheel.row.libraries]

    def list_startup_files(self) -> list[FileEntry]:
        """List the files that ``site`` runs."""
        return [self.site.get_file(name) for name in self.site.files if name.endswith(STARTUP_SUFFIXES)]


def _filter_record(record: index.DirectoryRecord, predicate: "Callable[[str], bool]") -> index.DirectoryRecord:
    files, directories = record
    matching_files = {name: files[name] for name in filter(predicate, files)}
    return matching_files, {name: directories[name] for name in filter(predicate, directories)}


def iter_wheel_files(wheel: NestedWheel) -> "Iterator[FileEntry]":
    """Yield the files of ``wheel``, each with a path that is relative to its scheme."""
    for record in wheel.row.roots.values():
        root = DirectoryNode("")
        root.merge_record(wheel, record)
        yield from root.walk_files()
