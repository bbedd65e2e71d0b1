"""Reads requirements files as pip does: encodings, continued lines, variables, includes, options and hashes."""

import argparse
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit
lazy from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.toml import read_text
from wheeljar.project.url_credentials import quote_userinfo_brackets, strip_credentials

_MAX_EXCERPT_CHARS = 120
_URL_SCHEME = re.compile(r"[a-z][a-z0-9+]+:", re.IGNORECASE)
_PATH_REQUIREMENT = re.compile(
    r"(?P<path>[./\\][^\[;]*|[^@\[;]*(?:[/\\][^\[;]*|\.(?:whl|zip|tar\.gz)))(?P<rest>\[.*|;.*|)"
)


@dataclass
class ParsedRequirements:
    """The contents of requirements files and their includes. Every path is absolute."""

    files: list[Path] = field(default_factory=list)
    #: Each is a requirement, a URL or a remote include, in uv's syntax.
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    #: The ``algorithm:digest`` values that each of those lines allows.
    hashes: dict[str, set[str]] = field(default_factory=dict)
    #: For a build backend, as ``KEY=VALUE``, by a requirement's name or its directory's URL.
    config_settings: dict[str, list[str]] = field(default_factory=dict)
    #: The global options, such as ``index-url``, as (name, value) in order.
    options: list[tuple[str, str]] = field(default_factory=list)


class _PipOptionParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


_VALUE_OPTIONS = (
    *("-i --index-url", "--extra-index-url", "-f --find-links", "--trusted-host"),
    *("--no-binary", "--only-binary", "--all-releases", "--only-final"),
)
_BOOLEAN_OPTIONS = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")
_OPTION_PARSER = _PipOptionParser(add_help=False)
for _names in (
    *_VALUE_OPTIONS,
    "-r --requirement",
    "-c --constraint",
    "-C --config-settings",
    "--hash",
    "--use-feature",
):
    _OPTION_PARSER.add_argument(*_names.split(), action="append", default=[])
for _name in _BOOLEAN_OPTIONS:
    _OPTION_PARSER.add_argument(_name, action="append_const", const="true", default=[])


def read_requirements(files: Iterable[Path], root: Path) -> ParsedRequirements:
    parsed = ParsedRequirements()
    for file in files:
        _read_file(file, root, parsed, parsed.lines, ())
    return parsed


def _read_file(
    file: Path, root: Path, parsed: ParsedRequirements, output: list[str], ancestors: tuple[Path, ...]
) -> None:
    file = Path(os.path.abspath(file))
    if file in ancestors:
        raise WheeljarError(f"{file} includes itself through {ancestors[-1].name}. Remove that -r or -c line.")
    if not file.exists():
        included_by = f", which {ancestors[-1].name} includes," if ancestors else ""
        raise WheeljarError(f"the requirements file {file}{included_by} does not exist. Correct its name.")
    parsed.files.append(file)
    logical_lines = list(_iter_logical_lines(read_text(file, allow_coding_comment=True)))
    if invalid_numbers := [number for number, line in logical_lines if line.startswith(("{", "["))]:
        raise WheeljarError(
            f"{file} is not a requirements file: line {invalid_numbers[0]} looks like JSON or TOML. "
            "If it is a lock file, export it as requirements.txt or pylock.toml with the tool that wrote it."
        )
    for number, line in logical_lines:
        try:
            requirement, options = _split_line(line)
            if requirement:
                output.append(to_uv_requirement(requirement, [root, Path.cwd(), file.parent]))
                if options.config_settings:
                    parsed.config_settings[_get_config_settings_key(output[-1])] = options.config_settings
        except ValueError as error:
            reason = f"{_format_excerpt(line)!r}: {_format_excerpt(str(error).splitlines()[0])}"
            raise WheeljarError(f"cannot read line {number} of {file}, {reason}. Correct that line.") from None
        if requirement and options.hash:
            parsed.hashes.setdefault(output[-1], set()).update(value.lower() for value in options.hash)
        _record_global_options(options, file, root, parsed)
        for flag, names, lines in (("-r", options.requirement, output), ("-c", options.constraint, parsed.constraints)):
            for name in names:
                if re.match("https?://", name):
                    parsed.lines.append(f"{flag} {name}")
                else:
                    _read_file(file.parent / to_local_path(name), root, parsed, lines, (*ancestors, file))


def _format_excerpt(text: str) -> str:
    text = strip_credentials(text)
    return text if len(text) <= _MAX_EXCERPT_CHARS else f"{text[:_MAX_EXCERPT_CHARS]}..."


def _iter_logical_lines(text: str) -> Iterator[tuple[int, str]]:
    first_number, joined = 0, ""
    for number, physical_line in enumerate([*text.splitlines(), ""], 1):
        first_number = first_number or number
        line = re.sub(r"(^|\s)#.*", "", physical_line).rstrip()
        joined += line.removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield first_number, expand_variables(" ".join(joined.split()))
            first_number, joined = 0, ""


