"""Prepares a project to run from its sources, with the wheels and the Start-Class that a build would choose."""

import dataclasses
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from packaging.utils import canonicalize_name

from wheeljar.boot.archive import index
from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.startup.entry_point import FILE, FUNCTION, INTERPRETER, SCRIPT, classify_entry_point
from wheeljar.boot.startup.isolation import find_commands_index
from wheeljar.boot.startup.settings import find_missing_options
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import layout
from wheeljar.cache.build_cache import BuildCache, WheelFile, open_build_cache
from wheeljar.compile.compiler import WheelCompiler
from wheeljar.files.report import FileReport
from wheeljar.files.selection import FileSelection
from wheeljar.pack import merged_index
from wheeljar.pack.entry_point import EntryPointSpec, map_scripts_to_functions, select_start_class
from wheeljar.pack.module_finder import MODULE_SUFFIXES
from wheeljar.pack.plan import BUILD_INFO_FILE, create_build_info
from wheeljar.pack.settings_checks import check_python_settings
from wheeljar.progress import Progress, SilentProgress
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.model import Project, ProjectKind
from wheeljar.resolve.project_name import resolve_project_name
from wheeljar.run.command import LaunchCommand
from wheeljar.run.editable import expand_source_directory, strip_source_files
from wheeljar.run.source_venv import SourceDirectory, SourceVenv, get_or_create_venv, write_if_changed
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.targets.platforms import BuildTarget
from wheeljar.wheels.collector import MAX_CONCURRENT_DOWNLOADS, WheelCollector, find_targets
from wheeljar.wheels.compatibility import WheelSet
from wheeljar.wheels.writer import build_synthetic_wheel


class _CodeOnlyCollector(WheelCollector):
    """Puts only code in a synthetic wheel, which is used only to select the Start-Class. Data files may be large."""

    def _synthesize_wheel(self, selection: FileSelection, taken_names: set[str]) -> WheelFile:
        project = self._project
        main = project.root / (project.main or "")
        code = {name: path for name, path in selection.files.items() if path.suffix in MODULE_SUFFIXES or path == main}
        return build_synthetic_wheel(project, code, taken_names, self._cache)


def create_project_command(project: Project, arguments: list[str], progress: Progress) -> LaunchCommand:
    target = _find_host_target(project)
    check_python_settings(project.options, target.python)
    with open_build_cache() as cache:
        project = resolve_project_name(project, target, cache, progress)
        with ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS) as pool:
            wheel_set, report = _collect_wheels(project, target, cache, pool, progress)
            start_class, scripts, python_scripts = _resolve_start_class(project, wheel_set.wheels, target.python, cache)
        report.warn_of_omissions(progress)
        progress.step("Installing")
        application, directory = wheel_set.wheels[0], None
        if project.kind is not ProjectKind.REQUIREMENT:
            application, directory = strip_source_files(application, project, cache)
        has_app_directory = project.layout is ApplicationLayout.APP_DIRECTORY
        sources = SourceDirectory(directory, is_first=has_app_directory) if directory else None
        venv = get_or_create_venv([application, *wheel_set.wheels[1:]], target.python, sources, cache)
    _write_build_info(project, application, venv)
    program = _build_program_argv(start_class, scripts, python_scripts, project, venv, target.python, application.name)
    app_directory = project.root if has_app_directory else directory or venv.site_packages
    expand = partial(expand_source_directory, directory=app_directory, root=project.root)
    environ = {name: expand(value) for name, value in project.options.env.items()} | dict(os.environ)
    if "PATH" in environ:
        entries = environ["PATH"].split(os.pathsep)
        entries.insert(find_commands_index(entries, environ), str(venv.root / layout.COMMANDS))
        environ["PATH"] = os.pathsep.join(entries)
    return LaunchCommand([*program, *map(expand, project.options.args), *arguments], environ)


