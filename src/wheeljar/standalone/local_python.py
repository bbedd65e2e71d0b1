"""Bundles a Python that is installed on this machine, if it would work on another."""

import json
import subprocess
from pathlib import Path

from wheeljar.boot.archive.targets import format_version
from wheeljar.standalone import binaries
from wheeljar.standalone.python_installation import PythonComponent, PythonInstallation
from wheeljar.standalone.relocation import create_relocation_error, list_bundled_paths
from wheeljar.targets.interpreters import PythonInterpreter

_PRINT_PREFIXES_SCRIPT = """
import json, sys, sysconfig
print(json.dumps([sys.base_prefix, sysconfig.get_config_var("prefix")]))
"""


def compute_cache_key(installation: PythonInstallation) -> list[str]:
    """Return a key that changes whenever any file of ``installation`` that could be bundled changes."""
    paths = [
        f"bin/{installation.name}",
        *list_bundled_paths(installation),
        *sorted(f"lib/{file.name}" for file in installation.prefix.glob("lib/*.so*")),
    ]
    statuses = [(path, (installation.prefix / path).stat()) for path in paths if (installation.prefix / path).exists()]
    return [str(installation.prefix), *(f"{path} {status.st_size} {status.st_ctime_ns}" for path, status in statuses)]


def describe_local_python(python: PythonInterpreter) -> PythonInstallation:
    """Describe ``python``, or its base if it is in a venv. ``make_relocatable`` checks its libraries later."""
    result = subprocess.run(
        [str(python.executable), "-I", "-S", "-c", _PRINT_PREFIXES_SCRIPT], capture_output=True, check=True
    )
    old_prefixes = json.loads(result.stdout)
    prefix, version = Path(old_prefixes[0]).resolve(), format_version(python.version)
    name = f"python{format_version(python.minor_version)}{'t' if python.is_free_threaded else ''}"
    executable = prefix / "bin" / name
    if not (executable.is_file() and (prefix / "lib" / name / "os.py").is_file()):
        raise create_relocation_error(prefix, f"it has no bin/{name} with a lib/{name} beside it")
    data = executable.read_bytes()
    if not binaries.is_binary(data) or binaries.is_signed(data):
        raise create_relocation_error(prefix, "wheeljar can only bundle an installed Python on 64-bit Linux")
    if any((prefix / "lib").glob("*.so*")) and not binaries.has_relative_library_path(data):
        raise create_relocation_error(prefix, f"bin/{name} does not find its libraries by a relative path")
    component = PythonComponent("python", version, "Python-2.0", f"pkg:generic/python@{version}")
    installation = PythonInstallation(prefix, name, component, {*old_prefixes, str(prefix)})
    installation.licenses[component] = {file.name: file for file in prefix.glob(f"lib/{name}/LICENSE.txt")}
    return installation
