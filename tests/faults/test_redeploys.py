"""A running program keeps its own build, whatever happens to its file."""

import os
import shutil
import subprocess

import pytest
from support.factories import make_wheel
from support.hosts import ONE_CORE
from support.processes import assert_one_line_error
from support.snippet_runner import make_snippet_runner

WAIT = "import kit; print('ready', flush=True); input()\n"
CHILD = "subprocess.run([sys.executable, '-c', 'import kit.value; print(kit.value.VALUE)'], check=True)"


@pytest.fixture(scope="module")
def next_build(bare_python, tmp_path_factory):
    directory = tmp_path_factory.mktemp("next")
    wheel = make_wheel(directory, "kit", {"kit/__init__.py": "", "kit/value.py": "VALUE = 2"}, version="2.0")
    return make_snippet_runner(bare_python, directory, [wheel]).archive


def run_with_concurrent_change(runner, code, change):
    with runner.start(WAIT + code, **ONE_CORE) as process:
        process.stdout.readline()
        change()
        stdout, stderr = process.communicate("\n")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.mark.parametrize("change", ["renamed", "deleted", "renamed over"])
def test_program_and_later_workers_keep_their_build(change, runner, next_build):
    changes = {
        "renamed": lambda: runner.archive.rename(runner.host.work_directory / "old.pyz"),
        "deleted": runner.archive.unlink,
        "renamed over": lambda: os.replace(shutil.copy(next_build, runner.host.work_directory), runner.archive),
    }
    code = f"import kit.value; print(kit.value.VALUE, open(kit.DIRECTORY + '/data/words.txt').read(5), flush=True); {CHILD}"

    result = run_with_concurrent_change(runner, code, changes[change])

    assert (result.stdout, result.stderr) == ("1 alpha\n1\n", "")


@pytest.mark.parametrize("first", ["unpacked", "unfinished"])
def test_program_keeps_its_build_while_next_build_runs(first, runner, next_build):
    def redeploy():
        os.replace(shutil.copy(next_build, runner.host.work_directory), runner.archive)
        assert runner.run(CHILD).stdout == "2\n"

    if first == "unpacked":
        runner.run(CHILD)

    assert (
        run_with_concurrent_change(
            runner, f"import kit.value; print(kit.value.VALUE, flush=True); {CHILD}", redeploy
        ).stdout
        == "1\n1\n"
    )


def test_incomplete_environment_python_runs_next_build(runner, next_build):
    runner.run("pass", **ONE_CORE)
    os.replace(shutil.copy(next_build, runner.host.work_directory), runner.archive)

    result = runner.host.run("-c", "import kit.value; print(kit.value.VALUE)", python=runner.host.prefix / "bin/python")

    assert (result.stdout, result.stderr) == ("2\n", "")


def test_archive_copies_each_serve_their_children(runner):
    def run_copy():
        runner.host.run(copy := shutil.copy(runner.archive, runner.host.work_directory), runner.write_snippet(CHILD))
        os.remove(copy)

    assert run_with_concurrent_change(runner, CHILD, run_copy).stdout == "1\n"


@pytest.mark.parametrize("code", ["try:\n import kit.value\nexcept ImportError:\n print('swallowed')", CHILD])
def test_archive_overwritten_in_place_is_detected(code, runner, next_build):
    result = run_with_concurrent_change(runner, code, lambda: shutil.copyfile(next_build, runner.archive))

    assert "was overwritten while in use" in assert_one_line_error(result)
    assert result.stdout == ""


@pytest.mark.parametrize("code", ["pass", "os.closerange(3, 99)"])
def test_unpacked_program_continues_without_archive(code, runner, next_build):
    runner.run(CHILD)

    result = run_with_concurrent_change(
        runner,
        f"{code}; import kit.plugins.second as m; print(m.NAME, flush=True); {CHILD}",
        lambda: shutil.copyfile(next_build, runner.archive),
    )

    assert (result.stdout, result.stderr) == ("second\n1\n", "")


def test_daemon_with_closed_replaced_archive_fails_with_one_line(runner, next_build):
    def replace_archive():
        os.replace(shutil.copy(next_build, runner.host.work_directory), runner.archive)

    assert "moved or replaced" in assert_one_line_error(
        run_with_concurrent_change(runner, "os.closerange(3, 99); import kit.value", replace_archive)
    )
