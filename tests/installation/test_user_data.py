"""File content identifies user data, and a new build's code overrides what the program installed or deleted."""

import os
import sqlite3
from contextlib import closing

import pytest
from support.factories import make_wheel
from support.hosts import ONE_CORE
from support.processes import assert_one_line_error, run, run_uv, run_wheeljar

VERSIONS = "import importlib.metadata as m, lib; print(lib.VERSION, sorted(each.version for each in m.distributions(name='lib')), sorted(set(os.listdir(lib.__path__[0])) - {'__pycache__'}))"


def make_library(directory, version):
    files = {
        "lib/__init__.py": f"VERSION = {version}",
        "lib/same.py": "def main(): print('ran')",
        f"lib/{version}.txt": "",
    }
    return make_wheel(
        directory, "lib", files, version=str(version), entry_points="[console_scripts]\nlib = lib.same:main"
    )


def clean_cache(host):
    run_wheeljar("cache", "clean", env={"WHEELJAR_CACHE": host.cache_directory, "HOME": host.home})


@pytest.fixture(autouse=True)
def use_isolated_cache(host):
    host.env["WHEELJAR_CACHE"] = str(host.cache_directory)
    host.data_directory = host.cache_directory / "wj-apps"


@pytest.mark.parametrize("content", ["PACKED", "pack", ""])
@pytest.mark.parametrize("mode", [0o644, 0o200])
def test_edit_with_preserved_metadata_survives_eviction_and_upgrade(content, mode, app):
    app.run("-c", "os.system('')", build=app.build("a", {"settings": "packed"}))
    status = (path := app.code_directory / "settings").stat()
    path.write_text(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    path.chmod(mode)

    clean_cache(app.host)
    app.run()
    app.run(build=app.build("b", {"settings": "second"}))

    path.chmod(0o644)
    assert path.read_text() == content


@pytest.mark.parametrize("mode", [0o600, 0o755])
def test_changed_mode_survives_eviction(mode, app):
    app.run("-c", f"(HERE / 'tool').chmod({mode})", build=app.build("a", {"tool": ""}))

    clean_cache(app.host)
    app.run()

    assert (app.code_directory / "tool").stat().st_mode & 0o777 == mode


def test_threads_committing_to_packed_database_lose_no_row(app, tmp_path):
    with closing(sqlite3.connect(tmp_path / "large.db")) as database, database:
        database.executescript("create table rows (n); create table padding (text)")
        database.executemany("insert into padding values (?)", ((f"row {n} " * 40,) for n in range(150_000)))
    code = """
import concurrent.futures
def insert(number):
    with sqlite3.connect(HERE / 'large.db', timeout=60) as database:
        database.execute('insert into rows values (1)')
list(concurrent.futures.ThreadPoolExecutor(8).map(insert, range(8)))
print(sqlite3.connect(HERE / 'large.db').execute('select count(*) from rows').fetchone()[0])
"""
    build = app.build("a", {"large.db": (tmp_path / "large.db").read_bytes()})

    assert app.run("-c", code, build=build, **ONE_CORE).stdout == "8\n"


def test_writer_suspended_before_its_rename_does_not_replace_user_data(app):
    """An audit hook simulates a signal handler that joins a thread, which completes the unpacking and writes."""
    code = """
import threading
writer = threading.Thread(target=lambda: (HERE / 'state').write_text('mine'))
def suspend(event, arguments):
    if event in ('os.rename', 'os.link') and arguments[1].endswith('state') and writer.ident is None:
        writer.start()
        writer.join()
sys.addaudithook(suspend)
print((HERE / 'state').read_text())
"""
    build = app.build("a", {"state": "packed", "padding": bytes(1 << 20)})

    assert app.run("-c", code, build=build, timeout=60, **ONE_CORE).stdout == "mine\n"


@pytest.mark.parametrize("next_version", [1, 2, 3])
@pytest.mark.parametrize("is_running", [False, True])
def test_version_installed_by_program_yields_to_next_build(next_version, is_running, app, tmp_path):
    app.run(build=app.build("a", None, [make_library(tmp_path, 1)]))
    run_uv("pip", "install", "--link-mode=copy", "--python", app.host.prefix / "bin/python", make_library(tmp_path, 2))
    assert app.run("-c", VERSIONS).stdout.startswith("2 ['2']")
    build = app.build("b", None, [make_library(tmp_path, next_version)])
    expected = f"{next_version} ['{next_version}'] ['{next_version}.txt', '__init__.py', 'same.py']\nran\n"
    code = f"{VERSIONS}; sys.stdout.flush(); subprocess.run(['lib'])"

    with app.start_server() as old:
        if not is_running:
            old.communicate()
        assert app.run("-c", code, build=build).stdout == expected
        old.kill()
    assert app.run("-c", code).stdout == expected


@pytest.mark.parametrize("is_evicted", [False, True])
def test_uninstalled_wheel_returns_whole_only_with_another_version(is_evicted, app, tmp_path):
    find = "import importlib.util; print(importlib.util.find_spec('lib'))"
    app.run(build=app.build("a", None, [make_library(tmp_path, 1)]))
    run_uv("pip", "uninstall", "--python", app.host.prefix / "bin/python", "lib")
    if is_evicted:
        clean_cache(app.host)

    assert app.run("-c", find, build=app.build("b", None, [make_library(tmp_path, 1)])).stdout == "None\n"
    result = app.run("-c", VERSIONS, build=app.build("c", None, [make_library(tmp_path, 2)]))
    assert (result.stdout, result.stderr) == ("2 ['2'] ['2.txt', '__init__.py', 'same.py']\n", "")


def test_renamed_package_returns_whole_only_if_build_changes_it(app):
    files = {"mailer/__init__.py": "", "mailer/send.py": "", "mailer/mail.html": ""}
    check_code = "print(sorted(path.name for path in HERE.glob('mailer/*')))"
    app.run("-c", "(HERE / 'mailer').rename(HERE / 'mailer.disabled')", build=app.build("a", files))

    assert app.run("-c", check_code, build=app.build("b", files)).stdout == "[]\n"
    changed = app.build("c", {**files, "mailer/send.py": "# Fixed."})
    assert app.run("-c", check_code, build=changed).stdout == "['__init__.py', 'mail.html', 'send.py']\n"


def test_deleted_entry_point_fails_with_working_remedy(app):
    app.run("-c", "os.remove(__file__)", build=app.build("a"))

    os.remove(assert_one_line_error(app.run(check=False)).split()[-1].removesuffix("."))

    assert app.run().stdout == "a 1 1\n"


def test_upgrade_killed_at_any_removal_leaves_no_trace_of_wheel(app, tmp_path):
    """The application's wheel is the same in both builds, so the new build only removes a wheel."""
    host = app.host
    source = app.write_source("a")
    (tmp_path / "requirements.txt").write_text(str(make_library(tmp_path, 1)))
    first, second = host.build(source, "-r", tmp_path / "requirements.txt"), host.build(source, name="second.pyz")
    start = """
import os, runpy, sys
remaining = [int(sys.argv.pop())]
def count(event, arguments):
    if event in ('os.remove', 'os.rmdir') and '/lib' in arguments[0].partition('site-packages')[2]:
        remaining[0] -= 1
        remaining[0] < 0 and os.kill(os.getpid(), 9)
sys.addaudithook(count)
runpy.run_path(sys.argv[1], run_name='__main__')
"""
    for count in range(0, 24, 3):
        app.run(build=first)
        app.deploy(second)
        assert host.run("-c", start, app.archive, count, check=False).returncode in (0, -9)

        app.run()

        assert not list(host.site_packages.glob("lib*")), count


def test_scripts_work_in_installation_copied_without_its_mtimes(app, tmp_path):
    host = app.host
    tool = make_wheel(tmp_path, "tool", {".data/scripts/tool": "#!python\nimport sys; print(sys.prefix)"})
    app.run(build=app.build("a", None, [tool, make_library(tmp_path, 1)]))
    (added := host.prefix / "bin/added").write_bytes((host.prefix / "bin/tool").read_bytes())
    added.chmod(0o755)
    run("cp", "-r", host.installation, host.work_directory / "ledger")
    host.uninstall()
    code = "[subprocess.run([name]) for name in ('lib', 'tool', sys.prefix + '/bin/added')]"

    result = app.run("-c", code, env={"WHEELJAR_HOME": host.work_directory})

    assert (result.stdout, result.stderr) == (
        f"ran\n{host.work_directory}/ledger/env\n{host.work_directory}/ledger/env\n",
        "",
    )


def test_owner_only_file_keeps_its_mode(any_app):
    host = any_app.host
    source = any_app.write_source("a", {"state.json": "{}", "open.json": "{}", "keys/list.json": "{}"})
    next(source.rglob("state.json")).chmod(0o600)
    next(source.rglob("keys")).chmod(0o700)

    host.run(host.build(source))

    modes = {path.name: path.stat().st_mode & 0o777 for path in any_app.code_directory.rglob("*.json")}
    assert modes == {"state.json": 0o600, "open.json": 0o644, "list.json": 0o600}
