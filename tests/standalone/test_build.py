"""Which Python is bundled, and for which platforms."""

import http.server
import json
import os
import random
import shutil
import threading
import zipfile
from functools import partial

import pytest
from support.factories import compile_c, make_project, make_script, write_files
from support.processes import REPOSITORY, assert_one_line_error, run, run_wheeljar
from support.pythons import BUILDER_VERSION, find_python

from wheeljar.standalone import binaries

HELLO = (
    "import sys, decimal, platform; print(platform.machine(), '%d.%d' % sys.version_info[:2], decimal.Decimal(1) / 2)"
)
MACHINE = os.uname().machine


@pytest.fixture
def build_standalone(pythonless_host):
    script = make_script(pythonless_host.work_directory / "hello.py", HELLO)
    return lambda *options, **kwargs: run_wheeljar(
        "build", script, "--standalone", *options, cwd=pythonless_host.work_directory, **kwargs
    )


def test_pinned_project_rebuilds_offline_reproducibly(pythonless_host):
    code = "import os, sys\ndef main():\n    print(sys.version.split()[0], sys.flags.dev_mode, os.environ['MODE'])\n"
    settings = '[tool.wheeljar]\nstandalone = true\npython-args = "-X dev"\nenv = {MODE = "live"}\nsmoke = []'
    project = make_project(
        pythonless_host.work_directory,
        {"src/demo/__init__.py": code, ".python-version": BUILDER_VERSION},
        extra=settings,
    )
    run_wheeljar("build", project)
    version, *rest = pythonless_host.run(file := project / "dist" / "demo").stdout.split()
    assert (version.rpartition(".")[0], rest) == (BUILDER_VERSION, ["True", "live"])
    first = file.read_bytes()
    run_wheeljar("build", project, "--no-smoke", env={"UV_OFFLINE": "1", "TZ": "Asia/Tokyo"}, umask=0o077)
    assert file.read_bytes() == first


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.10", "3.14t", "3.15"])
def test_other_python_versions_start_before_unpacking(version, build_standalone, pythonless_host):
    build_standalone("--python", version)
    for _, options in pythonless_host.iterate_starts():
        result = pythonless_host.run("dist/hello", **options)
        assert (result.stdout, result.stderr) == (f"{MACHINE} {version.removesuffix('t')} 0.5\n", "")


@pytest.mark.slow
def test_patch_version_bound_selects_older_python(pythonless_host):
    source = '# /// script\n# requires-python = ">=3.11,<3.11.16"\n# ///\nimport sys; print(*sys.version_info[:3])'
    run_wheeljar(
        "build",
        write_files(pythonless_host.work_directory, {"old.py": source}) / "old.py",
        "--standalone",
        cwd=pythonless_host.work_directory,
    )
    assert (3, 11, 0) <= tuple(map(int, pythonless_host.run("dist/old").stdout.split())) < (3, 11, 16)


@pytest.mark.slow
def test_empty_or_corrupt_cache_gives_same_bytes(build_standalone, pythonless_host):
    build_standalone("--python", BUILDER_VERSION, "-o", "warm")
    build_standalone(
        "--python", BUILDER_VERSION, "-o", "cold", env={"WHEELJAR_CACHE": str(pythonless_host.directory / "cache")}
    )
    assert (pythonless_host.work_directory / "warm").read_bytes() == (
        pythonless_host.work_directory / "cold"
    ).read_bytes()
    next(pythonless_host.directory.glob("cache/wj-build/python-copies/*/bin/*")).unlink()
    build_standalone(
        "--python", BUILDER_VERSION, "-o", "cold", env={"WHEELJAR_CACHE": str(pythonless_host.directory / "cache")}
    )
    assert (pythonless_host.work_directory / "warm").read_bytes() == (
        pythonless_host.work_directory / "cold"
    ).read_bytes()


@pytest.mark.slow
def test_python_is_repacked_when_wheeljar_changes(build_standalone, pythonless_host):
    code = shutil.copytree(REPOSITORY / "src/wheeljar", pythonless_host.directory / "src/wheeljar")
    env = {"PYTHONPATH": code.parent, "WHEELJAR_CACHE": pythonless_host.directory / "cache"}
    build_standalone("--python", BUILDER_VERSION, env=env)
    with (code / "pack/scanning.py").open("a") as file:
        file.write("# Changed.\n")
    build_standalone("--python", BUILDER_VERSION, env=env)
    assert len(list(pythonless_host.directory.glob("cache/wj-build/pythons/*/*.whl"))) == 2


