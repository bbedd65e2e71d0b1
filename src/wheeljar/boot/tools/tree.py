"""Starts an extracted environment, which is the directory that ``extract`` writes.

The program starts as ``python DIR``, and its child processes as ``DIR/bin/python``.

It is a virtual environment whose pyvenv.cfg has no ``home``. Python finds site-packages from its ``argv[0]``, and
the standard library by resolving that path's symlinks. So a child's ``argv[0]`` is a symlink in DIR to
``/proc/self/exe``, which always resolves to the running interpreter.
"""

import os
import sys

from .. import PACKAGE
from ..archive.archive import Archive
from ..archive.targets import Host, read_targets
from ..imports.importer import ArchiveImporter
from ..startup import isolation
from ..startup.entry_point import EntryPoint, apply_settings, get_app_directory
from ..startup.interpreter import get_base_python, select_target
from ..startup.python_path import restart_for_sitecustomize
from ..system.errors import WheeljarError, exit_with_error
from ..system.syscalls import IS_WINDOWS, path_exists
from ..venv import layout, scripts
from ..venv.install_root import Environment
from ..venv.nested_wheel import NestedWheel, read_target_wheels
from ..venv.scripts import render_shell_header

SELF_EXE_LINK = f"{layout.STATE}/python"
#: The rest of the launcher is loaded from its stored bytecode.
SOURCE_LOADED_ENTRIES = [f"{PACKAGE}/{name}.py" for name in ("__init__", "tools/__init__", "tools/tree")]

#: ``DIR/__main__.py``. It must be valid syntax on every Python version. If it is run by the Python of another
#: archive's environment, that archive's launcher is already imported, so it restarts with the base Python.
MAIN_TEMPLATE = f"""\
import os
import sys


def restart(python):
    environ = dict(getattr(os, "environb", os.environ))
    if os.access("/proc/self/environ", os.R_OK):  # A sitecustomize may have changed os.environ.
        with open("/proc/self/environ", "rb") as file:
            environ = dict(entry.split(b"=", 1) for entry in file.read().split(b"\\0") if entry.find(b"=") > 0)
    if python == bundled:
        environ.pop(b"PYTHONHOME", None)
    os.execve(python, [python] + getattr(sys, "orig_argv", [python] + sys.argv)[1:], environ)


sys.dont_write_bytecode = True
root = os.path.dirname(os.path.abspath(__file__))
bundled = os.path.join(os.path.realpath(root), "{layout.BUNDLED_PYTHON}", "bin", {{name!r}})
if os.path.isfile(bundled) and os.path.realpath(getattr(sys, "_base_executable", sys.executable)) != bundled:
    restart(bundled)
if sys.version_info[:2] != {{minor}}:
    message = "wheeljar: %s needs Python %d.%d, but this is Python %s. Run it with that one, or extract it again."
    sys.exit(message % ((root,) + {{minor}} + (sys.version.split()[0],)))
base = os.path.realpath(sys._base_executable) if "{PACKAGE}" in sys.modules else sys.executable
if base != sys.executable:
    restart(base)
__import__("{PACKAGE}.tools.tree").tools.tree.run(root)
"""

#: Runs in each child Python. Without a shell, as in a distroless image, sys.executable must remain the symlink.
PTH_SOURCE = (
    "import os, sys; sys.dont_write_bytecode = True; "
    f"sys.executable, sys._base_executable = (os.path.join(sys.prefix, {layout.PYTHON!r}) "
    "if os.path.exists('/bin/sh') else sys.executable, os.path.realpath('/proc/self/exe')) "
    f"if sys.executable.endswith({SELF_EXE_LINK!r}) else (sys.executable, sys._base_executable)\n"
)

_PYTHON_SCRIPT_TEMPLATE = """\
#!/bin/sh
# Starts a {name} with this environment's packages: the bundled one, an ancestor process's, or the first on PATH.
self=$0
[ -h "$self" ] && self=$(command -p readlink -f -- "$self")

find_python() {{
    bundled=${{self%/*}}/../{bundled_directory}/bin/{name}
    [ -x "$bundled" ] && CDPATH= cd -P -- "${{bundled%/*}}" && echo "$PWD/{name}" && return
    [ -x "${variable}" ] && echo "${variable}" && return
    process=$PPID
    while [ "$process" -gt 0 ]; do
        program=$(command -p readlink "/proc/$process/exe")
        case ${{program##*/}} in
            {name}) [ -x "$program" ] && echo "$program" && return ;;
            python*) check_python "$program" && return ;;
        esac
        read -r status <"/proc/$process/stat" || break
        status=${{status##*) ? }}
        process=${{status%% *}}
    done
    set -f
    IFS=:
    for name in {name} python3 python; do
        for directory in $PATH /usr/local/bin /usr/bin /bin; do
            [ ! -d "$directory/../{state}" ] && check_python "$directory/$name" && return
        done
    done
    return 1
}}

check_python() {{
    [ -x "$1" ] && "$1" -I -S -c 'import sys
if "python%d.%d" % sys.version_info[:2] + "t" * ("free-threading" in sys.version) != "{name}": sys.exit(1)
print(sys.executable)'
}}

python=$(find_python 2>&-) || {{
    echo "wheeljar: $self found no {name}. Install it, or put it on PATH." >&2
    exit 1
}}
# Not every sh can set a program's argv[0].
exec "$python" -I -S -c 'import os, sys
root = os.path.dirname(os.path.dirname(os.path.realpath(sys.argv[1])))
os.execv(sys.executable, [root + "/{self_exe_link}"] + sys.argv[2:])' "$self" "$@"
"""

