"""Paths derived from ``__file__`` work as in a virtual environment."""

from textwrap import dedent

import pytest
from support import sample_wheels
from support.factories import make_wheel
from support.hosts import ONE_CORE
from support.namespaces import create_mount_wrapper, get_read_only_mounts

READS = {
    "open": "print(open(f'{top}/data/words.txt').read())",
    "bytes": "print(open(os.fsencode(f'{top}/value.py'), 'rb').read())",
    "keyword": "print(os.stat(path=f'{top}/types.pyi').st_size, open(mode='r', file=f'{top}/value.py').read())",
    "relative": "print(open(os.path.relpath(f'{top}/value.py')).read())",
    "dots": "print(open(f'{top}/data/deep/../../plugins/./../value.py').read())",
    "descriptor": "print(os.read(os.open(f'{top}/value.py', os.O_RDONLY), 99))",
    "pathlib": "print(pathlib.Path(top, 'data/deep/er/naïve name.json').resolve(strict=True).read_text())",
    "checks": """
        for path in ('value.py', 'data/deep', 'missing', 'value.py/below', 'value.py/', 'data/', 'missing/../value.py'):
            print([check(f'{top}/{path}') for check in (os.path.exists, os.path.isfile, os.path.isdir, os.path.lexists)])
    """,
    "missing": """
        for path in ('missing.txt', 'data', 'value.py/below'):
            try:
                open(f'{top}/{path}')
            except OSError as error:
                print(type(error), error.errno, os.path.relpath(error.filename, top))
    """,
    "listdir": "print(sorted(set(os.listdir(top)) - {'__pycache__'}))",
    "scandir": "print(sorted((entry.name, entry.is_dir() or entry.stat().st_size) for entry in os.scandir(f'{top}/data')))",
    "walk": "print(sorted(name for _, _, names in os.walk(top) for name in names if not name.endswith('.pyc')))",
    "glob": """
        import glob
        print(sorted(map(os.path.basename, glob.glob(f'{top}/**/*.py', recursive=True))))
        print(sorted(path.name for path in pathlib.Path(top).glob('*/*/*/*.json')))
    """,
    "copy": """
        import tempfile
        with tempfile.TemporaryDirectory() as directory:
            shutil.copytree(f'{top}/data', f'{directory}/data')
            print(sorted(path.name for path in pathlib.Path(directory).rglob('*')))
            print(oct(os.stat(shutil.copy2(f'{top}/tool.sh', directory)).st_mode))
    """,
    "archives": """
        import io, tarfile, tokenize
        with tarfile.open(fileobj=io.BytesIO(), mode='w') as tar:
            tar.add(f'{top}/data', 'data')
            print(tar.getnames(), tokenize.open(f'{top}/latin.py').read())
    """,
    "mmap": "import mmap; print(mmap.mmap(os.open(f'{top}/value.py', 0), 0, access=mmap.ACCESS_READ)[:])",
    "modes": "print([oct(os.stat(f'{top}/{name}').st_mode) for name in ('tool.sh', 'value.py', 'data')])",
    "raw file subclass": """
        import abc, io
        class Raw(io.FileIO, metaclass=abc.ABCMeta):
            pass
        print(Raw(f'{top}/value.py').read(), io.FileIO(f'{top}/types.pyi').read())
        print(isinstance(open(os.devnull, 'rb', 0), io.FileIO), issubclass(Raw, io.FileIO), isinstance(sys.stdin, Raw))
        print(issubclass(io.FileIO, io.RawIOBase), io.FileIO, type(io.FileIO(os.devnull)) == io.FileIO)
    """,
    "resources": """
        import importlib.resources, pkgutil
        files = importlib.resources.files('kit')
        print(sorted(path.name for path in (files / 'data').iterdir()), pkgutil.get_data('kit', 'data/words.txt'))
    """,
    "modules that have barrier calls": """
        import ssl, ctypes, socket, sqlite3, subprocess
        with socket.socket() as unused:
            unused.bind(('127.0.0.1', 0))
        print(type(socket.socket), sqlite3.Row, ctypes.sizeof(ctypes.c_char))
    """,
    "prefix": "print(open(os.path.join(sys.prefix, 'share/kit/shared.txt')).read())",
    "openssl": """
        import ssl
        try:
            ssl.create_default_context(cafile=f'{top}/data/trust.pem')
        except OSError as error:
            print(type(error).__name__)
    """,
}
BARRIER_CALLS = {
    "chdir": "os.chdir(f'{top}/data'); print(open('../value.py').read())",
    "directory descriptor": "print(os.stat('plugins/first.py', dir_fd=os.open(top, os.O_RDONLY)).st_size)",
    "symlink": "os.symlink(top, 'link'); print(open('link/plugins/first.py').read()); os.remove('link')",
    "child's argument": "print(subprocess.check_output(['cat', f'{top}/value.py']))",
    "child's option": "print(subprocess.check_output(['dd', f'if={top}/value.py', 'status=none']))",
    "child's directory": "print(subprocess.check_output(['cat', 'value.py'], cwd=top))",
    "child's variable": "print(subprocess.check_output('cat $TOP/value.py', shell=True, env={'TOP': top}))",
    "inherited variable": "os.environ['TOP'] = top; os.system('cat $TOP/value.py')",
    "child's input": "print(subprocess.run(['xargs', 'cat'], input=f'{top}/value.py', text=True).returncode)",
    "posix_spawn": "os.waitpid(os.posix_spawnp('cat', ['cat', f'{top}/value.py'], os.environ), 0)",
    "exec": "os.execlp('cat', 'cat', f'{top}/value.py')",
    "bundled program": "print(subprocess.check_output([f'{top}/tool.sh']))",
    "printed": "print(top, file=sys.stderr, flush=True); print(1)",
    "printed at exit": "sys.stderr.reconfigure(write_through=False); sys.stderr.write(top); print(1)",
    "file for writing": "open(os.devnull, 'w').close(); print(1)",
    "new directory": "os.mkdir('made'); os.rmdir('made'); print(1)",
    "fork": "os.waitpid(os.fork() or os._exit(0), 0); print(1)",
    "datagram": """
        import socket
        with socket.socket(type=socket.SOCK_DGRAM) as own:
            own.bind(('127.0.0.1', 0))
            print(own.sendto(b'hello', own.getsockname()))
    """,
    "bare socket": "import socket, _socket; _socket.socket().close(); print(1)",
    "database": "import sqlite3; sqlite3.Connection(':memory:').close(); print(1)",
    "class from a namespace": "import io; print(vars(io)['FileIO'](f'{top}/value.py').read(), 'FileIO' in dir(io))",
    "mocked class": """
        import io
        from unittest import mock
        with mock.patch('io.FileIO', wraps=io.FileIO) as spy:
            print(io.FileIO(f'{top}/value.py').read(), spy.call_count)
        print(io.FileIO)
    """,
    "class with a metaclass": """
        import sqlite3
        class Own(sqlite3.Connection, metaclass=type('Singleton', (type,), {})):
            pass
        print(Own(':memory:').total_changes)
    """,
    "finder ahead of the launcher's": """
        import importlib.machinery
        sys.meta_path.insert(0, importlib.machinery.PathFinder)
        import ssl
        print(1)
    """,
    "C module with paths": "import syslog; print(1)",
    "variable": "os.environ['TZDIR'] = top; print(1)",
    "translations": "import locale; locale.bindtextdomain('kit', top); print(1)",
    "the C library": "import ctypes; print(ctypes.CDLL(None).access(f'{top}/value.py'.encode(), os.R_OK))",
}


