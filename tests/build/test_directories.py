"""Plain directories: their requirements files, and which of their files are packed."""

import hashlib
import os
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.build_harness import read_zip_recursively
from support.factories import make_project, write_files
from support.file_trees import take_snapshot
from support.indexes import REPORT, compute_sha256, make_library

from wheeljar.project.requirements import read_requirements

LIST_FILES = """
    import pathlib
    root = pathlib.Path(__file__).parent
    print(*sorted(p.relative_to(root).as_posix() for p in root.rglob("*") if p.is_file() and p.suffix != ".pyc"))
"""


def write_app(harness, requirements, **files):
    return write_files(harness.directory / "app", {"main.py": REPORT, "requirements.txt": requirements, **files})


def test_requirements_support_markers_includes_constraints_and_paths(harness):
    make_library(harness.directory / "app" / "vendor dir", "own")
    make_project(
        harness.directory / "app/lib", {"wj_lib.py": "NAME = 'lib'"}, name="wj-lib", scripts={}, backend="flit_core"
    )
    files = {
        "deps/base.txt": """
            --find-links ../../wheels  # Counts from this file.
            -c limits.txt
            WJ_B \\
                >=${LOWEST}
            wj-dev ; python_version < "3"
        """,
        "deps/limits.txt": "wj-a<2\nwj-c<2",
    }
    app_directory = write_app(harness, "-r deps/base.txt\n-e ./lib\nvendor dir/wj_own-1.0-py3-none-any.whl", **files)

    assert harness.build_and_run(app_directory, env={"UV_FIND_LINKS": None, "LOWEST": "1"}) == "a-1.0 b-1.0 lib own-1.0"


def test_requirements_option_replaces_default_file(harness):
    app_directory = write_app(harness, "wj-dev")
    write_files(harness.directory, {"one.txt": "wj-a==1.0", "two.txt": "wj-c"})

    assert harness.build_and_run(app_directory, "-r", "one.txt", "-r", "two.txt") == "a-1.0 c-1.0"


def test_requirements_may_name_project_itself(harness):
    project = harness.make_project(["wj-a"], backend="setuptools", files={"requirements.txt": "-e .\nwj-a==1.0"})
    before = take_snapshot(project, with_directories=True)

    assert harness.build_and_run(project, "-r", project / "requirements.txt") == "a-1.0"
    assert take_snapshot(project, with_directories=True) == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_requirements_accept_pip_encodings(harness, encoding):
    make_library(harness.directory / "app" / "café", "own")
    text = "# -*- coding: cp1252 -*-\r\n--no-index\r\n-f café\r\nwj-own  # déjà vu\r\n"

    assert harness.build_and_run(write_app(harness, text.encode(encoding))) == "own-1.0"


