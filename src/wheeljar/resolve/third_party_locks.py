"""Constrains uv's resolution of the project's requirements to the lock file of Poetry, PDM or Pipenv."""

from collections.abc import Iterator
from itertools import chain

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.installers.locks import LockedPackage, ThirdPartyLock
from wheeljar.project.requirements import parse_valid_requirements
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.resolve.pins import PinSet, VersionPin


def create_lock_pins(lock: ThirdPartyLock, inputs: ProjectInputs) -> PinSet:
    hint = f"Refresh it with `{lock.command}`."
    declared = list(parse_valid_requirements(inputs.declared.named_lines))
    by_name: dict[str, list[LockedPackage]] = {}
    for package in lock.packages:
        by_name.setdefault(package.name, []).append(package)
    pins: list[VersionPin] = []
    constraints: list[str] = []
    overrides: list[str] = []
    for name, entries in by_name.items():
        for entry in entries:
            versions = SpecifierSet("" if entry.commit or not entry.version else f"=={entry.version}")
            pins.append(VersionPin(name, versions, entry.hashes, is_direct=not entry.is_from_index))
        constraints += _create_constraints(name, [entry for entry in entries if entry.is_from_index and entry.version])
        if not lock.has_git_references:
            continue
        direct = [requirement for requirement in declared if canonicalize_name(requirement.name) == name]
        indirect = []
        if any(entry.commit for entry in entries):
            dependencies = chain.from_iterable(package.requires for package in lock.packages if package.name != name)
            indirect = [requirement for requirement in dependencies if canonicalize_name(requirement.name) == name]
        is_overridden = name in inputs.settings.overridden_packages
        if not is_overridden and (unmet := _find_unsatisfied_requirement(direct, entries, is_indirect=bool(indirect))):
            raise WheeljarError(
                f"{lock.file.name} is out of date for {inputs.name}: "
                f"it was not made for {strip_credentials(str(unmet))!r}. {hint}"
            )
        overrides += _create_overrides(name, [*direct, *indirect], entries, is_overridden=is_overridden)
    return PinSet(lock.file.name, hint, tuple(pins), True, tuple(constraints), tuple(dict.fromkeys(overrides)))


def _find_unsatisfied_requirement(
    requirements: list[Requirement], entries: list[LockedPackage], *, is_indirect: bool
) -> Requirement | None:
    """Return the first of ``requirements`` that the commits in ``entries`` do not satisfy.

    uv detects outdated versions itself, but not outdated commits, since we pass those as overrides.
    """
    commits = [entry.commit for entry in entries if entry.commit]
    for requirement in requirements:
        if requirement.url and requirement.url.startswith("git+"):
            if not any(commit.matches_url(requirement.url) for commit in commits):
                return requirement
        elif len(commits) == len(entries):
            is_from_git = not requirement.url and (is_indirect or any(other.url for other in requirements))
            matches = (not entry.version or requirement.specifier.contains(entry.version, True) for entry in entries)
            if not is_from_git or not any(matches):
                return requirement
    return None


def _create_overrides(
    name: str, requirements: list[Requirement], entries: list[LockedPackage], *, is_overridden: bool
) -> Iterator[str]:
    """Yield overrides for the locked commits. Each replaces a whole requirement, so repeats its extras and marker."""
    for commit in (entry.commit for entry in entries if entry.commit):
        for requirement in requirements or [Requirement(name)]:
            if is_overridden or not requirement.url or commit.matches_url(requirement.url):
                marker = f" ; {requirement.marker}" if requirement.marker else ""
                yield f"{name}[{','.join(sorted(requirement.extras))}] @ {commit.url}{marker}"


def _create_constraints(name: str, entries: list[LockedPackage]) -> list[str]:
    """Constrain ``name`` to its locked versions, of which there are several if Pythons or systems differ."""
    versions = sorted({entry.version for entry in entries if entry.version})
    if len(versions) < 2:
        return [f"{name}=={version}" for version in versions]
    with_marker = (entry for entry in entries if entry.marker and "extra" not in entry.marker)
    return [
        f"{name}>={versions[0].public},<={versions[-1].public}",
        *(f"{name}=={entry.version} ; {entry.marker}" for entry in with_marker),
    ]