def prepend_package_path(code):
    return "from kit import DIRECTORY as top\n" + dedent(code)


@pytest.mark.parametrize("case", READS)
def test_python_read_does_not_wait(case, runner):
    assert runner.assert_matches_venv(
        prepend_package_path(READS[case]), waits=case in ("copy", "openssl", "raw file subclass")
    )


INTROSPECTION = {
    "logged import error": """
        import logging
        try:
            import kit.valeu
        except ImportError:
            logging.basicConfig(stream=sys.stdout), logging.exception("optional")
        try:
            import absent_accelerator
        except ImportError:
            logging.exception("optional")
    """,
    "suggestions": """
        import kit.faulty, traceback
        for action in (lambda: kit.valeu, lambda: kit.value, lambda: kit.faulty.fial, kit.faulty.fail):
            try:
                action()
            except Exception:
                print(traceback.format_exc().replace(top, ''))
    """,
    "uncaught exception": "import kit.faulty; print('failing'); kit.faulty.fail()",
    "metadata": """
        from importlib import metadata
        print(metadata.packages_distributions().get('kit'), metadata.version('kit'), metadata.metadata('kit')['Name'])
        print([file.read_text() for file in metadata.files('kit') if file.name == 'words.txt'])
    """,
    "modules": """
        import inspect, pkgutil, pyclbr, pydoc, runpy, kit.cli, kit.plugins
        print([module.name for module in pkgutil.walk_packages(kit.plugins.__path__, 'kit.plugins.')])
        print(inspect.getsource(kit.cli), pydoc.synopsis(f'{top}/faulty.py'), list(pyclbr.readmodule_ex('kit.cli')))
        print(runpy.run_path(f'{top}/value.py')['VALUE'])
    """,
    "permissions": """
        for name in ('tool.sh', 'value.py', 'data', 'missing'):
            print([os.access(f'{top}/{name}', mode) for mode in (os.F_OK, os.R_OK, os.X_OK)], os.path.islink(f'{top}/{name}'))
        print(os.path.samefile(top, f'{top}/data/..'), os.path.samefile(top, f'{top}/data'), os.listdir(os.fsencode(f'{top}/include')))
    """,
}
#: These write, or need a descriptor or the directories above the environment.
REQUIRES_DISK = {"copy", "descriptor", "mmap", "openssl", "pathlib", "raw file subclass", "checks"}
DISKLESS_READS = {name: code for name, code in READS.items() if name not in REQUIRES_DISK} | INTROSPECTION


