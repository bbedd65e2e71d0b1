"""Resolves a source that has no lock file naming exact files.

Each target is resolved separately, as an installer on that machine would. A universal resolution may choose different
versions because of another system. When the two agree, the universal one shows which other hosts the same
wheels work on.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from packaging import pylock

from wheeljar.boot import MIN_PYTHON_VERSION
from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.simple_api import MAX_CONCURRENT_PAGE_REQUESTS
from wheeljar.indexes.uv import UvError
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.installers.locks import ThirdPartyLock
from wheeljar.resolve.candidates import CandidateSet
from wheeljar.resolve.legacy_releases import LegacyReleaseResolver
from wheeljar.resolve.pins import PinSet, create_requirement_pins
from wheeljar.resolve.pylocks import get_package_origin, is_from_index
from wheeljar.resolve.resolution import Resolution
from wheeljar.resolve.selection import list_required_on_any_patch, list_required_packages, supports_environment
from wheeljar.resolve.uv_compile import UvResolver
from wheeljar.targets.platforms import BuildTarget
lazy from wheeljar.cache.source_overlay import SourceOverlay
lazy from wheeljar.resolve.errors import create_network_error, create_resolution_error, parse_required_python
lazy from wheeljar.resolve.third_party_locks import create_lock_pins


class TargetResolver:
    def __init__(
        self, inputs: ProjectInputs, overlay: SourceOverlay | None, uv_runner: UvRunner, cache: BuildCache
    ) -> None:
        self._inputs = inputs
        self._legacy_resolver = LegacyReleaseResolver(inputs, uv_runner, cache)
        self._uv_resolver = UvResolver(inputs, overlay, uv_runner, self._legacy_resolver)
        self._get_release_finder = uv_runner.get_release_finder
        self._candidate_sets: dict[object, CandidateSet] = {}
        if isinstance(inputs.lock, ThirdPartyLock):
            self._pins = create_lock_pins(inputs.lock, inputs)
        else:
            self._pins = create_requirement_pins(inputs.requirements, is_complete=inputs.settings.requires_hashes)

    def resolve_targets(self, targets: Mapping[BuildTarget, set[str]]) -> dict[BuildTarget, Resolution]:
        universals = self._iter_universal_resolutions(list(targets))
        with ThreadPoolExecutor(1) as pool:
            widest = pool.submit(lambda: list(islice(universals, 1)))
            resolutions = {target: self._resolve_target(target, sorted(lines)) for target, lines in targets.items()}
        # The concurrent universal resolution did not see the legacy releases that the targets' resolutions found.
        attempts = (
            self._iter_universal_resolutions(list(targets))
            if self._legacy_resolver.has_candidates
            else chain(widest.result(), universals)
        )
        universal = None
        for universal in attempts:
            for target, resolution in resolutions.items():
                if _is_equivalent(universal, resolution, target):
                    resolutions[target] = universal
            if all(resolution.is_universal for resolution in resolutions.values()):
                break
        for target, resolution in resolutions.items():
            if universal and not resolution.is_universal:
                resolutions[target] = self._extend_to_all_patches(resolution, universal, target)
        return {target: self._apply_candidate_files(resolution, target) for target, resolution in resolutions.items()}

    def _create_resolution(self, document: pylock.Pylock, *, is_universal: bool) -> Resolution:
        document = replace(document, environments=(is_universal and self._inputs.uv.environments) or None)
        return Resolution(
            document, self._inputs.root, self._inputs.settings.binary_policy, is_universal, pins=self._pins
        )

    def _iter_universal_resolutions(self, targets: list[BuildTarget]) -> Iterator[Resolution]:
        """Yield each universal resolution that succeeds, starting with the widest range of Pythons."""
        minors = sorted({target.python.minor_version for target in targets})
        older = [(3, minor) for minor in range(MIN_PYTHON_VERSION[1], minors[0][1])]
        older = [version for version in older if self._inputs.requires_python.contains(f"{format_version(version)}.99")]
        for min_version in [*older[:1], *minors]:
            scope = ["--universal", "--python-version", format_version(min_version), *targets[0].python.uv_arguments]
            with self._ignore_conflict():
                document = self._uv_resolver.compile_requirements(scope, self._pins)
                yield self._create_resolution(document, is_universal=True)

    @contextmanager
    def _ignore_conflict(self) -> Iterator[None]:
        """Let an optional resolution fail, unless the network is the cause: that must not change what is packed."""
        try:
            yield
        except UvError as error:
            if error.is_network_error:
                raise create_network_error(self._inputs.name, error) from None

    def _extend_to_all_patches(self, specific: Resolution, universal: Resolution, target: BuildTarget) -> Resolution:
        """Extend the ``specific`` resolution with the packages that other patch releases of its Python need."""
        markers = target.platform.get_markers(target.python.version)
        keys = ("sys_platform", "platform_machine", "python_version")
        target_marker = " and ".join(f"{key} == '{markers[key]}'" for key in keys)
        inverse_marker = " or ".join(f"{key} != '{markers[key]}'" for key in keys)
        universal_versions = _get_resolved_versions(universal, target)
        specific_versions = _get_resolved_versions(specific, target)
        differing = {
            name: pin[0] for name, pin in specific_versions.items() if pin[0] and pin != universal_versions.get(name)
        }
        # Two lines with opposite markers make uv resolve this target separately from the rest.
        lines: list[str] = []
        for name, version in differing.items():
            lines += [f"{name}=={version} ; {target_marker}", f"{name} ; {inverse_marker}"]
        with self._ignore_conflict():
            scope = ["--universal", "--python-version", markers["python_version"], *target.python.uv_arguments]
            document = self._uv_resolver.compile_requirements(scope, self._pins, extra_lines=lines)
            wider = self._create_resolution(document, is_universal=False)
            return wider if _is_equivalent(wider, specific, target) else specific
        return specific

    def _resolve_target(self, target: BuildTarget, extra_lines: list[str]) -> Resolution:
        compile_target, resolution = self._resolve_with_fallback(target, extra_lines)
        constraints: list[str] = []
        tried: set[str] = set()
        # An older version may have the wheel that the newest lacks.
        while True:
            lines = map(CandidateSet.suggest_constraint, filter(None, self._list_candidate_sets(resolution, target)))
            if not (line := next((line for line in lines if line and line not in tried), None)):
                return resolution
            tried.add(line)
            with self._ignore_conflict():
                document = compile_target(self._pins, constraints=[*constraints, line])
                resolution = self._create_resolution(document, is_universal=False)
                constraints.append(line)

    def _compile_for_target(
        self, target: BuildTarget, scope: list[str], lines: list[str], pins: PinSet, constraints: Sequence[str] = ()
    ) -> pylock.Pylock:
        def run_resolver(log: list[str]) -> pylock.Pylock:
            env_vars = target.platform.uv_env_vars
            return self._uv_resolver.compile_requirements(
                scope, pins, extra_lines=lines, constraints=constraints, env_vars=env_vars, resolver_log=log
            )

        return self._legacy_resolver.resolve_target(run_resolver, target)

    def _resolve_with_fallback(
        self, target: BuildTarget, lines: list[str]
    ) -> tuple[partial[pylock.Pylock], Resolution]:
        """Resolve for ``target``. Return the call that succeeded, so that it can be repeated, and its result.

        The fallback is a universal resolution, which ignores wheel tags. It handles platforms that uv has no name for,
        and lets the error list a package's wheels when none is compatible.
        """
        python_arguments = ["--python-version", format_version(target.python.version), *target.python.uv_arguments]
        platform_arguments = target.platform.uv_arguments
        scopes = [[*python_arguments, "--universal"]]
        if platform_arguments is not None:
            scopes.insert(0, [*python_arguments, *platform_arguments])
        calls = [partial(self._compile_for_target, target, scope, lines) for scope in scopes]
        errors = []
        for call in calls:
            try:
                return call, self._create_resolution(call(self._pins), is_universal=False)
            except UvError as error:
                if error.is_network_error:
                    raise create_network_error(self._inputs.name, error) from None
                errors.append(error)
        pins = self._pins
        if (pins.constraints or pins.overrides) and not parse_required_python(errors[0]):
            with suppress(UvError):
                calls[0](PinSet())
                raise WheeljarError(f"{pins.origin} is out of date for {self._inputs.name}. {pins.hint}\n{errors[0]}")
        raise create_resolution_error(self._inputs.name, target, errors[0])

    def _list_candidate_sets(self, resolution: Resolution, target: BuildTarget) -> list[CandidateSet | None]:
        """Return each package's candidates, or None if ``target`` does not need it or it is not from an index."""
        packages = resolution.document.packages
        required = list_required_on_any_patch(resolution, target)
        required_ids = {id(package) for package in required if is_from_index(package)}
        if not required_ids:
            return [None] * len(packages)
        release_finder = self._get_release_finder()

        def get_candidate_set(package: pylock.Package) -> CandidateSet | None:
            if id(package) not in required_ids:
                return None
            key = target, package.name, package.version
            if key not in self._candidate_sets:
                self._candidate_sets[key] = CandidateSet(package, target, release_finder, self._inputs, self._pins)
            return self._candidate_sets[key]

        with ThreadPoolExecutor(MAX_CONCURRENT_PAGE_REQUESTS) as pool:
            return list(pool.map(get_candidate_set, packages))

    def _apply_candidate_files(self, resolution: Resolution, target: BuildTarget) -> Resolution:
        """Replace each package's files with those that an installer on the target would consider."""
        candidate_sets = self._list_candidate_sets(resolution, target)
        packages = [
            replace(candidates.filtered_package, marker=package.marker) if candidates else package
            for package, candidates in zip(resolution.document.packages, candidate_sets, strict=True)
        ]
        return replace(resolution, document=replace(resolution.document, packages=packages))


def _is_equivalent(other: Resolution, specific: Resolution, target: BuildTarget) -> bool:
    if not supports_environment(other, target.platform, target.python.version) or specific.is_universal:
        return False
    return _get_resolved_versions(specific, target) == _get_resolved_versions(other, target)


def _get_resolved_versions(resolution: Resolution, target: BuildTarget) -> dict[str, Any]:
    packages = list_required_packages(resolution, target.platform, target.python.version)
    return {package.name: (package.version, get_package_origin(package)) for package in packages}
