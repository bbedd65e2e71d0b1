"""Private indexes, proxies and certificate authorities, set up as the users of uv and pip do."""

import base64
import os
import tarfile
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme
from support.build_harness import commit_all, get_isolated_env, read_zip_recursively, run_git
from support.factories import make_project, make_script, make_wheel, write_files
from support.indexes import (
    PASSWORD,
    REPORT,
    USER,
    PrivateIndex,
    compute_sha256,
    create_index_handler,
    create_tunnel_handler,
    make_library,
    serve_http,
)

BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
#: A backend that only the private index has. It returns the prebuilt wheel in the project directory.
BACKEND = """
    import glob, os, shutil
    def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
        return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""


@pytest.fixture
def harness(harness):
    harness.env = get_isolated_env(harness.directory)
    return harness


def start_private_index(directory):
    index = PrivateIndex(directory)
    make_library(index.packages, "private")
    make_wheel(index.packages, "private_backend", {"private_backend.py": BACKEND})
    return index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = start_private_index(tmp_path_factory.mktemp("index"))
    yield index
    index.stop()


def make_private_project(harness, extra="", dependencies=("wj-private",)):
    project = harness.make_project(dependencies, extra, backend="private_backend")
    scripts = "[console_scripts]\ndemo = demo:main"
    make_wheel(project, "demo", {"demo.py": REPORT}, requires=dependencies, entry_points=scripts)
    return project


def assert_no_credential(harness, *messages, caches=("wheeljar", "uv")):
    files = [path for cache in caches for path in (harness.directory / "caches" / cache).rglob("*") if path.is_file()]
    texts = {path: path.read_bytes() for path in files} | dict(enumerate(text.encode() for text in messages))
    if harness.archive.read_bytes() != b"earlier":
        texts["archive"] = read_zip_recursively(harness.archive)
    assert [location for location, text in texts.items() if b"s3cr3t" in text or BASIC.encode() in text] == []


def format_named_index(url):
    return f'[[tool.uv.index]]\nname = "our-own"\nurl = "{url}"\ndefault = true'


SETUPS = {
    "uv variable": lambda index: {"env": {"UV_DEFAULT_INDEX": index.url_with_password}},
    "pyproject": lambda index: {"extra": format_named_index(index.url_with_password)},
    "named variables": lambda index: {
        "extra": format_named_index(index.url),
        "env": {"UV_INDEX_OUR_OWN_USERNAME": USER, "UV_INDEX_OUR_OWN_PASSWORD": PASSWORD},
    },
    "user's uv.toml": lambda index: {"files": {"home/.config/uv/uv.toml": f'index-url = "{index.url_with_password}"'}},
    "project's uv.toml": lambda index: {"files": {"app/uv.toml": f'index-url = "{index.url_with_password}"'}},
    "netrc": lambda index: {
        "extra": format_named_index(index.url),
        "files": {"home/.netrc": f'machine 127.0.0.1 login {USER} password "{PASSWORD}"\n'},
    },
    "pip variable": lambda index: {"env": {"PIP_INDEX_URL": index.url_with_password}},
    "pip.conf": lambda index: {
        "files": {"home/.config/pip/pip.conf": f"[global]\nindex_url = {index.url_with_password}"}
    },
    "poetry source": lambda index: {
        "extra": f'[[tool.poetry.source]]\nname = "our-own"\nurl = "{index.url}"',
        "env": {"POETRY_HTTP_BASIC_OUR_OWN_USERNAME": USER, "POETRY_HTTP_BASIC_OUR_OWN_PASSWORD": PASSWORD},
    },
    "pdm source": lambda index: {
        "extra": f'[[tool.pdm.source]]\nname = "pypi"\nurl = "http://{USER}:${{TOKEN}}@{index.host}/simple"',
        "env": {"TOKEN": quote(PASSWORD, safe="")},
    },
}


@pytest.mark.parametrize("name", SETUPS)
def test_private_index_serves_backend_and_wheels(harness, index, name):
    setup = SETUPS[name](index)
    project = make_private_project(harness, setup.get("extra", ""))
    write_files(harness.directory, setup.get("files", {}))

    assert harness.build_and_run(project, env=setup.get("env")) == "private-1.0"
    assert_no_credential(harness)


def test_index_in_requirements_file_or_script_is_used(harness, index):
    files = {"main.py": REPORT, "requirements.txt": "-r ci.cfg", "ci.cfg": f"-i {index.url_with_password}\nwj-private"}
    script = make_script(
        harness.directory / "app.py", REPORT, ["wj-private"], format_named_index(index.url_with_password)
    )

    for source in (write_files(harness.directory / "app", files), script):
        assert harness.build_and_run(source) == "private-1.0"
        assert_no_credential(harness)


def test_direct_url_password_is_used_but_not_stored(harness, index):
    url = index.url_with_password.replace("simple/", "packages/wj_private-1.0-py3-none-any.whl")
    project = make_private_project(harness, format_named_index(index.url_with_password), [f"wj-private @ {url}"])

    assert harness.build_and_run(project) == "private-1.0"
    assert_no_credential(harness)


@pytest.mark.parametrize("store", ["uv auth", "keyring"])
def test_stored_credentials_are_used(harness, index, store):
    url = index.url
    if store == "keyring":
        keyring = write_files(harness.directory / "bin", {"keyring": f"#!/bin/sh\necho '{PASSWORD}'"}) / "keyring"
        keyring.chmod(0o755)
        harness.env |= {"PATH": f"{keyring.parent}:{os.environ['PATH']}", "UV_KEYRING_PROVIDER": "subprocess"}
        url = url.replace("//", f"//{USER}@")
    else:
        harness.run_uv("auth", "login", url, "--username", USER, "--password", PASSWORD, cwd=harness.directory)
    script = make_script(harness.directory / "app.py", REPORT, ["wj-private"])

    assert harness.build_and_run(script, env={"UV_DEFAULT_INDEX": url}) == "private-1.0"


def test_wrong_password_is_reported_without_value(harness, index):
    script = make_script(harness.directory / "app.py", REPORT, ["wj-private"])
    wrong_password_env = {"UV_DEFAULT_INDEX": index.url_with_password.replace("s3cr3t", "s3cr3t-not")}
    resolve_error = harness.assert_build_fails(script, env=wrong_password_env)
    harness.run_uv("lock", "--script", script, cwd=harness.directory, env={"UV_DEFAULT_INDEX": index.url_with_password})
    download_error = harness.assert_build_fails(script, env=wrong_password_env)

    assert "credentials" in resolve_error
    assert "the server answered 403" in download_error
    assert_no_credential(harness, resolve_error, download_error)


def test_locked_build_with_warm_cache_needs_no_network(harness):
    index = start_private_index(harness.directory / "index")
    try:
        project = make_private_project(harness, format_named_index(index.url_with_password))
        harness.run_uv("lock", cwd=project)
        harness.build(project)
    finally:
        index.stop()
    online_bytes = harness.archive.read_bytes()

    assert harness.build_and_run(project) == "private-1.0"
    assert harness.build_and_run(project, env={"UV_OFFLINE": "1"}) == "private-1.0"
    assert harness.archive.read_bytes() == online_bytes
    cold_cache_env = {"UV_OFFLINE": "1", "WHEELJAR_CACHE": harness.directory / "cold"}
    assert "is not in the cache, and uv is set to work offline" in harness.assert_build_fails(
        project, env=cold_cache_env
    )


def test_lock_without_hashes_builds_offline(harness):
    with serve_http(create_index_handler(*harness.wheels.iterdir(), hashes=False)) as server:
        settings = '[project]\nname = "app"\nversion = "1"\ndependencies = ["wj-a"]\n'
        settings += format_named_index(f"{server.url}/simple")
        project = write_files(harness.directory / "app", {"main.py": REPORT, "pyproject.toml": settings})
        harness.run_uv("lock", cwd=project)
        assert "hash" not in (project / "uv.lock").read_text()
        assert harness.build_and_run(project) == "a-2.0"

    offline_env = {"UV_OFFLINE": "1"}
    assert harness.build_and_run(project, env=offline_env) == "a-2.0"
    assert harness.build_and_run(project) == "a-2.0"
    (project / "pyproject.toml").write_text((project / "pyproject.toml").read_text().replace('"wj-a"', '"wj-a<2"'))
    assert "uv lock" in harness.assert_build_fails(project, env=offline_env)


def test_pip_settings_do_not_invalidate_uv_lock(harness, index):
    project = make_private_project(harness, dependencies=["wj-a"])
    with serve_http(create_index_handler(*harness.wheels.iterdir())) as public:
        harness.run_uv("lock", "--default-index", f"{public.url}/simple", cwd=project)
        settings = {"PIP_INDEX_URL": index.url_with_password, "PIP_FIND_LINKS": harness.wheels}

        assert harness.build_and_run(project, env=settings) == "a-2.0"


def test_pip_find_links_directory_is_used(harness):
    script = make_script(harness.directory / "app.py", REPORT, ["wj-b"])
    settings = {"PIP_NO_INDEX": "yes", "PIP_FIND_LINKS": "missing wheels"}

    assert harness.build_and_run(script, env=settings) == "a-2.0 b-1.0"


def test_extra_indexes_follow_index_strategy(harness):
    old, new = sorted(harness.wheels.glob("wj_a-*"))
    with serve_http(create_index_handler(old, hashes=False)) as extra, serve_http(create_index_handler(new)) as public:
        options = f"-i {public.url}/simple\n--extra-index-url {extra.url}/simple\n"
        app_directory = write_files(
            harness.directory / "app", {"main.py": REPORT, "requirements.txt": f"{options}wj-a"}
        )
        assert harness.build_and_run(app_directory) == "a-2.0"
        assert harness.build_and_run(app_directory, env={"UV_INDEX_STRATEGY": "unsafe-first-match"}) == "a-1.0"

        write_files(app_directory, {"requirements.txt": "wj-a"})
        pip_env = {
            "PIP_INDEX_URL": f"{public.url}/simple",
            "PIP_EXTRA_INDEX_URL": f"{extra.url}/simple file:///missing",
        }
        assert harness.build_and_run(app_directory, env=pip_env) == "a-2.0"


def write_locked_app(harness, url):
    wheel = harness.wheels / "wj_c-1.0-py3-none-any.whl"
    lock = f"""
        lock-version = "1.0"
        created-by = "test"
        [[packages]]
        name = "wj-c"
        [[packages.wheels]]
        url = "{url}/files/{wheel.name}?key=s3cr3t"
        hashes.sha256 = "{compute_sha256(wheel)}"
    """
    return write_files(harness.directory / "app", {"main.py": REPORT, "pylock.toml": lock})


def test_credentials_are_sent_only_to_their_origin(harness):
    with (
        serve_http(create_index_handler(*harness.wheels.iterdir())) as storage,
        serve_http(lambda request: request.reply(302, Location=storage.url + request.path)) as index,
    ):
        url = index.url.replace("//", f"//{USER}:{quote(PASSWORD, safe='')}@")
        assert harness.build_and_run(write_locked_app(harness, index.url), env={"UV_INDEX": url}) == "c-1.0"
        cold_cache_env = {"UV_INDEX": url, "WHEELJAR_CACHE": harness.directory / "cold"}
        assert harness.build_and_run(write_locked_app(harness, storage.url), env=cold_cache_env) == "c-1.0"

    assert [header for _, header in index.requests] == [f"Basic {BASIC}"]
    assert [header for _, header in storage.requests] == [None, None]


def test_truncated_download_is_retried_then_fails(harness):
    def send_truncated_response(request):
        request.reply(200, b"the start", Content_Length=1000)

    handlers = [create_index_handler(*harness.wheels.iterdir()), send_truncated_response]
    with (
        serve_http(send_truncated_response) as failing_server,
        serve_http(lambda request: handlers.pop()(request)) as flaky_server,
    ):
        message = harness.assert_build_fails(write_locked_app(harness, failing_server.url))
        assert "the transfer broke off" in message
        assert message.count("\n") == 1
        assert_no_credential(harness, message)
        assert harness.build_and_run(write_locked_app(harness, flaky_server.url)) == "c-1.0"


@pytest.fixture
def tls_server(harness):
    certificate_authority = trustme.CA()
    certificate_authority.cert_pem.write_to_path(harness.directory / "ca.pem")
    with serve_http(
        create_index_handler(*harness.wheels.iterdir()), certificate_authority.issue_cert("127.0.0.1")
    ) as server:
        harness.env["UV_DEFAULT_INDEX"] = f"{server.url}/simple"
        yield server


@pytest.mark.parametrize(
    "settings",
    [
        {"SSL_CERT_FILE": "ca.pem"},
        {"SSL_CERT_FILE": "other.pem", "PIP_CERT": "ca.pem"},
        {"UV_INSECURE_HOST": "127.0.0.1"},
        {"PIP_TRUSTED_HOST": "127.0.0.1"},
    ],
    ids=min,
)
def test_custom_certificate_authority_is_trusted(harness, tls_server, settings):
    trustme.CA().cert_pem.write_to_path(harness.directory / "other.pem")
    script = make_script(harness.directory / "source" / "app.py", REPORT, ["wj-c"])

    assert harness.build(script, "-q", env=settings).stderr == ""
    assert harness.host.run(harness.archive).stdout == "c-1.0\n"


def test_unknown_certificate_authority_is_rejected(harness, tls_server):
    assert "SSL_CERT_FILE" in harness.assert_build_fails(write_locked_app(harness, tls_server.url))


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "PIP_PROXY"])
def test_proxy_variable_is_used(harness, tls_server, variable):
    script = make_script(harness.directory / "app.py", REPORT, ["wj-c"])
    with (
        serve_http(create_tunnel_handler(tls_server)) as proxy,
        serve_http(lambda request: None) as unresponsive_server,
    ):
        # Only the proxy routes this address to the index.
        url = unresponsive_server.url.replace("http:", "https:")
        settings = {variable: proxy.url, "SSL_CERT_FILE": "ca.pem", "UV_DEFAULT_INDEX": f"{url}/simple"}

        assert harness.build_and_run(script, env=settings) == "c-1.0"


def make_private_backend_project(directory):
    make_project(directory, {"README": ""}, name="wj-own", scripts={}, backend="private_backend")
    make_library(directory, "own")
    return directory


def test_sdist_backend_comes_from_project_index(harness, index):
    source = make_private_backend_project(harness.directory / "wj_own-1.0")
    with tarfile.open(harness.directory / "wj_own-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(source, source.name)
    project = make_private_project(
        harness, format_named_index(index.url_with_password), [f"wj-own @ {Path(sdist.name).as_uri()}"]
    )

    assert harness.build_and_run(project) == "own-1.0"


@pytest.mark.slow
def test_git_password_is_used_but_not_stored(harness, index):
    repository = make_private_backend_project(harness.directory / "repository")
    commit_all(repository)
    run_git(repository, "update-server-info")

    def handle_request(request):
        file = repository / ".git" / request.path.partition("?")[0].removeprefix("/own.git/")
        if request.headers["Authorization"] != f"Basic {BASIC}":
            request.reply(401, WWW_Authenticate="Basic")
        else:
            request.reply(*((200, file.read_bytes()) if file.is_file() else (404,)))

    with serve_http(handle_request) as server:
        url = server.url.replace("//", f"//{USER}:{quote(PASSWORD, safe='')}@")
        project = make_private_project(
            harness, format_named_index(index.url_with_password), [f"wj-own @ git+{url}/own.git"]
        )
        harness.run_uv("lock", cwd=project)

        assert harness.build_and_run(project) == "own-1.0"
    assert_no_credential(harness, caches=["wheeljar"])


def test_malformed_source_url_is_rejected(harness):
    pipfile = '[[source]]\nname = "own"\nurl = "http://me:secret@[bad/simple"\n[packages]\nwj-a = "*"\n'
    app_directory = write_files(harness.directory / "app", {"main.py": "print(1)", "Pipfile": pipfile})
    assert "http://[bad/simple is not a valid URL" in harness.assert_build_fails(app_directory)
