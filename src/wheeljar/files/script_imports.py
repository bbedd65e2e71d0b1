"""Finds the modules and packages next to a script that it imports, directly or indirectly."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from wheeljar.files.gitignore import to_utf8_name
from wheeljar.files.syntax import parse_module, resolve_imports, scan_imports
from wheeljar.files.walker import SourceWalker

#: Web frameworks look for these beside the script, which need not name them.
_CONVENTIONAL_DIRECTORIES = {"templates", "static"}


def add_script(walker: SourceWalker, script: Path) -> None:
    directory = walker.root
    walker.add_main_script(to_utf8_name(script.name))
    pending, referenced_names = [script], set(_CONVENTIONAL_DIRECTORIES)
    may_read_any = False  # Set if the script may find files by a glob or a computed name.
    while pending:
        nodes = _parse_nodes(source := pending.pop())
        if source.parent == directory and any(isinstance(node, ast.Name) and node.id == "__file__" for node in nodes):
            referenced_names.update(_iter_referenced_names(nodes))
            may_read_any = True
        # In ``from a import b``, ``b`` may be a module.
        modules = {".".join(filter(None, pair)) for pair in resolve_imports(nodes, source.relative_to(directory).parts)}
        for module in sorted(modules):
            if module_path := _find_module_path(module.split("."), directory):
                previous_count = len(walker.files)
                walker.add_path(to_utf8_name(module_path.relative_to(directory).as_posix()))
                pending += [path for path in list(walker.files.values())[previous_count:] if path.suffix == ".py"]
    walker.add_included_files()
    for base_name in sorted(os.listdir(directory)):
        if to_utf8_name(base_name) in referenced_names or (may_read_any and _is_possible_data(directory / base_name)):
            walker.report_unpacked_sibling(to_utf8_name(base_name))


def _is_possible_data(path: Path) -> bool:
    is_code = path.suffix in (".py", ".pyz") or path.name == "__pycache__" or os.path.isfile(path / "__init__.py")
    return not (is_code or path.name.startswith("."))


def _find_module_path(parts: list[str], directory: Path) -> Path | None:
    """Return the path in ``directory`` to pack for the module whose name has the components ``parts``.

    A package is packed whole. From a directory without ``__init__.py``, only the imported module is packed.
    """
    name, *rest = parts
    entry_names = os.listdir(directory)  # Imports are case-sensitive, even where the file system is not.
    if name in entry_names and (directory / name / "__init__.py").is_file():
        return directory / name
    if f"{name}.py" in entry_names:
        return directory / f"{name}.py"
    if rest and name in entry_names and (directory / name).is_dir():
        return _find_module_path(rest, directory / name)
    return None


def _parse_nodes(source: Path) -> list[ast.AST]:
    """Return the nodes of ``source``, or if it cannot be parsed here, a superset of its imports and ``__file__``."""
    data = source.read_bytes()
    if module := parse_module(data):
        return list(ast.walk(module))
    text = data.decode("utf-8-sig", "replace")
    return [*scan_imports(text), *map(ast.Name, re.findall(r"\b__file__\b", text))]


def _iter_referenced_names(nodes: list[ast.AST]) -> Iterator[str]:
    """Yield the first path component of each string literal in ``nodes``."""
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return (text.removeprefix("./").lstrip("/").partition("/")[0] for text in texts if isinstance(text, str))
