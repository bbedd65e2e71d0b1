"""Checks whether an application responds on a port or URL."""

import socket
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urlsplit
lazy import ssl

lazy import requests

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.url_credentials import strip_userinfo

_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
_CONNECT_TIMEOUT_SECONDS = 2.0


class ReadinessProbe(Protocol):
    def get_failure_reason(self, timeout: float) -> str:
        """Return why the application is not ready, or "" if it is. Wait for at most about ``timeout`` seconds."""


@dataclass(frozen=True)
class _TcpProbe:
    host: str | None
    port: int

    def __str__(self) -> str:
        return f"port {self.port} of {self.host}" if self.host else f"port {self.port}"

    def get_failure_reason(self, timeout: float) -> str:
        cause = ""
        hosts = [self.host] if self.host else _LOOPBACK_ADDRESSES
        for host in hosts:
            try:
                with socket.create_connection((host, self.port), min(timeout, _CONNECT_TIMEOUT_SECONDS)) as connection:
                    # If nothing is listening, a socket can be given this same port and connect to itself.
                    if connection.getsockname() != connection.getpeername():
                        return ""
            except OSError as error:
                # ECONNREFUSED is expected. So is any error from ::1 on a machine without IPv6.
                if self.host and not isinstance(error, ConnectionRefusedError):
                    cause = error.strerror or str(error)
        return f"cannot connect to {self} ({cause})" if cause else f"nothing listens on {self}"


@dataclass(frozen=True)
class _HttpProbe:
    url: str

    def __str__(self) -> str:
        return strip_userinfo(urlsplit(self.url)).geturl()

    def get_failure_reason(self, timeout: float) -> str:
        with requests.Session() as session:
            session.trust_env = False  # Ignore proxies, which could respond instead of the application.
            timeouts = (min(timeout, _CONNECT_TIMEOUT_SECONDS), timeout)
            try:
                with session.get(self.url, timeout=timeouts, allow_redirects=False, stream=True) as response:
                    return "" if response.ok else f"{self} answered {response.status_code} {response.reason}"
            except requests.RequestException as error:
                cause = _get_root_cause(error)
                if isinstance(cause, ssl.SSLCertVerificationError):
                    return f"{self} has no trusted certificate ({cause.verify_message}; give --ready its port instead)"
                return f"{self} did not answer ({getattr(cause, 'strerror', None) or cause})"


def _get_root_cause(error: BaseException) -> BaseException:
    """Return the innermost cause of ``error``, since requests and urllib3 wrap the socket's error several times."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def parse_probe(text: str) -> ReadinessProbe:
    """Parse the value of ``--ready``: ``PORT``, ``HOST:PORT`` or a URL."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//:{text}" if text.isdigit() else f"//{text}")
        (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return _HttpProbe(text)
        if not parts.scheme and not parts.path and parts.port:
            return _TcpProbe(parts.hostname, parts.port)
    except ValueError:
        pass
    raise WheeljarError(f"--ready is {text!r}. Give it a port such as 8000, or a URL such as http://localhost:8000/.")
