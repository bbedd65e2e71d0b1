"""Large inputs are streamed, and inputs over a limit are rejected before they cost time or memory."""

import hashlib
import os
import random
import resource
import sys
import zipfile

import pytest
from support.factories import make_script, make_wheel
from support.processes import WHEELJAR, assert_one_line_error, run, run_wheeljar

from wheeljar import WheeljarError
from wheeljar.pack.writer import ArchivePrefix, write_archive

MEGABYTE = 1000**2


def add_members(wheel, names_and_chunks, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(wheel, "a", compression, compresslevel=1) as archive:
        for name, chunks in names_and_chunks:
            with archive.open(name, "w", force_zip64=True) as member:
                member.writelines(chunks)
    return wheel


def write_pylock(directory, wheels):
    """Write a pylock.toml for ``wheels`` to ``directory``, so that uv does not unpack them to resolve."""
    text = 'lock-version = "1.0"\ncreated-by = "test"\n'
    for wheel in wheels:
        with wheel.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        text += f'[[packages]]\nname = "{wheel.name.partition("-")[0]}"\nversion = "1.0"\n'
        text += f'wheels = [{{path = "{wheel}", hashes = {{sha256 = "{sha256}"}}}}]\n'
    (directory / "pylock.toml").write_text(text)


def measure_peak_memory(command, env):
    """Return the stdout of ``command``, and the peak RSS in bytes of it or any child."""
    # A child inherits its parent's peak RSS, so the parent must be a small process.
    wrapper_code = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(resource.getrusage(-1).ru_maxrss)"
    *output, kilobytes = run(sys.executable, "-c", wrapper_code, *command, env=env).stdout.splitlines(keepends=True)
    return "".join(output), int(kilobytes) * 1024


@pytest.mark.long
def test_large_archive_builds_and_runs_in_bounded_memory(host):
    wheels = []
    for number in range(500):
        files = {f"w{number}/__init__.py": f"NUMBER = {number}"}
        files |= {f"w{number}/p{index // 20}/m{index}.py": f"VALUE = {index}" for index in range(100)}
        files |= {f"w{number}/data{index // 50}/{index}.txt": str(index) for index in range(300)}
        wheels.append(make_wheel(host.directory / "wheels", f"w{number}", files))
    block = random.Random(0).randbytes(MEGABYTE)
    for number, megabytes in enumerate([2300, 700]):
        add_members(wheels[number], [(f"w{number}/large.bin", [block] * megabytes)])
    source = make_script(host.directory / "app" / "main.py", "").parent
    program = "import os, w0, w499.p4.m99 as m; print(m.VALUE, os.stat(w0.__path__[0] + '/large.bin').st_size)"
    (source / "main.py").write_text(program)
    write_pylock(source, wheels)
    archive = host.directory / "app.pyz"
    env = {**os.environ, "WHEELJAR_CACHE": str(host.directory / "cache")}

    _, build_peak = measure_peak_memory([WHEELJAR, "build", source, "-o", archive, "--python", host.python], env)
    output, run_peak = measure_peak_memory([host.python, archive], host.env)

    print(f"peak memory: {build_peak // MEGABYTE} MB to build, {run_peak // MEGABYTE} MB to run")
    assert archive.stat().st_size > 3000 * MEGABYTE
    assert output == f"99 {2300 * MEGABYTE}\n"
    assert build_peak < 500 * MEGABYTE
    assert run_peak < 200 * MEGABYTE


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (500 * MEGABYTE,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    resource.setrlimit(resource.RLIMIT_FSIZE, (200 * MEGABYTE,) * 2)


@pytest.mark.parametrize(
    ("members", "expected_error"),
    [
        pytest.param([("bomb/zeros", [bytes(MEGABYTE)] * 1200)], "expands to", id="expansion", marks=pytest.mark.slow),
        pytest.param([("bomb/" * 101 + "deep", [])], "directories deep", id="nesting"),
        pytest.param(((f"b/{n}", []) for n in range(250_001)), "members", id="members", marks=pytest.mark.slow),
    ],
)
def test_oversized_wheel_is_rejected_within_resource_limits(members, expected_error, tmp_path):
    compression = zipfile.ZIP_DEFLATED if expected_error == "expands to" else zipfile.ZIP_STORED
    wheel = add_members(make_wheel(tmp_path, "bomb", {}), members, compression)
    source = make_script(tmp_path / "app" / "main.py", "").parent
    write_pylock(source, [wheel])

    result = run_wheeljar(
        "build", source, check=False, preexec_fn=set_resource_limits, env={"WHEELJAR_CACHE": tmp_path / "cache"}
    )

    assert expected_error in assert_one_line_error(result)
    assert not (source / "dist").exists()


def test_archive_over_4_gibibytes_is_rejected_before_writing(tmp_path):
    with (tmp_path / "hole.whl").open("wb") as sparse_file:
        sparse_file.truncate(1 << 32)

    with pytest.raises(WheeljarError, match="larger than 4 GiB"):
        write_archive(
            tmp_path / "out" / "app.pyz", {"hole.whl": tmp_path / "hole.whl"}, None, ArchivePrefix.from_shebang(None)
        )
    assert not (tmp_path / "out").exists()
