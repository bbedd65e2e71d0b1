"""``verify``: checks every checksum and hash in an archive, and reports each corrupt entry."""

import base64
import csv
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .. import PACKAGE, verify_checksum
from ..archive import manifest, spring_indexes
from ..archive.archive import MAX_TEXT_BYTES, Archive
from ..startup.launcher_compiler import MODULE_LIST_ENTRY
from ..system.errors import CorruptArchiveError, WheeljarError
from ..venv.file_tree import iter_wheel_files
from ..venv.nested_wheel import NestedWheel
from .archive_metadata import is_wheeljar_archive, list_index_entries, read_indexed_wheels, read_layers


class _ArchiveVerifier:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        #: The error message of each corrupt entry.
        self.verification_errors: dict[str, str] = {}

    @contextmanager
    def _record_errors(self, entry: str) -> Iterator[None]:
        """Suppress a WheeljarError, and record it for ``entry``."""
        try:
            yield
        except WheeljarError as error:
            reason = error.reason if isinstance(error, CorruptArchiveError) else str(error)
            self.verification_errors.setdefault(entry, reason)

    def _require_entries(self, entries: Iterable[str]) -> None:
        self.verification_errors |= {entry: "missing" for entry in entries if entry and entry not in self._archive}

    def check_archive(self) -> None:
        archive = self._archive
        digests: dict[str, str] = {}
        for entry in archive.entries():
            with self._record_errors(entry):
                digests[entry] = _compute_digest(archive, entry, "sha256").hex()
        with self._record_errors(manifest.ENTRY):
            self._check_structure(digests)
        for entry in list(self.verification_errors):
            if entry.endswith((".whl", ".jar")) and entry in archive:
                with self._record_errors(entry):
                    self._find_corrupt_members(entry)

    def _check_structure(self, digests: dict[str, str]) -> None:
        archive, attributes = self._archive, self._archive.manifest
        if layers := archive.manifest.layers_entry:
            with self._record_errors(layers):
                read_layers(archive)
        if classpath := attributes.classpath_entry:
            with self._record_errors(classpath):
                names = spring_indexes.parse_classpath(self._read_text(classpath))
                self._require_entries(name for name in names if "/" in name)  # A bare file name identifies no entry.
        self._require_entries([layers, classpath])
        if not is_wheeljar_archive(archive):
            return
        sbom = attributes.sbom_entry
        with self._record_errors(sbom):
            self._check_wheel_hashes(sbom, digests)
        with self._record_errors(MODULE_LIST_ENTRY):
            self._check_launcher()
        for entry in list_index_entries(archive):
            with self._record_errors(entry):
                self._check_index(entry)
        self._require_entries([sbom, "__main__.py", MODULE_LIST_ENTRY, *list_index_entries(archive)])

    def _read_text(self, entry: str) -> bytes:
        return self._archive.read(entry, limit=MAX_TEXT_BYTES)

    def _check_wheel_hashes(self, sbom: str, digests: dict[str, str]) -> None:
        try:
            document = json.loads(self._read_text(sbom))
            components = [document["metadata"]["component"], *document["components"]]
            expected = {component["bom-ref"]: component["hashes"][0]["content"] for component in components}
        except (ValueError, LookupError, TypeError):
            raise CorruptArchiveError(self._archive.location, sbom, "it does not list the wheels' hashes") from None
        self._require_entries(expected)
        for entry, digest in digests.items():
            if entry in expected and digest != expected[entry]:
                self.verification_errors[entry] = "wrong SHA-256"
            elif entry not in expected and entry.startswith("BOOT-INF/") and entry.endswith(".whl"):
                self.verification_errors[entry] = "added after the build"

    def _check_launcher(self) -> None:
        files = self._read_text(MODULE_LIST_ENTRY).decode(errors="replace").split()[1:]
        self._require_entries(f"{PACKAGE}/{file}" for file in files)
        for entry in self._archive.entries():
            is_pack = entry.startswith(f"{PACKAGE}/") and entry.endswith(".pack")
            if is_pack and entry not in self.verification_errors and verify_checksum(self._read_text(entry)) is None:
                self.verification_errors[entry] = "wrong checksum"

    def _check_index(self, entry: str) -> None:
        """Verify the checksums of the records and modules in the index ``entry``. An unzipped archive has no others."""
        for wheel in read_indexed_wheels(self._archive, entry):
            self._require_entries([wheel.row.entry, wheel.row.pack])
            if wheel.row.entry not in self.verification_errors:
                with self._record_errors(wheel.row.entry):
                    wheel.get_region(wheel.row.entry)
            wheel.load_jobs()
            self._check_bytecode(wheel)

    def _check_bytecode(self, wheel: NestedWheel) -> None:
        for file_entry in iter_wheel_files(wheel):
            if wheel.row.pack not in self.verification_errors:
                with self._record_errors(wheel.row.pack):
                    file_entry.read_bytecode()

    def _find_corrupt_members(self, entry: str) -> None:
        """Record an error for each corrupt member of the wheel or jar ``entry``."""
        nested = self._archive.nested(entry)
        record_hashes = dict(_read_record_hashes(nested))
        for name in dict.fromkeys([*nested.entries(), *record_hashes]):
            nested_entry = f"{entry}!/{name}"
            algorithm, _, expected = record_hashes.get(name, "").partition("=")
            if name not in nested:
                self.verification_errors[nested_entry] = "missing"
            with self._record_errors(nested_entry):
                digest = _compute_digest(nested, name, algorithm if algorithm in ("sha384", "sha512") else "sha256")
                if expected and base64.urlsafe_b64encode(digest).decode().rstrip("=") != expected.rstrip("="):
                    self.verification_errors[nested_entry] = "not the hash in the wheel's RECORD"
                elif record_hashes and name not in record_hashes:
                    self.verification_errors[nested_entry] = "not in the wheel's RECORD"


def verify_archive(archive: Archive) -> dict[str, str]:
    """Return the error message of each corrupt entry of ``archive``."""
    verifier = _ArchiveVerifier(archive)
    verifier.check_archive()
    return dict(sorted(verifier.verification_errors.items()))


def _compute_digest(archive: Archive, entry: str, algorithm: str) -> bytes:
    hasher = hashlib.new(algorithm)
    for chunk in archive.chunks(entry):
        hasher.update(chunk)
    return hasher.digest()


def _read_record_hashes(wheel: Archive) -> Iterator[tuple[str, str]]:
    for name in wheel.entries():
        if name.endswith(".dist-info/RECORD") and name.count("/") == 1:
            try:
                rows = list(csv.reader(wheel.read(name, limit=MAX_TEXT_BYTES).decode().splitlines()))
            except (WheeljarError, ValueError, csv.Error):
                return  # The CRC check reports a corrupt RECORD.
            yield from ((row[0], row[1]) for row in rows if len(row) > 1 and not row[0].endswith("/"))
