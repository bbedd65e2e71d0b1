"""The shell script before the zip: where it writes, and how it fails."""

import os
import random
import shutil
import signal
import subprocess
import time
import zipfile

import pytest
from support.namespaces import UNKNOWN_UID, get_read_only_mounts, get_tmpfs_mount
from support.prerequisites import require_program
from support.processes import assert_one_line_error, run, run_wheeljar
from support.random_kills import generate_kill_delays, kill_after

CODE = "import fast.core, decimal; print(fast.core.answer(), decimal.Decimal(1) / 4)"
OUTPUT = "42 0.25\n"


def test_script_passes_shellcheck(standalone_runner):
    script = standalone_runner.archive.read_bytes().partition(b"PK\3\4")[0]
    assert run(require_program("shellcheck"), "-", input=script.decode()).stdout == ""


def test_script_runs_through_symlink_path_and_special_directories(standalone_runner):
    host, snippet = standalone_runner.host, standalone_runner.write_snippet(CODE)
    (special_directory := host.directory / "my 'é' $(apps) *").mkdir()
    (special_directory / "home").mkdir()
    file = standalone_runner.archive.rename(special_directory / "-a pp")
    (host.work_directory / "tool").symlink_to(file)
    home = {"HOME": special_directory / "home"}
    assert host.run("./tool", snippet, env=home).stdout == OUTPUT
    assert (
        host.run("tool", snippet, env={**home, "PATH": f"{host.work_directory}:/usr/bin:/bin"}, cwd="/").stdout
        == OUTPUT
    )
    assert host.run(file, snippet, env={"WHEELJAR_CACHE": "a cache"}).stdout == OUTPUT
    assert {directory.parents[1] for directory in host.list_pythons()} == {
        special_directory / "home/.local/share/wheeljar",
        host.work_directory / "a cache",
    }


def test_archives_share_python_and_data_survives_redeploy(pythonless_host):
    counter = "import pathlib; file = pathlib.Path(__file__).with_name('log'); file.open('a').write('{}'); print(file.read_text())"
    assert pythonless_host.run(pythonless_host.build_script(counter.format("a"))).stdout == "a\n"
    assert pythonless_host.run(pythonless_host.build_script(counter.format("b"))).stdout == "ab\n"
    assert pythonless_host.run(pythonless_host.build_script("print('other')", name="other")).stdout == "other\n"
    assert len(pythonless_host.list_pythons()) == 1


def test_cache_clean_keeps_python_in_use(standalone_runner):
    env_vars = {"WHEELJAR_CACHE": str(standalone_runner.host.directory / "cache")}
    with standalone_runner.start("print(flush=True); input(); import sqlite3; print('done')", env=env_vars) as running:
        running.stdout.readline()
        assert "standalone archives, in use" in run_wheeljar("cache", "list", env=env_vars).stdout
        run_wheeljar("cache", "clean", env=env_vars)
        assert running.communicate("\n") == ("done\n", "")
    run_wheeljar("cache", "clean", env=env_vars)
    assert not standalone_runner.host.list_pythons()
    assert standalone_runner.run(CODE, env=env_vars).stdout == OUTPUT


def test_concurrent_first_starts_share_python(standalone_runner):
    snippet = standalone_runner.write_snippet(CODE)
    processes = [standalone_runner.host.start(standalone_runner.archive, snippet) for _ in range(6)]
    assert [process.communicate() for process in processes] == [(OUTPUT, "")] * len(processes)
    assert [directory.name[0] for directory in (standalone_runner.host.data_directory / "wj-pythons").iterdir()] == [
        "3"
    ]


def test_killed_first_start_recovers(standalone_runner):
    host, snippet = standalone_runner.host, standalone_runner.write_snippet(CODE)
    for delay in generate_kill_delays(lambda: run(standalone_runner.archive, snippet, env=host.env), 10):
        host.uninstall()
        kill_after(delay / 2, [standalone_runner.archive, snippet], host.env)
        assert standalone_runner.run(CODE).stdout == OUTPUT


