"""Library wheels, and loopback servers for them: a real index, a scripted server and a proxy."""

import hashlib
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlsplit

from support.factories import make_wheel
from support.processes import find_free_port, wait_until

USER, PASSWORD = "reader", "s3cr3t p@ss"
#: Prints each library that is packed, with its version.
REPORT = """
from importlib.metadata import distributions
def main():
    print(*sorted(__import__(d.name.replace("-", "_")).NAME for d in distributions() if d.name.startswith("wj-")))
if __name__ == "__main__":
    main()
"""


def make_library(directory, name, version="1.0", **options):
    """Write the wheel ``wj-NAME``, which ``REPORT`` prints as ``NAME-VERSION``, to ``directory``."""
    return make_wheel(
        directory, f"wj-{name}", {f"wj_{name}.py": f"NAME = '{name}-{version}'"}, version=version, **options
    )


def compute_sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


class PrivateIndex:
    """A pypiserver that requires a password for every page and file."""

    def __init__(self, directory):
        from passlib.apache import HtpasswdFile

        self.packages = directory / "packages"
        self.packages.mkdir(parents=True)
        passwords = HtpasswdFile(str(directory / "passwords"), new=True, default_scheme="apr_md5_crypt")
        passwords.set_password(USER, PASSWORD)
        passwords.save()
        port = find_free_port()
        self.host = f"127.0.0.1:{port}"
        self.url = f"http://{self.host}/simple/"
        self.url_with_password = f"http://{USER}:{quote(PASSWORD, safe='')}@{self.host}/simple/"
        options = ["-i", "127.0.0.1", "-p", str(port), "-a", "list,download", "-P", directory / "passwords"]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pypiserver", "run", "--disable-fallback", *options, self.packages],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)

    def stop(self):
        self._process.kill()
        self._process.wait()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        self.server.handler(self)

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_http(handler, certificate=None):
    """Serve ``handler`` on loopback. The server's ``requests`` records each path and Authorization header."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.handler, server.requests = handler, []
        scheme = "https" if certificate else "http"
        server.url = f"{scheme}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def create_index_handler(*wheels, hashes=True):
    """Return a ``serve_http`` handler for ``wheels``: the simple API under /simple/, the files under /files/."""

    def handle_request(request):
        *_, kind, name = urlsplit(request.path).path.rstrip("/").split("/")
        files = [wheel for wheel in wheels if wheel.name == name or wheel.name.startswith(f"{name.replace('-', '_')}-")]
        if not files:
            request.reply(404)
        elif kind == "files":
            request.reply(200, files[0].read_bytes())
        else:
            links = (
                f'<a href="/files/{file.name}{f"#sha256={compute_sha256(file)}" if hashes else ""}">{file.name}</a>'
                for file in files
            )
            request.reply(200, "".join(links).encode(), Content_Type="text/html")

    return handle_request


def create_tunnel_handler(server):
    """Return a ``serve_http`` handler that tunnels every CONNECT request to ``server``."""

    def handle_request(request):
        with socket.create_connection(server.server_address) as upstream:
            request.send_response(200)
            request.end_headers()
            peers = {request.connection: upstream, upstream: request.connection}
            while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)

    return handle_request
