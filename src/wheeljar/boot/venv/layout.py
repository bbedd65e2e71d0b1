"""The paths in a virtual environment, relative to its root."""

import sys

from ..archive import index
from ..archive.targets import IS_FREE_THREADED
from ..system.syscalls import IS_WINDOWS, SEP, original_os

PYTHON_NAME = f"python{sys.version_info[0]}.{sys.version_info[1]}{'t' if IS_FREE_THREADED else ''}"

SITE = original_os.join("Lib", "site-packages") if IS_WINDOWS else f"lib/{PYTHON_NAME}/site-packages"
SCRIPTS = "Scripts" if IS_WINDOWS else "bin"
PYTHON = original_os.join(SCRIPTS, "python.exe" if IS_WINDOWS else "python")
PYTHON_ALIASES = ("python", "python3", PYTHON_NAME)
PYVENV_CFG = "pyvenv.cfg"
SITE_TO_ROOT = "../" * len(SITE.split(SEP))
#: The launcher's .pth files. "!" sorts first, so the archive is attached before any wheel's own runs.
ATTACH_PTH = original_os.join(SITE, "!wheeljar.pth")
PATHS_PTH = original_os.join(SITE, "!wheeljar-paths.pth")
OVERRIDES_PTH = original_os.join(SITE, "!wheeljar-overrides.pth")
HOST_PACKAGES_PTH = original_os.join(SITE, "~wheeljar-supplied.pth")
#: The application's directory. It is beside the virtual environment in an installation, and inside an extracted
#: environment. A sibling root has a number after this name.
APP = "app"
#: In an extracted environment, a standalone archive's Python.
BUNDLED_PYTHON = "python"
#: An installation's virtual environment. A sibling root has a number after this name.
ENVIRONMENT = "env"
#: The launcher's state directory.
STATE = ".wheeljar"
#: What the launcher has compiled for this interpreter, and what it has put on the path for WHEELJAR_PATH and --exclude.
COMPILATION_CACHE, COMPILED_BYTECODE, OVERRIDES, HOST_PACKAGES = (
    original_os.join(STATE, name) for name in ("kept", "bytecode", "overrides", "supplied")
)
#: An uncompressed copy of the bytecode that imports have read.
BYTECODE_CACHE = original_os.join(STATE, "inflated")
#: For each layer of an extracted environment, the files that it installed. See ``tools.staging``.
FILE_LISTS = original_os.join(STATE, "files")
#: Goes on PATH. It has the wheels' scripts but no ``python``, so it shadows no interpreter.
COMMANDS = SCRIPTS if IS_WINDOWS else f"{STATE}/commands"


def get_root_kind(name: str) -> str:
    """Return APP or ENVIRONMENT for the name of an install root, such as ``env2``."""
    return name.rstrip("0123456789")


def get_state_directory(name: str) -> str:
    """Return the directory, relative to the installation, of the launcher's files for the install root ``name``."""
    if get_root_kind(name) == ENVIRONMENT:
        return original_os.join(name, STATE)
    return STATE if name in (APP, "") else original_os.join(STATE, name)


def get_versioned_directories(python_name: str) -> tuple[str, str]:
    """Return the library and header directories for ``python_name``."""
    header_directory = original_os.join("include", "site", python_name.removesuffix("t"), "")
    return original_os.join("lib", python_name, ""), header_directory


def get_scheme_directory(scheme: str, distribution: str) -> str:
    if scheme == index.HEADERS:
        return get_versioned_directories(PYTHON_NAME)[1] + distribution
    return {index.SITE: SITE, index.SCRIPTS: SCRIPTS, index.DATA: ""}[scheme]


def to_python_layout(path: str, python_name: str) -> str:
    """Convert ``path`` to its equivalent in a virtual environment of ``python_name``."""
    if python_name != PYTHON_NAME:
        prefixes = zip(get_versioned_directories(PYTHON_NAME), get_versioned_directories(python_name), strict=True)
        for current_prefix, target_prefix in prefixes:
            if path.startswith(current_prefix):
                return target_prefix + path[len(current_prefix) :]
    return path


def to_current_layout(path: str) -> str:
    """Reverse :func:`to_python_layout` for a ``path`` in the library directory."""
    parts = path.split(SEP)
    return SEP.join(["lib", PYTHON_NAME, *parts[2:]]) if path.startswith(original_os.join("lib", "python3.")) else path


def list_venv_files(python_name: str) -> set[str]:
    """List the launcher's files in a virtual environment of ``python_name``, outside its state directory."""
    pth_files = (ATTACH_PTH, PATHS_PTH, OVERRIDES_PTH, HOST_PACKAGES_PTH)
    aliases = (original_os.join(SCRIPTS, name) for name in ("python3", python_name))
    return {PYVENV_CFG, PYTHON, *aliases, "lib64", *(to_python_layout(path, python_name) for path in pth_files)}


def get_entry_script_path(reference: str, name: str) -> str:
    """Return the path of the script ``name`` that calls ``reference``, a ``module:function``."""
    return original_os.join(STATE, "main", reference.replace(":", "-"), original_os.basename(name))
