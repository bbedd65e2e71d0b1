import subprocess

import psutil
import pytest


@pytest.fixture
def processes():
    """A function that registers a process that the test started. Any that still run are killed at teardown."""
    started = []

    def register_process(process):
        started.append(psutil.Process(process.pid if isinstance(process, subprocess.Popen) else int(process)))
        return started[-1]

    yield register_process
    for process in filter(psutil.Process.is_running, started):
        process.kill()
