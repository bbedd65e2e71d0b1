"""``inspect``, ``verify`` and ``cat``, through both command lines."""

import io
import json
import re
import shutil

import pytest
from support.factories import NATIVE_TAG, make_wheel, write_files
from support.file_trees import read_zip_entries, take_snapshot, write_zip
from support.processes import assert_error, assert_one_line_error, run_wheeljar
from support.pythons import VERSION_UNDER_TEST, find_python

from wheeljar.boot.tools.sizes import format_size

KIT = "BOOT-INF/lib/kit-1.0-py3-none-any.whl"
TOOLS = {"WHEELJAR_MODE": "tools"}


def inspect_wheels(archive):
    return {wheel["name"]: wheel for wheel in json.loads(run_wheeljar("inspect", archive, "--json").stdout)["wheels"]}


def test_inspect_prints_manifest_targets_and_wheels(archive):
    text = run_wheeljar("inspect", archive).stdout
    assert "  Start-Class: demo:main\n" in text
    assert " on Linux " in text.partition("\nTargets\n")[2].splitlines()[0]
    assert next(line for line in text.splitlines() if "kit 1.0" in line).split()[2:5:2] == ["stable", "kB"]
    assert "█" * 20 in text


def test_inspect_prints_one_row_per_wheel(archive):
    wheels = inspect_wheels(archive)
    summary, _, table = run_wheeljar("inspect", archive).stdout.partition("\nWheels ")
    header, *rows = table.splitlines()

    assert summary.count("\n") < 30
    assert header.split()[-4:] == ["Layer", "Size", "Unpacked", "Bytecode"]
    for row, wheel in zip(rows, wheels.values(), strict=True):
        sizes = (wheel["size"], wheel["writes"][0]["size"], wheel["bytecode"])
        assert re.split(" {2,}", row.strip())[1:-1] == [wheel["layer"], *map(format_size, filter(None, sizes))]


