"""One archive for several Pythons and platforms, where each host uses the wheels for its target."""

import os
import platform
import sys
import zipfile

import pytest
from support.factories import NATIVE_TAG, compile_c, make_project, make_wheel
from support.processes import assert_one_line_error, build_archive, run, run_wheeljar
from support.pythons import BUILDER_VERSION, find_python
from support.wheelhouse import Wheelhouse, fake_platform_args

MACHINE = platform.machine()
LINUX = f"manylinux_2_17_{MACHINE}"
SHOW_BUILD = "import part\nprint(part.BUILD)"
#: Prints the ``BUILD`` of ``extra``, or None if it cannot be imported.
SHOW_EXTRA = "import importlib.util\nprint(importlib.util.find_spec('extra') and __import__('extra').BUILD)"


@pytest.fixture
def wheelhouse(host):
    return Wheelhouse(host.directory)


def repeat_option(option, *values):
    return [argument for value in values for argument in (option, value)]


def list_runtime_bytecode(host):
    return [*host.data_directory.glob("*/env/.wheeljar/bytecode/*"), *host.cache_directory.glob("wj-launchers/*")]


@pytest.mark.slow
def test_each_python_gets_its_wheels_and_bytecode(wheelhouse, host):
    versions = {"3.10": "cp310-cp310", "3.14": "cp314-cp314"}
    platforms = [LINUX, "win_amd64", "macosx_11_0_arm64"]
    wheelhouse.add_wheels("shared")
    wheelhouse.add_wheels("part", *(f"{abi}-{name}" for abi in versions.values() for name in platforms))
    pythons = repeat_option("--python", *map(find_python, versions))

    wheelhouse.build(
        f"import shared\n{SHOW_BUILD}",
        ["shared", "part"],
        *pythons,
        *repeat_option("--platform", LINUX, "windows", "macos"),
    )

    assert sorted(name.partition("-")[0] for name in wheelhouse.list_entries(".whl")) == [
        "app",
        *["part"] * 6,
        "shared",
    ]
    assert len([name for name in wheelhouse.list_entries(".pack") if name.startswith("shared")]) == 2
    for version, abi in versions.items():
        assert host.run(wheelhouse.archive, python=find_python(version)).stdout == f"1.0 {abi}-{LINUX}\n"
    assert not list_runtime_bytecode(host)


def test_each_host_gets_best_compatible_wheel(wheelhouse, host):
    old, new, musl = (f"py3-none-{name}_{MACHINE}" for name in ("manylinux_2_5", "manylinux_2_17", "musllinux_1_2"))
    wheelhouse.add_wheels("part", "py3-none-any", old, new, musl)
    platforms = ["macos", *(tag.removeprefix("py3-none-") for tag in (old, musl, new))]
    wheelhouse.build(SHOW_BUILD, ["part"], *repeat_option("--platform", *platforms))

    for fake_platform, tag in [
        ({}, new),
        ({"libc": "glibc 2.12"}, old),
        ({"libc": None}, musl),
        ({"machine": "s390x"}, "py3-none-any"),
    ]:
        assert host.run(*fake_platform_args(**fake_platform), wheelhouse.archive).stdout == f"1.0 {tag}\n"


