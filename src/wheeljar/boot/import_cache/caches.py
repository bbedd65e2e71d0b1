"""Installs the import caches, in a process that runs the archive or is its child. They change no result."""

from ..archive.targets import IS_FREE_THREADED
from ..imports import import_events
from ..imports.post_import_hooks import hook_finder
from ..venv.install_root import Environment
from ..venv.nested_wheel import FileEntry
from . import generated, regex
from .bytecode import BytecodeCache
from .constants import ConstantScanner
from .store import CompilationCache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..imports.importer import BytecodeReader, UnpackState


def install_import_caches(environment: Environment, barrier: "UnpackState | None") -> "BytecodeReader":
    """Install the caches of ``environment``, and return a function that reads a module's bytecode through them."""
    # On free-threaded Python, two threads could patch a module at the same time.
    if IS_FREE_THREADED:
        return FileEntry.read_bytecode
    store = CompilationCache(environment)
    constants = ConstantScanner(environment)
    regex_cache = regex.RegexCache(store, constants.has_literal)
    generated_code_cache = generated.GeneratedCodeCache(store, constants)
    hook_finder.register_hook(regex.COMPILER_MODULE, regex_cache.patch_module)
    for name in generated.PATCHED_MODULES:
        hook_finder.register_hook(name, generated_code_cache.patch_module)
    bytecode_cache = BytecodeCache(environment, store, is_unpacking=barrier is not None and barrier.is_unpacking)
    import_events.add_listeners(regex_cache, generated_code_cache, constants, bytecode_cache, store)
    return lambda entry: entry.read_bytecode(bytecode_cache.read_bytecode, store.precompiled)
