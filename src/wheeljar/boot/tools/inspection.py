"""``inspect``: reports an archive's contents, as plain data and as text."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import TypedDict

from .. import PACKAGE
from ..archive import index
from ..archive.archive import Archive, ZipArchive
from ..archive.manifest import LAYOUT_ATTRIBUTES_PATTERN
from ..archive.spring_indexes import LayersIndex
from ..archive.targets import describe_targets, read_targets
from ..venv import bundled_python
from ..venv.file_tree import iter_wheel_files
from ..venv.nested_wheel import NestedWheel
from .archive_metadata import is_wheeljar_archive, list_index_entries, read_indexed_wheels, read_layers
from .sizes import format_size

_BAR_WIDTH = 20
_LAYOUT_ATTRIBUTES = re.compile(LAYOUT_ATTRIBUTES_PATTERN)
#: The kind of each entry, by the prefix of its name. The first match wins.
_PREFIXES_BY_KIND = {
    "application": ("BOOT-INF/classes/", "WEB-INF/classes/"),
    "dependencies": ("BOOT-INF/lib/", "BOOT-INF/lib-provided/", "WEB-INF/lib/", "WEB-INF/lib-provided/"),
    "Python": (bundled_python.ENTRY_PREFIX,),
    "bytecode": ("BOOT-INF/bytecode/",),
    "indexes": ("BOOT-INF/index/", "BOOT-INF/classpath.idx", "BOOT-INF/layers.idx"),
    "launcher": (f"{PACKAGE}/", "__main__.", "org/springframework/boot/loader/"),
    "metadata": ("META-INF/",),
    "other entries": ("",),
}


class UnpackReport(TypedDict):
    why: str
    size: int
    files: list[str]


class LibraryReport(TypedDict):
    """A nested wheel or jar."""

    name: str
    version: str
    entry: str
    size: int
    #: The size of its bytecode, for all the Pythons together.
    bytecode: int
    layer: str | None
    provided: bool
    writes: list[UnpackReport]


class ArchiveReport(TypedDict):
    path: str
    size: int
    #: The size in bytes of each kind of content. These add up to ``size``.
    contents: dict[str, int]
    manifest: dict[str, str]
    targets: list[str]
    layers: list[str]
    wheels: list[LibraryReport]


def inspect_archive(archive: Archive) -> ArchiveReport:
    layers = read_layers(archive) if archive.manifest.layers_entry else None
    contents = _sum_sizes_by_kind(archive)
    has_wheels = is_wheeljar_archive(archive)
    return {
        "path": archive.location,
        "size": sum(contents.values()),
        "contents": contents,
        "manifest": dict(archive.manifest.main.items()),
        "targets": describe_targets(read_targets(archive.manifest, archive.location)) if has_wheels else [],
        "layers": list(layers.entries_by_layer) if layers else [],
        "wheels": list((_inspect_wheels if has_wheels else _inspect_jars)(archive, layers)),
    }


def _sum_sizes_by_kind(archive: Archive) -> dict[str, int]:
    sizes = dict.fromkeys(_PREFIXES_BY_KIND, 0)
    for name in archive.entries():
        kind = next(kind for kind, prefixes in _PREFIXES_BY_KIND.items() if name.startswith(prefixes))
        if "/" not in name and name.endswith(".py") and is_wheeljar_archive(archive):  # A stub module.
            kind = "launcher"
        if isinstance(archive, ZipArchive):
            sizes[kind] += archive.central_directory.get_entry(name).stored_size
        else:
            sizes[kind] += archive.size(name)
    if isinstance(archive, ZipArchive):
        sizes["first lines and zip headers"] = archive.central_directory.region.size - sum(sizes.values())
    return {kind: size for kind, size in sizes.items() if size}


def list_application_files(archive: Archive) -> list[str]:
    """List the application's files, relative to its directory or, for a packaged project, to its wheel."""
    if not is_wheeljar_archive(archive):
        return sorted(
            name.split("/", 2)[2] for name in archive.entries() if name.startswith(_PREFIXES_BY_KIND["application"])
        )
    names: set[str] = set()
    directory = archive.manifest.app_directory
    for entry in archive.entries():
        if entry.startswith(_PREFIXES_BY_KIND["application"]):
            names.update(archive.nested(entry).central_directory.records)
    if directory:
        names = {name.partition(f".data/{index.DATA}/{directory}/")[2] for name in names} - {""}
    parents = {name[: offset + 1] for name in names for offset, char in enumerate(name[:-1]) if char == "/"}
    return sorted(names - parents)


