"""Runs `uv pip compile` on what a project declares, with the settings of the project's own tool."""

import os
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging import pylock

from wheeljar.indexes.uv import UvError
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.installers.settings import ALL_PACKAGES
from wheeljar.project.pyproject import LOCAL_URL
from wheeljar.project.requirements import parse_requirement_names
from wheeljar.resolve.legacy_releases import LegacyReleaseResolver
from wheeljar.resolve.pins import PinSet
from wheeljar.resolve.pylocks import parse_uv_pylock
lazy from wheeljar.cache.source_overlay import SourceOverlay

_ONLY_BINARY = f"--only-binary={ALL_PACKAGES}"


class UvResolver:
    def __init__(
        self, inputs: ProjectInputs, overlay: SourceOverlay | None, uv_runner: UvRunner, legacy: LegacyReleaseResolver
    ) -> None:
        self._inputs = inputs
        self._declared, self._settings = inputs.declared, inputs.settings
        self._overlay = overlay
        self._uv_runner = uv_runner
        self._legacy_resolver = legacy
        self._virtual_projects = inputs.find_virtual_projects()

    def compile_requirements(
        self,
        scope: list[str],
        pins: PinSet,
        *,
        extra_lines: Iterable[str] = (),
        constraints: Iterable[str] = (),
        env_vars: dict[str, str] | None = None,
        resolver_log: list[str] | None = None,
    ) -> pylock.Pylock:
        """Resolve for the Pythons and systems that the uv arguments in ``scope`` select."""
        declared, settings = self._declared, self._settings
        lines = [*declared.lines, *extra_lines]
        if not (declared.file or declared.groups or lines):
            return parse_uv_pylock({"lock-version": "1.0", "created-by": "wheeljar"})
        output = self._uv_runner.connection.write_temp_file("pylock.toml", b"")
        arguments: list[str | Path] = ["pip", "compile", "--format", "pylock.toml", "--no-header", *scope]
        # Override [tool.uv.pip], which is meant for the user's own runs of uv.
        arguments.append("--no-all-extras")
        if "--universal" not in scope:
            arguments.append("--no-universal")
        arguments += [f"--output-file={output}", *self._iter_setting_arguments()]
        pinned_names = parse_requirement_names(pins.overrides)
        overrides = [line for line in settings.overrides if not parse_requirement_names([line]) & pinned_names]
        for option, option_lines in (
            ("constraints", [*settings.constraints, *pins.constraints, *constraints]),
            ("overrides", [*pins.overrides, *overrides]),
            ("excludes", settings.excludes),
            ("build-constraints", settings.source_build.constraints.get(ALL_PACKAGES, [])),
        ):
            if option_lines:
                content = self._format_requirements(option_lines).encode()
                arguments += [f"--{option}", self._uv_runner.connection.write_temp_file("listed.txt", content)]
        if declared.file:
            arguments.append(declared.file)
        if lines:
            arguments.append("-")
        arguments += [f"--extra={name}" for name in declared.extras]
        arguments += [f"--group={name}" for name in declared.groups]

        def run_compile(*refreshed: str) -> Any:
            output.unlink(missing_ok=True)  # uv would prefer the versions in it.
            self._uv_runner.run_uv(
                *arguments,
                *(f"--refresh-package={name}" for name in refreshed),
                directory=self._overlay.to_overlay_path(self._inputs.root) if self._overlay else self._inputs.root,
                environment=env_vars,
                standard_input=self._format_requirements(lines),
                may_retry_offline=bool(pins.pins) and not refreshed,
                extra_settings=self._legacy_resolver.create_uv_settings(),
                resolver_log=resolver_log,
            )
            return _make_paths_absolute(tomllib.loads(output.read_text("utf-8")), output.parent)

        try:
            document = run_compile()
        except UvError as error:
            # pip's only-binary allows directories and git commits, so retry without it. select_artifacts enforces it.
            if _ONLY_BINARY not in arguments or not error.is_build_disabled:
                raise
            arguments.remove(_ONLY_BINARY)
            document = run_compile()
        if stale := set(self._find_possibly_stale_projects(document)):
            document = run_compile(*stale)
        packages = [package for package in document.get("packages", []) if self._should_install(package)]
        for directory in (package["directory"] for package in packages if self._overlay and "directory" in package):
            directory["path"] = str(self._get_original_path(directory["path"]))
        return parse_uv_pylock({**document, "packages": packages})

    def _iter_setting_arguments(self) -> Iterator[str]:
        settings = self._settings
        yield "--no-deps" if ALL_PACKAGES in settings.metadata_overrides else "--deps"
        # ALL_PACKAGES goes first, since it overrides the preceding options.
        for name, is_binary in sorted(settings.binary_policy.items(), key=lambda item: item[0] != ALL_PACKAGES):
            yield f"--{'only' if is_binary else 'no'}-binary={name}"
        for name, is_allowed in settings.prereleases.items():
            mode = "allow" if is_allowed else "disallow"
            yield f"--prerelease={mode}" if name == ALL_PACKAGES else f"--prerelease-package={name}={mode}"
        if settings.exclude_newer:
            yield f"--exclude-newer={settings.exclude_newer}"
        if ALL_PACKAGES in settings.source_build.no_build_isolation:
            yield "--no-build-isolation"
        for name, pairs in settings.source_build.config_settings.items():
            yield from (f"--config-settings-package={name}:{pair}" for pair in pairs if ":" not in name)

    def _format_requirements(self, lines: list[str]) -> str:
        text, overlay = "\n".join(lines), self._overlay
        return LOCAL_URL.sub(lambda url: overlay.to_overlay_url(url[0]), text) if overlay else text

    def _get_original_path(self, path: str) -> Path:
        return self._overlay.to_original_path(Path(path)) if self._overlay else Path(path)

    def _find_possibly_stale_projects(self, document: dict[str, Any]) -> Iterator[str]:
        """Yield the local projects that uv read outside the overlay. It may have cached their old requirements."""
        if self._uv_runner.connection.is_offline:
            return
        for package in document.get("packages", []):
            path = package.get("directory", {}).get("path")
            if (
                path
                and self._get_original_path(path) == Path(path)
                and self._inputs.pyprojects[Path(path)].has_dynamic_requirements
            ):
                yield package["name"]

    def _should_install(self, package: dict[str, Any]) -> bool:
        return "directory" not in package or package["name"] not in self._virtual_projects


def _make_paths_absolute(value: Any, base: Path) -> Any:
    if isinstance(value, list):
        return [_make_paths_absolute(item, base) for item in value]
    if isinstance(value, dict):
        return {
            key: os.path.abspath(base / item) if key == "path" else _make_paths_absolute(item, base)
            for key, item in value.items()
        }
    return value
