"""Whole programs, built on Linux and run by Windows' Python."""

import pytest
from support.factories import make_script, make_wheel
from support.processes import REPOSITORY, assert_one_line_error, build_archive, run
from support.pythons import find_python
from support.wine import find_windows_python, to_windows_path

pytestmark = pytest.mark.windows


@pytest.mark.parametrize(
    ("name", "version", "text"),
    [("cli", "3.11", "/ok"), ("site", "3.13", "Anmelden | Django-Systemverwaltung")],
)
def test_app_output_matches_venv(name, text, windows):
    archive = windows.build(REPOSITORY / "tests" / "apps" / name)
    reference_venv = windows.create_reference_venv(archive, with_application=True)
    expected = reference_venv.run(python=reference_venv.python.with_name(f"{name}-app.exe")).stdout

    runs = [windows.run(archive) for _ in ("cold", "warm")]

    assert text in expected
    assert [(result.stdout, result.stderr) for result in runs] == [(expected, "")] * 2


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_native_wheels_work_in_spawned_worker(windows):
    """pyzmq keeps a DLL in a separate directory, as wheels repaired by delvewheel do."""
    source = """
        import multiprocessing
        import markupsafe._speedups, yaml, zmq

        def work(text):
            with zmq.Context() as context, context.socket(zmq.PAIR) as one, context.socket(zmq.PAIR) as other:
                one.bind("inproc://work")
                other.connect("inproc://work")
                one.send_string(text)
                return str(markupsafe.escape(yaml.load(other.recv_string(), yaml.CSafeLoader)))

        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                print(pool.apply(work, ["a < b"]))
    """
    assert windows.assert_matches_venv(source, ["markupsafe", "pyyaml", "pyzmq"]) == "a &lt; b\n"


def test_pure_archive_built_for_linux_runs(windows):
    tool = make_wheel(
        windows.directory,
        "tool",
        {"tool.py": "def main():\n    print('tool')\n"},
        entry_points="[console_scripts]\ntool = tool:main\n",
    )
    script = make_script(
        windows.directory / "app.py", "import subprocess\nsubprocess.run(['tool'], check=True)", [tool]
    )
    build_archive(script, windows.directory / "app.pyz", "--python", find_python("3.11"), "--platform", "linux")

    assert [windows.run(windows.directory / "app.pyz").stdout for _ in ("cold", "warm")] == ["tool\n"] * 2


def test_one_archive_serves_linux_and_windows(windows):
    source = "import markupsafe._speedups as native\nprint(native.__file__.rpartition('.')[2])"
    archive = windows.build_script(source, ["markupsafe"], "--platform", "linux")

    assert windows.run(archive).stdout == "pyd\n"
    assert run(find_python(windows.version), archive).stdout == "so\n"


def test_archive_with_linux_wheel_is_rejected(windows):
    wheel = make_wheel(windows.directory, "native", {"native.py": ""}, tag="py3-none-manylinux_2_17_x86_64")
    script = make_script(windows.directory / "app.py", "", [wheel])
    build_archive(script, windows.directory / "app.pyz", "--platform", "linux")

    message = assert_one_line_error(windows.run(windows.directory / "app.pyz", check=False))

    assert "on Linux x86_64 glibc 2.17+, but this is Python 3.13" in message
    assert "on Windows x86_64" in message


def test_wrong_python_restarts_with_python_from_path(windows):
    wheel = make_wheel(windows.directory, "native", {"native.py": ""}, tag="cp313-cp313-win_amd64")
    archive = windows.build_script("import sys\nprint(sys.version[:4], sys.argv[1:], input())\nsys.exit(7)", [wheel])

    result = windows.run(
        *(archive, "two words", 'a"b', ""),
        python=find_windows_python("3.11"),
        env={"WINEPATH": to_windows_path(windows.python.parent)},
        input="typed\n",
        check=False,
    )

    assert (result.returncode, result.stdout) == (7, "3.13 ['two words', 'a\"b', ''] typed\n"), result.stderr
