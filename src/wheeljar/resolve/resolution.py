"""The result of every kind of resolution: a ``pylock.toml``, and the settings for selecting files from it."""

from dataclasses import dataclass, field
from pathlib import Path

from packaging.pylock import Pylock

from wheeljar.project.installers.settings import PerPackageFlag
from wheeljar.resolve.pins import PinSet


@dataclass(frozen=True)
class Resolution:
    document: Pylock
    #: The directory that its paths are relative to.
    base_directory: Path
    #: For each package, True allows only wheels, and False allows only source.
    binary_policy: PerPackageFlag
    #: True if its markers cover every Python and platform. False if it was resolved for one target.
    is_universal: bool = True
    #: The extras and groups to select from the lock.
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    #: The user's pins and hashes, if the document is a new resolution by uv.
    pins: PinSet = field(default_factory=PinSet)
