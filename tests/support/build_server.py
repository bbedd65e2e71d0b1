"""A fork server for ``wheeljar build``. Importing the builder takes most of the time of a test's small build.

Each request runs the command line in a new fork, with the request's arguments, environment, directory and streams.
The server exits when its standard input closes. ``build_client.py`` is the client.
"""

import gc
import json
import os
import pkgutil
import select
import socket
import sys
from contextlib import suppress
from importlib import import_module

from wheeljar.cli import main

PACKAGES = ("cli", "compile", "files", "indexes", "pack", "project", "resolve", "wheels")
MODULES = ("wheeljar.builder", "pathspec", "requests", "truststore", "urllib.request")


def import_builder():
    for name in MODULES:
        import_module(name)
    for package in (import_module(f"wheeljar.{name}") for name in PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("_worker"):
                import_module(module.name)
    gc.freeze()


def accept_connection(listener):
    """Fork for each connection to ``listener``. Return the connection in the child; the parent never returns."""
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    sys.exit()


def fork_command(connection):
    """Fork and return in the command's process. The parent sends the pid, then the exit status, to ``connection``."""
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 3)
    with connection, connection.makefile("rb") as reader:
        request = json.loads(reader.readline())
        if pid := os.fork():
            connection.sendall(b"%d\n" % pid)
            connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["argv"]


if __name__ == "__main__":
    import_builder()
    fork_command(accept_connection(socket.socket(fileno=int(sys.argv[1]))))
    main()
