"""Finds the Python that an archive is built for."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wheeljar.boot import MAX_PYTHON_VERSION, MIN_PYTHON_VERSION
from wheeljar.boot.archive.targets import format_version, parse_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.indexes.uv import UvError, override_required_version, run_uv
from wheeljar.progress import Progress
from wheeljar.project.installers.uv import get_user_config_directory
from wheeljar.project.model import Project
from wheeljar.project.toml import detect_bom_encoding, read_text
lazy from wheeljar.targets.module_names import derive_standard_modules

_PIN_FILES = (".python-version", ".python-versions")
_MAX_PATCH_VERSION = 99
_DESCRIBE_SCRIPT = """
import sys
magic = getattr(sys.modules.get("_frozen_importlib_external"), "MAGIC_NUMBER", b"")
name = getattr(getattr(sys, "implementation", None), "name", "cpython")
modules = " ".join(getattr(sys, "stdlib_module_names", ()))
version = "%d.%d.%d" % sys.version_info[:3]
print("\\n".join([name, version, str(list(magic))[1:-1], sys.executable, modules, sys.version]))
"""


@dataclass(frozen=True)
class PythonInterpreter:
    version: tuple[int, ...]
    is_free_threaded: bool = False
    #: None if this machine has no such Python. The archive then has no bytecode for it.
    executable: Path | None = None
    magic_number: bytes = b""
    #: ``sys.version``, which distinguishes different builds of the same version.
    version_string: str = ""
    #: Its ``sys.stdlib_module_names``, if it is installed.
    reported_modules: frozenset[str] = field(default=frozenset(), repr=False)
    #: If this Python is not installed, another one that the project allows, for uv to run.
    fallback_executable: str = ""

    @property
    def minor_version(self) -> tuple[int, ...]:
        return self.version[:2]

    @cached_property
    def standard_modules(self) -> frozenset[str]:
        """The top-level names of its standard library."""
        return self.reported_modules or derive_standard_modules(self.minor_version)

    @property
    def abi(self) -> str:
        return f"cp{self.version[0]}{self.version[1]}{'t' if self.is_free_threaded else ''}"

    @property
    def build_key(self) -> str:
        """Part of a built wheel's cache key. A backend may give another result on the fallback Python."""
        return self.abi if self.executable else f"{self.abi} {self.uv_arguments}"

    @property
    def uv_arguments(self) -> list[str]:
        """Arguments that make uv run build backends with this Python, or with the fallback."""
        return ["--python", str(self.executable or self.fallback_executable or sys.executable)]


def find_pythons(project: Project, progress: Progress) -> list[PythonInterpreter]:
    requests = project.options.python or tuple(filter(None, [project.inputs.settings.python]))
    pythons = [_find_requested_python(request, project) for request in requests] or [_find_default_python(project)]
    for python in pythons:
        check_python(python, project)
        _warn_if_missing(python, project, progress)
    return list({python.abi: python for python in pythons}.values())


def check_python(python: PythonInterpreter, project: Project) -> None:
    if not MIN_PYTHON_VERSION <= python.minor_version <= MAX_PYTHON_VERSION:
        raise WheeljarError(
            f"archives run on Python {format_version(MIN_PYTHON_VERSION)} to {format_version(MAX_PYTHON_VERSION)}, "
            f"not {format_version(python.minor_version)}. Choose one of those with --python."
        )
    if not project.requires_python.contains(format_version(python.version)):
        version = format_version(python.version).removesuffix(f".{_MAX_PATCH_VERSION}")
        raise WheeljarError(
            f"{project.name} requires Python {project.requires_python}, not {version}. "
            "Choose another with --python, or change requires-python."
        )


def _find_pin_file(directories: Iterable[Path]) -> Path | None:
    return next(filter(Path.is_file, (directory / name for directory in directories for name in _PIN_FILES)), None)


def _read_pin(directories: Iterable[Path]) -> str:
    lines = [line.strip() for line in read_text(file).splitlines()] if (file := _find_pin_file(directories)) else []
    return next((line for line in lines if line and not line.startswith("#")), "")


def read_pinned_version(project: Project) -> str:
    """Return the request in the project's .python-version, or an empty string."""
    return _read_pin([project.root, *project.root.parents])


def _find_default_python(project: Project) -> PythonInterpreter:
    """Return the pinned Python, or else the first allowed one in the project's virtual environment or on PATH."""
    project_pin = read_pinned_version(project)
    if pin := project_pin or _read_pin([get_user_config_directory()]):
        # With no request, uv reads the pin itself, and knows which directories it applies to.
        # It cannot read a file with a byte order mark, though.
        pin_file = _find_pin_file([project.root, *project.root.parents])
        has_bom = project_pin and pin_file and detect_bom_encoding(pin_file.read_bytes())
        executable = _run_uv_python_find(project, project_pin) if has_bom else _run_uv_python_find(project)
        pinned = describe_python(executable) if executable else _describe_missing_python(pin, project)
        # uv ignores the user's global pin if the project does not allow that version.
        if pinned and (project_pin or project.requires_python.contains(format_version(pinned.version))):
            return pinned
        if project_pin:
            raise WheeljarError(
                f"found no Python {pin!r}, which .python-version requests. Install it, or name another with --python."
            )
    if executable := _find_allowed_executable(project):
        return describe_python(executable)
    for minor in range(MIN_PYTHON_VERSION[1], MAX_PYTHON_VERSION[1] + 1):
        if version := _find_latest_allowed_patch((3, minor), project):
            return PythonInterpreter(version)
    raise WheeljarError(
        f"{project.name} requires Python {project.requires_python}, but archives run on Python "
        f"{format_version(MIN_PYTHON_VERSION)} to {format_version(MAX_PYTHON_VERSION)}. Change requires-python."
    )


