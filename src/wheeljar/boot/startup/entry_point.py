"""Runs the Start-Class as a virtual environment would: ``bin/script``, ``python file.py`` or ``python -m module``."""

import builtins
import os
import sys
from _frozen_importlib_external import PathFinder

from ..archive import index
from ..archive.manifest import Manifest, expand_app_placeholder
from ..imports.compiler import compile_cached
from ..imports.importer import ArchiveImporter, ArchiveLoader
from ..installation.leases import keep_leases_across_exec
from ..system.errors import WheeljarError, drop_launcher_frames, exit_with_error, flush_streams
from ..system.syscalls import IS_WINDOWS, is_absent, log_debug, original_os, read_file
from ..venv import scripts
from ..venv.install_root import UNPACKED_MARKER, Environment, InstallRoot
from ..venv.nested_wheel import FileEntry
from .interpreter import get_interpreter_options, replace_process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import CodeType, TracebackType

#: What a Start-Class can name. The interpreter's kind is also its name, as in ``--main python``.
INTERPRETER, SCRIPT, FILE, FUNCTION, MODULE = "python", "script", "file", "function", "module"


def classify_entry_point(
    name: str, title: str, script_functions: "Mapping[str, object]", is_app_file: "Callable[[str], bool]"
) -> tuple[str, str]:
    """Return the kind of the Start-Class ``name``, and the name to start. A script's function runs through the script.

    ``script_functions`` maps each installed script to its ``module:function``, if it has one.
    """
    if name == INTERPRETER:
        return INTERPRETER, name
    if name in script_functions:
        return SCRIPT, name
    if is_app_file(name):
        return FILE, name
    if callers := [script for script, function in script_functions.items() if function == name]:
        return SCRIPT, title if title in callers else callers[0]
    return FUNCTION if ":" in name else MODULE, name


def get_app_directory(environment: Environment) -> str:
    """Return the value of ``{app}``: site-packages if a packaged project is installed there, as after ``extract``."""
    return environment.get_import_paths()[-1]


def apply_settings(manifest: Manifest) -> "Callable[[str], None]":
    """Apply ``env`` and ``python-args``. Return a function that sets the variables that contain ``{app}``."""
    if not (manifest.start_environment or manifest.python_arguments or manifest.finds_arguments):
        return lambda directory: None
    from .settings import StartupSettings

    settings = StartupSettings(manifest)
    settings.apply()
    return settings.apply


