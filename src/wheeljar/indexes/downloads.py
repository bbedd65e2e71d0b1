"""Fetches a locked file from the cache, a path or a URL, and verifies its hash."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging import pylock

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, hash_file, hash_values
from wheeljar.indexes.connection import IndexConnection
from wheeljar.indexes.hashes import HASH_ALGORITHMS, compute_digest
from wheeljar.progress import Task
from wheeljar.project.requirements import to_local_path
from wheeljar.project.url_credentials import strip_credentials

LockedFile = pylock.PackageWheel | pylock.PackageSdist | pylock.PackageArchive


def get_file_name(locked: LockedFile) -> str:
    if not isinstance(locked, pylock.PackageArchive):
        return Path(locked.filename).name
    return Path(locked.path or unquote(urlsplit(locked.url or "").path)).name


class Downloader:
    def __init__(self, cache: BuildCache, connection: IndexConnection) -> None:
        self._connection = connection
        self._cache = cache

    def fetch_file(self, locked: LockedFile, base_directory: Path, task: Task | None = None) -> tuple[Path, str]:
        """Return the cached path of ``locked`` and its SHA-256. If it has no hash, it is fetched every time.

        A download's progress is recorded in ``task``.
        """
        name = get_file_name(locked)
        hashes = {algorithm: value.lower() for algorithm, value in locked.hashes.items()}
        local_path = _get_local_file(locked, base_directory)
        if not hashes:
            path = self._cache.make_temp_directory() / name
            self._copy_or_download(local_path, locked.url or "", path, task)
            wheel = self._cache.add_wheel(path, is_snapshot=False)
            return wheel.path, wheel.sha256
        if HASH_ALGORITHMS.isdisjoint(hashes):
            raise WheeljarError(
                f"cannot verify {name}: the lock has only {', '.join(hashes)} hashes, which are not supported. "
                "Lock again with sha256 hashes."
            )
        key = hash_values(hashes.get("sha256") or repr(sorted(hashes.items())), name)
        # A file that was rebuilt in place must fail its check, whether or not the cache has the earlier one.
        has_changed = local_path and local_path.is_file() and not _verify_hashes(local_path, hashes)
        if not has_changed and (entry := self._cache.get_entry("wheels", key)):
            if (entry / name).is_file() and (sha256 := _verify_hashes(entry / name, hashes)):
                return entry / name, sha256
            self._cache.discard_entry(entry)
        path = self._cache.make_temp_directory() / name
        origin = self._copy_or_download(local_path, locked.url or "", path, task)
        sha256 = _verify_hashes(path, hashes)
        if sha256 is None:
            expected = ", ".join(f"{algorithm}:{value}" for algorithm, value in hashes.items())
            raise WheeljarError(
                f"hash mismatch for {name} from {origin}: the lock has {expected}, but the file has "
                f"sha256:{hash_file(path)}. Check where it comes from; if the change is expected, lock again."
            )
        return self._cache.put_entry("wheels", key, path.parent) / name, sha256

    def _copy_or_download(self, source: Path | None, url: str, destination: Path, task: Task | None) -> str:
        if source:
            try:
                shutil.copyfile(source, destination)
            except FileNotFoundError:
                raise WheeljarError(f"the locked file {source} does not exist. Restore it, or lock again.") from None
            return str(source)
        if self._connection.is_offline:
            raise WheeljarError(
                f"{destination.name} is not in the cache, and uv is set to work offline. "
                "Build once with the network, without UV_OFFLINE."
            )
        self._connection.http_client.download_file(url, destination, task or Task(destination.name))
        return strip_credentials(url)


def _get_local_file(locked: LockedFile, base_directory: Path) -> Path | None:
    url = urlsplit(locked.url or "")
    is_local = locked.path or url.scheme == "file"
    return base_directory / (locked.path or to_local_path(url.geturl())) if is_local else None


def _verify_hashes(path: Path, hashes: Mapping[str, str]) -> str | None:
    """Return the SHA-256 of ``path``, or None if it differs from any of ``hashes`` with a supported algorithm."""
    expected = {algorithm: value for algorithm, value in hashes.items() if algorithm in HASH_ALGORITHMS}
    if any(compute_digest(path, algorithm, value) != value for algorithm, value in expected.items()):
        return None
    return expected.get("sha256") or hash_file(path)
