"""Updates a project's cached wheel without running its backend, if only copied files have changed.

Starting a backend takes most of a rebuild's time. We skip it only for common backends with no hook or plugin, and only
if the project's file names and modes are the same and no file that the backend may read has changed.

Such a backend copies each member of the wheel from a project file. If exactly one file has a member's bytes, that file
is its source. If no member has a file's bytes, that file is not packed. An edit to any other file runs the backend.
"""

import json
import os
import re
import shutil
import stat
import time
import zipfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from wheeljar.cache.build_cache import BuildCache, WheelFile, hash_file, hash_values
from wheeljar.files.source_map import ContentIndex, hash_member
from wheeljar.project.model import is_python_environment
from wheeljar.project.pyproject import PyProject
from wheeljar.wheels.writer import MemberChanges, is_metadata, normalize_wheel

_CACHE_KIND = "snapshot-sources"
#: After this the backend runs again, in case there is a newer one.
_MAX_REUSE_SECONDS = 24 * 3600
_MAX_FILES = 20_000
#: Caches and output, which change often and which no backend packs.
_SKIPPED_PATHS = re.compile(r"(.*/)?(__pycache__|\.wheeljar-[^/]*)|\.[^/]*_cache|(dist/)?[^/]*\.pyz")
_VCS_DIRECTORIES = (".git", ".hg")
_PRUNED_DIRECTORIES = (".tox", ".nox", "node_modules")

#: By path: a file's mode, size and times.
type _FileStats = dict[str, list[int]]


def build_incrementally(project: PyProject, config_key: str, build: Callable[[], Path], cache: BuildCache) -> Path:
    """Return the wheel, in a temporary directory. ``config_key`` covers everything else that affects the build."""
    directory, settings = project.directory, project.backend.settings_text
    file_stats = _list_files(directory) if project.backend.is_copy_only else None
    if file_stats is None:
        return build()
    key = hash_values(str(directory), config_key)
    if entry := cache.get_entry(_CACHE_KIND, key):
        if updated := _update_cached_wheel(entry, directory, file_stats, cache):
            return updated
        cache.discard_entry(entry)
    path = build()
    wheel = WheelFile(path, hash_file(path))
    sources = _find_candidate_sources(wheel, directory, file_stats) if wheel.is_pure else {}
    if sources and all(sources.values()) and file_stats == _list_files(directory):
        # A backend rewrites the first line of a script in the data directory.
        copied = {member: files[0] for member, files in sources.items() if len(files) == 1 and ".data/" not in member}
        ambiguous = {file for member, files in sources.items() if member not in copied for file in files}
        # For a file that is only copied, or code that is not packed, only its name and mode affect other members.
        python_files = (name for name in file_stats if name.endswith(".py"))
        non_config = _select_non_config_files(wheel, settings, {*copied.values(), *python_files} - ambiguous)
        state = {
            "wheel": wheel.path.name,
            "sha256": wheel.sha256,
            "built": time.time(),
            "copied": copied,
            "unread": sorted(non_config),
            "listing": file_stats,
        }
        temp_directory = cache.make_temp_directory()
        shutil.copyfile(wheel.path, temp_directory / wheel.path.name)
        (temp_directory / "state.json").write_text(json.dumps(state))
        cache.put_entry(_CACHE_KIND, key, temp_directory)
    return path


def invalidate_cached_wheel(project: PyProject, config_key: str, cache: BuildCache) -> None:
    cache.discard_entry(cache.root / _CACHE_KIND / hash_values(str(project.directory), config_key))


def _list_files(directory: Path) -> _FileStats | None:
    """Stat the files in ``directory``. Return None if it has symlinks, or more than ``_MAX_FILES``."""
    file_stats = {}
    prefixes = ("../" * depth for depth in range(1, len(directory.parts)))
    candidates = (prefix + name for prefix in prefixes for name in (".gitignore", ".hgignore"))
    ignore_files = (name for name in candidates if os.path.isfile(directory / name))
    for count, name in enumerate(chain(_walk_project(directory, ""), ignore_files)):
        path = directory / name
        if count > _MAX_FILES or path.is_symlink():
            return None
        status = path.stat()
        is_vcs = path.name in _VCS_DIRECTORIES
        file_stats[name] = [] if is_vcs else [status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return file_stats


def _walk_project(directory: Path, prefix: str) -> Iterator[str]:
    """Yield the files and the pruned directories under ``directory``."""
    for path in directory.iterdir():
        if _SKIPPED_PATHS.fullmatch(prefix + path.name):
            continue
        if (
            path.is_symlink()
            or not path.is_dir()
            or path.name in (*_VCS_DIRECTORIES, *_PRUNED_DIRECTORIES)
            or is_python_environment(path)
        ):
            yield prefix + path.name
        else:
            yield from _walk_project(path, f"{prefix}{path.name}/")


def _find_candidate_sources(wheel: WheelFile, directory: Path, file_stats: _FileStats) -> dict[str, list[str]]:
    """Map each member to the files with its content. Return {} if one may come from a pruned directory."""
    pruned = {Path(name).name for name, status in file_stats.items() if not status or stat.S_ISDIR(status[0])}
    with zipfile.ZipFile(wheel.path) as archive:
        members = [member for member in archive.infolist() if not is_metadata(member.filename)]
        if any(pruned.intersection(member.filename.split("/")) for member in members):
            return {}
        files = (name for name, status in file_stats.items() if status and stat.S_ISREG(status[0]))
        contents = ContentIndex(archive, {name: directory / name for name in files})
        return {member.filename: contents.find_copies(member) for member in members}


def _select_non_config_files(wheel: WheelFile, settings: str, files: set[str]) -> set[str]:
    """Return the ``files`` that the backend cannot have read as settings or metadata."""
    with zipfile.ZipFile(wheel.path) as archive:
        config_text = " ".join([settings, *filter(is_metadata, archive.namelist())]).lower()
    return {
        name
        for name in files
        if ("/" in name or name.endswith(".py"))
        and not (base := name.rpartition("/")[2].lower()).startswith(".")
        and base not in config_text
    }


def _update_cached_wheel(entry: Path, directory: Path, file_stats: _FileStats, cache: BuildCache) -> Path | None:
    try:
        state = json.loads((entry / "state.json").read_text())
        cached_wheel: Path = entry / state["wheel"]
        cached_stats = state["listing"]
        names = cached_stats.keys() | file_stats.keys()
        changed = {name for name in names if cached_stats.get(name) != file_stats.get(name)}
        if (
            not 0 <= time.time() - state["built"] < _MAX_REUSE_SECONDS
            or not changed.issubset(state["unread"])
            or any(file_stats[name][0] != cached_stats[name][0] for name in changed)
            or hash_file(cached_wheel) != state["sha256"]
        ):
            return None
    except OSError, ValueError, KeyError:
        return None
    # Every copied file is read again, since an edit can keep a file's size and fall within one tick of its clock.
    with zipfile.ZipFile(cached_wheel) as archive:
        files = {member: directory / name for member, name in state["copied"].items()}
        edited: MemberChanges = {
            name: file for name, file in files.items() if hash_file(file) != hash_member(archive, name)
        }
    if edited:
        return normalize_wheel(cached_wheel, cache, edited)
    return shutil.copyfile(cached_wheel, cache.make_temp_directory() / cached_wheel.name)
