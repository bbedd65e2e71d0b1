"""`wheeljar build`: entry point selection, output, and errors for invalid settings."""

import os
import re

import pytest
from support.factories import make_script, make_wheel, write_files
from support.processes import assert_one_line_error, run

import wheeljar

MODULES = {
    "demo/__init__.py": "import sys\ndef one(): print('one', *sys.argv[1:])\ndef two(): print('two', *sys.argv[1:])",
    "demo/__main__.py": "print('package')",
    "demo/part/__init__.py": "",
}


@pytest.fixture
def two_script_wheel(harness):
    tool = {"tool.py": "def main(): print('tool')"}
    make_wheel(harness.wheels, "wj-tool", tool, entry_points="[console_scripts]\ntool = tool:main")
    scripts = "[console_scripts]\none = demo:one\ntwo = demo:two"
    return make_wheel(harness.directory, "demo", MODULES, requires=["wj-tool"], entry_points=scripts)


def repackage_wheel(harness, wheel, *options, check=True):
    return harness.run_wheeljar(
        "repackage", wheel, "-o", harness.archive, "--python", harness.host.python, *options, check=check
    )


@pytest.mark.parametrize(
    ("main", "expected"), [("two", "two"), ("tool", "tool"), ("demo", "package"), ("demo:one", "one")]
)
def test_main_accepts_script_module_or_function(harness, two_script_wheel, main, expected):
    repackage_wheel(harness, two_script_wheel, "--main", main)

    assert harness.host.run(harness.archive).stdout == f"{expected}\n"


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ([], "demo has 2 scripts to start"),
        (["--main", "absent"], "the entry point 'absent' is not in the archive"),
        (["--main", "demo:three"], "demo has no three"),
        (["--main", "demo.part"], "is a package with no __main__.py"),
        (["--main", "two words"], "is not a script, a module or a module:function"),
    ],
)
def test_start_class_error_lists_candidates(harness, two_script_wheel, options, expected_error):
    message = assert_one_line_error(repackage_wheel(harness, two_script_wheel, *options, check=False))

    assert expected_error in message
    assert "Candidates: one, two, demo, tool" in message
    assert not harness.archive.exists()


def test_main_option_overrides_table_main_and_args(harness):
    settings = '[tool.wheeljar]\nmain = "two"\nargs = ["a b", "", "--é=\\"x\\""]'
    files = {f"src/{name}": text for name, text in MODULES.items()}
    project = harness.make_project([], settings, files=files, scripts={"one": "demo:one", "two": "demo:two"})

    harness.build(project)
    assert harness.host.run(harness.archive, "mine").stdout == 'two a b  --é="x" mine\n'
    assert harness.build_and_run(project, "--main", "one") == "one"


def test_project_without_script_is_rejected(harness):
    assert "demo has no script to start" in harness.assert_build_fails(harness.make_project(scripts={}))


@pytest.mark.parametrize(
    ("pyproject", "expected"),
    [
        ("[tool.wheeljar]\nmian = 'x'", "unknown key 'mian' in [tool.wheeljar] of"),
        ("[tool.wheeljar]\nexcludes = ['x']", "Did you mean 'exclude'?"),
        ("[tool.wheeljar]\npython = 3.10", "must be a list of quoted strings, not 3.1"),
        ('[tool.wheeljar]\noutput = "a\\u0000b"', "must be text with no NUL character"),
        ("[tool.wheeljar\n", "is not valid TOML"),
        ("tool = 1", "is not a table"),
        ("[project]\nname = '../up'", "Use ASCII letters"),
        ("[project]\nname = 'x'\ndependencies = 'rich'", "is not a list of quoted strings"),
        ("[project]".encode("utf-16"), "Save it as UTF-8"),
        ('[project]\nname = "a"\ndynamic = true', "dynamic in"),
        ("[tool.uv.workspace]\nmembers = 1", "members in"),
    ],
)
def test_invalid_pyproject_is_rejected(harness, pyproject, expected):
    message = harness.assert_build_fails(
        write_files(harness.directory / "app", {"main.py": "", "pyproject.toml": pyproject})
    )

    assert expected in message
    assert message.count("\n") == 1


