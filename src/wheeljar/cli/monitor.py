"""Tracks what a command is waiting for, and shows it on a terminal or in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
lazy from concurrent.futures import Future

import click
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.spinner import Spinner
lazy from rich.table import Table
lazy from rich.text import Text

from wheeljar.boot.tools.sizes import format_size
from wheeljar.progress import Progress, Task

#: A build that ends before the first refresh shows nothing, and does not import rich.
_REFRESH_SECONDS = 0.2
_MAX_TERMINAL_ROWS = 8
#: A log gets a line for each step that takes this long.
_SLOW_SECONDS = 5
#: The longest time without a line in a log.
_HEARTBEAT_SECONDS = 20


class ProgressSnapshot(NamedTuple):
    #: The oldest first.
    tasks: list[Task]
    #: As in "Wheels: 12/78 fetched, 9/12 compiled". Empty if no tracked future is pending.
    counts: str


def _format_bytes(task: Task) -> str:
    if task.total_bytes:
        return f"{format_size(task.completed_bytes)} of {format_size(task.total_bytes)}"
    return format_size(task.completed_bytes) if task.completed_bytes else ""


def _get_elapsed_seconds(task: Task) -> float:
    return time.monotonic() - task.start_time


class LogView:
    """Prints a line when a step becomes slow and when it ends, and a heartbeat when there is no other output."""

    def __init__(self) -> None:
        self._reported_tasks: list[Task] = []
        self._last_line_time = time.monotonic()

    def print_line(self, line: str) -> None:
        click.echo(line, err=True)
        self._last_line_time = time.monotonic()

    def refresh(self, snapshot: ProgressSnapshot) -> None:
        for task in snapshot.tasks:
            if task not in self._reported_tasks and _get_elapsed_seconds(task) >= _SLOW_SECONDS:
                self._reported_tasks.append(task)
                self.print_line(f"{self._describe_task(task)} ...")
        if time.monotonic() - self._last_line_time >= _HEARTBEAT_SECONDS:
            pending = ", ".join(map(self._describe_task, snapshot.tasks))
            self.print_line(f"Still working: {'; '.join(filter(None, [snapshot.counts, pending]))}")

    def _describe_task(self, task: Task) -> str:
        details = filter(None, [_format_bytes(task), f"{_get_elapsed_seconds(task):.0f} s"])
        return f"{task.text} ({', '.join(details)})"

    def finish_task(self, task: Task) -> None:
        if task in self._reported_tasks:
            self.print_line(f"{task.text} took {_get_elapsed_seconds(task):.0f} s")

    def close(self) -> None:
        """A log needs no cleanup."""


class TerminalView:
    """Redraws the pending steps in place, and erases them at the end."""

    def __init__(self) -> None:
        self._live: Live | None = None

    def print_line(self, line: str) -> None:
        if self._live:
            self._live.console.print(Text(line), soft_wrap=True)
        else:
            click.echo(line, err=True)

    def refresh(self, snapshot: ProgressSnapshot) -> None:
        if not self._live:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        table = Table.grid(padding=(0, 1))
        for _ in ("spinner", "text", "duration", "bar", "bytes"):
            table.add_column(no_wrap=True, overflow="ellipsis")
        for task in snapshot.tasks[:_MAX_TERMINAL_ROWS]:
            spinner = Spinner("line")
            spinner.start_time = task.start_time
            bar = ProgressBar(task.total_bytes, task.completed_bytes, width=20) if task.total_bytes else ""
            duration = Text(f"{_get_elapsed_seconds(task):.0f} s", style="dim", justify="right")
            table.add_row(spinner, Text(task.text), duration, bar, _format_bytes(task))
        lines = Table.grid()
        lines.add_row(table)
        if snapshot.counts:
            lines.add_row(Text(snapshot.counts, style="dim", no_wrap=True))
        self._live.update(lines, refresh=True)

    def finish_task(self, task: Task) -> None:
        """The next refresh removes its row."""

    def close(self) -> None:
        if self._live:
            self._live.stop()


class ProgressMonitor(Progress):
    """Records the pending work of all threads, and passes it to a view at regular intervals."""

    def __init__(self, view: LogView | TerminalView, *, is_verbose: bool) -> None:
        self._view = view
        self._is_verbose = is_verbose
        self._lock = threading.Lock()
        self._tasks: list[Task] = []
        #: The task of the latest ``step`` call. It lasts until another task starts.
        self._current_step: Task | None = None
        self._futures: dict[str, list[Future[Any]]] = {}

    def step(self, text: str) -> None:
        with self._lock:
            self._current_step = self._start_task(text)

    @contextmanager
    def track_task(self, text: str) -> Iterator[Task]:
        with self._lock:
            self._tasks.append(task := self._start_task(text))
        try:
            yield task
        finally:
            with self._lock:
                self._tasks.remove(task)
                self._view.finish_task(task)

    def _start_task(self, text: str) -> Task:
        if self._current_step:
            self._view.finish_task(self._current_step)
            self._current_step = None
        if self._is_verbose:
            self._view.print_line(text)
        return Task(text)

    def track_future(self, label: str, future: Future[Any]) -> None:
        with self._lock:
            self._futures.setdefault(label, []).append(future)

    def note(self, text: str) -> None:
        with self._lock:
            self._view.print_line(text)

    def warn(self, text: str) -> None:
        self.note(f"wheeljar: warning: {text}")

    def _take_snapshot(self) -> ProgressSnapshot:
        done = {label: sum(future.done() for future in futures) for label, futures in self._futures.items()}
        counts = ", ".join(f"{done[label]}/{len(futures)} {label}" for label, futures in self._futures.items())
        is_pending = sum(done.values()) < sum(map(len, self._futures.values()))
        tasks = [*self._tasks, *filter(None, [self._current_step])]
        return ProgressSnapshot(tasks, f"Wheels: {counts}" if is_pending else "")

    @contextmanager
    def run_refresh_thread(self) -> Iterator[None]:
        stopped = threading.Event()

        def refresh_until_stopped() -> None:
            while not stopped.wait(_REFRESH_SECONDS):
                with self._lock:
                    self._view.refresh(self._take_snapshot())

        thread = threading.Thread(target=refresh_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            self._view.close()