def _collect_wheels(
    project: Project, target: BuildTarget, cache: BuildCache, pool: Executor, progress: Progress
) -> tuple[WheelSet, FileReport]:
    """Collect the wheels. Code with a private key fails a build, but running it leaks nothing, so only warn."""
    (wheel_set,), report = _CodeOnlyCollector(project, [target], cache, pool, progress).collect_wheels()
    try:
        report.check_private_keys()
    except WheeljarError as error:
        progress.warn(f"a build will fail: {error}")
        include = (*project.options.include, *report.code_with_keys.values())
        project = dataclasses.replace(project, options=dataclasses.replace(project.options, include=include))
        (wheel_set,), report = _CodeOnlyCollector(project, [target], cache, pool, progress).collect_wheels()
    return wheel_set, report


def _find_host_target(project: Project) -> BuildTarget:
    """Return the first target of ``project`` whose Python is installed, ignoring its ``platform`` option."""
    host_project = dataclasses.replace(project, options=dataclasses.replace(project.options, platform=()))
    targets = find_targets(host_project, SilentProgress())
    for target in targets:
        if target.python.executable:
            return target
    version = format_version(targets[0].python.minor_version)
    raise WheeljarError(
        f"found no Python {version} to run {project.name} with. "
        f"Install one, for instance with `uv python install {version}`, or choose another with --python."
    )


def _resolve_start_class(
    project: Project, wheels: list[WheelFile], python: PythonInterpreter, cache: BuildCache
) -> tuple[EntryPointSpec, dict[str, str], set[str]]:
    """Return the Start-Class, each script's ``module:function`` (or ""), and the names of the Python scripts."""
    no_compiler = PythonInterpreter(python.version, python.is_free_threaded)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiler = WheelCompiler(cache, pool, pool, Progress())
        futures = [compiler.submit_wheel(wheel, no_compiler) for wheel in wheels]
        application, *dependencies = (future.result() for future in futures)
    archived_wheels = [merged_index.ArchivedWheel(application, merged_index.CLASSES, python, layout=project.layout)]
    archived_wheels += [merged_index.ArchivedWheel(dependency, merged_index.LIB, python) for dependency in dependencies]
    scripts = map_scripts_to_functions(archived_wheels)
    files = {
        name: file
        for wheel in reversed(archived_wheels)
        for name, file in merged_index.list_files(wheel, index.SCRIPTS, []).items()
    }
    python_scripts = {
        name
        for name, function in scripts.items()
        if function or _is_python_script(index.decode_file_record(files[name]))
    }
    return select_start_class(project, archived_wheels), scripts, python_scripts


def _is_python_script(script: index.FileRecord) -> bool:
    return not isinstance(script, bytes) and bool(script[1] & index.SCRIPT)


def _write_build_info(project: Project, application: WheelFile, venv: SourceVenv) -> None:
    text = create_build_info(project, application)
    for directory in venv.site_packages.glob("*.dist-info"):
        if canonicalize_name(directory.stem.rpartition("-")[0]) == application.name:
            write_if_changed(directory / BUILD_INFO_FILE, text)


def _build_program_argv(
    start_class: EntryPointSpec,
    scripts: dict[str, str],
    python_scripts: set[str],
    project: Project,
    venv: SourceVenv,
    python: PythonInterpreter,
    title: str,
) -> list[str]:
    options = find_missing_options(project.options.python_args, [], python.minor_version)
    interpreter = [str(venv.python), *options]
    kind, name = classify_entry_point(
        start_class.name,
        start_class.script or title,
        scripts,
        lambda path: project.layout is ApplicationLayout.APP_DIRECTORY and (project.root / path).is_file(),
    )
    if kind == INTERPRETER:
        return interpreter
    if kind == SCRIPT:
        return [*(interpreter if options and name in python_scripts else []), str(venv.find_script(name))]
    if kind == FUNCTION:
        return [*interpreter, str(venv.write_function_script(name, title))]
    if kind == FILE:
        return [*interpreter, str(project.root / name)]
    # An archive does not import from the working directory.
    return [*interpreter, *(["-P"] if python.minor_version >= (3, 11) else []), "-m", start_class.name]
