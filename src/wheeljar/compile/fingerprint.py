"""Hashes wheeljar's own source code, on which cached results also depend."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from wheeljar.cache.build_cache import hash_values


def _read_sources(directory: Traversable, prefix: str = "") -> dict[str, bytes]:
    sources = {}
    for item in sorted(directory.iterdir(), key=lambda item: item.name):
        if item.name.endswith(".py"):
            sources[prefix + item.name] = item.read_bytes()
        elif item.is_dir() and item.name != "__pycache__":
            sources |= _read_sources(item, f"{prefix}{item.name}/")
    return sources


@cache
def read_boot_sources() -> dict[str, bytes]:
    """Return the launcher's files, by their path in its package."""
    return _read_sources(files("wheeljar.boot"))


@cache
def hash_compiler_sources() -> str:
    boot_sources = [read_boot_sources()[file] for file in ("archive/index.py", "import_cache/regex.py")]
    sources = [source for name in ("compile", "pack") for source in _read_sources(files("wheeljar") / name).values()]
    return hash_values(*sources, *boot_sources)


@cache
def hash_all_sources() -> str:
    """Hash every source file, for a cached result that depends on several subpackages."""
    return hash_values(*_read_sources(files("wheeljar")).values())
