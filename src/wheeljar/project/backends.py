"""Predicts how a project's build backend behaves, from the project's settings."""

import codecs
import json
import re

from wheeljar.project.toml import ConfigTable

#: Backends that write only the wheel, unless the project gives them a hook or a script to run.
_NON_MODIFYING_BACKENDS = ("hatchling.build", "flit_core.buildapi", "uv_build", "poetry.core.masonry.api")
_BUILD_HOOK_TABLES = ("hatch.build.hooks", "hatch.build.targets.wheel.hooks", "poetry-dynamic-versioning")
#: Backends that only copy files, each with the one build requirement that it may have. Poetry's is omitted, since it
#: runs git to list the files.
_COPY_ONLY_BACKENDS = {
    "hatchling.build": "hatchling",
    "flit_core.buildapi": "flit[-_]core",
    "uv_build": "uv[-_]build",
    "setuptools.build_meta": "setuptools",
}
#: Settings that run code, read variables or other files, include external files, or rename files.
_DYNAMIC_SETTINGS = re.compile(
    r'force-include|backend-path|cmdclass|ext-modules|\{env:|\.\.[/\\]|"(hooks|attr|sources)":|": \[?"(/|~|\w:[/\\])'
)
_BACKEND_TABLES = ("build-system", "project", "tool.hatch", "tool.setuptools", "tool.flit", "tool.uv.build-backend")


class BuildBackend:
    def __init__(self, document: ConfigTable) -> None:
        self._document = document
        self._directory = document.file.parent
        self._metadata = document.get_table("project")
        #: Empty if the project names none.
        self.name = document.get_table("build-system").get_string("build-backend")

    def _get_tool_table(self, dotted_key: str) -> ConfigTable:
        return self._document.get_table("tool", *dotted_key.split("."))

    def _has_config_match(self, pattern: bytes) -> bool:
        files = (self._directory / name for name in ("pyproject.toml", "setup.py", "setup.cfg"))
        return any(re.search(pattern, file.read_bytes()) for file in files if file.is_file())

    @property
    def leaves_source_unmodified(self) -> bool:
        return (
            self.name in _NON_MODIFYING_BACKENDS
            and "build" not in self._get_tool_table("poetry")
            and not any(map(self._get_tool_table, _BUILD_HOOK_TABLES))
        )

    @property
    def writes_during_metadata_build(self) -> bool:
        """Whether building the metadata writes to the project's directory.

        We redirect setuptools' own files, so setuptools counts only if a plugin writes a version file.
        """
        if (self.name or "setuptools").startswith("setuptools"):
            return self._has_config_match(rb"version[_-]file|write[_-]to")
        return not self.leaves_source_unmodified

    @property
    def uses_vcs_version(self) -> bool:
        vcs_pattern = rb"scm|vcs|git\b|version(eer|ing)|pbr|dunamai"
        return "version" not in self._metadata and self._has_config_match(vcs_pattern)

    @property
    def settings_text(self) -> str:
        """The parts of pyproject.toml that a backend reads, as text to search."""
        tables = [self._document.get_table(*key.split(".")).values for key in _BACKEND_TABLES]
        return json.dumps(tables, ensure_ascii=False, default=str)

    @property
    def is_copy_only(self) -> bool:
        """Whether it is in ``_COPY_ONLY_BACKENDS``, with no hook, plugin or dynamic metadata."""
        package = _COPY_ONLY_BACKENDS.get(self.name)
        requirements = self._document.get_table("build-system").get_strings("requires")
        # A version that Hatch reads from a file is safe: that file is named in pyproject.toml.
        safe_fields = {"version"} if set(self._get_tool_table("hatch.version")) == {"path"} else set()
        return (
            bool(package and requirements and self._metadata)
            and all(re.match(rf"({package}|wheel)(?! *[-\w.@\[])", line) for line in requirements)
            and safe_fields.issuperset(self._metadata.get_strings("dynamic"))
            and not any((self._directory / name).exists() for name in ("setup.py", "setup.cfg", "hatch.toml"))
            and not _DYNAMIC_SETTINGS.search(self.settings_text)
        )

    def create_patched_pyproject(self) -> bytes | None:
        """Return a patched pyproject.toml for the backend, or None if no patch is needed."""
        file = self._directory / "pyproject.toml"
        if not file.is_file():
            return None if (self._directory / "setup.py").is_file() else b""  # uv does not accept setup.cfg alone.
        original = file.read_bytes()
        text = original.removeprefix(codecs.BOM_UTF8)
        if "build-system" not in self._document and "name" in self._get_tool_table("poetry"):
            text += b'\n[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
        return text if text != original else None
