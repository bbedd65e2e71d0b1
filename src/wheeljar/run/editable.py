"""Turns the application's wheel into one that imports from the source directory.

We do not ask the backend for an editable wheel, because setuptools writes into the project to make one.
"""

import csv
import io
import re
import stat
import zipfile
from pathlib import Path

from wheeljar.boot.archive.manifest import expand_app_placeholder
from wheeljar.cache.build_cache import BuildCache, WheelFile
from wheeljar.files.source_map import find_import_directory
from wheeljar.project.model import Project, ProjectKind
from wheeljar.wheels.writer import create_zip_info


def strip_source_files(wheel: WheelFile, project: Project, cache: BuildCache) -> tuple[WheelFile, Path | None]:
    """Return a copy of ``wheel`` without the source files of ``project``, and the directory that has those files.

    If the backend generated or moved files, return ``wheel`` unchanged, and None.
    """
    with zipfile.ZipFile(wheel.path) as reader:
        members = reader.infolist()
        if project.kind is ProjectKind.PACKAGE:
            importable = [member for member in members if _is_importable(member.filename)]
            directory = find_import_directory(project.root, importable, has_includes=bool(project.options.include))
            sources = [member for member in importable if directory and (directory / member.filename).exists()]
        else:
            sources = [member for member in members if not _get_top_level_name(member.filename).endswith(".dist-info")]
            directory = project.root
        if directory is None or not sources:
            return wheel, None
        retained = {member.filename for member in members} - {member.filename for member in sources}
        path = cache.make_temp_directory() / wheel.path.name
        with zipfile.ZipFile(path, "w") as writer:
            for member in (member for member in members if member.filename in retained):
                data = reader.read(member)
                if member.filename == f"{_get_top_level_name(member.filename)}/RECORD":
                    data = _filter_record_rows(data, retained)
                is_executable = bool(member.external_attr >> 16 & stat.S_IXUSR)
                writer.writestr(create_zip_info(member.filename, executable=is_executable), data)
    return cache.add_wheel(path, is_snapshot=True), directory


def _get_top_level_name(name: str) -> str:
    return name.partition("/")[0]


def _is_importable(name: str) -> bool:
    return not _get_top_level_name(name).endswith((".dist-info", ".data", ".pth", ".start"))


def expand_source_directory(text: str, directory: Path, root: Path) -> str:
    """Replace ``{app}`` in ``text`` with ``directory``, or with ``root`` if the named file is only there.

    In an archive, the files from ``src`` and those that ``include`` added share one directory.
    """
    match = re.search(r"\{app}[/\\]([^/\\:;,]+)", text)
    is_only_in_root = match and not (directory / match[1]).exists() and (root / match[1]).exists()
    return expand_app_placeholder(text, str(root if is_only_in_root else directory))


def _filter_record_rows(record: bytes, names: set[str]) -> bytes:
    text = io.StringIO()
    rows = csv.reader(record.decode().splitlines())
    csv.writer(text, lineterminator="\n").writerows(row for row in rows if row and row[0] in names)
    return text.getvalue().encode()
