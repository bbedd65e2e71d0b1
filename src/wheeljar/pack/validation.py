"""Checks an archive plan before anything is written."""

import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import layout
from wheeljar.boot.venv.scripts import is_dotted_name
from wheeljar.cache.build_cache import WheelFile
from wheeljar.compile.compiler import CompiledWheel
from wheeljar.pack import merged_index
from wheeljar.pack.import_check import check_imports
from wheeljar.pack.merged_index import ArchivedWheel
from wheeljar.pack.plan import ArchivePlan
from wheeljar.pack.settings_checks import warn_of_missing_paths
from wheeljar.progress import Progress
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.model import Project, ProjectKind
from wheeljar.project.options import BuildOptions, suggest_alternatives
from wheeljar.project.wheel_metadata import get_header_values, read_metadata
from wheeljar.targets.platforms import Platform
lazy from wheeljar.compile.scanner import has_bare_linux_tag


def validate_plan(plan: ArchivePlan, progress: Progress) -> None:
    """Raise ``WheeljarError`` if the archive cannot run, and warn through ``progress`` if it may not."""
    project, application = plan.project, plan.wheels[0]
    _check_names(project.options, plan.wheels)
    for wheel_set, wheels in plan.indexes.values():
        for wheel in wheels:
            _check_libc(wheel.compiled, wheel_set.target.platform)
    if project.kind is ProjectKind.REQUIREMENT:  # The user cannot fix errors in this code.
        _warn_of_unknown_extras(project, application.compiled.wheel, progress)
    else:
        for _, wheels in plan.indexes.values():
            _check_syntax(wheels[0], project.options.main)
    start_class = plan.start_class  # After the syntax check, since a syntax error also makes this fail.
    _warn_of_conflicts(plan, progress)
    warn_of_missing_paths(project, application, progress)
    check_imports(project, start_class, plan.indexes.values(), progress)


def _warn_of_unknown_extras(project: Project, application: WheelFile, progress: Progress) -> None:
    """Warn of extras that the application does not have, since the resolver ignores them."""
    if requested := Requirement(project.inputs.declared.lines[0]).extras:
        with zipfile.ZipFile(application.path) as wheel:
            known = set(map(canonicalize_name, get_header_values(read_metadata(wheel), "Provides-Extra")))
        for name in sorted(set(map(canonicalize_name, requested)) - known):
            progress.warn(
                f"{application.name} {application.version} has no extra {name!r}. {suggest_alternatives(name, known)}"
            )


def _check_libc(compiled: CompiledWheel, platform: Platform) -> None:
    """Reject a glibc wheel for musl, by its symbol versions: a ``linux_*`` tag does not name a C library."""
    glibc_versions = set(compiled.segment.glibc_versions) - {"2.0"}  # musl's libgcc also has GLIBC_2.0.
    if platform.libc == "musl" and has_bare_linux_tag(compiled.wheel) and glibc_versions:
        raise WheeljarError(
            f"{compiled.wheel.path.name} is linked against glibc, so it does not run on {platform}. "
            "Require a wheel that was built with musl, or choose another --platform."
        )


def _check_names(options: BuildOptions, wheels: list[ArchivedWheel]) -> None:
    packed = {wheel.name for wheel in wheels}
    for option, names in (("unpack", set(options.unpack) - {"*"}), ("provided", set(options.provided))):
        if name := min(set(map(canonicalize_name, names)) - packed, default=None):
            raise WheeljarError(
                f"{option} names {name!r}, which is not in the archive. {suggest_alternatives(name, packed)}"
            )


def _check_syntax(application: ArchivedWheel, main: str | None) -> None:
    is_app_directory = application.layout is ApplicationLayout.APP_DIRECTORY
    for path, error in application.segment.syntax_errors.items():
        path = path.removeprefix(layout.APP + "/") if is_app_directory else path
        # A file that cannot be imported may be a template.
        is_module = is_dotted_name(path.removesuffix(".py").replace("/", "."))
        if is_module or (is_app_directory and ("/" not in path or path == main)):
            raise WheeljarError(
                f"syntax error in {path}, {error} (Python {format_version(application.python.minor_version)}). "
                "Correct it and build again."
            )


def _warn_of_conflicts(plan: ArchivePlan, progress: Progress) -> None:
    paths: dict[tuple[str, str], dict[str, None]] = {}
    for _, wheels in plan.indexes.values():
        for path, winner, loser in merged_index.find_conflicts(wheels):
            paths.setdefault((winner, loser), {})[path] = None
    for (winner, loser), (first, *more) in paths.items():
        summary = f"{first} and {len(more)} more files" if more else first
        progress.warn(f"{winner} and {loser} both have {summary}, with different bytes. Those of {winner} are used.")
