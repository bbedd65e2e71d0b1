"""Connection settings: credentials, proxies and certificates, both for uv and for wheeljar's own requests."""

import os
import tempfile
from functools import cached_property
from pathlib import Path
lazy from urllib.request import getproxies

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.uv import override_required_version
from wheeljar.project.inputs import ProjectInputs
lazy from wheeljar.indexes.credentials import CredentialProvider

_CA_BUNDLE_ENV_VARS = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_DEFAULT_RETRY_COUNT = "3"


class ServerUnreachableError(WheeljarError):
    """A server did not respond, or reported a server error. It is not raised when access is denied."""


class ConnectionConfig:
    def __init__(self, inputs: ProjectInputs, cache: BuildCache) -> None:
        self._inputs = inputs
        self._cache = cache
        self._settings = inputs.settings.connection
        self.is_offline = self._settings.is_offline
        self.insecure_hosts = self._settings.insecure_hosts
        self.uv_version_override = cache.resources.enter_context(override_required_version(inputs.uv))

    @cached_property
    def credentials(self) -> CredentialProvider:
        return CredentialProvider(self._inputs.settings, self._inputs.root, self.uv_version_override)

    @property
    def retry_count(self) -> int:
        value = os.environ.get("UV_HTTP_RETRIES") or _DEFAULT_RETRY_COUNT
        if not value.isdecimal():
            raise WheeljarError(f"UV_HTTP_RETRIES is {value!r}. Set it to a non-negative integer, or unset it.")
        return int(value)

    @cached_property
    def proxies(self) -> dict[str, str]:
        """The proxy for each scheme. The key ``no`` lists the hosts that bypass it."""
        proxies, settings = getproxies(), self._settings
        for scheme in ("http", "https"):
            system_proxy = proxies.get(scheme) or proxies.get("all")
            if proxy := settings.proxies.get(scheme) or system_proxy or settings.fallback_proxy:
                proxies[scheme] = proxy if "://" in proxy else f"http://{proxy}"
        proxies["no"] = ",".join(filter(None, [proxies.get("no"), *settings.no_proxy]))
        return proxies

    @property
    def ca_bundle_paths(self) -> list[Path]:
        """The configured CA bundles and directories, whether or not they exist."""
        env_paths = [os.environ.get(name, "") for name in _CA_BUNDLE_ENV_VARS]
        return _normalize_paths([*env_paths, *self._settings.ca_bundles])

    @cached_property
    def ca_bundle(self) -> Path | None:
        """One file with every CA bundle that is configured."""
        files = [
            file for path in self.ca_bundle_paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        ]
        return self._concatenate_pem_files([file for file in files if file.is_file()])

    @cached_property
    def client_certificate(self) -> Path | None:
        path = os.environ.get("SSL_CLIENT_CERT")
        return self._concatenate_pem_files(_normalize_paths([path] if path else self._settings.client_certificate))

    def _concatenate_pem_files(self, files: list[Path]) -> Path | None:
        if len(files) < 2:
            return files[0] if files else None
        return self.write_temp_file("joined.pem", b"\n".join(file.read_bytes() for file in files))

    def write_temp_file(self, name: str, data: bytes) -> Path:
        """Write a temporary file that lasts until the build ends. It may hold a secret, so it is not in the cache."""
        file = Path(self._cache.resources.enter_context(tempfile.TemporaryDirectory()), name).resolve()
        file.write_bytes(data)
        return file

    def to_uv_env_vars(self) -> dict[str, str]:
        """Return these settings as environment variables for uv."""
        env_vars = {
            **self.uv_version_override,
            "SSL_CERT_FILE": str(self.ca_bundle or ""),
            "SSL_CLIENT_CERT": str(self.client_certificate or ""),
            "UV_INSECURE_HOST": " ".join(self.insecure_hosts),
            "UV_KEYRING_PROVIDER": "subprocess" if self._settings.keyring_provider == "subprocess" else "",
        }
        if self._settings.fallback_proxy:
            env_vars |= {f"{scheme.upper()}_PROXY": self.proxies[scheme] for scheme in ("http", "https")}
        return {name: value for name, value in env_vars.items() if value}


def _normalize_paths(names: list[str]) -> list[Path]:
    return list(dict.fromkeys(Path(name).expanduser().absolute() for name in names if name))
