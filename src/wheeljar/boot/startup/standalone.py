"""Continues a start that a standalone archive's shell script began."""

import os
import sys

from ..archive.archive import Archive, ZipArchive
from ..archive.manifest import join_words, split_words
from ..imports.importer import install_importer
from ..installation import pythons
from ..system.syscalls import IS_WINDOWS, original_os
from ..venv.bundled_python import BundledPython
from .interpreter import get_interpreter_options, replace_process

SHELL = "/bin/sh"
#: A shell drops variables with names like ``app.mode``, and sets a few of its own. The script uses this variable to
#: pass on the original values of both kinds: one per line, with NEWLINE_ESCAPE for a line break.
ORIGINAL_ENVIRON_VARIABLE = "WHEELJAR_GIVEN"
SHELL_VARIABLES = (
    *("PATH", "PWD", "OLDPWD", "SHLVL", "_", "IFS", "OPTIND", "PPID"),
    *("PS1", "PS2", "PS4", "SHELLOPTS", "BASHOPTS"),
)
NEWLINE_ESCAPE = "\x1f"
#: Passes the interpreter options from the host's Python, through the shell script, to the bundled Python.
OPTIONS_VARIABLE = "WHEELJAR_PYTHON_OPTIONS"


def ensure_bundled_python(archive: Archive) -> None:
    """If the file was started with the host's Python, restart it through its shell script."""
    _restore_environ()
    if not attach_bundled_python(archive) and not os.environ.get("WHEELJAR_MODE") and has_shell_stub(archive):
        if options := get_interpreter_options():
            os.environ[OPTIONS_VARIABLE] = join_words(options)
        replace_process([SHELL, archive.location, *sys.argv[1:]])
    if options := split_words(os.environ.pop(OPTIONS_VARIABLE, "")):
        replace_process([sys.executable, *options, *sys.argv])


def has_shell_stub(archive: Archive) -> bool:
    """Whether ``archive`` starts with a shell script. An unzipped directory does not, and runs as an ordinary one."""
    if not (isinstance(archive, ZipArchive) and archive.manifest.bundled_python) or IS_WINDOWS:
        return False
    shebang = f"#!{SHELL}\n".encode()
    return archive.central_directory.region.read_unchecked(0, len(shebang)) == shebang


def attach_bundled_python(archive: Archive) -> bool:
    """If this is the bundled Python, import the standard library from the archive and return True."""
    if original_os.basename(sys.base_prefix) != archive.manifest.bundled_python:
        return False
    python = BundledPython(archive, sys.base_prefix)
    install_importer(python)
    pythons.acquire_lease(python.root)
    if not python.venv.is_unpacked():  # A temp cleaner has deleted files since the shell script checked.
        from ..unpack import unpacker

        try:
            unpacker.prepare_root(python, python.venv)
            unpacker.unpack_remaining(python.venv)
        except OSError as error:
            raise python.create_write_error(error) from None
    return True


def _restore_environ() -> None:
    """Undo the shell's changes to the variables. The first line only signals that the script could read them."""
    _, has_original_values, lines = os.environ.pop(ORIGINAL_ENVIRON_VARIABLE, "").partition("\n")
    if has_original_values:
        for name in SHELL_VARIABLES:
            os.environ.pop(name, None)
    for line in lines.split("\n"):
        name, is_set, value = line.replace(NEWLINE_ESCAPE, "\n").partition("=")
        if name and is_set:
            os.environ[name] = value
