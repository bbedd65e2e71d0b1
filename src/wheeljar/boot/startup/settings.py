"""Applies the manifest's variables and interpreter options. If Python reads one only at startup, it is restarted."""

import os
import sys

from ..archive.manifest import APP_PLACEHOLDER, Manifest, expand_app_placeholder
from ..system import machine
from ..system.syscalls import log_debug
from .interpreter import DEFERRED_PYTHONPATH_VARIABLE, defer_python_path, replace_process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

#: Prefixes of the variables that Python, the C library or the dynamic loader reads before the launcher runs.
_STARTUP_VARIABLE_PREFIXES = (
    *("PYTHON", "_PYTHON", "LD_", "DYLD_", "GLIBC_", "MALLOC_", "MIMALLOC_", "Malloc"),
    *("LANG", "LC_", "LOCPATH", "GCONV_", "TZ", "OPENSSL_"),
)
#: Lists the variables that we have already restarted for, to prevent an endless loop when one gets lost. The dynamic
#: loader drops some if Python has Linux capabilities, and Windows drops empty ones.
_RESTARTED_FOR_VARIABLE = "WHEELJAR_TRIED"
_OPTIONS_WITH_VALUES = ("W", "X")


def split_options(arguments: "Sequence[str]") -> tuple[list[str], list[str]]:
    """Split a Python command line into its options, one word each (``-u``, ``-Xutf8``), and the rest."""
    options, rest = [], list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        letters = rest.pop(0)[1:]
        if letters == "-":
            break
        if letters.startswith("-"):  # Only --check-hash-based-pycs goes on to run a program. It takes a value.
            options.append(" ".join([f"-{letters}", *rest[:1]]))
            letters, rest = "", rest[1:]
        for index, letter in enumerate(letters):
            if letter in "cm":
                return options, [f"-{letters[index:]}", *rest]
            if letter in _OPTIONS_WITH_VALUES:
                options.append(f"-{letter}{letters[index + 1 :] or (rest.pop(0) if rest else '')}")
                break
            options.append(f"-{letter}")
    return options, rest


def find_missing_options(
    requested: "Sequence[str]", user_options: "Sequence[str]", version: tuple[int, ...]
) -> list[str]:
    """Return the ``requested`` options that are not in ``user_options``.

    The user's ``-X utf8=0`` overrides ``-X utf8``. Repeats are counted, since ``-O`` twice means ``-OO``.
    """
    user_option_names = [option.partition("=")[0] for option in user_options]
    missing = []
    for option in requested:
        if (name := option.partition("=")[0]) in user_option_names:
            user_option_names.remove(name)
        elif option != "-P" or version >= (3, 11):  # -P is new in 3.11.
            missing.append(option)
    return missing


def _is_changed_by_launcher(name: str) -> bool:
    return name == "PATH" or name.startswith("WHEELJAR_")


def _is_first_variable_relocated() -> bool:
    """Native code finds ``argv`` just before the first environment variable, which moves if it is set or removed."""
    first_name = os.fsdecode(machine.read_proc("self/environ")).partition("=")[0]
    return bool(first_name) and (_is_changed_by_launcher(first_name) or first_name != next(iter(os.environ), ""))


class StartupSettings:
    """Created before the launcher changes anything, since a restart needs the original options and variables."""

    def __init__(self, manifest: Manifest) -> None:
        has_restarted = _RESTARTED_FOR_VARIABLE in os.environ
        self._restarted_for = os.environ.pop(_RESTARTED_FOR_VARIABLE, "").split()
        self._python, self._environ = sys.executable, dict(os.environ)
        user_options, command = split_options(sys.orig_argv[1:])
        self._is_run_by_python = command == sys.argv
        self._missing_options = find_missing_options(manifest.python_arguments, user_options, sys.version_info[:2])
        # In the C locale Python sets LC_CTYPE itself, which would override the archive's LANG after a restart.
        initial_block = machine.read_proc("self/environ") if "LC_CTYPE" in os.environ else b""
        if initial_block and b"LC_CTYPE=" not in initial_block:
            del self._environ["LC_CTYPE"]
        # A restart puts another variable first, so one restart is enough.
        is_needed = manifest.finds_arguments and self._is_run_by_python and not has_restarted
        self._must_reorder = is_needed and _is_first_variable_relocated()
        self._pending_env_vars = {
            name: value
            for name, value in manifest.start_environment.items()
            if (name.upper() if sys.platform == "win32" else name) not in self._environ
        }
        if DEFERRED_PYTHONPATH_VARIABLE in self._environ:
            self._pending_env_vars.pop("PYTHONPATH", None)

    def apply(self, app_directory: str = "") -> None:
        """Apply the settings. Variables that contain ``{app}`` are set later, once that directory is known."""
        added = {
            name: expand_app_placeholder(self._pending_env_vars.pop(name), app_directory)
            for name, value in list(self._pending_env_vars.items())
            if app_directory or APP_PLACEHOLDER not in value
        }
        os.environ.update(added)
        self._environ.update(added)
        options, self._missing_options = self._missing_options, []
        names = [
            name for name in added if name.startswith(_STARTUP_VARIABLE_PREFIXES) and name not in self._restarted_for
        ]
        restart_reasons = [*options, *names]
        if self._must_reorder:
            restart_reasons.append("the order of the variables")
        if not restart_reasons:
            return
        if not self._is_run_by_python:  # Never restart a debugger or a profiler that is running the archive.
            print(
                "wheeljar: warning: another program runs the archive, so it is too late for "
                f"{', '.join(restart_reasons)}. Set them when you start that program.",
                file=sys.stderr,
            )
            return
        log_debug(f"starting again for {', '.join(restart_reasons)}")
        os.environ.clear()
        os.environ.update(sorted(self._environ.items(), key=lambda variable: _is_changed_by_launcher(variable[0])))
        os.environ[_RESTARTED_FOR_VARIABLE] = " ".join([*self._restarted_for, *names])
        if "PYTHONPATH" in names:
            defer_python_path()
        # The user's options come last, and so take precedence.
        replace_process([self._python, *options, *sys.orig_argv[1:]])
