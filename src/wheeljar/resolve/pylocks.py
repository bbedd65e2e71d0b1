"""Parses the ``pylock.toml`` documents that uv writes, and inspects locked packages."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging import pylock
from packaging.markers import Marker
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from wheeljar.boot.system.errors import WheeljarError
lazy from wheeljar.indexes.simple_api import FileLink


def parse_uv_pylock(document: dict[str, Any]) -> pylock.Pylock:
    """Parse uv's output, which can break the format by listing a package with no files.

    That happens when the index has files only for systems that do not need the package.
    """
    entries = document.get("packages", [])
    source_keys = {"wheels", "sdist", "archive", "directory", "vcs"}
    with_files = [entry for entry in entries if entry.keys() & source_keys]
    try:
        parsed = pylock.Pylock.from_dict({**document, "packages": with_files})
    except pylock.PylockValidationError as error:
        raise WheeljarError(f"cannot use what uv resolved: {error}. Check the index that has that package.") from None
    fileless = [
        pylock.Package(
            name=canonicalize_name(entry["name"]),
            version=Version(entry["version"]),
            marker=Marker(entry["marker"]) if "marker" in entry else None,
        )
        for entry in entries
        if not entry.keys() & source_keys
    ]
    return replace(parsed, packages=[*parsed.packages, *fileless])


def has_no_file(package: pylock.Package) -> bool:
    return not (package.wheels or package.sdist or package.archive or package.directory or package.vcs)


def is_from_index(package: pylock.Package) -> bool:
    return not (package.archive or package.directory or package.vcs)


def list_links(package: pylock.Package) -> list[FileLink]:
    """Return the wheels and the sdist that uv resolved for ``package`` from an index."""
    files: list[pylock.PackageWheel | pylock.PackageSdist] = [*(package.wheels or ())]
    files += [package.sdist] if package.sdist else []
    return [FileLink(file.filename, file.url or Path(file.path or "").as_uri(), dict(file.hashes)) for file in files]


def collect_wheel_tags(package: pylock.Package) -> set[Tag]:
    names = (parse_wheel_filename(wheel.filename) for wheel in package.wheels or ())
    return {tag for *_, tags in names for tag in tags}


def get_package_origin(package: pylock.Package) -> object:
    """Return a key that distinguishes sources of one version, such as a fork that only one system uses."""
    return package.index, package.vcs, package.directory, package.archive
