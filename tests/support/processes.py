"""Runs commands with a predictable environment."""

import os
import re
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from support import build_client

REPOSITORY = Path(__file__).parents[2]
WHEELJAR = Path(sysconfig.get_path("scripts"), "wheeljar")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_TIMEOUT_SECONDS = 500
#: Whether a step is slow enough to be logged depends on the machine's load.
_SLOW_STEP_LINE = re.compile(r"(?m)^(Still working: .*|.* s\) \.\.\.|.* took \d+ s)\n")


def _format_env(env):
    return {name: str(value) for name, value in env.items() if value is not None}


def _check_status(result, check):
    assert not (check and result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def run(*command, env=None, check=True, timeout=_TIMEOUT_SECONDS, **options):
    """Run ``command`` and capture its output as text. With ``check``, a failure shows both streams."""
    result = subprocess.run(
        list(map(str, command)),
        env=env and _format_env(env),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        check=False,
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}),
        **options,
    )
    return _check_status(result, check)


def run_wheeljar(*arguments, env=None, cwd=None, check=True, timeout=_TIMEOUT_SECONDS, **options):
    """Run the installed ``wheeljar``, with the tests' Python first on PATH. ``env`` adds variables.

    A build runs in a fork of the build server, unless ``options`` or ``env`` need a new interpreter, or TEST_PRELOAD=0.
    """
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = _format_env({**os.environ, "PATH": path, **(env or {})})
    command = list(map(str, [WHEELJAR, *arguments]))
    for server in build_client.servers:
        if command[1:2] == ["build"] and not options and server.can_run(env):
            result = _check_status(server.run_command(command, env, cwd, timeout), check)
            break
    else:
        result = run(*command, env=env, cwd=cwd, check=check, timeout=timeout, **options)
    result.stderr = _SLOW_STEP_LINE.sub("", result.stderr)
    return result


def build_archive(source, output, *arguments, **options):
    """Run ``wheeljar build`` on ``source`` and write ``output``. ``options`` go to ``run_wheeljar``."""
    return run_wheeljar("build", source, "-o", output, *arguments, **options)


def run_uv(*arguments, env=None, **options):
    return run(sys.executable, "-m", "uv", *arguments, env={**os.environ, **(env or {})}, **options)


def assert_error(result):
    """Assert that ``result`` failed with exactly one wheeljar error message, and return its stderr."""
    assert result.returncode != 0, result.stdout
    assert result.stderr.startswith("wheeljar: "), result.stderr
    assert result.stderr.count("wheeljar: ") == 1, result.stderr
    return result.stderr


def assert_one_line_error(result):
    message = assert_error(result)
    assert message.count("\n") == 1, message
    return message


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout=60):
    """Poll ``condition`` for up to ``timeout`` seconds, and return its first true value. An OSError counts as false."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except OSError:
            pass
        time.sleep(0.05)
    raise AssertionError(f"{condition} did not come true")
