"""``wheeljar repackage``: an archive from a wheel that is already built, or from a plain zipapp."""

import dataclasses
import shutil
import tempfile
from pathlib import Path

from wheeljar.builder import BuildResult, build_project
from wheeljar.pack.writer import open_atomic_output
from wheeljar.progress import Progress
from wheeljar.project.model import ProjectKind
from wheeljar.project.options import BuildOptions
from wheeljar.project.prebuilt import is_wheeljar_archive, load_prebuilt


def repackage_file(source: Path, options: BuildOptions, progress: Progress) -> BuildResult | None:
    """Build an archive from ``source``, in place for a zipapp with no output. Return None if it is already one."""
    source = source.absolute()
    is_in_place = bool(options.output and options.output.resolve() == source.resolve())
    if is_wheeljar_archive(source):
        if options.output and not is_in_place:
            _copy_atomically(source, options.output, executable=True)
        return None
    project = load_prebuilt(source, options)
    if not is_in_place and (options.output or project.kind is ProjectKind.WHEEL):
        return build_project(project, progress)
    with tempfile.TemporaryDirectory() as directory:
        temp_options = dataclasses.replace(project.options, output=Path(directory, source.name))
        result = build_project(dataclasses.replace(project, options=temp_options), progress)
        backup = source.with_name(f"{source.name}.original")
        _copy_atomically(source, backup, executable=False)
        shutil.copymode(source, backup)
        _copy_atomically(result.path, source, executable=True)
    return dataclasses.replace(result, path=source)


def _copy_atomically(source: Path, destination: Path, *, executable: bool) -> None:
    with source.open("rb") as reader, open_atomic_output(destination, executable=executable) as writer:
        shutil.copyfileobj(reader, writer)
