"""The environment's Python sees the same packages, and every other program inherits nothing."""

import pytest
from support.factories import make_wheel
from support.processes import SYSTEM_PATH
from support.pythons import VERSION_UNDER_TEST

CHILDREN = {
    "-c": "subprocess.run([sys.executable, '-c', 'import kit.value; print(kit.value.VALUE)'], env={})",
    "-m": "subprocess.run([sys.executable, '-m', 'kit', 'one'])",
    "-I": "subprocess.run([sys.executable, '-I', '-m', 'kit'], cwd='/')",
    "a module by path": "import kit; subprocess.run([sys.executable, kit.DIRECTORY + '/cli.py']); print('ran')",
    "prefix": "print(subprocess.check_output([sys.executable, '-c', 'import sys; print(sys.prefix)'], text=True) == sys.prefix + '\\n')",
    "grandchild": """
        inner = 'import subprocess, sys; subprocess.run([sys.executable, "-m", "kit"])'
        subprocess.run([sys.executable, '-c', inner])
    """,
    "script by name": "subprocess.run(['kit', 'hello']); subprocess.run(['kit-legacy']); subprocess.run(['kit-shell'])",
    "script from a shell": "os.system('kit hello | cat')",
    "script found by which": "subprocess.run([shutil.which('kit'), '--help'])",
    "script given to Python": "subprocess.run([sys.executable, shutil.which('kit'), 'hello'])",
    "script that starts python by name": "subprocess.run(['kit-wrapper'])",
    "script by path": "subprocess.run([os.path.join(os.path.dirname(sys.executable), 'kit'), 'hello'])",
    "asyncio": """
        import asyncio
        async def main():
            await (await asyncio.create_subprocess_exec(sys.executable, '-m', 'kit')).wait()
        asyncio.run(main())
    """,
    "exec": "os.execv(sys.executable, [sys.executable, '-m', 'kit', 'replaced'])",
}


@pytest.mark.parametrize("child", CHILDREN)
def test_child_sees_same_packages(child, runner):
    assert runner.assert_matches_venv(CHILDREN[child], waits=True)


def test_child_without_site_finds_files(runner):
    code = """
        import kit
        subprocess.run([sys.executable, '-S', '-m', 'kit'], env={'PYTHONPATH': os.path.dirname(kit.DIRECTORY)})
    """

    assert runner.assert_matches_venv(code, waits=True)


def test_workers_run_with_every_start_method(host, pure_wheels):
    code = """
        import multiprocessing

        def work(_):
            import kit.plugins.first
            return kit.plugins.first.NAME

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(method, pool.map(work, [0]), flush=True)
    """

    assert host.assert_matches_venv(code, pure_wheels).count("first") == 3


def test_unrelated_python_sees_no_packages(runner):
    code = """
        for python in (sys._base_executable, 'python3'):
            print(subprocess.run([python, '-c', 'import kit'], capture_output=True).returncode)
    """
    path = f"{runner.host.python.parent}:{SYSTEM_PATH}"

    assert runner.run(code, env={"PATH": path}).stdout == "1\n1\n"


def test_environ_changes_only_in_path(runner):
    env_overrides = {**runner.host.env, "WHEELJAR_MAIN": "app.py"}

    lines = runner.run("os.system('env')", env=env_overrides).stdout.splitlines()

    child_env = {
        name: value for name, _, value in (line.partition("=") for line in lines) if name not in ("PWD", "SHLVL", "_")
    }
    assert child_env == {**runner.host.env, "PATH": f"{runner.host.prefix}/.wheeljar/commands:{SYSTEM_PATH}"}


def test_user_directories_stay_on_path(runner):
    (user_bin := runner.host.home / ".wheeljar" / "bin").mkdir(parents=True)
    path = f"{user_bin}:{runner.host.home}/bin:{SYSTEM_PATH}"

    assert runner.run("print(os.environ['PATH'].partition(':')[2])", env={"PATH": path}).stdout == f"{path}\n"


@pytest.mark.skipif(tuple(map(int, VERSION_UNDER_TEST.strip("t").split("."))) < (3, 13), reason="no subinterpreters")
def test_subinterpreter_sees_same_packages(runner):
    assert (
        runner.assert_matches_venv("""
        import _interpreters
        code = "import sys, kit.value; print(kit.value.VALUE, kit.__file__.startswith(sys.prefix), flush=True)"
        print(_interpreters.run_string(interpreter := _interpreters.create(), code))
        _interpreters.destroy(interpreter)
    """)
        == "1 True\nNone\n"
    )


@pytest.mark.parametrize("python", ["sys.executable", "sys._base_executable"])
def test_other_archive_inherits_nothing(python, runner):
    other = runner.host.build_script(
        "import importlib.util, shutil, sys; print(importlib.util.find_spec('kit'), shutil.which('kit'), sys.argv[1:])",
        name="other",
    )

    assert runner.run(f"subprocess.run([{python}, {str(other)!r}, 'given'])").stdout == "None None ['given']\n"


def test_shell_finds_headers_named_by_script(host, tmp_path):
    files = {
        "built/__init__.py": "def flags():\n    print(f'-I{__path__[0]}/include')\n",
        "built/include/built.h": "#define BUILT 7\n",
    }
    wheel = make_wheel(tmp_path, "built", files, entry_points="[console_scripts]\nbuilt-config = built:flags\n")
    code = "import os; os.system('echo BUILT | cc -E -P -include built.h $(built-config) -')"

    assert host.assert_matches_venv(code, [wheel]) == "7\n"


def test_debug_log_stays_out_of_redirected_child_stderr(runner):
    code = """
        import kit
        reader, writer = os.pipe()
        if not os.fork():
            os.dup2(writer, 2)
            os.execv("/bin/true", ["true", kit.DIRECTORY])
        os.close(writer)
        print(open(reader).readlines())
    """

    assert runner.run(code, env={"WHEELJAR_DEBUG": "1"}).stdout == "[]\n"
