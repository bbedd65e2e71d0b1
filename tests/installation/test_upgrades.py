"""A new build changes only the files that differ, and never user data."""

import os
import sqlite3
from contextlib import closing

import pytest
from support.factories import make_wheel
from support.hosts import ONE_CORE
from support.processes import run, run_wheeljar
from support.pythons import VERSION_UNDER_TEST, find_python
from support.stateful_app import list_files, send_line

PADDING = {f"static/{number}.css": str(number) for number in range(50)}


def make_library(directory, version, files=None):
    members = {"lib/__init__.py": f"VERSION = {version}", f"lib/only{version}.txt": "", "lib/same.txt": "same"}
    return make_wheel(directory, "lib", {**members, **(files or {})}, version=str(version))


def test_data_survives_redeploys_and_rollback(any_app):
    first, second = any_app.build("a"), any_app.build("b")

    runs = [any_app.run(build=build) for build in (first, second, second, first)]

    assert [result.stdout for result in runs] == ["a 1 1\n", "b 2 2\n", "b 3 3\n", "a 4 4\n"]
    assert {result.stderr for result in runs} == {""}
    assert sorted(os.listdir(any_app.host.installation)) == [".wheeljar", "app", "env"]


def test_upgrade_writes_only_changed_files(any_app, tmp_path):
    wheel = make_library(tmp_path, 1)
    files = {"same.txt": "same", "changed.txt": "old", "gone/old.py": "", "kind": "a file", "other/kind.txt": ""}
    any_app.run("-c", "import compileall; compileall.compile_dir(HERE)", build=any_app.build("a", files, [wheel]))
    unchanged = [any_app.code_directory / "same.txt", any_app.host.site_packages / "lib/__init__.py"]
    before = [(path.stat().st_ino, path.stat().st_mtime_ns) for path in unchanged]
    files = {"same.txt": "same", "changed.txt": "new", "kind/inner.txt": "", "other": "a file"}

    result = any_app.run("-c", "", build=any_app.build("b", files, [wheel]))

    assert result.stderr == ""
    assert [(path.stat().st_ino, path.stat().st_mtime_ns) for path in unchanged] == before
    assert (any_app.code_directory / "changed.txt").read_text() == "new"
    assert not (any_app.code_directory / "gone").exists()
    assert [
        name for name in list_files(any_app.code_directory) if not name.endswith((".py", ".db", "requirements.txt"))
    ] == sorted(files)


def test_user_edits_and_deletions_override_packed_data(any_app):
    names = ["edited", "deleted", "edited-same", "deleted-same", "edited-gone"]
    change = f"[(HERE / name).unlink() if 'deleted' in name else (HERE / name).write_text('mine') for name in {[*names, 'made']}]"
    any_app.run("-c", change, build=any_app.build("a", dict.fromkeys(names, "old")))
    files = {**dict.fromkeys(["edited", "deleted", "made"], "new"), "edited-same": "old", "deleted-same": "old"}

    stderr = any_app.run("-c", "", build=any_app.build("b", files)).stderr

    contents = {path.name: path.read_text() for path in any_app.code_directory.glob("[edm]*") if path.suffix != ".py"}
    assert contents == {
        **dict.fromkeys(["edited", "edited-same", "edited-gone", "made"], "mine"),
        **dict.fromkeys(["edited.from-build", "deleted.from-build", "made.from-build"], "new"),
    }
    assert stderr.count("\n") == 1 and "deleted, " in stderr and "*.from-build" in stderr
    assert any_app.run("-c", "").stderr == ""

    (any_app.code_directory / "edited.from-build").write_text("half merged")
    any_app.run("-c", "", build=any_app.build("c", {**files, "edited": "newer", "made": "newer"}))
    conflict_copies = {path.name: path.read_text() for path in any_app.code_directory.glob("[em]*.from-build*")}
    assert conflict_copies == {
        "edited.from-build": "newer",
        "edited.from-build.edited": "half merged",
        "made.from-build": "newer",
    }


