"""Reads Poetry's tables, configuration and lock file, and converts its requirements to PEP 508."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
lazy from poetry.core.constraints.version import Version as PoetryVersion
lazy from poetry.core.constraints.version import parse_constraint
lazy from poetry.core.factory import Factory
lazy from poetry.core.packages.dependency import Dependency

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
    check_index_pins,
    create_unsupported_error,
    get_url_host,
    parse_config_settings,
    to_env_var_name,
)
from wheeljar.project.pyproject import PyProject
from wheeljar.project.requirements import expand_variables, parse_requirement_names, to_url
from wheeljar.project.toml import ConfigTable, read_optional_toml
from wheeljar.project.url_credentials import strip_credentials

LOCK_FILE_NAME, _LOCK_COMMAND = "poetry.lock", "poetry lock"
_PYPI_NAME = "pypi"
#: "default" and "secondary" are the names from Poetry 1.
_PRIORITIES = {
    **dict.fromkeys(("primary", "default"), IndexPriority.PRIMARY),
    **dict.fromkeys(("supplemental", "secondary"), IndexPriority.SUPPLEMENTAL),
    "explicit": IndexPriority.EXPLICIT,
}


def to_python_specifier(constraint: str) -> str:
    """Convert Poetry's Python constraint to a standard specifier.

    Specifiers cannot express "||", so such a constraint allows any Python.
    """
    parsed = parse_constraint(constraint)
    if isinstance(parsed, PoetryVersion):
        return f"=={parsed}.*" if parsed.precision < 3 else f"=={parsed}"
    return "" if parsed.is_any() or "||" in str(parsed) else str(parsed)


def _parse_dependencies(table: ConfigTable) -> Iterator[Dependency]:
    for name in (name for name in table if name.lower() != "python"):
        for entry in table.coerce_tables(name, "version"):
            try:
                # An entry that only sets the source of a [project] requirement has no version.
                yield Factory.create_dependency(name, {"version": "*", **entry.values}, root_dir=table.file.parent)
            except (ValueError, KeyError, TypeError) as error:
                raise WheeljarError(
                    f"cannot read the dependency {name} in {table.file}: "
                    f"{strip_credentials(str(error))}. Correct it and build again."
                ) from None


def expand_included_groups(pyproject: PyProject, groups: Iterable[str]) -> set[str]:
    table = pyproject.get_tool_table("poetry", "group")
    includes = {canonicalize_name(name): table.get_table(name).get_strings("include-groups") for name in table}
    expanded: set[str] = set()
    pending = list(groups)
    while pending:
        expanded.add(name := canonicalize_name(pending.pop()))
        pending += includes.pop(name, [])
    return expanded


def _iter_dependency_tables(pyproject: PyProject, groups: set[str]) -> Iterator[tuple[ConfigTable, bool]]:
    """Yield each dependency table, and whether it only supplements the requirements in a standard table."""
    poetry_table = pyproject.get_tool_table("poetry")
    standard_groups = set(map(canonicalize_name, pyproject.document.get_table("dependency-groups")))
    yield poetry_table.get_table("dependencies"), "dependencies" in pyproject.metadata
    for name in poetry_table.get_table("group"):
        if canonicalize_name(name) in groups:
            yield poetry_table.get_table("group", name, "dependencies"), canonicalize_name(name) in standard_groups
    if "dev" in groups:
        yield poetry_table.get_table("dev-dependencies"), False


def list_requirement_lines(
    pyproject: PyProject, extras: Iterable[str], groups: set[str], standard_lines: list[str]
) -> list[str]:
    """Convert Poetry's dependencies to PEP 508. ``standard_lines`` are those of the standard tables."""
    if not pyproject.get_tool_table("poetry"):
        return []
    defined, selected = pyproject.get_tool_table("poetry", "extras"), set(map(canonicalize_name, extras))
    required = parse_requirement_names(standard_lines)
    optional = parse_requirement_names(
        name for extra in defined if canonicalize_name(extra) in selected for name in defined.get_strings(extra)
    )
    return [
        dependency.to_pep_508()
        for table, is_supplement in _iter_dependency_tables(pyproject, groups)
        for dependency in _parse_dependencies(table)
        if (dependency.name in required and dependency.is_direct_origin())
        or (not is_supplement and (not dependency.is_optional() or dependency.name in optional | required))
    ]


