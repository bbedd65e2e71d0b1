"""Maps the members of a project's wheel to their source files."""

import hashlib
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, join
from typing import cast

from wheeljar.boot.venv.mtime_stamps import compute_file_crc
from wheeljar.cache.build_cache import hash_file
from wheeljar.files.artifacts import is_tool_directory
from wheeljar.files.gitignore import to_native_path, to_utf8_name
from wheeljar.files.sqlite import is_database

#: If a package was found by path, we assume that any code missing from it was generated, and do not search for it.
_CODE_SUFFIXES = (".py", ".pyi", ".so", ".pyd")


def hash_member(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as member:
        return hashlib.file_digest(cast("zipfile.ZipExtFile", member), "sha256").hexdigest()


class ContentIndex:
    """Finds those of ``files`` that have the same bytes as a member of ``wheel``."""

    def __init__(self, wheel: zipfile.ZipFile, files: dict[str, Path]) -> None:
        self._wheel = wheel
        self._unhashed_by_size: dict[int, dict[str, Path]] = defaultdict(dict)
        self._names_by_hash: dict[str, list[str]] = defaultdict(list)
        for name, path in files.items():
            with suppress(OSError):
                self._unhashed_by_size[path.stat().st_size][name] = path

    def find_copies(self, member: zipfile.ZipInfo) -> list[str]:
        for name, path in self._unhashed_by_size.pop(member.file_size, {}).items():
            with suppress(OSError):  # The backend cannot have read it either.
                self._names_by_hash[hash_file(path)].append(name)
        return self._names_by_hash[hash_member(self._wheel, member.filename)]


def _list_source_prefixes(root: Path) -> list[str]:
    """Return the directories in ``root`` that may hold a wheel's packages, the most likely first."""
    return list(dict.fromkeys(["src/", "", *(f"{to_utf8_name(name)}/" for name in sorted(os.listdir(root)))]))


def find_import_directory(root: Path, members: list[zipfile.ZipInfo], *, has_includes: bool) -> Path | None:
    """Return the directory in ``root`` of whose files all ``members`` are copies, if there is one.

    With ``has_includes``, a top-level name that the directory lacks is looked up in ``root``.
    """
    top_names = {member: member.filename.partition("/")[0] for member in members}
    for directory in (to_native_path(root, prefix) for prefix in _list_source_prefixes(root)):
        bases = {
            top: root if has_includes and not (directory / top).exists() else directory
            for top in set(top_names.values())
        }
        if directory in bases.values() and all(_is_copy(member, bases[top]) for member, top in top_names.items()):
            return directory
    return None


def _is_copy(member: zipfile.ZipInfo, directory: Path) -> bool:
    """Return whether ``directory`` has ``member``. Any SQLite database matches, since packing merges its journal."""
    path = directory / member.filename
    try:
        return path.is_dir() if member.is_dir() else compute_file_crc(str(path)) == member.CRC or is_database(path)
    except OSError:
        return False


class SourceMap:
    """Maps a wheel's members to project files: by path, or by content if they moved. Generated ones have no source."""

    def __init__(self, directory: Path, wheel: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> None:
        self._directory, self._wheel = directory, wheel
        self._prefixes = _list_source_prefixes(directory)
        self.by_member: dict[str, str] = {}
        #: The packages, modules and moved directories.
        self.source_roots: list[str] = []
        #: Maps a directory in the project to its directory in the wheel. Each is empty or ends in a slash.
        #: An empty wheel shows no layout, so assume the usual one.
        self._wheel_prefixes: dict[str, str] = {} if members else {"src/": ""}
        by_top = defaultdict(list)
        for member in members:
            by_top[member.removeprefix("./").partition("/")[0]].append(member)
        unmatched: dict[str, zipfile.ZipInfo] = {}
        for top, member_names in by_top.items():
            is_matched = self._match_by_path(top, member_names)
            rest = (name for name in member_names if name not in self.by_member)
            unmatched |= {name: members[name] for name in rest if not (is_matched and name.endswith(_CODE_SUFFIXES))}
        self._match_by_content(unmatched)
        self._by_source = {source: member for member, source in self.by_member.items()}

    def get_member_name(self, source: str) -> str:
        """Return the path that ``source`` would have in the wheel. Outside the source directories, it is unchanged."""
        prefix = max((prefix for prefix in self._wheel_prefixes if f"{source}/".startswith(prefix)), default="")
        mapped = self._wheel_prefixes.get(prefix, "") + f"{source}/".removeprefix(prefix)
        return self._by_source.get(source) or mapped.removesuffix("/") or source

    def list_project_files(self) -> Iterator[str]:
        for parent, directories, bases in os.walk(self._directory):
            directories[:] = [base for base in directories if not is_tool_directory(Path(parent, base))]
            prefix = Path(parent).relative_to(self._directory).as_posix()
            yield from (to_utf8_name(f"{prefix}/{base}".removeprefix("./")) for base in bases)

    def _match_by_path(self, top: str, members: list[str]) -> bool:
        # A directory of documents or tests may have the package's name too.
        matches = {
            prefix: self._match_under_prefix(prefix, members)
            for prefix in self._prefixes
            if self._has_path(prefix + top)
        }
        prefix = max(matches, key=lambda prefix: len(matches[prefix]), default="")
        if matches.get(prefix):
            self.by_member |= matches[prefix]
            self.source_roots.append(prefix + top)
            self._wheel_prefixes[prefix] = ""
        return bool(matches.get(prefix))

    def _match_by_content(self, unmatched: dict[str, zipfile.ZipInfo]) -> None:
        moved = {member: source for member, entry in unmatched.items() if (source := self._find_source_file(entry))}
        for origin, target in sorted({(dirname(source), dirname(member)) for member, source in moved.items()}):
            if not self._is_moved_directory(origin, target, list(unmatched)):
                continue
            while basename(origin) == basename(target) and basename(dirname(origin)) == basename(dirname(target)) != "":
                origin, target = dirname(origin), dirname(target)
            prefix, target = join(origin, ""), join(target, "")
            self._wheel_prefixes.setdefault(prefix, target)
            if origin:
                self.source_roots.append(origin)
            # This finds empty files too, and those of a database that has changed since the backend read it.
            matches = self._match_under_prefix(prefix, [name for name in unmatched if name.startswith(target)], target)
            moved |= {member: source for member, source in matches.items() if member not in moved}
        self.by_member |= moved
        directories = tuple(f"{top}/" for top in self.source_roots)
        self.source_roots += [source for source in moved.values() if not source.startswith(directories)]

    def _is_moved_directory(self, origin: str, target: str, unmatched: list[str]) -> bool:
        """Return whether the backend moved all of ``origin`` to ``target``, rather than a single file."""
        base_names = (basename(member) for member in unmatched if dirname(member) == target)
        shared = [name for name in base_names if self._has_path(join(origin, name))]
        return "__init__.py" in shared or (bool(origin) and (len(shared) > 1 or basename(origin) == basename(target)))

    def _find_source_file(self, entry: zipfile.ZipInfo) -> str | None:
        """Return the project file with ``entry``'s content. Prefer one outside build/, then the most similar path."""

        def get_sort_key(name: str) -> tuple[bool, int, str]:
            part_pairs = zip(reversed(name.split("/")), reversed(entry.filename.split("/")), strict=False)
            return name.startswith("build/"), -sum(a == b for a, b in part_pairs), name

        return min(self._content_index.find_copies(entry), key=get_sort_key, default=None) if entry.file_size else None

    @cached_property
    def _content_index(self) -> ContentIndex:
        files = {name: to_native_path(self._directory, name) for name in self.list_project_files()}
        return ContentIndex(self._wheel, files)

    def _has_path(self, name: str) -> bool:
        return os.path.exists(to_native_path(self._directory, name))

    def _match_under_prefix(self, prefix: str, members: list[str], wheel_prefix: str = "") -> dict[str, str]:
        sources = {member: prefix + member.removeprefix("./").removeprefix(wheel_prefix) for member in members}
        return {member: source for member, source in sources.items() if self._has_path(source)}
