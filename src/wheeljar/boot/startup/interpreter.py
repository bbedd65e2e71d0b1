"""Chooses the archive's target for this interpreter, or restarts with a Python that the archive supports."""

import os
import sys

from .. import LOCATION, read_entry
from ..archive import manifest
from ..archive.targets import IS_FREE_THREADED, Host, Target, describe_targets, read_targets
from ..system.errors import WheeljarError, exit_with_error, flush_streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

#: Run by a candidate interpreter, with the archive as its argument.
_PROBE_SOURCE = """
import sys
sys.path.insert(0, sys.argv[1])
__file__ = sys.argv[1] + "/__main__.py"
from _wheeljar.startup.interpreter import report_compatibility
report_compatibility()
"""
_COMPATIBLE_EXIT_STATUS = 42
#: Holds PYTHONPATH while Python starts without it. See ``python_path``.
DEFERRED_PYTHONPATH_VARIABLE = "WHEELJAR_PYTHONPATH"


def select_target(targets: "list[Target]") -> "Target | None":
    host = Host()
    return next((target for target in targets if target.supports_python(host) and target.supports_system(host)), None)


def require_target(targets: "list[Target]", location: str) -> Target:
    target = select_target(targets)
    if target is None:
        raise create_mismatch_error(location, targets)
    return target


def get_base_python() -> str:
    """Return the path of the base interpreter, even when running in a virtual environment."""
    python = os.path.realpath(getattr(sys, "_base_executable", None) or sys.executable)
    is_copy = sys.prefix != sys.base_prefix and python.startswith(os.path.realpath(sys.prefix) + os.sep)
    if is_copy and sys.platform != "win32":
        name = f"python{sys.version_info[0]}.{sys.version_info[1]}{'t' if IS_FREE_THREADED else ''}"
        return os.path.join(sys.base_exec_prefix, "bin", name)
    return python


def create_mismatch_error(location: str, targets: "list[Target]") -> WheeljarError:
    return WheeljarError(
        f"{location} needs {', or '.join(describe_targets(targets))}, but this is {Host()}. "
        "Run it there, or build it again with --python and --platform."
    )


def restart_with_supported_python(location: str, targets: "list[Target]") -> "NoReturn":
    """Restart with a supported Python from PATH, or raise an error if there is none."""
    import subprocess

    host = Host()
    # Versions that the archive has bytecode for come first.
    versions = [
        version for target in targets if target.supports_system(host) for version in target.list_minor_versions()
    ]
    names = [f"python{version}{abi_suffix}" for version in versions for abi_suffix in ("", "t")]
    names += ["python3", "python"] if versions else []
    suffix = ".exe" if sys.platform == "win32" else ""
    candidates = [
        os.path.join(directory, name + suffix)
        for name in dict.fromkeys(names)
        for directory in os.get_exec_path()
        if directory
    ]
    probed = {os.path.realpath(sys.executable)}
    devnull = subprocess.DEVNULL
    for python in filter(os.path.isfile, candidates):
        if os.path.realpath(python) in probed:
            continue
        probed.add(os.path.realpath(python))
        # Run it to check, since it may be a version manager's shim for a Python that is not active.
        try:
            status = subprocess.call(
                [python, "-I", "-c", _PROBE_SOURCE, location], stdin=devnull, stdout=devnull, stderr=devnull, timeout=30
            )
        except (OSError, subprocess.TimeoutExpired):
            continue
        if status == _COMPATIBLE_EXIT_STATUS:
            replace_process([python, *get_interpreter_options(), location, *sys.argv[1:]])
    raise create_mismatch_error(location, targets)


def _read_launcher_targets() -> "list[Target]":
    """Read the targets through the import system, which also works on Pythons too old for our own reader."""
    return read_targets(manifest.Manifest.parse(read_entry(manifest.ENTRY), LOCATION), LOCATION)


def report_compatibility() -> "NoReturn":
    sys.exit(_COMPATIBLE_EXIT_STATUS if select_target(_read_launcher_targets()) else 1)


def restart_from_old_python(location: str) -> "NoReturn":
    try:
        restart_with_supported_python(location, _read_launcher_targets())
    except WheeljarError as error:
        exit_with_error(error)


def reject_unsupported_python() -> "NoReturn":
    """Exit with an error, since a process that only imports from the archive must not be restarted."""
    exit_with_error(create_mismatch_error(LOCATION, _read_launcher_targets()))


def get_interpreter_options() -> "list[str]":
    """Return the options between ``python`` and the archive on the command line."""
    command_line: list[str] = getattr(sys, "orig_argv", [])
    if not command_line:  # sys.orig_argv is new in 3.10. Before that, infer the options from their effects.
        import subprocess

        is_unbuffered = type(getattr(sys.stdout, "buffer", None)).__name__ == "FileIO"
        flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        return [*flags, "-u"] if is_unbuffered else flags
    options = command_line[1 : len(command_line) - len(sys.argv)]
    # If another program, such as a profiler, is running the archive, these are not just interpreter options.
    return [] if any(option in ("-m", "-c") or option.endswith(".py") for option in options) else options


def defer_python_path() -> None:
    """Hide PYTHONPATH from the Python that replaces this process, until its launcher restores it."""
    os.environ[DEFERRED_PYTHONPATH_VARIABLE] = os.environ.pop("PYTHONPATH")


def replace_process(command: "list[str]") -> "NoReturn":
    flush_streams()
    if sys.platform == "win32":  # On Windows, exec starts a new process instead of replacing this one.
        import signal
        import subprocess

        signal.signal(signal.SIGINT, lambda number, frame: None)
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
