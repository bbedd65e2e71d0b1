"""The files that make a directory a virtual environment, so that a child Python sees the same packages."""

import os
import sys

from .. import MAGIC_NUMBER, PACKAGE, LauncherImporter, add_checksum, get_pack_name, read_pack
from ..archive import index
from ..archive.targets import IS_FREE_THREADED, format_version
from ..system.directory_writer import DirectoryWriter
from ..system.syscalls import IS_WINDOWS, list_directory, original_os, path_exists, read_file
from ..venv import layout, scripts
from ..venv.file_tree import DirectoryNode
from ..venv.install_root import Environment


def write_venv_files(environment: Environment) -> None:
    """Write the venv files of ``environment`` that are missing or out of date."""
    writer = environment.venv.files
    _write_launcher_copy(writer)
    if len(environment.get_import_paths()) > 1:
        writer.write_if_changed(layout.PATHS_PTH, render_paths_pth(f"../{layout.APP}"))
    if not IS_WINDOWS:
        _write_commands(writer, environment.file_tree.scripts)
    _write_interpreter(writer, environment.base_python)


def render_paths_pth(relative_path: str) -> bytes:
    return (original_os.normpath(layout.SITE_TO_ROOT + relative_path) + "\n").encode()


def _write_launcher_copy(writer: DirectoryWriter) -> None:
    """Write a copy of the launcher, and the .pth file that imports it."""
    package = original_os.join(layout.STATE, PACKAGE)
    writer.write_if_changed(original_os.join(package, get_pack_name(MAGIC_NUMBER)), add_checksum(read_pack()))
    writer.write_if_changed(
        original_os.join(package, "__init__.pyc"), MAGIC_NUMBER + bytes(12) + LauncherImporter.package_code
    )
    directory = ascii(writer.prefix + layout.STATE)
    line = f"import sys; sys.path.insert(0, {directory}); import {PACKAGE}; sys.path.remove({directory}); "
    writer.write_if_changed(layout.ATTACH_PTH, f"{line}{PACKAGE}.venv.app_path.redirect_sys_path()\n".encode())


def _write_commands(writer: DirectoryWriter, scripts_node: DirectoryNode) -> None:
    """Write the wrappers that go on PATH, since a script that is started by name expects an activated environment."""
    directory = writer.prefix + layout.SCRIPTS
    names = scripts_node.files.keys() - set(layout.PYTHON_ALIASES)
    has_shell = original_os.access("/bin/sh", os.X_OK)
    for name in set(list_directory(writer.prefix + layout.COMMANDS)) - names:
        writer.remove_file(f"{layout.COMMANDS}/{name}")
    for name in names:
        if has_shell:
            is_python = bool(scripts_node.get_file(name).flags & index.SCRIPT)
            command = scripts.render_activation_wrapper(directory, name, is_python=is_python)
            writer.write_if_changed(f"{layout.COMMANDS}/{name}", command, executable=True)
        else:
            writer.create_symlink(f"{layout.COMMANDS}/{name}", f"{directory}/{name}")


def _write_interpreter(writer: DirectoryWriter, python: str) -> None:
    if IS_WINDOWS:
        writer.write_if_changed(layout.PYTHON, read_windows_redirector(python))
    else:
        for alias in layout.PYTHON_ALIASES:
            writer.create_symlink(f"{layout.SCRIPTS}/{alias}", python if alias == "python" else "python")
        if sys.platlibdir != "lib":
            writer.create_symlink(sys.platlibdir, "lib")
    settings = {
        "home": original_os.dirname(python),
        "include-system-site-packages": "false",
        "version": format_version(sys.version_info[:3]),
        "executable": python,
    }
    text = "".join(f"{name} = {value}\n" for name, value in settings.items())
    writer.write_if_changed(layout.PYVENV_CFG, text.encode("utf-8", "surrogateescape"))


def read_windows_redirector(python: str) -> bytes:
    """Read the executable that ``venv`` copies, which starts the base interpreter ``python``."""
    templates_directory = original_os.join(original_os.dirname(os.__file__), "venv", "scripts", "nt")
    candidates = [
        original_os.join(templates_directory, "venvlaunchert.exe" if IS_FREE_THREADED else "venvlauncher.exe"),
        original_os.join(templates_directory, "python.exe"),
        original_os.join(original_os.dirname(python), "venvlauncher.exe"),
    ]
    return read_file(next(filter(path_exists, candidates), python))
