"""``--package``: a requirement as the application."""

import json
import shutil

import pytest
from support.build_harness import commit_all, read_zip_recursively
from support.factories import make_project, make_wheel, write_files
from support.indexes import REPORT
from support.processes import assert_one_line_error

SCRIPT = "[console_scripts]\n{} = tool:main"


@pytest.fixture
def tool(harness):
    """A wheel with one script, an extra, and a file that is not valid Python 3."""
    metadata = "Metadata-Version: 2.1\nName: wj-tool\nVersion: {}\nProvides-Extra: more\nRequires-Dist: wj-a\n"
    for version in ("2.0", "1.0"):
        files = {
            "tool.py": REPORT,
            "wj_tool.py": f"NAME = 'tool-{version}'",
            "old.py": "print 'old'",
            f"wj_tool-{version}.dist-info/METADATA": metadata.format(version)
            + "Requires-Dist: wj-c; extra == 'more'\n",
        }
        wheel = make_wheel(harness.wheels, "wj-tool", files, version=version, entry_points=SCRIPT.format("only"))
    return wheel


def build_and_run(harness, *arguments, **options):
    """Build with ``arguments``, run the archive, and return its stripped stdout."""
    result = json.loads(
        harness.run_wheeljar("build", "--python", harness.host.python, "--json", *arguments, **options).stdout
    )
    return harness.host.run(result["path"]).stdout.strip()


def test_package_option_ignores_working_directory(harness, tool):
    files = {
        "pyproject.toml": "[project]\nname = 'work'\nversion = '1'\n[tool.wheeljar]\nmain = 'other'\n[tool.uv]\nconstraint-dependencies = ['wj-a<2']",
        "uv.toml": "not TOML",
        "uv.lock": "stale",
        "pylock.toml": "stale",
        "requirements.txt": "wj-dev",
        ".python-version": "2.7",
        "main.py": "'WORKING DIRECTORY'",
    }
    directory = write_files(harness.directory / "work", files)
    commit = commit_all(directory)

    stdout = build_and_run(
        harness,
        "--package",
        "WJ_Tool[more]<2",
        "--package",
        "wj-b",
        cwd=directory,
        env={"UV_FIND_LINKS": "../wheels", "WHEELJAR_CACHE": directory / "cache"},
    )

    assert stdout == "a-2.0 b-1.0 c-1.0 tool-1.0"
    archive = directory / "dist" / "wj-tool.pyz"
    assert b"WORKING DIRECTORY" not in read_zip_recursively(archive)
    assert commit.encode() not in read_zip_recursively(archive)
    assert harness.read_wheels(archive)[tool.name] == tool.read_bytes()
    assert harness.run_wheeljar("run", "--package", "wj-tool", cwd=directory).stdout == "a-2.0 tool-2.0\n"


def test_package_key_uses_project_settings(harness, tool):
    settings = (
        "[tool.wheeljar]\npackage = 'wj-tool'\nextras = ['more']\n[tool.uv]\nconstraint-dependencies = ['wj-a<2']"
    )
    directory = write_files(harness.directory / "work", {"pyproject.toml": settings, "requirements.txt": "wj-dev"})

    assert build_and_run(harness, directory, "--platform", "linux", "--platform", "windows") == "a-1.0 c-1.0 tool-2.0"
    assert (directory / "dist" / "wj-tool.pyz").is_file()


def test_package_option_accepts_paths_and_urls(harness, tool):
    project = make_project(
        harness.directory / "source", backend="flit_core", extra="[project.optional-dependencies]\nmore = []"
    )
    commit_all(project)
    sdist = shutil.make_archive(harness.directory / "anything", "gztar", harness.directory, "source")

    assert build_and_run(harness, "--package", f"wheels/{tool.name}", "--extra", "more") == "a-2.0 c-1.0 tool-1.0"
    for package in (sdist, f"git+{project.as_uri()}", "./source"):
        (harness.directory / "dist" / "demo.pyz").unlink(missing_ok=True)
        assert build_and_run(harness, "--package", package, "--extra", "more") == "hello"
        assert (harness.directory / "dist" / "demo.pyz").is_file()


def test_package_entry_point_defaults_to_same_name_script(harness):
    code = {"tool.py": "import os, sys\ndef main(): print(os.path.basename(sys.argv[0]))"}
    make_wheel(harness.wheels, "wj-core", code, entry_points=SCRIPT.format("wj-suite") + "\nwj-other = tool:main")
    make_wheel(harness.wheels, "wj-suite", {}, requires=["wj-core"], entry_points=SCRIPT.format("wj-about"))

    result = harness.run_wheeljar("build", "--package", "wj-suite[absent]", "-o", harness.archive)

    assert "has no extra 'absent'" in result.stderr
    assert harness.host.run(harness.archive).stdout == "wj-suite\n"
    message = assert_one_line_error(harness.run_wheeljar("build", "--package", "wj-core", check=False))
    assert "2 scripts to start. Choose what to run with --main" in message
    assert "wj-suite, wj-other" in message


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ([".", "--package", "wj-a"], "cannot be combined with the source"),
        (["--package", "two words"], "is not a requirement"),
        (["--package", "wj-a\n--no-index"], "is not a requirement"),
        (["--package", "./absent.whl"], "does not exist"),
        (["--package", "wj-a; python_version < '3'"], "is left out"),
    ],
)
def test_invalid_package_option_is_rejected(harness, arguments, expected_error):
    assert expected_error in assert_one_line_error(harness.run_wheeljar("build", *arguments, check=False))


@pytest.mark.parametrize(
    ("package", "expected"),
    [
        ("wj-tool@latest", "a-2.0 tool-2.0"),
        ("wj-tool[more]@1.0", "a-2.0 c-1.0 tool-1.0"),
        ("wj-tool @ wheels/wj_tool-1.0-py3-none-any.whl", "a-2.0 tool-1.0"),
    ],
)
def test_package_option_accepts_uv_at_syntax(harness, tool, package, expected):
    harness.run_wheeljar("build", "--package", package, "-o", harness.archive, "--python", harness.host.python)

    assert harness.host.run(harness.archive).stdout.strip() == expected


def test_package_with_unknown_at_value_is_rejected(harness):
    message = assert_one_line_error(harness.run_wheeljar("build", "--package", "wj-tool@newest", check=False))

    assert "'newest' is not `latest`, a version, a URL or an existing path" in message


def test_missing_source_suggests_package_option(harness):
    assert "use `--package 'black[d]'`" in harness.assert_build_fails("black[d]")
    assert "--package" not in harness.assert_build_fails("absent.py")
