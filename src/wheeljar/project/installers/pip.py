"""pip's settings: its files, its variables, and the options in requirements files."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.installers.settings import (
    ALL_PACKAGES,
    IndexPriority,
    InstallerSettings,
    PackageIndex,
    PipIndexOptions,
    create_unsupported_error,
)
from wheeljar.project.requirements import ParsedRequirements, read_requirements, to_local_path, to_url
from wheeljar.project.toml import is_true, read_text

_ALIASES = {"pypi-url": "index-url", "no-dependencies": "no-deps"}
_LIST_OPTIONS = ("extra-index-url", "find-links", "trusted-host", "constraint", "build-constraint", "use-deprecated")
_BOOLEAN_OPTIONS = (
    *("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes"),
    *("no-deps", "only-deps", "ignore-requires-python"),
)
_UNSUPPORTED_OPTIONS = {
    **dict.fromkeys(("requirement", "editable", "requirements-from-script"), "Unset it, and give the file with -r."),
    "group": "Unset it, and use --group.",
    **dict.fromkeys(("platform", "python-version", "implementation", "abi"), "Unset it; use --platform and --python."),
    **dict.fromkeys(("only-deps", "ignore-requires-python", "use-deprecated"), "Unset it for the build."),
}


class PipOption(NamedTuple):
    name: str
    value: str
    #: The variable, or the key and its file.
    origin: str = ""


def read_configured_options(*, reads_files: bool = True) -> list[PipOption]:
    """Return the options that ``pip install`` reads from its files and variables, in the order that it applies them."""
    sections: dict[str, dict[str, PipOption]] = {"global": {}, "install": {}}
    for file in filter(os.path.isfile, _list_config_files() if reads_files else []):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_file(read_text(file).splitlines())
        except configparser.Error:  # Its message would quote the line, which may hold a password.
            raise WheeljarError(f"{file} is not a valid configuration file for pip. Correct it.") from None
        for section in filter(parser.has_section, sections):
            for key, value in parser.items(section):
                name = _normalize_option_name(key)
                sections[section][name] = PipOption(name, value, f"{key} in {file}")
    env_options = [
        PipOption(_normalize_option_name(key[4:]), value, key)
        for key, value in os.environ.items()
        if key.startswith("PIP_")
    ]
    options = [*sections["global"].values(), *sections["install"].values(), *env_options]
    options = [option for option in options if option.value.strip()]
    last_by_name = {option.name: option for option in options}
    # These options accumulate. For all others, the last value wins.
    cumulative = ("no-binary", "only-binary", "all-releases", "only-final", "config-settings")
    return [
        option._replace(value=value)
        for option in options
        if (option is last_by_name[option.name] or option.name in cumulative)
        and (option.name not in _BOOLEAN_OPTIONS or is_true(option.value))
        for value in (option.value.split() if option.name in _LIST_OPTIONS else [option.value.strip()])
    ]


def _normalize_option_name(key: str) -> str:
    name = key.lower().replace("_", "-").lstrip("-")
    return _ALIASES.get(name, name)


def _list_config_files() -> list[Path]:
    """Return pip's configuration files, lowest priority first."""
    config_file = os.environ.get("PIP_CONFIG_FILE", "")
    if config_file == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    directories = [*_list_system_directories(), *([] if os.path.isfile(config_file) else _list_user_directories())]
    return [
        *(directory / name for directory in directories),
        Path(os.environ.get("VIRTUAL_ENV") or sys.prefix, name),
        Path(config_file),
    ]


def _list_system_directories() -> Iterator[Path]:
    if sys.platform == "win32":
        yield Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")
    elif sys.platform == "darwin":
        homebrew = re.match(r"(.*)/opt/python", sys.base_prefix)
        defaults = [*([f"{homebrew[1]}/share"] if homebrew else []), "/Library/Application Support"]
        search_path = os.environ.get("XDG_DATA_DIRS", "").strip()
        yield from (Path(directory, "pip") for directory in (search_path.split(":") if search_path else defaults))
    else:
        search_path = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
        yield from (Path(directory, "pip") for directory in search_path.split(":"))
        yield Path("/etc")


