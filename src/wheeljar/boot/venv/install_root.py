"""The two directories that an archive fills: the virtual environment, and the application's directory."""

import os
import zlib

from ..archive import index
from ..archive.regions import OpenPerReadFile, Region
from ..system import machine
from ..system.directory_writer import DirectoryWriter, is_partially_written
from ..system.errors import WheeljarError
from ..system.syscalls import SEP, call_ignoring_oserror, list_directory, original_os, path_exists
from . import layout, mtime_stamps, scripts
from .file_tree import DirectoryNode, FileTree, to_filesystem_name
from .nested_wheel import FileEntry, NestedWheel

# The launcher's files in an install root's state directory.
#: Identifies the wheels that the install root should contain.
KEY_FILE = "key"
#: Copies of the index, which list those wheels' files after their archive is gone.
SNAPSHOTS_DIRECTORY = "records"
#: The oldest file, created before unpacking starts and renamed when it ends. It is never read, so a temp cleaner
#: deletes it first.
UNPACKING_MARKER, UNPACKED_MARKER = "unpacking", "unpacked"
#: A NUL-separated list of paths that must never be unpacked, because the program owns them although the disk does not
#: show it. They are files and directories that it had deleted before an upgrade or an eviction, files that it created
#: before a build added the same path, and edited files that could be mistaken for partial ones.
USER_OWNED_PATHS_FILE = "claims"
#: Followed by the id of a boot during which files were written. Those files may not have reached the disk.
UNSYNCED_PREFIX = "unsynced-"


class InstallRoot:
    def __init__(
        self,
        root: str,
        state_directory: str,
        tree: DirectoryNode,
        wheels: list[NestedWheel],
        shebang: bytes,
        config_hash: str,
    ) -> None:
        self.root = root
        self.name = original_os.basename(root)
        self.files = DirectoryWriter(root, state_directory)
        self.state = DirectoryWriter(state_directory)
        self.tree = tree
        self.wheels = wheels
        self.shebang = shebang
        self.key = compute_key(config_hash, wheels)
        self._is_app_directory = config_hash == layout.APP
        self._unpacked_marker_path = state_directory + SEP + UNPACKED_MARKER

    def get_path(self, relative_path: str) -> str:
        return self.files.prefix + relative_path if relative_path else self.root

    def find_scheme_path(self, wheel: NestedWheel, scheme: str, path: str) -> DirectoryNode | FileEntry | None:
        """Return the node for ``path`` in the ``scheme`` of ``wheel``, if it belongs to this install root."""
        names = to_filesystem_name(path).split("/")
        if not self._is_app_directory:
            scheme_directory = layout.get_scheme_directory(scheme, wheel.name)
            return self.tree.find_path(SEP.join(filter(None, [scheme_directory, *names])))
        if wheel is not self.wheels[0] or scheme != (index.DATA if wheel.row.is_synthetic else index.SITE):
            return None
        return self.tree.find_path(SEP.join(names[1:] if wheel.row.is_synthetic else names))

    def is_unpacked(self) -> bool:
        return path_exists(self._unpacked_marker_path)

    def read_saved_key(self) -> list[str] | None:
        return read_key(self.state.root)

    def save_key(self, key: list[str]) -> None:
        self.state.write_if_changed(KEY_FILE, " ".join(key).encode())

    def has_wheel(self, wheel: NestedWheel) -> bool:
        """Return False once another build has replaced ``wheel``."""
        key = self.read_saved_key()
        return key is None or wheel.row.identity in key

    def save_index_snapshot(self) -> str:
        """Return the snapshot's path in the state directory."""
        path = original_os.join(SNAPSHOTS_DIRECTORY, f"{zlib.crc32(' '.join(self.key).encode()):08x}")
        chunks = self.wheels[0].archive_index.serialize_subset([wheel.row for wheel in self.wheels])
        self.state.write_if_changed(path, b"".join(chunks))
        return path

    def is_unmodified(self, entry: FileEntry) -> bool:
        status = call_ignoring_oserror(original_os.stat, path := self.get_path(entry.path))
        return status is not None and mtime_stamps.is_unmodified(path, status, entry)

    def write_entry(self, entry: FileEntry, path: str = "") -> None:
        """Write ``entry`` atomically to ``path``, which defaults to ``entry.path``."""
        chunks = entry.iter_installed_chunks(self.shebang)
        self.files.replace_file(path or entry.path, chunks, entry.mode, mtime_stamps.compute_stamped_mtime(entry))

    def publish_entry(self, entry: FileEntry) -> None:
        """Unpack ``entry`` atomically, unless its file is complete: the program may have edited that."""
        status = self.files.get_status(entry.path)
        if status is None or is_partially_written(status):
            chunks = entry.iter_installed_chunks(self.shebang)
            mtime_ns = mtime_stamps.compute_stamped_mtime(entry)
            self.files.publish_file(entry.path, chunks, entry.mode, mtime_ns, self.is_unpacked)


def compute_key(config_hash: str, wheels: list[NestedWheel]) -> list[str]:
    # The application comes last, so that two builds with the same dependencies differ only there.
    return [config_hash, *(wheel.row.identity for wheel in reversed(wheels))]


