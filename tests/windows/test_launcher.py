"""The launcher's Windows paths, each against a virtual environment made there."""

import zipfile
from textwrap import dedent

import pytest
from support.factories import make_project, make_wheel

pytestmark = pytest.mark.windows
parametrize_versions = pytest.mark.parametrize("version", ["3.11", "3.13"])
PRELUDE = """
import os, pathlib, shutil, subprocess, sys
import kit
here = pathlib.Path(kit.__file__).parent
"""


@pytest.fixture
def assert_matches_venv(windows):
    files = {
        "kit/__init__.py": """
            import sys

            def main():
                print("kit", sys.argv[1:])
                return 3
        """,
        "kit/lazy.py": "VALUE = 'lazy'\n",
        **{
            f"kit/{directory}/{name}.txt": f"{directory} {name}\n"
            for directory in "abcdefghijklmnop"
            for name in ("one", "two")
        },
    }
    wheel = make_wheel(windows.directory, "kit", files, entry_points="[console_scripts]\nkit = kit:main\n")
    return lambda source: windows.assert_matches_venv(PRELUDE + dedent(source), [wheel])


@parametrize_versions
def test_package_files_exist_for_every_call(assert_matches_venv, windows):
    output = assert_matches_venv("""
        import glob, importlib.metadata, importlib.resources, tempfile
        print(os.path.isfile(here / "a/one.txt"), os.path.exists(here / "a/two.txt"), os.path.isdir(here / "b"))
        print(os.path.exists(here / "missing"), (here / "b/one.txt").is_file(), (here / "b/two.txt").stat().st_size)
        print(sorted(path.name for path in here.glob("c/*.txt")), len(glob.glob(f"{here}/d/*")))
        with tempfile.TemporaryDirectory() as directory:
            print(open(shutil.copy(here / "e/one.txt", directory)).read())
            print(sorted(os.listdir(shutil.copytree(here / "f", f"{directory}/f", copy_function=shutil.copy))))
        print((here / "g/one.txt").resolve(strict=True).name)
        print((importlib.resources.files(kit) / "g/two.txt").read_text())
        print(all(file.locate().exists() for file in importlib.metadata.files("kit") if file.parts[0] == "kit"))
    """)
    assert output.startswith("True True True\nFalse True 6\n")


def test_package_paths_accept_every_windows_form(assert_matches_venv):
    output = assert_matches_venv(r"""
        print(open(str(here / "a/one.txt").upper()).read(), open(os.path.normcase(here / "b/one.txt")).read())
        print(open((here / "c/one.txt").as_posix()).read(), open("\\\\?\\" + str(here / "d/one.txt")).read())
        print(open(os.path.relpath(here / "e/one.txt")).read(), os.listdir(str(here / "f").swapcase()))
    """)
    assert output.startswith("a one\n b one\n")


@parametrize_versions
def test_child_python_sees_same_packages(assert_matches_venv, windows):
    output = assert_matches_venv("""
        code = "import sys, kit.lazy; print(kit.lazy.VALUE, sys.prefix == sys.argv[1], sys.executable == sys.argv[2])"
        subprocess.run([sys.executable, "-c", code, sys.prefix, sys.executable], check=True)
    """)
    assert output == "lazy True True\n"


def test_child_python_reads_package_file(assert_matches_venv):
    output = assert_matches_venv("""
        subprocess.run([sys.executable, here / "lazy.py"], check=True)
        subprocess.run([sys.executable, "-c", "import sys; print(open(sys.argv[1]).read())", here / "a/one.txt"])
        subprocess.run([sys.executable, "-S", "-c", "import sys; print(open(sys.argv[1]).read())", here / "b/one.txt"])
    """)
    assert output.split() == ["a", "one", "b", "one"]


def test_other_program_finds_interpreter_and_package_file(assert_matches_venv):
    output = assert_matches_venv("""
        subprocess.run(["cmd", "/c", "if", "exist", sys.executable, "type", here / "a/one.txt"], check=True)
    """)
    assert output == "a one\n"


def test_console_script_starts_by_name(assert_matches_venv, windows):
    output = assert_matches_venv("""
        print(subprocess.run(["kit", "two words"]).returncode, flush=True)
        print(subprocess.run("kit shell", shell=True).returncode, flush=True)
        print(subprocess.run([shutil.which("kit")]).returncode, flush=True)
    """)
    assert output == "kit ['two words']\n3\nkit ['shell']\n3\nkit []\n3\n"


@pytest.mark.parametrize(
    "source",
    [
        "(here / 'a/one.txt').unlink(missing_ok=True); print(os.listdir(here / 'a'))",
        "os.chdir(here); print(open('a/two.txt').read())",
        "subprocess.run(['cmd', '/c', 'type', here / 'a/two.txt'], check=True)",
    ],
    ids=["change", "chdir", "program"],
)
def test_barrier_call_waits_for_every_file(source, assert_matches_venv, windows):
    child_code = "\nsys.stdout.flush(); subprocess.run([sys.executable, '-c', 'import kit.lazy'], check=True)"
    assert "two" in assert_matches_venv(source + child_code)
    assert windows.is_unpacked()


@parametrize_versions
def test_project_console_script_spawns_workers(windows):
    source = """
        import concurrent.futures, sys

        def where():
            return sys.prefix

        def main():
            with concurrent.futures.ProcessPoolExecutor(1) as pool:
                print(pool.submit(where).result() == sys.prefix, sys.argv[0].rpartition("\\\\")[2])
    """
    archive = windows.build(make_project(windows.directory / "demo", {"src/demo/__init__.py": source}))
    assert windows.run(archive).stdout == "True demo\n"


def test_archive_runs_unzipped_and_hosted(windows):
    archive = windows.build(make_project(windows.directory / "demo"))
    with zipfile.ZipFile(archive) as outer:
        outer.extractall(windows.directory / "unzipped")

    hosted = windows.run("-c", "import sys; sys.path.append(sys.argv[1]); import demo; demo.main()", archive)

    assert windows.run(windows.directory / "unzipped").stdout == hosted.stdout == "hello\n"


def test_env_and_python_args_apply(windows):
    source = """
        import os, sys
        print(sys.flags.utf8_mode, sys.flags.hash_randomization, os.environ["mixed"], os.path.isfile(sys.argv[1]))
        sys.exit(3)
    """
    settings = """
        args = ["{app}/app.py"]
        python-args = ["-X", "utf8"]
        env = { PYTHONHASHSEED = "0", Mixed = "own", PYTHONPATH = "{app}/lib" }
    """
    result = windows.run(windows.build_script(source, settings=settings), env={"MIXED": "host"}, check=False)
    assert (result.returncode, result.stdout) == (3, "1 0 host True\n"), result.stderr
