"""Generates the files of an extracted environment, which is a relocatable virtual environment."""

import marshal
import os
import struct
import sys
import warnings
from _imp import source_hash
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .. import MAGIC_NUMBER, PACKAGE, add_checksum, get_pack_name, verify_checksum
from ..archive import index, manifest
from ..archive.archive import Archive
from ..archive.spring_indexes import LayersIndex
from ..archive.targets import format_version
from ..startup import launcher_compiler
from ..startup.interpreter import get_base_python
from ..system.syscalls import IS_WINDOWS
from ..unpack import venv_files
from ..venv import bundled_python, layout, scripts
from ..venv.file_tree import FileTree
from ..venv.layout import FILE_LISTS
from ..venv.nested_wheel import FileEntry, NestedWheel, read_target_wheels
from . import tree
from .extract_targets import ExtractTarget, get_abi_tag
from .staging import serialize_file_list

_LOADER_ENTRY = "__main__.py"
_CHECKED_HASH_FLAGS = (0b11).to_bytes(4, "little")
_UINT64_MASK = (1 << 64) - 1


class ExtractedFile(NamedTuple):
    #: The archive entry that it comes from, which determines its layer.
    entry: str
    path: str
    #: Its bytes, a symlink's target, or None for a directory.
    content: Iterable[bytes] | str | None
    is_executable: bool = False
    mtime: float | None = None
    #: Set only for data files, which the program may change. 0 for an empty directory.
    crc: int | None = None


def iter_extracted_files(archive: Archive, target: ExtractTarget, layers: LayersIndex) -> Iterator[ExtractedFile]:
    file_lists: dict[str, tuple[str, dict[str, int | None]]] = {}
    for file in _ExtractedFileGenerator(archive, target, layers).iter_files():
        file_lists.setdefault(layers.find_layer(file.entry), (file.entry, {}))[1][file.path] = file.crc
        yield file
    for layer, (entry, checksums) in file_lists.items():
        yield ExtractedFile(entry, os.path.join(FILE_LISTS, layer), [serialize_file_list(checksums)])


