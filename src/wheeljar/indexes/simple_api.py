"""Reads what an index lists for a package: the simple API in JSON or HTML, a page of links, or a directory."""

import json
import re
import threading
import time
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from packaging.version import InvalidVersion, Version
lazy import requests

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.indexes.config import ServerUnreachableError
from wheeljar.indexes.connection import IndexConnection
from wheeljar.indexes.hashes import HASH_ALGORITHMS
from wheeljar.project.installers.settings import PackageIndex
from wheeljar.project.requirements import to_local_path
from wheeljar.project.toml import read_text
from wheeljar.project.url_credentials import strip_credentials

JSON_CONTENT_TYPE = "application/vnd.pypi.simple.v1+json"
_ACCEPT_HEADERS = {
    "Accept": f"{JSON_CONTENT_TYPE}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
MAX_CONCURRENT_PAGE_REQUESTS = 8
_CACHE_NAMESPACE = "pages"
_WHEEL_FILENAME = re.compile(r"([^-]+-[^-]+)(?:-\d[^-]*)?(?:-[^-]+){3}\.whl")
_SDIST_FILENAME = re.compile(r"(.+)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)")


class FileLink(NamedTuple):
    filename: str
    url: str
    hashes: dict[str, str]
    is_yanked: bool = False
    requires_python: str = ""
    #: Whether the index serves its METADATA as a separate file (PEP 658).
    has_metadata: bool = False
    upload_time: str = ""

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def proxy_path(self) -> str:
        """Its path on the local proxy index (see ``IndexProxy``)."""
        return f"/files/{hash_values(strip_credentials(self.url), repr(self.hashes))}/{quote(self.filename)}"

    @property
    def supported_hashes(self) -> dict[str, str]:
        return {name: value for name, value in self.hashes.items() if value and name in HASH_ALGORITHMS}

    def matches_url(self, url: str) -> bool:
        """Return whether ``url``, from uv, refers to this file, directly or through the proxy."""
        bare_url = unquote(strip_credentials(url))
        return bare_url == unquote(strip_credentials(self.url)) or bare_url.endswith(unquote(self.proxy_path))


type Releases = dict[Version, list[FileLink]]


class _IndexPage(NamedTuple):
    links: list[FileLink]
    etag: str = ""
    fresh_until: float = 0


class SimpleApiClient:
    """Fetches each page once per build. With ``allow_stale``, an expired page is used if the network is down."""

    def __init__(self, connection: IndexConnection, cache: BuildCache, *, allow_stale: bool) -> None:
        self._connection = connection
        self._cache = cache
        self._allows_stale_pages = allow_stale
        self._links_by_url: dict[str, list[FileLink]] = {}
        #: For each package, the indexes that have been queried and the URL of each one's page.
        self._queried_pages: dict[str, dict[str, str]] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._releases: dict[tuple[str, str], Releases] = {}

    def list_releases(self, index: PackageIndex, name: str) -> Releases:
        url = index.url if index.is_flat else _append_url_path(index.url, f"{name}/")
        with self._locks.setdefault(url, threading.Lock()):
            if url not in self._links_by_url:
                self._links_by_url[url] = (
                    _list_local_links(to_local_path(url)) if url.startswith("file:") else self._fetch_links(url, index)
                )
        self._queried_pages.setdefault(name, {})[index.url] = url
        if (url, name) not in self._releases:
            self._releases[url, name] = _group_by_version(self._links_by_url[url], name)
        return self._releases[url, name]

    def find_indexes_with_file(self, name: str, url: str) -> list[str]:
        """Return the indexes that list ``url``, among those already queried for the package ``name``."""
        file_name = unquote(urlsplit(url).path.rpartition("/")[2])
        return [
            index_url
            for index_url, page_url in self._queried_pages.get(name, {}).items()
            if any(link.filename == file_name and link.matches_url(url) for link in self._links_by_url[page_url])
        ]

    def _fetch_links(self, url: str, index: PackageIndex) -> list[FileLink]:
        key = hash_values(url)
        cached = None
        if data := self._cache.get_bytes(_CACHE_NAMESPACE, key):
            rows, *rest = json.loads(data)
            cached = _IndexPage([FileLink(*row) for row in rows], *rest)
        if self._connection.is_offline or (cached and time.time() < cached.fresh_until):
            return cached.links if cached else []  # Offline, uv also treats an uncached page as empty.
        headers = {**_ACCEPT_HEADERS, **({"If-None-Match": cached.etag} if cached and cached.etag else {})}
        try:
            page = self._connection.http_client.fetch_url(
                url, lambda response: self._parse_response(response, index, cached), headers, auth_statuses=(401, 403)
            )
        except ServerUnreachableError:
            if cached and self._allows_stale_pages:
                return cached.links
            raise
        if page != cached:
            self._cache.put_bytes(_CACHE_NAMESPACE, key, json.dumps(_strip_page_credentials(page)).encode())
        return page.links

    def _parse_response(
        self, response: requests.Response, index: PackageIndex, cached: _IndexPage | None
    ) -> _IndexPage:
        content = response.content  # Always read the body, so that the connection can be reused.
        if not index.is_flat and self._is_page_missing(response.status_code, index):
            return _IndexPage([])
        response.raise_for_status()
        cache_control = response.headers.get("Cache-Control", "")
        max_age = re.search(r"(?<!-)max-age=(\d+)", cache_control)
        is_cacheable = not re.search("no-cache|no-store", cache_control)
        fresh_until = time.time() + int(max_age[1]) if max_age and is_cacheable else 0
        if cached and response.status_code == 304:
            return cached._replace(fresh_until=fresh_until)
        try:
            if "json" in response.headers.get("Content-Type", ""):
                links = [_parse_json_link(file, response.url) for file in json.loads(content)["files"]]
            else:
                links = _parse_html_links(content.decode(errors="replace"), response.url)
        except ValueError, KeyError, TypeError:
            page_url = strip_credentials(response.url)
            raise WheeljarError(f"{page_url} is not a page of a package index. Check the index's address.") from None
        return _IndexPage(links, response.headers.get("ETag", ""), fresh_until)

    def _is_page_missing(self, status: int, index: PackageIndex) -> bool:
        """Return whether ``status`` means a missing page. A 403, as from an object store, does if the root loads."""
        if status == 403:
            root_url = _append_url_path(index.url, "")
            return self._connection.http_client.fetch_url(root_url, lambda response: response.ok)
        return status in (404, 410)


def _group_by_version(links: list[FileLink], name: str) -> Releases:
    """Group the wheels and sdists of the package ``name`` by version, and drop the other ``links``."""
    links_by_stem: dict[str, list[FileLink]] = {}
    for link in links:
        if match := (_WHEEL_FILENAME if link.is_wheel else _SDIST_FILENAME).fullmatch(link.filename):
            links_by_stem.setdefault(match[1], []).append(link)
    # Both the name and the version of an sdist may contain hyphens, so only the known name can separate them.
    name_prefix = re.compile("[-_.]+".join(map(re.escape, name.split("-"))) + "-(.+)", re.IGNORECASE)
    releases: Releases = {}
    for stem, stem_links in links_by_stem.items():
        if match := name_prefix.fullmatch(stem):
            with suppress(InvalidVersion):
                releases.setdefault(Version(match[1]), []).extend(stem_links)
    return releases


def _append_url_path(url: str, path: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{path}").geturl()


def _strip_page_credentials(page: _IndexPage) -> _IndexPage:
    """Strip credentials and signatures before caching. The page can then only identify files already cached."""
    if not any("?" in link.url or "@" in link.url for link in page.links):
        return page
    return _IndexPage([link._replace(url=strip_credentials(link.url)) for link in page.links])


def _parse_json_link(file: dict[str, Any], base_url: str) -> FileLink:
    # urljoin is slow for a page with thousands of files, and most of those have absolute URLs.
    url = file["url"] if file["url"].startswith(("https://", "http://")) else urljoin(base_url, file["url"])
    return FileLink(
        file["filename"],
        url.partition("#")[0],
        {algorithm: value for algorithm, value in dict(file.get("hashes") or {}).items() if value},
        file.get("yanked") not in (None, False),
        file.get("requires-python") or "",
        bool(file.get("core-metadata") or file.get("dist-info-metadata")),
        file.get("upload-time") or "",
    )


class _LinkParser(HTMLParser):
    def __init__(self, base_url: str) -> None:
        super().__init__()
        self._base_url = base_url
        self.links: list[FileLink] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if tag == "base" and "href" in values:
            self._base_url = urljoin(self._base_url, values["href"])
        elif tag == "a" and "href" in values:
            url, _, fragment = urljoin(self._base_url, values["href"]).partition("#")
            metadata = values.get("data-core-metadata") or values.get("data-dist-info-metadata")
            link = FileLink(
                unquote(url.partition("?")[0].rpartition("/")[2]),
                url,
                dict(re.findall(r"(md5|sha\d+)=(\w+)", fragment)),
                "data-yanked" in values,
                values.get("data-requires-python", ""),
                metadata not in (None, "false"),
                values.get("data-upload-time", ""),
            )
            self.links.append(link)


def _parse_html_links(text: str, base_url: str) -> list[FileLink]:
    parser = _LinkParser(base_url)
    parser.feed(text)
    return parser.links


def _list_local_links(path: Path) -> list[FileLink]:
    """List the links in the directory or HTML file ``path``. Those from HTML come first, since they have metadata."""
    if not (path.is_dir() or path.is_file()):
        return []
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    pages = (file for file in files if file.suffix in (".html", ".htm"))
    page_links = [link for page in pages for link in _parse_html_links(read_text(page), page.as_uri())]
    return page_links + [FileLink(file.name, file.as_uri(), {}) for file in files]
