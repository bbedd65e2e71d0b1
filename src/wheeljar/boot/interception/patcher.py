"""Temporarily wraps standard library functions, so that a hook runs before each call."""

import sys
from _operator import attrgetter, getitem
from _thread import allocate_lock

from .. import PACKAGE
from ..import_cache.regex import create_property_subclass
from ..imports.post_import_hooks import hook_finder
from ..system.errors import drop_launcher_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    #: Receives the call's arguments. A result other than None is returned instead of calling the original.
    PreCallHook = Callable[[tuple[Any, ...], dict[str, Any]], Any]

_ModuleType = type(sys)
_set_class = vars(object)["__class__"].__set__


class FunctionWrapper:
    """Wraps a built-in function. Like a built-in, it does not become a bound method when stored in a class."""

    __slots__ = ("__weakref__", "__wrapped__", "_hook")
    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, function: "Callable[..., Any]", hook: "PreCallHook") -> None:
        self.__wrapped__ = function
        self._hook = hook

    def __call__(self, /, *args: "Any", **kwargs: "Any") -> "Any":
        try:
            result = self._hook(args, kwargs)
        except BaseException as error:
            if not self._is_finalizing():
                drop_launcher_frames(error)
                raise
            result = None  # The launcher's modules have been cleared.
        if result is not None:
            return result
        try:
            return self.__wrapped__(*args, **kwargs)
        except BaseException as error:
            drop_launcher_frames(error)
            raise

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> "Any":
        return self.__wrapped__.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    # Compare equal to the original, so that tests like ``os.stat in os.supports_fd`` still work.
    def __eq__(self, other: object) -> bool:
        return self is other or self.__wrapped__ == other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    __class__ = property(lambda self: self.__wrapped__.__class__)
    __doc__ = property(lambda self: self.__wrapped__.__doc__)
    __module__ = property(lambda self: self.__wrapped__.__module__)


# Wraps a method or a Python function, and binds to an instance as they do.
class _MethodWrapper(FunctionWrapper):
    __slots__ = ()
    __doc__, __module__ = vars(FunctionWrapper)["__doc__"], vars(FunctionWrapper)["__module__"]

    def __get__(self, instance: object, owner: object = None) -> "Any":
        return self if instance is None else _BoundMethod(self, instance)


_BoundMethod: "Any" = type(hook_finder.register_hook)


def _create_pass_through_class(wrapper_class: type) -> type:
    """Create the class for wrappers that the program still holds after unpacking. It only calls the original."""
    namespace = {name: vars(FunctionWrapper)[name] for name in ("__doc__", "__module__")}
    namespace["__call__"] = property(attrgetter("__wrapped__"))
    namespace["__reduce__"] = lambda self: (getitem, ((self.__wrapped__,), 0))
    return type(wrapper_class.__name__, (wrapper_class,), {"__slots__": (), **namespace})