class _ExtractedFileGenerator:
    def __init__(self, archive: Archive, extract_target: ExtractTarget, layers: LayersIndex) -> None:
        self._archive = archive
        self._extract_target = extract_target
        self._layers = layers
        self._python_name = f"python{extract_target.python_version}"
        wheels = read_target_wheels(archive, extract_target.target)
        self._file_tree = FileTree(
            [NestedWheel(wheel.row, archive, wheel.archive_index, is_extracted=True) for wheel in wheels]
        )
        self._has_bytecode = wheels[0].has_bytecode if extract_target.is_current_python else extract_target.has_bytecode
        self._magic = MAGIC_NUMBER
        if not extract_target.is_current_python:
            self._magic = wheels[0].archive_index.magic if extract_target.has_bytecode else b""

    def iter_files(self) -> Iterator[ExtractedFile]:
        """Yield the most stable layers first, since ``marshal``'s output depends on what was compiled earlier."""
        interpreter_files = list(self._iter_interpreter_files())
        yield from interpreter_files
        yield from self._iter_bundled_python_files()
        yield from self._iter_launcher_files()
        interpreter_paths = {file.path for file in interpreter_files}
        layer_order = list(self._layers.entries_by_layer)
        ranks = {wheel: layer_order.index(self._layers.find_layer(wheel.row.entry)) for wheel in self._file_tree.wheels}
        for file_entry in sorted(self._file_tree.root.walk_files(), key=lambda file: (ranks[file.wheel], file.path)):
            if file_entry.path not in interpreter_paths:
                yield from self._iter_entry_files(file_entry)
        application = self._file_tree.application
        for path in self._file_tree.root.iter_empty_directories(application):
            yield ExtractedFile(application.row.entry, self._to_target_layout(path), None, crc=0)
        yield from self._iter_application_files()

    def _to_target_layout(self, path: str) -> str:
        """Convert ``path`` from the running Python's layout to the target Python's."""
        return layout.to_python_layout(path, self._python_name)

    def _iter_entry_files(self, file_entry: FileEntry) -> Iterator[ExtractedFile]:
        entry, path = file_entry.wheel.row.entry, self._to_target_layout(file_entry.path)
        chunks = file_entry.iter_installed_chunks(tree.render_script_header("."))
        if file_entry.flags & index.RECORD:
            headers = [
                layout.get_versioned_directories(name)[1].encode() for name in (layout.PYTHON_NAME, self._python_name)
            ]
            chunks = [b"".join(chunks).replace(headers[0], headers[1])]
        if file_entry.path.endswith(".py") and file_entry.path.startswith((layout.SITE + os.sep, layout.APP + os.sep)):
            code = file_entry.read_bytecode() if self._has_bytecode else None
            yield from self._iter_module_files(entry, path, b"".join(chunks), code, file_entry.flags)
        else:
            crc = None if file_entry.is_code else file_entry.crc
            yield ExtractedFile(entry, path, chunks, file_entry.is_executable, crc=crc)
        directory, name = os.path.split(path)
        if directory == layout.SCRIPTS != layout.COMMANDS:
            command, scripts_directory = f"{layout.COMMANDS}/{name}", f"../../{layout.SCRIPTS}"
            if file_entry.flags & index.SCRIPT:
                chunks = file_entry.iter_installed_chunks(tree.render_script_header(scripts_directory))
                yield ExtractedFile(entry, command, chunks, is_executable=True)
            else:
                yield ExtractedFile(entry, command, f"{scripts_directory}/{name}")

    def _iter_module_files(
        self, entry: str, path: str, source: bytes, code: bytes | None, flags: int = 0
    ) -> Iterator[ExtractedFile]:
        """Yield ``source`` and its .pyc. The .pyc is hash-based, because copying a directory changes mtimes."""
        yield ExtractedFile(entry, path, [source], bool(flags & index.EXECUTABLE))
        if code is None and self._extract_target.is_current_python:
            code = _compile_source(source, path)
        if code is None:
            return
        minor = self._extract_target.minor_version
        digest = _compute_source_hash(int.from_bytes(self._magic, "little"), source, minor)
        directory, name = os.path.split(path.removesuffix(".py"))
        pyc_path = os.path.join(directory, "__pycache__", f"{name}.cpython-{minor[0]}{minor[1]}.pyc")
        yield ExtractedFile(entry, pyc_path, [self._magic + _CHECKED_HASH_FLAGS + digest + code])

    def _iter_interpreter_files(self) -> Iterator[ExtractedFile]:
        version = format_version(self._extract_target.minor_version)
        config = f"include-system-site-packages = false\nversion = {version}\n"
        if self._extract_target.system == "linux":
            script = tree.render_python_script(self._python_name)
            for name in ("python", "python3", self._python_name):
                yield ExtractedFile(_LOADER_ENTRY, f"{layout.SCRIPTS}/{name}", [script], is_executable=True)
            yield ExtractedFile(_LOADER_ENTRY, tree.SELF_EXE_LINK, "/proc/self/exe")
        else:
            python = get_base_python()
            config += f"home = {os.path.dirname(python)}\n"
            program = [venv_files.read_windows_redirector(python)] if IS_WINDOWS else python
            yield ExtractedFile(_LOADER_ENTRY, layout.PYTHON, program)
        yield ExtractedFile(_LOADER_ENTRY, layout.PYVENV_CFG, [os.fsencode(config)])
        yield ExtractedFile(_LOADER_ENTRY, self._to_target_layout(layout.ATTACH_PTH), [tree.PTH_SOURCE.encode()])

    def _iter_bundled_python_files(self) -> Iterator[ExtractedFile]:
        if not self._archive.manifest.bundled_python:
            return
        file_tree = bundled_python.read_file_tree(self._archive)
        for file_entry in file_tree.root.walk_files():
            entry, path = file_entry.wheel.row.entry, os.path.join(layout.BUNDLED_PYTHON, file_entry.path)
            if code := file_entry.read_bytecode():
                yield from self._iter_module_files(entry, path, file_entry.read(), code)
            elif not file_entry.path.startswith(layout.SITE + os.sep):  # It holds only the wheel's metadata.
                yield ExtractedFile(entry, path, file_entry.iter_installed_chunks(b""), file_entry.is_executable)

    def _iter_launcher_files(self) -> Iterator[ExtractedFile]:
        archive, extract_target = self._archive, self._extract_target
        main = tree.MAIN_TEMPLATE.format(minor=extract_target.minor_version, name=self._python_name).encode()
        yield from self._iter_module_files(_LOADER_ENTRY, _LOADER_ENTRY, main, None)
        # We cannot compile __main__.py for that Python. A file named __pycache__ stops Python from writing a .pyc.
        if not extract_target.is_current_python:
            yield ExtractedFile(_LOADER_ENTRY, "__pycache__", [])
        yield ExtractedFile(_LOADER_ENTRY, tree.GENERIC_SCRIPT_PATH, [tree.GENERIC_SCRIPT_SOURCE])
        pack = f"{PACKAGE}/{get_pack_name(self._magic)}"
        code_by_module: dict[str, bytes] = {}
        if pack in archive:
            code_by_module = marshal.loads(verify_checksum(archive.read(pack)) or marshal.dumps({}))
            yield ExtractedFile(_LOADER_ENTRY, pack, archive.chunks(pack))
        elif extract_target.is_current_python:
            code_by_module = launcher_compiler.compile_launcher(archive)
            yield ExtractedFile(_LOADER_ENTRY, pack, [add_checksum(marshal.dumps(code_by_module, 2))])
        for name in archive.entries():
            if name in tree.SOURCE_LOADED_ENTRIES:
                code = code_by_module.get(launcher_compiler.get_module_name(name.removeprefix(f"{PACKAGE}/")))
                yield from self._iter_module_files(name, name, archive.read(name), code)
            elif name.startswith(f"{PACKAGE}/") and not name.endswith((".pyc", ".pack")):
                yield ExtractedFile(name, name, archive.chunks(name))

    def _iter_application_files(self) -> Iterator[ExtractedFile]:
        archive, extract_target, attributes = self._archive, self._extract_target, self._archive.manifest
        target = extract_target.target
        restricted_target = target.restrict_to_minor(extract_target.minor_version).replace(
            abi=get_abi_tag(extract_target.python_version), systems=[extract_target.system]
        )
        manifest_bytes = manifest.Manifest(attributes.main, [restricted_target.to_section(1)]).to_bytes()
        yield ExtractedFile(manifest.ENTRY, manifest.ENTRY, [manifest_bytes])
        for name in archive.entries():
            if name == target.index or (name.startswith("META-INF/") and name != manifest.ENTRY):
                yield ExtractedFile(name, name, archive.chunks(name))
        if self._file_tree.application.row.is_synthetic:
            yield ExtractedFile(manifest.ENTRY, layout.APP, None)
            pth_path = self._to_target_layout(layout.PATHS_PTH)
            yield ExtractedFile(manifest.ENTRY, pth_path, [venv_files.render_paths_pth(layout.APP)])
        if ":" in (reference := attributes.start_class):
            path = layout.get_entry_script_path(reference, attributes.start_script)
            yield ExtractedFile(manifest.ENTRY, path, [scripts.render_entry_point(reference)])


