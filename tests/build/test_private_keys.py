"""A private key in source code that git does not track stops a build."""

import shlex

import pytest
from support.build_harness import commit_all, read_zip_recursively, run_git
from support.factories import make_project, make_script, write_files

from wheeljar.files import secret_detection

HEADER, FOOTER = "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"
BODY = "Ab3+" * 16
MODULE = f'KEY = """\n{HEADER}\n{BODY}\n{FOOTER}\n"""\n'
MEGABYTE = 1 << 20


def get_suggested_option(message, option):
    return shlex.split(f"{option} " + message.partition(f"`{option} ")[2].partition("`")[0])


def has_key(archive):
    return BODY.encode() in read_zip_recursively(archive)


@pytest.mark.parametrize("name", ["local_keys.py", "static/[id] #1.js"])
@pytest.mark.parametrize("is_repository", [True, False])
def test_directory_with_key_needs_include_or_omit(harness, name, is_repository):
    app = write_files(harness.directory / "app", {"main.py": "print('ran')"})
    if is_repository:
        commit_all(app)
    write_files(app, {name: MODULE})

    message = harness.assert_build_fails(app)

    assert f"found a private key in {name}, and git does not track it." in message
    assert BODY not in message
    assert "warning" not in harness.build(app, *get_suggested_option(message, "--omit")).stderr
    assert not has_key(harness.archive)
    assert "warning" not in harness.build(app, *get_suggested_option(message, "--include")).stderr
    assert has_key(harness.archive)


def test_tracked_key_is_packed_and_ignored_key_is_omitted(harness):
    files = {"main.py": "", "sample.py": MODULE, "local.py": MODULE, ".gitignore": "local.py"}
    app = write_files(harness.directory / "app", files)
    commit_all(app)

    stderr = harness.build(app).stderr

    assert "Left out local.py (ignored by git)" in stderr
    assert "packed files that look secret: sample.py\n" in stderr


def test_script_with_key_stops_build_but_runs(harness):
    script = make_script(harness.directory / "app/tool.py", f"import keys\n{MODULE}print(KEY == keys.KEY)")
    write_files(script.parent, {"keys.py": MODULE, "unrelated.py": MODULE})

    message = harness.assert_build_fails(script)

    assert "found a private key in keys.py, tool.py, and" in message
    assert "--omit cannot leave out the script itself" in message
    assert harness.build_and_run(script, *get_suggested_option(message, "--include")) == "True"
    result = harness.run_wheeljar("run", script)
    assert result.stdout == "True\n"
    assert "warning: a build will fail: found a private key in keys.py, tool.py" in result.stderr


def test_packaged_project_with_key_stops_build_and_is_not_cached(harness):
    project = harness.make_project(files={"src/demo/keys.py": MODULE})
    env = {"WHEELJAR_CACHE": harness.directory / "cache"}

    assert "`--include src/demo/keys.py`" in harness.assert_build_fails(project, env=env)
    assert not list(filter(has_key, harness.directory.glob("cache/**/*.whl")))

    run_git(project, "init")
    run_git(project, "add", ".")
    harness.build(project, env=env)
    assert has_key(harness.archive)


def test_local_dependency_with_key_needs_include_or_omit(harness):
    files = {"src/own/__init__.py": "", "src/own/keys.py": MODULE}
    make_project(harness.directory / "own", files, name="own", scripts={}, backend="flit_core")
    app = write_files(harness.directory / "app", {"main.py": "", "requirements.txt": "../own"})

    message = harness.assert_build_fails(app)

    assert "found a private key in own:src/own/keys.py" in message
    for option, expected in (("--omit", False), ("--include", True)):
        assert "warning" not in harness.build(app, *get_suggested_option(message, option)).stderr
        assert has_key(harness.archive) == expected


def test_key_after_first_megabyte_is_found(harness):
    on_chunk_boundary = "#" * (2 * MEGABYTE - 50) + f"\n{MODULE}"
    files = {"main.py": "", "dump.sql": on_chunk_boundary.encode("utf-16"), "clean.csv": "1,2\n" * MEGABYTE}
    app = write_files(harness.directory / "app", {**files, "generated.py": on_chunk_boundary})

    assert "found a private key in generated.py, and" in harness.assert_build_fails(app)
    assert "Left out dump.sql (secret)" in harness.build(app, "--omit", "generated.py").stderr


@pytest.mark.parametrize(
    "source",
    [
        f'KEY = (\n    b"{HEADER}\\n"\n    b"{BODY}\\n"\n)',
        f'key = "{HEADER}\\n" +\n  "{BODY}\\n";',
        f'KEY = "{HEADER}\\n\\\n{BODY}"',
        f"# {HEADER}\r\n# {BODY}",
        f"// {HEADER}\n// {BODY}",
        f"<p>{HEADER}<br>{BODY}</p>",
        f'IDENTITY = "AGE-SECRET-KEY-1{"Q7" * 29}"',
    ],
)
def test_key_is_found_in_each_literal_form(source):
    assert secret_detection.has_private_key("settings.py", source)


@pytest.mark.parametrize(
    "source",
    [
        f'if text.startswith("{HEADER}"):\n    load_pem_private_key(text)',
        f'PEM = f"{HEADER}\\n{{body}}\\n{FOOTER}"',
        f'"""For example:\n\n{HEADER}\n{BODY}...\n{FOOTER}\n"""',
        f'PLACEHOLDER = "{HEADER}\\n{"X" * 64}"',
        f"# Starts with {HEADER}\n# {'-' * 64}",
        'PREFIX = "AGE-SECRET-KEY-1"',
    ],
)
def test_key_header_alone_is_not_detected(source):
    assert not secret_detection.has_private_key("settings.py", source)
