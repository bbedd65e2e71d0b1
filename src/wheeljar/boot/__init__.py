"""The launcher. An archive contains this package under the name ``_wheeljar``.

Importing ``_wheeljar`` loads the launcher's stored bytecode. Unless the archive is being run as a program, it also
attaches the archive: it makes the archive's wheels importable in the current process.

This file, ``system.errors``, ``startup.interpreter``, ``archive.manifest`` and ``archive.targets`` must run on
Python 3.6, so that an old Python can report which version is needed.

Code that runs at every start uses ``_frozen_importlib``, because ``importlib.machinery`` would import ``warnings``.
"""

import gc
import marshal
import os
import sys
import zlib
from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

PACKAGE = "_wheeljar"
MIN_PYTHON_VERSION = (3, 10)
MAX_PYTHON_VERSION = (3, 15)
MAGIC_NUMBER: bytes = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER
#: Follows the magic number in a .pyc file that is never compared with its source.
UNCHECKED_HASH = b"\1" + bytes(11)
#: The archive, its unzipped directory, or an environment's own copy of the launcher.
LOCATION = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
#: The key, in the launcher's bytecode file, of the modules that every start needs. Its value is a list of (name, code)
#: pairs, in which each module comes after the modules that it imports.
PRELOAD_KEY = ""
#: A reload replaces ``__spec__``.
_LOADER: "Any" = __spec__.loader
_SUBPACKAGES = (
    "archive",
    "import_cache",
    "imports",
    "installation",
    "interception",
    "startup",
    "system",
    "unpack",
    "venv",
)


def get_pack_name(magic: bytes) -> str:
    """Return the name of the launcher's bytecode file for the Python with the magic number ``magic``."""
    return f"bytecode-{magic[:2].hex()}.pack"


def get_regex_pack_entry(magic: bytes) -> str:
    """Return the entry with the standard library's compiled regular expressions for the magic number ``magic``."""
    return f"{PACKAGE}/patterns-{magic[:2].hex()}.pack"


def add_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little") + data


def verify_checksum(checksummed: bytes) -> "bytes | None":
    data = checksummed[4:]
    return data if data and zlib.crc32(data) == int.from_bytes(checksummed[:4], "little") else None


class LauncherImporter:
    """A finder and loader that imports the launcher's modules from stored bytecode instead of from source."""

    #: This file's code, for an environment's own copy of the launcher.
    package_code = b""

    def __init__(self, pack: bytes) -> None:
        self._code: dict[str, bytes] = marshal.loads(pack)
        LauncherImporter.package_code = self._code.pop(PACKAGE)

    def preload_modules(self) -> None:
        """Load the modules under PRELOAD_KEY directly, since importing them takes longer than running them."""
        if PRELOAD_KEY not in self._code:
            return
        was_collecting = gc.isenabled()
        gc.disable()  # They create no garbage.
        for name, code in marshal.loads(self._code.pop(PRELOAD_KEY)):
            parent, _, child_name = name.rpartition(".")
            module = sys.modules[name] = type(sys)(name)
            module.__spec__ = spec = self._create_spec(name)
            module.__package__ = spec.parent
            self._exec_code(code, module)
            setattr(sys.modules[parent], child_name, module)
        if was_collecting:
            gc.enable()

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name == PACKAGE and target is not None:  # Running this file again would create a second launcher.
            return create_no_op_spec(name, __file__, sys.modules[name].__path__)
        return self._create_spec(name) if name in self._code else None

    def _create_spec(self, name: str) -> ModuleSpec:
        return ModuleSpec(name, self, is_package=name.partition(".")[2] in _SUBPACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        self._exec_code(marshal.loads(self._code.pop(module.__name__)), module)

    def _exec_code(self, code: "CodeType", module: "ModuleType") -> None:
        if module.__package__ == module.__name__:
            module.__path__ = [os.path.join(LOCATION, *module.__name__.split("."))]
        exec(code, module.__dict__)


class _NoOpLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        pass


def create_no_op_spec(name: str, origin: str, package_path: "Any" = None) -> ModuleSpec:
    """Return a spec with which ``importlib.reload`` runs no code."""
    spec = ModuleSpec(name, _NoOpLoader(), origin=origin)  # type: ignore[arg-type]
    spec.submodule_search_locations = package_path
    return spec


def read_entry(name: str) -> bytes:
    """Read ``name`` in LOCATION through the import system, before the launcher's own reader is available."""
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), *name.split("/"))
    data: bytes = _LOADER.get_data(path)
    return data


def import_object(reference: str) -> "Any":
    """Import ``module:name``. Every other module imports this one, so a top-level import here would be circular."""
    module, _, name = reference.partition(":")
    __import__(module)
    return getattr(sys.modules[module], name)


def read_pack() -> bytes:
    """Return the launcher's bytecode for this Python."""
    name = f"{PACKAGE}/{get_pack_name(MAGIC_NUMBER)}"
    try:
        pack = verify_checksum(memoryview(read_entry(name)))  # type: ignore[arg-type]  # Avoids a copy.
    except OSError:
        pack = import_object(f"{PACKAGE}.startup.launcher_compiler:load_launcher_pack")()
    if pack is None:
        import_object(f"{PACKAGE}.system.errors:exit_with_corruption_error")(LOCATION, name, "wrong checksum")
    return pack  # type: ignore[return-value]


def _initialize_launcher() -> None:
    sys.modules[PACKAGE].__path__[:] = [os.path.join(LOCATION, PACKAGE)]  # A relative path would break after a chdir.
    importer = LauncherImporter(read_pack())
    sys.meta_path.insert(0, importer)
    importer.preload_modules()
    if not _is_main_program():
        import_object(f"{PACKAGE}.launcher:attach_archive")(LOCATION)


def _is_main_program() -> bool:
    module = sys.modules.get("__main__")
    main_file = getattr(getattr(module, "__spec__", None), "origin", getattr(module, "__file__", None))
    return isinstance(main_file, str) and os.path.dirname(os.path.abspath(main_file)) == LOCATION


def main(main_file: str) -> None:
    """Run the archive whose ``__main__.py`` is ``main_file``. If a host imports or reloads that file, only attach."""
    location = os.path.dirname(os.path.abspath(main_file))
    caller = sys._getframe(1).f_back
    if caller and caller.f_code.co_filename.startswith(("<frozen importlib", "<frozen zipimport")):
        if sys.version_info < MIN_PYTHON_VERSION:
            import_object(f"{PACKAGE}.startup.interpreter:reject_unsupported_python")()
        import_object(f"{PACKAGE}.launcher:attach_archive")(location)
        return
    if sys.version_info < MIN_PYTHON_VERSION:
        import_object(f"{PACKAGE}.startup.interpreter:restart_from_old_python")(location)
    import_object(f"{PACKAGE}.startup.main_class:run_main_class")(location)


if __name__ == PACKAGE and sys.version_info >= MIN_PYTHON_VERSION:
    _initialize_launcher()
elif __name__ == PACKAGE and not _is_main_program():
    import_object(f"{PACKAGE}.startup.interpreter:reject_unsupported_python")()