class Patcher:
    def __init__(self) -> None:
        self._undo_lock = allocate_lock()
        #: Each wrapper by the id of its original, and each original by the id of its wrapper.
        self._wrappers: dict[int, Any] = {}
        self._originals: dict[int, Any] = {}
        #: From ``set_attribute``: the owner, the attribute's name, the new value, and the previous value or None.
        self._patched_attributes: list[tuple[object, str, object, object]] = []
        #: Removed by ``hook_attribute_read``: the module, the attribute's name and its value.
        self._hooked_attributes: list[tuple[ModuleType, str, object]] = []
        self._import_hooks: list[tuple[str, Callable[[ModuleType], None]]] = []

    def patch_on_import(self, name: str, patch: "Callable[[ModuleType], None]") -> None:
        self._import_hooks.append((name, patch))
        hook_finder.register_hook(name, patch)

    def wrap_function(self, owner: "Any", name: str, hook: "PreCallHook") -> None:
        """Wrap a module's function or a class's method, if it has one of that name."""
        original = getattr(owner, name, None) if isinstance(owner, type) else vars(owner).get(name)
        if original is None or self._undo_lock.locked() or id(original) in self._originals:
            return
        wrapper = (_MethodWrapper if hasattr(type(original), "__get__") else FunctionWrapper)(original, hook)
        if isinstance(owner, type):
            self.set_attribute(owner, name, staticmethod(wrapper) if name == "__new__" else wrapper)
        else:
            vars(owner)[name] = wrapper = self._wrappers.setdefault(id(original), wrapper)
            self._originals[id(wrapper)] = original

    def hook_attribute_read(
        self, module: "ModuleType", name: str, hook: "Callable[[], object]", *, exempt_reader: str
    ) -> None:
        """Run ``hook`` before a module's attribute or its ``__dict__`` is read, unless by the module ``exempt_reader``.

        This is for classes written in C, which cannot be wrapped without the program noticing. The attribute is taken
        out of the module's namespace, since ``lazy from module import name`` reads that without calling ``getattr``.
        """
        namespace = vars(module)
        value = namespace[name]

        def read_attribute(module: "ModuleType") -> object:
            if sys._getframe(1).f_globals.get("__name__") != exempt_reader:
                hook()
            return namespace.get(name, value)

        def read_namespace(module: "ModuleType") -> "dict[str, Any]":
            if not str(sys._getframe(1).f_globals.get("__name__")).startswith(PACKAGE):
                hook()
                self._restore_hooked_attributes()
            return namespace

        if not self._undo_lock.locked():
            hooked_class = create_property_subclass(type(module), name, read_attribute)
            module.__class__ = create_property_subclass(hooked_class, "__dict__", read_namespace)
            self._hooked_attributes.append((module, name, namespace.pop(name)))

    def _restore_hooked_attributes(self) -> None:
        for module, name, value in self._hooked_attributes:
            vars(module).setdefault(name, value)

    def set_attribute(self, owner: object, name: str, wrapper: object) -> None:
        self._patched_attributes.append((owner, name, wrapper, vars(owner).get(name)))
        setattr(owner, name, wrapper)

    def rebind_references(self) -> None:
        """Replace references to the originals that loaded modules already hold, as after ``from os import stat``."""
        for name, module in _replace_module_globals(self._wrappers):
            if "os" not in vars(module):
                continue
            for cls in list(vars(module).values()):
                if type(cls) is type and cls.__module__ == name:
                    for attribute, value in list(vars(cls).items()):
                        original = value.__func__ if type(value) is staticmethod else value
                        if wrapper := self._wrappers.get(id(original)):
                            self.set_attribute(cls, attribute, wrapper if value is original else staticmethod(wrapper))

    def undo_patches(self) -> None:
        if not self._undo_lock.acquire(blocking=False):  # Another thread is already undoing the patches.
            return
        for name, patch in self._import_hooks:
            hook_finder.unregister_hook(name, patch)
        self._restore_hooked_attributes()
        for module, _, _ in self._hooked_attributes:
            module.__class__ = _ModuleType
        for owner, name, wrapper, previous in self._patched_attributes[::-1]:
            if vars(owner).get(name) is wrapper:
                delattr(owner, name) if previous is None else setattr(owner, name, previous)
        if self._originals:
            pass_through_classes: dict[type, type] = {
                cls: _create_pass_through_class(cls) for cls in (FunctionWrapper, _MethodWrapper)
            }
            for wrapper in [*self._wrappers.values(), *(wrapper for _, _, wrapper, _ in self._patched_attributes)]:
                if type(wrapper) in pass_through_classes:
                    _set_class(wrapper, pass_through_classes[type(wrapper)])
            _replace_module_globals(self._originals)


def _replace_module_globals(replacements: "dict[int, Any]") -> "list[tuple[str, ModuleType]]":
    """Replace every module global whose id is in ``replacements``. Return the modules that were searched."""
    modules = [(name, module) for name, module in list(sys.modules.items()) if not name.startswith(PACKAGE)]
    modules = [(name, module) for name, module in modules if type(module).__name__ == "module"]  # Skip lazy modules.
    target_ids = set(replacements)
    for _, module in modules:
        namespace = vars(module)
        if not target_ids.isdisjoint(map(id, list(namespace.values()))):
            items = list(namespace.items())
            namespace.update({name: replacements[id(value)] for name, value in items if id(value) in target_ids})
    return modules
