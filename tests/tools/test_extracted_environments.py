"""Running an extracted environment."""

import os
import shutil
from textwrap import dedent

import pytest
from support.factories import make_project, make_script, write_files
from support.file_trees import take_snapshot
from support.processes import assert_one_line_error, build_archive, run, run_wheeljar
from support.pythons import BUILDER_VERSION, VERSION_UNDER_TEST, find_python

PRINT_ENVIRONMENT = (
    "import sys, fast.core, added_by_pth, kit.tests, space.two; "
    "print(fast.core.answer(), sys.hooked, sys.customized, sys.prefix, sys.executable, sys.base_prefix)"
)


@pytest.fixture(scope="session")
def extracted(built_archive, tmp_path_factory):
    directory = tmp_path_factory.mktemp("extracted") / "tree"
    run_wheeljar("extract", built_archive, "--destination", directory)
    return directory


@pytest.fixture
def tree(extracted, host):
    """A copy of the extracted environment with new mtimes, at a path with special characters."""
    return shutil.copytree(extracted, host.directory / "it's a trée", symlinks=True, copy_function=shutil.copy)


def run_code(host, tree, code, **options):
    return host.run(tree, "exec", "import os, subprocess, sys\n" + dedent(code), **options).stdout


def relocate_python(host, version=VERSION_UNDER_TEST):
    """Copy Python ``version`` to another path, under a name with no version, and return that path."""
    python = find_python(version)
    directory = host.directory / "elsewhere"
    (directory / "bin").mkdir(parents=True)
    (directory / "lib").symlink_to(python.resolve().parents[1] / "lib")
    return shutil.copy(python, directory / "bin" / "python")


def test_tree_runs_with_arguments_and_writes_nothing(host, tree):
    before = take_snapshot(tree)
    assert host.run(tree, "second").stdout == "demo first word second\n"
    code = f"{PRINT_ENVIRONMENT}; subprocess.run([sys.executable, '-O', '-c', {PRINT_ENVIRONMENT!r}], check=True)"
    assert run_code(host, tree, code).startswith(f"42 True True {tree} {tree}/bin/python ")
    assert (take_snapshot(tree), host.list_written_files()) == (before, [])


def test_tree_compiles_and_wraps_nothing(host, tree):
    code = """
        sys.addaudithook(lambda event, arguments: event == "compile" and print(arguments[1]))
        import kit.cli, kit.tests.check, kit.latin
        print(type(open).__name__, type(os.stat).__name__, kit.cli.main.__code__.co_filename == kit.cli.__file__)
    """
    lines = run_code(host, tree, code).splitlines()
    # The archive has no bytecode for a dependency's tests, and only the Python that extracts can add its own.
    expected = [] if VERSION_UNDER_TEST == BUILDER_VERSION else ["__init__.py", "check.py"]
    assert [os.path.basename(line) for line in lines if str(tree) in line] == expected
    assert lines[-1] == "builtin_function_or_method builtin_function_or_method True"


def test_edit_takes_effect(host, tree):
    (module,) = tree.rglob("kit/value.py")
    module.write_text("VALUE = 2\n")
    assert run_code(host, tree, "import kit.value; print(kit.value.VALUE)") == "2\n"


def test_tree_files_match_venv(host, archive, tree):
    venv = host.create_reference_venv(archive, with_application=True).python.parents[1]

    def read_installed_files(root):
        paths = [*root.glob("lib/**/*"), *root.glob("share/**/*"), *root.glob("include/**/*")]
        return {
            str(path.relative_to(root)): (path.read_bytes(), os.access(path, os.X_OK))
            for path in paths
            if path.is_file() and not any(part in str(path) for part in ("__pycache__", ".dist-info", "!wheeljar"))
        }

    assert read_installed_files(tree) == read_installed_files(venv)