def test_packed_code_overrides_and_backs_up_edited_code(any_app):
    any_app.run("-c", "(HERE / 'lazy.py').write_text('BUILD = 0')", build=any_app.build("a"))

    result = any_app.run("-c", "print(*builds())", build=any_app.build("b"))

    assert result.stdout == "b b\n"
    assert "lazy.py" in result.stderr
    assert (any_app.code_directory / "lazy.py.edited").read_text() == "BUILD = 0"


@pytest.mark.parametrize("state", ["stopped", "running", "killed"])
def test_packed_database_never_replaces_live_database(state, any_app):
    """Until a checkpoint, the live database file is unchanged, and its rows are in the -wal file."""
    any_app.deploy(any_app.build("a"))
    with any_app.start_server() as server:
        if state != "running":
            server.kill() if state == "killed" else server.communicate()
            server.wait()

        result = any_app.run(build=any_app.build("b", rows=50))
        server.kill()

    assert result.stdout == "b 2 2\n"
    assert "ledger.db" in result.stderr


def test_packed_journal_is_not_installed_beside_live_database(app, tmp_path):
    app.run(build=app.build("a"))
    with closing(sqlite3.connect(tmp_path / "dev.db")) as database:
        database.executescript("pragma journal_mode=wal; create table rows (n); insert into rows values (0), (0), (0)")
        build = app.build("b", {"ledger.db-wal": (tmp_path / "dev.db-wal").read_bytes()}, (), "--include", "*-wal")

    assert app.run(build=build).stdout == "b 2 2\n"


def test_file_open_in_running_build_is_not_replaced(app):
    app.deploy(app.build("a", {"app.log": ""}))
    with app.start_server() as server:
        send_line(server, "log = open(HERE / 'app.log', 'a'); print()")
        app.run(build=app.build("b", {"app.log": "from development"}))
        server.communicate("log.write('live'); log.close()\n")

    assert (app.code_directory / "app.log").read_text() == "live"


@pytest.mark.parametrize("deploy", ["renamed over", "moved aside"])
def test_running_builds_and_children_keep_their_code(deploy, any_app):
    package = "ledger." if any_app.kind == "project" else ""
    spawn = "print(*multiprocessing.get_context('spawn').Pool(1).apply(builds))"
    child = f"subprocess.run([sys.executable, '-c', 'import {package}lazy as m; print(m.BUILD)'], env={{}})"
    optional = f"import importlib.util; print(importlib.util.find_spec('{package}added') is None, importlib.util.find_spec('{package}dropped') is None)"
    any_app.deploy(any_app.build("a", {"dropped.py": ""}))
    with any_app.start_server() as old:
        if deploy == "moved aside":
            any_app.archive.rename(any_app.host.directory / "earlier.pyz")
        any_app.deploy(any_app.build("b", {"added.py": ""}))
        with any_app.start_server() as new:
            responses = [
                [send_line(server, line) for line in ("print(*builds())", spawn, child, optional, "")]
                for server in (old, new)
            ]
            new.communicate()
        old.communicate()

    assert responses == [
        ["a a\n", "a a\n", "a\n", "True False\n", "a 3 3\n"],
        ["b b\n", "b b\n", "b\n", "False True\n", "b 4 4\n"],
    ]
    assert not (any_app.code_directory / "dropped.py").exists()


def test_child_of_old_build_does_not_run_new_script(app):
    app.deploy(app.build("a"))
    with app.start_server() as old:
        app.run(build=app.build("b"))

        output, stderr = old.communicate("print(subprocess.run([sys.executable, HERE / 'lazy.py']).returncode)\n")

    assert output == "1\n"
    assert "was replaced by a new build" in stderr


