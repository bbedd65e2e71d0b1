"""Notifies listeners when an outermost import from the archive begins and ends."""

import sys
from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class ImportListener(Protocol):
        def begin_import(self) -> None: ...
        def end_import(self) -> None: ...


_listeners: "list[ImportListener]" = []


def add_listeners(*listeners: "ImportListener") -> None:
    _listeners.extend(listeners)


class _OutermostSpec(ModuleSpec):
    """Detects the end of its import. A wrapper function would add a frame, which warnings would then point to."""

    is_active = False

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            super().__setattr__("__class__", ModuleSpec)
            for listener in _listeners:
                listener.end_import()
            _OutermostSpec.is_active = False


def notify_module_loading(name: str) -> None:
    if _listeners and not _OutermostSpec.is_active:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if type(spec) is ModuleSpec and getattr(spec, "_initializing", False):
            _OutermostSpec.is_active = True
            spec.__class__ = _OutermostSpec
            for listener in _listeners:
                listener.begin_import()
