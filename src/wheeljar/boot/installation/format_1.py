"""Copies a program's user data from the directory of a format 1 archive into its new installation.

That directory was one virtual environment for each build, with a plain application in ``app``. The first write
completed it, so each wheel's RECORD is there to identify modified files. The directory is retained for a rollback.
"""

import base64
import csv
import hashlib
import os
import shutil
from stat import S_ISLNK, S_ISREG

from ..system.directory_writer import DirectoryWriter
from ..system.errors import WheeljarError
from ..system.locks import is_locked
from ..system.syscalls import (
    SEP,
    call_ignoring_oserror,
    list_directory,
    log_warning,
    original_os,
    path_exists,
    replace_path,
)
from ..unpack import unpacker
from ..venv import layout, mtime_stamps
from ..venv.install_root import Environment, InstallRoot
from . import conflicts, inventory
from .conflicts import ConflictLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

#: The state files of a format 1 directory.
_ARCHIVE_PATH_FILE, _COMPLETE_MARKER, _DELETED_PATHS_FILE = (
    original_os.join(layout.STATE, name) for name in ("archive", "complete", "edits")
)
#: Written after the copy, so that removing the new installation does not cause a second migration.
_MIGRATED_MARKER = original_os.join(layout.STATE, "migrated")


def migrate_user_data(directories: list[str], archive_paths: list[str], environment: Environment) -> None:
    """Copy the user data of the most recently used of ``directories`` that has any and matches ``archive_paths``."""
    matching = [files for files in map(DirectoryWriter, directories) if _belongs_to_archive(files, archive_paths)]
    if any(files.get_status(_MIGRATED_MARKER) for files in matching):
        return
    for files in sorted(matching, key=lambda files: original_os.stat(files.root).st_mtime, reverse=True):
        source = _Format1Directory(files, environment)
        if not (source.changed_paths or source.deleted_paths):
            continue
        if is_locked(files.prefix + layout.PYVENV_CFG):
            raise WheeljarError(
                f"an earlier build of this program is running, with its files in {files.root}. "
                "Stop it and start this build again, which then copies those files."
            )
        source.copy_user_data()
        files.write_if_changed(_MIGRATED_MARKER, os.fsencode(environment.root))
        log_warning(f"copied the program's files from {files.root}, which you can now delete, to {environment.root}")
        return


def _belongs_to_archive(files: DirectoryWriter, archive_paths: list[str]) -> bool:
    path = os.fsdecode(files.read_file(_ARCHIVE_PATH_FILE) or b"")
    return bool(path) and not {path, os.path.realpath(path)}.isdisjoint(archive_paths)


