"""Native code can set the process's title, whichever variable comes first."""

import pytest
from support.factories import make_script
from support.processes import build_archive, run, run_wheeljar
from support.pythons import VERSION_UNDER_TEST

DEPENDENCIES = ["setproctitle", "pygments"]
CODE = """
    import os, setproctitle, shutil
    setproctitle.setproctitle("worker")
    print(open("/proc/self/cmdline").read().rstrip("\\0"), bool(shutil.which("pygmentize")), "WHEELJAR_TRIED" in os.environ)
"""


def assert_title_changes(host, *command):
    env_vars = {**host.env, "WHEELJAR_MAIN": "app.py"}
    for first in ("PATH", "WHEELJAR_MAIN", "HOME"):
        assignments = [f"{name}={env_vars[name]}" for name in dict.fromkeys([first, *env_vars])]
        assert run("env", "-i", *assignments, *command).stdout == "worker True False\n", first


@pytest.mark.parametrize("options", [(), ("--python-args=-u",)])
def test_process_title_changes_in_archive(options, host):
    assert_title_changes(host, host.python, host.build_script(CODE, DEPENDENCIES, *options))


@pytest.mark.slow
def test_process_title_changes_in_standalone_file_and_extraction(host):
    script = make_script(host.directory / "source" / "app.py", CODE, DEPENDENCIES)
    build_archive(script, file := host.directory / "app", "--standalone", "--python", VERSION_UNDER_TEST)
    run_wheeljar("extract", file, "--destination", tree := host.directory / "tree")

    assert_title_changes(host, file)
    assert_title_changes(host, *tree.glob("python/bin/*"), tree)


def test_python_restarts_once_without_other_first_variable(host):
    archive = host.build_script("import setproctitle; print('ran')", ["setproctitle"])

    assert run("env", "-i", "PATH=/bin", f"WHEELJAR_HOME={host.temp_directory}", host.python, archive).stdout == "ran\n"
