"""Runs the manifest's Main-Class, as ``java -jar`` does."""

import os
import sys

from .. import LOCATION, import_object
from ..archive import manifest
from ..archive.archive import Archive
from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import log_debug
from ..venv import layout
from .interpreter import get_base_python, get_interpreter_options, replace_process
from .python_path import restart_for_sitecustomize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def run_main_class(location: str) -> None:
    """Open the archive at ``location``, and pass it to its Main-Class, a ``module:function``."""
    restart_for_sitecustomize()
    if os.path.basename(LOCATION) == layout.STATE:
        # An environment's Python is running an archive. Restart, so that it does not inherit that environment.
        replace_process([get_base_python(), *get_interpreter_options(), location, *sys.argv[1:]])
    try:
        archive = open_archive(location)
        _load_main_class(archive)(archive)
    except WheeljarError as error:
        exit_with_error(error)


def _load_main_class(archive: Archive) -> "Callable[[Archive], None]":
    reference = archive.manifest.main_class
    try:
        function: Callable[[Archive], None] = import_object(reference)
    except (ImportError, AttributeError, ValueError):
        raise WheeljarError(
            f"the manifest of {archive.location} has the Main-Class {reference!r}, which is not a module:function in "
            "it. Correct the manifest, or build the archive again."
        ) from None
    return function


def open_archive(location: str) -> Archive:
    archive = Archive.open(location)
    version = archive.manifest.format_version
    if version not in manifest.ATTACHABLE_FORMATS:
        raise WheeljarError(
            f"{location} has Wheeljar-Format {version or 'missing'}, but this launcher reads "
            f"{manifest.FORMAT_VERSION}. Build the archive again."
        )
    log_debug(f"opened {location}")
    return archive