@given(
    names=st.lists(st.from_regex(r"[a-z]{1,8}(==[0-9])?", fullmatch=True), max_size=5),
    gap=st.sampled_from(["\n", "\r\n", "\n\n", "  # note \\\n", " \\\n\n", "\t\n# é\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_requirements_ignore_file_layout(tmp_path_factory, names, gap, encoding):
    file = tmp_path_factory.getbasetemp() / "layout.txt"
    file.write_bytes(gap.join(names).encode(encoding))

    assert read_requirements([file], file.parent).lines == names


def test_hashes_are_enforced(harness):
    a, c = (harness.wheels / f"wj_{name}-1.0-py3-none-any.whl" for name in "ac")
    sha512 = hashlib.sha512(c.read_bytes()).hexdigest()
    requirements = f"wj-a==1.0 \\\n --hash=sha256:{'0' * 64} \\\n --hash=sha256:{compute_sha256(a)}\nwj-c==1.0 --hash sha512:{sha512}\n"

    assert harness.build_and_run(write_app(harness, requirements)) == "a-1.0 c-1.0"
    for mismatched_requirements in (requirements.replace(compute_sha256(a), "1" * 64), f"{a} --hash=sha256:{'1' * 64}"):
        message = harness.assert_build_fails(write_app(harness, mismatched_requirements))
        assert f"hash mismatch for {a.name}" in message
        assert compute_sha256(a) in message
    assert "does not pin wj-b" in harness.assert_build_fails(
        write_app(harness, f"--require-hashes\n{requirements}wj-b==1.0")
    )


def test_allowed_hash_outranks_better_tag(harness):
    allowed = make_library(harness.wheels, "two", tag="py30-none-any")
    make_library(harness.wheels, "two")

    harness.build(write_app(harness, f"wj-two==1.0 --hash=sha256:{compute_sha256(allowed)}"))

    assert allowed.name in harness.read_wheels()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wj-a\nwj-c = 1.0", "cannot read line 2 of"),
        ('{"locked_resolves": [], "pex_version": "2"}', "is not a requirements file: line 1 looks like JSON or TOML"),
        ("version = 1\n[[package]]", "is not a requirements file: line 2 looks like JSON or TOML"),
        pytest.param("a " * 500, "a a ...': Expected", id="long line"),
        ("--hsah=1", "unrecognized arguments: --hsah=1"),
        ("-r missing.txt", "missing.txt, which requirements.txt includes, does not exist"),
        ("-r requirements.txt", "includes itself"),
        ("wj-a==1.0\nwj-a==2.0", "you require wj-a==1.0 and wj-a==2.0"),
    ],
)
def test_invalid_requirements_are_rejected(harness, text, expected):
    assert expected in " ".join(harness.assert_build_fails(write_app(harness, text)).split())


def test_ignored_files_secrets_venvs_and_old_output_are_omitted(harness):
    names = ["kept.txt", "a.log", "keep.log", "data/x.csv", "sub/data/y.csv", "sub/z.tmp", "z.tmp", "local.txt"]
    names += [".env", "sub/.env.local", ".git/config", "any/pyvenv.cfg", "any/lib/x.py", "dist/old.pyz"]
    rules = {
        ".gitignore": b"\xef\xbb\xbf*.log\r\n!keep.log\r\n!\r\nbroken\\\r\n/data/\r\n",
        "sub/.gitignore": "*.tmp".encode("utf-16"),
        ".git/info/exclude": "local.txt",
    }
    app_directory = write_files(
        harness.directory / "app", {"main.py": LIST_FILES, **dict.fromkeys(names, "x"), **rules}
    )
    os.symlink(".env", app_directory / "settings")
    harness.run_wheeljar("build", app_directory, "-o", app_directory / "tool")

    assert harness.build_and_run(app_directory) == "keep.log kept.txt main.py sub/.gitignore sub/data/y.csv z.tmp"


def test_credentials_in_project_files_are_redacted(harness):
    url = "https://user:s3cr3t@example.invalid/simple"
    source = '[[tool.pdm.source]]\nname = "unused"\npassword = "s3cr3t"'
    files = {
        "pyproject.toml": f'[tool.other]\nurl = "{url}"\ndatabase = "postgres://app:own@db"\n{source}',
        "requirements/dev.txt": f"-i {url}".encode("utf-16"),
        "job.py": f'# /// script\r\n# dependencies = ["x @ {url}"]\r\n# ///\r\n',
    }

    assert harness.build_and_run(write_app(harness, "wj-a", **files)) == "a-2.0"
    packed = read_zip_recursively(harness.archive).replace(b"\0", b"")
    assert b"https://example.invalid/simple" in packed
    assert b"postgres://app:own@db" in packed
    assert b"s3cr3t" not in packed


def test_extracted_output_and_cache_are_omitted(harness):
    app_directory = write_files(harness.directory / "app", {"main.py": LIST_FILES, ".venv/lib/half_made.py": ""})
    cache = {"WHEELJAR_CACHE": app_directory / "cache"}
    assert harness.build_and_run(app_directory, env=cache) == "main.py"
    for number, options in enumerate([["--layers"], ["--launcher"], ["--launcher", "--layers"]]):
        harness.run_wheeljar("extract", harness.archive, "--destination", app_directory / f"out{number}", *options)

    assert harness.build_and_run(app_directory, env=cache) == "main.py"


def test_script_packs_imports_from_namespace_directories(harness):
    files = {
        "tool.py": "import lib.one\nfrom lib.deep import two\nimport json\n" + dedent(LIST_FILES),
        "lib/one.py": "from . import three",
        "lib/deep/two.py": "from ..whole import *",
        "lib/three.py": "",
        "lib/whole/__init__.py": "",
        "lib/whole/data.txt": "",
        "lib/unused.py": "",
        "json/private.json": "",
    }
    packed = "lib/deep/two.py lib/one.py lib/three.py lib/whole/__init__.py lib/whole/data.txt tool.py"

    assert harness.build_and_run(write_files(harness.directory / "app", files) / "tool.py") == packed
