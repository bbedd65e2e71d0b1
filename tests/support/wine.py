"""A Windows host under wine. ``.ci/windows`` installs wine and its Pythons."""

import shutil
import subprocess
import tempfile
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import installer

from support.hosts import Host
from support.prerequisites import require_program, skip_or_fail
from support.processes import REPOSITORY, SYSTEM_PATH, build_archive
from support.pythons import find_python

#: These would open windows or start downloads.
_DISABLED_DLLS = "winedbg.exe,winemenubuilder.exe,mscoree,mshtml="
#: Wine 8 has no CopyFile2.
_MAKE_VENV = "import _winapi, sys, venv; vars(_winapi).pop('CopyFile2', None); venv.create(sys.argv[1])"


def find_windows_python(version):
    python = REPOSITORY / ".pythons" / "windows" / version / "python.exe"
    if not python.is_file():
        skip_or_fail(f"Python {version} for Windows is not installed: run .ci/windows")
    return python.resolve()


def to_windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@contextmanager
def start_wine():
    """Start a new Windows 10 wine prefix, yield the environment variables that select it, and stop it on exit."""
    require_program("wine")
    with tempfile.TemporaryDirectory(prefix="wine-") as directory:
        env_vars = {"WINEPREFIX": directory, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": _DISABLED_DLLS}
        env = {**env_vars, "HOME": directory, "PATH": SYSTEM_PATH}
        # Whichever program comes first starts wine's services, which would hold its pipes open.
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(["wine", "winecfg", "-v", "win10"], check=True, **quiet)
        # This process waits for input, which keeps the services running.
        with subprocess.Popen(["wine", "cmd"], stdin=subprocess.PIPE, **quiet):
            try:
                # Wine's WMI crashes Python's `platform` module, which has a fallback.
                yield {**env_vars, "WINEDLLOVERRIDES": f"wbemprox,{_DISABLED_DLLS}"}
            finally:
                subprocess.run(["wineserver", "--kill"], check=False, **quiet)


@dataclass
class WindowsHost(Host):
    version: str
    wine: dict[str, str]

    def __post_init__(self):
        super().__post_init__()
        del self.env["TMPDIR"]  # Debian's wine would look there for its server, and start a second one.
        self.data_directory = self.cache_directory / "wj-apps"
        self.env |= {**self.wine, "WHEELJAR_CACHE": to_windows_path(self.cache_directory), "PYTHONIOENCODING": "utf-8"}

    def list_installations(self):
        return sorted(self.data_directory.glob("[!.]*"))

    def iterate_starts(self):
        """There is no unpacker on Windows."""
        self.uninstall()
        yield from (("a first start", {}), ("a later start", {}))

    def run(self, *arguments, env=None, python=None, **options):
        """Run ``python`` under wine. Each ``Path`` in ``arguments`` is converted to a Windows path."""
        command = [
            to_windows_path(argument) if isinstance(argument, Path) else argument
            for argument in (python or self.python, *arguments)
        ]
        return super().run(*command, env=env, python="wine", timeout=120, **options)

    def build(self, source, *options, name="app.pyz"):
        archive = self.directory / name
        python = find_python(self.version)
        build_archive(source, archive, "--python", python, "--platform", "windows", *options)
        return archive

    def create_reference_venv(self, archive, *, with_application=False):
        directory = self.directory / "oracle"
        with zipfile.ZipFile(archive) as outer:
            prefixes = ("BOOT-INF/lib", "BOOT-INF/classes/") if with_application else "BOOT-INF/lib"
            wheels = [Path(outer.extract(name, directory)) for name in outer.namelist() if name.startswith(prefixes)]
        self.run("-c", _MAKE_VENV, directory / "venv")
        reference_venv = WindowsHost(directory / "venv" / "Scripts" / "python.exe", directory, self.version, self.wine)
        reference_venv.env["WINEPATH"] = to_windows_path(reference_venv.python.parent)
        tools = shutil.copytree(Path(installer.__file__).parent, directory / "tools" / "installer").parent
        if wheels:
            reference_venv.run(
                "-m", "installer", "--no-compile-bytecode", *wheels, env={"PYTHONPATH": to_windows_path(tools)}
            )
        return reference_venv
