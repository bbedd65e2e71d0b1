"""Invalid wheels and application code."""

import hashlib
import zipfile

import pytest
from support.factories import make_project, make_script, make_wheel, write_files
from support.processes import assert_error, assert_one_line_error, build_archive


def run_failing_build(source, host, *options):
    """Build ``source``, assert that the output directory has only the previous output, and return the result."""
    output = write_files(host.directory / "dist", {"app.pyz": b"earlier"}) / "app.pyz"
    result = build_archive(source, output, *options, check=False)
    assert [path.read_bytes() for path in output.parent.iterdir()] == [b"earlier"]
    return result


def rewrite_wheel(wheel, change, method=zipfile.ZIP_STORED):
    """Rewrite ``wheel``. ``change`` maps member name suffixes to new bytes, or to None to drop the member."""
    with zipfile.ZipFile(wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            data = next((new for suffix, new in change.items() if name.endswith(suffix)), data)
            if data is not None:
                archive.writestr(name, data, method if name == "part.py" else zipfile.ZIP_STORED)


def format_pylock(wheel):
    """Return a pylock.toml for ``wheel``, so that no resolver reads the wheel before the builder does."""
    return f"""
        lock-version = "1.0"
        created-by = "test"
        [[packages]]
        name = "part"
        wheels = [{{ path = "{wheel}", hashes = {{ sha256 = "{hashlib.sha256(wheel.read_bytes()).hexdigest()}" }} }}]
    """


def corrupt_member(wheel):
    rewrite_wheel(wheel, {})
    wheel.write_bytes(wheel.read_bytes().replace(b"VALUE", b"VALUF"))


CORRUPTIONS = {
    "not a zip": lambda wheel: wheel.write_bytes(b"<html>Sign in</html>"),
    "cut short": lambda wheel: wheel.write_bytes(wheel.read_bytes()[:-40]),
    "wrong checksum": corrupt_member,
    "bzip2": lambda wheel: rewrite_wheel(wheel, {}, zipfile.ZIP_BZIP2),
    "no RECORD": lambda wheel: rewrite_wheel(wheel, {"RECORD": None}),
    "bad RECORD": lambda wheel: rewrite_wheel(wheel, {"RECORD": b"one,two\n"}),
    "no WHEEL": lambda wheel: rewrite_wheel(wheel, {"WHEEL": None}),
    "future format": lambda wheel: rewrite_wheel(wheel, {"WHEEL": b"Wheel-Version: 9.0\n"}),
    "no value": lambda wheel: rewrite_wheel(wheel, {"entry_points.txt": b"[console_scripts]\npart\n"}),
    "no function": lambda wheel: rewrite_wheel(wheel, {"entry_points.txt": b"[console_scripts]\npart = part\n"}),
    "script's path": lambda wheel: rewrite_wheel(
        wheel, {"entry_points.txt": b"[console_scripts]\n../../x = part:main\n"}
    ),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_broken_wheel_error_names_wheel(corruption, host):
    wheel = make_wheel(host.directory, "part", {"part.py": "VALUE = 1\n"}, entry_points="[console_scripts]\n")
    CORRUPTIONS[corruption](wheel)

    locked_project = write_files(host.directory / "source", {"main.py": "", "pylock.toml": format_pylock(wheel)})

    assert f"{wheel.name} is a broken wheel: " in assert_one_line_error(run_failing_build(locked_project, host))
    assert wheel.name in assert_error(run_failing_build(make_script(host.directory / "app.py", "", [wheel]), host))


@pytest.mark.parametrize(
    "member", ["../out.py", "/out.py", ".data/data/../../out.py", "a\\..\\..\\out.py", "C:/out.py"]
)
def test_wheel_member_outside_root_is_rejected(member, host):
    wheel = make_wheel(host.directory, "part", {member: ""})

    message = assert_one_line_error(run_failing_build(make_script(host.directory / "app.py", "", [wheel]), host))

    assert f"{wheel.name} has the member" in message
    assert "out.py', whose path points outside it" in message


@pytest.mark.parametrize("kind", ["script", "directory", "project"])
def test_syntax_error_reports_file_and_line(kind, host):
    invalid_source, directory, options = "import os\ndef broken(:\n", host.directory / "source", []
    if kind == "script":
        source, file = write_files(directory, {"my-tool.py": invalid_source}) / "my-tool.py", "my-tool.py"
    elif kind == "directory":
        source, file = write_files(directory, {"bin/my-tool.py": invalid_source}), "bin/my-tool.py"
        options = ["--main", file]
    else:
        source, file = (
            make_project(directory, {"src/demo/__init__.py": "", "src/demo/lazy.py": invalid_source}),
            "demo/lazy.py",
        )

    assert f"syntax error in {file}, line 2" in assert_one_line_error(run_failing_build(source, host, *options))


def test_unimported_files_may_have_syntax_errors(host):
    wheel = make_wheel(host.directory, "part", {"part/__init__.py": "", "part/old.py": "print 'two'\n"})
    files = {"main.py": "import part\nprint('ran')", "{{name}}/setup.py": "{% if x %}", "requirements.txt": str(wheel)}

    assert host.run(host.build(write_files(host.directory / "source", files))).stdout == "ran\n"


def test_conflicting_files_resolve_in_classpath_order(host):
    wheels = [
        make_wheel(
            host.directory,
            name,
            {
                "both/__init__.py": "",
                "both/code.py": f"OWNER = '{name}'\n",
                "both/data.txt": name,
                f"{name}.py": f"def main():\n    print('{name}')\n",
            },
            entry_points=f"[console_scripts]\nboth = {name}:main\n",
        )
        for name in ("zebra", "ant")
    ]
    source = """
        import both.code, pathlib, subprocess
        print(both.code.OWNER, pathlib.Path(both.__file__).with_name("data.txt").read_text(), flush=True)
        subprocess.run(["both"])
    """
    archive = host.directory / "app.pyz"

    result = build_archive(make_script(host.directory / "app.py", source, wheels), archive, "-q")

    assert result.stderr.startswith("wheeljar: warning: ant and zebra both have both/code.py and 2 more files")
    assert result.stderr.count("\n") == 1
    with zipfile.ZipFile(archive) as outer:
        assert "/ant-" in outer.read("BOOT-INF/classpath.idx").decode().splitlines()[0]
    for unpack in ("", "1"):
        assert host.run(archive, env={"WHEELJAR_UNPACK": unpack}).stdout == "ant ant\nant\n"
