"""Makes the running interpreter look as if the environment's Python had started it."""

import os
import site
import sys

from .. import PACKAGE
from ..imports.loaders import is_standard_library
from ..imports.post_import_hooks import hook_finder
from ..system.syscalls import IS_WINDOWS, list_directory, log_debug, original_os, path_exists
from ..venv import layout
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import Environment
from ..venv.nested_wheel import STARTUP_SUFFIXES
from ..venv.scripts import ACTIVATION_VARIABLES
from .python_path import has_sitecustomize, restore_python_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import ModuleType
    from typing import Any

_LAUNCHER_PTH_NAMES = tuple(map(original_os.basename, (layout.ATTACH_PTH, layout.PATHS_PTH)))
#: What activating a virtual environment or a conda environment adds to PATH, relative to its prefix.
_ACTIVATED_DIRECTORIES = (
    (".", "bin", "scripts", "library/bin", "library/usr/bin", "library/mingw-w64/bin") if IS_WINDOWS else ("bin",)
)
_SUBINTERPRETER_SETUP_SOURCE = """
import site, sys
sys.path[:], sys.prefix, sys.exec_prefix, sys.executable = {!a}
site.addsitedir({!a})
"""


def isolate_sys_path(archive_path: str) -> list[str]:
    """Remove the host's packages, and whatever its .pth files loaded. Return the ``sys.path`` entries removed."""
    restore_python_path()
    python_path = "" if sys.flags.ignore_environment else os.environ.get("PYTHONPATH", "")
    requested = [os.path.abspath(entry) for entry in python_path.split(os.pathsep)] if python_path else []
    retained = [entry for entry in dict.fromkeys(requested) if entry != archive_path]
    retained += [entry for entry in sys.path if is_standard_library(entry) and entry not in retained]
    host_path = [entry for entry in sys.path if entry not in retained and entry != archive_path]
    removed_prefixes = tuple(original_os.join(entry, "") for entry in (archive_path, *host_path))
    retained_prefixes = tuple(original_os.join(entry, "") for entry in retained)
    sys.path[:] = retained

    def is_host_module(module: object) -> bool:
        namespace = getattr(module, "__dict__", {})
        module_path = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
        if not isinstance(module_path, str):
            return False
        prefixes = filter(module_path.startswith, removed_prefixes + retained_prefixes)
        return max(prefixes, key=len, default=None) not in retained_prefixes

    host_modules = [
        name
        for name, module in list(sys.modules.items())
        if not name.startswith((PACKAGE, "__main__")) and is_host_module(module)
    ]
    for name in host_modules:
        del sys.modules[name]
    sys.meta_path[:] = filter(_belongs_to_loaded_module, sys.meta_path)
    sys.path_hooks[:] = filter(_belongs_to_loaded_module, sys.path_hooks)
    for entry in list(sys.path_importer_cache):
        if original_os.join(entry, "").startswith(removed_prefixes):
            del sys.path_importer_cache[entry]
    log_debug(f"removed the host's {len(host_path)} paths and {len(host_modules)} modules")
    return host_path


def _belongs_to_loaded_module(hook: object) -> bool:
    name = getattr(hook, "__module__", None)
    # A finder that a .pth line defines has the module "site" or "builtins". Neither defines a finder itself.
    return name in sys.modules and name not in ("site", "builtins")


def activate_environment(environment: Environment) -> None:
    prefix = environment.prefix
    sys._base_executable = environment.base_python  # type: ignore[attr-defined]
    sys._home = original_os.dirname(environment.base_python)  # type: ignore[attr-defined]
    sys.executable = environment.executable
    sys.prefix = sys.exec_prefix = prefix
    site.PREFIXES[:] = [prefix]
    site.ENABLE_USER_SITE = False
    sys.modules.pop("sysconfig", None)  # It has cached the host's prefix.
    if IS_WINDOWS:
        sys.path.append(prefix)
    if "PATH" in os.environ:
        entries = [entry for entry in os.environ["PATH"].split(os.pathsep) if not _is_archive_scripts_directory(entry)]
        if environment.file_tree.scripts.files:
            entries.insert(find_commands_index(entries, os.environ), original_os.join(prefix, layout.COMMANDS))
        os.environ["PATH"] = os.pathsep.join(entries)
    _activate_in_subinterpreters(environment)


