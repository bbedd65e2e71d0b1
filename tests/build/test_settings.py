"""``{app}``, ``env``, ``python-args`` and ``shebang``, in each way of running a program."""

import json

import pytest
from support.factories import compile_c, make_script, write_files
from support.processes import assert_one_line_error, run

import wheeljar

SPECIAL_CHARACTERS = "a b\n%20 $(x) 'é' {other} {} ={"
REPORT = """
    import ctypes, json, os, sys
    def main():
        directory = sys.argv[1].removesuffix("/demo/note.txt")
        print(json.dumps({
            "note": open(sys.argv[1]).read(),
            "arguments": sys.argv[2:],
            "variables": [os.environ[name].replace(directory, "APP") for name in ("ODD", "PLACE", "HOSTS")],
            "flags": [sys.flags.utf8_mode, sys.flags.bytes_warning, sys.flags.hash_randomization],
            "library": ctypes.CDLL("libanswer.so").answer(),
        }))
    if __name__ == "__main__":
        main()
"""
SETTINGS = f"""
[tool.wheeljar]
args = ["{{app}}/demo/note.txt", '{{"a": {{"b": 1}}}}', "{{{{app}}}}"]
python-args = "-X utf8 -bb"
shebang = "/usr/bin/env -S python3 -s"
[tool.wheeljar.env]
ODD = {json.dumps(SPECIAL_CHARACTERS)}
PLACE = "sqlite:///{{app}}/db"
HOSTS = "archive"
PYTHONHASHSEED = "0"
LD_LIBRARY_PATH = "{{app}}/demo/lib"
"""
EXPECTED = {
    "note": "found",
    "arguments": ['{"a": {"b": 1}}', "{app}", "{app}"],
    "variables": [SPECIAL_CHARACTERS, "sqlite:///APP/db", "host"],
    "flags": [1, 2, 0],
    "library": 42,
}


@pytest.mark.parametrize("is_packaged", [False, True])
def test_settings_apply_to_archive_extraction_and_run(harness, is_packaged):
    library = compile_c("int answer(void) { return 42; }", "-shared", "-fPIC")
    data = {"demo/note.txt": "found", "demo/lib/libanswer.so": library}
    if is_packaged:
        files = {f"src/{name}": content for name, content in {**data, "demo/__init__.py": REPORT}.items()}
        source = harness.make_project(extra=SETTINGS, files=files)
    else:
        source = write_files(harness.directory / "app", {**data, "main.py": REPORT, "pyproject.toml": SETTINGS})
    host, tree, env_overrides = harness.host, harness.directory / "tree", {"HOSTS": "host", "LD_LIBRARY_PATH": None}

    assert "warning" not in harness.build(source).stderr
    harness.run_wheeljar("extract", harness.archive, "--destination", tree)

    for start, options in host.iterate_starts():
        assert json.loads(host.run(harness.archive, "{app}", env=env_overrides, **options).stdout) == EXPECTED, start
    assert json.loads(host.run(tree, "{app}", env=env_overrides).stdout) == EXPECTED
    assert json.loads(harness.run_wheeljar("run", source, "--", "{app}", env=env_overrides).stdout) == EXPECTED
    assert harness.archive.read_bytes().startswith(b"#!/usr/bin/env -S python3 -s\n")
    env_vars = {**host.env, **env_overrides, "PATH": f"{host.python.parent}:{host.env['PATH']}"}
    assert json.loads(run(harness.archive, "{app}", env=env_vars).stdout) == EXPECTED


def test_restart_happens_only_for_startup_variables(host):
    source = "import locale, os; print(os.environ['ONE'], os.environ['TWO'], locale.setlocale(locale.LC_CTYPE))"
    archive = host.build_script(
        source, [], "--env", "TWO=given=", settings='env = { ONE = "1", TWO = "2", LANG = "C.utf8" }'
    )

    def run_archive(**env_vars):
        return host.run(archive, env={"WHEELJAR_DEBUG": "1", "LC_ALL": None, **env_vars})

    without_language, with_language = run_archive(), run_archive(LANG="C.UTF-8")
    assert (without_language.stdout, without_language.stderr.count("starting again for LANG")) == (
        "1 given= C.utf8\n",
        1,
    )
    assert (with_language.stdout, "starting again" in with_language.stderr) == ("1 given= C.UTF-8\n", False)
    write_files(host.work_directory, {"sitecustomize.py": "import os; os.environ.pop('LANG', None)"})
    assert run_archive(PYTHONPATH=host.work_directory).stderr.count("starting again for") == 1, (
        "a variable that never arrives"
    )
    hosted = host.run("-c", f"import runpy; print('once'); runpy.run_path({str(archive)!r}, run_name='__main__')")
    assert hosted.stdout == "once\n1 given= C.UTF-8\n"
    assert "too late for LANG" in hosted.stderr
    python_result = host.run(
        archive,
        "-c",
        "import os; print(os.environ['ONE'], *(n for n in os.environ if 'WHEELJAR' in n))",
        env={"WHEELJAR_MAIN": "python"},
    )
    assert python_result.stdout == "1\n"


def test_missing_app_path_warns(harness):
    settings = '[tool.wheeljar]\nargs = ["{app}/alembic.ini", "{app}/absent.py", "{app}/new.db", "{app}/demo"]'
    stderr = harness.build(harness.make_project(extra=settings, files={"alembic.ini": ""})).stderr

    assert [line.split()[2] for line in stderr.splitlines() if "warning" in line] == [
        "{app}/alembic.ini",
        "{app}/absent.py",
    ]


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"shebang": "/usr/bin/python3\nimport os"}, "one line"),
        ({"shebang": "/" + "x" * 300}, "at most 255 bytes"),
        ({"shebang": "python3"}, "/usr/bin/env python3"),
        ({"shebang": "#!/usr/bin/env python3 -u"}, "env -S"),
        ({"python_args": ["-c", "1"]}, "has '-c'"),
        ({"python_args": "-uS"}, "has '-S'"),
        ({"python_args": ["-X"]}, "has '-X'"),
        ({"python_args": ["utf8"]}, "has 'utf8'"),
        ({"python_args": "-W 'error"}, "No closing quotation"),
        ({"python_args": ["-X utf8=2"]}, "invalid -X utf8"),
        ({"python_args": ["-W", "shout"]}, "Invalid -W option"),
        ({"python_args": ["-I"], "env": {"PYTHONUTF8": "1"}}, "makes Python ignore PYTHONUTF8"),
        ({"env": {"PYTHONHASHSEED": "many"}}, "PYTHONHASHSEED must be"),
        ({"env": {"A=B": "1"}}, "without spaces or equals signs"),
        ({"env": {"PORT": 80}}, "PORT in env must be text"),
        ({"env": {"A": "\0"}}, "no NUL"),
        ({"env": {"WHEELJAR_MAIN": "x"}}, "cannot be stored in an archive"),
        ({"max_size": "large"}, "such as 50MB"),
        ({"smoke_timeout": 0}, "number of seconds"),
    ],
)
def test_invalid_setting_is_rejected(tmp_path, bare_python, options, expected_error):
    with pytest.raises(wheeljar.WheeljarError, match=expected_error):
        wheeljar.build(make_script(tmp_path / "a.py", ""), tmp_path / "a.pyz", python=[str(bare_python)], **options)

    assert not (tmp_path / "a.pyz").exists()


def test_invalid_key_error_names_file(harness):
    script = make_script(harness.directory / "a.py", "", settings='env = { PASSWORD = ["secret"] }')
    message = assert_one_line_error(harness.build(script, check=False))

    assert str(script) in message
    assert "secret" not in message
