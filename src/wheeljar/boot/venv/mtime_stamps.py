"""Distinguishes a file that the launcher unpacked from one that the program has edited.

An edit can preserve the mtime, so the stamp is only a fast path for reads. Before a file is deleted or overwritten,
its content decides.

The stamp is the fractional second of an unpacked file's mtime, and is derived from its CRC. The whole seconds are real,
so ``Last-Modified`` advances with each deploy.
"""

import os
import zlib
from stat import S_ISREG

from ..archive import index
from ..archive.regions import CHUNK_BYTES
from ..system.syscalls import call_ignoring_oserror, original_os, read_file
from .nested_wheel import FileEntry

NS_PER_SECOND = 10**9
#: Python matches bytecode to its source by the second. An immediate edit must still look newer.
_BACKDATE_SECONDS = 2
#: The index has the CRC of a script with its original first line, which is not on disk. These are the usual ones.
_SHEBANGS = [b"#!python" + suffix + newline for suffix in (b"", b"w", b"3") for newline in (b"\n", b"\r\n")]


def _compute_stamp(crc: int) -> int:
    """Return the stamp for ``crc`` in nanoseconds. It is whole microseconds, which most file systems store."""
    return (crc % 999_999 + 1) * 1000


def compute_stamped_mtime(entry: FileEntry) -> int:
    return (int(original_os.time()) - _BACKDATE_SECONDS) * NS_PER_SECOND + _compute_stamp(entry.crc)


def has_mtime_stamp(status: os.stat_result, entry: FileEntry) -> bool:
    return status.st_mtime_ns % NS_PER_SECOND == _compute_stamp(entry.crc)


def is_unmodified(path: str, status: os.stat_result, entry: FileEntry) -> bool:
    """Return whether ``entry`` may be read instead of ``path``. Compare their contents if the stamp is gone."""
    if status.st_size == entry.size and has_mtime_stamp(status, entry) and not entry.is_rewritten:
        return True
    return has_same_content(path, status, entry)


def has_same_content(path: str, status: os.stat_result, entry: FileEntry) -> bool:
    """Return whether the file at ``path`` has the bytes that ``entry`` installs, wherever it was installed.

    RECORD always counts as unmodified: the installer generates it, and its installed form has no checksum.
    """
    if not S_ISREG(status.st_mode):
        return False
    if entry.flags & index.SCRIPT:
        return _is_same_script(call_ignoring_oserror(read_file, path) or b"", entry)
    return bool(entry.flags & index.RECORD) or (status.st_size == entry.size and compute_file_crc(path) == entry.crc)


def _is_same_script(data: bytes, entry: FileEntry) -> bool:
    if isinstance(entry.source, str) and entry.path.endswith(".exe"):  # A Windows launcher, with a zip at its end.
        return entry.read().partition(b"\n")[2] in data
    interpreter, body = split_script(data)
    is_python = original_os.basename(interpreter) in ("python", "python.exe")
    return is_python and any(zlib.crc32(body, zlib.crc32(shebang)) == entry.crc for shebang in _SHEBANGS)


def split_script(data: bytes) -> tuple[str, bytes]:
    """Return the interpreter (or "") and the body of the script ``data``, reversing ``scripts.render_shebang``."""
    line, _, body = data.partition(b"\n")
    if line == b"#!/bin/sh" and body.startswith(b"\f#"):
        line, _, body = body.partition(b"\n")
        return os.fsdecode(line.partition(b"exec '")[2].rpartition(b"'")[0].replace(b"'\"'\"'", b"'")), body
    return os.fsdecode(line[2:].strip(b'"')) if line.startswith(b"#!") else "", body


def is_unpacked_file(path: str) -> bool:
    """Return whether some build unpacked ``path``. Return True if its mtime is too coarse to hold a stamp."""
    status = call_ignoring_oserror(original_os.stat, path)
    return status is not None and (not status.st_mtime_ns % NS_PER_SECOND or has_valid_stamp(path, status))


def has_valid_stamp(path: str, status: os.stat_result) -> bool:
    """Return whether the stamp of ``path`` matches its content, which shows that it is unmodified since unpacking."""
    return S_ISREG(status.st_mode) and status.st_mtime_ns % NS_PER_SECOND == _compute_stamp(compute_file_crc(path) or 0)


def compute_file_crc(path: str) -> int | None:
    file = call_ignoring_oserror(original_os.FileIO, path)
    if file is None:
        return None
    with file:
        crc = 0
        while chunk := file.read(CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return crc
