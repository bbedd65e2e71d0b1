"""Loads the input of ``repackage``: a built wheel or a plain zipapp."""

import dataclasses
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from wheeljar.boot import PACKAGE
from wheeljar.boot.archive import manifest
from wheeljar.boot.archive.central_directory import is_path_traversal
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.model import Project, ProjectKind
from wheeljar.project.options import BuildOptions
from wheeljar.project.pyproject import PyProject
from wheeljar.project.requirements import parse_requires_python
from wheeljar.project.toml import ConfigTable
from wheeljar.project.url_credentials import has_credential_in_requirement, strip_credentials
from wheeljar.project.wheel_metadata import METADATA_ENTRY, read_metadata

_MAIN_FILE = "__main__.py"
#: Entries that identify the formats that store packages in plain directories, and unpack them at startup.
_SELF_EXTRACTING_MARKERS = ("PEX-INFO", "_bootstrap/environment.py")
#: A module's path and then its hash, as a wheel's RECORD writes it.
_RECORD_MODULE_ENTRY = re.compile(rb"(?<![\w./-])([\w./-]+\.py)\W{1,8}sha256=[\w-]{43}(?![\w-])")
_MAX_SEARCH_BYTES = 1 << 20


@contextmanager
def _open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise WheeljarError(f"{path} is not a file. Name a wheel or a zipapp, or use `wheeljar build` for a directory.")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise WheeljarError(f"{path} is not a valid wheel or zipapp: {error}. Build it again.") from None


def is_wheeljar_archive(path: Path) -> bool:
    with _open_zip(path) as archive:
        names = archive.namelist()
    return manifest.ENTRY in names and any(name.startswith(f"{PACKAGE}/") for name in names)


def load_prebuilt(path: Path, options: BuildOptions) -> Project:
    with _open_zip(path) as archive:
        names = archive.namelist()
        if path.suffix.lower() == ".whl":
            return _load_wheel(path, archive, options)
        unpacks_itself = any(name in _SELF_EXTRACTING_MARKERS or _is_zip_of_packages(archive, name) for name in names)
        module_list = next((name for name in names if _is_list_of_missing_modules(archive, name)), None)
    if _MAIN_FILE not in names and not options.main:
        raise WheeljarError(f"{path} has no {_MAIN_FILE}, so it is not a zipapp. Choose what to run with --main.")
    if unpacks_itself or module_list:
        reason = "it unpacks itself" if unpacks_itself else f"the code that its {module_list} lists is kept elsewhere"
        raise WheeljarError(
            f"{path} is not a plain zipapp: {reason}. Use `wheeljar build` on the project that it came from."
        )
    name = Path(path.name.removesuffix(".original")).stem
    return Project(ProjectKind.DIRECTORY, path, name, dataclasses.replace(options, main=options.main or _MAIN_FILE))


def _is_zip_of_packages(archive: zipfile.ZipFile, name: str) -> bool:
    """Python cannot import from a zip inside a zip, so a zipapp that keeps its packages in one must unpack itself.

    A wheel, or a zip in a subdirectory, is treated as data.
    """
    if "/" in name or name.endswith(".whl"):
        return False
    try:
        with archive.open(name) as member, zipfile.ZipFile(member) as nested:
            return any(map(METADATA_ENTRY.search, nested.namelist()))
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        return False


def _is_list_of_missing_modules(archive: zipfile.ZipFile, name: str) -> bool:
    """Detect a zipapp that lists its modules in ``name``, but loads them all from external files.

    It would not find those files from inside an archive. A list in a subdirectory is treated as a package's data.
    """
    if "/" in name:
        return False
    with archive.open(name) as member:
        paths = _RECORD_MODULE_ENTRY.findall(member.read(_MAX_SEARCH_BYTES))
    module_names = {PurePosixPath(path.decode()).name for path in paths}
    module_names.discard(_MAIN_FILE)
    return bool(module_names) and module_names.isdisjoint(PurePosixPath(entry).name for entry in archive.namelist())


def _load_wheel(path: Path, wheel: zipfile.ZipFile, options: BuildOptions) -> Project:
    try:
        name, version, _, _ = parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise WheeljarError(f"{error}. Restore the wheel's original file name.") from None
    metadata = read_metadata(wheel)
    if metadata is None:
        raise WheeljarError(f"{path} has no .dist-info/METADATA, so it is not a wheel. Build it again.")
    for line in map(str, metadata.get_all("Requires-Dist", [])):
        if has_credential_in_requirement(line):
            raise WheeljarError(
                f"{path.name} has a credential in its requirement {strip_credentials(line)}, and a wheel is packed "
                "unchanged. Move the credential to netrc and build the wheel again, or use `wheeljar build`."
            )
    requires_python = parse_requires_python(str(metadata.get("Requires-Python", "")))
    extras: dict[str, list[str]] = {str(extra): [] for extra in metadata.get_all("Provides-Extra", [])}
    pyproject = PyProject(ConfigTable({"project": {"optional-dependencies": extras}}, path))
    return Project(ProjectKind.WHEEL, path, name, options, str(version), requires_python, pyproject)


def unzip_zipapp(path: Path, directory: Path) -> tuple[dict[str, Path], set[str]]:
    """Unzip ``path`` into ``directory``. Return its files by entry name, and its directory names.

    The files are named by index on disk, where their entry names might collide.
    """
    files, directories = {}, set()
    with _open_zip(path) as archive:
        for index, member in enumerate(archive.infolist()):
            name = PurePosixPath(member.filename.replace("\\", "/"))
            if is_path_traversal(member.filename):
                raise WheeljarError(f"{member.filename!r} in {path} points outside it. Build the zipapp again.")
            if not name.parts or "__pycache__" in name.parts:
                continue
            if member.is_dir():
                directories.add(str(name))
                continue
            files[str(name)] = file = directory / str(index)
            with archive.open(member) as reader, file.open("wb") as writer:
                shutil.copyfileobj(reader, writer)
            file.chmod(0o755 if member.external_attr >> 16 & stat.S_IXUSR else 0o644)
    return files, directories
