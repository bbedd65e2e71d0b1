"""A build rejects an entry point that cannot start, and accepts every one that can."""

import pytest
from support.factories import make_wheel, write_files

FILES = {
    "tool/__init__.py": "# Call main.\nclass Tool:\n    def main(self): pass",
    "tool/cli.py": "def main(): print('cli')",
    "late.py": "def define():\n    global main\n    def main(): print('late')\ndefine()",
    "calendar.py": "def own(): print('own')",
    "gone.old.py": "",
    "fast.abi3.so": "",
    "both.py": "print('source')",
    "both.abi3.so": "",
    "other.py": "print('other')",
    "other.cpython-27-x86_64-linux-gnu.so": "",
    "guarded.py": "if __name__ == '__main__':\n    def main(): pass",
    "late/hidden.py": "",
    "starred.py": "from tool.cli import*",
    "start": "print('start')",
    "start.sh": "#!/bin/sh\necho hello there\n",
}


@pytest.fixture
def source_directory(harness):
    return write_files(harness.directory / "plain", FILES)


@pytest.mark.parametrize(
    ("main", "expected_error"),
    [
        ("http.sever", "is not in the standard library"),
        ("os.pth:abspath", "is not in the standard library"),
        ("json:nothere", "json has no nothere"),
        ("os:nothere", "os has no nothere"),
        ("os:sep", "is not a function"),
        ("email", "is a package with no __main__.py"),
        ("sys", "is a native module"),
        ("fast", "is a native module"),
        ("both", "is a native module"),
        ("guarded:main", "guarded has no main"),
        ("late.hidden", "is not in the archive"),
        ("gone", "is not in the archive"),
        ("tool:main", "tool has no main"),
        ("tool:cli", "is not a function"),
        ("tool:cli.other", "tool has no cli.other"),
        ("tool:class", "is not a script, a module or a module:function"),
        ("start.sh", "is not Python source"),
    ],
)
def test_invalid_entry_point_is_rejected(harness, source_directory, main, expected_error):
    message = harness.assert_build_fails(source_directory, "--main", main)

    assert f"the entry point {main!r}" in message
    assert expected_error in message


@pytest.mark.parametrize(
    ("main", "arguments", "expected"),
    [
        ("http.server", ["--help"], "usage:"),
        ("unittest", ["--help"], "usage:"),
        ("os:path.sep.isupper", [], ""),
        ("json:tool.main", ["--help"], "usage:"),
        ("tool:cli.main", [], "cli"),
        ("late:main", [], "late"),
        ("calendar:own", [], "own"),
        ("other", [], "other"),
        ("starred:main", [], "cli"),
        ("start", [], "start"),
    ],
)
def test_valid_entry_point_runs(harness, source_directory, main, arguments, expected):
    harness.build(source_directory, "--main", main)

    assert expected in harness.host.run(harness.archive, *arguments).stdout


@pytest.mark.parametrize("main", ["asyncio", "code:interact", "os.path:abspath", "builtins:help", "winreg:CloseKey"])
def test_standard_library_entry_point_is_accepted(harness, source_directory, main):
    harness.build(source_directory, "--main", main)


def test_entry_point_check_does_not_run_program(harness, source_directory):
    empty = harness.directory / "empty"
    empty.mkdir()

    harness.build(source_directory, "--main", "venv.__main__:main", cwd=empty)

    assert not list(empty.iterdir())


def test_shadowed_or_broken_wheel_module_is_rejected(harness):
    make_wheel(harness.wheels, "wj-tool", {"sched.py": "def own(): pass", "broken.py": "def"})
    project = harness.make_project(["wj-tool"])

    assert "not in the standard library: sched has no own" in harness.assert_build_fails(project, "--main", "sched:own")
    assert "has a syntax error in broken.py" in harness.assert_build_fails(project, "--main", "broken")


def test_entry_point_on_pth_path_is_found(harness):
    files = {"tool.pth": "# Its code.\r\n./tool_sdk\r\n", "tool_sdk/tool_cli.py": "def main(): print('added')"}
    make_wheel(harness.wheels, "wj-tool", files)

    harness.build(harness.make_project(["wj-tool"]), "--main", "tool_cli:main")

    assert harness.host.run(harness.archive).stdout == "added\n"


def test_other_platform_allows_its_functions_but_not_unknown_modules(harness, source_directory):
    platform_options = ["--platform", "windows", "--platform", "linux"]
    assert "os has no startfile" in harness.assert_build_fails(
        source_directory, "--main", "os:startfile", *platform_options
    )
    harness.build(source_directory, "--main", "os:startfile", "--platform", "windows")
    # A module with a __getattr__, such as json from Python 3.15, may define any name.
    for main in ("http.sever", "shlex:nothere", "email"):
        assert f"the entry point {main!r}" in harness.assert_build_fails(
            source_directory, "--main", main, "--platform", "windows"
        )


def test_missing_python_reports_unchecked_entry_point(harness, source_directory):
    result = harness.run_wheeljar(
        "build", source_directory, "-o", harness.archive, "--python", "3.14.77", "--main", "http.sever"
    )

    assert "Nor can the build look for 'http.sever'" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("path", "pattern"),
    [("src/tools/cli.py", "src/tools/"), ("tools/cli.py", "tools/"), ("src/tools.py", "src/tools.py")],
)
def test_omitted_package_script_suggests_include(harness, path, pattern):
    files = {path: "def main(): print('ran')"} | ({f"{pattern}__init__.py": ""} if pattern.endswith("/") else {})
    module = path.removeprefix("src/").removesuffix(".py").replace("/", ".")
    project = harness.make_project(files=files, scripts={"demo": f"{module}:main"})

    assert f"is not in the archive. To pack it, use `--include {pattern}`." in harness.assert_build_fails(project)
    assert harness.build_and_run(project, "--include", pattern) == "ran"


def test_ignored_main_file_suggests_include(harness):
    app = write_files(harness.directory / "app", {"main.py": "", "out/run.py": "print('ran')", ".gitignore": "out"})

    assert "`--include out/run.py`" in harness.assert_build_fails(app, "--main", "out/run.py")
    assert "--include" not in harness.assert_build_fails(app, "--main", "absent.py")
    assert harness.build_and_run(app, "--main", "out/run.py", "--include", "out/run.py") == "ran"
