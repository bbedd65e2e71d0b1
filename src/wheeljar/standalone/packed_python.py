"""Packs a Python installation as a wheel, and caches it."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from wheeljar.boot.archive.targets import parse_version
from wheeljar.boot.system.syscalls import call_ignoring_oserror
from wheeljar.cache.build_cache import BuildCache, WheelFile, hash_file, hash_values
from wheeljar.compile.fingerprint import hash_all_sources
from wheeljar.compile.scanner import find_glibc_versions
from wheeljar.standalone.python_installation import PythonComponent, PythonInstallation
from wheeljar.targets.platforms import Platform
from wheeljar.wheels.writer import add_member, add_record, create_zip_info
lazy from wheeljar.standalone.relocation import make_relocatable

#: The extension modules that the launcher cannot be imported without.
_LAUNCHER_MODULES = ("zlib", "fcntl")
_DESCRIPTION_FILE = "description.json"


@dataclass(frozen=True)
class PackedPython:
    wheel: WheelFile
    #: As in "python3.13".
    name: str
    #: The interpreter comes first.
    components: list[PythonComponent]
    #: For each binary, the bundled libraries that it loads.
    library_dependencies: dict[str, list[str]]
    #: The binaries that the shell stub copies. They are uncompressed, since the host may have no tool to inflate them.
    bootstrap_binaries: list[str]
    #: The oldest glibc that it runs on.
    min_glibc: tuple[int, ...]

    @property
    def version(self) -> str:
        return self.components[0].version

    @property
    def executable(self) -> str:
        return f"bin/{self.name}"

    def get_member_name(self, path: str) -> str:
        return _format_member_name(self.version, path)

    def unpack_to_cache(self, cache: BuildCache) -> Path:
        """Unpack this Python into ``cache``, to compile bytecode and run build backends. Return the executable."""
        key, prefix = self.wheel.sha256[:32], self.get_member_name("")
        entry = cache.get_entry("python-copies", key)
        with zipfile.ZipFile(self.wheel.path) as wheel:
            members = [member for member in wheel.infolist() if member.filename.startswith(prefix)]
            if entry and any(
                call_ignoring_oserror(os.path.getsize, f"{entry}/{member.filename.removeprefix(prefix)}")
                != member.file_size
                for member in members
            ):
                cache.discard_entry(entry)
                entry = None
            if entry is None:
                wheel.extractall(directory := cache.make_temp_directory(), members)
                (directory / prefix / self.executable).chmod(0o755)
                entry = cache.put_entry("python-copies", key, directory / prefix)
        return entry / self.executable


def _format_member_name(version: str, path: str) -> str:
    return f"cpython-{version}.data/data/{path}"


def get_or_pack_python(
    cache: BuildCache, platform: Platform, key_parts: list[str], get_installation: Callable[[], PythonInstallation]
) -> PackedPython:
    """Return the Python cached under ``key_parts``. The slow ``get_installation`` is called only on a miss."""
    key = hash_values(*key_parts, hash_all_sources())
    if entry := cache.get_entry("pythons", key):
        if packed := _load_cache_entry(entry):
            return packed
        cache.discard_entry(entry)
    _pack_python(get_installation(), platform, directory := cache.make_temp_directory())
    packed = _load_cache_entry(cache.put_entry("pythons", key, directory))
    assert packed
    return packed


def _load_cache_entry(entry: Path) -> PackedPython | None:
    try:
        fields = json.loads((entry / _DESCRIPTION_FILE).read_bytes())
        wheel = WheelFile(entry / fields["wheel"], fields["sha256"])
        if hash_file(wheel.path) != wheel.sha256:
            return None
    except FileNotFoundError, ValueError:
        return None
    components = [PythonComponent(**component) for component in fields["components"]]
    return PackedPython(wheel, fields["name"], components, fields["needs"], fields["seed"], tuple(fields["glibc"]))


def _pack_python(installation: PythonInstallation, platform: Platform, directory: Path) -> None:
    relocated, version = make_relocatable(installation), installation.python.version
    early_prefixes = tuple(f"lib/{installation.name}/lib-dynload/{name}." for name in _LAUNCHER_MODULES)
    roots = [path for path in relocated.library_dependencies if path.startswith(("bin/", *early_prefixes))]
    bootstrap = list(dict.fromkeys(path for root in roots for path in (root, *relocated.library_dependencies[root])))
    tag = f"py3-none-{platform.system}_{platform.machine}"
    dist_info = f"cpython-{version}.dist-info"
    ordered_files = dict.fromkeys(bootstrap, b"") | relocated.files
    members = {_format_member_name(version, path): data for path, data in ordered_files.items()}
    members[f"{dist_info}/METADATA"] = f"Metadata-Version: 2.1\nName: cpython\nVersion: {version}\n".encode()
    members[f"{dist_info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    path = directory / f"cpython-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        rows = []
        for index, (name, data) in enumerate(members.items()):
            info = create_zip_info(name, executable=index == 0, deflated=index >= len(bootstrap))
            rows.append(add_member(wheel, info, io.BytesIO(data)))
        add_record(wheel, f"{dist_info}/RECORD", rows)
    elf_files = (data for data in relocated.files.values() if data.startswith(b"\x7fELF"))
    description = {
        "wheel": path.name,
        "sha256": hash_file(path),
        "name": installation.name,
        "components": list(map(asdict, relocated.components)),
        "needs": relocated.library_dependencies,
        "seed": bootstrap,
        "glibc": max((parse_version(name) for data in elf_files for name in find_glibc_versions(data)), default=()),
    }
    (directory / _DESCRIPTION_FILE).write_text(json.dumps(description), "utf-8")
