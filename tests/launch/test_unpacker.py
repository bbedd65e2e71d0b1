"""The unpacker runs concurrently with the program, which cannot detect it."""

import contextlib
import os
import random
import re
import signal
import zlib

import psutil
import pytest
from support.factories import make_wheel
from support.hosts import IS_CONTAINER, ONE_CORE
from support.namespaces import create_pid_1_wrapper
from support.prerequisites import skip_or_fail
from support.processes import wait_until
from support.snippet_runner import make_snippet_runner

COUNT = "import heavy; print(sum(len(open(f'{heavy.__path__[0]}/{n % 50}/{n}.txt').read()) for n in range(2000)))"
LARGE = random.Random(0).randbytes(1 << 18).ljust(16 << 20, b"\0")
TOTAL = f"{sum(len(str(number)) for number in range(2000))}\n"


@pytest.fixture(scope="module")
def shared_large_runner(bare_python, tmp_path_factory):
    """A ``SnippetRunner`` with enough files to keep an unpacker busy."""
    if len(os.sched_getaffinity(0)) < 2:
        skip_or_fail("there is no spare core")
    directory = tmp_path_factory.mktemp("heavy")
    files = {f"heavy/{number % 50}/{number}.txt": str(number) for number in range(2000)}
    files |= {"heavy/__init__.py": "", **{f"heavy/{number}.bin": LARGE for number in range(3)}}
    return make_snippet_runner(bare_python, directory, [make_wheel(directory, "heavy", files)])


@pytest.fixture
def large_runner(shared_large_runner, host):
    return shared_large_runner.copy_to(host)


DETECTION_CASES = {
    "wait": """
        try:
            os.wait()
        except ChildProcessError:
            print('no child')
    """,
    "waitpid": "print(os.waitpid(child := os.fork() or os._exit(0), 0)[0] == child, os.getpid() != child)",
    "handler": """
        import signal, time
        heard = []
        signal.signal(signal.SIGCHLD, lambda *_: heard.append(1))
        open(os.devnull, 'w').close(), time.sleep(0.1)
        print(heard)
    """,
    "pending": """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        open(os.devnull, 'w').close()
        print(signal.sigpending())
    """,
    "threads": "print(len(os.listdir('/proc/self/task')))",
    "descriptors closed": f"os.closerange(3, 99); mine = [open(os.devnull) for _ in range(9)]; os.system(''); {COUNT}",
}


@pytest.mark.parametrize("is_pid_1", [False, True], ids=["", "as PID 1"])
@pytest.mark.parametrize("case", DETECTION_CASES)
def test_unpacker_is_invisible_to_program(case, is_pid_1, large_runner):
    expected = large_runner.reference_venv.run(
        large_runner.script, large_runner.write_snippet(DETECTION_CASES[case])
    ).stdout
    python = create_pid_1_wrapper(large_runner.host) if is_pid_1 else None

    result = large_runner.run(DETECTION_CASES[case], python=python, env={"WHEELJAR_DEBUG": "1"})

    assert result.stdout == expected
    assert "started the unpackers" in result.stderr


def test_blocked_sigchld_disables_unpacker(large_runner):
    code = "import signal; open(os.devnull, 'w').close(); print(signal.sigpending())"

    assert large_runner.run(code, preexec_fn=lambda: signal.pthread_sigmask(0, [signal.SIGCHLD])).stdout == "set()\n"


def get_python_process(program):
    process = psutil.Process(program.pid)
    return process.children()[0] if IS_CONTAINER else process


def suspend_unpacker(program):
    """Wait for a line from ``program``, then suspend its unpacker and return it."""
    program.stdout.readline()
    unpacker = get_python_process(program).children()[0]
    unpacker.suspend()
    return unpacker


@pytest.mark.skipif(IS_CONTAINER, reason="unshare holds them itself")
def test_unpacker_holds_no_program_pipe(large_runner):
    with large_runner.start("print(flush=True); input(); os.close(1); input()") as program:
        wait_until(lambda: list(large_runner.host.data_directory.rglob("*.bin")))
        suspend_unpacker(program)
        program.stdin.write("\n")
        program.stdin.flush()

        assert program.stdout.read() == ""
        program.communicate("\n")