def _inspect_wheels(archive: Archive, layers: LayersIndex | None) -> Iterator[LibraryReport]:
    indexed_wheels = [wheel for name in list_index_entries(archive) for wheel in read_indexed_wheels(archive, name)]
    packs = {wheel.row.pack: wheel.row.entry for wheel in indexed_wheels if wheel.row.pack in archive}
    for entry, wheel in {wheel.row.entry: wheel for wheel in indexed_wheels}.items():
        yield {
            "name": wheel.name,
            "version": posixpath.basename(entry).partition("-")[2].partition("-")[0],
            "entry": entry,
            "size": archive.size(entry),
            "bytecode": sum(archive.size(pack) for pack, owner in packs.items() if owner == entry),
            "layer": layers.find_layer(entry) if layers else None,
            "provided": wheel.row.is_provided,
            "writes": [_create_unpack_report(wheel)],
        }


def _create_unpack_report(wheel: NestedWheel) -> UnpackReport:
    file_entries = list(iter_wheel_files(wheel))
    files = list(map(str, file_entries))
    return {"why": "on a first start", "size": sum(file_entry.size for file_entry in file_entries), "files": files}


def _inspect_jars(archive: Archive, layers: LayersIndex | None) -> Iterator[LibraryReport]:
    for entry in archive.entries():
        directory, name = posixpath.split(entry)
        if directory not in ("BOOT-INF/lib", "WEB-INF/lib", "WEB-INF/lib-provided"):
            continue
        name_match = re.fullmatch(r"(.+?)-(\d.*)\.jar", name)
        size = archive.size(entry)
        comment = archive.central_directory.get_entry(entry).comment if isinstance(archive, ZipArchive) else b""
        requires_unpack = comment.startswith(b"UNPACK")
        unpack_report: UnpackReport = {
            "why": "the whole jar, at each start, as requiresUnpack asks",
            "size": size,
            "files": [name],
        }
        yield {
            "name": name_match[1] if name_match else name.removesuffix(".jar"),
            "version": name_match[2] if name_match else "",
            "entry": entry,
            "size": size,
            "bytecode": 0,
            "layer": layers.find_layer(entry) if layers else None,
            "provided": directory.endswith("-provided"),
            "writes": [unpack_report] if requires_unpack else [],
        }


def format_report(report: ArchiveReport, block: str) -> Iterator[str]:
    """Yield the lines of ``report``. ``block`` is the character that bars are drawn with."""
    yield report["path"]
    yield "\nManifest"
    yield from (
        f"  {name}: {value}" for name, value in report["manifest"].items() if not _LAYOUT_ATTRIBUTES.fullmatch(name)
    )
    if report["targets"]:
        yield "\nTargets"
        yield from (f"  {line}" for line in report["targets"])
    if report["layers"]:
        yield f"\nLayers: {', '.join(report['layers'])}"
    yield f"\nContents ({format_size(report['size'])})"
    kind_width = max(map(len, report["contents"]), default=0)
    for kind, size in report["contents"].items():
        yield f"  {kind:{kind_width}}  {format_size(size):>8}  {_format_bar(block, size, report['size'])}"
    if report["wheels"]:
        yield from _format_libraries(report["wheels"], block, are_wheels=bool(report["targets"]))


def _format_libraries(libraries: list[LibraryReport], block: str, *, are_wheels: bool) -> Iterator[str]:
    """Yield a table with one row for each of ``libraries``."""
    total_size = format_size(sum(library["size"] for library in libraries))
    title = f"{'Wheels' if are_wheels else 'Libraries'} ({len(libraries)}, {total_size})"
    build_counts = Counter((library["name"], library["version"]) for library in libraries)
    max_size = max(library["size"] for library in libraries) or 1
    rows = [(title, "Layer", "Size", "Unpacked", "Bytecode" if are_wheels else "", "")]
    for library in libraries:
        label = _format_label(library, build_counts[library["name"], library["version"]] > 1)
        if library["writes"] and not are_wheels:
            label += " (requiresUnpack)"
        sizes = (library["size"], sum(report["size"] for report in library["writes"]), library["bytecode"])
        size, unpacked, bytecode = (format_size(byte_count) if byte_count else "" for byte_count in sizes)
        bar = _format_bar(block, library["size"], max_size)
        rows.append((f"  {label}", library["layer"] or "", size, unpacked, bytecode, bar))
    label_width, layer_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    yield ""
    for label, layer, size, unpacked, bytecode, bar in rows:
        yield f"{label:{label_width}}  {layer:{layer_width}}  {size:>8}  {unpacked:>8}  {bytecode:>8}  {bar}".rstrip()


def _format_bar(block: str, size: int, max_size: int) -> str:
    return block * max(1, round(_BAR_WIDTH * size / max_size))


def _format_label(library: LibraryReport, has_other_builds: bool) -> str:
    name = posixpath.basename(library["entry"]) if has_other_builds else f"{library['name']} {library['version']}"
    return f"{name} (provided)" if library["provided"] else name