def test_platforms_with_same_wheels_share_one_index(wheelhouse):
    wheelhouse.add_wheels("part")
    wheelhouse.build(SHOW_BUILD, ["part"], *repeat_option("--platform", "linux", "macos", "windows"))

    assert len([name for name in wheelhouse.list_entries(".idx") if name.startswith("cp3")]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("version", sorted({"3.10", "3.11", "3.12", "3.13", "3.14", "3.15"} - {BUILDER_VERSION}))
def test_pure_archive_compiles_once_on_another_python(version, wheelhouse, host):
    wheelhouse.add_wheels("part")
    wheelhouse.build(SHOW_BUILD, ["part"])
    options = {"python": find_python(version), "env": {"PYTHONDONTWRITEBYTECODE": "1", "WHEELJAR_DEBUG": "1"}}

    first, second = (host.run(wheelhouse.archive, **options) for _ in range(2))

    assert first.stdout == second.stdout == "1.0 py3-none-any\n"
    assert len(list_runtime_bytecode(host)) == 3  # The launcher, the script and its one import.
    assert "writing" in first.stderr
    assert "writing" not in second.stderr


def test_wheel_for_other_platform_is_not_importable(wheelhouse, host):
    wheelhouse.add_wheels("extra")
    wheelhouse.build(SHOW_EXTRA, ["extra; sys_platform == 'win32'"], "--platform", "windows")

    assert "extra-1.0-py3-none-any.whl" in wheelhouse.list_entries(".whl")
    assert host.run(wheelhouse.archive).stdout == "None\n"


def test_pure_archive_rejects_host_with_missing_wheel(wheelhouse, host):
    wheelhouse.add_wheels("extra")
    wheelhouse.build(SHOW_EXTRA, ["extra; sys_platform == 'linux'"], "--platform", "windows")

    assert "on macOS/Windows, but this is" in assert_one_line_error(host.run(wheelhouse.archive, check=False))


def test_marker_may_name_rare_architecture(wheelhouse, host):
    wheelhouse.add_wheels("extra")
    wheelhouse.build(SHOW_EXTRA, ["extra; platform_machine == 's390x'"])

    assert host.run(wheelhouse.archive).stdout == "None\n"
    assert "on Linux s390x" in assert_one_line_error(
        host.run(*fake_platform_args(machine="s390x"), wheelhouse.archive, check=False)
    )


def test_same_version_from_two_sources_stays_distinct(wheelhouse, host):
    posix_wheel, windows_wheel = (
        make_wheel(wheelhouse.directory / name, "part", {"part.py": f"BUILD = '{name}'"}) for name in ("a", "b")
    )
    requirements = [
        f"part @ {posix_wheel.as_uri()} ; os_name != 'nt'",
        f"part @ {windows_wheel.as_uri()} ; os_name == 'nt'",
    ]

    wheelhouse.build(SHOW_BUILD, requirements, "--platform", "windows")
    assert "on Windows, but" in assert_one_line_error(host.run(wheelhouse.archive, check=False))

    wheelhouse.build(SHOW_BUILD, requirements, *repeat_option("--platform", "windows", LINUX))
    assert host.run(wheelhouse.archive).stdout == "a\n"


def test_markers_are_evaluated_per_patch_release(wheelhouse, host):
    """The archive is built by one patch release and deployed to another."""
    major, minor, patch = map(int, run(host.python, "-V").stdout.split()[1].partition("rc")[0].split("."))
    wheelhouse.add_wheels("extra")
    wheelhouse.build(SHOW_EXTRA, [f"extra; python_full_version > '{major}.{minor}.{patch}'"], "--python", host.python)

    assert host.run(wheelhouse.archive).stdout == "None\n"
    assert host.run(*fake_platform_args(patch=patch + 1), wheelhouse.archive).stdout == "1.0 py3-none-any\n"


@pytest.mark.slow
def test_each_python_gets_its_resolved_version(wheelhouse, host):
    wheelhouse.add_wheels("part", version="1.0")
    wheelhouse.add_wheels("part", version="2.0")
    requirements = ["part==1.0; python_version < '3.13'", "part==2.0; python_version >= '3.13'"]
    wheelhouse.build(SHOW_BUILD, requirements, *repeat_option("--python", find_python("3.12"), find_python("3.14")))

    outputs = [
        host.run(wheelhouse.archive, python=find_python(version)).stdout[:3] for version in ("3.10", "3.13", "3.14")
    ]

    assert outputs == ["1.0", "2.0", "2.0"]


@pytest.mark.slow
def test_stable_abi_wheel_serves_later_pythons(wheelhouse, host):
    wheelhouse.add_wheels("part", f"cp311-abi3-{LINUX}")
    wheelhouse.build(SHOW_BUILD, ["part"], "--python", find_python("3.12"))

    assert host.run(wheelhouse.archive, python=find_python("3.14")).stdout == f"1.0 cp311-abi3-{LINUX}\n"
    too_old = host.run(wheelhouse.archive, python=find_python("3.10"), env={"PATH": ""}, check=False)
    assert "needs Python 3.11 to 3.15 on Linux" in assert_one_line_error(too_old)


@pytest.mark.slow
def test_missing_python_gets_wheels_without_bytecode(wheelhouse, host):
    """The patch release does not exist, and the archive still runs on the other patch releases."""
    wheelhouse.add_wheels("part", f"cp314-cp314-{LINUX}")

    result = wheelhouse.build(SHOW_BUILD, ["part"], "--python", "3.14.77")

    assert "warning: found no Python 3.14.77" in result.stderr
    assert wheelhouse.list_entries(".pack") == []
    assert host.run(wheelhouse.archive, python=find_python("3.14")).stdout == f"1.0 cp314-cp314-{LINUX}\n"


@pytest.mark.slow
def test_same_name_wheels_built_by_two_pythons_are_both_packed(host):
    hook = """
        import pathlib, sys, setuptools

        pathlib.Path("src/{0}/built.py").write_text(f"BY = {{sys.version_info[1]}}")
        setuptools.setup()
    """
    files = {"src/part/__init__.py": "", "setup.py": hook.format("part")}
    part = make_project(host.directory / "part", files, name="part", scripts={}, backend="setuptools")
    main = "import demo.built, part.built\ndef main():\n    print(demo.built.BY, part.built.BY)"
    files = {"src/demo/__init__.py": main, "setup.py": hook.format("demo")}
    demo = make_project(host.directory / "demo", files, dependencies=[f"part @ {part.as_uri()}"], backend="setuptools")
    archive = host.directory / "app.pyz"

    build_archive(demo, archive, *repeat_option("--python", find_python("3.12"), find_python("3.13")))

    assert "is intact" in run_wheeljar("verify", archive).stdout
    with zipfile.ZipFile(archive) as outer:
        outer.extractall(host.directory / "unzipped")
    for location in (archive, host.directory / "unzipped"):
        assert [host.run(location, python=find_python(name)).stdout for name in ("3.12", "3.13")] == [
            "12 12\n",
            "13 13\n",
        ]


def test_local_wheel_requires_glibc_of_its_binaries(wheelhouse, host):
    """The wheel's tag has no glibc version. getrandom was added in glibc 2.25."""
    library = compile_c("long getrandom(); long draw(char *to) { return getrandom(to, 1, 0); }", "-shared", "-fPIC")
    wheel = make_wheel(
        wheelhouse.directory, "part", {"part.py": "BUILD = 'local'", "libpart.so": library}, tag=NATIVE_TAG
    )

    message = assert_one_line_error(wheelhouse.build(SHOW_BUILD, [wheel], "--platform", LINUX, check=False))
    assert f"{wheel.name} needs glibc 2.25" in message

    wheelhouse.build(SHOW_BUILD, [wheel])
    assert host.run(wheelhouse.archive).stdout == "local\n"
    assert "glibc 2.25+" in assert_one_line_error(
        host.run(*fake_platform_args(libc="glibc 2.17"), wheelhouse.archive, check=False)
    )


def test_missing_wheel_error_lists_available_wheels(wheelhouse):
    wheelhouse.add_wheels("part", f"cp311-cp311-{LINUX}", f"cp312-cp312-{LINUX}", "cp311-abi3-macosx_11_0_arm64")
    wheelhouse.archive.write_bytes(b"earlier")

    message = wheelhouse.build(SHOW_BUILD, ["part"], "--platform", "windows", check=False).stderr

    assert "part 1.0 has no wheel for Python" in message
    assert f"macosx_11_0_arm64 (cp311+); {LINUX} (cp311, cp312)" in message
    assert wheelhouse.archive.read_bytes() == b"earlier"


def test_native_sdist_is_not_built_for_other_platform(wheelhouse):
    """The sdist is not read."""
    wheelhouse.add_wheels("part", f"py3-none-{LINUX}")
    (wheelhouse.wheels / "part-1.0.tar.gz").write_bytes(b"")

    message = assert_one_line_error(wheelhouse.build(SHOW_BUILD, ["part"], "--platform", "macos", check=False))

    assert f"on macOS 14.0 aarch64, and none can be built for it here. It has wheels for: {LINUX} (py3)" in message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--platform", "solaris"], "unknown platform 'solaris'"),
        (["--platform", "windows-s390x"], "unknown platform 'windows-s390x'"),
        (["--python", "3.5"], "archives run on Python 3.10 to 3.15, not 3.5"),
        (["--python", "3.99"], "archives run on Python 3.10 to 3.15, not 3.99"),
        (["--python", "newest"], "found no Python 'newest'"),
        (["--python", "/bin/true"], "/bin/true does not run as Python"),
    ],
)
def test_invalid_target_is_rejected(options, expected, wheelhouse):
    assert expected in assert_one_line_error(wheelhouse.build("", [], *options, check=False))


