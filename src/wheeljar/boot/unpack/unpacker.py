"""Writes an install root's files. Any number of processes share the work, and any of them may be killed.

The work is a list of jobs that each process derives from the index. A lock on byte N of the file ``jobs`` says that a
process is working on job N. Once it is done, the file's Nth slot holds the job's checksum, which no other launcher can
mistake for one of its own jobs. If a process dies, its job is neither done nor locked, so another takes it.

A job writes each file straight to its final path, which is quickest. Nothing may read it meanwhile: the program
requests a file through :func:`unpack_on_demand`, and everything else waits for :func:`unpack_remaining`.

The locks only prevent duplicate work. Without them, as in a signal handler or on a file system that has none, each path
is still published once: see ``DirectoryWriter.publish_file``.
"""

import os
import sys
import zlib
from _thread import RLock, get_ident
from errno import ENOSPC

from .. import PACKAGE
from ..archive import index
from ..system import machine, permissions
from ..system.directory_writer import is_partially_written
from ..system.locks import lock_bytes, unlock_bytes
from ..system.syscalls import (
    IS_WINDOWS,
    get_free_space,
    log_debug,
    open_descriptor,
    original_os,
    path_exists,
    replace_path,
)
from ..venv import layout, mtime_stamps
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import (
    UNPACKED_MARKER,
    UNPACKING_MARKER,
    UNSYNCED_PREFIX,
    Environment,
    InstallRoot,
    read_user_owned_paths,
)
from ..venv.nested_wheel import FileEntry, NestedWheel
from . import venv_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..archive.regions import Prefetch

#: A job of the index, with its wheel instead of its size.
UnpackJob = tuple[NestedWheel, str, str | list[str]]
#: The jobs by number, in execution order.
JobsByNumber = dict[int, UnpackJob]

_JOBS_FILE = "jobs"
_SLOT_BYTES = 4
#: The byte that is locked in order to write a single file. It comes after every job's.
_ON_DEMAND_LOCK_OFFSET = 1 << 24
_MARKER_BACKDATE_SECONDS = 60
#: Inflating some files and then writing them is 5% quicker than alternating, which evicts the processor's caches.
_FILES_PER_BATCH = 32
#: For the same disk space, small files take this many times as long to write as a large one.
_SMALL_FILE_COST_FACTOR = 4
#: Jobs that cost less than a large file of this size stay in the archive's order, which is the quickest to read.
_MIN_LONG_JOB_BYTES = 1 << 21
#: Byte locks belong to a whole process, so this lock serializes its threads.
_thread_lock = RLock()
_POLL_SECONDS = 0.05
#: The open job tables, each with the id of its thread.
_open_job_tables: "dict[JobTable, int]" = {}
#: How many times this process has completed each install root.
_completion_counts: dict[InstallRoot, int] = {}


def _reset_thread_lock() -> None:
    """Only this module refers to the lock, since a library with green threads replaces each lock that it finds."""
    global _thread_lock
    _thread_lock = RLock()


def _acquire_thread_lock() -> bool:
    """Acquire the thread lock and return True, or return False if its holder is running the program's code.

    That code is a signal handler or a finalizer, which has interrupted the unpacking and may wait for this thread.
    """
    while not _thread_lock.acquire(timeout=_POLL_SECONDS):
        frames = map(sys._current_frames().get, list(_open_job_tables.values()))
        if any(frame and not frame.f_globals.get("__name__", "").startswith(PACKAGE) for frame in frames):
            return False
    return True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_thread_lock)


