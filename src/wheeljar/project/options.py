"""Build options, from ``[tool.wheeljar]`` and from the caller, whose values take priority."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
lazy import difflib

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project import option_parsers
from wheeljar.project.image_settings import ImageSettings
from wheeljar.project.toml import ConfigTable


@dataclass(frozen=True)
class LayerRule:
    """A custom layer, and the name patterns of the wheels that go into it."""

    name: str
    wheels: tuple[str, ...]


@dataclass(frozen=True)
class SmokeTest:
    """A test run of the built archive."""

    arguments: tuple[str, ...] = ()
    #: False to skip a smoke test that the project configures.
    is_enabled: bool = True


@dataclass(frozen=True)
class BuildOptions:
    """The build options. None or an empty collection means that an option was not given."""

    output: Path | None = None
    package: tuple[str, ...] = ()
    main: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    #: Each is one argument, as in ``-Xutf8``.
    python_args: tuple[str, ...] = ()
    shebang: str | None = None
    standalone: bool | None = None
    python: tuple[str, ...] = ()
    platform: tuple[str, ...] = ()
    requirements: tuple[Path, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    unpack: tuple[str, ...] = ()
    provided: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    exclude_with_deps: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()
    layers: tuple[LayerRule, ...] = ()
    build_info: Mapping[str, str] = field(default_factory=dict)
    image: ImageSettings | None = None
    bytecode: bool | None = None
    smoke: SmokeTest | None = None
    smoke_timeout: float | None = None
    #: In bytes.
    max_size: int | None = None
    #: What the command line prints.
    json: bool | None = None
    quiet: bool | None = None
    verbose: bool | None = None

    def apply_overrides(self, overrides: BuildOptions) -> BuildOptions:
        values = {name: value for name, value in vars(overrides).items() if value not in (None, (), {}, "")}
        # The configured args are for the configured main, so drop them if main changes.
        if overrides.main and self.main and overrides.main != self.main:
            values.setdefault("args", ())
        if overrides.verbose:
            values.setdefault("quiet", False)
        return dataclasses.replace(self, **{**values, "env": {**self.env, **overrides.env}})


_OPTION_KEYS = [option.name.replace("_", "-") for option in dataclasses.fields(BuildOptions)]
#: The command-line option names, and their plurals.
_ALIASES = {"extra": "extras", "group": "groups", "platforms": "platform", "packages": "package"}
_BOOLEAN_KEYS = ("standalone", "bytecode", "json", "quiet", "verbose")


def _parse_smoke_test(value: bool | str | Sequence[str]) -> SmokeTest:
    if isinstance(value, bool):
        return SmokeTest(is_enabled=value)
    return SmokeTest(option_parsers.parse_arguments(value, "smoke"))


def _validate_smoke_timeout(timeout: float) -> float:
    if not 0 < timeout < 1e6:
        raise WheeljarError(f"smoke-timeout is {timeout!r}. Give a number of seconds, such as 300.")
    return timeout


#: The options that are validated and normalized, each with its parser, its TOML types and their description.
_OPTION_PARSERS: dict[str, tuple[Callable[[Any], object], tuple[type, ...], str]] = {
    "env": (option_parsers.parse_env_vars, (dict,), "a table of quoted strings"),
    "python_args": (option_parsers.parse_python_options, (str, list), "a list of quoted strings"),
    "shebang": (option_parsers.parse_shebang, (str,), "a quoted string"),
    "image": (ImageSettings.from_table, (dict,), "a table"),
    "smoke": (_parse_smoke_test, (bool, str, list), "a list of quoted strings"),
    "smoke_timeout": (_validate_smoke_timeout, (int, float), "a number of seconds"),
    "max_size": (option_parsers.parse_size, (str, int), 'a size such as "50MB"'),
}


def parse_options(**arguments: Any) -> BuildOptions:
    """Parse ``arguments`` from the command line or the API. Paths are relative to the working directory."""
    values: dict[str, Any] = {}
    for name, value in arguments.items():
        if value is None:
            continue
        if name in _OPTION_PARSERS:
            value = _OPTION_PARSERS[name][0](value)
        elif getattr(BuildOptions, name, None) == ():
            value = _to_string_tuple(value)
        values[name] = value
    values["output"] = Path(values["output"]).absolute() if values.get("output") else None
    values["requirements"] = tuple(Path(file).absolute() for file in values.get("requirements", ()))
    values["args"] = option_parsers.parse_arguments(values.get("args", ()), "args")
    return BuildOptions(**values)


def _to_string_tuple(values: Sequence[str | os.PathLike[str]] | str | os.PathLike[str]) -> tuple[str, ...]:
    """Convert ``values`` to a tuple. A single string is one value, not a sequence of characters."""
    return (os.fspath(values),) if isinstance(values, (str, os.PathLike)) else tuple(os.fspath(item) for item in values)


def read_options(table: ConfigTable) -> BuildOptions:
    """Read the ``[tool.wheeljar]`` table of a pyproject.toml or a script. Paths are relative to that file."""
    file = table.file
    values: dict[str, Any] = {}
    for raw_key, value in table.values.items():
        key = _ALIASES.get(raw_key, raw_key)
        if key == "no-bytecode":
            key, value = "bytecode", (not value if isinstance(value, bool) else value)
        if key not in _OPTION_KEYS:
            raise WheeljarError(
                f"unknown key {raw_key!r} in [tool.wheeljar] of {file}. {suggest_alternatives(raw_key, _OPTION_KEYS)}"
            )
        values[key.replace("-", "_")] = _convert_value(key, value, file)
    return BuildOptions(**values)


def suggest_alternatives(name: str, valid_names: Iterable[str]) -> str:
    """Return a hint that suggests the closest of ``valid_names`` to ``name``, or else lists them all."""
    choices = sorted(valid_names)
    matches = difflib.get_close_matches(name.lower(), choices, n=1)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "Leave that out."


def _convert_value(key: str, value: object, file: Path) -> object:
    def create_error(expected: str) -> WheeljarError:
        return WheeljarError(f"{key} in [tool.wheeljar] of {file} must be {expected}, not {value!r}.")

    def to_strings(items: object) -> tuple[str, ...]:
        items = [items] if isinstance(items, str) and key != "args" else items
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise create_error("a list of quoted strings")
        return tuple(items)

    if parser_entry := _OPTION_PARSERS.get(key.replace("-", "_")):
        parse, types, expected = parser_entry
        if type(value) not in types:  # Do not show the value, since it may hold a password.
            raise WheeljarError(f"{key} in [tool.wheeljar] of {file} must be {expected}.")
        try:
            return parse(value)
        except WheeljarError as error:
            raise WheeljarError(f"in [tool.wheeljar] of {file}, {error}") from None
    if key in _BOOLEAN_KEYS:
        if not isinstance(value, bool):
            raise create_error("true or false")
        return value
    if key in ("main", "output"):
        if not isinstance(value, str):
            raise create_error("a quoted string")
        if "\0" in value:
            raise create_error("text with no NUL character")
        return file.parent / os.path.expanduser(value) if key == "output" else value
    if key == "requirements":
        return tuple(file.parent / name for name in to_strings(value))
    if key == "layers":
        if not isinstance(value, dict):
            raise create_error("a table of layer names, each with a list of wheel names")
        return tuple(LayerRule(name, to_strings(patterns)) for name, patterns in value.items())
    if key == "build-info":
        if not isinstance(value, dict) or not all(isinstance(item, str) for item in value.values()):
            raise create_error("a table of quoted strings")
        return value
    return to_strings(value)
