"""Warns when a program has user data in a temporary directory, which is used only as a last resort."""

import atexit
import os
import sys

from .. import PACKAGE
from ..system.syscalls import SEP, call_ignoring_oserror, log_warning, original_os, path_exists
from ..venv import layout
from .installation import Installation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: In the installation's state directory. It exists while a program may have written data that was not reported.
_UNCHECKED_MARKER = "unchecked"
#: For each audit event that creates or changes a path, the index of that argument.
_PATH_ARGUMENT_INDEXES = {"open": 0, "sqlite3.connect": 0, "os.mkdir": 0, "os.rename": 1, "os.link": 1, "os.symlink": 1}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
#: The launcher's packages that write files. Its wrappers, which forward the program's calls, are in another.
_LAUNCHER_MODULES = tuple(f"{PACKAGE}.{name}" for name in ("system", "venv", "unpack", "installation"))


class TemporaryDataMonitor:
    """Reports the first write by Python code immediately, since a signal may end the program.

    What native code or a child process writes is reported at exit or, if the program is killed, at the next start.
    """

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._process_id = original_os.getpid()
        self._has_reported = False

    def start(self) -> None:
        state = self._installation.state
        if state.get_status(_UNCHECKED_MARKER) and self._report_existing_data():
            return
        call_ignoring_oserror(state.write_if_changed, _UNCHECKED_MARKER, b"")
        atexit.register(self._check_at_exit)

        def audit_hook(event: str, arguments: "tuple[Any, ...]", events: "Any" = _PATH_ARGUMENT_INDEXES) -> None:
            if event in events and not self._has_reported:
                self._handle_audit_event(event, arguments)

        sys.addaudithook(audit_hook)

    def _handle_audit_event(self, event: str, arguments: "tuple[Any, ...]") -> None:
        path = arguments[_PATH_ARGUMENT_INDEXES[event]]
        if (event == "open" and not arguments[2] & _WRITE_FLAGS) or not isinstance(path, (str, bytes, os.PathLike)):
            return
        caller = sys._getframe(1).f_back
        if caller and caller.f_globals.get("__name__", "").startswith(_LAUNCHER_MODULES):
            return
        file_path = os.fsdecode(path)
        if event == "sqlite3.connect":
            file_path, _, query = file_path.removeprefix("file:").partition("?")
            if file_path in ("", ":memory:") or "mode=ro" in query or "mode=memory" in query or "immutable" in query:
                return
        file_path = call_ignoring_oserror(original_os.abspath, file_path) or ""
        prefix = self._installation.root + SEP
        is_cache = not {layout.STATE, "__pycache__"}.isdisjoint(file_path.split(SEP))
        if file_path.startswith(prefix) and not is_cache and not (event == "os.mkdir" and path_exists(file_path)):
            self._report_path(file_path)

    def _check_at_exit(self) -> None:
        needs_check = original_os.getpid() == self._process_id and not self._has_reported
        if needs_check and not self._report_existing_data():
            call_ignoring_oserror(self._installation.state.remove_file, _UNCHECKED_MARKER)

    def _report_existing_data(self) -> bool:
        from .notices import find_user_data

        names = [*self._installation.list_roots(layout.APP), ""]
        if path := call_ignoring_oserror(find_user_data, self._installation, names):
            self._report_path(path)
        return bool(path)

    def _report_path(self, path: str) -> None:
        self._has_reported = True
        log_warning(
            f"the program writes files in a temporary directory, such as {path}. To keep them, give it a home "
            "directory or systemd's StateDirectory, or set WHEELJAR_HOME to a permanent directory."
        )
