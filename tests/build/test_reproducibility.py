"""The same inputs give the same bytes."""

import io
import os
import zipfile

import pytest
from support.factories import make_project, make_script, make_wheel, write_files
from support.processes import assert_one_line_error, build_archive, run_wheeljar
from support.pythons import BUILDER_VERSION, find_python

#: The marshal output for this module has depended on hash seeds, addresses and interned strings.
MODULE = """
    def main(word="utf_8"):
        print(word in {"ascii", "utf_8", "latin_1", "c", "-", "é"}, word in {None, 1, ...}, "surrogateescape")
"""
PLAIN = "def other(word, codecs='', aliases='utf-8'):\n    return word in {'ascii', 'utf_8', 'x', '', 'é'}\n"
EXTENSION = """
    #include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
    PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
CONDITIONS = [
    ("a", 0o022, 1_000_000_000, {"PYTHONHASHSEED": "1", "TZ": "UTC", "LC_ALL": "C.UTF-8"}),
    (
        "deeper/b é",
        0o077,
        1_700_000_000,
        {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONOPTIMIZE": "1"},
    ),
]


def make_source(kind, directory):
    wheel = make_wheel(
        directory.parent, "part", {"part/__init__.py": MODULE, "part/plain.py": PLAIN, "part/a.txt": "a"}
    )
    if kind == "script":
        return make_script(directory / "app.py", f"{MODULE}\n    main()", ["part"])
    if kind == "directory":
        files = {"main.py": "import lib.b\nlib.b.main()", "lib/b.py": MODULE, "lib/a.py": PLAIN, "Z.txt": ""}
        return write_files(directory, {**files, "requirements.txt": f"../{wheel.name}"})
    files = {"src/demo/__init__.py": MODULE, "src/demo/plain.py": PLAIN}
    if kind == "extension":
        setup = "from setuptools import *\nsetup(ext_modules=[Extension('demo.fast', ['fast.c'])])"
        files |= {"fast.c": EXTENSION, "setup.py": setup}
    backend = "hatchling" if kind == "hatchling" else "setuptools"
    return make_project(directory, files, dependencies=["part"], backend=backend)


def read_nested_entries(data):
    """Map the entries of the zip ``data`` to their bytes, recursively, so that a failure locates the difference."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    return {name: read_nested_entries(data) if name.endswith(".whl") else data for name, data in entries.items()}


@pytest.mark.parametrize(
    ("kind", "version"),
    [
        ("script", BUILDER_VERSION),
        ("directory", BUILDER_VERSION),
        ("hatchling", BUILDER_VERSION),
        pytest.param("setuptools", "3.10", marks=pytest.mark.slow),
        pytest.param("extension", BUILDER_VERSION, marks=pytest.mark.slow),
        pytest.param("directory", "3.14", marks=pytest.mark.slow),
    ],
)
def test_archive_is_independent_of_path_time_umask_seed_and_cache(kind, version, host):
    archives = []
    for parent_name, umask, time, env_vars in CONDITIONS:
        directory = host.directory / parent_name / "app"
        source = make_source(kind, directory)
        for path in directory.rglob("*"):
            path.chmod(path.stat().st_mode & ~umask)
            os.utime(path, (time, time))
        env = {**env_vars, "WHEELJAR_CACHE": directory.with_name("cache"), "UV_FIND_LINKS": directory.parent.as_uri()}
        archive = directory.with_name("app.pyz")
        for _ in ("cold",) if archives else ("cold", "warm"):
            options = ["--python", find_python(version), "-o", archive]
            run_wheeljar("build", source, *options, env=env, umask=umask, cwd=directory.parent)
            archives.append(archive.read_bytes())

    first, *others = map(read_nested_entries, archives)
    assert [name for other in others for name in first if first[name] != other.get(name)] == []
    assert archives[0] == archives[1] == archives[2]
    assert host.run(archive, python=find_python(version)).stdout == "True False surrogateescape\n"


def test_archive_is_independent_of_earlier_builds(host):

    source = make_source("directory", host.directory / "app")

    def build_with_cache(cache):
        env = {"WHEELJAR_CACHE": host.directory / cache, "TEST_PRELOAD": "0"}  # Each build has its own hash seed.
        build_archive(source, host.directory / "app.pyz", env=env)
        return (host.directory / "app.pyz").read_bytes()

    before = build_with_cache("used")
    write_files(source, {"lib/a.py": PLAIN + "EDITED = True\n"})

    assert before != build_with_cache("used") == build_with_cache("empty")


@pytest.mark.parametrize(
    ("epoch", "date", "time"),
    [
        (None, (1980, 2, 1, 0, 0, 0), None),
        ("1700000000", (2023, 11, 14, 22, 13, 20), "2023-11-14T22"),
        ("0", (1980, 1, 1, 0, 0, 0), "1970-01-01T00"),
    ],
)
def test_source_date_epoch_sets_timestamps(epoch, date, time, host):
    archive = host.directory / "app.pyz"
    env = {"SOURCE_DATE_EPOCH": epoch, "TZ": "Asia/Tokyo"}
    build_archive(make_project(host.directory / "demo", backend="setuptools"), archive, env=env)

    with zipfile.ZipFile(archive) as outer:
        assert {entry.date_time for entry in outer.infolist()} == {date}
        build_info = outer.read("META-INF/build-info.properties").decode()
    assert f"build.time={time}" in build_info if time else "build.time" not in build_info
    assert host.run(archive).stdout == "hello\n"


def test_source_date_epoch_must_be_numeric(host):
    script = make_script(host.directory / "app.py", "")
    result = run_wheeljar("build", script, env={"SOURCE_DATE_EPOCH": "today"}, cwd=host.work_directory, check=False)

    assert "SOURCE_DATE_EPOCH is 'today'" in assert_one_line_error(result)
