"""Each kind of Start-Class starts as it would in a virtual environment, packed or unzipped."""

import re
import zipfile

import pytest
from support.factories import make_project, make_wheel, write_files
from support.hosts import ONE_CORE
from support.processes import assert_one_line_error, run_wheeljar

REPORT = """
    import multiprocessing, os, sys

    def name():
        return __name__

    def main():
        main = sys.modules["__main__"]
        print(os.path.basename(sys.argv[0]), sys.argv[1:], main.__spec__ and main.__spec__.name, os.path.isfile(main.__file__))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(name))

    if __name__ == "__main__":
        main()
"""


def unzip_archive(archive):
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(directory := archive.with_suffix(""))
    return directory


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ("report", "report ['first', 'given'] None True\nreporter\n"),
        ("reporter:main", "report ['first', 'given'] None True\nreporter\n"),
        ("reporter", "reporter.py ['first', 'given'] reporter True\n__mp_main__\n"),
        ("alias:main", "app ['first', 'given'] None True\nreporter\n"),
    ],
)
def test_start_class_of_each_kind_runs(main, expected, host, tmp_path):
    files = {"reporter.py": REPORT, "alias.py": "from reporter import main"}
    wheel = make_wheel(tmp_path, "reporter", files, entry_points="[console_scripts]\nreport = reporter:main")
    archive = host.build_script("", [wheel], settings=f'main = "{main}"\nargs = ["first"]')

    assert host.run(archive, "given").stdout == expected


def test_script_namespace_matches_venv(host):
    assert host.assert_matches_venv(
        "print(sorted(globals()), __spec__, __package__, type(__loader__).__name__, __builtins__)"
    )


def test_command_line_can_be_reexecuted(host, tmp_path):
    source = """
        import os, subprocess, sys
        def main():
            print(sys.argv[1:], sys.flags.optimize, flush=True)
            if "AGAIN" not in os.environ:
                subprocess.run([sys.executable, *sys.orig_argv[1:]], env={"AGAIN": "1"})
                subprocess.run([sys.executable, *sys.argv], env={"AGAIN": "1"})
    """
    project = make_project(
        tmp_path, {"src/demo/__init__.py": source}, extra='[tool.wheeljar]\nargs = ["a b", "", "100%"]'
    )

    lines = host.run("-O", host.build(project), "c").stdout.splitlines()

    assert lines == [f"['a b', '', '100%', 'c'] {level}" for level in (1, 1, 0)]


@pytest.mark.parametrize(
    ("main", "arguments", "expected"),
    [
        ("kit", ["hi"], "kit says hi\n"),
        ("kit.cli:main", ["hi"], "kit says hi\n"),
        ("kit.__main__", ["hi"], "__main__ kit.__main__ ['hi']\n"),
        ("kit-legacy", [], "legacy ran\n"),
        ("kit-shell", [], "shell ran\n"),
        ("python", ["-c", "import kit.value; print(kit.value.VALUE)"], "1\n"),
    ],
)
def test_wheeljar_main_selects_other_program(main, arguments, expected, runner):
    assert runner.host.run(runner.archive, *arguments, env={"WHEELJAR_MAIN": main}).stdout == expected


@pytest.mark.parametrize("main", ["absent", "absent:main", "kit.cli:main; print(1)", "kit/absent.py"])
def test_wheeljar_main_rejects_unknown_name(main, runner):
    message = assert_one_line_error(runner.host.run(runner.archive, env={"WHEELJAR_MAIN": main}, check=False))

    assert main in message


def test_wheeljar_path_prepends_directories_and_wheels(runner, tmp_path):
    write_files(tmp_path, {"my patches/single.py": "ALONE = 'patched'"})
    files = {"kit/__init__.py": "", "kit/new.txt": "new", ".data/purelib/extra.py": ""}
    wheel = make_wheel(tmp_path, "kit", files, version="2.0")
    check_code = (
        "import extra, importlib.metadata, kit, single; "
        "print(single.ALONE, importlib.metadata.version('kit'), open(kit.__path__[0] + '/new.txt').read(), flush=True)"
    )
    code = f"{check_code}; subprocess.run([sys.executable, '-I', '-c', {check_code!r}]); print('WHEELJAR_PATH' in os.environ)"

    output = runner.run(code, env={"WHEELJAR_PATH": f"{tmp_path}/my patches:{wheel}"}).stdout

    assert output == "patched 2.0 new\n" * 2 + "False\n"
    assert runner.run("import single; print(single.ALONE)").stdout == "True\n"


