"""Decides whether a string may be cached on disk: only a constant of archived code, since any other may be a secret."""

import os
import sys

from ..system.syscalls import SEP, original_os, path_exists
from ..venv.install_root import Environment
from ..venv.nested_wheel import FileEntry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import CodeType, FrameType

_CodeType = type(path_exists.__code__)
_STANDARD_LIBRARY = original_os.dirname(os.__file__) + SEP


class ConstantScanner:
    """Searches the code on the call stack, up to the module that is being imported."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        #: By the id of a code object, which is held so that the id stays unique. Hashing one is slow.
        self._constants: dict[int, tuple[CodeType, set[str]]] = {}

    def begin_import(self) -> None:
        pass

    def end_import(self) -> None:
        self._constants = {}

    def has_literal(self, text: str | bytes) -> bool:
        """Whether ``text`` is a constant of a running function itself. Much faster than ``has_all_constants``."""
        if sys.flags.bytes_warning:  # The search compares str with bytes.
            return False
        return any(text in code.co_consts and self._is_build_file(code.co_filename) for code in _iterate_stack())

    def has_all_constants(self, texts: "Iterable[str]") -> bool:
        """Whether each of ``texts`` is a constant of the running code, or of a class or function that it defines."""
        missing = set(texts)
        for code in _iterate_stack():
            if (cached := self._constants.get(id(code))) is None:
                cached = self._constants[id(code)] = code, _collect_strings(code)
            if not missing.isdisjoint(cached[1]) and self._is_build_file(code.co_filename):
                missing -= cached[1]
                if not missing:
                    return True
        return False

    def _is_build_file(self, path: str) -> bool:
        """A module that was added or edited after the build, such as local settings, may hold secrets."""
        if (location := self._environment.locate_path(path)) is None:
            return path.startswith(_STANDARD_LIBRARY)
        install_root, relative_path = location
        entry = install_root.tree.find_path(relative_path)
        return isinstance(entry, FileEntry) and (install_root.is_unmodified(entry) or not path_exists(path))


def _iterate_stack() -> "Iterator[CodeType]":
    frame: FrameType | None = sys._getframe()
    while frame and not (path := frame.f_code.co_filename).startswith("<frozen importlib"):
        if not path.startswith("<"):
            yield frame.f_code
        frame = frame.f_back


def _collect_strings(code: "CodeType") -> set[str]:
    strings = set()
    pending = list(code.co_consts)
    for constant in pending:
        if (constant_type := type(constant)) is str:
            strings.add(constant)
        elif constant_type is _CodeType:
            pending += constant.co_consts
        elif constant_type is tuple:
            pending += constant
    return strings
