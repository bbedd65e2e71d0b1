"""Reads a zip file's central directory, even if the zip comes after a shebang or is inside another zip.

We avoid ``zipfile`` because it takes longer to import than a small program takes to run.
"""

from ..system.errors import WheeljarError
from .regions import Region, Span

MAX_CENTRAL_DIRECTORY_BYTES = 32 << 20
_END_SIGNATURE, _END_SIZE = b"PK\5\6", 22
_END64_SIGNATURE, _END64_SIZE = b"PK\6\6", 56
_LOCATOR64_SIGNATURE, _LOCATOR64_SIZE = b"PK\6\7", 20
_CENTRAL_SIGNATURE, _CENTRAL_SIZE = b"PK\1\2", 46
_LOCAL_SIGNATURE, _LOCAL_SIZE = b"PK\3\4", 30
_MAX_COMMENT_BYTES = 0xFFFF
_ZIP64_SENTINEL = 0xFFFFFFFF
_STORED, _DEFLATED = 0, 8
_ERROR_LOCATION = "its zip directory"


def is_path_traversal(name: str) -> bool:
    """Return whether the entry ``name`` escapes its directory, with either kind of slash or with a drive letter."""
    path = name.replace("\\", "/")
    return path.startswith("/") or path[1:2] == ":" or ".." in path.split("/")


def _read_uint(data: bytes, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size], "little")


class ZipEntry:
    """One record of the central directory."""

    def __init__(self, name: str, record: bytes) -> None:
        self.name = name
        self.is_encrypted = bool(record[8] & 1)
        self.method = _read_uint(record, 10, 2)
        self.crc = _read_uint(record, 16, 4)
        self.mode = _read_uint(record, 40, 2)
        self._record = record
        fields = [_read_uint(record, 24, 4), _read_uint(record, 20, 4), _read_uint(record, 42, 4)]
        if _ZIP64_SENTINEL in fields:
            zip64_values = iter(_parse_zip64_values(record[_CENTRAL_SIZE + _read_uint(record, 28, 2) :]))
            fields = [next(zip64_values, field) if field == _ZIP64_SENTINEL else field for field in fields]
        self.size, self.stored_size, self.header_offset = fields

    @property
    def comment(self) -> bytes:
        return self._record[_CENTRAL_SIZE + _read_uint(self._record, 28, 2) + _read_uint(self._record, 30, 2) :]

    @property
    def date_time(self) -> tuple[int, int, int, int, int, int]:
        date, time = divmod(_read_uint(self._record, 12, 4), 1 << 16)
        return (date >> 9) + 1980, (date >> 5) & 15, date & 31, time >> 11, (time >> 5) & 63, (time & 31) * 2


def _parse_zip64_values(extra: bytes) -> list[int]:
    position = 0
    while position + 4 <= len(extra):
        header_id, size = _read_uint(extra, position, 2), _read_uint(extra, position + 2, 2)
        position += 4
        if header_id == 1:
            return [_read_uint(extra, start, 8) for start in range(position, position + size, 8)]
        position += size
    return []


class CentralDirectory:
    """The entries of the zip that ends where ``region`` ends."""

    def __init__(self, region: Region) -> None:
        self.region = region
        region.file.reopen_if_closed()
        directory, self._prefix_size = self._read_central_directory()
        self.records: dict[str, bytes] = {}
        position = 0
        while position < len(directory):
            name_start = position + _CENTRAL_SIZE
            if not directory.startswith(_CENTRAL_SIGNATURE, position) or name_start > len(directory):
                raise region.create_corruption_error(_ERROR_LOCATION, "bad record")
            sizes = _read_uint(directory, position + 28, 6)
            name_end = name_start + (sizes & 0xFFFF)
            end = name_end + (sizes >> 16 & 0xFFFF) + (sizes >> 32)
            name = directory[name_start:name_end]
            is_utf8 = directory[position + 9] & 8 or name.isascii()
            self.records[name.decode("utf-8" if is_utf8 else "cp437", "replace")] = directory[position:end]
            position = end

    def _read_central_directory(self) -> tuple[bytes, int]:
        region = self.region
        for max_tail_size in (_END_SIZE, _END_SIZE + _MAX_COMMENT_BYTES):
            tail_start = max(0, region.size - max_tail_size)
            tail = region.read_unchecked(tail_start, region.size - tail_start)
            end_index = tail.rfind(_END_SIGNATURE, 0, max(0, len(tail) - _END_SIZE + len(_END_SIGNATURE)))
            if end_index >= 0:
                break
        else:
            raise region.create_corruption_error(_ERROR_LOCATION, "cut short, or not a zip file")
        end = tail_start + end_index
        size, offset = _read_uint(tail, end_index + 12, 4), _read_uint(tail, end_index + 16, 4)
        end64 = region.read_unchecked(end - _LOCATOR64_SIZE - _END64_SIZE, _END64_SIZE + _LOCATOR64_SIZE)
        if end64.startswith(_END64_SIGNATURE) and end64.startswith(_LOCATOR64_SIGNATURE, _END64_SIZE):
            end -= _LOCATOR64_SIZE + _END64_SIZE
            size, offset = _read_uint(end64, 40, 8), _read_uint(end64, 48, 8)
        if size > end:
            raise region.create_corruption_error(_ERROR_LOCATION, "impossible size")
        if size > MAX_CENTRAL_DIRECTORY_BYTES:
            raise WheeljarError(
                f"{region.file.path} has so many files that its zip directory exceeds the limit of "
                f"{MAX_CENTRAL_DIRECTORY_BYTES >> 20} MiB. Split it."
            )
        # Offsets may or may not count a prefix such as a shebang.
        return region.read_unchecked(end - size, size), end - size - offset

    def get_entry(self, name: str) -> ZipEntry:
        return ZipEntry(name, self.records[name])

    def get_span(self, name: str) -> Span:
        entry = self.get_entry(name)
        if entry.is_encrypted or entry.method not in (_STORED, _DEFLATED):
            raise WheeljarError(
                f"{self.region.prefix}{name} in {self.region.file.path} is encrypted, or compressed with something "
                "other than deflate. Zip it again with the default method."
            )
        start = entry.header_offset + self._prefix_size
        self.region.file.reopen_if_closed()
        header = self.region.read_unchecked(start, _LOCAL_SIZE)
        data_start = start + _LOCAL_SIZE + _read_uint(header, 26, 2) + _read_uint(header, 28, 2)
        if not header.startswith(_LOCAL_SIGNATURE) or data_start + entry.stored_size > self.region.size:
            raise self.region.create_corruption_error(name, "bad entry header")
        return data_start, entry.stored_size, entry.size, entry.crc, entry.method == _DEFLATED
