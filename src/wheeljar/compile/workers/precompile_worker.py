"""Run by the target's Python: compiles the regular expressions and dataclass methods that some modules will compile.

It reads marshalled ``(source of the launcher's regex cache module, [source...])``, and writes a table for each source.
None of a module's code is run, so a table is a prediction. A wrong entry is never used, since the launcher looks up
the exact text that the running program compiles.
"""

import ast
import dataclasses
import marshal
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_MAX_PATTERN_LENGTH = 1 << 14
_MAX_FIELDS = 500
_RELEVANT_METHODS = {"__post_init__", "__eq__", "__hash__", "__repr__"}


class _ModuleEvaluator:
    """Follows the statements that run when a module is imported."""

    def __init__(self) -> None:
        self._constants: dict[str, Any] = {}
        self._dataclasses: dict[str, type] = {}

    def evaluate_statements(self, body: list[ast.stmt]) -> None:
        for node in body:
            with suppress(Exception):  # The statement needs something that is known only when the program runs.
                if isinstance(node, ast.ClassDef):
                    self.evaluate_statements(node.body)
                    self._make_dataclass(node)
                elif isinstance(node, (ast.If, ast.Try)):
                    self.evaluate_statements(node.body + node.orelse)
                elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                    self._evaluate_assignment(target, node.value)

    def _evaluate_assignment(self, target: ast.expr, value: ast.expr) -> None:
        for call in ast.walk(value):
            if isinstance(call, ast.Call) and _get_last_name(call.func) == "compile":
                with suppress(Exception):
                    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
                    re.compile(*map(self._evaluate_constant, arguments))
        self._constants[_get_last_name(target)] = self._evaluate_constant(value)

    def _evaluate_constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                value: Any = constant
            case ast.Attribute(ast.Name("re"), flag):
                value = re.RegexFlag[flag]
            case ast.Name(name) | ast.FormattedValue(ast.Name(name)):
                value = self._constants[name]
            case ast.BinOp(left, ast.Add(), right):
                value = self._evaluate_constant(left) + self._evaluate_constant(right)
            case ast.BinOp(left, ast.BitOr(), right):
                value = self._evaluate_constant(left) | self._evaluate_constant(right)
            case ast.JoinedStr(parts):
                value = "".join(map(self._evaluate_constant, parts))
            case _:
                raise ValueError("not a constant")
        if isinstance(value, (str, bytes)) and len(value) > _MAX_PATTERN_LENGTH:
            raise ValueError("too long")
        return value

    def _make_dataclass(self, node: ast.ClassDef) -> None:
        """Create a dataclass with the fields and options of ``node``, which alone determine its methods' source."""
        decorator = next(expr for expr in node.decorator_list if _get_last_name(expr) == "dataclass")
        bases = tuple(self._dataclasses[name] for name in map(_get_last_name, node.bases) if name in self._dataclasses)
        defined = {child.name for child in node.body if isinstance(child, ast.FunctionDef)}
        methods = dict.fromkeys(defined & _RELEVANT_METHODS, lambda: None)
        cls = dataclasses.make_dataclass(
            node.name,
            _list_fields(node),
            bases=bases,
            namespace={**methods, "__doc__": "-"},
            **_read_keyword_options(decorator),
        )
        if len(cls.__dataclass_fields__) <= _MAX_FIELDS:  # type: ignore[attr-defined]
            self._dataclasses[node.name] = cls


def _list_fields(node: ast.ClassDef) -> Iterator[Any]:
    for field in node.body:
        if isinstance(field, ast.AnnAssign) and (kind := _get_last_name(field.annotation)) != "ClassVar":
            name = _get_last_name(field.target)
            annotation = getattr(dataclasses, kind) if kind in ("InitVar", "KW_ONLY") else object
            if field.value is None:
                yield name, annotation
            elif _get_last_name(field.value) == "field":
                yield name, annotation, dataclasses.field(**_read_keyword_options(field.value))
            else:
                yield name, annotation, None


def _read_keyword_options(call: ast.expr) -> dict[str, Any]:
    """Return the keyword arguments of ``call``. For a non-literal, such as a default, only its presence matters."""
    keywords = call.keywords if isinstance(call, ast.Call) else []
    return {kw.arg: getattr(kw.value, "value", object) for kw in keywords if kw.arg and kw.arg != "metadata"}


def _get_last_name(node: ast.expr) -> str:
    """Return "b" for each of ``b``, ``a.b``, ``a.b(c)`` and ``a.b[c]``."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Call(inner) | ast.Subscript(inner):
            return _get_last_name(inner)
    return ""


def _precompile_sources(regex_cache_source: bytes, sources: list[bytes]) -> Iterator[dict[object, bytes]]:
    table: dict[object, bytes] = {}

    def record_and_exec(text: str, *namespaces: Any) -> None:
        table["exec", text] = marshal.dumps(code := compile(text, "<string>", "exec", dont_inherit=True))
        exec(code, *namespaces)

    vars(dataclasses)["exec"] = record_and_exec
    launcher_module: dict[str, Any] = {}
    exec(regex_cache_source, launcher_module)
    launcher_module["RegexCache"](table, lambda pattern: True).begin_import()
    for source in sources:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            _ModuleEvaluator().evaluate_statements(ast.parse(source).body)
        yield dict(table)
        table.clear()
        re.purge()


if __name__ == "__main__":
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # A pattern with re.DEBUG prints.
    output.write(marshal.dumps(list(_precompile_sources(*marshal.loads(sys.stdin.buffer.read()))), 2))
