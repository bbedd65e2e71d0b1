"""Runs `uv export` to get a ``pylock.toml`` from a uv.lock, or from a script with uv settings."""

import re
import tomllib
from pathlib import Path

from packaging.pylock import Pylock

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.indexes.uv import UvError
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.project.inputs import ProjectInputs
from wheeljar.project.kinds import ProjectKind
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.resolve.pylocks import parse_uv_pylock
from wheeljar.targets.platforms import BuildTarget
lazy from wheeljar.resolve.errors import create_network_error, create_resolution_error

_CACHE_NAMESPACE = "exports"
#: A file in a uv.lock, from an index that publishes no hashes.
_UNHASHED_FILE = re.compile(rb'(?m)^(sdist =| +) \{ url = (?!.* hash = ")')


class NoInterpreterError(WheeljarError):
    """uv checks a lock only with a Python that the project allows, and this machine has none."""


def export_pylock(
    inputs: ProjectInputs,
    file: Path | None,
    target: BuildTarget,
    directory: Path,
    uv_runner: UvRunner,
    cache: BuildCache,
    *,
    checks_lock: bool = True,
) -> Pylock:
    """Export the lock ``file``. If it is None, uv resolves a script and writes no lock."""
    groups = inputs.groups
    options, is_script = inputs.options, inputs.kind is ProjectKind.SCRIPT
    if options.requirements:
        raise WheeljarError(
            f"{inputs.path.name} has a [tool.uv] table, so -r cannot add to it. List all the requirements in one place."
        )
    arguments: list[str | Path] = ["export", "--format", "pylock.toml", "--no-header", *target.python.uv_arguments]
    if is_script:
        arguments += ["--script", directory / inputs.path.name]
    else:
        arguments += ["--no-emit-project", "--no-default-groups"]
    arguments += [*(f"--extra={name}" for name in options.extras), *(f"--group={name}" for name in groups)]
    if file:
        arguments.append("--locked" if checks_lock else "--frozen")
    lock_bytes = file.read_bytes() if file else b""
    key = hash_values(lock_bytes, str(inputs.path), repr(options.extras), repr(groups))
    try:
        text = uv_runner.run_uv(
            *arguments, directory=directory, project_indexes_only=bool(file), may_retry_offline=bool(file)
        )
    except UvError as error:
        if file and not target.python.executable and "requested interpreter resolved to" in str(error):
            raise NoInterpreterError from None
        # uv has confirmed that the lock is current, but does not cache the hashes it computes. Reuse the last export.
        if not (file and "missing hashes" in str(error) and (entry := cache.get_entry(_CACHE_NAMESPACE, key))):
            raise _create_export_error(inputs, file, target, error) from None
        return parse_uv_pylock(tomllib.loads((entry / "pylock.toml").read_text("utf-8")))
    if _UNHASHED_FILE.search(lock_bytes):
        temp_directory = cache.make_temp_directory()
        (temp_directory / "pylock.toml").write_text(strip_credentials(text), encoding="utf-8")
        cache.discard_entry(cache.root / _CACHE_NAMESPACE / key)
        cache.put_entry(_CACHE_NAMESPACE, key, temp_directory)
    return parse_uv_pylock(tomllib.loads(text))


def _create_export_error(
    inputs: ProjectInputs, file: Path | None, target: BuildTarget, error: UvError
) -> WheeljarError:
    if "does not contain a PEP 723" in str(error):
        return WheeljarError(
            f"uv cannot find the `# /// script` block in {inputs.path}. "
            "Remove any spaces after its first and last lines, and save it with LF or CRLF line ends."
        )
    if file is None and error.is_network_error:
        return create_network_error(inputs.name, error)
    if file is None:
        return create_resolution_error(inputs.name, target, error)
    command = f"uv lock --script {inputs.path.name}" if inputs.kind is ProjectKind.SCRIPT else "uv lock"
    if "needs to be updated" in str(error):
        return WheeljarError(f"{file.name} is out of date for {inputs.name}. Refresh it with `{command}`.")
    if match := re.search(r"Python requirement: `(.*?)`", str(error)):
        return WheeljarError(f"{file.name} is for Python {match[1]}. Choose a matching version with --python.\n{error}")
    # uv resolves again before it reports a stale lock, and that may fail first.
    return WheeljarError(
        f"cannot read the requirements of {inputs.name} from {file.name}. "
        f"If it is out of date, refresh it with `{command}`.\n{error}"
    )
