"""An archive contains every requirement and startup import, or the build reports what is missing."""

import os

import pytest
from support.build_harness import commit_all
from support.factories import make_script, make_wheel, write_files
from support.index_server import MANYLINUX_TAG, PRINT_NOTES, format_pyproject, get_source_files
from support.indexes import compute_sha256
from support.pythons import BUILDER_VERSION, find_python


@pytest.fixture
def inconsistent_wheel(index_server):
    """One release whose wheels have different requirements. uv reads the first wheel when it locks."""
    index_server.add_wheel("top", tag="cp311-cp311-win_amd64")
    index_server.add_wheel("lib")
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")
    index_server.write_project({"pyproject.toml": format_pyproject("top")})
    return index_server.add_wheel("top", "1.0", "lib>=1")


def test_selected_wheel_requirements_are_packed(index_server, inconsistent_wheel):
    assert index_server.build_and_run() == "lib: public 1.0 | top: public 1.0"


def test_separately_resolved_target_covers_other_patch_releases(index_server):
    patch_requirement = f"backport ; python_full_version == '{BUILDER_VERSION}.0'"
    index_server.add_wheel("top", "1.0", "shared", patch_requirement, "older ; sys_platform == 'win32'")
    index_server.add_wheel("older", "1.0", "shared<2")
    for name, version in (("backport", "1.0"), ("shared", "1.0"), ("shared", "2.0")):
        index_server.add_wheel(name, version)
    index_server.write_project({"requirements.txt": "top"})

    assert index_server.build_and_run() == "shared: public 2.0 | top: public 1.0"
    assert "backport-1.0-py3-none-any.whl" in index_server.harness.read_wheels()


def test_hashes_need_not_cover_other_patch_releases(index_server):
    wheel = index_server.add_wheel("top", "1.0", f"backport ; python_full_version < '{BUILDER_VERSION}.1'")
    index_server.add_wheel("backport")
    index_server.write_project({"requirements.txt": f"top==1.0 --hash=sha256:{compute_sha256(wheel)}"})

    assert index_server.build_and_run() == "top: public 1.0"
    assert f"{BUILDER_VERSION}.1" in index_server.harness.run_wheeljar("inspect", index_server.harness.archive).stdout


def test_url_requirement_is_not_met_by_same_name_package(index_server):
    index_server.add_wheel("top", index="extra")
    index_server.add_wheel(
        "top", "1.0", f"lib @ {index_server.add_wheel('lib', index='elsewhere').as_uri()}", tag=MANYLINUX_TAG
    )
    index_server.add_wheel("lib")
    index_server.write_project({"requirements.txt": "--extra-index-url URL/extra/simple\ntop"})

    assert "top requires lib on Python" in index_server.assert_build_fails()


def test_uv_lock_missing_wheel_requirement_is_rejected(index_server, inconsistent_wheel):
    index_server.harness.run_uv("lock", cwd=index_server.project)

    assert "top requires lib>=1 on Python" in index_server.assert_build_fails()
    assert index_server.build_and_run("--exclude", "lib") == "top: public 1.0"


def test_pylock_missing_requirement_warns(index_server, inconsistent_wheel):
    file = f'{{ path = "{inconsistent_wheel}", hashes.sha256 = "{compute_sha256(inconsistent_wheel)}" }}'
    index_server.write_project(
        {"pylock.toml": f'lock-version = "1.0"\ncreated-by = "test"\n[[packages]]\nname = "top"\nwheels = [{file}]'}
    )

    assert "warning: top requires lib>=1" in index_server.harness.build(index_server.project).stderr


def test_target_outside_uv_environments_resolves(index_server):
    index_server.add_wheel("dep")
    settings = "[tool.uv]\nenvironments = [\"sys_platform == 'darwin'\"]"
    index_server.write_project({"pyproject.toml": format_pyproject("dep", tables=settings)})
    assert index_server.build_and_run() == "dep: public 1.0"

    index_server.harness.build(index_server.project, "--platform", "macos")
    assert "needs Python" in index_server.harness.host.run(index_server.harness.archive, check=False).stderr