def test_python_recovers_from_lost_writes_and_deleted_files(standalone_runner):
    standalone_runner.run(CODE)
    (python,) = standalone_runner.host.list_pythons()
    (program,) = python.glob("bin/*")
    times = program.stat().st_atime_ns, program.stat().st_mtime_ns
    program.write_bytes(b"")
    os.utime(program, ns=times)
    (boot_id := standalone_runner.host.directory / "boot_id").write_text("00000000-0000-0000-0000-000000000000\n")
    assert (
        standalone_runner.run(
            CODE, python=standalone_runner.host.create_wrapper(["--bind", boot_id, "/proc/sys/kernel/random/boot_id"])
        ).stdout
        == OUTPUT
    )
    for file in [python / ".wheeljar" / "unpacked", *python.glob("lib/*/encodings/*.py"), *python.glob("lib/libz*")]:
        file.unlink()
    assert standalone_runner.run(CODE).stdout == OUTPUT


@pytest.mark.parametrize("options", ["noexec", "size=2m", "size=20m", "ro"])
def test_unusable_home_is_skipped_or_reported(options, standalone_runner):
    host = standalone_runner.host
    python = host.create_wrapper(get_tmpfs_mount(host.home, options))
    result = standalone_runner.run(CODE, python=python)
    assert (result.stdout, result.stderr) == (OUTPUT, "")
    assert [directory.is_relative_to(host.temp_directory) for directory in host.list_pythons()] == [True]
    message = assert_one_line_error(
        standalone_runner.run(CODE, python=python, env={"WHEELJAR_CACHE": host.home}, check=False)
    )
    assert "Set WHEELJAR_CACHE" in message


def test_python_runs_from_read_only_disk(standalone_runner):
    standalone_runner.run(CODE)
    assert (
        standalone_runner.run(
            CODE,
            python=standalone_runner.host.create_wrapper(
                *get_read_only_mounts(standalone_runner.host.home, standalone_runner.host.temp_directory)
            ),
        ).stdout
        == OUTPUT
    )


@pytest.mark.parametrize("violation", ["open to all", "another user's", "a link"])
def test_non_private_directory_is_rejected(violation, standalone_runner):
    host = standalone_runner.host
    host.temp_directory.chmod(0o1777)
    env_vars = {"WHEELJAR_CACHE": host.temp_directory}
    standalone_runner.run(CODE, env=env_vars)
    (python,) = host.list_pythons()
    (program,) = python.glob("bin/*")
    program.write_text("#!/bin/sh\necho planted\n")
    user_directory = host.temp_directory / f"wheeljar-{os.geteuid()}"
    if violation == "open to all":
        python.parent.chmod(0o777)
    elif violation == "a link":
        user_directory.symlink_to(user_directory.rename(host.directory / "moved"))
    else:
        os.chown(user_directory, UNKNOWN_UID, -1)
    assert "private" in assert_one_line_error(standalone_runner.run(CODE, env=env_vars, check=False))


def test_workers_can_import_after_setuid(pythonless_host):
    pythonless_host.home.chmod(0o700)
    code = f"import os; os.setgid({UNKNOWN_UID}); os.setuid({UNKNOWN_UID}); import sqlite3, decimal; print(os.getuid())"
    assert pythonless_host.run(pythonless_host.build_script(code)).stdout == f"{UNKNOWN_UID}\n"


