"""An archive on an incompatible host restarts with a Python from PATH, or else fails with one line."""

import platform

import pytest
from support.factories import write_files
from support.processes import assert_one_line_error
from support.pythons import find_python
from support.wheelhouse import Wheelhouse, fake_platform_args

MACHINE = platform.machine()
WRONG_PYTHONS = pytest.mark.parametrize("version", ["3.6", "3.8", "3.9", "3.10", "3.15"])
PROGRAM = """
    import sys
    print(sys.version_info[:2], sys.flags.optimize, sys.stdout.write_through, sys.argv[1:], input())
    sys.exit(7)
"""


@pytest.fixture(scope="module")
def python_312_archive(tmp_path_factory):
    wheelhouse = Wheelhouse(tmp_path_factory.mktemp("for 3.12 é"))
    wheelhouse.add_wheels("part", f"cp312-cp312-manylinux_2_17_{MACHINE}")
    wheelhouse.build(PROGRAM, ["part"], "--python", find_python("3.12"))
    return wheelhouse.archive


def link_pythons(directory, **pythons):
    directory.mkdir(exist_ok=True)
    for name, version in pythons.items():
        (directory / name).symlink_to(find_python(version))
    return str(directory)


@pytest.mark.slow
@WRONG_PYTHONS
def test_restart_keeps_options_arguments_input_and_status(version, python_312_archive, host):
    """The first python3.12 is a version manager's shim for a Python that is not active."""
    shims = write_files(host.directory / "shims", {"python3.12": "#!/bin/sh\ncat\necho inactive >&2\nexit 127\n"})
    (shims / "python3.12").chmod(0o755)
    path = f"{shims}:{link_pythons(host.directory / 'bin', python3='3.13', python='3.12')}"
    arguments = ["two words", "", "-c", "--help"]

    result = host.run(
        "-u",
        "-O",
        python_312_archive,
        *arguments,
        python=find_python(version),
        env={"PATH": path},
        input="typed\n",
        check=False,
    )

    assert (result.returncode, result.stdout, result.stderr) == (7, f"(3, 12) 1 True {arguments} typed\n", "")


@pytest.mark.slow
def test_restart_prefers_python_with_bytecode(host):
    wheelhouse = Wheelhouse(host.directory)
    wheelhouse.build("import sys; print(sys.version_info[:2])", [], "--python", find_python("3.12"))
    path = link_pythons(host.directory / "bin", **{f"python{version}": version for version in ("3.10", "3.12", "3.13")})

    assert host.run(wheelhouse.archive, python=find_python("3.8"), env={"PATH": path}).stdout == "(3, 12)\n"


@pytest.mark.slow
@WRONG_PYTHONS
@pytest.mark.parametrize("imported", ["", "part", "_wheeljar"])
def test_wrong_python_error_names_required_version(version, imported, python_312_archive, host):
    command = ["-c", f"import sys; sys.path.append(sys.argv[1]); import {imported}"] if imported else []
    env = {"PATH": link_pythons(host.directory / "bin", python3="3.13")}

    message = assert_one_line_error(
        host.run(*command, python_312_archive, python=find_python(version), env=env, check=False)
    )

    assert (
        f"{python_312_archive} needs Python 3.12 on Linux {MACHINE} glibc 2.17+, but this is Python {version}."
        in message
    )


@pytest.mark.slow
def test_python_2_error_names_required_version(python_312_archive, host):
    message = assert_one_line_error(host.run(python_312_archive, python=find_python("2.7"), check=False))

    assert "needs Python 3.10 or later, but this is Python 2.7" in message


@pytest.mark.parametrize(
    ("platform_tag", "fake_platform", "expected_target", "expected_host"),
    [
        ("win_amd64", {}, "Windows x86_64", f"Linux {MACHINE} glibc"),
        ("manylinux_2_17_ppc64le", {}, "Linux ppc64le glibc 2.17+", f"Linux {MACHINE} glibc"),
        (f"musllinux_1_2_{MACHINE}", {}, f"Linux {MACHINE} musl", f"Linux {MACHINE} glibc"),
        (f"manylinux_2_99_{MACHINE}", {}, f"Linux {MACHINE} glibc 2.99+", f"Linux {MACHINE} glibc 2."),
        (f"manylinux2014_{MACHINE}", {"libc": None}, f"Linux {MACHINE} glibc 2.17+", f"Linux {MACHINE} musl"),
        (
            "macosx_14_0_arm64",
            {"system": "darwin", "machine": "arm64", "release": "22.6.0"},
            "macOS 14.0+ aarch64",
            "macOS 13.0 aarch64",
        ),
    ],
)
def test_wrong_platform_error_names_target_and_host(platform_tag, fake_platform, expected_target, expected_host, host):
    wheelhouse = Wheelhouse(host.directory)
    wheelhouse.add_wheels("part", f"py3-none-{platform_tag}")
    wheelhouse.build("", ["part"], "--platform", platform_tag)

    target_text, _, host_text = assert_one_line_error(
        host.run(*fake_platform_args(**fake_platform), wheelhouse.archive, check=False)
    ).partition(", but")

    assert target_text.endswith(f"needs Python 3.10 to 3.15 on {expected_target}")
    assert f" on {expected_host}" in host_text


@pytest.mark.slow
def test_wrong_platform_is_reported_on_old_python(host):
    wheelhouse = Wheelhouse(host.directory)
    wheelhouse.add_wheels("part", "py3-none-win_amd64")
    wheelhouse.build("", ["part"], "--platform", "windows")

    message = assert_one_line_error(host.run(wheelhouse.archive, python=find_python("3.6"), check=False))

    assert "on Windows x86_64, but this is Python 3.6" in message