class JobTable:
    """An install root's ``jobs`` file, open for the duration of a ``with`` block."""

    def __init__(self, install_root: InstallRoot) -> None:
        self._install_root = install_root
        self._locked_ranges: list[tuple[int, int]] = []

    def __enter__(self) -> "JobTable":
        self._has_thread_lock = _acquire_thread_lock()
        # On Windows, another table's locks in this process would block it too. There every write is atomic.
        self._is_blocking = not (IS_WINDOWS and _open_job_tables)
        _open_job_tables[self] = get_ident()
        try:
            self._descriptor = open_descriptor(self._install_root.state.prefix + _JOBS_FILE, os.O_RDWR | os.O_CREAT)
        except BaseException:
            self._release_thread_lock()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if IS_WINDOWS:  # Windows is slow to release the locks of a closed file.
                for start, count in self._locked_ranges:
                    unlock_bytes(self._descriptor, start, count)
            original_os.close(self._descriptor)
        finally:
            self._release_thread_lock()

    def _release_thread_lock(self) -> None:
        del _open_job_tables[self]
        if self._has_thread_lock:
            _thread_lock.release()

    def _lock_range(self, start: int, count: int) -> None:
        if lock_bytes(self._descriptor, start, count, wait=self._is_blocking):
            self._locked_ranges.append((start, count))

    def lock_on_demand_writes(self) -> None:
        self._lock_range(_ON_DEMAND_LOCK_OFFSET, 1)

    def lock_all(self) -> None:
        """Wait until no other process is writing, and block further writers."""
        self._lock_range(0, _ON_DEMAND_LOCK_OFFSET + 1)

    def reset_progress(self) -> None:
        original_os.ftruncate(self._descriptor, 0)

    def _read_slots(self, start: int, count: int) -> bytes:
        original_os.lseek(self._descriptor, start * _SLOT_BYTES, os.SEEK_SET)
        return original_os.read(self._descriptor, count * _SLOT_BYTES)

    def list_pending(self, jobs: JobsByNumber) -> list[tuple[int, UnpackJob]]:
        slots = self._read_slots(0, len(jobs))
        return [
            (number, job)
            for number, job in jobs.items()
            if not slots.startswith(_compute_job_checksum(job), number * _SLOT_BYTES)
        ]

    def run_unlocked_jobs(self, jobs: JobsByNumber, runner: "_JobRunner") -> None:
        """Run each of ``jobs`` that is pending and not locked by another process."""
        for number, job in self.list_pending(jobs):
            if lock_bytes(self._descriptor, number, 1, wait=False):
                try:
                    if self._install_root.is_unpacked():
                        return
                    if self._read_slots(number, 1) != (checksum := _compute_job_checksum(job)):
                        runner.run_job(job)
                        original_os.lseek(self._descriptor, number * _SLOT_BYTES, os.SEEK_SET)
                        original_os.write(self._descriptor, checksum)
                finally:
                    unlock_bytes(self._descriptor, number, 1)

    def complete_unpacking(self, jobs: JobsByNumber, prefetch: "Prefetch" = iter) -> None:
        """Run the pending ``jobs`` and mark the install root as unpacked. The caller must hold all locks."""
        install_root, state = self._install_root, self._install_root.state
        if install_root.is_unpacked():
            return
        if not path_exists(state.prefix + UNPACKING_MARKER):  # A temp cleaner has deleted files.
            self.begin_unpacking()
        runner = _JobRunner(install_root, prefetch)
        for _, job in self.list_pending(jobs):
            runner.run_job(job)
        self.reset_progress()
        _completion_counts[install_root] = _completion_counts.get(install_root, 0) + 1
        state.remove_stale_temp_files()  # Before the marker, so that a suspended writer cannot rename a file later.
        try:
            replace_path(state.prefix + UNPACKING_MARKER, state.prefix + UNPACKED_MARKER)
        except FileNotFoundError:  # A signal handler, or another thread, has done so.
            pass

    def begin_unpacking(self) -> None:
        self.reset_progress()
        mark_unsynced(self._install_root)
        mtime_ns = (int(original_os.time()) - _MARKER_BACKDATE_SECONDS) * mtime_stamps.NS_PER_SECOND
        self._install_root.state.replace_file(UNPACKING_MARKER, [], mtime_ns=mtime_ns)


