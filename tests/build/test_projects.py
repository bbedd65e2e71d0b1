"""Projects of every layout and backend build, and their source trees are not modified."""

import os
import subprocess
import tarfile

import pytest
from support.build_harness import commit_all, read_zip_recursively, run_git
from support.factories import make_project, make_script, write_files
from support.file_trees import take_snapshot
from support.indexes import REPORT, make_library

SETUP_CFG = """
    [metadata]
    name = demo
    version = 1.0
    [options]
    py_modules = demo
    install_requires = wj-a<2
    [options.extras_require]
    more = wj-c
    [options.entry_points]
    console_scripts = demo = demo:main
"""
SETUP_PY = """
    from setuptools import setup
    setup(name="demo", version="1.0", py_modules=["demo"], install_requires=["wj-a<2"],
          extras_require={"more": ["wj-c"]}, entry_points={"console_scripts": ["demo = demo:main"]})
"""
POETRY = """
    [tool.poetry]
    name = "demo"
    version = "1.0"
    [tool.poetry.dependencies]
    python = "^3.10"
    wj-a = "^1.0"
    wj-c = { version = "*", optional = true }
    [tool.poetry.extras]
    more = ["wj-c"]
    [tool.poetry.group.dev.dependencies]
    wj-dev = "*"
    [tool.poetry.scripts]
    demo = "demo:main"
"""
EXTRAS_AND_GROUPS = """
    [project.optional-dependencies]
    more = ["wj-c"]
    [dependency-groups]
    dev = ["wj-dev"]
"""


def make_local_library(directory, name, setup_py=False):
    module = {f"wj_{name}.py": f"NAME = '{name}-local'"}
    if setup_py:
        setup = f"from setuptools import setup; setup(name='wj-{name}', version='1.0', py_modules=['wj_{name}'])"
        return write_files(directory, {**module, "setup.py": setup})
    return make_project(directory, module, name=f"wj-{name}", scripts={}, backend="flit_core")


@pytest.mark.parametrize("backend", ["hatchling", "setuptools", "uv_build"])
def test_backend_build_writes_only_archive(harness, backend):
    project = harness.make_project(["wj-b"], backend=backend)
    before = take_snapshot(project, with_directories=True)

    result = harness.run_wheeljar("build", "--python", harness.host.python, cwd=project)

    archive = project / "dist" / "demo.pyz"
    assert harness.host.run(archive).stdout == "a-2.0 b-1.0\n"
    output = {"dist": None, "dist/demo.pyz": (archive.read_bytes(), archive.stat().st_mode)}
    assert take_snapshot(project, with_directories=True) == before | output
    assert result.stderr == "Packed 1 file of the application.\n"
    assert result.stdout.startswith("Built dist/demo.pyz: ")


@pytest.mark.parametrize(
    "files", [{"setup.cfg": SETUP_CFG}, {"setup.py": SETUP_PY}, {"pyproject.toml": POETRY}], ids=min
)
def test_project_without_project_table_builds(harness, files):
    project = write_files(harness.directory / "app", {"demo.py": REPORT, **files})
    before = take_snapshot(project, with_directories=True)

    assert harness.build_and_run(project, "--extra", "more") == "a-1.0 c-1.0"
    assert take_snapshot(project, with_directories=True) == before


def test_poetry_non_package_project_builds(harness):
    pyproject = POETRY.replace('version = "1.0"', "package-mode = false")
    project = write_files(harness.directory / "app", {"main.py": REPORT, "pyproject.toml": pyproject})

    assert harness.build_and_run(project) == "a-1.0"
    assert harness.build_and_run(project, "--group", "dev") == "a-1.0 dev-1.0"


