"""Runs the copy of uv that is installed with wheeljar."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.installers.uv import UvSettings
from wheeljar.project.url_credentials import strip_credentials

# Look this up before any thread starts, because it initializes sysconfig, which is not thread-safe.
_UV_EXECUTABLE = find_uv_bin()
#: These would point uv at another project, or conflict with its arguments.
_REMOVED_ENV_VARS = (
    "UV_PROJECT",
    "UV_WORKING_DIR",
    "UV_FROZEN",
    "UV_LOCKED",
    "UV_NO_GROUP",
    "UV_NO_DEV",
    "UV_DEV",
    "UV_NO_DEFAULT_GROUPS",
)
#: Variables that may hold relative paths, each with its separator. uv runs in another directory, so we adjust them.
_PATH_ENV_VAR_SEPARATORS = {
    **dict.fromkeys(("UV_CACHE_DIR", "UV_CONFIG_FILE", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "NETRC"), "\0"),
    **dict.fromkeys(
        ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_BUILD_CONSTRAINT"), " "
    ),
    "UV_FIND_LINKS": ",",
    "SSL_CERT_DIR": os.pathsep,
}
_STATUS_LINE = re.compile(r"^(Using CPython |Resolved \d+ package|Building wheel\.\.\.).*\n", re.MULTILINE)
#: A log record may span lines. It ends where the next record or one of uv's own messages starts.
_LOG_RECORD = re.compile(r"^(DEBUG|INFO|WARN) .*\n((?!DEBUG |INFO |WARN |error:|warning:).*\n)*", re.MULTILINE)


class UvError(WheeljarError):
    """uv failed. The message is uv's error output."""

    @property
    def is_network_error(self) -> bool:
        return bool(re.search(r"Failed to fetch|error sending request|Git operation failed", str(self)))

    @property
    def is_missing_interpreter(self) -> bool:
        """Whether no interpreter matches. uv may instead report a version that never existed, or an inactive shim."""
        pattern = "No interpreter found|Invalid version request|Failed to inspect Python interpreter from .*search path"
        return bool(re.search(pattern, str(self)))

    @property
    def is_build_disabled(self) -> bool:
        return bool(re.search("Building source distributions.* is disabled", str(self)))


@contextmanager
def override_required_version(settings: UvSettings) -> Iterator[dict[str, str]]:
    """Yield the environment variables that let uv run although the ``required-version`` setting excludes it.

    That setting pins the user's own uv. wheeljar installs a separate one, and never writes the lock file with it.
    """
    if not settings.excludes_installed_uv:
        yield {}
        return
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "uv.toml").resolve()
        file.write_text(settings.to_merged_toml(include_indexes=True, directory=file.parent), encoding="utf-8")
        yield {"UV_CONFIG_FILE": str(file)}


def _rebase_path(directory: Path, path: str, *, may_be_missing: bool) -> str:
    """Rebase a relative ``path`` on ``directory``. It is not made absolute, since a lock may have recorded it."""
    if not path or os.path.isabs(path) or not (may_be_missing or os.path.exists(path)):
        return path
    try:
        return os.path.join(os.curdir, os.path.relpath(path, directory))
    except ValueError:  # On another drive.
        return os.path.abspath(path)


def run_uv(
    *arguments: str | Path,
    directory: Path,
    environment: Mapping[str, str | None] | None = None,
    standard_input: str = "",
    resolver_log: list[str] | None = None,
) -> str:
    """Run uv and return its standard output. A value of None in ``environment`` unsets that variable.

    If ``resolver_log`` is given, the debug log of uv's resolver is appended to it, even if uv fails.
    """
    merged = {**os.environ, **dict.fromkeys(_REMOVED_ENV_VARS), **(environment or {})}
    if resolver_log is not None:
        merged["RUST_LOG"] = "uv_resolver::resolver=debug"
    env_vars = {name: value for name, value in merged.items() if value is not None}
    for name in env_vars.keys() & _PATH_ENV_VAR_SEPARATORS.keys():
        separator, is_cache = _PATH_ENV_VAR_SEPARATORS[name], name == "UV_CACHE_DIR"
        paths = (_rebase_path(directory, path, may_be_missing=is_cache) for path in env_vars[name].split(separator))
        env_vars[name] = separator.join(paths)
    result = subprocess.run(
        [_UV_EXECUTABLE, "--color", "never", "--no-progress", *arguments],
        cwd=directory,
        env=env_vars,
        input=standard_input,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    message = result.stderr
    if resolver_log is not None:
        resolver_log.append(message)
        message = _LOG_RECORD.sub("", message)
    if result.returncode:
        raise UvError(strip_credentials(_STATUS_LINE.sub("", message).strip()))
    return result.stdout
