"""`wheeljar repackage`, from a wheel and from a zipapp."""

import json
import zipapp
import zipfile

import pytest
from support.factories import make_wheel, write_files
from support.file_trees import take_snapshot
from support.indexes import REPORT
from support.processes import assert_one_line_error

SCRIPT = "[console_scripts]\ndemo = demo:main"
METADATA = """
    Metadata-Version: 2.1
    Name: demo
    Version: 1.0
    Requires-Dist: wj-b
    Provides-Extra: more
    Requires-Dist: wj-c ; extra == "more"
"""


def run_repackage(harness, source, *options, **kwargs):
    return harness.run_wheeljar("repackage", source, "--python", harness.host.python, *options, **kwargs)


@pytest.fixture
def wheel(harness):
    files = {"demo.py": REPORT, "demo-1.0.dist-info/METADATA": METADATA}
    return make_wheel(harness.directory / "built", "demo", files, entry_points=SCRIPT)


@pytest.fixture
def plain(harness):
    files = {
        "tool/__init__.py": """
            import importlib.resources, sys
            def main():
                print(importlib.resources.files("tool").joinpath("text.log").read_text(), *sys.argv[1:])
        """,
        "tool/text.log": "words",
        ".gitignore": "*.log",
    }
    source = write_files(harness.directory / "source", files)
    write_files(harness.directory / "out", {"requirements.txt": "this is not the zipapp's"})
    zipapp.create_archive(source, harness.directory / "out" / "tool.pyz", "/usr/bin/env python3", "tool:main")
    return harness.directory / "out" / "tool.pyz"


def test_wheel_is_packed_unmodified_with_dependencies(harness, wheel):
    before = take_snapshot(wheel.parent, with_directories=True)
    archive = harness.directory / "dist" / "demo.pyz"

    run_repackage(harness, wheel)
    assert harness.host.run(archive).stdout == "a-2.0 b-1.0\n"
    assert harness.read_wheels(archive)[wheel.name] == wheel.read_bytes()
    assert take_snapshot(wheel.parent, with_directories=True) == before

    run_repackage(harness, wheel, "--extra", "more")
    assert harness.host.run(archive).stdout == "a-2.0 b-1.0 c-1.0\n"
    assert "Choose another with --main. " in assert_one_line_error(
        run_repackage(harness, wheel, "--main", "absent", check=False)
    )
    assert "Did you mean 'more'?" in assert_one_line_error(run_repackage(harness, wheel, "--extra", "mor", check=False))


@pytest.mark.parametrize("kind", ["plain", "wheel"])
def test_in_place_repackage_keeps_original_and_is_idempotent(harness, kind, request):
    source = request.getfixturevalue(kind)
    options = ["-o", source] if kind == "wheel" else []
    original = source.read_bytes()

    run_repackage(harness, source, *options)
    after_first_run = take_snapshot(source.parent, with_directories=True)
    second_result = run_repackage(harness, source, *options)

    assert source.with_name(f"{source.name}.original").read_bytes() == original
    assert harness.host.run(source, "more").stdout == ("words more\n" if kind == "plain" else "a-2.0 b-1.0\n")
    assert harness.read_wheels(source)
    assert take_snapshot(source.parent, with_directories=True) == after_first_run
    assert "already a wheeljar archive" in second_result.stdout


def test_zipapp_accepts_output_and_requirements(harness, plain):
    before = take_snapshot(plain.parent, with_directories=True)
    write_files(harness.directory, {"more.txt": "wj-c"})

    run_repackage(harness, plain, "-o", harness.archive, "-r", "more.txt")

    assert harness.host.run(harness.archive).stdout == "words\n"
    assert "wj_c-1.0-py3-none-any.whl" in harness.read_wheels()
    assert take_snapshot(plain.parent, with_directories=True) == before


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (None, "is not a valid wheel or zipapp"),
        ({"other.py": ""}, "has no __main__.py"),
        ({"__main__.py": "", "../up.py": ""}, "points outside it"),
        ({"__main__.py": "def"}, "syntax error in __main__.py"),
    ],
)
def test_invalid_input_is_left_unmodified(harness, members, expected):
    source = write_files(harness.directory / "out", {"bad.pyz": "text"}) / "bad.pyz"
    if members:
        with zipfile.ZipFile(source, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
    before = take_snapshot(source.parent, with_directories=True)

    assert expected in assert_one_line_error(run_repackage(harness, source, check=False))
    assert take_snapshot(source.parent, with_directories=True) == before


def test_zipapp_with_nested_package_zip_is_rejected(harness, plain, wheel):
    with zipfile.ZipFile(plain, "a") as archive:
        archive.write(wheel, "tool/packages.zip")
        archive.write(wheel, wheel.name)
        with archive.open("data.zip", "w") as member, zipfile.ZipFile(member, "w") as data:
            data.writestr("rates.csv", "")
    run_repackage(harness, plain, "-o", harness.archive)

    with zipfile.ZipFile(plain, "a") as archive:
        archive.write(wheel, "packages")

    assert "it unpacks itself" in assert_one_line_error(run_repackage(harness, plain, check=False))


def test_zipapp_listing_external_code_is_rejected(harness, plain):
    digest = "sha256=" + "A" * 43
    with zipfile.ZipFile(plain, "a") as archive:
        archive.writestr("RECORD", f"tool/__init__.py,{digest},1\ntool/removed.py,{digest},1\n")
        archive.writestr("downloads.py", f"WANTED = dict(url='get.py', sha256='{'0' * 64}'), 'a.py#sha256={'0' * 64}'")
        archive.writestr("tool/known.txt", f"other/cli.py,{digest},1\n")
    run_repackage(harness, plain, "-o", harness.archive)
    assert harness.host.run(harness.archive).stdout == "words\n"

    with zipfile.ZipFile(plain, "a") as archive:
        archive.writestr("parts.json", json.dumps({"1.zip": {"other/cli.py": digest, "__main__.py": digest}}))

    assert "its parts.json lists is kept elsewhere" in assert_one_line_error(run_repackage(harness, plain, check=False))


def test_wheel_with_credential_is_rejected(harness):
    wheel = make_wheel(harness.directory, "demo", {}, requires=["x @ https://me:s3cr3t@example.invalid/x.whl"])

    message = assert_one_line_error(run_repackage(harness, wheel, check=False))

    assert "has a credential" in message
    assert "s3cr3t" not in message
