"""Kills a process after seeded random delays."""

import contextlib
import os
import random
import signal
import subprocess
import time


def generate_kill_delays(action, count):
    """Return ``count`` delays spread over the duration of ``action``. The first is short, in case that run was slow."""
    start_time = time.monotonic()
    action()
    duration = time.monotonic() - start_time
    rng = random.Random(count)
    return [0.01, *(rng.uniform(0.1, 1) * duration for _ in range(count - 1))]


def kill_after(delay, command, env, kill=os.killpg):
    """Start ``command``, send SIGKILL after ``delay`` seconds, and return whether it was still running."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as process:
        time.sleep(delay)
        with contextlib.suppress(ProcessLookupError):
            kill(process.pid, signal.SIGKILL)
    return process.returncode == -signal.SIGKILL
