"""Prefixes uv's explanation of a failed resolution with the cause and a hint."""

import re

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.indexes.uv import UvError
from wheeljar.targets.platforms import BuildTarget


def create_network_error(project_name: str, error: UvError) -> WheeljarError:
    return WheeljarError(
        f"cannot fetch what {project_name} requires. Check the network, and each index's URL and credentials.\n{error}"
    )


def parse_required_python(error: UvError) -> str:
    """Return the Python specifier that ``error`` reports as unsatisfied, or an empty string."""
    match = re.search(
        r"(?:not satisfy|requires) Python ?([<>=!~][^ ,]*\d(?:, ?[<>=!~][^ ,]*\d)*)", " ".join(str(error).split())
    )
    return match[1] if match else ""


def create_resolution_error(project_name: str, target: BuildTarget, error: UvError) -> WheeljarError:
    hint = "Change them so that they can all be met."
    if specifier := parse_required_python(error):
        hint = f"One of them needs Python {specifier}. Choose a matching version with --python."
    elif error.is_build_disabled:
        hint = "uv's no-build setting forbids running a build backend. Unset it."
    elif "Failed to extract" in str(error) or "Failed to read" in str(error):
        hint = "One of the packages is broken. Use another build of it."
    return WheeljarError(f"cannot resolve the requirements of {project_name} for {target}. {hint}\n{error}")
