"""Reads a wheel's METADATA file."""

import re
import zipfile
lazy from email.message import Message
lazy from email.parser import BytesHeaderParser

METADATA_ENTRY = re.compile(r"[^/]+\.dist-info/METADATA")


def read_metadata(wheel: zipfile.ZipFile) -> Message | None:
    """Return the headers of the METADATA file in ``wheel``, or None if it has no such file."""
    entry = next(filter(METADATA_ENTRY.fullmatch, wheel.namelist()), None)
    return BytesHeaderParser().parsebytes(wheel.read(entry)) if entry else None


def get_header_values(headers: Message | None, name: str) -> list[str]:
    """Return each value of the header ``name``, with its whitespace collapsed."""
    return [" ".join(str(value).split()) for value in headers.get_all(name, [])] if headers else []