@pytest.mark.parametrize("exit_statement", ["pass", "os._exit(0)", "raise SystemExit(3)"])
def test_program_without_barrier_call_does_not_wait_for_unpacker(exit_statement, large_runner):
    with large_runner.start(f"print(flush=True); input(); {exit_statement}") as program:
        unpacker = suspend_unpacker(program)
        program.communicate("\n", timeout=60)

    assert not unpacker.is_running()
    assert large_runner.run(f"os.system(''); {COUNT}").stdout == TOTAL


def test_unpacker_exits_when_program_is_killed(large_runner):
    with large_runner.start("print(flush=True); input()") as program:
        unpacker = suspend_unpacker(program)
        get_python_process(program).kill()
        program.wait()
        with contextlib.suppress(
            psutil.NoSuchProcess
        ):  # The kernel kills a PID namespace's processes when PID 1 exits.
            unpacker.resume()

    wait_until(lambda: not unpacker.is_running() or unpacker.status() == psutil.STATUS_ZOMBIE)
    assert not large_runner.host.is_unpacked()


def test_dead_unpacker_job_is_redone(large_runner):
    check = "print([os.path.getsize(f'{heavy.__path__[0]}/{n}.bin') >> 20 for n in range(3)])"
    with large_runner.start(f"print(flush=True); input(); os.system(''); {COUNT}; {check}") as program:
        wait_until(lambda: list(large_runner.host.data_directory.rglob("*.bin")))
        suspend_unpacker(program).kill()

        assert program.communicate("\n") == (f"{TOTAL}[16, 16, 16]\n", "")


def test_reads_during_unpacking_return_complete_files(large_runner):
    check = "print([len(open(f'{heavy.__path__[0]}/{n}.bin', 'rb').read()) >> 20 for n in range(3)])"

    assert large_runner.run(f"import heavy; {check}; {COUNT}").stdout == f"[16, 16, 16]\n{TOTAL}"


def test_short_starts_complete_unpacking_cumulatively(large_runner):
    wait_until(lambda: large_runner.run("import time; time.sleep(0.1)") and large_runner.host.is_unpacked())

    assert large_runner.run(COUNT).stdout == TOTAL


def test_signal_handler_can_join_thread_in_barrier_call(large_runner):
    code = f"""
        import signal, threading
        stop = threading.Event()
        worker = threading.Thread(target=lambda: stop.wait() and open(os.devnull, 'w').close())
        worker.start()
        signal.signal(signal.SIGALRM, lambda *_: (stop.set(), worker.join()))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        os.system('')
        worker.join()
        {COUNT}
    """

    assert large_runner.run(code, timeout=60, **ONE_CORE).stdout == TOTAL


def test_progress_for_other_job_list_is_ignored(large_runner):
    large_runner.run("pass", **ONE_CORE)
    assert not large_runner.host.is_unpacked()
    (large_runner.host.prefix / ".wheeljar" / "jobs").write_bytes(b"\1" * 400)

    large_runner.run("os.system('')")

    assert len(list(large_runner.host.site_packages.glob("heavy/*/*.txt"))) == 2000


def test_unpacker_writes_huge_file_completely(large_runner):
    digest = "import heavy, zlib; print(zlib.crc32(open(heavy.__path__[0] + '/0.bin', 'rb').read()))"
    with large_runner.start(f"print(flush=True); input(); {digest}") as program:
        program.stdout.readline()
        wait_until(large_runner.host.is_unpacked)

        assert program.communicate("\n") == (f"{zlib.crc32(LARGE)}\n", "")


def test_unpacker_leaves_corrupt_file_for_program_to_report(large_runner):
    data = bytearray(large_runner.archive.read_bytes())
    start = re.search(rb"PK\x03\x04.{26}heavy/0\.bin", data, re.DOTALL).end()
    data[start : start + 8] = b"\xff" * 8
    large_runner.archive.write_bytes(data)
    with large_runner.start("print(flush=True); input(); os.system('')") as program:
        program.stdout.readline()
        (unpacker,) = get_python_process(program).children()
        wait_until(lambda: unpacker.status() == psutil.STATUS_ZOMBIE)

        assert "heavy/0.bin" in program.communicate("\n")[1]
    assert not (large_runner.host.site_packages / "heavy" / "0.bin").exists()
