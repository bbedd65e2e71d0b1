"""Lets uv resolve to a release whose ``Requires-Python`` is invalid, such as ``>=3.5.*``.

pip ignores such a value. uv skips the file, and falls back on an older release without a message. So we list these
files for uv again as ``find-links``, and supply their metadata as ``dependency-metadata``.

A release is first listed with no dependencies. Only if uv selects it is its wheel downloaded, and the resolution
repeated with its real ones.
"""

import html
import re
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from packaging import pylock
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.downloads import Downloader
from wheeljar.indexes.simple_api import MAX_CONCURRENT_PAGE_REQUESTS, FileLink, Releases
from wheeljar.indexes.uv import UvError
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.requirements import parse_requires_python, parse_valid_requirements
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.project.wheel_metadata import get_header_values, read_metadata
from wheeljar.resolve.pylocks import is_from_index, list_links
from wheeljar.targets.platforms import BuildTarget

#: Records in the log of uv's resolver. They name packages that may be absent from the final resolution.
_NO_CANDIDATE = re.compile(r"No compatible version found for: ([\w.-]+)")
_INVALID_METADATA = re.compile(r"([\w.-]+)==([\w.!+]+)`? has (?:invalid metadata|an invalid package format)")
#: Prevents uv from downloading a file to hash it. It is replaced before the file can be packed.
_PLACEHOLDER_SHA256 = "0" * 64


@dataclass
class _LegacyCandidate:
    name: str
    version: Version
    link: FileLink
    sha256: str = _PLACEHOLDER_SHA256
    #: Its ``dependency-metadata`` keys. None until its wheel has been read.
    metadata: dict[str, Any] | None = None
    #: True if pip would not install it either.
    is_rejected: bool = False


