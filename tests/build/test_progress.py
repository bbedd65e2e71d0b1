"""What a build shows while it waits. The server holds a download until the expected text has been shown."""

import json
import os
import pty
import re
import subprocess
import threading
from contextlib import contextmanager, suppress

from support.factories import make_script, make_wheel, write_files
from support.indexes import compute_sha256, serve_http
from support.processes import WHEELJAR

import wheeljar


@contextmanager
def start_stalled_build(harness, *options, **streams):
    """Yield the build's process, and an event that lets the second half of the wheel "large" arrive."""
    wheel = make_wheel(harness.directory, "large", {"large.bin": os.urandom(2_000_000)})
    data, release_event = wheel.read_bytes(), threading.Event()

    def handle_request(request):
        request.reply(200, data[:1_000_000], Content_Length=len(data))
        release_event.wait(timeout=120)
        request.wfile.write(data[1_000_000:])

    with serve_http(handle_request) as server:
        file = f'{{url = "{server.url}/{wheel.name}", hashes = {{sha256 = "{compute_sha256(wheel)}"}}}}'
        lock = f'lock-version = "1.0"\ncreated-by = "test"\n[[packages]]\nname = "large"\nwheels = [{file}]'
        app = write_files(harness.directory / "app", {"main.py": "", "pylock.toml": lock})
        command = [WHEELJAR, "build", app, "-o", "app.pyz", "--python", harness.host.python, *options]
        environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100"}
        with subprocess.Popen(command, cwd=harness.directory, env=environment, **streams) as process:
            try:
                yield process, release_event
            finally:
                release_event.set()


def strip_escapes(output):
    return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", output.decode(errors="replace"))


def test_terminal_shows_pending_download(harness):
    reader, writer = pty.openpty()
    pending = re.compile(r"Fetching large [^\n]* 1\.0 MB of 2\.0 MB\s+Wheels: 0/1 fetched")
    output = b""

    with start_stalled_build(harness, stdout=writer, stderr=writer) as (_, release_event):
        os.close(writer)
        with suppress(OSError):  # Linux reports the end of a terminal's output as EIO.
            while data := os.read(reader, 4096):
                output += data
                if pending.search(strip_escapes(output)):
                    release_event.set()
    os.close(reader)

    assert pending.search(strip_escapes(output))
    assert strip_escapes(output).splitlines()[-1].startswith("Built app.pyz: ")


def test_log_reports_slow_step(harness):
    with start_stalled_build(
        harness, "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as stalled_build:
        process, release_event = stalled_build
        line = next(line for line in process.stderr if line.startswith("Fetching large"))
        release_event.set()
        remaining_log, result = process.stderr.read(), json.load(process.stdout)

    assert re.fullmatch(r"Fetching large \(1\.0 MB of 2\.0 MB, \d+ s\) \.\.\.\n", line)
    assert re.search(r"^Fetching large took \d+ s$", remaining_log, re.MULTILINE)
    assert result["wheels"][1] == "large-1.0-py3-none-any.whl"


def test_progress_subclass_receives_every_step(harness):
    class Recorder(wheeljar.Progress):
        def __init__(self):
            self.steps = []

        def step(self, text):
            self.steps.append(text)

    script = make_script(harness.directory / "app.py", "", [harness.wheels / "wj_a-1.0-py3-none-any.whl"])

    wheeljar.build(script, harness.archive, python=[str(harness.host.python)], progress=(recorder := Recorder()))

    assert {"Resolving", "Fetching wj-a", "Writing app.pyz"} <= set(recorder.steps)
