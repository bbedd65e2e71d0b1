"""The lookup key of an installation: the application's name and the archive's paths."""

import os

from ..archive.manifest import Manifest
from ..system.syscalls import call_ignoring_oserror, get_file_id, original_os
from .installation import Installation

#: A dotted version with its separator, and any pre-release, post-release or local part of PEP 440 or SemVer.
_VERSION_PATTERN = (
    r"(?i)([-_. ]v?|^v)?\d+(\.\d+)+"
    r"([-_.]?(a|b|rc|alpha|beta|dev|post)[-_.]?\d+|-(rc|alpha|beta|dev|snapshot)\b)*"
    r"(\+\w+(\.d?\d+)*)?"
)


def remove_version(file_name: str) -> str:
    if not any(part[:1].isdigit() for part in file_name.split(".")[1:]):  # Most first starts avoid importing re.
        return file_name
    import re

    return re.sub(_VERSION_PATTERN, "", file_name)


class Deployment:
    """An application's archive at a path. ``manifest`` is None if the archive no longer exists."""

    def __init__(self, location: str, manifest: Manifest | None) -> None:
        title = manifest.title.lower() if manifest else ""
        #: The ASCII form of the name, which an installation's directory starts with.
        self.title = "".join(char for char in title if char.isascii() and (char.isalnum() or char == "-")) or "app"
        name = manifest.application_name if manifest else ""
        self.name = "".join(char for char in name if not char.isascii() or char.isalnum() or char == "-") or self.title
        #: The start path comes first, and the real path last.
        self.archive_paths = list(dict.fromkeys([_get_start_path(location), location, os.path.realpath(location)]))

    def is_same_application(self, installation: Installation) -> bool:
        metadata = installation.read_metadata()
        return not metadata.title or metadata.is_same_application(self.name, self.title)


def _get_start_path(location: str) -> str:
    """Return ``location`` by way of $PWD, which alone retains the name of a symbolic link after ``cd link``."""
    logical_cwd, cwd = os.environ.get("PWD", ""), call_ignoring_oserror(original_os.getcwd)
    if cwd and logical_cwd != cwd and os.path.isabs(logical_cwd) and location.startswith(original_os.join(cwd, "")):
        status = call_ignoring_oserror(original_os.stat, logical_cwd)
        if status and get_file_id(status) == get_file_id(original_os.stat(cwd)):
            return original_os.normpath(original_os.join(logical_cwd, location[len(original_os.join(cwd, "")) :]))
    return location