def read_key(state_directory: str) -> list[str] | None:
    text = DirectoryWriter(state_directory).read_file(KEY_FILE)
    return None if text is None else text.decode("ascii", "replace").split(" ")


def read_index_snapshots(state_directory: str) -> list[list[NestedWheel]]:
    """Return the wheels of each build that may have files in an install root: several after a partial upgrade."""
    builds = []
    for name in list_directory(directory := original_os.join(state_directory, SNAPSHOTS_DIRECTORY)):
        try:
            archive_index = index.ArchiveIndex(Region(OpenPerReadFile(original_os.join(directory, name))))
        except WheeljarError:  # Then its files count as user data, and none is lost.
            continue
        builds.append([NestedWheel(row, None, archive_index) for row in archive_index.rows])
    return builds


def _bind_to_snapshots(wheel: NestedWheel, state_directory: str) -> NestedWheel:
    """Return a copy of ``wheel`` that reads the index snapshots in ``state_directory`` if its archive is gone."""

    def find_copy(original: NestedWheel) -> NestedWheel | None:
        copies = (copy for wheels in read_index_snapshots(state_directory) for copy in wheels)
        return next((copy for copy in copies if copy.row.identity == original.row.identity), None)

    return NestedWheel(
        wheel.row, wheel.archive, wheel.archive_index, is_extracted=wheel.is_extracted, find_copy=find_copy
    )


def find_unsynced_markers(state_names: list[str]) -> list[str]:
    """Return the markers in ``state_names`` for files written before this boot and not checked since."""
    return [
        name for name in state_names if name.startswith(UNSYNCED_PREFIX) and name != UNSYNCED_PREFIX + machine.BOOT_ID
    ]


def read_user_owned_paths(state: DirectoryWriter) -> set[str]:
    return set(filter(None, os.fsdecode(state.read_file(USER_OWNED_PATHS_FILE) or b"").split("\0")))


def save_user_owned_paths(state: DirectoryWriter, paths: set[str]) -> None:
    if paths:
        state.write_if_changed(USER_OWNED_PATHS_FILE, os.fsencode("\0".join(sorted(paths))))
    else:
        state.remove_file(USER_OWNED_PATHS_FILE)


class Environment:
    """The locations of a program's files. No attribute changes after construction.

    ``name`` and ``app_name`` are the directories in ``root`` of the virtual environment and of the application.
    ``config_hash`` identifies everything, apart from the wheels, that affects the virtual environment.
    """

    has_venv_files = True

    def __init__(
        self,
        wheels: list[NestedWheel],
        root: str,
        name: str,
        python: str,
        config_hash: str = "",
        app_name: str = layout.APP,
        *,
        is_writable: bool = True,
    ) -> None:
        self.is_writable = is_writable
        self.root = root
        self.base_python = python
        self.prefix = original_os.join(root, name) if name else root
        self.executable = original_os.join(self.prefix, layout.PYTHON)
        shebang, venv_state = scripts.render_shebang(self.executable), original_os.join(self.prefix, layout.STATE)
        self.file_tree = file_tree = FileTree([_bind_to_snapshots(wheel, venv_state) for wheel in wheels])
        self.venv = InstallRoot(self.prefix, venv_state, file_tree.root, file_tree.wheels, shebang, config_hash)
        app_root = original_os.join(root, app_name)
        app_state = original_os.join(root, layout.get_state_directory(app_name))
        self.app = InstallRoot(app_root, app_state, file_tree.app, [file_tree.application], shebang, layout.APP)
        self.install_roots: tuple[InstallRoot, ...] = (self.app, self.venv)

    def locate_path(self, path: str) -> tuple[InstallRoot, str] | None:
        """Return the install root that contains the normalized, absolute ``path``, and the path relative to it."""
        for install_root in self.install_roots:
            if path.startswith(install_root.files.prefix) or path == install_root.root:
                return install_root, path[len(install_root.files.prefix) :]
        return None

    def get_import_paths(self) -> list[str]:
        row = self.file_tree.application.row
        has_app_directory = row.is_synthetic or self.file_tree.app.subdirectories
        return [self.venv.get_path(layout.SITE), *([self.app.root] if has_app_directory else [])]

    def write_launcher_file(self, path: str, data: bytes) -> None:
        """Write ``data`` to ``path`` in the virtual environment, if that is writable."""
        try:
            if self.is_writable:
                self.venv.files.write_if_changed(path, data, executable=True)
        except OSError as error:
            raise self.create_write_error(error) from None

    def ensure_entry_script(self, reference: str, name: str) -> str:
        """Return the path of a script that calls ``reference``, since reloaders and spawned workers need one."""
        path = layout.get_entry_script_path(reference, name)
        self.write_launcher_file(path, self.venv.shebang + scripts.render_entry_point(reference))
        return self.venv.get_path(path)

    def create_write_error(self, error: OSError) -> WheeljarError:
        return WheeljarError(
            f"cannot write to the installation at {self.root}: {error.strerror}. "
            "Free disk space there and check its permissions, or deploy the output of `wheeljar extract`."
        )
