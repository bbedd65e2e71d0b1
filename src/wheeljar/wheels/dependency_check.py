"""Checks the packed wheels' own ``Requires-Dist``, since the resolver may have read another platform's wheel."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheeljar.cache.build_cache import BuildCache, WheelFile
from wheeljar.project.installers.settings import ALL_PACKAGES
from wheeljar.project.model import Project
from wheeljar.project.requirements import parse_valid_requirements
from wheeljar.project.wheel_metadata import get_header_values, read_metadata
from wheeljar.resolve.pylocks import is_from_index
from wheeljar.resolve.selection import list_required_packages
from wheeljar.wheels.compatibility import WheelSet

#: Matches a requirement that belongs to one extra. Most do, and skipping them avoids slow parsing.
_EXTRA_MARKER = re.compile(r"""; *(?:(?:\(.*\)|(?:(?!\bor\b)[^()])*) and )?extra *== *['"]([\w.-]+)['"] *$""")


class UnmetRequirement(NamedTuple):
    #: The package that requires it.
    required_by: str
    requirement: Requirement
    #: The packed wheel of that name, if it has the wrong version.
    packed_wheel: WheelFile | None
    #: Whether it can be fetched from an index. Not if a local wheel requires it, since we strip paths from those.
    is_on_index: bool

    @property
    def line(self) -> str:
        """The requirement without its marker, which is known to apply."""
        requirement = self.requirement
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        return f"{requirement.name}{extras}{requirement.specifier}"


def find_active_requirements(
    lines: Mapping[str, list[str]], extras: Iterable[tuple[str, str]], environments: list[dict[str, str]]
) -> Iterator[tuple[str, Requirement]]:
    """Yield each package's requirements that apply in any of ``environments``, with the requested ``extras``."""
    pending = [*((name, "") for name in lines), *extras]
    visited = set()
    while pending:
        name, extra = pending.pop()
        extra = canonicalize_name(extra)
        if (name, extra) in visited or name not in lines:
            continue
        visited.add((name, extra))
        matches = ((line, _EXTRA_MARKER.search(line)) for line in lines[name])
        candidate_lines = (line for line, match in matches if not match or canonicalize_name(match[1]) == extra)
        for requirement in parse_valid_requirements(candidate_lines):
            if _is_applicable(requirement, extra, environments):
                yield name, requirement
                pending += ((canonicalize_name(requirement.name), nested_extra) for nested_extra in requirement.extras)


def _is_applicable(requirement: Requirement, extra: str, environments: list[dict[str, str]]) -> bool:
    marker = requirement.marker
    try:
        return not marker or any(marker.evaluate({**environment, "extra": extra}) for environment in environments)
    except UndefinedComparison, UndefinedEnvironmentName:
        return False


def find_unmet_requirements(project: Project, wheel_set: WheelSet, cache: BuildCache) -> list[UnmetRequirement]:
    """Return the requirements that ``wheel_set`` does not satisfy, except overridden and excluded ones."""
    inputs, target = project.inputs, wheel_set.target
    settings, application = inputs.settings, wheel_set.wheels[0].name
    packed: dict[str, WheelFile] = {wheel.name: wheel for wheel in wheel_set.wheels}
    lines = {
        name: [] if {name, ALL_PACKAGES} & settings.metadata_overrides else read_requires_dist(wheel, cache)
        for name, wheel in packed.items()
    }
    # Groups, requirements files and a script's block are not in the application's metadata.
    lines[application] += inputs.declared.named_lines
    # An override replaces the requested extras too.
    overridden = {*settings.overridden_packages, *wheel_set.omitted} - {application}
    lines = {
        name: [line for line in package_lines if _parse_requirement_name(line) not in overridden]
        for name, package_lines in lines.items()
    }
    # A path or a commit replaces any version that the project requires.
    locked = list_required_packages(wheel_set.resolution, target.platform, target.python.version)
    from_index = {package.name for package in locked if is_from_index(package)}
    extras = [(application, extra) for extra in project.options.extras]
    unmet = {}
    environments = [target.platform.get_markers(target.python.version)]
    for required_by, requirement in find_active_requirements(lines, extras, environments):
        name = canonicalize_name(requirement.name)
        wheel = packed.get(name)
        if wheel is None:
            is_met = name == canonicalize_name(project.name) or name in inputs.find_virtual_projects()
        else:
            is_met = name not in from_index or requirement.specifier.contains(wheel.version, prereleases=True)
        if not is_met:
            is_on_index = required_by in from_index and not requirement.url
            unmet[required_by, str(requirement)] = UnmetRequirement(required_by, requirement, wheel, is_on_index)
    return [unmet[key] for key in sorted(unmet)]


def _parse_requirement_name(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line.strip(), maxsplit=1)[0])


def read_requires_dist(wheel: WheelFile, cache: BuildCache) -> list[str]:
    def read_as_json() -> bytes:
        try:
            with zipfile.ZipFile(wheel.path) as archive:
                return json.dumps(get_header_values(read_metadata(archive), "Requires-Dist")).encode()
        except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
            return b"[]"  # The error is reported when the wheel is packed.

    # Opening a wheel of thousands of files takes longer than the rest of this check.
    lines: list[str] = json.loads(
        read_as_json() if wheel.is_snapshot else cache.get_or_compute("requirements", wheel.sha256, read_as_json)
    )
    return lines
