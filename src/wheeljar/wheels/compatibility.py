"""Computes every Python and system on which the requirements resolve to a target's wheels.

Markers and specifiers change their results only at the versions and architectures that they name. So it is enough to
test each system, each named architecture, and one version from each range of Pythons.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag

from wheeljar.boot import MAX_PYTHON_VERSION, MIN_PYTHON_VERSION
from wheeljar.boot.archive.targets import SYSTEM_NAMES, Target, format_version
from wheeljar.cache.build_cache import WheelFile
from wheeljar.resolve.pylocks import get_package_origin
from wheeljar.resolve.resolution import Resolution
from wheeljar.resolve.selection import find_patch_boundaries, list_required_packages, supports_environment
from wheeljar.targets.platforms import BuildTarget, Platform, find_machines_in_markers, parse_min_platform_version

Version = tuple[int, ...]
#: A placeholder for all the architectures that no marker names.
_OTHER_MACHINE = "other"


@dataclass(frozen=True)
class WheelSet:
    """One build target's wheels, the application's first."""

    target: BuildTarget
    resolution: Resolution
    wheels: list[WheelFile]
    #: In the lock, but not to be packed.
    omitted: frozenset[str]
    #: The packages among those that the host provides.
    excluded: frozenset[str] = frozenset()
    #: Fetches the wheels that the user excluded. The list has None for each that is unavailable.
    fetch_excluded: Callable[[], list[WheelFile | None]] = list
    #: The scheme and host of each package that does not come from the public index.
    origins: Mapping[str, str] = field(default_factory=dict)


class HostRequirements(NamedTuple):
    """What a wheel requires of a host, besides its tags."""

    python: SpecifierSet
    glibc: Version = ()


class _HostConditions(NamedTuple):
    """What a host needs in order to run the wheels, and which wheels it does not use."""

    unused_wheels: tuple[str, ...]
    abi: str
    libc: str
    #: The minimum version of glibc or macOS.
    version: Version


class _VersionRange(NamedTuple):
    """A range of Python versions that share the same conditions."""

    first: Version
    below: Version
    conditions: _HostConditions


def compute_compatible_targets(
    wheel_set: WheelSet, index: str, host_requirements: Mapping[str, HostRequirements]
) -> list[Target]:
    """Return the manifest's targets for ``index``. Systems with the same conditions share a target."""
    analyzer = _CompatibilityAnalyzer(wheel_set, host_requirements)
    systems = defaultdict(list)
    for system in dict.fromkeys([*SYSTEM_NAMES, wheel_set.target.platform.system]):
        for version_range, machines in analyzer.analyze_system(system):
            systems[version_range, machines].append(system)
    return [
        Target(
            index=index,
            python_from=version_range.first,
            python_below=version_range.below,
            systems=names,
            machines=list(machines),
            abi=version_range.conditions.abi,
            libc=version_range.conditions.libc,
            libc_version=version_range.conditions.version if version_range.conditions.libc else (),
            macos_version=() if version_range.conditions.libc else version_range.conditions.version,
            without=list(version_range.conditions.unused_wheels),
        )
        for (version_range, machines), names in systems.items()
    ]


