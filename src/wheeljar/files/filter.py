"""Checks each file for secrets and databases before it is packed."""

import io
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from wheeljar.files import redaction, secret_detection, sqlite
from wheeljar.files.gitignore import to_utf8_name
from wheeljar.files.patterns import PatternMatch, PatternRules, format_literal_pattern
from wheeljar.files.report import FileReport, OmissionReason
from wheeljar.project.toml import detect_bom_encoding

_HEADER_BYTES, _MAX_CHUNK_SIZE = 1 << 12, 1 << 20
#: Consecutive chunks overlap by this many characters, so that a key on their boundary is found.
_CHUNK_OVERLAP_CHARS = 1 << 12
#: A program needs its code, so a private key in one of these files stops the build, and a password causes a warning.
_CODE_SUFFIXES = (".py", ".pyw", ".pyi", ".js", ".mjs", ".html")
#: A file with a PEP 723 block counts as code, unless it is one of these.
_DOCUMENT_SUFFIXES = (".md", ".rst", ".txt")
FileOpener = Callable[[], IO[bytes]]


class CandidateFile(NamedTuple):
    name: str
    open: FileOpener
    pattern_match: PatternMatch
    #: Whether the user has already shared the file, for example by adding it to git.
    is_shared: Callable[[], bool]
    #: Its path with links resolved, or None for a member of a zip.
    file: Path | None = None

    def is_included_or_shared(self) -> bool:
        return self.pattern_match is not PatternMatch.NONE or self.is_shared()


class _ContentSample(NamedTuple):
    header: bytes
    encoding: str
    #: The first megabyte of the file. Empty for a binary file.
    text: str
    is_code: bool
    #: Whether the file continues after ``text``.
    is_partial: bool


class FileFilter:
    """Decides which files to omit or redact. ``requirements`` are the requirements files that the build read."""

    def __init__(
        self,
        rules: PatternRules,
        requirements: Iterable[Path] = (),
        *,
        include_templates: bool = False,
        may_rewrite: bool = True,
    ) -> None:
        self.rules = rules
        self.requirements_files = {Path(os.path.realpath(file)) for file in requirements}
        self.report = FileReport()
        self._includes_templates, self._can_rewrite = include_templates, may_rewrite
        self._redacted_contents: dict[str, bytes] = {}
        self._databases: dict[str, Path] = {}
        self._journals: set[str] = set()

    def should_omit(self, name: str, *, is_directory: bool = False) -> bool:
        """Return whether ``omit`` matches the zip member ``name``. Only the outermost omitted directory is reported."""
        if self.rules.match_path(name, is_directory) is not PatternMatch.OMITTED:
            return False
        if "/" not in name or not self.should_omit(name.rpartition("/")[0], is_directory=True):
            self.report.omissions[f"{name}/" if is_directory else name] = OmissionReason.OMITTED
        return True

    def should_include_member(self, name: str, opener: FileOpener, *, is_shared: bool = True) -> bool:
        """Return whether to pack the zip member ``name``, which has no matching file in the source directory."""
        if self.should_omit(name):
            return False
        candidate = CandidateFile(name, opener, self.rules.match_path(name), lambda: is_shared)
        if reason := self.find_omission_reason(candidate):
            self.report.omissions[name] = reason
        return not reason

    def should_include_script(self, candidate: CandidateFile) -> bool:
        """Return whether to pack the main script ``candidate``, which counts as code regardless of its suffix."""
        return self._passes_key_check(candidate, _read_sample(candidate)._replace(is_code=True))

    def find_omission_reason(self, candidate: CandidateFile) -> OmissionReason | None:
        """Return the reason to omit ``candidate``, or None to pack it."""
        name, file = candidate.name, candidate.file
        if file and sqlite.is_journal(file):
            if candidate.pattern_match is not PatternMatch.EXPLICIT and not candidate.is_shared():
                return OmissionReason.JOURNAL
            self._journals.add(name)
            return None
        if not self._passes_name_check(candidate):
            return OmissionReason.SECRET
        content = _read_sample(candidate)
        if not (self._passes_key_check(candidate, content) and self._passes_url_check(candidate, content)):
            self.report.packed_secrets.discard(name)
            return OmissionReason.SECRET
        if file and content.header.startswith(sqlite.FILE_SIGNATURE):
            self._databases[name] = file
        if content.is_code and "__file__" in content.text:
            self.report.referenced_requirements.update(
                path.name for path in self.requirements_files if path.name in content.text
            )
        return None

    def _passes_name_check(self, candidate: CandidateFile) -> bool:
        name, file = candidate.name, candidate.file
        if not (secret_detection.has_secret_name(name) or (file and _is_link_to_secret_name(name, file))):
            return True
        if secret_detection.is_template(name):
            return self._includes_templates or candidate.is_included_or_shared()
        if is_included := candidate.is_included_or_shared():
            self._warn_unless_explicit(candidate)
        return is_included

    def _passes_key_check(self, candidate: CandidateFile, content: _ContentSample) -> bool:
        if not _has_key(candidate, content):
            return True
        if is_included := candidate.is_included_or_shared():
            self._warn_unless_explicit(candidate)
        elif content.is_code:
            self.report.code_with_keys[candidate.name] = format_literal_pattern(candidate.name)
        return is_included

    def _passes_url_check(self, candidate: CandidateFile, content: _ContentSample) -> bool:
        name, text = candidate.name, content.text
        if (redact := self._select_redactor(candidate, content)) and (text := redact(text)) != content.text:
            with candidate.open() as reader:
                full_text = reader.read().decode(content.encoding, "replace")
            self._redacted_contents[name] = redact(full_text).encode(content.encoding)
            self.report.redacted_files.add(name)
        if redaction.has_index_credential(name, text):
            self.report.packed_secrets.add(name)
            return bool(redact) or not self._can_rewrite or candidate.pattern_match is not PatternMatch.NONE
        if redaction.has_url_password(text):
            self._warn_unless_explicit(candidate)
        return True

    def _select_redactor(self, candidate: CandidateFile, content: _ContentSample) -> Callable[[str], str] | None:
        """Return the redactor, if any, for ``candidate``. Only files that declare requirements are rewritten."""
        if not self._can_rewrite:
            return None
        if content.is_code:
            return redaction.redact_script_block
        if redaction.is_project_metadata_file(candidate.name):
            return partial(redaction.redact_file_text, candidate.name)
        return redaction.redact_requirements if candidate.file in self.requirements_files else None

    def _warn_unless_explicit(self, candidate: CandidateFile) -> None:
        if candidate.pattern_match is not PatternMatch.EXPLICIT:
            self.report.packed_secrets.add(candidate.name)

    def finalize_report(self, packed_count: int, expected_omit: Iterable[str]) -> None:
        """Record the totals and the unmatched patterns. Of ``omit``, only those in ``expected_omit`` are recorded."""
        unmatched_omit = [line for line in self.rules.list_unmatched_omit() if line in expected_omit]
        self.report.record_totals(packed_count, self.rules.list_unmatched_include(), unmatched_omit)

    def create_replacements(self, scratch_directory: Path) -> dict[str, bytes | Path]:
        """Return the redacted files and database copies to pack instead of the originals.

        If a database's journal is packed too, the database is packed unchanged so that the two match.
        """
        snapshots = {
            name: sqlite.snapshot_database(file, scratch_directory)
            for name, file in self._databases.items()
            if not any(name + suffix in self._journals for suffix in sqlite.JOURNAL_SUFFIXES)
        }
        return {**self._redacted_contents, **snapshots}


