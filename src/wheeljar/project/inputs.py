"""Detects which installer a project uses, and reads its requirements, lock file and settings."""

import os
from pathlib import Path
from typing import NamedTuple

from packaging.pylock import Pylock, PylockValidationError, is_valid_pylock_path
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.dependencies import (
    DeclaredDependencies,
    add_workspace_groups,
    check_names_defined,
    list_defined_extras,
    list_defined_groups,
    list_uv_groups,
    read_declared_dependencies,
)
from wheeljar.project.installers import pip, pixi, poetry
from wheeljar.project.installers.locks import ThirdPartyLock
from wheeljar.project.installers.settings import InstallerSettings
from wheeljar.project.installers.uv import UvSettings, list_default_groups
from wheeljar.project.kinds import ProjectKind
from wheeljar.project.options import BuildOptions
from wheeljar.project.pyproject import LOCAL_URL, PyProject, PyProjectCache
from wheeljar.project.requirements import ParsedRequirements, parse_requirement_names, read_requirements, to_local_path
from wheeljar.project.toml import read_toml
lazy from wheeljar.project.installers import pdm, pipenv


class UvLock(NamedTuple):
    """A uv.lock file. We leave parsing it to uv."""

    file: Path


class PylockFile(NamedTuple):
    file: Path
    document: Pylock


