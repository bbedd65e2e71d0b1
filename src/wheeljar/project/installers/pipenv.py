"""Pipenv's ``Pipfile`` and ``Pipfile.lock``."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.markers import default_environment
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.installers.locks import LockedPackage, ThirdPartyLock, to_git_url, translate_lock_errors
from wheeljar.project.installers.settings import (
    IndexPin,
    IndexPriority,
    InstallerSettings,
    PackageIndex,
    check_index_pins,
    create_unsupported_error,
    expand_url_variables,
    get_url_host,
)
from wheeljar.project.requirements import to_url
from wheeljar.project.toml import ConfigTable, read_optional_toml, read_text
from wheeljar.project.url_credentials import strip_credentials

PIPFILE_NAME, LOCK_FILE_NAME, _LOCK_COMMAND = "Pipfile", "Pipfile.lock", "pipenv lock"
_RESERVED_SECTIONS = ("source", "requires", "scripts", "pipenv", "pipfile", "packages", "build-system")
#: The names of a group's tables in the Pipfile and in the lock, where they differ from the group's name.
_SECTIONS = {"": ("packages", "default"), "dev": ("dev-packages", "develop")}


class Pipfile:
    """A Pipfile and, if ``is_locked``, its lock file. Either may be missing."""

    def __init__(self, root: Path, groups: Iterable[str], *, is_locked: bool) -> None:
        self._root = root
        self._document = read_optional_toml(root / PIPFILE_NAME)
        self._lock_document = _read_json(root / LOCK_FILE_NAME) if is_locked else None
        self.groups = ["dev", *(name for name in self._document if name not in (*_RESERVED_SECTIONS, "dev-packages"))]
        selected = set(map(canonicalize_name, groups))
        names = ["", *(name for name in self.groups if canonicalize_name(name) in selected)]
        sections = [_SECTIONS.get(name, (name, name)) for name in names]
        self._declared_entries = list(_iter_entries(self._document, [section for section, _ in sections]))
        self._locked_entries = (
            list(_iter_entries(self._lock_document, [section for _, section in sections]))
            if self._lock_document
            else []
        )
        #: The locked packages that the Pipfile does not list. Empty if there is no Pipfile to compare with.
        self.indirect_names = (
            dict(self._locked_entries).keys() - dict(self._declared_entries).keys() if self._declared_entries else set()
        )

    @property
    def requirement_lines(self) -> list[str]:
        """The requirements: everything that `pipenv sync` would install, plus the Pipfile's own specifiers."""
        if self._lock_document is None:
            return [self._format_requirement(name, entry) for name, entry in self._declared_entries]
        # Pipenv may lock a path under a generated name, and locks a branch as its commit.
        direct = {name for name, entry in self._locked_entries if not _is_from_index(entry)}
        declared = [
            (name, entry) for name, entry in self._declared_entries if name not in direct or _is_from_index(entry)
        ]
        # Locked versions are passed to the resolver separately, so that a conflict is attributed to the lock.
        locked = [
            (name, ConfigTable({**entry.values, "version": "*"}, entry.file)) for name, entry in self._locked_entries
        ]
        return [self._format_requirement(name, entry) for name, entry in (*locked, *declared)]

    def _format_requirement(self, name: str, entry: ConfigTable) -> str:
        extras = f"[{','.join(entry.get_strings('extras'))}]" if entry.get_strings("extras") else ""
        conditions = [
            entry.get_string("markers"),
            *(f"{key} {entry.get_string(key)}" for key in default_environment() if key in entry),
        ]
        marker = " and ".join(f"({condition})" for condition in conditions if condition)
        marker = f" ; {marker}" if marker else ""
        if vcs := next((key for key in ("hg", "svn", "bzr") if key in entry), None):
            raise WheeljarError(f"{name} comes from {vcs}, and only git is supported. Require a wheel or a path.")
        if "git" in entry:
            return f"{name}{extras} @ {_format_git_url(entry)}{marker}"
        if location := entry.get_string("path") or entry.get_string("file"):
            return f"{to_url(_expand_url(location), self._root)}{extras}{marker}"
        version = entry.get_string("version").strip()
        specifier = f"=={version}" if version[:1].isdigit() else "" if version == "*" else version
        return f"{name}{extras}{specifier}{marker}"

    @property
    def lock(self) -> ThirdPartyLock | None:
        if self._lock_document is None:
            return None
        packages = []
        with translate_lock_errors(self._lock_document.file, _LOCK_COMMAND):
            for name, entry in self._locked_entries:
                version = entry.get_string("version").strip("=*") if _is_from_index(entry) else ""
                hashes = frozenset(entry.get_strings("hashes"))
                packages.append(
                    LockedPackage(name, Version(version) if version else None, hashes, _is_from_index(entry))
                )
        return ThirdPartyLock(self._lock_document.file, _LOCK_COMMAND, packages, has_git_references=False)

    def add_settings(self, settings: InstallerSettings) -> None:
        for env_var, hint in (
            ("PIPENV_PIPFILE", "Build that file's directory"),
            ("PIPENV_DEFAULT_CATEGORIES", "Use --group"),
        ):
            value = os.environ.get(env_var)
            if value and Path(value).resolve() != self._root / PIPFILE_NAME:
                raise create_unsupported_error(env_var, f"{hint}, and unset it.")
        pipenv_table = self._document.get_table("pipenv")
        meta = self._lock_document.get_table("_meta") if self._lock_document else ConfigTable({}, self._document.file)
        searches_all = bool(self._lock_document and pipenv_table.get_bool("install_search_all_sources"))
        for table in meta.get_tables("sources") or self._document.get_tables("source"):
            url = to_url(_expand_url(table.get_string("url")), self._root)
            priority = IndexPriority.PRIMARY if searches_all or not settings.indexes else IndexPriority.EXPLICIT
            settings.indexes.append(PackageIndex(table.get_string("name"), url, priority=priority))
            if table.get_bool("verify_ssl") is False:
                settings.connection.insecure_hosts.append(get_url_host(url))
        settings.merges_indexes = True
        settings.pypi_mirror = os.environ.get("PIPENV_PYPI_MIRROR", "")
        for name, entry in self._locked_entries or self._declared_entries:
            if "index" in entry and not searches_all:
                settings.index_pins.append(IndexPin(name, entry.get_string("index")))
            if entry.get_bool("no_binary"):
                settings.binary_policy[name] = False
            if "pip_args" in entry:
                raise create_unsupported_error(f"pip_args of {name} in {entry.file}", "Move them to pip's variables.")
        check_index_pins(settings, {index.name for index in settings.indexes} or {"pypi"}, "[[source]]", _LOCK_COMMAND)
        if pipenv_table.get_bool("allow_prereleases"):
            settings.prereleases.set_flags([":all:"], True)
        if not self._lock_document and (days := re.fullmatch(r"(\d+)d", pipenv_table.get_string("cool-down-period"))):
            settings.exclude_newer = f"P{days[1]}D"
        connection = settings.connection
        connection.keyring_provider = os.environ.get("PIPENV_KEYRING_PROVIDER") or connection.keyring_provider
        requires = self._document.get_table("requires") or meta.get_table("requires")
        python = requires.get_string("python_full_version") or requires.get_string("python_version")
        settings.python = os.environ.get("PIPENV_PYTHON") or python or settings.python


