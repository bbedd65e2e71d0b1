"""``wheeljar start`` and ``stop``."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.factories import make_script
from support.processes import WHEELJAR, assert_error, assert_one_line_error, find_free_port, run_wheeljar, wait_until

APP = """
import http.server, os, signal, subprocess, sys, time
port, *habits = sys.argv[1:]
WORKER = "import os, time; print(os.getpid(), flush=True); time.sleep(300)"
def note(pid):
    with open("pids", "a") as file:
        print(int(pid), file=file)
def worker(*, orphan=False, **options):
    code = "import os; os.fork() and os._exit(0); " * orphan + WORKER
    process = subprocess.Popen([sys.executable, "-S", "-c", code], stdout=subprocess.PIPE, **options)
    note(process.stdout.readline())
def leave(*_):
    time.sleep(0.2)
    open("graceful", "w").close()
    sys.exit()
if "daemon" in habits and os.fork():
    os._exit(0)
note(os.getpid())
signal.signal(signal.SIGTERM, signal.SIG_IGN if "stubborn" in habits else leave)
if "workers" in habits:
    quiet = subprocess.DEVNULL
    worker(env={}, stderr=quiet, start_new_session=True)  # Only its parent shows whose it is.
    worker(env={}, stderr=quiet, orphan=True)  # Only its session.
    worker(stderr=quiet, orphan=True, start_new_session=True)  # Only its environment.
    worker(env={}, orphan=True, start_new_session=True)  # Only its log.
print("warming up")
if "dies" in habits:
    time.sleep("workers" in habits)
    sys.exit("the database is gone")
class Handler(http.server.BaseHTTPRequestHandler):
    asked = 0
    def do_GET(self):
        Handler.asked += 1
        self.send_response(200 if Handler.asked > 3 and self.path == "/health" else 503)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    run_wheeljar("build", make_script(directory / "app.py", APP), cwd=directory)
    return directory / "dist" / "app.pyz"


class App:
    def __init__(self, source, directory):
        self.source, self.directory, self.port = source, directory, find_free_port()
        self.env = {"WHEELJAR_CACHE": str(directory / "cache")}

    def run_wheeljar(self, *arguments, env=None, **options):
        return run_wheeljar(*arguments, cwd=self.directory, env={**self.env, **(env or {})}, **options)

    def start(self, *behaviors, ready=None, timeout=60, **options):
        flags = ["--ready", ready or self.port, "--timeout", timeout]
        return self.run_wheeljar("start", self.source, *flags, "--", self.port, *behaviors, **options)

    def read_pids(self):
        file = self.directory / "pids"
        return [int(pid) for pid in file.read_text().split()] if file.exists() else []

    def list_processes_in_directory(self):
        return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(self.directory)]

    def list_running_processes(self):
        return [process for process in self.list_processes_in_directory() if process.pid in self.read_pids()]


@pytest.fixture
def app(archive, tmp_path):
    app = App(archive, tmp_path)
    yield app
    for process in app.list_running_processes():
        process.kill()


def test_start_waits_for_readiness_and_stop_is_graceful(app):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "all_proxy"], f"http://127.0.0.1:{proxy.getsockname()[1]}")
        url = f"http://127.0.0.1:{app.port}/health"
        started = app.start(ready=url, timeout=30, env={**proxies, "no_proxy": None, "NO_PROXY": None})
    pid, log = re.fullmatch(r"Started app.pyz, pid (\d+). Its log is (.*)\n", started.stdout).groups()
    assert app.read_pids() == [int(pid)]
    assert re.findall(r'warming up|(?<=" )\d+', Path(log).read_text()) == ["warming up", "503", "503", "503", "200"]
    assert "already running" in assert_one_line_error(app.start(check=False))
    assert app.run_wheeljar("stop", app.source).stdout == "Stopped app.pyz\n"
    assert (app.directory / "graceful").exists()
    assert not app.list_running_processes()
    assert "is not running" in app.run_wheeljar("stop", app.source).stdout


