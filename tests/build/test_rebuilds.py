"""A rebuild may skip the backend, but must give the bytes that a first build of the same files would."""

import random
import shutil

import pytest
from support.factories import make_project, write_files
from support.index_server import format_pyproject, get_source_files
from support.processes import WHEELJAR, build_archive, run, run_wheeljar

FILES = {
    "src/demo/__init__.py": "def main():\n    print('hello')\n",
    "src/demo/NOTES.md": "The first description.\n",
    "src/demo/odd, name.py": "",
}
CHANGES = [
    {"src/demo/__init__.py": "def main():\n    print('edited')\n", "src/demo/odd, name.py": "ODD = 1\n"},
    {"src/demo/added.py": "NEW = 1\n"},
    {"src/demo/NOTES.md": "The metadata takes its description from here.\n"},
]


def build_with_cache(project, output, cache, *arguments):
    build_archive(project, output, *arguments, env={"WHEELJAR_CACHE": cache})
    return output.read_bytes()


@pytest.mark.parametrize(
    "backend", ["hatchling", *(pytest.param(name, marks=pytest.mark.slow) for name in ("setuptools", "flit_core"))]
)
def test_rebuild_equals_first_build(backend, host, tmp_path):
    project = make_project(tmp_path / "demo", FILES, backend=backend)
    settings = (project / "pyproject.toml").read_text()
    (project / "pyproject.toml").write_text(
        settings.replace("[project]\n", '[project]\nreadme = "src/demo/NOTES.md"\n')
    )
    cache, output = tmp_path / "cache", tmp_path / "app.pyz"
    build_with_cache(project, output, cache)
    (state,) = cache.glob("wj-build/snapshot-sources/*/state.json")
    backend_runs = {state.read_text()}

    for number, change in enumerate(CHANGES):
        write_files(project, change)

        assert build_with_cache(project, output, cache) == build_with_cache(
            project, tmp_path / "first.pyz", tmp_path / f"empty{number}"
        )
        backend_runs.add(state.read_text())
        assert len(backend_runs) == number + 1

    assert host.run(output).stdout == "edited\n"


def test_build_hook_runs_on_every_build(host, tmp_path):
    hook = """
        import os
        from hatchling.builders.hooks.plugin.interface import BuildHookInterface

        class Hook(BuildHookInterface):
            def initialize(self, version, build_data):
                with open(os.environ["RUNS"], "a") as runs:
                    runs.write("ran ")
    """
    project = make_project(
        tmp_path / "demo", {**FILES, "hatch_build.py": hook}, extra="[tool.hatch.build.hooks.custom]"
    )

    for _ in range(2):
        run_wheeljar("build", project, env={"RUNS": tmp_path / "runs"})

    assert (tmp_path / "runs").read_text() == "ran ran "


def format_backend_pyproject(backend, project, tables=""):
    requires = backend.partition(".")[0] + ("<4" if backend.startswith("flit") else "")
    table = f'[project]\nname = "demo"\nversion = "1"\ndescription = ""\n{project}\n' if project is not None else ""
    return f'{table}[build-system]\nrequires = ["{requires}"]\nbuild-backend = "{backend}"\n{tables}'


