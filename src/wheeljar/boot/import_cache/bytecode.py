"""Caches an uncompressed copy of the bytecode that imports have had to inflate, for later starts.

Each read is checked against the archive's CRC, so the copy can be stale or corrupt without harm.
"""

import os
import zlib

from ..archive.regions import Span
from ..system.syscalls import O_BINARY, append_to_file, call_ignoring_oserror, original_os
from ..venv import layout
from ..venv.install_root import Environment
from ..venv.nested_wheel import FileEntry
from .store import CompilationCache

_BYTES_PER_WRITE = 1 << 18
#: Old versions of wheels accumulate in the file. At this size it is removed.
_MAX_FILE_BYTES = 64 << 20


class BytecodeCache:
    """The file holds the modules in the order of their imports, and ``store`` has the offset of each."""

    def __init__(self, environment: Environment, store: CompilationCache, *, is_unpacking: bool) -> None:
        self._store = store
        self._path = environment.venv.get_path(layout.BYTECODE_CACHE)
        #: Its bytecode is not copied, since it changes with each build.
        self._application = environment.file_tree.application
        #: A first start does not write, since it is busy unpacking.
        self._can_write = environment.is_writable and not is_unpacking
        self._size = self._get_file_size()
        self._pending: list[tuple[object, bytes]] = []
        self._pending_size = 0

    def read_bytecode(self, entry: FileEntry, span: Span) -> bytes:
        offset, _, size, crc, is_deflated = span
        if not is_deflated or entry.wheel is self._application:
            return entry.read_pack(span)
        key = (entry.wheel.row.identity, offset)
        if cached_offset := self._store.get(key):
            data = call_ignoring_oserror(self._read_cached, int(cached_offset), size) or b""
            if len(data) == size and zlib.crc32(data) == crc:
                return data
        data = entry.read_pack(span)
        if self._can_write and self._store.has_capacity():
            self._pending.append((key, data))
            self._pending_size += size
            if self._pending_size > _BYTES_PER_WRITE:
                self._flush_pending()
        return data

    def _read_cached(self, offset: int, size: int) -> bytes:
        """The file is not kept open, since the program may close or count its descriptors."""
        descriptor = original_os.open(self._path, os.O_RDONLY | O_BINARY)
        try:
            original_os.lseek(descriptor, offset, os.SEEK_SET)
            return original_os.read(descriptor, size)
        finally:
            original_os.close(descriptor)

    def begin_import(self) -> None:
        pass

    def end_import(self) -> None:
        self._flush_pending()

    def _get_file_size(self) -> int:
        status = call_ignoring_oserror(original_os.stat, self._path)
        return status.st_size if status else 0

    def _flush_pending(self) -> None:
        modules, self._pending, self._pending_size = self._pending, [], 0
        if not modules:
            return
        self._can_write = self._get_file_size() == self._size  # If not, another start is writing the same modules.
        if self._can_write and self._size > _MAX_FILE_BYTES:
            call_ignoring_oserror(original_os.unlink, self._path)
        elif self._can_write:
            call_ignoring_oserror(append_to_file, self._path, b"".join(data for _, data in modules))
            for key, data in modules:
                self._store[key] = b"%d" % self._size
                self._size += len(data)
            self._store.save()  # Immediately, since the program may be killed before its import ends.
