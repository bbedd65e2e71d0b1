"""Moves extracted files from the staging directory to the destination.

It replaces only files that a previous extraction wrote.
"""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PureWindowsPath

from ..archive.central_directory import is_path_traversal
from ..archive.spring_indexes import LAYERS_ENTRY, LayersIndex
from ..installation.conflicts import FROM_BUILD_SUFFIX, report_paths
from ..installation.inventory import BYTECODE_DIRECTORY, JOURNAL_SUFFIXES
from ..system.errors import WheeljarError
from ..venv.layout import FILE_LISTS
from ..venv.mtime_stamps import compute_file_crc


def is_safe_path(path: str) -> bool:
    return bool(PureWindowsPath(path).parts) and not is_path_traversal(path) and "\0" not in path


def remove_if_empty(directory: str) -> bool:
    try:
        os.rmdir(directory)
    except OSError:
        return False
    return True


def serialize_file_list(checksums: dict[str, int | None]) -> bytes:
    """Serialize the list of extracted files, as NUL-separated fields.

    First comes every path, then an empty field, then "CRC PATH" for each data file that the program may change.
    """
    paths = sorted(checksums)
    checksum_fields = [f"{checksums[path]} {path}" for path in paths if checksums[path] is not None]
    return os.fsencode("\0".join([*paths, "", *checksum_fields]))


def commit_staged_files(staging: str, root: str, *, has_layers: bool) -> None:
    previous = _PreviousExtraction(root, has_layers)
    preserved, conflicts = [], []
    for staged, destination in _iter_moves(staging, root):
        if destination not in previous.preserved_paths or (_is_real_directory(staged) and os.listdir(staged)):
            _check_replaceable(staged, destination, previous)
        else:
            preserved.append((staged, destination))
    for staged, destination in preserved:
        if _is_real_directory(staged):
            os.rmdir(staged)
        elif compute_file_crc(staged) in (previous.files.get(destination), compute_file_crc(destination)):
            os.unlink(staged)
        else:
            if not previous.has_conflict_copy(destination):
                _check_replaceable(staged, destination + FROM_BUILD_SUFFIX, previous)
            os.rename(staged, staged + FROM_BUILD_SUFFIX)
            conflicts.append(os.path.relpath(destination, root))
    for path in previous.files.keys() - previous.preserved_paths:
        if _is_real_directory(path):
            remove_if_empty(path)
        elif os.path.lexists(path):
            os.unlink(path)
        while (path := os.path.dirname(path)) != root and remove_if_empty(path):
            pass
    for staged, destination in list(_iter_moves(staging, root)):
        if _is_real_directory(destination):
            shutil.rmtree(destination)
        elif os.path.lexists(destination):
            os.unlink(destination)
        os.rename(staged, destination)
    report_paths(FROM_BUILD_SUFFIX, conflicts, root)