def test_command_name_is_suggested_and_completed(harness):
    assert "Did you mean 'build'?" in harness.run_wheeljar("biuld", check=False).stderr
    completion_env = {"_WHEELJAR_COMPLETE": "bash_complete", "COMP_WORDS": "wheeljar st", "COMP_CWORD": "1"}
    assert harness.run_wheeljar(env=completion_env).stdout.split() == ["plain,start", "plain,stop"]


def test_output_cannot_replace_source_script(harness):
    script = make_script(harness.directory / "app.py", "print('hello')")

    assert "own inputs" in assert_one_line_error(harness.run_wheeljar("build", script, "-o", script, check=False))
    assert "hello" in script.read_text()


def test_output_replaces_only_archives_inside_source(harness):
    existing_files = {"data.db": "rows", "empty": "", "run.sh": "#!/bin/sh", "../outside/token": "t"}
    app_directory = write_files(harness.directory / "app", {"main.py": "print(1)", **existing_files})
    (app_directory / "shared").symlink_to("../outside")
    (harness.directory / "alias").symlink_to("app")

    for output in ("app/data.db", "app/empty", "app/run.sh", "app/shared/token", "alias/data.db"):
        assert "is not an archive" in assert_one_line_error(
            harness.run_wheeljar("build", app_directory, "-o", output, check=False)
        )
    assert {name: (app_directory / name).read_text() for name in existing_files} == existing_files

    for umask, mode in ((0o077, 0o700), (0o002, 0o775)):
        harness.run_wheeljar("build", app_directory, "-o", "app/tool", umask=umask)
        assert (app_directory / "tool").stat().st_mode & 0o777 == mode


def test_output_path_follows_shell_conventions(harness):
    script = make_script(harness.directory / "app.py", "print('hello')", settings='output = "~/bin/app"')

    assert "names a directory" in harness.run_wheeljar("build", script, "-o", "new/", check=False).stderr
    harness.run_wheeljar("build", script, env={"HOME": harness.directory / "own"})
    assert harness.host.run(harness.directory / "own/bin/app").stdout == "hello\n"


def test_build_replaces_output_atomically_and_prints_summary(harness):
    script = make_script(harness.directory / "app.py", "print('hello')", ["wj-a"])
    archive = write_files(harness.directory / "dist", {"app.pyz": "earlier"}) / "app.pyz"

    with archive.open() as previous_file:
        result = harness.run_wheeljar("build", script)
        assert previous_file.read() == "earlier"

    targets = r"Python 3\.10 to 3\.15 on Linux/macOS/Windows"
    assert re.fullmatch(rf"Built dist/app\.pyz: [\d.]+ \w+, 2 wheels, [\d.]+ s, for {targets}\n", result.stdout)
    assert result.stderr == "Packed 1 file of the application.\n"
    assert os.listdir(archive.parent) == ["app.pyz"]
    assert run(archive, env={**harness.host.env, "PATH": harness.host.python.parent}).stdout == "hello\n"


def test_build_api_writes_runnable_archive(harness):
    script = make_script(harness.directory / "app.py", "import sys; print(sys.argv[1:])")

    result = wheeljar.build(script, harness.archive, python=str(harness.host.python), args=["first"])

    assert result.wheels == ("app-0-py3-none-any.whl",)
    assert harness.host.run(result.path).stdout == "['first']\n"


def test_missing_app_path_warns_with_fix(harness):
    stderr = harness.build(make_script(harness.directory / "app.py", ""), "--args", "{app}/other.py").stderr

    assert "{app}/other.py is not in the archive. Correct that path in args or env" in stderr