def _list_user_directories() -> list[Path]:
    home = Path(os.path.expanduser("~"))
    if sys.platform == "win32":
        return [home / "pip", Path(os.environ.get("APPDATA") or home, "pip")]
    if sys.platform == "darwin":
        data_directory = Path(os.environ.get("XDG_DATA_HOME") or home / "Library/Application Support", "pip")
        return [home / ".pip", data_directory if data_directory.is_dir() else home / ".config/pip"]
    return [home / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip")]


def add_connection_settings(settings: InstallerSettings, options: list[PipOption]) -> None:
    """Add the certificates, proxy and credentials in ``options``. They apply whichever tool the project uses."""
    connection = settings.connection
    for name, value, _ in options:
        if name == "cert":
            connection.ca_bundles.append(value)
        elif name == "client-cert":
            connection.client_certificate = connection.client_certificate or [value]
        elif name == "trusted-host":
            connection.insecure_hosts.append(value)
        elif name == "keyring-provider":
            connection.keyring_provider = connection.keyring_provider or value
        elif name == "proxy":
            connection.fallback_proxy = value
        elif "://" in value:
            connection.credential_urls.append(value)


def add_index_options(index_options: PipIndexOptions, options: list[PipOption], *, is_requirements_file: bool) -> None:
    """In a requirements file, an ``--index-url`` also drops the extra indexes that came before it."""
    for name, value, _ in options:
        if name == "no-index":
            index_options.has_no_index = True
        elif name == "index-url":
            index_options.index_url = to_url(value, Path.cwd())
            index_options.extra_index_urls = [] if is_requirements_file else index_options.extra_index_urls
        elif name == "extra-index-url":
            index_options.extra_index_urls.append(to_url(value, Path.cwd()))
        elif name == "find-links":
            index_options.find_links.append(to_url(value, Path.cwd()))


def to_fallback_indexes(options: list[PipOption]) -> list[PackageIndex]:
    """Convert a requirements file's ``options`` to fallbacks for the indexes of Poetry, PDM or Pipenv."""
    index_options = PipIndexOptions()
    add_index_options(index_options, options, is_requirements_file=True)
    links = index_options.find_links
    index_urls = [*index_options.extra_index_urls, *filter(None, [index_options.index_url])]
    urls = links if index_options.has_no_index else links + index_urls
    return [PackageIndex("", url, url in links, IndexPriority.SUPPLEMENTAL) for url in urls]


def add_install_settings(
    settings: InstallerSettings, options: list[PipOption], requirements: ParsedRequirements, project_name: str
) -> None:
    """Add the ``options`` that control which files are selected, and how they are built."""
    build = settings.source_build
    for name, value, origin in options:
        if name in _UNSUPPORTED_OPTIONS and (name != "use-deprecated" or value == "legacy-resolver"):
            raise create_unsupported_error(origin, _UNSUPPORTED_OPTIONS[name])
        if name in ("no-binary", "only-binary"):
            settings.binary_policy.set_flags([value], name == "only-binary")
        elif name in ("all-releases", "only-final"):
            settings.prereleases.set_flags([value], name == "all-releases")
        elif name == "pre":
            settings.prereleases[ALL_PACKAGES] = True
        elif name == "prefer-binary":
            settings.prefers_binary[ALL_PACKAGES] = True
        elif name == "constraint":
            parsed = _read_constraints(value, origin)
            settings.constraints += [*parsed.lines, *parsed.constraints]
            requirements.hashes |= parsed.hashes
        elif name == "build-constraint":
            parsed = _read_constraints(value, origin)
            build.constraints.setdefault(ALL_PACKAGES, []).extend([*parsed.lines, *parsed.constraints])
        elif name == "config-settings":  # pip applies these only to the packages on its command line.
            build.config_settings.setdefault(project_name, []).append(value)
        elif name == "no-build-isolation" and not is_true(value):
            # pip inverts this: a false value turns isolation off.
            build.no_build_isolation.add(ALL_PACKAGES)
        elif name == "uploaded-prior-to":
            settings.exclude_newer = value
        elif name == "no-deps":
            settings.metadata_overrides.add(ALL_PACKAGES)
        elif name == "python":
            settings.python = settings.python or value
    names = {option.name for option in options}
    is_implied = bool(requirements.hashes) and "no-require-hashes" not in names
    settings.requires_hashes = is_implied or "require-hashes" in names
    settings.constraints += requirements.constraints
    build.config_settings |= requirements.config_settings


def _read_constraints(name: str, origin: str) -> ParsedRequirements:
    if re.match("https?://", name):
        return ParsedRequirements(lines=[f"-r {name}"])
    file = to_local_path(name).expanduser().absolute()
    if not file.exists():
        raise WheeljarError(f"{origin} names {file}, which does not exist. Correct it, or unset it.")
    return read_requirements([file], Path.cwd())
