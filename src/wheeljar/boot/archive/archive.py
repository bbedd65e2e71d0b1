"""One interface over an archive file, its unzipped directory, and the archives nested in either."""

import os
import sys

from ..system.errors import WheeljarError
from ..system.syscalls import SEP, is_directory, original_os
from . import manifest
from .central_directory import CentralDirectory
from .regions import CHUNK_BYTES, OpenPerReadFile, RandomAccessFile, Region

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import TypeVar

    ArchiveType = TypeVar("ArchiveType", bound="Archive")

#: The size limit for entries that are read into memory whole, such as the manifest. It is Java's manifest limit.
MAX_TEXT_BYTES = 16_000_000


class _ArchiveFile(RandomAccessFile):
    """The open file. It is closed when its last reader is dropped, and never reopened after an explicit close."""

    _is_closed = True

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        super().close()

    def reopen_if_closed(self) -> None:
        if self._is_closed:
            raise WheeljarError(f"{self.path} has been closed. Read it before close(), or inside its with block.")
        super().reopen_if_closed()

    def __del__(self, is_finalizing: "Callable[[], bool]" = sys.is_finalizing) -> None:
        if not (self._is_closed or is_finalizing()):  # At exit, another finalizer may still import.
            self.close()


class Archive:
    """A wheeljar archive, a Spring Boot jar or war, or any zip. Get one from :meth:`open`.

    It only reads, and can be shared between threads. Every failure raises :class:`WheeljarError`.
    """

    #: Its path. For a nested archive, that is the outer archive's path, ``!/``, and the entry's name.
    location: str
    _manifest: manifest.Manifest | None = None

    @staticmethod
    def open(path: "str | os.PathLike[str]") -> "Archive":
        """Open an archive file, or the directory that it was unzipped into."""
        location = os.path.abspath(path)
        if is_directory(location):
            return ExplodedArchive(location)
        file = _ArchiveFile(location)
        try:
            return ZipArchive(Region(file), location, owns_file=True)
        except BaseException:
            file.close()
            raise

    def __enter__(self: "ArchiveType") -> "ArchiveType":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file. Its nested archives can no longer be read."""

    @property
    def manifest(self) -> manifest.Manifest:
        """``META-INF/MANIFEST.MF``, parsed."""
        if self._manifest is None:
            self._manifest = manifest.Manifest.parse(self.read(manifest.ENTRY, limit=MAX_TEXT_BYTES), self.location)
        return self._manifest

    def entries(self) -> list[str]:
        """List the names of its files, with ``/`` between directories."""
        raise NotImplementedError

    def __contains__(self, name: str) -> bool:
        raise NotImplementedError

    def size(self, name: str) -> int:
        """Return the uncompressed size of the entry ``name``."""
        raise NotImplementedError

    def chunks(self, name: str) -> "Iterator[bytes]":
        """Yield the entry ``name`` in chunks. If it is corrupt, raise an error before the iteration ends."""
        raise NotImplementedError

    def read(self, name: str, *, limit: int | None = None) -> bytes:
        """Return the bytes of the entry ``name``. If it is longer than ``limit``, raise an error without reading it."""
        if limit is not None and self.size(name) > limit:
            raise WheeljarError(f"{name} in {self.location} is longer than the limit of {limit:,} bytes. Shorten it.")
        return b"".join(self.chunks(name))

    def nested(self, name: str) -> "ZipArchive":
        """Open the wheel or jar in the entry ``name``, without extracting it."""
        return ZipArchive(self.region(name), f"{self.location}!/{name}")

    def __repr__(self) -> str:
        return f"<Archive {self.location}>"

    def region(self, name: str) -> Region:
        raise NotImplementedError

    def is_at(self, path: str) -> bool:
        """Return whether opening ``path`` now would give this same archive."""
        raise NotImplementedError

    def _require_entry(self, name: str) -> None:
        if name not in self:
            raise WheeljarError(f"{self.location} has no entry {name}. Check the name, or build the archive again.")


class ZipArchive(Archive):
    def __init__(self, region: Region, location: str, *, owns_file: bool = False) -> None:
        self.location = location
        self.central_directory = CentralDirectory(region)
        self._region = region
        self._owns_file = owns_file

    def close(self) -> None:
        if self._owns_file:
            self._region.file.close()

    def entries(self) -> list[str]:
        return [name for name in self.central_directory.records if not name.endswith("/")]

    def __contains__(self, name: str) -> bool:
        return name in self.central_directory.records and not name.endswith("/")

    def size(self, name: str) -> int:
        self._require_entry(name)
        return self.central_directory.get_entry(name).size

    def chunks(self, name: str) -> "Iterator[bytes]":
        self._require_entry(name)
        return self._region.iter_chunks(self.central_directory.get_span(name), name)

    def region(self, name: str) -> Region:
        self._require_entry(name)
        offset, stored_size, _, _, deflated = self.central_directory.get_span(name)
        if deflated:
            raise WheeljarError(
                f"{name} is compressed in {self.location}, so it cannot be read in place. "
                "Zip the archive without compression (zip -0), or build it again."
            )
        return self._region.create_subregion(offset, stored_size, name)

    def is_at(self, path: str) -> bool:
        return self._region.file.is_same_file(path)


class ExplodedArchive(Archive):
    def __init__(self, location: str) -> None:
        self.location = location

    def entries(self) -> list[str]:
        return sorted(
            os.path.relpath(os.path.join(directory, name), self.location).replace(SEP, "/")
            for directory, _, names in os.walk(self.location)
            if os.path.basename(directory) != "__pycache__"
            for name in names
        )

    def _get_entry_path(self, name: str) -> str:
        return SEP.join([self.location, *name.split("/")])

    def __contains__(self, name: str) -> bool:
        path = self._get_entry_path(name)
        is_valid = ".." not in name.replace(SEP, "/").split("/") and "\0" not in name
        return is_valid and original_os.access(path, os.F_OK) and not is_directory(path)

    def size(self, name: str) -> int:
        return self.region(name).size

    def chunks(self, name: str) -> "Iterator[bytes]":
        region = self.region(name)
        return (
            region.read_unchecked(offset, min(CHUNK_BYTES, region.size - offset))
            for offset in range(0, region.size, CHUNK_BYTES)
        )

    def region(self, name: str) -> Region:
        self._require_entry(name)
        return Region(OpenPerReadFile(self._get_entry_path(name)))

    def is_at(self, path: str) -> bool:
        try:
            with Archive.open(path) as other:
                return other.manifest.to_bytes() == self.manifest.to_bytes()
        except WheeljarError:
            return False
