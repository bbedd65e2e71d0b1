"""PDM's tables, configuration and lock."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.installers.locks import (
    GitCommit,
    LockedPackage,
    ThirdPartyLock,
    collect_file_hashes,
    read_toml_lock,
    to_git_url,
)
from wheeljar.project.installers.settings import (
    ALL_PACKAGES,
    IndexPin,
    IndexPriority,
    InstallerSettings,
    PackageIndex,
    add_url_credentials,
    create_unsupported_error,
    expand_url_variables,
    get_url_host,
)
from wheeljar.project.pyproject import PyProject, PyProjectCache
from wheeljar.project.requirements import (
    expand_variables,
    parse_requirement_names,
    parse_valid_requirements,
    read_requirements,
    to_url,
)
from wheeljar.project.toml import ConfigTable, is_true, read_optional_toml

_LOCK_COMMAND = "pdm lock"
_PYPI_NAME = "pypi"
#: Arguments in ``[tool.pdm.options]`` that change which packages are installed, or how they are built.
_UNSUPPORTED_ARGUMENTS = re.compile(
    r"-[GLCS].*|--(group|with|without|no-default|lockfile|config-setting|override|strategy|exclude-newer)(=.*)?"
)


def find_lock_file(pyproject: PyProject, pyprojects: PyProjectCache) -> Path:
    """Return the lock file's path, which may not exist. A workspace has one for all its members."""
    if (lock_file := os.environ.get("PDM_LOCKFILE")) and pyproject.has_metadata:
        if not os.path.isfile(lock_file):
            raise WheeljarError(f"PDM_LOCKFILE names {lock_file}, which does not exist. Correct it, or unset it.")
        return Path(lock_file).absolute()
    return _find_workspace_root(pyproject, pyprojects).directory / "pdm.lock"


def _find_workspace_root(pyproject: PyProject, pyprojects: PyProjectCache) -> PyProject:
    for ancestor in pyprojects.iter_ancestors(pyproject.directory):
        patterns = ancestor.get_tool_table("pdm", "workspace").get_strings("members")
        if pyproject.directory in ancestor.expand_globs(patterns):
            return ancestor
    return pyproject


def _read_config(root: Path) -> list[ConfigTable]:
    """Return the settings of `pdm config`, highest priority first."""
    if sys.platform == "win32":
        user, system = (Path(os.environ.get(name, ""), "pdm") for name in ("LOCALAPPDATA", "PROGRAMDATA"))
    else:
        is_mac = sys.platform == "darwin"
        user = Path(os.environ.get("XDG_CONFIG_HOME") or ("~/Library/Application Support" if is_mac else "~/.config"))
        config_dirs = os.environ.get("XDG_CONFIG_DIRS") or ("/Library/Application Support" if is_mac else "/etc/xdg")
        user, system = Path(os.path.expanduser(user)), Path(config_dirs.split(":")[0])
    keys = ("url", "username", "password", "verify_ssl")
    env_settings = {key: os.environ[name] for key in keys if (name := f"PDM_PYPI_{key.upper()}") in os.environ}
    if "PDM_IGNORE_STORED_INDEX" in os.environ:
        env_settings["ignore_stored_index"] = os.environ["PDM_IGNORE_STORED_INDEX"]
    user_file = Path(os.environ.get("PDM_CONFIG_FILE") or user / "pdm/config.toml")
    files = (root / "pdm.toml", user_file, system / "pdm/config.toml")
    return [ConfigTable({_PYPI_NAME: env_settings}, root), *map(read_optional_toml, files)]


def _get_first_value(tables: list[ConfigTable], key: str) -> Any:
    return next((table.values[key] for table in tables if key in table), None)


def add_settings(
    settings: InstallerSettings, pyproject: PyProject, pyprojects: PyProjectCache, *, is_locked: bool
) -> None:
    workspace = _find_workspace_root(pyproject, pyprojects)
    for directory in workspace.expand_globs(workspace.get_tool_table("pdm", "workspace").get_strings("members")):
        if name := directory.is_dir() and pyprojects[directory].metadata.get_string("name"):
            settings.constraints.append(f"{name} @ {directory.as_uri()}")
    config, resolution = _read_config(workspace.directory), workspace.get_tool_table("pdm", "resolution")
    _add_indexes(settings, workspace, [table.get_table(_PYPI_NAME) for table in config])
    for key, flags, flag in (
        ("no-binary", settings.binary_policy, False),
        ("only-binary", settings.binary_policy, True),
        ("prefer-binary", settings.prefers_binary, True),
    ):
        env_value = os.environ.get(f"PDM_{key.upper().replace('-', '_')}")
        texts = [env_value] if env_value else resolution.coerce_strings(key)
        names = (name.strip() for text in texts for name in text.split(","))
        flags |= {canonicalize_name(name): flag for name in names if name}
    if resolution.get_bool("allow-prereleases") is not None:
        settings.prereleases[ALL_PACKAGES] = bool(resolution.get_bool("allow-prereleases"))
    for name in (table := resolution.get_table("overrides")):
        value = table.get_string(name)
        operator = " @ " if "://" in value else "==" if value[:1].isdigit() else ""
        settings.overrides.append(name + operator + value)
    if override_file := os.environ.get("PDM_OVERRIDE"):
        settings.overrides += read_requirements([Path(override_file).absolute()], workspace.directory).lines
    settings.excludes += resolution.get_strings("excludes")
    settings.overridden_packages |= parse_requirement_names([*settings.overrides, *settings.excludes])
    is_isolated = _get_first_value(config, "build_isolation") is not False
    if not is_true(os.environ.get("PDM_BUILD_ISOLATION", is_isolated)):
        settings.source_build.no_build_isolation.add(ALL_PACKAGES)
    if not is_locked:
        _add_exclude_newer(settings, resolution, [table.get_table("strategy") for table in config])
    options = workspace.get_tool_table("pdm", "options")
    for command in ("sync",) if is_locked else ("install", "lock"):
        if argument := next(filter(_UNSUPPORTED_ARGUMENTS.fullmatch, options.get_strings(command)), None):
            hint = "Run `pdm export -f pylock -o pylock.toml`, which a build prefers."
            raise create_unsupported_error(f"{argument} of {options.describe_key(command)}", hint)
        if "--no-isolation" in options.get_strings(command):
            settings.source_build.no_build_isolation.add(ALL_PACKAGES)