@pytest.mark.parametrize("optional_key", ["", ", optional = true"])
def test_poetry_table_only_sets_source_of_extra(harness, optional_key):
    make_local_library(harness.directory / "own", "own")
    pyproject = f"""
        [project]
        name = "demo"
        version = "1.0"
        dependencies = ["wj-c"]
        optional-dependencies.more = ["wj-own"]
        [tool.poetry]
        package-mode = false
        dependencies.wj-own = {{ path = "../own"{optional_key} }}
    """
    project = write_files(harness.directory / "app", {"main.py": REPORT, "pyproject.toml": pyproject})

    assert harness.build_and_run(project) == "c-1.0"
    assert harness.build_and_run(project, "--extra", "more") == "c-1.0 own-local"


def test_unpackaged_project_with_pyproject_builds(harness):
    pyproject = '[project]\nname = "loose"\nversion = "0.1.0"\ndependencies = ["wj-b"]'
    project = write_files(harness.directory / "app", {"main.py": REPORT, "pyproject.toml": pyproject})

    assert harness.build_and_run(project) == "a-2.0 b-1.0"


def test_pyproject_accepts_bom_and_crlf(harness):
    file = harness.make_project(["wj-a"]) / "pyproject.toml"
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))

    assert harness.build_and_run(file.parent) == "a-2.0"


@pytest.mark.parametrize("locked", [False, True])
def test_extras_and_groups_are_opt_in(harness, locked):
    project = harness.make_project(["wj-a"], EXTRAS_AND_GROUPS)
    if locked:
        harness.run_uv("lock", cwd=project)

    assert harness.build_and_run(project) == "a-2.0"
    assert harness.build_and_run(project, "--extra", "More", "--group", "dev") == "a-2.0 c-1.0 dev-1.0"
    assert "no extra 'mroe'. Did you mean 'more'?" in harness.assert_build_fails(project, "--extra", "mroe")
    assert "no group 'docs'. Choose from: dev." in harness.assert_build_fails(project, "--group", "docs")


