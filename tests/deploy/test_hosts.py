"""One archive inside real hosts: gunicorn, and AWS Lambda's runtime client."""

import http.client
import json
import queue
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.factories import make_project
from support.hosts import Host
from support.processes import find_free_port, run, run_uv, wait_until

pytestmark = pytest.mark.slow

FILES = {
    "src/shop/__init__.py": "",
    "src/shop/templates/page.html": "Hello {{ name }}",
    "src/shop/wsgi.py": """
        import flask, markupsafe._speedups, sys
        app = flask.Flask("shop")
        @app.route("/")
        def page():
            return {"page": flask.render_template("page.html", name="<you>"), "server": sys.modules["gunicorn"].__file__}
    """,
    "src/shop/events.py": """
        import flask
        from .wsgi import app
        def handle(event, context):
            with app.app_context():
                return {"page": flask.render_template("page.html", **event), "request": context.aws_request_id}
    """,
}
SETTINGS = '[tool.wheeljar]\nmain = "gunicorn"\nargs = ["shop.wsgi:app"]\nprovided = ["gunicorn"]'


@pytest.fixture(scope="module")
def archive(bare_python, tmp_path_factory):
    builder = Host(bare_python, tmp_path_factory.mktemp("shop"))
    options = {"name": "shop", "dependencies": ["flask", "gunicorn"], "scripts": {}, "extra": SETTINGS}
    return builder.build(make_project(builder.directory / "shop", FILES, **options))


def install_on_host(package, host):
    run(host.python, "-m", "venv", "--without-pip", host.directory / "venv")
    host.python = host.directory / "venv" / "bin" / "python"
    run_uv("pip", "install", "--python", host.python, package)


def get_server_path(host, *arguments, env=None):
    port = find_free_port()

    def fetch_page():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", "/")
        with connection.getresponse() as response:
            return json.load(response)

    with host.start(*arguments, "--bind", f"127.0.0.1:{port}", "--workers", "2", env=env) as server:
        try:
            response_body = wait_until(fetch_page)
        finally:
            server.terminate()
            server.communicate()
    assert (response_body["page"], server.returncode) == ("Hello &lt;you&gt;", 0)
    return response_body["server"]


@pytest.mark.parametrize("options", [[], ["--preload"]])
def test_host_gunicorn_serves_archive(host, archive, options):
    install_on_host("gunicorn", host)
    gunicorn = host.python.with_name("gunicorn")
    server = get_server_path(host, gunicorn, "shop.wsgi:app", *options, env={"PYTHONPATH": str(archive)})
    assert server.startswith(str(host.directory / "venv"))


def test_provided_gunicorn_serves_archive(host, archive):
    assert get_server_path(host, archive).startswith(str(host.installation))


@pytest.fixture
def runtime_api():
    """A fake Lambda runtime API. It serves the ``events`` queue, and puts responses in the ``posted`` queue."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body, **headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            if event := server.events.get():
                headers = {
                    "Content-Type": "application/json",
                    "Lambda-Runtime-Aws-Request-Id": event["name"],
                    "Lambda-Runtime-Deadline-Ms": 2**42,
                    "Lambda-Runtime-Invoked-Function-Arn": "arn:test",
                }
                self.reply(200, json.dumps(event).encode(), **headers)

        def do_POST(self):
            server.posted.put((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.reply(202, b"{}")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.posted = queue.Queue(), queue.Queue()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.events.put(None)
        server.shutdown()


@pytest.mark.parametrize("unzipped", [False, True], ids=["on the path", "unzipped, as Lambda does with an upload"])
def test_lambda_runtime_client_calls_handler(host, archive, runtime_api, unzipped):
    install_on_host("awslambdaric", host)
    env = {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{runtime_api.server_port}", "HOME": str(host.directory / "no home")}
    if unzipped:
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(host.work_directory)
    else:
        env["PYTHONPATH"] = str(archive)
    with host.start("-m", "awslambdaric", "shop.events.handle", env=env) as client:
        try:
            for name in ("cold", "warm"):
                runtime_api.events.put({"name": name})
                assert runtime_api.posted.get(timeout=60) == (
                    f"/2018-06-01/runtime/invocation/{name}/response",
                    {"page": f"Hello {name}", "request": name},
                )
        finally:
            client.kill()
