"""``wheeljar run``."""

import os
import random
import signal
import subprocess
import sys
import zipfile

import pytest
from support.factories import format_requirement, make_project, make_script, make_wheel, write_files
from support.file_trees import take_snapshot
from support.processes import WHEELJAR, assert_one_line_error, build_archive, run_uv, run_wheeljar
from support.pythons import find_python

WRITING_BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}


@pytest.fixture
def greeter(tmp_path):
    files = {"greeter.py": "import sys\nWORD = 'hello'\ndef main():\n    print('greeter', sys.argv[1:])"}
    return make_wheel(tmp_path / "wheels", "greeter", files, entry_points="[console_scripts]\ngreet = greeter:main")


@pytest.mark.parametrize("backend", ["hatchling", "setuptools"])
def test_project_runs_in_place_and_is_unmodified(tmp_path, greeter, backend):
    code = """
        import greeter, importlib.metadata as metadata
        from . import words
        def main():
            print(greeter.WORD, words.NAME, __file__)
            print(metadata.distribution("demo").read_text("build-info.properties"))
    """
    files = {"src/demo/__init__.py": code, "src/demo/words.py": "NAME = 'one'"}
    project = make_project(tmp_path / "démo project", files, dependencies=[greeter], backend=backend)
    before = take_snapshot(project, with_directories=True)
    first = run_wheeljar("run", cwd=project, env=WRITING_BYTECODE).stdout
    assert first.startswith(f"hello one {project / 'src/demo/__init__.py'}\n")
    assert "build.version=1.0\n" in first
    assert take_snapshot(project, with_directories=True) == before
    write_files(project, {"src/demo/words.py": "NAME = 'two'"})
    assert run_wheeljar("run", project).stdout.startswith("hello two ")


def test_files_moved_by_backend_are_found(tmp_path):
    code = "from pathlib import Path\ndef main():\n    print(Path(__file__).with_name('moved.txt').read_text())"
    extra = '[tool.hatch.build.targets.wheel.force-include]\n"notes.txt" = "demo/moved.txt"'
    project = make_project(tmp_path / "demo", {"src/demo/__init__.py": code, "notes.txt": "noted"}, extra=extra)
    assert run_wheeljar("run", project).stdout == "noted\n"


def test_directory_runs_with_requirements_and_live_edits(tmp_path, greeter):
    main = """
        import greeter, subprocess, sys
        from pathlib import Path
        import helper
        if __name__ == "__main__":
            Path(__file__).with_name("late.py").write_text("print('late')")
            subprocess.run([sys.executable, "-c", "import late"])
            subprocess.run(["greet", greeter.WORD])
    """
    app_directory = write_files(
        tmp_path / "app", {"go.py": main, "helper.py": "", "requirements.txt": format_requirement(greeter)}
    )
    assert run_wheeljar("run", app_directory, cwd=tmp_path, env=WRITING_BYTECODE).stdout == "late\ngreeter ['hello']\n"
    assert not list(app_directory.rglob("__pycache__"))


@pytest.mark.parametrize("main", ["greet", "greeter:main", "tool:main", "tool", "tool.py"])
def test_start_class_and_arguments_match_build(host, tmp_path, greeter, main):
    tool = "import sys\ndef main():\n    print('tool', sys.argv[1:])\nif __name__ == '__main__':\n    main()"
    pyproject = f"""
        [project]
        name = "app"
        version = "1"
        dependencies = ["{format_requirement(greeter)}"]
        [tool.wheeljar]
        main = "{main}"
        args = ["a b", ""]
        platform = ["linux", "windows"]
    """
    app_directory = write_files(tmp_path / "app", {"pyproject.toml": pyproject, "tool.py": tool})
    write_files(host.work_directory, {"tool.py": "print('the working directory')"})
    stdout = run_wheeljar("run", app_directory, "--", "--help", "--", cwd=host.work_directory).stdout
    assert stdout.endswith(" ['a b', '', '--help', '--']\n")
    assert stdout == host.run(host.build(app_directory), "--help", "--").stdout


@pytest.mark.parametrize(
    ("main", "arguments", "stdin_text"),
    [
        ("python", ["-c", "import greeter; print(greeter.WORD)"], ""),
        ("python", [], "import greeter; print(greeter.WORD)"),
        ("code", ["-q"], "import greeter; print(greeter.WORD)"),
        ("json.tool", [], '"hello"'),
    ],
)
def test_main_accepts_python_or_standard_module(host, tmp_path, greeter, main, arguments, stdin_text):
    app_directory = write_files(tmp_path / "app", {"requirements.txt": format_requirement(greeter)})
    stdout = run_wheeljar("run", app_directory, "--main", main, "--", *arguments, input=stdin_text).stdout
    assert "hello" in stdout
    assert stdout == host.run(host.build(app_directory, "--main", main), *arguments, input=stdin_text).stdout


