"""Index pages and wheels that break a standard, and that pip still accepts."""

import hashlib
import json

import pytest
from support.factories import make_wheel
from support.indexes import serve_http

LEGACY = ">=3.5.*"
POETRY_PROJECT = """
[tool.poetry]
package-mode = false
[tool.poetry.dependencies]
{name} = "*"
[[tool.poetry.source]]
name = "private"
url = "{url}"
"""


@pytest.fixture(params=[True, False], ids=["on the index page", "only in the wheel"])
def legacy_server(index_server, request):
    index_server.lists_requires_python = request.param
    index_server.add_wheel("legacy", "1.0")
    index_server.add_wheel(
        "legacy", "2.0", "helper", "optional; extra == 'more'", "windows; os_name == 'nt'", python=LEGACY
    )
    for name in ("helper", "optional", "windows"):
        index_server.add_wheel(name)
    return index_server


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("legacy", "helper: public 1.0 | legacy: public 2.0"),
        ("legacy[more]==2.0", "helper: public 1.0 | legacy: public 2.0 | optional: public 1.0"),
        ("legacy<2", "legacy: public 1.0"),
    ],
)
def test_legacy_requires_python_is_ignored(legacy_server, requirement, expected):
    legacy_server.write_project({"requirements.txt": requirement})

    assert legacy_server.build_and_run() == expected


def test_legacy_release_keeps_its_markers(legacy_server):
    legacy_server.write_project({"requirements.txt": "legacy"})

    result = json.loads(legacy_server.harness.build(legacy_server.project, "--json").stdout)

    assert result["targets"] == ["Python 3.10 to 3.15 on Linux/macOS"]


@pytest.mark.parametrize("older_requirements", [(), ("legacy",)])
def test_legacy_release_does_not_downgrade_its_dependent(legacy_server, older_requirements):
    legacy_server.add_wheel("legacy", "3.0")
    legacy_server.add_wheel("top", "1.0", *older_requirements)
    legacy_server.add_wheel("top", "2.0", "legacy==2.0")
    legacy_server.write_project({"requirements.txt": "top"})

    assert legacy_server.build_and_run() == "helper: public 1.0 | legacy: public 2.0 | top: public 2.0"


def test_legacy_release_with_conflict_is_skipped(legacy_server):
    legacy_server.add_wheel("legacy", "3.0", "helper>=2", python=LEGACY)
    legacy_server.write_project({"requirements.txt": "legacy"})

    assert legacy_server.build_and_run() == "helper: public 1.0 | legacy: public 2.0"


def test_legacy_release_resolves_through_private_source(legacy_server):
    legacy_server.has_hashes = False
    legacy_server.write_project({"pyproject.toml": POETRY_PROJECT.format(name="legacy", url="URL/public/simple")})

    assert legacy_server.build_and_run() == "helper: public 1.0 | legacy: public 2.0"


def test_legacy_release_resolves_with_uv_index_settings(legacy_server):
    legacy_server.write_project({"requirements.txt": "legacy==2.0"})

    notes = legacy_server.build_and_run(env={"UV_DEFAULT_INDEX": legacy_server.get_url("public")})

    assert notes == "helper: public 1.0 | legacy: public 2.0"


def test_legacy_release_is_skipped_in_uv_project(legacy_server):
    legacy_server.write_project(
        {
            "pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["legacy"]\n[tool.uv]\npackage = false'
        }
    )

    assert (
        legacy_server.build_and_run(env={"UV_DEFAULT_INDEX": legacy_server.get_url("public")}) == "legacy: public 1.0"
    )


def test_legacy_release_runs_from_sources(index_server):
    index_server.add_wheel("legacy", "2.0", index="links", python=LEGACY)
    index_server.write_project(
        {"requirements.txt": "--no-index\n-f ../site/links\nlegacy", "main.py": "import legacy; print(legacy.NOTE)"}
    )

    assert index_server.harness.run_wheeljar("run", index_server.project).stdout == "links 2.0\n"


