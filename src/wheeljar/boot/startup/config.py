"""The settings of one start, from the manifest and the ``WHEELJAR_`` variables."""

import os

from ..archive.archive import Archive
from .entry_point import EntryPoint
from .overrides import PathOverrides


class LaunchConfig:
    """Create it after ``apply_settings``, since the manifest's variables may include ``WHEELJAR_`` ones."""

    def __init__(self, archive: Archive) -> None:
        self.entry_point = EntryPoint(archive.manifest, archive.location)
        self.overrides = PathOverrides(os.environ.pop("WHEELJAR_PATH", ""))
        self.excluded_packages = archive.manifest.excluded_packages
        unpacks_eagerly = archive.manifest.unpacks_eagerly or os.environ.get("WHEELJAR_UNPACK", "") not in ("", "0")
        #: Why unpacking must finish before the program starts, or None if they may overlap.
        self.wait_reason = "WHEELJAR_UNPACK or Wheeljar-Unpack is set" if unpacks_eagerly else None

    def compute_variant(self, host_path: list[str]) -> str:
        """Identify the settings that affect the environment's files. Excluded packages come from ``host_path``."""
        return self.overrides.compute_key() + (repr(host_path) if self.excluded_packages else "")
