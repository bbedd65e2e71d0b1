"""The virtual environments in the build cache, in which projects run from their sources."""

import os
import re
import shutil
import zipfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.system.locks import FileLock
from wheeljar.boot.venv import layout, scripts
from wheeljar.cache.build_cache import BuildCache, WheelFile, hash_values
from wheeljar.indexes.uv import UvError, run_uv
from wheeljar.pack.writer import open_atomic_output
from wheeljar.project.wheel_metadata import METADATA_ENTRY
from wheeljar.resolve.legacy_releases import is_valid_specifier
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.wheels.writer import normalize_wheel

_CACHE_KIND = "environments"
_SOURCE_HOOK_MODULE, _LEASE_HOOK_MODULE = "_wheeljar_sources", "_wheeljar_lease"


@dataclass(frozen=True)
class SourceDirectory:
    """A directory that the application is imported from."""

    path: Path
    #: Whether it comes before the installed packages on ``sys.path``, as a script's directory does.
    is_first: bool


@dataclass(frozen=True)
class SourceVenv:
    root: Path

    @property
    def python(self) -> Path:
        return self.root / layout.PYTHON

    @property
    def site_packages(self) -> Path:
        return next(self.root.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))

    def find_script(self, name: str) -> Path | None:
        path = shutil.which(name, path=self.root / layout.SCRIPTS) if os.path.basename(name) == name else None
        return Path(path) if path else None

    def write_function_script(self, reference: str, name: str) -> Path:
        """Write a script that calls ``reference`` (``module:function``). Reloaders and spawned workers need a file."""
        path = self.root / layout.get_entry_script_path(reference, name)
        write_if_changed(path, scripts.render_shebang(str(self.python)) + scripts.render_entry_point(reference))
        return path


def write_if_changed(path: Path, data: bytes) -> None:
    if not path.is_file() or path.read_bytes() != data:
        with open_atomic_output(path, executable=True) as file:
            file.write(data)


def get_or_create_venv(
    wheels: list[WheelFile], python: PythonInterpreter, sources: SourceDirectory | None, cache: BuildCache
) -> SourceVenv:
    """Create or reuse the environment for ``wheels``. The application's wheel must come first."""
    source_hook, lease_hook = (
        files(__package__).joinpath("workers", name).read_bytes() for name in ("source_hook.py", "lease_hook.py")
    )
    digests = [wheel.sha256 for wheel in wheels]
    key = hash_values(str(python.executable), python.version_string, repr(sources), source_hook, lease_hook, *digests)
    venv = SourceVenv(cache.root / _CACHE_KIND / key / "venv")
    # Scripts hold their interpreter's absolute path, so the environment must be created at its final path.
    entry = venv.root.parent
    entry.mkdir(parents=True, exist_ok=True)
    os.utime(entry)
    with FileLock(str(entry / "lock")):
        if not (entry / "complete").exists() or not venv.python.exists():
            cache.discard_entry(venv.root)
            _install_wheels(venv, [_make_installable(wheel, cache) for wheel in wheels], python)
            (venv.site_packages / f"{_LEASE_HOOK_MODULE}.py").write_bytes(lease_hook)
            (venv.site_packages / "!wheeljar-lease.pth").write_text(f"import {_LEASE_HOOK_MODULE}\n", "ascii")
            if sources:
                (venv.site_packages / f"{_SOURCE_HOOK_MODULE}.py").write_bytes(source_hook)
                call = f"add_source_directory({str(sources.path)!a}, {sources.is_first})"
                line = f"import {_SOURCE_HOOK_MODULE}; {_SOURCE_HOOK_MODULE}.{call}\n"
                (venv.site_packages / "!wheeljar-sources.pth").write_text(line, "ascii")
            (entry / "complete").touch()
    # Acquire the lease now. The venv's Python does so only once it starts, and the program may not be Python at all.
    FileLock(str(venv.root / layout.PYVENV_CFG), create=False).acquire_inheritable()
    return venv


def _make_installable(wheel: WheelFile, cache: BuildCache) -> Path:
    """Return the path of ``wheel`` or, if uv would refuse its Requires-Python, of a copy without that header."""
    with zipfile.ZipFile(wheel.path) as archive:
        entry = next(filter(METADATA_ENTRY.fullmatch, archive.namelist()))
        metadata = archive.read(entry)
    header = re.search(rb"(?im)^Requires-Python:(.*)\n", metadata)
    if header is None or is_valid_specifier(header[1].decode(errors="replace")):
        return wheel.path
    return normalize_wheel(wheel.path, cache, {entry: metadata.replace(header[0], b"", 1)})


def _install_wheels(venv: SourceVenv, wheels: list[Path], python: PythonInterpreter) -> None:
    directory = venv.root.parent
    install_arguments: list[str | Path] = ["pip", "install", "--no-config", "--no-index", "--no-deps"]
    try:
        run_uv("venv", "--no-config", "--no-project", *python.uv_arguments, venv.root, directory=directory)
        venv_scripts = set((venv.root / layout.SCRIPTS).iterdir())
        # The application goes last, so that its files and scripts take precedence, as they do in an archive.
        for batch in filter(None, (wheels[1:], wheels[:1])):
            run_uv(*install_arguments, "--python", venv.python, *batch, directory=directory)
    except UvError as error:
        raise WheeljarError(f"cannot install the wheels into {venv.root}. Fix this:\n{error}") from None
    commands = venv.root / layout.COMMANDS
    if not commands.exists():
        commands.mkdir(parents=True)
        for script in set((venv.root / layout.SCRIPTS).iterdir()) - venv_scripts:
            (commands / script.name).symlink_to(script)