def test_stop_kills_detached_workers(app):
    app.start("workers", "stubborn")
    assert len(app.list_running_processes()) == 5
    assert "by force" in app.run_wheeljar("stop", "--timeout", "0.3").stdout
    assert not app.list_running_processes()


def test_stop_terminates_workers_of_crashed_parent(app):
    app.start("workers")
    psutil.Process(app.read_pids()[0]).kill()
    wait_until(lambda: len(app.list_running_processes()) == 4)
    assert app.run_wheeljar("stop").stdout == "Stopped app.pyz\n"
    assert not app.list_running_processes()


def test_daemonizing_source_starts_and_stops(app):
    app.source = make_script(app.directory / "daemon.py", APP)
    app.start("daemon")
    assert len(app.list_running_processes()) == 1
    app.source.unlink()
    app.run_wheeljar("stop", "daemon.py")
    assert not app.list_running_processes()


@pytest.mark.parametrize("has_probe", [True, False])
def test_failed_start_shows_log_and_leaves_no_worker(app, has_probe):
    ready = ["--ready", app.port] if has_probe else []
    app.start(), app.run_wheeljar("stop")  # A warm start exits before the startup grace period ends.
    behaviors = ["dies", "workers"] if has_probe else ["dies"]
    message = assert_error(app.run_wheeljar("start", app.source, *ready, "--", app.port, *behaviors, check=False))
    assert "exited with status 1" in message
    assert message.endswith("warming up\nthe database is gone\n")
    assert not app.list_running_processes()


def test_readiness_timeout_terminates_application(app):
    message = assert_error(app.start(ready=f"http://127.0.0.1:{app.port}/broken", timeout=1, check=False))
    assert "not ready after 1 s" in message
    assert not app.list_processes_in_directory()


def test_interrupted_start_leaves_no_process(app, processes):
    command = [WHEELJAR, "start", app.source, "--ready", f"http://127.0.0.1:{app.port}/no", "--", str(app.port)]
    with subprocess.Popen([*command, "workers"], cwd=app.directory, env={**os.environ, **app.env}) as starter:
        processes(starter)
        wait_until(lambda: len(app.read_pids()) == 5)
        assert "already being started" in assert_one_line_error(app.start(check=False))
        starter.terminate()
        assert starter.wait() != 0
    assert not app.list_running_processes()


def test_port_in_use_is_rejected(app):
    with socket.create_server(("127.0.0.1", app.port)):
        assert f"port {app.port} is already answering" in assert_one_line_error(app.start(check=False))
    assert not app.read_pids()


def test_stop_ignores_process_with_reused_pid(app, processes):
    app.start()
    app.list_running_processes()[0].kill()
    wait_until(lambda: not app.list_running_processes())
    (record,) = app.directory.glob("cache/wj-started/*/record.json")
    with record.with_name("output.log").open() as log:
        reader = [sys.executable, "-c", "import time; time.sleep(300)"]
        unrelated_process = subprocess.Popen(reader, stdin=log, start_new_session=True)
    processes(unrelated_process)
    reused = json.loads(record.read_text())
    reused |= {"pid": unrelated_process.pid, "seen": {unrelated_process.pid: reused["seen"][str(reused["pid"])]}}
    record.write_text(json.dumps(reused))
    assert "is not running" in app.run_wheeljar("stop", app.source).stdout
    app.start(), app.run_wheeljar("stop")
    assert unrelated_process.poll() is None


@pytest.mark.parametrize("ready", ["", "0", "70000", "soon", "ftp://localhost/", "http://", "localhost:80/x"])
def test_invalid_probe_is_rejected(app, ready):
    assert "--ready is" in assert_one_line_error(app.run_wheeljar("start", app.source, "--ready", ready, check=False))


def test_stop_reports_unknown_source(app):
    assert "never started" in assert_one_line_error(app.run_wheeljar("stop", "ap.pyz", check=False))
