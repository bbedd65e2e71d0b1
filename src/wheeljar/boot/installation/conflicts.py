"""Preserves both versions of a file that a build and the program have both changed, and reports the conflict."""

import os

from ..system.syscalls import log_warning, original_os, path_exists, replace_path
from ..venv import mtime_stamps
from ..venv.install_root import InstallRoot
from ..venv.nested_wheel import FileEntry
from .inventory import JOURNAL_SUFFIXES, is_directory_status

#: Added to the build's version of a data file that the program has changed.
FROM_BUILD_SUFFIX = ".from-build"
#: Added to modified code when a build replaces it.
EDITED_SUFFIX = ".edited"
#: Added to one of two versions that overlapping builds wrote in different install roots.
CONFLICT_SUFFIX = ".conflict"
#: Added to a file that a power failure may have corrupted.
CORRUPT_SUFFIX = ".wheeljar-damaged"
_MESSAGES = {
    FROM_BUILD_SUFFIX: "preserved the program's version, and wrote the new build's beside it",
    EDITED_SUFFIX: "installed the new build's code, and backed up the modified version beside it",
    CONFLICT_SUFFIX: "two overlapping builds changed the same path; preserved the other version beside it",
    CORRUPT_SUFFIX: "replaced a file that a power failure had corrupted, and backed it up",
}
_MAX_REPORTED_PATHS = 3


class ConflictLog:
    """Resolves conflicts in ``install_root``, and collects them for one warning of each kind."""

    def __init__(self, install_root: InstallRoot) -> None:
        self._install_root = install_root
        self._paths: dict[str, list[str]] = {suffix: [] for suffix in _MESSAGES}

    def add_conflict(self, path: str, suffix: str) -> None:
        self._paths[suffix].append(path)

    def back_up_path(self, path: str, suffix: str) -> None:
        rename_with_suffix(self._install_root.get_path(path), suffix)
        self.add_conflict(path, suffix)

    def write_conflict_copy(self, entry: FileEntry, versions: list[FileEntry]) -> None:
        """Write ``entry`` as NAME.from-build. Back up an existing file of that name, unless it is in ``versions``."""
        path = self._install_root.get_path(copy_path := entry.path + FROM_BUILD_SUFFIX)
        if (status := self._install_root.files.get_status(copy_path)) and not (
            any(mtime_stamps.has_same_content(path, status, version) for version in (entry, *versions))
            or mtime_stamps.has_valid_stamp(path, status)
        ):
            self.back_up_path(copy_path, EDITED_SUFFIX)  # It may contain a manual merge.
        try:
            self._install_root.write_entry(entry, copy_path)
        except NotADirectoryError:
            return
        self.add_conflict(entry.path, FROM_BUILD_SUFFIX)

    def report_conflicts(self) -> None:
        for suffix, paths in self._paths.items():
            report_paths(suffix, paths, self._install_root.root)


def find_unused_path(path: str) -> str:
    while os.path.lexists(path):
        path += "~"
    return path


def rename_with_suffix(path: str, suffix: str) -> str:
    """Add ``suffix`` to the name of ``path``, and return its new path."""
    rename_with_journals(path, new_path := find_unused_path(path + suffix))
    return new_path


def rename_with_journals(path: str, new_path: str) -> None:
    """Rename ``path`` to ``new_path``, SQLite journals first, so that a retry after a kill still finds ``path``."""
    for journal_suffix in JOURNAL_SUFFIXES:
        if path_exists(path + journal_suffix) and not is_directory_status(original_os.lstat(path)):
            replace_path(path + journal_suffix, new_path + journal_suffix)
    replace_path(path, new_path)


def report_paths(suffix: str, paths: list[str], root: str) -> None:
    if paths:
        remainder = f" and {len(paths) - _MAX_REPORTED_PATHS} more" if len(paths) > _MAX_REPORTED_PATHS else ""
        log_warning(f"{_MESSAGES[suffix]} as *{suffix}: {', '.join(paths[:_MAX_REPORTED_PATHS])}{remainder} in {root}")
