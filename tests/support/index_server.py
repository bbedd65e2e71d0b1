"""Several package indexes on one loopback server, and a project to build from them."""

import base64
import html
import io
import json
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from support.build_harness import BuildHarness, get_isolated_env
from support.factories import NATIVE_TAG, make_wheel, write_files
from support.indexes import PASSWORD, USER, compute_sha256, serve_http

MANYLINUX_TAG = NATIVE_TAG.replace("linux", "manylinux_2_17")
#: A build backend. The built module's NOTE records its config settings, environment and build dependency.
_BACKEND = """
import importlib.util, os, zipfile
def build_wheel(directory, config_settings=None, metadata_directory=None):
    helper = __import__("helper").NOTE if importlib.util.find_spec("helper") else None
    note = f"built {sorted((config_settings or {}).items())} {os.environ.get('FLAVOUR')} {helper}"
    files = {"NAME.py": f"NOTE = {note!r}", "STEM.dist-info/METADATA": open("PKG-INFO").read()}
    files["STEM.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files["STEM.dist-info/RECORD"] = "".join(f"{name},,\\n" for name in [*files, "STEM.dist-info/RECORD"])
    with zipfile.ZipFile(os.path.join(directory, "STEM-py3-none-any.whl"), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "STEM-py3-none-any.whl"
"""
#: Prints the NOTE of each packed module that has one.
PRINT_NOTES = """
import importlib.metadata
names = sorted(each.name for each in importlib.metadata.distributions() if each.name != "app")
print(*(f"{name}: {__import__(name.replace('-', '_')).NOTE}" for name in names), sep=" | ")
"""


def get_source_files(name, version="1.0", build_requires=()):
    """Return the files of a project with an in-tree backend, which needs no index."""
    module = name.replace("-", "_")
    system = f'requires = {json.dumps(build_requires)}\nbuild-backend = "backend"\nbackend-path = ["."]'
    return {
        "pyproject.toml": f'[project]\nname = "{name}"\nversion = "{version}"\n[build-system]\n{system}\n',
        "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n",
        "backend.py": _BACKEND.replace("STEM", f"{module}-{version}").replace("NAME", module),
    }


def format_pyproject(*dependencies, tables=""):
    head = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"'
    return f"{head}\ndependencies = {json.dumps(dependencies)}\n{tables}\n"


@dataclass
class IndexServer:
    """Serves ``/INDEX/simple/NAME/``, and all of an index's files as links on ``/INDEX/``."""

    harness: BuildHarness
    url: str = ""
    requests: list = field(default_factory=list)
    has_hashes: bool = True
    lists_requires_python: bool = False
    #: The value of ``data-requires-python``, by file.
    requires_python: dict = field(default_factory=dict)
    yanked: set = field(default_factory=set)
    #: The names of the indexes that require a password.
    protected: set = field(default_factory=set)
    #: The HTTP status for a missing page, by index name. The default is 404.
    missing_page_statuses: dict = field(default_factory=dict)
    #: The HTTP error statuses to send before serving a file, by file name.
    error_statuses: dict = field(default_factory=dict)

    @property
    def project(self):
        return self.harness.directory / "app"

    def get_url(self, name):
        return f"{self.url}/{name}/simple"

    def _get_index_directory(self, index):
        directory = self.harness.directory / "site" / index
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def add_wheel(
        self, name, version="1.0", *requires, index="public", tag="py3-none-any", build="", note="", python=""
    ):
        """Add a wheel to ``index`` and return its path. Its module's NOTE identifies the file."""
        module = name.replace("-", "_")
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
        if python:
            metadata.append(f"Requires-Python: {python}")
        metadata += (f"Requires-Dist: {line}" for line in requires)
        if any("extra" in line for line in requires):
            metadata.append("Provides-Extra: more")
        files = {
            f"{module}.py": f"NOTE = {note or f'{index} {version}'!r}\n",
            f"{module}-{version}.dist-info/METADATA": "\n".join(metadata) + "\n",
        }
        file = make_wheel(self._get_index_directory(index), name, files, version=version, tag=tag)
        self.requires_python[file] = python
        return file.rename(file.with_name(f"{module}-{version}-{build}-{tag}.whl")) if build else file

    def add_sdist(self, name, version="1.0", *, index="public", build_requires=()):
        path = self._get_index_directory(index) / f"{name}-{version}.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            for member, text in get_source_files(name, version, build_requires).items():
                entry = tarfile.TarInfo(f"{name}-{version}/{member}")
                entry.size, entry.mtime = len(text.encode()), 1_700_000_000
                archive.addfile(entry, io.BytesIO(text.encode()))
        return path

    def write_project(self, files):
        """Write ``files`` to the project directory, replacing ``URL`` in each with the server's URL."""
        texts = {name: text.replace("URL/", f"{self.url}/") for name, text in files.items()}
        return write_files(self.project, {"main.py": PRINT_NOTES, **texts})

    def build_and_run(self, *arguments, **options):
        return self.harness.build_and_run(self.project, *arguments, **options)

    def assert_build_fails(self, *arguments, **options):
        return self.harness.assert_build_fails(self.project, *arguments, **options)

    def _format_requires_python(self, file):
        value = self.requires_python.get(file) if self.lists_requires_python else None
        return f' data-requires-python="{html.escape(value)}"' if value else ""

    def _format_link(self, index, file):
        fragment = f"#sha256={compute_sha256(file)}" if self.has_hashes else ""
        attributes = (" data-yanked=broken" if file in self.yanked else "") + self._format_requires_python(file)
        return f'<a href="/{index}/files/{file.name}{fragment}"{attributes}>{file.name}</a>'

    def handle_request(self, request):
        if request.command == "CONNECT":  # A client tried to reach an external index.
            return request.reply(502)
        index, *rest = unquote(urlsplit(request.path).path).strip("/").split("/")
        expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if index in self.protected and request.headers["Authorization"] != expected:
            return request.reply(401, WWW_Authenticate="Basic")
        files = sorted(self._get_index_directory(index).iterdir())
        match rest:
            case ["files", name] if request.command == "GET" and self.error_statuses.get(name):
                return request.reply(self.error_statuses[name].pop(0))
            case ["files", name] if (self._get_index_directory(index) / name).is_file():
                return request.reply(200, (self._get_index_directory(index) / name).read_bytes())
            case ["simple", name]:
                files = [file for file in files if file.name.startswith((f"{name.replace('-', '_')}-", f"{name}-"))]
        if not files:
            return request.reply(self.missing_page_statuses.get(index, 404))
        links = (self._format_link(index, file) for file in files)
        page = f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>"
        return request.reply(200, page.encode(), Content_Type="text/html", Cache_Control="no-cache")


@pytest.fixture
def index_server(host, tmp_path: Path):
    """An ``IndexServer`` that is also the HTTPS proxy and rejects CONNECT, so no other index is reachable."""
    index_server = IndexServer(BuildHarness(host, tmp_path, tmp_path / "site", get_isolated_env(tmp_path)))
    with serve_http(index_server.handle_request) as server:
        index_server.url, index_server.requests = server.url, server.requests
        index_server.harness.env |= {"HTTPS_PROXY": server.url, "PIP_INDEX_URL": index_server.get_url("public")}
        yield index_server