def _add_exclude_newer(settings: InstallerSettings, resolution: ConfigTable, strategies: list[ConfigTable]) -> None:
    if cutoff := str(_get_first_value([resolution, *strategies], "exclude-newer") or ""):
        if "exclude-newer-override" in resolution:
            raise create_unsupported_error(
                resolution.describe_key("exclude-newer-override"), f"Run `{_LOCK_COMMAND}` first."
            )
        # PDM's dates are in UTC. uv takes its durations, such as 7d, as they are.
        settings.exclude_newer = f"{cutoff}T00:00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", cutoff) else cutoff


def _add_indexes(settings: InstallerSettings, pyproject: PyProject, stored: list[ConfigTable]) -> None:
    """Add the indexes of ``pyproject``, then those ``stored`` by `pdm config`. The project's values take priority."""
    layers = {table.get_string("name"): [table] for table in pyproject.get_tool_table("pdm").get_tables("source")}
    adds_stored = not is_true(_get_first_value(stored, "ignore_stored_index"))
    if adds_stored and _PYPI_NAME not in layers:
        layers = {_PYPI_NAME: [], **layers}
    for table in stored:
        index_tables = {name: table.get_table(name) for name in table if isinstance(table.values[name], dict)}
        for name, layer in {**index_tables, _PYPI_NAME: table}.items():
            if adds_stored or name in layers:
                layers.setdefault(name, []).append(layer)
    respects_order = pyproject.get_tool_table("pdm", "resolution").get_bool("respect-source-order")
    indexes = []
    for name, tables in layers.items():
        values = {key: value for table in reversed(tables) for key, value in table.values.items()}
        if "url" in values or name == _PYPI_NAME:
            priority = IndexPriority.SUPPLEMENTAL if respects_order else IndexPriority.PRIMARY
            merged = ConfigTable(values, pyproject.document.file, f"source {name}: ")
            indexes.append(_parse_index(name, merged, priority, settings))
    if any(index.url for index in indexes):
        settings.indexes, settings.merges_indexes = indexes, True


def _parse_index(name: str, table: ConfigTable, priority: IndexPriority, settings: InstallerSettings) -> PackageIndex:
    root, connection = table.file.parent, settings.connection
    url = expand_url_variables(
        table.get_string("url").replace("file:///${PROJECT_ROOT}", root.as_uri()), expand_variables
    )
    credentials = (expand_variables(table.get_string(key)) for key in ("username", "password"))
    url = url and add_url_credentials(to_url(url, root), *credentials)
    if url and table.get_bool("verify_ssl") is False:
        connection.insecure_hosts.append(get_url_host(url))
    connection.ca_bundles += filter(None, [table.get_string("ca_certs")])
    if "client_cert" in table:
        connection.client_certificate = list(
            filter(None, [table.get_string("client_cert"), table.get_string("client_key")])
        )
    settings.index_pins += (
        IndexPin(canonicalize_name(pattern), name) for pattern in table.get_strings("include_packages")
    )
    excluded = tuple(map(canonicalize_name, table.get_strings("exclude_packages")))
    return PackageIndex(name, url, table.get_string("type") == "find_links", priority, excluded, f"pdm-pypi-{name}")


def read_lock(file: Path) -> ThirdPartyLock:
    return read_toml_lock(file, _LOCK_COMMAND, _parse_locked_package)


def _parse_locked_package(entry: ConfigTable, legacy_files: ConfigTable) -> LockedPackage:
    name, version = str(entry.values["name"]), entry.get_string("version")
    commit = None
    if "git" in entry:
        revision = str(entry.values["revision"])
        commit = GitCommit(
            to_git_url(entry.get_string("git")), entry.get_string("ref"), revision, entry.get_string("subdirectory")
        )
    requirements = parse_valid_requirements(entry.get_strings("dependencies"))
    return LockedPackage(
        canonicalize_name(name),
        Version(version) if version else None,
        collect_file_hashes(entry.get_tables("files") or legacy_files.get_tables(f"{name} {version}")),
        not {"git", "path", "url"}.intersection(entry),
        commit,
        marker=entry.get_string("marker"),
        requires=tuple(
            Requirement(f"{requirement.name}[{','.join(requirement.extras)}]") for requirement in requirements
        ),
    )
