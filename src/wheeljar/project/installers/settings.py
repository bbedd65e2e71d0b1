"""The installer settings that affect which packages are installed, and how indexes are reached."""

import enum
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.toml import ConfigTable
from wheeljar.project.url_credentials import strip_userinfo

#: A package name that stands for every package.
ALL_PACKAGES = ":all:"


class IndexPriority(enum.Enum):
    PRIMARY = enum.auto()
    #: Queried only if no earlier index has a matching version.
    SUPPLEMENTAL = enum.auto()
    #: Queried only for the packages that are pinned to it.
    EXPLICIT = enum.auto()


class PackageIndex(NamedTuple):
    name: str
    #: With its credentials. Empty for the public index, or this machine's configured replacement.
    url: str = ""
    #: True for a single page or directory of files, as with --find-links.
    is_flat: bool = False
    priority: IndexPriority = IndexPriority.PRIMARY
    #: Patterns for the names that it is never queried for.
    excluded_patterns: tuple[str, ...] = ()
    #: The name under which the tool stores its password in the system's keyring.
    keyring_service: str = ""


class IndexPin(NamedTuple):
    """Pins the packages that match ``pattern`` to an index. They can come only from their pinned indexes."""

    pattern: str
    #: None means the default indexes. That is for a package that is pinned only on some systems.
    index_name: str | None
    marker: Marker | None = None


class PerPackageFlag(dict[str, bool]):
    """A boolean setting for each package. The key ``ALL_PACKAGES`` holds the default."""

    def set_flags(self, names: Iterable[str], flag: bool) -> None:
        """Set each package in ``names`` to ``flag``.

        As in pip, ``:all:`` resets every entry, and ``:none:`` clears the entries equal to ``flag``.
        """
        for name in (name.strip() for text in names for name in text.split(",")):
            if name in (ALL_PACKAGES, ":none:"):
                for key in [key for key, value in self.items() if name == ALL_PACKAGES or value == flag]:
                    del self[key]
            if name == ALL_PACKAGES or re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII):
                self[canonicalize_name(name)] = flag

    def get_flag(self, name: str) -> bool | None:
        return self.get(name, self.get(ALL_PACKAGES))


@dataclass
class PipIndexOptions:
    """pip's indexes. They have equal priority, so the highest version on any of them wins."""

    index_url: str = ""
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    has_no_index: bool = False


@dataclass
class ConnectionSettings:
    ca_bundles: list[str] = field(default_factory=list)
    #: Files in PEM form that together hold a certificate and its key.
    client_certificate: list[str] = field(default_factory=list)
    insecure_hosts: list[str] = field(default_factory=list)
    #: By scheme. These override the proxy variables, while the fallback applies only if those are not set.
    proxies: dict[str, str] = field(default_factory=dict)
    fallback_proxy: str = ""
    no_proxy: list[str] = field(default_factory=list)
    keyring_provider: str = ""
    is_offline: bool = False
    #: Strings with URLs that may hold credentials, highest priority first.
    credential_urls: list[str] = field(default_factory=list)


@dataclass
class SourceBuildSettings:
    """Settings for building from source. Each is keyed by a package's name, a directory URL or ``ALL_PACKAGES``."""

    config_settings: dict[str, list[str]] = field(default_factory=dict)
    constraints: dict[str, list[str]] = field(default_factory=dict)
    env_vars: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The packages that are built without build isolation.
    no_build_isolation: set[str] = field(default_factory=set)
    #: The packages that have extra build dependencies.
    with_extra_dependencies: set[str] = field(default_factory=set)


@dataclass
class InstallerSettings:
    #: The indexes of Poetry, PDM or Pipenv. If there are any, no other index is used.
    indexes: list[PackageIndex] = field(default_factory=list)
    index_pins: list[IndexPin] = field(default_factory=list)
    #: Whether to combine a release's files from several indexes.
    merges_indexes: bool = False
    #: Replaces the public index in ``indexes``.
    pypi_mirror: str = ""
    pip_index_options: PipIndexOptions = field(default_factory=PipIndexOptions)
    connection: ConnectionSettings = field(default_factory=ConnectionSettings)
    source_build: SourceBuildSettings = field(default_factory=SourceBuildSettings)
    #: For each package, True allows only wheels, and False allows only source.
    binary_policy: PerPackageFlag = field(default_factory=PerPackageFlag)
    prefers_binary: PerPackageFlag = field(default_factory=PerPackageFlag)
    prereleases: PerPackageFlag = field(default_factory=PerPackageFlag)
    #: A date, or an ISO 8601 duration that counts back from now.
    exclude_newer: str = ""
    requires_hashes: bool = False
    #: Lines for the resolver.
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    excludes: list[str] = field(default_factory=list)
    #: Packages that the user has overridden or excluded, so other packages' requirements on them are ignored.
    overridden_packages: set[str] = field(default_factory=set)
    #: Packages whose own requirements the user has replaced or dropped. May contain ``ALL_PACKAGES``.
    metadata_overrides: set[str] = field(default_factory=set)
    #: The Python to build for, where no option names one.
    python: str = ""


def to_env_var_name(name: str) -> str:
    """Convert a name for use in an environment variable: "my-index" becomes "MY_INDEX"."""
    return re.sub("[^A-Z0-9]", "_", name.upper())


def add_url_credentials(url: str, user: str, password: str) -> str:
    if not (user or password):
        return url
    parts = strip_userinfo(urlsplit(url))
    userinfo = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    return parts._replace(netloc=f"{userinfo}@{parts.netloc}").geturl()


def expand_url_variables(url: str, expand: Callable[[str], str]) -> str:
    """Expand variables in ``url``. Like PDM and Pipenv, percent-encode the userinfo, but never twice."""
    userinfo_pattern = re.compile(r"(?<=://)[^/]*(?=@)")
    return expand(userinfo_pattern.sub(lambda match: quote(expand(match[0]), safe="%:${}"), url, 1))


def get_url_host(url: str) -> str:
    return strip_userinfo(urlsplit(url)).netloc


def parse_config_settings(by_package: ConfigTable) -> dict[str, list[str]]:
    tables = {canonicalize_name(name): by_package.get_table(name) for name in by_package}
    return {
        name: [f"{key}={value}" for key in table for value in table.coerce_strings(key)]
        for name, table in tables.items()
    }


def check_index_pins(settings: InstallerSettings, index_names: set[str], table_name: str, lock_command: str) -> None:
    for pin in settings.index_pins:
        if pin.index_name and pin.index_name not in index_names:
            raise WheeljarError(
                f"{pin.pattern} is tied to the source {pin.index_name!r}, and there is no {table_name} of that name. "
                f"Add it, or correct the name and run `{lock_command}`."
            )


def create_unsupported_error(setting: str, hint: str) -> WheeljarError:
    return WheeljarError(f"{setting} changes what is installed, and wheeljar cannot follow it. {hint}")