def test_tree_hides_host_packages(host, tree):
    run(host.python, "-m", "venv", "--without-pip", host.directory / "crowded")
    (site_packages,) = host.directory.glob("crowded/lib/*/site-packages")
    write_files(site_packages, {"stranger.py": "", "stranger.pth": "import stranger\n"})
    check_code = "import importlib.util, sys; print(importlib.util.find_spec('stranger'), flush=True)"
    code = f"{check_code}; subprocess.run([sys.executable, '-c', {check_code!r}])"
    assert run_code(host, tree, code, python=host.directory / "crowded/bin/python") == "None\nNone\n"


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, '-c', code])",
        "subprocess.run([sys.executable, '-I', '-c', code], env={}, cwd='/')",
        "subprocess.run([sys.executable], input=code.encode(), env={})",
        "import shlex; subprocess.run(shlex.join([sys.executable, '-c', code]) + '; true', shell=True, env={})",
        "subprocess.run([sys.executable, '-c', f'import subprocess, sys; "
        'subprocess.run([sys.executable, "-Ic", {code!r}], env={{}})\'], env={})',
        "os.execv(sys.executable, [sys.executable, '-c', code])",
        "import multiprocessing as m; p = m.get_context('spawn').Process(target=exec, args=[code]); p.start(); p.join()",
        "subprocess.run([sys.prefix + '/.wheeljar/python', '-Ic', code], env={})",
    ],
    ids=["plain", "isolated", "stdin", "shell", "grandchild", "exec", "spawn", "without a shell"],
)
def test_child_uses_same_python_and_packages(host, tree, start):
    python = relocate_python(host)
    output = run_code(
        host, tree, f"code = {PRINT_ENVIRONMENT!r}\nexec(code); sys.stdout.flush()\n{start}", python=python
    )
    assert output == f"42 True True {tree} {tree}/bin/python {python.parents[1]}\n" * 2


def test_copy_with_dereferenced_links_starts_children(host, extracted):
    tree = shutil.copytree(extracted, host.directory / "copy")
    code = f"subprocess.run([sys.executable, '-Ic', {PRINT_ENVIRONMENT!r}], env={{}}); subprocess.run('kit')"
    output = run_code(host, tree, code)
    assert output.startswith(f"42 True True {tree} ")
    assert output.endswith("kit says\n")


def test_scripts_run_by_name_by_path_and_through_link(host, tree):
    code = "for name in ('kit', 'kit-legacy', 'kit-shell', 'documented'): subprocess.run([name], check=True)"
    assert run_code(host, tree, code) == "kit says\nlegacy ran\nshell ran\nIts text.\n"
    (host.directory / "link").symlink_to(tree / "bin" / "kit")
    path = f"{tree}/bin:{host.python.parent}"
    for script in (tree / "bin" / "kit", host.directory / "link"):
        result = run(script, "a  b", env={"PATH": path})
        assert (result.stdout, result.stderr) == ("kit says a  b\n", "")


@pytest.mark.parametrize(
    ("main", "arguments", "expected"),
    [
        ("kit", ["x"], "kit says x\n"),
        ("kit-shell", [], "shell ran\n"),
        ("kit.__main__", ["x"], "__main__ kit.__main__ ['x']\n"),
        ("kit.faulty:check", [], None),
        ("python", ["-c", "import single; print(single.ALONE)"], "True\n"),
    ],
)
def test_wheeljar_main_selects_other_program(host, tree, main, arguments, expected):
    before = take_snapshot(tree)
    result = host.run(tree, *arguments, env={"WHEELJAR_MAIN": main}, check=expected is not None)
    assert result.stdout == expected if expected else result.stderr.endswith("AssertionError\n")
    assert "_wheeljar" not in result.stderr
    assert take_snapshot(tree) == before


@pytest.mark.parametrize("variable", ["WHEELJAR_PATH", "WHEELJAR_MODE"])
def test_setting_requiring_archive_is_rejected(host, tree, variable):
    assert variable in assert_one_line_error(host.run(tree, env={variable: "tools"}, check=False))


