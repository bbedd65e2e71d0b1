"""A base loader that looks like the standard one to other code, and the specs of its modules."""

import os
import sys
import zlib
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import SourceFileLoader

from .. import PACKAGE
from ..system.syscalls import IS_WINDOWS, SEP, original_os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, SupportsIndex

_STANDARD_GET_CODE = SourceFileLoader.get_code
_STANDARD_GET_DATA = SourceFileLoader.get_data
_STANDARD_COMPILER = SourceFileLoader.source_to_code
_BYTECODE_DIRECTORY = f"__pycache__{SEP}"
_BYTECODE_SUFFIX = f".{sys.implementation.cache_tag}.pyc"
_STANDARD_LIBRARY = original_os.dirname(os.__file__)
_STANDARD_EXTENSIONS = original_os.dirname(getattr(zlib, "__file__", os.__file__))
_STANDARD_ZIP = f"python{sys.version_info[0]}{sys.version_info[1]}"


def is_standard_library(directory: str) -> bool:
    """Whether ``directory`` is a ``sys.path`` entry that the interpreter starts with, before ``site`` adds any."""
    name = original_os.basename(directory)
    return (
        directory in (_STANDARD_LIBRARY, _STANDARD_EXTENSIONS)
        or name in ("lib-dynload", "DLLs")
        or (name.startswith(_STANDARD_ZIP) and name.endswith(".zip"))
        or (IS_WINDOWS and directory == sys.base_prefix)
    )


class BaseSourceLoader(SourceFileLoader):
    """A base for loaders that look like the standard one, since tools check a loader's type and its name."""

    def __init_subclass__(cls) -> None:
        copy_class_name(cls, SourceFileLoader)

    def __reduce_ex__(self, protocol: "SupportsIndex") -> "Any":
        if _has_standard_class_name(self):
            return SourceFileLoader, (self.name, self.path)
        return super().__reduce_ex__(protocol)

    def __eq__(self, other: object) -> bool:
        if _has_standard_class_name(self) and isinstance(other, SourceFileLoader) and _has_standard_class_name(other):
            return (self.name, self.path) == (other.name, other.path)
        return super().__eq__(other)

    __hash__ = SourceFileLoader.__hash__

    def can_skip_source_read(self, fullname: str) -> bool:
        """Return False if a tool instruments this source file, or all of them."""
        return (
            fullname == self.name
            and SourceFileLoader.get_code is _STANDARD_GET_CODE
            and SourceFileLoader.get_data is _STANDARD_GET_DATA
            and getattr(self.source_to_code, "__func__", None) is _STANDARD_COMPILER
            and _has_standard_class_name(self)
        )


def copy_class_name(cls: type, standard_class: type) -> None:
    """Give ``cls`` the name of ``standard_class``, unless ``cls`` is another tool's subclass."""
    if cls.__module__.startswith(PACKAGE):
        cls.__name__ = standard_class.__name__


def _has_standard_class_name(loader: SourceFileLoader) -> bool:
    return type(loader).__name__ == "SourceFileLoader"


def create_file_spec(fullname: str, loader: SourceFileLoader, package_path: list[str] | None = None) -> ModuleSpec:
    spec = ModuleSpec(fullname, loader, origin=loader.path)
    spec.has_location = True
    spec.submodule_search_locations = package_path
    if loader.path.endswith(".py") and not sys.flags.optimize and sys.pycache_prefix is None:
        spec.cached = _get_bytecode_path(loader.path)  # The spec would compute this more slowly.
    return spec


def _get_bytecode_path(source_path: str) -> str:
    directory, separator, name = source_path.rpartition(SEP)
    return f"{directory}{separator}{_BYTECODE_DIRECTORY}{name[:-3]}{_BYTECODE_SUFFIX}"
