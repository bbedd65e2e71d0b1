"""Runs ``wheeljar build`` in a fork of a process that has already imported the builder."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

#: Python or the dynamic loader reads the variables with these prefixes at startup, so a fork cannot change them.
_STARTUP_PREFIXES = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "COVERAGE_")
#: The running server, if any.
servers = []


def _get_startup_env(env):
    return {name: value for name, value in env.items() if name.startswith(_STARTUP_PREFIXES)}


def is_enabled(env):
    return sys.platform == "linux" and env.get("TEST_PRELOAD") != "0" and "COVERAGE_RUN" not in env


@dataclass(frozen=True)
class BuildServer:
    address: str
    startup_env: dict

    def can_run(self, env):
        return is_enabled(env) and _get_startup_env(env) == self.startup_env

    def run_command(self, argv, env, cwd, timeout):
        request = json.dumps({"argv": argv, "env": env, "cwd": os.path.abspath(cwd or os.curdir)})
        with (
            open(os.devnull) as stdin,
            tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as stdout,
            tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as stderr,
            socket.socket(socket.AF_UNIX) as connection,
            connection.makefile("rb") as reader,
        ):
            connection.settimeout(timeout)
            connection.connect(self.address)
            socket.send_fds(connection, [b"\0"], [stream.fileno() for stream in (stdin, stdout, stderr)])
            connection.sendall(f"{request}\n".encode())
            pid = int(reader.readline())
            try:
                status = int(reader.readline())
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                raise
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(argv, status, stdout.read(), stderr.read())


@contextmanager
def serve_builds():
    with tempfile.TemporaryDirectory(prefix="build-server-") as directory:
        address = os.path.join(directory, "socket")
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-P", Path(__file__).with_name("build_server.py"), str(listener.fileno())]
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pass_fds=[listener.fileno()]
            )
        with process:
            servers.append(BuildServer(address, _get_startup_env(os.environ)))
            try:
                yield
            finally:
                servers.pop()
