"""Collects every wheel that each target needs, including the application's."""

import shutil
import zipfile
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging import pylock
from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, WheelFile
from wheeljar.files.report import FileReport
from wheeljar.files.syntax import resolve_imports, scan_imports
from wheeljar.indexes.downloads import Downloader
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.progress import Progress
from wheeljar.project.inputs import PylockFile
from wheeljar.project.model import Project, ProjectKind
from wheeljar.project.options import suggest_alternatives
from wheeljar.project.requirements import parse_requirement_names, parse_valid_requirements
from wheeljar.resolve.resolution import Resolution
from wheeljar.resolve.resolver import resolve_requirements, uses_uv_compile
from wheeljar.resolve.selection import SelectedArtifact, select_artifacts
from wheeljar.targets.interpreters import PythonInterpreter, find_pythons
from wheeljar.targets.platforms import BuildTarget, Platform
from wheeljar.wheels.backend import WheelBuilder
from wheeljar.wheels.compatibility import WheelSet
from wheeljar.wheels.dependency_check import UnmetRequirement, find_unmet_requirements, read_requires_dist
from wheeljar.wheels.origins import find_private_origins
from wheeljar.wheels.provider import WheelProvider, check_compatible, is_prebuilt
from wheeljar.wheels.writer import build_synthetic_wheel
lazy from wheeljar.files.selection import FileSelection, select_files
lazy from wheeljar.wheels.exclusion import Exclusion, compute_exclusion
lazy from wheeljar.wheels.filters import filter_prebuilt_wheel

MAX_CONCURRENT_DOWNLOADS = 8


def find_targets(project: Project, progress: Progress) -> list[BuildTarget]:
    platforms = dict.fromkeys(map(Platform.from_name, project.options.platform)) or [Platform.detect_host()]
    return [BuildTarget(python, platform) for python in find_pythons(project, progress) for platform in platforms]


def _format_unmet_message(unmet: UnmetRequirement, target: BuildTarget, project: Project) -> str:
    lock, name = project.inputs.lock, unmet.requirement.name
    origin = lock.file.name if lock else "the resolution"
    problem = f"has {name} {unmet.packed_wheel.version}" if unmet.packed_wheel else "leaves it out"
    action = "Add it to the requirements and lock again" if lock else "Add it to the requirements"
    hint = f"{action}, or use --exclude {name} if it is not needed."
    return f"{unmet.required_by} requires {unmet.line} on {target}, but {origin} {problem}. {hint}"


def _find_application_wheel(
    project: Project, target: BuildTarget, artifacts: list[SelectedArtifact], wheels: list[Future[WheelFile]]
) -> Future[WheelFile]:
    """Find the application's wheel among the requirements, for ``--package``."""
    for artifact, wheel in zip(artifacts, wheels, strict=True):
        if artifact.package.name == project.name:
            return wheel
    raise WheeljarError(
        f"{project.name} is the application, but is left out for {target}. Remove what excludes it, or its marker."
    )


class PendingWheel(NamedTuple):
    """A wheel whose download or build has been submitted."""

    future: Future[WheelFile]
    python: PythonInterpreter
    is_application: bool


