"""Enforces the build cache's limits on size and age. The caller must make sure that no build is running."""

import shutil
import time
from pathlib import Path

from wheeljar.boot.system import lru
from wheeljar.boot.system.locks import is_locked
from wheeljar.boot.venv import layout

MAX_CACHE_BYTES = 10 * 1000**3
#: Each edit to an application adds entries of these kinds, so their number is limited too.
SNAPSHOT_KINDS = ("snapshot-sources", "snapshot-wheels", "snapshot-bytecode", "snapshot-parts")
MAX_SNAPSHOTS = 16
SCRATCH_DIRECTORY = "scratch"


def measure_size(directory: Path) -> int:
    paths = [directory, *directory.rglob("*")]
    return sum(path.lstat().st_size for path in paths if path.is_symlink() or path.is_file())


def list_entries(root: Path) -> list[tuple[Path, float]]:
    """Return each entry under ``root`` with its last use time, most recent first."""
    kinds = [root / name for name, _ in lru.list_by_last_use(str(root)) if name != SCRATCH_DIRECTORY]
    entries = [(kind / name, last_use) for kind in kinds for name, last_use in lru.list_by_last_use(str(kind))]
    return sorted(entries, key=lambda entry: -entry[1])


def select_evictable_snapshots(root: Path, cutoff_time: float) -> list[Path]:
    return [
        root / kind / name
        for kind in SNAPSHOT_KINDS
        for name, last_use in lru.list_by_last_use(str(root / kind))[MAX_SNAPSHOTS:]
        if last_use < cutoff_time
    ]


def select_evictable(root: Path, cutoff_time: float) -> list[Path]:
    """Return the entries that exceed the age or size limit, except those used since ``cutoff_time``."""
    last_uses = dict(list_entries(root))
    evictable = lru.select_evictable(last_uses.items(), max_bytes=MAX_CACHE_BYTES, get_size=measure_size)
    unused = [entry for entry in evictable if last_uses[entry] < cutoff_time]
    return list(dict.fromkeys([*select_evictable_snapshots(root, cutoff_time), *unused]))


def remove_entries(root: Path, entries: list[Path]) -> list[Path]:
    """Remove ``entries``, and the scratch directories of killed builds. Return the removed entries."""
    # The environments of `run` and `start` are locked while a program uses them.
    removed = [entry for entry in entries if not is_locked(str(entry / "venv" / layout.PYVENV_CFG))]
    (root / SCRATCH_DIRECTORY).mkdir(exist_ok=True)
    for entry in removed:  # Rename first, so that being killed cannot leave a half-deleted entry.
        entry.rename(root / SCRATCH_DIRECTORY / f"{entry.parent.name}-{entry.name}-{time.time_ns()}")
    for directory in (root / SCRATCH_DIRECTORY).iterdir():
        shutil.rmtree(directory, ignore_errors=True)
    return removed
