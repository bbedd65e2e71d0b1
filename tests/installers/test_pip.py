"""Archives compared with `pip install -r requirements.txt`."""

import pytest
from support.factories import write_files
from support.index_server import MANYLINUX_TAG, get_source_files
from support.indexes import compute_sha256

pytestmark = pytest.mark.slow


def test_selection_across_indexes_matches_pip(index_server, installer):
    for index in ("public", "extra"):
        index_server.add_wheel("sound", index=index)
        index_server.add_wheel("same", index=index)
    index_server.add_wheel("sound", tag=MANYLINUX_TAG, note="native")
    index_server.add_wheel("newer", "2.0")
    index_server.add_wheel("newer", index="extra")
    index_server.add_wheel("linked")
    index_server.add_wheel("linked", tag=MANYLINUX_TAG, index="links")
    index_server.add_wheel("same", index="links")
    index_server.write_project(
        {"requirements.txt": "--extra-index-url URL/extra/simple\n-f ../site/links\nsound\nsame\nnewer\nlinked"}
    )

    assert (
        installer.assert_matches_archive("pip")
        == "linked: links 1.0 | newer: public 2.0 | same: extra 1.0 | sound: native"
    )


def test_yanked_files_and_build_numbers_match_pip(index_server, installer):
    index_server.add_wheel("partly", note="good")
    index_server.add_wheel("wholly")
    index_server.add_sdist("source")
    index_server.yanked = {
        index_server.add_wheel("partly", tag=MANYLINUX_TAG),
        index_server.add_wheel("wholly", "2.0"),
        index_server.add_wheel("pinned"),
        index_server.add_wheel("source"),
    }
    for build in ("1", "10", "2"):
        index_server.add_wheel("rebuilt", build=build, note=f"build {build}")
    index_server.write_project({"requirements.txt": "partly\nwholly\npinned==1.0\nrebuilt\nsource"})

    assert installer.assert_matches_archive("pip") == (
        "partly: good | pinned: public 1.0 | rebuilt: build 10 | source: built [] None None | wholly: public 1.0"
    )


def test_other_platform_does_not_affect_selection(index_server, installer):
    index_server.add_wheel("top", "1.0", "unwanted", tag="cp311-cp311-win_amd64")
    index_server.add_wheel("top", "1.0", "lib", "shared", "older ; sys_platform == 'win32'")
    index_server.add_wheel("older", "1.0", "shared<2")
    for name, version in (("lib", "1.0"), ("unwanted", "1.0"), ("shared", "1.0"), ("shared", "2.0")):
        index_server.add_wheel(name, version)
    index_server.write_project({"requirements.txt": "top"})

    assert installer.assert_matches_archive("pip") == "lib: public 1.0 | shared: public 2.0 | top: public 1.0"


def test_requirements_of_wheel_from_other_index_match_pip(index_server, installer):
    index_server.add_wheel("top", index="extra")
    index_server.add_wheel("top", "1.0", "lib[more]", tag=MANYLINUX_TAG, note="native")
    index_server.add_wheel("lib", "1.0", "leaf ; extra == 'more'")
    index_server.add_wheel("leaf")
    index_server.write_project({"requirements.txt": "--extra-index-url URL/extra/simple\ntop"})

    assert installer.assert_matches_archive("pip") == "leaf: public 1.0 | lib: public 1.0 | top: native"


BUILT = "built [] None None"
#: Variables, more lines in requirements.txt, and the NOTEs of dep, both and next.
SETTINGS = {
    "none": ({}, "", ("public 2.0", BUILT, "public 1.0")),
    "constraint variable": ({"PIP_CONSTRAINT": "../pins.txt"}, "", ("public 1.0", BUILT, "public 1.0")),
    "configuration file": ({"PIP_CONFIG_FILE": "../pip.conf"}, "", ("public 1.0", "public 1.0", "public 2.0rc1")),
    "prefer-binary": ({}, "--prefer-binary", ("public 2.0", "public 1.0", "public 1.0")),
    "only-binary": ({"PIP_ONLY_BINARY": ":all:"}, "", ("public 2.0", "public 1.0", "public 1.0")),
    "exception to only-binary": (
        {},
        "--only-binary :all:\n--no-binary both\nboth<2",
        ("public 2.0", BUILT, "public 1.0"),
    ),
    "all-releases": ({}, "--all-releases next", ("public 2.0", BUILT, "public 2.0rc1")),
    "only-final": ({"PIP_ONLY_FINAL": "next"}, "next>=1.0rc1", ("public 2.0", BUILT, "public 1.0")),
    "config-settings": ({}, "both --config-settings a=b", ("public 2.0", "built [('a', 'b')] None None", "public 1.0")),
    "config-settings variable": ({"PIP_CONFIG_SETTINGS": "a=b"}, "", ("public 2.0", BUILT, "public 1.0")),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_setting_matches_pip(index_server, installer, name):
    env_vars, lines, (dep, both, next_note) = SETTINGS[name]
    for package, version in (("dep", "1.0"), ("dep", "2.0"), ("both", "1.0"), ("next", "1.0"), ("next", "2.0rc1")):
        index_server.add_wheel(package, version)
    index_server.add_sdist("both", "1.0")
    index_server.add_sdist("both", "2.0")
    directory = index_server.harness.directory
    configuration = f"[global]\nprefer_binary = yes\n[install]\nconstraint = {directory / 'pins.txt'}\npre = true"
    write_files(directory, {"pins.txt": "dep<2", "pip.conf": configuration})
    index_server.harness.env |= {key: value.replace("..", str(directory)) for key, value in env_vars.items()}
    index_server.write_project({"requirements.txt": f"{lines}\ndep\nboth\nnext"})

    assert installer.assert_matches_archive("pip") == f"both: {both} | dep: {dep} | next: {next_note}"


def test_build_constraints_and_config_settings_match_pip(index_server, installer):
    index_server.add_wheel("helper", "1.0")
    index_server.add_wheel("helper", "2.0")
    index_server.add_sdist("needy", build_requires=["helper"])
    write_files(index_server.harness.directory / "own", get_source_files("own"))
    index_server.harness.env["PIP_BUILD_CONSTRAINT"] = (
        write_files(index_server.harness.directory, {"pins.txt": "helper<2"}) / "pins.txt"
    )
    index_server.write_project({"requirements.txt": "needy\n../own -C a=b"})

    assert (
        installer.assert_matches_archive("pip") == "needy: built [] None public 1.0 | own: built [('a', 'b')] None None"
    )


def test_no_deps_matches_pip(index_server, installer):
    index_server.add_wheel("top", "1.0", "dep")
    index_server.harness.env["PIP_NO_DEPS"] = "1"
    index_server.write_project({"requirements.txt": "top"})

    assert installer.assert_matches_archive("pip") == "top: public 1.0"


def test_single_hash_enables_hash_checking(index_server, installer):
    line = f"top==1.0 --hash=sha256:{compute_sha256(index_server.add_wheel('top', '1.0', 'dep'))}"
    index_server.add_wheel("dep")
    index_server.write_project({"requirements.txt": line})
    assert "--require-hashes mode" in installer.run("pip", "install -r requirements.txt", check=False).stderr
    assert "does not pin dep" in index_server.assert_build_fails()

    index_server.write_project({"requirements.txt": f"--no-require-hashes\n{line}"})
    assert installer.assert_matches_archive("pip") == "dep: public 1.0 | top: public 1.0"
