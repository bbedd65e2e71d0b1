"""Builds and caches each wheel's bytecode pack and index segment."""

import marshal
import threading
import zlib
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from wheeljar.boot import add_checksum, verify_checksum
from wheeljar.boot.archive.regions import RandomAccessFile, Region, Span
from wheeljar.cache.build_cache import BuildCache, WheelFile, hash_file, hash_values
from wheeljar.compile.fingerprint import hash_compiler_sources
from wheeljar.compile.index_segment import IndexSegment
from wheeljar.progress import Progress
from wheeljar.targets.interpreters import PythonInterpreter
lazy from wheeljar.compile.segment_builder import build_segment


@dataclass(frozen=True)
class CompiledWheel:
    wheel: WheelFile
    segment: IndexSegment
    #: Its bytecode, unless it has none.
    pack_path: Path | None


def read_span(wheel: WheelFile, span: Span, name: str) -> bytes:
    with closing(RandomAccessFile(str(wheel.path))) as file:
        return Region(file).read_span(span, name)


class WheelCompiler:
    def __init__(
        self, cache: BuildCache, scan_pool: Executor, pool: Executor, progress: Progress, *, bytecode: bool = True
    ) -> None:
        self._has_bytecode = bytecode
        self._cache = cache
        self._scan_pool = scan_pool
        self._compile_pool = pool
        self._progress = progress
        self._futures: dict[str, Future[CompiledWheel]] = {}
        self._lock = threading.Lock()

    def submit_wheel(
        self, wheel: WheelFile, python: PythonInterpreter, metadata: Mapping[str, bytes] | None = None
    ) -> Future[CompiledWheel]:
        """Start compiling ``wheel``. Only the application has ``metadata``: extra files for its .dist-info."""
        metadata_parts = [piece for item in (metadata or {}).items() for piece in item]
        compiler_parts = (python.version_string, hash_compiler_sources(), str(self._has_bytecode))
        key = hash_values(wheel.sha256, wheel.path.name, *compiler_parts, *metadata_parts)
        with self._lock:
            if key not in self._futures:
                self._futures[key] = self._scan_pool.submit(self._compile_wheel, key, wheel, python, metadata)
                self._progress.track_future("compiled", self._futures[key])
            return self._futures[key]

    def _compile_wheel(
        self, key: str, wheel: WheelFile, python: PythonInterpreter, metadata: Mapping[str, bytes] | None
    ) -> CompiledWheel:
        kind = "snapshot-parts" if wheel.is_snapshot else "parts"
        if entry := self._cache.get_entry(kind, key):
            if compiled := _load_cache_entry(entry, wheel):
                return compiled
            self._cache.discard_entry(entry)
        directory = self._cache.make_temp_directory()
        with self._progress.track_task(f"Compiling {wheel.name}"):
            segment = build_segment(
                wheel, python, metadata, directory / "pack", self._compile_pool, self._cache, self._has_bytecode
            )
        (directory / "part").write_bytes(add_checksum(zlib.compress(marshal.dumps(vars(segment)), 1)))
        entry = self._cache.put_entry(kind, key, directory)
        return CompiledWheel(wheel, segment, entry / "pack" if segment.pack_sha256 else None)


def _load_cache_entry(entry: Path, wheel: WheelFile) -> CompiledWheel | None:
    try:
        data = verify_checksum((entry / "part").read_bytes())
        segment = IndexSegment(**marshal.loads(zlib.decompress(data))) if data else None
        if segment is None or (segment.pack_sha256 and hash_file(entry / "pack") != segment.pack_sha256):
            return None
    except FileNotFoundError:
        return None
    return CompiledWheel(wheel, segment, entry / "pack" if segment.pack_sha256 else None)
