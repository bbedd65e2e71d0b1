"""Lists the files that a resolved package could be installed from on one target.

uv lists the files of a single index, including yanked ones. An installer considers those of every allowed index.
"""

from dataclasses import replace

from packaging import pylock
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from wheeljar.boot.archive.targets import format_version
from wheeljar.cache.build_cache import hash_file
from wheeljar.indexes.release_finder import ReleaseFinder
from wheeljar.indexes.simple_api import FileLink
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.requirements import parse_requires_python, to_local_path
from wheeljar.resolve.pins import PinSet
from wheeljar.resolve.pylocks import collect_wheel_tags, list_links
from wheeljar.resolve.selection import is_incompatible
from wheeljar.targets.platforms import BuildTarget


class CandidateSet:
    """The releases and files of one package that are available to one target."""

    def __init__(
        self, package: pylock.Package, target: BuildTarget, finder: ReleaseFinder, inputs: ProjectInputs, pins: PinSet
    ):
        self._resolved_package = package
        self._target = target
        self._allowed_hashes = pins.get_allowed_hashes(package)
        self._is_binary = inputs.settings.binary_policy.get_flag(package.name)
        self._prefers_binary = bool(inputs.settings.prefers_binary.get_flag(package.name))
        self._resolved_links = list_links(package)
        environment = target.platform.get_markers(target.python.version)
        assert package.version
        urls = [link.url for link in self._resolved_links]
        releases = finder.list_releases(package.name, package.version, environment, urls)
        self._version = package.version
        self._releases = {package.version: self._resolved_links} if releases is None else releases
        links = self._releases.get(package.version, [])
        # Only uv knows which files pass the cutoff on upload time.
        if inputs.settings.exclude_newer or inputs.uv.has_exclude_newer:
            resolved_names = {link.filename for link in self._resolved_links}
            links = [link for link in links if link.filename in resolved_names]
        self._links = list(map(self._add_missing_hashes, links))

    @property
    def filtered_package(self) -> pylock.Package:
        """The resolved release, with its files filtered by Python version, hash and yanked status.

        A filter that would leave no usable file is skipped. An exact pin may use a yanked file, and a wrong Python or
        hash fails a later check with a better message.
        """
        links = self._links
        for predicate in (self._supports_target_python, self._has_allowed_hash, _is_not_yanked):
            if self._is_installable(self._create_package(retained := list(filter(predicate, links)))):
                links = retained
        return self._create_package(links)

    def _supports_target_python(self, link: FileLink) -> bool:
        return parse_requires_python(link.requires_python).contains(format_version(self._target.python.version))

    def _has_allowed_hash(self, link: FileLink) -> bool:
        return not self._allowed_hashes or any(
            f"{name}:{value}" in self._allowed_hashes for name, value in link.hashes.items()
        )

    def _add_missing_hashes(self, link: FileLink) -> FileLink:
        """Return ``link`` with the hashes that its index omits, which uv computes."""
        hashes = link.supported_hashes
        if "sha256" not in hashes:
            same_name = (resolved for resolved in self._resolved_links if resolved.filename == link.filename)
            hashes |= next((resolved.hashes for resolved in same_name if link.matches_url(resolved.url)), {})
        if not hashes and link.url.startswith("file:") and to_local_path(link.url).is_file():
            hashes = {"sha256": hash_file(to_local_path(link.url))}
        return link._replace(hashes=hashes)

    def _create_package(self, links: list[FileLink]) -> pylock.Package:
        wheel_links = filter(_is_wheel, links)
        wheels = [pylock.PackageWheel(name=link.filename, url=link.url, hashes=link.hashes) for link in wheel_links]
        source = next((link for link in links if not link.is_wheel), None)
        sdist = pylock.PackageSdist(name=source.filename, url=source.url, hashes=source.hashes) if source else None
        return replace(self._resolved_package, wheels=wheels or None, sdist=sdist)

    def _has_wheel(self, package: pylock.Package) -> bool:
        return self._is_binary is not False and bool(collect_wheel_tags(package) & self._target.supported_tags)

    def _is_installable(self, package: pylock.Package) -> bool:
        is_buildable = package.sdist and (self._is_binary is False or not is_incompatible(package, self._target))
        return self._has_wheel(package) or bool(is_buildable and not self._is_binary)

    def suggest_constraint(self) -> str | None:
        """Return a constraint that makes uv select a more suitable release, or None if there is none."""
        predicates = [self._has_wheel, self._is_installable] if self._prefers_binary else [self._is_installable]
        for predicate in predicates:
            if predicate(self._create_usable_package(self._links)):
                return None
            others = {version: links for version, links in self._releases.items() if version != self._version}
            if usable := {version for version in others if predicate(self._create_usable_package(others[version]))}:
                # "!=1.0" would also rule out 1.0+local.
                unusable = sorted({*others, self._version} - usable - {Version(version.public) for version in usable})
                specifiers = ",".join(f"!={version}" for version in unusable)
                return self._resolved_package.name + specifiers if unusable else None
        return None

    def _create_usable_package(self, links: list[FileLink]) -> pylock.Package:
        return self._create_package(
            [link for link in links if _is_not_yanked(link) and self._supports_target_python(link)]
        )


def _is_not_yanked(link: FileLink) -> bool:
    return not link.is_yanked


def _is_wheel(link: FileLink) -> bool:
    try:
        return link.is_wheel and bool(parse_wheel_filename(link.filename))
    except InvalidWheelFilename:
        return False
