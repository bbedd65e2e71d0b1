"""Every command still reads an archive that the first release built."""

import gzip
import json
import os

import pytest
from support.factories import make_project, make_script
from support.images import Link, create_tar, read_image, write_oci_archive
from support.processes import run_wheeljar
from support.pythons import VERSION_UNDER_TEST
from support.releases import FORMAT_1_COMMIT, Release

PROGRAM = """
import pathlib, subprocess, sys, time, kit.value
def main():
    print(kit.value.VALUE, pathlib.Path(kit.DIRECTORY, "types.pyi").read_text(), end="", flush=True)
    subprocess.run(["kit", "hi"], check=True)
    time.sleep(60 * (sys.argv[1:] == ["serve"]))
if __name__ == "__main__":
    main()
"""
OUTPUT = "1 VALUE: int\nkit says hi\n"


@pytest.fixture(scope="module", params=["script", "project"])
def format_1_archive(request, bare_python, pure_wheels, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    if request.param == "script":
        program = make_script(directory / "app.py", PROGRAM, pure_wheels)
    else:
        program = make_project(directory / "demo", {"src/demo/__init__.py": PROGRAM}, dependencies=pure_wheels)
    return Release(FORMAT_1_COMMIT, directory).build(program, directory / "old.pyz", bare_python)


def test_report_commands_read_format_1(format_1_archive):
    report = json.loads(run_wheeljar("inspect", format_1_archive, "--json").stdout)

    assert report["manifest"]["Wheeljar-Format"] == "1"
    assert "kit/value.py" in next(wheel for wheel in report["wheels"] if wheel["name"] == "kit")["writes"][0]["files"]
    assert "is intact" in run_wheeljar("verify", format_1_archive).stdout
    assert run_wheeljar("list-layers", format_1_archive).stdout.split()[0] == "dependencies"
    assert (
        run_wheeljar("cat", f"jar:file:{format_1_archive}!/BOOT-INF/lib/kit-1.0-py3-none-any.whl!/kit/value.py").stdout
        == "VALUE = 1\n"
    )
    assert "build.version=" in run_wheeljar("build-info", format_1_archive).stdout


@pytest.mark.parametrize("options", [[], ["--launcher"]], ids=["tree", "launcher"])
def test_extracted_format_1_archive_runs(options, format_1_archive, host):
    run_wheeljar("extract", format_1_archive, "--destination", host.work_directory / "out", *options)

    assert host.run(host.work_directory / "out").stdout == OUTPUT


def test_run_start_stop_and_repackage_accept_format_1(format_1_archive, host):
    env = {"WHEELJAR_CACHE": host.cache_directory}
    run_wheeljar("repackage", format_1_archive, "-o", host.work_directory / "copy.pyz")

    assert run_wheeljar("run", host.work_directory / "copy.pyz", env=env).stdout == OUTPUT
    run_wheeljar("start", format_1_archive, "--", "serve", env=env)
    run_wheeljar("stop", format_1_archive, env=env)
    assert next(host.cache_directory.glob("wj-started/*/output.log")).read_text() == OUTPUT


def test_build_image_accepts_format_1(format_1_archive, host):
    python = {f"usr/bin/python{VERSION_UNDER_TEST}": b"", "usr/bin/python3": Link(f"python{VERSION_UNDER_TEST}")}
    base = write_oci_archive(host.work_directory / "base.tar", create_tar(python))

    run_wheeljar("build-image", format_1_archive, "--base", base, "-o", host.work_directory / "image.tar")

    assert b"site-packages/kit/value.py" in b"".join(
        map(gzip.decompress, read_image(host.work_directory / "image.tar")[1])
    )


def test_format_1_user_data_survives_cache_commands_and_new_archives(format_1_archive, host):
    env = {"WHEELJAR_CACHE": host.cache_directory, "HOME": host.home}
    host.run(format_1_archive)
    (user_file := next(host.cache_directory.glob("wj-run/*")) / "data.db").write_text("rows")
    os.utime(user_file.parent, (0, 0))

    host.run(host.build_script(""), env=env)
    for command in ("prune", "clean"):
        run_wheeljar("cache", command, env=env)

    assert user_file.read_text() == "rows"
