"""Directories that only this user can write to."""

import os
import sys
from stat import S_IRGRP, S_IROTH, S_ISDIR, S_ISVTX, S_IWGRP, S_IWOTH, S_IXGRP, S_IXOTH

from .syscalls import SEP, call_ignoring_oserror, log_debug, original_os, path_exists


def is_private(status: os.stat_result) -> bool:
    if not S_ISDIR(status.st_mode):
        return False
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & (S_IWOTH | S_IWGRP))


def is_trusted_parent(directory: str) -> bool:
    """Return whether root or this user owns ``directory``, or it is sticky. If not, its owner could swap entries."""
    status = original_os.stat(directory)
    return sys.platform == "win32" or status.st_uid in (0, os.geteuid()) or bool(status.st_mode & S_ISVTX)


def find_untrusted_directory(directory: str, *, trusts_group: bool = False) -> str | None:
    """Return ``directory`` or its parent if another user could change ``directory`` through it, or else None.

    With ``trusts_group``, members of this process's groups are trusted, as on a container's volume: Kubernetes makes
    that writable for ``fsGroup``, and OpenShift runs an arbitrary user id in group 0.
    """
    status, parent = original_os.lstat(directory), original_os.dirname(directory)
    if sys.platform == "win32" or not trusts_group:
        return directory if not is_private(status) else None if is_trusted_parent(parent) else parent
    parent_status = original_os.stat(parent)
    if not (is_trusted_parent(parent) or _is_writable_by_process_group(parent_status)):
        return parent
    if not S_ISDIR(status.st_mode) or status.st_mode & S_IWOTH:
        return directory
    # Anyone can create a directory in a world-writable parent, which may even give it our group.
    is_from_group = _is_writable_by_process_group(status) and not parent_status.st_mode & S_IWOTH
    return None if status.st_uid in (0, os.geteuid()) or is_from_group else directory


def _is_writable_by_process_group(status: os.stat_result) -> bool:
    is_member = sys.platform != "win32" and status.st_gid in (os.getegid(), *os.getgroups())
    return is_member and status.st_mode & (S_IWGRP | S_IWOTH) == S_IWGRP


def require_private(directory: str) -> None:
    if untrusted := find_untrusted_directory(directory):
        raise PermissionError(0, "another user could change it", untrusted)


def make_private_directory(directory: str, mode: int = 0o700) -> None:
    """Create ``directory`` if it is missing. Raise OSError if it is a link, or another user could change it."""
    try:
        require_private(directory)
    except FileNotFoundError:
        make_directories(directory, mode)
        require_private(directory)


def make_directories(directory: str, mode: int) -> None:
    """Create ``directory`` and its missing parents with exactly ``mode``, regardless of the umask."""
    try:
        try:
            original_os.mkdir(directory, mode)
        except FileNotFoundError:
            # If the parent exists, another process has just created it, or nothing can be created in it.
            if not path_exists(parent := original_os.dirname(directory)) and parent != directory:
                make_directories(parent, mode)
            original_os.mkdir(directory, mode)
    except FileExistsError:
        return
    call_ignoring_oserror(original_os.chmod, directory, mode)


def get_read_access(path: str) -> tuple[int, int]:
    """Return the mode and gid that give a directory the same readers as ``path``, given its parents' modes."""
    status = call_ignoring_oserror(original_os.stat, path)
    if status is None:
        return 0o700, -1
    mode = 0o700 | (0o050 if status.st_mode & S_IRGRP else 0) | (0o005 if status.st_mode & S_IROTH else 0)
    while mode != 0o700 and path != (path := original_os.dirname(path)):
        parent = original_os.stat(path)
        if not parent.st_mode & S_IXOTH:
            mode &= 0o750 if parent.st_gid == status.st_gid and parent.st_mode & S_IXGRP else 0o700
    return mode, status.st_gid if mode == 0o750 else -1


def set_read_access(directory: str, mode: int, gid: int) -> None:
    """Set the ``mode`` and ``gid`` of ``directory``. If ``gid`` cannot be set, make it private instead."""
    if sys.platform != "win32":
        call_ignoring_oserror(os.chown, directory, -1, gid)
        has_gid = gid in (-1, original_os.stat(directory).st_gid)
        call_ignoring_oserror(original_os.chmod, directory, mode if has_gid else 0o700)


def resolve_trusted_path(path: str) -> list[str]:
    """Resolve ``path`` and return it in a list, which is empty if it goes through another user's symbolic link."""
    target, ancestor = os.path.realpath(path), original_os.abspath(path)
    while sys.platform != "win32" and ancestor != SEP and not f"{target}{SEP}".startswith(ancestor + SEP):
        if os.path.islink(ancestor) and original_os.lstat(ancestor).st_uid not in (0, os.geteuid()):
            log_debug(f"not using {path}: another user made the link {ancestor}")
            return []
        ancestor = original_os.dirname(ancestor)
    return [target]


def select_private_directory(directory: str) -> str:
    """Return ``directory`` if it is private or missing. Otherwise return this user's subdirectory of it."""
    status = call_ignoring_oserror(original_os.lstat, directory)
    return directory if status is None or is_private(status) else get_user_subdirectory(directory)


def get_user_subdirectory(shared_directory: str) -> str:
    return original_os.join(shared_directory, "wheeljar" if sys.platform == "win32" else f"wheeljar-{os.geteuid()}")


def get_home_directory() -> str:
    """Return the user's home directory, or "" if it is missing or another user's."""
    directory = os.path.expanduser("~")
    return directory if os.path.isdir(directory) and is_trusted_parent(directory) else ""
