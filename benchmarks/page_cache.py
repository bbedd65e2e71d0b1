"""Evicts specific files from the page cache."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from benchmarks.timing import time_command


def list_files(roots: Iterable[Path]) -> Iterator[str]:
    for root in roots:
        for path in [root] if root.is_file() else root.rglob("*"):
            if path.is_file():
                yield str(path)


@cache
def list_interpreter_files(python: Path) -> list[str]:
    """List the executable, shared library and standard library of ``python``."""
    library = Path(time_command([python, "-c", "import os; print(os.__file__)"]).output.decode().strip()).parent
    stdlib = [path for path in library.iterdir() if path.name not in ("site-packages", "test")]
    return list(list_files([python.resolve(), *library.parent.glob("libpython*"), *stdlib]))


def evict_files(files: Iterable[str]) -> None:
    """Evict ``files``, except for pages that a running process has mapped."""
    os.sync()  # Dirty pages cannot be evicted.
    for path in files:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(descriptor)
