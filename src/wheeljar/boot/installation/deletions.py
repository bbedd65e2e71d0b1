"""Determines which deleted paths a new build reinstalls, and which installed distributions would shadow it."""

import os

from ..system.directory_writer import DirectoryWriter
from ..system.syscalls import SEP, list_directory, original_os
from ..venv import layout
from ..venv.file_tree import DirectoryNode
from ..venv.nested_wheel import FileEntry, NestedWheel
from ..venv.scripts import normalize_name

_DIST_INFO = ".dist-info"


def find_paths_to_reinstall(
    deleted: set[str], old_trees: list[DirectoryNode], new_tree: DirectoryNode, shadowed_names: set[str]
) -> set[str]:
    """Return the paths in ``deleted`` that the build with ``new_tree`` installs again.

    Changed code is always reinstalled. To avoid a partial package, so is the rest of its deleted directory or
    uninstalled wheel. So are the wheels in ``shadowed_names``.
    """

    def is_changed(entry: FileEntry) -> bool:
        old_entries = (tree.find_file(entry.path) for tree in old_trees)
        return any(old_entry is None or old_entry.fingerprint != entry.fingerprint for old_entry in old_entries)

    reinstalled: set[str] = set()
    wheel_names = set(shadowed_names)
    for path in deleted:
        node = new_tree.find_path(path)
        if isinstance(node, FileEntry) and node.is_code and is_changed(node):
            reinstalled.add(path)
        elif isinstance(node, DirectoryNode) and original_os.dirname(path) not in deleted:
            entries = list(node.walk_files())
            if any(entry.is_code for entry in entries) and any(map(is_changed, entries)):
                reinstalled |= {other_path for other_path in deleted if (other_path + SEP).startswith(path + SEP)}
        if path.endswith(f"{_DIST_INFO}{SEP}METADATA"):
            uninstalled = {old_entry.wheel for tree in old_trees if (old_entry := tree.find_file(path))}
            identity = node.wheel.row.identity if isinstance(node, FileEntry) else ""
            wheel_names |= {wheel.name for wheel in uninstalled if wheel.row.identity != identity}
    if not wheel_names:
        return reinstalled
    for path in deleted:
        if (entry := new_tree.find_file(path)) and entry.wheel.name in wheel_names:
            while path in deleted:
                reinstalled.add(path)
                path = original_os.dirname(path)
    return reinstalled


class ShadowingDistribution:
    """A version of a packed distribution that the program installed into the virtual environment, as with pip."""

    def __init__(self, files: DirectoryWriter, dist_info: str, wheel: NestedWheel) -> None:
        import csv

        self.dist_info = dist_info
        self.wheel_name = wheel.name
        record = os.fsdecode(files.read_file(original_os.join(dist_info, "RECORD")) or b"").splitlines()
        site = original_os.dirname(dist_info)
        paths = {original_os.normpath(original_os.join(site, row[0])) for row in csv.reader(record) if row}
        #: Its files outside ``dist_info``, relative to the environment.
        self.paths = {
            path
            for path in paths
            if not (os.path.isabs(path) or path.startswith((".." + SEP, dist_info + SEP, layout.STATE + SEP)))
        }


def find_shadowing_distributions(
    files: DirectoryWriter, python: str, trees: list[DirectoryNode], wheels: list[NestedWheel]
) -> list[ShadowingDistribution]:
    """Find each distribution in the environment ``files`` that is in none of ``trees``, but is one of ``wheels``."""
    site = layout.to_python_layout(layout.SITE + SEP, python)
    wheels_by_name = {normalize_name(wheel.name): wheel for wheel in wheels}
    shadowing = []
    for name in list_directory(files.prefix + site):
        wheel = wheels_by_name.get(normalize_name(name.partition("-")[0])) if name.endswith(_DIST_INFO) else None
        if wheel and not any(tree.find_path(original_os.join(layout.SITE, name)) for tree in trees):
            shadowing.append(ShadowingDistribution(files, site + name, wheel))
    return shadowing
