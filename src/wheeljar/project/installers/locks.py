"""A common representation of the lock files of Poetry, PDM and Pipenv."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.requirements import Requirement
from packaging.version import Version

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.requirements import expand_variables
from wheeljar.project.toml import ConfigTable, read_toml


class GitCommit(NamedTuple):
    """The commit that a git dependency is locked to."""

    repository: str
    #: The requested branch, tag or commit.
    reference: str
    id: str
    subdirectory: str

    @property
    def url(self) -> str:
        url = f"git+{self.repository}@{self.id}"
        return f"{url}#subdirectory={self.subdirectory}" if self.subdirectory else url

    def matches_url(self, url: str) -> bool:
        """Return whether this commit was locked for ``url``. The scheme and the user are ignored."""
        requested, locked = urlsplit(expand_variables(url).removeprefix("git+")), urlsplit(self.repository)
        path, _, reference = unquote(requested.path).partition("@")
        # Poetry gives a directory the host "None".
        return (
            (requested.hostname == locked.hostname or requested.scheme == "file")
            and _normalize_repository_path(path) == _normalize_repository_path(unquote(locked.path))
            and (reference or "HEAD") in (self.reference or "HEAD", self.id)
            and _normalize_repository_path(parse_qs(requested.fragment).get("subdirectory", [""])[0])
            == _normalize_repository_path(self.subdirectory)
        )


def _normalize_repository_path(path: str) -> str:
    return path.strip("/").removesuffix(".git")


def to_git_url(address: str) -> str:
    """Convert a git address to a URL. The scp form ``user@host:path`` is accepted too."""
    address = expand_variables(address).removeprefix("git+")
    return address if "://" in address else "ssh://" + address.replace(":", "/", 1)


class LockedPackage(NamedTuple):
    name: str
    version: Version | None
    #: As ``algorithm:digest``.
    hashes: frozenset[str]
    is_from_index: bool = True
    commit: GitCommit | None = None
    marker: str = ""
    #: The index's name, if the lock records one.
    index_name: str = ""
    #: Its requirements, with only their names and extras.
    requires: tuple[Requirement, ...] = ()


class ThirdPartyLock(NamedTuple):
    file: Path
    #: The command that updates it.
    command: str
    packages: list[LockedPackage]
    #: Whether it records which branch or tag each commit was locked for.
    has_git_references: bool = True


def collect_file_hashes(files: list[ConfigTable]) -> frozenset[str]:
    return frozenset(file.get_string("hash") for file in files if "hash" in file)


@contextmanager
def translate_lock_errors(file: Path, command: str) -> Iterator[None]:
    try:
        yield
    except KeyError, ValueError:
        raise WheeljarError(f"{file} is not a valid lock file. Refresh it with `{command}`.") from None


def read_toml_lock(
    file: Path, command: str, parse_package: Callable[[ConfigTable, ConfigTable], LockedPackage]
) -> ThirdPartyLock:
    """Read ``file``. ``parse_package`` gets each entry, and the table where older formats list all packages' files."""
    document = read_toml(file)
    legacy_files = document.get_table("metadata", "files")
    with translate_lock_errors(file, command):
        packages = [parse_package(entry, legacy_files) for entry in document.get_tables("package")]
    return ThirdPartyLock(file, command, packages)