def test_first_start_survives_concurrent_redeploy(any_app):
    first, second = (any_app.build(name, {**PADDING, "page.html": name, f"{name}.txt": ""}) for name in "ab")
    any_app.deploy(first)
    code = "print(flush=True); input(); os.system(''); print(*builds(), (HERE / 'page.html').read_text())"
    with any_app.host.start(any_app.archive, "-c", code, **ONE_CORE) as old:
        old.stdout.readline()
        any_app.run("-c", "", build=second, **ONE_CORE)

        assert old.communicate("\n") == ("a a a\n", "")
    any_app.run("-c", "os.system('')")
    assert [path.name for path in any_app.code_directory.glob("?.txt")] == ["b.txt"]


IN_ENVIRONMENT = "import lib; directory = pathlib.Path(lib.__path__[0]); "
MODIFY_ENVIRONMENT = IN_ENVIRONMENT + "(directory / 'model.bin').write_text('mine'); (directory / 'same.txt').unlink()"
PRINT_STATE = IN_ENVIRONMENT + "print(lib.VERSION, sorted(os.listdir(directory)), os.path.basename(sys.prefix))"


def test_idle_environment_is_upgraded_in_place(app, tmp_path):
    extra = make_wheel(
        tmp_path, "extra", {"extra.py": "def main(): pass"}, entry_points="[console_scripts]\nextra = extra:main"
    )
    app.run("-c", MODIFY_ENVIRONMENT, build=app.build("a", None, [make_library(tmp_path, 1), extra]))

    result = app.run("-c", PRINT_STATE, build=app.build("b", None, [make_library(tmp_path, 2)]))

    assert (result.stdout, result.stderr) == ("2 ['__init__.py', 'model.bin', 'only2.txt'] env\n", "")
    assert not list(app.host.prefix.rglob("extra*"))


def test_environment_files_survive_python_change(app, tmp_path):
    app.run("-c", MODIFY_ENVIRONMENT, build=app.build("a", None, [make_library(tmp_path, 1)]))
    other_python = find_python("3.12" if VERSION_UNDER_TEST != "3.12" else "3.13")
    child = "; sys.stdout.flush(); subprocess.run([sys.executable, '-c', 'import lib, sys; print(sys.version)']); print(sys.version)"

    for python in (other_python, app.host.python):
        contents, child_version, version = app.run("-c", PRINT_STATE + child, python=python).stdout.splitlines()

        assert contents == "1 ['__init__.py', 'model.bin', 'only1.txt'] env"
        assert child_version == version


def test_busy_environment_gets_sibling_with_its_user_data(app, tmp_path):
    app.deploy(app.build("a", None, [make_library(tmp_path, 1)]))
    with app.start_server() as old:
        send_line(old, f"{MODIFY_ENVIRONMENT}; print()")

        result = app.run("-c", PRINT_STATE, build=app.build("b", None, [make_library(tmp_path, 2)]))

        assert send_line(old, PRINT_STATE) == "1 ['__init__.py', 'model.bin', 'only1.txt'] env\n"
        old.communicate()
    assert (result.stdout, result.stderr) == ("2 ['__init__.py', 'model.bin', 'only2.txt'] env2\n", "")
    later = app.run("-c", PRINT_STATE)
    assert (later.stdout, later.stderr) == ("2 ['__init__.py', 'model.bin', 'only2.txt'] env\n", "")
    assert sorted(os.listdir(app.host.installation)) == [".wheeljar", "app", "env"]


def test_plain_and_hosted_starts_share_data(any_app, tmp_path):
    build = any_app.build("a", None, [make_library(tmp_path, 1)], "--provided", "lib")
    module = "main" if any_app.kind == "directory" else "ledger"

    def run_hosted():
        return any_app.host.run("-c", f"import {module}; {module}.main()", env={"PYTHONPATH": any_app.archive})

    outputs = [any_app.run(build=build), run_hosted(), any_app.run(), run_hosted()]

    assert [result.stdout for result in outputs] == [f"a {number} {number}\n" for number in (1, 2, 3, 4)]