class LegacyReleaseResolver:
    def __init__(self, inputs: ProjectInputs, uv_runner: UvRunner, cache: BuildCache) -> None:
        self._inputs = inputs
        self._uv_runner = uv_runner
        self._downloader = Downloader(cache, uv_runner.connection)
        #: By file name.
        self._candidates: dict[str, _LegacyCandidate] = {}

    @property
    def has_candidates(self) -> bool:
        return bool(self._candidates)

    def create_uv_settings(self) -> dict[str, Any]:
        """Return the uv.toml keys that list the candidates for uv."""
        candidates = [candidate for candidate in list(self._candidates.values()) if not candidate.is_rejected]
        if not candidates:
            return {}
        urls = (f"{strip_credentials(candidate.link.url)}#sha256={candidate.sha256}" for candidate in candidates)
        page = "".join(f'<a href="{html.escape(url)}"></a>\n' for url in urls)
        metadata: dict[tuple[str, Version], dict[str, Any]] = {}
        for candidate in candidates:
            if candidate.name not in self._inputs.settings.metadata_overrides:
                metadata.setdefault((candidate.name, candidate.version), {}).update(candidate.metadata or {})
        return {
            "find-links": [str(self._uv_runner.connection.write_temp_file("links.html", page.encode()))],
            "dependency-metadata": [
                {"name": name, "version": str(version), **values} for (name, version), values in metadata.items()
            ],
        }

    def resolve_target(self, run_resolver: Callable[[list[str]], pylock.Pylock], target: BuildTarget) -> pylock.Pylock:
        """Repeat ``run_resolver``, which appends to its log argument, until no new legacy release is relevant."""
        if self._inputs.has_uv_table or self._inputs.uv.has_exclude_newer:
            return run_resolver([])  # The project is installed with uv, so uv's choice is the right one.
        while True:
            log: list[str] = []
            try:
                document = run_resolver(log)
            except UvError as error:
                if error.is_network_error or not self._add_candidates([], "".join(log), target):
                    raise
                continue
            packages = [package for package in document.packages if is_from_index(package)]
            if not self._add_candidates(packages, "".join(log), target) and not self._read_selected_metadata(packages):
                return document

    def _add_candidates(self, packages: list[pylock.Package], log: str, target: BuildTarget) -> bool:
        """Add the releases that uv skipped, and might have preferred. Return whether any is new."""
        resolved: dict[str, pylock.Package] = {package.name: package for package in packages}
        exhausted = set(map(canonicalize_name, _NO_CANDIDATE.findall(log)))
        unparsed = {(canonicalize_name(name), Version(version)) for name, version in _INVALID_METADATA.findall(log)}
        names = sorted({*resolved, *exhausted, *(name for name, _ in unparsed)})
        previous_count = len(self._candidates)
        for name, releases in zip(names, self._list_releases(names, resolved, target), strict=True):
            lower_bound = resolved[name].version if name in resolved and name not in exhausted else None
            for version, links in releases.items():
                is_newer = lower_bound is None or version > lower_bound
                is_unlisted = is_newer and not all(is_valid_specifier(link.requires_python) for link in links)
                if (is_unlisted or (name, version) in unparsed) and (link := self._choose_link(name, links, target)):
                    self._candidates.setdefault(link.filename, _LegacyCandidate(name, version, link))
        return len(self._candidates) > previous_count

    def _list_releases(
        self, names: list[str], resolved: dict[str, pylock.Package], target: BuildTarget
    ) -> Iterable[Releases]:
        if not names:
            return []
        release_finder = self._uv_runner.get_release_finder()
        environment = target.platform.get_markers(target.python.version)

        def list_package_releases(name: str) -> Releases:
            if (package := resolved.get(name)) and package.version:
                urls = [link.url for link in list_links(package)]
                return release_finder.list_releases(name, package.version, environment, urls) or {}
            return release_finder.search_releases(name, environment)

        with ThreadPoolExecutor(MAX_CONCURRENT_PAGE_REQUESTS) as pool:
            return list(pool.map(list_package_releases, names))

    def _choose_link(self, name: str, links: list[FileLink], target: BuildTarget) -> FileLink | None:
        """Return one of a release's ``links`` that pip could install on ``target``, preferably a wheel."""
        is_binary = self._inputs.settings.binary_policy.get_flag(name)
        usable = [
            link
            for link in links
            if not link.is_yanked
            and is_binary in (None, link.is_wheel)
            and parse_requires_python(link.requires_python).contains(format_version(target.python.version))
            and (not link.is_wheel or _is_supported(link, target))
        ]
        return max(usable, key=lambda link: link.is_wheel, default=None)

    def _read_selected_metadata(self, packages: list[pylock.Package]) -> bool:
        """Read the metadata of the candidates that uv selected without it. Return whether there were any."""
        selected = {(package.name, package.version) for package in packages}
        retained = (candidate for candidate in self._candidates.values() if not candidate.is_rejected)
        incomplete = (candidate for candidate in retained if candidate.metadata is None)
        pending = [candidate for candidate in incomplete if (candidate.name, candidate.version) in selected]
        for candidate in pending:
            self._read_metadata(candidate)
        return bool(pending)

    def _read_metadata(self, candidate: _LegacyCandidate) -> None:
        link, inputs = candidate.link, self._inputs
        if not link.is_wheel:
            raise _create_error(candidate, "it has no wheel to read its dependencies from")
        if not is_valid_specifier(link.requires_python) and inputs.settings.exclude_newer:
            raise _create_error(candidate, "the limit on upload time cannot be applied to it")
        wheel = pylock.PackageWheel(name=link.filename, url=link.url, hashes=link.supported_hashes)
        path, candidate.sha256 = self._downloader.fetch_file(wheel, self._inputs.root)
        headers = None
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            headers = read_metadata(archive)
        if headers is None:
            raise WheeljarError(f"{link.filename} is a broken wheel: it has no METADATA. Use another build.")
        lines = get_header_values(headers, "Requires-Dist")
        requirements = list(map(str, parse_valid_requirements(lines)))
        requires_python = str(headers.get("Requires-Python", ""))
        is_legacy = not (is_valid_specifier(requires_python) and is_valid_specifier(link.requires_python))
        candidate.is_rejected = len(requirements) < len(lines) or not is_legacy
        candidate.metadata = {
            "requires-dist": requirements,
            "provides-extra": list(map(canonicalize_name, filter(None, get_header_values(headers, "Provides-Extra")))),
            "requires-python": str(parse_requires_python(requires_python)) or ">=0",
        }


def _create_error(candidate: _LegacyCandidate, reason: str) -> WheeljarError:
    return WheeljarError(
        f"pip would choose {candidate.link.filename}, but uv cannot parse its Requires-Python or other metadata, and "
        f"{reason}. Require `{candidate.name}!={candidate.version}` to use another release, "
        "or build a corrected wheel of it and require that by path."
    )


@cache
def is_valid_specifier(text: str) -> bool:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        return False
    return True


def _is_supported(link: FileLink, target: BuildTarget) -> bool:
    try:
        return not target.supported_tags.isdisjoint(parse_wheel_filename(link.filename)[3])
    except InvalidWheelFilename:
        return False
