"""Truncated native code, a lost marker file and writes lost to a power failure are repaired. User edits persist."""

import os
import shutil

import pytest
from support.factories import make_script
from support.hosts import ONE_CORE, UNPACKED
from support.namespaces import create_reboot_wrapper
from support.processes import build_archive, run
from support.stateful_app import StatefulApp

USE_PACKAGES = """
    import fast.core, kit.value, added_by_pth
    print(fast.core.answer(), fast.core.first_line(kit.DIRECTORY + '/data/words.txt'), kit.value.VALUE)
    print(open(kit.DIRECTORY + '/types.pyi').read(), sum(entry.stat().st_size for entry in os.scandir(kit.DIRECTORY + '/include')), flush=True)
    subprocess.run(['kit', 'hi'], check=True)
"""
EXPECTED_OUTPUT = "42 alpha\n 1\nVALUE: int\n 14\nkit says hi\n"
CORRUPTIONS = {
    "deleted": os.remove,
    "emptied": lambda path: path.is_symlink() or os.truncate(path, 0),
    "halved": lambda path: path.is_symlink() or os.truncate(path, path.stat().st_size // 2),
}


def write_preserving_times(path, content):
    """Write ``content`` to ``path`` and keep its timestamps, which simulates writes lost to a power failure."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("fraction", [0.01, 0.5, 1])
@pytest.mark.parametrize(
    "first", [USE_PACKAGES, "import kit; open(kit.DIRECTORY + '/types.pyi')"], ids=["unpacked", "unfinished"]
)
def test_installation_recovers_from_deleted_oldest_files(first, fraction, native_runner):
    native_runner.run(first, **ONE_CORE)
    files = sorted(native_runner.host.list_written_files(), key=lambda path: path.lstat().st_mtime_ns)
    for path in files[: max(2, int(len(files) * fraction))]:
        path.unlink()

    assert native_runner.run(USE_PACKAGES).stdout == EXPECTED_OUTPUT


def test_repair_after_lost_marker_preserves_edits(runner):
    runner.run(
        "import kit; open(kit.DIRECTORY + '/data/words.txt', 'w').write('al'); open(kit.DIRECTORY + '/value.py', 'w')"
    )
    for path in (runner.host.prefix / ".wheeljar/unpacked", runner.host.site_packages / "kit/types.pyi"):
        path.unlink()
    check_code = "import kit; os.system(''); print([open(kit.DIRECTORY + name).read() for name in ('/data/words.txt', '/value.py', '/types.pyi')])"

    assert runner.run(check_code).stdout == "['al', '', 'VALUE: int\\n']\n"


@pytest.mark.parametrize("first", [{"env": UNPACKED}, ONE_CORE], ids=["unpacked", "unfinished"])
def test_installation_recovers_from_deletion_during_run(first, native_runner):
    with native_runner.start(
        "    import kit, fast\n    print('ready', flush=True); input()" + USE_PACKAGES, **first
    ) as process:
        process.stdout.readline()
        shutil.rmtree(native_runner.host.data_directory)

        assert process.communicate("\n") == (EXPECTED_OUTPUT, "")


@pytest.mark.parametrize("corruption", ["emptied", "halved"])
@pytest.mark.parametrize("file", ["fast/core.*.so", "bottom/libbottom.so.1"])
def test_truncated_native_code_is_restored(file, corruption, native_runner):
    native_runner.run(USE_PACKAGES)
    CORRUPTIONS[corruption](next(native_runner.host.site_packages.glob(file)))

    assert native_runner.run(USE_PACKAGES).stdout == EXPECTED_OUTPUT


@pytest.mark.parametrize(
    "change", ["shutil.rmtree(kit.DIRECTORY)", "os.rename(kit.DIRECTORY, kit.DIRECTORY + '.disabled')"]
)
def test_deleted_package_stays_deleted(change, runner):
    runner.run(f"import kit, single; os.remove(single.__file__); {change}")

    check_code = "import importlib.util; print([importlib.util.find_spec(name) for name in ('kit', 'single')])"

    assert runner.run(check_code).stdout == "[None, None]\n"
    assert not (runner.host.site_packages / "kit").exists()


def test_module_emptied_with_preserved_mtime_counts_as_edit(runner):
    runner.run("pass", env=UNPACKED)
    write_preserving_times(runner.host.site_packages / "kit/value.py", b"")

    assert runner.run("import kit.value; print(hasattr(kit.value, 'VALUE'))").stdout == "False\n"


def test_start_after_reboot_repairs_lost_writes(native_runner):
    host = native_runner.host
    native_runner.run("import kit; open(kit.DIRECTORY + '/tests/sample.txt', 'w').write('A SAMPLE\\n')")
    write_preserving_times(host.site_packages / "kit/data/words.txt", bytes(11))
    write_preserving_times(host.site_packages / "kit/types.pyi", b"VAL")
    write_preserving_times(library := host.site_packages / "middle/libmiddle.so", bytes(library.stat().st_size))
    write_preserving_times(host.prefix / "bin/kit", b"")
    python = create_reboot_wrapper(host)

    result = native_runner.run(USE_PACKAGES, python=python)

    assert (result.stdout, result.stderr) == (EXPECTED_OUTPUT, "")
    assert (host.site_packages / "kit/tests/sample.txt").read_text() == "A SAMPLE\n"
    assert "checking" not in native_runner.run("pass", python=python, env={"WHEELJAR_DEBUG": "1"}).stderr


@pytest.mark.parametrize("content", [b"ALPHA\nBETA\n", b"short", b"alpha\nbeta\ngamma\n", b"alpha\n\0\0\0\0\n"])
def test_edit_with_preserved_mtime_survives_reboot(content, runner):
    runner.run("pass", env=UNPACKED)
    write_preserving_times(words := runner.host.site_packages / "kit/data/words.txt", content)

    assert runner.run("pass", python=create_reboot_wrapper(runner.host)).stderr == ""
    assert [path.read_bytes() for path in words.parent.glob("words.txt*")] == [content]


def test_upgrade_after_power_loss_replaces_corrupt_files(host):
    app = StatefulApp(host, "directory")
    app.run(build=app.build("a", {"empty.html": "a", "zeros.html": "a" * 9, "edited.html": "aaaa"}))
    for name, content in (("empty.html", b""), ("zeros.html", bytes(9)), ("edited.html", b"my")):
        write_preserving_times(app.code_directory / name, content)

    app.run(
        build=app.build("b", dict.fromkeys(["empty.html", "zeros.html", "edited.html"], "b")),
        python=create_reboot_wrapper(host),
    )

    assert {path.stem: path.read_text() for path in app.code_directory.glob("*.html")} == {
        "empty": "b",
        "zeros": "b",
        "edited": "my",
    }


def test_half_written_file_is_completed_after_recursive_chmod(runner):
    """Kubernetes makes every file of a volume readable and writable for the group, at each mount."""
    env = {"WHEELJAR_HOME": runner.host.work_directory}
    runner.run("import kit; open(kit.DIRECTORY + '/data/words.txt')", env=env, **ONE_CORE)
    os.truncate(next(runner.host.work_directory.rglob("words.txt")), 3)
    run("chmod", "-R", "ug+rw", runner.host.work_directory)

    assert (
        runner.run("import kit; print(open(kit.DIRECTORY + '/data/words.txt').read())", env=env).stdout
        == "alpha\nbeta\n\n"
    )


def test_normal_start_checks_only_imported_files(runner):
    runner.run("pass", env=UNPACKED)
    os.remove(runner.host.site_packages / "single.py")

    runner.run("import kit.value")

    assert not (runner.host.site_packages / "single.py").exists()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_build_cache_does_not_change_archive(corruption, pure_wheels, tmp_path):
    script = make_script(tmp_path / "app.py", "", pure_wheels)
    env = {"WHEELJAR_CACHE": tmp_path / "cache"}
    build_archive(script, tmp_path / "first.pyz", env=env)
    for path in filter(os.path.isfile, list((tmp_path / "cache").rglob("*"))):
        CORRUPTIONS[corruption](path)

    build_archive(script, tmp_path / "second.pyz", env=env)

    assert (tmp_path / "second.pyz").read_bytes() == (tmp_path / "first.pyz").read_bytes()
