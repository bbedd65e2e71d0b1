"""The roots that contain installations, and the registry that maps archive paths to installations.

A root is a directory of installations. Its ``.paths`` directory holds registry entries: one file for each start path of
an archive, naming that archive's installation. The root in the home directory has a copy of every entry, so that a
start without the usual environment variables, as under cron, still finds the installation.
"""

import os
import sys

from ..system import cache, permissions
from ..system.directory_writer import DirectoryWriter
from ..system.errors import WheeljarError
from ..system.syscalls import (
    call_ignoring_oserror,
    get_free_space,
    is_from_signal,
    list_directory,
    log_debug,
    original_os,
    path_exists,
    read_file,
)
from ..venv import layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

REGISTRY_DIRECTORY = ".paths"
_EXTERNAL_KIND = "named"
SYSTEM_ROOT = "/var/lib/wheeljar"
_TRAVERSABLE_MODE = 0o711
#: Persists across reboots, unlike /tmp on many systems.
_PERSISTENT_TEMP = "/var/tmp"
#: Directory names are short because some libraries limit paths to 160 characters, and Windows limits them to 260.
_TITLE_LENGTH, _HASH_LENGTH = 12, 8
_BASE36_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_HASH_MODULUS = 2_821_109_907_437  # Just below 36 ** 8.


