"""Writes the outer zip atomically."""

import functools
import os
import shutil
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.system.locks import FileLock, is_locked
from wheeljar.compile import limits
from wheeljar.wheels.writer import create_zip_info

DEFAULT_SHEBANG = "#!/usr/bin/env python3"
#: If the archive is truncated, Python runs it as a script, and its error shows the first line that has a NUL: this one.
_TRUNCATION_NOTICE = b"\nThis wheeljar archive is cut short or damaged. Copy or build it again.\0\n"
_PARTIAL_PREFIX = ".wheeljar-partial-"
_MIN_ZIP_TIME = (1980, 1, 1, 0, 0, 0)
#: The size of an entry's local header plus its directory record, not counting the name.
_HEADER_BYTES = 76


@dataclass(frozen=True)
class ArchivePrefix:
    """The bytes that precede the zip."""

    data: bytes
    #: For a prefix that holds offsets into the zip: takes the written file, and returns a prefix of the same length.
    finalizer: Callable[[Path], bytes] | None = None

    @classmethod
    def from_shebang(cls, shebang: str | None) -> ArchivePrefix:
        return cls((shebang or DEFAULT_SHEBANG).encode() + _TRUNCATION_NOTICE)


@contextmanager
def open_atomic_output(
    path: Path, *, executable: bool, check: Callable[[Path], None] = lambda temp_path: None
) -> Iterator[BinaryIO]:
    """Write ``path`` atomically. ``check`` receives the complete temporary file, and may raise to reject it."""
    if path.is_dir():
        raise WheeljarError(f"the output {path} is a directory. Give -o the name of a file.")
    if path.exists() and not path.is_file():
        raise WheeljarError(f"the output {path} is not an ordinary file. Give -o the name of one.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale_temp_files(path.parent)
        temp_file = str(path.with_name(_PARTIAL_PREFIX + os.urandom(8).hex()))
        # The system applies the umask, or the directory's default ACL, to this mode.
        opener = functools.partial(os.open, mode=0o777 if executable else 0o666)
        try:
            with open(temp_file, "xb", opener=opener) as file, _hold_shared_lock(temp_file):
                yield file
                file.flush()
                check(Path(temp_file))
                if sys.platform != "win32":  # Rename it while it is still locked. Windows cannot rename an open file.
                    os.replace(temp_file, path)
            if sys.platform == "win32":
                os.replace(temp_file, path)
        finally:
            Path(temp_file).unlink(missing_ok=True)
    except OSError as error:
        raise WheeljarError(
            f"cannot write {path}: {error.strerror}. Free disk space, or choose another path with -o."
        ) from None


@contextmanager
def _hold_shared_lock(temp_file: str) -> Iterator[None]:
    lock = FileLock(temp_file, create=False)
    lock.acquire(shared=True)
    try:
        yield
    finally:
        lock.release()


def _remove_stale_temp_files(directory: Path) -> None:
    """Remove the partial files of killed builds. Keep a new, empty one, whose build may be about to lock it."""
    for temp_file in directory.glob(f"{_PARTIAL_PREFIX}*"):
        with suppress(OSError):
            is_unlocked = not is_locked(str(temp_file))
            status = temp_file.stat()
            if is_unlocked and (status.st_size or time.time() - status.st_mtime > 1):
                temp_file.unlink()


def write_archive(
    path: Path,
    entries: Mapping[str, bytes | Path],
    date: datetime | None,
    prefix: ArchivePrefix,
    check: Callable[[Path], None] = lambda temp_path: None,
) -> None:
    sizes = {name: len(data) if isinstance(data, bytes) else data.stat().st_size for name, data in entries.items()}
    limits.check_archive(
        sum(size + _HEADER_BYTES + 2 * len(name.encode()) for name, size in sizes.items()), len(entries)
    )
    with open_atomic_output(path, executable=True, check=check) as file, _disable_zip64():
        file.write(prefix.data)
        with zipfile.ZipFile(file, "w", allowZip64=False) as archive:
            for name, data in entries.items():
                entry = create_zip_info(name, deflated=name.endswith((".py", ".json", ".exe")) and sizes[name] > 1024)
                if date:
                    entry.date_time = max(date.timetuple()[:6], _MIN_ZIP_TIME)
                if isinstance(data, bytes):
                    archive.writestr(entry, data)
                else:
                    with data.open("rb") as reader, archive.open(entry, "w") as writer:
                        shutil.copyfileobj(reader, writer, 1 << 20)
        if prefix.finalizer:
            file.seek(0)
            file.write(prefix.finalizer(Path(file.name)))


@contextmanager
def _disable_zip64() -> Iterator[None]:
    """Stop ``zipfile`` from switching to zip64 at 2 GiB, since the ordinary format can hold 4 GiB."""
    default = zipfile.ZIP64_LIMIT
    zipfile.ZIP64_LIMIT = limits.MAX_ARCHIVE_BYTES  # type: ignore[misc]
    try:
        yield
    finally:
        zipfile.ZIP64_LIMIT = default  # type: ignore[misc]
