"""Imports the environment's modules from the archive's bytecode, unless the program has changed them on disk."""

import marshal
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import FileFinder, SourceFileLoader
from _imp import _fix_co_filename  # type: ignore[attr-defined]

from ..archive import index
from ..system.directory_writer import is_partially_written
from ..system.errors import ArchiveReplacedError, WheeljarError, exit_with_error
from ..system.syscalls import call_ignoring_oserror, is_absent, original_os
from ..venv import mtime_stamps
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import Environment, InstallRoot
from ..venv.nested_wheel import FileEntry, NestedWheel
from .compiler import compile_cached
from .finders import ListingFinder, install_path_hook
from .import_events import notify_module_loading
from .loaders import BaseSourceLoader
from .post_import_hooks import hook_finder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType
    from typing import Any, Protocol

    #: A module's name, and whether it is a package.
    ModuleListing = tuple[str, bool]
    BytecodeReader = Callable[[FileEntry], bytes | None]

    class UnpackState(Protocol):
        is_unpacking: bool


_EMPTY_DIRECTORY = DirectoryNode("")


class ArchiveImporter:
    """Chooses between the archive and the disk for each module of ``environment``.

    ``barrier`` is None if every file was already unpacked when the process started.
    """

    def __init__(
        self,
        environment: Environment,
        barrier: "UnpackState | None" = None,
        read_bytecode: "BytecodeReader" = FileEntry.read_bytecode,
    ) -> None:
        self.environment = environment
        self._barrier = barrier
        self._read_bytecode = read_bytecode
        self._has_checked_libraries = False

    def _is_unpacking(self) -> bool:
        return self._barrier is not None and self._barrier.is_unpacking

    def load_code(self, install_root: InstallRoot, entry: FileEntry, path: str) -> "CodeType | None":
        """Return the code of ``entry`` from the archive, or None if the file at ``path`` is the one to run."""
        try:
            if not self._should_load_from_archive(install_root, entry):
                return None
            data = self._read_bytecode(entry) if entry.wheel.has_bytecode and not sys.flags.optimize else None
            if data is None:
                source = b"".join(entry.iter_installed_chunks(install_root.shebang))
                return compile_cached(self.environment, source, path)
        except WheeljarError as error:
            if isinstance(error, ArchiveReplacedError) and install_root.is_unmodified(entry):
                return None
            exit_with_error(error)
        code: CodeType = marshal.loads(data)
        _fix_co_filename(code, path)
        return code

    def _should_load_from_archive(self, install_root: InstallRoot, entry: FileEntry) -> bool:
        path = install_root.get_path(entry.path)
        status = call_ignoring_oserror(original_os.stat, path)
        if status is None:
            return not self.is_deleted(install_root, entry.wheel, path)
        if mtime_stamps.is_unmodified(path, status, entry):
            return entry.wheel.archive is not None
        return is_partially_written(status) or _is_from_another_build(install_root, entry, path)

    def is_deleted(self, install_root: InstallRoot, wheel: NestedWheel, path: str) -> bool:
        """Whether the program has deleted ``path``, a file or directory of ``wheel``.

        It has not if the path is yet to be unpacked, or if a temp cleaner or a later build has removed it.
        """
        is_unpacked = install_root.is_unpacked()
        if (self._is_unpacking() and not is_unpacked) or not (is_absent(path) and install_root.has_wheel(wheel)):
            return False
        if not is_unpacked and self.environment.is_writable:
            from ..unpack import repair

            repair.restore_missing_files(self.environment)
        return install_root.is_unpacked() and is_absent(path)

    def check_binary_module(self, install_root: InstallRoot, entry: FileEntry) -> None:
        """Check the file of ``entry`` and, once, every shared library. A truncated one would crash the process."""
        if self._is_unpacking():  # Loading it waits for the unpacking.
            return
        self._check_file(install_root, entry)
        if not self._has_checked_libraries:
            self._has_checked_libraries = True
            for wheel, scheme, name in self.environment.file_tree.list_libraries():
                for library_root in self.environment.install_roots:
                    if isinstance(library := library_root.find_scheme_path(wheel, scheme, name), FileEntry):
                        self._check_file(library_root, library)

    def _check_file(self, install_root: InstallRoot, entry: FileEntry) -> None:
        if install_root.is_unmodified(entry):
            return
        path = install_root.get_path(entry.path)
        if not install_root.has_wheel(entry.wheel):
            raise WheeljarError(f"a new build has replaced {path}. Start the program again.")
        if entry.flags & index.NATIVE and not self.is_deleted(install_root, entry.wheel, path):
            from ..unpack import repair

            repair.restore_if_truncated(self.environment, install_root, entry)


def _is_from_another_build(install_root: InstallRoot, entry: FileEntry | None, path: str) -> bool:
    """A redeploy changes the files under a running program, which must keep its own code."""
    wheel = entry.wheel if entry else install_root.wheels[0]
    return not install_root.has_wheel(wheel) and mtime_stamps.is_unpacked_file(path)


