"""Provides temporary project copies, so that a build backend does not write to the originals."""

import itertools
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
lazy import _winapi

from wheeljar.cache.build_cache import BuildCache
from wheeljar.project.model import find_repository_root, is_python_environment
from wheeljar.project.pyproject import PyProject
from wheeljar.project.requirements import to_local_path

_LINKED_NAMES = (".git", ".hg", "node_modules")
_EXCLUDED_PATTERNS = ("__pycache__", "*.egg-info", "*.pyz", ".tox", ".nox", ".*_cache")
#: setuptools would pack whatever an earlier build left in these.
_STALE_BUILD_PATTERNS = ("lib", "lib.*", "bdist.*", "temp.*", "scripts-*")


def prepare_build_directory(project: PyProject, cache: BuildCache) -> Path:
    """Return the directory of ``project`` if its backend writes nothing there, otherwise a copy."""
    if project.backend.leaves_source_unmodified and project.backend.create_patched_pyproject() is None:
        return project.directory
    return SourceOverlay([project], [], cache).to_overlay_path(project.directory)


class SourceOverlay:
    """A temporary view of the file system: the ``writable`` projects are copies, and other paths are links.

    ``working_directories`` are not links, so that paths relative to them stay inside the overlay.
    """

    def __init__(self, writable: list[PyProject], working_directories: list[Path], cache: BuildCache) -> None:
        self._root = cache.make_temp_directory()
        self._copied_directories: list[Path] = []
        for directory in sorted(map(_get_copy_root, writable)):
            if not self._is_copied(directory):
                _copy_tree(directory, self.to_overlay_path(directory), directory, cache)
                self._copied_directories.append(directory)
        directories = [*(project.directory for project in writable), *working_directories]
        ancestors = {parent for directory in directories for parent in (directory, *directory.parents)}
        for directory in sorted(itertools.filterfalse(self._is_copied, ancestors), reverse=True):
            self.to_overlay_path(directory).mkdir(parents=True, exist_ok=True)
            for child in _list_children(directory):
                if directory in working_directories and child.name == "pyproject.toml":  # uv would follow a link to it.
                    shutil.copyfile(child, self.to_overlay_path(child))
                elif not os.path.lexists(self.to_overlay_path(child)):
                    _create_link(child, self.to_overlay_path(child))
        for project in writable:
            if (patched := project.backend.create_patched_pyproject()) is not None:
                self.to_overlay_path(project.directory / "pyproject.toml").unlink(missing_ok=True)
                self.to_overlay_path(project.directory / "pyproject.toml").write_bytes(patched)

    def _is_copied(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._copied_directories))

    def to_overlay_path(self, path: Path) -> Path:
        return self._root / path.relative_to(path.anchor)

    def to_original_path(self, path: Path) -> Path:
        """Map ``path`` in the overlay back to the original path."""
        return Path(path.anchor, path.relative_to(self._root)) if path.is_relative_to(self._root) else path

    def to_overlay_url(self, url: str) -> str:
        """Map a ``file:`` URL to its copy in the overlay, if it was copied."""
        return self.to_overlay_path(to_local_path(url)).as_uri() if self._is_copied(to_local_path(url)) else url


def _get_copy_root(project: PyProject) -> Path:
    """Return the directory to copy: the work tree if git supplies the version, since a partial copy looks dirty."""
    return (project.backend.uses_vcs_version and find_repository_root(project.directory)) or project.directory


def _list_children(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except PermissionError:
        return []


def _create_link(target: Path, link: Path) -> None:
    """Link ``link`` to ``target``. On Windows, symbolic links need a privilege, so use junctions and hard links."""
    if sys.platform != "win32":
        link.symlink_to(target)
    elif target.is_dir():
        with suppress(OSError):
            _winapi.CreateJunction(str(target), str(link))
    else:
        with suppress(OSError):  # On another drive, or in use.
            link.hardlink_to(target)


def _copy_tree(source: Path, destination: Path, root: Path, cache: BuildCache) -> None:
    destination.mkdir(parents=True)
    for path in _list_children(source):
        copy = destination / path.name
        if any(map(path.match, _EXCLUDED_PATTERNS)) or path == cache.root.parent:
            continue
        is_stale = source.name == "build" and any(map(path.match, _STALE_BUILD_PATTERNS))
        if is_stale and not (source / "__init__.py").exists():
            continue
        if path.name == ".git" and path.is_dir():
            _copy_repository(path, copy)
        elif path.name in _LINKED_NAMES:
            _create_link(path, copy)
        elif path.is_symlink():
            is_internal = Path(os.path.abspath(source / os.readlink(path))).is_relative_to(root)
            copy.symlink_to(os.readlink(path) if is_internal else path.resolve(), path.is_dir())
        elif path.is_file():
            shutil.copy(path, copy)
            copy.chmod(copy.stat().st_mode | 0o200)
        elif path.is_dir() and not is_python_environment(path):
            _copy_tree(path, copy, root, cache)


def _copy_repository(source: Path, destination: Path) -> None:
    """Link to the history, but copy git's index, which git rewrites when it sees new file times."""
    destination.mkdir()
    for path in source.iterdir():
        if path.is_dir():
            _create_link(path, destination / path.name)
        elif path.is_file():
            shutil.copyfile(path, destination / path.name)
