"""Caches what imports compile, for later starts.

Each result depends only on its key and the interpreter, and the file is removed when the interpreter changes.
"""

import marshal

from .. import MAGIC_NUMBER, add_checksum, get_regex_pack_entry, verify_checksum
from ..system.errors import ArchiveReplacedError, CorruptArchiveError, WheeljarError, exit_with_error
from ..system.syscalls import append_to_file, call_ignoring_oserror
from ..venv import layout
from ..venv.install_root import Environment

_MAX_FILE_BYTES = 2 << 20
#: Upgrades leave entries that no start uses. So the file is removed once this many starts have added to it.
_MAX_WRITING_STARTS = 40
#: The key under which a table records how many starts have added to the file.
_START_COUNT_KEY = "starts"


class CompilationCache:
    """Results as bytes, by key. The file is a sequence of checksummed tables, each prefixed with its size."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._results: dict[object, bytes] | None = None
        self._pending: dict[object, bytes] = {}
        self._size = self._start_count = 0
        #: What the build compiled for the modules that are being imported.
        self.precompiled: dict[object, bytes] = {}

    def get(self, key: object) -> bytes | None:
        if result := self.precompiled.get(key):
            return result
        if self._results is None:
            self._results = self._load_stdlib_results() | self._load_saved_results()
        return self._pending.get(key) or self._results.get(key)

    def has_capacity(self) -> bool:
        return self._size < _MAX_FILE_BYTES

    def __setitem__(self, key: object, result: bytes) -> None:
        if self.has_capacity():
            self._size += len(result)
            self._pending[key] = result

    def begin_import(self) -> None:
        pass

    def end_import(self) -> None:
        self.precompiled.clear()
        self.save()

    def save(self) -> None:
        new_results, self._pending = self._pending, {}
        if not new_results or self._results is None:
            return
        self._results |= new_results
        table = add_checksum(marshal.dumps(new_results | {_START_COUNT_KEY: self._start_count + 1}))
        path = self._environment.venv.get_path(layout.COMPILATION_CACHE)
        call_ignoring_oserror(append_to_file, path, len(table).to_bytes(4, "little") + table)  # It is only a cache.

    def _load_stdlib_results(self) -> dict[object, bytes]:
        archive, entry = self._environment.file_tree.application.archive, get_regex_pack_entry(MAGIC_NUMBER)
        try:
            if archive is None or entry not in archive:
                return {}
            if table := verify_checksum(archive.read(entry)):
                return dict(marshal.loads(table))
            raise CorruptArchiveError(archive.location, entry, "wrong checksum")
        except ArchiveReplacedError:
            return {}
        except WheeljarError as error:
            exit_with_error(error)

    def _load_saved_results(self) -> dict[object, bytes]:
        data = self._environment.venv.files.read_file(layout.COMPILATION_CACHE) or b""
        results = {}
        end = 0
        while end < len(data):
            start = end + 4
            end = start + int.from_bytes(data[end:start], "little")
            if table := verify_checksum(data[start:end]):
                results.update(marshal.loads(table))
        self._size, self._start_count = end, results.pop(_START_COUNT_KEY, 0)
        # A table that is appended to a truncated file would never be read.
        if self._start_count >= _MAX_WRITING_STARTS or end != len(data):
            for path in (layout.COMPILATION_CACHE, layout.BYTECODE_CACHE):
                call_ignoring_oserror(self._environment.venv.files.remove_file, path)
            self._size = self._start_count = 0
        return results
