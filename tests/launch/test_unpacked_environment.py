"""An unpacked environment is a plain virtual environment, which the program may modify."""

import os
import time

import pytest
from support.hosts import ONE_CORE, UNPACKED

PRINT_CALL_TYPES = """
    import builtins, io, posix, signal, socket, sqlite3, ssl, subprocess, tarfile, _imp, _signal, _socket
    from os import listdir
    held = [os.stat]
    {between}
    calls = [open, io.open, listdir, tarfile.bltn_open, os.write, os.fork, _imp.create_dynamic, _signal.signal]
    print({{type(call).__name__ for call in [*calls, sqlite3.connect, sys.stdout.buffer.write, *vars(posix).values()]}} - {{'int', 'str', 'dict', 'list', 'type', 'NoneType', 'ModuleSpec'}})
    print([type(each) for each in (io.FileIO, _socket.socket, sqlite3.Connection)], 'connect' in vars(socket.socket))
    print(type(os.path.exists), ssl.SSLContext.__new__.__code__.co_filename, held[0]('.') == os.stat('.'))
    import pickle; print(pickle.loads(pickle.dumps(held[0])) is os.stat)
"""


def test_wrappers_are_removed_after_barrier_call(runner):
    assert runner.assert_matches_venv(PRINT_CALL_TYPES.format(between="os.system('')"), waits=True)


def test_wrappers_are_removed_after_unpacker_finishes(runner):
    code = """
        import time
        while type(os.stat) is not type(len):
            os.path.exists('.'), time.sleep(0.01)
        print(open('/proc/thread-self/children').read() if os.path.exists('/proc/thread-self/children') else '')
    """

    assert runner.run(code, timeout=60).stdout == "\n"


@pytest.mark.parametrize("setting", ["variable", "*", "Space_Two"])
def test_eager_unpacking_can_be_requested(setting, host, pure_wheels):
    options, env = ((), UNPACKED) if setting == "variable" else (("--unpack", setting), {})
    archive = host.build_script("print(type(open) is type(len))", pure_wheels, *options)

    assert host.run(archive, env=env, **ONE_CORE).stdout == "True\n"
    assert host.is_unpacked()


def test_environment_python_needs_no_archive(runner):
    runner.run("pass", env=UNPACKED)
    runner.archive.unlink()

    assert (
        runner.host.run("-m", "kit", python=runner.host.prefix / "bin" / "python").stdout
        == "__main__ kit.__main__ []\n"
    )


def test_environment_python_completes_unpacking(runner):
    runner.run("pass", **ONE_CORE)
    code = "import kit; print(open(kit.DIRECTORY + '/types.pyi').read())"

    assert runner.host.run("-c", code, python=runner.host.prefix / "bin" / "python").stdout == "VALUE: int\n\n"


@pytest.mark.parametrize("exit_statement", ["pass", "os.kill(os.getpid(), 15)", "os.kill(os.getpid(), 9)"])
def test_edits_and_deletions_persist(exit_statement, runner):
    change = """
        import kit
        pathlib.Path(kit.DIRECTORY, 'value.py').write_text('VALUE = 2\\n')
        pathlib.Path(kit.DIRECTORY, 'plugins/first.py').write_text('')
        os.remove(kit.DIRECTORY + '/data/words.txt')
        open(kit.DIRECTORY + '/types.pyi', 'w').close()
        subprocess.run(['rm', '-r', kit.DIRECTORY + '/many'])
    """
    check_code = """
        import kit.value, kit.plugins.first
        print(kit.value.VALUE, hasattr(kit.plugins.first, 'NAME'), os.path.getsize(kit.DIRECTORY + '/types.pyi'))
        print([os.path.exists(kit.DIRECTORY + name) for name in ('/data/words.txt', '/many')], flush=True)
    """

    outputs = [
        runner.run(f"{code}    {exit_statement}", check=False).stdout
        for code in (change + check_code, check_code, check_code)
    ]

    assert outputs == ["2 False 0\n[False, False]\n"] * 3


def test_file_copied_with_mtime_counts_as_edit(runner):
    code = "import kit; shutil.copy2(kit.DIRECTORY + '/plugins/first.py', kit.DIRECTORY + '/value.py')"

    assert runner.run(f"{code}; import kit.value; print(kit.value.NAME)").stdout == "first\n"


def test_added_module_is_imported_and_shadows_packed_module(runner):
    code = """
        import kit, sysconfig
        os.makedirs(kit.DIRECTORY + '/value', exist_ok=True)
        pathlib.Path(kit.DIRECTORY, 'value/__init__.py').write_text('VALUE = "package"')
        pathlib.Path(sysconfig.get_path('purelib'), 'own.pth').write_text('import sys; sys.own = True')
        import kit.value
        print(kit.value.VALUE, hasattr(sys, 'own'))
    """

    assert [runner.run(code).stdout for _ in range(2)] == ["package False\n", "package True\n"]


def test_native_code_edit_persists(native_runner):
    code = "import kit, fast.core; path = kit.DIRECTORY + '/data/words.txt'; fast.core.append(path); print(open(path).read().split())"

    native_runner.run(code)

    assert native_runner.run(code).stdout == "['alpha', 'beta', 'appended', 'appended']\n"


@pytest.mark.parametrize(
    "check_code",
    [
        "import kit.value; print(kit.value.VALUE)",
        "print(open(kit.DIRECTORY + '/value.py').read()[-2:])",
        "print(22 + os.path.exists(kit.DIRECTORY + '/types.pyi') + ('types.pyi' in os.listdir(kit.DIRECTORY)))",
    ],
)
def test_first_start_sees_changes_by_other_process(check_code, runner):
    with runner.start(f"import kit; print('ready', flush=True); input(); {check_code}", **ONE_CORE) as running:
        running.stdout.readline()
        runner.run(
            "import kit; pathlib.Path(kit.DIRECTORY, 'value.py').write_text('VALUE = 22'); os.remove(kit.DIRECTORY + '/types.pyi')"
        )

        assert running.communicate("\n") == ("22\n", "")


def test_modification_times_are_current(runner):
    before = time.time()

    modified = float(runner.run("import kit; print(os.path.getmtime(kit.DIRECTORY + '/types.pyi'))").stdout)

    assert before - 4 < modified < time.time()


def test_modules_load_from_archive_with_coarse_mtimes(runner):
    """As in a container image, whose layers keep whole seconds."""
    runner.run("pass", env=UNPACKED)
    for path in runner.host.site_packages.rglob("*.py"):
        os.utime(path, (1e9, 1e9))

    assert runner.run("import kit.value; print(kit.value.VALUE)").stdout == "1\n"
    assert not list(runner.host.site_packages.rglob("__pycache__"))


def test_start_inside_environment_unpacks_it(runner):
    runner.run("import kit", **ONE_CORE)

    assert (
        runner.run("print(open('kit/value.py').read())", cwd=runner.host.site_packages, **ONE_CORE).stdout
        == "VALUE = 1\n\n"
    )


def test_outside_symlink_reaches_file_before_unpacking(runner):
    runner.run("pass", **ONE_CORE)
    (runner.host.work_directory / "link").symlink_to(runner.host.site_packages / "kit" / "plugins")

    assert runner.run("print(open('link/../value.py').read())", **ONE_CORE).stdout == "VALUE = 1\n\n"
    assert not runner.host.is_unpacked()


def test_prefix_path_is_short(runner):
    """Some libraries take no path of more than 160 characters."""
    prefix = runner.run("print(end=sys.prefix)").stdout

    assert len(prefix) - len(str(runner.host.home)) <= 48
