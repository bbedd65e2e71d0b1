"""Loads the SOURCE argument as a ``Project``."""

import re
import shlex
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheeljar.boot.installation.deployment import remove_version
from wheeljar.boot.system import cache
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.installers import poetry
from wheeljar.project.installers.uv import UvSettings, read_uv_settings
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.kinds import ProjectKind as ProjectKind
from wheeljar.project.options import BuildOptions, read_options
from wheeljar.project.package_specs import add_extras, add_package_name, parse_package_name, parse_package_spec
from wheeljar.project.pyproject import PyProject, PyProjectCache
from wheeljar.project.requirements import parse_requirement, parse_valid_requirements
from wheeljar.project.toml import ConfigTable, read_script_metadata


@dataclass(frozen=True)
class Project:
    kind: ProjectKind
    #: The directory, script, wheel or zipapp. With ``--package``, the file that has the settings.
    path: Path
    #: Empty if ``--package`` is a path or a URL, until the name is resolved.
    name: str
    options: BuildOptions
    version: str = "0"
    requires_python: SpecifierSet = field(default_factory=SpecifierSet)
    #: Its pyproject.toml, or the script's metadata.
    pyproject: PyProject | None = None
    #: Every pyproject.toml that the build has read, by directory.
    pyprojects: PyProjectCache = field(default_factory=PyProjectCache)
    #: The parent of ``dist/``, if it is not the default one.
    output_base_directory: Path | None = None

    @property
    def installation_name(self) -> str:
        """The name that identifies its installations, or "" if that is the name of its wheel.

        They differ if the name comes from a file name that has non-ASCII letters or, for a directory, a dotted version.
        """
        is_unnamed_directory = self.kind is ProjectKind.DIRECTORY and "name" not in self._root_pyproject.metadata.values
        name = remove_version(self.name) if is_unnamed_directory else self.name
        if name == self.name and name.isascii():
            return ""
        name = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        return re.sub(r"(?:[^a-z0-9\x80-\U0010ffff]|[\s\ud800-\udfff])+", "-", name).strip("-") or "app"

    @property
    def root(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def output(self) -> Path:
        """The archive's path.

        A script or wheel defaults to the working directory, since the user may not own its parent directory.
        """
        directory = self.root if self.path.is_dir() or self.path.name == "pyproject.toml" else Path.cwd()
        file_name = self.name if self.options.standalone else f"{self.name}.pyz"
        return self.options.output or (self.output_base_directory or directory) / "dist" / file_name

    @property
    def layout(self) -> ApplicationLayout:
        is_unpackaged = self.kind in (ProjectKind.DIRECTORY, ProjectKind.SCRIPT)
        return ApplicationLayout.APP_DIRECTORY if is_unpackaged else ApplicationLayout.SPLIT

    @property
    def main(self) -> str | None:
        """The entry point, if it is known before the wheel is read."""
        return self.options.main or (self.path.name if self.kind is ProjectKind.SCRIPT else None)

    def copy_with_name(self, name: str) -> Project:
        """Return a copy named ``name``, the resolved name of the first ``--package``."""
        assert self.pyproject
        document, (first, *others) = self.pyproject.document, self.pyproject.dependencies
        lines = [add_package_name(first, name), *others]
        pyproject = PyProject(ConfigTable({**document.values, "dependencies": lines}, document.file))
        return replace(self, name=canonicalize_name(name), pyproject=pyproject)

    @cached_property
    def _root_pyproject(self) -> PyProject:
        return self.pyproject or PyProject(ConfigTable({}, self.root / self.path.name))

    @cached_property
    def _workspace(self) -> PyProject:
        if self.path.is_dir() and self._root_pyproject.has_metadata:
            return self.pyprojects.find_workspace_root(self._root_pyproject)
        return self._root_pyproject

    @cached_property
    def uv_settings(self) -> UvSettings:
        """Available without ``inputs``, so that finding a Python does not depend on valid requirements."""
        return read_uv_settings(self._root_pyproject, self._workspace, self.pyprojects)

    @cached_property
    def inputs(self) -> ProjectInputs:
        """Its requirements, lock file and installer settings."""
        return ProjectInputs(
            self.kind,
            self.path,
            self.name,
            self.options,
            self.requires_python,
            self._root_pyproject,
            self._workspace,
            self.pyprojects,
            self.uv_settings,
        )


def load_project(source: Path | None, overrides: BuildOptions) -> Project:
    """Load the project. Without ``source``, use ``--package`` or else the working directory."""
    if member := _find_workspace_member(overrides.package, (source or Path()).resolve()):
        return _load_workspace_member(member, overrides, (source or Path()).resolve())
    if overrides.package and source is not None:
        raise WheeljarError(
            f"--package cannot be combined with the source {source}. Leave one of them out. "
            "To pack more wheels with a source, list them in a file and give that with -r."
        )
    if overrides.package:
        return _load_packages(ConfigTable({}, _create_empty_uv_config()), overrides, Path.cwd())
    project = _load_source(source or Path(), overrides)
    if project.options.package and project.pyproject:
        member = _find_workspace_member(project.options.package, project.path)
        if member and member.directory != project.path:
            return _load_workspace_member(member, project.options, project.root)
        return _load_packages(project.pyproject.document, project.options, project.root)
    return project


def _find_workspace_member(packages: tuple[str, ...], directory: Path) -> PyProject | None:
    """Return the member of ``directory``'s uv workspace that ``packages`` names, as uv's ``--package`` does."""
    members = PyProjectCache().find_uv_members(directory) if packages and directory.is_dir() else {}
    lines = [parse_package_spec(text, directory) for text in packages] if members else []
    for requirement in parse_valid_requirements(lines):
        if requirement.url or not (member := members.get(canonicalize_name(requirement.name))):
            continue
        if len(packages) > 1 or not re.fullmatch(r"[\w.-]+(\[.*])?", packages[0]):
            raise WheeljarError(
                f"{requirement.name} is a member of this uv workspace, in {member.directory}. To build the member, "
                "give only its name, with no version and no other --package. To pack the index's package of that name, "
                "run the build outside the workspace."
            )
        return member
    return None


def _load_workspace_member(member: PyProject, options: BuildOptions, base_directory: Path) -> Project:
    extras = (*options.extras, *sorted(parse_requirement(options.package[0], "--package").extras))
    project = _load_directory(member.directory, replace(options, package=(), extras=extras))
    return replace(project, options=replace(project.options, package=()), output_base_directory=base_directory)


def _create_empty_uv_config() -> Path:
    """Create an empty uv.toml in the cache. uv runs in its directory, so that no project's settings apply."""
    file = Path(cache.find_writable_root(), cache.NO_PROJECT_DIRECTORY, "uv.toml")
    file.parent.mkdir(exist_ok=True)
    file.touch()
    # The cache may be inside a project. An empty workspace stops uv from searching the parent directories.
    if not (boundary := file.with_name("pyproject.toml")).is_file() or not boundary.stat().st_size:
        boundary.write_text("[tool.uv.workspace]\n", "ascii")
    return file


def _load_packages(settings: ConfigTable, options: BuildOptions, base_directory: Path) -> Project:
    """Load ``options.package``, with paths relative to ``base_directory``. Only ``tool`` is read from ``settings``."""
    first, *others = (parse_package_spec(text, base_directory) for text in options.package)
    lines = [add_extras(first, options.extras), *others]
    pyproject = PyProject(ConfigTable({"dependencies": lines, "tool": settings.values.get("tool", {})}, settings.file))
    project = Project(ProjectKind.REQUIREMENT, settings.file, "", replace(options, extras=()), pyproject=pyproject)
    return project.copy_with_name(name) if (name := parse_package_name(lines[0])) else project


def _load_source(source: Path, overrides: BuildOptions) -> Project:
    path = source.resolve()
    if path.name == "pyproject.toml" and path.is_file():
        path = path.parent
    if path.is_dir():
        return _load_directory(path, overrides)
    if not path.exists():
        hint = f" To pack a published package, use `--package {shlex.quote(str(source))}`."
        raise WheeljarError(
            f"{source} does not exist. Name a project directory, a plain directory or a script."
            f"{hint if _is_requirement_like(str(source)) else ''}"
        )
    if path.suffix.lower() in (".whl", ".pyz", ".zip"):
        raise WheeljarError(f"{source} is already built. Use `wheeljar repackage` for it.")
    if path.suffix.lower() in (".txt", ".toml", ".lock", ".cfg"):
        raise WheeljarError(f"{source} is not a script. Name its directory, and give a requirements file with -r.")
    pyproject = PyProject(read_script_metadata(path))
    for line in pyproject.dependencies:
        parse_requirement(line, path.name)
    options = read_options(pyproject.get_tool_table("wheeljar")).apply_overrides(overrides)
    requires_python = _parse_python_constraint(pyproject.document.values.get("requires-python", ""), path)
    return Project(ProjectKind.SCRIPT, path, path.stem, options, "0", requires_python, pyproject)


def _is_requirement_like(text: str) -> bool:
    is_path = "/" in text or text.lower().endswith((".py", ".pyw", ".pyz", ".whl", ".zip", ".txt", ".toml"))
    return not is_path and any(parse_valid_requirements([text]))


def _load_directory(directory: Path, overrides: BuildOptions) -> Project:
    pyprojects = PyProjectCache()
    pyproject = pyprojects[directory]
    file = pyproject.document.file
    metadata = {**pyproject.setup_metadata, **pyproject.get_tool_table("poetry").values, **pyproject.metadata.values}
    options = read_options(pyproject.get_tool_table("wheeljar")).apply_overrides(overrides)
    if pyproject.is_uv_workspace and not pyproject.has_metadata and not options.package:
        raise WheeljarError(
            f"{directory} is a workspace with no project of its own. Name the directory of a member, "
            f"or give --package one of: {', '.join(sorted(pyprojects.find_uv_members(directory)))}."
        )
    poetry_python = pyproject.get_tool_table("poetry", "dependencies").values.get("python")
    return Project(
        ProjectKind.PACKAGE if pyproject.is_package else ProjectKind.DIRECTORY,
        directory,
        _validate_name(metadata["name"], file) if "name" in metadata else directory.name,
        options,
        str(metadata.get("version", "0")),
        _parse_python_constraint(metadata.get("requires-python", poetry_python or ""), file, poetry_python),
        pyproject,
        pyprojects,
    )


def _validate_name(name: object, file: Path) -> str:
    """Validate ``name``, since it becomes a file name."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_. -]*", name):
        raise WheeljarError(
            f"the name in {file} is {name!r}. Use ASCII letters, digits, dots, hyphens and underscores."
        )
    return name


def is_python_environment(directory: Path) -> bool:
    return (directory / "pyvenv.cfg").is_file() or (directory / "conda-meta").is_dir()


def find_repository_root(directory: Path) -> Path | None:
    """Return the root of the git work tree that contains ``directory``."""
    return next((path for path in (directory, *directory.parents) if (path / ".git").exists()), None)


def _parse_python_constraint(value: object, file: Path, poetry_constraint: object = None) -> SpecifierSet:
    try:
        return SpecifierSet(poetry.to_python_specifier(str(value)) if value is poetry_constraint else str(value))
    except ValueError:
        raise WheeljarError(f'requires-python in {file} is {value!r}. Write a specifier such as ">=3.11".') from None


def to_distribution_name(name: str) -> str:
    """Convert ``name``, of a directory or script, to a valid distribution name."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub("[^a-z0-9]+", "-", ascii_name.lower()).strip("-") or "app"
