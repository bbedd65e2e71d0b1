"""Removes the parts of a Python that programs do not need, and the build machine's paths."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path

from pathspec import GitIgnoreSpec

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv.layout import PYVENV_CFG
from wheeljar.standalone import binaries
from wheeljar.standalone.python_installation import PythonComponent, PythonInstallation
from wheeljar.standalone.workers import host_data

_EXCLUDED_PATHS = GitIgnoreSpec.from_lines(
    [
        *("__pycache__/", "test/", "tests/", "idle_test/", "site-packages/", "lib/tk*/demos/", "EXTERNALLY-MANAGED"),
        *("*.a", "*.o", "*.orig", "*.exe", "_test*.so", "_ctypes_test*.so", "_xxtestfuzz*.so", "xx*.so"),
    ]
)
#: GPL libraries, whose licence would extend to the user's program. Modules that need them are removed too.
_COPYLEFT_LIBRARIES = ("libreadline.", "libgdbm")
#: Wheels may expect the host to have these libraries, so they are bundled too.
_WHEEL_RUNTIME_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")
#: Libraries that the host must provide: glibc's, and the desktop libraries that Tk needs.
_HOST_LIBRARIES = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|util|resolv|crypt|X\w+|fontconfig)\.so")
#: Replacements for paths in binaries, by what follows the old prefix. Other paths are moved under /dev/null, where
#: nobody can create a file.
_HOST_PATHS = {b"/share/terminfo": b"/etc/terminfo:/lib/terminfo:/usr/share/terminfo", b"/var/": b"/var/"}
#: conda-forge's ncurses looks for xterm in the directory "78", and Linux has it in "x".
_TERMINFO_FORMAT_PATCH = (b"%s/./%02x/%s\0", b"%s/./%c/%s\0\0\0")
_NULL_PREFIX = b"/dev/null"
#: conda pads an embedded path to this length.
_MAX_PADDING_BYTES = 255
_HOST_MODULE = "_wheeljar_host"
_ADAPTED_MODULES = {r"ssl\.py": "ssl", r"tkinter/__init__\.py": "tkinter", r"_sysconfigdata[^/]*\.py": "sysconfig"}
_BUILD_CONFIG_FILES = re.compile(r"_sysconfig|config-|build-details")


@dataclass(frozen=True)
class RelocatablePython:
    files: dict[str, bytes]
    #: For the executable and each extension module, the bundled libraries that it loads, directly or indirectly.
    library_dependencies: dict[str, list[str]]
    #: The interpreter comes first.
    components: list[PythonComponent]


def make_relocatable(installation: PythonInstallation) -> RelocatablePython:
    prefix, executable = installation.prefix, f"bin/{installation.name}"
    files = {path: (prefix / path).read_bytes() for path in [executable, *list_bundled_paths(installation)]}
    resolver = _LibraryResolver(installation)
    dependencies = {
        path: resolver.resolve_dependencies(path, data) for path, data in files.items() if binaries.is_binary(data)
    }
    for path in [path for path, needed in dependencies.items() if any(_is_copyleft(library) for library in needed)]:
        if path == executable:
            raise WheeljarError(f"{prefix / path} has GNU readline built in. Give --python a version instead.")
        del files[path], dependencies[path]
    for_wheels = [f"lib/{name}" for name in _WHEEL_RUNTIME_LIBRARIES if (prefix / "lib" / name).is_file()]
    for path in sorted({*for_wheels, *(library for needed in dependencies.values() for library in needed)}):
        files[path] = (prefix / path).read_bytes()
    owners = filter(None, (_find_component(installation, path) for path in files))
    components = list(dict.fromkeys([installation.python, *owners]))
    files = {path: _relocate_file(installation, path, data) for path, data in files.items()}
    host_module = package_files(__package__).joinpath("workers", "host_data.py")
    files[f"lib/{installation.name}/{_HOST_MODULE}.py"] = host_module.read_bytes()
    # This turns off the user's site-packages, without a flag or variable that the program could see.
    files[PYVENV_CFG] = b"include-system-site-packages = false\n"
    for component in components:
        for name, file in installation.licenses.get(component, {}).items():
            files[f"share/licenses/{component.name}/{name}"] = file.read_bytes()
    return RelocatablePython(dict(sorted(files.items())), dependencies, components)


def list_bundled_paths(installation: PythonInstallation) -> Iterator[str]:
    for pattern in (f"lib/{installation.name}", f"include/{installation.name}", "lib/tcl[0-9]*", "lib/tk[0-9]*"):
        for top in sorted(installation.prefix.glob(pattern)):
            for directory, directories, names in os.walk(top):
                parent = Path(directory).relative_to(installation.prefix).as_posix()
                directories[:] = sorted(
                    name for name in directories if not _EXCLUDED_PATHS.match_file(f"{parent}/{name}/")
                )
                paths = (f"{parent}/{name}" for name in sorted(names) if os.path.isfile(os.path.join(directory, name)))
                yield from (path for path in paths if not _EXCLUDED_PATHS.match_file(path))


def _is_copyleft(library: str) -> bool:
    return posixpath.basename(library).startswith(_COPYLEFT_LIBRARIES)


def _find_component(installation: PythonInstallation, path: str) -> PythonComponent | None:
    directory, name = posixpath.split(path)
    return installation.components_by_path.get(path) or (PythonComponent(name) if directory == "lib" else None)


class _LibraryResolver:
    def __init__(self, installation: PythonInstallation) -> None:
        self._installation = installation
        self._dependencies: dict[str, list[str]] = {}

    def resolve_dependencies(self, path: str, data: bytes) -> list[str]:
        libraries: dict[str, None] = {}
        for name in binaries.list_needed_libraries(data):
            library = f"lib/{name}"
            file = self._installation.prefix / library
            if _is_copyleft(library):
                return [library]
            if file.is_file():
                if library not in self._dependencies:
                    self._dependencies[library] = []  # A macOS library names itself.
                    self._dependencies[library] = self.resolve_dependencies(library, file.read_bytes())
                libraries |= dict.fromkeys([library, *self._dependencies[library]])
            elif not _HOST_LIBRARIES.match(name):
                raise create_relocation_error(self._installation.prefix, f"{path} needs this machine's {name}")
        return list(libraries)


def create_relocation_error(prefix: Path, reason: str) -> WheeljarError:
    return WheeljarError(
        f"the Python in {prefix} cannot be moved to another machine: {reason}. "
        "Give --python a version such as 3.13, or a Python that uv or conda installed."
    )


def _relocate_file(installation: PythonInstallation, path: str, data: bytes) -> bytes:
    old_prefixes = sorted((prefix.encode() for prefix in installation.old_prefixes), key=len, reverse=True)
    if binaries.is_binary(data):
        if binaries.is_signed(data):
            return data
        data = binaries.strip_sections(data).replace(*_TERMINFO_FORMAT_PATCH)
        for prefix in old_prefixes:
            data = re.sub(rb"(%b)([^\0]*)\0{1,%d}" % (re.escape(prefix), _MAX_PADDING_BYTES), _replace_prefix, data)
        return data
    module = path.removeprefix(f"lib/{installation.name}/")
    if _BUILD_CONFIG_FILES.match(module):
        for prefix in old_prefixes:
            data = data.replace(prefix, host_data.PREFIX_PLACEHOLDER.encode())
    for pattern, name in _ADAPTED_MODULES.items():
        if re.fullmatch(pattern, module):
            data += f'\n__import__("{_HOST_MODULE}").adapt_{name}(globals())\n'.encode()
    return data


def _replace_prefix(match: re.Match[bytes]) -> bytes:
    """Replace the prefix of the C string in ``match``, keeping its padded length."""
    prefix, rest, capacity = match[1], match[2], len(match[0])
    host_paths = [new + rest.removeprefix(old) for old, new in _HOST_PATHS.items() if rest.startswith(old)]
    for text in [*host_paths, _NULL_PREFIX + rest.replace(prefix, _NULL_PREFIX)]:
        if len(text) < capacity:
            return text.ljust(capacity, b"\0")
    return match[0]
