"""The Python bundled in a standalone archive. It is unpacked like a wheel, into a directory that archives share."""

import marshal

from ..archive import index
from ..archive.archive import Archive
from ..system.errors import WheeljarError
from ..system.syscalls import original_os
from . import layout
from .file_tree import FileTree
from .install_root import Environment, InstallRoot
from .nested_wheel import FileEntry, NestedWheel

ENTRY_PREFIX = "BOOT-INF/python/"
INDEX_ENTRY = ENTRY_PREFIX + "python.idx"
#: For each extension module, the libraries that it loads. Under STARTUP_KEY, the files that a start needs before any
#: import can come from the archive.
DEPENDENCIES_ENTRY, STARTUP_KEY = ENTRY_PREFIX + "needs", ""


def read_file_tree(archive: Archive) -> FileTree:
    archive_index = index.ArchiveIndex(archive.region(INDEX_ENTRY))
    return FileTree([NestedWheel(archive_index.rows[0], archive, archive_index)])


class BundledPython(Environment):
    """The unpacked Python. It has a single install root."""

    has_venv_files = False

    def __init__(self, archive: Archive, root: str) -> None:
        self._archive = archive
        self.file_tree = file_tree = read_file_tree(archive)
        self.root = self.prefix = root
        state_directory = original_os.join(root, layout.STATE)
        self.venv = InstallRoot(root, state_directory, file_tree.root, file_tree.wheels, b"", "python")
        self.install_roots = (self.venv,)
        self.is_writable = True

    def list_startup_files(self) -> list[FileEntry]:
        """List the files that Python reads before the launcher runs. The executable is first."""
        paths = marshal.loads(self._archive.read(DEPENDENCIES_ENTRY))[STARTUP_KEY]
        return [entry for entry in map(self.venv.tree.find_path, paths) if isinstance(entry, FileEntry)]

    def create_write_error(self, error: OSError) -> WheeljarError:
        return WheeljarError(
            f"cannot write this program's Python to {self.root}: {error.strerror}. "
            "Free disk space there, or set WHEELJAR_CACHE to a directory with more free space."
        )