class _PreviousExtraction:
    """The files that previous extractions wrote into a destination. Paths are absolute."""

    def __init__(self, root: str, has_layers: bool) -> None:
        self._root = root
        self._has_layers = has_layers
        #: The extracted files, with the CRC of each data file. They must be removed, or modules that the new build no
        #: longer has could still be imported.
        self.files: dict[str, int | None] = {}
        layers = self._list_layers() if has_layers else [""]
        for layer in layers:
            self._read_file_lists(layer)
        #: Data files that the program has changed since. A database is preserved together with its journals.
        self.preserved_paths = {path for path, crc in self.files.items() if crc is not None and self._is_changed(path)}
        self.preserved_paths |= {path + suffix for path in self.preserved_paths for suffix in JOURNAL_SUFFIXES}
        self._indexes = list(self._read_layers_indexes())

    def _list_layers(self) -> list[str]:
        """List the subdirectories that are layers: unlike a whole environment, each has only its own file list."""
        directories = {name: os.path.join(self._root, name, FILE_LISTS) for name in os.listdir(self._root)}
        return [name for name, path in directories.items() if os.path.isdir(path) and os.listdir(path) == [name]]

    def _read_file_lists(self, layer: str) -> None:
        directory, real_root = os.path.join(self._root, layer, FILE_LISTS), os.path.realpath(self._root)
        if not os.path.isdir(directory):
            return
        for name in os.listdir(directory):
            with open(os.path.join(directory, name), "rb") as file:
                paths, _, data = os.fsdecode(file.read()).partition("\0\0")
            pairs = (entry.partition(" ") for entry in data.split("\0"))
            checksums = {path: int(crc) for crc, _, path in pairs if crc.isdecimal()}
            for path in filter(is_safe_path, [*paths.split("\0"), os.path.join(FILE_LISTS, name)]):
                parent, base = os.path.split(os.path.normpath(os.path.join(layer, path)))
                if os.path.realpath(os.path.join(self._root, parent)) == os.path.normpath(f"{real_root}/{parent}"):
                    self.files[os.path.join(self._root, parent, base)] = checksums.get(path)

    def _is_changed(self, path: str) -> bool:
        if not os.path.lexists(path) or _is_real_directory(path):
            return False
        if os.path.islink(path) or compute_file_crc(path) != self.files.get(path):
            return True
        return any(self._is_changed(path + suffix) for suffix in JOURNAL_SUFFIXES)

    def _read_layers_indexes(self) -> Iterator[LayersIndex]:
        """Yield the layers indexes, which cover every entry. An archive that was only unzipped has no file list."""
        layers = os.listdir(self._root) if self._has_layers else [""]
        for layer in layers:
            with suppress(OSError, WheeljarError), open(os.path.join(self._root, layer, LAYERS_ENTRY), "rb") as file:
                yield LayersIndex.parse(file.read())

    def has_conflict_copy(self, path: str) -> bool:
        """Return whether ``path`` has an unmodified ``.from-build`` copy from a previous extraction."""
        copy_path = path + FROM_BUILD_SUFFIX
        return (
            os.path.isfile(copy_path)
            and not os.path.islink(copy_path)
            and compute_file_crc(copy_path) == self.files.get(path, -1)
        )

    def can_replace(self, path: str) -> bool:
        if path in self.files:
            return path not in self.preserved_paths
        parts = os.path.relpath(path, self._root).split(os.sep)
        entry = "/".join(parts[1:] if self._has_layers else parts)
        for layers_index in self._indexes:
            with suppress(WheeljarError):
                return bool(layers_index.find_layer(entry)) and not os.path.islink(path)
        return os.path.basename(os.path.dirname(path)) == BYTECODE_DIRECTORY


def _check_replaceable(staged: str, path: str, previous: _PreviousExtraction) -> None:
    if _is_real_directory(path):
        if not all(map(previous.can_replace, _walk_files(path))):
            raise WheeljarError(f"{path} is a directory, and the archive has a file there. Move or delete it.")
    elif os.path.lexists(path) and not previous.can_replace(path) and not _has_same_content(staged, path):
        raise WheeljarError(
            f"{path} is in the way, and is not from an earlier extraction. Move it, or choose another --destination."
        )


def _has_same_content(*paths: str) -> bool:
    if all(map(os.path.islink, paths)):
        return len(set(map(os.readlink, paths))) == 1
    return not any(map(os.path.islink, paths)) and filecmp.cmp(paths[0], paths[1], shallow=False)


def _walk_files(directory: str) -> Iterator[str]:
    for path in (os.path.join(directory, name) for name in os.listdir(directory)):
        yield from _walk_files(path) if _is_real_directory(path) else [path]


def _iter_moves(staged: str, destination: str) -> Iterator[tuple[str, str]]:
    """Pair each path in ``staged`` with its path in ``destination``, without following symlinks."""
    for name in sorted(os.listdir(staged)):
        pair = os.path.join(staged, name), os.path.join(destination, name)
        if all(map(_is_real_directory, pair)):
            yield from _iter_moves(*pair)
        else:
            yield pair


def _is_real_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
