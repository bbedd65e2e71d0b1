"""Selects the files of a plain directory, a script or a zipapp, which have no build backend to do it."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wheeljar.files.filter import FileFilter
from wheeljar.files.git import collect_parent_directories
from wheeljar.files.gitignore import GitignoreMatcher
from wheeljar.files.patterns import PatternRules
from wheeljar.files.walker import SourceWalker
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.kinds import ProjectKind
lazy from wheeljar.files.script_imports import add_script
lazy from wheeljar.project.prebuilt import unzip_zipapp


@dataclass(frozen=True)
class FileSelection:
    #: Keyed by path relative to the application directory.
    files: dict[str, Path]
    empty_directories: set[str]
    file_filter: FileFilter


def select_files(inputs: ProjectInputs, output: Path, scratch_directory: Path) -> FileSelection:
    rules = PatternRules(inputs.options.include, inputs.options.omit)
    if inputs.kind is ProjectKind.DIRECTORY and inputs.path.is_file():
        file_filter = FileFilter(rules)
        files, directories = _select_zipapp_files(inputs.path, file_filter, scratch_directory)
    else:
        file_filter = FileFilter(rules, inputs.requirements.files)
        with open_walker(inputs, inputs.root, output, file_filter) as walker:
            if inputs.kind is ProjectKind.SCRIPT:
                add_script(walker, inputs.path)
            else:
                walker.add_all_files()
        files, directories = walker.files, walker.empty_directories
    file_filter.finalize_report(len(files), get_omit_overrides(inputs))
    return FileSelection(files, directories - collect_parent_directories({*files, *directories}), file_filter)


def get_omit_overrides(inputs: ProjectInputs) -> set[str]:
    """Return the ``omit`` patterns of this build only. Those saved in the project need not match every time."""
    saved = inputs.pyproject.get_tool_table("wheeljar").values.get("omit")
    return set(inputs.options.omit) - set(saved if isinstance(saved, list) else [saved])


@contextmanager
def open_walker(
    inputs: ProjectInputs, directory: Path, output: Path, file_filter: FileFilter
) -> Iterator[SourceWalker]:
    with ExitStack() as resources:
        gitignore = GitignoreMatcher(directory, resources)
        lock = inputs.lock
        input_files = inputs.find_local_packages() + ([lock.file] if lock else [])
        yield SourceWalker(directory, gitignore, file_filter, output, input_files)
        file_filter.report.record_git_error(gitignore.git_error)


def _select_zipapp_files(
    path: Path, file_filter: FileFilter, scratch_directory: Path
) -> tuple[dict[str, Path], set[str]]:
    """Select from the zipapp ``path``. Ignore rules do not apply, since its author has already chosen the files."""
    files, directories = unzip_zipapp(path, scratch_directory)
    should_include = file_filter.should_include_member
    retained = {name: file for name, file in files.items() if should_include(name, partial(io.FileIO, file))}
    return retained, {name for name in directories if not file_filter.should_omit(name, is_directory=True)}
