"""Archives compared with `pdm sync --prod`."""

import pytest
from support.factories import write_files
from support.index_server import MANYLINUX_TAG, format_pyproject
from support.indexes import PASSWORD, USER

pytestmark = pytest.mark.slow

PUBLIC = '[tool.pdm]\ndistribution = false\n[[tool.pdm.source]]\nname = "pypi"\nurl = "URL/public/simple"\n'


def test_package_sources_match_pdm(index_server, installer):
    index_server.add_wheel("top", "1.0", "our-lib", "linked", "shunned", "best")
    index_server.add_wheel("our-lib", "9.0")
    index_server.add_wheel("our-lib", index="private")
    index_server.add_wheel("shunned")
    index_server.add_wheel("shunned", "2.0", index="private")
    index_server.add_wheel("best")
    index_server.add_wheel("best", tag=MANYLINUX_TAG, index="private")
    index_server.add_wheel("linked", index="links")
    index_server.protected = {"private"}
    login = f'[pypi.private]\nusername = "{USER}"\npassword = "{PASSWORD}"\n'
    write_files(index_server.harness.directory, {"home/.config/pdm/config.toml": login})
    others = """
        [[tool.pdm.source]]
        name = "private"
        url = "URL/private/simple"
        include_packages = ["Our_*"]
        exclude_packages = ["shunned"]
        [[tool.pdm.source]]
        name = "links"
        url = "URL/links/"
        type = "find_links"
    """
    index_server.write_project({"pyproject.toml": format_pyproject("top", tables=PUBLIC + others)})

    assert installer.assert_matches_archive("pdm", also_unlocked=True).split(" | ") == [
        *("best: private 1.0", "linked: links 1.0", "our-lib: private 1.0", "shunned: public 1.0", "top: public 1.0")
    ]
    assert not [path for path, _ in index_server.requests if path.startswith("/public/simple/our-lib")]


def test_resolution_settings_match_pdm(index_server, installer):
    index_server.add_wheel("top", "1.0", "dep<2", "unwanted")
    for name, version in (("dep", "1.0"), ("dep", "2.0"), ("both", "1.0"), ("older", "1.0")):
        index_server.add_wheel(name, version)
    index_server.add_sdist("both")
    index_server.add_sdist("older", "2.0")
    settings = """
        [tool.pdm.resolution]
        overrides.dep = "2.0"
        excludes = ["unwanted"]
        no-binary = "both"
        prefer-binary = ["older"]
    """
    index_server.write_project({"pyproject.toml": format_pyproject("top", "both", "older", tables=PUBLIC + settings)})

    notes = installer.assert_matches_archive("pdm", also_unlocked=True)
    assert notes == "both: built [] None None | dep: public 2.0 | older: public 1.0 | top: public 1.0"


def test_configured_source_order_matches_pdm(index_server, installer):
    index_server.add_wheel("dep", "1.0")
    index_server.add_wheel("same")
    for name, version in (("dep", "2.0"), ("same", "1.0"), ("spare", "1.0")):
        index_server.add_wheel(name, version, index="stored")
    index_server.harness.env["PDM_PYPI_URL"] = index_server.get_url("public")
    settings = "[tool.pdm]\ndistribution = false\nresolution.respect-source-order = true"
    stored = '[pypi.stored]\nurl = "URL/stored/simple"'
    index_server.write_project(
        {"pyproject.toml": format_pyproject("dep", "same", "spare", tables=settings), "pdm.toml": stored}
    )

    assert (
        installer.assert_matches_archive("pdm", also_unlocked=True)
        == "dep: public 1.0 | same: public 1.0 | spare: stored 1.0"
    )