class ProjectInputs:
    def __init__(
        self,
        kind: ProjectKind,
        path: Path,
        name: str,
        options: BuildOptions,
        requires_python: SpecifierSet,
        pyproject: PyProject,
        workspace: PyProject,
        pyprojects: PyProjectCache,
        uv: UvSettings,
    ) -> None:
        self.kind, self.path, self.name, self.options = kind, path, name, options
        self.pyproject, self.pyprojects = pyproject, pyprojects
        self._is_directory = path.is_dir()
        self.root = path if self._is_directory else path.parent
        self.requires_python = requires_python
        self._workspace = workspace
        self.needs_backend = kind is ProjectKind.PACKAGE and pyproject.has_dynamic_requirements
        self.has_uv_table = pyproject.has_uv_settings
        self.uv = uv
        self.lock: UvLock | PylockFile | ThirdPartyLock | None = self._find_lock()
        self._pipfile = self._find_pipfile()
        if self._pipfile:
            self.lock = self._pipfile.lock
        self.groups = options.groups or self._get_default_groups()
        self.requirements = self._read_requirements()
        self._check_extras_and_groups()
        self.declared = self._read_declared_dependencies()
        self.settings = self._read_settings()
        self.pixi = pixi.read_dependencies(pyproject, is_directory=self._is_directory)
        self._check_pixi()

    @property
    def _uses_project_files(self) -> bool:
        return self._is_directory and not self.options.requirements

    @property
    def _declares_requirements(self) -> bool:
        poetry_names = set(self.pyproject.get_tool_table("poetry", "dependencies")) - {"python"}
        return self.kind is ProjectKind.PACKAGE or bool(self.pyproject.dependencies or poetry_names)

    def _find_lock(self) -> UvLock | PylockFile | ThirdPartyLock | None:
        option_files, root = self.options.requirements, self.pyproject.directory
        if file := next(filter(is_valid_pylock_path, option_files), None):
            if len(option_files) > 1:
                raise WheeljarError(
                    f"{file.name} is a complete lock file, so it cannot be combined with others. "
                    "Give only that file with -r."
                )
            return _read_pylock(file)
        if not self._uses_project_files:
            file = self.path.with_name(self.path.name + ".lock")
            return UvLock(file) if self.kind is ProjectKind.SCRIPT and not option_files and file.is_file() else None
        if self.pyproject.has_metadata and (self._workspace.directory / "uv.lock").is_file():
            return UvLock(self._workspace.directory / "uv.lock")
        for file, read_lock in (
            (root / "pylock.toml", _read_pylock),
            (root / poetry.LOCK_FILE_NAME, poetry.read_lock),
            (pdm.find_lock_file(self.pyproject, self.pyprojects), pdm.read_lock),
        ):
            if file.is_file():
                return _read_pylock(file) if is_valid_pylock_path(file) else read_lock(file)
        return None

    def _find_default_requirements(self) -> list[Path]:
        if not self._uses_project_files or self._declares_requirements:
            return []
        return [file for file in sorted(self.path.iterdir()) if file.name.lower() == "requirements.txt"]

    def _find_pipfile(self) -> pipenv.Pipfile | None:
        """Other lock files take priority over Pipfile.lock.

        A Pipfile alone is used only if nothing else lists requirements.
        """
        if self.lock or not self._uses_project_files:
            return None
        is_locked = (self.path / pipenv.LOCK_FILE_NAME).is_file()
        is_only_source = not self._declares_requirements and not self._find_default_requirements()
        if is_locked or (is_only_source and (self.path / pipenv.PIPFILE_NAME).is_file()):
            return pipenv.Pipfile(self.path, self.options.groups, is_locked=is_locked)
        return None

    def _get_default_groups(self) -> tuple[str, ...]:
        """Return uv's default groups, unless ``[tool.wheeljar]`` sets ``groups``, even to an empty list."""
        is_configured = {"groups", "group"}.intersection(self.pyproject.get_tool_table("wheeljar"))
        if is_configured or not self._uses_project_files or isinstance(self.lock, (PylockFile, ThirdPartyLock)):
            return ()
        return tuple(list_default_groups(self.pyproject, list_uv_groups(self.pyproject)))

    def _read_requirements(self) -> ParsedRequirements:
        """Read the files given with -r. The default is requirements.txt, in a plain directory with no dependencies."""
        files = [file for file in self.options.requirements if not is_valid_pylock_path(file)]
        if not files and not self._pipfile and not isinstance(self.lock, UvLock):
            files = self._find_default_requirements()
        return read_requirements(files, self.pyproject.directory)

    def _check_extras_and_groups(self) -> None:
        """Reject an extra or a group that neither the project nor its lock defines."""
        extras = list_defined_extras(self.pyproject)
        groups = [*list_defined_groups(self.pyproject), *list_uv_groups(self._workspace)]
        groups += self._pipfile.groups if self._pipfile else []
        if isinstance(self.lock, PylockFile):
            document = self.lock.document
            extras += document.extras or ()
            groups += [*(document.dependency_groups or ()), *(document.default_groups or ())]
        check_names_defined(self.name, "group", self.groups, groups)
        if not self.needs_backend:
            check_names_defined(self.name, "extra", self.options.extras, extras)

    def _check_pixi(self) -> None:
        """Reject a project whose only dependencies are in a pixi manifest."""
        has_other_source = (
            self.lock
            or self.requirements.files
            or self.declared.standard_lines
            or self.declared.lines
            or self.needs_backend
        )
        if not has_other_source and (names := sorted(self.pixi.conda | self.pixi.pypi)):
            raise WheeljarError(
                f"{self.name} declares its dependencies ({', '.join(names)}) only in {self.pixi.location}, which "
                "wheeljar does not install from. List those that the program needs in [project] dependencies, "
                "which pixi reads too, or in a requirements file given with -r, which may be empty."
            )

    def _read_declared_dependencies(self) -> DeclaredDependencies:
        if self._is_directory:
            extras = self.options.extras
            declared = read_declared_dependencies(
                self.pyproject, self.name, extras, self.groups, needs_backend=self.needs_backend
            )
            add_workspace_groups(declared, self._workspace, self.pyproject, self.groups)
        elif self.kind is ProjectKind.WHEEL:
            line = f"{self.name}[{','.join(self.options.extras)}] @ {self.path.as_uri()}"
            declared = DeclaredDependencies(lines=[line])
        else:
            declared = DeclaredDependencies(lines=list(self.pyproject.dependencies))
        declared.lines += [*self.requirements.lines, *(self._pipfile.requirement_lines if self._pipfile else [])]
        return declared

    def _read_settings(self) -> InstallerSettings:
        settings, lock, pyproject = InstallerSettings(), self.lock, self.pyproject
        configured = pip.read_configured_options()
        file_options = [pip.PipOption(*option) for option in self.requirements.options]
        self.uv.add_connection_settings(settings)
        (self.uv.drop_pip_settings() if isinstance(lock, UvLock) else self.uv).add_install_settings(settings)
        pip.add_connection_settings(settings, [*file_options, *configured])
        pip.add_index_options(
            settings.pip_index_options, self._drop_overridden_options(configured), is_requirements_file=False
        )
        pip.add_index_options(settings.pip_index_options, file_options, is_requirements_file=True)
        if self._pipfile:  # Pipenv lets pip read its variables, but not its configuration files.
            configured = pip.read_configured_options(reads_files=False)
        elif isinstance(lock, (UvLock, ThirdPartyLock)):
            configured = []
        pip.add_install_settings(
            settings, [*configured, *file_options], self.requirements, canonicalize_name(self.name)
        )
        if self._pipfile:
            self._pipfile.add_settings(settings)
        elif self._is_managed_by("poetry"):
            poetry.add_settings(settings, pyproject, self.groups, lock if isinstance(lock, ThirdPartyLock) else None)
        elif self._is_managed_by("pdm"):
            pdm.add_settings(settings, pyproject, self.pyprojects, is_locked=bool(lock))
        if settings.indexes:
            settings.indexes += pip.to_fallback_indexes(file_options)
        index_urls = [index.url for index in settings.indexes]
        settings.connection.credential_urls[:0] = [*index_urls, *self.declared.lines, *settings.constraints]
        settings.connection.credential_urls += pyproject.document.list_url_strings()
        return settings

    def _is_managed_by(self, tool: str) -> bool:
        """Return whether the project uses ``tool``. An exported pylock.toml still needs its index credentials."""
        if isinstance(self.lock, ThirdPartyLock):
            return self.lock.command.startswith(tool)
        # "build" and "version" configure PDM's backend, which works with any installer.
        installer_keys = set(self.pyproject.get_tool_table(tool)) - {"build", "version"}
        return bool(installer_keys) and not isinstance(self.lock, UvLock)

    def _drop_overridden_options(self, options: list[pip.PipOption]) -> list[pip.PipOption]:
        overridden = {"index-url"} if self.uv.has_default_index else set()
        overridden |= {"extra-index-url", "no-index"} if self.uv.has_index else set()
        overridden |= {"find-links"} if self.uv.has_find_links else set()
        return [option for option in options if option.name not in overridden]

    @property
    def development_groups(self) -> set[str]:
        """The groups that the project or its workspace's root defines."""
        return set(map(canonicalize_name, [*list_uv_groups(self.pyproject), *list_uv_groups(self._workspace)]))

    def list_direct_requirements(self) -> set[str]:
        """Return the names that the user declared. A Pipfile.lock also adds indirect ones to ``declared``."""
        names = parse_requirement_names(self.declared.named_lines)
        return names - self._pipfile.indirect_names if self._pipfile else names

    def find_local_projects(self) -> list[PyProject]:
        """Return the other local projects: path dependencies, direct or indirect, and workspace members."""
        directories = self._list_required_paths()
        if self._workspace is not self.pyproject:
            directories.append(self._workspace.directory)
        reachable = self.pyprojects.find_reachable_projects(directories)
        return [pyproject for pyproject in reachable if pyproject is not self.pyproject]

    def find_local_packages(self) -> list[Path]:
        """Return the local wheels and sdists that a requirement names, or that are in a --find-links directory."""
        flat_urls = [index.url for index in self.settings.indexes if index.is_flat]
        links = [*self.settings.pip_index_options.find_links, *self.uv.flat_indexes, *flat_urls]
        link_files = [file for link in links if link.startswith("file:") for file in to_local_path(link).glob("*")]
        return list(filter(_is_package_file, [*self._list_required_paths(), *link_files]))

    def _list_required_paths(self) -> list[Path]:
        return [
            *self.pyproject.list_required_directories(),
            *map(to_local_path, LOCAL_URL.findall(" ".join(self.declared.lines))),
        ]

    def find_virtual_projects(self) -> set[str]:
        """Return the names of local projects with ``package = false``. Only their requirements are installed."""
        projects = [self.pyproject, *self.find_local_projects()]
        package_flags: dict[str, bool | None] = {}
        for pyproject in projects:
            project_name = canonicalize_name(pyproject.metadata.get_string("name"))
            package_flags[project_name] = pyproject.get_tool_table("uv").get_bool("package")
        for pyproject in reversed(projects):
            package_flags |= {name: flag for name, _, flag in pyproject.iter_path_sources() if flag is not None}
        return {name for name, is_package in package_flags.items() if is_package is False}

    def find_unused_requirements_files(self) -> list[Path]:
        """Return the requirements files next to the source that the build does not read."""
        root = self.pyproject.directory
        patterns = ("*requirements*.txt", "*requirements*.in", "*requirements*/*.txt", "environment.y*ml", "pipfile")
        top_level = sorted(root.iterdir()) if self._is_directory or self.kind is ProjectKind.SCRIPT else []
        nested = [file for path in top_level if "requirements" in path.name.lower() for file in sorted(path.glob("*"))]
        used_paths = set(map(os.path.realpath, self.requirements.files))
        if self._pipfile:
            used_paths.add(str(root / pipenv.PIPFILE_NAME))
        return [
            file
            for file in (*top_level, *nested)
            if any(map(Path(file.relative_to(root).as_posix().lower()).match, patterns))
            and os.path.realpath(file) not in used_paths
        ]


def _is_package_file(file: Path) -> bool:
    try:
        (parse_wheel_filename if file.suffix == ".whl" else parse_sdist_filename)(file.name)
    except ValueError:
        return False
    return True


def _read_pylock(file: Path) -> PylockFile:
    try:
        return PylockFile(file, Pylock.from_dict({"packages": [], **read_toml(file).values}))
    except PylockValidationError as error:
        raise WheeljarError(f"{file} is not a valid pylock.toml: {error}. Write it again.") from None