def _read_json(file: Path) -> ConfigTable:
    with translate_lock_errors(file, _LOCK_COMMAND):
        values = json.loads(read_text(file))
        if not isinstance(values, dict) or "_meta" not in values:
            raise ValueError
    return ConfigTable(values, file)


def _iter_entries(document: ConfigTable, sections: list[str]) -> Iterator[tuple[str, ConfigTable]]:
    for table in map(document.get_table, sections):
        for name in table:
            yield from ((canonicalize_name(name), entry) for entry in table.coerce_tables(name, "version"))


def _is_from_index(entry: ConfigTable) -> bool:
    return not {"git", "path", "file"}.intersection(entry)


def _format_git_url(entry: ConfigTable) -> str:
    url = to_git_url(_expand_url(entry.get_string("git"))).partition("#")[0]
    if reference := entry.get_string("ref"):
        url = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", url) + f"@{reference}"
    return f"git+{url}#subdirectory={entry.get_string('subdirectory')}" if "subdirectory" in entry else f"git+{url}"


def _expand_url(url: str) -> str:
    expanded = expand_url_variables(url, os.path.expandvars)
    if unset := re.search(r"\$\{(\w+)}", expanded):
        raise WheeljarError(
            f"the Pipfile's URL {strip_credentials(url)} needs the variable {unset[1]}, which is not set. "
            "Set it; wheeljar does not read .env."
        )
    return expanded
