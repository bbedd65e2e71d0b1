"""``WHEELJAR_PATH``: directories and wheels that come before the archive's, in this process and its child Pythons."""

import os
import sys

from ..archive.archive import Archive
from ..archive.central_directory import is_path_traversal
from ..system.errors import WheeljarError
from ..system.syscalls import is_directory
from ..venv import layout
from ..venv.install_root import Environment


class PathOverrides:
    def __init__(self, setting: str) -> None:
        self._paths: list[str] = []
        for entry in filter(None, setting.split(os.pathsep)):
            # Spring Boot's loader.path has commas between entries.
            for path in [entry] if os.path.exists(entry) else filter(None, entry.split(",")):
                self._add_path(os.path.abspath(path.strip() if path != entry else path))

    def _add_path(self, path: str) -> None:
        if not os.path.exists(path):
            raise WheeljarError(f"WHEELJAR_PATH names {path}, which does not exist. Correct it, or remove it.")
        self._paths.append(path)
        if is_directory(path):
            self._paths += [os.path.join(path, name) for name in sorted(os.listdir(path)) if name.endswith(".whl")]

    def compute_key(self) -> str:
        """Return a key that changes whenever these overrides need a different environment."""
        wheels = [(os.path.getmtime(path), os.path.getsize(path)) for path in self._paths if not is_directory(path)]
        return repr((self._paths, wheels)) if self._paths else ""

    def prepend_to_sys_path(self, environment: Environment) -> int:
        """Put the overrides first on ``sys.path``, and return their count."""
        if not self._paths:
            return 0
        directories = [
            path if is_directory(path) else _unpack_wheel(path, wheel_index, environment)
            for wheel_index, path in enumerate(self._paths)
        ]
        line = f"import sys; sys.path[:] = dict.fromkeys([*{directories!a}, *sys.path])\n"
        environment.write_launcher_file(layout.OVERRIDES_PTH, line.encode())
        sys.path[:] = dict.fromkeys([*directories, *sys.path])
        return len(set(directories))


def _unpack_wheel(wheel: str, wheel_index: int, environment: Environment) -> str:
    """Unpack the importable files of ``wheel``. It is not in the archive's index, so it cannot be imported directly."""
    directory = os.path.join(layout.OVERRIDES, str(wheel_index))
    writer = environment.venv.files
    with Archive.open(wheel) as archive:
        for name in archive.entries():
            if is_path_traversal(name):
                raise WheeljarError(f"{wheel} has the member {name!r}, whose path points outside it. Do not use it.")
            parts = name.replace("\\", "/").split("/")
            if parts[0].endswith(".data"):
                parts = parts[2:] if parts[1:2] in (["purelib"], ["platlib"]) else []
            path = os.path.join(directory, *parts)
            if parts and not (writer.get_status(path) and os.path.getsize(writer.prefix + path) == archive.size(name)):
                entry = archive.central_directory.get_entry(name)  # type: ignore[attr-defined]
                try:
                    writer.replace_file(path, archive.chunks(name), 0o755 if entry.mode & 0o111 else 0o644)
                except OSError as error:
                    raise environment.create_write_error(error) from None
    return environment.venv.get_path(directory)
