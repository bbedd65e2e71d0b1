"""Upgrades an install root. Like ``git pull``, it touches only the files that differ.

Every step is idempotent, and the key file that names the new build is written last. So if the process is killed or
the disk fills up, the next start can continue, whichever build it runs.
"""

import os
from stat import S_ISREG

from ..archive import index
from ..system.locks import is_open_for_writing
from ..system.syscalls import (
    SEP,
    call_ignoring_oserror,
    list_directory,
    log_debug,
    original_os,
    path_exists,
    remove_tree,
    replace_path,
)
from ..unpack import unpacker, venv_files
from ..venv import layout, mtime_stamps
from ..venv.file_tree import DirectoryNode, FileTree
from ..venv.install_root import (
    SNAPSHOTS_DIRECTORY,
    Environment,
    InstallRoot,
    find_unsynced_markers,
    read_index_snapshots,
    read_user_owned_paths,
    save_user_owned_paths,
)
from ..venv.nested_wheel import FileEntry, NestedWheel
from . import conflicts, deletions, inventory, leases
from .conflicts import ConflictLog
from .installation import Installation

#: A path, the new build's file at that path, and each earlier build's file at that path.
FileChange = tuple[str, FileEntry | None, list[FileEntry | None]]
#: An earlier build's file tree in the install root, and its wheels.
InstalledBuild = tuple[DirectoryNode, list[NestedWheel]]


def upgrade_root(installation: Installation, environment: Environment, install_root: InstallRoot) -> None:
    log_debug(f"upgrading {install_root.root}")
    is_venv, is_busy = install_root is environment.venv, install_root.name in leases.find_busy_roots(installation.root)
    install_root.state.make_directory("")
    with unpacker.JobTable(install_root) as job_table:
        job_table.lock_all()
        old_key = install_root.read_saved_key() or []
        # From here on, a build that is still running no longer treats the files on disk as its own. Without the
        # application, the key matches no build, even if the new one only removes wheels.
        install_root.save_key([part for part in old_key if part in install_root.key[:-1]])
        job_table.reset_progress()
        unpacker.mark_unsynced(install_root)
        is_config_changed = is_venv and old_key[:1] != install_root.key[:1]
        if is_config_changed:
            _apply_config_change(install_root)
        file_trees = [FileTree(wheels) for wheels in read_index_snapshots(install_root.state.root)]
        builds = [(file_tree.root if is_venv else file_tree.app, file_tree.wheels) for file_tree in file_trees]
        log = ConflictLog(install_root)
        candidates = _list_paths_of_changed_wheels(install_root, builds)
        trees = [tree for tree, _ in builds]
        are_wheels_changed = is_venv and bool(builds) and old_key[1:] != install_root.key[1:]
        shadowing = []
        if are_wheels_changed:
            shadowing = deletions.find_shadowing_distributions(
                install_root.files, layout.PYTHON_NAME, trees, install_root.wheels
            )
        installed_paths = (path for path, _, old_entries in candidates if old_entries and all(old_entries))
        if shadowing or not all(map(install_root.files.get_status, installed_paths)):
            file_inventory = inventory.FileInventory(installation, install_root.name)
            _reinstall_changed_code(file_inventory, install_root, shadowing, log)
        changes = [change for change in candidates if _is_different(change)]
        user_owned_paths = _update_user_owned_paths(install_root, changes)
        snapshot_path = install_root.save_index_snapshot()
        _RootUpgrader(install_root, user_owned_paths, log, is_busy).apply_changes(changes, builds)
        log.report_conflicts()
        if is_config_changed:
            _rewrite_scripts(environment)
        if is_busy and not install_root.is_unpacked():  # Stop the running build's unpackers from writing its files.
            job_table.complete_unpacking(unpacker.list_jobs(install_root))
        for snapshot_name in list_directory(install_root.state.prefix + SNAPSHOTS_DIRECTORY):
            if original_os.join(SNAPSHOTS_DIRECTORY, snapshot_name) != snapshot_path:
                install_root.state.remove_file(original_os.join(SNAPSHOTS_DIRECTORY, snapshot_name))
        # A path that this build lacks is no longer deleted, so a later build that ships it installs it.
        save_user_owned_paths(install_root.state, set(filter(install_root.tree.find_path, user_owned_paths)))
        if is_venv:
            venv_files.write_venv_files(environment)
        install_root.state.remove_stale_temp_files()
        install_root.save_key(install_root.key)


