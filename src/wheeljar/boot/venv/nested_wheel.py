"""Reads one nested wheel's files from the archive, as they are in the wheel and as they are installed."""

import marshal
import zlib

from .. import MAGIC_NUMBER
from ..archive import index
from ..archive.archive import Archive
from ..archive.regions import Region, Span
from ..archive.targets import Host, Target
from ..system.errors import ArchiveReplacedError
from ..system.syscalls import IS_WINDOWS, SEP, original_os
from . import layout, scripts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ..archive.regions import Prefetch

#: A file's entry in the index, or a console script's ``module:function``.
FileSource = bytes | str
#: The files in site-packages that ``site`` runs.
STARTUP_SUFFIXES = (".pth", ".start")


class NestedWheel:
    """A nested wheel, which is read lazily. If ``archive`` is None, only its file listing is available."""

    def __init__(
        self,
        row: index.WheelRow,
        archive: Archive | None,
        archive_index: index.ArchiveIndex,
        *,
        is_extracted: bool = False,
        find_copy: "Callable[[NestedWheel], NestedWheel | None] | None" = None,
    ) -> None:
        self.row = row
        self.name = row.name
        self.archive = archive
        self.archive_index = archive_index
        #: Whether it is installed by ``extract``, which puts the application directory inside the virtual environment.
        self.is_extracted = is_extracted
        #: Whether its bytecode is for the running Python.
        self.has_bytecode = archive_index.magic == MAGIC_NUMBER
        #: Finds it in an index snapshot, for when the archive is gone.
        self._find_copy = find_copy
        self._regions: dict[str, Region] = {}

    @property
    def data_root_path(self) -> str:
        """The relative path from the parent of its dist-info directory to the root of the data scheme."""
        if self.is_extracted or not (self.row.is_synthetic or self.row.app_directory_names):
            return layout.SITE_TO_ROOT
        return layout.SITE_TO_ROOT + "../" if self.row.is_synthetic else f"../{layout.ENVIRONMENT}/"

    def get_region(self, entry: str) -> Region:
        region = self._regions.get(entry)
        if region is None:
            if self.archive is None:
                raise ArchiveReplacedError(
                    "the archive was replaced or removed after this program started. Start it again."
                )
            region = self._regions[entry] = self.archive.region(entry)
        return region

    def load_record(self, span: Span) -> index.DirectoryRecord:
        try:
            record: index.DirectoryRecord = self.archive_index.load_record(self.row, span)
        except ArchiveReplacedError:
            if self._find_copy is None or (copy := self._find_copy(self)) is None:
                raise
            return copy.load_record(span)
        return record

    def load_jobs(self) -> list[index.JobRecord]:
        return self.archive_index.load_record(self.row, self.row.jobs) if self.row.jobs else []

    def get_console_script_files(self) -> dict[str, str]:
        """Map the file name of each console script to its ``module:function``."""
        suffixes = (".exe", scripts.WINDOWS_SCRIPT_SUFFIX) if IS_WINDOWS else ("",)
        return {name + suffix: reference for name, reference in self.row.commands.items() for suffix in suffixes}


