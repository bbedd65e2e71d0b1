"""Reads a whole wheel once, as an installer would, and records where each file goes."""

import configparser
import posixpath
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from pathlib import PureWindowsPath
from typing import BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry
from installer.sources import WheelFile as WheelSource
from installer.utils import Scheme, parse_metadata_file

from wheeljar.boot.archive import index
from wheeljar.boot.archive.archive import Archive, ZipArchive
from wheeljar.boot.archive.central_directory import is_path_traversal
from wheeljar.boot.archive.regions import CHUNK_BYTES, SPAN_SIZE_INDEX, Span
from wheeljar.boot.system.errors import CorruptArchiveError, WheeljarError
from wheeljar.boot.venv.scripts import is_dotted_name
from wheeljar.cache.build_cache import WheelFile
from wheeljar.compile import limits
from wheeljar.files.git import collect_parent_directories
from wheeljar.wheels.writer import is_private_member

_SCHEMES = {"purelib": index.SITE, "platlib": index.SITE}
_ENCRYPTED_FLAG = 1
_GLIBC_VERSION = re.compile(rb"\0GLIBC_(\d\.\d+)(?=[\0.])")
_RPATH_DIRECTORY = re.compile(rb"(?:\$ORIGIN|@loader_path)(?:/\.\.)+/([\w.-]+)")
_MAX_MATCH_BYTES = 256
_BINARY_SIGNATURES = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
#: What ``zipfile`` and ``installer`` raise for an invalid wheel.
_INVALID_WHEEL_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError),
    *(InstallerError, InvalidRecordEntry, configparser.Error, AssertionError, KeyError, ValueError),
)


@dataclass
class ScannedFile:
    scheme: str
    path: str
    span: Span
    kind: int
    source: bytes | None = None
    #: The versions of glibc that a binary names.
    glibc_versions: set[str] = field(default_factory=set)
    #: Directories that a binary searches for libraries by a path such as ``$ORIGIN/../NAME``.
    rpath_directories: set[str] = field(default_factory=set)
    #: Whether a binary calls ``Py_GetArgcArgv``.
    reads_process_argv: bool = False


@dataclass
class WheelScan:
    files: list[ScannedFile] = field(default_factory=list)
    #: As (scheme, path). Recorded only for the application, since installers skip a dependency's empty directories.
    empty_directories: list[tuple[str, str]] = field(default_factory=list)
    commands: dict[str, str] = field(default_factory=dict)
    dist_info: str = ""
    metadata: Message = field(default_factory=Message)


class _LenientWheelSource(WheelSource):
    @cached_property
    def data_dir(self) -> str:
        """Like pip, accept the .data directory however its name and version are spelled."""
        directories = filter(None, map(re.compile(r"([^/]+-[^/]+\.data)/").match, self._zipfile.namelist()))
        return next((directory[1] for directory in directories), super().data_dir)

    def read_dist_info(self, filename: str) -> str:
        text = super().read_dist_info(filename)
        return _normalize_scripts(text) if filename == "entry_points.txt" else text


