"""Eviction bounds disk use, and keeps installations in use and all user data."""

import os
import re
import shutil
import time

import pytest
from support.factories import make_script, write_files
from support.hosts import ONE_CORE, UNPACKED
from support.processes import assert_one_line_error, build_archive, run_wheeljar, wait_until
from support.pythons import VERSION_UNDER_TEST, find_python
from support.stateful_app import list_files, send_line

WAIT = "print('ready', flush=True); input(); import kit.value; print(kit.value.VALUE, open(kit.DIRECTORY + '/types.pyi').read())"
OUTPUT_AFTER_WAIT = ("1 VALUE: int\n\n", "")
MONTH_AGO = (0, time.time() - 31 * 24 * 3600)


@pytest.fixture(autouse=True)
def use_isolated_cache(host):
    """Use a separate cache, so that the cache commands see only this test's installations."""
    host.env["WHEELJAR_CACHE"] = str(host.cache_directory)
    host.data_directory = host.cache_directory / "wj-apps"


def run_cache_command(host, *arguments, **options):
    return run_wheeljar("cache", *arguments, env={"WHEELJAR_CACHE": host.cache_directory, "HOME": host.home}, **options)


def run_copy(runner, name, code="pass", *, keep=False, unpacks=True):
    (directory := runner.host.temp_directory / name).mkdir()
    options = {"env": UNPACKED} if unpacks else ONE_CORE
    result = runner.host.run(shutil.copy(runner.archive, directory), runner.write_snippet(code), **options)
    if not keep:
        shutil.rmtree(directory)
    return result.stdout


@pytest.mark.parametrize(
    ("is_unfinished", "count"),
    [
        pytest.param(False, 12, id="taken over"),
        pytest.param(True, 12, id="evicted"),
        pytest.param(True, 300, id="many evicted", marks=pytest.mark.long),
    ],
)
def test_installations_of_temporary_archives_are_bounded(is_unfinished, count, runner):
    run_copy(runner, "lasting", keep=True)
    persistent_installation = runner.host.installation
    with runner.start(f"os.closerange(3, 999); {WAIT}", env=UNPACKED) as daemon:
        daemon.stdout.readline()
        runner.archive = runner.archive.rename(runner.host.work_directory / "moved.pyz")
        for number in range(count):
            run_copy(runner, str(number), unpacks=not is_unfinished)

        assert len(runner.host.list_installations()) == (5 if is_unfinished else 3)
        assert len(list_files(runner.host.data_directory / ".paths")) <= 6
        assert len(list_files(runner.host.home / ".local")) <= 6
        assert persistent_installation.exists()
        assert daemon.communicate("\n") == OUTPUT_AFTER_WAIT


@pytest.mark.parametrize("count", [pytest.param(25, marks=pytest.mark.slow), pytest.param(100, marks=pytest.mark.long)])
def test_build_cache_stays_bounded(count, tmp_path):
    for number in range(count):
        script = make_script(tmp_path / "app.py", f"print({number})")
        build_archive(script, tmp_path / "app.pyz", env={"WHEELJAR_CACHE": tmp_path / "cache"})

    assert len(list(tmp_path.glob("cache/wj-build/*/*"))) <= 4 * 16 + 1  # Four kinds of snapshot, and the launcher.


@pytest.mark.parametrize("change", ["pass", "os.remove(path)", "open(path, 'w')", "os.mkdir(path + '.d')"])
def test_only_unmodified_environment_is_reused(change, runner):
    check_code = "import kit; path = kit.DIRECTORY + '/types.pyi'; print(os.stat(kit.__file__).st_ino, open(path).read(), flush=True); subprocess.run(['kit'])"

    first, second = run_copy(runner, "first", f"{check_code}; {change}"), run_copy(runner, "second", check_code)

    assert second.endswith(" VALUE: int\n\nkit says\n")
    assert (first == second) == (len(runner.host.list_installations()) == 1) == (change == "pass")


