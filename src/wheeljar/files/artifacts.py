"""Detects the artifacts of tools, including wheeljar, in a project directory."""

import os
import re
from contextlib import suppress
from pathlib import Path

from wheeljar.files.report import OmissionReason
from wheeljar.project.model import is_python_environment
from wheeljar.project.outputs import ZipappKind, detect_zipapp_kind, is_extracted_or_installed

_TOOL_FILES = re.compile(r"\.(git|hg|svn|jj|ds_store|(mypy|pytest|ruff)_cache|hypothesis|tox|nox|venv)|icon\r")
#: A partial archive, and the directories of the cache.
_WHEELJAR_FILES = re.compile(r"\.wheeljar-.*|wj-(apps|build|launchers|no-project|run|started)")
#: The suffixes of checksum and signature files.
_CHECKSUM_OR_SIGNATURE_SUFFIXES = re.compile(r"(\.(asc|sig|minisig|sigstore(\.json)?|sha\d+|md5))+$")
_CHECKSUM_LIST = re.compile(r"SHA\d+SUMS")
_ZIPAPP_REASONS = {ZipappKind.WHEELJAR: OmissionReason.BUILD_OUTPUT, ZipappKind.OTHER: OmissionReason.ZIPAPP}


def classify_artifact(name: str, path: Path, output: Path) -> OmissionReason | None:
    """Return the reason to omit ``path`` if it is a tool artifact, otherwise None.

    ``name`` is its path in the project, which may be a link to ``path``. Only the top-level .gitignore counts, since a
    nested one may belong to a template.
    """
    base_name = name.rpartition("/")[2]
    if name == ".gitignore" or _TOOL_FILES.fullmatch(base_name.lower()) or _TOOL_FILES.fullmatch(path.name):
        return OmissionReason.TOOL_ARTIFACT
    with suppress(OSError):  # If it cannot be read, let the other rules decide.
        if reason := _classify_build_output(path, output):
            return reason
        if base_name.lower().endswith((".pyz", ".pyz.original")) or path.suffix.lower() == ".pyz":
            return OmissionReason.ZIPAPP
        if path.is_dir() and is_python_environment(path):
            return OmissionReason.TOOL_ARTIFACT
    return None


def is_tool_directory(directory: Path) -> bool:
    """Return whether a search can skip ``directory``. This is faster than ``classify_artifact``."""
    has_tool_name = (
        directory.name == "__pycache__"
        or _TOOL_FILES.fullmatch(directory.name)
        or _WHEELJAR_FILES.fullmatch(directory.name)
    )
    return (
        bool(has_tool_name)
        or not os.access(directory, os.R_OK | os.X_OK)
        or is_python_environment(directory)
        or is_extracted_or_installed(directory)
    )


def _classify_build_output(path: Path, output: Path) -> OmissionReason | None:
    """Return the reason to omit ``path`` if it is wheeljar's output or another tool's zipapp.

    A directory with only wheeljar's output counts too, so that the next build does not pack it as an empty one.
    ``output`` itself is not reported, so that a second build prints the same as the first.
    """
    if path == output or _WHEELJAR_FILES.fullmatch(path.name):
        return OmissionReason.TOOL_ARTIFACT
    if path.is_file():
        if path.parent == output.parent and _is_checksum_or_signature(output, path.name):
            return OmissionReason.CHECKSUM
        return _ZIPAPP_REASONS[kind] if (kind := detect_zipapp_kind(path)) else None
    if not path.is_dir():
        return None
    if is_extracted_or_installed(path):
        return OmissionReason.BUILD_OUTPUT
    reasons = {OmissionReason.TOOL_ARTIFACT} if path == output.parent else set()
    with os.scandir(path) as entries:
        for entry in entries:
            reason = None if entry.is_symlink() else _classify_build_output(path / entry.name, output)
            if reason is None or reason is OmissionReason.ZIPAPP:
                return None
            reasons.add(reason)
    by_priority = (OmissionReason.BUILD_OUTPUT, OmissionReason.CHECKSUM, OmissionReason.TOOL_ARTIFACT)
    return next((reason for reason in by_priority if reason in reasons), None)


def _is_checksum_or_signature(output: Path, name: str) -> bool:
    """Return whether ``name`` is a checksum list with ``output``, or the checksum or signature of either."""
    subject = output.parent / _CHECKSUM_OR_SIGNATURE_SUFFIXES.sub("", name)
    is_list = _CHECKSUM_LIST.fullmatch(subject.name) and subject.is_file()
    lines = subject.read_bytes().splitlines() if is_list else []
    suffixes = tuple(os.fsencode(separator + output.name) for separator in " */")
    return subject == output or any(line.endswith(suffixes) for line in lines)