def _compute_job_checksum(job: UnpackJob) -> bytes:
    """Return the CRC-32 of ``job`` with bit 0 set, so that it differs from an unwritten (zero) slot."""
    wheel, *location = job
    return (zlib.crc32(ascii((wheel.row.identity, location)).encode()) | 1).to_bytes(_SLOT_BYTES, "little")


class _JobRunner:
    def __init__(self, install_root: InstallRoot, prefetch: "Prefetch") -> None:
        self._install_root = install_root
        self._prefetch = prefetch
        self._user_owned_paths = read_user_owned_paths(install_root.state)
        self._writes_in_place: bool | None = None
        self._completion_count = _completion_counts.get(install_root)

    def _is_superseded(self) -> bool:
        """Return whether a signal handler or another thread has completed the install root since ``__init__``."""
        return _completion_counts.get(self._install_root) != self._completion_count

    def run_job(self, job: UnpackJob) -> None:
        install_root, wheel = self._install_root, job[0]
        entries, directories = _list_job_entries(install_root, job)
        entries = [entry for entry in entries if entry.path not in self._user_owned_paths]
        for start in range(0, len(entries), _FILES_PER_BATCH):
            self._write_batch(entries[start : start + _FILES_PER_BATCH])
        if wheel is install_root.wheels[0]:
            for directory in directories:
                if directory.is_empty and directory.path not in self._user_owned_paths and not self._is_superseded():
                    make_empty_directory(install_root, directory.path)

    def _write_batch(self, entries: list[FileEntry]) -> None:
        install_root = self._install_root
        if self._writes_in_place is None:
            self._writes_in_place = install_root.files.supports_modes()
        chunks_per_entry = [
            entry.iter_installed_chunks(install_root.shebang, self._prefetch) if self._writes_in_place else None
            for entry in entries
        ]
        mtimes = list(map(mtime_stamps.compute_stamped_mtime, entries))
        for entry, chunks, mtime_ns in zip(entries, chunks_per_entry, mtimes, strict=True):
            if self._is_superseded():
                return
            try:
                if chunks is not None:
                    install_root.files.create_file(entry.path, chunks, entry.mode, mtime_ns)
                    continue
            except FileExistsError:
                pass
            except NotADirectoryError:  # The program has replaced the directory with a file.
                continue
            install_root.publish_entry(entry)


def make_empty_directory(install_root: InstallRoot, path: str) -> None:
    try:
        install_root.files.make_directory(path)
    except NotADirectoryError:  # The program has replaced a parent directory with a file.
        pass


def mark_unsynced(install_root: InstallRoot) -> None:
    install_root.state.write_if_changed(UNSYNCED_PREFIX + machine.BOOT_ID, b"")


def list_jobs(install_root: InstallRoot) -> JobsByNumber:
    """List the jobs of ``install_root``, longest first, so that the processes finish together."""
    wheels = install_root.wheels
    jobs = [(size, (wheel, scheme, paths)) for wheel in wheels for size, scheme, paths in wheel.load_jobs()]
    jobs.append((0, (wheels[0], index.SCRIPTS, [])))
    costs = [
        size * (1 if isinstance(job[2], str) else _SMALL_FILE_COST_FACTOR) // _MIN_LONG_JOB_BYTES for size, job in jobs
    ]
    return {number: jobs[number][1] for number in sorted(range(len(jobs)), key=costs.__getitem__, reverse=True)}


