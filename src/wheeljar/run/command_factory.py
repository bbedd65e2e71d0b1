"""Creates the command that starts a source or an archive."""

import os
import sys
import zipfile
from pathlib import Path

from wheeljar.boot.archive import manifest
from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.archive.targets import Host, Target, format_version, read_targets
from wheeljar.boot.startup import standalone
from wheeljar.boot.startup.interpreter import select_target
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.progress import Progress, SilentProgress
from wheeljar.project.model import Project, ProjectKind, load_project
from wheeljar.project.options import BuildOptions
from wheeljar.run.command import LaunchCommand
lazy from wheeljar.run.source_command import create_project_command
lazy from wheeljar.targets.interpreters import find_pythons


def is_archive(path: Path) -> bool:
    """Return whether ``path`` is an archive file, under any name, or an unzipped or extracted archive."""
    if path.is_dir():
        return (path / "__main__.py").is_file() and (path / manifest.ENTRY).is_file()
    return path.is_file() and (path.suffix.lower() == ".pyz" or zipfile.is_zipfile(path))


def create_launch_command(
    path: Path | None, options: BuildOptions, arguments: list[str], progress: Progress
) -> LaunchCommand:
    if not options.package and is_archive(path or Path()):
        return _create_archive_command(path or Path(), options, arguments)
    return create_project_command(load_project(path, options), arguments, progress)


def _create_archive_command(path: Path, options: BuildOptions, arguments: list[str]) -> LaunchCommand:
    if options.requirements or options.extras or options.groups or options.exclude or options.exclude_with_deps:
        raise WheeljarError(f"{path} is already built, so its wheels are fixed. Remove the options that choose wheels.")
    with Archive.open(path) as archive:
        if "__main__.py" not in archive:
            raise WheeljarError(f"{path} has no __main__.py to run. Make an archive of it with `wheeljar repackage`.")
        targets = read_targets(archive.manifest, str(path)) if manifest.ENTRY in archive else []
        has_shell_stub = bool(targets) and standalone.has_shell_stub(archive)
    if has_shell_stub and (options.python or options.python_args):
        raise WheeljarError(f"{path} starts its own Python. Leave out --python and --python-args.")
    if has_shell_stub:
        python = standalone.SHELL
    elif options.python:
        python = _find_first_python(path, options.python) or ""
        if not python:
            raise WheeljarError(f"found no Python {' or '.join(options.python)}. Install one, or leave out --python.")
    else:
        python = _select_python(path, targets)
    overrides = {"WHEELJAR_MAIN": options.main} if options.main else {}
    return LaunchCommand(
        [python, *options.python_args, str(path.absolute()), *arguments], {**options.env, **os.environ, **overrides}
    )


def _select_python(archive_path: Path, targets: list[Target]) -> str:
    """Prefer the Python that the archive was built for, since wheeljar's own is unrelated to it."""
    versions = [
        version for target in targets if target.supports_system(Host()) for version in target.list_minor_versions()
    ]
    if versions[:1] == [format_version(sys.version_info[:2])] and select_target(targets):
        return sys.executable
    return _find_first_python(archive_path, tuple(versions)) or sys.executable  # The launcher reports a mismatch.


def _find_first_python(archive: Path, requests: tuple[str, ...]) -> str | None:
    for request in requests:
        project = Project(ProjectKind.DIRECTORY, Path.cwd(), archive.name, BuildOptions(python=(request,)))
        (python,) = find_pythons(project, SilentProgress())
        if python.executable:
            return str(python.executable)
    return None
