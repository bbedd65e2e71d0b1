"""A new build does not modify a running build's files, and the user data is merged into one directory."""

import os

import pytest
from support.factories import make_wheel
from support.stateful_app import send_line

SERVE = "for line in sys.stdin: exec(line); sys.stdout.flush()"
PAGES = "print(HERE.relative_to(pathlib.Path(sys.prefix).parent).parts[0], sorted(path.read_text() for path in HERE.glob('*.html')))"
PREFIX = "data = pathlib.Path(sys.prefix); "


def start_without_data(app, build):
    app.deploy(build)
    server = app.host.start(app.archive, "-c", SERVE)
    assert send_line(server, "os.system(''); print()") == "\n"
    return server


def list_roots(app):
    return sorted(path.name for path in app.host.installation.glob("[!.]*") if not path.is_symlink())


def build_with_library(app, version, directory):
    wheel = make_wheel(directory, "lib", {"lib/__init__.py": f"VERSION = {version}"}, version=str(version))
    return app.build(str(version), None, [wheel])


def test_running_build_keeps_its_data_files_during_migration(any_app):
    package = "ledger." if any_app.kind == "project" else ""
    child = f"subprocess.run([sys.executable, '-c', 'import {package}lazy as m; print(m.BUILD, m.__file__.count(\"/app2/\"))'], env={{}})"
    second = any_app.build("b", {"b.html": "b", "index.html": "b"})
    with start_without_data(any_app, any_app.build("a", {"a.html": "a", "index.html": "a"})) as old:
        result = any_app.run("-c", f"{PAGES}; sys.stdout.flush(); {child}", build=second)

        assert (result.stdout, result.stderr) == ("app2 ['b', 'b']\nb 1\n", "")
        assert [send_line(old, PAGES), send_line(old, child)] == ["app ['a', 'a']\n", "a 0\n"]
        old.communicate()

    assert any_app.run("-c", PAGES).stdout == "app ['b', 'b']\n"
    assert list_roots(any_app) == ["app", "env"]


def test_shell_script_main_keeps_its_files_during_redeploy(app, tmp_path):
    script = '#!/bin/sh\nwhile read line; do cat "${0%/*}/../version.txt"; done\n'

    def build_server(version):
        files = {".data/scripts/serve": script, ".data/data/version.txt": f"{version}\n"}
        return app.build(version, None, [make_wheel(tmp_path, "server", files, version=version)], "--main", "serve")

    app.deploy(build_server("1"))
    with app.host.start(app.archive) as old:
        assert send_line(old) == "1\n"
        app.deploy(build_server("2"))
        with app.host.start(app.archive) as new:
            assert [send_line(new), send_line(old)] == ["2\n", "1\n"]


def test_hosted_program_spawns_workers_of_its_own_build_after_redeploy(app):
    hosted = {"PYTHONPATH": str(app.archive)}
    worker = "pool = multiprocessing.get_context('spawn').Pool(1); "
    worker += "print(pool.apply(eval, ['__import__(\"lazy\").BUILD'])); pool.terminate()"
    app.deploy(app.build("a"))
    with app.host.start("-c", f"import lazy, multiprocessing, sys\n{SERVE}", env=hosted) as old:
        assert send_line(old, worker) == "a\n"
        app.deploy(app.build("b"))

        assert send_line(old, worker) == "a\n"
        assert app.host.run("-c", "import lazy; print(lazy.BUILD)", env=hosted).stdout == "b\n"
        assert send_line(old, worker) == "a\n"


def test_busy_sibling_with_data_serves_new_starts(app):
    with start_without_data(app, app.build("a")) as old:
        app.deploy(app.build("b"))
        with app.start_server() as new:
            old.communicate()

            assert app.run(build=app.build("c")).stdout == "c 2 2\n"
            assert send_line(new) == "b 3 3\n"
            new.kill()  # Its rows stay in the -wal file.

    result = app.run()
    assert (result.stdout, result.stderr) == ("c 4 4\n", "")
    assert list_roots(app) == ["app", "env"]


