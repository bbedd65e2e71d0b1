"""Hosted mode: the archive is on another program's ``sys.path``, and a stub in its root has been imported."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, FileFinder

from .. import create_no_op_spec
from ..venv.install_root import Environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_IMPORT_SYSTEM = sys.modules["_frozen_importlib"]


def add_to_sys_path(location: str, environment: Environment) -> None:
    """Add the environment's directories to ``sys.path``, right after the archive."""
    archive_entries = [entry for entry in sys.path if os.path.abspath(entry) == location] or [location]
    # Keep the archive first: a spawned worker copies sys.path, and must find the stubs before the directories.
    index = sys.path.index(archive_entries[0]) + 1 if archive_entries[0] in sys.path else len(sys.path)
    paths = environment.get_import_paths()[::-1]
    sys.path[index:] = [*paths, *(entry for entry in sys.path[index:] if entry not in paths)]
    hide_stubs(location)
    if environment.file_tree.list_startup_files():
        _run_startup_files(location, paths[-1])


def _run_startup_files(location: str, site_packages: str) -> None:
    """Run the .pth files with the stubs hidden, since one may import the module whose stub is now running."""
    import site

    stubs = {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is type(sys)
        and os.path.abspath(vars(module).get("__file__") or "") == os.path.join(location, f"{name}.py")
        and name != "__main__"
    }
    for name in stubs:
        del sys.modules[name]
    site.addsitedir(site_packages)
    for name, stub in stubs.items():
        sys.modules.setdefault(name, stub)


def hide_stubs(location: str) -> None:
    def path_hook_for_stubs(path: str) -> FileFinder:
        if os.path.abspath(path) != location:
            raise ImportError("not the archive", path=path)
        return _NullFinder(path)

    sys.path_hooks.insert(0, path_hook_for_stubs)
    for entry in list(sys.path_importer_cache):
        if os.path.abspath(entry) == location:
            del sys.path_importer_cache[entry]


class _NullFinder(FileFinder):
    def find_spec(self, fullname: str, target: object = None) -> "ModuleSpec | None":
        if fullname == "__main__" and target is not None:  # A reload must not find the application's own __main__.py.
            return create_no_op_spec(fullname, os.path.join(self.path, "__main__.py"))
        return None


def replace_stub(namespace: "dict[str, Any]") -> None:
    """Turn a stub that is being imported or run into the real module."""
    name = namespace["__spec__"].name
    if namespace["__name__"] != name:
        _run_in_namespace(name, namespace)
        return
    module = sys.modules.get(name)
    if module is not None and vars(module) is namespace:
        _load_into_stub(module)
    else:  # A .pth file has imported the real module, or the host created the stub's module object itself.
        _forward_attributes(namespace, __import__(name))


def _load_into_stub(stub: "ModuleType") -> None:
    """Reuse the stub's module object, since other threads that wait for this import already hold it."""
    name = stub.__name__
    spec = _IMPORT_SYSTEM._find_spec(name, None)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    if spec.origin and spec.origin.endswith(tuple(EXTENSION_SUFFIXES)):  # An extension creates its own module object.
        del sys.modules[name]
        _forward_attributes(vars(stub), __import__(name))
        return
    spec._initializing = True  # Makes other threads wait, as it does in any import.
    try:
        _IMPORT_SYSTEM._init_module_attrs(spec, stub, override=True)
        spec.loader.exec_module(stub)
    finally:
        spec._initializing = False


def _forward_attributes(namespace: "dict[str, Any]", module: "ModuleType") -> None:
    namespace.update(vars(module), __getattr__=lambda attribute: getattr(module, attribute))


def _run_in_namespace(name: str, namespace: "dict[str, Any]") -> None:
    """For ``python -m``, and for a spawned worker, which runs its parent's main module under another name."""
    import runpy

    try:
        _, spec, code = runpy._get_module_details(name, runpy._Error)  # type: ignore[attr-defined]
    except runpy._Error as error:  # type: ignore[attr-defined]
        sys.exit(f"{sys.executable}: {error}")
    if sys.argv[:1] == [namespace["__file__"]]:
        sys.argv[0] = spec.origin
    runpy._run_code(code, namespace, None, namespace["__name__"], spec)  # type: ignore[attr-defined]
