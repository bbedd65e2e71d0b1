"""Warns root (as under ``sudo``), at an archive's first start, if another user has user data for that archive.

Those users control their installations, so nothing in them is unmarshalled or run, and only regular files are opened.
"""

import os
import sys
from stat import S_ISDIR, S_ISREG

from ..system import cache
from ..system.syscalls import call_ignoring_oserror, list_directory, log_warning, original_os, path_exists, read_file
from ..venv import layout, mtime_stamps
from . import registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_MAX_ENTRY_BYTES = 1 << 14
#: The files and directories that the launcher generates in an install root. They have no mtime stamp.
_GENERATED_NAMES = (layout.STATE, "__pycache__", layout.PYVENV_CFG, layout.SCRIPTS, "RECORD")


def warn_about_other_users(archive_paths: list[str]) -> None:
    names = list(map(registry.hash_path, archive_paths))
    for root in filter(path_exists, dict.fromkeys(_list_roots())):
        for name in names:
            entry_path = original_os.join(root, registry.REGISTRY_DIRECTORY, name)
            status = call_ignoring_oserror(original_os.lstat, entry_path)
            if not (status and status.st_uid and S_ISREG(status.st_mode) and status.st_size < _MAX_ENTRY_BYTES):
                continue
            path = os.fsdecode((call_ignoring_oserror(read_file, entry_path) or b"").partition(b"\0")[0])
            path_status = call_ignoring_oserror(original_os.lstat, path) if path.isprintable() else None
            if path_status and path_status.st_uid == status.st_uid and _has_unstamped_file(path):
                user = _get_user_name(status.st_uid)
                log_warning(
                    f"this is a new installation for root, without the files of the user {user} in {path}. "
                    f"To use those, run the program as that user: sudo -u {user if user[0] != '#' else repr(user)}"
                )
                return


def _list_roots() -> "Iterator[str]":
    """Yield the default roots of the users in /etc/passwd, of those with only a directory, and of sudo's caller."""
    passwd = os.fsdecode(call_ignoring_oserror(read_file, "/etc/passwd") or b"")
    accounts = [line.split(":") for line in passwd.splitlines()]
    homes = [fields[5] for fields in accounts if len(fields) > 5]
    homes += [original_os.join(parent, name) for parent in ("/home", "/Users") for name in list_directory(parent)]
    homes += [os.environ.get("HOME", ""), os.environ.get("SUDO_HOME", "")]
    if user := os.environ.get("SUDO_USER"):
        homes.append(os.path.expanduser(f"~{user}"))
    data_directory = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    yield from (f"{home}/{data_directory}/wheeljar" for home in homes)
    yield from (f"/var/lib/{name}/wheeljar" for name in list_directory("/var/lib"))
    for directory in filter(None, [os.environ.get("WHEELJAR_CACHE"), os.environ.get("TMPDIR"), "/var/tmp", "/tmp"]):
        yield f"{directory}/{cache.INSTALLATIONS_DIRECTORY}"
        for user_id in {fields[2] for fields in accounts if len(fields) > 5}:
            yield f"{directory}/wheeljar-{user_id}/{cache.INSTALLATIONS_DIRECTORY}"


def _has_unstamped_file(directory: str) -> bool:
    for name in sorted(list_directory(directory)):  # ``app`` comes before the larger ``env``.
        status = call_ignoring_oserror(original_os.lstat, path := original_os.join(directory, name))
        if status is None or name in _GENERATED_NAMES or name.startswith(("!wheeljar", "~wheeljar")):
            continue
        if S_ISDIR(status.st_mode):
            if _has_unstamped_file(path):
                return True
        elif S_ISREG(status.st_mode) and status.st_mode & 0o400 and not mtime_stamps.has_valid_stamp(path, status):
            return True
    return False


def _get_user_name(user_id: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(user_id).pw_name
    except KeyError:
        return f"#{user_id}"
