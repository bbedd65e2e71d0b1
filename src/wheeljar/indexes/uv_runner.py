"""Determines which indexes a project's packages come from, and runs uv with them."""

import os
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.config import ServerUnreachableError
from wheeljar.indexes.connection import IndexConnection
from wheeljar.indexes.uv import UvError, run_uv
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.installers.pip import read_configured_options
from wheeljar.project.installers.settings import PackageIndex, get_url_host
from wheeljar.project.requirements import to_local_path, to_url
lazy from wheeljar.indexes.proxy import PROXY_HOST, IndexProxy
lazy from wheeljar.indexes.release_finder import ReleaseFinder
lazy from wheeljar.indexes.router import IndexRouter
lazy from wheeljar.indexes.simple_api import SimpleApiClient

_INDEX_ENV_VARS = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
#: These may contain a remote URL, which uv refuses when it is offline.
_REQUIREMENT_FILE_ENV_VARS = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT")


class _UvIndexOptions(NamedTuple):
    """The arguments and variables that select uv's indexes. URLs go in variables, which other users cannot read."""

    arguments: list[str]
    env_vars: Mapping[str, str | None]


class UvRunner:
    def __init__(self, inputs: ProjectInputs, cache: BuildCache) -> None:
        self._inputs = inputs
        self._cache = cache
        self._uv_settings = inputs.uv
        self._settings = inputs.settings
        self.connection = IndexConnection(inputs, cache)
        self._proxy: IndexProxy | None = None
        # The backend and the resolver start at the same time.
        self._lock = threading.RLock()

    @cached_property
    def _simple_api(self) -> SimpleApiClient:
        return SimpleApiClient(self.connection, self._cache, allow_stale=self._inputs.lock is not None)

    @cached_property
    def _default_index_options(self) -> _UvIndexOptions:
        """uv's own indexes, plus those from pip's settings that uv's do not override."""
        pip = self._settings.pip_index_options
        extra_urls, links = _drop_missing_paths(pip.extra_index_urls), _drop_missing_paths(pip.find_links)
        env_vars = {
            "UV_DEFAULT_INDEX": pip.index_url,
            # Reversed, because pip takes the last of several files with the same name.
            "UV_EXTRA_INDEX_URL": _prepend_to_env_var("UV_EXTRA_INDEX_URL", " ", extra_urls[::-1]),
            "UV_FIND_LINKS": _prepend_to_env_var("UV_FIND_LINKS", ",", [link.replace(",", "%2C") for link in links]),
            "UV_INDEX_STRATEGY": "unsafe-best-match" if extra_urls and not self._uv_settings.has_index_strategy else "",
            **(self._write_uv_config(include_indexes=True) if self._uv_settings.changes_compile_output else {}),
        }
        arguments = ["--no-index"] if pip.has_no_index else []
        return _UvIndexOptions(arguments, {name: value for name, value in env_vars.items() if value})

    def _query_uv_indexes(self, options: _UvIndexOptions) -> list[PackageIndex]:
        """Query uv for its indexes under ``options``, highest priority first. Only uv knows its default index."""
        text = run_uv(
            *("pip", "compile", "-", "--no-header", "--emit-index-url", "--emit-find-links", "--offline"),
            *("--format", "requirements.txt", "--output-file", self.connection.write_temp_file("empty.txt", b"")),
            *("--python", sys.executable, "--no-all-extras", *options.arguments),
            directory=self._inputs.root,
            environment={
                **self.connection.uv_version_override,
                **options.env_vars,
                **dict.fromkeys(_REQUIREMENT_FILE_ENV_VARS),
            },
        )
        return [
            PackageIndex("", to_url(location.strip(), self._inputs.root), is_flat=option == "find-links")
            for option in ("extra-index-url", "index-url", "find-links")
            for location in re.findall(rf"(?m)^--{option} (.+)", text)
        ]

    @cached_property
    def _router(self) -> IndexRouter:
        settings = self._settings
        if not settings.indexes:
            return IndexRouter(self._query_uv_indexes(self._default_index_options), [], merges_indexes=True)
        indexes: list[PackageIndex] = []
        for index in settings.indexes:
            if not index.url:
                defaults = self._query_uv_indexes(self._default_index_options)
                indexes += (index._replace(url=default.url, is_flat=default.is_flat) for default in defaults)
            elif settings.pypi_mirror and self.is_public_index(index.url):
                indexes.append(index._replace(url=settings.pypi_mirror))
            else:
                indexes.append(index)
        return IndexRouter(indexes, settings.index_pins, settings.merges_indexes)

    def is_public_index(self, url: str) -> bool:
        return get_url_host(url) == self._public_host

    @cached_property
    def _public_host(self) -> str:
        def query_host() -> bytes:
            options = _UvIndexOptions(["--no-config"], dict.fromkeys([*_INDEX_ENV_VARS, "UV_CONFIG_FILE"]))
            return get_url_host(self._query_uv_indexes(options)[0].url).encode()

        return self._cache.get_or_compute("public-index", "host", query_host).decode()

    def list_default_index_overrides(self) -> list[str]:
        """Return the indexes that replace the public one, from environment variables and pip's configuration."""
        env_urls = (os.environ.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
        return [*env_urls, *(option.value for option in read_configured_options() if option.name == "index-url")]

    def find_indexes_with_file(self, name: str, url: str) -> list[str]:
        """Return the indexes that list ``url``, among those already queried for the package ``name``."""
        return self._simple_api.find_indexes_with_file(name, url)

    @cached_property
    def _index_options(self) -> _UvIndexOptions:
        if not self._settings.indexes:
            return self._default_index_options
        self._proxy = self._cache.resources.enter_context(IndexProxy(self._router, self._simple_api, self.connection))
        *extra_urls, default_url = self._proxy.index_urls
        return _UvIndexOptions(
            [],
            {
                **dict.fromkeys([*_INDEX_ENV_VARS, "UV_NO_INDEX", "UV_TORCH_BACKEND"]),
                **self._write_uv_config(include_indexes=False),
                **dict.fromkeys(("NO_PROXY", "no_proxy"), f"{PROXY_HOST},{self.connection.proxies['no']}"),
                "UV_INDEX": " ".join(extra_urls) or None,
                "UV_DEFAULT_INDEX": default_url,
                "UV_INDEX_STRATEGY": "unsafe-first-match",
            },
        )

    def _write_uv_config(self, *, include_indexes: bool, additions: Mapping[str, Any] | None = None) -> dict[str, str]:
        """Write a uv.toml. Without ``include_indexes``, uv uses ``IndexProxy``, which must bypass any HTTP proxy."""
        no_proxy = {} if include_indexes else {"no-proxy": [PROXY_HOST]}
        text = self._uv_settings.to_merged_toml(
            include_indexes=include_indexes, additions={**no_proxy, **(additions or {})}
        )
        return {"UV_CONFIG_FILE": str(self.connection.write_temp_file("uv.toml", text.encode()))}

    def get_release_finder(self) -> ReleaseFinder:
        with self._lock:
            return self._release_finder

    @cached_property
    def _release_finder(self) -> ReleaseFinder:
        uv = self._uv_settings
        has_routing_settings = (
            uv.has_index_strategy
            or uv.explicit_indexes
            or (uv.has_index and not self._settings.pip_index_options.extra_index_urls)
        )
        uses_uv_routing = bool(has_routing_settings) and not self._settings.indexes
        return ReleaseFinder(self._router, self._simple_api, uv.explicit_indexes, uses_uv_routing=uses_uv_routing)

    def run_uv(
        self,
        *arguments: str | Path,
        directory: Path,
        environment: Mapping[str, str] | None = None,
        standard_input: str = "",
        project_indexes_only: bool = False,
        may_retry_offline: bool = False,
        extra_settings: Mapping[str, Any] | None = None,
        resolver_log: list[str] | None = None,
    ) -> str:
        """Run a uv command that may need an index.

        ``project_indexes_only`` is for checking a uv.lock, which any other index would make look stale.
        ``may_retry_offline`` retries offline if the network is down.
        ``extra_settings`` are uv.toml keys to merge with the user's.
        """
        with self._lock:
            options = _UvIndexOptions([], {}) if project_indexes_only else self._index_options
            env_vars = {
                **self.connection.to_uv_env_vars(),
                **options.env_vars,
                **self._create_backend_env_vars(),
                **(environment or {}),
            }
            if extra_settings:
                env_vars |= self._write_uv_config(include_indexes=self._proxy is None, additions=extra_settings)

        def run_once(**overrides: str) -> str:
            return run_uv(
                *arguments,
                *options.arguments,
                directory=directory,
                environment={**env_vars, **overrides},
                standard_input=standard_input,
                resolver_log=resolver_log,
            )

        failures = self._proxy.upstream_errors if self._proxy else []
        if may_retry_offline and not self.connection.is_offline:
            # Try the network first, so that the result does not depend on the cache's contents.
            try:
                return run_once(UV_HTTP_RETRIES="0")
            except UvError as error:
                if not error.is_network_error:
                    raise
            if all(isinstance(failure, ServerUnreachableError) for failure in failures):
                with suppress(UvError):
                    return run_once(UV_OFFLINE="1")
        try:
            return run_once()
        except UvError as error:
            raise failures[-1] if failures and error.is_network_error else error from None

    def _create_backend_env_vars(self) -> dict[str, str]:
        """Return environment variables that stop a backend from writing to a path dependency's directory."""
        directory = self._cache.make_temp_directory()
        config_file = directory / "setup.cfg"
        config_file.write_text(f"[egg_info]\negg_base = {str(directory).replace('%', '%%')}\n", encoding="utf-8")
        return {"DIST_EXTRA_CONFIG": str(config_file), "PYTHONDONTWRITEBYTECODE": "1", "GIT_OPTIONAL_LOCKS": "0"}


def _drop_missing_paths(urls: list[str]) -> list[str]:
    """Drop local indexes and directories that do not exist. pip skips them, but uv would fail."""
    return [url for url in urls if not url.startswith("file:") or to_local_path(url).exists()]


def _prepend_to_env_var(name: str, separator: str, values: list[str]) -> str:
    return separator.join(filter(None, [*values, os.environ.get(name)])) if values else ""