def test_corruption_gives_one_line_error_or_correct_result(standalone_runner):
    original, snippet = standalone_runner.archive.read_bytes(), standalone_runner.write_snippet(CODE)
    with zipfile.ZipFile(standalone_runner.archive) as archive:
        entries = [entry for entry in archive.infolist() if "python" in entry.filename]
    rng = random.Random(15)
    offsets = [
        entry.header_offset + rng.randrange(entry.file_size // divisor) for entry in entries for divisor in (1, 5)
    ]
    for offset in offsets:
        standalone_runner.host.uninstall()
        standalone_runner.archive.write_bytes(
            original[:offset] + bytes([original[offset] ^ 0x55]) + original[offset + 1 :]
        )
        result = standalone_runner.host.run(standalone_runner.archive, snippet, check=False)
        assert result.stdout == OUTPUT or "damaged" in assert_one_line_error(result)
    for size in (10_000, len(original) - 1):
        standalone_runner.archive.write_bytes(original[:size])
        assert "cut short" in assert_one_line_error(
            standalone_runner.host.run(standalone_runner.archive, snippet, check=False)
        )


def test_signal_reaches_program(standalone_runner):
    code = "import signal; signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); print(flush=True); signal.pause()"
    with standalone_runner.start(code) as running:
        running.stdout.readline()
        running.send_signal(signal.SIGTERM)
        assert running.wait() == 7


def test_old_pythons_are_evicted(standalone_runner):
    root = standalone_runner.host.data_directory / "wj-pythons"
    (old := root / "3.9.0-000000000000").mkdir(parents=True)
    os.utime(old, (time.time() - 40 * 24 * 3600,) * 2)
    shutil.copytree(old, recent := root / "3.10.0-000000000000", copy_function=shutil.copy)
    recent.touch()
    standalone_runner.run(CODE)
    assert (old.exists(), recent.exists()) == (False, True)


def test_starts_survive_concurrent_redeploys(standalone_runner):
    other = standalone_runner.host.build_script("print('other')", name="other")
    builds, snippet = (
        [shutil.copy(standalone_runner.archive, standalone_runner.host.work_directory / "first"), other],
        standalone_runner.write_snippet(CODE),
    )
    outputs = set()
    for number in range(12):
        with subprocess.Popen(
            [standalone_runner.archive, snippet], env=standalone_runner.host.env, stdout=subprocess.PIPE, text=True
        ) as start:
            time.sleep(number / 3000)
            os.link(builds[1 - number % 2], incoming := standalone_runner.host.work_directory / "incoming")
            incoming.replace(standalone_runner.archive)
            outputs.add(start.communicate()[0])
    assert outputs <= {OUTPUT, "other\n"}


@pytest.mark.parametrize("size", [0, 100_000])
def test_corrupt_python_is_repaired(size, standalone_runner):
    code = f"import ssl\n{CODE}"
    standalone_runner.run(code)
    (python,) = standalone_runner.host.list_pythons()
    os.truncate(*python.glob("bin/*"), size)
    assert standalone_runner.run(code).stdout == OUTPUT
    for pattern in ("lib/*/encodings/utf_8.py", "lib/libz*") if size else ():
        next(python.glob(pattern)).unlink()
        assert standalone_runner.run(code).stdout == OUTPUT
        assert list(python.glob(pattern))
    os.truncate(next(python.glob("lib/libssl*")), size)
    assert standalone_runner.run(code).stdout == OUTPUT


def test_python_running_without_launcher_counts_as_in_use(standalone_runner):
    env_vars = {"WHEELJAR_CACHE": str(standalone_runner.host.directory / "cache")}
    standalone_runner.run(CODE, env=env_vars)
    with subprocess.Popen(
        [*standalone_runner.host.list_pythons()[0].glob("bin/*"), "-c", "input()"], stdin=subprocess.PIPE
    ) as running:
        run_wheeljar("cache", "clean", env=env_vars)
        running.communicate(b"\n")
    assert standalone_runner.host.list_pythons()


def test_script_tolerates_strict_shell_and_unusual_environ(standalone_runner):
    code = "print(os.environ.get('SHELLOPTS'))"
    env_vars = {**standalone_runner.host.env, "SHELLOPTS": "nounset:errexit", "TIME_STYLE": "bad"}
    assert (
        run("bash", "--posix", standalone_runner.archive, standalone_runner.write_snippet(code), env=env_vars).stdout
        == "nounset:errexit\n"
    )
    (home := standalone_runner.host.directory / os.fsdecode(b"\xe9")).mkdir()
    assert standalone_runner.run(CODE, env={"HOME": home}).stdout == OUTPUT