def test_packaged_project_layout_matches_venv(host, tmp_path):
    """Files that cannot work from the application directory stay in site-packages."""
    dependency = make_wheel(tmp_path, "theirs", {"shared/__init__.py": "", "space/theirs.py": ""})
    code = """
        import importlib.metadata, sys
        def main():
            import added, shared.plugin, space.own, space.theirs
            print(sorted(str(file) for file in importlib.metadata.files("demo") if file.parts[0] == "demo" and file.locate().exists()))
    """
    files = {
        "demo/__init__.py": code,
        "shared/plugin.py": "",
        "space/own.py": "",
        "own.pth": "extra",
        "extra/added.py": "",
    }
    wheel = make_wheel(
        tmp_path,
        "demo",
        files,
        requires=[f"theirs @ {dependency.as_uri()}"],
        entry_points="[console_scripts]\ndemo = demo:main",
    )
    run_wheeljar("repackage", wheel, "-o", archive := host.directory / "demo.pyz", "--python", host.python)

    for start, options in host.iterate_starts():
        assert host.run(archive, **options).stdout == "['demo/__init__.py']\n", start
    assert sorted(os.listdir(host.installation / "app")) == ["demo", "demo-1.0.dist-info", "space"]


def test_rollback_preserves_user_file_equal_to_packed_file(app):
    first, second, third = app.build("a"), app.build("b", {"made": "mine"}), app.build("c", {"made": "other"})
    app.run("-c", "(HERE / 'made').write_text('mine')", build=first)

    for build in (second, first, second, third):
        assert app.run("-c", "print((HERE / 'made').read_text())", build=build).stdout == "mine\n"


def test_deleted_file_is_reinstalled_after_build_drops_it(app):
    first, second = app.build("a", {"seed.txt": ""}), app.build("b")
    app.run("-c", "(HERE / 'seed.txt').unlink()", build=first)

    runs = [app.run("-c", "print(len(list(HERE.glob('seed*'))))", build=build) for build in (first, second, first)]

    assert [result.stdout + result.stderr for result in runs] == ["0\n", "0\n", "1\n"]


def test_pth_model_file_is_treated_as_data(app):
    app.run("-c", "(HERE / 'model.pth').write_text('trained')", build=app.build("a", {"model.pth": "a"}))

    app.run(build=app.build("b", {"model.pth": "b"}))

    assert (app.code_directory / "model.pth").read_text() == "trained"


def test_running_build_lists_only_its_plugins(app):
    app.deploy(app.build("a", {"plugins/__init__.py": "", "plugins/old.py": "", "plugins/both/__init__.py": ""}))
    with app.start_server() as old:
        app.run(build=app.build("b", {"plugins/__init__.py": "", "plugins/new.py": "", "plugins/both/__init__.py": ""}))

        output, _ = old.communicate(
            "import pkgutil, plugins; print([each[1:] for each in pkgutil.iter_modules(plugins.__path__, 'p.')])\n"
        )

    assert output == "[('p.both', True), ('p.old', False)]\n"


def test_installation_restored_to_other_path_upgrades(app, tmp_path):
    host, script = app.host, "[console_scripts]\nshow = tool:main"
    tool = make_wheel(tmp_path, "tool", {"tool.py": "def main():\n    print('tool ran')"}, entry_points=script)
    app.run(build=app.build("a", None, [tool, make_library(tmp_path, 1)]))
    run("tar", "-cf", tmp_path / "backup.tar", "-C", host.installation, ".")
    host.uninstall()
    (host.work_directory / "ledger").mkdir()
    run("tar", "-xf", tmp_path / "backup.tar", "-C", host.work_directory / "ledger")
    code = "import importlib.metadata as m; print(m.version('lib'), flush=True); subprocess.run(['show']); sys.argv[1:] = []; main()"

    result = app.run(
        "-c",
        code,
        build=app.build("b", None, [tool, make_library(tmp_path, 2)]),
        env={"WHEELJAR_HOME": host.work_directory},
    )

    assert (result.stdout, result.stderr) == ("2\ntool ran\nb 2 2\n", "")
