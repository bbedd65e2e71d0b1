"""User data from an earlier release is migrated completely, and a rollback to that release loses nothing."""

import os

import pytest
from support.factories import make_wheel
from support.processes import assert_one_line_error
from support.releases import FORMAT_1_COMMIT, FORMAT_2_COMMIT, Release
from support.stateful_app import send_line

FILES = dict.fromkeys(["edited.txt", "deleted.txt", "template.txt"], "old")
PATHS = "import lib; model = pathlib.Path(lib.__path__[0], 'model.bin'); "
CHANGE = (
    PATHS + "(HERE / 'edited.txt').write_text('mine'); (HERE / 'deleted.txt').unlink(); model.write_text('trained')"
)
PRINT_STATE = (
    PATHS
    + f"print(lib.VERSION, [path.exists() and path.read_text() for path in [model, *map(HERE.joinpath, {list(FILES)})]])"
)


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    return Release(FORMAT_1_COMMIT, tmp_path_factory.mktemp("format-1"))


@pytest.fixture(scope="module")
def format_2(tmp_path_factory):
    return Release(FORMAT_2_COMMIT, tmp_path_factory.mktemp("format-2"))


def make_library(directory, version):
    return make_wheel(directory, "lib", {"lib/__init__.py": f"VERSION = {version}"}, version=str(version))


def build_pair(release, app, directory):
    """Return an archive that ``release`` built, and a later one with another template and dependency."""
    source = app.write_source("a", FILES, [make_library(directory, 1)])
    old = release.build(source, directory / "old.pyz", app.host.python)
    return old, app.build("b", {**FILES, "template.txt": "new"}, [make_library(directory, 2)])


def test_format_1_user_data_is_migrated_once(format_1, any_app, tmp_path):
    old, new = build_pair(format_1, any_app, tmp_path)
    any_app.run("-c", CHANGE, build=old)
    with any_app.start_server() as server:
        assert "Stop it" in assert_one_line_error(any_app.run(build=new, check=False))
        server.kill()  # Its row stays in the -wal file.

    first, second = any_app.run("-c", PRINT_STATE), any_app.run()

    assert first.stdout == "2 ['trained', 'mine', False, 'new']\n"
    assert first.stderr.count("\n") == 1 and "wj-run" in first.stderr
    assert (second.stdout, second.stderr) == ("b 2 2\n", "")
    any_app.host.uninstall()
    assert any_app.run().stdout == "b 1 1\n"


def test_format_1_directory_without_user_data_is_ignored(format_1, app, tmp_path):
    old, new = build_pair(format_1, app, tmp_path)
    app.run("-c", "import lib; open(HERE / 'template.txt')", build=old)

    result = app.run("-c", PRINT_STATE, build=new)

    assert (result.stdout, result.stderr) == ("2 [False, 'old', 'old', 'new']\n", "")


def test_format_2_installation_survives_upgrade_and_rollback(format_2, any_app, tmp_path):
    old, new = build_pair(format_2, any_app, tmp_path)
    any_app.run("-c", CHANGE, build=old)

    runs = [any_app.run("-c", f"{PRINT_STATE}; sys.argv[1:] = []; main()", build=build) for build in (new, old, new)]

    assert [result.stdout + result.stderr for result in runs] == [
        "2 ['trained', 'mine', False, 'new']\nb 1 1\n",
        "1 ['trained', 'mine', False, 'old']\na 2 2\n",
        "2 ['trained', 'mine', False, 'new']\nb 3 3\n",
    ]


def test_format_2_build_overlaps_in_both_directions(format_2, app, tmp_path):
    old, new = build_pair(format_2, app, tmp_path)
    app.run("-c", CHANGE, build=old)
    with app.start_server() as server:
        assert app.run("-c", PRINT_STATE, build=new).stdout == "2 ['trained', 'mine', False, 'new']\n"
        assert send_line(server, PRINT_STATE).startswith("1 ['trained', 'mine'")
        server.communicate()

    outputs = [app.run("-c", PRINT_STATE, build=build).stdout for build in (old, new)]

    assert outputs == ["1 ['trained', 'mine', False, 'old']\n", "2 ['trained', 'mine', False, 'new']\n"]
    assert app.run().stdout == "b 2 2\n"
    assert sorted(os.listdir(app.host.installation)) == [".wheeljar", "app", "env"]


def test_rollback_to_format_2_finds_data_written_during_overlap(format_2, app, tmp_path):
    old, new = build_pair(format_2, app, tmp_path)
    app.deploy(old)
    with app.host.start(app.archive, "-c", "print(flush=True); input()") as server:
        server.stdout.readline()
        app.run(build=new)
        server.communicate("\n")

    assert app.run(build=old).stdout == "a 2 2\n"


@pytest.mark.parametrize(("old_name", "new_name"), [("café", "café"), ("shop-1.0", "shop-1.1"), ("магазин", "магазин")])
def test_format_2_directory_under_wheeljar_home_is_found(old_name, new_name, format_2, app, tmp_path):
    host, env = app.host, {"WHEELJAR_HOME": app.host.work_directory}
    old = format_2.build(app.write_source("a", name=old_name), tmp_path / "old.pyz", host.python)
    new = host.build(app.write_source("b", name=new_name))

    outputs = [host.run(archive, env=env).stdout for archive in (old, new, old, new)]

    assert outputs == ["a 1 1\n", "b 2 2\n", "a 3 3\n", "b 4 4\n"]