def test_legacy_release_resolves_from_wheelhouse(index_server):
    index_server.add_wheel("legacy", "1.0", index="links")
    index_server.add_wheel("legacy", "2.0", index="links", python=LEGACY)
    index_server.write_project({"requirements.txt": "--no-index\n-f ../site/links\nlegacy"})

    assert index_server.build_and_run() == "legacy: links 2.0"


def test_legacy_sdist_stops_build(index_server):
    index_server.lists_requires_python = True
    index_server.add_wheel("legacy", "1.0")
    index_server.requires_python[index_server.add_sdist("legacy", "2.0")] = LEGACY
    index_server.write_project({"requirements.txt": "legacy"})

    message = index_server.assert_build_fails()

    assert "pip would choose legacy-2.0.tar.gz" in message
    assert "`legacy!=2.0`" in message


def test_sdist_name_may_have_part_starting_with_digit(index_server):
    index_server.add_wheel("acme-2fa", "0.9")
    index_server.add_sdist("acme-2fa", "1.0")
    index_server.write_project({"pyproject.toml": POETRY_PROJECT.format(name="acme-2fa", url="URL/public/simple")})

    assert index_server.build_and_run() == "acme-2fa: built [] None None"


def create_json_index(wheel, url, hashes):
    def handle_request(request):
        if request.path.startswith("/files/"):
            return request.reply(200, wheel.read_bytes())
        page = {"meta": {"api-version": "1.0"}, "files": [{"filename": wheel.name, "url": url, "hashes": hashes}]}
        return request.reply(200, json.dumps(page).encode(), Content_Type="application/vnd.pypi.simple.v1+json")

    return handle_request


@pytest.mark.parametrize("file_name", ["requirements.txt", "pyproject.toml"])
@pytest.mark.parametrize("variant", ["blake2b-256", "null md5", "URL in query"])
def test_json_page_variant_is_accepted(index_server, variant, file_name):
    wheel = index_server.add_wheel("lib")
    data, url = wheel.read_bytes(), f"../../files/{wheel.name}"
    hashes = {"sha256": hashlib.sha256(data).hexdigest()}
    if variant == "blake2b-256":
        hashes["blake2b"] = hashlib.blake2b(data, digest_size=32).hexdigest()
    elif variant == "null md5":
        hashes["md5"] = None
    else:
        url += "?origin=https://packages.example/lib"

    with serve_http(create_json_index(wheel, url, hashes)) as server:
        texts = {
            "requirements.txt": f"--index-url {server.url}/simple\nlib",
            "pyproject.toml": POETRY_PROJECT.format(name="lib", url=f"{server.url}/simple"),
        }
        index_server.write_project({file_name: texts[file_name]})

        assert index_server.build_and_run() == "lib: public 1.0"


@pytest.mark.parametrize("digest_size", [32, 64])
def test_blake2b_hash_in_lock_is_verified(index_server, digest_size):
    wheel = index_server.add_wheel("lib")

    def write_lock(data):
        digest = hashlib.blake2b(data, digest_size=digest_size).hexdigest()
        file = f'{{url = "URL/public/files/{wheel.name}", hashes = {{blake2b = "{digest}"}}}}'
        header = 'lock-version = "1.0"\ncreated-by = "test"'
        index_server.write_project(
            {"pylock.toml": f'{header}\n[[packages]]\nname = "lib"\nversion = "1.0"\nwheels = [{file}]'}
        )

    write_lock(wheel.read_bytes())
    assert index_server.build_and_run() == "lib: public 1.0"
    write_lock(b"other")
    assert "hash mismatch" in index_server.assert_build_fails()


def test_duplicate_entry_point_uses_last_definition(index_server):
    entry_points = """
        [console_scripts]
        tool = tool:first
        [plugins]
        same = tool:first
        same = tool:second
        [console_scripts]
          tool = tool:second
    """
    source = "def first(): print('first')\ndef second(): print('second')"
    wheel = make_wheel(index_server.harness.directory, "tool", {"tool.py": source}, entry_points=entry_points)

    index_server.harness.run_wheeljar(
        "build", "--package", wheel, "-o", index_server.harness.archive, "--python", index_server.harness.host.python
    )

    assert index_server.harness.host.run(index_server.harness.archive).stdout == "second\n"
