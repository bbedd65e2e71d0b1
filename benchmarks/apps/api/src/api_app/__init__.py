"""A Django REST API that is set up for PostgreSQL. It answers one request on loopback, which needs no database."""

import http.client
import json
import os
import threading
from wsgiref.simple_server import make_server

from django.core.wsgi import get_wsgi_application


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "api_app.settings"
    with make_server("127.0.0.1", 0, get_wsgi_application()) as server:
        threading.Thread(target=server.handle_request).start()
        client = http.client.HTTPConnection(*server.server_address)
        order = json.dumps({"email": "buyer@example.com", "quantity": 3, "price": "4.50"})
        client.request("POST", "/quotes", order, {"Content-Type": "application/json"})
        print(json.load(client.getresponse()))
        client.close()