def test_directory_data_is_not_copied(tmp_path):
    main = "import pathlib; print(pathlib.Path(__file__).with_name('data.bin').stat().st_size)"
    app_directory = write_files(tmp_path / "app", {"main.py": main, "data.bin": random.Random(0).randbytes(2_000_000)})
    assert run_wheeljar("run", app_directory, env={"WHEELJAR_CACHE": tmp_path / "cache"}).stdout == "2000000\n"
    assert sum(path.lstat().st_size for path in (tmp_path / "cache").rglob("*")) < 1_000_000


def test_arguments_need_no_source(tmp_path):
    write_files(tmp_path, {"main.py": "import sys; print(sys.argv[1:])"})
    assert run_wheeljar("run", "--", "x", "-y", cwd=tmp_path).stdout == "['x', '-y']\n"


def test_run_uses_lock_and_rejects_stale_lock(tmp_path):
    links = tmp_path / "links"
    make_wheel(links, "pinned", {"pinned.py": "print(1)"}, version="1")
    pyproject = f"""
        [project]
        name = "app"
        version = "1"
        requires-python = ">=3.10"
        dependencies = ["pinned"]
        [tool.uv]
        no-index = true
        find-links = ["{links}"]
    """
    app_directory = write_files(tmp_path / "app", {"pyproject.toml": pyproject, "main.py": "import pinned"})
    run_uv("lock", "--python", sys.executable, cwd=app_directory)
    make_wheel(links, "pinned", {"pinned.py": "print(2)"}, version="2")
    assert run_wheeljar("run", app_directory).stdout == "1\n"
    write_files(app_directory, {"pyproject.toml": pyproject.replace('["pinned"]', '["pinned>1"]')})
    assert "uv lock" in assert_one_line_error(run_wheeljar("run", app_directory, check=False))


def test_streams_and_exit_status_pass_through(tmp_path):
    script = make_script(tmp_path / "echo.py", "import sys\nprint(input())\nprint('e', file=sys.stderr)\nsys.exit(7)")
    result = run_wheeljar("run", script, input="line\n", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (7, "line\n", "e\n")


def test_application_keeps_pid_and_receives_signals(tmp_path, processes):
    script = make_script(tmp_path / "wait.py", "import os\nprint(os.getpid(), flush=True)\ninput()")
    with subprocess.Popen([WHEELJAR, "run", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        processes(process)
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_archive_runs_under_any_name_or_unzipped(host):
    archive = host.build_script("import sys; print(sys.argv[1:]); sys.exit(3)").rename(host.directory / "no-suffix")
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(host.directory / "unzipped")
    for source in (archive, host.directory / "unzipped"):
        result = run_wheeljar("run", source, "--", "-x", check=False)
        assert (result.returncode, result.stdout) == (3, "['-x']\n")
    assert run_wheeljar("run", archive, "--main", "python", "--", "-c", "print(5)").stdout == "5\n"
    assert "already built" in assert_one_line_error(run_wheeljar("run", archive, "--extra", "x", check=False))


@pytest.mark.slow
def test_other_python_is_found_for_source_and_archive(tmp_path):
    find_python("3.12")
    script = write_files(
        tmp_path, {"v.py": '# /// script\n# requires-python = "==3.12.*"\n# ///\nimport sys; print(sys.version[:4])'}
    )
    run_wheeljar("build", "v.py", "--python", find_python("3.12"), cwd=script)
    path = {"PATH": f"{find_python('3.12').parent}:/usr/bin:/bin"}
    assert [run_wheeljar("run", name, cwd=script, env=path).stdout for name in ("v.py", "dist/v.pyz")] == ["3.12\n"] * 2


def test_invalid_source_is_rejected(tmp_path):
    write_files(tmp_path, {"two/a.py": "", "two/b.py": "", "cut.pyz": "#!/usr/bin/env python3\nPK"})
    assert "does not exist" in assert_one_line_error(run_wheeljar("run", tmp_path / "gone", check=False))
    assert "a.py, b.py" in assert_one_line_error(run_wheeljar("run", tmp_path / "two", check=False))
    assert "cut.pyz" in assert_one_line_error(run_wheeljar("run", tmp_path / "cut.pyz", check=False))


def test_harness_keeps_archive_out_of_real_home(host, isolated_home):
    run_wheeljar("run", archive := host.build_script(""))

    (registry_entry,) = (
        file for file in isolated_home.glob(".local/share/wheeljar/.paths/*") if bytes(archive) in file.read_bytes()
    )
    assert registry_entry.resolve().is_relative_to(isolated_home)


def test_run_archive_prefers_python_that_it_was_built_for(tmp_path):
    python = find_python("3.12")
    script = make_script(tmp_path / "app.py", "import sys; print(sys.version_info[:2])")
    build_archive(script, tmp_path / "app.pyz", "--python", python)

    result = run_wheeljar("run", tmp_path / "app.pyz", env={"PATH": f"{python.parent}:{os.environ['PATH']}"})

    assert result.stdout == "(3, 12)\n"
