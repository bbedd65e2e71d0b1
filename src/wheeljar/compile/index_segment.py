"""The part of an index that describes one wheel."""

import marshal
from dataclasses import dataclass

from wheeljar.boot.archive import index
from wheeljar.boot.archive.regions import Span


@dataclass
class IndexSegment:
    table: bytes
    roots: dict[str, index.DirectoryRecord]
    jobs: Span
    #: The disk space that its files take.
    size: int
    commands: dict[str, str]
    #: The scheme and path of each binary that is not a module.
    libraries: list[tuple[str, str]]
    #: The glibc versions that its binaries need, if the wheel's tag does not give one.
    glibc_versions: list[str]
    #: The other top-level directories in which the application's binaries look for shared libraries.
    rpath_directories: list[str]
    #: The syntax error in each file that has one, by path.
    syntax_errors: dict[str, str]
    #: Its Requires-Dist lines.
    requirements: list[str]
    requires_python: str
    #: Whether its code calls ``os.setuid`` or similar, and so may drop root's privileges.
    changes_user: bool
    #: Whether its native code looks for the process's arguments in memory, as it must to change the process's title.
    reads_process_argv: bool
    license: str
    pack_sha256: str

    def read_record(self, span: Span) -> index.DirectoryRecord:
        record: index.DirectoryRecord = marshal.loads(self.table[span[0] : span[0] + span[1]])
        return record