def _apply_config_change(install_root: InstallRoot) -> None:
    """Remove the files generated for another Python or other settings. Preserve user data in site-packages."""
    old_python = inventory.detect_python_name(install_root.root)
    old_directories = layout.get_versioned_directories(old_python)
    for old, new in zip(old_directories, layout.get_versioned_directories(layout.PYTHON_NAME), strict=True):
        if old != new and path_exists(install_root.get_path(old)):
            replace_path(install_root.get_path(old), install_root.get_path(new))
    user_owned_paths = read_user_owned_paths(install_root.state)
    save_user_owned_paths(install_root.state, set(map(layout.to_current_layout, user_owned_paths)))
    stale_paths = (
        layout.COMPILATION_CACHE,
        layout.BYTECODE_CACHE,
        layout.COMPILED_BYTECODE,
        layout.OVERRIDES,
        layout.HOST_PACKAGES,
        layout.OVERRIDES_PTH,
        layout.HOST_PACKAGES_PTH,
    )
    for path in (*stale_paths, *(layout.list_venv_files(old_python) - layout.list_venv_files(layout.PYTHON_NAME))):
        remove_tree(install_root.get_path(path))


def _rewrite_scripts(environment: Environment) -> None:
    """Rewrite the scripts, since their shebangs have the interpreter's path and the installation may have moved."""
    install_root = environment.venv
    for entry in environment.file_tree.scripts.walk_files():
        status = install_root.files.get_status(entry.path) if entry.is_rewritten else None
        if status and mtime_stamps.has_same_content(install_root.get_path(entry.path), status, entry):
            install_root.write_entry(entry)
    relocate_user_scripts(install_root)


def relocate_user_scripts(install_root: InstallRoot) -> None:
    """Rewrite each user script's shebang that names an environment at another path to name ``install_root``."""
    for name in list_directory(install_root.get_path(layout.SCRIPTS)):
        path = original_os.join(layout.SCRIPTS, name)
        status = install_root.files.get_status(path)
        absolute_path = install_root.get_path(path)
        if status is None or os.path.islink(absolute_path) or not _starts_with_shebang(absolute_path):
            continue
        interpreter, body = mtime_stamps.split_script(install_root.files.read_file(path) or b"")
        prefix = original_os.dirname(original_os.dirname(interpreter))
        is_root = layout.get_root_kind(original_os.basename(prefix)) == layout.ENVIRONMENT
        if (
            is_root
            and prefix != install_root.root
            and (path_exists(original_os.join(prefix, layout.STATE)) or not path_exists(interpreter))
        ):
            install_root.files.replace_file(path, [install_root.shebang, body], status.st_mode & 0o777)


def _starts_with_shebang(path: str) -> bool:
    file = call_ignoring_oserror(original_os.FileIO, path) if os.path.isfile(path) else None
    if file is None:
        return False
    with file:
        return file.read(2) == b"#!"


def _list_paths_of_changed_wheels(install_root: InstallRoot, builds: list[InstalledBuild]) -> list[FileChange]:
    """List removals first, since a directory may replace a file. Path order puts a database before its journal."""
    identities_by_build = ({wheel.row.identity for wheel in wheels} for _, wheels in builds)
    unchanged = set(install_root.key).intersection(*identities_by_build)
    paths = {
        entry.path
        for tree, wheels in [*builds, (install_root.tree, install_root.wheels)]
        for entry in tree.walk_files({wheel for wheel in wheels if not builds or wheel.row.identity not in unchanged})
    }
    new_tree = install_root.tree
    changes = [(path, new_tree.find_file(path), [tree.find_file(path) for tree, _ in builds]) for path in paths]
    return sorted(changes, key=lambda change: (change[1] is not None, change[0]))


def _is_different(change: FileChange) -> bool:
    _, new, old_entries = change
    return not old_entries or any((old and old.fingerprint) != (new and new.fingerprint) for old in old_entries)


