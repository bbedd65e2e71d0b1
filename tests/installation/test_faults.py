"""Kills, races and a full disk during an upgrade lose no row and no upload."""

import os
import subprocess

import pytest
from support.factories import make_wheel
from support.namespaces import create_mount_wrapper, get_tmpfs_mount
from support.random_kills import generate_kill_delays, kill_after
from support.stateful_app import list_files

#: Prints which builds' pages and modules are on disk.
CHECK = """
import lib
directories = [HERE / "pages", pathlib.Path(lib.__path__[0])]
print({path.read_text()[-1] for directory in directories for path in directory.iterdir()}, [len(os.listdir(directory)) for directory in directories])
"""


def create_two_builds(app, directory, *, same_dependencies=False):
    """Return two builds that differ in many files and in the development database."""
    builds = []
    for version, name in enumerate("ab", 1):
        files = {
            f"pages/{number}{name if number % 2 else ''}.{'py' if number % 3 else 'html'}": f"#{name}"
            for number in range(150)
        }
        modules = {
            path.replace("pages", "lib"): text for path, text in {**files, "pages/__init__.py": f"#{name}"}.items()
        }
        if not (same_dependencies and builds):
            wheel = make_wheel(directory, "lib", modules, version=str(version))
        builds.append(app.build(name, files, [wheel], rows=50 * (version - 1)))
    return builds


@pytest.mark.parametrize("count", [pytest.param(15, id="some"), pytest.param(200, id="all", marks=pytest.mark.long)])
def test_killed_upgrade_loses_no_data(count, any_app, tmp_path):
    host, builds = any_app.host, create_two_builds(any_app, tmp_path)
    any_app.deploy(builds[0])
    with any_app.start_server() as server:  # This leaves its row in the -wal file.
        server.kill()
    delays = generate_kill_delays(lambda: any_app.run("-c", "", build=builds[1]), count)
    kill_count = 0
    installed = 1
    for number, delay in enumerate(delays, 2):
        any_app.deploy(builds[1 - installed])
        kill_count += kill_after(delay, [host.python, any_app.archive, "-c", ""], host.env)
        installed = installed if number % 3 == 0 else 1 - installed  # Some are rolled back.
        name = "ab"[installed]

        output = any_app.run("-c", f"{CHECK}sys.argv[1:] = []; main()", build=builds[installed]).stdout

        assert output == f"{{{name!r}}} [150, 151]\n{name} {number} {number}\n"
    assert kill_count
    assert not [name for name in list_files(host.installation) if ".staging" in name or name.endswith(".edited")]


@pytest.mark.parametrize("same_dependencies", [True, False], ids=["same dependencies", "other dependencies"])
@pytest.mark.parametrize("is_new", [True, False], ids=["new", "existing"])
def test_concurrent_starts_of_two_builds_lose_no_data(is_new, same_dependencies, any_app, tmp_path):
    host, builds = any_app.host, create_two_builds(any_app, tmp_path, same_dependencies=same_dependencies)
    env = {**host.env, "WHEELJAR_HOME": str(host.work_directory)}
    if not is_new:
        host.run(builds[0], env=env)
    barrier_read_fd, barrier_write_fd = os.pipe()
    pipes = {"stdin": barrier_read_fd, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": env, "text": True}
    code = "import lib; print(*builds(), lib.__doc__); sys.argv[1:] = []; main()"
    command = ["sh", "-c", 'read _; exec "$@"', "sh", host.python]
    processes = [subprocess.Popen([*command, builds[number % 2], "-c", code], **pipes) for number in range(32)]
    os.close(barrier_write_fd)
    os.close(barrier_read_fd)

    for number, process in enumerate(processes):
        output, stderr = process.communicate()
        assert process.returncode == 0, stderr
        assert output.split()[:2] == ["ab"[number % 2]] * 2
    assert host.run(builds[0], "-c", CHECK, env=env).stdout == "{'a'} [150, 151]\n"
    # In a new installation there is no user data yet, so each build may create a database in its own root.
    databases = "[path for path in HERE.glob('ledger.db*') if not path.name.endswith(('-wal', '-shm', 'from-build'))]"
    rows = f"sum(sqlite3.connect(path).execute('select sum(n) from rows').fetchone()[0] for path in {databases})"
    print_counts = f"print({rows}, len(os.listdir(HERE / 'uploads')))"
    assert is_new or host.run(builds[0], "-c", f"print(len({databases}))", env=env).stdout == "1\n"
    assert host.run(builds[0], "-c", print_counts, env=env).stdout.split() == [str(33 - is_new)] * 2


@pytest.mark.parametrize("free_kilobytes", [0, 40, 200, 450], ids="{} kB free".format)
def test_upgrade_on_full_disk_loses_no_data(free_kilobytes, any_app, tmp_path):
    host, (first, _) = any_app.host, create_two_builds(any_app, tmp_path)
    larger = any_app.build("c", {f"pages/{number}.html": "c" * 10_000 for number in range(150)})
    steps = f"""
import os, shutil, subprocess, sys
def run(build):
    shutil.copy(build, {str(any_app.archive)!r})
    finished = subprocess.run([sys.executable, {str(any_app.archive)!r}], capture_output=True, text=True)
    print(finished.stdout.strip() or ("No space left" in finished.stderr, finished.stderr.count("\\n")))
run({str(first)!r})
with open(filler := os.path.expanduser("~/filler"), "wb") as file:
    file.write(bytes(shutil.disk_usage(filler).free - {free_kilobytes} * 1024))
run({str(larger)!r})
os.remove(filler)
run({str(larger)!r}), run({str(first)!r})
"""

    output = host.run(
        "-c", steps, python=create_mount_wrapper(host, get_tmpfs_mount(host.home, "size=8m,mode=700"))
    ).stdout

    assert output == "a 1 1\n(True, 1)\nc 2 2\na 3 3\n"
    assert not os.listdir(host.temp_directory)
