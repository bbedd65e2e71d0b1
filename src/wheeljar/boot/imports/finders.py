"""A base finder that searches a directory as the standard finder does, with fewer system calls."""

import sys
import zipimport
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import (
    BYTECODE_SUFFIXES,
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)

from ..system.syscalls import SEP, original_os
from .loaders import copy_class_name, create_file_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from _typeshed.importlib import PathEntryFinderProtocol

_LOADERS = (
    (ExtensionFileLoader, EXTENSION_SUFFIXES),
    (SourceFileLoader, SOURCE_SUFFIXES),
    (SourcelessFileLoader, BYTECODE_SUFFIXES),
)
_LISTING_ERRORS = (FileNotFoundError, NotADirectoryError, PermissionError)
#: The finders of the packages that have been found, until one of their modules is imported.
_package_finders: "dict[str, ListingFinder]" = {}


class ListingFinder(FileFinder):
    """Uses only the directory's listing, whereas the standard finder also calls ``stat`` on each candidate file."""

    _loaders: list[tuple[str, type[SourceFileLoader]]]

    def __init_subclass__(cls) -> None:
        copy_class_name(cls, FileFinder)

    def __init__(self, path: str) -> None:
        super().__init__(path, *_LOADERS)
        self.prefix = self.path.rstrip(SEP) + SEP
        self.names: set[str] = set()
        #: The directory's mtime when it was listed, or None if it does not exist.
        self._listing_mtime: float | None = None

    def __repr__(self) -> str:
        return f"FileFinder({self.path!r})"

    def invalidate_caches(self) -> None:
        super().invalidate_caches()
        self.names, self._listing_mtime = set(), None

    def refresh_listing(self) -> bool:
        """List the directory again if it has changed. Return False if it does not exist."""
        try:
            mtime = original_os.stat(self.path).st_mtime
            if mtime != self._listing_mtime:
                self.names, self._listing_mtime = set(original_os.listdir(self.path)), mtime
        except _LISTING_ERRORS:
            self.names, self._listing_mtime = set(), None
        return self._listing_mtime is not None

    def find_spec_in_listing(self, fullname: str) -> ModuleSpec | None:
        name = fullname.rpartition(".")[2]
        package_finder = self.get_subdirectory_finder(name)
        if package_finder is not None and (loader := package_finder.create_loader(fullname, "__init__")):
            _package_finders[package_finder.path] = package_finder
            return create_file_spec(fullname, loader, [package_finder.path])
        if loader := self.create_loader(fullname, name):
            return create_file_spec(fullname, loader)
        if package_finder is None:
            return None
        portion = ModuleSpec(fullname, None)
        portion.submodule_search_locations = [package_finder.path]
        return portion

    def get_subdirectory_finder(self, name: str) -> "ListingFinder | None":
        """Return the finder of the subdirectory ``name``, or None."""
        raise NotImplementedError

    def create_loader(self, fullname: str, stem: str) -> SourceFileLoader | None:
        raise NotImplementedError


def install_path_hook(create_finder: "Callable[[str], ListingFinder | None]") -> None:
    """Use the result of ``create_finder``, if any, for each directory that the standard path hook would handle."""
    standard_hooks = [hook for hook in sys.path_hooks if _is_standard_hook(hook)]

    def path_hook(path: str) -> "PathEntryFinderProtocol":
        if finder := _package_finders.pop(path, None) or create_finder(path):
            for hook in sys.path_hooks[sys.path_hooks.index(path_hook) + 1 :]:
                if hook in standard_hooks:
                    FileFinder.__init__(finder, path, *_LOADERS)  # A package's own code may have added a suffix.
                    return finder
                if hook is not zipimport.zipimporter:
                    try:
                        return hook(path)
                    except ImportError:
                        pass
        raise ImportError("not served by the launcher", path=path)

    sys.path_hooks.insert(0, path_hook)


def _is_standard_hook(hook: object) -> bool:
    """Whether ``hook`` is the interpreter's hook for directories, not one that was made for other loaders."""
    if getattr(hook, "__name__", "") != "path_hook_for_FileFinder":
        return False
    cells = hook.__closure__  # type: ignore[attr-defined]
    details = next((cell.cell_contents for cell in cells if isinstance(cell.cell_contents, tuple)), ())
    return [loader for loader, _ in details][-3:] == [loader for loader, _ in _LOADERS]
