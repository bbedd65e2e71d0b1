"""An isolated host that runs archives, and the reference virtual environment that gives the expected results."""

import os
import random
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

from support.factories import make_script
from support.processes import SYSTEM_PATH, build_archive, run, run_uv

#: Subprocess options that pin a process to one core. It starts no unpacker, so it unpacks files only on demand.
ONE_CORE = {"preexec_fn": lambda: os.sched_setaffinity(0, [random.choice(list(os.sched_getaffinity(0)))])}
#: With TEST_HOST=container, each program is PID 1.
IS_CONTAINER = os.environ.get("TEST_HOST") == "container"
_WRAPPER = ["/usr/bin/unshare", "--pid", "--kill-child", "--mount-proc"] if IS_CONTAINER else []
#: Environment variables that unpack everything before the program starts.
UNPACKED = {"WHEELJAR_UNPACK": "1"}


@dataclass
class Outcome:
    returncode: int
    stdout: str
    stderr: str


@dataclass
class Host:
    """A Python with no packages, and empty home, temporary and working directories."""

    python: Path
    directory: Path

    def __post_init__(self):
        self.home, self.temp_directory, self.work_directory = (
            self.directory / name for name in ("home", "temp", "work")
        )
        for directory in (self.home, self.temp_directory, self.work_directory):
            directory.mkdir(parents=True)
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.temp_directory),
            "PATH": SYSTEM_PATH,
            "LC_ALL": "C.UTF-8",
        }
        self.cache_directory = self.home / ".cache" / "wheeljar"
        #: The parent directory of new installations.
        self.data_directory = self.home / ".local" / "share" / "wheeljar"

    def run(self, *arguments, env=None, python=None, **options):
        """Run the host's Python. ``env`` adds variables, or removes those that are None."""
        options.setdefault("cwd", self.work_directory)
        return run(*_WRAPPER, python or self.python, *arguments, env={**self.env, **(env or {})}, **options)

    def start(self, *arguments, env=None, **options):
        """Start the host's Python with its standard streams piped, and return the ``Popen``."""
        pipes = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.work_directory,
        }
        command = list(map(str, [*_WRAPPER, self.python, *arguments]))
        return subprocess.Popen(command, env={**self.env, **(env or {})}, text=True, **{**pipes, **options})

    def build(self, source, *options, name="app.pyz"):
        archive = self.directory / name
        build_archive(source, archive, "--python", self.python, *options)
        return archive

    def build_script(self, source, dependencies=(), *options, settings="", name="app"):
        """Write ``source`` as a PEP 723 script with ``dependencies``, build it, and return the archive's path."""
        script = make_script(self.directory / "source" / f"{name}.py", source, dependencies, settings)
        return self.build(script, *options, name=f"{name}.pyz")

    def list_installations(self):
        """Return the paths of this host's installations, including registered ones outside the home directory."""
        registered_paths = [
            Path(os.fsdecode(path.read_bytes().partition(b"\0")[0])) for path in self.data_directory.glob(".paths/*")
        ]
        return sorted({path for path in [*registered_paths, *self.data_directory.glob("[!.]*")] if path.exists()})

    @property
    def installation(self):
        (installation,) = self.list_installations()
        return installation

    @property
    def prefix(self):
        return self.installation / "env"

    @property
    def site_packages(self):
        (site_packages,) = self.prefix.glob("lib/*/site-packages")
        return site_packages

    def is_unpacked(self):
        return all((directory / ".wheeljar" / "unpacked").exists() for directory in (self.installation, self.prefix))

    def uninstall(self):
        for directory in [*self.list_installations(), self.data_directory]:
            shutil.rmtree(directory, ignore_errors=True)

    def iterate_starts(self):
        """Yield a label and subprocess options for a one-core first start, a normal first start and a later start."""
        self.uninstall()
        yield "a first start on one core", ONE_CORE
        self.uninstall()
        yield "a first start", {}
        yield "a later start", {}

    def list_written_files(self):
        return [
            path
            for directory in (self.home, self.temp_directory)
            for path in directory.rglob("*")
            if path.is_symlink() or path.is_file()
        ]

    def create_reference_venv(self, archive, *, with_application=False):
        """Return a ``Host`` whose activated virtual environment has the wheels of ``archive`` installed."""
        directory = self.directory / "oracle"
        with zipfile.ZipFile(archive) as outer:
            prefixes = ("BOOT-INF/lib", "BOOT-INF/classes/") if with_application else "BOOT-INF/lib"
            wheels = [outer.extract(name, directory) for name in outer.namelist() if name.startswith(prefixes)]
        run(self.python, "-m", "venv", "--without-pip", directory / "venv")
        reference_venv = Host(directory / "venv" / "bin" / "python", directory)
        reference_venv.env["PATH"] = f"{reference_venv.python.parent}:{SYSTEM_PATH}"
        if wheels:
            run_uv("pip", "install", "--no-deps", "--link-mode=copy", "--python", reference_venv.python, *wheels)
        return reference_venv

    def assert_script_matches_venv(self, script, *python_options):
        """Assert that ``script`` has the same outcome in a venv and in each kind of start of its archive.

        Return its stdout.
        """
        archive = self.build(script)
        reference_venv = self.create_reference_venv(archive)
        return self._assert_outcome(
            reference_venv.get_outcome(reference_venv.run(*python_options, script), script), *python_options, archive
        )

    def assert_project_matches_venv(self, project, command):
        """Like ``assert_script_matches_venv``, for ``project`` and its console script ``command``."""
        archive = self.build(project)
        reference_venv = self.create_reference_venv(archive, with_application=True)
        return self._assert_outcome(
            reference_venv.get_outcome(reference_venv.run(reference_venv.python.with_name(command))), archive
        )

    def _assert_outcome(self, expected, *arguments):
        assert expected.stdout, "the program printed nothing"
        for start, options in self.iterate_starts():
            assert self.get_outcome(self.run(*arguments, check=False, **options)) == expected, start
        return expected.stdout

    def get_outcome(self, result, script=None):
        """Return the comparable exit status and output of ``result``. ``script`` is the file that a venv ran.

        In stderr, the environment and application directories are replaced with fixed placeholders.
        """
        names = {self.directory / "venv": "ENVIRONMENT"} | ({script.parent: "APPLICATION"} if script else {})
        for installation in self.list_installations():
            names |= {installation / "env": "ENVIRONMENT", installation / "app": "APPLICATION"}
        stderr = result.stderr
        for directory, name in names.items():
            stderr = stderr.replace(str(directory), name)
        return Outcome(result.returncode, result.stdout, stderr)

    def assert_matches_venv(self, source, dependencies=(), *python_options):
        """Like ``assert_script_matches_venv``, for the source code ``source``."""
        return self.assert_script_matches_venv(
            make_script(self.directory / "source" / "probe.py", source, dependencies), *python_options
        )
