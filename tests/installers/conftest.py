"""The reference for these tests is the project's installer. The archive must contain what it installs."""

import importlib.metadata
import os
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.index_server import IndexServer, index_server  # noqa: F401
from support.processes import run, run_uv

from wheeljar.boot.system.locks import FileLock

#: Installed in a separate environment, since they constrain libraries that wheeljar also uses.
#: PDM allows hishel 2, and fails with it.
TOOLS = ("pip~=26.3", "poetry~=2.5", "pdm~=2.29", "pipenv~=2027.0", "hishel<2")
LOCK_COMMANDS = {"pip": None, "uv": "lock", "poetry": "lock", "pdm": "lock", "pipenv": "lock"}
INSTALL_COMMANDS = {
    "pip": "install -r requirements.txt",
    "uv": "sync --no-dev",
    "poetry": "install --only main",
    "pdm": "sync --prod",
    "pipenv": "sync",
}


@pytest.fixture(scope="session")
def tools(pytestconfig):
    directory = pytestconfig.cache.mkdir("installers")
    with FileLock(str(directory / "lock")):
        run_uv("venv", "--allow-existing", "--python", sys.executable, directory / "venv")
        run_uv("pip", "install", "--compile-bytecode", "--python", directory / "venv", *TOOLS)
    return directory / "venv" / "bin"


def _read_distribution(distribution):
    """Return the version, WHEEL metadata (which distinguishes builds) and file contents of ``distribution``."""
    files = [file for file in distribution.files if file.suffix != ".pyc" and ".dist-info" not in str(file)]
    return distribution.version, distribution.read_text("WHEEL"), {str(file): file.read_binary() for file in files}


@dataclass
class ReferenceInstaller:
    index_server: IndexServer
    tools: Path

    @property
    def _environment(self):
        return self.index_server.harness.directory / "installed"

    def run(self, tool, arguments, *, check=True):
        if not self._environment.exists():
            run_uv("venv", "--python", self.index_server.harness.host.python, self._environment)
        python = self._environment / "bin" / "python"
        env = {
            **os.environ,
            **self.index_server.harness.env,
            **dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), self._environment),
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "PDM_PYTHON": python,
            "PDM_CHECK_UPDATE": "false",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "1",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        }
        command = {"uv": [sys.executable, "-m", "uv"], "pip": [self.tools / "pip", "--python", python]}
        return run(
            *command.get(tool, [self.tools / tool]),
            *arguments.split(),
            env=env,
            cwd=self.index_server.project,
            check=check,
        )

    def lock(self, tool):
        if LOCK_COMMANDS[tool]:
            self.run(tool, LOCK_COMMANDS[tool])

    def install(self, tool, arguments=""):
        self.run(tool, arguments or INSTALL_COMMANDS[tool])
        directories = [str(directory) for directory in self._environment.glob("lib/*/site-packages")]
        return {
            distribution.name: _read_distribution(distribution)
            for distribution in importlib.metadata.distributions(path=directories)
        }

    def read_archive(self, *options):
        """Build the project with ``options``. Return the packed distributions and the archive's stdout."""
        notes = self.index_server.build_and_run(*options)
        with zipfile.ZipFile(self.index_server.harness.archive) as outer:
            wheels = [
                zipfile.ZipFile(outer.open(name)) for name in outer.namelist() if name.startswith("BOOT-INF/lib/")
            ]
            infos = [path for wheel in wheels for path in zipfile.Path(wheel).iterdir() if path.suffix == ".dist-info"]
            return {
                distribution.name: _read_distribution(distribution)
                for distribution in map(importlib.metadata.PathDistribution, infos)
            }, notes

    def assert_matches_archive(self, tool, *options, arguments="", also_unlocked=False):
        """Assert that the archive contains what ``tool`` installs, and return the archive's stdout.

        With ``also_unlocked``, also check an archive that is built before ``tool`` writes its lock.
        """
        unlocked = [self.read_archive(*options)[0]] if also_unlocked else []
        self.lock(tool)
        installed = self.install(tool, arguments)
        packed, notes = self.read_archive(*options)
        assert packed == installed
        assert unlocked == ([installed] if also_unlocked else [])
        return notes


@pytest.fixture
def installer(index_server, tools):  # noqa: F811
    return ReferenceInstaller(index_server, tools)
