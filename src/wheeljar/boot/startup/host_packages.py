"""Makes the packages that the build omitted with ``--exclude`` importable from the host."""

import os
import sys
import zlib

from ..system.syscalls import IS_WINDOWS, call_ignoring_oserror, is_directory, original_os, read_file
from ..venv import layout
from ..venv.install_root import Environment
from ..venv.scripts import normalize_name


def add_host_packages(names: list[str], host_path: list[str], environment: Environment) -> None:
    """Append the distributions ``names`` to ``sys.path``. If linking is impossible, add the host's whole directory."""
    names_by_directory = _find_distributions(names, host_path)
    can_link = not IS_WINDOWS and (environment.is_writable or environment.venv.is_unpacked())
    try:
        directories = [
            _link_packages(directory, top_level_names, environment) if can_link else directory
            for directory, top_level_names in names_by_directory.items()
        ]
    except OSError as error:
        raise environment.create_write_error(error) from None
    environment.write_launcher_file(
        layout.HOST_PACKAGES_PTH, f"import sys; sys.path[:] = dict.fromkeys([*sys.path, *{directories!a}])\n".encode()
    )
    sys.path[:] = dict.fromkeys([*sys.path, *directories])


def _find_distributions(names: list[str], host_path: list[str]) -> dict[str, set[str]]:
    """Map each host directory that has any of the distributions ``names`` to their top-level names there."""
    missing = set(map(normalize_name, names))
    names_by_directory: dict[str, set[str]] = {}
    for directory in filter(is_directory, host_path):
        for entry in original_os.listdir(directory):
            if (name := _parse_distribution_name(entry)) in missing:
                missing.remove(name)
                names_by_directory.setdefault(directory, set()).update(
                    [entry], _read_top_level_names(directory, entry) or _list_unowned_names(directory)
                )
    return names_by_directory


def _parse_distribution_name(entry: str) -> str:
    stem, suffix = os.path.splitext(entry)
    return normalize_name(stem.partition("-")[0]) if suffix in (".dist-info", ".egg-info") else ""


def _link_packages(directory: str, names: set[str], environment: Environment) -> str:
    # The name depends on the contents, so that an upgrade on the host leaves no stale link.
    checksum = zlib.crc32(ascii((directory, sorted(names))).encode())
    links_directory = os.path.join(layout.HOST_PACKAGES, f"{checksum:08x}")
    for name in original_os.listdir(directory):
        if name in names or (name.partition(".")[0] in names and name.endswith((".py", ".so"))):
            environment.venv.files.create_symlink(os.path.join(links_directory, name), os.path.join(directory, name))
    return environment.venv.get_path(links_directory)


def _read_top_level_names(directory: str, metadata_directory: str) -> set[str]:
    for file_name in ("RECORD", "top_level.txt"):
        if data := call_ignoring_oserror(read_file, os.path.join(directory, metadata_directory, file_name)):
            lines = os.fsdecode(data).splitlines()
            return {line.strip('"').partition(",")[0].partition("/")[0] for line in lines} - {"__pycache__"}
    return set()


def _list_unowned_names(directory: str) -> set[str]:
    """Return the names in ``directory`` that no distribution lists.

    System package managers omit RECORD, so we assume that these belong to the distribution that has no list.
    """
    entries = original_os.listdir(directory)
    owned_names = {
        name
        for entry in entries
        if _parse_distribution_name(entry)
        for name in (entry, *_read_top_level_names(directory, entry))
    }
    return {entry for entry in entries if not {entry, entry.partition(".")[0]} & owned_names} - {"__pycache__"}