def hash_path(path: str) -> str:
    number = int.from_bytes(os.fsencode(os.path.normcase(path)) + b"wheeljar", "big") % _HASH_MODULUS
    return "".join(_BASE36_DIGITS[number // 36**exponent % 36] for exponent in range(_HASH_LENGTH))


def get_home_roots() -> list[str]:
    return cache.get_user_directories("", ".local/share", "Library/Application Support")


def get_persistent_roots(*, changes_user: bool = True) -> "Iterator[str]":
    if changes_user and sys.platform != "win32" and os.geteuid() == 0:
        yield from permissions.resolve_trusted_path(SYSTEM_ROOT)
    yield from cache.get_user_directories("XDG_DATA_HOME", ".local/share", "Library/Application Support")
    # systemd gives a service with StateDirectory= a list of directories, and often no home.
    if os.path.isabs(state_directory := os.environ.get("STATE_DIRECTORY", "").partition(os.pathsep)[0]):
        yield from permissions.resolve_trusted_path(original_os.join(state_directory, "wheeljar"))


def get_cache_override_roots() -> list[str]:
    return [original_os.join(root, cache.INSTALLATIONS_DIRECTORY) for root in cache.get_override_roots()]


def _list_possible_override_roots() -> list[str]:
    """List both roots that WHEELJAR_CACHE can resolve to, since its mode may have changed after an install."""
    override = os.environ.get("WHEELJAR_CACHE")
    bases = permissions.resolve_trusted_path(os.path.expanduser(override)) if override else []
    candidates = [
        original_os.join(root, cache.INSTALLATIONS_DIRECTORY)
        for base in bases
        for root in (base, permissions.get_user_subdirectory(base))
    ]
    return list(dict.fromkeys([*get_cache_override_roots(), *candidates]))


def get_temporary_roots() -> "Iterator[str]":
    for root in (*cache.get_user_cache_roots(), *cache.get_temporary_roots(_PERSISTENT_TEMP)):
        yield original_os.join(root, cache.INSTALLATIONS_DIRECTORY)


def get_all_roots() -> "Iterator[str]":
    for roots in (_list_possible_override_roots, get_home_roots, get_persistent_roots, get_temporary_roots):
        yield from roots()


def is_temporary(installation_path: str) -> bool:
    """Return whether ``installation_path`` is in a temporary or cache directory that the user did not choose."""
    root = original_os.dirname(installation_path)
    is_in_cache = original_os.basename(root) == cache.INSTALLATIONS_DIRECTORY
    return is_in_cache and not os.environ.get("WHEELJAR_CACHE") and root in get_temporary_roots()


class RegistryEntry:
    def __init__(
        self, root: str, name: str, installation_path: str = "", archive_path: str = "", kind: str = "", *extra: str
    ) -> None:
        self.root = root
        self.path = original_os.join(root, REGISTRY_DIRECTORY, name)
        self.installation_path = installation_path
        self.archive_path = archive_path
        #: Whether the installation is outside the usual roots, in a directory that may not always be mounted.
        self.is_external = kind == _EXTERNAL_KIND

    def target_exists(self) -> bool:
        return path_exists(original_os.join(self.installation_path, layout.STATE))


def read_registry_entry(root: str, name: str) -> RegistryEntry | None:
    """Read the entry ``name`` in ``root``. Return None if it is missing or belongs to another user."""
    data = call_ignoring_oserror(read_file, original_os.join(root, REGISTRY_DIRECTORY, name))
    status = call_ignoring_oserror(original_os.lstat, root) if data else None
    if not (data and status) or (sys.platform != "win32" and status.st_uid != os.geteuid()):
        return None
    return RegistryEntry(root, name, *os.fsdecode(data).split("\0"))


def list_registry_entries(roots: "Iterable[str]") -> list[RegistryEntry]:
    entries = (
        read_registry_entry(root, name)
        for root in roots
        for name in list_directory(original_os.join(root, REGISTRY_DIRECTORY))
    )
    return list(filter(None, entries))


def find_registry_entries(path: str) -> "Iterator[RegistryEntry]":
    """Yield the entries for the archive path ``path``, in order of precedence."""
    name = hash_path(path)
    return filter(None, (read_registry_entry(root, name) for root in get_all_roots()))


def resolve_registry_entry(entry: RegistryEntry, name: str) -> str | None:
    """Return the installation of ``entry``, or None if it has been removed. ``name`` is the application's."""
    if entry.target_exists() and not _is_untrusted_link(entry.root):
        require_private(entry.root, entry.installation_path, name)
        require_private(original_os.dirname(entry.path), entry.installation_path, name)
        return entry.installation_path
    if entry.is_external:
        raise WheeljarError(
            f"this archive's installation was created at {entry.installation_path}, which is not there now. "
            f"Mount it, or set WHEELJAR_HOME. To create a new installation, delete {entry.path}."
        )
    return None


def _is_untrusted_link(root: str) -> bool:
    """Return whether ``root`` is a symbolic link, which any user could create in a shared temporary directory."""
    directory = original_os.dirname(root) if original_os.basename(root) == cache.INSTALLATIONS_DIRECTORY else root
    return os.path.islink(directory)


def is_in_managed_root(installation_path: str) -> bool:
    """Return whether ``installation_path`` is in a root that wheeljar manages, rather than in WHEELJAR_HOME."""
    return path_exists(original_os.join(original_os.dirname(installation_path), REGISTRY_DIRECTORY))


def require_private(directory: str, installation_path: str, name: str, *, trusts_group: bool = False) -> None:
    """Raise WheeljarError if another user could change ``directory``, which leads to ``installation_path``."""
    if untrusted := permissions.find_untrusted_directory(directory, trusts_group=trusts_group):
        if trusts_group:
            hint = "Check its contents, then give it to this user or to one of its groups (chmod g+w,o-w)."
        else:
            hint = (
                "Check its contents, then make sure that only you can write to it (chown, and chmod go-w). "
                f"On a group-writable volume, move {installation_path} to DIR/{name} and set WHEELJAR_HOME to DIR."
            )
        raise WheeljarError(f"another user could change {untrusted}, so the code in it cannot be trusted. {hint}")


def format_installation_name(title: str, path: str) -> str:
    return f"{title[:_TITLE_LENGTH]}-{hash_path(path)}"


def list_usable_roots(roots: "Iterable[str]", *, size: int, is_native: bool, changes_user: bool) -> "Iterator[str]":
    """Create and yield each of ``roots`` that is private, has ``size`` free bytes and, if needed, allows execution."""
    for root in roots:
        try:
            _make_root(root, is_traversable=changes_user and sys.platform != "win32" and os.geteuid() == 0)
            if is_native and is_noexec(root):
                raise PermissionError(0, "it is mounted noexec")
            if is_native and sys.version_info >= (3, 12) and any("\udc80" <= char <= "\udcff" for char in root):
                raise OSError(0, "CPython cannot load an extension module from a path with undecodable bytes")
            if size > get_free_space(root):
                raise OSError(0, "not enough free space")
        except OSError as error:
            if is_from_signal(error):
                raise
            log_debug(f"not installing in {root}: {error.strerror}")
        else:
            yield root


def _make_root(root: str, *, is_traversable: bool = False) -> None:
    """Create ``root``. With ``is_traversable``, workers that run as other users can traverse it.

    Each installation's own mode then controls who can read it.
    """
    mode = _TRAVERSABLE_MODE if is_traversable else 0o700
    if original_os.basename(root) == cache.INSTALLATIONS_DIRECTORY:
        permissions.make_private_directory(original_os.dirname(root), mode)
        mode = _TRAVERSABLE_MODE
    permissions.make_private_directory(root, mode)
    permissions.make_private_directory(original_os.join(root, REGISTRY_DIRECTORY))


def is_noexec(directory: str) -> bool:
    return sys.platform == "linux" and bool(original_os.statvfs(directory).f_flag & os.ST_NOEXEC)


def register_installation(installation_path: str, archive_paths: list[str]) -> None:
    """Register ``installation_path`` for each of ``archive_paths`` that has no valid entry."""
    is_external = not is_in_managed_root(installation_path)
    temp_prefix = original_os.join(os.path.realpath(os.environ.get("TMPDIR") or "/tmp"), "") if is_external else ""
    if is_external and installation_path.startswith(temp_prefix) and not archive_paths[-1].startswith(temp_prefix):
        return  # A trial run must not become the archive's permanent installation.
    managed_roots = [] if is_external else [original_os.dirname(installation_path)]
    for root in dict.fromkeys([*managed_roots, *get_home_roots()]):
        for path in archive_paths:
            entry = read_registry_entry(root, hash_path(path))
            if entry is None or not entry.target_exists():
                call_ignoring_oserror(write_registry_entry, root, path, installation_path, is_external)


def write_registry_entry(root: str, path: str, installation_path: str, is_external: bool) -> None:
    _make_root(root)
    writer = DirectoryWriter(original_os.join(root, REGISTRY_DIRECTORY))
    writer.remove_stale_temp_files()
    fields = [installation_path, path, _EXTERNAL_KIND if is_external else ""]
    writer.replace_file(hash_path(path), [os.fsencode("\0".join(fields))])


def unregister_installation(installation_path: str) -> None:
    for entry in list_registry_entries({original_os.dirname(installation_path), *get_home_roots()}):
        if entry.installation_path == installation_path:
            call_ignoring_oserror(original_os.unlink, entry.path)
