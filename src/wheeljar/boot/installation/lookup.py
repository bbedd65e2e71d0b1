"""Finds the existing installation for a start, by the first of these rules that matches.

1. WHEELJAR_HOME.
2. The path that the archive was started by.
3. to 5. Another path to the same file, another version of its name, or the file's earlier path: see ``matcher``.
"""

import os

from ..system import permissions
from ..system.errors import WheeljarError
from ..system.syscalls import list_directory, original_os, path_exists
from . import registry
from .deployment import Deployment
from .installation import Installation, InstallationMetadata


def find_in_home_override(deployment: Deployment) -> str | None:
    """Return the installation under WHEELJAR_HOME, which may not exist yet, or None if the variable is not set."""
    if not (home := os.path.expanduser(os.environ.get("WHEELJAR_HOME", ""))):
        return None
    root = _resolve_in_home(home, deployment.name)
    if path_exists(Installation(root).state.root) and deployment.is_same_application(Installation(root)):
        return root
    # Format 2 named the directory after the title, which has no accents and may have a version.
    titles = [
        name
        for name in list_directory(home)
        if InstallationMetadata(name).is_same_application(deployment.name, deployment.title)
    ]
    candidates = [Installation(_resolve_in_home(home, title)) for title in titles]
    for candidate in sorted(candidates, key=Installation.get_last_use_time, reverse=True):
        if path_exists(candidate.state.root) and deployment.is_same_application(candidate):
            return candidate.root
    if path_exists(Installation(root).state.root):
        return _resolve_in_home(home, registry.format_installation_name(deployment.title, ascii(deployment.name)))
    return root


def _resolve_in_home(home: str, name: str) -> str:
    directory_name = os.fsdecode(name.encode("utf-8", "surrogateescape"))
    for path in permissions.resolve_trusted_path(original_os.join(home, directory_name)):
        return path
    raise WheeljarError(
        "WHEELJAR_HOME contains a symbolic link that another user owns. Set it to the directory's real path."
    )


def find_existing_installation(deployment: Deployment) -> tuple[str | None, list[registry.RegistryEntry]]:
    """Return the installation that rules 2 to 5 find for ``deployment``, and the registry entries it supersedes."""
    for entry in registry.find_registry_entries(deployment.archive_paths[0]):
        if root := registry.resolve_registry_entry(entry, deployment.name):
            return root, []
    entries = registry.list_registry_entries(dict.fromkeys(registry.get_all_roots()))
    if not entries:
        return None, []
    from . import matcher

    return matcher.find_related_installation(deployment, entries)
