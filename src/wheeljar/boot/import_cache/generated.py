"""Caches the code that the standard library generates during imports: dataclasses' methods, and annotations.

While an import runs, a global of the generating module shadows the built-in function that it compiles with.
"""

import marshal
import sys

from ..imports.loaders import is_standard_library
from ..system.errors import drop_launcher_frames
from ..system.syscalls import original_os
from .constants import ConstantScanner
from .store import CompilationCache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

#: The module that compiles an annotation's text.
_ANNOTATIONS_MODULE = "annotationlib" if sys.version_info >= (3, 14) else "typing"
PATCHED_MODULES = ("dataclasses", _ANNOTATIONS_MODULE)
_FILE_NAME = "<string>"
#: An annotation with none of these consists of names, so compiling it cannot emit a warning.
_COMPLEX_ANNOTATION_TOKENS = ("'", '"', "(", "{", "#", " is ", "][", "None[")


class GeneratedCodeCache:
    def __init__(self, store: CompilationCache, constants: ConstantScanner) -> None:
        self._store = store
        self._constants = constants
        self._is_importing = False
        self._builtin_overrides = {
            "dataclasses": ("exec", self._exec_cached),
            _ANNOTATIONS_MODULE: ("compile", self._compile_cached),
        }

    def begin_import(self) -> None:
        self._is_importing = True
        for name in PATCHED_MODULES:
            if name in sys.modules:
                self.patch_module(sys.modules[name])

    def patch_module(self, module: "ModuleType") -> None:
        namespace = getattr(module, "__dict__", {})
        override = self._builtin_overrides.get(namespace.get("__name__", ""))
        path = namespace.get("__file__") or ""
        if self._is_importing and override and is_standard_library(original_os.dirname(path)):
            namespace.setdefault(*override)

    def end_import(self) -> None:
        self._is_importing = False
        for module, (name, override) in self._builtin_overrides.items():
            namespace = getattr(sys.modules.get(module), "__dict__", {})
            if namespace.get(name) is override:
                del namespace[name]

    def _exec_cached(self, source: "Any", *namespaces: "Any", **options: "Any") -> None:
        try:
            code = source
            if type(source) is str:
                code = self._load_code(source, "exec") or (
                    self._has_constant_names() and self._compile_and_store(source, "exec")
                )
            exec(code or source, *namespaces, **options)
        except BaseException as error:
            drop_launcher_frames(error)
            raise

    def _compile_cached(self, source: "Any", *arguments: "Any", **options: "Any") -> "Any":
        try:
            if type(source) is str and arguments == (_FILE_NAME, "eval") and not options:
                if code := self._load_code(source, "eval"):
                    return code
                is_simple = not any(map(source.__contains__, _COMPLEX_ANNOTATION_TOKENS))
                if is_simple and self._constants.has_all_constants([source]):
                    return self._compile_and_store(source, "eval")
            return compile(source, *arguments, **options)
        except BaseException as error:
            drop_launcher_frames(error)
            raise

    def _load_code(self, source: str, mode: str) -> "CodeType | None":
        """Return a new copy on each call, since the interpreter specializes code for the class that it runs with."""
        cached = self._store.get((mode, source))
        return marshal.loads(cached) if cached else None

    def _compile_and_store(self, source: str, mode: str) -> "CodeType":
        code = compile(source, _FILE_NAME, mode, dont_inherit=True)
        self._store[mode, source] = marshal.dumps(code)
        return code

    def _has_constant_names(self) -> bool:
        """Whether the names of the dataclass and its fields are constants. Its methods hold no other data."""
        frame: Any = sys._getframe(2)
        while frame.f_back and frame.f_back.f_globals is frame.f_globals and frame.f_code.co_name != "_process_class":
            frame = frame.f_back
        cls = frame.f_locals.get("cls")
        fields = vars(cls).get("__dataclass_fields__") if isinstance(cls, type) else None
        return fields is not None and self._constants.has_all_constants([cls.__name__, *fields])
