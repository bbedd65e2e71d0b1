"""A lock determines the packed files, and a stale lock is rejected."""

import json

import pytest
from support.build_harness import commit_all
from support.factories import make_project, make_script, write_files
from support.indexes import REPORT, compute_sha256, make_library


def replace_text(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def format_pylock_entry(wheel, marker=""):
    name, version = wheel.name.split("-")[:2]
    return (
        f'[[packages]]\nname = "{name.replace("_", "-")}"\nversion = "{version}"\n'
        + (f"marker = {json.dumps(marker)}\n" if marker else "")
        + f'wheels = [{{ path = "../wheels/{wheel.name}", hashes = {{ sha256 = "{compute_sha256(wheel)}" }} }}]\n'
    )


def format_third_party_lock(*wheels):
    """Return package tables for ``wheels`` that are valid in both poetry.lock and pdm.lock."""
    return "".join(
        f'[[package]]\nname = "{wheel.name.split("-")[0]}"\nversion = "{wheel.name.split("-")[1]}"\n'
        f'files = [{{ file = "{wheel.name}", hash = "sha256:{compute_sha256(wheel)}" }}]\n'
        for wheel in wheels
    )


def get_wheel(harness, stem):
    return harness.wheels / f"wj_{stem}-py3-none-any.whl"


def test_uv_lock_files_are_packed_unmodified(harness):
    project = harness.make_project(["wj-b"])
    harness.run_uv("lock", cwd=project)
    make_library(harness.wheels, "a", "3.0")

    assert harness.build_and_run(project, env={"UV_FROZEN": "1"}) == "a-2.0 b-1.0"
    packed = harness.read_wheels()
    assert all(
        packed[file.name] == file.read_bytes() for file in (get_wheel(harness, "a-2.0"), get_wheel(harness, "b-1.0"))
    )

    replace_text(project / "pyproject.toml", '"wj-b"', '"wj-b", "wj-c"')
    assert (
        harness.assert_build_fails(project) == "wheeljar: uv.lock is out of date for demo. Refresh it with `uv lock`.\n"
    )


def test_script_lock_pins_versions(harness):
    script = make_script(harness.directory / "app.py", REPORT, ["wj-a"])
    harness.run_uv("lock", "--script", script, "--python", harness.host.python, cwd=harness.directory)
    make_library(harness.wheels, "a", "3.0")

    assert harness.build_and_run(script) == "a-2.0"
    replace_text(script, '"wj-a"', '"wj-c"')
    assert "Refresh it with `uv lock --script app.py`" in harness.assert_build_fails(script)


def test_pylock_supports_extras_and_groups(harness):
    project = harness.make_project(
        ["wj-a"], '[project.optional-dependencies]\nmore = ["wj-c"]\n[dependency-groups]\ndev = []'
    )
    (project / "pylock.toml").write_text(
        'lock-version = "1.0"\ncreated-by = "test"\nextras = ["more"]\n'
        'dependency-groups = ["default", "dev"]\ndefault-groups = ["default", "dev"]\n'
        + format_pylock_entry(get_wheel(harness, "a-1.0"), '"default" in dependency_groups')
        + format_pylock_entry(get_wheel(harness, "c-1.0"), '"more" in extras')
        + format_pylock_entry(get_wheel(harness, "dev-1.0"), '"dev" in dependency_groups')
    )

    assert harness.build_and_run(project) == "a-1.0"
    assert harness.build_and_run(project, "--extra", "more", "--group", "dev") == "a-1.0 c-1.0 dev-1.0"
    assert "no extra 'less'" in harness.assert_build_fails(project, "--extra", "less")
    replace_text(project / "pyproject.toml", '"wj-a"', '"wj-a>=2"')
    assert "pylock.toml is out of date for demo: it has no wj-a>=2" in harness.assert_build_fails(project)


def test_exported_pylock_may_contain_project(harness):
    project = harness.make_project(["wj-b"])
    harness.run_uv("export", "-o", "pylock.prod.toml", cwd=project)
    (project / "uv.lock").unlink()
    make_library(harness.wheels, "a", "3.0")

    assert harness.build_and_run(project, "-r", project / "pylock.prod.toml") == "a-2.0 b-1.0"


def test_file_differing_from_lock_is_rejected(harness):
    changed = make_library(harness.wheels, "changed")
    lock = 'lock-version = "1.0"\ncreated-by = "test"\n' + format_pylock_entry(changed)
    app_directory = write_files(harness.directory / "app", {"main.py": REPORT, "pylock.toml": lock})
    make_library(harness.wheels, "changed", requires=["wj-a"])

    message = harness.assert_build_fails(app_directory)

    assert f"hash mismatch for {changed.name}" in message
    assert compute_sha256(changed) in message


@pytest.mark.parametrize("tool", ["poetry", "pdm"])
def test_third_party_lock_pins_versions(harness, tool):
    project = harness.make_project(["wj-b"])
    (project / f"{tool}.lock").write_text(
        format_third_party_lock(get_wheel(harness, "a-1.0"), get_wheel(harness, "b-1.0"))
    )
    file = project / "pyproject.toml"

    assert harness.build_and_run(project) == "a-1.0 b-1.0"
    replace_text(file, '"wj-b"', '"wj-b", "wj-a>=2"')
    assert f"Refresh it with `{tool} lock`" in harness.assert_build_fails(project)
    replace_text(file, '"wj-a>=2"', '"wj-c"')
    assert f"{tool}.lock is out of date: it does not pin wj-c" in harness.assert_build_fails(project)
    replace_text(file, ', "wj-c"', "")
    make_library(harness.wheels, "a", requires=["wj-b"])
    assert "hash mismatch for wj_a-1.0-py3-none-any.whl" in harness.assert_build_fails(project)


@pytest.mark.parametrize("locked", [False, True])
def test_wheel_for_other_platform_is_required_only_there(harness, locked):
    make_library(harness.wheels, "native", tag="py3-none-macosx_11_0_arm64")
    project = harness.make_project(["wj-c", "wj-native ; sys_platform == 'win32'"])
    if locked:
        harness.run_uv("lock", cwd=project)

    assert harness.build_and_run(project) == "c-1.0"
    assert "wj-native" in harness.assert_build_fails(project, "--platform", "windows")


def test_relative_uv_variable_path_uses_working_directory(harness):
    project = harness.make_project(["wj-a"], backend="setuptools")
    harness.env = {"UV_FIND_LINKS": "wheels"}
    assert harness.build_and_run(project) == "a-2.0"

    harness.run_uv("lock", "--project", project, cwd=harness.directory)
    assert harness.build_and_run(project) == "a-2.0"


@pytest.mark.slow
def test_poetry_lock_pins_commit_and_platform_versions(harness):
    repository = make_project(
        harness.directory / "own", {"wj_own.py": "NAME = 'own'"}, name="wj-own", backend="flit_core"
    )
    commit = commit_all(repository)
    write_files(repository, {"wj_own.py": "NAME = 'later'"})
    commit_all(repository)
    project = harness.make_project(["wj-a", f"wj-own @ git+{repository.as_uri()}"])
    (project / "poetry.lock").write_text(
        f"{format_third_party_lock(get_wheel(harness, 'a-1.0'))}markers = 'sys_platform != \"win32\"'\n"
        f"{format_third_party_lock(get_wheel(harness, 'a-2.0'))}markers = 'sys_platform == \"win32\"'\n"
        '[[package]]\nname = "wj-own"\nversion = "1.0"\nfiles = []\n'
        f'[package.source]\ntype = "git"\nurl = "{repository.as_uri()}"\nresolved_reference = "{commit}"\n'
    )

    assert harness.build_and_run(project, "--platform", "linux", "--platform", "windows") == "a-1.0 own"
    assert get_wheel(harness, "a-2.0").name in harness.read_wheels()


@pytest.mark.parametrize(
    "source",
    [
        '[package.source]\ntype = "git"\nurl = "{url}"\nreference = "v1"\nresolved_reference = "{commit}"',
        'git = "{url}"\nref = "v1"\nrevision = "{commit}"',
    ],
    ids=["poetry", "pdm"],
)
def test_locked_commit_satisfies_only_its_requirement(harness, source):
    tool = "poetry" if "package.source" in source else "pdm"
    extras_table = '[project.optional-dependencies]\nmore = ["wj-c"]'
    files = {"wj_own.py": "NAME = 'own'"}
    repository = make_project(harness.directory / "own", files, name="wj-own", backend="flit_core", extra=extras_table)
    commit, url = commit_all(repository), repository.as_uri()
    lock = (
        format_third_party_lock(get_wheel(harness, "a-1.0"), get_wheel(harness, "c-1.0"))
        + '[[package]]\nname = "wj-own"\nversion = "1.0"\n'
    )

    def write_app(*lines):
        pyproject = f'[project]\nname = "demo"\nversion = "1"\ndependencies = {json.dumps(lines)}'
        files = {
            "main.py": REPORT,
            "pyproject.toml": pyproject,
            f"{tool}.lock": lock + source.format(url=url, commit=commit),
        }
        return write_files(harness.directory / "app", files)

    assert harness.build_and_run(write_app(f"wj-own[more] @ git+{url}@v1")) == "c-1.0 own"
    assert harness.build_and_run(write_app(f"wj-own @ git+{url}@v1 ; sys_platform == 'win32'", "wj-a")) == "a-1.0"
    for changed in (
        f"wj-own @ git+{url}@v2",
        f"wj-own @ git+{url}",
        f"wj-own @ git+{url}-fork@v1",
        f"wj-own @ git+{url}@v1#subdirectory=python",
        "wj-own>=1",
        f"wj-a @ git+{url}@v1",
    ):
        assert f"it was not made for '{changed}'. Refresh it with `{tool} lock`" in harness.assert_build_fails(
            write_app(changed)
        )


def test_changed_local_wheel_fails_hash_despite_cache(harness):
    lock = 'lock-version = "1.0"\ncreated-by = "test"\n' + format_pylock_entry(get_wheel(harness, "a-1.0"))
    app_directory = write_files(harness.directory / "app", {"main.py": REPORT, "pylock.toml": lock})
    assert harness.build_and_run(app_directory) == "a-1.0"

    make_library(harness.wheels, "a", "1.0", entry_points="[changed]")
    assert "hash mismatch" in harness.assert_build_fails(app_directory)


def test_pylock_must_satisfy_requirements_file(harness):
    lock = 'lock-version = "1.0"\ncreated-by = "test"\n' + format_pylock_entry(get_wheel(harness, "a-1.0"))
    files = {"main.py": REPORT, "pylock.toml": lock, "requirements.txt": "--only-binary :all:\nwj-a"}
    app_directory = write_files(harness.directory / "app", files)
    assert harness.build_and_run(app_directory) == "a-1.0"

    write_files(app_directory, {"requirements.txt": "wj-a\nwj-c"})
    assert "`uv pip compile requirements.txt -o pylock.toml`" in harness.assert_build_fails(app_directory)
