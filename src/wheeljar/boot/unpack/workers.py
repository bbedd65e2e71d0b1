"""Processes that unpack concurrently with the program, on idle cores. A thread would contend for the GIL.

The program must not observe them. They hold none of its descriptors, and whatever could reveal a child (``os.wait``, a
handler for SIGCHLD) is a barrier call, which stops them first.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import gc
import os
import sys

from ..system.syscalls import call_ignoring_oserror, list_directory, log_debug, original_os
from ..venv.install_root import Environment
from . import unpacker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_MAX_WORKERS = 4
#: With less than this to unpack, a fork costs more than it saves.
_MIN_BYTES_PER_WORKER = 4 << 20
_PARENT_CHECK_SECONDS = 0.01
_DESCRIPTORS_DIRECTORY = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"


class UnpackWorkers:
    def __init__(self, environments: list[Environment]) -> None:
        self._environments = environments
        self._parent_pid = original_os.getpid()
        self._worker_pids: list[int] = []

    def start(self) -> None:
        size = sum(environment.file_tree.size for environment in self._environments)
        worker_count = min(_count_cores() - 1, _MAX_WORKERS, 1 + size // _MIN_BYTES_PER_WORKER)
        if sys.platform == "win32" or worker_count < 1 or not _can_fork_safely():
            return
        # Neither the host's signal handlers nor its finalizers may run in a child.
        was_collecting = gc.isenabled()
        gc.disable()
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            for _ in range(worker_count):
                if (pid := os.fork()) == 0:
                    self._run_worker()
                self._worker_pids.append(pid)
        except (OSError, RuntimeError):  # No more processes are allowed, or this interpreter may not fork.
            pass
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
            if was_collecting:
                gc.enable()
        atexit.register(self.stop)
        log_debug(f"started the unpackers {self._worker_pids}")

    def _run_worker(self) -> None:
        """Unpack and exit. Any error recurs, and is reported, when the program runs the failed job itself."""
        try:
            archive_file = self._environments[0].file_tree.application.archive_index.region.file
            for descriptor in set(map(int, original_os.listdir(_DESCRIPTORS_DIRECTORY))) - {archive_file.descriptor}:
                call_ignoring_oserror(original_os.close, descriptor)
            os.umask(0o022)
            _signal.signal(_signal.SIGALRM, lambda *_: os.getppid() == self._parent_pid or os._exit(0))
            _signal.setitimer(_signal.ITIMER_REAL, _PARENT_CHECK_SECONDS, _PARENT_CHECK_SECONDS)
            _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGALRM])
            for environment in self._environments:
                for install_root in environment.install_roots:
                    unpacker.unpack_remaining(install_root, _prefetch_in_thread)
        finally:
            os._exit(0)

    def stop(self) -> None:
        """Kill and reap the workers. The next start resumes their pending jobs."""
        if original_os.getpid() == self._parent_pid:
            for pid in self._worker_pids:
                if call_ignoring_oserror(original_os.waitpid, pid, os.WNOHANG) == (0, 0):
                    call_ignoring_oserror(original_os.kill, pid, _signal.SIGKILL)
                    call_ignoring_oserror(original_os.waitpid, pid, 0)
        self._worker_pids = []


def _prefetch_in_thread(chunks: "Iterator[bytes]") -> "Iterator[bytes]":
    """Produce ``chunks`` in a thread, using the waiting program's core, since one library can be most of the work."""
    slot: list[bytes | None] = []
    filled, emptied = _thread.allocate_lock(), _thread.allocate_lock()
    filled.acquire()

    def put_chunk(chunk: bytes | None) -> None:
        emptied.acquire()
        slot.append(chunk)
        filled.release()

    def produce_chunks() -> None:
        try:
            for chunk in chunks:
                put_chunk(chunk)
        except Exception:  # The consumer detects the truncation.
            pass
        put_chunk(None)

    _thread.start_new_thread(produce_chunks, ())
    while filled.acquire() and (chunk := slot.pop()) is not None:
        emptied.release()
        yield chunk


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _can_fork_safely() -> bool:
    """Return False if the host has started threads, or is monitoring child processes."""
    return (
        not _thread._count()
        and len(list_directory("/proc/self/task")) <= 1
        and _signal.getsignal(_signal.SIGCHLD) == _signal.SIG_DFL
        and _signal.SIGCHLD not in _signal.pthread_sigmask(_signal.SIG_BLOCK, [])
    )