def _normalize_scripts(entry_points: str) -> str:
    """Reduce ``entry_points.txt`` to its script groups, in the strict INI syntax that ``installer`` requires.

    pip reads the file line by line. It allows indentation and repeated groups, and the last of duplicate keys wins.
    """
    groups: dict[str, dict[str, str]] = {"[console_scripts]": {}, "[gui_scripts]": {}}
    lines_by_name: dict[str, str] = {}
    for line in map(str.strip, entry_points.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            lines_by_name = groups.get(line, {})
        elif not line.startswith("#"):
            lines_by_name[line.partition("=")[0].strip()] = line
    return "\n".join(line for header, group in groups.items() for line in (header, *group.values()))


def scan_wheel(wheel: WheelFile, *, is_application: bool) -> WheelScan:
    try:
        with _open_wheel(wheel) as archive, zipfile.ZipFile(wheel.path) as zip_file:
            limits.check_wheel(wheel, zip_file.infolist())
            for member in zip_file.infolist():
                _check_member(member, wheel)
            source = _LenientWheelSource(zip_file)
            recorder = _RecordingDestination(
                archive,
                WheelScan(dist_info=source.dist_info_dir),
                is_application or has_bare_linux_tag(wheel),
                {member.filename for member in zip_file.infolist() if is_private_member(member)},
            )
            warnings.filterwarnings("ignore", "Skip installing .* __pycache__", RuntimeWarning)
            installer.install(source, recorder, {})
            recorder.scan.metadata = parse_metadata_file(source.read_dist_info("METADATA"))
            if is_application:
                recorder.scan.empty_directories = _find_empty_directories(zip_file.namelist(), source.data_dir)
            return recorder.scan
    except _INVALID_WHEEL_ERRORS as error:
        reason = error.args[-1] if isinstance(error, (KeyError, InstallerError)) and error.args else error
        text = " ".join(str(reason).split()).rstrip(".") or "an entry point is not module:function"
        raise WheeljarError(f"{wheel.path.name} is a broken wheel: {text}. Use another build of it.") from None


def _find_empty_directories(members: list[str], data_directory: str) -> list[tuple[str, str]]:
    paths = {name: posixpath.normpath(name) for name in members}
    empty = set(paths.values()) - {path for name, path in paths.items() if not name.endswith("/")} - {"."}
    data_prefix = f"{data_directory}/{index.DATA}/"
    return [
        (index.DATA, name.removeprefix(data_prefix)) if name.startswith(data_prefix) else (index.SITE, name)
        for name in sorted(empty - collect_parent_directories(set(paths.values())))
        if name.startswith(data_prefix) or not re.match(r"[^/]*\.(data|dist-info)(/|$)|(.*/)?__pycache__", name)
    ]


def has_bare_linux_tag(wheel: WheelFile) -> bool:
    """Return whether ``wheel`` has a ``linux_*`` tag, which does not specify a glibc version."""
    return any(tag.platform.startswith("linux_") for tag in wheel.tags)


def _open_wheel(wheel: WheelFile) -> ZipArchive:
    """Open the wheel and check its member count before ``zipfile`` does, which needs far more memory per member."""
    try:
        archive = Archive.open(wheel.path)
    except CorruptArchiveError:
        raise zipfile.BadZipFile("it is truncated, or not a zip file") from None
    assert isinstance(archive, ZipArchive)
    if len(archive.central_directory.records) > limits.MAX_WHEEL_MEMBERS:
        archive.close()
        raise limits.create_limit_error(wheel, f"has more than {limits.MAX_WHEEL_MEMBERS:,} members")
    return archive


def _check_member(member: zipfile.ZipInfo, wheel: WheelFile) -> None:
    name = member.filename
    if is_path_traversal(name):
        raise WheeljarError(
            f"{wheel.path.name} has the member {name!r}, whose path points outside it. Do not use this wheel."
        )
    if member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is encrypted, or compressed with something other than deflate")


class _RecordingDestination(WheelDestination):
    """An installer's destination that writes nothing."""

    def __init__(self, archive: ZipArchive, scan: WheelScan, reads_binaries: bool, private_members: set[str]) -> None:
        self._private_members = private_members
        self._reads_binaries = reads_binaries
        self._central_directory = archive.central_directory
        self.scan = scan

    def write_script(self, name: str, module: str, attr: str, section: str) -> RecordEntry:
        if PureWindowsPath(name).name != name or not (is_dotted_name(module) and is_dotted_name(attr)):
            raise ValueError(f"its script {name!r} is not a file name with a module:function")
        self.scan.commands[name] = f"{module}:{attr}"
        return RecordEntry(name, None, None)

    def write_file(self, scheme: Scheme, path: str | object, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        name = "/".join(part for part in str(path).split("/") if part not in ("", "."))
        span = self._central_directory.get_span(stream.name)
        # ``installer`` also requires the file type bits in the mode, which some tools leave out.
        is_executable = bool(self._central_directory.get_entry(stream.name).mode & 0o111) or scheme == index.SCRIPTS
        file = ScannedFile(_SCHEMES.get(scheme, scheme), name, span, index.EXECUTABLE if is_executable else 0)
        if stream.name in self._private_members:
            file.kind |= index.PRIVATE
        _scan_file(file, stream, self._reads_binaries)
        self.scan.files.append(file)
        return RecordEntry(name, None, None)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        self.scan.files.append(
            ScannedFile(index.SITE, record_file_path, self._central_directory.get_span(record_file_path), index.RECORD)
        )


def _scan_file(file: ScannedFile, stream: BinaryIO, reads_binaries: bool) -> None:
    """Fill in ``file`` from ``stream``. Reading to the end also checks the CRC."""
    chunk = stream.read(CHUNK_BYTES)
    if file.scheme == index.SCRIPTS and chunk.startswith(b"#!python"):
        file.kind |= index.SCRIPT
    elif file.path.endswith(".py") and file.span[SPAN_SIZE_INDEX] <= limits.MAX_COMPILED_SOURCE_BYTES:
        file.source = chunk + stream.read()
        return
    elif _is_native(file.path, chunk):
        file.kind |= index.NATIVE
        file.reads_process_argv = b"\0Py_GetArgcArgv\0" in chunk
    overlap = b""
    while chunk:
        if file.kind & index.NATIVE and reads_binaries:
            data = overlap + chunk
            file.glibc_versions |= find_glibc_versions(data)
            file.rpath_directories.update(name.decode() for name in _RPATH_DIRECTORY.findall(data))
            overlap = chunk[-_MAX_MATCH_BYTES:]
        chunk = stream.read(CHUNK_BYTES)


def find_glibc_versions(binary: bytes) -> set[str]:
    """Return the glibc symbol versions that ``binary`` refers to, such as "2.17"."""
    return {version.decode() for version in _GLIBC_VERSION.findall(binary)}


def _is_native(path: str, header: bytes) -> bool:
    is_windows_binary = header.startswith(b"MZ") and path.lower().endswith((".dll", ".exe", ".pyd"))
    return is_windows_binary or (header.startswith(_BINARY_SIGNATURES) and not path.endswith(".class"))
