"""The launcher is packed into every archive under another name, and runs on hosts that have only Python."""

import ast
import sys
from pathlib import Path

from wheeljar import boot

#: Imported only during type checking.
ONLY_FOR_TYPES = {"_typeshed"}


def test_boot_imports_only_standard_library_and_itself():
    root = Path(boot.__file__).parent
    outside = []
    for file in root.rglob("*.py"):
        depth = len(file.relative_to(root).parts)
        for node in ast.walk(ast.parse(file.read_bytes(), feature_version=boot.MIN_PYTHON_VERSION)):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not 0 < node.level <= depth:
                names = ["." * node.level + (node.module or "")]
            else:
                continue
            allowed = sys.stdlib_module_names | ONLY_FOR_TYPES
            outside += [(file.name, name) for name in names if name.partition(".")[0] not in allowed]

    assert outside == []
