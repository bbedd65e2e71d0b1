"""A package comes only from its configured index, and each file is the one that an installer would select."""

import json
import os
import re
import sys
import zipfile
from urllib.parse import quote

import pytest
from support.build_harness import read_zip_recursively
from support.factories import make_wheel, write_files
from support.index_server import MANYLINUX_TAG, format_pyproject
from support.indexes import PASSWORD, REPORT, USER, compute_sha256, serve_http

from wheeljar.project.installers import pip

POETRY = """
    [tool.poetry]
    package-mode = false
    dependencies.own = { version = ">=1", source = "private" }
    source = [{ name = "public", url = "URL/public/simple" }, { name = "private", url = "URL/private/simple", priority = "explicit" }]
"""
PDM = '[tool.pdm]\nsource = [{ name = "pypi", url = "URL/public/simple" }, { name = "private", url = "URL/private/simple", include_packages = ["o*"] }]'
PIPFILE = """
    source = [{ name = "public", url = "URL/public/simple" }, { name = "private", url = "URL/private/simple" }]
    packages.own = { version = "*", index = "private" }
"""
PROJECTS = {
    "poetry": {"pyproject.toml": POETRY},
    "pdm": {"pyproject.toml": format_pyproject("own", tables=PDM)},
    "pipenv": {"Pipfile": PIPFILE},
    "pip": {"requirements.txt": "--extra-index-url URL/private/simple\nown"},
}


def format_poetry_lock(wheel, source="private"):
    return f"""
        [[package]]
        name = "own"
        version = "1.0"
        files = [{{ file = "{wheel.name}", hash = "sha256:{compute_sha256(wheel)}" }}]
        source = {{ type = "legacy", url = "URL/{source}/simple", reference = "{source}" }}
    """


@pytest.fixture
def private_wheel(index_server):
    """A wheel on a password-protected index. The public index has a package with the same name."""
    index_server.add_wheel("own", "9.0")
    index_server.protected = {"private"}
    return index_server.add_wheel("own", index="private")


@pytest.mark.parametrize("tool", PROJECTS)
def test_authentication_failure_never_falls_back_to_public_index(index_server, private_wheel, tool):
    index_server.write_project(PROJECTS[tool])

    assert re.search(r"/private/simple/own/.*401.*credentials", index_server.assert_build_fails(), re.S)


@pytest.mark.parametrize("tool", ["poetry", "pip", "uv.lock", "pylock.toml"])
def test_sbom_names_private_index_without_credentials(index_server, tool):
    index_server.add_wheel("own", "1.0", "common", index="private")
    index_server.add_wheel("common")
    index_server.protected = {"private"}
    url = index_server.get_url("private").replace("//", f"//{USER}:{quote(PASSWORD)}@")
    uv_table = f'[tool.uv]\nsources.own.index = "p"\nindex = [{{ name = "p", url = "{url}", explicit = true }}]'
    files = PROJECTS.get(tool, {"pyproject.toml": format_pyproject("own", tables=uv_table)})
    index_server.write_project({name: text.replace("URL/private/simple", url) for name, text in files.items()})
    env = {**index_server.harness.env, "UV_DEFAULT_INDEX": index_server.get_url("public")}
    if tool.endswith((".lock", ".toml")):
        index_server.harness.run_uv("lock", cwd=index_server.project, env=env)
    if tool == "pylock.toml":
        index_server.harness.run_uv("export", "-o", tool, cwd=index_server.project, env=env)
        (index_server.project / "uv.lock").unlink()

    index_server.harness.build(index_server.project, env=env)

    with zipfile.ZipFile(index_server.harness.archive) as archive:
        components = json.loads(archive.read("META-INF/sbom/application.cdx.json"))["components"]
    purls = [
        "pkg:pypi/common@1.0",
        f"pkg:pypi/own@1.0?repository_url={index_server.get_url('private').partition('/private')[0]}",
    ]
    assert [component["purl"] for component in components] == purls
    assert quote(PASSWORD).encode() not in read_zip_recursively(index_server.harness.archive)


def test_netrc_authenticates_to_index_that_hides_pages(index_server, private_wheel):
    def handle_request(request):
        is_hidden = request.path.startswith("/private") and not request.headers["Authorization"]
        return request.reply(404) if is_hidden else index_server.handle_request(request)

    sources = POETRY.replace(', source = "private"', "").replace(', priority = "explicit"', "")
    sources = sources.replace('public/simple"', 'public/simple", priority = "supplemental"')
    with serve_http(handle_request) as server:
        index_server.url = server.url
        netrc = f'machine 127.0.0.1 login {USER} password "{PASSWORD}"'
        index_server.write_project({"pyproject.toml": sources, "../home/.netrc": netrc})

        assert index_server.build_and_run() == "own: private 1.0"