def _find_latest_allowed_patch(minor: tuple[int, ...], project: Project) -> tuple[int, ...] | None:
    versions = ((*minor, patch) for patch in range(_MAX_PATCH_VERSION, -1, -1))
    return next((version for version in versions if project.requires_python.contains(format_version(version))), None)


def _find_allowed_executable(project: Project) -> str:
    """Return the executable of a Python that the project allows, or an empty string.

    uv prefers the Pythons that it manages, which include the one that it downloaded to run wheeljar. An archive is
    started by a Python on PATH, so those come first, unless the user has configured a preference.
    """
    supported = f">={format_version(MIN_PYTHON_VERSION)},<{MAX_PYTHON_VERSION[0]}.{MAX_PYTHON_VERSION[1] + 1}"
    preference = None if project.uv_settings.has_python_preference else "system"
    return _run_uv_python_find(project, str(project.requires_python & supported), preference=preference)


def _find_requested_python(request: str, project: Project) -> PythonInterpreter:
    if os.sep in request or "/" in request:
        request = os.path.abspath(os.path.expanduser(request))
        if os.path.isfile(request):
            return describe_python(request)
    if executable := _run_uv_python_find(project, request):
        return describe_python(executable)
    if not (python := _describe_missing_python(request, project)):
        raise WheeljarError(f"found no Python {request!r}. Give --python a version such as 3.12, or a path.")
    return python


def _describe_missing_python(request: str, project: Project) -> PythonInterpreter | None:
    """Describe a Python that is not installed. Return None unless ``request`` is a version."""
    if not (match := re.fullmatch(r"(?:c?python[@-]?)?(3\.\d+(?:\.\d+)?)(t?)", request)):
        return None
    version = parse_version(match[1])
    if len(version) == 2:
        version = _find_latest_allowed_patch(version, project) or (*version, _MAX_PATCH_VERSION)
    return PythonInterpreter(
        version, is_free_threaded=bool(match[2]), fallback_executable=_find_allowed_executable(project)
    )


def _warn_if_missing(python: PythonInterpreter, project: Project, progress: Progress) -> None:
    """Warn if ``python`` is not installed, unless the build is standalone and so downloads it."""
    if not python.executable and not project.options.standalone:
        version = format_version(python.version).removesuffix(f".{_MAX_PATCH_VERSION}")
        request = f"{version}t" if python.is_free_threaded else version
        main = (project.main or "").strip()
        is_standard = re.split("[.:]", main)[0] in python.standard_modules
        unchecked = f"Nor can the build look for {main!r} in its standard library. " if is_standard else ""
        allowed = f"{project.name} requires Python {project.requires_python}. " if project.requires_python else ""
        progress.warn(
            f"found no Python {request}, so the archive has no bytecode for it and will start slowly the first time. "
            f"{unchecked}Build backends run on another version. {allowed}"
            f"Install one, for instance with `uv python install {request}`."
        )


def _run_uv_python_find(project: Project, *request: str, preference: str | None = None) -> str:
    """Return the executable that `uv python find` selects, or an empty string if no interpreter matches."""
    env_vars = {"PATH": os.pathsep.join(_list_search_directories())}
    if preference:
        env_vars["UV_PYTHON_PREFERENCE"] = preference
    try:
        with override_required_version(project.uv_settings) as override:
            output = run_uv("python", "find", "--", *request, directory=project.root, environment=env_vars | override)
            return output.strip()
    except UvError as error:
        if error.is_missing_interpreter:
            return ""
        raise WheeljarError(f"uv cannot search for a Python in {project.root}. Fix what it reports:\n{error}") from None


def _list_search_directories() -> list[str]:
    """Return PATH, wheeljar's Python directory, then pyenv's versions, since its shims run only the active one."""
    directories, builder_directory = os.get_exec_path(), os.path.dirname(sys.executable)
    if _is_uvx_environment():  # uvx has put it first on PATH, but it is not the user's Python.
        directories = [path for path in directories if os.path.realpath(path) != os.path.realpath(builder_directory)]
    pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    return [*directories, builder_directory, *map(str, sorted(pyenv.glob("versions/*/bin"), reverse=True))]


def _is_uvx_environment() -> bool:
    """Return whether wheeljar runs from a tool environment that uv installed, or created in its cache."""
    prefix = Path(sys.prefix).resolve()
    return (prefix / "uv-receipt.toml").is_file() or prefix.parent.name.startswith("archive-v")


def describe_python(executable: str) -> PythonInterpreter:
    try:
        output = subprocess.run(
            [executable, "-S", "-E", "-c", _DESCRIBE_SCRIPT], stdin=subprocess.DEVNULL, capture_output=True, check=True
        ).stdout
        implementation, version, magic, path, modules, *build = os.fsdecode(output).splitlines()
    except (OSError, subprocess.CalledProcessError, ValueError) as error:
        output = error.stderr if isinstance(error, subprocess.CalledProcessError) else b""
        reason = error.strerror if isinstance(error, OSError) else " ".join(os.fsdecode(output).split())
        raise WheeljarError(
            f"{executable} does not run as Python{f' ({reason})' if reason else ''}. "
            "Give --python a version or an interpreter."
        ) from None
    if implementation != "cpython":
        raise WheeljarError(f"{executable} is {implementation}, but archives run on CPython. Choose one with --python.")
    return PythonInterpreter(
        parse_version(version),
        is_free_threaded="free-threading" in build[0],
        executable=Path(path),
        magic_number=bytes(map(int, filter(None, magic.split(",")))),
        version_string=" ".join(build),
        reported_modules=frozenset(modules.split()),
    )
