"""Makes an environment's own Python run one build: its parent's, or else that of the archive on disk."""

import io
import os
import sys

from ..installation.child_environment import OutdatedEnvironmentError, open_child_environment
from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import original_os
from ..venv.install_root import Environment
from ..venv.nested_wheel import FileEntry
from .interpreter import get_base_python, replace_process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO


def open_environment_or_restart(prefix: str) -> Environment:
    """Open the environment at ``prefix``. If it is out of date, run this command line through the archive instead."""
    try:
        return open_child_environment(prefix, get_base_python())
    except OutdatedEnvironmentError as error:
        os.environ["WHEELJAR_MAIN"] = "python"
        if error.home:
            os.environ["WHEELJAR_HOME"] = error.home
        else:
            os.environ.pop("WHEELJAR_HOME", None)
        try:
            replace_process([get_base_python(), error.location, *sys.orig_argv[1:]])
        except SystemExit as exit_request:  # On Windows. During interpreter startup, SystemExit is a fatal error.
            os._exit(int(exit_request.code or 0))


def pin_scripts_to_build(environment: Environment) -> None:
    """Stop a child of an older build from running a newer build's scripts, which are read from disk."""
    app_root = environment.app
    if app_root.has_wheel(environment.file_tree.application):
        return

    def find_replaced_entry(path: object) -> FileEntry | None:
        absolute_path = original_os.abspath(path) if isinstance(path, str) else ""
        install_root, relative_path = environment.locate_path(absolute_path) or (None, "")
        entry = app_root.tree.find_path(relative_path) if install_root is app_root else None
        return entry if isinstance(entry, FileEntry) and not app_root.is_unmodified(entry) else None

    def open_code(path: str) -> "IO[bytes]":
        """A spawned worker runs its parent's main script again."""
        try:
            return io.BytesIO(entry.read()) if (entry := find_replaced_entry(path)) else original_open_code(path)
        except WheeljarError as error:
            exit_with_error(error)

    if find_replaced_entry(sys.argv[0]):  # The interpreter opens this script from C, so we cannot substitute it.
        raise WheeljarError(f"{sys.argv[0]} was replaced by a new build after this program started. Start it again.")
    original_open_code, io.open_code = io.open_code, open_code