@pytest.mark.parametrize("tool", ["pip", "poetry"])
def test_password_may_contain_brackets(index_server, tool):
    index_server.add_wheel("own", index="private")
    url = index_server.url.replace("//", "//reader:one[two]@")
    index_server.write_project(
        {name: text.replace("URL/private", f"{url}/private") for name, text in PROJECTS[tool].items()}
    )

    assert index_server.build_and_run() == "own: private 1.0"


def test_pinned_package_missing_from_its_index_fails(index_server, private_wheel):
    private_wheel.unlink()
    index_server.protected = set()
    index_server.write_project(PROJECTS["poetry"])

    assert "cannot resolve the requirements" in index_server.assert_build_fails()
    assert not [path for path, _ in index_server.requests if path.startswith("/public")]


def test_pin_to_undeclared_source_is_rejected(index_server, private_wheel):
    index_server.write_project({"pyproject.toml": POETRY.replace('source = "private"', 'source = "privat"')})

    assert "own is tied to the source 'privat'" in index_server.assert_build_fails()


def test_environment_indexes_do_not_override_source(index_server, private_wheel):
    index_server.protected = set()
    index_server.write_project({**PROJECTS["poetry"], "uv.toml": 'find-links = ["../site/public"]'})

    assert index_server.build_and_run(env={"UV_INDEX": index_server.get_url("public")}) == "own: private 1.0"


@pytest.mark.parametrize("option", ["-f ../site/more", "--extra-index-url URL/more/simple"])
def test_requirements_file_indexes_follow_project_sources(index_server, private_wheel, option):
    index_server.protected = set()
    index_server.add_wheel("own", "9.0", index="more")
    index_server.add_wheel("other", index="more")
    index_server.write_project({**PROJECTS["poetry"], "more.txt": f"{option}\nother"})

    assert index_server.build_and_run("-r", index_server.project / "more.txt") == "other: more 1.0 | own: private 1.0"


def test_index_of_path_dependency_is_used(index_server):
    index_server.add_wheel("own", tag=MANYLINUX_TAG)
    index_server.add_wheel("own", index="private")
    index_pin = '[tool.uv]\npackage = false\nsources.own.index = "p"\nindex = [{ name = "p", url = "URL/private/simple", explicit = true }]'
    inner = format_pyproject("own", tables=index_pin).replace('"app"', '"inner"')
    index_server.write_project(
        {
            "../inner/pyproject.toml": inner,
            "pyproject.toml": format_pyproject("inner", tables='[tool.uv.sources]\ninner.path = "../inner"'),
        }
    )

    assert index_server.build_and_run() == "own: private 1.0"


def test_poetry_password_is_read_from_keyring(index_server, private_wheel):
    program = f'#!/bin/sh\n[ "$*" = "get poetry-repository-private {USER}" ] && echo "{PASSWORD}"'
    files = {"bin/keyring": program, "poetry/auth.toml": f'http-basic.private.username = "{USER}"'}
    directory = write_files(index_server.harness.directory, files)
    (directory / "bin/keyring").chmod(0o755)
    index_server.write_project(PROJECTS["poetry"])
    env = {"PATH": f"{directory / 'bin'}:{os.environ['PATH']}", "POETRY_CONFIG_DIR": directory / "poetry"}

    assert index_server.build_and_run(env=env) == "own: private 1.0"


def test_lock_hashes_select_file_if_index_has_none(index_server, private_wheel):
    index_server.has_hashes, index_server.protected = False, set()
    index_server.add_wheel("own", index="private", tag=MANYLINUX_TAG, note="added later")
    index_server.write_project({**PROJECTS["poetry"], "poetry.lock": format_poetry_lock(private_wheel)})

    assert index_server.build_and_run() == "own: private 1.0"


def test_lock_with_sources_rebuilds_offline_without_storing_password(index_server, private_wheel):
    credentials_env = {"POETRY_HTTP_BASIC_PRIVATE_USERNAME": USER, "POETRY_HTTP_BASIC_PRIVATE_PASSWORD": PASSWORD}
    with serve_http(index_server.handle_request) as server:
        index_server.url = server.url
        index_server.write_project({**PROJECTS["poetry"], "poetry.lock": format_poetry_lock(private_wheel)})
        assert index_server.build_and_run(env=credentials_env) == "own: private 1.0"
        assert "401" in index_server.assert_build_fails()

    assert (
        index_server.build_and_run(env=credentials_env)
        == index_server.build_and_run(env={**credentials_env, "UV_OFFLINE": "1"})
        == "own: private 1.0"
    )
    cached = [path.read_bytes() for path in (index_server.harness.directory / "caches").rglob("*") if path.is_file()]
    assert not [data for data in (*cached, read_zip_recursively(index_server.harness.archive)) if b"s3cr3t" in data]


