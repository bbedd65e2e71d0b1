"""Writes reproducible wheels, whose bytes depend only on their files' names, contents and kinds of mode."""

import base64
import csv
import hashlib
import io
import os
import re
import stat
import zipfile
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from packaging.version import InvalidVersion, Version

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import layout
from wheeljar.cache.build_cache import BuildCache, WheelFile
from wheeljar.files.redaction import redact_file_text
from wheeljar.project.model import Project, to_distribution_name
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.project.wheel_metadata import METADATA_ENTRY

#: The date that Gradle uses too. Zip dates start in 1980, and this one is valid in every time zone.
FIXED_TIME = (1980, 2, 1, 0, 0, 0)
FIXED_TIMESTAMP = int(datetime(*FIXED_TIME, tzinfo=UTC).timestamp())

_DOS_DIRECTORY_FLAG = 0x10
_RECORD_ENTRY = re.compile(r"[^/]+\.dist-info/RECORD")
#: By member: its new bytes, a file that has them, or None to omit it. An empty directory's name ends in a slash.
MemberChanges = dict[str, bytes | Path | None]


def is_metadata(member: str) -> bool:
    return member.partition("/")[0].endswith(".dist-info")


def create_zip_info(name: str, *, executable: bool = False, deflated: bool = False, size: int = 0) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, FIXED_TIME)
    entry.create_system = 3  # Unix, so that the mode is applied.
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    entry.compress_type = zipfile.ZIP_DEFLATED if deflated else zipfile.ZIP_STORED
    entry.file_size = size
    return entry


def normalize_wheel(
    built: Path, cache: BuildCache, changes: MemberChanges | None = None, private_members: Set[str] = frozenset()
) -> Path:
    """Copy a wheel to a temporary directory with fixed times, order and modes, and apply ``changes``.

    Only the ``private_members`` get a mode that others cannot read.
    """
    path = cache.make_temp_directory() / built.name
    with zipfile.ZipFile(built) as source, zipfile.ZipFile(path, "w") as wheel:
        changes = {**_sanitize_metadata(source), **(changes or {})}
        members = {member.filename: member for member in source.infolist() if not member.is_dir()}
        names = [name for name in {*members, *changes} if changes.get(name, b"") is not None]
        rows, records = [], []
        for name in sorted(names, key=lambda name: (".dist-info/" in name, name)):
            change, is_private = changes.get(name), name in private_members
            if _RECORD_ENTRY.fullmatch(name):
                records.append(name)
            elif name.endswith("/"):
                _add_directory(wheel, name)
            elif name not in members:
                assert isinstance(change, Path)
                rows.append(_add_file(wheel, _validate_name(name), change, change.stat().st_mode, is_private))
            elif change is None:
                member = members[name]
                entry = _create_member_info(name, member.file_size, member.external_attr >> 16, is_private)
                with source.open(name) as reader:
                    rows.append(add_member(wheel, entry, reader))
            else:
                rows.append(_add_file(wheel, name, change, members[name].external_attr >> 16, is_private))
        for name in records:
            add_record(wheel, name, rows)
    return path


def _sanitize_metadata(wheel: zipfile.ZipFile) -> MemberChanges:
    """Remove local paths and credentials from the wheel's METADATA."""
    changes: MemberChanges = {}
    for name in filter(METADATA_ENTRY.fullmatch, wheel.namelist()):
        text = wheel.read(name).decode(errors="surrogateescape")
        text = re.sub(r"(?m)^(Requires-Dist:[^@\n]*?) *@ *file:\S*", r"\1", text)
        text = re.sub(r"(?m)^Requires-Dist:.*", lambda line: strip_credentials(line[0]), text)
        changes[name] = redact_file_text(name, text).encode(errors="surrogateescape")
    return changes


def add_record(wheel: zipfile.ZipFile, name: str, rows: list[tuple[str, str, str]]) -> None:
    record = io.StringIO()
    csv.writer(record, lineterminator="\n").writerows([*rows, (name, "", "")])
    wheel.writestr(create_zip_info(name, deflated=True), record.getvalue())


