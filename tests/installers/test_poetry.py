"""Archives compared with `poetry install --only main`."""

import pytest
from support.factories import write_files
from support.index_server import MANYLINUX_TAG, format_pyproject
from support.indexes import PASSWORD, USER

pytestmark = pytest.mark.slow


def format_sources(**priorities):
    return "".join(
        f'[[tool.poetry.source]]\nname = "{name}"\nurl = "URL/{name}/simple"\npriority = "{priority}"\n'
        for name, priority in priorities.items()
    )


def format_poetry_project(dependencies, rest):
    return f'[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.10"\n{dependencies}\n{rest}'


def test_package_sources_match_poetry(index_server, installer):
    index_server.add_wheel("own", "1.0", "dep", "spare", index="private")
    index_server.add_wheel("own", "9.0")
    index_server.add_wheel("dep", "1.0")
    index_server.add_wheel("dep", "1.0", index="private", tag=MANYLINUX_TAG)
    index_server.add_wheel("dep", "3.0", index="fallback")
    index_server.add_wheel("spare", index="fallback")
    index_server.add_wheel("ranged", "1.0")
    index_server.add_wheel("ranged", "2.0", index="fallback")
    index_server.add_wheel("best", "1.0")
    index_server.add_wheel("best", "2.0", index="second")
    index_server.add_wheel("same", index="second", tag=MANYLINUX_TAG)
    index_server.add_wheel("same")
    index_server.protected = {"private"}
    login = f'[http-basic.private]\nusername = "{USER}"\npassword = "{PASSWORD}"\n'
    write_files(index_server.harness.directory, {"home/.config/pypoetry/auth.toml": login})
    requirements = 'own = { version = ">=1", source = "private" }\nranged = ">1"\nbest = "*"\nsame = "*"'
    source_tables = format_sources(public="primary", second="primary", fallback="supplemental", private="explicit")
    index_server.write_project({"pyproject.toml": format_poetry_project(requirements, source_tables)})

    assert installer.assert_matches_archive("poetry", also_unlocked=True).split(" | ") == [
        *("best: second 2.0", "dep: public 1.0", "own: private 1.0"),
        *("ranged: fallback 2.0", "same: public 1.0", "spare: fallback 1.0"),
    ]
    assert not [path for path, _ in index_server.requests if path.startswith("/public/simple/own")]


def test_dependency_details_match_poetry(index_server, installer):
    for index in ("public", "private"):
        for name, version in (("own", "1.0"), ("own", "2.0"), ("split", "1.0"), ("next", "1.0"), ("next", "2.0rc1")):
            index_server.add_wheel(name, version, index=index)
    details = """
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        own = { source = "private", version = "<2" }
        next = { allow-prereleases = true }
        split = [{ platform = "win32", source = "public" }, { markers = "sys_platform != 'win32'", source = "private" }]
    """
    source_tables = format_sources(public="primary", private="explicit")
    index_server.write_project(
        {"pyproject.toml": format_pyproject("own", "next", "split", tables=details + source_tables)}
    )

    assert (
        installer.assert_matches_archive("poetry", also_unlocked=True)
        == "next: public 2.0rc1 | own: private 1.0 | split: private 1.0"
    )


def test_included_groups_match_poetry(index_server, installer):
    for name in ("server", "shared", "checker"):
        index_server.add_wheel(name)
    groups = """
        [tool.poetry.group.prod]
        include-groups = ["common"]
        dependencies.server = "*"
        [tool.poetry.group.common.dependencies]
        shared = "*"
        [tool.poetry.group.dev.dependencies]
        checker = "*"
    """
    index_server.write_project({"pyproject.toml": format_poetry_project("", groups + format_sources(public="primary"))})

    notes = installer.assert_matches_archive(
        "poetry", "--group", "prod", arguments="install --only main,prod", also_unlocked=True
    )
    assert notes == "server: public 1.0 | shared: public 1.0"


def test_installer_settings_and_files_match_poetry(index_server, installer):
    index_server.add_wheel("both")
    index_server.add_sdist("both", build_requires=["helper"])
    index_server.add_wheel("helper", "1.0")
    index_server.add_wheel("helper", "2.0")
    index_server.add_wheel("partly", note="good")
    index_server.yanked = {index_server.add_wheel("partly", tag=MANYLINUX_TAG)}
    for build in ("1", "2"):
        index_server.add_wheel("rebuilt", build=build, note=f"build {build}")
    rest = '[tool.poetry.build-constraints]\nboth = { helper = "<2" }\n' + format_sources(public="primary")
    settings = '[installer]\nno-binary = ["both"]\nbuild-config-settings.both = { a = "b" }'
    index_server.write_project(
        {
            "pyproject.toml": format_poetry_project('both = "*"\npartly = "*"\nrebuilt = "*"', rest),
            "poetry.toml": settings,
        }
    )

    notes = installer.assert_matches_archive("poetry", also_unlocked=True)
    assert notes == "both: built [('a', 'b')] None public 1.0 | partly: good | rebuilt: build 2"
