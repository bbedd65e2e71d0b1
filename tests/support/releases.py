"""Builds archives with an earlier release of wheeljar, taken from the repository's history."""

import io
import os
import subprocess
import sys
import tarfile

from support.prerequisites import skip_or_fail
from support.processes import REPOSITORY, run

FORMAT_1_COMMIT, FORMAT_2_COMMIT = "2ef23aa", "5f3bc34"


class Release:
    def __init__(self, commit, directory):
        source = subprocess.run(["git", "archive", commit, "src"], cwd=REPOSITORY, capture_output=True, check=False)
        if source.returncode:
            skip_or_fail(f"this clone does not have the commit {commit}")
        with tarfile.open(fileobj=io.BytesIO(source.stdout)) as release:
            release.extractall(directory, filter="data")
        self._env = {**os.environ, "PYTHONPATH": directory / "src", "WHEELJAR_CACHE": directory / "cache"}

    def build(self, source, output, python):
        run(sys.executable, "-m", "wheeljar", "build", source, "-o", output, "--python", python, env=self._env)
        return output
