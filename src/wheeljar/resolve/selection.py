"""Selects the files that a target needs from a resolution."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, cast

from packaging import pylock
from packaging.markers import Environment
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.resolve.pylocks import collect_wheel_tags, has_no_file, is_from_index
from wheeljar.resolve.resolution import Resolution
from wheeljar.targets.platforms import BuildTarget, Platform

LockedArtifact = (
    pylock.PackageVcs | pylock.PackageDirectory | pylock.PackageArchive | pylock.PackageWheel | pylock.PackageSdist
)


class SelectedArtifact(NamedTuple):
    package: pylock.Package
    source: LockedArtifact


def list_required_packages(
    resolution: Resolution, platform: Platform, version: tuple[int, ...]
) -> list[pylock.Package]:
    """Return the packages required on ``platform`` and Python ``version``, whether or not they have a wheel."""
    groups = frozenset(resolution.groups or resolution.document.default_groups or ())
    environment = {**platform.get_markers(version), "extras": frozenset(resolution.extras), "dependency_groups": groups}
    return [
        package
        for package in resolution.document.packages
        if package.marker is None or package.marker.evaluate(environment, context="lock_file")  # type: ignore[arg-type]
    ]


def supports_environment(resolution: Resolution, platform: Platform, version: tuple[int, ...]) -> bool:
    """Return whether ``resolution`` covers ``platform`` and Python ``version``."""
    document = resolution.document
    if document.requires_python and not document.requires_python.contains(format_version(version)):
        return False
    environment = platform.get_markers(version)
    return not document.environments or any(marker.evaluate(environment) for marker in document.environments)


def list_marker_environments(target: BuildTarget, requirements: list[str]) -> list[dict[str, str]]:
    """Return the markers of ``target`` for each patch release at which one of ``requirements`` may start to apply."""
    patches = find_patch_boundaries(requirements, target.python.minor_version)
    versions = [target.python.version, *((*target.python.minor_version, patch) for patch in patches)]
    return list(map(target.platform.get_markers, versions))


def _list_patch_releases(resolution: Resolution, target: BuildTarget) -> list[tuple[int, ...]]:
    markers = [str(package.marker) for package in resolution.document.packages if package.marker]
    minor = target.python.minor_version
    return [(*minor, patch) for patch in find_patch_boundaries(markers, minor)]


def list_required_on_any_patch(resolution: Resolution, target: BuildTarget) -> list[pylock.Package]:
    versions = [target.python.version, *_list_patch_releases(resolution, target)]
    return [package for version in versions for package in list_required_packages(resolution, target.platform, version)]


def find_patch_boundaries(texts: list[str], minor: tuple[int, ...]) -> list[int]:
    """Return the patch releases of ``minor`` at which a marker or specifier in ``texts`` may change its result."""
    # uv writes 3.11.0 as 3.11.
    pattern = rf"\b{minor[0]}\.{minor[1]}\.(\d+)|full_version (?:<=|>|==|!=) .{minor[0]}\.{minor[1]}['\"]"
    patches = {int(patch or 0) for text in texts for patch in re.findall(pattern, text)}
    return sorted({0, *patches, *(patch + 1 for patch in patches)})


def select_artifacts(resolution: Resolution, target: BuildTarget, omitted: set[str]) -> list[SelectedArtifact]:
    """Select a file for each package that ``target`` needs on any patch release, except the ``omitted`` ones."""
    artifacts = _select_for_version(resolution, target, target.python.version, omitted)
    selected = {artifact.package.name: artifact for artifact in artifacts}
    for version in _list_patch_releases(resolution, target):
        required = {package.name for package in list_required_packages(resolution, target.platform, version)}
        if required - omitted - selected.keys():
            try:
                artifacts = _select_for_version(resolution, target, version, omitted)
            except WheeljarError:
                continue  # The archive will refuse to start on that patch release.
            selected = {artifact.package.name: artifact for artifact in artifacts} | selected
    return sorted(selected.values(), key=lambda artifact: artifact.package.name)


def _select_for_version(
    resolution: Resolution, target: BuildTarget, version: tuple[int, ...], omitted: set[str]
) -> list[SelectedArtifact]:
    packages = list_required_packages(resolution, target.platform, version)
    required = [package for package in packages if package.name not in omitted]
    if fileless := next(filter(has_no_file, required), None):
        raise WheeljarError(
            f"{fileless.name} {fileless.version} has no wheel for {target}: its index has it only for other systems. "
            "Add one there and lock again, or choose another --platform."
        )
    policy = resolution.binary_policy
    required = [_apply_binary_policy(package, policy.get_flag(package.name), target) for package in required]
    for package in required:
        resolution.pins.check_pinned(package)
        if is_incompatible(package, target):
            raise create_no_wheel_error(package, target)
    document = replace(resolution.document, packages=list(map(_sort_wheels_by_build, required)))
    try:
        selected = document.select(
            environment=cast("Environment", target.platform.get_markers(version)),
            tags=target.tags,
            extras=resolution.extras,
            dependency_groups=resolution.groups or None,
        )
        return [SelectedArtifact(package, source) for package, source in selected]
    except pylock.PylockSelectError as error:
        raise WheeljarError(
            f"the lock does not support {target}: {error}. Lock again, or choose another --python or --platform."
        ) from None


def _apply_binary_policy(package: pylock.Package, is_binary: bool | None, target: BuildTarget) -> pylock.Package:
    if is_binary is None or not is_from_index(package):
        return package
    if is_binary and not collect_wheel_tags(package) & target.supported_tags:
        raise WheeljarError(
            f"{package.name} {package.version} has no wheel for {target}, and only-binary or no-build forbids "
            "building one. Require another version, or change that setting."
        )
    if not is_binary and not package.sdist:
        raise WheeljarError(
            f"{package.name} {package.version} has no source archive, and no-binary forbids its wheels. "
            "Require another version, or change that setting."
        )
    return package if is_binary else replace(package, wheels=None)


def _sort_wheels_by_build(package: pylock.Package) -> pylock.Package:
    """Sort wheels by build number, highest first, since the first of several equal matches is selected."""
    if not any(wheel.filename.count("-") > 4 for wheel in package.wheels or ()):  # None has a build number.
        return package
    wheels = sorted(package.wheels or (), key=lambda wheel: parse_wheel_filename(wheel.filename)[2], reverse=True)
    return replace(package, wheels=wheels)


def is_incompatible(package: pylock.Package, target: BuildTarget) -> bool:
    """Return whether ``target`` has no wheel of ``package`` and cannot build one. Trying can take many minutes."""
    tags = collect_wheel_tags(package)
    if not tags or tags & target.supported_tags:
        return False
    is_native = all(tag.platform != "any" for tag in tags)
    return not package.sdist or (is_native and not target.can_build)


def _format_tag_pythons(tag: Tag) -> str:
    return f"{tag.interpreter}+" if tag.abi.startswith("abi3") else tag.interpreter if tag.abi == "none" else tag.abi


def create_no_wheel_error(
    package: pylock.Package, target: BuildTarget, direct_tags: Iterable[Tag] = ()
) -> WheeljarError:
    """``direct_tags`` are those of a wheel that is required by URL or path, which the lock does not list as a wheel."""
    pythons: dict[str, set[str]] = {}
    for tag in (*collect_wheel_tags(package), *direct_tags):
        pythons.setdefault(tag.platform, set()).add(_format_tag_pythons(tag))
    available = "; ".join(f"{platform} ({', '.join(sorted(names))})" for platform, names in sorted(pythons.items()))
    return WheeljarError(
        f"{package.name} {package.version or ''} has no wheel for {target}, and none can be built for it here. "
        f"It has {f'wheels for: {available}' if available else 'only source code'}. "
        "Choose another --python or --platform, require another version, or build on that system."
    )
