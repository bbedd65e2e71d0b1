"""Ranges of bytes in an open file, read by explicit offset and checked against their CRC."""

import os
import zlib
from _thread import allocate_lock

from ..system.errors import ArchiveReplacedError, CorruptArchiveError, WheeljarError
from ..system.syscalls import (
    IS_WINDOWS,
    get_descriptor_file_id,
    get_file_id,
    is_signal_or_resource_error,
    open_descriptor,
    original_os,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    #: Wraps the chunks of a huge file, so that the next one can be inflated while the caller writes the current one.
    Prefetch = Callable[[Iterator[bytes]], Iterator[bytes]]

#: A range of bytes: its offset, stored size, uncompressed size, CRC-32, and whether it is deflated.
Span = tuple[int, int, int, int, bool]
#: The index of the uncompressed size in a Span.
SPAN_SIZE_INDEX = 2
CHUNK_BYTES = 1 << 20
#: Decompression is about 10% faster in pieces that fit in the processor's cache.
_STORED_CHUNK_BYTES = 1 << 18
#: Decompressing in one call is faster, but its output cannot be limited. This much input gives at most 33 MB, even if
#: it is corrupt.
_MAX_ONE_SHOT_INFLATE_BYTES = 1 << 15
_MIN_PREFETCH_BYTES = 8 << 20


class RandomAccessFile:
    """A file that is kept open, so it survives a rename. Reads use explicit offsets, so forks can share it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptor = self._open_descriptor()
        self._status = original_os.fstat(self.descriptor)
        self.size = self._status.st_size
        self._seek_lock = allocate_lock()

    def _open_descriptor(self) -> int:
        try:
            return open_descriptor(self.path)
        except OSError as error:
            raise WheeljarError(f"cannot open {self.path}: {error.strerror}. Check its path and permissions.") from None

    def close(self) -> None:
        if self._is_open():
            original_os.close(self.descriptor)
        self.descriptor = -1

    def read(self, offset: int, size: int) -> bytes:
        """Read up to ``size`` bytes. On failure return b"", which fails the caller's size or CRC check."""
        try:
            if not IS_WINDOWS:
                return original_os.pread(self.descriptor, size, offset)
            with self._seek_lock:
                original_os.lseek(self.descriptor, offset, os.SEEK_SET)
                return original_os.read(self.descriptor, size)
        except OSError as error:
            if is_signal_or_resource_error(error):
                raise
            return b""

    def _is_open(self) -> bool:
        return get_descriptor_file_id(self.descriptor) == get_file_id(self._status)

    def reopen_if_closed(self) -> None:
        """Reopen the file if the program closed it, as daemons do. The old descriptor may be reused, so leave it."""
        if self._is_open():
            return
        if not self.is_same_file(self.path, allow_modified=True):
            raise ArchiveReplacedError(
                f"the program closed {self.path}, which has since been moved or replaced. Start the program again."
            )
        self.descriptor = self._open_descriptor()

    def is_same_file(self, path: str, *, allow_modified: bool = False) -> bool:
        """Return whether ``path`` refers to this file, which must be unmodified unless ``allow_modified``."""
        try:
            status = original_os.stat(path)
        except OSError:
            return False
        return get_file_id(status) == get_file_id(self._status) and (allow_modified or not self._is_modified(status))

    def _is_modified(self, status: os.stat_result) -> bool:
        return (status.st_size, status.st_mtime_ns) != (self.size, self._status.st_mtime_ns)

    def create_corruption_error(self, entry: str, reason: str) -> WheeljarError:
        if self._is_open() and self._is_modified(original_os.fstat(self.descriptor)):
            return ArchiveReplacedError(
                f"{self.path} was overwritten while in use, so {entry} cannot be read. "
                "Start the program again, and deploy by renaming a new file over the old one."
            )
        return CorruptArchiveError(self.path, entry, reason)


class OpenPerReadFile(RandomAccessFile):
    """A file that is opened for each read, since an unzipped archive's wheels may exceed the descriptor limit."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.close()

    def read(self, offset: int, size: int) -> bytes:
        file = RandomAccessFile(self.path)
        try:
            return file.read(offset, size)
        finally:
            file.close()

    def reopen_if_closed(self) -> None:
        pass


class Region:
    """A whole file, or an entry that is stored in one. Offsets count from its start.

    The ``name`` of a span is only for error messages, so it may be any object that ``str`` accepts.
    """

    def __init__(self, file: RandomAccessFile, start: int = 0, size: int | None = None, prefix: str = "") -> None:
        self.file = file
        self.start = start
        self.size = file.size if size is None else size
        #: The prefix of its entries' names in messages, such as ``BOOT-INF/lib/x.whl!/``.
        self.prefix = prefix

    def create_subregion(self, offset: int, size: int, name: str) -> "Region":
        return Region(self.file, self.start + offset, size, f"{self.prefix}{name}!/")

    def read_unchecked(self, offset: int, size: int) -> bytes:
        """Read bytes without a CRC check. Return b"" if any of the range is outside this region."""
        if offset < 0 or size < 0 or offset + size > self.size:
            return b""
        return self.file.read(self.start + offset, size)

    def create_corruption_error(self, name: object, reason: str) -> WheeljarError:
        return self.file.create_corruption_error(f"{self.prefix}{name}", reason)

    def read_span(self, span: Span, name: object) -> bytes:
        offset, stored_size, size, crc, deflated = span
        if size <= CHUNK_BYTES and stored_size <= (_MAX_ONE_SHOT_INFLATE_BYTES if deflated else CHUNK_BYTES):
            data = self.read_unchecked(offset, stored_size)
            try:
                if deflated:
                    data = zlib.decompress(data, -zlib.MAX_WBITS, size)
                if len(data) == size and zlib.crc32(data) == crc:
                    return data
            except zlib.error:
                pass
        # The slow path also recovers from a closed descriptor, and reports what is wrong.
        return b"".join(self._iter_verified_chunks(span, name))

    def iter_chunks(self, span: Span, name: object, prefetch: "Prefetch" = iter) -> "Iterator[bytes]":
        """Yield ``span`` in chunks of at most 1 MiB. They are verified only once the iteration ends without error."""
        if span[SPAN_SIZE_INDEX] <= CHUNK_BYTES:
            yield self.read_span(span, name)
        else:
            yield from self._iter_verified_chunks(span, name, prefetch)

    def _iter_verified_chunks(self, span: Span, name: object, prefetch: "Prefetch" = iter) -> "Iterator[bytes]":
        _, _, size, crc, deflated = span
        self.file.reopen_if_closed()
        stored = self._iter_stored_chunks(span, name)
        chunks = _inflate_chunks(stored) if deflated else stored
        running_size = running_crc = 0
        try:
            for chunk in prefetch(chunks) if size >= _MIN_PREFETCH_BYTES else chunks:
                running_size += len(chunk)
                if running_size > size:
                    break
                running_crc = zlib.crc32(chunk, running_crc)
                yield chunk
        except zlib.error:
            raise self.create_corruption_error(name, "bad compressed data") from None
        if (running_size, running_crc) != (size, crc):
            raise self.create_corruption_error(name, "wrong checksum")

    def _iter_stored_chunks(self, span: Span, name: object) -> "Iterator[bytes]":
        offset, end = span[0], span[0] + span[1]
        while offset < end:
            chunk = self.read_unchecked(offset, min(_STORED_CHUNK_BYTES, end - offset))
            if not chunk:
                raise self.create_corruption_error(name, "cut short")
            offset += len(chunk)
            yield chunk


def _inflate_chunks(chunks: "Iterator[bytes]") -> "Iterator[bytes]":
    decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
    for chunk in chunks:
        while chunk and not decompressor.eof:
            yield decompressor.decompress(chunk, CHUNK_BYTES)
            chunk = decompressor.unconsumed_tail
    yield decompressor.flush()
