"""Selects the entry point (the manifest's Start-Class)."""

import re
import zipfile
from dataclasses import dataclass
from itertools import accumulate

from packaging.utils import canonicalize_name

from wheeljar.boot.archive import index
from wheeljar.boot.startup.entry_point import FILE, INTERPRETER, classify_entry_point
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import layout
from wheeljar.boot.venv.scripts import is_dotted_name
from wheeljar.pack.entry_point_checks import diagnose_file, diagnose_reference
from wheeljar.pack.merged_index import ArchivedWheel, find_directory, list_files, read_member
from wheeljar.pack.module_finder import find_module, find_start_module
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.model import Project, ProjectKind
lazy from wheeljar.pack.omitted_modules import find_include_pattern

_MAIN_GUARD = re.compile(rb"""^if\s*\(?\s*__name__\s*==\s*['"]__main__['"]""", re.MULTILINE)


@dataclass(frozen=True)
class EntryPointSpec:
    name: str
    #: The console script that it came from, if any. This becomes the program's name.
    script: str = ""


def select_start_class(project: Project, wheels: list[ArchivedWheel]) -> EntryPointSpec:
    """Select and validate the entry point of ``project``. ``wheels[0]`` is the application."""
    application = wheels[0]
    scripts = (
        _list_app_scripts(application)
        if application.layout is ApplicationLayout.APP_DIRECTORY
        else list_scripts(application)
    )
    # The input of ``repackage`` has no [tool.wheeljar].
    hint = "with --main" if zipfile.is_zipfile(project.path) else "with --main, or with main in [tool.wheeljar]"
    main = project.main or _find_project_script(project, wheels)
    if main is None:
        if len(scripts) != 1:
            count = f"{len(scripts)} scripts" if scripts else "no script"
            raise WheeljarError(
                f"{application.name} has {count} to start. Choose what to run {hint}. "
                + _format_candidates(scripts, wheels)
            )
        main = scripts[0]
    main = main.strip()
    path = main.removeprefix("./").replace("\\", "/")
    file = _find_app_file(application, path)
    functions = map_scripts_to_functions(wheels)
    kind, _ = classify_entry_point(main, "", functions, lambda _: file is not None)
    if kind == INTERPRETER or functions.get(main) == "":
        return EntryPointSpec(main)
    if kind == FILE and file:
        start, problem = EntryPointSpec(path), diagnose_file(application, path, file)
    else:
        start = EntryPointSpec(functions[main], script=main) if main in functions else EntryPointSpec(main)
        problem = diagnose_reference(start.name, project, wheels)
    if problem:
        pattern = _find_omitted_path(start.name, project, wheels)
        fix = f"To pack it, use `--include {pattern}`. Or choose" if pattern else "Choose"
        raise WheeljarError(
            f"the entry point {start.name!r} {problem}. {fix} another {hint}. {_format_candidates(scripts, wheels)}"
        )
    return start


def _find_omitted_path(reference: str, project: Project, wheels: list[ArchivedWheel]) -> str | None:
    """Return the outermost package or module of ``reference`` that the project has and the archive lacks."""
    if (
        project.layout is ApplicationLayout.APP_DIRECTORY
        and reference.endswith(".py")
        and (project.root / reference).is_file()
    ):
        return None if _find_app_file(wheels[0], reference) else reference
    module = reference.partition(":")[0]
    if not is_dotted_name(module):
        return None
    names = accumulate(module.split("."), "{}.{}".format)
    missing = (name for name in names if not find_module(name, wheels))
    return next(filter(None, (find_include_pattern(project, name) for name in missing)), None)


def _find_project_script(project: Project, wheels: list[ArchivedWheel]) -> str | None:
    """Return the script named after the application. With ``--package``, a dependency may provide it."""
    providers = wheels if project.kind is ProjectKind.REQUIREMENT else wheels[:1]
    scripts = (name for wheel in providers for name in list_scripts(wheel))
    return next((name for name in scripts if canonicalize_name(name) == wheels[0].name), None)


def list_scripts(wheel: ArchivedWheel) -> list[str]:
    return [*wheel.segment.commands, *list_files(wheel, index.SCRIPTS, [])]


def map_scripts_to_functions(wheels: list[ArchivedWheel]) -> dict[str, str]:
    """Map each installed script to the ``module:function`` that it calls, or to "" if it is a file in its wheel."""
    return {name: wheel.segment.commands.get(name, "") for wheel in reversed(wheels) for name in list_scripts(wheel)}


def _find_app_file(application: ArchivedWheel, path: str) -> bytes | None:
    if application.layout is not ApplicationLayout.APP_DIRECTORY:
        return None
    *directories, name = path.split("/")
    return list_files(application, index.DATA, [layout.APP, *directories]).get(name)


def _list_app_scripts(application: ArchivedWheel) -> list[str]:
    """Return the files and packages in a plain directory that could be the entry point."""
    files, directories = find_directory(application, index.DATA, [layout.APP])
    if "__main__.py" in files:
        return ["__main__.py"]
    sources = {name: file for name, file in files.items() if name.endswith(".py")}
    with_main_guard = [name for name, file in sources.items() if _MAIN_GUARD.search(read_member(application, file))]
    packages = [
        name for name in directories if "__main__.py" in list_files(application, index.DATA, [layout.APP, name])
    ]
    return with_main_guard + packages or (["main.py"] if "main.py" in sources else list(sources))


def _format_candidates(scripts: list[str], wheels: list[ArchivedWheel]) -> str:
    _, top_directories = find_directory(wheels[0], index.SITE, [])
    runnable = [name for name in top_directories if "__main__.py" in list_files(wheels[0], index.SITE, [name])]
    names = dict.fromkeys([*scripts, *runnable, *sorted(name for wheel in wheels[1:] for name in list_scripts(wheel))])
    return f"Candidates: {', '.join([*names, INTERPRETER, 'any module or module:function'])}."


def read_start_source(start: EntryPointSpec, wheels: list[ArchivedWheel]) -> tuple[str, bytes] | None:
    """Return the name and source of the start module, if it is one of the application's own Python files."""
    application = wheels[0]
    if file := _find_app_file(application, start.name):
        return start.name, read_member(application, file)
    reference = application.segment.commands.get(start.name, start.name)
    module = find_start_module(reference, wheels)
    if module and module.wheel is application and module.path.endswith(".py"):
        return reference.partition(":")[0], read_member(application, module.file)
    return None
