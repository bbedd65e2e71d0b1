"""Reads which libraries a binary needs, and removes the debug sections of a Linux one.

``strip`` is not on every machine, and seldom knows another architecture. These are 64-bit little-endian files only.
"""

import posixpath
import re
import struct
from typing import NamedTuple

_ELF_MAGIC = b"\x7fELF\2\1"
_MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"
#: The fields of the ELF header from e_phoff to e_shstrndx.
_HEADER_TABLE_FIELDS, _HEADER_TABLE_OFFSET = struct.Struct("<QQIHHHHHH"), 32
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_PROGRAM_HEADER = struct.Struct("<8xQ16xQ16x")
_SHT_DYNAMIC, _SHT_NOBITS = 6, 8
_SHF_ALLOC = 2
_DT_NEEDED, _RPATH_TAGS = 1, (15, 29)


class _ElfSection(NamedTuple):
    name: int = 0
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


def is_binary(data: bytes) -> bool:
    return data.startswith((_ELF_MAGIC, _MACH_O_MAGIC))


def is_signed(data: bytes) -> bool:
    """Return whether ``data`` is a macOS binary, whose signature any change would invalidate."""
    return data.startswith(_MACH_O_MAGIC)


def _read_sections(data: bytes) -> list[_ElfSection]:
    _, start, *_, count, _ = _HEADER_TABLE_FIELDS.unpack_from(data, _HEADER_TABLE_OFFSET)
    return [
        _ElfSection(*fields)
        for fields in _SECTION_HEADER.iter_unpack(data[start : start + count * _SECTION_HEADER.size])
    ]


def _read_dynamic_strings(data: bytes, *tags: int) -> list[str]:
    sections = _read_sections(data)
    starts = [
        sections[section.link].offset + value
        for section in sections
        if section.kind == _SHT_DYNAMIC
        for tag, value in struct.iter_unpack("<qQ", data[section.offset : section.offset + section.size])
        if tag in tags
    ]
    return [data[start : data.index(b"\0", start)].decode() for start in starts]


def list_needed_libraries(data: bytes) -> list[str]:
    """Return the file names of the libraries that ``data`` links to, except for macOS system libraries."""
    if data.startswith(_MACH_O_MAGIC):
        return [name.decode() for name in dict.fromkeys(re.findall(rb"@rpath/([\w.+-]+\.dylib)\0", data))]
    return [posixpath.basename(name) for name in _read_dynamic_strings(data, _DT_NEEDED)]


def has_relative_library_path(data: bytes) -> bool:
    """Return whether the Linux binary ``data`` finds its libraries by a relative path, and so is relocatable."""
    return any("ORIGIN" in text for text in _read_dynamic_strings(data, _DT_NEEDED, *_RPATH_TAGS))


def strip_sections(data: bytes) -> bytes:
    """Remove the sections that are not loaded. The others keep their offsets, and their headers for debuggers."""
    sections = _read_sections(data)
    if not sections:
        return data
    fields = _HEADER_TABLE_FIELDS.unpack_from(data, _HEADER_TABLE_OFFSET)
    segments_at, _, flags, header_size, segment_size, segments, *_, names_index = fields
    table_end = segments_at + segments * segment_size
    end = max(table_end, *map(sum, _PROGRAM_HEADER.iter_unpack(data[segments_at:table_end])))
    output = bytearray(data[:end])
    names = sections[names_index]
    headers = []
    for section in sections:
        if section is names:
            section = names._replace(offset=len(output))
            output += data[names.offset : names.offset + names.size]
        elif not section.flags & _SHF_ALLOC:
            # If a segment follows the section, zero it.
            if section.kind != _SHT_NOBITS and section.offset + section.size <= end:
                output[section.offset : section.offset + section.size] = bytes(section.size)
            section = _ElfSection()  # Keep an empty header, since symbols refer to sections by index.
        headers.append(_SECTION_HEADER.pack(*section))
    output += bytes(-len(output) % 8)
    tables = (segments_at, len(output), flags, header_size, segment_size, segments, _SECTION_HEADER.size, len(headers))
    _HEADER_TABLE_FIELDS.pack_into(output, _HEADER_TABLE_OFFSET, *tables, names_index)
    return bytes(output) + b"".join(headers)
