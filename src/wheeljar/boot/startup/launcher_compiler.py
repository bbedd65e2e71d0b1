"""Compiles the launcher, once, for a Python that the archive has no bytecode for."""

import marshal
import os
import sys
import zlib

from .. import LOCATION, MAGIC_NUMBER, PACKAGE, add_checksum, get_pack_name, read_entry, verify_checksum
from ..system import cache, lru
from ..system.directory_writer import DirectoryWriter
from ..system.errors import WheeljarError
from ..system.syscalls import call_ignoring_oserror

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..archive.archive import Archive

#: The launcher's files to compile, one per line. The first line is a hash of their source.
MODULE_LIST_ENTRY = f"{PACKAGE}/modules.txt"
_MAX_CACHED_PACKS = 20


def get_module_name(file: str) -> str:
    return ".".join([PACKAGE, *file.removesuffix(".py").split("/")]).removesuffix(".__init__")


def get_code_filename(file: str) -> str:
    """Name the code like a frozen module, so that debuggers and coverage tools skip it."""
    return f"<frozen {get_module_name(file)}>"


def load_launcher_pack() -> bytes:
    fingerprint = read_entry(MODULE_LIST_ENTRY).decode().split()[0]
    name = f"{fingerprint}-{zlib.crc32(sys.version.encode()):08x}-{get_pack_name(MAGIC_NUMBER)}"
    try:
        root = cache.find_writable_root()
        pack_cache = DirectoryWriter(os.path.join(root, cache.LAUNCHERS_DIRECTORY))
    except WheeljarError:
        return _compile_running_launcher()
    pack = verify_checksum(pack_cache.read_file(name) or b"")
    if pack is None:
        pack = _compile_running_launcher()
        call_ignoring_oserror(pack_cache.replace_file, name, [add_checksum(pack)])
        for stale_name, _ in lru.list_by_last_use(pack_cache.root)[_MAX_CACHED_PACKS:]:
            call_ignoring_oserror(pack_cache.remove_file, stale_name)
    return pack


def _compile_running_launcher() -> bytes:
    from ..archive.archive import Archive  # From source, so only when the cache has no pack.

    with Archive.open(LOCATION) as archive:
        return marshal.dumps(compile_launcher(archive))


def compile_launcher(archive: "Archive") -> dict[str, bytes]:
    """Return the marshalled code of each module of the launcher in ``archive``."""
    _, *files = archive.read(MODULE_LIST_ENTRY).decode().split()
    sources = {file: archive.read(f"{PACKAGE}/{file}") for file in files}
    return {
        get_module_name(file): marshal.dumps(
            compile(source, get_code_filename(file), "exec", dont_inherit=True, optimize=2)
        )
        for file, source in sources.items()
    }
