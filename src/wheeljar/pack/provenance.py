"""What an archive records about its build: its name, version, commit and time."""

import os
import subprocess
from datetime import UTC, datetime

from wheeljar.boot.archive.properties import serialize_properties
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.files.git import GIT_REPOSITORY_ENV_VARS, describe_git_error
from wheeljar.progress import Progress
from wheeljar.project.model import Project, ProjectKind, find_repository_root


def read_source_date() -> datetime | None:
    """Return the time in SOURCE_DATE_EPOCH, if it is set."""
    value = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    try:
        if value and int(value) >= 1 << 32:  # A zip's dates end in 2107.
            raise ValueError
        return datetime.fromtimestamp(int(value), UTC) if value else None
    except ValueError, OverflowError, OSError:
        raise WheeljarError(
            f"SOURCE_DATE_EPOCH is {value!r}. Set it to whole seconds since 1970, or unset it."
        ) from None


def format_build_info(project: Project, name: str, version: str, progress: Progress | None = None) -> bytes:
    """Return the contents of build-info.properties.

    The time comes from SOURCE_DATE_EPOCH or the last commit, so that builds are reproducible. The project's own keys
    take priority, so that a build outside git can be given its commit.
    """
    commit, commit_time = _read_last_commit(project, progress or Progress())
    time = read_source_date() or commit_time
    defaults = {
        "artifact": name,
        "name": name,
        "version": version,
        "commit": commit,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else "",
    }
    values = defaults | dict(project.options.build_info)
    properties = {f"build.{key}": value for key, value in values.items() if value or key not in defaults}
    return serialize_properties(properties)


def _read_last_commit(project: Project, progress: Progress) -> tuple[str, datetime | None]:
    if project.kind is ProjectKind.REQUIREMENT or not find_repository_root(project.root):
        return "", None
    # With --ignore-missing, a repository that has no commit yet gives no output and no error.
    command = ["git", "-c", "log.showSignature=false", "log", "-1", "--format=%H %ct", "--ignore-missing", "HEAD", "--"]
    environ = {name: value for name, value in os.environ.items() if name not in GIT_REPOSITORY_ENV_VARS}
    try:
        output = subprocess.run(command, cwd=project.root, env=environ, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = f"cannot run git: {error.strerror}" if isinstance(error, OSError) else describe_git_error(error.stderr)
        if "commit" not in project.options.build_info:
            progress.warn(f"the build information has no commit: {cause}")
        return "", None
    if not output:
        return "", None
    commit, seconds = output.decode().split()
    return commit, datetime.fromtimestamp(int(seconds), UTC)