@pytest.mark.parametrize("main", [None, "work:other"])
def test_function_entry_point_can_spawn_workers(host, main):
    source = """
        import multiprocessing
        def main(number=-1):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(abs, [number]))
        def other():
            main(-2)
    """
    archive = host.build(write_files(host.directory / "plain", {"work.py": source}), "--main", "work:main")
    run_wheeljar("extract", archive, cwd=host.directory)
    assert host.run(host.directory / "app", env={"WHEELJAR_MAIN": main}).stdout == ("2\n" if main else "1\n")


def test_archive_and_tree_can_run_each_other(host, archive, tree):
    code = f"subprocess.run([sys.executable, {str(archive)!r}, 'exec', 'import sys; print(sys.prefix)'])"
    assert run_code(host, tree, code) == f"{host.prefix}\n"
    code = f"subprocess.run([sys.executable, {str(tree)!r}, 'exec', 'import sys; print(sys.prefix)'])"
    assert run_code(host, archive, code) == f"{tree}\n"


def test_wrong_machine_fails_with_one_line(host, tree):
    manifest = tree / "META-INF/MANIFEST.MF"
    manifest.write_bytes(manifest.read_bytes().replace(b"Machines: ", b"Machines: not-"))
    assert "but this is Python" in assert_one_line_error(host.run(tree, check=False))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.7", "3.8", "3.10" if VERSION_UNDER_TEST != "3.10" else "3.11"])
def test_wrong_python_fails_with_one_line(host, tree, version):
    message = assert_one_line_error(host.run(tree, python=find_python(version), check=False))
    assert f"needs Python {VERSION_UNDER_TEST}, but this is Python {version}." in message
    assert host.list_written_files() == []


@pytest.mark.slow
@pytest.mark.parametrize("version", sorted({"3.10", "3.11", "3.12", "3.13", "3.14", "3.15"} - {BUILDER_VERSION}))
@pytest.mark.parametrize("extractor", ["wheeljar", "itself"])
def test_tree_for_other_python_runs(host, wheels, version, extractor):
    """``wheeljar`` uses the archive's bytecode. The archive's own tools compile what it lacks."""
    code = """
        import importlib.metadata, subprocess, sys
        sys.addaudithook(lambda event, arguments: event == "compile" and "kit" in str(arguments[1]) and print(arguments))
        import kit.cli
        print(all(file.locate().exists() for file in importlib.metadata.files("kit")), flush=True)
        subprocess.run([sys.executable, "-Ic", "import kit, sys; print(sys.base_prefix, sys.prefix)"], env={})
    """
    script = make_script(host.directory / "source" / "app.py", code, wheels[:1])
    python, archive, tree = relocate_python(host, version), host.directory / "app.pyz", host.work_directory / "app"
    build_archive(script, archive, "--python", find_python(version if extractor == "wheeljar" else BUILDER_VERSION))
    if extractor == "wheeljar":
        run_wheeljar("extract", archive, cwd=host.work_directory)
    else:
        host.run(archive, "extract", python=python, env={"WHEELJAR_MODE": "tools"})
    before = take_snapshot(host.directory)
    assert host.run(tree, python=python).stdout == f"True\n{python.parents[1]} {tree}\n"
    assert take_snapshot(host.directory) == before


def test_tree_without_bytecode_warns(host):
    archive = host.build(make_project(host.directory / "demo"))
    other = next(
        version for version in ("3.12", "3.13", "3.14") if version not in (BUILDER_VERSION, VERSION_UNDER_TEST)
    )
    result = run_wheeljar("extract", archive, "--python", other, cwd=host.work_directory)
    assert f"no bytecode for Python {other}" in result.stderr
    assert (host.work_directory / f"app/lib/python{other}/site-packages/demo/__init__.py").is_file()
