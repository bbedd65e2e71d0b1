"""Progress reporting for long-running work."""

import time
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any
lazy from concurrent.futures import Future


class Task:
    """A step that is in progress, perhaps concurrently with others."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.start_time = time.monotonic()
        #: The progress of a download. ``total_bytes`` is 0 if it is unknown.
        self.completed_bytes = 0
        self.total_bytes = 0

    def start_transfer(self, total_bytes: int) -> None:
        self.completed_bytes, self.total_bytes = 0, total_bytes

    def add_bytes(self, byte_count: int) -> None:
        self.completed_bytes += byte_count


class Progress:
    """Ignores steps and notes, and reports warnings through ``warnings``. Subclass it to show progress."""

    def step(self, text: str) -> None:
        """Report the start of a step. May be called from any thread."""

    def note(self, text: str) -> None:
        """Report an informational message."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    def track_task(self, text: str) -> AbstractContextManager[Task]:
        """Report a step that lasts until the context exits. Internal: subclasses receive it through ``step``."""
        self.step(text)
        return nullcontext(Task(text))

    def track_future(self, label: str, future: Future[Any]) -> None:
        """Add one wheel's ``future`` to the counter named ``label``. Internal."""


class SilentProgress(Progress):
    def warn(self, text: str) -> None:
        """Ignore the warning about a missing Python, which is relevant only to a build."""


class RecordingProgress(Progress):
    """Forwards everything to another ``Progress``, and also records the warnings."""

    def __init__(self, listener: Progress) -> None:
        self._listener = listener
        self.warnings: list[str] = []

    def step(self, text: str) -> None:
        self._listener.step(text)

    def note(self, text: str) -> None:
        self._listener.note(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self._listener.warn(text)

    def track_task(self, text: str) -> AbstractContextManager[Task]:
        return self._listener.track_task(text)

    def track_future(self, label: str, future: Future[Any]) -> None:
        self._listener.track_future(label, future)