def expand_variables(text: str) -> str:
    return re.sub(r"\$\{([A-Z0-9_]+)\}", lambda match: os.environ.get(match[1], match[0]), text)


def _split_line(line: str) -> tuple[str, argparse.Namespace]:
    if editable := re.fullmatch(r"(?:-e ?|--editable[ =])(.+)", line):  # A packed wheel is never editable.
        line = editable[1].strip("\"'") if editable[1][0] in "\"'" else editable[1]
    requirement, *rest = re.split(r"(?:^| )(?=-)", line, maxsplit=1)
    return requirement, _OPTION_PARSER.parse_args(shlex.split(" ".join(rest).replace("\\", "\\\\")))


def to_uv_requirement(requirement: str, base_directories: list[Path]) -> str:
    if _URL_SCHEME.match(requirement):
        return convert_egg_fragment(requirement)
    try:
        if not requirement.endswith((".whl", ".zip", ".tar.gz")) or "@" in requirement:
            Requirement(requirement)
            return requirement
    except InvalidRequirement:
        if not _PATH_REQUIREMENT.fullmatch(requirement):
            raise
    if match := _PATH_REQUIREMENT.fullmatch(requirement):
        path = _find_existing_path(match["path"].strip(), base_directories)
        return path.as_uri() + match["rest"].replace(";", " ;", 1)
    raise ValueError("it is neither a requirement nor a path")


def convert_egg_fragment(line: str) -> str:
    """Convert ``URL#egg=name[extra]`` to ``name[extra] @ URL``. uv drops the extra unless it ends the fragment."""
    match = re.fullmatch(r"(?P<url>[\w+]+:[^#\s]*)#(?P<fragment>[^;]*?)(?P<marker> *;.*|)", line)
    if not match or not (extras := re.search(r"\[.*?]", match["fragment"])):
        return line
    parts = match["fragment"].replace(extras[0], "").split("&")
    if not (egg := next((part for part in parts if part.startswith("egg=")), None)):
        return line
    url = "#".join(filter(None, [match["url"], "&".join(part for part in parts if part != egg)]))
    return f"{egg.removeprefix('egg=')}{extras[0]} @ {url} {match['marker']}".strip()


def _get_config_settings_key(line: str) -> str:
    if not _URL_SCHEME.match(line):
        return canonicalize_name(Requirement(line).name)
    directory = to_local_path(re.split(r"[\[ ]", line)[0])
    if not (line.startswith("file:") and directory.is_dir()):
        raise ValueError("--config-settings needs the package's name, as in `name @ URL`")
    return directory.resolve().as_uri()


def parse_requirement(line: str, required_by: str) -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise WheeljarError(
            f'{required_by} requires {strip_credentials(line)!r}, which is not a requirement. Write it like "rich>=13".'
        ) from None


def parse_valid_requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    """Parse ``lines``, skipping invalid ones. They are left to uv, which accepts more than the standard does."""
    for line in lines:
        with suppress(InvalidRequirement):
            yield Requirement(line)


def parse_requirement_names(lines: Iterable[str]) -> set[str]:
    return {canonicalize_name(requirement.name) for requirement in parse_valid_requirements(lines)}


def parse_requires_python(requires_python: str) -> SpecifierSet:
    """Parse a wheel's Requires-Python. Like other installers, ignore an invalid one."""
    try:
        return SpecifierSet(requires_python)
    except InvalidSpecifier:
        return SpecifierSet()


def _find_existing_path(name: str, base_directories: list[Path]) -> Path:
    paths = [Path(os.path.abspath(base / os.path.expanduser(name))) for base in base_directories]
    return next((path for path in paths if path.exists()), paths[0])


def to_local_path(name: str) -> Path:
    """Convert ``name``, a path or a ``file:`` URL, to a path."""
    return Path(url2pathname(urlsplit(name).path) if name.startswith("file:") else name)


def to_url(location: str, base: Path) -> str:
    if not _URL_SCHEME.match(location):
        return (base / os.path.expanduser(location)).absolute().as_uri()
    try:
        urlsplit(url := quote_userinfo_brackets(location))
    except ValueError:
        raise WheeljarError(f"{strip_credentials(location)} is not a valid URL. Check its host name.") from None
    return url


def _record_global_options(options: argparse.Namespace, file: Path, root: Path, parsed: ParsedRequirements) -> None:
    for name in (names.rpartition("--")[2] for names in (*_VALUE_OPTIONS, *_BOOLEAN_OPTIONS)):
        for value in getattr(options, name.replace("-", "_")):
            if name.endswith(("-url", "-links")) and not _URL_SCHEME.match(value):
                value = _find_existing_path(value, [file.parent, root, Path.cwd()]).as_uri()
            parsed.options.append((name, value))
