"""Parses the application's source, which is written for the target's Python and not for the builder's."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence

_WHITESPACE = r"(?:[ \t\f]|\\\n)"
_DOTTED_NAME_CHAR = rf"(?:[\w.]|{_WHITESPACE})"
#: Matches every import statement, and also text in a string or a comment that looks like one.
_IMPORT_STATEMENT = re.compile(
    rf"(?:\bfrom\b(?P<module>{_DOTTED_NAME_CHAR}+?))?\bimport\b{_WHITESPACE}*"
    rf"(?:\((?P<enclosed>(?:#.*|[\w\s,])*+)\)|(?P<names>(?:{_DOTTED_NAME_CHAR}|[,*])*))"
)


def parse_module(source: bytes) -> ast.Module | None:
    """Parse ``source``, or return None if the builder's Python cannot.

    That does not make it invalid. For example, 3.13 accepts a comment that is not UTF-8, and 3.11 accepts
    ``f"{x for x in y}"``. Only the target's Python reports syntax errors and warnings.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def scan_imports(text: str) -> Iterator[ast.Import | ast.ImportFrom]:
    """Yield a superset of the import statements in ``text``, without depending on any version's grammar."""
    for match in _IMPORT_STATEMENT.finditer(re.sub(r"\r\n?", "\n", text)):
        clauses = re.sub(r"#.*", "", match["enclosed"] or match["names"] or "").split(",")
        names = [ast.alias(re.sub(r"[\s\\]|\bas\b.*", "", clause, flags=re.DOTALL)) for clause in clauses]
        if match["module"] is None:
            yield ast.Import(names)
        else:
            module = re.sub(r"[\s\\]", "", match["module"])
            yield ast.ImportFrom(module.lstrip("."), names, level=len(module) - len(module.lstrip(".")))


def resolve_imports(nodes: Iterable[ast.AST], source_path: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield (absolute module name, imported name) for each import in ``nodes``. The name is "" for a plain ``import``.

    A relative import is resolved against ``source_path``, the components of the importing file's path.
    """
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = ".".join(filter(None, [*source_path[: -node.level], node.module]))
            yield from ((module, alias.name) for alias in node.names)