def _has_key(candidate: CandidateFile, content: _ContentSample) -> bool:
    if secret_detection.is_binary_key(content.header) or secret_detection.has_private_key(candidate.name, content.text):
        return True
    if not content.is_partial:
        return False
    with io.TextIOWrapper(candidate.open(), content.encoding, "replace", newline="") as reader:
        overlap = ""
        while chunk := reader.read(_MAX_CHUNK_SIZE):
            if secret_detection.has_embedded_key(overlap + chunk):
                return True
            overlap = chunk[-_CHUNK_OVERLAP_CHARS:]
    return False


def _read_sample(candidate: CandidateFile) -> _ContentSample:
    name = candidate.name.lower()
    with candidate.open() as reader:
        header = reader.read(_HEADER_BYTES)
        # Latin-1 preserves every byte, regardless of the file's actual encoding.
        encoding = detect_bom_encoding(header) or "latin-1"
        is_binary = encoding == "latin-1" and b"\0" in header and not name.endswith(_CODE_SUFFIXES)
        text = "" if is_binary else (header + reader.read(_MAX_CHUNK_SIZE)).decode(encoding, "replace")
        is_partial = not is_binary and bool(reader.read(1))
    is_code = name.endswith(_CODE_SUFFIXES) or ("# /// script" in text and not name.endswith(_DOCUMENT_SUFFIXES))
    return _ContentSample(header, encoding, text, is_code, is_partial)


def _is_link_to_secret_name(name: str, file: Path) -> bool:
    """Return whether ``name`` is a link whose target, ``file``, has the name of a secret file.

    Only the end of the target's path is checked, since the rest is outside the project.
    """
    path = to_utf8_name(os.fspath(file)).replace(os.sep, "/")
    return not path.endswith(f"/{name}") and secret_detection.has_secret_name("/".join(path.split("/")[-3:]))
