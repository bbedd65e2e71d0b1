"""Validates the options for starting and testing an archive, from the command line, the API or a file."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PureWindowsPath

from wheeljar.boot.startup.settings import split_options
from wheeljar.boot.system.errors import WheeljarError

#: The allowed interpreter options. The others would run different code, or hide site-packages.
_PYTHON_OPTION = re.compile(r"-[bBdEiIOPqRsuv]|-[WX].+")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmg])(i?))?b?", re.IGNORECASE)
#: Linux reads no more of the first line.
_MAX_SHEBANG_BYTES = 255


def parse_arguments(value: str | Iterable[str], name: str) -> tuple[str, ...]:
    """Convert ``value`` to a tuple of arguments. A string is split with shell syntax."""
    try:
        arguments = tuple(shlex.split(value) if isinstance(value, str) else value)
    except ValueError as error:
        raise WheeljarError(f"cannot split {name} into arguments: {error}. Quote it as for a shell.") from None
    for argument in arguments:
        validate_text(argument, name)
    return arguments


def validate_text(text: str, name: str) -> None:
    """Reject ``text`` unless it is UTF-8 with no NUL. The error does not quote it, since it may be a password."""
    if not isinstance(text, str) or re.search("[\0\ud800-\udfff]", text):
        raise WheeljarError(f"{name} must be text, in UTF-8 and with no NUL character. Quote it, or correct it.")


def parse_key_values(items: Mapping[str, str] | Iterable[str], name: str) -> dict[str, str]:
    """Convert a mapping, or strings of the form NAME=VALUE, to a dict."""
    if isinstance(items, Mapping):
        pairs = dict(items)
    else:
        texts = [items] if isinstance(items, str) else list(items)
        if invalid := [text for text in texts if "=" not in text]:
            raise WheeljarError(f"{name} has {invalid[0]!r} with no value. Write it as NAME=VALUE.")
        pairs = dict(text.split("=", 1) for text in texts)
    for key, value in pairs.items():
        if not re.fullmatch(r"[^\s=\0\ud800-\udfff]+", key):
            raise WheeljarError(f"{name} has the name {key!r}. Use a name without spaces or equals signs.")
        validate_text(value, f"{key} in {name}")
    return pairs


def parse_env_vars(items: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    env_vars = parse_key_values(items, "env")
    if name := next((name for name in env_vars if name.startswith("WHEELJAR_")), None):
        raise WheeljarError(f"env has {name}, which cannot be stored in an archive. Set it when you start the archive.")
    return env_vars


def parse_python_options(value: str | Sequence[str]) -> tuple[str, ...]:
    """Validate interpreter options, and join each to its value, as in ``-Xutf8``."""
    options, rest = split_options(parse_arguments(value, "python-args"))
    # Python would read the single argument "-X utf8" as the option " utf8", and silently ignore it.
    options = [option[:2] + option[2:].strip() for option in options]
    if invalid := [*(option for option in options if not _PYTHON_OPTION.fullmatch(option)), *rest]:
        raise WheeljarError(
            f"python-args has {invalid[0]!r}, which is not an option that an archive can start with. "
            "Use -X NAME, -W FILTER, or any of -b -B -d -E -i -I -O -P -q -R -s -u -v."
        )
    return tuple(options)


def parse_shebang(shebang: str) -> str:
    """Validate ``shebang``, and return it with its ``#!``."""
    command = shebang.removeprefix("#!").strip()
    program, _, argument = command.partition(" ")
    if not command.isprintable() or len(f"#!{command}".encode()) > _MAX_SHEBANG_BYTES:
        hint = f"Write one line of at most {_MAX_SHEBANG_BYTES} bytes, with no control character."
    elif not (program.startswith("/") or PureWindowsPath(program.strip('"')).is_absolute()):
        hint = f"Start it with an absolute path, as in '/usr/bin/env {command or 'python3'}'."
    elif program.endswith("/env") and len(argument.split()) > 1 and not argument.lstrip().startswith("-"):
        hint = "Linux passes the text after env as one argument. Use `env -S`, or put Python's options in python-args."
    else:
        return f"#!{command}"
    raise WheeljarError(f"the shebang {shebang!r} cannot start a program. {hint}")


def parse_size(value: str | int) -> int:
    match = _SIZE.fullmatch(str(value).strip())
    if match is None or not float(match[1]):
        raise WheeljarError(f"max-size is {value!r}. Write a size such as 50MB, 48MiB or 900kB.")
    power = " kmg".index((match[2] or " ").lower())
    return round(float(match[1]) * int((1024 if match[3] else 1000) ** power))