class _PoetryConfig:
    """The settings of `poetry config`. Variables override poetry.toml, which overrides the user's files."""

    def __init__(self, root: Path) -> None:
        config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        if sys.platform == "win32":
            config_home = os.environ.get("APPDATA", "")
        elif sys.platform == "darwin" and "XDG_CONFIG_HOME" not in os.environ:
            config_home = "~/Library/Application Support"
        directory = Path(os.environ.get("POETRY_CONFIG_DIR") or Path(os.path.expanduser(config_home), "pypoetry"))
        files = (root / "poetry.toml", directory / "auth.toml", directory / "config.toml")
        self.tables = list(map(read_optional_toml, files))

    def get_value(self, *keys: str) -> str:
        """Return the setting at ``keys``. A list is joined with commas, as in an environment variable."""
        value = os.environ.get(f"POETRY_{to_env_var_name('_'.join(keys))}")
        file_values = (table.get_table(*keys[:-1]).values.get(keys[-1]) for table in self.tables)
        value = next((item for item in (value, *file_values) if item is not None), "")
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def add_settings(
    settings: InstallerSettings, pyproject: PyProject, groups: Iterable[str], lock: ThirdPartyLock | None
) -> None:
    config = _PoetryConfig(pyproject.directory)
    indexes = [
        _parse_index(table, config, settings) for table in pyproject.get_tool_table("poetry").get_tables("source")
    ]
    if indexes and not any(index.name == _PYPI_NAME or index.priority is IndexPriority.PRIMARY for index in indexes):
        indexes.insert(0, PackageIndex(_PYPI_NAME))
    settings.indexes = indexes if any(index.url for index in indexes) else []
    for table, is_supplement in _iter_dependency_tables(pyproject, expand_included_groups(pyproject, groups)):
        _add_dependency_settings(settings, list(_parse_dependencies(table)), is_supplement)
    if lock:
        # For a locked package with no source, Poetry uses the public index if configured, or else the first one.
        candidates = indexes or [PackageIndex(_PYPI_NAME)]
        default_name = min(candidates, key=lambda index: (index.name != _PYPI_NAME, index.priority.value)).name
        pinned_names = {pin.pattern for pin in settings.index_pins}
        packages = (package for package in lock.packages if package.is_from_index and package.name not in pinned_names)
        settings.index_pins += (IndexPin(package.name, package.index_name or default_name) for package in packages)
    index_names = {_PYPI_NAME, *(index.name for index in indexes)}
    check_index_pins(settings, index_names, "[[tool.poetry.source]]", _LOCK_COMMAND)
    _add_installer_settings(settings, config, pyproject)
    if not lock:
        _add_release_age(settings, config)


def _parse_index(table: ConfigTable, config: _PoetryConfig, settings: InstallerSettings) -> PackageIndex:
    name, url = table.get_string("name"), expand_variables(table.get_string("url"))
    priority = table.get_string("priority", "secondary" if table.get_bool("secondary") else "primary")
    if priority not in _PRIORITIES:
        raise WheeljarError(f"{table.describe_key('priority')} is {priority!r}. Use primary, supplemental or explicit.")
    if not url:
        return PackageIndex(name.lower(), priority=_PRIORITIES[priority])
    url = to_url(url, table.file.parent)
    ca_bundle = config.get_value("certificates", name, "verify") or config.get_value("certificates", name, "cert")
    if ca_bundle.lower() == "false":
        settings.connection.insecure_hosts.append(get_url_host(url))
    elif ca_bundle and ca_bundle.lower() != "true":
        settings.connection.ca_bundles.append(ca_bundle)
    if certificate := config.get_value("certificates", name, "client-cert"):
        settings.connection.client_certificate = [certificate]
    uses_keyring = config.get_value("keyring", "enabled").lower() not in ("false", "0")
    credentials = (config.get_value("http-basic", name, key) for key in ("username", "password"))
    return PackageIndex(
        name.lower(),
        add_url_credentials(url, *credentials),
        is_flat=url.endswith((".htm", ".html")),
        priority=_PRIORITIES[priority],
        keyring_service=f"poetry-repository-{name}" if uses_keyring else "",
    )


