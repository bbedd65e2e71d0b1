"""Takes snapshots of directories, and reads and writes zips."""

import os
import zipfile


def take_snapshot(directory, *, with_directories=False):
    """Map each relative path under ``directory`` to a file's bytes and mode, or to a symlink's target.

    With ``with_directories``, every other path maps to None.
    """
    entries = {}
    for path in directory.rglob("*"):
        name = str(path.relative_to(directory))
        if path.is_symlink():
            entries[name] = os.readlink(path)
        elif path.is_file():
            entries[name] = (path.read_bytes(), path.stat().st_mode)
        elif with_directories:
            entries[name] = None
    return entries


def read_zip_entries(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def write_zip(file, entries):
    """Write ``entries`` to ``file`` uncompressed, with valid checksums. A key may be a ZipInfo."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return file
