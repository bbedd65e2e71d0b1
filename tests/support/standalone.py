"""Hosts that have no Python, for standalone files."""

import re
import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from support.hosts import Host
from support.namespaces import create_mount_wrapper, get_tmpfs_mount
from support.prerequisites import require_program
from support.processes import build_archive, run
from support.pythons import VERSION_UNDER_TEST


class HostWithoutPython(Host):
    """``run`` executes the file directly, with every Python hidden. ``python`` is only for the reference venv."""

    def __post_init__(self):
        super().__post_init__()
        #: Mounted at /var/lib, where root's programs may be installed.
        self.var_lib = self.directory / "var"
        self.var_lib.mkdir()

    def create_wrapper(self, *mounts, **options):
        programs = {
            file.resolve() for directory in ("/usr/bin", "/usr/local/bin") for file in Path(directory).glob("python*")
        }
        hiding_mounts = [["--bind", "/dev/null", program] for program in sorted(programs) if program.is_file()]
        if sys.base_prefix not in ("/usr", "/usr/local"):
            hiding_mounts.append(get_tmpfs_mount(sys.base_prefix, "ro"))
        shell = Host("/usr/bin/env", Path(tempfile.mkdtemp(dir=self.directory)))
        return create_mount_wrapper(shell, *hiding_mounts, ["--bind", self.var_lib, "/var/lib"], *mounts, **options)

    @cached_property
    def _default_wrapper(self):
        return self.create_wrapper()

    def run(self, *arguments, python=None, **options):
        return super().run(*arguments, python=python or self._default_wrapper, **options)

    def start(self, *arguments, env=None, **options):
        pipes = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.work_directory,
        }
        return subprocess.Popen(
            [self._default_wrapper, *arguments], env={**self.env, **(env or {})}, text=True, **pipes | options
        )

    def build(self, source, *options, name="app.pyz"):
        file = self.directory / name.removesuffix(".pyz")
        build_archive(source, file, "--standalone", "--python", VERSION_UNDER_TEST, *options)
        return file

    def list_installations(self):
        return [directory for directory in super().list_installations() if directory.name != "wj-pythons"]

    def list_pythons(self):
        return sorted(self.directory.glob("**/wj-pythons/3*"))

    def uninstall(self):
        super().uninstall()
        shutil.rmtree(self.var_lib / "wheeljar", ignore_errors=True)


def create_busybox_root(directory):
    """Create a root file system in ``directory`` with only BusyBox and glibc: no /proc, /dev or /etc."""
    busybox = require_program("busybox")
    (directory / "bin").mkdir(parents=True)
    shutil.copy(busybox, directory / "bin")
    for name in {*run(busybox, "--list").stdout.split()} - {"busybox"}:
        (directory / "bin" / name).symlink_to("busybox")
    linked_libraries = list(map(Path, re.findall(r"(/\S+) \(0x", run("ldd", "/bin/sh").stdout)))
    glibc = next(file.parent for file in linked_libraries if file.name == "libc.so.6")
    glibc_libraries = [
        glibc / name
        for name in ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libresolv.so.2")
    ]
    for file in [*linked_libraries, *glibc_libraries]:
        (copy := directory / file.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    (directory / "tmp").mkdir()
    (directory / "tmp").chmod(0o1777)
    return directory