def test_old_entries_are_evicted_automatically(runner, pure_wheels, tmp_path):
    host, env = runner.host, {"WHEELJAR_CACHE": runner.host.cache_directory}
    runner.run("pass")
    build_archive(make_script(tmp_path / "a.py", "", pure_wheels[:1]), tmp_path / "a.pyz", env=env)
    old = [
        host.installation / ".wheeljar/description",
        *host.cache_directory.glob("wj-build/*wheels/*"),
        *host.cache_directory.glob("wj-build/*parts/*"),
    ]
    for path in old:
        os.utime(path, MONTH_AGO)

    build_archive(make_script(tmp_path / "b.py", "", pure_wheels[1:]), tmp_path / "b.pyz", env=env)
    host.run(tmp_path / "b.pyz")

    assert len(old) >= 3
    assert [path for path in old if path.exists()] == []


def test_total_size_is_capped(runner):
    runner.run("pass")
    description = runner.host.installation / ".wheeljar/description"
    description.write_bytes(re.sub(rb"\0\d+\0", b"\0%d\0" % (21 * 1000**3), description.read_bytes()))

    runner.host.run(runner.host.build_script("", name="other"))

    assert not description.exists()


@pytest.mark.parametrize("next_build", ["the same build", "another build"])
def test_eviction_preserves_created_edited_and_deleted_files(next_build, any_app, pure_wheels):
    files = dict.fromkeys(["edited.txt", "deleted.txt", "untouched.txt"], "packed")
    paths = "import kit; paths = [HERE / 'edited.txt', HERE / 'deleted.txt', HERE / 'untouched.txt', *(pathlib.Path(kit.DIRECTORY, name) for name in ('made.txt', 'types.pyi'))]; "
    any_app.deploy(any_app.build("a", files, pure_wheels))
    with any_app.start_server() as server:  # Its row stays in the -wal file, beside an unchanged database.
        send_line(
            server,
            paths
            + "[path.write_text('mine') for path in paths[::3]]; [path.unlink() for path in paths[1::3]]; (HERE / 'empty').mkdir(); print()",
        )
        server.kill()

    assert run_cache_command(any_app.host, "clean").stdout.startswith("Removed 1 entry")
    assert not list(any_app.host.installation.rglob("*.py"))
    if next_build == "another build":
        any_app.deploy(any_app.build("a", {**files, "new.txt": ""}, pure_wheels[:1], rows=50))
    check_code = paths + "print([path.exists() and path.read_text() for path in paths], (HERE / 'empty').is_dir())"
    for _ in range(2):
        assert any_app.run("-c", check_code).stdout == "['mine', False, 'packed', 'mine', False] True\n"
    assert any_app.run().stdout == "a 2 2\n"


def test_cache_commands_list_prune_and_clean(runner, tmp_path):
    host = runner.host
    script = make_script(tmp_path / "a.py", "open(__file__ + '.log', 'w').write('x' * 2000)")
    build_archive(script, tmp_path / "a.pyz", env={"WHEELJAR_CACHE": host.cache_directory})
    host.run(tmp_path / "a.pyz")
    with runner.start(WAIT) as running:
        running.stdout.readline()

        assert run_cache_command(host, "dir").stdout == f"{host.cache_directory}\n"
        in_use, idle, builds = run_cache_command(host, "list").stdout.splitlines()
        assert re.fullmatch(
            rf" +[\d.]+ kB .* {host.data_directory}/app-\w+  \({runner.archive}, in use; 0 B of its own files\)", in_use
        )
        assert idle.endswith(f"({tmp_path}/a.pyz; 2 kB of its own files)")
        assert "wj-build" in builds
        assert run_cache_command(host, "prune").stdout.startswith("Removed 0 entries")
        assert run_cache_command(host, "clean").stdout.endswith("; left 1 in use\n")
        assert "in use" in assert_one_line_error(
            run_cache_command(host, "remove", runner.archive, "--yes", check=False)
        )
        assert running.communicate("\n") == OUTPUT_AFTER_WAIT

    assert run_cache_command(host, "clean").stdout.startswith("Removed 1 entry")
    assert run_cache_command(host, "list").stdout.endswith("a.pyz; 2 kB of its own files)\n")