def _list_job_entries(install_root: InstallRoot, job: UnpackJob) -> tuple[list[FileEntry], list[DirectoryNode]]:
    """List the files and directories of ``job`` in ``install_root``. The application's jobs span both roots."""
    wheel, scheme, paths = job
    if not paths:  # The last job: console scripts are in no wheel's directories.
        directory = install_root.tree.find_path(layout.SCRIPTS)
        files = directory.files if isinstance(directory, DirectoryNode) else {}
        return [directory.get_file(name) for name, source in files.items() if isinstance(source, str)], []  # type: ignore[union-attr]
    if isinstance(paths, str):
        large_file = install_root.find_scheme_path(wheel, scheme, paths)
        return [large_file] if isinstance(large_file, FileEntry) and large_file.wheel is wheel else [], []
    directories = [
        directory
        for path in paths
        if isinstance(directory := install_root.find_scheme_path(wheel, scheme, path), DirectoryNode)
    ]
    entries = [directory.get_file(name) for directory in directories for name in directory.files]
    return [entry for entry in entries if entry.wheel is wheel and not entry.is_large], directories


def prepare_root(environment: Environment, install_root: InstallRoot) -> None:
    """Prepare ``install_root`` for :func:`unpack_on_demand` and :func:`unpack_remaining`."""
    # A temp cleaner removed the directory, and another user could recreate it.
    if not path_exists(environment.root):
        permissions.make_private_directory(original_os.dirname(environment.root))
        permissions.make_private_directory(environment.root)
    install_root.save_index_snapshot()
    install_root.files.make_directory("")
    if install_root is environment.venv and environment.has_venv_files:
        venv_files.write_venv_files(environment)
    if install_root.read_saved_key() is None:
        install_root.save_key(install_root.key)
    if not (install_root.is_unpacked() or path_exists(install_root.state.prefix + UNPACKING_MARKER)):
        with JobTable(install_root) as job_table:
            job_table.lock_all()
            if not install_root.is_unpacked():
                job_table.begin_unpacking()
    elif not install_root.is_unpacked():
        mark_unsynced(install_root)


def unpack_on_demand(install_root: InstallRoot, node: DirectoryNode | FileEntry, *, listed: bool = False) -> None:
    """Write ``node`` ahead of its job and, if it is a directory that is ``listed``, its direct children."""
    entries = [node] if isinstance(node, FileEntry) else []
    directories = [node] if isinstance(node, DirectoryNode) else []
    if listed and isinstance(node, DirectoryNode):
        entries += map(node.get_file, node.files)
        directories += map(node.get_subdirectory, node.subdirectories)
    entries = [entry for entry in entries if not _is_fully_written(install_root, entry.path)]
    directories = [directory for directory in directories if not _is_fully_written(install_root, directory.path)]
    if entries or directories:
        with JobTable(install_root) as job_table:
            job_table.lock_on_demand_writes()
            if install_root.is_unpacked():  # Unpacking is finished, so anything missing was deleted by the program.
                return
            for directory in directories:
                install_root.files.make_directory(directory.path)
            for entry in entries:
                log_debug(f"writing {entry.path} ahead of the rest")
                install_root.publish_entry(entry)


def _is_fully_written(install_root: InstallRoot, path: str) -> bool:
    status = install_root.files.get_status(path)
    return status is not None and not is_partially_written(status)


def check_free_space(install_root: InstallRoot) -> None:
    """Raise OSError(ENOSPC) if the files missing from ``install_root`` exceed the free space."""
    free_bytes = get_free_space(install_root.root)
    if sum(wheel.row.size for wheel in install_root.wheels) > free_bytes and not install_root.is_unpacked():
        entries = install_root.tree.walk_files()
        missing_entries = [entry for entry in entries if not _is_fully_written(install_root, entry.path)]
        if sum(index.round_to_block_size(entry.size) for entry in missing_entries) > free_bytes:
            raise OSError(ENOSPC, os.strerror(ENOSPC))


def unpack_remaining(install_root: InstallRoot, prefetch: "Prefetch" = iter) -> None:
    """Run jobs alongside any other processes until ``install_root`` is unpacked."""
    if install_root.is_unpacked():
        return
    jobs = list_jobs(install_root)
    with JobTable(install_root) as job_table:
        job_table.run_unlocked_jobs(jobs, _JobRunner(install_root, prefetch))
        job_table.lock_all()
        job_table.complete_unpacking(jobs, prefetch)
