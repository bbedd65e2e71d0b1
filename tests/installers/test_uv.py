"""Archives compared with `uv sync --no-dev`."""

import pytest
from support.factories import write_files
from support.index_server import format_pyproject, get_source_files

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def default_index(index_server):
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")


def test_build_settings_match_uv(index_server, installer):
    index_server.add_wheel("both")
    index_server.add_wheel("helper", "1.0")
    index_server.add_wheel("helper", "2.0")
    for name in ("both", "needy", "tuned"):
        index_server.add_sdist(name)
    write_files(index_server.harness.directory / "own", get_source_files("own"))
    settings = """
        [tool.uv]
        no-binary-package = ["both"]
        build-constraint-dependencies = ["helper<2"]
        extra-build-dependencies = { needy = ["helper"] }
        config-settings = { all = "yes" }
        config-settings-package = { tuned = { a = "b" }, own = { c = ["d", "e"] } }
        extra-build-variables = { tuned = { FLAVOUR = "mint" }, own = { FLAVOUR = "lime" } }
        sources.own.path = "../own"
    """
    index_server.write_project({"pyproject.toml": format_pyproject("both", "needy", "tuned", "own", tables=settings)})

    assert installer.assert_matches_archive("uv", also_unlocked=True).split(" | ") == [
        "both: built [('all', 'yes')] None None",
        "needy: built [('all', 'yes')] None public 1.0",
        "own: built [('all', 'yes'), ('c', ['d', 'e'])] lime None",
        "tuned: built [('a', 'b'), ('all', 'yes')] mint None",
    ]


def test_overrides_and_exclusions_match_uv(index_server, installer):
    index_server.add_wheel("top", "1.0", "dep<2", "unwanted", "liar")
    index_server.add_wheel("liar", "1.0", "absent")
    index_server.add_wheel("dep", "1.0")
    index_server.add_wheel("dep", "2.0")
    settings = """
        [tool.uv]
        override-dependencies = ["dep==2.0"]
        exclude-dependencies = ["unwanted"]
        dependency-metadata = [{ name = "liar", version = "1.0", requires-dist = [] }]
        pip = { no-emit-package = ["dep"] }
    """
    index_server.write_project({"pyproject.toml": format_pyproject("top", tables=settings)})

    assert (
        installer.assert_matches_archive("uv", also_unlocked=True)
        == "dep: public 2.0 | liar: public 1.0 | top: public 1.0"
    )


def test_indexes_and_build_numbers_match_uv(index_server, installer):
    for index, version in (("public", "9.0"), ("first", "1.0"), ("private", "2.0")):
        index_server.add_wheel("early", version, index=index)
        index_server.add_wheel("own", version, index=index)
    for build in ("1", "2"):
        index_server.add_wheel("rebuilt", build=build, note=f"build {build}")
    settings = """
        [tool.uv]
        index = [{ url = "URL/first/simple" }, { name = "private", url = "URL/private/simple", explicit = true }]
        sources.own.index = "private"
    """
    index_server.write_project({"pyproject.toml": format_pyproject("early", "own", "rebuilt", tables=settings)})

    assert (
        installer.assert_matches_archive("uv", also_unlocked=True)
        == "early: first 1.0 | own: private 2.0 | rebuilt: build 2"
    )
    assert not [path for path, _ in index_server.requests if path.startswith("/public/simple/own")]


def test_default_groups_match_uv(index_server, installer):
    for name in ("server", "shared", "checker"):
        index_server.add_wheel(name)
    settings = """
        [dependency-groups]
        dev = ["checker"]
        common = ["shared"]
        prod = ["server", { include-group = "common" }]
        [tool.uv]
        default-groups = ["dev", "prod"]
    """
    index_server.write_project({"pyproject.toml": format_pyproject(tables=settings)})
    assert installer.assert_matches_archive("uv", also_unlocked=True) == "server: public 1.0 | shared: public 1.0"

    index_server.write_project({"pyproject.toml": format_pyproject(tables=f"{settings}\n[tool.wheeljar]\ngroups = []")})
    assert index_server.build_and_run() == ""


def test_no_build_fails_as_in_uv(index_server, installer):
    index_server.add_sdist("source")
    index_server.write_project({"pyproject.toml": format_pyproject("source")})
    installer.lock("uv")
    index_server.harness.env["UV_NO_BUILD_PACKAGE"] = "source"

    assert "--no-build" in installer.run("uv", "sync --no-dev", check=False).stderr
    assert "no-build forbids" in index_server.assert_build_fails()
