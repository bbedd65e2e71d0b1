"""Finds the file that Python would import for a module's name, among an archive's wheels."""

import re
from itertools import chain
from typing import NamedTuple

from wheeljar.boot.archive import index
from wheeljar.boot.venv import layout
from wheeljar.pack.merged_index import ArchivedWheel, list_files, list_pth_directories
from wheeljar.project.kinds import ApplicationLayout

MODULE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")


class ArchivedModule(NamedTuple):
    wheel: ArchivedWheel
    path: str
    file: bytes
    is_package: bool


def find_start_module(reference: str, wheels: list[ArchivedWheel]) -> ArchivedModule | None:
    module, has_function, _ = reference.partition(":")
    main_module = None if has_function else find_module(f"{module}.__main__", wheels)
    return main_module or find_module(module, wheels)


def find_module(module: str, wheels: list[ArchivedWheel]) -> ArchivedModule | None:
    roots = [(wheel, index.DATA, [layout.APP]) for wheel in wheels if wheel.layout is ApplicationLayout.APP_DIRECTORY]
    roots += [(wheel, index.SITE, []) for wheel in wheels]
    pth_roots = ((wheel, index.SITE, directory) for wheel in wheels for directory in list_pth_directories(wheel))
    return next(filter(None, (find_module_in_wheel(*root, module) for root in chain(roots, pth_roots))), None)


def find_module_in_wheel(wheel: ArchivedWheel, scheme: str, root: list[str], module: str) -> ArchivedModule | None:
    *packages, name = module.split(".")
    if packages and (parent := find_module_in_wheel(wheel, scheme, root, ".".join(packages))) and not parent.is_package:
        return None  # A module hides a directory of the same name that has no __init__.py.
    compatible_suffix = r"(\.abi3|\.(cpython-|cp){}{}t?-[^.]+)?\.(so|pyd)".format(*wheel.python.minor_version)
    for directory, stem in (([*packages, name], "__init__"), (packages, name)):
        files = list_files(wheel, scheme, root + directory)
        # Python prefers a native module to a source file, if its tag matches. Only a native module has a tag.
        native = [file for file in files if file.startswith(f"{stem}.") and file.endswith((".so", ".pyd"))]
        compatible = [file for file in native if re.fullmatch(compatible_suffix, file.removeprefix(stem))]
        for file in (*compatible, f"{stem}.py", f"{stem}.pyc", *native):
            if file in files:
                return ArchivedModule(wheel, "/".join([*directory, file]), files[file], is_package=stem == "__init__")
    return None