#: A generic script for any function that WHEELJAR_MAIN names. DIR is read-only, so we cannot write a new script.
GENERIC_SCRIPT_PATH = os.path.join(layout.STATE, "main", "any")
_FUNCTION_VARIABLE = "WHEELJAR_FUNCTION"
GENERIC_SCRIPT_SOURCE = f'import os\nexec(os.environ["{_FUNCTION_VARIABLE}"])\n'.encode()


def _get_python_variable(python_name: str) -> str:
    return "WHEELJAR_" + python_name.upper().replace(".", "_")


def render_python_script(python_name: str) -> bytes:
    variable = _get_python_variable(python_name)
    return _PYTHON_SCRIPT_TEMPLATE.format(
        name=python_name,
        variable=variable,
        state=layout.STATE,
        bundled_directory=layout.BUNDLED_PYTHON,
        self_exe_link=SELF_EXE_LINK,
    ).encode()


def render_script_header(scripts_directory: str) -> bytes:
    """Return a script header that runs the ``python`` in ``scripts_directory``, a path relative to the script."""
    if IS_WINDOWS:
        return b"#!<launcher_dir>\\python.exe\n"
    resolve_symlink = 's=$0; [ -h "$s" ] && s=$(command -p readlink -f -- "$s")'
    return render_shell_header(f'{resolve_symlink}; exec "${{s%/*}}/{scripts_directory}/python" "$0" "$@"'.encode())


class _ExtractedEnvironment(Environment):
    """An environment that is already fully unpacked, and is never written to."""

    def ensure_entry_script(self, reference: str, name: str) -> str:
        if not path_exists(path := super().ensure_entry_script(reference, name)):
            os.environ[_FUNCTION_VARIABLE] = scripts.render_entry_point(reference).decode()
            return self.venv.get_path(GENERIC_SCRIPT_PATH)
        return path


def run(root: str) -> None:
    """Run the extracted environment at ``root``, as ``python DIR`` does."""
    restart_for_sitecustomize()
    try:
        if os.environ.get("WHEELJAR_MODE"):
            raise WheeljarError(f"{root} is an installed tree, which has no tools. Unset WHEELJAR_MODE.")
        if os.environ.get("WHEELJAR_PATH"):
            raise WheeljarError(f"{root} is an installed tree, which does not support WHEELJAR_PATH. Use PYTHONPATH.")
        archive = Archive.open(root)
        targets = read_targets(archive.manifest, root)
        target = select_target(targets)
        if target is None:
            raise WheeljarError(f"{root} needs {targets[0]}, but this is {Host()}. Run it there, or extract it again.")
        finish_settings = apply_settings(archive.manifest)
        entry_point = EntryPoint(archive.manifest, os.path.realpath(root))
        # ``root`` has the installed files, but not the wheels themselves.
        wheels = [
            NestedWheel(wheel.row, None, wheel.archive_index, is_extracted=True)
            for wheel in read_target_wheels(archive, target)
        ]
        host_path = isolation.isolate_sys_path(root)
        environment = _ExtractedEnvironment(wheels, os.path.realpath(root), "", get_base_python(), is_writable=False)
        finish_settings(get_app_directory(environment))
        isolation.activate_environment(environment)
        if sys.platform == "linux":
            _export_python_path(environment)
        isolation.add_site_packages(environment, archive.manifest.excluded_packages, host_path)
        entry_point.start(ArchiveImporter(environment))
    except WheeljarError as error:
        exit_with_error(error)


def _export_python_path(environment: _ExtractedEnvironment) -> None:
    """Ensure that ``bin/python`` can find this interpreter, through PATH or an environment variable.

    The script also searches its parent processes, but that fails when a program replaces itself with ``exec``.
    """
    candidates = (os.path.join(directory, layout.PYTHON_NAME) for directory in os.get_exec_path())
    is_bundled = environment.base_python.startswith(environment.venv.get_path(layout.BUNDLED_PYTHON) + os.sep)
    if not is_bundled and os.path.realpath(next(filter(os.path.exists, candidates), "")) != environment.base_python:
        os.environ[_get_python_variable(layout.PYTHON_NAME)] = environment.base_python
    if not os.path.exists("/bin/sh"):
        sys.executable = environment.venv.get_path(SELF_EXE_LINK)