def _compile_source(source: bytes, name: str) -> bytes | None:
    """Return the marshalled code of ``source``, or None if it is not valid Python (a template, for example)."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return marshal.dumps(compile(source, name, "exec", dont_inherit=True, optimize=0))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _compute_source_hash(key: int, source: bytes, minor: tuple[int, ...]) -> bytes:
    """Return the hash of ``source`` that Python ``minor`` expects in a .pyc.

    Python 3.11 changed from SipHash-2-4 to SipHash-1-3. Each version provides only one, so we compute the other here.
    """
    if (minor < (3, 11)) == (sys.version_info < (3, 11)):
        return source_hash(key, source)
    compression_rounds, finalization_rounds = (2, 4) if minor < (3, 11) else (1, 3)
    a, b, c, d = key ^ 0x736F6D6570736575, 0x646F72616E646F6D, key ^ 0x6C7967656E657261, 0x7465646279746573
    padded = source + bytes(7 - len(source) % 8) + bytes([len(source) & 0xFF])
    steps = [(word, 0, compression_rounds) for (word,) in struct.iter_unpack("<Q", padded)]
    for word, finalizer, rounds in [*steps, (0, 0xFF, finalization_rounds)]:
        c, d = c ^ finalizer, d ^ word
        for _ in range(rounds):
            a, c = (a + b) & _UINT64_MASK, (c + d) & _UINT64_MASK
            b, d = (b << 13 | b >> 51) & _UINT64_MASK ^ a, (d << 16 | d >> 48) & _UINT64_MASK ^ c
            a, c = ((a << 32 | a >> 32) + d) & _UINT64_MASK, (c + b) & _UINT64_MASK
            b, d = (b << 17 | b >> 47) & _UINT64_MASK ^ c, (d << 21 | d >> 43) & _UINT64_MASK ^ a
            c = (c << 32 | c >> 32) & _UINT64_MASK
        a ^= word
    return (a ^ b ^ c ^ d).to_bytes(8, "little")
