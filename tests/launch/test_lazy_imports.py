"""Lazy imports (PEP 810) do not bypass the barrier of a first start."""

import pytest
from support.pythons import VERSION_UNDER_TEST

pytestmark = pytest.mark.skipif(VERSION_UNDER_TEST < "3.15", reason="lazy imports are new in Python 3.15")

#: The module and the name to import, and a use of it that is a barrier call.
BARRIER_CALLS = [
    ("io", "FileIO", "FileIO(path).read()"),
    ("_io", "FileIO", "FileIO(path).read()"),
    ("socket", "SocketType", "SocketType().close()"),
    ("_socket", "socket", "socket().close()"),
    ("sqlite3", "Connection", "Connection(':memory:').close()"),
    ("sqlite3.dbapi2", "Connection", "Connection(':memory:').close()"),
    ("_sqlite3", "Connection", "Connection(':memory:').close()"),
    ("sqlite3", "connect", "connect(':memory:').close()"),
    ("_ssl", "_SSLContext", "_SSLContext(16).protocol"),
    ("ssl", "SSLContext", "SSLContext(16).protocol"),
    ("ctypes", "CDLL", "CDLL(None).access(path.encode(), 0)"),
    ("_ctypes", "dlopen", "bool(dlopen(None))"),
    ("os", "system", "system(f'cat {path}')"),
]
#: A lazy import reads a loaded module's namespace directly.
LOAD_MODULES = "for name in ('ctypes', 'socket', 'sqlite3', 'ssl'): importlib.import_module(name)"
GET_PATH = "import kit; path = kit.DIRECTORY + '/value.py'"


@pytest.mark.parametrize(("module", "name", "call"), BARRIER_CALLS)
def test_lazy_from_import_waits_for_unpacking(module, name, call, runner):
    code = f"{LOAD_MODULES}\n{GET_PATH}\nlazy from {module} import {name}\nprint({call})"

    assert runner.assert_matches_venv(code, waits=True)


@pytest.mark.parametrize(("module", "name", "call"), BARRIER_CALLS)
def test_global_lazy_mode_waits_for_unpacking(module, name, call, runner):
    code = f"{GET_PATH}\nfrom {module} import {name}\nprint({call})"

    assert runner.assert_matches_venv(code, "-Xlazy_imports=all", waits=True)


def test_lazy_modules_list_waits_for_unpacking(runner):
    code = f"__lazy_modules__ = ['io']\nfrom io import FileIO\n{GET_PATH}\nprint(FileIO(path).read())"

    assert runner.assert_matches_venv(code, waits=True) == "b'VALUE = 1\\n'\n"


def test_unused_lazy_import_does_not_wait(runner):
    code = f"lazy from io import FileIO\nlazy from os import stat\n{GET_PATH}\nprint(stat(path).st_size)"

    assert runner.assert_matches_venv(code, waits=False) == "10\n"


def test_global_lazy_mode_runs_startup_files_native_code_and_children(native_runner):
    code = """
        import fast.core, added_by_pth
        print(fast.core.answer(), added_by_pth.ADDED, sys.hooked, sys.started, sys.customized, flush=True)
        subprocess.run(['kit'])
    """

    assert (
        native_runner.assert_matches_venv(code, env={"PYTHON_LAZY_IMPORTS": "all"})
        == "42 True True True True\nkit says\n"
    )
