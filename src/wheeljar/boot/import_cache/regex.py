"""Caches the regular expressions that imports compile, which ``re`` does in Python, in up to a tenth of a start.

The builder runs this file alone, to compile some in advance, so it imports nothing of the launcher.
"""

import _sre  # type: ignore[import-not-found]
import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .store import CompilationCache

#: What compiled code depends on. An archive's may have been made on another kind of machine.
_ENGINE_VERSION = f"{sys.hexversion} {_sre.MAGIC} {_sre.MAXREPEAT} {sys.byteorder}"
COMPILER_MODULE = "re._compiler" if sys.version_info >= (3, 11) else "sre_compile"
_ModuleType = type(sys)
#: TEMPLATE warns, LOCALE depends on more than the pattern, and DEBUG prints.
_UNCACHEABLE_FLAGS = 1 | 4 | 128
#: Each warning that the parser can give needs one of these. Such a pattern is left to ``re``.
_WARNING_TOKENS = ("[[", "--", "&&", "~~", "||", "(?(")
_INLINE_FLAGS = "aiLmstux"


class RegexCache:
    """While an import runs, ``compile`` in ``re``'s compiler is a property that selects the function that ``re`` calls.

    So the original, whose warnings count frames, gets no extra caller frame, and no ``try`` encloses this code.
    """

    def __init__(self, store: "CompilationCache", can_cache: "Callable[[str | bytes], bool]") -> None:
        self._store = store
        self._can_cache = can_cache
        self._is_importing = False
        self._patched_module_class = create_property_subclass(_ModuleType, "compile", self._select_compile_function)

    def begin_import(self) -> None:
        self._is_importing = True
        self.patch_module(sys.modules.get(COMPILER_MODULE))

    def patch_module(self, compiler: "Any") -> None:
        if self._is_importing and type(compiler) is _ModuleType and "compile" in vars(compiler):
            compiler.__class__ = self._patched_module_class

    def end_import(self) -> None:
        self._is_importing = False
        if type(compiler := sys.modules.get(COMPILER_MODULE)) is self._patched_module_class:
            compiler.__class__ = _ModuleType

    def _select_compile_function(self, compiler: "Any") -> "Any":
        namespace: dict[str, Any] = vars(compiler)
        caller = sys._getframe(1)
        original: Any = namespace["compile"]
        is_from_re = caller.f_code.co_name == "_compile" and caller.f_globals.get("__name__") == "re"
        if not is_from_re or getattr(original, "__globals__", None) is not namespace:
            return original
        pattern, flags = caller.f_locals["pattern"], caller.f_locals["flags"]
        if type(pattern) not in (str, bytes) or type(flags) is not int:
            return original
        key = (_ENGINE_VERSION, isinstance(pattern, str), pattern, flags)
        if cached := self._store.get(key):
            return lambda *_: _sre.compile(pattern, *marshal.loads(cached))
        if flags & _UNCACHEABLE_FLAGS or _can_warn(pattern) or not self._can_cache(pattern):
            return original
        # The same code, with ``_sre`` replaced by an object that records the result.
        return type(original)(original.__code__, {**namespace, "_sre": _RecordingEngine(self._store, key)})


def _can_warn(pattern: "str | bytes") -> bool:
    if isinstance(pattern, bytes) and not pattern.isascii():
        return True
    text = pattern if isinstance(pattern, str) else pattern.decode()
    has_late_flags = sys.version_info < (3, 11) and any(f"(?{letter}" in text[1:] for letter in _INLINE_FLAGS)
    return has_late_flags or any(token in text for token in _WARNING_TOKENS)


def create_property_subclass(base: type, name: str, getter: "Callable[[Any], object]") -> type:
    """Return a subclass of the module type ``base`` in which reading the attribute ``name`` calls ``getter``."""
    attribute = property(getter, lambda module, value: vars(module).update({name: value}))
    # Without its own __getattr__, Python 3.14 would soon read the module's dict and skip the property.
    return type("module", (base,), {"__slots__": (), "__getattr__": _ModuleType.__getattribute__, name: attribute})


class _RecordingEngine:
    def __init__(self, store: "CompilationCache", key: object) -> None:
        self._store = store
        self._key = key

    def compile(self, pattern: object, flags: int, code: list[int], *groups: "Any") -> object:
        self._store[self._key] = marshal.dumps((flags, [*map(int, code)], *groups))
        return _sre.compile(pattern, flags, code, *groups)