class _Format1Directory:
    def __init__(self, files: DirectoryWriter, environment: Environment) -> None:
        self._files = files
        self._environment = environment
        python = inventory.detect_python_name(files.root)
        self._site = layout.to_python_layout(layout.SITE + SEP, python)
        self._venv_files = layout.list_venv_files(python)
        self._is_complete = files.get_status(_COMPLETE_MARKER) is not None
        #: For each installed file, its hash in RECORD, or "" if it has none.
        self._hashes = dict(self._read_record_hashes())
        self._directories = inventory.collect_parents({*self._hashes, *self._venv_files})
        self.changed_paths = list(self._find_changed_paths(""))
        recorded_paths = os.fsdecode(files.read_file(_DELETED_PATHS_FILE) or b"").split("\0")
        deleted_prefixes = tuple(path + SEP for path in recorded_paths if path)
        self.deleted_paths = [
            path for path in self._hashes if (path + SEP).startswith(deleted_prefixes) and not files.get_status(path)
        ]

    def _read_record_hashes(self) -> "Iterator[tuple[str, str]]":
        for name in list_directory(self._files.prefix + self._site):
            if not name.endswith(".dist-info"):
                continue
            record = self._files.read_file(original_os.join(self._site, name, "RECORD"))
            for row in csv.reader(os.fsdecode(record or b"").splitlines()):
                if len(row) > 1:
                    yield original_os.normpath(self._site + row[0]), row[1]

    def _find_changed_paths(self, directory: str) -> "Iterator[str]":
        """Yield the files and empty directories in ``directory`` that the program created or modified."""
        for name in sorted(set(list_directory(self._files.prefix + directory)) - {inventory.BYTECODE_DIRECTORY}):
            path = directory + name
            status = self._files.get_status(path)
            if status is None or path == layout.STATE or path in self._venv_files or name.endswith(".dist-info"):
                continue
            if not inventory.is_directory_status(status):
                if (S_ISREG(status.st_mode) or S_ISLNK(status.st_mode)) and self._is_changed(path):
                    yield path
            elif list_directory(self._files.prefix + path):
                yield from self._find_changed_paths(path + SEP)
            elif self._is_complete and path not in self._directories:
                yield path

    def _is_changed(self, path: str) -> bool:
        absolute_path = self._files.prefix + path
        if path in self._hashes:
            return inventory.has_journal(absolute_path) or not self._has_recorded_hash(path, absolute_path)
        if self._is_complete:
            return True
        # In an incomplete directory, only native code can have written a file.
        install_root, new_path = self._locate_path(path)
        is_code = path.endswith((".py", ".pyc", ".pth", ".pyd", ".so", ".dll", ".dylib")) or ".so." in path
        return not (is_code or path.startswith(layout.SCRIPTS + SEP)) and install_root.tree.find_path(new_path) is None

    def _has_recorded_hash(self, path: str, absolute_path: str) -> bool:
        """Return whether the file at ``absolute_path`` is what the old build installed at ``path``."""
        algorithm, _, expected = self._hashes.get(path, "sha256=").partition("=")
        if algorithm not in hashlib.algorithms_guaranteed:
            return True
        if not os.path.isfile(absolute_path):
            return False
        digest = hashlib.new(algorithm)
        with original_os.FileIO(absolute_path) as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=") == expected.rstrip("=")

    def _locate_path(self, path: str) -> tuple[InstallRoot, str]:
        """Return the new install root of ``path``, and its path in that root."""
        app, venv = self._environment.app, self._environment.venv
        if path.startswith(layout.APP + SEP):
            return app, path.partition(SEP)[2]
        site_path = path.removeprefix(self._site)
        is_packaged = site_path != path and not app.wheels[0].row.is_synthetic
        venv_path = layout.to_current_layout(path)
        if is_packaged and app.tree.find_path(site_path.partition(SEP)[0]) and not venv.tree.find_path(venv_path):
            return app, site_path
        return venv, venv_path

    def copy_user_data(self) -> None:
        """Resolve conflicts as an upgrade does. Each step is idempotent."""
        logs = {install_root: ConflictLog(install_root) for install_root in self._environment.install_roots}
        for install_root in logs:
            unpacker.unpack_remaining(install_root)
        for path in (*self.deleted_paths, *self.changed_paths):
            install_root, new_path = self._locate_path(path)
            entry, status = install_root.tree.find_file(new_path), install_root.files.get_status(new_path)
            absolute_path = install_root.get_path(new_path)
            is_packed = entry and status and mtime_stamps.has_same_content(absolute_path, status, entry)
            is_build_changed = is_packed and not self._has_recorded_hash(path, absolute_path)
            suffix = ""
            if entry and is_build_changed and entry.is_code:
                suffix = conflicts.EDITED_SUFFIX
            elif entry and is_build_changed:
                logs[install_root].write_conflict_copy(entry, [])
            if self._files.get_status(path):
                self._copy_path(path, install_root, new_path + suffix)
                if suffix:
                    logs[install_root].add_conflict(new_path, suffix)
            elif is_packed and not suffix:
                install_root.files.remove_file(new_path)
        for log in logs.values():
            log.report_conflicts()

    def _copy_path(self, path: str, install_root: InstallRoot, new_path: str) -> None:
        source, staged_path = self._files.prefix + path, install_root.state.prefix + "migrating"
        if os.path.isdir(source) and not os.path.islink(source):
            install_root.files.make_directory(new_path)
            return
        directory = original_os.dirname(new_path)
        if directory and not path_exists(install_root.get_path(directory)):
            install_root.files.make_directory(directory)
            shutil.copymode(original_os.dirname(source), install_root.get_path(directory))
        call_ignoring_oserror(original_os.unlink, staged_path)
        shutil.copy2(source, staged_path, follow_symlinks=False)
        replace_path(staged_path, install_root.get_path(new_path))