class _CompatibilityAnalyzer:
    def __init__(self, wheel_set: WheelSet, host_requirements: Mapping[str, HostRequirements]) -> None:
        self._wheel_set = wheel_set
        self._target = wheel_set.target
        self._resolution = wheel_set.resolution
        self._host_requirements = host_requirements
        document = self._resolution.document
        specifiers = {name: requirements.python for name, requirements in host_requirements.items()}
        conditions = [
            *(package.marker for package in document.packages),
            *(document.environments or ()),
            document.requires_python,
            *specifiers.values(),
        ]
        texts = [str(condition) for condition in conditions if condition]
        self._machines = sorted({"x86_64", "aarch64", self._target.platform.machine, *find_machines_in_markers(texts)})
        self._ranges = list(self._list_python_ranges(texts))
        #: The wheels whose Requires-Python excludes each range, keyed by the range's first version.
        self._incompatible = {
            first: {name for name, specifier in specifiers.items() if not specifier.contains(format_version(first))}
            for first, _ in self._ranges
        }
        required = list_required_packages(self._resolution, self._target.platform, self._target.python.version)
        self._origins = {package.name: get_package_origin(package) for package in required}

    def _list_python_ranges(self, texts: list[str]) -> Iterator[tuple[Version, Version]]:
        for minor in range(MIN_PYTHON_VERSION[1], MAX_PYTHON_VERSION[1] + 1):
            if self._resolution.is_universal or (3, minor) == self._target.python.minor_version:
                starts = [(3, minor, patch) for patch in find_patch_boundaries(texts, (3, minor))]
                yield from zip(starts, [*starts[1:], (3, minor + 1, 0)], strict=True)

    def analyze_system(self, system: str) -> Iterator[tuple[_VersionRange, tuple[str, ...]]]:
        """Yield each version range that works on a system, with its architectures. An empty tuple means all."""
        target_platform = self._target.platform
        all_machines = [*self._machines, _OTHER_MACHINE]
        machines_by_range = defaultdict(list)
        for machine in all_machines:
            is_target = (system, machine) == (target_platform.system, target_platform.machine)
            platform = target_platform if is_target else Platform.create_default(system, machine)
            for version_range in self._find_compatible_ranges(platform):
                machines_by_range[version_range].append(machine)
        for version_range, machines in machines_by_range.items():
            if machines == all_machines:
                yield version_range, ()
            elif named := tuple(machine for machine in machines if machine != _OTHER_MACHINE):
                yield version_range, named

    def _find_compatible_ranges(self, platform: Platform) -> list[_VersionRange]:
        version_ranges: list[_VersionRange] = []
        for first, below in self._ranges:
            conditions = self._compute_conditions(platform, first)
            if conditions is None:
                continue
            if version_ranges and (version_ranges[-1].below, version_ranges[-1].conditions) == (first, conditions):
                version_ranges[-1] = version_ranges[-1]._replace(below=below)
            else:
                version_ranges.append(_VersionRange(first, below, conditions))
        return version_ranges

    def _compute_conditions(self, platform: Platform, python: Version) -> _HostConditions | None:
        """Return the conditions for running the wheels on ``platform`` and ``python``, or None if they cannot run."""
        used = self._list_used_wheels(platform, python) if self._is_resolved_for(platform, python) else None
        if used is None or any(wheel.name in self._incompatible[python] for wheel in used):
            return None
        usable_tags = [[tag for tag in wheel.tags if self._is_tag_compatible(tag, platform, python)] for wheel in used]
        if not all(usable_tags):
            return None
        needs_abi = any(all(tag.abi != "none" for tag in tags) for tags in usable_tags)
        versions = [min(parse_min_platform_version(tag.platform) for tag in tags) for tags in usable_tags]
        versions += [self._host_requirements[wheel.name].glibc for wheel in used]
        return _HostConditions(
            unused_wheels=tuple(sorted(self._host_requirements.keys() - {wheel.name for wheel in used})),
            abi=replace(self._target.python, version=python).abi if needs_abi else "",
            libc="" if all(wheel.is_pure for wheel in used) else platform.libc,
            version=max(versions),
        )

    def _is_resolved_for(self, platform: Platform, python: Version) -> bool:
        if self._resolution.is_universal:
            return supports_environment(self._resolution, platform, python)
        return platform == self._target.platform

    def _list_used_wheels(self, platform: Platform, python: Version) -> list[WheelFile] | None:
        """Return the wheels that ``platform`` and ``python`` use, or None if they need one that is not packed."""
        application, *dependencies = self._wheel_set.wheels
        packed = {wheel.name: wheel for wheel in dependencies}
        used = [application]
        for package in list_required_packages(self._resolution, platform, python):
            if package.name in self._wheel_set.omitted:
                continue
            wheel, origin = packed.get(package.name), get_package_origin(package)
            if wheel is None or package.version not in (None, wheel.version):
                return None
            if origin != self._origins.get(package.name, origin):
                return None
            used.append(wheel)
        return used

    def _is_tag_compatible(self, tag: Tag, platform: Platform, python: Version) -> bool:
        if tag not in self._target.supported_tags or not (platform == self._target.platform or tag.platform == "any"):
            return False
        if python[:2] == self._target.python.minor_version or tag.interpreter == "py3":
            return True
        # As in py311 or cp311-abi3, which name the oldest Python that they run on.
        runs_on_later = tag.interpreter.startswith("py") or tag.abi.startswith("abi3")
        return runs_on_later and python[1] >= int(tag.interpreter[3:])