def test_cache_remove_lists_user_data_and_prompts(app):
    host = app.host
    app.run(build=app.build("a"))

    for answer in ("n\n", "\n", ""):
        result = run_cache_command(host, "remove", app.archive, input=answer, check=False)
        assert result.returncode and "app/ledger.db" in result.stdout and "main.py" not in result.stdout
    assert app.run().stdout == "a 2 2\n"
    run_cache_command(host, "remove", app.archive, input="y\n")
    assert app.run().stdout == "a 1 1\n"
    app.archive.unlink()
    run_cache_command(host, "remove", app.archive, "--yes")
    assert host.list_installations() == []
    assert "has no installation" in assert_one_line_error(run_cache_command(host, "remove", app.archive, check=False))


def test_environment_python_marks_installation_in_use(runner):
    with runner.host.start(runner.archive, runner.write_snippet(WAIT), env={"WHEELJAR_MAIN": "python"}) as running:
        running.stdout.readline()

        assert "left 1 in use" in run_cache_command(runner.host, "clean").stdout
        assert running.communicate("\n") == OUTPUT_AFTER_WAIT


def test_started_program_keeps_environment_and_log_until_stop(host, pure_wheels):
    code = """
        import ctypes, os, time
        os.closerange(3, 999)
        first, length = map(int, open("/proc/self/stat").read().split()[47:49])
        ctypes.memset(first, 0, length - first)  # As a server that sets its process title does.
        while not os.path.exists("go"):
            time.sleep(0.05)
        import kit.value
        open("done", "w").close()
        time.sleep(60)
    """
    script = make_script(host.work_directory / "server.py", code, pure_wheels)
    options = {"env": {"WHEELJAR_CACHE": host.cache_directory}, "cwd": host.work_directory}
    run_wheeljar("start", script, **options)
    try:
        assert f"(the log of {script}, in use)" in run_cache_command(host, "list").stdout
        assert run_cache_command(host, "clean").stdout.endswith("; left 2 in use\n")
        (host.work_directory / "go").touch()
        wait_until((host.work_directory / "done").exists)
    finally:
        run_wheeljar("stop", script, **options)

    assert run_cache_command(host, "clean").stdout.startswith("Removed 2 entries")
    assert run_cache_command(host, "list").stdout == ""


def test_cache_clean_ignores_unrelated_directories(runner):
    """Archives of format 1 run in wj-run, where user data cannot be distinguished from packed files."""
    unrelated_directories = [
        write_files(runner.host.cache_directory / name / "results", {"thesis.csv": "kept"})
        for name in ("apps", "build", "wj-run")
    ]
    for directory in unrelated_directories:
        os.utime(directory, (0, 0))

    runner.run("pass")
    run_cache_command(runner.host, "clean")

    assert [(directory / "thesis.csv").read_text() for directory in unrelated_directories] == ["kept"] * 3
    assert "wj-run/results" in run_cache_command(runner.host, "list").stdout


def test_cache_clean_preserves_user_data_with_unusual_paths(app):
    names = ["../beside.db", "db.staging-eu.sqlite3", ".staging-1"]
    app.run("-c", f"[(HERE / name).write_text('mine') for name in {names}]", build=app.build("a"))

    run_cache_command(app.host, "clean")

    assert [(app.code_directory / name).read_text() for name in names] == ["mine"] * 3
    assert "beside.db" in run_cache_command(app.host, "remove", app.archive, input="n\n", check=False).stdout


def test_deletion_survives_eviction_and_python_change(runner):
    runner.run("import kit; os.remove(kit.DIRECTORY + '/types.pyi')")
    run_cache_command(runner.host, "clean")

    other_python = find_python("3.12" if VERSION_UNDER_TEST != "3.12" else "3.13")

    assert (
        runner.run("import kit; print(os.path.exists(kit.DIRECTORY + '/types.pyi'))", python=other_python).stdout
        == "False\n"
    )