class FileEntry:
    """One installed file."""

    __slots__ = ("bytecode_span", "crc", "flags", "path", "size", "source", "wheel")

    def __init__(self, path: str, wheel: NestedWheel, source: FileSource) -> None:
        self.path = path
        self.wheel = wheel
        self.source: Span | bytes | str
        self.bytecode_span: Span | None
        #: The size and CRC are those in the wheel. Scripts and RECORD have different ones once installed.
        self.size: int
        self.crc: int
        file = source if isinstance(source, str) else index.decode_file_record(source)
        if isinstance(file, tuple):
            self.source, self.flags, self.bytecode_span = file
            _, _, self.size, self.crc, _ = self.source
        else:
            self.source, self.bytecode_span = file, None
            self.flags = index.SCRIPT | index.EXECUTABLE if isinstance(file, str) else 0
            self.size, self.crc = len(data := self.read()), zlib.crc32(data)

    @property
    def fingerprint(self) -> tuple[int, int, int]:
        """A value that is equal for two entries if they install the same file."""
        return self.crc, self.size, self.flags

    def __str__(self) -> str:
        """Return its name in the wheel."""
        return self.path.removeprefix(layout.SITE + SEP).replace(SEP, "/")

    @property
    def is_large(self) -> bool:
        return self.size >= index.MIN_LARGE_FILE_BYTES and isinstance(self.source, tuple)

    @property
    def is_executable(self) -> bool:
        return bool(self.flags & index.EXECUTABLE)

    @property
    def mode(self) -> int:
        """Its permissions in an installation."""
        mode = 0o755 if self.is_executable else 0o644
        return mode & 0o700 if self.flags & index.PRIVATE else mode

    @property
    def is_rewritten(self) -> bool:
        return bool(self.flags & (index.SCRIPT | index.RECORD))

    @property
    def is_code(self) -> bool:
        """Whether it is code or metadata, which belongs to the build even if the program has modified it."""
        runs_at_startup = self.path.endswith(STARTUP_SUFFIXES) and original_os.dirname(self.path) == layout.SITE
        is_python = self.path.endswith((".py", ".pyc")) or runs_at_startup
        return is_python or self.is_metadata or bool(self.flags & (index.NATIVE | index.SCRIPT))

    @property
    def is_metadata(self) -> bool:
        return self.path.removeprefix(layout.SITE + SEP).partition(SEP)[0].endswith(".dist-info")

    def read(self) -> bytes:
        """Return its bytes as they are in the wheel."""
        if isinstance(self.source, tuple):
            return self.wheel.get_region(self.wheel.row.entry).read_span(self.source, self)
        if isinstance(self.source, str):
            return b"#!python\n" + scripts.render_entry_point(self.source)
        return self.source

    def iter_installed_chunks(self, shebang: bytes, prefetch: "Prefetch" = iter) -> "Iterable[bytes]":
        """Return the chunks to write to disk. A large file is read lazily."""
        if isinstance(span := self.source, tuple) and not self.is_rewritten:
            region = self.wheel.get_region(self.wheel.row.entry)
            return region.iter_chunks(span, self, prefetch) if self.is_large else (region.read_span(span, self),)
        data = self.read()
        if self.flags & index.RECORD:
            data = self._rewrite_record(data)
        elif IS_WINDOWS and isinstance(self.source, str) and self.path.endswith(".exe") and self.wheel.archive:
            archive, stub_entry = self.wheel.archive, scripts.WINDOWS_STUB.format(machine=Host().machine)
            stub = archive.read(stub_entry if stub_entry in archive else scripts.WINDOWS_STUB.format(machine="x86_64"))
            data = scripts.build_windows_executable(stub, shebang, scripts.render_entry_point(self.source))
        elif self.flags & index.SCRIPT:
            data = shebang + data.partition(b"\n")[2]
        return (data,)

    def _rewrite_record(self, record: bytes) -> bytes:
        wheel, dist_info = self.wheel, original_os.basename(original_os.dirname(self.path))
        files, _ = wheel.load_record(wheel.row.roots[index.SITE][1][dist_info])
        added_paths = [
            f"{dist_info}/{name}" for name, file in files.items() if isinstance(index.decode_file_record(file), bytes)
        ]
        added_paths += [f"{wheel.data_root_path}{layout.SCRIPTS}/{name}" for name in wheel.get_console_script_files()]
        return scripts.rewrite_record(record, wheel.name, dist_info, wheel.data_root_path, added_paths)

    def read_pack(self, span: Span) -> bytes:
        return self.wheel.get_region(self.wheel.row.pack).read_span(span, self)

    def read_bytecode(
        self, read: "Callable[[FileEntry, Span], bytes]" = read_pack, precompiled: dict[object, bytes] | None = None
    ) -> bytes | None:
        """Return its marshalled code, if any, for any Python. Add its precompiled objects to ``precompiled``."""
        if self.bytecode_span is None:
            return None
        data = read(self, self.bytecode_span)
        if self.flags & index.PRECOMPILED:
            data, objects = marshal.loads(data)
            if precompiled is not None:
                precompiled.update(objects)
        return data


def read_target_wheels(archive: Archive, target: Target, *, hosted: bool = False) -> list[NestedWheel]:
    region = archive.region(target.index)
    archive_index = index.ArchiveIndex(region, has_app_directory=bool(archive.manifest.app_directory))
    rows = [row for row in archive_index.rows if row.name not in target.without and not (hosted and row.is_provided)]
    return [NestedWheel(row, archive, archive_index) for row in rows]
