"""Finds a base image's Pythons, C library and users by reading its layers, without running anything."""

import posixpath
import re
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wheeljar.boot.archive.targets import parse_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.image.oci import CORRUPTION_ERRORS, Blob, Image, describe_corruption

_DEFAULT_SEARCH_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_PYTHON_NAME = re.compile(r"python(\d\.\d+t?)")
_GLIBC_VERSION = re.compile(rb"GNU C Library [^\n\0]*?version (\d+\.\d+)")
_PATHS_TO_READ = re.compile(r"/etc/passwd|/etc/group|.*/libc(\.so\.6|-[\d.]+\.so)")
_WHITEOUT_PREFIX, _OPAQUE_WHITEOUT = ".wh.", ".wh..wh..opq"
_MAX_SYMLINKS, _MAX_READ_BYTES = 40, 32 << 20


@dataclass(frozen=True)
class _RootfsFile:
    link_target: str = ""
    #: Empty unless the path matches ``_PATHS_TO_READ``.
    data: bytes = b""


class RootFilesystem:
    """The files left after applying every layer, by absolute path. Directories are not listed."""

    def __init__(self, image: Image, name: str, temp_directory: Path) -> None:
        self._files: dict[str, _RootfsFile] = {}
        for layer, expected in zip(image.layers, image.config["rootfs"]["diff_ids"], strict=True):
            try:
                uncompressed = _decompress_layer(layer, temp_directory / "layer")
                if uncompressed.digest != expected:
                    raise tarfile.ReadError(f"its digest is {uncompressed.digest}")
                self._apply_layer(uncompressed.path)
            except CORRUPTION_ERRORS as error:
                raise WheeljarError(
                    f"{name} is damaged at the layer {expected} ({describe_corruption(error)}). Copy or save it again."
                ) from None

    def _apply_layer(self, layer: Path) -> None:
        added = {}
        removed = []
        with tarfile.open(layer, "r:") as tar:
            for member in tar:
                path = posixpath.normpath("/" + member.name.lstrip("/"))
                directory, name = posixpath.split(path)
                if name == _OPAQUE_WHITEOUT:
                    removed.append(directory)
                elif name.startswith(_WHITEOUT_PREFIX):
                    removed.append(posixpath.join(directory, name.removeprefix(_WHITEOUT_PREFIX)))
                elif member.isdir():
                    self._files.pop(path, None)
                else:
                    file = tar.extractfile(member) if member.isreg() and _PATHS_TO_READ.fullmatch(path) else None
                    link_target = member.linkname if member.issym() else ""
                    added[path] = _RootfsFile(link_target, file.read(_MAX_READ_BYTES) if file else b"")
        removed_prefixes = tuple(posixpath.join(path, "") for path in removed)
        retained = {path: file for path, file in self._files.items() if not f"{path}/".startswith(removed_prefixes)}
        self._files = retained | added

    def _resolve_path(self, path: str) -> str | None:
        """Resolve the symlinks in ``path``. Return None if there is no such file."""
        resolved, pending = "/", path.split("/")
        symlink_count = 0
        while pending and symlink_count < _MAX_SYMLINKS:
            candidate = posixpath.normpath(posixpath.join(resolved, pending.pop(0)))
            if link := self._files.get(candidate, _RootfsFile()).link_target:
                resolved, pending = "/" if link.startswith("/") else resolved, [*link.split("/"), *pending]
                symlink_count += 1
            else:
                resolved = candidate
        return resolved if not pending and resolved in self._files else None

    def has_path(self, path: str) -> bool:
        return any(f"{other}/".startswith(f"{path}/") for other in self._files)

    def find_pythons(self, search_path: list[str]) -> Iterator[tuple[str, str]]:
        """Yield each interpreter's path and version, as in "3.12" or "3.13t". Those on ``search_path`` come first."""
        versioned_paths = sorted(path for path in self._files if re.search(rf"/bin/{_PYTHON_NAME.pattern}$", path))
        names = ["python3", "python", *map(posixpath.basename, versioned_paths)]
        directories = [directory for directory in (*search_path, *_DEFAULT_SEARCH_PATH) if directory.startswith("/")]
        candidates = [posixpath.join(directory, name) for directory in directories for name in names]
        for path in candidates + versioned_paths:
            if (real_path := self._resolve_path(path)) and (version := self._detect_python_version(real_path)):
                yield path, version

    def _detect_python_version(self, program: str) -> str | None:
        if match := _PYTHON_NAME.fullmatch(posixpath.basename(program)):
            return match[1]
        prefix = posixpath.dirname(posixpath.dirname(program)).rstrip("/")
        landmark = re.compile(rf"{re.escape(prefix)}/lib(?:64)?/{_PYTHON_NAME.pattern}/os\.pyc?")
        versions = {os_match[1] for os_match in map(landmark.fullmatch, self._files) if os_match}
        return versions.pop() if len(versions) == 1 else None

    def detect_libc(self) -> tuple[str, tuple[int, ...]]:
        """Return the C library's name and version, each empty if it is unknown."""
        if matches := [match for file in self._files.values() if (match := _GLIBC_VERSION.search(file.data))]:
            return "glibc", max(parse_version(match[1].decode()) for match in matches)
        return "musl" if any("/ld-musl-" in path for path in self._files) else "", ()

    def look_up_id(self, name: str, database_path: str) -> int | None:
        """Return the id of ``name`` in ``database_path``, which is /etc/passwd or /etc/group."""
        text = self._files.get(self._resolve_path(database_path) or "", _RootfsFile()).data.decode(errors="replace")
        entry = re.search(rf"(?m)^{re.escape(name)}:[^:\n]*:(\d+):", text)
        return int(entry[1]) if entry else None


def _decompress_layer(layer: Blob, path: Path) -> Blob:
    if not layer.compression:
        return layer
    with layer.open() as reader, path.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)
    return Blob(path)
