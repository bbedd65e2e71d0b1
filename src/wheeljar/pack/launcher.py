"""The entries that make an archive runnable and importable: ``__main__``, the launcher and the stubs."""

import ast
import marshal
import posixpath
import zlib

from wheeljar.boot import (
    MIN_PYTHON_VERSION,
    PACKAGE,
    PRELOAD_KEY,
    UNCHECKED_HASH,
    add_checksum,
    get_pack_name,
    get_regex_pack_entry,
)
from wheeljar.boot.archive import index
from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.startup.launcher_compiler import MODULE_LIST_ENTRY, get_code_filename, get_module_name
from wheeljar.boot.system.errors import CorruptArchiveError
from wheeljar.boot.venv import layout
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.compile.bytecode import compile_batch, compile_stdlib_regexes, run_python
from wheeljar.compile.fingerprint import hash_compiler_sources, read_boot_sources
from wheeljar.files.syntax import resolve_imports
from wheeljar.pack.merged_index import LIB_PROVIDED, ArchivedWheel, find_directory
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.targets.standard_library import RECENT_MODULES

_CALL_LAUNCHER_SOURCE = f'__import__("{PACKAGE}").main(getattr(__spec__, "origin", __file__))\n'
_MAIN_SOURCE = f"""\
import sys

if sys.version_info < (3, 6):
    sys.exit("wheeljar: %s needs Python {format_version(MIN_PYTHON_VERSION)} or later, but this is Python %s. "
             "Run it with python3." % (sys.argv[0], sys.version.split()[0]))
{_CALL_LAUNCHER_SOURCE}""".encode()
_INIT_ENTRY = f"{PACKAGE}/__init__.pyc"
#: zipimport checks no CRC, so the code that it loads does little but check the rest.
_CHECKED_INIT_TEMPLATE = """\
import marshal, zlib
_CODE = {code!r}
if zlib.crc32(_CODE) != {crc}:
    raise SystemExit("wheeljar: " + __file__[:-{length}] + {message!r})
exec(marshal.loads(_CODE))
"""
#: The archive precedes the standard library on ``sys.path``, and may run on a Python that has a module of this name.
_STUB_SOURCE = f"""\
# Attaches the archive when a host imports from it, then gives way to the real module.
def _load_standard_module():
    import os, sys
    if __name__ not in getattr(sys, "stdlib_module_names", ()):
        return False
    from importlib import machinery, util
    archive_path = os.path.dirname(os.path.abspath(__file__))
    search_path = [path for path in sys.path if os.path.abspath(path) != archive_path]
    spec = machinery.PathFinder.find_spec(__name__, search_path)
    if spec:
        sys.modules[__name__] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])
    return bool(spec)
if not globals().pop("_load_standard_module")():
    __import__("{PACKAGE}.launcher").launcher.attach_for_stub(globals())
""".encode()
#: In one stream, a name that many modules use is read once.
_JOIN_MODULES_SCRIPT = """
import marshal, sys
modules = [(name, marshal.loads(code)) for name, code in marshal.loads(sys.stdin.buffer.read())]
sys.stdout.buffer.write(marshal.dumps(modules))
"""
#: Not needed to start a program, so loaded from source.
_SOURCE_ONLY_PREFIXES = ("tools/", "startup/launcher_compiler.py", "archive/properties.py", "archive/spring_indexes.py")


def create_launcher_entries(pythons: list[PythonInterpreter], cache: BuildCache) -> dict[str, bytes]:
    sources = read_boot_sources()
    compiled_files = [file for file in sources if not file.startswith(_SOURCE_ONLY_PREFIXES)]
    fingerprint = hash_values(*sources.values(), _MAIN_SOURCE, _CHECKED_INIT_TEMPLATE)
    entries = {"__main__.py": _MAIN_SOURCE, **{f"{PACKAGE}/{file}": source for file, source in sources.items()}}
    entries[MODULE_LIST_ENTRY] = "".join(f"{line}\n" for line in [fingerprint, *compiled_files]).encode()
    for python in reversed([python for python in pythons if python.executable]):
        # zipimport reads one .pyc per source. The first Python's is stored; others compile those two files.
        entries |= _create_bytecode_entries(python, compiled_files, fingerprint, cache)
    return entries


