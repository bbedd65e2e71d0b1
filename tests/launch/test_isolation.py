"""Imports search the standard library, then the archive. The host's packages are hidden."""

import pytest
from support.factories import make_wheel, write_files
from support.hosts import Host
from support.processes import run, run_uv, run_wheeljar

PRINT_VISIBLE_MODULES = """
    import importlib.util
    print([importlib.util.find_spec(name) is not None for name in ('on_host', 'added', 'hooked', 'in_user_site', 'virtual')])
    print([name for name in ('hooked', 'on_host') if name in sys.modules])
    import single
    print(single.ALONE)
"""
HOOK = """
    import importlib.util, sys
    class Finder:
        def find_spec(self, name, path=None, target=None):
            return importlib.util.spec_from_loader(name, None) if name == "virtual" else None
    sys.meta_path.insert(0, Finder())
    import on_host, single
"""


def test_host_packages_and_pth_effects_are_hidden(runner, tmp_path):
    run(runner.host.python, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv")
    (site_packages,) = tmp_path.glob("venv/lib/*/site-packages")
    first_on_path = f"import sys; sys.path.insert(0, {str(site_packages / 'more')!r})"
    files = {"on_host.py": "", "single.py": "ALONE = 'host'", "more/added.py": "", "hooked.py": HOOK}
    write_files(site_packages, {**files, "host.pth": f"{first_on_path}\nimport hooked\n"})
    write_files(
        runner.host.home / ".local" / "lib" / site_packages.parent.name / "site-packages", {"in_user_site.py": ""}
    )
    host_with_packages = Host(tmp_path / "venv" / "bin" / "python", tmp_path / "crowded")
    assert host_with_packages.run(runner.write_snippet(PRINT_VISIBLE_MODULES), env=runner.host.env).stdout.startswith(
        "[True, True, True, True, True]"
    )

    stdout = runner.run(PRINT_VISIBLE_MODULES, python=host_with_packages.python).stdout

    assert stdout == "[False, False, False, False, False]\n[]\nTrue\n"


def test_sys_path_matches_venv(runner):
    code = "print([path.replace(sys.prefix, '') for path in sys.path[1:]])"

    assert runner.assert_matches_venv(code, env={"PYTHONPATH": "/first:relative"}).startswith("['/first', ")


def test_pythonpath_precedes_archive(runner):
    write_files(
        runner.host.work_directory, {"mine/single.py": "ALONE = 'mine'", "mine/sitecustomize.py": "print('customized')"}
    )
    code = "import single; print(single.ALONE)"

    assert runner.assert_matches_venv(code, env={"PYTHONPATH": "mine"}) == "customized\nmine\n"
    assert runner.assert_matches_venv(code, "-I", env={"PYTHONPATH": "mine"}) == "True\n"


def test_working_directory_shadows_nothing(runner):
    write_files(runner.host.work_directory, {"single.py": "raise SystemExit('shadowed')"})

    assert runner.assert_matches_venv("import single; print(single.ALONE)") == "True\n"


def test_standard_library_precedes_archive(host, tmp_path):
    wheel = make_wheel(tmp_path, "backport", {"colorsys.py": "raise SystemExit(1)", "zlib.py": "raise SystemExit(1)"})

    assert host.assert_matches_venv("import colorsys, zlib; print(colorsys.ONE_THIRD, zlib.MAX_WBITS)", [wheel])


def test_python_without_site_runs_archive(runner):
    assert runner.run("import kit.value; print(kit.value.VALUE)", "-S").stdout == "1\n"


def test_launcher_emits_no_warnings(native_runner):
    result = native_runner.run("import fast.core, kit.value; subprocess.run(['kit'])", "-Xdev", "-Werror", "-bb")

    assert (result.stdout, result.stderr) == ("kit says\n", "")


def test_host_supplies_excluded_package_without_record(host, tmp_path):
    host_wheel = make_wheel(tmp_path, "by-host", {"renamed/__init__.py": "", "lone.py": ""})
    run(host.python, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    run_uv("pip", "install", "--python", python, host_wheel, make_wheel(tmp_path, "other", {"other.py": ""}))
    next(tmp_path.glob("venv/lib/*/site-packages/by_host-*/RECORD")).unlink()
    check_code = "import importlib.util, renamed, lone; print(importlib.util.find_spec('other'))"

    assert (
        host.run(host.build_script(check_code, [host_wheel], "--exclude", "by-host"), python=python).stdout == "None\n"
    )


@pytest.mark.parametrize("form", ["archive", "tree"])
def test_host_supplies_excluded_package(form, host, tmp_path):
    host_wheel = make_wheel(tmp_path, "by-host", {"renamed/__init__.py": "", "lone.py": ""})
    run(host.python, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    run_uv("pip", "install", "--python", python, host_wheel, make_wheel(tmp_path, "other", {"other.py": ""}))
    check_code = "import importlib.metadata as m, importlib.util as u, renamed, lone; print(m.version('by_host'), u.find_spec('other'))"
    child = f"import subprocess, sys; sys.stdout.flush(); subprocess.run([sys.executable, '-c', {check_code!r}])"
    archive = host.build_script(
        f"{check_code}\n{child}" if form == "archive" else check_code, [host_wheel], "--exclude", "By.Host"
    )

    if form == "archive":
        assert host.run(archive, python=python).stdout == "1.0 None\n" * 2
    else:
        run_wheeljar("extract", archive, "--destination", tmp_path / "tree")
        assert host.run(tmp_path / "tree", python=python).stdout.startswith("1.0 ")


TASK_RUNNER = """
    import subprocess, sys
    def run_tasks(): subprocess.run(["installer"]); subprocess.run(["formatter"])
    def install(): print("packed installer")
    def reformat(): print("packed formatter")
"""
TASK_SCRIPTS = "[console_scripts]\ntasks = tasks:run_tasks\ninstaller = tasks:install\nformatter = tasks:reformat"


@pytest.mark.parametrize("form", ["archive", "tree"])
@pytest.mark.parametrize(
    "code", ["import tasks; tasks.run_tasks()", "import os; os.system('tasks')"], ids=["direct", "nested"]
)
def test_packed_scripts_follow_activated_environment_on_path(code, form, host, tmp_path):
    program = host.build_script(
        code, [make_wheel(tmp_path, "tasks", {"tasks.py": TASK_RUNNER}, entry_points=TASK_SCRIPTS)]
    )
    if form == "tree":
        run_wheeljar("extract", program, "--destination", program := tmp_path / "tree")
    for name in ("active/bin/installer", "system/installer", "system/formatter"):
        write_files(tmp_path, {name: f"#!/bin/sh\necho {name}\n"})
        (tmp_path / name).chmod(0o755)
    system_path = f"{tmp_path}/system:{host.env['PATH']}"
    activated_path = f"{tmp_path}/active/bin:{system_path}:{tmp_path}/active/bin"

    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        activated = host.run(program, env={variable: f"{tmp_path}/active/", "PATH": activated_path})
        assert activated.stdout == "active/bin/installer\npacked formatter\n"
        not_on_path = host.run(program, env={variable: tmp_path / "active", "PATH": system_path})
        assert not_on_path.stdout == "packed installer\npacked formatter\n"
