"""Reads a project's metadata from ``pyproject.toml`` and ``setup.cfg``, or from a script's PEP 723 block."""

import configparser
import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.backends import BuildBackend
from wheeljar.project.requirements import to_local_path
from wheeljar.project.toml import ConfigTable, read_optional_toml, read_text

LOCAL_URL = re.compile(r"(?<!\+)file://[^\s\[;#]+")


class PyProject:
    """A project's metadata. Only ``wheeljar.project`` should use the raw tables."""

    def __init__(self, document: ConfigTable) -> None:
        self.document = document
        self.directory = document.file.parent
        self.metadata = document.get_table("project")
        self.dependencies = (self.metadata or document).get_strings("dependencies")
        self.backend = BuildBackend(document)
        self._dynamic_fields = set(self.metadata.get_strings("dynamic"))
        self._member_patterns = self.get_tool_table("uv", "workspace").get_strings("members")

    def get_tool_table(self, *keys: str) -> ConfigTable:
        return self.document.get_table("tool", *keys)

    @property
    def has_metadata(self) -> bool:
        return "project" in self.document

    @property
    def has_uv_settings(self) -> bool:
        return bool(self.get_tool_table("uv"))

    @property
    def is_uv_workspace(self) -> bool:
        return "workspace" in self.get_tool_table("uv")

    @cached_property
    def setup_metadata(self) -> dict[str, str]:
        """The name and requires-python from setup.cfg."""
        if not (file := self.directory / "setup.cfg").is_file():
            return {}
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(file), file.name)
        except configparser.Error as error:
            reason = str(error).splitlines()[0]
            raise WheeljarError(f"cannot read {file}: {reason} Correct it and build again.") from None
        keys = {"name": ("metadata", "name"), "requires-python": ("options", "python_requires")}
        return {key: parser.get(*option) for key, option in keys.items() if parser.has_option(*option)}

    @cached_property
    def is_package(self) -> bool:
        for tool, key in (("uv", "package"), ("poetry", "package-mode"), ("pdm", "distribution")):
            if (flag := self.get_tool_table(tool).get_bool(key)) is not None:
                return flag
        if "build-system" in self.document or (self.directory / "setup.py").is_file() or "name" in self.setup_metadata:
            return True
        if "name" in self.get_tool_table("poetry"):
            return True
        if not self.has_metadata:
            return False
        # With no backend named, infer it from the layout and metadata. `uv init` also creates unpackaged projects.
        has_src_layout = any(self.directory.glob("src/*/__init__.py")) and not any(self.directory.glob("*.py"))
        declared = {"scripts", "gui-scripts", "entry-points", "dynamic"}.intersection(self.metadata)
        return bool(declared or has_src_layout or "setuptools" in self.get_tool_table())

    @property
    def has_only_poetry_dependencies(self) -> bool:
        """Whether ``[tool.poetry]`` has the dependencies, and ``[project]`` none."""
        standard_keys = {"dependencies", "optional-dependencies"}.intersection(self.metadata)
        return bool(self.get_tool_table("poetry")) and "poetry" in (self.backend.name or "poetry") and not standard_keys

    @property
    def has_dynamic_requirements(self) -> bool:
        """Whether its requirements are dynamic, so that the build backend must run to find them."""
        is_static = self.has_metadata and not self._dynamic_fields & {"dependencies", "optional-dependencies"}
        return not is_static and not self.has_only_poetry_dependencies

    @property
    def writes_during_resolution(self) -> bool:
        """Whether its backend writes to the project when uv requests the metadata."""
        resolved_fields = {"version", "dependencies", "optional-dependencies"}
        is_static = self.has_metadata and not self._dynamic_fields & resolved_fields
        return not is_static and self.backend.writes_during_metadata_build

    def iter_path_sources(self) -> Iterator[tuple[str, Path, bool | None]]:
        """Yield the name, path and ``package`` flag of each uv or Poetry path dependency."""
        poetry = self.get_tool_table("poetry")
        groups = (poetry.get_table("group", name, "dependencies") for name in poetry.get_table("group"))
        for table in (self.get_tool_table("uv", "sources"), poetry.get_table("dependencies"), *groups):
            for name in table:
                for source in table.coerce_tables(name, "version"):
                    if "path" in source:
                        path = self.directory / source.get_string("path")
                        yield canonicalize_name(name), path, source.get_bool("package")

    def list_required_directories(self) -> list[Path]:
        """Return the directories of its path dependencies and workspace members."""
        urls = " ".join(
            [*self.metadata.list_url_strings(), *self.document.get_table("dependency-groups").list_url_strings()]
        )
        urls = re.sub(r"file:///\$\{PROJECT_ROOT}|\{root:uri}", lambda _: self.directory.as_uri(), urls)
        url_paths = map(to_local_path, LOCAL_URL.findall(urls))
        source_paths = (path for _, path, _ in self.iter_path_sources())
        return [*self.expand_globs(self._member_patterns), *source_paths, *url_paths]

    def expand_globs(self, patterns: list[str]) -> list[Path]:
        names = (name for pattern in patterns for name in glob.glob(pattern, root_dir=self.directory, recursive=True))
        return [Path(os.path.abspath(self.directory / name)) for name in names]

    def list_uv_members(self) -> list[Path]:
        patterns = self.get_tool_table("uv", "workspace").get_strings("exclude")
        excluded = [os.path.abspath(self.directory / pattern) for pattern in patterns]
        members = self.expand_globs(self._member_patterns)
        return [path for path in members if not any(fnmatch(str(path), pattern) for pattern in excluded)]


class PyProjectCache(dict[Path, PyProject]):
    """Loads each directory's pyproject.toml on first use. A directory without one gets an empty ``PyProject``."""

    def __missing__(self, directory: Path) -> PyProject:
        return self.setdefault(directory, PyProject(read_optional_toml(directory / "pyproject.toml")))

    def iter_ancestors(self, directory: Path) -> Iterator[PyProject]:
        """Yield the projects above ``directory``, nearest first. Like uv, skip unreadable files."""
        for parent in directory.parents:
            try:
                if os.path.isfile(parent / "pyproject.toml"):
                    yield self[parent]
            except OSError, WheeljarError:
                continue

    def find_workspace_root(self, pyproject: PyProject) -> PyProject:
        """Return the root of ``pyproject``'s uv workspace, or else ``pyproject``."""
        nearest = None if pyproject.is_uv_workspace else next(self.iter_ancestors(pyproject.directory), None)
        return nearest if nearest and pyproject.directory in nearest.list_uv_members() else pyproject

    def find_uv_members(self, directory: Path) -> dict[str, PyProject]:
        """Return the members of the uv workspace that contains ``directory``, if any, by normalized name."""
        nearest = next(self.iter_ancestors(directory / "pyproject.toml"), None)
        if nearest is None or not (root := self.find_workspace_root(nearest)).is_uv_workspace:
            return {}
        projects = [root, *(self[path] for path in root.list_uv_members())]
        members = (project for project in projects if project.has_metadata)
        return {canonicalize_name(member.metadata.get_string("name")): member for member in members}

    def find_reachable_projects(self, directories: list[Path]) -> list[PyProject]:
        """Return the projects in ``directories`` and their transitive local dependencies."""
        projects: dict[Path, PyProject] = {}
        pending = list(directories)
        while pending:
            directory = Path(os.path.abspath(pending.pop()))
            if directory.is_dir() and directory not in projects:
                projects[directory] = self[directory]
                pending += projects[directory].list_required_directories()
        return list(projects.values())
