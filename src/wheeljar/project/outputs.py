"""Recognises zipapps and wheeljar's earlier output in a source directory, so that they are not packed."""

import os
import zipfile
from enum import Enum, auto
from pathlib import Path

from wheeljar.boot import PACKAGE
from wheeljar.boot.venv import layout

_MARKER_PATHS = (layout.FILE_LISTS, f"{layout.STATE}/lock", f"{PACKAGE}/launcher.py", "BOOT-INF/bytecode")


class ZipappKind(Enum):
    """Which tool built a zipapp."""

    WHEELJAR = auto()
    OTHER = auto()


def is_extracted_or_installed(directory: Path) -> bool:
    """Return whether ``directory`` is an extracted environment or layer, an unzipped archive, or an installation."""
    return any(os.path.exists(os.path.join(directory, marker)) for marker in _MARKER_PATHS)


def is_zipapp(file: Path) -> bool:
    """Return whether ``file`` is any tool's zipapp. A ``.pyz`` file counts even if it is corrupt."""
    return file.suffix.lower() == ".pyz" or detect_zipapp_kind(file) is not None


def detect_zipapp_kind(file: Path) -> ZipappKind | None:
    """Classify ``file`` by its contents. Return None unless it is a zipapp that starts with ``#!``."""
    with file.open("rb") as reader:
        try:
            entry_names = zipfile.ZipFile(reader).namelist() if reader.read(2) == b"#!" else []
        except zipfile.BadZipFile, ValueError, NotImplementedError:
            return None
    if f"{PACKAGE}/__init__.py" in entry_names:
        return ZipappKind.WHEELJAR
    return ZipappKind.OTHER if "__main__.py" in entry_names else None
