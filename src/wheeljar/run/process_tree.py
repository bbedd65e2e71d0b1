"""Finds and stops the processes of a started application, and no others.

A pid is not enough, since the system reuses them. Nor is a process group, since workers can leave it.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

#: This variable gets a new value at each start. It identifies a worker that has left its parent and its session.
LAUNCH_TOKEN_VARIABLE = "WHEELJAR_STARTED"
POLL_SECONDS = 0.05
_KILL_TIMEOUT_SECONDS = 10


@dataclass
class ProcessTree:
    launch_token: str
    #: The log's path, with symlinks resolved.
    log_path: str
    #: The first process, unless its start was interrupted before it could be recorded.
    pid: int = 0
    #: The creation time of each process in the last scan, by pid. The pids are strings, for JSON.
    creation_times: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> ProcessTree:
        return cls(record["mark"], record["log"], record["pid"], record["seen"])

    def to_json(self) -> dict[str, object]:
        """Return the fields for ``record.json``. Other releases read these keys."""
        return {"mark": self.launch_token, "log": self.log_path, "pid": self.pid, "seen": self.creation_times}

    def set_first_process(self, pid: int) -> None:
        self.pid = pid
        with suppress(psutil.NoSuchProcess):
            self.creation_times = {str(pid): psutil.Process(pid).create_time()}

    def list_processes(self) -> list[psutil.Process]:
        """List the live processes: those identified directly, their descendants, and the rest of their sessions."""
        lineage: dict[psutil.Process, tuple[int, int]] = {}
        matches = set()
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                lineage[process] = (process.ppid(), pid if sys.platform == "win32" else os.getsid(pid))
                if self._is_identified(process):
                    matches.add(process)
        while True:
            pids = {process.pid for process in matches}
            # A job that was passed to a scheduler inherits our variable, but its session's leader is not ours.
            other_pids = {process.pid for process in lineage.keys() - matches}
            sessions = {lineage[process][1] for process in matches} - other_pids
            related = {
                process for process, (parent, session) in lineage.items() if parent in pids or session in sessions
            }
            if related <= matches:
                break
            matches |= related
        self.creation_times = {str(process.pid): process.create_time() for process in matches}
        return sorted(filter(_is_alive, matches), key=lambda process: (process.pid != self.pid, process.pid))

    def _is_identified(self, process: psutil.Process) -> bool:
        if self.creation_times.get(str(process.pid)) == process.create_time():
            return True
        if process.environ().get(LAUNCH_TOKEN_VARIABLE) == self.launch_token:
            return True
        # A worker that sets its own title overwrites its environment.
        return _is_writing_to(process, self.log_path)

    def terminate_all(self, grace_seconds: float) -> bool:
        """Terminate the processes, and kill any that remain after ``grace_seconds``. Return whether any did."""
        # Resume them too, since a suspended process cannot handle the signal.
        self._signal_all(psutil.Process.terminate, psutil.Process.resume)
        deadline = time.monotonic() + grace_seconds
        while self.list_processes() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        was_killed = False
        deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
        # Repeat, in case a process forked after the scan.
        while self._signal_all(psutil.Process.kill) and time.monotonic() < deadline:
            was_killed = True
            time.sleep(POLL_SECONDS)
        return was_killed

    def _signal_all(self, *actions: Callable[[psutil.Process], None]) -> bool:
        processes = self.list_processes()
        for action in actions:
            for process in processes:
                with suppress(psutil.Error):
                    action(process)
        return bool(processes)


def _is_alive(process: psutil.Process) -> bool:
    """Return whether ``process`` has a live thread. After its main thread exits it is a zombie, but holds its ports."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def _is_writing_to(process: psutil.Process, log_path: str) -> bool:
    """Return whether the standard output or error of ``process`` is ``log_path``. Linux only."""
    return any(os.path.realpath(f"/proc/{process.pid}/fd/{fd}") == log_path for fd in (1, 2))
