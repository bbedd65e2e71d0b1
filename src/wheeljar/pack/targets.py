"""Lists the manifest's targets in order of preference: the launcher uses the first that matches."""

from collections.abc import Iterable, Iterator

from wheeljar.boot.archive.targets import Target, format_version, parse_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.pack.merged_index import ArchivedWheel
from wheeljar.project.requirements import parse_requires_python
from wheeljar.targets.platforms import BuildTarget, Platform
from wheeljar.wheels.compatibility import HostRequirements, WheelSet, compute_compatible_targets


def list_targets(indexes: Iterable[tuple[str, WheelSet, list[ArchivedWheel]]]) -> list[Target]:
    """Rank the targets: those built for, then those with bytecode for their Python, then any compatible one."""
    exact, with_bytecode, others = [], [], []
    for name, wheel_set, wheels in sorted(indexes, key=lambda index: not index[1].target.python.executable):
        build_target = wheel_set.target
        required = {wheel.name: _get_host_requirements(wheel, build_target) for wheel in wheels}
        compatible = compute_compatible_targets(wheel_set, name, required)
        for_python = list(_narrow_to_python(compatible, build_target.python.minor_version))
        for_platform = [target for target in for_python if _has_platform(target, build_target.platform)]
        if not for_platform:
            raise _create_python_mismatch_error(build_target, required)
        exact += for_platform
        with_bytecode += for_python
        others += compatible
    ranked = [
        target
        for tier in (exact, with_bytecode, others)
        for target in sorted(tier, key=_rank_specificity, reverse=True)
    ]
    return [
        target
        for rank, target in enumerate(ranked)
        if not any(earlier.is_superset_of(target) for earlier in ranked[:rank])
    ]


def _rank_specificity(target: Target) -> tuple[object, ...]:
    """Return a sort key that, like an installer, prefers native wheels to pure ones and newer platform tags."""
    is_native = bool(target.abi or target.libc or target.macos_version)
    return is_native, target.libc_version, target.macos_version, bool(target.machines), -len(target.systems)


def _narrow_to_python(targets: list[Target], minor: tuple[int, ...]) -> Iterator[Target]:
    narrowed = (target.restrict_to_minor(minor) for target in targets)
    return (target for target in narrowed if target.python_from < target.python_below)


def _has_platform(target: Target, platform: Platform) -> bool:
    return platform.system in target.systems and (not target.machines or platform.machine in target.machines)


def _get_host_requirements(wheel: ArchivedWheel, build_target: BuildTarget) -> HostRequirements:
    platform = build_target.platform
    versions = list(map(parse_version, wheel.segment.glibc_versions))
    glibc = max(versions, default=()) if platform.libc == "glibc" else ()
    if glibc > platform.version and not platform.is_host:
        raise WheeljarError(
            f"{wheel.compiled.wheel.path.name} needs glibc {format_version(glibc)}, so it does not run on {platform}. "
            f"Build on a system that old, or use --platform manylinux_{glibc[0]}_{glibc[1]}_{platform.machine}."
        )
    return HostRequirements(parse_requires_python(wheel.segment.requires_python), min(glibc, platform.version))


def _create_python_mismatch_error(build_target: BuildTarget, required: dict[str, HostRequirements]) -> WheeljarError:
    version = format_version(build_target.python.version)
    unmet = [f"{name} requires Python {host.python}" for name, host in required.items() if version not in host.python]
    return WheeljarError(f"the wheels do not run on {build_target}: {'; '.join(unmet)}. Choose another --python.")
