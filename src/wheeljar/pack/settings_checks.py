"""Checks that the archive can start with its ``args``, ``env`` and ``python-args``."""

import os
import re
import subprocess
from pathlib import PurePosixPath

from wheeljar.boot.archive import index
from wheeljar.boot.archive.manifest import APP_PLACEHOLDER, expand_app_placeholder
from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.startup.settings import find_missing_options
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import layout
from wheeljar.pack.merged_index import ArchivedWheel, find_directory
from wheeljar.progress import Progress
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.model import Project, ProjectKind
from wheeljar.project.options import BuildOptions
from wheeljar.targets.interpreters import PythonInterpreter

#: No option has this character, so it can stand for the application's directory.
_APP_SENTINEL = "\0"
_APP_RELATIVE_PATH = re.compile(rf"{_APP_SENTINEL}/([\w./-]+)")


def check_python_settings(options: BuildOptions, python: PythonInterpreter) -> None:
    """Start Python with the configured options and variables, since only Python knows which values are valid."""
    python_env = {name: value for name, value in options.env.items() if name.startswith("PYTHON")}
    if python_env and (ignores_env := {"-E", "-I"}.intersection(options.python_args)):
        raise WheeljarError(
            f"{min(ignores_env)} in python-args makes Python ignore {min(python_env)} in env. "
            "Remove one, or use an -X option."
        )
    if not (python.executable and (python_env or options.python_args)):
        return
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    result = subprocess.run(
        [python.executable, "-B", "-S", *find_missing_options(options.python_args, [], python.minor_version), "-c", ""],
        env=inherited | {name: value for name, value in python_env.items() if APP_PLACEHOLDER not in value},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    error_line = re.search(r"(?m)^(?:Fatal Python error|Invalid -W).*", result.stderr)
    if error_line or result.returncode:
        raise WheeljarError(
            f"Python {format_version(python.minor_version)} rejects a value in python-args or env: "
            f"{error_line[0] if error_line else result.stderr.strip()}. Correct that value."
        )


def warn_of_missing_paths(project: Project, application: ArchivedWheel, progress: Progress) -> None:
    """Warn of missing {app} paths that are Python files or were omitted. The program may create any other path."""
    texts = [
        expand_app_placeholder(text, _APP_SENTINEL) for text in (*project.options.args, *project.options.env.values())
    ]
    scheme, root = (index.DATA, [layout.APP]) if project.layout is ApplicationLayout.APP_DIRECTORY else (index.SITE, [])
    for path in dict.fromkeys(path for text in texts for path in _APP_RELATIVE_PATH.findall(text)):
        parts = PurePosixPath(path).parts
        if not parts or ".." in parts:
            continue
        is_packed = any(parts[-1] in names for names in find_directory(application, scheme, [*root, *parts[:-1]]))
        is_omitted = project.kind is ProjectKind.PACKAGE and (project.root / path).exists()
        if not is_packed and (is_omitted or path.endswith(".py")):
            progress.warn(
                f"{APP_PLACEHOLDER}/{path} is not in the archive. Correct that path in args or env, or pack the file "
                f"with --include. `wheeljar inspect --files` lists the files under {APP_PLACEHOLDER}."
            )
