"""Runs inside a host's Python, and records which lines of an archive's launcher run.

coverage.py cannot do this: it ignores frozen code, and its many imports would change what the launcher does.
"""

import sys
from posix import O_APPEND, O_WRONLY, close, open, write

LOG = __file__.removesuffix(".py") + ".log"
_seen = set()


def _on_call(frame, event, argument):
    return _on_line if frame.f_code.co_filename.startswith("<frozen _wheeljar") else None


def _on_line(frame, event, argument):
    line = frame.f_code.co_filename, frame.f_lineno
    if event == "line" and line not in _seen:
        _seen.add(line)
        # Written at once and closed again, since the process may exec, be killed, or count its descriptors.
        try:
            descriptor = open(LOG, O_WRONLY | O_APPEND)
            try:
                write(descriptor, f"{line[0]}:{line[1]}\n".encode())
            finally:
                close(descriptor)
        except OSError:
            pass
    return _on_line


sys.settrace(_on_call)
