"""A corrupt archive gives the correct result, or fails with the location of the corruption."""

import io
import random
import struct
import zipfile

import pytest
from support.processes import assert_one_line_error

OPTIONAL_IMPORT = """
    try:
        import kit.value, kit.plugins.first, space.two
        print(kit.value.VALUE, open(kit.DIRECTORY + '/data/words.txt').read())
    except Exception:
        print('swallowed')
"""
EXPECTED_OUTPUT = "1 alpha\nbeta\n\n"


def get_entry_extent(archive, entry):
    """Return the offset and the stored size of ``entry`` in the open zip file ``archive``."""
    info = zipfile.ZipFile(archive).getinfo(entry)
    archive.seek(info.header_offset + 26)
    return info.header_offset + 30 + sum(struct.unpack("<HH", archive.read(4))), info.compress_size


def flip_bits(data, position, bits=0xFF):
    return data[:position] + bytes([data[position] ^ bits]) + data[position + 1 :]


def test_corrupt_data_file_error_names_archive_and_entry(runner):
    wheel = "BOOT-INF/lib/kit-1.0-py3-none-any.whl"
    with runner.archive.open("rb") as file, zipfile.ZipFile(file) as outer:
        position = (
            get_entry_extent(file, wheel)[0]
            + get_entry_extent(io.BytesIO(outer.read(wheel)), "kit/data/words.txt")[0]
            + 3
        )
    runner.archive.write_bytes(flip_bits(runner.archive.read_bytes(), position))

    result = runner.run(OPTIONAL_IMPORT, check=False)

    assert f"{runner.archive} is damaged at {wheel}!/kit/data/words.txt" in assert_one_line_error(result)
    assert result.stdout == ""
    assert not (runner.host.site_packages / "kit/data/words.txt").exists()


def test_bare_except_does_not_hide_corruption(runner):
    with runner.archive.open("rb") as file:
        (pack,) = (name for name in zipfile.ZipFile(file).namelist() if "bytecode/kit-" in name)
        start, size = get_entry_extent(file, pack)
    data = runner.archive.read_bytes()
    runner.archive.write_bytes(data[:start] + bytes(size) + data[start + size :])

    result = runner.run("try:\n import kit\nexcept:\n pass", check=False)

    assert f"is damaged at {pack}!/kit/__init__.py" in assert_one_line_error(result)


@pytest.mark.parametrize("count", [pytest.param(40, id="some"), pytest.param(600, id="many", marks=pytest.mark.long)])
def test_random_bit_flips_never_give_wrong_result(count, runner):
    """Only entries that a start reads are corrupted, which excludes sources and executables."""
    data = runner.archive.read_bytes()
    with runner.archive.open("rb") as file:
        names = [name for name in zipfile.ZipFile(file).namelist() if not name.endswith((".py", ".pyc", ".exe"))]
        extents = [get_entry_extent(file, name) for name in names]
    rng = random.Random(count)
    failure_count = 0
    for _ in range(count):
        runner.host.uninstall()
        start, size = rng.choice(extents)
        runner.archive.write_bytes(flip_bits(data, start + rng.randrange(size), 1 << rng.randrange(8)))

        result = runner.run(OPTIONAL_IMPORT, check=False)

        if result.returncode:
            assert f"{runner.archive} is damaged at " in assert_one_line_error(result)
            failure_count += 1
        assert result.stdout == ("" if result.returncode else EXPECTED_OUTPUT)
    assert failure_count


def test_corrupt_launcher_bytecode_is_detected(runner):
    with runner.archive.open("rb") as file:
        start, size = get_entry_extent(file, "_wheeljar/__init__.pyc")
    runner.archive.write_bytes(flip_bits(runner.archive.read_bytes(), start + size // 2))

    assert f"{runner.archive} is damaged at _wheeljar/__init__.pyc" in assert_one_line_error(
        runner.run("pass", check=False)
    )


@pytest.mark.parametrize("retained_fraction", [0.01, 0.3, 0.999])
def test_truncated_archive_is_reported(retained_fraction, runner):
    """No launcher can run, so Python reads the file as a script, and prints the first invalid line."""
    data = runner.archive.read_bytes()
    runner.archive.write_bytes(data[: int(len(data) * retained_fraction)])

    result = runner.run("print('ran')", check=False)

    assert (result.returncode, result.stdout) == (1, "")
    assert str(runner.archive) in result.stderr
    assert "cut short" in result.stderr or "can't find '__main__'" in result.stderr


@pytest.mark.parametrize(
    "program",
    [
        "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(1) as pool:\n pool.map(importlib.import_module, ['kit'])",
        "import threading\nthreading.Thread(target=threading.Event().wait).start()\nimport kit",
    ],
    ids=["worker", "waiting thread"],
)
def test_corruption_does_not_hang_workers_or_threads(program, runner):
    with runner.archive.open("rb") as file:
        (pack,) = (name for name in zipfile.ZipFile(file).namelist() if "bytecode/kit-" in name)
        start, _ = get_entry_extent(file, pack)
    runner.archive.write_bytes(flip_bits(runner.archive.read_bytes(), start + 5))

    result = runner.run(program, check=False, timeout=60)

    assert result.returncode == 1
    assert result.stderr.startswith(f"wheeljar: {runner.archive} is damaged")
