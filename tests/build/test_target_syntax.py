"""The application's source is read as the target's Python reads it, and not as the builder's does."""

import ast
import sysconfig
from pathlib import Path

import pytest
from support.factories import write_files
from support.pythons import find_python

from wheeljar.files.syntax import scan_imports

#: Python 3.11 accepts each of these, and the builder's Python does not.
OLD_SOURCES = {
    "generator in an f-string": b'TEXT = f"{x for x in ()}"\n',
    "byte order mark": b'\xef\xbb\xbfimport first\nTEXT = f"{x for x in ()}"\n',
}


def list_imports(nodes):
    return {
        (getattr(node, "level", 0), getattr(node, "module", None) or "", alias.name)
        for node in nodes
        if isinstance(node, (ast.Import, ast.ImportFrom))
        for alias in node.names
    }


@pytest.mark.parametrize("prefix", OLD_SOURCES.values(), ids=OLD_SOURCES)
def test_script_with_target_only_syntax_keeps_siblings(harness, prefix):
    python = find_python("3.11")
    source = prefix + b"import os, first as one\nfrom space import (  # a comment (long)\n  second,\n)\n"
    files = {
        "tool.py": (source + b"print(one.third.NAME, second.NAME)\n").replace(b"\n", b"\r\n"),
        # Up to 3.13, an imported module may have a comment that is not UTF-8.
        "first.py": b"# caf\xe9\nif True: import \\\n  third\n",
        "space/second.py": "NAME = 'second'",
        "third.py": "NAME = 'third'",
        "unrelated.py": "",
    }
    app = write_files(harness.directory / "app", files)

    stderr = harness.run_wheeljar("build", app / "tool.py", "--python", python, "-o", harness.archive).stderr

    assert stderr.startswith("Packed 4 files")
    assert harness.host.run(harness.archive, python=python).stdout == "third second\n"


def test_builder_syntax_warnings_are_not_shown_or_raised(harness):
    app = write_files(harness.directory / "app", {"tool.py": 'import first\n"\\d"', "first.py": ""})

    for action in ("default", "error"):
        stderr = harness.build(app / "tool.py", env={"PYTHONWARNINGS": f"{action}::SyntaxWarning"}).stderr
        assert stderr == "Packed 2 files of the application.\n"


def test_scan_imports_covers_parser_imports():
    library = Path(sysconfig.get_path("stdlib"))
    sources = [path.read_text("utf-8") for name in ("asyncio", "importlib") for path in (library / name).rglob("*.py")]
    sources += ["from.import a", "from . a . b import(c as d)", "# from\nimport a; import b", "x = 1\rimport a\r"]
    sources += ["lazy from a import b", "from a import *", "try: import a\nexcept E: from b import c"]

    for source in sources:
        assert list_imports(ast.walk(ast.parse(source))) <= list_imports(scan_imports(source))


def test_lazy_import_of_sibling_is_packed(harness):
    files = {"tool.py": "lazy import first\nprint(first.NAME)", "first.py": "lazy from second import NAME"}
    app = write_files(harness.directory / "app", {**files, "second.py": "NAME = 'second'"})

    assert harness.build_and_run(app / "tool.py") == "second"


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("lazy import frames", []),
        ("lazy from frames.io import read", []),
        ("__lazy_modules__ = ['frames']\nimport frames", []),
        ("import frames", ["--python-args", "-X lazy_imports=all"]),
    ],
)
def test_lazy_import_is_not_reported_as_unmet(harness, source, options):
    app = write_files(
        harness.directory / "app", {"main.py": f"{source}\nprint('ran')", "requirements-dev.txt": "frames"}
    )

    assert "warning" not in harness.build(app, *options).stderr
    assert harness.host.run(harness.archive).stdout == "ran\n"


def test_lazy_modules_list_has_no_effect_on_older_target(harness):
    files = {"main.py": "__lazy_modules__ = ['frames']\nimport frames", "requirements-dev.txt": "frames"}
    app = write_files(harness.directory / "app", files)

    result = harness.run_wheeljar("build", app, "--python", find_python("3.14"), check=False)

    assert "main.py imports frames, which no packed wheel has" in result.stderr
