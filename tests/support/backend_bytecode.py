"""Adds bytecode to the build backends in the tests' uv cache.

uv installs a backend into a new environment for each build, where Python compiles it again. That is most of the time
that a backend takes. uv links every file of a cached wheel into that environment, so bytecode there is reused.
"""

import compileall
import tempfile
from pathlib import Path
from py_compile import PycInvalidationMode

from support.factories import make_project
from support.processes import run_wheeljar
from wheeljar.boot.system.locks import FileLock

BACKENDS = ("flit_core", "hatchling", "setuptools")
DEPENDENCIES = ("packaging", "pathspec", "pluggy", "tomlkit", "trove_classifiers")


def _find_cached_packages(uv_cache, name):
    return [path.parent for path in uv_cache.glob(f"archive-v*/*/{name}/__init__.py")]


def compile_backends(uv_cache):
    lock = FileLock(f"{uv_cache}.lock")  # pytest-xdist's workers share the cache.
    lock.acquire()
    try:
        for backend in BACKENDS:
            if not _find_cached_packages(uv_cache, backend):
                with tempfile.TemporaryDirectory() as directory:
                    run_wheeljar("build", make_project(Path(directory), backend=backend), check=False)
        for name in (*BACKENDS, *DEPENDENCIES):
            for package in _find_cached_packages(uv_cache, name):
                if not (package / "__pycache__").exists():
                    compileall.compile_dir(package, quiet=2, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    finally:
        lock.release()