@pytest.mark.parametrize("locked", [False, True])
def test_workspace_member_builds(harness, locked):
    root = write_files(harness.directory / "space", {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["parts/*"]'})
    make_local_library(root / "parts" / "own", "own")
    make_project(root / "parts" / "other", name="other", dependencies=["wj-c"])
    sources = "[tool.uv.sources]\nwj-own = { workspace = true }"
    member = harness.make_project(["wj-own", "wj-a"], sources, "space/parts/demo", backend="setuptools")
    if locked:
        harness.run_uv("lock", "--resolution=highest", cwd=root)
    before = take_snapshot(root, with_directories=True)

    assert harness.build_and_run(member) == "a-2.0 own-local"
    assert take_snapshot(root, with_directories=True) == before
    assert "Name the directory of a member" in harness.assert_build_fails(root)


def test_path_dependency_is_rebuilt_and_unmodified(harness):
    dependency = make_local_library(harness.directory / "libraries" / "own", "own", setup_py=True)
    sources = '[tool.uv.sources]\nwj-own = { path = "../../libraries/own", editable = true }'
    project = harness.make_project(["wj-own"], sources, "deep/app")
    before = take_snapshot(dependency, with_directories=True)

    assert harness.build_and_run(project) == "own-local"
    assert take_snapshot(dependency, with_directories=True) == before
    (dependency / "wj_own.py").write_text("NAME = 'edited'")
    assert harness.build_and_run(project) == "edited"


def test_application_wheel_has_no_local_paths(harness):
    make_local_library(harness.directory / "own", "own")
    pyproject = POETRY.replace('wj-a = "^1.0"', 'wj-own = { path = "../own", develop = true }')
    project = write_files(harness.directory / "app", {"demo.py": REPORT, "pyproject.toml": pyproject})

    assert harness.build_and_run(project) == "own-local"
    assert os.fsencode(harness.directory) not in read_zip_recursively(harness.archive)


@pytest.mark.slow
def test_git_dependency_is_built_at_locked_commit(harness):
    repository = harness.directory / "repository"
    make_local_library(repository / "python", "own")
    commit_all(repository)
    project = harness.make_project([f"wj-own @ git+{repository.as_uri()}#subdirectory=python"])
    harness.run_uv("lock", cwd=project)
    (repository / "python" / "wj_own.py").write_text("NAME = 'later'")
    commit_all(repository)

    assert harness.build_and_run(project) == "own-local"


def test_sdist_is_built_into_wheel(harness):
    source = make_local_library(harness.directory / "wj_own-1.0", "own", setup_py=True)
    with tarfile.open(harness.wheels / "wj_own-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(source, source.name)

    assert harness.build_and_run(make_script(harness.directory / "app.py", REPORT, ["wj-own"])) == "own-local"
    assert "wj_own-1.0-py3-none-any.whl" in harness.read_wheels()


@pytest.mark.parametrize(
    ("backend", "plugin", "settings"),
    [
        ("setuptools", "setuptools-scm", '[tool.setuptools_scm]\nroot = "../.."\nversion_file = "src/demo/_v.py"'),
        ("hatchling", "hatch-vcs", '[tool.hatch.version]\nsource = "vcs"\nraw-options = { root = "../.." }'),
    ],
    ids=["setuptools-scm", "hatch-vcs"],
)
@pytest.mark.slow
def test_vcs_version_resolves_in_monorepo(harness, backend, plugin, settings):
    main = "from importlib.metadata import version\ndef main(): print(version('demo'))"
    project = harness.make_project([], settings, "mono/apps/demo", backend, files={"src/demo/__init__.py": main})
    file = project / "pyproject.toml"
    text = file.read_text().replace('version = "1.0"', 'dynamic = ["version"]')
    file.write_text(text.replace(f'["{backend}"]', f'["{backend}", "{plugin}"]'))
    repository = write_files(harness.directory / "mono", {"other/file.txt": "tracked"})
    commit_all(repository)
    run_git(repository, "tag", "v3.1.4")
    run_git(repository, "status")
    before = take_snapshot(repository, with_directories=True)

    assert harness.build_and_run(project) == "3.1.4"
    assert {**take_snapshot(repository, with_directories=True), ".git/index": 0} == {**before, ".git/index": 0}


def test_read_only_project_builds(harness):
    project = harness.make_project(backend="setuptools", dependencies=["wj-a"])
    subprocess.run(["chmod", "-R", "a-w", project], check=True)
    before = take_snapshot(project, with_directories=True)

    assert harness.build_and_run(project) == "a-2.0"
    assert take_snapshot(project, with_directories=True) == before


def test_excluded_wheel_is_omitted(harness):
    script = make_script(harness.directory / "app.py", REPORT, ["wj-b"])

    assert harness.build_and_run(script, "--exclude", "WJ_A") == "b-1.0"
    assert "Did you mean 'wj-a'?" in harness.assert_build_fails(script, "--exclude", "wj-aa")


def test_script_uses_inline_uv_table(harness):
    make_local_library(harness.directory / "own", "own")
    settings = '[tool.uv]\nconstraint-dependencies = ["wj-a<2"]\n[tool.uv.sources]\nwj-own = { path = "../own" }'
    script = make_script(harness.directory / "scripts" / "app.py", REPORT, ["wj-b", "wj-own"], settings)

    assert harness.build_and_run(script) == "a-1.0 b-1.0 own-local"
    assert os.listdir(script.parent) == ["app.py"]


def test_older_version_is_selected_if_newest_lacks_wheel(harness):
    make_library(harness.wheels, "c", "2.0", tag="py3-none-win_amd64")
    script = make_script(harness.directory / "app.py", REPORT, ["wj-c"])

    assert harness.build_and_run(script, "--platform", "linux", "--platform", "windows") == "c-1.0"
    assert "wj_c-2.0-py3-none-win_amd64.whl" in harness.read_wheels()


def enable_vcs_version(project):
    """Configure ``project`` to write a version file with setuptools-scm, and commit it."""
    file = project / "pyproject.toml"
    text = file.read_text().replace('version = "1.0"', 'dynamic = ["version"]')
    text = text.replace('["setuptools"]', '["setuptools", "setuptools-scm"]')
    file.write_text(f'{text}\n[tool.setuptools_scm]\nversion_file = "written.txt"\n')
    commit_all(project)
    return project


@pytest.mark.parametrize("named_in", ["sources", "uv.lock", "requirements"])
@pytest.mark.slow
def test_path_dependency_with_vcs_version_is_unmodified(harness, named_in):
    module = {"src/wj_own/__init__.py": "NAME = 'own'"}
    dependency = make_project(harness.directory / "own", module, name="wj-own", scripts={}, backend="setuptools")
    enable_vcs_version(dependency)
    if named_in == "requirements":
        project = write_files(harness.directory / "app", {"main.py": REPORT, "requirements.txt": "-e ../own\nwj-c"})
    else:
        project = harness.make_project(["wj-own", "wj-c"], '[tool.uv.sources]\nwj-own = { path = "../own" }')
    if named_in == "uv.lock":
        harness.run_uv("lock", cwd=project)
        run_git(dependency, "clean", "-fdx")
    before = take_snapshot(dependency, with_directories=True)

    assert harness.build_and_run(project) == "c-1.0 own"
    assert take_snapshot(dependency, with_directories=True) == before


@pytest.mark.slow
def test_locked_project_with_dynamic_dependencies_is_unmodified(harness):
    settings = '[tool.setuptools.dynamic]\ndependencies = { file = "needs.txt" }'
    project = enable_vcs_version(harness.make_project([], settings, backend="setuptools", files={"needs.txt": "wj-a"}))
    file = project / "pyproject.toml"
    file.write_text(file.read_text().replace("dependencies = []", "").replace('"version"', '"version", "dependencies"'))
    harness.run_uv("lock", cwd=project)
    run_git(project, "clean", "-fdx", "--exclude=uv.lock")
    file.touch()
    before = take_snapshot(project, with_directories=True)

    assert harness.build_and_run(project) == "a-2.0"
    assert take_snapshot(project, with_directories=True) == before


@pytest.mark.parametrize("locked", [False, True])
def test_relative_sources_resolve_under_special_characters(harness, locked):
    root = harness.directory / "café #1, 100%"
    wheel = make_library(root / "vendor", "own")
    bundle_pyproject = '[project]\nname = "bundle"\nversion = "1"\ndependencies = ["wj-c"]\n[tool.uv]\npackage = false'
    write_files(root / "bundle", {"pyproject.toml": bundle_pyproject, "one.py": "", "two.py": ""})
    settings = f"""
        [tool.uv]
        find-links = ["../../wheels"]
        sources.wj-own.path = "../vendor/{wheel.name}"
        sources.bundle.path = "../bundle"
        pip.output-file = "requirements.txt"
    """
    project = harness.make_project(["wj-own", "bundle"], settings, f"{root.name}/app")
    harness.env = {}
    if locked:
        harness.run_uv("lock", cwd=project)

    assert harness.build_and_run(project) == "c-1.0 own-1.0"


def test_invalid_script_dependency_is_rejected(harness):
    script = make_script(harness.directory / "app.py", REPORT, ["--no-index"])

    assert "app.py requires '--no-index', which is not a requirement" in harness.assert_build_fails(script)


def test_secrets_collected_by_backend_are_omitted(harness):
    extra = """
        [tool.hatch.build.targets.wheel]
        packages = ["."]
        [[tool.uv.index]]
        name = "unused"
        url = "https://user:hunter2@packages.invalid/simple"
        explicit = true
    """
    code = """
        from importlib.metadata import files
        def main():
            for file in sorted(file for file in files("demo") if file.hash and "-info" not in str(file)):
                if file.parts[0] != "..":
                    print(file, b"hunter%d" % 2 in file.read_binary(), len(file.read_binary()) == file.size)
    """
    secrets = dict.fromkeys([".env", ".netrc", "demo/.env"], "hunter2")
    files = {"demo/__init__.py": code, "demo/.env.example": "", **secrets}

    assert harness.build_and_run(make_project(harness.directory / "demo", files, extra=extra)).splitlines() == [
        f"{name} False True" for name in ("demo/.env.example", "demo/__init__.py", "pyproject.toml")
    ]
