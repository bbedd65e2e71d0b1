"""Makes a ``sitecustomize`` on PYTHONPATH, such as a tracing agent, run after the archive's packages are visible.

Python runs it before it opens the archive. Running it again in that process would leave the first run's threads,
patches and module state behind. So the launcher restarts Python with PYTHONPATH deferred, which discards them.
"""

import os
import sys
from _frozen_importlib_external import PathFinder

from ..system import machine
from ..system.syscalls import log_debug
from .interpreter import DEFERRED_PYTHONPATH_VARIABLE, defer_python_path, replace_process

_ENTRY_PREFIX = b"PYTHONPATH="


def restart_for_sitecustomize() -> None:
    """Restart Python if it has run a ``sitecustomize`` from PYTHONPATH."""
    if sys.flags.ignore_environment or sys.flags.no_site or DEFERRED_PYTHONPATH_VARIABLE in os.environ:
        return
    # The sitecustomize may have changed os.environ, to remove itself or to record that it has run.
    initial_block = machine.read_proc("self/environ")
    if initial_block and _ENTRY_PREFIX not in initial_block:
        return
    entries = (entry.partition("=") for entry in os.fsdecode(initial_block).split("\0"))
    initial_environ = {name: value for name, separator, value in entries if name and separator} or dict(os.environ)
    if not has_sitecustomize(initial_environ.get("PYTHONPATH", "")):
        return
    from .settings import split_options

    if split_options(sys.orig_argv[1:])[1] != sys.argv:  # Never restart a debugger that is running the archive.
        return
    log_debug("starting again, to run the sitecustomize on PYTHONPATH after the packages are visible")
    os.environ.clear()
    os.environ.update(initial_environ)
    defer_python_path()
    _cancel_interval_timers()
    sys.stdout = sys.stderr = None  # Discard buffered output, which the second run writes again.
    replace_process([sys.executable, *sys.orig_argv[1:]])


def has_sitecustomize(python_path: str) -> bool:
    if not python_path:
        return False
    spec = PathFinder.find_spec("sitecustomize", [os.path.abspath(entry) for entry in python_path.split(os.pathsep)])
    return spec is not None and spec.loader is not None


def restore_python_path() -> None:
    if DEFERRED_PYTHONPATH_VARIABLE in os.environ:
        os.environ["PYTHONPATH"] = os.environ.pop(DEFERRED_PYTHONPATH_VARIABLE)


def _cancel_interval_timers() -> None:
    """A timer survives ``exec``, but its signal's handler does not, so a sampling profiler's timer would be fatal."""
    if sys.platform != "win32":
        import signal

        timers = {
            signal.SIGALRM: signal.ITIMER_REAL,
            signal.SIGVTALRM: signal.ITIMER_VIRTUAL,
            signal.SIGPROF: signal.ITIMER_PROF,
        }
        for signal_number, timer in timers.items():
            # Without a handler, a wall-clock timer is a timeout that the parent process has set.
            if timer != signal.ITIMER_REAL or callable(signal.getsignal(signal_number)):
                signal.setitimer(timer, 0)