def _reinstall_changed_code(
    file_inventory: inventory.FileInventory,
    install_root: InstallRoot,
    shadowing: list[deletions.ShadowingDistribution],
    log: ConflictLog,
) -> None:
    """Make unpacking reinstall the code that the program deleted or replaced, where the new build takes precedence."""
    deleted = file_inventory.find_deleted_paths()
    shadowed_names = {distribution.wheel_name for distribution in shadowing}
    reinstalled = deletions.find_paths_to_reinstall(deleted, file_inventory.trees, install_root.tree, shadowed_names)
    if reinstalled or shadowing:
        file_inventory.mark_not_unpacked(deleted)
        replaced = {path for distribution in shadowing for path in distribution.paths}
        save_user_owned_paths(install_root.state, read_user_owned_paths(install_root.state) - reinstalled - replaced)
    for distribution in shadowing:
        back_up_distribution(file_inventory, distribution)
        log.add_conflict(distribution.dist_info, conflicts.EDITED_SUFFIX)


def back_up_distribution(
    file_inventory: inventory.FileInventory, distribution: deletions.ShadowingDistribution
) -> None:
    """Move the files of ``distribution`` into its .dist-info directory, and add a suffix to that directory's name."""
    files = file_inventory.files
    for path in distribution.paths - file_inventory.venv_files:
        if status := files.get_status(path):
            if original_os.basename(original_os.dirname(path)) == inventory.BYTECODE_DIRECTORY:
                files.remove_file(path)
            elif not inventory.is_directory_status(status):
                destination = original_os.join(distribution.dist_info, "files", path)
                files.make_directory(original_os.dirname(destination))
                replace_path(files.prefix + path, files.prefix + destination)
    for path in sorted(distribution.paths, key=len, reverse=True):
        while path := original_os.dirname(path):
            call_ignoring_oserror(original_os.rmdir, files.prefix + path)
    conflicts.rename_with_suffix(files.prefix + distribution.dist_info, conflicts.EDITED_SUFFIX)


def _update_user_owned_paths(install_root: InstallRoot, changes: list[FileChange]) -> set[str]:
    """Record which files the program has created or deleted, before the upgrade makes that undetectable."""
    user_owned_paths, is_unpacked = read_user_owned_paths(install_root.state), install_root.is_unpacked()
    for path, new, old_entries in changes:
        entry = next(filter(None, [new, *old_entries]))
        if entry.is_code or not old_entries:
            continue
        status = install_root.files.get_status(path)
        is_deleted = status is None and is_unpacked and all(old_entries)
        is_created = status is not None and not any(old_entries) and not inventory.is_directory_status(status)
        if is_deleted or is_created:
            user_owned_paths.add(path)
        elif status is not None and any(old and mtime_stamps.has_mtime_stamp(status, old) for old in old_entries):
            user_owned_paths.discard(path)  # The user has restored the build's version.
    save_user_owned_paths(install_root.state, user_owned_paths)
    return user_owned_paths