def test_uv_output_settings_are_ignored(index_server):
    index_server.add_wheel("dep", index="links")
    files = {"../home/.config/uv/uv.toml": 'pip.no-emit-package = ["dep"]', "uv.toml": 'find-links = ["../site/links"]'}
    index_server.write_project({"requirements.txt": "dep", **files})

    assert index_server.build_and_run() == "dep: links 1.0"


@pytest.mark.parametrize("setting", ["all-extras = true", 'extra = ["more"]'])
def test_uv_pip_extras_are_ignored(index_server, setting):
    index_server.add_wheel("dep")
    tables = f'optional-dependencies.more = ["absent"]\n[tool.uv.pip]\n{setting}'
    index_server.write_project({"pyproject.toml": format_pyproject("dep", tables=tables)})

    assert index_server.build_and_run() == "dep: public 1.0"


@pytest.mark.parametrize("fragment", ["egg=own[more]&subdirectory=inner", "subdirectory=inner&egg=own[more]"])
def test_egg_fragment_extra_is_packed(index_server, fragment):
    index_server.add_wheel("dep")
    files = get_source_files("own")
    files["PKG-INFO"] += "Provides-Extra: more\nRequires-Dist: dep ; extra == 'more'\n"
    files["pyproject.toml"] += '[project.optional-dependencies]\nmore = ["dep"]'
    repository = write_files(index_server.harness.directory / "own/inner", files).parent
    commit_all(repository)
    index_server.write_project({"requirements.txt": f"-e git+{repository.as_uri()}#{fragment}"})

    assert index_server.build_and_run() == "dep: public 1.0 | own: built [] None None"


@pytest.mark.parametrize(
    ("name", "expected_hint"),
    [
        ("requirements/base.txt", "-r requirements/base.txt"),
        ("Requirements-Prod.txt", "-r Requirements-Prod.txt"),
        ("environment.yml", "List its Python packages"),
    ],
)
def test_unmet_import_names_unread_requirements_file(index_server, name, expected_hint):
    index_server.write_project({"main.py": "import os\nfrom dep.inner import thing", name: "dep"})

    message = index_server.assert_build_fails()

    assert f"main.py imports dep, which no packed wheel has, and the build did not read {name}" in message
    assert expected_hint in message


def test_development_requirements_are_suggested_last(index_server):
    index_server.write_project(
        {"main.py": "import dep", "requirements-dev.txt": "checker", "requirements/prod.txt": "dep"}
    )

    assert "`-r requirements/prod.txt`" in index_server.assert_build_fails()


def test_host_import_can_be_excluded(harness):
    project = write_files(harness.directory / "app", {"main.py": "import on_host", "requirements-dev.txt": "wj-c"})

    assert "`--exclude on_host`" in harness.assert_build_fails(project)
    assert "warning" not in harness.build(project, "--exclude", "on_host").stderr
    assert "does not require" in harness.assert_build_fails(project, "--exclude", "on_hots")


def test_requirements_file_beside_setup_py_needs_option(harness):
    setup = "from setuptools import setup; setup(name='demo', version='1', py_modules=['demo'])"
    files = {"setup.py": setup, "demo.py": "import wj_c\nprint(wj_c.NAME)", "requirements.txt": "wj-c"}
    project = write_files(harness.directory / "app", files)

    assert "demo imports wj_c" in harness.assert_build_fails(project, "--main", "demo")
    assert harness.build_and_run(project, "--main", "demo", "-r", project / "requirements.txt") == "c-1.0"


def test_unmet_import_without_requirements_file_warns(index_server):
    index_server.write_project({"main.py": "import first, json\nimport second.inner as other"})

    assert (
        "warning: main.py imports first, second, which no packed"
        in index_server.harness.build(index_server.project).stderr
    )


def test_unmet_import_names_module_of_its_target(harness):
    for module, tag in (("on_linux", "manylinux2014_x86_64"), ("on_windows", "win_amd64")):
        files = {f"{module}.py": f"import {module}_only\ndef main(): pass"}
        script = f"[console_scripts]\nwj-tool = {module}:main"
        make_wheel(harness.wheels, "wj-tool", files, tag=f"py3-none-{tag}", entry_points=script)
    platforms = ["--platform", "manylinux2014_x86_64", "--platform", "win_amd64"]

    stderr = harness.run_wheeljar("build", "--package", "wj-tool", *platforms).stderr

    assert "on_linux imports on_linux_only and on_windows imports on_windows_only, which no" in stderr


