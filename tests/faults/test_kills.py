"""After SIGKILL at any time, the next run is correct and no temporary file remains."""

import os
import shutil

import pytest
from support.factories import make_script
from support.hosts import UNPACKED
from support.processes import WHEELJAR, run_wheeljar
from support.random_kills import generate_kill_delays, kill_after

KILL_COUNTS = [pytest.param(20, id="some"), pytest.param(200, id="all", marks=pytest.mark.long)]


@pytest.mark.parametrize("count", KILL_COUNTS)
@pytest.mark.parametrize("kill", [os.killpg, os.kill], ids=["with its unpacker", "alone"])
def test_killed_first_start_recovers(kill, count, native_runner):
    code = """
        import fast.core, kit
        print(fast.core.answer(), open(kit.DIRECTORY + '/types.pyi').read())
        os.chdir(kit.DIRECTORY)
        import kit.value
        print(kit.value.VALUE, open('data/words.txt').read())
    """
    host = native_runner.host
    kill_count = 0
    for delay in generate_kill_delays(lambda: native_runner.run(code), count):
        host.uninstall()
        kill_count += kill_after(
            delay, [host.python, native_runner.archive, native_runner.write_snippet(code)], host.env, kill
        )

        assert native_runner.run(code).stdout == "42 VALUE: int\n\n1 alpha\nbeta\n\n"
        assert not list(host.data_directory.rglob(".staging-*"))
    assert kill_count


@pytest.mark.parametrize("pattern", [".paths", "app-*/.wheeljar", "app-*/.wheeljar/running", "app-*/env/.wheeljar"])
def test_stale_staging_files_are_removed(pattern, runner):
    host = runner.host
    dead_pid = runner.run("print(os.getpid())", env=UNPACKED).stdout.strip()
    for registry_entry in host.data_directory.glob(".paths/*"):
        registry_entry.unlink()
    (next(host.data_directory.glob(pattern)) / f".staging-{dead_pid}-1-1").touch()

    runner.run("pass")

    assert not list(host.data_directory.rglob(".staging-*"))


@pytest.mark.parametrize("count", [pytest.param(5, id="some"), pytest.param(200, id="all", marks=pytest.mark.long)])
def test_killed_build_preserves_output_and_recovers(count, host, pure_wheels, tmp_path):
    script = make_script(tmp_path / "app.py", "import kit.value; print(kit.value.VALUE)", pure_wheels)
    cache, output = tmp_path / "cache", tmp_path / "out" / "app.pyz"
    arguments = ["build", script, "-o", output, "--python", host.python]
    env = {"WHEELJAR_CACHE": str(cache)}
    delays = generate_kill_delays(lambda: run_wheeljar(*arguments, env=env), count)
    expected = output.read_bytes()
    kill_count = 0
    for delay in delays:
        shutil.rmtree(cache)
        kill_count += kill_after(delay, [WHEELJAR, *arguments], {**os.environ, **env})
        assert output.read_bytes() == expected

        run_wheeljar(*arguments, env=env)

        assert output.read_bytes() == expected
        assert not list(cache.glob("wj-build/scratch/*"))
        assert [path.name for path in output.parent.iterdir() if path.stat().st_size] == ["app.pyz"]
    assert kill_count
    assert host.run(output).stdout == "1\n"
