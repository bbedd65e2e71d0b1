"""Starts an application in the background, and stops it. Each source or archive has one record and one log."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from wheeljar.boot.system import cache, lru
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.system.locks import FileLock
from wheeljar.cache.build_cache import hash_values
from wheeljar.pack.writer import open_atomic_output
from wheeljar.progress import Progress
from wheeljar.run.command import LaunchCommand
from wheeljar.run.process_tree import LAUNCH_TOKEN_VARIABLE, POLL_SECONDS, ProcessTree
from wheeljar.run.readiness import ReadinessProbe

_RECORDS_DIRECTORY, _RECORD_FILE = "wj-started", "record.json"
#: Without --ready, an application counts as started once it has run for this long.
_MIN_UPTIME_SECONDS = 1.0
#: The grace period for stopping an application that never became ready.
_SHORT_GRACE_SECONDS = 3.0
_FIRST_PROBE_TIMEOUT_SECONDS = 2.0
_MAX_LOGS = 100
_MAX_TAIL_LINES, _MAX_TAIL_BYTES = 30, 8192


@dataclass(frozen=True)
class ProcessRecord:
    source: Path
    #: The working directory of ``start``.
    working_directory: Path
    process_tree: ProcessTree


def start_application(
    source: Path,
    create_command: Callable[[], LaunchCommand],
    probe: ReadinessProbe | None,
    timeout: float,
    progress: Progress,
) -> ProcessRecord:
    """Start ``source`` and wait until it is ready. On failure or interruption, stop all its processes."""
    source = _normalize_source_path(source)
    directory = _get_record_directory(source)
    for old_record in select_evictable():
        delete_record(old_record)
    directory.mkdir(parents=True, exist_ok=True)
    with _hold_start_lock(directory, source):
        if (previous := _read_record(directory)) and (running := previous.process_tree.list_processes()):
            raise WheeljarError(f"{source} is already running, as pid {running[0].pid}. Stop it with `wheeljar stop`.")
        command = create_command()
        if probe and not probe.get_failure_reason(_FIRST_PROBE_TIMEOUT_SECONDS):
            raise WheeljarError(
                f"{probe} is already answering, so wheeljar cannot tell when {source.name} is ready. "
                "Stop the program that is answering, or use another port."
            )
        record = ProcessRecord(source, Path.cwd(), ProcessTree(secrets.token_hex(16), str(directory / "output.log")))
        _write_record(directory, record)
        progress.step(f"Waiting for {probe or source.name}")
        with _raise_on_signals():
            try:
                process = _spawn_process(command, record.process_tree)
                _write_record(directory, record)
                failure = _wait_until_ready(process, record.process_tree, probe, timeout)
                if not failure:
                    _write_record(directory, record)
                    return record
            except BaseException:
                record.process_tree.terminate_all(_SHORT_GRACE_SECONDS)
                raise
            record.process_tree.terminate_all(_SHORT_GRACE_SECONDS)
            process.wait()
        raise WheeljarError(f"{source.name} {failure}. {_format_log_tail(Path(record.process_tree.log_path))}")


def find_running_record(source: Path | None) -> ProcessRecord | None:
    """Find the record of ``source`` if it is running. Default: the working directory, or the only one started there."""
    source_record = _read_record(_get_record_directory(_normalize_source_path(source or Path())))
    if source_record and source_record.process_tree.list_processes():
        return source_record
    if source:
        if source_record is None and not source.exists():
            raise WheeljarError(
                f"{source} does not exist and was never started. Use the same path that you gave `wheeljar start`."
            )
        return None
    matches = [
        record
        for record in list_records()
        if record.working_directory == Path.cwd() and record.process_tree.list_processes()
    ]
    if len(matches) > 1:
        names = ", ".join(sorted(str(record.source) for record in matches))
        raise WheeljarError(
            f"{len(matches)} applications were started from this directory: {names}. Name the one to stop."
        )
    return matches[0] if matches else None


def list_records() -> list[ProcessRecord]:
    """List all records, running or not, most recently written first."""
    records = filter(None, map(_read_record, Path(cache.find_writable_root(), _RECORDS_DIRECTORY).glob("*")))
    return sorted(records, key=get_last_write_time, reverse=True)


def get_last_write_time(record: ProcessRecord) -> float:
    directory = os.path.dirname(record.process_tree.log_path)
    return max((last_used for _, last_used in lru.list_by_last_use(directory)), default=0)


def select_evictable() -> list[ProcessRecord]:
    """Return the records whose logs exceed the limits on count and age."""
    return lru.select_evictable(
        [(record, get_last_write_time(record)) for record in list_records()], max_count=_MAX_LOGS
    )


def delete_record(record: ProcessRecord) -> bool:
    """Delete ``record`` and its log. Return False if the application is running or starting."""
    directory = _get_record_directory(record.source)
    with suppress(WheeljarError, FileNotFoundError), _hold_start_lock(directory, record.source):
        if (current := _read_record(directory)) and not current.process_tree.list_processes():
            shutil.rmtree(directory, ignore_errors=True)
            return True
    return False


def stop_application(record: ProcessRecord, timeout: float) -> bool:
    """Stop the processes of ``record``. Return whether any had to be killed after ``timeout`` seconds."""
    was_killed = record.process_tree.terminate_all(timeout)
    if survivors := record.process_tree.list_processes():
        pids = ", ".join(str(process.pid) for process in survivors)
        raise WheeljarError(f"cannot stop pid {pids} of {record.source}. Stop it as the user that it runs as.")
    return was_killed


def _normalize_source_path(source: Path) -> Path:
    """Resolve ``source``, except a symlink to an archive: a deployment may repoint it while the old archive runs."""
    path = source.resolve() if source.is_dir() else source.parent.resolve() / source.name
    return path.parent if path.name == "pyproject.toml" else path


def _get_record_directory(source: Path) -> Path:
    return Path(cache.find_writable_root(), _RECORDS_DIRECTORY, hash_values(str(source))[:16])


def _write_record(directory: Path, record: ProcessRecord) -> None:
    fields = {
        "source": str(record.source),
        "working_folder": str(record.working_directory),
        **record.process_tree.to_json(),
    }
    with open_atomic_output(directory / _RECORD_FILE, executable=False) as file:
        file.write(json.dumps(fields).encode())


def _read_record(directory: Path) -> ProcessRecord | None:
    try:
        fields = json.loads((directory / _RECORD_FILE).read_bytes())
    except FileNotFoundError, ValueError:  # Never started, or truncated by a system crash.
        return None
    return ProcessRecord(Path(fields["source"]), Path(fields["working_folder"]), ProcessTree.from_json(fields))


@contextmanager
def _hold_start_lock(directory: Path, source: Path) -> Iterator[None]:
    lock = FileLock(str(directory / "lock"))
    try:
        if not lock.acquire(wait=False):
            raise WheeljarError(f"{source} is already being started. Wait for that `wheeljar start` to return.")
        yield
    finally:
        lock.release()


@contextmanager
def _raise_on_signals() -> Iterator[None]:
    """Turn termination signals into exceptions, so that cleanup runs as it does after Ctrl-C."""
    signums = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    signums = [signum for signum in signums if signal.getsignal(signum) == signal.SIG_DFL]
    for signum in signums:
        signal.signal(signum, lambda signum, frame: sys.exit(128 + signum))
    try:
        yield
    finally:
        for signum in signums:
            signal.signal(signum, signal.SIG_DFL)


def _spawn_process(command: LaunchCommand, process_tree: ProcessTree) -> subprocess.Popen[bytes]:
    Path(process_tree.log_path).write_bytes(b"")
    with open(process_tree.log_path, "ab") as log:
        process = subprocess.Popen(
            command.argv,
            # Python buffers output to a file, and would lose it if it were killed.
            env={"PYTHONUNBUFFERED": "1", **command.environ, LAUNCH_TOKEN_VARIABLE: process_tree.launch_token},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    process_tree.set_first_process(process.pid)
    return process


def _wait_until_ready(
    process: subprocess.Popen[bytes], process_tree: ProcessTree, probe: ReadinessProbe | None, timeout: float
) -> str:
    """Wait until the application is ready. Return the reason for a failure, or an empty string."""
    deadline = time.monotonic() + (timeout if probe else min(timeout, _MIN_UPTIME_SECONDS))
    while True:
        remaining_seconds = deadline - time.monotonic()
        if probe:
            failure_reason = probe.get_failure_reason(max(POLL_SECONDS, remaining_seconds))
        else:
            failure_reason = "the minimum uptime has not elapsed" if remaining_seconds > 0 else ""
        # Check this after the probe, so that a response from another program does not count.
        processes = process_tree.list_processes()
        # Do not reap the first process yet: even as a zombie, it identifies the application's session.
        status = None if processes and processes[0].pid == process.pid else process.poll()
        if status or (status == 0 and not process_tree.list_processes()):  # A daemon's first process exits with 0.
            outcome = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            return f"{outcome} before it was ready"
        if not failure_reason:
            return ""
        if probe and time.monotonic() >= deadline:
            outcome = f"was not ready after {timeout:g} s, and has been stopped"
            return f"{outcome}: {failure_reason}. Check --ready and --timeout"
        time.sleep(POLL_SECONDS)


def _format_log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-_MAX_TAIL_LINES:]
    return "\n".join([f"The end of {log}:", *lines]) if lines else f"It wrote nothing to {log}."
