"""The settings that affect how a wheel is built, apart from its source and its Python."""

import os
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from wheeljar.cache.build_cache import hash_values
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.installers.settings import ALL_PACKAGES

#: A backend may read any variable, such as CMAKE_ARGS, so variables are part of the cache key. These are omitted,
#: because they differ between terminals and runs.
_IGNORED_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|COLORTERM|WINDOWID|DISPLAY|STY|TMPDIR|INVOCATION_ID|JOURNAL_STREAM|UV_OFFLINE"
    r"|(TERM|TMUX|SSH_|GPG_|XDG_SESSION|DBUS_|VSCODE_|ITERM_|KITTY_|WT_|WHEELJAR_|GITHUB_|RUNNER_|ACTIONS_|CI_).*"
)
#: The variables that affect a backend that only copies files, or which version of it is installed.
_COPY_ONLY_VARIABLE_PREFIXES = ("SOURCE_DATE_EPOCH", "HATCH_", "SETUPTOOLS_", "FLIT_", "UV_", "PIP_", "DIST_")


class BuildConfig:
    def __init__(self, inputs: ProjectInputs, name: str, directory: Path | None = None) -> None:
        settings, name = inputs.settings.source_build, canonicalize_name(name)
        keys = [ALL_PACKAGES, name, *([directory.as_uri()] if directory else [])]
        self._inputs = inputs
        #: Without isolation the backend sees whatever the user has installed, so an earlier wheel cannot be reused.
        self.is_isolated = not settings.no_build_isolation.intersection(keys)
        self.arguments = [f"--config-setting={pair}" for key in keys for pair in settings.config_settings.get(key, [])]
        self.env_vars = settings.env_vars.get(name, {})
        self.constraints = [line for key in keys for line in settings.constraints.get(key, [])]
        #: Whether the backend runs in isolation, with no extra settings, variables or dependencies.
        self.is_default = self.is_isolated and not (
            self.arguments or self.env_vars or name in settings.with_extra_dependencies
        )
        if not self.is_isolated:
            self.arguments.append("--no-build-isolation")

    def compute_cache_key(self, *, is_copy_only: bool = False) -> str:
        settings = self._inputs.settings
        names = [name for name in sorted(os.environ) if not _IGNORED_VARIABLES.fullmatch(name)]
        environ = [
            (name, os.environ[name])
            for name in names
            if name.startswith(_COPY_ONLY_VARIABLE_PREFIXES) or not is_copy_only
        ]
        # The indexes decide which backend is found.
        index_settings = [settings.indexes, settings.pip_index_options, self._inputs.uv.fingerprint]
        return hash_values(repr([self.arguments, self.env_vars, self.constraints, environ, index_settings]))
