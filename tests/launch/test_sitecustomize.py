"""A sitecustomize on PYTHONPATH, such as a tracing agent, sees the archive's packages."""

import json
import os
import shutil

import pytest
from support.factories import write_files
from support.processes import build_archive, run_uv, run_wheeljar
from support.tracing_agent import AGENT, REPORT_AGENT_STATE


@pytest.fixture
def agent_env(host):
    return {"PYTHONPATH": str(write_files(host.directory / "agent", {"sitecustomize.py": AGENT}))}


def extract_tree(archive):
    run_wheeljar("extract", archive, "--destination", tree := archive.with_name("tree"))
    return tree


def test_sitecustomize_takes_effect_once_in_archive(runner, agent_env):
    assert runner.assert_matches_venv(REPORT_AGENT_STATE, env=agent_env).startswith("agent started\ninstrumented 1 ")


def test_sitecustomize_takes_effect_once_after_extraction(runner, agent_env):
    snippet = runner.write_snippet(REPORT_AGENT_STATE)
    expected = runner.reference_venv.run(runner.script, snippet, env=agent_env)

    actual = runner.host.run(extract_tree(runner.archive), snippet, env=agent_env)

    assert (actual.stdout, actual.stderr) == (expected.stdout, "")


def test_sitecustomize_takes_effect_once_across_restart_for_settings(host, pure_wheels, agent_env):
    settings = 'python-args = ["-X", "utf8"]\nenv = { PYTHONPATH = "/overridden" }'
    archive = host.build_script(REPORT_AGENT_STATE, pure_wheels, settings=settings)
    expected = host.create_reference_venv(archive).run(host.directory / "source" / "app.py", env=agent_env)

    assert host.run(archive, env=agent_env).stdout == expected.stdout


def test_sitecustomize_from_archive_env_runs_once(host, pure_wheels):
    agent = write_files(host.directory / "agent", {"sitecustomize.py": "import kit; print('agent', flush=True)"})
    archive = host.build_script("print('program')", pure_wheels, "--env", f"PYTHONPATH={agent}")

    result = host.run(archive)

    assert (result.stdout, result.stderr) == ("agent\nprogram\n", "")


def test_sitecustomize_failing_under_host_runs_again(runner):
    write_files(runner.host.work_directory, {"agent/sitecustomize.py": "import kit.value; print(kit.value.VALUE)"})

    for start, start_options in runner.host.iterate_starts():
        result = runner.run("pass", env={"PYTHONPATH": "agent"}, **start_options)
        assert result.stdout == "1\n", start
        # Python reports the first run before it opens the archive.
        assert result.stderr.splitlines()[1:] == ["ModuleNotFoundError: No module named 'kit'"], start


def test_sitecustomize_interval_timer_does_not_kill_restarted_process(runner):
    profiler = """
        import atexit, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
    """
    write_files(runner.host.work_directory, {"agent/sitecustomize.py": profiler})

    assert runner.assert_matches_venv("print('ran')", env={"PYTHONPATH": "agent"}) == "ran\n"


def test_sitecustomize_does_not_restart_program_running_archive(runner):
    write_files(runner.host.work_directory, {"agent/sitecustomize.py": ""})
    wrapper_code = (
        "import runpy, sys; print('runner', flush=True); del sys.argv[0]; runpy.run_path(sys.argv[0], None, '__main__')"
    )

    result = runner.host.run(
        "-c", wrapper_code, runner.archive, runner.write_snippet("print('ran')"), env={"PYTHONPATH": "agent"}
    )

    assert result.stdout == "runner\nran\n"


WEB_APP = """
    import flask
    app = flask.Flask("shop")
    app.get("/orders")(lambda: "none")
    assert app.test_client().get("/orders").text == "none"
"""


@pytest.mark.slow
@pytest.mark.parametrize("form", ["archive", "tree", "standalone"])
def test_opentelemetry_agent_records_request(form, host):
    agent = host.directory / "agent"
    packages = ["opentelemetry-distro", "opentelemetry-instrumentation-flask"]
    run_uv("pip", "install", "--python", host.python, "--target", agent, *packages)
    program = host.build_script(WEB_APP, ["flask"])
    if form == "tree":
        program = extract_tree(program)
    elif form == "standalone":
        version = host.run("-c", "import sysconfig; print(sysconfig.get_python_version())").stdout.strip()
        build_archive(host.directory / "source" / "app.py", program, "--standalone", "--python", version)
    env_vars = {
        # As OpenTelemetry's Kubernetes operator injects it.
        "PYTHONPATH": f"{agent}/opentelemetry/instrumentation/auto_instrumentation{os.pathsep}{agent}",
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
    }

    for _ in range(2):
        result = host.run(program, env=env_vars, python=shutil.which("sh") if form == "standalone" else None)
        assert (json.loads(result.stdout)["name"], result.stderr) == ("GET /orders", "")