def test_uv_constraints_accept_url(index_server):
    index_server.add_wheel("dep", "1.0")
    index_server.add_wheel("dep", "2.0")
    index_server.write_project({"requirements.txt": "dep", "../site/lists/pins.txt": "dep<2"})

    assert (
        index_server.build_and_run(env={"UV_CONSTRAINT": f"{index_server.url}/lists/files/pins.txt"})
        == "dep: public 1.0"
    )


def test_no_index_sends_no_request(index_server):
    index_server.add_wheel("dep", tag=MANYLINUX_TAG)
    index_server.add_wheel("dep", index="links")
    index_server.write_project({"requirements.txt": "--no-index\n-f ../site/links\ndep"})

    assert index_server.build_and_run() == "dep: links 1.0"
    assert index_server.requests == []


def test_only_binary_still_builds_root_project(harness):
    setup = (
        "from setuptools import setup; setup(name='demo', version='1', py_modules=['demo'], install_requires=['wj-c'])"
    )
    project = write_files(harness.directory / "app", {"setup.py": setup, "demo.py": REPORT})

    assert harness.build_and_run(project, "--main", "demo", env={"PIP_ONLY_BINARY": ":all:"}) == "c-1.0"
    assert "uv's no-build setting forbids" in harness.assert_build_fails(
        project, "--main", "demo", env={"UV_NO_BUILD": "1"}
    )


def test_index_may_return_403_for_missing_package(index_server):
    index_server.add_wheel("dep")
    index_server.missing_page_statuses = {"bucket": 403}
    index_server.write_project({"requirements.txt": "--extra-index-url URL/bucket/simple\ndep"})
    assert "403" in index_server.assert_build_fails()

    index_server.add_wheel("other", index="bucket")
    assert index_server.build_and_run() == "dep: public 1.0"


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "PIP_INDEX_URL"])
def test_selection_skips_yanked_file_and_prefers_latest_build(index_server, variable):
    index_server.add_wheel("dep", build="1", note="build 1")
    index_server.add_wheel("dep", build="2", note="build 2")
    index_server.yanked = {index_server.add_wheel("dep", tag=MANYLINUX_TAG), index_server.add_wheel("dep", build="3")}
    index_server.write_project({"pyproject.toml": format_pyproject("dep")})

    assert index_server.build_and_run(env={variable: index_server.get_url("public")}) == "dep: build 2"


@pytest.mark.parametrize(
    ("platform", "older", "newer"),
    [
        ("macosx_11_0_arm64", "macosx_11_0_arm64", "macosx_13_0_arm64"),
        ("macos", "macosx_14_0_arm64", "win_amd64"),
        ("macosx_15_0_x86_64", "macosx_15_0_universal2", "macosx_15_0_arm64"),
        ("manylinux_2_26_x86_64", "manylinux_2_24_x86_64", "manylinux_2_28_x86_64"),
        ("manylinux_2_17_armv7l", "manylinux_2_17_armv7l", "manylinux_2_17_x86_64"),
        ("musllinux_1_1_aarch64", "musllinux_1_1_aarch64", "musllinux_1_2_aarch64"),
    ],
)
def test_selection_takes_newest_version_with_target_wheel(index_server, platform, older, newer):
    index_server.add_wheel("dep", "0.9", tag=f"py3-none-{older}")
    expected_wheel = index_server.add_wheel("dep", "1.0", "lib", tag=f"py3-none-{older}")
    index_server.add_wheel("dep", "1.0", tag="py3-none-win32")
    for version in ("2.0", "3.0"):
        index_server.add_wheel("dep", version, tag=f"py3-none-{newer}")
        if "linux_2_26_x86_64" not in platform:  # An sdist could be built for that platform on this host.
            index_server.add_sdist("dep", version)
    library = index_server.add_wheel("lib")

    index_server.harness.build(index_server.write_project({"requirements.txt": "dep"}), "--platform", platform)

    assert [name for name in index_server.harness.read_wheels() if not name.startswith("app")] == [
        expected_wheel.name,
        library.name,
    ]