class ArchiveLoader(BaseSourceLoader):
    """Only ``get_code`` differs, so that warnings and tracebacks have no frame of the launcher."""

    def bind_to_finder(self, finder: "ArchiveFinder", name: str) -> None:
        self._finder, self._file_name, self._original_path = finder, name, self.path

    def get_code(self, fullname: str) -> "CodeType | None":
        if self.path == getattr(self, "_original_path", None) and self.can_skip_source_read(fullname):
            finder = self._finder
            notify_module_loading(fullname)
            entry = finder.directory.get_file(self._file_name)
            if code := finder.importer.load_code(finder.install_root, entry, self.path):
                return code
        return super().get_code(fullname)


class ArchiveFinder(ListingFinder):
    """Finds the modules in the index, whether or not they are on disk, and those that the program has added."""

    def __init__(
        self, path: str, importer: ArchiveImporter, install_root: InstallRoot, directory: DirectoryNode
    ) -> None:
        super().__init__(path)
        self.importer = importer
        self.install_root = install_root
        self.directory = directory

    def find_spec(self, fullname: str, target: object = None) -> ModuleSpec | None:
        self.refresh_listing()
        try:
            return self.find_spec_in_listing(fullname)
        except WheeljarError as error:
            exit_with_error(error)

    def list_modules(self, on_disk: "Iterable[ModuleListing]", prefix: str) -> "Iterable[ModuleListing]":
        """Return ``on_disk``, the listing from ``pkgutil``, corrected if another build has replaced the files."""
        if self.install_root.has_wheel(self.install_root.wheels[0]):
            return on_disk
        names = {name.removeprefix(prefix) for name, _ in on_disk}
        names |= {name.partition(".")[0] for name in (*self.directory.files, *self.directory.subdirectories)}
        specs = [self.find_spec(name) for name in sorted(names - {"__init__"})]
        return [(prefix + spec.name, bool(spec.submodule_search_locations)) for spec in specs if spec and spec.loader]

    def get_subdirectory_finder(self, name: str) -> ListingFinder | None:
        is_in_archive = name in self.directory.subdirectories
        if not (is_in_archive or name in self.names):
            return None
        directory = self.directory.get_subdirectory(name) if is_in_archive else _EMPTY_DIRECTORY
        finder = ArchiveFinder(self.prefix + name, self.importer, self.install_root, directory)
        if not finder.refresh_listing():
            wheel = directory.wheels[0] if directory.wheels else self.install_root.wheels[0]
            is_visible = is_in_archive and not self.importer.is_deleted(self.install_root, wheel, finder.path)
            return finder if is_visible else None
        is_hidden = not is_in_archive and _is_from_another_build(self.install_root, None, finder.prefix + "__init__.py")
        return None if is_hidden else finder

    def create_loader(self, fullname: str, stem: str) -> SourceFileLoader | None:
        for suffix, loader_class in self._loaders:
            name = stem + suffix
            if name in self.directory.files:
                wheel, path = self.directory.get_owner(name), self.prefix + name
                if name in self.names or not self.importer.is_deleted(self.install_root, wheel, path):
                    return self._create_entry_loader(fullname, loader_class, name)
            elif name in self.names and not _is_from_another_build(self.install_root, None, self.prefix + name):
                return loader_class(fullname, self.prefix + name)
        return None

    def _create_entry_loader(self, fullname: str, loader_class: type[SourceFileLoader], name: str) -> SourceFileLoader:
        path = self.prefix + name
        if loader_class is not SourceFileLoader or not name.endswith(".py"):
            self.importer.check_binary_module(self.install_root, self.directory.get_file(name))
            return loader_class(fullname, path)
        loader = ArchiveLoader(fullname, path)
        loader.bind_to_finder(self, name)
        return loader


def _register_with_pkgutil(pkgutil: "Any") -> None:
    on_disk = pkgutil.iter_importer_modules.dispatch(FileFinder)
    pkgutil.iter_importer_modules.register(
        ArchiveFinder, lambda finder, prefix="": finder.list_modules(on_disk(finder, prefix), prefix)
    )


def install_importer(
    environment: Environment,
    barrier: "UnpackState | None" = None,
    read_bytecode: "BytecodeReader" = FileEntry.read_bytecode,
) -> ArchiveImporter:
    """Serve imports from the directories of ``environment`` with a new :class:`ArchiveImporter`, and return it."""
    importer = ArchiveImporter(environment, barrier, read_bytecode)

    def create_finder(path: str) -> ArchiveFinder | None:
        install_root, relative_path = environment.locate_path(original_os.normpath(path)) or (None, "")
        try:
            directory = install_root and install_root.tree.find_path(relative_path)
        except WheeljarError as error:
            exit_with_error(error)
        if install_root and isinstance(directory, DirectoryNode):
            return ArchiveFinder(path, importer, install_root, directory)
        return None

    install_path_hook(create_finder)
    hook_finder.register_hook("pkgutil", _register_with_pkgutil)
    for path in list(sys.path_importer_cache):
        if environment.locate_path(path):
            del sys.path_importer_cache[path]
    return importer