def _format_record_hash(sha256: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")


def build_synthetic_wheel(
    project: Project,
    files: Mapping[str, Path],
    reserved_names: set[str],
    cache: BuildCache,
    empty_directories: Iterable[str] = (),
    replacements: Mapping[str, bytes | Path] | None = None,
    private_files: Set[str] = frozenset(),
) -> WheelFile:
    """Build a wheel that installs ``files``, from a script or a directory, into the application directory."""
    name = to_distribution_name(project.name)
    while name in reserved_names:
        name += "-app"
    version = _normalize_version(project)
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + (f"Requires-Python: {project.requires_python}\n" if project.requires_python else ""),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: wheeljar\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    path = cache.make_temp_directory() / f"{stem}-py3-none-any.whl"
    prefix = f"{stem}.data/data/{layout.APP}/"
    with zipfile.ZipFile(path, "w") as wheel:
        rows = []
        for relative_path, file in sorted(files.items()):
            content = (replacements or {}).get(relative_path, file)
            name_in_wheel = prefix + _validate_name(relative_path)
            rows.append(_add_file(wheel, name_in_wheel, content, file.stat().st_mode, relative_path in private_files))
        for relative_path in sorted(empty_directories):
            _add_directory(wheel, f"{prefix}{_validate_name(relative_path)}/")
        for relative_path, text in metadata.items():
            rows.append(_add_file(wheel, f"{stem}.dist-info/{relative_path}", text.encode(), 0))
        add_record(wheel, f"{stem}.dist-info/RECORD", rows)
    return cache.add_wheel(path, is_snapshot=True)


def _normalize_version(project: Project) -> str:
    try:
        return str(Version(project.version))
    except InvalidVersion:
        raise WheeljarError(f"{project.name} has the version {project.version!r}. Use one such as 1.0.0.") from None


def _validate_name(relative_path: str) -> str:
    if re.search(r"[\x00-\x1f\ud800-\udfff]", relative_path):  # A surrogate stands for a byte that is not UTF-8.
        raise WheeljarError(f"the name of {relative_path!r} is not printable UTF-8. Rename it, or use --omit.")
    return relative_path


def _add_directory(wheel: zipfile.ZipFile, name: str) -> None:
    entry = create_zip_info(name)
    entry.external_attr = (stat.S_IFDIR | 0o755) << 16 | _DOS_DIRECTORY_FLAG
    wheel.writestr(entry, b"")


def _add_file(
    wheel: zipfile.ZipFile, name: str, content: bytes | Path, mode: int, is_private: bool = False
) -> tuple[str, str, str]:
    if isinstance(content, bytes):
        return add_member(wheel, _create_member_info(name, len(content), mode, is_private), io.BytesIO(content))
    with content.open("rb") as reader:
        return add_member(wheel, _create_member_info(name, os.fstat(reader.fileno()).st_size, mode, is_private), reader)


def _create_member_info(name: str, size: int, mode: int, is_private: bool) -> zipfile.ZipInfo:
    entry = create_zip_info(name, executable=bool(mode & stat.S_IXUSR), deflated=True, size=size)
    if is_private:
        entry.external_attr &= ~((stat.S_IRWXG | stat.S_IRWXO) << 16)
    return entry


def is_private_member(entry: zipfile.ZipInfo) -> bool:
    """Return whether this module made ``entry`` owner-only. Installers ignore the modes that other tools set."""
    return entry.date_time == FIXED_TIME and entry.external_attr >> 16 in (stat.S_IFREG | 0o600, stat.S_IFREG | 0o700)


def add_member(wheel: zipfile.ZipFile, entry: zipfile.ZipInfo, reader: IO[bytes]) -> tuple[str, str, str]:
    """Write a member, and return its row in RECORD."""
    hasher = hashlib.sha256()
    with wheel.open(entry, "w") as writer:
        while chunk := reader.read(1 << 20):
            hasher.update(chunk)
            writer.write(chunk)
    return entry.filename, _format_record_hash(hasher.digest()), str(entry.file_size)
