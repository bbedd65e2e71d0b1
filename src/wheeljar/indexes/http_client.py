"""Fetches a URL with the proxies, CA certificates and credentials that uv would use for it."""

import os
import ssl
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter, Retry
lazy import truststore

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.indexes.config import ConnectionConfig, ServerUnreachableError
from wheeljar.progress import Task
from wheeljar.project.url_credentials import strip_credentials, strip_userinfo

_TIMEOUT_SECONDS = (20, 120)
#: The minimum number of attempts at a transfer that is interrupted.
_MIN_TRANSFER_ATTEMPTS = 3
_RETRIED_STATUSES = (408, 429, *range(500, 600))
#: Some indexes respond with 404 to hide their packages.
_AUTH_FAILURE_STATUSES = (401, 403, 404)


class _TransportAdapter(HTTPAdapter):
    """Chooses the proxy and TLS settings for each request, so that each hop of a redirect gets its own."""

    def __init__(self, config: ConnectionConfig) -> None:
        retry = Retry(
            config.retry_count, backoff_factor=0.25, status_forcelist=_RETRIED_STATUSES, raise_on_status=False
        )
        super().__init__(max_retries=retry)
        self._config = config

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        proxies = self._config.proxies
        is_direct = requests.utils.should_bypass_proxies(request.url or "", proxies["no"])
        return super().send(request, *arguments, **{**options, "proxies": {} if is_direct else proxies})

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> tuple[Any, Any]:
        host, _ = super().build_connection_pool_key_attributes(request, True)
        url = urlsplit(request.url or "")
        if url.scheme != "https":
            return host, {}
        names = {"*", url.hostname, f"{url.hostname}:{url.port or 443}"}
        if names & {name.removeprefix("https://").rstrip("/").lower() for name in self._config.insecure_hosts}:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
            return host, {"cert_reqs": "CERT_NONE"}
        return host, {"ssl_context": self._ssl_context}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Do nothing. The pool already has its SSL context, and requests would add its own CA bundle to it."""

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        directories = [Path(name) for name in os.environ.get("SSL_CERT_DIR", "").split(os.pathsep) if name]
        context: ssl.SSLContext
        if self._config.ca_bundle or directories:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            certificates = (file.resolve() for directory in directories for file in directory.glob("*"))
            files = [self._config.ca_bundle, *certificates]
        else:
            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            files = [Path(requests.utils.DEFAULT_CA_BUNDLE_PATH)]
        for file in filter(None, dict.fromkeys(files)):
            with suppress(OSError):  # A directory of certificates may contain other files.
                context.load_verify_locations(file)
        if self._config.client_certificate:
            try:
                context.load_cert_chain(self._config.client_certificate)
            except OSError as error:
                raise WheeljarError(
                    f"cannot load the client certificate {self._config.client_certificate}: {error}. "
                    "Specify a PEM file with the certificate and its private key."
                ) from None
        return context


class HttpClient:
    def __init__(self, config: ConnectionConfig) -> None:
        self._config = config
        self._credentials = config.credentials
        self._max_attempts = max(config.retry_count + 1, _MIN_TRANSFER_ATTEMPTS)
        self._session = requests.Session()
        self._session.trust_env = False
        adapter = _TransportAdapter(config)
        self._session.mount("https://", adapter)
        self._session.mount("http://", adapter)
        #: For each origin, the stored credential that it accepted.
        self._auth_by_origin: dict[tuple[str, str], str] = {}

    def download_file(self, url: str, destination: Path, task: Task) -> None:
        def save_response(response: requests.Response) -> None:
            response.raise_for_status()
            task.start_transfer(response.raw.length_remaining or 0)
            with destination.open("wb") as file:
                while chunk := response.raw.read1(1 << 20):
                    task.add_bytes(file.write(chunk))

        self.fetch_url(url, save_response)

    def fetch_url[Result](
        self,
        url: str,
        handler: Callable[[requests.Response], Result],
        headers: Mapping[str, str] | None = None,
        *,
        method: str = "GET",
        auth_statuses: Container[int] = _AUTH_FAILURE_STATUSES,
    ) -> Result:
        """Request ``url`` and return ``handler(response)``. If the transfer is interrupted, both are repeated.

        If the status is in ``auth_statuses``, the request is retried with stored credentials.
        """
        hint = "Check the network, the proxy and the index's address."
        error_class: type[WheeljarError] = ServerUnreachableError
        for _ in range(self._max_attempts):
            try:
                with self._send_request(method, url, headers or {}, auth_statuses) as response:
                    return handler(response)
            except (urllib3.exceptions.HTTPError, requests.exceptions.ChunkedEncodingError) as error:
                reason = f"the transfer broke off ({_describe_root_cause(error)})"
            except (requests.RequestException, ssl.SSLError) as error:
                reason = _describe_root_cause(error)
                if isinstance(error, (requests.exceptions.SSLError, ssl.SSLError)):
                    hint = self._suggest_certificate_fix()
                elif error.response is not None and error.response.status_code in _AUTH_FAILURE_STATUSES:
                    auth_hint = "Check the index's address and your credentials for it."
                    hint, error_class = "\n".join([auth_hint, *sorted(self._credentials.error_messages)]), WheeljarError
                break
        raise error_class(f"cannot download {strip_credentials(url)}: {strip_credentials(reason)}. {hint}")

    def _suggest_certificate_fix(self) -> str:
        if missing := [str(path) for path in self._config.ca_bundle_paths if not path.exists()]:
            return f"The configured CA bundle {missing[0]} does not exist. Correct that path."
        return "Set SSL_CERT_FILE to your certificate authority's file."

    def _send_request(
        self, method: str, url: str, headers: Mapping[str, str], auth_statuses: Container[int]
    ) -> requests.Response:
        def send_with_auth(authorization: str | None) -> requests.Response:
            # A server that labels a .tar.gz as gzip-encoded must not cause it to be decompressed.
            all_headers: Mapping[str, Any] = {"Accept-Encoding": "identity", **headers, "Authorization": authorization}
            # requests drops the Authorization header when a redirect leaves the origin.
            return self._session.request(method, bare_url, headers=all_headers, stream=True, timeout=_TIMEOUT_SECONDS)

        origin, bare_url = urlsplit(url)[:2], strip_userinfo(urlsplit(url)).geturl()
        initial_auth = self._auth_by_origin.get(origin) or self._credentials.get_configured_auth(url)
        response = send_with_auth(initial_auth)
        fallback_auths: Iterable[str] = ()
        if response.status_code in auth_statuses:
            fallback_auths = self._credentials.iter_stored_auth(url)
        elif response.status_code == 404 and not initial_auth:
            # The index may hide the page from anonymous users. Only netrc is fast enough to try on every 404.
            fallback_auths = filter(None, [self._credentials.read_netrc_auth(url)])
        for authorization in fallback_auths:
            response.close()
            response = send_with_auth(authorization)
            if response.ok:
                self._auth_by_origin[origin] = authorization
                break
        return response


def _describe_root_cause(error: BaseException) -> str:
    """Return the message of ``error``'s root cause. Outer errors quote the URL's query, which may be secret."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error)
