"""An API client with a large generated SDK. It sends one request to a server of its own, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from openai import OpenAI


class Echo(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": request["messages"][-1]["content"].upper()}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "1", "model": request["model"], "choices": [choice]}).encode())


def main() -> None:
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.handle_request).start()
        with OpenAI(base_url=f"http://127.0.0.1:{server.server_port}", api_key="key") as client:
            reply = client.chat.completions.create(model="echo", messages=[{"role": "user", "content": "hello"}])
        print(reply.choices[0].message.content)
