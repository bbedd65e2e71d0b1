"""A local proxy index that shows uv only the indexes that each package is allowed to come from.

uv can pin a package to an index only if the project requires it directly, and it skips an index that denies access. So
it could pick a public package with the same name as a private one, and run its build. Through this proxy, it never sees
the public one.
"""

import hmac
import json
import secrets
import shutil
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
lazy import requests

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import hash_values
from wheeljar.indexes.connection import IndexConnection
from wheeljar.indexes.credentials import format_basic_auth
from wheeljar.indexes.router import IndexRouter
from wheeljar.indexes.simple_api import JSON_CONTENT_TYPE, FileLink, SimpleApiClient
from wheeljar.project.requirements import to_local_path
from wheeljar.project.url_credentials import strip_credentials

PROXY_HOST = "127.0.0.1"
#: uv makes dozens of requests at once. Limiting them lets them share the open connections.
_MAX_CONCURRENT_REQUESTS = 8
_PORT_RANGE = range(20000, 32000)
#: uv neither retries this status nor takes it to mean that a package is missing.
_UPSTREAM_ERROR_STATUS = 424
_FORWARDED_HEADERS = ("Content-Length", "Content-Range", "Accept-Ranges", "ETag", "Last-Modified", "Cache-Control")


class IndexProxy(ThreadingTCPServer):
    """The proxy. It uses the user's credentials, so it requires a password that is generated for this build."""

    daemon_threads = True
    request_queue_size = 128
    # On Windows this would let two builds share a port.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, router: IndexRouter, simple_api: SimpleApiClient, connection: IndexConnection) -> None:
        self.router, self.simple_api, self.connection = router, simple_api, connection
        self.password = secrets.token_hex(16)
        self.request_semaphore = threading.Semaphore(_MAX_CONCURRENT_REQUESTS)
        self.links: dict[str, FileLink] = {}
        #: Errors from upstream indexes, which are more informative than uv's reports of them.
        self.upstream_errors: list[WheeljarError] = []
        # uv's cache is keyed by index URL, so the same indexes should get the same port and path each time.
        self._path_prefix = hash_values(*(strip_credentials(index.url) for index in router.indexes))
        port = _PORT_RANGE[int(self._path_prefix, 16) % len(_PORT_RANGE)]
        try:
            super().__init__((PROXY_HOST, port), _ProxyRequestHandler)
        except OSError:
            super().__init__((PROXY_HOST, 0), _ProxyRequestHandler)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore errors. uv disconnects once it has what it needs, and reports any other broken response itself."""

    @property
    def index_urls(self) -> list[str]:
        """The index URLs to give uv, one for each tier of indexes."""
        base = f"http://uv:{self.password}@{PROXY_HOST}:{self.server_address[1]}/{self._path_prefix}"
        return [f"{base}/{tier}/simple" for tier in range(self.router.max_tier_count)]

    def list_files(self, tier: int, name: str) -> list[dict[str, object]]:
        files: dict[str, dict[str, object]] = {}
        for index in (index for indexes in self.router.list_tiers(name)[tier : tier + 1] for index in indexes):
            for link in (link for links in self.simple_api.list_releases(index, name).values() for link in links):
                self.links[link.proxy_path] = link
                files.setdefault(link.filename, _serialize_link(link))
        return list(files.values())


def _serialize_link(link: FileLink) -> dict[str, object]:
    optional = {"requires-python": link.requires_python, "upload-time": link.upload_time}
    return {
        "filename": link.filename,
        "url": link.proxy_path,
        "hashes": link.hashes,
        "yanked": link.is_yanked,
        "core-metadata": link.has_metadata,
        **{key: value for key, value in optional.items() if value},
    }


class _ProxyRequestHandler(BaseHTTPRequestHandler):
    server: IndexProxy
    _has_responded = False

    def do_GET(self) -> None:
        with self.server.request_semaphore:
            self._dispatch_request()

    do_HEAD = do_GET

    def _dispatch_request(self) -> None:
        expected = format_basic_auth("uv", self.server.password).encode()
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            return self._write_response(401)
        try:
            match self.path.strip("/").split("/"):
                case [_, tier, "simple", name]:
                    self._serve_page(int(tier), canonicalize_name(name))
                case ["files", _, name] if link := self.server.links.get(self.path.removesuffix(".metadata")):
                    self._serve_file(link, ".metadata" if name.endswith(".metadata") else "")
                case _:
                    self._write_response(404)
        except WheeljarError as error:
            self.server.upstream_errors.append(error)
            with suppress(ConnectionError):
                self._write_response(_UPSTREAM_ERROR_STATUS)

    def _write_response(self, status: int, headers: dict[str, str] | None = None, body: Any = None) -> None:
        if self._has_responded:  # A transfer was interrupted. uv detects that too, and retries.
            raise ConnectionAbortedError
        self._has_responded = True
        self.send_response(status)
        for name, value in (headers or {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()
        if body:  # A HEAD response's body is empty, but reading it frees the connection.
            shutil.copyfileobj(body, self.wfile)

    def _serve_page(self, tier: int, name: str) -> None:
        # Avoid a 404 for a package with no files, because uv would not cache it for offline builds.
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": self.server.list_files(tier, name)}
        data = json.dumps(page).encode()
        self._write_response(
            200, {"Content-Type": JSON_CONTENT_TYPE, "Content-Length": str(len(data)), "Cache-Control": "no-cache"}
        )
        self.wfile.write(data)

    def _serve_file(self, link: FileLink, suffix: str) -> None:
        parts = urlsplit(link.url)
        url = parts._replace(path=parts.path + suffix).geturl()
        if parts.scheme == "file":
            if not (path := to_local_path(url)).is_file():
                raise WheeljarError(f"an index links to {path}, which does not exist. Restore it, or remove the link.")
            with path.open("rb") as file:
                body = None if self.command == "HEAD" else file
                self._write_response(200, {"Content-Length": str(path.stat().st_size)}, body)
        else:
            headers = {name: self.headers[name] for name in ("Range", "If-None-Match") if name in self.headers}
            handler = partial(self._forward_response, link)
            self.server.connection.http_client.fetch_url(url, handler, headers, method=self.command)

    def _forward_response(self, link: FileLink, response: requests.Response) -> None:
        # uv falls back to a plain download if a server refuses HEAD or a range.
        if self.command == "GET" and "Range" not in self.headers:
            response.raise_for_status()
        headers = {name: response.headers[name] for name in _FORWARDED_HEADERS if name in response.headers}
        if link.hashes and response.ok:  # The hashes are part of the URL, so its content never changes.
            headers["Cache-Control"] = "max-age=31536000, immutable"
        self._write_response(response.status_code, {"Connection": "close", **headers}, response.raw)

    def log_message(self, format: str, *args: Any) -> None:
        pass
