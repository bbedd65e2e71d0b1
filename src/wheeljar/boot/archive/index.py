"""A target's index: every file of every wheel, as a tree of directory records that load on demand.

    index   = "WJI2", the header's size and CRC-32, header, segment...
    header  = (bytecode magic, [wheel row...])
    segment = one wheel's directory records and its list of unpacking jobs; it depends only on that wheel

Records are ``marshal`` data in version 2, which every supported Python reads and
writes alike. A start reads the header, and then only the directories that it needs.
"""

import marshal
import zlib

from .regions import Region, Span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_SIGNATURE, _FORMAT_1_SIGNATURE = b"WJI2", b"WJIX"
_PRELUDE_SIZE = 12
_MARSHAL_VERSION = 2
_BLOCK_BYTES = 4096

# The wheel format's installation schemes, with purelib and platlib as one.
SITE, SCRIPTS, HEADERS, DATA = "site", "scripts", "headers", "data"

# A file's bit flags.
EXECUTABLE = 1
NATIVE = 2  # An extension module, a shared library or a program.
SCRIPT = 4  # Starts with "#!python", which becomes the environment's interpreter.
RECORD = 8  # The wheel's RECORD file, which gets the installed paths when it is unpacked.
PRECOMPILED = 16  # Its bytecode is stored with precompiled regular expressions and dataclass methods.
PRIVATE = 32  # Only its owner could read it in the application's source.

#: A file of at least this size is unpacked as a job of its own.
MIN_LARGE_FILE_BYTES = 1 << 18

#: A file's span in its wheel, its flags, and the span of its bytecode in the wheel's bytecode pack.
PackedFile = tuple[Span, int, Span | None]
#: A file that the build adds, such as INSTALLER, is stored in the index as bytes.
FileRecord = PackedFile | bytes
#: A directory's files, and the span of each subdirectory's record. Files stay marshalled, since a start needs few.
DirectoryRecord = tuple[dict[str, bytes], dict[str, Span]]
#: One unit of unpacking: its size on disk, a scheme, and either one large file or the small files of some directories.
JobRecord = tuple[int, str, str | list[str]]


