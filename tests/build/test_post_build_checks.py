"""Build options for CI: a smoke test, a size limit, JSON output, and an archive with no bytecode."""

import hashlib
import json
import zipfile

import psutil
from support.factories import make_script, make_wheel, write_files
from support.processes import wait_until

import wheeljar

PROGRAM = """
    import os, pathlib, subprocess, sys, time
    for directory in (pathlib.Path(__file__).parent, pathlib.Path.home(), pathlib.Path.cwd()):
        with open(directory / "data", "a") as file:
            file.write(sys.argv[1])
    print("said", sys.argv[1:], os.path.basename(os.environ["MODE"]), flush=True)
    if sys.argv[1] == "hang":
        print(subprocess.Popen(["sleep", "500"]).pid, flush=True)
        time.sleep(500)
    sys.exit(3 * (sys.argv[1] == "fail"))
"""


def test_smoke_test_is_isolated_and_failure_preserves_output(harness):
    host = harness.host
    script = make_script(
        harness.directory / "source" / "app.py", PROGRAM, settings='smoke = ["fail"]\nenv = { MODE = "{app}/own" }'
    )
    harness.build(script, "--no-smoke")
    host.run(harness.archive, "real")
    before = {path: path.read_bytes() for path in host.list_written_files() if path.is_file()}
    env_vars = {**host.env, "WHEELJAR_HOME": host.directory / "live", "WHEELJAR_MAIN": "absent", "MODE": "developer's"}

    result = harness.build(script, "--smoke", "pass 'two words'", "-v", env=env_vars, cwd=host.work_directory)

    assert "smoke test passed" in result.stdout
    assert "said ['pass', 'two words'] own" in result.stderr
    assert {path: path.read_bytes() for path in before} == before
    assert not list(host.temp_directory.iterdir())
    assert (len(host.list_installations()), (host.work_directory / "data").read_text()) == (1, "real")
    assert not (host.directory / "live").exists()
    assert "exited with status 3.\n  said ['fail']" in harness.assert_build_fails(script)
    timeout_message = harness.assert_build_fails(script, "--smoke", "hang", "--smoke-timeout", "3")
    assert "still running after 3 s" in timeout_message
    pid = int(timeout_message.split()[-1])
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    assert not list(harness.archive.parent.glob(".wheeljar-*"))


def test_smoke_test_rejects_archive_for_other_platform(harness):
    make_wheel(harness.wheels, "wj-win", {"wj_win.py": ""}, tag="py3-none-win_amd64")
    script = make_script(harness.directory / "app.py", "", ["wj-win"])

    assert "cannot run the smoke test here" in harness.assert_build_fails(
        script, "--platform", "windows", "--smoke", ""
    )


def test_json_option_prints_only_json(harness):
    source = write_files(harness.directory / "app", {"main.py": "print('noise')\nif __name__ == '__main__': pass"})
    (source / "pyproject.toml").write_text('[tool.wheeljar]\nenv = { A = "{app}/absent.py" }\nquiet = true')

    verbose, quiet = harness.build(source, "--json", "-v", "--smoke", ""), harness.build(source)
    summary = json.loads(verbose.stdout)

    data = harness.archive.read_bytes()
    assert (summary["path"], summary["size"]) == (str(harness.archive), len(data))
    assert summary["sha256"] == hashlib.sha256(data).hexdigest()
    assert (summary["wheels"], "Python 3." in summary["targets"][0]) == (["app-0-py3-none-any.whl"], True)
    (warning,) = summary["warnings"]
    assert (quiet.stdout, quiet.stderr) == ("", f"wheeljar: warning: {warning}\n")
    assert "Writing app.pyz" in verbose.stderr
    repackage_summary = json.loads(harness.run_wheeljar("repackage", harness.archive, "--json").stdout)
    assert repackage_summary | {"warnings": [warning]} == summary


def test_no_bytecode_reduces_size_below_limit(harness):
    code = "".join(f"def f{number}(a): return a + {number}\n" for number in range(3000))
    wheel = make_wheel(harness.wheels, "large", {"large.py": code})
    script = make_script(harness.directory / "app.py", "import large; print(large.f9(1))", [wheel])
    without_bytecode = wheeljar.build(script, harness.archive, python=[str(harness.host.python)], bytecode=False)

    assert not [
        name for name in zipfile.ZipFile(without_bytecode.path).namelist() if name.startswith("BOOT-INF/bytecode/")
    ]
    first, later = (harness.host.run(without_bytecode.path, env={"WHEELJAR_DEBUG": "1"}) for _ in range(2))
    assert first.stdout == later.stdout == "10\n"
    assert ("writing the bytecode" in first.stderr, "writing the bytecode" in later.stderr) == (True, False)
    message = harness.assert_build_fails(script, "--max-size", f"{without_bytecode.size / 1000}kB")
    assert "largest wheels are large" in message
    assert "--no-bytecode" in message
    harness.build(script, "--no-bytecode", "--max-size", str(without_bytecode.size))
    assert "syntax error in app.py" in harness.assert_build_fails(make_script(script, "def"), "--no-bytecode")
