"""Finds the cache root: a directory that only this user can write to."""

import os
import sys

from . import permissions
from .errors import WheeljarError
from .syscalls import list_directory, log_debug, original_os, path_exists

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# The names are prefixed because we delete from these directories, and the user may have their own "apps" or "build" in
# WHEELJAR_CACHE.
INSTALLATIONS_DIRECTORY = "wj-apps"
LAUNCHERS_DIRECTORY = "wj-launchers"
PYTHONS_DIRECTORY = "wj-pythons"
BUILDS_DIRECTORY = "wj-build"
NO_PROJECT_DIRECTORY = "wj-no-project"
_FORMAT_1_RUN_DIRECTORY = "wj-run"


def find_writable_root() -> str:
    for root in get_override_roots() if os.environ.get("WHEELJAR_CACHE") else get_default_roots():
        try:
            permissions.make_private_directory(root)
        except OSError as error:
            log_debug(f"not caching in {root}: {error.strerror}")
            continue
        if original_os.access(root, os.W_OK):
            return root
    raise WheeljarError("no cache directory is writable and private. Set WHEELJAR_CACHE to a directory of your own.")


def get_override_roots(variable: str = "WHEELJAR_CACHE") -> list[str]:
    if not (path := os.environ.get(variable)):
        return []
    return list(map(permissions.select_private_directory, permissions.resolve_trusted_path(os.path.expanduser(path))))


def get_default_roots() -> "Iterator[str]":
    """Yield the candidate cache roots in order of preference. They may not exist yet."""
    yield from get_user_cache_roots()
    yield from get_temporary_roots()


def get_user_cache_roots() -> list[str]:
    return get_user_directories("XDG_CACHE_HOME", ".cache", "Library/Caches")


def get_temporary_roots(*before_tmp: str) -> "Iterator[str]":
    """Yield this user's subdirectory of each temporary directory, with ``before_tmp`` just before /tmp."""
    temporary = [os.environ.get(name, "") for name in ("TMPDIR", "TEMP", "TMP")]
    configured = [directory for directory in temporary if directory.rstrip("/") != "/tmp"]
    for directory in dict.fromkeys([*configured, *before_tmp, "/tmp", "/dev/shm"]):
        if os.path.isabs(directory) and os.path.isdir(directory):
            yield from map(permissions.get_user_subdirectory, permissions.resolve_trusted_path(directory))


def get_user_directories(variable: str, default_path: str, macos_path: str) -> list[str]:
    """List wheeljar's directory, if any, under ``variable`` or else under a default path in the home directory."""
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else variable, "")
    if not os.path.isabs(base) and sys.platform != "win32" and (home := permissions.get_home_directory()):
        base = original_os.join(home, macos_path if sys.platform == "darwin" else default_path)
    return permissions.resolve_trusted_path(original_os.join(base, "wheeljar")) if os.path.isabs(base) else []


def list_format_1_directories() -> list[str]:
    """List the directories in which this user's format 1 archives have run."""
    roots = get_override_roots() or [*get_default_roots(), *(f"{root}-readable" for root in get_temporary_roots())]
    parents = filter(path_exists, (original_os.join(root, _FORMAT_1_RUN_DIRECTORY) for root in dict.fromkeys(roots)))
    trusted = [
        parent
        for parent in parents
        if not any(map(permissions.find_untrusted_directory, (parent, original_os.dirname(parent))))
    ]
    return [original_os.join(parent, name) for parent in trusted for name in sorted(list_directory(parent))]