@pytest.mark.parametrize(("statuses", "retries"), [([408], None), ([520], None), ([503] * 4, "5")])
def test_transient_http_error_is_retried(index_server, statuses, retries):
    wheel = index_server.add_wheel("dep")
    index_server.write_project({"pyproject.toml": format_pyproject("dep")})
    index_server.harness.env |= {"UV_DEFAULT_INDEX": index_server.get_url("public"), "UV_HTTP_RETRIES": retries}
    index_server.harness.run_uv("lock", cwd=index_server.project)
    index_server.error_statuses[wheel.name] = statuses * 2
    assert f"the server answered {statuses[0]}" in index_server.assert_build_fails(env={"UV_HTTP_RETRIES": "0"})

    index_server.error_statuses[wheel.name] = list(statuses)
    assert index_server.build_and_run() == "dep: public 1.0"


@pytest.mark.parametrize(
    ("env", "files", "expected_error"),
    [
        ({"PIP_PLATFORM": "win32"}, {}, "PIP_PLATFORM changes what is installed"),
        ({"PIP_REQUIREMENT": "more.txt"}, {}, "PIP_REQUIREMENT changes what is installed"),
        ({"PIP_CONSTRAINT": "gone.txt"}, {}, "PIP_CONSTRAINT names"),
        ({}, {"../home/.config/pip/pip.conf": "[install]\nignore-requires-python = 1"}, "ignore-requires-python in /"),
        (
            {},
            {"pyproject.toml": format_pyproject(tables='[tool.pdm.options]\ninstall = ["-G", "web"]')},
            "-G of tool.pdm.options",
        ),
        ({"PIPENV_DEFAULT_CATEGORIES": "web"}, {"Pipfile": ""}, "PIPENV_DEFAULT_CATEGORIES changes"),
        ({}, {"Pipfile": '[[source]]\nurl = "https://u:${UNSET}@127.0.0.1/simple"'}, "needs the variable UNSET"),
        ({}, {"Pipfile.lock": "<<<<<<<"}, "Refresh it with `pipenv lock`"),
    ],
)
def test_unsupported_setting_is_reported(index_server, env, files, expected_error):
    index_server.write_project(files)

    assert expected_error in index_server.assert_build_fails(env=env)


def test_pip_settings_do_not_apply_to_uv_lock(index_server):
    index_server.add_wheel("dep", "2.0")
    index_server.write_project({"pyproject.toml": format_pyproject("dep"), "../pins.txt": "dep<2"})
    index_server.harness.run_uv("lock", "--default-index", index_server.get_url("public"), cwd=index_server.project)

    assert index_server.build_and_run(env={"PIP_CONSTRAINT": "pins.txt", "PIP_PLATFORM": "win32"}) == "dep: public 2.0"


def test_uv_pip_settings_do_not_apply_to_uv_lock(index_server):
    index_server.add_sdist("dep")
    index_server.write_project({"pyproject.toml": format_pyproject("dep", tables="[tool.uv.pip]\nno-build = true")})
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")
    index_server.harness.run_uv("lock", cwd=index_server.project)

    assert index_server.build_and_run().startswith("dep: built")


def test_pip_global_config_is_found_on_macos(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / "opt/python@3.13/Frameworks"))
    for name in ("PIP_CONFIG_FILE", "PIP_INDEX_URL", "XDG_DATA_DIRS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    write_files(tmp_path, {"share/pip/pip.conf": "[global]\nindex-url = http://127.0.0.1/simple"})

    assert ("index-url", "http://127.0.0.1/simple") in [option[:2] for option in pip.read_configured_options()]
    assert "/Library/Application Support/pip/pip.conf" in map(str, pip._list_config_files())


def test_pipfile_lock_must_satisfy_pipfile(index_server):
    wheel = index_server.add_wheel("dep")
    index_server.add_wheel("dep", "2.0")
    index_server.add_wheel("other")
    lock = (
        f'{{"_meta": {{}}, "default": {{"dep": {{"version": "==1.0", "hashes": ["sha256:{compute_sha256(wheel)}"]}}}}}}'
    )
    index_server.write_project({"Pipfile": '[packages]\ndep = "*"', "Pipfile.lock": lock, "requirements.txt": "other"})
    assert index_server.build_and_run() == "dep: public 1.0"

    for packages in ('dep = ">=2"', 'dep = "*"\nother = "*"'):
        index_server.write_project({"Pipfile": f"[packages]\n{packages}"})
        assert re.search("Pipfile.lock is out of date.*`pipenv lock`", index_server.assert_build_fails())


def test_data_directory_name_may_differ_from_wheel_name(index_server):
    files = {"Odd.Name-1.0.data/purelib/odd_name.py": "NOTE = 'installed'"}
    make_wheel(index_server.harness.directory / "site/public", "odd-name", files)
    index_server.write_project({"requirements.txt": "odd-name"})

    assert index_server.build_and_run() == "odd-name: installed"
