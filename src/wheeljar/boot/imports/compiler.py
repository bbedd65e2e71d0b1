"""Compiles and caches source that the archive has no bytecode for: a script, or a module for this Python or ``-O``."""

import marshal
import os
import sys
import zlib
from _warnings import filters as initial_filters

from .. import add_checksum, verify_checksum
from ..system.syscalls import call_ignoring_oserror, log_debug, original_os
from ..venv import layout
from ..venv.install_root import Environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

_IGNORE_WARNINGS_FILTER = ("ignore", None, (SyntaxWarning, DeprecationWarning), None, 0)


def compile_cached(environment: Environment, source: bytes, path: str) -> "CodeType":
    """Compile ``source``, with one cache file for each ``path``, so that redeploys do not accumulate files."""
    writer, header = environment.venv.files, os.fsencode(path) + b"\0%x %x\0" % (len(source), zlib.crc32(source))
    cache_path = original_os.join(layout.COMPILED_BYTECODE, f"{zlib.crc32(os.fsencode(path)):08x}.{sys.flags.optimize}")
    if (data := verify_checksum(writer.read_file(cache_path) or b"")) and data.startswith(header):
        code: CodeType = marshal.loads(data[len(header) :])
        return code
    code = _compile_without_warnings(source, path)
    if environment.is_writable:
        log_debug(f"writing the bytecode of {path}")
        call_ignoring_oserror(writer.replace_file, cache_path, [add_checksum(header + marshal.dumps(code))])
    return code


def _compile_without_warnings(source: bytes, path: str) -> "CodeType":
    """Suppress warnings, as an installer and a build do. Under ``-W error`` one would be fatal."""
    filters: list[object] = getattr(sys.modules.get("warnings"), "filters", initial_filters)
    filters.insert(0, _IGNORE_WARNINGS_FILTER)
    try:
        return compile(source, path, "exec", dont_inherit=True)
    finally:
        if _IGNORE_WARNINGS_FILTER in filters:
            filters.remove(_IGNORE_WARNINGS_FILTER)