class WheelCollector:
    """Resolves, downloads and builds the wheels for ``targets`` concurrently."""

    def __init__(
        self, project: Project, targets: list[BuildTarget], cache: BuildCache, pool: Executor, progress: Progress
    ) -> None:
        self._project = project
        self._cache = cache
        self._pool = pool
        self._progress = progress
        self._uv = UvRunner(project.inputs, cache)
        self._builder = WheelBuilder(cache, project, self._uv)
        self._provider = WheelProvider(Downloader(cache, self._uv.connection), self._builder, pool, progress)
        excluded = [*project.options.exclude, *project.options.exclude_with_deps]
        self._excluded: set[str] = set(map(canonicalize_name, excluded))
        self._exclusions: dict[BuildTarget, Exclusion] = {}
        self._reports: dict[WheelFile, FileReport] = {}
        self._wheel_sets: list[WheelSet] = []
        #: Iterating does the work, and yields each wheel as it is submitted, so that a caller can process it early.
        self.pending_wheels = self._submit_wheels(targets)

    def collect_wheels(self) -> tuple[list[WheelSet], FileReport]:
        """Return each target's wheels, and the report on the application's files and local dependencies' secrets."""
        for _ in self.pending_wheels:
            pass
        application, *others = self._wheel_sets[0].wheels
        reports = {**self._builder.reports, **self._reports}
        for wheel in filter(reports.__contains__, others):
            reports[application].merge_secrets(reports[wheel], f"{wheel.name}:")
        return self._wheel_sets, reports[application]

    def _submit_wheels(self, targets: list[BuildTarget]) -> Iterator[PendingWheel]:
        """Yield each wheel as it is submitted. Resolve again if a wheel has a requirement that the resolver missed."""
        project = self._project
        added: dict[BuildTarget, set[str]] = {target: set() for target in targets}
        while True:
            wheel_sets = yield from self._resolve_and_submit(added)
            unmet_pairs = [
                (unmet, wheel_set.target)
                for wheel_set in wheel_sets
                for unmet in find_unmet_requirements(project, wheel_set, self._cache)
            ]
            on_index = [(unmet.line, target) for unmet, target in unmet_pairs if unmet.is_on_index]
            new = [(line, target) for line, target in on_index if line not in added[target]]
            if not new or not uses_uv_compile(project.inputs):
                break
            for line, target in new:
                added[target].add(line)
        for unmet, target in unmet_pairs:
            message = _format_unmet_message(unmet, target, project)
            # A pylock.toml records neither overrides nor exclusions.
            if not isinstance(project.inputs.lock, PylockFile):
                raise WheeljarError(message)
            self._progress.warn(message)
        self._check_excluded(wheel_sets)
        self._note_exclusions()
        self._warn_of_pixi_dependencies(wheel_sets)
        self._wheel_sets = wheel_sets

    def _resolve_and_submit(self, added: dict[BuildTarget, set[str]]) -> Generator[PendingWheel, None, list[WheelSet]]:
        project, targets = self._project, list(added)
        applications = self._submit_application(targets)
        if project.kind is ProjectKind.PACKAGE:  # After an edit, its wheel is the only one with no cached bytecode.
            yield from (PendingWheel(applications[target], target.python, is_application=True) for target in targets)
        with self._progress.track_task("Resolving"):
            resolutions = resolve_requirements(project.inputs, added, self._uv, self._cache, self._progress)
        locked = {package.name for resolution in resolutions.values() for package in resolution.document.packages}
        application_names = {canonicalize_name(project.name)} if applications else set()
        excluded, artifacts, pending = {}, {}, {}
        for target in targets:
            excluded[target] = self._list_excluded(resolutions[target], target, applications.get(target))
        for target, resolution in resolutions.items():
            artifacts[target] = select_artifacts(resolution, target, excluded[target] | application_names)
        submit = self._provider.submit_artifact
        for target in targets:
            pending[target] = [submit(artifact, resolutions[target], target) for artifact in artifacts[target]]
        for target in targets:
            for artifact, future in zip(artifacts[target], pending[target], strict=True):
                is_application = project.kind is ProjectKind.REQUIREMENT and artifact.package.name == project.name
                yield PendingWheel(future, target.python, is_application)
        if project.kind is ProjectKind.REQUIREMENT:
            for target in targets:
                applications[target] = _find_application_wheel(project, target, artifacts[target], pending[target])
        elif not applications:
            applications = dict.fromkeys(targets, self._pool.submit(self._synthesize_application, set(locked)))
        wheel_sets = []
        for target in targets:
            application = self._finish_application(applications[target].result(), target)
            wheels = [future.result() for future in pending[target]]
            for artifact, wheel in zip(artifacts[target], wheels, strict=True):
                check_compatible(wheel, artifact.package, target, is_built_here=not is_prebuilt(artifact))
            # A dependency may itself depend on the application.
            wheels = [wheel for wheel in wheels if wheel.name != application.name]
            wheel_sets.append(
                WheelSet(
                    target,
                    resolutions[target],
                    [application, *wheels],
                    omitted=frozenset({*excluded[target], *application_names, application.name}),
                    excluded=frozenset(excluded[target]),
                    fetch_excluded=partial(self._fetch_excluded, resolutions[target], target, excluded[target]),
                    origins=find_private_origins(project, artifacts[target], self._uv),
                )
            )
        return wheel_sets

    def _finish_application(self, wheel: WheelFile, target: BuildTarget) -> WheelFile:
        kind = self._project.kind
        if kind is not ProjectKind.REQUIREMENT:  # That kind is checked with the other resolved wheels.
            package = pylock.Package(name=wheel.name, version=wheel.version)
            check_compatible(wheel, package, target, is_built_here=kind is not ProjectKind.WHEEL)
        if kind in (ProjectKind.WHEEL, ProjectKind.REQUIREMENT):
            built = self._builder.reports.get(wheel)
            wheel, report = filter_prebuilt_wheel(wheel, self._project, self._cache)
            self._reports[wheel] = report.merge_earlier_report(built) if built else report
        return wheel

    def _list_excluded(
        self, resolution: Resolution, target: BuildTarget, application: Future[WheelFile] | None
    ) -> set[str]:
        """Return the packages that the host provides. Only a wheel's metadata reliably lists its dependencies."""
        project = self._project
        roots: set[str] = set(map(canonicalize_name, project.options.exclude_with_deps))
        if not roots:
            return self._excluded
        application_name: str = canonicalize_name(project.name) if application else ""
        artifacts = select_artifacts(resolution, target, (self._excluded - roots) | {application_name})
        submit = self._provider.submit_artifact
        futures = {str(artifact.package.name): submit(artifact, resolution, target) for artifact in artifacts}
        futures |= {application_name: application} if application else {}
        lines = {name: read_requires_dist(future.result(), self._cache) for name, future in futures.items()}
        direct = project.inputs.list_direct_requirements()
        extras = [
            (str(canonicalize_name(requirement.name)), extra)
            for requirement in parse_valid_requirements(project.inputs.declared.named_lines)
            for extra in requirement.extras
        ]
        extras += [(application_name, extra) for extra in project.options.extras]
        self._exclusions[target] = compute_exclusion(roots, direct | {application_name}, lines, extras, target)
        return self._excluded | self._exclusions[target].dropped

    def _note_exclusions(self) -> None:
        roots = ", ".join(self._project.options.exclude_with_deps)
        if dropped := sorted({name for exclusion in self._exclusions.values() for name in exclusion.dropped}):
            self._progress.note(f"Excluded the dependencies of {roots}: {', '.join(dropped)}")
        if shared := sorted({name for exclusion in self._exclusions.values() for name in exclusion.shared}):
            self._progress.note(f"Packed these dependencies of {roots}, which are also required: {', '.join(shared)}")

    def _warn_of_pixi_dependencies(self, wheel_sets: list[WheelSet]) -> None:
        """Warn of missing PyPI dependencies. Conda packages have other names, and many are not Python packages."""
        pixi = self._project.inputs.pixi
        present = {name for wheel_set in wheel_sets for name in wheel_set.omitted}
        present |= {wheel.name for wheel_set in wheel_sets for wheel in wheel_set.wheels}
        if missing := sorted(pixi.pypi - present):
            self._progress.warn(
                f"the archive lacks {', '.join(missing)}, which only {pixi.location} requires. "
                "If the program needs them, add them to its other requirements."
            )

    def _check_excluded(self, wheel_sets: list[WheelSet]) -> None:
        documents = (wheel_set.resolution.document for wheel_set in wheel_sets)
        known: set[str] = {package.name for document in documents for package in document.packages}
        if self._excluded - known:
            wheels = (wheel for wheel_set in wheel_sets for wheel in wheel_set.wheels)
            lines = (line for wheel in wheels for line in read_requires_dist(wheel, self._cache))
            known |= parse_requirement_names(lines)
        if self._excluded - known:  # A package that the host provides may be imported without being required.
            known |= self._excluded & _find_imported_names(wheel_sets[0].wheels[0])
        if name := min(self._excluded - known, default=None):
            hint = suggest_alternatives(name, known)
            raise WheeljarError(f"exclude names {name!r}, which {self._project.name} does not require. {hint}")

    def _fetch_excluded(
        self, resolution: Resolution, target: BuildTarget, excluded: set[str]
    ) -> list[WheelFile | None]:
        """Download the excluded packages' wheels. Nothing is built, so a package without a wheel gives None."""
        others = {package.name for package in resolution.document.packages} - excluded
        try:
            artifacts = filter(is_prebuilt, select_artifacts(resolution, target, set(others)))
            futures = [self._provider.submit_artifact(artifact, resolution, target) for artifact in artifacts]
            return [future.result() for future in futures] + [None] * (len(excluded) - len(futures))
        except WheeljarError:  # These wheels serve only to check imports, so the build does not depend on them.
            return [None]

    def _submit_application(self, targets: list[BuildTarget]) -> dict[BuildTarget, Future[WheelFile]]:
        project = self._project
        if project.kind is ProjectKind.WHEEL:
            return dict.fromkeys(targets, self._provider.submit_once(project.path, self._copy_application_wheel))
        if project.kind is not ProjectKind.PACKAGE:
            return {}
        return {
            target: self._provider.submit_once((project.root, target.python), self._build_application, target.python)
            for target in targets
        }

    def _build_application(self, python: PythonInterpreter) -> WheelFile:
        return self._provider.build_directory(self._project.root, self._project.name, python)

    def _copy_application_wheel(self) -> WheelFile:
        copy = shutil.copy(self._project.path, self._cache.make_temp_directory())
        return self._cache.add_wheel(Path(copy), is_snapshot=True)

    def _synthesize_application(self, reserved_names: set[str]) -> WheelFile:
        selection = select_files(self._project.inputs, self._project.output, self._cache.make_temp_directory())
        wheel = self._synthesize_wheel(selection, reserved_names)
        self._reports[wheel] = selection.file_filter.report
        return wheel

    def _synthesize_wheel(self, selection: FileSelection, reserved_names: set[str]) -> WheelFile:
        replacements = selection.file_filter.create_replacements(self._cache.make_temp_directory())
        files, private_files = selection.files, selection.file_filter.report.select_owner_only_files(selection.files)
        return build_synthetic_wheel(
            self._project, files, reserved_names, self._cache, selection.empty_directories, replacements, private_files
        )


def _find_imported_names(wheel: WheelFile) -> set[str]:
    with zipfile.ZipFile(wheel.path) as archive:
        sources = (archive.read(name).decode(errors="replace") for name in archive.namelist() if name.endswith(".py"))
        imports = (pair for source in sources for pair in resolve_imports(scan_imports(source)))
        return {canonicalize_name(name.partition(".")[0]) for pair in imports for name in pair if name}
