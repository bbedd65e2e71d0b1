"""Caches, hosts and tools on Windows."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.sample_wheels import make_pure_wheels, make_startup_wheel
from support.stateful_app import APP_KINDS, StatefulApp
from support.wine import to_windows_path

pytestmark = pytest.mark.windows
PROGRAM = """
    import subprocess, sys, added_by_pth, kit, space.one
    print(sys.hooked, open(kit.DIRECTORY + "/data/words.txt").readline().strip(), flush=True)
    subprocess.run(["kit", "hello"], check=True)
"""
OUTPUT = "True alpha\nkit says hello\n"


@pytest.fixture
def archive(windows):
    return windows.build_script(PROGRAM, [*make_pure_wheels(windows.directory), make_startup_wheel(windows.directory)])


def test_concurrent_first_starts_share_default_cache(archive, windows):
    local = windows.home / "Local"
    env = {"WHEELJAR_CACHE": None}
    prelude = f"import os, subprocess, sys; os.environ['LOCALAPPDATA'] = {to_windows_path(local)!a}; "

    def start_archive(unpack):
        command = prelude + "sys.exit(subprocess.call([sys.executable, sys.argv[1]]))"
        return windows.run("-c", command, archive, env={**env, "WHEELJAR_UNPACK": unpack}).stdout

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start_archive, "0101")) == [OUTPUT] * 4
    assert len(list(local.glob("wheeljar/*/env/pyvenv.cfg"))) == 1


def test_venv_python_runs_archive_in_isolation(windows):
    other = windows.create_reference_venv(windows.build_script("", make_pure_wheels(windows.directory), name="other"))
    source = """
        import importlib.util, subprocess, sys
        print(importlib.util.find_spec("kit"), flush=True)
        subprocess.run([sys.executable, "-c", "import importlib.util as u; print(u.find_spec('kit'))"], check=True)
    """
    assert other.run(windows.build_script(source)).stdout == "None\nNone\n"


def test_tools_mode_verifies_and_extracts(archive, windows):
    tools = {"WHEELJAR_MODE": "tools"}
    windows.run(archive, "verify", env=tools)
    windows.run(archive, "extract", "--destination", windows.directory / "out", env=tools)
    archive.unlink()

    assert windows.run(windows.directory / "out").stdout == OUTPUT


@pytest.mark.parametrize("kind", APP_KINDS)
def test_redeploy_keeps_data_while_old_build_runs(kind, windows):
    """Windows cannot replace a file that is open, so each build has its own name, and WHEELJAR_HOME joins them."""
    app, env = StatefulApp(windows, kind), {"WHEELJAR_HOME": to_windows_path(windows.work_directory)}
    first, second = app.build("a", {"gone.py": ""}), app.build("b", rows=50)
    stdin_text = f"subprocess.run([sys._base_executable, {to_windows_path(second)!a}])\n\nprint(*builds())\n"

    result = windows.run(first, "serve", env=env, input=stdin_text)

    assert result.stdout == "a 1 1\nb 2 2\na 3 3\na a\n"
    assert not list(windows.work_directory.rglob("gone.py"))
    assert [windows.run(build, env=env).stdout for build in (second, first)] == ["b 4 4\n", "a 5 5\n"]


def test_redeploy_at_same_path_changes_dependencies(windows):
    app = StatefulApp(windows, "directory")
    builds = [app.build("a"), app.build("b", None, make_pure_wheels(windows.directory))]

    assert [app.run(build=build).stdout for build in (*builds, builds[0])] == ["a 1 1\n", "b 2 2\n", "a 3 3\n"]
    assert not list(windows.installation.rglob("kit*"))


def test_rename_blocked_by_open_handle_is_retried(windows):
    app = StatefulApp(windows, "directory")
    app.run(build=app.build("a"))
    app.deploy(app.build("b"))
    scanner = """if True:
        import os, subprocess, sys, time
        with open(sys.argv[2]):
            program = subprocess.Popen([sys.executable, sys.argv[1]])
            while not any(name.startswith(".staging") for name in os.listdir(sys.argv[3])):
                time.sleep(0.01)
            time.sleep(0.4)
        program.wait()
    """

    result = windows.run("-c", scanner, app.archive, app.code_directory / "lazy.py", windows.installation / ".wheeljar")

    assert result.stdout == "b 2 2\n"