def _create_bytecode_entries(
    python: PythonInterpreter, files: list[str], fingerprint: str, cache: BuildCache
) -> dict[str, bytes]:
    def compile_launcher() -> bytes:
        sources = {"__main__.py": _CALL_LAUNCHER_SOURCE.encode(), **{file: read_boot_sources()[file] for file in files}}
        modules = _compile_modules(python, sources)
        message = str(CorruptArchiveError("", _INIT_ENTRY, "wrong checksum"))
        init = modules[PACKAGE]
        checked_init = _CHECKED_INIT_TEMPLATE.format(
            code=init, crc=zlib.crc32(init), length=len(_INIT_ENTRY) + 1, message=message
        )
        preloaded = [(name, modules.pop(name)) for name in map(get_module_name, _collect_imports("launcher.py", {}))]
        modules[PRELOAD_KEY] = run_python(python, _JOIN_MODULES_SCRIPT, marshal.dumps(preloaded, 2), "the launcher")
        main, header = modules.pop(get_module_name("__main__.py")), python.magic_number + UNCHECKED_HASH
        return marshal.dumps(
            {
                "__main__.pyc": header + main,
                _INIT_ENTRY: header + _compile_modules(python, {"__init__.py": checked_init.encode()})[PACKAGE],
                get_regex_pack_entry(python.magic_number): add_checksum(compile_stdlib_regexes(python)),
                f"{PACKAGE}/{get_pack_name(python.magic_number)}": add_checksum(marshal.dumps(modules, 2)),
            }
        )

    key = hash_values(fingerprint, hash_compiler_sources(), python.version_string)
    entries: dict[str, bytes] = marshal.loads(cache.get_or_compute("launchers", key, compile_launcher))
    return entries


def _collect_imports(file: str, ordered: dict[str, None]) -> dict[str, None]:
    """Add to ``ordered`` the launcher files that importing ``file`` loads, dependencies first, and then ``file``."""
    if file in ordered or file not in read_boot_sources() or file == "__init__.py":
        return ordered
    directory = posixpath.dirname(file)
    if directory and not file.endswith("__init__.py"):
        _collect_imports(f"{directory}/__init__.py", ordered)
    nodes = [
        node for node in ast.parse(read_boot_sources()[file]).body if isinstance(node, ast.ImportFrom) and node.level
    ]
    for module, name in resolve_imports(nodes, file.split("/")):
        for candidate in (module, f"{module}.{name}"):
            _collect_imports(candidate.lstrip(".").replace(".", "/") + ".py", ordered)
    ordered[file] = None
    return ordered


def _compile_modules(python: PythonInterpreter, sources: dict[str, bytes]) -> dict[str, bytes]:
    results = compile_batch(python, [(get_code_filename(file), source) for file, source in sources.items()], lean=True)
    code = [result for result in results if isinstance(result, bytes)]
    return dict(zip(map(get_module_name, sources), code, strict=True))


def create_stub_entries(wheels: list[ArchivedWheel]) -> dict[str, bytes]:
    """Create a stub per top-level module: a host such as Spark may import a dependency before the application."""
    names = {name for wheel in wheels for name in _list_top_level_modules(wheel, wheels[0].layout)}
    names -= {"__main__", "__init__", PACKAGE, "sitecustomize", "usercustomize"}
    return {f"{name}.py": _STUB_SOURCE for name in sorted(names) if name.isidentifier()}


def _list_top_level_modules(wheel: ArchivedWheel, application_layout: ApplicationLayout) -> set[str]:
    """Return the top-level modules of ``wheel`` that are not in the standard library of its target's Python."""
    records = [] if wheel.directory == LIB_PROVIDED else [find_directory(wheel, index.SITE, [])]
    if application_layout is ApplicationLayout.APP_DIRECTORY:
        records.append(find_directory(wheel, index.DATA, [layout.APP]))
    names = {name for _, directories in records for name in directories}
    names |= {name.partition(".")[0] for files, _ in records for name in files if name.endswith((".py", ".so", ".pyd"))}
    return names - (wheel.python.standard_modules - RECENT_MODULES)
