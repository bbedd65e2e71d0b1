"""Detects the dependencies in a pixi manifest. wheeljar cannot install them, so they must be declared elsewhere."""

from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheeljar.project.pyproject import PyProject
from wheeljar.project.toml import ConfigTable, read_optional_toml

#: The conda packages that every environment has, and that an application does not import.
_INTERPRETER_PACKAGES = {"python", "python-freethreading", "python-gil", "pip"}


class PixiDependencies(NamedTuple):
    """The dependency names of pixi's default environment."""

    #: The file, or the table and its file, for messages.
    location: str
    conda: set[str]
    pypi: set[str]


def read_dependencies(pyproject: PyProject, *, is_directory: bool) -> PixiDependencies:
    """As in pixi, a directory's pixi.toml takes priority over ``[tool.pixi]``."""
    manifest = read_optional_toml(pyproject.directory / "pixi.toml") if is_directory else None
    location = str(manifest.file) if manifest else f"[tool.pixi] in {pyproject.document.file}"
    manifest = manifest or pyproject.get_tool_table("pixi")
    conda: set[str] = set()
    pypi: set[str] = set()
    for table in _list_default_tables(manifest):
        for key, names in (("dependencies", conda), ("run-dependencies", conda), ("pypi-dependencies", pypi)):
            entries = table.get_table(key).values
            names.update(canonicalize_name(name) for name, entry in entries.items() if not _is_self_reference(entry))
    return PixiDependencies(location, conda - _INTERPRETER_PACKAGES, pypi)


def _list_default_tables(manifest: ConfigTable) -> list[ConfigTable]:
    """Return the default environment's features, and their tables for each platform."""
    environments = manifest.get_table("environments")
    if isinstance(environments.values.get("default"), dict):
        feature_names = environments.get_table("default").get_strings("features")
    else:
        feature_names = environments.get_strings("default")
    features = [
        manifest,
        manifest.get_table("package"),
        *(manifest.get_table("feature", name) for name in feature_names),
    ]
    return [
        *features,
        *(feature.get_table("target", name) for feature in features for name in feature.get_table("target")),
    ]


def _is_self_reference(entry: object) -> bool:
    """Return whether ``entry`` installs the project itself, like the one that `pixi init` writes."""
    return isinstance(entry, dict) and entry.get("path") in (".", "./")
