"""Builds one program with each tool, from the same locked wheels."""

import os
import shutil
import sysconfig
import zipfile
from pathlib import Path

from benchmarks.timing import Command, CommandFailedError, Sample, Sandbox, time_command

REPOSITORY = Path(__file__).parents[1]
SCRIPTS_DIRECTORY = Path(sysconfig.get_path("scripts"))
BENCHMARK_APPS = REPOSITORY / "benchmarks" / "apps"
APPS = {name: REPOSITORY / "tests" / "apps" / name for name in ("cli", "web", "site", "cloud", "data")}
GROUPS = {
    "reference": APPS,
    "tuned on": {name: BENCHMARK_APPS / name for name in ("api", "etl", "docs")},
    # Never profile these or tune on them: they represent untested programs.
    "held out": {name: BENCHMARK_APPS / name for name in ("store", "chat", "invoice")},
}
SOURCES = {name: source for group in GROUPS.values() for name, source in group.items()}
HELLO = BENCHMARK_APPS / "hello"
VENV = "virtual environment"


def create_bare_python(python: str | Path, directory: Path) -> Path:
    """Create a virtual environment of ``python`` with no packages, and return its interpreter."""
    time_command([python, "-m", "venv", "--without-pip", directory])
    return directory / "bin" / "python"


def get_minor_version(python: str | Path) -> str:
    return time_command([python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]).output.decode().strip()


class Program:
    """A locked copy of one project, and each tool's build of it. Existing files in ``directory`` are reused."""

    def __init__(self, source: Path, directory: Path, python: Path) -> None:
        self.name = source.name
        self.script = f"{self.name}-app"
        self.directory = directory
        self.python = python
        self.project = Path(shutil.copytree(source, directory / "project", dirs_exist_ok=True))
        self.build_cache = directory / "build-cache"
        self.bundleup_cache = directory / "bundleup-cache"
        self._env = {
            **os.environ,
            "WHEELJAR_CACHE": str(self.build_cache),
            "BUNDLEUP_BUILD_CACHE": str(self.bundleup_cache),
            "PATH": f"{SCRIPTS_DIRECTORY}:{os.environ['PATH']}",
        }
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.run_tool("uv", "lock", "--python", python)

    def run_tool(self, name: str, *arguments: str | Path) -> Sample:
        return time_command([SCRIPTS_DIRECTORY / name, *arguments], self._env, self.project)

    def has_wheels(self) -> bool:
        """Return whether every dependency has a wheel for this Python."""
        options = ["--frozen", "--dry-run", "--no-build", "--no-install-project", "--python", self.python]
        try:
            self.run_tool("uv", "sync", *options)
        except CommandFailedError as error:
            if "can't be installed" not in " ".join(str(error).split()):
                raise
            return False
        return True

    def add_dependency(self, dependency: str | Path) -> None:
        """Add ``dependency`` for this Python only, since a wheel may support no other."""
        marker = f"python_version == '{get_minor_version(self.python)}'"
        self.run_tool("uv", "add", "--no-sync", "--marker", marker, "--python", self.python, dependency)

    def create_sandbox(self, variant: str) -> Sandbox:
        return Sandbox(self.directory / f"machine-{variant.replace(' ', '-')}", self.python)

    def get_archive_path(self, tool: str) -> Path:
        return self.directory / f"{tool}.pyz"

    def get_venv_path(self, variant: str) -> Path:
        return self.directory / variant.replace(" ", "-")

    def build(self, tool: str, output: Path | None = None) -> Sample:
        """Build with ``tool``: wheeljar or bundleup, which take the same arguments."""
        return self.run_tool(tool, "build", "--python", self.python, "-o", output or self.get_archive_path(tool))

    def edit_source(self) -> None:
        with next(self.project.glob("src/*/__init__.py")).open("a") as module:
            module.write("# An edit.\n")

    def prepare_command(self, variant: str) -> Command:
        """Build if needed, and return the start command. Prepare wheeljar first: the others use its wheels."""
        if not self._get_marker_path(variant).exists():
            self._build_variant(variant)
            self._get_marker_path(variant).touch()
        if variant == VENV:
            return [self.get_venv_path(VENV) / "bin" / name for name in ("python", self.script)]
        return [self.get_archive_path(variant)] if variant == "pex" else [self.python, self.get_archive_path(variant)]

    def invalidate_build(self, variant: str) -> None:
        """Make the next ``prepare_command`` rebuild ``variant``."""
        self._get_marker_path(variant).unlink(missing_ok=True)

    def _get_marker_path(self, variant: str) -> Path:
        return self.directory / f"{variant}.prepared"

    def _build_variant(self, variant: str) -> None:
        output = self.get_archive_path(variant)
        if variant in ("wheeljar", "bundleup"):
            self.build(variant)
            return
        with zipfile.ZipFile(self.get_archive_path("wheeljar")) as archive:
            wheels = [archive.extract(name, self.directory) for name in archive.namelist() if name.endswith(".whl")]
        if variant == "pex":
            options = ["--venv", "--sh-boot", f"--pex-root={self.directory / 'pex'}", "--runtime-pex-root=~/.pex"]
            options += [f"--python={self.python}", *(f"--pre-resolved-dist={wheel}" for wheel in wheels)]
            self.run_tool("pex", *options, self.script, "-c", self.script, "-o", output)
            return
        environment = self.get_venv_path(variant)
        self.run_tool("uv", "venv", "--clear", "--python", self.python, environment)
        # uv's start-up hook is not part of what a virtual environment costs.
        for hook in environment.glob("lib/*/site-packages/_virtualenv.*"):
            hook.unlink()
        compiled = ["--compile-bytecode"] if variant == VENV else []
        options = ["--no-deps", "--link-mode=copy", *compiled, "--python", environment]
        self.run_tool("uv", "pip", "install", *options, *wheels)
        if variant == "shiv":
            packages = next(environment.glob("lib/*/site-packages"))
            self.run_tool("shiv", "--site-packages", packages, "-c", self.script, "-o", output)
