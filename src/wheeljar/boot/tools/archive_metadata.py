"""Helpers that read a wheeljar or Spring Boot archive, even one that was built for another Python."""

from ..archive import index, manifest
from ..archive.archive import MAX_TEXT_BYTES, Archive
from ..archive.spring_indexes import LayersIndex
from ..archive.targets import read_targets
from ..system.errors import WheeljarError
from ..venv import bundled_python
from ..venv.nested_wheel import NestedWheel


def is_wheeljar_archive(archive: Archive) -> bool:
    version = archive.manifest.format_version
    if version not in ("", *manifest.KNOWN_FORMATS):
        raise WheeljarError(
            f"{archive.location} has Wheeljar-Format {version}, which this wheeljar does not read. "
            "Use the archive's own tools, with WHEELJAR_MODE=tools."
        )
    return bool(version)


def read_layers(archive: Archive) -> LayersIndex:
    entry = archive.manifest.layers_entry
    if not entry:
        raise WheeljarError(f"{archive.location} has no layers index. Build it again with layers turned on.")
    return LayersIndex.parse(archive.read(entry, limit=MAX_TEXT_BYTES), entry)


def list_index_entries(archive: Archive) -> list[str]:
    entries = dict.fromkeys(target.index for target in read_targets(archive.manifest, archive.location))
    return [*entries, bundled_python.INDEX_ENTRY] if archive.manifest.bundled_python else list(entries)


def read_indexed_wheels(archive: Archive, entry: str) -> list[NestedWheel]:
    archive_index = index.ArchiveIndex(archive.region(entry))
    return [NestedWheel(row, archive, archive_index) for row in archive_index.rows]
