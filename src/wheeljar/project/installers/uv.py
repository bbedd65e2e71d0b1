"""The uv settings that wheeljar needs to know about. uv still reads its own configuration."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy from importlib.metadata import version as installed_version

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
lazy import tomli_w

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.installers.settings import (
    ALL_PACKAGES,
    InstallerSettings,
    add_url_credentials,
    parse_config_settings,
    to_env_var_name,
)
from wheeljar.project.pyproject import PyProject, PyProjectCache
from wheeljar.project.requirements import to_url
from wheeljar.project.toml import ConfigTable, is_true, read_optional_toml, read_text, read_toml

_INDEX_KEYS = ("index", "default-index", "index-url", "extra-index-url", "find-links", "no-index")
#: In ``[tool.uv.pip]``, these keys change the output of `uv pip compile`, and no argument can override them.
_OUTPUT_KEYS = ("no-emit-package", "extra", "no-extra", "group", "python-platform")
#: uv rejects these outside pyproject.toml.
_PROJECT_KEYS = (
    *("workspace", "sources", "conflicts", "managed", "package", "build-backend", "minimum-libc-version"),
    *("dev-dependencies", "default-groups", "dependency-groups", "environments", "required-environments"),
)
_REQUIREMENT_NAME = re.compile(r"(?m)^[ \t]*([A-Za-z0-9][\w.-]*)")


def get_user_config_directory() -> Path:
    config_home = os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME")
    return Path(config_home or os.path.expanduser("~/.config"), "uv")


def read_uv_settings(pyproject: PyProject, workspace: PyProject, pyprojects: PyProjectCache) -> UvSettings:
    """Read the nearest uv configuration at or above ``workspace``, then the user's and the system's."""
    tables = [pyproject.get_tool_table("uv")] if pyproject.document.file.name != "pyproject.toml" else []
    if config_file := os.environ.get("UV_CONFIG_FILE"):
        tables.append(read_toml(Path(config_file).absolute()))
    elif not is_true(os.environ.get("UV_NO_CONFIG")):
        if nearest := next(_iter_ancestor_configs(workspace.directory, pyprojects), None):
            tables.append(nearest)
        config_dirs = os.environ.get("PROGRAMDATA" if sys.platform == "win32" else "XDG_CONFIG_DIRS") or "/etc/xdg"
        system_files = [Path(directory, "uv", "uv.toml") for directory in (*config_dirs.split(os.pathsep), "/etc")]
        if is_true(os.environ.get("UV_NO_SYSTEM_CONFIG")):
            system_files = []
        system_files = list(filter(os.path.isfile, system_files))
        tables += map(read_optional_toml, [get_user_config_directory() / "uv.toml", *system_files[:1]])
    projects = [pyproject] if pyproject is workspace else [pyproject, workspace]
    return UvSettings(tables, [project.get_tool_table("uv") for project in projects])


def _iter_ancestor_configs(root: Path, pyprojects: PyProjectCache) -> Iterator[ConfigTable]:
    ancestors = {project.directory: project for project in pyprojects.iter_ancestors(root / "pyproject.toml")}
    for directory in (root, *root.parents):
        if os.path.isfile(directory / "uv.toml"):
            yield read_toml(directory / "uv.toml")
        if directory in ancestors and ancestors[directory].has_uv_settings:
            yield ancestors[directory].get_tool_table("uv")


def list_default_groups(pyproject: PyProject, defined: list[str]) -> list[str]:
    """Return the groups that `uv sync --no-dev` installs."""
    configured = pyproject.get_tool_table("uv").coerce_strings("default-groups")
    if is_true(os.environ.get("UV_NO_DEFAULT_GROUPS")):
        return []
    excluded = {"dev", *map(canonicalize_name, os.environ.get("UV_NO_GROUP", "").split())}
    is_all = pyproject.get_tool_table("uv").values.get("default-groups") == "all"
    return [name for name in (defined if is_all else configured) if canonicalize_name(name) not in excluded]


@dataclass(frozen=True)
class UvSettings:
    #: Highest priority first.
    _config_tables: list[ConfigTable]
    #: The project's ``[tool.uv]`` and its workspace's. uv reads some keys from these even if there is a uv.toml.
    _project_tables: list[ConfigTable]

    @property
    def _config_and_pip_tables(self) -> list[ConfigTable]:
        return [*self._config_tables, *(table.get_table("pip") for table in self._config_tables)]

    def drop_pip_settings(self) -> UvSettings:
        """Return a copy without ``[tool.uv.pip]``, which `uv sync` does not read."""
        tables = [table.copy_without("pip") for table in self._config_tables]
        return UvSettings(tables, self._project_tables)

    def _get_values(self, key: str, env_var: str = "") -> list[Any]:
        """Return the values of ``key``, highest priority first."""
        values: list[Any] = os.environ.get(env_var or f"UV_{to_env_var_name(key)}", "").split()
        for value in (table.values[key] for table in self._config_and_pip_tables if key in table):
            values += value if isinstance(value, list) else [value]
        return values

    def _is_enabled(self, key: str) -> bool:
        return is_true(next(iter(self._get_values(key)), False))

    def _list_indexes(self) -> list[ConfigTable]:
        return [index for table in (*self._config_tables, *self._project_tables) for index in table.get_tables("index")]

    @property
    def has_default_index(self) -> bool:
        urls = self._get_values("default-index") or self._get_values("index-url")
        return bool(urls) or any(index.get_bool("default") for index in self._list_indexes())

    @property
    def has_index(self) -> bool:
        urls = self._get_values("index") or self._get_values("extra-index-url")
        return self.has_default_index or bool(urls) or self._is_enabled("no-index")

    @property
    def has_find_links(self) -> bool:
        return bool(self._get_values("find-links"))

    @property
    def flat_indexes(self) -> list[str]:
        """The URLs of the pages and directories that list files directly, as with --find-links."""
        locations = [(link.strip(), Path.cwd()) for link in os.environ.get("UV_FIND_LINKS", "").split(",")]
        for table in self._config_and_pip_tables:
            locations += ((link, table.file.parent) for link in table.coerce_strings("find-links"))
        for index in self._list_indexes():
            if index.get_string("format") == "flat":
                locations.append((index.get_string("url"), index.file.parent))
        return [to_url(location, directory) for location, directory in locations if location]

    @property
    def has_index_strategy(self) -> bool:
        return bool(self._get_values("index-strategy"))

    @property
    def explicit_indexes(self) -> list[str]:
        return [
            to_url(index.get_string("url"), index.file.parent)
            for index in self._list_indexes()
            if index.get_bool("explicit")
        ]

    @property
    def has_exclude_newer(self) -> bool:
        has_index_cutoff = any("exclude-newer" in index for index in self._list_indexes())
        return has_index_cutoff or bool(self._get_values("exclude-newer") or self._get_values("exclude-newer-package"))

    @property
    def has_python_preference(self) -> bool:
        return (
            bool(self._get_values("python-preference"))
            or self._is_enabled("managed-python")
            or self._is_enabled("no-managed-python")
        )

    @property
    def excludes_installed_uv(self) -> bool:
        """Whether ``required-version`` excludes the uv that is installed with wheeljar."""
        for table in self._config_tables:
            if text := table.get_string("required-version").strip():
                try:
                    specifier = SpecifierSet(f"=={text}" if text[0].isdigit() else text)
                except InvalidSpecifier:
                    raise WheeljarError(
                        f'{table.describe_key("required-version")} is {text!r}. Write a specifier such as ">=0.14".'
                    ) from None
                return not specifier.contains(installed_version("uv"), prereleases=True)
        return False

    @property
    def changes_compile_output(self) -> bool:
        return any(key in table.get_table("pip") for table in self._config_tables for key in _OUTPUT_KEYS)

    @property
    def environments(self) -> list[Marker]:
        """The environments that a universal resolution is limited to, if any."""
        for table in (*self._config_tables, *self._project_tables):
            try:
                if markers := table.coerce_strings("environments"):
                    return list(map(Marker, markers))
            except InvalidMarker:
                raise WheeljarError(
                    f"{table.describe_key('environments')} is not a list of markers. Correct it."
                ) from None
        return []

    @property
    def fingerprint(self) -> str:
        """Changes with any setting."""
        files = map(Path, _list_env_var_files("UV_BUILD_CONSTRAINT"))
        values = [table.values for table in (*self._config_tables, *self._project_tables)]
        return repr([values, list(map(read_text, files))])

    def to_merged_toml(
        self, *, include_indexes: bool, additions: Mapping[str, Any] | None = None, directory: Path | None = None
    ) -> str:
        """Merge all the configuration and ``additions`` into one uv.toml, without keys that interfere with a build.

        If the file's ``directory`` is given, relative index paths stay relative, as uv.lock has recorded them.
        """
        dropped_keys = {"required-version", *_PROJECT_KEYS, *_OUTPUT_KEYS, *(() if include_indexes else _INDEX_KEYS)}
        merged = dict(additions or {})
        for table in self._config_tables:
            merged = _merge_tables(merged, _relocate_index_paths(table, dropped_keys, directory))
        return tomli_w.dumps(merged)

    def add_connection_settings(self, settings: InstallerSettings) -> None:
        connection = settings.connection
        connection.is_offline = self._is_enabled("offline")
        connection.insecure_hosts += map(str, self._get_values("allow-insecure-host", "UV_INSECURE_HOST"))
        connection.no_proxy += map(str, self._get_values("no-proxy"))
        connection.keyring_provider = str(next(iter(self._get_values("keyring-provider")), ""))
        for scheme in ("http", "https"):
            connection.proxies[scheme] = str(next(iter(self._get_values(f"{scheme}-proxy")), ""))
        env_values = [value for name, value in os.environ.items() if name.startswith("UV_") and "PROXY" not in name]
        index_urls = re.findall(r"(?<!\S)([\w.-]+)=(\S+)", " ".join(env_values))
        index_urls += ((index.get_string("name"), index.get_string("url")) for index in self._list_indexes())
        for name, url in index_urls:
            prefix = f"UV_INDEX_{to_env_var_name(name)}"
            credentials = [os.environ.get(f"{prefix}_{key}", "") for key in ("USERNAME", "PASSWORD")]
            if any(credentials):
                connection.credential_urls.append(add_url_credentials(url, *credentials))
        connection.credential_urls += env_values
        connection.credential_urls += (
            text for table in (*self._config_tables, *self._project_tables) for text in table.list_url_strings()
        )

    def add_install_settings(self, settings: InstallerSettings) -> None:
        build = settings.source_build
        for key, flag in (("no-binary", False), ("no-build", True)):
            names = [ALL_PACKAGES] if self._is_enabled(key) else []
            names += map(str, self._get_values(f"{key}-package"))
            settings.binary_policy |= dict.fromkeys(map(canonicalize_name, names), flag)
        if self._is_enabled("no-build-isolation"):
            build.no_build_isolation.add(ALL_PACKAGES)
        build.no_build_isolation |= {
            canonicalize_name(str(name)) for name in self._get_values("no-build-isolation-package")
        }
        # `uv build` ignores the first two of these for a source archive, so we apply them ourselves.
        for table in reversed(self._config_tables):
            build.config_settings |= parse_config_settings(table.get_table("config-settings-package"))
            for name in (by_package := table.get_table("extra-build-variables")):
                env_table = by_package.get_table(name)
                build.env_vars[canonicalize_name(name)] = {key: env_table.get_string(key) for key in env_table}
            build.with_extra_dependencies |= set(map(canonicalize_name, table.get_table("extra-build-dependencies")))
        texts = [read_text(Path(file)) for file in _list_env_var_files("UV_OVERRIDE", "UV_EXCLUDE")]
        for table in (*self._config_and_pip_tables, *self._project_tables):
            for key in ("override-dependencies", "exclude-dependencies"):
                for entry in table.coerce_tables(key, "dependencies"):
                    texts += entry.coerce_strings("dependencies")
            settings.metadata_overrides |= {
                canonicalize_name(metadata.get_string("name")) for metadata in table.get_tables("dependency-metadata")
            }
        settings.overridden_packages |= {
            canonicalize_name(name) for text in texts for name in _REQUIREMENT_NAME.findall(text)
        }
        settings.python = os.environ.get("UV_PYTHON", "")


def _list_env_var_files(*env_vars: str) -> list[str]:
    return [name for env_var in env_vars for name in os.environ.get(env_var, "").split() if os.path.isfile(name)]


def _relocate_index_paths(table: ConfigTable, dropped_keys: set[str], directory: Path | None) -> dict[str, Any]:
    """Return the values of ``table`` without ``dropped_keys``, with index paths valid for a file in ``directory``."""
    base_directory = table.file.parent

    def relocate(location: str) -> str:
        if directory and not (":" in location or location.startswith(("/", "~"))):
            with suppress(ValueError):  # On another drive.
                return os.path.relpath(base_directory / location, directory)
        return to_url(location, base_directory)

    values = {key: value for key, value in table.values.items() if key not in dropped_keys}
    for key in values.keys() & {"index-url", "extra-index-url", "find-links"}:
        urls = list(map(relocate, table.coerce_strings(key)))
        values[key] = urls[0] if key == "index-url" else urls
    if "index" in values:
        values["index"] = [
            {**index.values, "url": relocate(index.get_string("url"))} for index in table.get_tables("index")
        ]
    if "pip" in values:
        values["pip"] = _relocate_index_paths(table.get_table("pip"), dropped_keys, directory)
    return values


def _merge_tables(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Merge as uv does: concatenate lists, merge tables, and otherwise keep the first value."""
    merged = {**second, **first}
    for key in first.keys() & second.keys():
        if isinstance(first[key], list) and isinstance(second[key], list):
            merged[key] = first[key] + second[key]
        elif isinstance(first[key], dict) and isinstance(second[key], dict):
            merged[key] = _merge_tables(first[key], second[key])
    return merged
