"""The launcher's exceptions, and how it stops a running program with a one-line message."""

import atexit
import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

#: Saved here because os.write is wrapped during a first start.
_original_write = os.write


class WheeljarError(Exception):
    """An error that the user can fix. The message names the cause and the fix."""


class CorruptArchiveError(WheeljarError):
    """An archive's contents do not match its central directory or its index."""

    def __init__(self, container: str, entry: str, reason: str) -> None:
        super().__init__(f"{container} is damaged at {entry} ({reason}). Copy or build it again.")
        self.reason = reason


class ArchiveReplacedError(WheeljarError):
    """The archive was replaced or removed, so the running program can no longer read it."""


class FatalExit(SystemExit):
    """Raised by :func:`exit_with_error` to exit the program."""


def exit_with_error(error: WheeljarError) -> "NoReturn":
    """Print ``error`` as one line and exit.

    If we raised ImportError or OSError instead, the program might treat it as a missing optional module or file, and go
    on to give a wrong result.
    """
    flush_streams()
    try:
        _original_write(2, f"wheeljar: {error}\n".encode("utf-8", "backslashreplace"))
    except OSError:
        pass
    multiprocessing = sys.modules.get("multiprocessing")
    # A multiprocessing pool hangs if one of its workers exits, so raise an ordinary exception there.
    if multiprocessing and getattr(multiprocessing, "parent_process", type(None))():
        raise RuntimeError(f"wheeljar: {error}") from None
    threading = sys.modules.get("threading")
    if threading and any(not thread.daemon or thread.ident == get_ident() for thread in threading.enumerate()[1:]):
        exit_immediately()  # SystemExit would end one thread, and the others may wait for it.
    atexit.register(exit_immediately)  # The program may swallow even SystemExit.
    raise FatalExit(1) from None


def exit_with_corruption_error(container: str, entry: str, reason: str) -> "NoReturn":
    exit_with_error(CorruptArchiveError(container, entry, reason))


def exit_immediately() -> "NoReturn":
    flush_streams()
    os._exit(1)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass


def drop_launcher_frames(error: BaseException) -> None:
    """Strip the leading launcher frames from ``error``'s traceback. A bare ``raise`` does not add them again."""
    while error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename.startswith("<frozen _wheeljar"):
        error.__traceback__ = error.__traceback__.tb_next
