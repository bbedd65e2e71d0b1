"""Turns any source's requirements into a ``pylock.toml``: the user's lock if there is one, else uv's resolution."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.progress import Progress
from wheeljar.project.inputs import ProjectInputs, PylockFile, UvLock
from wheeljar.project.kinds import ProjectKind
from wheeljar.project.requirements import parse_requirement, parse_valid_requirements
from wheeljar.resolve.resolution import Resolution
from wheeljar.targets.platforms import BuildTarget
lazy from wheeljar.cache.source_overlay import SourceOverlay
lazy from wheeljar.resolve.target_resolver import TargetResolver
lazy from wheeljar.resolve.uv_export import NoInterpreterError, export_pylock


def uses_uv_compile(inputs: ProjectInputs) -> bool:
    """Return whether `uv pip compile` resolves ``inputs``. A script's uv settings need `uv export`."""
    return not (
        isinstance(inputs.lock, (UvLock, PylockFile)) or (inputs.kind is ProjectKind.SCRIPT and inputs.has_uv_table)
    )


def resolve_requirements(
    inputs: ProjectInputs,
    targets: Mapping[BuildTarget, set[str]],
    uv_runner: UvRunner,
    cache: BuildCache,
    progress: Progress,
) -> dict[BuildTarget, Resolution]:
    """Return a resolution for each of ``targets``, which maps each target to its additional requirements."""
    lock = inputs.lock
    if isinstance(lock, PylockFile):
        resolution = _from_pylock_file(inputs, lock)
        _check_lock_up_to_date(inputs, resolution, lock.file, list(targets))
        return dict.fromkeys(targets, resolution)
    overlay = _copy_local_projects(inputs, cache)
    if uses_uv_compile(inputs):
        return TargetResolver(inputs, overlay, uv_runner, cache).resolve_targets(targets)
    file = lock.file if lock else None
    directory = overlay.to_overlay_path(inputs.root) if overlay else inputs.root
    oldest = min(targets, key=lambda target: (not target.python.executable, target.python.version))
    export = partial(export_pylock, inputs, file, oldest, directory, uv_runner, cache)
    try:
        return dict.fromkeys(targets, Resolution(export(), inputs.root, inputs.settings.binary_policy))
    except NoInterpreterError:
        assert file
        resolution = Resolution(export(checks_lock=False), inputs.root, inputs.settings.binary_policy)
    _check_lock_up_to_date(inputs, resolution, file, list(targets))
    progress.warn(
        f"found no Python {inputs.requires_python}, so uv cannot check that {file.name} is up to date. "
        "Only its versions were checked against the requirements."
    )
    return dict.fromkeys(targets, resolution)


def _copy_local_projects(inputs: ProjectInputs, cache: BuildCache) -> SourceOverlay | None:
    """Copy the local projects whose backends uv will run.

    A backend may write into its project. uv would also reuse cached metadata after a file that the backend read
    changed.
    """
    local_projects = inputs.find_local_projects()
    copied = [
        project
        for project in local_projects
        if project.writes_during_resolution or (project.is_package and project.has_dynamic_requirements)
    ]
    if inputs.needs_backend:
        copied.append(inputs.pyproject)
    directories = [inputs.root, *(project.directory for project in local_projects)]
    return SourceOverlay(copied, directories, cache) if copied else None


def _from_pylock_file(inputs: ProjectInputs, lock: PylockFile) -> Resolution:
    document = lock.document
    # The lock's default groups may include the project's development groups. Omit those.
    defaults = [
        name for name in document.default_groups or () if canonicalize_name(name) not in inputs.development_groups
    ]
    selected_groups = set(map(canonicalize_name, inputs.groups))
    known_groups = [*(document.dependency_groups or ()), *(document.default_groups or ())]
    return Resolution(
        replace(document, default_groups=defaults),
        lock.file.parent,
        inputs.settings.binary_policy,
        extras=tuple(name for name in map(canonicalize_name, inputs.options.extras) if name in (document.extras or ())),
        groups=(*defaults, *(name for name in known_groups if canonicalize_name(name) in selected_groups)),
    )


def _check_lock_up_to_date(inputs: ProjectInputs, lock: Resolution, file: Path, targets: list[BuildTarget]) -> None:
    """Raise WheeljarError if ``lock`` does not satisfy the requirements of ``inputs``."""
    input_name = next((path.name for path in inputs.requirements.files), "pyproject.toml")
    command = "uv lock" if isinstance(inputs.lock, UvLock) else f"uv pip compile {input_name} -o {file.name}"
    locked = {package.name for package in lock.document.packages}
    required = [parse_requirement(line, inputs.name) for line in inputs.declared.named_lines]
    constraints = parse_valid_requirements(inputs.settings.constraints)
    required += [constraint for constraint in constraints if canonicalize_name(constraint.name) in locked]
    skipped_names = {
        canonicalize_name(inputs.name),
        *inputs.settings.overridden_packages,
        *inputs.find_virtual_projects(),
    }
    environments = [target.platform.get_markers(target.python.version) for target in targets]
    for requirement in required:
        name = canonicalize_name(requirement.name)
        if name in skipped_names or (requirement.marker and not any(map(requirement.marker.evaluate, environments))):
            continue
        versions = [package.version for package in lock.document.packages if package.name == name]
        specifier = requirement.specifier
        if not any(version is None or specifier.contains(version, prereleases=True) for version in versions):
            raise WheeljarError(
                f"{file.name} is out of date for {inputs.name}: it has no {requirement.name}{specifier}. "
                f"Refresh it with the tool that wrote it, for instance `{command}`."
            )