def test_possibly_satisfied_imports_do_not_warn(index_server):
    public = index_server.harness.directory / "site/public"
    make_wheel(public, "spaced", {"namespace/part/__init__.py": ""})
    make_wheel(public, "pathed", {"pathed.pth": "inner", "inner/by_path.py": ""})
    make_wheel(public, "supplied", {"other_name.py": ""})
    source = """
        from __future__ import annotations
        import sys, namespace.part, by_path, other_name, neighbour, __main__
        try:
            import optional
        except ImportError:
            pass
        if sys.platform == "win32":
            import windows_only
        def later():
            import lazy
        sys.path.insert(0, "/opt/plugins")
        import plugin
    """
    files = {"main.py": source, "neighbour/inner.py": "", "requirements-dev.txt": "checker"}
    index_server.write_project({**files, "requirements.txt": "spaced\npathed\nsupplied"})

    assert index_server.harness.build(index_server.project, "--exclude", "supplied", "-q").stderr == ""


def test_duplicate_script_block_is_rejected(index_server):
    script = make_script(index_server.project / "app.py", "\n# /// script\n# dependencies = ['dep']\n# ///\n")

    assert "has more than one `# /// script` block" in index_server.harness.assert_build_fails(script)


def test_recursive_dependency_group_is_rejected(index_server):
    index_server.write_project(
        {"pyproject.toml": format_pyproject(tables='[dependency-groups]\na = [{ include-group = "a" }]')}
    )

    assert "cannot read [dependency-groups]" in index_server.assert_build_fails("--group", "a")


@pytest.mark.slow
def test_default_python_matches_uv_run(index_server):
    other_version = "3.12" if BUILDER_VERSION != "3.12" else "3.13"
    python, pack_suffix = find_python(other_version), f".cp{other_version.replace('.', '')}.pack".encode()
    index_server.write_project({"pyproject.toml": format_pyproject()})

    def targets_other_python(**env):
        path = f"{index_server.harness.host.python.parent}:{python.parent}:{os.environ['PATH']}"
        index_server.harness.run_wheeljar(
            "build", index_server.project, "-o", index_server.harness.archive, env={"PATH": path, **env}
        )
        return pack_suffix in index_server.harness.archive.read_bytes()

    assert not targets_other_python()
    assert targets_other_python(UV_PYTHON=other_version)
    write_files(index_server.harness.directory, {"home/.config/uv/.python-version": other_version})
    assert targets_other_python()
    index_server.write_project({"pyproject.toml": format_pyproject().replace(">=3.10", f"=={BUILDER_VERSION}.*")})
    assert not targets_other_python()


def test_lock_freshness_is_checked_for_missing_python(index_server):
    index_server.add_wheel("dep")
    index_server.write_project({"pyproject.toml": format_pyproject("dep")})
    index_server.harness.env["UV_DEFAULT_INDEX"] = index_server.get_url("public")
    index_server.harness.run_uv("lock", cwd=index_server.project)
    for file in (index_server.project / "pyproject.toml", index_server.project / "uv.lock"):
        file.write_text(file.read_text().replace(">=3.10", ">=3.15.90"))

    def get_build_stderr(*options):
        return index_server.harness.run_wheeljar(
            "build", index_server.project, "-o", index_server.harness.archive, *options, check=False
        ).stderr

    assert "requires Python >=3.15.90" in (message := get_build_stderr())
    assert "warning: found no Python 3.15" in message
    assert "out of date" not in get_build_stderr("--python", "3.15.90")
    assert "dep-1.0-py3-none-any.whl" in index_server.harness.read_wheels()
    (index_server.project / "pyproject.toml").write_text(format_pyproject("dep>1").replace(">=3.10", ">=3.15.90"))
    assert "uv.lock is out of date" in get_build_stderr("--python", "3.15.90")


def test_dependency_requiring_newer_python_is_rejected(index_server):
    index_server.add_wheel("dep", python=">=3.15.90")
    script = make_script(index_server.project / "app.py", PRINT_NOTES, ["dep"])

    assert "needs Python >=3.15.90. Choose a matching version with --python" in index_server.harness.assert_build_fails(
        script
    )
