"""A standalone file's Python is complete on disk, and its eviction keeps user data."""

import os
import shutil
import time

import pytest
from support.factories import write_files
from support.hosts import ONE_CORE
from support.processes import run, run_wheeljar

FORTY_DAYS_AGO = (time.time() - 40 * 24 * 3600,) * 2


@pytest.fixture
def cache_env(standalone_runner):
    return {"WHEELJAR_CACHE": str(standalone_runner.host.directory / "cache")}


@pytest.mark.parametrize("code", ["pass", "os._exit(0)"])
def test_venv_works_after_short_first_start(code, standalone_runner, cache_env):
    standalone_runner.run("import venv; venv.create('made', symlinks=True)", env=cache_env)
    run_wheeljar("cache", "clean", env=cache_env)
    assert not standalone_runner.host.list_pythons()

    standalone_runner.run(code, env=cache_env, **ONE_CORE)

    imports = "import decimal, sqlite3, ssl, xml.dom.minidom; print(decimal.Decimal(1) / 4)"
    assert run(standalone_runner.host.work_directory / "made" / "bin" / "python", "-c", imports).stdout == "0.25\n"


def create_file(python):
    return write_files(python, {"share/tool/state.db": "rows"}) / "share/tool/state.db"


def create_file_in_bytecode_directory(python):
    return write_files(python, {"lib/__pycache__/notes.txt": "notes"}) / "lib/__pycache__/notes.txt"


def edit_file_preserving_metadata(python):
    (path,) = python.glob("lib/*/colorsys.py")
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"Conversion", b"CONVERSION"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return path


@pytest.mark.parametrize("write", [create_file, create_file_in_bytecode_directory, edit_file_preserving_metadata])
def test_eviction_keeps_user_data_under_base_prefix(write, standalone_runner, cache_env):
    standalone_runner.run("pass", env=cache_env)
    path = write(*standalone_runner.host.list_pythons())
    expected = path.read_bytes()

    run_wheeljar("cache", "clean", env=cache_env)

    assert standalone_runner.run("print('ran')", env=cache_env).stdout == "ran\n"
    assert path.read_bytes() == expected


def test_automatic_eviction_removes_only_unused_and_unmodified_pythons(standalone_runner):
    standalone_runner.run("import decimal; subprocess.run([sys._base_executable, '-c', 'import json'])")
    (python,) = standalone_runner.host.list_pythons()
    unused, modified, executed = (shutil.copytree(python, python.with_name(f"3.0.{number}")) for number in range(3))
    create_file(modified)
    for path in (unused, modified, executed, *unused.glob("bin/*"), *modified.glob("bin/*")):
        os.utime(path, FORTY_DAYS_AGO)
    os.utime(*executed.glob("bin/*"))
    shutil.rmtree(python)

    standalone_runner.run("pass")

    assert standalone_runner.host.list_pythons() == [modified, executed, python]


def test_bootstrap_keeps_edited_startup_file(standalone_runner):
    standalone_runner.run("pass")
    (python,) = standalone_runner.host.list_pythons()
    (configuration := python / "pyvenv.cfg").write_text(expected := "include-system-site-packages=false\n")
    (python / ".wheeljar" / "unpacked").unlink()

    standalone_runner.run("pass")

    assert configuration.read_text() == expected
