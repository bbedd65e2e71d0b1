"""Finds imports in the start module that nothing in the archive provides."""

import ast
import re
import zipfile
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import WheelFile
from wheeljar.files.syntax import parse_module, resolve_imports
from wheeljar.pack.entry_point import EntryPointSpec, read_start_source
from wheeljar.pack.merged_index import ArchivedWheel
from wheeljar.pack.module_finder import MODULE_SUFFIXES, find_module
from wheeljar.progress import Progress
from wheeljar.project.model import Project
from wheeljar.project.options import BuildOptions
from wheeljar.wheels.compatibility import WheelSet
lazy from wheeljar.pack.omitted_modules import find_include_pattern

#: After a statement that uses one of these, an import may find a module anywhere, or be deferred.
_IMPORT_MACHINERY = {"path", "meta_path", "path_hooks", "modules", "addsitedir", "set_lazy_imports"}
_MIN_LAZY_IMPORTS_VERSION = (3, 15)
#: Requirements files with these names are suggested last.
_DEVELOPMENT_FILE_NAME = re.compile("dev|test|doc|lint", re.IGNORECASE)


def check_imports(
    project: Project, start: EntryPointSpec, targets: Iterable[tuple[WheelSet, list[ArchivedWheel]]], progress: Progress
) -> None:
    """Warn about missing imports, which a host or an import hook may still supply.

    If the project has a requirements file that the build did not read, fail instead.
    """
    by_module: dict[str, dict[str, None]] = {}  # A script may start a different module on each target.
    for wheel_set, wheels in targets:
        if start_source := read_start_source(start, wheels):
            module, source = start_source
            has_lazy_imports = wheel_set.target.python.minor_version >= _MIN_LAZY_IMPORTS_VERSION
            if has_lazy_imports and _are_all_imports_lazy(project.options):
                continue
            names = _find_unconditional_imports(source, has_lazy_imports=has_lazy_imports)
            for name in _find_missing_modules(names, wheel_set, wheels, project):
                by_module.setdefault(module, {})[name] = None
    if not by_module:
        return
    missing = dict.fromkeys(name for names in by_module.values() for name in names)
    imports = " and ".join(f"{module} imports {', '.join(names)}" for module, names in by_module.items())
    problem = f"{imports}, which no packed wheel has"
    warning = f"{problem}, so the archive may not start."
    if patterns := [pattern for name in missing if (pattern := find_include_pattern(project, name))]:
        progress.warn(f"{warning} To pack your own, use `--include {patterns[0]}`.")
        if len(patterns) == len(missing):
            return
    unused_files = project.inputs.find_unused_requirements_files()
    if unused := [file.relative_to(project.root).as_posix() for file in unused_files]:
        usable = [name for name in unused if name.lower().endswith((".txt", ".in"))]
        usable.sort(key=lambda name: bool(_DEVELOPMENT_FILE_NAME.search(name)))
        fix = f"Give the one to use with -r, as in `-r {usable[0]}`." if usable else _suggest_conversion(unused[0])
        fix += f" If a host supplies it, add `--exclude {next(iter(missing))}`."
        raise WheeljarError(f"{problem}, and the build did not read {', '.join(unused)}. {fix}")
    progress.warn(f"{warning} Add what is missing to the requirements of {project.name}.")


def _suggest_conversion(name: str) -> str:
    if name.lower() == "pipfile":
        return "Run `pipenv lock`, since a Pipfile.lock is read."
    return "List its Python packages in a requirements.txt, and give that with -r."


def _are_all_imports_lazy(options: BuildOptions) -> bool:
    is_set_by_option = any(argument.endswith("lazy_imports=all") for argument in options.python_args)
    return is_set_by_option or options.env.get("PYTHON_LAZY_IMPORTS") == "all"


def _get_lazy_modules(statement: ast.stmt) -> set[str]:
    """Return the strings in a statement that sets or extends ``__lazy_modules__``."""
    nodes = list(ast.walk(statement))
    if not any(isinstance(node, ast.Name) and node.id == "__lazy_modules__" for node in nodes):
        return set()
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _find_unconditional_imports(source: bytes, *, has_lazy_imports: bool) -> Iterator[str]:
    """Yield the top-level names of the modules that running ``source`` always loads. Lazy imports do not count."""
    if not (module := parse_module(source)):
        return
    lazy_modules: set[str] = set()
    for statement in module.body:
        if has_lazy_imports and b"__lazy_modules__" in source:
            lazy_modules |= _get_lazy_modules(statement)
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            if not statement.is_lazy and not getattr(statement, "level", 0):
                names = (name for name, _ in resolve_imports([statement]))
                yield from (name.partition(".")[0] for name in names if name not in lazy_modules)
        elif not isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)) and any(
            isinstance(node, ast.Attribute)
            and node.attr in _IMPORT_MACHINERY
            and getattr(node.value, "id", "") in ("sys", "site")
            for node in ast.walk(statement)
        ):
            return


def _find_missing_modules(
    names: Iterable[str], wheel_set: WheelSet, wheels: list[ArchivedWheel], project: Project
) -> list[str]:
    stdlib_modules = wheel_set.target.python.standard_modules
    missing = [
        name
        for name in dict.fromkeys(names)
        if name not in (*stdlib_modules, "__main__")
        and canonicalize_name(name) not in map(canonicalize_name, project.options.exclude)
        and not find_module(name, wheels)
    ]
    # A slower, more lenient search: a namespace package, a directory that a .pth file adds, or a script's sibling.
    for get_wheels in (lambda: wheel_set.wheels, wheel_set.fetch_excluded):
        if not missing:
            break
        for wheel in get_wheels():
            provided = _list_module_names(wheel, is_application=wheel is wheel_set.wheels[0]) if wheel else set(missing)
            missing = [name for name in missing if name not in provided]
    return missing


def _list_module_names(wheel: WheelFile, *, is_application: bool) -> set[str]:
    """Return the top-level module names in ``wheel``, or those at any depth if it may extend ``sys.path``."""
    with zipfile.ZipFile(wheel.path) as archive:
        paths = archive.namelist()
    is_deep = is_application or any(path.endswith(".pth") for path in paths)
    names = set()
    for path in (path for path in paths if path.endswith(MODULE_SUFFIXES)):
        parts = [part.partition(".")[0] for part in path.split("/")]
        names.update(parts if is_deep else [parts[2 if ".data/" in path and len(parts) > 2 else 0]])
    return names
