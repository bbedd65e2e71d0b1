"""Resolves the name of an application that is specified as a path or a URL."""

from dataclasses import replace

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.progress import Progress
from wheeljar.project.installers.settings import ALL_PACKAGES
from wheeljar.project.model import Project
from wheeljar.project.pyproject import PyProject
from wheeljar.project.toml import ConfigTable
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.resolve.resolver import resolve_requirements
from wheeljar.targets.platforms import BuildTarget


def resolve_project_name(project: Project, target: BuildTarget, cache: BuildCache, progress: Progress) -> Project:
    """Fill in the project's name if it is missing, by resolving the application without its dependencies."""
    if project.name or not project.pyproject:
        return project
    document, line = project.pyproject.document, project.pyproject.dependencies[0]
    display_name = strip_credentials(line)
    progress.step(f"Reading {display_name}")
    isolated = replace(
        project,
        name=display_name,
        options=replace(project.options, requirements=()),
        pyproject=PyProject(ConfigTable({**document.values, "dependencies": [line]}, document.file)),
    )
    inputs = isolated.inputs
    inputs.settings.metadata_overrides.add(ALL_PACKAGES)
    resolution = resolve_requirements(inputs, {target: set()}, UvRunner(inputs, cache), cache, progress)[target]
    if len(resolution.document.packages) != 1:
        raise WheeljarError(f"cannot tell which package {display_name} is. Write it as NAME @ URL.")
    return project.copy_with_name(resolution.document.packages[0].name)
