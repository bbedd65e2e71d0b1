"""``jar:`` URLs, which name an entry of an archive, however deeply it is nested."""

import email.message
import io
import mimetypes
import os
import urllib.error
import urllib.request
import urllib.response
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from ..archive.archive import Archive
from ..system.errors import WheeljarError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_MAX_NESTING_DEPTH = 16


class JarUrl(NamedTuple):
    path: str
    #: The nested archives, outermost first, then the entry.
    entries: tuple[str, ...]

    @classmethod
    def parse(cls, url: str) -> "JarUrl":
        """Parse ``jar:file:A!/B!/C``, or ``jar:nested:A/!B!/C`` as Spring Boot writes it since 3.2."""
        scheme, _, rest = url.partition(":")
        inner_scheme, _, rest = rest.partition(":")
        location, *entries = rest.split("!/", _MAX_NESTING_DEPTH)
        if inner_scheme.lower() == "nested":
            location, _, nested = location.rpartition("/!")
            entries.insert(0, nested)
        if location.startswith("//"):
            host, slash, path = location[2:].partition("/")
            location = slash + path if host.lower() in ("", "localhost") else ""
        if os.name == "nt" and location[2:3] == ":":
            location = location.removeprefix("/")
        path = unquote(location, errors="surrogateescape")
        is_jar_url = scheme.lower() == "jar" and inner_scheme.lower() in ("file", "nested")
        if not (is_jar_url and path and entries and all(entries)) or "\0" in path:
            raise WheeljarError(
                f"{url!r} does not name an entry in a local archive. Write it as jar:file:app.pyz!/path/of/entry."
            )
        return cls(path, tuple(map(unquote, entries)))

    def open(self) -> "EntryStream":
        """Open the entry. The archive stays open until the stream is closed."""
        outer = archive = Archive.open(self.path)
        try:
            directory = ""
            for name in self.entries[:-1]:
                # Spring Boot treats BOOT-INF/classes as a nested archive too.
                if directory + name in archive:
                    archive, directory = archive.nested(directory + name), ""
                else:
                    directory += name.removesuffix("/") + "/"
            name = directory + self.entries[-1]
            return EntryStream(outer, archive.size(name), archive.chunks(name))
        except BaseException:
            outer.close()
            raise


class EntryStream(io.RawIOBase):
    def __init__(self, archive: Archive, size: int, chunks: Iterator[bytes]) -> None:
        self.size = size
        self._archive = archive
        self._chunks = chunks
        self._buffer = memoryview(b"")
        self._bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        while not self._buffer and (chunk := next(self._chunks, None)) is not None:
            self._buffer = memoryview(chunk)
            self._bytes_read += len(chunk)
            # A reader that knows the size stops here, so corruption must be reported now.
            if self._bytes_read == self.size:
                for _ in self._chunks:
                    pass
        view = memoryview(buffer).cast("B")
        byte_count = min(len(view), len(self._buffer))
        view[:byte_count], self._buffer = self._buffer[:byte_count], self._buffer[byte_count:]
        return byte_count

    def close(self) -> None:
        self._archive.close()
        super().close()


class JarHandler(urllib.request.BaseHandler):
    """Opens ``jar:`` URLs. Pass it to :func:`urllib.request.build_opener`."""

    def jar_open(self, request: urllib.request.Request) -> urllib.response.addinfourl:
        try:
            url = JarUrl.parse(request.full_url.partition("#")[0])
            stream = url.open()
        except WheeljarError as error:
            raise urllib.error.URLError(error) from None
        headers = email.message.Message()
        content_type, encoding = mimetypes.guess_type("/" + url.entries[-1])
        headers["Content-Type"] = content_type if content_type and not encoding else "application/octet-stream"
        headers["Content-Length"] = str(stream.size)
        return urllib.response.addinfourl(io.BufferedReader(stream), headers, request.full_url)
