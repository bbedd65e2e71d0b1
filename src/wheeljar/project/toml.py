"""Reads the user's text files, and TOML from a file or from a script's PEP 723 block."""

import codecs
import os
import re
import tokenize
import tomllib
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from wheeljar.boot.system.errors import WheeljarError

_BLOCK_START, _BLOCK_END = "# /// script", "# ///"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    *((bom, "utf-32") for bom in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    *((bom, "utf-16") for bom in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
)


def detect_bom_encoding(data: bytes) -> str | None:
    """Return the encoding that the byte order mark of ``data`` indicates, if any."""
    return next((encoding for bom, encoding in _BYTE_ORDER_MARKS if data.startswith(bom)), None)


def read_text(file: Path, *, allow_coding_comment: bool = False) -> str:
    """Decode ``file`` by its byte order mark, or else as UTF-8. Invalid bytes become surrogates.

    ``allow_coding_comment`` is for requirements files, where pip honours such a comment.
    """
    data = file.read_bytes()
    encoding = detect_bom_encoding(data) or (allow_coding_comment and _parse_coding_comment(data)) or "utf-8"
    try:
        return data.decode(encoding, "surrogateescape")
    except LookupError, UnicodeDecodeError:
        raise WheeljarError(f"{file} cannot be read as {encoding}, its declared encoding. Save it as UTF-8.") from None


def _parse_coding_comment(data: bytes) -> str | None:
    """Return the encoding that a coding comment names, or None for a false match such as "AI coding: assistants"."""
    match = re.match(rb"(?:.*\n)??#.*?coding[:=]\s*([-\w.]+)", data)
    try:
        return codecs.lookup(match[1].decode()).name if match else None
    except LookupError:
        return None


class ConfigTable:
    """A table from one of the user's files. Each value's type is checked when it is read.

    Error messages never quote a value, since it may be a password.
    """

    def __init__(self, values: Mapping[str, Any], file: Path, prefix: str = "") -> None:
        self.values = values
        self.file = file
        self._prefix = prefix

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def describe_key(self, key: str) -> str:
        return f"{self._prefix}{key} in {self.file}"

    def _create_type_error(self, key: str, expected: str, syntax: str) -> WheeljarError:
        return WheeljarError(f"{self.describe_key(key)} is not {expected}. Write it {syntax}.")

    def get_table(self, *keys: str) -> ConfigTable:
        """Return the nested table at ``keys``, or an empty one."""
        table = self
        for key in keys:
            values = table.values.get(key, {})
            if not isinstance(values, dict):
                raise table._create_type_error(key, "a table", f"as [{table._prefix}{key}]")
            table = ConfigTable(values, self.file, f"{table._prefix}{key}.")
        return table

    def copy_without(self, key: str) -> ConfigTable:
        return ConfigTable({name: value for name, value in self.values.items() if name != key}, self.file, self._prefix)

    def get_tables(self, key: str) -> list[ConfigTable]:
        tables = self.values.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(item, dict) for item in tables):
            raise self._create_type_error(key, "a list of tables", f"as [[{self._prefix}{key}]]")
        return [ConfigTable(item, self.file, f"{self._prefix}{key}.") for item in tables]

    def coerce_tables(self, key: str, shorthand_key: str = "") -> list[ConfigTable]:
        """Read ``key`` as one table or a list of them. A string is short for ``{shorthand_key: string}``."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        tables = [{shorthand_key: item} if shorthand_key and isinstance(item, str) else item for item in items]
        return ConfigTable({key: tables}, self.file, self._prefix).get_tables(key)

    def get_string(self, key: str, default: str = "") -> str:
        value = self.values.get(key, default)
        if not isinstance(value, str):
            raise self._create_type_error(key, "a string", "in quotes")
        return value

    def get_strings(self, key: str) -> list[str]:
        strings = self.values.get(key, [])
        if not isinstance(strings, list) or not all(isinstance(item, str) for item in strings):
            raise self._create_type_error(key, "a list of quoted strings", 'like ["one", "two"]')
        return list(strings)

    def coerce_strings(self, key: str) -> list[str]:
        """Read ``key`` as one string or a list of them."""
        return [self.get_string(key)] if isinstance(self.values.get(key), str) else self.get_strings(key)

    def get_bool(self, key: str) -> bool | None:
        return is_true(self.values[key]) if key in self.values else None

    def list_url_strings(self) -> list[str]:
        """Return every string that contains a URL, at any depth, except proxy settings."""
        return list(_iter_url_strings(self.values))


def _iter_url_strings(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not key.endswith("-proxy")]
    if isinstance(value, list):
        for item in value:
            yield from _iter_url_strings(item)
    elif isinstance(value, str) and "://" in value:
        yield value


def is_true(value: object) -> bool:
    return str(value).lower() in ("1", "true", "t", "yes", "y", "on")


def read_toml(file: Path) -> ConfigTable:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise WheeljarError(f"{file} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    return ConfigTable(_parse_toml(text, str(file)), file)


def read_optional_toml(file: Path) -> ConfigTable:
    """Read ``file``, or return an empty table if it does not exist."""
    return read_toml(file) if os.path.isfile(file) else ConfigTable({}, file)


def read_script_metadata(script: Path) -> ConfigTable:
    try:
        with tokenize.open(script) as file:
            lines = [line.rstrip() for line in file]
    except SyntaxError, UnicodeDecodeError:
        raise WheeljarError(
            f"{script} is not Python source in UTF-8 or a declared encoding. Save it as UTF-8."
        ) from None
    blocks = [_extract_block(lines[index + 1 :]) for index, line in enumerate(lines) if line == _BLOCK_START]
    if not blocks:
        return ConfigTable({}, script)
    if blocks[0] is None:
        raise WheeljarError(
            f"the `{_BLOCK_START}` block in {script} does not end. Close it with a line `{_BLOCK_END}`."
        )
    if any(block is not None for block in blocks[1:]):
        raise WheeljarError(f"{script} has more than one `{_BLOCK_START}` block. Join them into one.")
    return ConfigTable(_parse_toml(blocks[0], f"the `{_BLOCK_START}` block in {script}"), script)


def _extract_block(lines: list[str]) -> str | None:
    """Return the text of the comment at the start of ``lines``, up to its last ``_BLOCK_END``."""
    block = list(takewhile(re.compile("#( |$)").match, lines))
    while block and block[-1] != _BLOCK_END:
        block.pop()
    return "\n".join(line[2:] for line in block[:-1]) if block else None


def _parse_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise WheeljarError(f"{origin} is not valid TOML: {error}. Correct it and build again.") from None