def round_to_block_size(size: int) -> int:
    """Return the disk space that a file of ``size`` bytes takes."""
    return max(1, -(-size // _BLOCK_BYTES)) * _BLOCK_BYTES


def decode_file_record(data: bytes) -> FileRecord:
    file: FileRecord = marshal.loads(data)
    return file


class WheelRow:
    """One wheel's row in the header. The fields with a default are new in format 2."""

    def __init__(
        self,
        name: str,
        entry: str,
        pack: str,
        segment_offset: int,
        roots: dict[str, DirectoryRecord],
        commands: dict[str, str],
        provided: bool,
        segment_size: int = 0,
        identity: str = "",
        size: int = 0,
        jobs: Span | None = None,
        libraries: "Sequence[tuple[str, str]]" = (),
        changes_user: bool = False,
        is_synthetic: bool = False,
        app_directory_names: "Sequence[str]" = (),
    ) -> None:
        self.name = name
        self.entry = entry
        #: The archive entry that holds its bytecode, if there is one.
        self.pack = pack
        self.segment_offset = segment_offset
        #: The top directory of each scheme that it uses.
        self.roots = roots
        #: Its console scripts, each with its ``module:function``.
        self.commands = commands
        self.is_provided = provided
        self.segment_size = segment_size
        #: Equal for two rows only if they install the same files.
        self.identity = identity
        #: The disk space that its files take.
        self.size = size
        self.jobs = jobs
        #: The scheme and path of each native file that is not a module, such as a shared library.
        self.libraries = libraries
        #: Whether its code calls ``os.setuid`` or similar, and so may drop root's privileges.
        self.changes_user = changes_user
        #: Whether it was generated from a script or a plain directory, with its files under ``app`` in the data scheme.
        self.is_synthetic = is_synthetic
        #: A packaged project's top-level names that are unpacked into the application's directory, not site-packages.
        self.app_directory_names = app_directory_names

    def to_tuple(self) -> tuple[object, ...]:
        """Serialize the row. The order is part of the index format, and matches the constructor's."""
        format_1 = (self.name, self.entry, self.pack, self.segment_offset, self.roots, self.commands, self.is_provided)
        unpacking = (self.segment_size, self.identity, self.size, self.jobs)
        return (*format_1, *unpacking, self.libraries, self.changes_user, self.is_synthetic, self.app_directory_names)


class ArchiveIndex:
    def __init__(self, region: Region, *, has_app_directory: bool = False) -> None:
        """``has_app_directory`` is the first row's ``is_synthetic``, which format 1 has only in the manifest."""
        self.region = region
        region.file.reopen_if_closed()
        prelude = region.read_unchecked(0, _PRELUDE_SIZE)
        if not prelude.startswith((_SIGNATURE, _FORMAT_1_SIGNATURE)):
            raise region.create_corruption_error("header", "not an index")
        size, crc = int.from_bytes(prelude[4:8], "little"), int.from_bytes(prelude[8:], "little")
        try:
            magic, rows = marshal.loads(region.read_span((_PRELUDE_SIZE, size, size, crc, False), "header"))
            if prelude.startswith(_FORMAT_1_SIGNATURE):
                rows = [(*row[:5], row[6], row[13]) for row in rows]
            self.rows = [WheelRow(*row) for row in rows]
            if has_app_directory:
                self.rows[0].is_synthetic = True
        # Corruption that fills the file with 0x00 or 0xFF can pass the CRC check.
        except (EOFError, ValueError, TypeError, IndexError):
            raise region.create_corruption_error("header", "not an index") from None
        #: The magic number of the Python that can run the packs.
        self.magic: bytes = magic
        self._segments_offset = _PRELUDE_SIZE + size

    def load_record(self, row: WheelRow, span: Span) -> "Any":
        """Load the directory record or job list at ``span`` in the segment of ``row``."""
        offset = self._segments_offset + row.segment_offset + span[0]
        return marshal.loads(self.region.read_span((offset, *span[1:]), row.name))

    def serialize_subset(self, rows: list[WheelRow]) -> list[bytes]:
        """Return a smaller index that lists only ``rows``."""
        self.region.file.reopen_if_closed()
        return [
            serialize_header(self.magic, rows),
            self.region.read_unchecked(self._segments_offset, rows[-1].segment_offset + rows[-1].segment_size),
        ]


def serialize_header(magic: bytes, rows: list[WheelRow]) -> bytes:
    """Serialize everything that comes before the segments."""
    header = marshal.dumps((magic, [row.to_tuple() for row in rows]), _MARSHAL_VERSION)
    return _SIGNATURE + len(header).to_bytes(4, "little") + zlib.crc32(header).to_bytes(4, "little") + header


class SegmentWriter:
    def __init__(self) -> None:
        self.data = bytearray()

    def add_record(self, value: DirectoryRecord | list[JobRecord]) -> Span:
        data = marshal.dumps(value, _MARSHAL_VERSION)
        span = (len(self.data), len(data), len(data), zlib.crc32(data), False)
        self.data += data
        return span

    def add_tree(self, files: dict[str, FileRecord]) -> DirectoryRecord:
        """Write the directory records for ``files``, which is keyed by path. Return the root's record.

        A path that ends in a slash stands for an empty directory.
        """
        direct_files: dict[str, bytes] = {}
        subdirectories: dict[str, dict[str, FileRecord]] = {}
        for path, file in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                subdirectories.setdefault(name, {})[rest] = file
            elif name:
                direct_files[name] = marshal.dumps(file, _MARSHAL_VERSION)
        spans = {name: self.add_record(self.add_tree(nested_files)) for name, nested_files in subdirectories.items()}
        return direct_files, spans
