"""Checks a resolution against a requirements file's hashes, or another tool's lock file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging import pylock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import hash_file
from wheeljar.indexes.hashes import HASH_ALGORITHMS, compute_digest
from wheeljar.project.requirements import ParsedRequirements
from wheeljar.resolve.pylocks import is_from_index


class VersionPin(NamedTuple):
    #: The package's name or, for a requirement that is only a URL, the file name.
    name: str
    specifier: SpecifierSet
    #: As ``algorithm:digest``.
    hashes: frozenset[str]
    #: Whether it is locked to a path, a URL or a commit. If so, a package of that name on an index does not match.
    is_direct: bool = False


@dataclass(frozen=True)
class PinSet:
    #: The name of the file that the pins come from, and the hint to show if it is out of date.
    origin: str = ""
    hint: str = ""
    pins: tuple[VersionPin, ...] = ()
    #: Whether a package with no pin is an error.
    is_complete: bool = False
    #: Lines for the resolver.
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()

    def _find_pins(self, package: pylock.Package) -> list[VersionPin]:
        names: set[str] = {package.name}
        if package.archive:
            names.add(_get_url_file_name(package.archive.path or package.archive.url or ""))
        return [
            pin
            for pin in self.pins
            if pin.name in names
            and (not package.version or pin.specifier.contains(package.version, prereleases=True))
            and not (pin.is_direct and is_from_index(package))
        ]

    def get_allowed_hashes(self, package: pylock.Package) -> set[str]:
        return {value for pin in self._find_pins(package) for value in pin.hashes}

    def check_pinned(self, package: pylock.Package) -> None:
        if self.is_complete and not package.directory and not self._find_pins(package):
            raise WheeljarError(
                f"{self.origin} is out of date: it does not pin {package.name} {package.version or ''}, "
                f"which is required. {self.hint}"
            )

    def verify_file_hash(self, package: pylock.Package, file: Path) -> None:
        if not (allowed := self.get_allowed_hashes(package)):
            return
        digests = {algorithm: value for algorithm, _, value in (text.partition(":") for text in allowed)}
        actual = {
            f"{algorithm}:{compute_digest(file, algorithm, digests[algorithm])}"
            for algorithm in HASH_ALGORITHMS.intersection(digests)
        } or {f"sha256:{hash_file(file)}"}
        if not actual & allowed:
            expected = ", ".join(sorted(allowed)[:3]) + (", and others" if len(allowed) > 3 else "")
            raise WheeljarError(
                f"hash mismatch for {file.name}: {self.origin} allows {expected}, but the file has {min(actual)}. "
                f"Check where it comes from. If the change is expected: {self.hint[0].lower()}{self.hint[1:]}"
            )


def _get_url_file_name(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def create_requirement_pins(requirements: ParsedRequirements, *, is_complete: bool) -> PinSet:
    pins = []
    for line, hashes in requirements.hashes.items():
        try:
            parsed = Requirement(line)
            pins.append(VersionPin(canonicalize_name(parsed.name), parsed.specifier, frozenset(hashes)))
        except InvalidRequirement:
            pins.append(VersionPin(_get_url_file_name(re.split(r"[\[ ]", line)[0]), SpecifierSet(), frozenset(hashes)))
    origin = requirements.files[0].name if requirements.files else "pip's configuration"
    hint = "Generate its hashes again: once one requirement has a hash, all need one."
    return PinSet(origin, hint, tuple(pins), is_complete)