def test_inspect_falls_back_to_ascii(archive):
    assert "#" * 20 in run_wheeljar("inspect", archive, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_inspect_lists_every_unpacked_file(host, archive):
    wheels = inspect_wheels(archive)
    assert (wheels["kit"]["size"], wheels["demo"]["layer"]) == (len(read_zip_entries(archive)[KIT]), "application")
    host.run(archive, "exec", "import fast.core, kit")
    reported_files = {file for wheel in wheels.values() for write in wheel["writes"] for file in write["files"]}
    written = {name for name in take_snapshot(host.site_packages) if not name.startswith("!wheeljar")}
    assert "bottom/libbottom.so.1" in written
    assert written <= reported_files


def test_inspect_accounts_for_every_byte(archive):
    report, entries = json.loads(run_wheeljar("inspect", archive, "--json").stdout), read_zip_entries(archive)
    contents = report["contents"]
    assert sum(contents.values()) == report["size"] == archive.stat().st_size
    assert contents["application"] + contents["dependencies"] == sum(wheel["size"] for wheel in report["wheels"])
    packs = sum(len(data) for name, data in entries.items() if name.startswith("BOOT-INF/bytecode/"))
    assert contents["bytecode"] == sum(wheel["bytecode"] for wheel in report["wheels"]) == packs
    assert "other entries" not in contents


def test_inspect_lists_application_files(host, archive):
    assert run_wheeljar("inspect", archive, "--files").stdout.startswith("demo-1.0.dist-info/METADATA\n")
    names = ["a b/é.txt", "main.py", "x.data/data/app/y"]
    app_archive = host.build(write_files(host.work_directory, dict.fromkeys(names, "")))
    assert host.run(app_archive, "inspect", "--files", env=TOOLS).stdout.splitlines() == names
    assert json.loads(run_wheeljar("inspect", app_archive, "--files", "--json").stdout)["files"] == names


def test_inspect_shows_provided_wheels(host, wheels):
    reported_wheels = inspect_wheels(host.build_script("", wheels[:2], "--provided", "space-one"))
    assert (reported_wheels["kit"]["provided"], reported_wheels["space-one"]["provided"]) == (False, True)


@pytest.mark.parametrize("arguments", [["inspect"], ["inspect", "--json"], ["list-layers"], ["verify"]])
def test_tools_mode_output_matches_cli(host, archive, arguments):
    assert host.run(archive, *arguments, env=TOOLS).stdout == run_wheeljar(*arguments, archive).stdout
    assert host.list_written_files() == []


def test_tools_mode_prints_help(host, archive):
    assert "list-layers" in host.run(archive, env=TOOLS).stdout
    assert "--destination" in host.run(archive, "help", "extract", env=TOOLS).stdout
    unknown = host.run(archive, "explode", env=TOOLS, check=False)
    assert unknown.returncode and "explode" in unknown.stderr and "Traceback" not in unknown.stderr


@pytest.mark.slow
def test_tools_mode_works_on_incompatible_python(host):
    abi = "cp" + VERSION_UNDER_TEST.replace(".", "")
    tag = NATIVE_TAG.replace("py3-none", f"{abi}-{abi}")
    archive = host.build_script(
        "import bound", [make_wheel(host.directory, "bound", {"bound.py": "print('ran')"}, tag=tag)]
    )
    python = find_python("3.13" if VERSION_UNDER_TEST != "3.13" else "3.12")
    for command in ("inspect", "verify", "list-layers"):
        assert host.run(archive, command, env=TOOLS, python=python).stdout == run_wheeljar(command, archive).stdout
    host.run(archive, "extract", env=TOOLS, python=python)
    assert host.run(host.work_directory / "app").stdout == "ran\n"


def list_verification_errors(archive):
    return [line.strip() for line in assert_error(run_wheeljar("verify", archive, check=False)).splitlines()[1:]]


def test_verify_reports_each_corrupt_entry(archive):
    entries, data = read_zip_entries(archive), bytearray(archive.read_bytes())
    data[data.index(entries[KIT]) + 47] ^= 1
    data[data.index(entries["BOOT-INF/classpath.idx"]) + 5] ^= 1
    archive.write_bytes(data)
    names = [error.partition(": ")[0] for error in list_verification_errors(archive)]
    assert names == ["BOOT-INF/classpath.idx", KIT, f"{KIT}!/kit/__init__.py"]


def test_verify_detects_changes_with_valid_zip_checksums(archive):
    entries = read_zip_entries(archive)
    members = {**read_zip_entries(io.BytesIO(entries[KIT])), "kit/value.py": b"VALUE = 2\n", "kit/extra.py": b""}
    del members["single.py"]
    entries[KIT] = write_zip(io.BytesIO(), members).getvalue()
    del entries["BOOT-INF/lib/startup-1.0-py3-none-any.whl"]
    assert list_verification_errors(write_zip(archive, entries)) == [
        f"{KIT}: wrong SHA-256",
        f"{KIT}!/kit/extra.py: not in the wheel's RECORD",
        f"{KIT}!/kit/value.py: not the hash in the wheel's RECORD",
        f"{KIT}!/single.py: missing",
        "BOOT-INF/lib/startup-1.0-py3-none-any.whl: missing",
    ]


@pytest.mark.parametrize(
    "pattern",
    ["BOOT-INF/bytecode/kit-*", "BOOT-INF/index/*.idx", "_wheeljar/bytecode-*.pack", "_wheeljar/patterns-*.pack"],
)
def test_verify_checks_unzipped_archive(host, archive, pattern):
    shutil.unpack_archive(archive, host.work_directory, "zip")
    assert "is intact" in run_wheeljar("verify", host.work_directory).stdout
    (file,) = host.work_directory.glob(pattern)
    data = bytearray(file.read_bytes())
    data[-20] ^= 255
    file.write_bytes(data)
    assert [error.partition(": ")[0] for error in list_verification_errors(host.work_directory)] == [
        str(file.relative_to(host.work_directory))
    ]


def test_verify_prints_only_reason_per_entry(host, archive):
    shutil.unpack_archive(archive, host.work_directory, "zip")
    (sbom,) = host.work_directory.glob("META-INF/sbom/*")
    sbom.write_text("{}")
    assert list_verification_errors(host.work_directory) == [
        f"{sbom.relative_to(host.work_directory)}: it does not list the wheels' hashes"
    ]


@pytest.mark.parametrize("command", ["inspect", "verify", "list-layers", "extract"])
@pytest.mark.parametrize("kind", ["missing", "text", "cut short", "plain zip"])
def test_non_archive_fails_with_one_message(host, archive, command, kind):
    file = host.directory / "other.pyz"
    if kind == "plain zip":
        write_zip(file, {"__main__.py": ""})
    elif kind != "missing":
        file.write_bytes(b"hello" if kind == "text" else archive.read_bytes()[:-100])
    assert "other.pyz" in assert_error(run_wheeljar(command, file, cwd=host.work_directory, check=False))
    assert list(host.work_directory.iterdir()) == []


@pytest.mark.parametrize(
    "url",
    [
        "jar:file:demo.pyz!/{wheel}!/kit/data/deep/er/naïve name.json",
        "jar:file://{directory}/demo.pyz!/{wheel}!/kit/data/deep/er/na%C3%AFve%20name.json",
        "jar:nested:{directory}/demo.pyz/!{wheel}!/kit/data/deep/er/naïve name.json",
    ],
)
def test_cat_accepts_each_url_form(host, archive, url):
    assert run_wheeljar("cat", url.format(wheel=KIT, directory=host.directory), cwd=host.directory).stdout == "{}\n"


def test_tools_mode_cat_accepts_entry_name(host, archive):
    assert host.run(archive, "cat", f"{KIT}!/kit/value.py", env=TOOLS).stdout == "VALUE = 1\n"


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        (f"jar:file:demo.pyz!/{KIT}!/nothing.py", "has no entry nothing.py"),
        ("jar:file:demo.pyz!/__main__.py!/x", "not a zip"),
        ("jar:file:gone.pyz!/x", "cannot open"),
        ("jar:file:demo.pyz", "Write it as"),
        ("demo.pyz", "Write it as"),
    ],
)
def test_cat_reports_invalid_url(host, archive, url, expected_error):
    assert expected_error in assert_one_line_error(run_wheeljar("cat", url, cwd=host.directory, check=False))


def test_verify_identifies_extracted_environment(archive, tmp_path):
    run_wheeljar("extract", archive, "--destination", tmp_path / "tree")

    assert "is an installed tree" in assert_one_line_error(run_wheeljar("verify", tmp_path / "tree", check=False))