def test_bare_linux_wheel_is_packed_for_another_architecture(wheelhouse):
    wheel = make_wheel(wheelhouse.directory, "part", {"part.py": ""}, tag="py3-none-linux_aarch64")

    wheelhouse.build("", [wheel], "--platform", "manylinux_2_28_aarch64")
    assert wheel.name in wheelhouse.list_entries(".whl")

    message = assert_one_line_error(wheelhouse.build("", [wheel], "--platform", "windows", check=False))
    assert "It has wheels for: linux_aarch64 (py3)" in message


def test_bare_linux_wheel_with_glibc_symbols_is_rejected_for_musl(wheelhouse):
    library = compile_c('#include <stdio.h>\nvoid greet(void) { puts("hello"); }', "-shared", "-fPIC")
    wheel = make_wheel(wheelhouse.directory, "part", {"part/library.so": library}, tag=NATIVE_TAG)

    message = assert_one_line_error(
        wheelhouse.build("", [wheel], "--platform", f"musllinux_1_2_{MACHINE}", check=False)
    )

    assert "is linked against glibc" in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_python_version_file_with_byte_order_mark_is_followed(encoding, tmp_path):
    (tmp_path / "main.py").touch()
    (tmp_path / ".python-version").write_text("3.11\r\n", encoding, newline="")
    path = f"{os.path.dirname(sys.executable)}:{find_python('3.11').parent}:{os.environ['PATH']}"

    result = run_wheeljar("build", tmp_path, env={"PATH": path})

    assert run(find_python("3.11"), "-m", "zipfile", "-l", result.stdout.split()[1][:-1]).stdout.count(".cp311.pack")
