"""A script for the target's Python. It reads a marshalled ``(lean, [(name, source), ...])`` and compiles each source.

It writes one result for each: marshalled code, the text of a syntax error, or None if the bytecode would not be
reproducible. ``lean`` is for the launcher, and strips annotations, docstrings and asserts.
"""

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast


def _has_address_dependent_order(constant: object, in_set: bool = False) -> bool:
    """Detect a set with None or Ellipsis, which Python 3.10 hashes by address and writes in hash order."""
    if isinstance(constant, (tuple, frozenset)):
        return any(_has_address_dependent_order(item, in_set or isinstance(constant, frozenset)) for item in constant)
    if hasattr(constant, "co_consts"):
        return _has_address_dependent_order(constant.co_consts)
    return in_set and (constant is None or constant is Ellipsis)


def _strip_annotations(source: bytes) -> "ast.Module":
    """Strip annotations, since evaluating the launcher's would take longer than the rest of its work at each start."""
    import ast

    class Stripper(ast.NodeTransformer):
        def visit_arg(self, node: ast.arg) -> ast.arg:
            node.annotation = None
            return node

        def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
            node.returns = None
            return self.generic_visit(node)

        def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
            return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)

    tree: ast.Module = Stripper().visit(ast.parse(source))
    return tree


def _compile_source(name: str, source: bytes, lean: bool) -> bytes | str | None:
    try:
        tree = _strip_annotations(source) if lean else source
        code = compile(tree, name, "exec", dont_inherit=True, optimize=2 if lean else 0)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None if sys.version_info < (3, 11) and _has_address_dependent_order(code) else marshal.dumps(code)


if __name__ == "__main__":
    is_lean, sources = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(marshal.dumps([_compile_source(name, source, is_lean) for name, source in sources], 2))
