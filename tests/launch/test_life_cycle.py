"""The launcher does not change arguments, streams, signals, the exit status or garbage collection."""

import os
import signal

import pytest
from support.factories import make_wheel
from support.hosts import IS_CONTAINER
from support.processes import run


def test_arguments_and_streams_pass_through(runner):
    code = "print(sys.argv[2:], sys.stdin.read()); print('aside', file=sys.stderr)"

    result = runner.host.run(runner.archive, runner.write_snippet(code), "--help", "", "-m", "é x", input="piped")

    assert (result.stdout, result.stderr) == ("['--help', '', '-m', 'é x'] piped\n", "aside\n")


def test_archive_is_executable(runner):
    env = {**runner.host.env, "PATH": runner.host.python.parent}

    assert run(runner.archive, runner.write_snippet("print('ran')"), env=env).stdout == "ran\n"


@pytest.mark.parametrize(
    "exit_statement",
    [
        "sys.exit(7)",
        "sys.exit('why')",
        "raise KeyboardInterrupt",
        "import kit.faulty; kit.faulty.fail()",
        "open('missing')",
    ],
)
def test_exit_status_and_traceback_match_venv(exit_statement, runner):
    def get_status_and_stderr(result):
        lines = [
            line.rpartition("/")[2]
            for line in result.stderr.splitlines()
            if "<frozen _wheeljar.interception.patcher>" not in line
        ]
        return result.returncode, lines

    expected = runner.reference_venv.run(runner.script, runner.write_snippet(exit_statement), check=False)

    assert expected.returncode
    assert get_status_and_stderr(runner.run(exit_statement, check=False)) == get_status_and_stderr(expected)


@pytest.mark.skipif(IS_CONTAINER, reason="PID 1 ignores a signal that it has no handler for")
def test_signal_reaches_program(runner):
    with runner.start("import kit, signal; print(os.getpid(), flush=True); signal.pause()") as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()

    assert process.returncode == -signal.SIGTERM


def test_imports_work_after_closing_all_descriptors(native_runner):
    assert native_runner.assert_matches_venv("""
        import kit
        os.closerange(3, 4096)
        mine = [open(os.devnull, 'rb') for _ in range(8)]
        import kit.value, fast.core, space.two
        print(kit.value.VALUE, fast.core.answer(), open(kit.DIRECTORY + '/types.pyi').read(), [file.read() for file in mine])
    """)


def test_closed_standard_stream_stays_closed(runner):
    code = "import kit.value; print(sys.stdin, os.open(os.devnull, 0))"

    assert runner.assert_matches_venv(code, preexec_fn=lambda: os.close(0)) == "None 0\n"


def test_finalizers_run_and_unclosed_files_are_flushed(runner):
    output = runner.assert_matches_venv("""
        import atexit, kit.value, weakref
        class Noisy:
            def __del__(self, write=os.write, stat=os.stat, directory=kit.DIRECTORY):
                write(1, b'done %d\\n' % stat(directory + '/types.pyi').st_size)
        noisy = kit.value.noisy = Noisy()
        noisy.cycle = noisy
        forgotten = kit.value.forgotten = open(os.dup(1), 'w')
        forgotten.write('done 11\\n')
        if 't' in sys.abiflags:  # The free-threaded collector may finalize the raw file before its buffer.
            atexit.register(forgotten.flush)
        atexit.register(lambda: os.write(1, importlib.import_module('kit.plugins.first').NAME.encode() + b'\\n'))
    """)

    assert output.splitlines() == ["first", "done 11", "done 11"]  # The last two come in any order.


def test_gc_settings_match_venv(host, tmp_path):
    files = {
        "reads.py": "import gc\nprint(gc.get_threshold(), gc.isenabled())",
        "scales.py": "import gc\ngc.set_threshold(*(2 * number for number in gc.get_threshold()))",
        "sets.py": "from gc import set_threshold\nset_threshold(123)",
    }
    code = """
        import gc
        for name in ("reads", "scales", "sets"):
            __import__(name)
            print(gc.get_threshold(), gc.get_freeze_count(), gc.callbacks)
    """

    assert host.assert_matches_venv(code, [make_wheel(tmp_path, "tuner", files)])


def test_launcher_leaves_no_thread_running(native_runner):
    assert native_runner.assert_matches_venv("import fast.core; print(len(os.listdir('/proc/self/task')))") == "1\n"


GARBAGE = """
    import os
    class Batch:
        alive = most_alive = 0
        def __init__(self):
            self.rows, self.owner, self.file = [[n] for n in range(1000)], self, open(os.devnull, "rb", 0)
            Batch.alive += 1
            Batch.most_alive = max(Batch.most_alive, Batch.alive)
        def __del__(self):
            Batch.alive -= 1
"""


@pytest.mark.parametrize("work", ["one import", "many imports"])
def test_garbage_is_collected_as_promptly_as_in_venv(work, host, tmp_path):
    files = {"garbage.py": GARBAGE, "long.py": "from garbage import Batch\nfor _ in range(1500):\n    batch = Batch()"}
    files |= {f"step{number}.py": "from garbage import Batch\nbatch = Batch()\ndel batch" for number in range(600)}
    modules = "['long']" if work == "one import" else "[f'step{number}' for number in range(600)]"
    code = f"import garbage\nfor name in {modules}:\n    __import__(name)\nprint(garbage.Batch.most_alive)"
    archive = host.build_script(code, [make_wheel(tmp_path, "garbage", files)])

    expected = int(host.create_reference_venv(archive).run(host.directory / "source" / "app.py").stdout)

    assert int(host.run(archive).stdout) <= 2 * expected


def test_exit_finalizers_can_write_files(host, tmp_path):
    large = {f"saver/{number}.bin": bytes(1 << 20) for number in range(2)}
    late = """
        import os
        class Late:
            def __del__(self, mkdir=os.mkdir, rmdir=os.rmdir, write=os.write):
                mkdir(b"made"), rmdir(b"made"), write(1, b"done\\n")
        def leave_late_finalizer():
            os.late = Late()
    """
    code = """
        import os, saver
        class Early:
            def __del__(self, open=open, path=saver.__path__[0] + "/state.txt", write=os.write):
                with open(path, "w") as file:
                    file.write("x"), write(1, b"done\\n")
        early = Early()
        saver.leave_late_finalizer()
    """

    assert (
        host.assert_matches_venv(code, [make_wheel(tmp_path, "saver", {"saver/__init__.py": late, **large})])
        == "done\n" * 2
    )
