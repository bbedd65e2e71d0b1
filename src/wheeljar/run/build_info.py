"""Reads an archive's build information, or computes it for a project."""

from pathlib import Path

from wheeljar.boot.archive import properties
from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.progress import Progress
from wheeljar.project.model import ProjectKind, load_project
from wheeljar.project.options import BuildOptions
from wheeljar.run.command_factory import is_archive
lazy from wheeljar.cache.build_cache import open_build_cache
lazy from wheeljar.indexes.uv_runner import UvRunner
lazy from wheeljar.pack.provenance import format_build_info
lazy from wheeljar.wheels.backend import WheelBuilder
lazy from wheeljar.wheels.collector import find_targets
lazy from wheeljar.wheels.writer import build_synthetic_wheel


def read_build_info(path: Path, progress: Progress) -> bytes:
    if not is_archive(path):
        return _compute_from_source(path, progress)
    with Archive.open(path) as archive:
        return archive.read(properties.ENTRY)


def _compute_from_source(path: Path, progress: Progress) -> bytes:
    """Build the application's wheel, since the backend may compute the version."""
    project = load_project(path, BuildOptions())
    with open_build_cache() as cache:
        if project.kind is ProjectKind.REQUIREMENT:
            raise WheeljarError(
                f"only a build can tell the version of the package in {path}. Build it, and give the archive's path."
            )
        if project.kind is ProjectKind.PACKAGE:
            python = find_targets(project, progress)[0].python
            progress.step(f"Building {project.name}")
            builder = WheelBuilder(cache, project, UvRunner(project.inputs, cache))
            wheel = builder.build_directory(project.root, project.name, python)
        else:
            wheel = build_synthetic_wheel(project, {}, set(), cache)
    return format_build_info(project, wheel.name, str(wheel.version), progress)
