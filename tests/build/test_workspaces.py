"""uv workspaces, uv's ``required-version``, and pixi manifests."""

import pytest
from support.factories import write_files
from support.index_server import PRINT_NOTES, format_pyproject
from support.processes import assert_one_line_error

ROOT = """
[dependency-groups]
production = ["server"]
shared = ["unused"]
[tool.uv.workspace]
members = ["services/*"]
"""
MEMBER_TABLES = '[project.optional-dependencies]\nmore = ["optional"]\n[dependency-groups]\nshared = ["own"]'


@pytest.fixture
def workspace(index_server):
    """Its member is named "app", and so is a package on the index."""
    for name in ("app", "server", "unused", "own", "optional", "lib"):
        index_server.add_wheel(name)
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")
    files = {
        "pyproject.toml": ROOT,
        "services/api/pyproject.toml": format_pyproject("lib", tables=MEMBER_TABLES),
        "services/api/main.py": PRINT_NOTES,
    }
    return write_files(index_server.harness.directory / "workspace", files)


@pytest.mark.parametrize("working_directory", [".", "services", "services/api"])
def test_package_option_builds_member_from_its_lock(index_server, workspace, working_directory):
    index_server.harness.run_uv("lock", cwd=workspace)
    index_server.add_wheel("lib", "2.0")

    index_server.harness.run_wheeljar("build", "--package", "App[more]", cwd=workspace / working_directory)

    output = index_server.harness.host.run(workspace / working_directory / "dist" / "app.pyz").stdout
    assert output == "lib: public 1.0 | optional: public 1.0\n"


def test_package_option_selects_member_of_source(index_server, workspace):
    assert index_server.harness.build_and_run(workspace, "--package", "app") == "lib: public 1.0"
    assert "give --package one of: app." in index_server.harness.assert_build_fails(workspace)


def test_package_key_selects_member(index_server, workspace):
    write_files(workspace, {"pyproject.toml": f'{ROOT}[tool.wheeljar]\npackage = "app"'})

    assert index_server.harness.build_and_run(workspace) == "lib: public 1.0"


@pytest.mark.parametrize("packages", [["app==1.0"], ["app@latest"], ["server", "app"]])
def test_package_option_never_packs_same_name_index_package(index_server, workspace, packages):
    options = [f"--package={package}" for package in packages]

    result = index_server.harness.run_wheeljar("build", *options, cwd=workspace, check=False)

    assert "app is a member of this uv workspace" in assert_one_line_error(result)


@pytest.mark.parametrize("is_locked", [False, True])
def test_member_uses_root_group(index_server, workspace, is_locked):
    if is_locked:
        index_server.harness.run_uv("lock", cwd=workspace)

    output = index_server.harness.build_and_run(
        workspace / "services/api", "--group", "production", "--group", "shared"
    )

    assert output == "lib: public 1.0 | own: public 1.0 | server: public 1.0"


@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.parametrize("file_name", ["pyproject.toml", "uv.toml"])
def test_required_version_of_uv_does_not_stop_build(index_server, is_locked, file_name):
    index_server.add_wheel("lib", "1.0", index="links")
    index_server.add_wheel("lib", "2.0", index="links")
    settings = 'no-index = true\nfind-links = ["../site/links"]\nresolution = "lowest"\n'
    header = format_pyproject("lib>=1", tables="[tool.uv]") if file_name == "pyproject.toml" else ""
    index_server.write_project({"pyproject.toml": format_pyproject("lib>=1"), file_name: header + settings})
    if is_locked:
        index_server.harness.run_uv("lock", cwd=index_server.project)
    index_server.write_project({file_name: f'{header}{settings}required-version = "==0.12.1"'})

    index_server.harness.run_wheeljar("build", index_server.project, "-o", index_server.harness.archive)

    assert index_server.harness.host.run(index_server.harness.archive).stdout == "lib: links 1.0\n"


def test_uv_error_is_not_reported_as_missing_python(index_server):
    index_server.write_project({"uv.toml": "link-mode = 'no-such-mode'"})

    for options in ([], ["--python", "3.12"]):
        message = index_server.harness.run_wheeljar("build", index_server.project, *options, check=False).stderr

        assert "no-such-mode" in message
        assert "found no Python" not in message


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("pixi.toml", '[dependencies]\npython = "3.12.*"\nweb = "*"'),
        ("pixi.toml", '[target.linux-64.pypi-dependencies]\nweb = "*"'),
        ("pixi.toml", '[feature.server.dependencies]\nweb = "*"\n[environments]\ndefault = ["server"]'),
        ("pyproject.toml", format_pyproject(tables='[tool.pixi.pypi-dependencies]\nweb = "*"')),
    ],
)
def test_pixi_dependencies_stop_build(index_server, file_name, text):
    index_server.write_project({file_name: text})

    message = index_server.assert_build_fails()

    assert "declares its dependencies (web) only in" in message
    assert str(index_server.project / file_name) in message


def test_pixi_manifest_without_runtime_dependencies_builds(index_server):
    manifest = """
        [dependencies]
        python = "*"
        [pypi-dependencies]
        app = { path = ".", editable = true }
        [feature.test.dependencies]
        pytest = "*"
    """
    index_server.write_project({"pixi.toml": manifest})

    assert index_server.build_and_run() == ""


def test_pixi_manifest_beside_other_requirements_only_warns(index_server):
    index_server.add_wheel("web")
    index_server.write_project({"pixi.toml": '[pypi-dependencies]\nweb = "*"\nother = "*"', "requirements.txt": "web"})

    result = index_server.harness.build(index_server.project)

    assert "warning: the archive lacks other, which only" in result.stderr
    assert index_server.harness.host.run(index_server.harness.archive).stdout == "web: public 1.0\n"
