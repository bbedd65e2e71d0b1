"""Parses the values of ``--package``. As with pip, each is a requirement, a URL or a path."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.requirements import parse_requirement, parse_valid_requirements, to_local_path, to_uv_requirement
from wheeljar.project.url_credentials import strip_credentials

_UNNAMED_URL = re.compile(r"(?P<url>[\w+]+:\S*?)(?P<extras>\[[\w\s,.-]*])?(?P<marker> +;.*)?")
#: ``NAME @ VALUE``, where the value has no URL scheme.
_AT_SYNTAX = re.compile(r"(?P<name>[\w.-]+ *(?:\[[\w\s,.-]*])?) *@ *(?P<value>[^:;\s]+)(?P<marker> *;.*)?")


def _expand_at_syntax(text: str, base: Path) -> str:
    """Convert uv's ``NAME@latest``, ``NAME@VERSION`` and ``NAME @ PATH`` to standard requirements."""
    if not (match := _AT_SYNTAX.fullmatch(text)):
        return text
    name, value, marker = match["name"], match["value"], match["marker"] or ""
    if value == "latest":
        return f"{name}{marker}"
    with suppress(InvalidVersion):
        return f"{name}=={Version(value)}{marker}"
    if not (path := Path(os.path.abspath(base / os.path.expanduser(value)))).exists():
        raise WheeljarError(
            f"in the package {text!r}, {value!r} is not `latest`, a version, a URL or an existing path. Correct it."
        )
    return f"{name} @ {path.as_uri()} {marker}".rstrip()


def parse_package_spec(text: str, base: Path) -> str:
    """Convert ``text`` to a requirements file line. A path, relative to ``base``, becomes a URL."""
    try:
        if not text.isprintable() or text.lstrip().startswith("-"):
            raise ValueError
        line = to_uv_requirement(_expand_at_syntax(text.strip(), base), [base])
        match = _UNNAMED_URL.fullmatch(line)
        Requirement(add_package_name(line, "any"))
    except ValueError:
        raise WheeljarError(
            f"the package {strip_credentials(text)!r} is not a requirement, a URL or a path. "
            "Write it like httpie, 'black[d]==25.1.0' or ./tool.whl."
        ) from None
    if match and line.startswith("file:") and not (path := to_local_path(match["url"])).exists():
        raise WheeljarError(f"the package {path} does not exist. Correct its path.")
    return line


def parse_package_name(line: str) -> str:
    """Return the package name in ``line``, or an empty string if only fetching the package can determine it."""
    if match := _UNNAMED_URL.fullmatch(line):
        with suppress(InvalidWheelFilename):
            return parse_wheel_filename(unquote(re.split("[?#]", match["url"])[0].rpartition("/")[2]))[0]
    return "" if match else next(parse_valid_requirements([line])).name


def add_extras(line: str, extras: Iterable[str]) -> str:
    match = _UNNAMED_URL.fullmatch(line)
    requirement = Requirement(f"any{match['extras'] or ''}" if match else line)
    requirement.extras |= set(extras)
    validated = str(parse_requirement(str(requirement), "--package"))
    return f"{match['url']}{validated.removeprefix('any')}{match['marker'] or ''}" if match else validated


def add_package_name(line: str, name: str) -> str:
    match = _UNNAMED_URL.fullmatch(line)
    return f"{name}{match['extras'] or ''} @ {match['url']}{match['marker'] or ''}" if match else line
