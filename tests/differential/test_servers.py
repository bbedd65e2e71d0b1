"""Real servers as the Start-Class. Their workers and reloaders start child Pythons."""

import contextlib
import http.client
import os
import signal
import subprocess
import urllib.request

import pytest
from support.factories import write_files
from support.processes import find_free_port, wait_until

pytestmark = pytest.mark.slow

#: Each imports a package only when a request comes, so in the worker.
ANSWER = """
import os
def answer():
    import idna
    return f"{idna.encode('ü').decode()} first {os.getpid()}"
"""
FLASK = """
import flask
from answer import answer
app = flask.Flask(__name__)
app.get("/")(answer)
"""
ASGI = """
from answer import answer
async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": answer().encode()})
"""
DJANGO = """
from django.http import HttpResponse
from django.urls import path
from answer import answer
DEBUG, SECRET_KEY, ROOT_URLCONF = True, "secret", "served"
urlpatterns = [path("", lambda request: HttpResponse(answer()))]
"""
FLASK_RUN = "--app served run --reload --port {port}"
UVICORN = "served:app --lifespan off --port {port}"
DJANGO_RUN = "runserver 127.0.0.1:{port} --settings served --pythonpath ."


@contextlib.contextmanager
def start_server(host, dependencies, main, source, arguments):
    """Start the server ``main``. Yield a function that sends a request and returns the response's word and pid."""
    write_files(host.work_directory, {"answer.py": ANSWER, "served.py": source})
    archive, port = host.build_script("", ["idna", *dependencies], "--main", main), find_free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send_request():
        with opener.open(f"http://127.0.0.1:{port}/", timeout=30) as response:
            encoded, word, pid = response.read().decode().split()
        assert encoded == "xn--tda"
        return word, int(pid)

    arguments = arguments.format(port=port).split()
    options = {"stdin": subprocess.DEVNULL, "stdout": None, "stderr": None, "start_new_session": True}
    with host.start(archive, *arguments, **options) as server:
        try:
            yield send_request
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("dependencies", "main", "source", "arguments"),
    [
        pytest.param(["flask"], "flask", FLASK, FLASK_RUN, id="flask"),
        pytest.param(["flask", "watchdog"], "flask", FLASK, FLASK_RUN, id="flask-watchdog"),
        pytest.param(["django"], "django", DJANGO, DJANGO_RUN, id="django"),
        pytest.param(["uvicorn", "watchfiles"], "uvicorn", ASGI, UVICORN + " --reload", id="uvicorn"),
    ],
)
def test_reloader_restarts_only_for_edit(dependencies, main, source, arguments, host, capfd):
    def is_edit_served():
        # The restart may truncate a response. One without Content-Length is then empty, which is a ValueError.
        with contextlib.suppress(http.client.IncompleteRead, ValueError):
            if send_request()[0] == "second":
                return True
        # Repeat the edit, since a file watcher misses one that precedes its first scan.
        write_files(host.work_directory, {"answer.py": ANSWER.replace("first", "second")})
        return False

    with start_server(host, dependencies, main, source, arguments) as send_request:
        assert wait_until(send_request)[0] == "first"
        wait_until(is_edit_served)

    changes = [line for line in "".join(capfd.readouterr()).splitlines() if "reloading" in line.lower()]
    assert changes
    assert all("answer.py" in line for line in changes), changes


@pytest.mark.parametrize(
    ("dependencies", "main", "source", "arguments"),
    [
        pytest.param(["gunicorn", "flask"], "gunicorn", FLASK, "served:app -b 127.0.0.1:{port}", id="gunicorn"),
        pytest.param(["uvicorn"], "uvicorn", ASGI, UVICORN, id="uvicorn"),
    ],
)
def test_dead_workers_are_replaced(dependencies, main, source, arguments, host):
    with start_server(host, dependencies, main, source, arguments + " --workers 2") as send_request:
        workers = set()
        for _ in range(3):
            _, worker = wait_until(send_request)
            workers.add(worker)
            os.kill(worker, signal.SIGKILL)

    assert len(workers) == 3
