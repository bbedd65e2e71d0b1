"""An installation's directory: its lock, its metadata, and the install roots in it."""

import os

from ..system.directory_writer import DirectoryWriter
from ..system.locks import FileLock
from ..system.syscalls import call_ignoring_oserror, list_directory, original_os, path_exists
from ..venv import layout

_LOCK_FILE = original_os.join(layout.STATE, "lock")
_METADATA_FILE = "description"


class InstallationMetadata:
    """What the most recent start recorded about an installation. Format 2 has only the first five fields."""

    def __init__(
        self,
        title: str = "",
        size: str = "",
        archive_path: str = "",
        environment_name: str = "",
        read_access: str = "",
        name: str = "",
        app_root_name: str = "",
        file_identity: str = "",
        *unknown_fields: str,
    ) -> None:
        self.title = title
        #: Its unpacked size, in bytes.
        self.size = size if size.isdigit() else "0"
        self.archive_path = archive_path
        #: The names of the two install roots that the start used.
        self.environment_name, self.app_root_name = environment_name or layout.ENVIRONMENT, app_root_name or layout.APP
        #: The mode and group that the directory was given, to match the archive's readers.
        self.read_access = read_access
        #: The application's name. Unlike ``title``, it retains its non-ASCII letters and has no version.
        self.name = name
        #: Identifies the archive's file after a move.
        self.file_identity = file_identity

    def to_bytes(self) -> bytes:
        fields = (self.title, self.size, self.archive_path, self.environment_name, self.read_access)
        return b"\0".join(
            [*map(os.fsencode, fields), *map(str.encode, (self.name, self.app_root_name, self.file_identity))]
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "InstallationMetadata":
        """Parse ``data``. The name is always UTF-8, since it is compared with the manifest's in any locale."""
        fields = data.split(b"\0")
        return cls(*map(os.fsdecode, fields[:5]), *(field.decode("utf-8", "replace") for field in fields[5:]))

    def is_same_application(self, name: str, title: str) -> bool:
        """Return whether this describes the application with ``name`` and ``title``."""
        if self.name:
            return self.name == name
        # In a title, the dotted version of a source directory has hyphens.
        version = self.title.removeprefix(name).lstrip("-v").split("-") if self.title.startswith(name) else []
        return self.title == title or (len(version) > 1 and all(map(str.isdigit, version)))


def _is_empty(directory: str) -> bool:
    return call_ignoring_oserror(original_os.listdir, directory) == [] and not os.path.islink(directory)


class Installation:
    """An installation's directory. Hold its lock while starting, upgrading or evicting it."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.state = DirectoryWriter(original_os.join(root, layout.STATE))
        #: The path, inode and ctime of each file whose content this process has already found to be a build's.
        self.verified_files: set[tuple[str, int, int]] = set()
        self._lock: FileLock | None = None

    def lock(self, *, wait: bool = True) -> bool:
        """Return False if the installation has been removed or, unless ``wait``, if the lock was not acquired.

        On a file system without locks a start still proceeds, and its lease protects the install roots.
        """
        path = original_os.join(self.root, _LOCK_FILE)
        try:
            self._lock = FileLock(path)
        except FileNotFoundError:
            return False
        except OSError:  # The lock file is read-only, so the installation is too.
            self._lock = call_ignoring_oserror(lambda: FileLock(path, create=False))
        is_acquired = self._lock is not None and self._lock.acquire(wait=wait)
        if not (is_acquired or wait) or (self._lock and not self._lock.is_same_file(path)):
            self.unlock()
            return False
        return True

    def unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            lock.release()

    def list_roots(self, kind: str = "") -> list[str]:
        """List the install roots of ``kind``, or of both kinds, by name. ``app`` and ``env`` precede their siblings."""
        kinds = (kind,) if kind else (layout.APP, layout.ENVIRONMENT)
        names = {name for name in list_directory(self.root) if layout.get_root_kind(name) in kinds}
        # A root is empty if a start was killed while it created or removed it.
        names = {
            name
            for name in names
            if path_exists(self.get_state_directory(name)) or _is_empty(original_os.join(self.root, name))
        }
        names |= {layout.APP}.intersection(kinds)
        return sorted(names, key=lambda name: (len(name), name))

    def get_state_directory(self, name: str) -> str:
        return original_os.join(self.root, layout.get_state_directory(name))

    def save_metadata(self, metadata: InstallationMetadata) -> None:
        """Save ``metadata``. The file's mtime records the last use, for eviction."""
        call_ignoring_oserror(self.state.write_if_changed, _METADATA_FILE, metadata.to_bytes())
        call_ignoring_oserror(original_os.utime, self.state.prefix + _METADATA_FILE)

    def read_metadata(self) -> InstallationMetadata:
        return InstallationMetadata.from_bytes(self.state.read_file(_METADATA_FILE) or b"")

    def get_last_use_time(self) -> float:
        status = self.state.get_status(_METADATA_FILE) or self.state.get_status("")
        return status.st_mtime if status else 0
