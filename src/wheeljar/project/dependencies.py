"""Reads a project's declared requirements for the selected extras and groups, in any tool's format."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name
lazy from packaging.dependency_groups import resolve_dependency_groups

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.installers import poetry
from wheeljar.project.options import suggest_alternatives
from wheeljar.project.pyproject import PyProject
from wheeljar.project.requirements import convert_egg_fragment, parse_valid_requirements
from wheeljar.project.toml import ConfigTable
from wheeljar.project.url_credentials import strip_credentials

_OPTION_OR_URL = re.compile(r"-|[\w+]+:")


@dataclass
class DeclaredDependencies:
    #: A file in the project's directory that uv reads directly, and the extras and groups to take from it.
    #: A group of another file is written ``PATH:GROUP``.
    file: str = ""
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    #: The requirements that the file lists for those extras and groups.
    standard_lines: list[str] = field(default_factory=list)
    #: All other requirements, as lines of a requirements file.
    lines: list[str] = field(default_factory=list)

    @property
    def named_lines(self) -> list[str]:
        """The requirements with a name that can be read without a backend."""
        return [line for line in (*self.standard_lines, *self.lines) if not _OPTION_OR_URL.match(line)]


def list_defined_extras(pyproject: PyProject) -> list[str]:
    return [*pyproject.metadata.get_table("optional-dependencies"), *pyproject.get_tool_table("poetry", "extras")]


def list_uv_groups(pyproject: PyProject) -> list[str]:
    groups = list(pyproject.document.get_table("dependency-groups"))
    return [*groups, "dev"] if "dev-dependencies" in pyproject.get_tool_table("uv") else groups


def list_defined_groups(pyproject: PyProject) -> list[str]:
    groups = [
        *list_uv_groups(pyproject),
        *pyproject.get_tool_table("poetry", "group"),
        *pyproject.get_tool_table("pdm", "dev-dependencies"),
    ]
    return [*groups, "dev"] if "dev-dependencies" in pyproject.get_tool_table("poetry") else groups


def check_names_defined(project_name: str, kind: str, names: Iterable[str], defined: list[str]) -> None:
    for name in names:
        if canonicalize_name(name) not in map(canonicalize_name, defined):
            hint = suggest_alternatives(name, set(defined)) if defined else f"It has no {kind}s, so leave that out."
            raise WheeljarError(f"{project_name} has no {kind} {name!r}. {hint}")


def read_declared_dependencies(
    pyproject: PyProject, name: str, extras: tuple[str, ...], selected_groups: Iterable[str], *, needs_backend: bool
) -> DeclaredDependencies:
    declared = DeclaredDependencies()
    if needs_backend:
        has_only_setup_py = (pyproject.directory / "setup.py").is_file() and not pyproject.document.file.is_file()
        declared.file = "setup.py" if has_only_setup_py else "pyproject.toml"
    elif pyproject.has_metadata and not pyproject.has_only_poetry_dependencies:
        declared.file = "pyproject.toml"
    declared.extras = list(extras) if declared.file else []
    groups = poetry.expand_included_groups(pyproject, selected_groups)
    declared.groups = [group for group in list_uv_groups(pyproject) if canonicalize_name(group) in groups]
    lines = [*pyproject.metadata.get_strings("dependencies"), *_expand_groups(pyproject, declared.groups)]
    declared.standard_lines = _expand_extras(lines, extras, name, pyproject.metadata.get_table("optional-dependencies"))
    declared.lines = poetry.list_requirement_lines(pyproject, extras, groups, declared.standard_lines)
    pdm_groups = pyproject.get_tool_table("pdm", "dev-dependencies")
    for group in (group for group in pdm_groups if canonicalize_name(group) in groups):
        declared.lines += (convert_egg_fragment(line.removeprefix("-e ")) for line in pdm_groups.get_strings(group))
    return declared


def add_workspace_groups(
    declared: DeclaredDependencies, root: PyProject, member: PyProject, selected_groups: Iterable[str]
) -> None:
    """Add the ``selected_groups`` that only the workspace's ``root`` defines. As in uv, ``member`` takes priority."""
    inherited = set(map(canonicalize_name, selected_groups)) - set(map(canonicalize_name, list_defined_groups(member)))
    groups = [group for group in list_uv_groups(root) if canonicalize_name(group) in inherited]
    root_file = os.path.relpath(root.document.file, member.directory)
    declared.groups += (f"{root_file}:{group}" for group in groups)
    declared.standard_lines += _expand_groups(root, groups)


def _expand_groups(pyproject: PyProject, groups: list[str]) -> list[str]:
    if not groups:
        return []
    table = pyproject.document.get_table("dependency-groups")
    lines = pyproject.get_tool_table("uv").get_strings("dev-dependencies") if "dev" in groups else []
    # We need only the names here. uv accepts some lines that the standard does not, such as PDM's `-e`.
    valid_groups = {
        name: [item for item in items if not isinstance(item, str) or any(parse_valid_requirements([item]))]
        for name, items in table.values.items()
        if isinstance(items, list)
    }
    try:
        return [*lines, *resolve_dependency_groups(valid_groups, *(name for name in groups if name in table))]
    except ExceptionGroup as errors:
        reason = strip_credentials(str(errors.exceptions[0]))
        raise WheeljarError(f"cannot read [dependency-groups] in {table.file}: {reason}. Correct it.") from None


def _expand_extras(lines: list[str], extras: Iterable[str], project_name: str, table: ConfigTable) -> list[str]:
    """Return ``lines`` plus the requirements of ``extras``, following references to the project's other extras."""
    unexpanded = {canonicalize_name(extra): extra for extra in table}
    expanded, pending = [], set(extras)
    while lines or pending:
        expanded += lines
        for requirement in parse_valid_requirements(line for line in lines if "[" in line):
            if canonicalize_name(requirement.name) == canonicalize_name(project_name):
                pending |= requirement.extras
        names = sorted(set(map(canonicalize_name, pending)) & unexpanded.keys())
        lines, pending = [line for name in names for line in table.get_strings(unexpanded.pop(name))], set()
    return expanded