INCLUDE_ALL = '[tool.hatch.build.targets.wheel]\ninclude = ["*"]'
OLD_FLIT = '[tool.flit.metadata]\nmodule = "demo"\nauthor = "a"'
#: The pyproject.toml, extra files, and an edit that changes more of the wheel than one copied file.
BACKEND_SENSITIVE_EDITS = {
    "packed settings": (
        format_backend_pyproject("hatchling.build", "", INCLUDE_ALL),
        {},
        {"pyproject.toml": format_backend_pyproject("hatchling.build", 'keywords = ["new"]', INCLUDE_ALL)},
    ),
    "licence by pattern": (
        format_backend_pyproject("hatchling.build", 'license-files = ["demo/legal/*"]'),
        {"demo/legal/terms.txt": "old"},
        {"demo/legal/terms.txt": "new"},
    ),
    "vendored metadata": (
        format_backend_pyproject("hatchling.build", ""),
        {"demo/vendor/other-1.dist-info/notes.txt": "old"},
        {"demo/vendor/other-1.dist-info/notes.txt": "new"},
    ),
    "new data under a tool's name": (
        format_backend_pyproject("hatchling.build", ""),
        {},
        {"demo/node_modules/a.js": "", "demo/tool.pyz": "", "demo/.own_cache": ""},
    ),
    "readme outside": (
        format_backend_pyproject("uv_build", 'readme = "../README.md"', '[tool.uv.build-backend]\nmodule-root = ""'),
        {"../README.md": "old"},
        {"../README.md": "new"},
    ),
    "a copy that an earlier build left": (
        format_backend_pyproject(
            "setuptools.build_meta", "", '[tool.setuptools]\npackages = ["demo"]\npackage-dir = { demo = "code" }'
        ),
        {
            f"{directory}/{name}.py": f"# {name}"
            for directory in ("code", "build/lib/demo")
            for name in ("__init__", "__main__")
        },
        {"code/__main__.py": "# edited"},
    ),
    "version in the module": (
        format_backend_pyproject("flit_core.buildapi", None, OLD_FLIT),
        {"demo/__init__.py": '"Demo."\n__version__ = "1"'},
        {"demo/__init__.py": '"Demo."\n__version__ = "2"'},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", BACKEND_SENSITIVE_EDITS)
def test_backend_sensitive_edit_invalidates_cache(case, tmp_path):
    text, files, edit = BACKEND_SENSITIVE_EDITS[case]
    files = {"pyproject.toml": text, "demo/__init__.py": "", "demo/__main__.py": "", **files}
    project = write_files(tmp_path / "demo", files)

    def rebuild(cache):
        return build_with_cache(project, tmp_path / "a.pyz", tmp_path / cache, "--main", "demo")

    before = rebuild("kept")
    write_files(project, edit)

    assert before != rebuild("kept") == rebuild("empty")


LAYOUTS = {
    "hatchling.build": ("src/demo", ""),
    "flit_core.buildapi": ("demo", ""),
    "uv_build": ("src/demo", ""),
    "setuptools.build_meta": ("code", '[tool.setuptools]\npackages = ["demo"]\npackage-dir = { demo = "code" }'),
}


def apply_random_edit(rng, project, package):
    """Change ``project`` at random. The few contents have equal length, so sizes and bytes often collide."""
    text = f"# {rng.randrange(4)}\n"
    module = project / package / rng.choice(["__init__.py", "__main__.py", "one.py", "two.py", "data.txt"])
    match rng.choice(["edit"] * 5 + ["remove", "mode", "stray", "leave a copy", "ignore"]):
        case "remove" if not module.name.startswith("_"):
            module.unlink(missing_ok=True)
        case "mode" if module.exists():
            module.chmod(module.stat().st_mode ^ 0o111)
        case "stray":
            write_files(project, {rng.choice([f"tests/demo/{module.name}", f"build/lib/demo/{module.name}"]): text})
        case "leave a copy":
            shutil.copytree(project / package, project / "build/lib/demo", dirs_exist_ok=True)
        case "ignore":
            write_files(project, {".gitignore": rng.choice(["one.py", "*.txt", ""])})
        case _:
            module.write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("backend", LAYOUTS)
def test_warm_cache_matches_empty_cache_after_random_edits(backend, tmp_path):
    package, tables = LAYOUTS[backend]
    files = {f"{package}/{name}.py": f"# {number}\n" for number, name in enumerate(["__init__", "__main__", "one"])}
    text = format_backend_pyproject(backend, "", f'{tables}\n[tool.wheeljar]\nmain = "demo"')
    project = write_files(tmp_path / "demo", {"pyproject.toml": text, **files})
    rng, output = random.Random(backend), tmp_path / "app.pyz"
    backend_runs = set()

    for step in range(10):
        warm = build_with_cache(project, output, tmp_path / "kept")
        assert warm == build_with_cache(project, output, tmp_path / f"empty{step}"), step
        backend_runs |= {state.read_text() for state in tmp_path.glob("kept/wj-build/snapshot-sources/*/state.json")}
        apply_random_edit(rng, project, package)

    assert 1 < len(backend_runs) < 10


def test_built_wheel_is_reused_only_with_same_settings(index_server):
    index_server.add_wheel("helper", "1.0")
    index_server.add_wheel("helper", "2.0")
    index_server.add_sdist("needy", build_requires=["helper"])
    index_server.write_project({"pyproject.toml": format_pyproject("needy")})
    pins = write_files(index_server.harness.directory, {"pins.txt": "helper<3"}) / "pins.txt"

    assert index_server.build_and_run(env={"UV_BUILD_CONSTRAINT": pins}) == "needy: built [] None public 2.0"
    pins.write_text("helper<2")
    assert index_server.build_and_run(env={"UV_BUILD_CONSTRAINT": pins}) == "needy: built [] None public 1.0"
    assert index_server.build_and_run() == "needy: built [] None public 2.0"
    assert index_server.build_and_run(env={"FLAVOUR": "mint"}) == "needy: built [] mint public 2.0"
    write_files(index_server.harness.directory, {"home/.config/uv/uv.toml": 'config-settings = { a = "b" }'})
    assert index_server.build_and_run() == "needy: built [('a', 'b')] None public 2.0"

    index_server.requests.clear()
    index_server.build_and_run(env={"OLDPWD": "/elsewhere"})
    assert not [path for path, _ in index_server.requests if "helper" in path]


@pytest.mark.parametrize("named_in", ["sources", "an absolute URL", "uv.lock"])
def test_dynamic_requirements_of_path_dependency_are_reread(index_server, named_in):
    index_server.add_wheel("dep", "1.0")
    index_server.add_wheel("dep", "2.0")
    files = get_source_files("own")
    files["pyproject.toml"] = files["pyproject.toml"].replace("[build", 'dynamic = ["dependencies"]\n[build')
    files["backend.py"] = files["backend.py"].replace('open("PKG-INFO")', 'open("headers")')
    headers = files.pop("PKG-INFO")
    dependency = write_files(
        index_server.harness.directory / "own", {**files, "headers": f"{headers}Requires-Dist: dep<2\n"}
    )
    requirement, tables = (
        (f"own @ {dependency.as_uri()}", "") if "URL" in named_in else ("own", '[tool.uv.sources]\nown.path = "../own"')
    )
    index_server.write_project({"pyproject.toml": format_pyproject(requirement, tables=tables)})
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")
    if named_in == "uv.lock":
        index_server.harness.run_uv("lock", cwd=index_server.project)
    assert index_server.build_and_run().startswith("dep: public 1.0 |")

    write_files(dependency, {"headers": f"{headers}Requires-Dist: dep\n"})

    if named_in == "uv.lock":
        assert "uv.lock is out of date" in index_server.assert_build_fails()
    else:
        assert index_server.build_and_run().startswith("dep: public 2.0 |")


@pytest.mark.slow
def test_large_data_file_is_streamed(host, tmp_path):
    project = make_project(tmp_path / "demo")
    with (project / "src/demo/model.bin").open("wb") as model:
        model.truncate(300 << 20)
    command = ["sh", "-c", 'ulimit -d 600000; exec "$0" build "$1"', WHEELJAR, project]

    run(*command)
    write_files(project, {"src/demo/__init__.py": "def main():\n    print('edited')\n"})
    with (project / "src/demo/model.bin").open("ab") as model:
        model.write(b"more")
    run(*command)

    assert host.run(project / "dist/demo.pyz").stdout == "edited\n"


def list_imported_modules(*arguments):
    stderr = run_wheeljar(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.rpartition("|")[2].strip() for line in stderr.splitlines() if line.startswith("import time:")}


def test_help_and_rebuild_import_only_needed_modules(tmp_path):
    unused = {
        "psutil",
        "requests",
        "rich",
        "sqlite3",
        "wheeljar.run.command_factory",
        "wheeljar.boot.tools.command_line",
    }
    project = make_project(tmp_path / "demo")
    run_wheeljar("build", project)

    rebuild_modules, help_modules = list_imported_modules("build", project), list_imported_modules("--help")

    assert "wheeljar.pack.entries" in rebuild_modules - help_modules
    assert not unused & (rebuild_modules | help_modules)