class EntryPoint:
    """The program to run. WHEELJAR_MAIN is unset, so that it does not affect other archives."""

    def __init__(self, manifest: Manifest, location: str) -> None:
        override = os.environ.pop("WHEELJAR_MAIN", "").strip()
        self._name = override or manifest.start_class
        if not self._name:
            raise WheeljarError(
                f"the manifest of {location} has no Start-Class. Build it again with --main, or set WHEELJAR_MAIN."
            )
        self._manifest_args = [] if override else manifest.start_arguments
        #: The program's name, if the entry point is a function.
        self._program_name = manifest.start_script
        self._location = location

    def start(self, importer: ArchiveImporter, override_count: int = 0) -> None:
        """Run the program, keeping the first ``override_count`` entries of ``sys.path`` first."""
        self._importer, self._override_count = importer, override_count
        self._environment = environment = importer.environment
        default_arguments = [expand_app_placeholder(arg, get_app_directory(environment)) for arg in self._manifest_args]
        self._arguments = [*default_arguments, *sys.argv[1:]]
        directory, name = environment.file_tree.scripts, self._name
        files = {_get_script_name(file_name): file_name for file_name in directory.files}
        functions = {script: directory.files[file_name] for script, file_name in files.items()}
        kind, name = classify_entry_point(
            name, self._program_name, functions, lambda path: self._find_app_file(path) is not None
        )
        link_name = self._get_link_name()
        if kind == INTERPRETER:
            replace_process([sys.executable, *get_interpreter_options(), *self._arguments])
        elif kind == SCRIPT and link_name and isinstance(functions[name], str):
            self._run_function(str(functions[name]), link_name)
        elif kind == SCRIPT:
            self._run_script(directory.get_file(files[name]))
        elif entry := self._find_app_file(name):
            self._run_entry(environment.app, entry)
        elif not self._can_import(name):
            raise WheeljarError(f"cannot start {name}. Name a script, a module or a module:function in the archive.")
        elif kind == FUNCTION:
            self._run_function(name, link_name or self._program_name)
        else:
            self._run_module(name)

    def _get_link_name(self) -> str:
        """Return the name of the symlink that started the archive, or "". A multi-call program dispatches on it."""
        name = original_os.basename(self._location)
        is_link = os.path.islink(self._location) and name != original_os.basename(os.path.realpath(self._location))
        return name if is_link else ""

    def _find_app_file(self, path: str) -> FileEntry | None:
        file_tree = self._environment.file_tree
        entry = file_tree.app.find_path(original_os.normpath(path)) if file_tree.application.row.is_synthetic else None
        return entry if isinstance(entry, FileEntry) else None

    def _can_import(self, name: str) -> bool:
        file_tree, top_level_name = self._environment.file_tree, name.partition(":")[0].partition(".")[0]
        if not all(map(scripts.is_dotted_name, name.split(":", 1))):
            return False
        if file_tree.application.row.is_synthetic:
            self._prepend_to_sys_path(self._environment.app.root)  # As running from that directory would.
        is_known = file_tree.site.has_module(top_level_name) or top_level_name in sys.stdlib_module_names
        return is_known or bool(PathFinder.find_spec(top_level_name))

    def _prepend_to_sys_path(self, directory: str) -> None:
        if directory in sys.path:
            sys.path.remove(directory)
        sys.path.insert(self._override_count, directory)

    def _run_function(self, reference: str, name: str) -> None:
        environment = self._environment
        source = environment.venv.shebang + scripts.render_entry_point(reference)
        path = environment.ensure_entry_script(reference, name)
        self._run_file(path, lambda: compile_cached(environment, source, path), path)

    def _run_script(self, entry: FileEntry) -> None:
        if not entry.flags & index.SCRIPT:
            keep_leases_across_exec()
            replace_process([self._environment.venv.get_path(entry.path), *self._arguments])
        self._run_entry(self._environment.venv, entry)

    def _run_entry(self, install_root: InstallRoot, entry: FileEntry) -> None:
        environment, path = self._environment, install_root.get_path(entry.path)

        def load_code() -> "CodeType":
            if code := self._importer.load_code(install_root, entry, path):
                return code
            if is_absent(path):
                marker = install_root.state.prefix + UNPACKED_MARKER
                exit_with_error(
                    WheeljarError(f"{path}, the entry point, has been deleted. To restore it, delete {marker}.")
                )
            return compile_cached(environment, read_file(path), path)

        # A directory or a zipapp that has a __main__.py keeps the original sys.argv[0]. So does a link, unless it only
        # points at the current release: scripts look for their files beside sys.argv[0].
        link_name = self._get_link_name()
        keeps_argv0 = original_os.basename(path) == "__main__.py" or (link_name and not link_name.endswith(".pyz"))
        self._run_file(path, load_code, sys.argv[0] if keeps_argv0 else path)

    def _run_file(self, path: str, load_code: "Callable[[], CodeType]", argv0: str) -> None:
        if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
            self._prepend_to_sys_path(os.path.dirname(path))
        namespace = self._reset_main_module([path], argv0)
        namespace.update(__file__=path, __loader__=ArchiveLoader("__main__", path))
        if sys.version_info < (3, 15):
            namespace["__cached__"] = None
        try:
            exec(load_code(), namespace)
        except BaseException as error:
            _hide_launcher_frames(error)
            raise
        finally:
            flush_streams()  # As the interpreter does after a script.

    def _run_module(self, name: str) -> None:
        import runpy

        self._reset_main_module(["-m", name], "-m")
        try:
            runpy._run_module_as_main(name)  # type: ignore[attr-defined]
        except BaseException as error:
            _hide_launcher_frames(error)
            raise

    def _reset_main_module(self, command: list[str], argv0: str) -> dict[str, object]:
        """Set the command line that reloaders will repeat, and return an empty ``__main__``."""
        log_debug(f"starting {' '.join(command)}")
        sys.orig_argv = [sys.executable, *get_interpreter_options(), *command, *self._arguments]
        sys.argv[:] = [argv0, *self._arguments]
        namespace = vars(sys.modules["__main__"])
        namespace.clear()
        namespace.update(__name__="__main__", __doc__=None, __package__=None, __loader__=None, __spec__=None)
        if sys.version_info < (3, 14):
            namespace["__annotations__"] = {}
        namespace["__builtins__"] = builtins
        return namespace


# From 3.11, frames are allocated in 16 kB chunks, and each call across a chunk boundary maps and unmaps one: 10,000
# times in a large start. A frame with a large stack size gets a chunk twice that size, and the program uses the rest.
if sys.version_info >= (3, 11):
    EntryPoint.start.__code__ = EntryPoint.start.__code__.replace(co_stacksize=1 << 15)


def _get_script_name(file_name: str) -> str:
    """Strip the suffix on Windows, where a script is two files and the Python one is listed last."""
    return file_name.removesuffix(scripts.WINDOWS_SCRIPT_SUFFIX).removesuffix(".exe") if IS_WINDOWS else file_name


def _hide_launcher_frames(error: BaseException) -> None:
    """Let the interpreter report the uncaught ``error``, but from the program's first frame on."""
    if isinstance(error, SystemExit):
        return
    drop_launcher_frames(error)
    hook, program_traceback = sys.excepthook, error.__traceback__

    def report_exception(kind: type[BaseException], value: BaseException, traceback: "TracebackType | None") -> None:
        sys.excepthook = hook
        if value is error:
            traceback = value.__traceback__ = program_traceback
        hook(kind, value, traceback)

    sys.excepthook = report_exception
