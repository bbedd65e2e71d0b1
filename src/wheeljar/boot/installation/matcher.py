"""Finds the installation of an archive that is started by a new path, which has no registry entry yet."""

import os

from ..system import machine
from ..system.syscalls import call_ignoring_oserror, get_file_id, original_os, path_exists
from . import registry
from .deployment import Deployment, remove_version
from .installation import Installation
from .registry import RegistryEntry

#: Linux follows at most this many symbolic links in one path.
_MAX_SYMLINKS = 40


def find_related_installation(
    deployment: Deployment, entries: list[RegistryEntry]
) -> tuple[str | None, list[RegistryEntry]]:
    """Return the installation that matches ``deployment``, if any, and the registry entries that it supersedes."""
    entries_by_installation: dict[str, list[RegistryEntry]] = {}
    for entry in entries:
        entries_by_installation.setdefault(entry.installation_path, []).append(entry)
    candidates = list(filter(deployment.is_same_application, map(Installation, entries_by_installation)))
    candidates.sort(key=Installation.get_last_use_time, reverse=True)
    for is_match in (_has_other_path, _resolves_to_same_file, _has_other_version, _was_moved):
        for installation in candidates:
            installation_entries = entries_by_installation[installation.root]
            paths = [entry.archive_path for entry in installation_entries]
            if not (is_match(deployment, installation, paths) and _can_share_installation(deployment, paths)):
                continue
            if not (path_exists(installation.state.root) or is_match is _has_other_path):
                continue
            roots = (registry.resolve_registry_entry(entry, deployment.name) for entry in installation_entries)
            if root := next(filter(None, roots), ""):
                # A later copy at one of the archive's former paths gets a new installation.
                superseded = [entry for entry in installation_entries if not path_exists(entry.archive_path)]
                return root, superseded if is_match is _was_moved else []
    return None, []


def can_reuse_installation(deployment: Deployment, installation: Installation) -> bool:
    """Return whether ``installation``, which has the name that a new one would get, belongs to ``deployment``.

    It does if another start has just created it, or if its registry entries were lost.
    """
    path = installation.read_metadata().archive_path
    is_related = any(
        is_match(deployment, installation, [path]) for is_match in (_resolves_to_same_file, _has_other_version)
    )
    return (
        (is_related or not path)
        and deployment.is_same_application(installation)
        and _can_share_installation(deployment, [path])
    )


def _has_other_path(deployment: Deployment, installation: Installation, paths: list[str]) -> bool:
    return not set(deployment.archive_paths).isdisjoint(paths)


def _resolves_to_same_file(deployment: Deployment, installation: Installation, paths: list[str]) -> bool:
    """A service whose working directory is the link ``current`` sees only the resolved path."""
    return deployment.archive_paths[-1] in map(os.path.realpath, paths)


def _has_other_version(deployment: Deployment, installation: Installation, paths: list[str]) -> bool:
    for path in deployment.archive_paths:
        directory, name = os.path.split(path)
        for other_directory, other_name in map(os.path.split, paths):
            is_sibling = name != other_name and os.path.realpath(other_directory) == os.path.realpath(directory)
            if is_sibling and remove_version(os.path.normcase(name)) == remove_version(os.path.normcase(other_name)):
                return True
    return False


def _was_moved(deployment: Deployment, installation: Installation, paths: list[str]) -> bool:
    file_identity = installation.read_metadata().file_identity
    if not file_identity or file_identity != machine.identify_file(deployment.archive_paths[-1]):
        return False
    statuses = filter(None, (call_ignoring_oserror(original_os.stat, path) for path in paths))
    file_id = get_file_id(original_os.stat(deployment.archive_paths[-1]))
    return file_id not in map(get_file_id, statuses)  # A hard link is not a move.


def _can_share_installation(deployment: Deployment, paths: list[str]) -> bool:
    """Return False if the start path and one of ``paths`` each contain a directory symlink that the other lacks."""
    start_links = _collect_directory_links(deployment.archive_paths[0])
    return all(start_links <= links or links <= start_links for links in map(_collect_directory_links, paths))


def _collect_directory_links(path: str, max_depth: int = _MAX_SYMLINKS) -> set[str]:
    """Return the real path of each symbolic link to a directory that resolving ``path`` follows."""
    links: set[str] = set()
    while max_depth and path != (parent := original_os.dirname(path)):
        if target := call_ignoring_oserror(original_os.readlink, path):
            link = original_os.join(os.path.realpath(parent), original_os.basename(path))
            links |= _collect_directory_links(original_os.join(original_os.dirname(link), target), max_depth - 1)
            if not os.path.isfile(link):  # It may dangle, once its release has been deleted.
                links.add(link)
        path = parent
    return links
