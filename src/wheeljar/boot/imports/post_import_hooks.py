"""Patches modules when the program first imports them: loading them all up front would slow every start."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    PostImportHook = Callable[[ModuleType], None]


class PostImportHookFinder:
    def __init__(self) -> None:
        self._hooks: dict[str, list[PostImportHook]] = {}
        #: The modules that have been patched, or are being imported and will be.
        self.hooked_modules: set[str] = set()

    def register_hook(self, name: str, hook: "PostImportHook") -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if name in sys.modules:
            self.hooked_modules.add(name)
            hook(sys.modules[name])
        # Retained, in case the module is removed from sys.modules and imported again.
        self._hooks.setdefault(name, []).append(hook)

    def unregister_hook(self, name: str, hook: "PostImportHook") -> None:
        self._hooks[name] = [other for other in self._hooks[name] if other is not hook]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if not self._hooks.get(name) or self not in (finders := sys.meta_path):
            return None
        for finder in finders[finders.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self.hooked_modules.add(name)
                loader: Any = _PostImportHookLoader(spec.loader, lambda: self._hooks.get(name, []))
                spec.loader = loader
                return spec
        return None


class _PostImportHookLoader:
    """A proxy for a loader, until the module starts to run."""

    def __init__(self, loader: "Any", get_hooks: "Callable[[], list[PostImportHook]]") -> None:
        self._loader = loader
        self._get_hooks = get_hooks

    def __getattr__(self, name: str) -> "Any":
        return getattr(vars(self).get("_loader"), name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for hook in self._get_hooks():
            hook(module)


hook_finder = PostImportHookFinder()