def test_merge_keeps_both_databases_with_their_journals(app):
    count = "print([sqlite3.connect(path).execute('select count(*) from rows').fetchone()[0] for path in (HERE / 'ledger.db', HERE / 'ledger.db.conflict')], len(os.listdir(HERE / 'uploads')))"
    with start_without_data(app, app.build("a")) as old:
        app.deploy(app.build("b"))
        with app.start_server() as new:
            send_line(new)
            send_line(old, "database = sqlite3.connect(HERE / 'ledger.db'); add(database)")
            old.kill(), new.kill()

    result = app.run("-c", count)

    assert result.stdout == "[2, 1] 3\n"
    assert result.stderr.count("\n") == 1 and "*.conflict: ledger.db" in result.stderr


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("open(data / 'note', 'a').write('!')", {"note": "old!"}),
        ("(data / 'new').write_text('new'); os.replace(data / 'new', data / 'note')", {"note": "new"}),
        ("(data / 'note').rename(data / 'note2')", {"note2": "old"}),
        ("(data / 'note').unlink()", {"note.conflict": "old"}),
        ("(data / 'note').rename('moved')", {"note.conflict": "old"}),
        ("(data / 'note').rename(HERE / 'moved')", {"moved": "old"}),
    ],
    ids=["append", "replace", "rename", "delete", "move outside", "move to app"],
)
def test_change_to_linked_data_survives_further_redeploys(change, expected, app, tmp_path):
    check_code = PREFIX + "print({path.name: path.read_text() for path in [*data.glob('note*'), *HERE.glob('moved')]})"
    with start_without_data(app, build_with_library(app, 1, tmp_path)) as first:
        send_line(first, PREFIX + "(data / 'note').write_text('old'); print()")
        with start_without_data(app, build_with_library(app, 2, tmp_path)) as second:
            send_line(second, f"{PREFIX}{change}; print()")
            first.communicate()

            during = app.run("-c", check_code, build=build_with_library(app, 3, tmp_path)).stdout
            second.communicate()

    assert during == f"{ {name: text for name, text in expected.items() if 'conflict' not in name} }\n"
    assert app.run("-c", check_code).stdout == f"{expected}\n"
    assert list_roots(app) == ["app", "env"]


def test_merge_spares_open_file_and_keeps_links_paths_and_modes(app):
    volume = app.host.work_directory
    files = {"orders.csv": "packed", "media/logo": "", "version.txt": "a"}
    change = f"import shutil; shutil.rmtree(HERE / 'media'); (HERE / 'media').symlink_to({str(volume)!r}); (HERE / 'orders.csv').write_text('new'); (HERE / 'run').mkdir(0o555); print(HERE / 'run')"
    with start_without_data(app, app.build("a", files)) as old:
        saved_path = app.run("-c", change, build=app.build("b", {**files, "version.txt": "b"})).stdout.strip()
        send_line(old, "orders = open(HERE / 'orders.csv', 'a'); print()")
        app.run("-c", "")
        old.communicate("orders.write(' and old'); orders.close()\n")

    assert sorted(path.read_text() for path in app.code_directory.glob("orders.csv*")) == ["new", "packed and old"]
    assert (app.code_directory / "media").resolve() == volume
    assert "app2" in saved_path and os.stat(saved_path).st_mode & 0o777 == 0o555


def test_new_start_joins_its_running_build_with_data_of_idle_root(app):
    with start_without_data(app, app.build("a")) as old, start_without_data(app, app.build("b")) as new:
        old.communicate("(HERE / 'old.html').write_text('late')\n")

        assert app.run("-c", PAGES).stdout == send_line(new, PAGES) == "app2 ['late']\n"
        new.communicate()


def test_new_start_sees_what_running_build_has_since_changed_in_its_environment(app, tmp_path):
    check_code = PREFIX + "print([path.name for path in data.glob('note*')])"
    with start_without_data(app, build_with_library(app, 1, tmp_path)) as old:
        send_line(old, PREFIX + "(data / 'note1').touch(); print()")
        assert app.run("-c", check_code, build=build_with_library(app, 2, tmp_path)).stdout == "['note1']\n"

        send_line(old, "(data / 'note1').rename(data / 'note2'); print()")

        assert app.run("-c", check_code).stdout == "['note2']\n"
        old.communicate()


def test_both_builds_share_database_under_sys_prefix(app, tmp_path):
    connect = (
        PREFIX
        + "database = sqlite3.connect(data / 'db'); database.executescript('pragma journal_mode=wal; create table if not exists rows (n)'); add(database)"
    )
    with start_without_data(app, build_with_library(app, 1, tmp_path)) as old:
        send_line(old, connect)

        assert app.run("-c", connect, build=build_with_library(app, 2, tmp_path)).stdout == "2 2 2\n"
        assert send_line(old, "add(database)") == "1 3 3\n"
        old.kill()

    assert app.run("-c", connect).stdout == "2 4 4\n"


@pytest.mark.parametrize("is_old_running", [False, True])
@pytest.mark.parametrize("variable", [None, "WHEELJAR_HOME"])
def test_saved_executable_runs_archive_on_disk(is_old_running, variable, app, tmp_path):
    host, second = app.host, build_with_library(app, 2, tmp_path)
    if variable:
        host.env[variable] = str(host.temp_directory / "volume")
    with start_without_data(app, build_with_library(app, 1, tmp_path)) as old:
        python = send_line(old, "print(sys.executable)").strip()
        if not is_old_running:
            old.communicate()
        app.deploy(second)
        code = "import lazy, lib, sys; print(lazy.BUILD, lib.VERSION, sys.argv[1:], sys.flags.isolated, input())"

        runs = [
            host.run("-I", "-c", code, "a b", python=python, input="in", env={"WHEELJAR_HOME": None}) for _ in range(2)
        ]
        old.kill()

    assert [result.stdout + result.stderr for result in runs] == ["2 2 ['a b'] 1 in\n"] * 2