class _RootUpgrader:
    def __init__(self, install_root: InstallRoot, user_owned_paths: set[str], log: ConflictLog, is_busy: bool) -> None:
        self._install_root = install_root
        self._user_owned_paths = user_owned_paths
        self._log = log
        self._is_busy = is_busy
        self._is_unpacked = install_root.is_unpacked()
        self._is_unsynced = bool(find_unsynced_markers(list_directory(install_root.state.root)))
        self._written_paths: set[str] = set()

    def apply_changes(self, changes: list[FileChange], builds: list[InstalledBuild]) -> None:
        install_root = self._install_root
        for path in {path for tree, wheels in builds for path in tree.iter_empty_directories(wheels[0])}:
            self._remove_empty_directories(path)
        for change in changes:
            self._apply_change(*change)
        if self._is_unpacked:
            for path in install_root.tree.iter_empty_directories(install_root.wheels[0]):
                # If every earlier build had it and it is missing, the program has deleted it.
                if not (builds and all(isinstance(tree.find_path(path), DirectoryNode) for tree, _ in builds)):
                    unpacker.make_empty_directory(install_root, path)
        # A removed wheel's .dist-info directory would look like a broken distribution if the program left a file in it.
        for path, new, _ in changes:
            directory = original_os.dirname(path)
            if path.endswith(f".dist-info{SEP}METADATA") and not new and install_root.files.get_status(directory):
                self._log.back_up_path(directory, conflicts.EDITED_SUFFIX)

    def _apply_change(self, path: str, new: FileEntry | None, old_entries: list[FileEntry | None]) -> None:
        install_root = self._install_root
        versions = [entry for entry in (*old_entries, new) if entry]
        status, is_user_owned = install_root.files.get_status(path), path in self._user_owned_paths
        if self._is_journal_of_preserved_database(path):
            if new:
                self._user_owned_paths.add(path)
                save_user_owned_paths(install_root.state, self._user_owned_paths)
                self._log.write_conflict_copy(new, versions)
        elif status is None:
            if new is None:
                self._remove_file(path)  # An upgrade that was killed may have left its directory.
            elif is_user_owned and any(old_entries):
                self._log.write_conflict_copy(new, versions)
            elif not is_user_owned and self._is_unpacked:
                self._write_entry(new)
        elif not is_user_owned and self._is_replaceable(path, status, versions):
            self._write_entry(new) if new else self._remove_file(path)
        elif (is_corrupt := self._is_corrupt(path, status, versions)) or versions[-1].is_code:
            if status.st_size or not is_corrupt:
                self._log.back_up_path(path, conflicts.CORRUPT_SUFFIX if is_corrupt else conflicts.EDITED_SUFFIX)
            self._write_entry(new) if new else self._remove_file(path)
        elif new:
            if new.flags & index.PRIVATE and S_ISREG(status.st_mode):
                call_ignoring_oserror(original_os.chmod, install_root.get_path(path), status.st_mode & 0o700)
            is_same_content = bool(old_entries) and all(
                old and (old.crc, old.size) == (new.crc, new.size) for old in old_entries
            )
            if not (is_same_content or mtime_stamps.has_same_content(install_root.get_path(path), status, new)):
                self._log.write_conflict_copy(new, versions)

    def _is_replaceable(self, path: str, status: os.stat_result, versions: list[FileEntry]) -> bool:
        """If a running program has the file open, replacing it would send its later writes to the old file."""
        absolute_path = self._install_root.get_path(path)
        if not inventory.is_from_build(absolute_path, status, versions, is_unpacked=self._is_unpacked):
            return False
        return not (self._is_busy and not versions[0].is_code and is_open_for_writing(absolute_path))

    def _is_corrupt(self, path: str, status: os.stat_result, versions: list[FileEntry]) -> bool:
        absolute_path = self._install_root.get_path(path)
        if not self._is_unsynced or inventory.has_journal(absolute_path):
            return False
        from ..unpack import repair

        return any(repair.is_corrupt_copy(absolute_path, status, entry) for entry in versions)

    def _is_journal_of_preserved_database(self, path: str) -> bool:
        """SQLite would replay a packed development database's journal over the live one."""
        database = path.rpartition("-")[0] if path.endswith(inventory.JOURNAL_SUFFIXES) else ""
        if not database or database in self._written_paths:
            return False
        return os.path.isfile(self._install_root.get_path(database))

    def _write_entry(self, entry: FileEntry) -> None:
        self._remove_bytecode(entry.path)
        self._written_paths.add(entry.path)
        self._user_owned_paths.discard(entry.path)
        try:
            self._install_root.write_entry(entry)
        except NotADirectoryError:  # The program has a file where the build now has a directory.
            blocking_path = entry.path
            while self._install_root.files.get_status(blocking_path := original_os.dirname(blocking_path)) is None:
                pass
            self._log.back_up_path(blocking_path, conflicts.EDITED_SUFFIX)
            self._install_root.write_entry(entry)

    def _remove_file(self, path: str) -> None:
        self._remove_bytecode(path)
        self._install_root.files.remove_file(path)
        self._remove_empty_directories(original_os.dirname(path))

    def _remove_empty_directories(self, path: str) -> None:
        """Remove the directory ``path`` and its parents, as long as they are empty and not part of the new build."""
        while path and not isinstance(self._install_root.tree.find_path(path), DirectoryNode):
            for directory in (original_os.join(path, inventory.BYTECODE_DIRECTORY), path):
                call_ignoring_oserror(original_os.rmdir, self._install_root.get_path(directory))
            path = original_os.dirname(path)

    def _remove_bytecode(self, path: str) -> None:
        name = original_os.basename(path)
        if not name.endswith(".py"):
            return
        directory = original_os.join(original_os.dirname(path), inventory.BYTECODE_DIRECTORY)
        for bytecode_name in list_directory(self._install_root.get_path(directory)):
            if bytecode_name.startswith(name.removesuffix("py")):
                self._install_root.files.remove_file(original_os.join(directory, bytecode_name))