@pytest.mark.parametrize("case", DISKLESS_READS)
def test_read_on_read_only_host_matches_venv(case, runner):
    code = prepend_package_path(DISKLESS_READS[case])
    expected = runner.reference_venv.run(
        runner.script, runner.write_snippet(code), cwd=runner.host.work_directory, check=False
    )
    python = create_mount_wrapper(
        runner.host, *get_read_only_mounts("/tmp", "/var/tmp", runner.host.directory, "/dev/shm")
    )

    actual = runner.run(code, python=python, check=False)

    assert expected.stdout
    assert (actual.returncode, actual.stdout) == (expected.returncode, expected.stdout), actual.stderr
    assert actual.stderr.splitlines()[-1:] == expected.stderr.splitlines()[-1:]
    assert not runner.host.list_written_files()


def test_startup_files_on_read_only_host_match_venv(host, tmp_path):
    files = {
        "hooks.py": "calls = []\ndef start(): calls.append('start')",
        "both.start": "hooks:start",
        "both.pth": "import hooks; hooks.calls.append('superseded')",
        "failing.pth": "import absent_module",
        "last.pth": "import hooks; hooks.calls.append('pth')",
    }
    archive = host.build_script(
        "import hooks; print(*dict.fromkeys(hooks.calls))", [make_wheel(tmp_path, "hooks", files)]
    )
    expected = host.create_reference_venv(archive).run(host.directory / "source" / "app.py").stdout

    assert (
        host.run(
            archive, python=create_mount_wrapper(host, *get_read_only_mounts("/tmp", "/var/tmp", "/dev/shm"))
        ).stdout
        == expected
    )


@pytest.mark.parametrize("case", BARRIER_CALLS)
def test_barrier_call_waits_for_every_file(case, runner):
    assert runner.assert_matches_venv(prepend_package_path(BARRIER_CALLS[case]), waits=True)


@pytest.mark.parametrize(
    ("code", "filler"),
    [
        pytest.param("[print(letter, file=sys.stderr, flush=True) for letter in top]", "\n", id="printed in pieces"),
        pytest.param("os.write(2, top.encode('utf-16-le'))", "\0", id="written to a descriptor"),
    ],
)
def test_obfuscated_path_output_waits_for_every_file(code, filler, runner):
    for start, start_options in runner.host.iterate_starts():
        written = runner.run(prepend_package_path(code), **start_options).stderr
        assert written.replace(filler, "") == str(runner.host.site_packages / "kit"), start
        assert not start_options or runner.host.is_unpacked()


