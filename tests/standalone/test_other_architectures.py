"""Files for aarch64, run under qemu-user."""

import os
import shlex
import zipfile

import pytest
from support.factories import make_script
from support.processes import assert_one_line_error, run, run_wheeljar
from support.pythons import BUILDER_VERSION

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.uname().machine != "x86_64", reason="it needs no emulator")]

PROGRAM = """
    import platform, sqlite3, subprocess, sys, markupsafe._speedups
    print(platform.machine(), markupsafe.escape("<"), flush=True)
    subprocess.run([sys.executable, "-c", "import markupsafe._speedups; print('child')"])
"""
OUTPUT = "aarch64 &lt;\nchild\n"
_AARCH64 = r":arm:M::\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00"
_MASK = r"\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff"


def run_emulated(host, *command):
    """Run ``command`` under qemu-user, in a user namespace with a private binfmt_misc table."""
    rule = shlex.quote(f"{_AARCH64}:{_MASK}:/usr/bin/qemu-aarch64:")
    table = "/proc/sys/fs/binfmt_misc"
    script = f'mount -t binfmt_misc none {table} && printf %s {rule} >{table}/register && exec "$@"'
    env_vars = {**host.env, "QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"}
    return run("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command, env=env_vars)


def test_aarch64_standalone_file_and_archive_run(pythonless_host):
    script = make_script(pythonless_host.work_directory / "app.py", PROGRAM, ["markupsafe"])
    options = ["--python", BUILDER_VERSION, "--platform", "manylinux_2_28_aarch64"]
    run_wheeljar("build", script, "--standalone", *options, cwd=pythonless_host.work_directory)
    run_wheeljar("build", script, *options, cwd=pythonless_host.work_directory)
    file, archive = pythonless_host.work_directory / "dist" / "app", pythonless_host.work_directory / "dist" / "app.pyz"

    assert "needs Linux aarch64 glibc 2." in assert_one_line_error(pythonless_host.run(file, check=False))
    assert [run_emulated(pythonless_host, file).stdout for _ in range(2)] == [OUTPUT] * 2
    (python,) = pythonless_host.list_pythons()[0].glob("bin/*")
    assert "BOOT-INF/python/seed.zip" not in zipfile.ZipFile(archive).namelist()
    assert [run_emulated(pythonless_host, python, archive).stdout for _ in range(2)] == [OUTPUT] * 2
