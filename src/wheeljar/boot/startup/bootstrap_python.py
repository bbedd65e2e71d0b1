"""Unpacks a standalone archive's Python, completely: a virtual environment may run it without the launcher.

This runs on the bootstrap Python: a minimal one that the archive's shell script has extracted.
"""

import os
import sys

from .. import MAGIC_NUMBER, UNCHECKED_HASH
from ..archive.archive import Archive
from ..installation import pythons
from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import call_ignoring_oserror, list_directory, log_warning, original_os
from ..unpack import unpacker
from ..unpack.workers import UnpackWorkers
from ..venv import mtime_stamps
from ..venv.bundled_python import BundledPython
from ..venv.install_root import find_unsynced_markers
from ..venv.nested_wheel import FileEntry

#: Exit statuses for the shell script: the archive does not match the script, or this directory is unusable.
EXIT_CORRUPT_ARCHIVE, EXIT_UNUSABLE_DIRECTORY = 65, 75


def install_bundled_python(location: str, directory: str) -> None:
    # From 3.12, CPython cannot load an extension module from a path that has undecodable bytes.
    if sys.version_info >= (3, 12) and any("\udc80" <= character <= "\udcff" for character in directory):
        sys.exit(EXIT_UNUSABLE_DIRECTORY)
    try:
        archive = Archive.open(location)
        if archive.manifest.bundled_python != original_os.basename(directory):
            sys.exit(EXIT_CORRUPT_ARCHIVE)
        _unpack_python(BundledPython(archive, directory))
    except WheeljarError as error:
        exit_with_error(error)
    except OSError as error:
        log_warning(f"{original_os.dirname(directory)}: {error.strerror}")
        call_ignoring_oserror(pythons.evict_python, directory)
        sys.exit(EXIT_UNUSABLE_DIRECTORY)
    os._exit(0)


def _unpack_python(python: BundledPython) -> None:
    install_root, root = python.venv, original_os.dirname(python.root)
    # Readable by anyone who can reach it, since workers that drop root's privileges need it.
    install_root.files.make_directory("")
    unpacker.prepare_root(python, install_root)
    original_os.utime(python.root)  # Mark it as recently used, so that it is not evicted below.
    for directory in pythons.select_evictable(root):
        call_ignoring_oserror(pythons.evict_python, directory)
    pythons.remove_stale_temp_directories(root)
    if find_unsynced_markers(list_directory(install_root.state.root)):
        from ..unpack import repair

        repair.repair_after_reboot(install_root)
    unpacker.check_free_space(install_root)
    interpreter, *_ = startup_files = python.list_startup_files()
    call_ignoring_oserror(_link_interpreter, python, interpreter)
    workers = UnpackWorkers([python])
    if not install_root.is_unpacked():
        workers.start()
    try:
        unpacker.unpack_remaining(install_root)
    finally:
        workers.stop()
    for entry in startup_files:
        _repair_startup_file(python, entry)
    original_os.chmod(install_root.get_path(interpreter.path), 0o755)


def _link_interpreter(python: BundledPython, interpreter: FileEntry) -> None:
    """Hard-link the bootstrap interpreter. The script has just verified it, and a link is faster than a copy."""
    python.venv.files.make_directory(original_os.dirname(interpreter.path))
    mtime_ns = mtime_stamps.compute_stamped_mtime(interpreter)
    original_os.utime(sys.executable, ns=(mtime_ns, mtime_ns))
    original_os.chmod(sys.executable, 0o755)
    os.link(sys.executable, python.venv.get_path(interpreter.path))


def _repair_startup_file(python: BundledPython, entry: FileEntry) -> None:
    """Repair ``entry`` and write its .pyc. The launcher cannot, since Python reads both before running it."""
    writer = python.venv.files
    content = writer.read_file(entry.path) or b""
    if len(content) < entry.size and entry.read().startswith(content):  # Missing or truncated, but not edited.
        python.venv.write_entry(entry)
    if code := entry.read_bytecode():
        directory, name = original_os.dirname(entry.path), original_os.basename(entry.path).removesuffix(".py")
        writer.write_if_changed(
            f"{directory}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc", MAGIC_NUMBER + UNCHECKED_HASH + code
        )
