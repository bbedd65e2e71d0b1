"""Compiles sources with the target's own Python."""

import marshal
import os
import re
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import cache
from importlib.resources import files

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.compile.fingerprint import read_boot_sources
from wheeljar.targets.interpreters import PythonInterpreter

SourceList = list[tuple[str, bytes]]
#: Marshalled code, the text of a syntax error, or None to leave a source to be compiled when it is imported.
CompileResult = bytes | str | None
REGEX_CACHE_MODULE = "import_cache/regex.py"
_FILES_PER_BATCH = 32
#: Finds most of the modules that compile something as they are imported, without parsing the others.
_IMPORT_TIME_COMPILATION = re.compile(rb"\n {0,4}(?:\w[^\n]{0,200}re\.compile\(|@(?:\w+\.)?dataclass)")
#: ``-I`` would do this, but would also ignore the hash seed.
_REMOVE_CWD_FROM_PATH = "import sys; sys.path[:] = filter(None, sys.path)\n"


@cache
def _read_worker_source(name: str) -> str:
    return files(__package__).joinpath("workers", name).read_text("utf-8")


def run_python(python: PythonInterpreter, code: str, stdin: bytes, subject: str, options: Sequence[str] = ()) -> bytes:
    """Run ``code`` in a new process, since the output of ``marshal`` depends on which strings are interned."""
    environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    result = subprocess.run(
        [str(python.executable), "-S", *options, "-c", _REMOVE_CWD_FROM_PATH + code],
        input=stdin,
        env={**environ, "PYTHONHASHSEED": "0"},
        capture_output=True,
        check=False,
    )
    if result.returncode:
        reason = os.fsdecode(result.stderr).strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise WheeljarError(f"{python.executable} failed while compiling {subject}: {reason}. Try another --python.")
    return result.stdout


def compile_batch(python: PythonInterpreter, sources: SourceList, *, lean: bool = False) -> list[CompileResult]:
    """Compile ``sources`` with ``python``. ``lean`` omits docstrings, annotations and column numbers."""
    stdin = marshal.dumps((lean, sources), 2)
    options = ["-X", "no_debug_ranges"] if lean else []
    results: list[CompileResult] = marshal.loads(
        run_python(python, _read_worker_source("compile_worker.py"), stdin, sources[0][0], options)
    )
    return results


def compile_stdlib_regexes(python: PythonInterpreter) -> bytes:
    worker = _read_worker_source("patterns_worker.py")
    return run_python(python, worker, read_boot_sources()[REGEX_CACHE_MODULE], "its regular expressions")


def precompile_sources(python: PythonInterpreter, sources: SourceList) -> dict[str, dict[object, bytes]]:
    """Return, by path, the regular expressions and dataclass methods that importing ``sources`` will compile."""
    selected = {path: source for path, source in sources if _IMPORT_TIME_COMPILATION.search(b"\n" + source)}
    if not selected:
        return {}
    stdin = marshal.dumps((read_boot_sources()[REGEX_CACHE_MODULE], list(selected.values())), 2)
    tables = marshal.loads(run_python(python, _read_worker_source("precompile_worker.py"), stdin, next(iter(selected))))
    return {path: table for path, table in zip(selected, tables, strict=True) if table}


def compile_sources(
    python: PythonInterpreter, sources: SourceList, pool: Executor, build_cache: BuildCache | None
) -> Iterator[tuple[str, CompileResult]]:
    """Submit ``sources`` to ``pool`` immediately, and return ordered results. ``build_cache`` stores each batch."""

    def compile_cached(batch: SourceList) -> list[CompileResult]:
        if build_cache is None:
            return compile_batch(python, batch)
        pieces = (piece for source in batch for piece in source)
        key = hash_values(python.version_string, _read_worker_source("compile_worker.py"), *pieces)
        data = build_cache.get_or_compute("snapshot-bytecode", key, lambda: marshal.dumps(compile_batch(python, batch)))
        results: list[CompileResult] = marshal.loads(data)
        return results

    futures = [(batch, pool.submit(compile_cached, batch)) for batch in _split_into_batches(sources)]
    return (
        (name, result) for batch, future in futures for (name, _), result in zip(batch, future.result(), strict=True)
    )


def _split_into_batches(sources: SourceList) -> Iterator[SourceList]:
    """Split ``sources`` by a hash of their names, so that an edit changes only one batch."""
    batch: SourceList = []
    for source in sources:
        batch.append(source)
        if zlib.crc32(source[0].encode()) % _FILES_PER_BATCH == 0:
            yield batch
            batch = []
    if batch:
        yield batch
