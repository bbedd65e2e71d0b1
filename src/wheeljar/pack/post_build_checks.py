"""The checks that a new archive must pass before it replaces the old one: ``max-size`` and ``smoke``."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.archive.manifest import APP_PLACEHOLDER
from wheeljar.boot.archive.targets import Host, Target, describe_targets, format_version
from wheeljar.boot.startup.interpreter import select_target
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.tools.sizes import format_size
from wheeljar.pack import merged_index
from wheeljar.progress import Progress
from wheeljar.project.options import BuildOptions
from wheeljar.targets.interpreters import PythonInterpreter

DEFAULT_SMOKE_TIMEOUT_SECONDS = 120
_MAX_OUTPUT_LINES = 30
_MAX_LISTED_WHEELS = 3
#: These variables would expose the user's own data, or code that the archive lacks.
_EXCLUDED_VARIABLE_PREFIXES = ("WHEELJAR_", "XDG_", "PYTHONPATH", "VIRTUAL_ENV")


def check_size(file: Path, limit: int) -> None:
    size = file.stat().st_size
    if size <= limit:
        return
    with Archive.open(file) as archive:
        sizes = {name: archive.size(name) for name in archive.entries()}
    wheels = sorted((name for name in sizes if name.endswith(".whl")), key=lambda name: -sizes[name])
    largest = ", ".join(
        f"{Path(name).name.split('-')[0]} {format_size(sizes[name])}" for name in wheels[:_MAX_LISTED_WHEELS]
    )
    bytecode_size = sum(sizes[name] for name in sizes if name.startswith(merged_index.BYTECODE))
    hint = f", or save {format_size(bytecode_size)} with --no-bytecode" if bytecode_size else ""
    raise WheeljarError(
        f"the archive would be {format_size(size)} ({size:,} bytes), and max-size is {format_size(limit)} ({limit:,}). "
        f"Its largest wheels are {largest}. Raise the limit{hint}."
    )


def select_smoke_pythons(targets: list[Target], interpreters: list[PythonInterpreter]) -> list[Path]:
    """Return the Pythons to test with: each target Python that runs here, or else the current one."""
    minors = {minor for target in targets if target.supports_system(Host()) for minor in target.list_minor_versions()}
    pythons = [
        python.executable
        for python in interpreters
        if python.executable and format_version(python.minor_version) in minors
    ]
    if not (pythons or select_target(targets)):
        raise WheeljarError(
            f"cannot run the smoke test here: the archive needs {', or '.join(describe_targets(targets))}, and this is "
            f"{Host()}. Build on such a machine, or leave the test out with --no-smoke."
        )
    return list(dict.fromkeys(pythons)) or [Path(sys.executable)]


def run_smoke_test(file: Path, name: str, python: Path, options: BuildOptions, progress: Progress) -> None:
    """Run the archive as on a new machine, with a temporary home, working directory and installation."""
    arguments = options.smoke.arguments if options.smoke else ()
    timeout = options.smoke_timeout or DEFAULT_SMOKE_TIMEOUT_SECONDS
    command = shlex.join([str(python), name, *arguments])
    progress.step(f"Trying {command}")
    with tempfile.TemporaryDirectory(prefix="wheeljar-", ignore_cleanup_errors=True) as temp_root:
        home, work, temp, installation, copies = directories = [Path(temp_root, letter) for letter in "hwtia"]
        for directory in directories:
            directory.mkdir(mode=0o700)
        for directory in (Path(temp_root), installation):
            directory.chmod(0o711)  # A program that gives up root's privileges must still reach its code.
        # Inherited variables override the archive's, except those with {app}: they must point into this installation.
        environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_EXCLUDED_VARIABLE_PREFIXES) and APP_PLACEHOLDER not in options.env.get(name, "")
        }
        if os.name == "nt":
            environ |= dict.fromkeys(["USERPROFILE", "APPDATA", "LOCALAPPDATA"], str(home))
        environ |= {"HOME": str(home), "PWD": str(work), "TMPDIR": str(temp), "WHEELJAR_HOME": str(installation)}
        copy = shutil.copy(file, copies / name)
        status, output = _run_with_timeout([python, copy, *arguments], work, environ, timeout)
    if status == 0:
        for line in output:
            progress.step(f"  {line}")
        return
    if status is None:
        problem = f"was still running after {timeout:g} s. Give it arguments that make it exit, or raise smoke-timeout."
    else:
        problem = f"was killed by signal {-status}." if status < 0 else f"exited with status {status}."
    lines = [f"the smoke test failed, so nothing was written. `{command}` {problem}"]
    raise WheeljarError("\n".join([*lines, *(f"  {line}" for line in output[-_MAX_OUTPUT_LINES:])]))


def _run_with_timeout(
    command: list[str | Path], directory: Path, environ: dict[str, str], timeout: float
) -> tuple[int | None, list[str]]:
    """Run ``command``, and return its exit status (None after ``timeout`` seconds) and output lines.

    The output goes to a file, because a leftover child process would hold a pipe open.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log.fileno(), "stderr": log.fileno()}
        process = subprocess.Popen(command, cwd=directory, env=environ, start_new_session=True, **streams)  # type: ignore[call-overload]
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout)
        finally:
            process.kill()
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return status, log.read().splitlines()