def test_import_writes_no_python_file(runner):
    runner.run("import kit.value, kit.plugins.second, single, space.deep.a", **ONE_CORE)

    assert not list(runner.host.site_packages.rglob("*.py"))


def test_libraries_load_from_unimported_wheels(native_runner):
    code = "import fast.core; print(fast.core.answer(), 'middle' in sys.modules, 'bottom' in sys.modules)"

    assert native_runner.assert_matches_venv(code, waits=True) == "42 False False\n"


@pytest.mark.parametrize("order", ["kit, fast.core", "fast.core, kit"])
def test_native_code_opens_data_by_path(order, native_runner):
    code = f"import {order}; print([fast.core.first_line(kit.DIRECTORY + name) for name in ('/data/words.txt', '/tests/sample.txt')])"

    assert native_runner.assert_matches_venv(code, waits=True) == "['alpha\\n', 'a sample\\n']\n"


def test_native_code_opens_compressed_data(native_runner):
    code = "import kit, fast.core; print(fast.core.first_line(kit.DIRECTORY + '/tests/rows.json.gz'), end='')"

    assert native_runner.assert_matches_venv(code, waits=True) == "rows\n"


def test_native_code_opens_data_under_prefix(native_runner):
    assert native_runner.assert_matches_venv(
        "import fast.core; print(fast.core.first_line(sys.prefix + '/share/kit/shared.txt'))"
    )


def test_native_code_opens_file_of_unimported_wheel(host, tmp_path, pure_wheels):
    code = "import sysconfig, fast.core; print(fast.core.first_line(sysconfig.get_path('purelib') + '/kit/value.py'))"

    assert (
        host.assert_matches_venv(code, [*pure_wheels, *sample_wheels.make_native_wheels(tmp_path, host.python)])
        == "VALUE = 1\n\n"
    )


def test_ctypes_loads_library_located_by_metadata(native_runner):
    code = """
        import ctypes, importlib.metadata
        print(ctypes.CDLL(str(importlib.metadata.distribution('middle').locate_file('middle/libmiddle.so'))).middle())
    """

    assert native_runner.assert_matches_venv(code, waits=True) == "42\n"


def test_bundled_binary_runs(native_runner):
    assert (
        native_runner.assert_matches_venv("import fast; subprocess.run([fast.__path__[0] + '/program'])")
        == "program ran\n"
    )


def test_compiler_finds_headers_named_only_in_file(runner):
    code = """
        import kit
        pathlib.Path('flags').write_text(f'-I{kit.DIRECTORY}/include')
        print(subprocess.check_output('echo KIT | cc -E -P -include kit.h @flags -', shell=True))
    """

    assert runner.assert_matches_venv(code) == "b'7\\n'\n"


def test_sqlite_database_persists_beside_package(runner):
    code = """
        import kit, sqlite3
        with sqlite3.connect(f'{kit.DIRECTORY}/data/deep/runs.db') as database:
            database.execute('create table if not exists runs (n)')
            database.execute('insert into runs values (1)')
            print(*database.execute('select count(*) from runs').fetchone())
    """

    assert [runner.run(code).stdout for _ in range(2)] == ["1\n", "2\n"]


def test_wrapped_functions_behave_like_originals(runner):
    assert runner.assert_matches_venv("""
        import copy, functools, inspect, io, pickle, traceback
        for function in (open, os.stat, os.listdir, os.system, io.open_code):
            print(function, function.__name__, function.__module__, function.__doc__[:20], inspect.isbuiltin(function))
            print(pickle.loads(pickle.dumps(function)) is function is copy.deepcopy(function))
            print(vars(functools.wraps(function)(lambda: None)).keys())
        class Name(str):
            exists = os.path.exists
        print(Name('/').exists())
        print(inspect.signature(open), os.stat in os.supports_dir_fd, os.rename in os.supports_dir_fd)
        for arguments in ([], [None], ['a\\0b'], ['missing']):
            try:
                os.stat(*arguments)
            except Exception as error:
                print(repr(error), sys.version_info < (3, 11) or len(traceback.extract_tb(error.__traceback__)))
    """)
