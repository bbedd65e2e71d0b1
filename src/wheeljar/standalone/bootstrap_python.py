"""The bootstrap Python: the minimum that can run the launcher. The shell stub copies it out of the zip."""

import io
import marshal
import os
import zipfile
from importlib.resources import files
from typing import NamedTuple

from wheeljar.boot import UNCHECKED_HASH
from wheeljar.boot.venv.layout import PYVENV_CFG
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.compile.bytecode import compile_batch, run_python
from wheeljar.compile.fingerprint import read_boot_sources
from wheeljar.standalone.packed_python import PackedPython
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.wheels.writer import create_zip_info

#: Lists the modules that Python imports from disk before the launcher can import the rest from the archive.
_LIST_EARLY_MODULES_SCRIPT = """
import os, sys, site, runpy, zipimport, encodings.ascii, encodings.latin_1
sys.dont_write_bytecode = True
sys.path.append(os.fsdecode(sys.stdin.buffer.read()))
import boot.launcher, boot.startup.bootstrap_python, boot.startup.standalone, boot.unpack.repair
print(*(name for name, module in sys.modules.items() if getattr(module.__spec__, "has_location", False)))
"""


class BootstrapPython(NamedTuple):
    #: A zip of the early modules' bytecode. The other files are ``PackedPython.bootstrap_binaries``.
    modules_zip: bytes
    #: The files that the full Python needs on disk in order to start. Its executable comes first.
    startup_files: list[str]


def get_or_build_bootstrap(packed: PackedPython, python: PythonInterpreter, cache: BuildCache) -> BootstrapPython:
    key = hash_values(packed.wheel.sha256, _LIST_EARLY_MODULES_SCRIPT, *read_boot_sources().values())
    cached = cache.get_or_compute("seeds", key, lambda: marshal.dumps(tuple(_build_bootstrap(packed, python))))
    return BootstrapPython(*marshal.loads(cached))


def _build_bootstrap(packed: PackedPython, python: PythonInterpreter) -> BootstrapPython:
    library = f"lib/{packed.name}/"
    output = run_python(python, _LIST_EARLY_MODULES_SCRIPT, os.fsencode(str(files("wheeljar"))), "its first modules")
    stems = sorted(name.replace(".", "/") for name in output.decode().split())
    paths = [stem + suffix for stem in stems for suffix in (".py", "/__init__.py")]
    with zipfile.ZipFile(packed.wheel.path) as wheel:
        members = set(wheel.namelist())
        sources = [
            (path, wheel.read(name)) for path in paths if (name := packed.get_member_name(library + path)) in members
        ]
    with zipfile.ZipFile(modules := io.BytesIO(), "w") as zip_file:
        for (path, _), code in zip(sources, compile_batch(python, sources, lean=True), strict=True):
            assert isinstance(code, bytes)
            zip_file.writestr(create_zip_info(f"{path}c"), python.magic_number + UNCHECKED_HASH + code)
    # Python finds its own directory by os.py.
    startup = [*packed.bootstrap_binaries, *(library + path for path, _ in sources), f"{library}os.py", PYVENV_CFG]
    return BootstrapPython(modules.getvalue(), list(dict.fromkeys(startup)))