def _add_dependency_settings(settings: InstallerSettings, dependencies: list[Dependency], is_supplement: bool) -> None:
    pinned_names = {dependency.name for dependency in dependencies if dependency.source_name}
    for dependency in dependencies:
        if dependency.is_direct_origin():
            continue
        if dependency.name in pinned_names:
            condition = dependency.marker.without_extras()
            marker = None if condition.is_any() else Marker(str(condition))
            index_name = (dependency.source_name or "").lower() or None
            settings.index_pins.append(IndexPin(dependency.name, index_name, marker))
        if (allows_prereleases := dependency.allows_prereleases()) is not None:
            settings.prereleases[dependency.name] = allows_prereleases
        if is_supplement and not dependency.constraint.is_any():
            settings.constraints.append(dependency.without_features().to_pep_508(with_extras=False))


def _add_installer_settings(settings: InstallerSettings, config: _PoetryConfig, pyproject: PyProject) -> None:
    for key, flag in (("only-binary", True), ("no-binary", False)):
        value = config.get_value("installer", key).lower()
        names = {"true": ALL_PACKAGES, "1": ALL_PACKAGES, "false": "", "0": ""}.get(value, value).split(",")
        if ":none:" not in names:
            settings.binary_policy |= {canonicalize_name(name.strip()): flag for name in names if name.strip()}
    tables = [table.get_table("installer", "build-config-settings") for table in reversed(config.tables)]
    prefix = "POETRY_INSTALLER_BUILD_CONFIG_SETTINGS_"
    for env_var in (name for name in os.environ if name.startswith(prefix)):
        try:
            tables.append(ConfigTable({env_var.removeprefix(prefix): json.loads(os.environ[env_var])}, Path(env_var)))
        except ValueError:
            raise WheeljarError(f'{env_var} is not JSON. Write it like {{"key": "value"}}.') from None
    for table in tables:
        settings.source_build.config_settings |= parse_config_settings(table)
    for name in (table := pyproject.get_tool_table("poetry", "build-constraints")):
        lines = [dependency.to_pep_508() for dependency in _parse_dependencies(table.get_table(name))]
        settings.source_build.constraints[canonicalize_name(name)] = lines


def _add_release_age(settings: InstallerSettings, config: _PoetryConfig) -> None:
    if (days := config.get_value("solver", "min-release-age")) not in ("", "0"):
        for key in ("min-release-age-exclude", "min-release-age-exclude-source"):
            if config.get_value("solver", key):
                raise create_unsupported_error(f"Poetry's solver.{key}", f"Run `{_LOCK_COMMAND}` first.")
        settings.exclude_newer = f"P{days}D"


def read_lock(file: Path) -> ThirdPartyLock:
    return read_toml_lock(file, _LOCK_COMMAND, _parse_locked_package)


def _parse_locked_package(entry: ConfigTable, legacy_files: ConfigTable) -> LockedPackage:
    name, source, required = str(entry.values["name"]), entry.get_table("source"), entry.get_table("dependencies")
    commit = None
    if source.get_string("type") == "git":
        revision = str(source.values["resolved_reference"])
        commit = GitCommit(
            to_git_url(source.get_string("url")),
            source.get_string("reference"),
            revision,
            source.get_string("subdirectory"),
        )
    is_from_index = source.get_string("type", "legacy") == "legacy"
    markers = entry.coerce_tables("markers", "main")
    return LockedPackage(
        canonicalize_name(name),
        Version(entry.get_string("version")),
        collect_file_hashes(entry.get_tables("files") or legacy_files.get_tables(name)),
        is_from_index,
        commit,
        marker=markers[0].get_string("main") if markers else "",
        index_name=source.get_string("reference").lower() if is_from_index else "",
        requires=tuple(
            Requirement(f"{dependency}[{','.join(constraint.get_strings('extras'))}]")
            for dependency in required
            for constraint in required.coerce_tables(dependency, "version")
        ),
    )
