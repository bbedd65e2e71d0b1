"""Measures what must not depend on the archive: start time as it grows, and a running server's throughput."""

import http.client
import shutil
import socket
import statistics
import subprocess
import time
import zipfile
from functools import partial
from pathlib import Path

from benchmarks.programs import REPOSITORY, VENV, Program
from benchmarks.timing import Command, Sampler, Sandbox, compute_paired_ratio

_LOAD_SECONDS = 1


def measure_scaling(source: Path, directory: Path, python: Path, sampler: Sampler) -> tuple[float, float]:
    """Return the ratios of first and later start times with and without nine renamed copies of each wheel."""
    small = Program(source, directory / "small", python)
    commands = {"small": small.prepare_command("wheeljar")}
    padded = Path(shutil.copytree(source, directory / "padded" / source.name))
    copies = []
    with zipfile.ZipFile(small.get_archive_path("wheeljar")) as archive:
        for name in [name for name in archive.namelist() if name.startswith("BOOT-INF/lib/")]:
            copies += [_write_renamed_wheel(archive.extract(name, directory), number, directory) for number in range(9)]
    settings = (padded / "pyproject.toml").read_text()
    added = "".join(f'"{copy.name.partition("-")[0]} @ {copy.as_uri()}", ' for copy in copies)
    settings = settings.replace("dependencies = [", f"dependencies = [{added}")
    (padded / "pyproject.toml").write_text(settings + "\n[tool.hatch.metadata]\nallow-direct-references = true\n")
    commands["large"] = Program(padded, directory / "large", python).prepare_command("wheeljar")
    sandboxes = {name: Sandbox(directory / f"machine-{name}", python) for name in commands}
    first, later = (
        sampler.collect_samples(
            {name: partial(start, sandboxes[name], commands[name]) for name in commands}, seconds=3, min_rounds=5
        )
        for start in (Sandbox.time_first_start, Sandbox.time_later_start)
    )
    return compute_paired_ratio(first["large"], first["small"]), compute_paired_ratio(later["large"], later["small"])


def _write_renamed_wheel(wheel: str, number: int, directory: Path) -> Path:
    name, version = Path(wheel).name.split("-")[:2]
    stem = f"copy{number}_{name}-{version}"
    path = directory / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as original, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
        for member in original.namelist():
            if ".dist-info/" not in member and not member.endswith("/"):
                copy.writestr(f"copy{number}_{member}", original.read(member))
        copy.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: copy{number}_{name}\nVersion: {version}\n"
        )
        copy.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        copy.writestr(
            f"{stem}.dist-info/RECORD",
            "".join(f"{member},,\n" for member in [*copy.namelist(), f"{stem}.dist-info/RECORD"]),
        )
    return path


def measure_throughput(directory: Path, python: Path, sampler: Sampler) -> float:
    """Return the throughput of examples/hello from its archive, relative to a virtual environment."""
    program = Program(REPOSITORY / "examples" / "hello", directory, python)
    archive_command = program.prepare_command("wheeljar")
    interpreter = Path(program.prepare_command(VENV)[0])
    venv_command = [interpreter, interpreter.with_name("uvicorn"), "hello:app"]
    sandbox = Sandbox(directory / "machine", python)
    return statistics.median(
        _measure_server(archive_command, sandbox) / _measure_server(venv_command, sandbox)
        for _ in range(sampler.scale_rounds(3))
    )


def _measure_server(command: Command, sandbox: Sandbox) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        options = ["--fd", str(listener.fileno()), "--log-level", "warning"]
        server = subprocess.Popen([*command, *options], env=sandbox.env, pass_fds=[listener.fileno()])
        client = http.client.HTTPConnection(*listener.getsockname(), timeout=30)
    try:
        _measure_request_rate(client, 0.5)
        return _measure_request_rate(client, _LOAD_SECONDS)
    finally:
        client.close()
        server.terminate()
        server.wait()


def _measure_request_rate(client: http.client.HTTPConnection, seconds: float) -> float:
    count = 0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds or not count:
        client.request("GET", "/hello")
        client.getresponse().read()
        count += 1
    return count / elapsed
