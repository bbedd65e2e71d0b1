"""Many processes and threads on one installation, and many builds on one cache."""

import contextlib
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from support.factories import make_script
from support.processes import build_archive

USE_PACKAGES = """
    import fast.core, kit.plugins.first, space.two
    print(fast.core.answer(), fast.core.first_line(kit.DIRECTORY + '/data/words.txt'), open(kit.DIRECTORY + '/value.py').read())
"""
EXPECTED_OUTPUT = "42 alpha\n VALUE = 1\n\n"


def test_concurrent_first_starts_share_installation(native_runner):
    """They share one unpacking, and some start a child."""
    final_statements = [
        "",
        "",
        "    os.chdir(kit.DIRECTORY)\n",
        "    subprocess.run([sys.executable, '-c', 'import fast.core'], check=True)\n",
    ]
    snippets = [
        native_runner.write_snippet(USE_PACKAGES + statement).rename(native_runner.host.directory / f"{n}.py")
        for n, statement in enumerate(final_statements)
    ]
    barrier_read_fd, barrier_write_fd = os.pipe()
    command = ["sh", "-c", 'read _; exec "$@"', "sh", native_runner.host.python, native_runner.archive]
    pipes = {"stdin": barrier_read_fd, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [
        subprocess.Popen([*command, snippets[n % 4]], env=native_runner.host.env, text=True, **pipes) for n in range(64)
    ]
    os.close(barrier_write_fd)
    os.close(barrier_read_fd)

    assert {(process.communicate()[0], process.returncode) for process in processes} == {(EXPECTED_OUTPUT, 0)}
    assert not list(native_runner.host.data_directory.rglob(".staging-*"))


def test_threads_and_forks_read_same_files(native_runner):
    code = """
        import threading, warnings
        from concurrent.futures import ThreadPoolExecutor
        warnings.simplefilter('ignore')  # Forking beside threads is the point.
        import kit
        names = ['value.py', 'types.pyi', 'data/words.txt', 'include/kit.h', *(f'many/{n}.txt' for n in range(20))]
        gate = threading.Barrier(9)

        def read():
            return [open(f'{kit.DIRECTORY}/{name}').read() for name in names]

        def work(number):
            gate.wait()
            import fast.core
            return fast.core.answer(), fast.core.first_line(kit.DIRECTORY + '/tests/sample.txt'), str(read())

        with ThreadPoolExecutor(8) as pool:
            results = pool.map(work, range(8))
            gate.wait()
            for _ in range(8):
                if os.fork() == 0:
                    os._exit(len(''.join(read())))
            print(set(results), {os.wait()[1] >> 8 for _ in range(8)})
    """

    assert native_runner.assert_matches_venv(code).startswith("{(42, 'a sample\\n', ")


def test_concurrent_builds_share_cache(host, pure_wheels, tmp_path):
    script = make_script(tmp_path / "app.py", "import kit.value; print(kit.value.VALUE)", pure_wheels)
    outputs = [tmp_path / "out" / f"{number % 3}.pyz" for number in range(6)]

    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda output: build_archive(script, output, env={"WHEELJAR_CACHE": tmp_path / "cache"}),
                outputs,
            )
        )

    assert len({output.read_bytes() for output in outputs}) == 1
    assert sorted(os.listdir(tmp_path / "out")) == ["0.pyz", "1.pyz", "2.pyz"]
    assert host.run(outputs[0]).stdout == "1\n"


def test_first_starts_survive_killed_unpackers(native_runner):
    rng = random.Random(0)
    for _ in range(10):
        native_runner.host.uninstall()
        processes = [
            native_runner.host.start(native_runner.archive, path)
            for path in [native_runner.write_snippet(USE_PACKAGES)] * 4
        ]
        while any(process.poll() is None for process in processes):
            time.sleep(rng.uniform(0, 0.002))
            process = rng.choice(processes)
            if process.poll() is not None:
                continue
            with contextlib.suppress(psutil.Error):
                for unpacker in psutil.Process(process.pid).children():
                    unpacker.kill()

        assert {process.communicate() for process in processes} == {(EXPECTED_OUTPUT, "")}
