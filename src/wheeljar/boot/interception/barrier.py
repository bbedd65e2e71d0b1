"""Makes the program wait for the files that it needs, until they are all on disk."""

import os
from errno import EROFS

from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import is_signal_or_resource_error, log_debug, path_exists
from ..unpack import unpacker
from ..unpack.workers import UnpackWorkers
from ..venv import layout
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import UNPACKING_MARKER, Environment, InstallRoot
from ..venv.nested_wheel import FileEntry
from .patcher import Patcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import NoReturn


class UnpackBarrier:
    """The state of unpacking. Once every file is on disk, the barrier is complete and the wrappers are removed.

    If unpacking fails, it stays incomplete and ``unpack_error`` holds the error.
    """

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.install_roots = environment.install_roots
        self.patcher = Patcher()
        self.workers = UnpackWorkers([environment])
        self.unpack_error: OSError | None = None
        #: Whether a missing file is one that has yet to be unpacked.
        self.is_unpacking = True
        if not environment.is_writable:
            self._enter_diskless_mode(OSError(EROFS, "it is read-only"))
        else:
            for install_root in environment.install_roots:
                self._try_write(unpacker.check_free_space, install_root)

    def is_complete(self) -> bool:
        """Whether unpacking has finished. This checks the disk, since another process may have finished it."""
        if (
            self.is_unpacking
            and self.environment.venv.is_unpacked()
            and all(map(InstallRoot.is_unpacked, self.install_roots))
        ):
            self._mark_complete("another process has finished unpacking")
        return not self.is_unpacking

    def locate_path(self, path: str) -> tuple[InstallRoot, str] | None:
        return self.environment.locate_path(path)

    def _mark_complete(self, reason: str) -> None:
        self.workers.stop()
        self.is_unpacking = False
        self.patcher.undo_patches()
        log_debug(f"removed the wrappers: {reason}")

    def unpack_remaining(self, reason: str) -> bool:
        """Help with unpacking and wait until it has finished. Return False if the files cannot be written."""
        if self.is_unpacking and self.unpack_error is None:
            log_debug(f"finishing the unpacking: {reason}")
            if all(self._try_write(unpacker.unpack_remaining, install_root) for install_root in self.install_roots):
                self._mark_complete("every file is on disk")
        return not self.is_unpacking

    def wait_before_call(self, reason: str, *arguments: object) -> None:
        """Finish unpacking before the call. If that is impossible, allow the call unless it names a missing file."""
        if not self.unpack_remaining(reason) and any(map(self._has_environment_path, _iter_strings(arguments))):
            self.exit_with_write_error()

    def unpack_on_demand(
        self, install_root: InstallRoot, entry: DirectoryNode | FileEntry, *, listed: bool = False
    ) -> None:
        """Write ``entry`` to disk. If that is impossible, ``unpack_error`` is set afterwards."""
        if self.environment.is_writable:
            self._try_write(lambda root: unpacker.unpack_on_demand(root, entry, listed=listed), install_root)

    def exit_with_write_error(self) -> "NoReturn":
        assert self.unpack_error
        exit_with_error(self.environment.create_write_error(self.unpack_error))

    def _try_write(self, action: "Callable[[InstallRoot], None]", install_root: InstallRoot) -> bool:
        try:
            # If both markers are missing, a temp cleaner has deleted files.
            if not path_exists(install_root.state.prefix + UNPACKING_MARKER) and not install_root.is_unpacked():
                unpacker.prepare_root(self.environment, install_root)
            action(install_root)
        except WheeljarError as error:
            exit_with_error(error)
        except OSError as error:
            if is_signal_or_resource_error(error):
                raise
            self._enter_diskless_mode(error)
            return False
        return True

    def _enter_diskless_mode(self, error: OSError) -> None:
        if self.unpack_error is None:
            log_debug(f"running from the archive alone: {error.strerror}")
            self.unpack_error = error
            self.workers.stop()

    def _has_environment_path(self, text: str) -> bool:
        """Whether ``text`` refers to a file of the environment.

        The scripts directory itself does not count: it is on PATH, so it is passed to every child process.
        """
        commands_directory = self.environment.venv.get_path(layout.COMMANDS)
        if text.startswith(commands_directory + os.sep):
            return text[len(commands_directory) + 1 :] in self.environment.file_tree.scripts.files
        return self.environment.root in text.replace(commands_directory, "")


def _iter_strings(value: object) -> "Iterator[str]":
    if isinstance(value, (dict, type(os.environ))):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _iter_strings(item)
    elif isinstance(value, (str, bytes, os.PathLike)):
        yield os.fsdecode(value)
