"""Finds a CPU wheel of PyTorch. Its default build for Linux brings several gigabytes of CUDA libraries."""

import sys
from pathlib import Path

from benchmarks.programs import get_minor_version
from benchmarks.timing import CommandFailedError, time_command

REQUIREMENT = "torch==2.13.0+cpu"


def download_wheel(python: Path, directory: Path) -> Path | None:
    """Download ``REQUIREMENT`` from pip's configured index, or return None if it has no such wheel."""
    options = ["--no-deps", "--only-binary=:all:", "--python-version", get_minor_version(python), "--dest", directory]
    try:
        time_command([sys.executable, "-m", "pip", "download", *options, REQUIREMENT])
    except CommandFailedError as error:
        if "No matching distribution" not in str(error):
            raise
        return None
    return next(directory.glob("torch-*.whl"))
