"""A readiness probe reports why the application is not ready."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import trustme
from support.processes import find_free_port

from wheeljar.run.readiness import parse_probe


@contextmanager
def serve_one_request(context=None):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.handle_request)
        thread.start()
        yield server.server_port
        thread.join()


def test_url_probe_reports_refused_connection():
    assert parse_probe(f"http://127.0.0.1:{find_free_port()}/").get_failure_reason(30).endswith("(Connection refused)")


def test_url_probe_reports_untrusted_certificate():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)

    with serve_one_request(context) as port:
        reason = parse_probe(f"https://127.0.0.1:{port}/").get_failure_reason(30)

    assert "has no trusted certificate (unable to get local issuer certificate;" in reason


def test_url_probe_does_not_blame_certificate_for_plain_http():
    with serve_one_request() as port:
        reason = parse_probe(f"https://127.0.0.1:{port}/").get_failure_reason(2)

    assert "did not answer (" in reason
