"""Matches paths against .gitignore-style patterns, and applies ``include`` and ``omit``."""

import enum
import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

lazy from pathspec import GitIgnoreSpec

from wheeljar.boot.system.errors import WheeljarError

#: POSIX character classes, which git supports and pathspec does not.
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "space": " \t",
}
_POSIX_CLASSES |= {"xdigit": "0-9a-fA-F", "blank": " \t"}
_CATCH_ALL, _WILDCARD, _LITERAL = range(3)


def normalize_nfc(text: str) -> str:
    """Normalize ``text`` to NFC, since macOS may store accented file names in decomposed form."""
    return unicodedata.normalize("NFC", text)


def format_literal_pattern(name: str) -> str:
    """Return the pattern that matches only the path ``name``."""
    escaped = re.sub(r"[*?[\\]|^[!#]", r"\\\g<0>", name)
    return escaped if "/" in name else f"./{escaped}"


class PathPattern:
    """One .gitignore pattern. It matches a path, but not the paths below it. Raises ValueError if it is invalid."""

    def __init__(self, line: str) -> None:
        self.line = line
        text = re.sub(r"(?<!\\) +$", "", normalize_nfc(line))
        self.is_negated, self._is_directory_only = text.startswith("!"), text.endswith("/")
        text = text.removeprefix("!").removesuffix("/")
        self.is_anchored = "/" in text
        self.parts = text.removeprefix("/").split("/")
        *directories, last = self.parts
        if line.startswith("#") or not all(self.parts):
            raise ValueError(line)
        self.specificity = _WILDCARD if re.search(r"[*?[]", last) else _LITERAL
        if not last.strip("*"):  # For "*" and "**", pathspec's regex matches only part of the path.
            self.specificity, last = _CATCH_ALL, "**/?*" if len(last) > 1 else "?*"
        anchored = "/".join(["", *directories, last])
        expanded = re.sub(r"\[:(\w+):]", lambda match: _POSIX_CLASSES.get(match[1], ""), anchored)
        try:
            (compiled,) = GitIgnoreSpec.from_lines([expanded]).patterns
        except re.error:
            raise ValueError(line) from None
        if compiled.regex is None:
            raise ValueError(line)
        self._fullmatch = compiled.regex.fullmatch


def find_last_match(patterns: Sequence[PathPattern], name: str, is_directory: bool) -> PathPattern | None:
    path = normalize_nfc(name)
    base = path.rpartition("/")[2]
    for pattern in reversed(patterns):
        subject = path if pattern.is_anchored else base
        if pattern._fullmatch(subject) and (is_directory or not pattern._is_directory_only):
            return pattern
    return None


class PatternMatch(enum.IntEnum):
    """The result of matching a path. If a file has two names, the greater value wins."""

    NONE = enum.auto()
    #: Included through its directory, or by a catch-all pattern such as ``*``.
    INCLUDED = enum.auto()
    EXPLICIT = enum.auto()
    OMITTED = enum.auto()


class _RuleMatch(NamedTuple):
    pattern: PathPattern
    #: The depth of the outermost path that the pattern matched.
    depth: int


class _PatternList:
    """The patterns of ``include`` or ``omit``. A directory's match applies to its contents, unless overridden."""

    def __init__(self, key: str, lines: Iterable[str]) -> None:
        self._is_parent_match_final = key == "omit"  # As in git, "!" has no effect inside an omitted directory.
        self.patterns = [_parse_option_pattern(key, line) for line in lines]
        self.matched_patterns: set[PathPattern] = set()
        self._directory_matches: dict[str, _RuleMatch | None] = {"": None}

    def match_path(self, name: str, is_directory: bool) -> _RuleMatch | None:
        if not self.patterns:
            return None
        if (directory := name.rpartition("/")[0]) not in self._directory_matches:
            self._directory_matches[directory] = self.match_path(directory, True)
        inherited, pattern = self._directory_matches[directory], find_last_match(self.patterns, name, is_directory)
        self.matched_patterns.update(rule for rule in self.patterns if find_last_match([rule], name, is_directory))
        if pattern is None:
            return inherited
        if inherited and (pattern is inherited.pattern or (pattern.is_negated and self._is_parent_match_final)):
            return inherited
        return None if pattern.is_negated else _RuleMatch(pattern, name.count("/"))

    def list_unmatched(self) -> list[str]:
        return [rule.line for rule in self.patterns if not rule.is_negated and rule not in self.matched_patterns]


def _parse_option_pattern(key: str, line: str) -> PathPattern:
    try:
        return PathPattern(re.sub(r"^(!?)\./", r"\1/", line))  # Tab completion adds "./".
    except ValueError:
        raise WheeljarError(
            f"{key} has {line!r}, which is not a pattern. Write it as in .gitignore, like static/ or *.csv."
        ) from None


class PatternRules:
    def __init__(self, include: Iterable[str], omit: Iterable[str]) -> None:
        self._include, self._omit = _PatternList("include", include), _PatternList("omit", omit)
        self._positive_includes = [pattern for pattern in self._include.patterns if not pattern.is_negated]
        self.has_include_patterns = bool(self._positive_includes)

    def match_path(self, name: str, is_directory: bool = False) -> PatternMatch:
        included, omitted = self._include.match_path(name, is_directory), self._omit.match_path(name, is_directory)
        if omitted and not (included and _is_more_specific(included, omitted)):
            return PatternMatch.OMITTED
        if not included:
            return PatternMatch.NONE
        is_explicit = included.depth == name.count("/") and included.pattern.specificity > _CATCH_ALL
        return PatternMatch.EXPLICIT if is_explicit else PatternMatch.INCLUDED

    def is_included(self, name: str, is_directory: bool) -> bool:
        return bool(self._include.match_path(name, is_directory))

    def can_include_descendants(self, directory: str) -> bool:
        return any(
            not pattern.is_anchored or _can_match_descendants(pattern.parts, directory)
            for pattern in self._positive_includes
        )

    def has_literal_include_under(self, directory: str) -> bool:
        return any(
            "/".join(pattern.parts).startswith(normalize_nfc(directory) + "/") for pattern in self._positive_includes
        )

    def list_unmatched_include(self) -> list[str]:
        return self._include.list_unmatched()

    def list_unmatched_omit(self) -> list[str]:
        return self._omit.list_unmatched()


def _is_more_specific(included: _RuleMatch, omitted: _RuleMatch) -> bool:
    """Return whether ``included`` wins. In an omitted directory, ``tests/*.csv`` and ``a.csv`` do, not ``*.csv``."""
    if included.depth == omitted.depth:
        return included.pattern.specificity > omitted.pattern.specificity
    return included.depth > omitted.depth and (included.pattern.is_anchored or included.pattern.specificity == _LITERAL)


def _can_match_descendants(parts: list[str], directory: str) -> bool:
    names = normalize_nfc(directory).split("/")
    for part, name in zip(parts, names, strict=False):
        # fnmatch treats these differently from git, so search the directory to be safe.
        if re.search(r"\*\*|[\[\\]", part):
            return True
        if not fnmatchcase(name, part):
            return False
    return len(parts) > len(names)
