"""``--exclude-with-deps``."""

import pytest
from support.index_server import format_pyproject
from support.processes import run, run_uv

import wheeljar


@pytest.fixture
def sdk_wheels(index_server):
    """The dependencies of "sdk" have a cycle, an extra, and a package that "client" also requires."""
    index_server.add_wheel("client", "1.0", "transport")
    index_server.add_wheel("transport", "1.0", "codec")
    index_server.add_wheel("codec")
    return [
        index_server.add_wheel("sdk", "1.0", "core[more]", "transfer"),
        index_server.add_wheel("core", "1.0", "transport", "sdk", "signer; extra == 'more'"),
        index_server.add_wheel("transfer", "1.0", "core"),
        index_server.add_wheel("signer"),
    ]


PACKED = "client: public 1.0 | codec: public 1.0 | transport: public 1.0"


@pytest.mark.parametrize("lock_name", [None, "uv.lock", "pylock.toml"])
def test_exclude_with_deps_keeps_shared_dependencies(index_server, sdk_wheels, lock_name):
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")
    index_server.write_project({"pyproject.toml": format_pyproject("sdk", "client")})
    if lock_name == "uv.lock":
        index_server.harness.run_uv("lock", cwd=index_server.project)
    elif lock_name:
        index_server.harness.run_uv("pip", "compile", "pyproject.toml", "-o", lock_name, cwd=index_server.project)
        (index_server.project / "pyproject.toml").unlink()

    result = index_server.harness.build(index_server.project, "--exclude-with-deps", "SDK")

    assert index_server.harness.host.run(index_server.harness.archive).stdout.strip() == PACKED
    assert "Excluded the dependencies of SDK: core, signer, transfer\n" in result.stderr
    assert "which are also required: codec, transport\n" in result.stderr


def test_exclude_with_deps_key_keeps_direct_requirements(index_server, sdk_wheels):
    index_server.write_project(
        {"pyproject.toml": format_pyproject("sdk", "signer", tables='[tool.wheeljar]\nexclude-with-deps = ["sdk"]')}
    )

    assert index_server.build_and_run() == "signer: public 1.0"


def test_exclude_with_deps_follows_packaged_application(index_server, sdk_wheels):
    index_server.add_wheel("tool", "1.0", "sdk", "client")
    arguments = [
        "--package",
        "tool",
        "--main",
        "python",
        "--exclude-with-deps",
        "sdk",
        "-o",
        index_server.harness.archive,
    ]

    index_server.harness.run_wheeljar("build", *arguments)

    assert sorted(name.partition("-")[0] for name in index_server.harness.read_wheels()) == [
        "client",
        "codec",
        "tool",
        "transport",
    ]


def test_exclude_with_deps_imports_from_host(index_server, sdk_wheels, tmp_path):
    host, python = index_server.harness.host, tmp_path / "venv" / "bin" / "python"
    run(host.python, "-m", "venv", "--without-pip", tmp_path / "venv")
    run_uv("pip", "install", "--no-deps", "--python", python, *sdk_wheels)
    source = "import sdk, transfer, signer\nprint(sdk.NOTE, transfer.NOTE, signer.NOTE)"
    index_server.write_project({"requirements.txt": "--no-index\n-f ../site/public\nsdk", "main.py": source})

    result = wheeljar.build(
        index_server.project, index_server.harness.archive, python=[str(host.python)], exclude_with_deps=["sdk"]
    )

    assert (result.wheels, result.warnings) == (("app-0-py3-none-any.whl",), ())
    assert host.run(result.path, python=python).stdout == "public 1.0 public 1.0 public 1.0\n"


def test_exclude_with_deps_rejects_unknown_name(index_server, sdk_wheels):
    index_server.write_project({"requirements.txt": "sdk"})

    assert "Did you mean 'sdk'?" in index_server.assert_build_fails("--exclude-with-deps", "sdkk")
