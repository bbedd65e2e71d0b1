"""``extract``: writes an archive into a directory, optionally in layers. A failure leaves the destination unchanged."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..archive.archive import Archive, ZipArchive
from ..system.directory_writer import STAGING_PREFIX, DirectoryWriter
from ..system.errors import WheeljarError
from .archive_metadata import is_wheeljar_archive, read_layers
from .extract_targets import ExtractTarget, select_extract_target
from .extracted_files import ExtractedFile, iter_extracted_files
from .sizes import format_size
from .staging import commit_staged_files, is_safe_path, remove_if_empty


class ExtractResult(NamedTuple):
    #: Each directory that was written, by layer, in order. Without layers there is one, under the name "".
    directories: dict[str, str]
    #: The Python and system that it was extracted for. None if the archive was only unzipped.
    extract_target: ExtractTarget | None


def extract_archive(
    archive: Archive,
    destination: "str | os.PathLike[str]",
    *,
    layers: bool = False,
    launcher: bool = False,
    force: bool = False,
    python: str = "",
    system: str = "",
    machine: str = "",
    libc: str = "",
) -> ExtractResult:
    """Install ``archive`` into ``destination`` or, with ``launcher``, only unzip it.

    ``python`` (as in "3.12"), ``system`` (as in ``sys.platform``), ``machine`` and ``libc`` ("glibc" or "musl") specify
    the target. Empty ones are selected from the archive's targets, preferring the host's values.
    """
    root = os.path.abspath(destination)
    _check_destination(archive, root, force)
    layers_index = read_layers(archive) if layers or not launcher else None
    if launcher:
        target, files = None, _iter_archive_files(archive)
    elif is_wheeljar_archive(archive) and layers_index:
        target = select_extract_target(archive, python=python, system=system, machine=machine, libc=libc)
        files = iter_extracted_files(archive, target, layers_index)
    else:
        raise WheeljarError(f"{archive.location} has no wheels to install. Add --launcher to extract its entries.")
    layer_names = list(layers_index.entries_by_layer) if layers and layers_index else [""]
    created_directories = _list_missing_directories(root)
    try:
        os.makedirs(root, exist_ok=True)
        _check_free_space(archive, root)
        with tempfile.TemporaryDirectory(dir=root, prefix=STAGING_PREFIX) as staging:
            writers = {name: DirectoryWriter(os.path.join(staging, name).rstrip(os.sep)) for name in layer_names}
            for writer in writers.values():
                writer.make_directory("")
            for file in files:
                layer = layers_index.find_layer(file.entry) if layers and layers_index else ""
                _write_file(archive, writers[layer], file)
            commit_staged_files(staging, root, has_layers=layers)
    except BaseException as error:
        for path in created_directories:
            remove_if_empty(path)
        if isinstance(error, OSError):
            raise WheeljarError(
                f"cannot extract into {root}: {error.strerror}. Free disk space, or choose another --destination."
            ) from None
        raise
    return ExtractResult({name: os.path.join(root, name) if name else root for name in layer_names}, target)


def get_default_destination(archive: Archive) -> str:
    """Return the name of ``archive`` without its extension, as a relative path."""
    name, extension = os.path.splitext(os.path.basename(archive.location))
    return name if extension else f"{name}-extracted"


def _check_destination(archive: Archive, root: str, force: bool) -> None:
    if os.path.lexists(root) and not os.path.isdir(root):
        raise WheeljarError(f"{root} is not a directory. Choose another --destination.")
    if os.path.join(os.path.realpath(root), "").startswith(os.path.join(os.path.realpath(archive.location), "")):
        raise WheeljarError(f"{root} is inside the archive's own directory. Choose another --destination.")
    if not force and os.path.isdir(root) and os.listdir(root):
        raise WheeljarError(f"{root} is not empty. Choose another --destination, or add --force to write into it.")


def _check_free_space(archive: Archive, root: str) -> None:
    """Guard against zip bombs. Declared sizes can be trusted, since no entry is read past its declared size."""
    size, usage = sum(map(archive.size, archive.entries())), shutil.disk_usage(root)
    if usage.total and size > usage.free:
        raise WheeljarError(
            f"{archive.location} needs at least {format_size(size)}, and {root} has {format_size(usage.free)} free. "
            "Free disk space, or choose another --destination."
        )


def _iter_archive_files(archive: Archive) -> Iterator[ExtractedFile]:
    for name in archive.entries():
        file = ExtractedFile(name, name, archive.chunks(name))
        if isinstance(archive, ZipArchive):
            entry = archive.central_directory.get_entry(name)
            file = file._replace(
                is_executable=bool(entry.mode & 0o111), mtime=time.mktime((*entry.date_time, 0, 0, -1))
            )
        yield file


def _write_file(archive: Archive, writer: DirectoryWriter, file: ExtractedFile) -> None:
    if not is_safe_path(file.path):
        raise WheeljarError(
            f"{archive.location} has the entry {file.path!r}, whose path points outside it. Do not use this archive."
        )
    path = os.path.normpath(file.path)
    if isinstance(file.content, str):
        writer.create_symlink(path, file.content)
    elif file.content is None:
        writer.make_directory(path)
    elif os.path.isdir(writer.prefix + path):
        raise WheeljarError(f"{archive.location} has both a file and a directory named {file.path}. Build it again.")
    else:
        with suppress(FileExistsError):  # On a case-insensitive file system, two names can collide. The first wins.
            writer.create_file(path, file.content, 0o755 if file.is_executable else 0o644)
    if file.mtime is not None:
        os.utime(writer.prefix + path, (file.mtime, file.mtime))


def _list_missing_directories(path: str) -> list[str]:
    return [] if os.path.exists(path) else [path, *_list_missing_directories(os.path.dirname(path))]