def find_commands_index(path_entries: list[str], environ: "Mapping[str, str]") -> int:
    """Return the index in PATH for the wheels' scripts: after the user's activated environments, or else 0."""
    commands_index = 0
    for prefix in filter(None, map(environ.get, ACTIVATION_VARIABLES)):
        prefix = os.path.normcase(original_os.normpath(prefix))
        directories = {original_os.normpath(original_os.join(prefix, name)) for name in _ACTIVATED_DIRECTORIES}
        is_activated = [os.path.normcase(original_os.normpath(entry)) in directories for entry in path_entries]
        if True in is_activated:  # Use the first run of entries. A later duplicate may follow the system's directories.
            commands_index = max(commands_index, [*is_activated, False].index(False, is_activated.index(True)))
    return commands_index


def _is_archive_scripts_directory(directory: str) -> bool:
    for suffix in {layout.COMMANDS, layout.SCRIPTS}:
        prefix = directory.removesuffix(suffix)
        if prefix != directory and path_exists(prefix + layout.STATE) and path_exists(prefix + layout.PYVENV_CFG):
            return True
    return False


def _activate_in_subinterpreters(environment: Environment) -> None:
    """Set up each new subinterpreter too. It starts from the host's settings, which Python code cannot change."""
    settings = (sys.path, sys.prefix, sys.prefix, sys.executable)
    code = _SUBINTERPRETER_SETUP_SOURCE.format(settings, environment.venv.get_path(layout.SITE))

    def patch_module(module: "ModuleType") -> None:
        def create(*args: "Any", **kwargs: "Any") -> "Any":
            module.run_string(interpreter_id := original(*args, **kwargs), code)
            return interpreter_id

        original, vars(module)["create"] = module.create, create

    hook_finder.register_hook("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters", patch_module)


def add_site_packages(environment: Environment, excluded_packages: list[str], host_path: list[str]) -> None:
    """Do what ``site`` does when a virtual environment's Python starts."""
    file_tree, directory = environment.file_tree, environment.venv.get_path(layout.SITE)
    on_disk = [name for name in list_directory(directory) if name not in _LAUNCHER_PTH_NAMES]
    sys.path += environment.get_import_paths()
    if any(name.endswith(STARTUP_SUFFIXES) for name in [*on_disk, *file_tree.site.files]):
        site.addsitedir(directory)
    is_disabled = sys.flags.no_site or sys.flags.ignore_environment
    is_on_python_path = not is_disabled and has_sitecustomize(os.environ.get("PYTHONPATH", ""))
    if is_on_python_path and is_standard_library(original_os.dirname(_get_sitecustomize_path())):
        del sys.modules["sitecustomize"]  # Some distributions ship one, which PYTHONPATH takes precedence over.
    is_in_archive = file_tree.site.has_module("sitecustomize") or _has_project_sitecustomize(file_tree.app, environment)
    if is_on_python_path or is_in_archive or "sitecustomize.py" in on_disk:
        site.execsitecustomize()
    if excluded_packages:
        from .host_packages import add_host_packages

        add_host_packages(excluded_packages, host_path, environment)


def _get_sitecustomize_path() -> str:
    return getattr(sys.modules.get("sitecustomize"), "__file__", None) or ""


def _has_project_sitecustomize(app: DirectoryNode, environment: Environment) -> bool:
    """Whether a packaged project has a ``sitecustomize``, which a virtual environment would have in site-packages.

    One beside a script does not count, since Python runs it before it adds the script's directory to ``sys.path``.
    """
    return app.has_module("sitecustomize") and not environment.file_tree.application.row.is_synthetic