@pytest.mark.slow
def test_relocatable_installed_python_is_bundled(build_standalone, pythonless_host):
    python = find_python("3.14t")
    build_standalone("--python", python)
    wrapper = pythonless_host.create_wrapper(["-t", "tmpfs", "none", python.resolve().parents[1]])
    assert pythonless_host.run("dist/hello", python=wrapper).stdout == f"{MACHINE} 3.14 0.5\n"
    (bundled,) = pythonless_host.list_pythons()
    original_prefix = bytes(python.resolve().parents[1])
    assert not [file for file in bundled.rglob("*") if file.is_file() and original_prefix in file.read_bytes()]


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--platform", "windows"], "does not build for Windows"),
        (["--platform", "musllinux_1_2_x86_64"], "does not build for Linux x86_64 musl"),
        (["--python", "3.12", "--python", "3.13"], "one Python for one platform"),
        (["--python", "3.9"], "archives run on Python 3.10"),
        (["--python", "3.12.777"], "conda-forge has no Python 3.12.777"),
        (["--python", "/usr/bin/python3"], "cannot be moved"),
        (["--shebang", "/usr/bin/python3"], "takes no shebang"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_options_are_rejected(options, expected_error, build_standalone, pythonless_host):
    assert expected_error in assert_one_line_error(build_standalone(*options, check=False))
    assert not (pythonless_host.work_directory / "dist").exists()


def test_missing_extra_is_reported(build_standalone, pythonless_host):
    shadow_directory = write_files(pythonless_host.directory / "hiding", {"rattler.py": "raise ImportError"})
    env_vars = {"PYTHONPATH": str(shadow_directory), "WHEELJAR_CACHE": str(pythonless_host.directory / "cache")}
    assert "wheeljar[standalone]" in assert_one_line_error(
        build_standalone("--python", "3.13", env=env_vars, check=False)
    )


def test_package_with_wrong_hash_is_rejected(build_standalone, pythonless_host):
    subdir = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[MACHINE]
    record = {"version": "3.13.0", "build": "0", "build_number": 0, "depends": [], "subdir": subdir, "sha256": "0" * 64}
    packages = {f"{name}-3.13.0-0.conda": {**record, "name": name} for name in ("python", "libstdcxx")}
    files = {f"{subdir}/repodata.json": json.dumps({"packages.conda": packages}), "noarch/repodata.json": "{}"}
    channel = write_files(
        pythonless_host.directory / "channel", files | {f"{subdir}/{name}": "swapped" for name in packages}
    )
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=channel)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        mirror_env = {"WHEELJAR_CONDA_FORGE": f"http://127.0.0.1:{server.server_port}/"}
        result = build_standalone(
            "--python",
            "3.13",
            env=mirror_env | {"WHEELJAR_CACHE": str(pythonless_host.directory / "cache")},
            check=False,
        )
        server.shutdown()
    assert "hash mismatch for python-3.13.0" in assert_one_line_error(result)


@pytest.mark.slow
def test_macos_binaries_are_packed_unmodified(build_standalone, pythonless_host, build_cache):
    from rattler.package_streaming import extract

    build_standalone("--python", "3.14", "--platform", "macos")
    with zipfile.ZipFile(pythonless_host.work_directory / "dist" / "hello") as outer:
        (entry,) = [name for name in outer.namelist() if name.startswith("BOOT-INF/python/cpython")]
        wheel = zipfile.ZipFile(outer.extract(entry, pythonless_host.directory))
    bundled = {name.partition(".data/data/")[2]: wheel.read(name) for name in wheel.namelist()}
    for number, package in enumerate(build_cache.glob(f"wj-build/wheels/*/python-{entry.split('-')[2]}-*.conda")):
        extract(package, pythonless_host.directory / f"package{number}")
    originals = {file.read_bytes() for file in pythonless_host.directory.glob("package*/bin/python3.*")}
    assert bundled["bin/python3.14"] in originals
    assert {"lib/libz.1.dylib", "lib/libssl.3.dylib"} <= set(bundled)
    assert not [name for name in bundled if "libreadline" in name]


def test_stripped_program_still_runs(tmp_path):
    rng = random.Random(7)
    for options in (["-g"], ["-g", "-no-pie"], ["-g3", "-Wl,-z,max-page-size=65536"], ["-s"]):
        numbers = [rng.randrange(100) for _ in range(rng.randrange(1, 5000))]
        source = (
            f"int a[] = {{{str(numbers)[1:-1]}}}; int b[999]; int main() {{ return a[{len(numbers) - 1}] + b[998]; }}"
        )
        program = compile_c(source, *options)
        (file := tmp_path / "program").write_bytes(binaries.strip_sections(program))
        file.chmod(0o755)
        assert run(file, check=False).returncode == numbers[-1]
        assert binaries.list_needed_libraries(file.read_bytes()) == ["libc.so.6"]
        sections = run("readelf", "-S", file)
        assert (".text" in sections.stdout, ".debug_" in sections.stdout, sections.stderr) == (True, False, "")
