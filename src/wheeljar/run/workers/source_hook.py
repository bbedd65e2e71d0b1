"""Copied into the environment that ``wheeljar run`` makes, where a .pth file calls it."""

import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def add_source_directory(directory: str, is_first: bool) -> None:
    """Add ``directory`` to ``sys.path``, and stop Python from writing bytecode into it."""
    if directory not in sys.path:
        sys.path.insert(0 if is_first else len(sys.path), directory)
    installed_prefixes = (os.path.join(sys.prefix, ""), os.path.join(os.path.dirname(os.__file__), ""))
    original_set_data = SourceFileLoader.set_data

    def set_data(self: SourceFileLoader, path: str, data: "Any", **options: "Any") -> None:
        if path.startswith(installed_prefixes):
            original_set_data(self, path, data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign]
