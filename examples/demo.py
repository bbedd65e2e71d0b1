"""Runs an archive of examples/hello on loopback, shows its answer and stops it."""

import socket
import subprocess
import sys
import urllib.request


def main(archive: str) -> None:
    # The socket listens before the server starts, so the request needs no polling.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/hello"
        command = [sys.executable, archive, "--fd", str(listener.fileno()), "--log-level", "warning"]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
            print(f"GET {url}\n{response.read().decode()}")
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main(sys.argv[1])
