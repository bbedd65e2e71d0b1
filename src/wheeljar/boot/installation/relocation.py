"""Moves an installation out of a temporary directory, once a persistent one exists."""

import os
import shutil
import sys
from errno import EXDEV

from ..system.syscalls import (
    call_ignoring_oserror,
    is_from_signal,
    log_debug,
    log_warning,
    original_os,
    path_exists,
    remove_tree,
    replace_path,
)
from . import eviction, leases, notices, registry
from .installation import Installation


def move_installation(installation: Installation, parent: str) -> str:
    """Move ``installation`` into the root ``parent``, unless it is in use. Return its path afterwards."""
    old_root, new_root = installation.root, original_os.join(parent, original_os.basename(installation.root))
    if not installation.lock():
        return old_root
    try:
        if leases.list_held_leases(old_root) or path_exists(new_root):
            return old_root
        root_entries = registry.list_registry_entries([original_os.dirname(old_root)])
        entries = [entry for entry in root_entries if entry.installation_path == old_root]
        # These entries take effect once their target exists, so the rename alone changes the result of a lookup.
        for entry in entries:
            registry.write_registry_entry(parent, entry.archive_path, new_root, False)
        _move_directory(installation, new_root)
    except OSError as error:
        if is_from_signal(error):
            raise
        log_debug(f"not moving {old_root}: {error}")
        return new_root if path_exists(new_root) else old_root
    finally:
        installation.unlock()
    # A start without the environment variable that selects ``parent`` finds it through these entries.
    for entry in entries:
        call_ignoring_oserror(registry.write_registry_entry, entry.root, entry.archive_path, new_root, True)
        for root in set(registry.get_home_roots()) - {parent}:
            call_ignoring_oserror(registry.write_registry_entry, root, entry.archive_path, new_root, False)
    if notices.find_user_data(Installation(new_root)):
        log_warning(f"moved the program's files from the temporary directory {old_root} to {new_root}")
    return new_root


def _move_directory(installation: Installation, new_root: str) -> None:
    if sys.platform == "win32":  # Windows cannot move a directory that has an open file in it.
        installation.unlock()
    try:
        return replace_path(installation.root, new_root)
    except OSError as error:
        if error.errno != EXDEV:
            raise
    for name in installation.list_roots():  # Only the user data needs copying.
        eviction.evict_root(installation, name)
    staged_path = original_os.join(original_os.dirname(new_root), f".moving-{original_os.basename(new_root)}")
    remove_tree(staged_path)
    try:
        shutil.copytree(installation.root, staged_path, symlinks=True, copy_function=_copy_and_sync)
        replace_path(staged_path, new_root)
    finally:
        remove_tree(staged_path)
    return eviction.delete_installation(installation)


def _copy_and_sync(source: str, destination: str) -> None:
    """Copy and fsync, since ``source`` is deleted next and a power failure must not lose ``destination``."""
    shutil.copyfile(source, destination)
    with open(destination, "r+b") as file:
        os.fsync(file.fileno())
    shutil.copystat(source, destination)
