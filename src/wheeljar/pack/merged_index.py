"""Merges the per-wheel segments of a target's index, and finds files and conflicts across its wheels."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from wheeljar.boot.archive import index
from wheeljar.cache.build_cache import hash_values
from wheeljar.compile.compiler import CompiledWheel, read_span
from wheeljar.compile.index_segment import IndexSegment
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.targets.interpreters import PythonInterpreter

CLASSES, LIB, LIB_PROVIDED = "BOOT-INF/classes/", "BOOT-INF/lib/", "BOOT-INF/lib-provided/"
BYTECODE, INDEXES = "BOOT-INF/bytecode/", "BOOT-INF/index/"


@dataclass(frozen=True)
class ArchivedWheel:
    """A wheel and its location in the archive."""

    compiled: CompiledWheel
    directory: str
    python: PythonInterpreter
    #: A subdirectory, used when two different wheels have the same file name.
    variant: str = ""
    layout: ApplicationLayout = ApplicationLayout.SITE_PACKAGES

    @property
    def name(self) -> str:
        return self.compiled.wheel.name

    @property
    def segment(self) -> IndexSegment:
        return self.compiled.segment

    @property
    def entry(self) -> str:
        return self.directory + self.variant + self.compiled.wheel.path.name

    @property
    def pack_entry(self) -> str:
        stem = self.variant + self.compiled.wheel.path.stem
        return f"{BYTECODE}{stem}.{self.python.abi}.pack" if self.compiled.pack_path else ""


def serialize_index(wheels: list[ArchivedWheel]) -> bytes:
    rows = []
    offset = 0
    for wheel in wheels:
        segment = wheel.segment
        split_names = _list_app_directory_names(wheels) if wheel.layout is ApplicationLayout.SPLIT else []
        row = index.WheelRow(
            name=str(wheel.name),
            entry=wheel.entry,
            pack=wheel.pack_entry,
            segment_offset=offset,
            roots=segment.roots,
            commands=segment.commands,
            provided=wheel.directory == LIB_PROVIDED,
            segment_size=len(segment.table),
            identity=hash_values(wheel.compiled.wheel.sha256, segment.table, *split_names)[:16],
            size=segment.size,
            jobs=segment.jobs,
            libraries=segment.libraries,
            changes_user=segment.changes_user,
            is_synthetic=wheel.layout is ApplicationLayout.APP_DIRECTORY,
            app_directory_names=split_names,
        )
        rows.append(row)
        offset += len(segment.table)
    header = index.serialize_header(wheels[0].python.magic_number, rows)
    return b"".join([header, *(wheel.segment.table for wheel in wheels)])


def _list_app_directory_names(wheels: list[ArchivedWheel]) -> list[str]:
    """Return the top-level names of a packaged project that go in app/ instead of site-packages.

    That is all of them, except those that would stop working there, such as .pth files and shared packages.
    """
    application, *dependencies = wheels
    files, directories = find_directory(application, index.SITE, [])
    taken = {name for wheel in dependencies for names in find_directory(wheel, index.SITE, []) for name in names}
    if taken.intersection(application.segment.rpath_directories):
        return []
    site_names = {name for name in files if name in taken or name.endswith((".pth", ".start"))}
    site_names |= {names[0] for names in list_pth_directories(application)}
    site_names |= {name for name in taken.intersection(directories) if _has_shared_package(wheels, [name])}
    return sorted({*files, *directories} - site_names)


def _has_shared_package(wheels: list[ArchivedWheel], path: list[str]) -> bool:
    """Return whether the application and a dependency share a regular package, which cannot be split."""
    app_record, *others = (find_directory(wheel, index.SITE, path) for wheel in wheels)
    others = [record for record in others if any(record)]
    if others and any(name.startswith("__init__.") for files, _ in [app_record, *others] for name in files):
        return True
    shared = (name for name in app_record[1] if any(name in other[1] for other in others))
    return any(_has_shared_package(wheels, [*path, name]) for name in shared)


def find_conflicts(wheels: list[ArchivedWheel]) -> Iterator[tuple[str, str, str]]:
    """Yield (path, winner, loser) for each path where two wheels install different contents."""
    for scheme in (index.SITE, index.SCRIPTS, index.DATA):
        yield from _find_record_conflicts(
            [(wheel, wheel.segment.roots[scheme]) for wheel in wheels if scheme in wheel.segment.roots], ""
        )
    commands: dict[str, ArchivedWheel] = {}
    for wheel in wheels:
        for name, reference in wheel.segment.commands.items():
            winner = commands.setdefault(name, wheel)
            if winner.segment.commands[name] != reference:
                yield f"the script {name}", winner.name, wheel.name


def _find_record_conflicts(
    records: list[tuple[ArchivedWheel, index.DirectoryRecord]], prefix: str
) -> Iterator[tuple[str, str, str]]:
    winners: dict[str, tuple[ArchivedWheel, object]] = {}
    shared: dict[str, list[ArchivedWheel]] = {}
    for wheel, (files, directories) in records:
        for name, file in files.items():
            content = _get_content_key(index.decode_file_record(file))
            winner, winner_content = winners.setdefault(name, (wheel, content))
            if winner_content != content:
                yield prefix + name, winner.name, wheel.name
        for name in directories:
            shared.setdefault(name, []).append(wheel)
    spans = {wheel.name: directories for wheel, (_, directories) in records}
    for name, owners in shared.items():
        if len(owners) > 1:
            yield from _find_record_conflicts(
                [(wheel, wheel.segment.read_record(spans[wheel.name][name])) for wheel in owners], f"{prefix}{name}/"
            )


def _get_content_key(file: index.FileRecord) -> object:
    """Return a key that is equal for files with the same bytes."""
    if isinstance(file, bytes):
        return file
    (_, _, size, checksum, _), _, _ = file
    return size, checksum


def find_directory(wheel: ArchivedWheel, scheme: str, names: list[str]) -> index.DirectoryRecord:
    """Return the record of the directory ``names`` in ``wheel``, or an empty record if there is none."""
    files, directories = wheel.segment.roots.get(scheme, ({}, {}))
    for name in names:
        files, directories = wheel.segment.read_record(directories[name]) if name in directories else ({}, {})
    return files, directories


def list_pth_directories(wheel: ArchivedWheel) -> list[list[str]]:
    """Return the paths that the .pth files of ``wheel`` add to ``sys.path``, as components below site-packages."""
    files = [file for name, file in list_files(wheel, index.SITE, []).items() if name.endswith(".pth")]
    lines = [line for file in files for line in read_member(wheel, file).decode("utf-8-sig", "replace").splitlines()]
    return [posixpath.normpath(line.strip()).split("/") for line in lines]


def list_files(wheel: ArchivedWheel, scheme: str, names: list[str]) -> dict[str, bytes]:
    files, _ = find_directory(wheel, scheme, names)
    return files


def read_member(wheel: ArchivedWheel, entry: bytes) -> bytes:
    """Return the contents of the file that ``entry``, from a directory record of ``wheel``, describes."""
    file = index.decode_file_record(entry)
    if isinstance(file, bytes):
        return file
    span, _, _ = file
    return read_span(wheel.compiled.wheel, span, "a member")