def test_wheeljar_path_must_exist(runner):
    assert "/no/such" in assert_one_line_error(runner.run("pass", env={"WHEELJAR_PATH": "/no/such"}, check=False))


def test_unzipped_archive_runs(native_runner):
    code = "import fast.core, kit; print(fast.core.answer(), flush=True); subprocess.run([sys.executable, '-m', 'kit'])"

    output = native_runner.host.run(unzip_archive(native_runner.archive), native_runner.write_snippet(code)).stdout

    assert output == "42\n__main__ kit.__main__ []\n"


def test_archive_runs_with_new_shebang_through_relative_link(runner):
    data = runner.archive.read_bytes()
    runner.archive.write_bytes(b"#!/usr/local/bin/python3 -u\n" + data.partition(b"\n")[2])
    (runner.host.work_directory / "link").symlink_to(runner.archive)
    code = "os.chdir('/'); import kit.value; print(kit.value.VALUE, flush=True); subprocess.run(['kit'])"

    assert runner.host.run("link", runner.write_snippet(code)).stdout == "1\nkit says\n"


def test_manifest_without_start_class_fails_with_one_line(runner):
    manifest = unzip_archive(runner.archive) / "META-INF" / "MANIFEST.MF"
    manifest.write_bytes(re.sub(rb"Start-Class: .*\n", b"", manifest.read_bytes()))

    assert "has no Start-Class" in assert_one_line_error(runner.host.run(manifest.parents[1], check=False))


def test_manifest_main_class_selects_launcher(runner):
    directory = write_files(
        unzip_archive(runner.archive), {"custom.py": "def go(archive):\n    print(archive.manifest['Main-Class'])"}
    )
    manifest = directory / "META-INF" / "MANIFEST.MF"

    def run_main_class(main_class):
        manifest.write_bytes(re.sub(rb"Main-Class: \S*", b"Main-Class: " + main_class, manifest.read_bytes()))
        return runner.host.run(directory, check=False)

    assert run_main_class(b"custom:go").stdout == "custom:go\n"
    for invalid_name in ("nonsense:nothing", "custom:nothing", "custom", ""):
        assert f"Main-Class {invalid_name!r}" in assert_one_line_error(run_main_class(invalid_name.encode()))


def test_directory_with_only_requirements_runs(host, pure_wheels, tmp_path):
    archive = host.build(
        write_files(tmp_path, {"requirements.txt": f"kit @ {pure_wheels[0].as_uri()}"}), "--main", "kit"
    )
    run_wheeljar("extract", archive, "--destination", host.directory / "tree")

    assert host.run(archive, "hi").stdout == host.run(host.directory / "tree", "hi").stdout == "kit says hi\n"


@pytest.mark.parametrize("kind", ["project", "script"])
def test_program_sees_symlink_name(kind, host, tmp_path):
    source = "import os, sys\ndef main():\n    print(os.path.basename(sys.argv[0]))\n"
    project = make_project(tmp_path, {"src/demo/__init__.py": source})
    archive = host.build(project) if kind == "project" else host.build_script(source + "main()")
    for name in ("unbox", "app.pyz"):
        (host.work_directory / name).symlink_to(archive)

    assert host.run("unbox").stdout == "unbox\n"
    assert host.run("app.pyz").stdout == host.run(archive).stdout == ("demo\n" if kind == "project" else "app.py\n")


def test_debug_log_reports_wait_reason(native_runner):
    code = "import kit; open(kit.DIRECTORY + '/types.pyi'); import fast.core"

    trace = native_runner.run(code, env={"WHEELJAR_DEBUG": "1"}, **ONE_CORE).stderr

    assert re.search(r"writing \S+/kit/types.pyi ahead of the rest", trace)
    assert "finishing the unpacking: fast.core is native code" in trace
