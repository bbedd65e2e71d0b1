"""The build cache. Each entry is keyed by its inputs, and is added atomically."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, NormalizedName, parse_wheel_filename
from packaging.version import Version

from wheeljar.boot import add_checksum, verify_checksum
from wheeljar.boot.system import cache
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.system.locks import FileLock
from wheeljar.cache import build_eviction

_LOCK_FILE = "lock"


def hash_values(*values: str | bytes) -> str:
    """Hash ``values`` into a cache key."""
    hasher = hashlib.sha256()
    for value in values:
        data = os.fsencode(value)
        hasher.update(b"%d:%b" % (len(data), data))
    return hasher.hexdigest()[:32]


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@dataclass(frozen=True)
class WheelFile:
    path: Path
    sha256: str
    #: True if it was built from a path or a git commit, so its version does not identify its contents.
    is_snapshot: bool = False

    @cached_property
    def _parsed_filename(self) -> tuple[NormalizedName, Version, object, frozenset[Tag]]:
        try:
            return parse_wheel_filename(self.path.name)
        except InvalidWheelFilename as error:
            raise WheeljarError(f"{error}. Restore the wheel's original file name.") from None

    @property
    def name(self) -> NormalizedName:
        return self._parsed_filename[0]

    @property
    def version(self) -> Version:
        return self._parsed_filename[1]

    @property
    def tags(self) -> frozenset[Tag]:
        return self._parsed_filename[3]

    @property
    def is_pure(self) -> bool:
        return any(tag.platform == "any" for tag in self.tags)


class BuildCache:
    """Entries are directories: ``<kind>/<key>/``."""

    def __init__(self, root: Path, scratch_directory: Path) -> None:
        self.root = root
        self._scratch_root = scratch_directory
        self.added_kinds: set[str] = set()
        #: Context managers that stay open until the build ends.
        self.resources = ExitStack()

    def make_temp_directory(self) -> Path:
        """Create an empty directory that is deleted when the build ends."""
        return Path(tempfile.mkdtemp(dir=self._scratch_root))

    def get_entry(self, kind: str, key: str) -> Path | None:
        entry = self.root / kind / key
        try:
            os.utime(entry)  # Entries are evicted by age.
        except FileNotFoundError:
            return None
        return entry

    def put_entry(self, kind: str, key: str, directory: Path) -> Path:
        """Move the scratch ``directory`` into the cache, unless another build has already added the entry."""
        entry = self.root / kind / key
        entry.parent.mkdir(exist_ok=True)
        self.added_kinds.add(kind)
        try:
            directory.rename(entry)
        except OSError:
            if not entry.is_dir():
                raise
        return entry

    def get_or_compute(self, kind: str, key: str, compute: Callable[[], bytes]) -> bytes:
        """Return the cached bytes. If they are missing or corrupt, call ``compute`` and cache its result."""
        if not (data := self.get_bytes(kind, key)):
            self.put_bytes(kind, key, data := compute())
        return data

    def get_bytes(self, kind: str, key: str) -> bytes | None:
        if entry := self.get_entry(kind, key):
            with suppress(FileNotFoundError):
                return verify_checksum((entry / "data").read_bytes())
        return None

    def put_bytes(self, kind: str, key: str, data: bytes) -> None:
        """Store ``data`` under ``key``, replacing any existing value."""
        directory = self.make_temp_directory()
        (directory / "data").write_bytes(add_checksum(data))
        try:
            os.replace(directory / "data", self.root / kind / key / "data")
        except FileNotFoundError, PermissionError:  # Windows refuses while another build reads it.
            self.put_entry(kind, key, directory)

    def discard_entry(self, entry: Path) -> None:
        """Remove the corrupt ``entry``."""
        with suppress(FileNotFoundError):
            entry.rename(self.make_temp_directory() / entry.name)

    def add_wheel(self, path: Path, *, is_snapshot: bool) -> WheelFile:
        """Move the wheel ``path`` into the cache. It must be the only file in a scratch directory."""
        sha256 = hash_file(path)
        key = hash_values(sha256, path.name)
        kind = "snapshot-wheels" if is_snapshot else "wheels"
        if (entry := self.get_entry(kind, key)) and not _has_hash(entry / path.name, sha256):
            self.discard_entry(entry)
        return WheelFile(self.put_entry(kind, key, path.parent) / path.name, sha256, is_snapshot)


def _has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and hash_file(path) == sha256


@contextmanager
def open_build_cache() -> Iterator[BuildCache]:
    """Open the cache, which concurrent builds share. The last one to finish evicts what exceeds the limits."""
    root = Path(cache.find_writable_root(), cache.BUILDS_DIRECTORY)
    root.mkdir(exist_ok=True)
    start_time = time.time() - 1  # File times are coarse.
    lock = FileLock(str(root / _LOCK_FILE))
    lock.acquire(shared=True)
    try:
        scratch_root = root / build_eviction.SCRATCH_DIRECTORY
        scratch_root.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch_root, ignore_cleanup_errors=True) as scratch_directory:
            build_cache = BuildCache(root, Path(scratch_directory))
            with build_cache.resources:
                yield build_cache
    finally:
        lock.release()
    with try_exclusive_lock(root) as is_acquired:
        if is_acquired:
            has_grown = build_cache.added_kinds - set(build_eviction.SNAPSHOT_KINDS)
            select = build_eviction.select_evictable if has_grown else build_eviction.select_evictable_snapshots
            build_eviction.remove_entries(root, select(root, start_time))


@contextmanager
def try_exclusive_lock(root: Path) -> Iterator[bool]:
    """Try to lock the cache at ``root`` against builds, and yield whether the lock was acquired.

    Windows has no shared locks, so there a recent scratch directory counts as a running build.
    """
    lock = FileLock(str(root / _LOCK_FILE))
    try:
        yield lock.acquire(wait=False) and (sys.platform != "win32" or not _has_recent_scratch(root))
    finally:
        lock.release()


def _has_recent_scratch(root: Path) -> bool:
    directories = root.glob(f"{build_eviction.SCRATCH_DIRECTORY}/*")
    return any(time.time() - directory.stat().st_mtime < 24 * 3600 for directory in directories)
