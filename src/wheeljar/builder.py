"""``wheeljar.build``: turns a source into an archive. ``build_project`` lists the steps."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.archive.targets import describe_targets, read_targets
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import bundled_python
from wheeljar.cache.build_cache import hash_file, open_build_cache
from wheeljar.compile.compiler import WheelCompiler
from wheeljar.files.report import FileReport
from wheeljar.pack.entries import assemble_entries
from wheeljar.pack.launcher import create_launcher_entries
from wheeljar.pack.plan import (
    ArchivePlan,
    InterpreterProvider,
    compile_wheels,
    create_build_info,
    plan_archive,
    schedule_compilation,
)
from wheeljar.pack.provenance import read_source_date
from wheeljar.pack.settings_checks import check_python_settings
from wheeljar.pack.validation import validate_plan
from wheeljar.pack.writer import ArchivePrefix, write_archive
from wheeljar.progress import Progress, RecordingProgress
from wheeljar.project.model import Project, load_project
from wheeljar.project.options import parse_options
from wheeljar.project.outputs import is_zipapp
from wheeljar.resolve.project_name import resolve_project_name
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.wheels.collector import MAX_CONCURRENT_DOWNLOADS, WheelCollector, find_targets
lazy from wheeljar.pack import post_build_checks
lazy from wheeljar.standalone.bundler import PythonBundler

_MAX_CONCURRENT_SCANS = 3


@dataclass(frozen=True)
class BuildResult:
    """Describes the archive that a build wrote."""

    path: Path
    #: In bytes.
    size: int
    #: The file names of the packed wheels, the application's first.
    wheels: tuple[str, ...]
    #: Descriptions of the Pythons and platforms that it runs on.
    targets: tuple[str, ...]
    #: The archive's digest, in hexadecimal.
    sha256: str = ""
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_archive(cls, path: Path, warnings: Sequence[str] = ()) -> BuildResult:
        """Describe the existing archive at ``path``."""
        with Archive.open(path) as archive:
            entries = [
                name
                for name in archive.entries()
                if name.endswith(".whl") and not name.startswith(bundled_python.ENTRY_PREFIX)
            ]
            wheels = dict.fromkeys(name.rpartition("/")[2] for name in entries)
            targets = describe_targets(read_targets(archive.manifest, archive.location))
        return cls(path, path.stat().st_size, tuple(wheels), tuple(targets), hash_file(path), tuple(warnings))

    def to_json(self) -> dict[str, object]:
        """Return the object that ``--json`` prints. Its keys are a public format."""
        return {
            "path": str(self.path),
            "size": self.size,
            "wheels": self.wheels,
            "targets": self.targets,
            "sha256": self.sha256,
            "warnings": self.warnings,
        }


def build(
    source: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    package: Sequence[str] = (),
    main: str | None = None,
    args: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    python_args: Sequence[str] = (),
    shebang: str | None = None,
    standalone: bool | None = None,
    python: Sequence[str] = (),
    platform: Sequence[str] = (),
    requirements: Sequence[str | os.PathLike[str]] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    unpack: Sequence[str] = (),
    provided: Sequence[str] = (),
    exclude: Sequence[str] = (),
    exclude_with_deps: Sequence[str] = (),
    include: Sequence[str] = (),
    omit: Sequence[str] = (),
    build_info: Mapping[str, str] | None = None,
    image: Mapping[str, object] | None = None,
    bytecode: bool | None = None,
    smoke: Sequence[str] | bool | None = None,
    smoke_timeout: float | None = None,
    max_size: int | str | None = None,
    progress: Progress | None = None,
) -> BuildResult:
    """Pack a project directory, a plain directory, a script or a ``package`` into one executable archive.

    The default source is the working directory. Each option is the ``[tool.wheeljar]`` key of the same name, and
    overrides it. Raises :class:`WheeljarError` on bad input, and leaves any earlier output as it was.
    """
    options = {name: value for name, value in locals().items() if name not in ("source", "progress")}
    project = load_project(None if source is None else Path(source), parse_options(**options))
    return build_project(project, progress or Progress())


def build_project(project: Project, listener: Progress) -> BuildResult:
    """Build the archive of ``project``, and report progress to ``listener``."""
    progress, options, source_date = RecordingProgress(listener), project.options, read_source_date()
    with (
        open_build_cache() as cache,
        _open_thread_pool(os.cpu_count() or 1) as compile_pool,
        _open_thread_pool(_MAX_CONCURRENT_SCANS) as scan_pool,
        _open_thread_pool(MAX_CONCURRENT_DOWNLOADS) as download_pool,
    ):
        # Choose the targets, each one Python on one platform. A standalone archive bundles its only Python.
        create_compiler = partial(WheelCompiler, cache, scan_pool, compile_pool, progress)
        bundler = None
        if options.standalone:
            bundler = PythonBundler(project, cache, download_pool, create_compiler(), progress)
        targets = [bundler.target] if bundler else find_targets(project, progress)
        pythons = list(dict.fromkeys(target.python for target in targets))
        for python in pythons:
            check_python_settings(options, python)
        project = resolve_project_name(project, targets[0], cache, progress)
        _check_output_path(project)

        # Resolve, download and build each target's wheels. Each is compiled to bytecode as soon as it is available.
        # The launcher, which is the code that starts the archive, is compiled concurrently.
        launcher_future = download_pool.submit(create_launcher_entries, pythons, cache)
        compiler = create_compiler(bytecode=options.bytecode is not False)
        collector = WheelCollector(project, targets, cache, download_pool, progress)
        schedule_compilation(project, collector.pending_wheels, compiler)
        wheel_sets, report = collector.collect_wheels()
        report.check_private_keys()

        # Wait for the bytecode, then compute and validate the archive's entries and manifest.
        with report.add_omissions_to_errors():
            build_info = create_build_info(project, wheel_sets[0].wheels[0])  # The application's wheel is first.
            compiled_sets = compile_wheels(project, wheel_sets, build_info, compiler)
            plan = plan_archive(project, compiled_sets, build_info, bundler or InterpreterProvider())
            validate_plan(plan, progress)

        # Write the executable prefix and the zip to a temporary file, check it, and atomically replace the output.
        prefix = bundler.create_prefix(plan) if bundler else ArchivePrefix.from_shebang(options.shebang)
        check_archive = _create_archive_check(plan, pythons, report, progress)
        progress.step(f"Writing {project.output.name}")
        entries = assemble_entries(plan, launcher_future.result())
        write_archive(project.output, entries, source_date, prefix, check_archive)
    report.print_summary(progress)
    return BuildResult.from_archive(project.output, progress.warnings)


def _create_archive_check(
    plan: ArchivePlan, pythons: list[PythonInterpreter], report: FileReport, progress: Progress
) -> Callable[[Path], None]:
    """Return a function that applies ``max-size`` and ``smoke`` to an archive before it replaces the output."""
    options = plan.project.options
    is_smoke_enabled = options.smoke and options.smoke.is_enabled
    smoke_pythons = post_build_checks.select_smoke_pythons(plan.targets, pythons) if is_smoke_enabled else []

    def check_archive(archive: Path) -> None:
        if options.max_size:
            post_build_checks.check_size(archive, options.max_size)
        for python in smoke_pythons:
            with report.add_omissions_to_errors():
                post_build_checks.run_smoke_test(archive, plan.project.output.name, python, options, progress)

    return check_archive


def _check_output_path(project: Project) -> None:
    inputs = [project.path, project.root / "pyproject.toml", *project.inputs.requirements.files]
    output = project.output
    if not output.is_file():
        return
    if output.resolve() in (path.resolve() for path in inputs):
        raise WheeljarError(f"the output {output} is one of the build's own inputs. Give -o another name.")
    if _is_in_source(output, project) and not is_zipapp(output):  # A zipapp can be built again.
        raise WheeljarError(
            f"the output {output} is among the build's own inputs, and is not an archive. "
            "Give -o another name, or remove that file first."
        )


def _is_in_source(file: Path, project: Project) -> bool:
    if project.path.is_file() and not file.stat().st_size and file.suffix != ".py":
        return False  # mktemp may have created it, in the same temporary directory as the script.
    # With symlinks, the lexical path and the resolved path may differ in whether they are inside the source.
    return any(path.resolve().is_relative_to(project.root) for path in (file, *Path(os.path.abspath(file)).parents))


@contextmanager
def _open_thread_pool(max_workers: int) -> Iterator[Executor]:
    """Yield a pool that cancels its queued work when the build fails or is interrupted."""
    pool = ThreadPoolExecutor(max_workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
