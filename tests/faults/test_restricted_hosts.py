"""Hosts with no home directory, no free space, noexec mounts, or unusual settings."""

import os
import shutil

import pytest
from support.factories import make_wheel
from support.hosts import ONE_CORE, UNPACKED
from support.namespaces import (
    UNKNOWN_UID,
    create_mount_wrapper,
    get_read_only_mounts,
    get_tmpfs_mount,
    get_unknown_user_options,
)
from support.processes import assert_one_line_error
from support.sample_wheels import make_startup_wheel

USE_PACKAGES = "import kit.value; print(open(kit.DIRECTORY + '/data/words.txt').read(5), flush=True); subprocess.run(['kit'], check=True)"
EXPECTED_OUTPUT = "alpha\nkit says\n"
PRINT_PREFIX = "print(sys.prefix)"


def create_read_only_wrapper(host):
    return create_mount_wrapper(host, *get_read_only_mounts("/tmp", "/var/tmp", host.directory, "/dev/shm"))


@pytest.mark.parametrize("home", ["/no/such/home", os.devnull])
def test_missing_home_falls_back_to_temp_directory(home, runner):
    first, second = (runner.run(f"{USE_PACKAGES}; {PRINT_PREFIX}", env={"HOME": home}).stdout for _ in range(2))

    assert first == second
    assert first.startswith(f"{EXPECTED_OUTPUT}{runner.host.temp_directory}/wheeljar-{os.geteuid()}/")
    assert not os.path.exists("/no/such")


def test_read_only_home_falls_back_to_temp_directory(runner):
    output = runner.run(
        f"{USE_PACKAGES}; {PRINT_PREFIX}",
        python=create_mount_wrapper(runner.host, *get_read_only_mounts(runner.host.home)),
    ).stdout

    assert output.startswith(f"{EXPECTED_OUTPUT}{runner.host.temp_directory}/")


def test_incomplete_read_only_installation_serves_modules(runner):
    runner.run("pass", **ONE_CORE)
    python = create_mount_wrapper(runner.host, *get_read_only_mounts(runner.host.home))

    assert runner.run("import kit.value; print(kit.value.VALUE)", python=python).stdout == "1\n"
    assert str(runner.host.installation) in assert_one_line_error(runner.run(USE_PACKAGES, python=python, check=False))
    assert not os.listdir(runner.host.temp_directory)


def test_read_only_installation_is_reused(runner):
    prefix = runner.run(PRINT_PREFIX, env=UNPACKED).stdout

    assert (
        runner.run(f"{USE_PACKAGES}; {PRINT_PREFIX}", python=create_read_only_wrapper(runner.host)).stdout
        == EXPECTED_OUTPUT + prefix
    )


def test_symlinked_home_is_resolved(runner):
    (runner.host.directory / "link").symlink_to(runner.host.home)
    code = f"{USE_PACKAGES}; print(os.path.realpath(kit.__file__) == kit.__file__)"

    assert runner.run(code, env={"HOME": runner.host.directory / "link"}).stdout == f"{EXPECTED_OUTPUT}True\n"


def test_user_without_passwd_entry_runs_archive(runner):
    runner.host.temp_directory.chmod(0o1777)

    output = runner.run(
        f"{USE_PACKAGES}; {PRINT_PREFIX}", env={"HOME": None}, **get_unknown_user_options(runner.host)
    ).stdout

    assert output.startswith(f"{EXPECTED_OUTPUT}{runner.host.temp_directory}/wheeljar-{UNKNOWN_UID}/")


def test_native_code_avoids_noexec_directory(native_runner):
    host = native_runner.host
    mounts = [
        *get_read_only_mounts("/tmp", "/var/tmp"),
        get_tmpfs_mount(host.home, "noexec,mode=700"),
        get_tmpfs_mount(host.temp_directory, "noexec"),
        get_tmpfs_mount("/dev/shm", "exec"),
    ]

    output = native_runner.run(
        f"import fast.core; print(fast.core.answer()); {PRINT_PREFIX}", python=create_mount_wrapper(host, *mounts)
    ).stdout

    assert output.startswith("42\n/dev/shm/")


def test_native_code_with_noexec_cache_fails_with_one_line(native_runner):
    python = create_mount_wrapper(native_runner.host, get_tmpfs_mount(native_runner.host.temp_directory, "noexec"))

    result = native_runner.run(
        "import fast.core", python=python, env={"WHEELJAR_CACHE": native_runner.host.temp_directory}, check=False
    )

    assert "executable" in assert_one_line_error(result)


def test_full_home_falls_back_to_temp_directory(runner):
    output = runner.run(
        f"{USE_PACKAGES}; {PRINT_PREFIX}",
        python=create_mount_wrapper(runner.host, get_tmpfs_mount(runner.host.home, "size=8k,mode=700")),
    ).stdout

    assert output.startswith(f"{EXPECTED_OUTPUT}{runner.host.temp_directory}/")


@pytest.mark.parametrize(
    "statement",
    [
        "print(os.statvfs(kit.DIRECTORY + '/value.py'))",
        "import fast.core",
        "pool.submit(open, kit.DIRECTORY + '/value.py', 'a').result()",
    ],
)
def test_full_disk_error_cannot_be_caught(statement, native_runner):
    code = f"""
        import kit
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        print(flush=True); input()
        try:
            {statement}
        except Exception:
            print('swallowed')
    """

    host = native_runner.host
    host.python = create_mount_wrapper(host, get_tmpfs_mount(host.home, "size=2m,mode=700"))
    with native_runner.start(code, **ONE_CORE) as process:
        process.stdout.readline()
        with open(f"/proc/{process.pid}/root{host.home}/filler", "wb", 0) as filler:
            filler.write(bytes(2 << 20))
        output, stderr = process.communicate("\n")

    assert (process.returncode, output, stderr.count("\n")) == (1, "", 1)
    assert "No space left on device" in stderr


@pytest.mark.parametrize("start_options", [ONE_CORE, {}], ids=["one core", "with an unpacker"])
def test_small_disk_allows_pure_python_and_barrier_calls(start_options, host, tmp_path):
    wheel = make_wheel(
        tmp_path, "large", {"large/__init__.py": "", "large/data": bytes(4 << 20), "large/small": "small"}
    )
    code = """
        import importlib.resources, os, sqlite3, subprocess, sys, large
        print(len((importlib.resources.files(large) / "data").read_bytes()), open(large.__path__[0] + "/small").read())
        print(subprocess.run(["true"]).returncode, sqlite3.connect(":memory:").total_changes, flush=True)
        sqlite3.connect(large.__path__[0] + "/data")
    """
    python = create_mount_wrapper(host, get_tmpfs_mount(host.temp_directory, "size=1m,mode=700"))

    result = host.run(
        host.build_script(code, [wheel]),
        python=python,
        env={"WHEELJAR_HOME": host.temp_directory},
        check=False,
        **start_options,
    )

    assert result.stdout == f"{4 << 20} small\n0 0\n"
    assert "No space left on device" in assert_one_line_error(result)


@pytest.mark.parametrize("umask", [0o000, 0o077, 0o177, 0o777])
def test_archive_runs_under_any_umask(umask, runner):
    options = get_unknown_user_options(runner.host) if os.geteuid() == 0 else {}
    if options:
        os.chown(runner.host.home, UNKNOWN_UID, UNKNOWN_UID)

    for code in (USE_PACKAGES, f"{USE_PACKAGES}; os.chdir(kit.DIRECTORY)", USE_PACKAGES):
        assert runner.run(code, umask=umask, **options).stdout == EXPECTED_OUTPUT

    assert runner.host.is_unpacked()
    assert not [path for path in runner.host.home.rglob("*") if path.lstat().st_mode & 0o022 and not path.is_symlink()]


@pytest.mark.parametrize("name", ["with spaces", "Zoë's 日本", 'back\\slash $HOME `id` "q"', "x" * 150])
@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_archive_runs_under_special_character_paths(name, locale, runner):
    (home := runner.host.directory / name).mkdir()
    runner.archive = shutil.move(runner.archive, home / f"{name[:20]}.pyz")
    code = f"{USE_PACKAGES}; print(os.listdir(kit.DIRECTORY + '/data/deep/er'), open(kit.DIRECTORY + '/data/deep/er/naïve name.json').read())"

    assert (
        runner.run(code, env={"HOME": home, "LC_ALL": locale}).stdout
        == f"{EXPECTED_OUTPUT}['naïve name.json'] {{}}\n\n"
    )


def test_ascii_file_system_encoding_matches_venv(runner):
    code = "import kit; directory = kit.DIRECTORY + '/data/deep/er/'; print([(ascii(name), os.stat(directory + name).st_size) for name in os.listdir(directory)])"
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert (
        runner.assert_matches_venv(f"{code}; os.chdir(directory)", env=env)
        == "[(\"'na\\\\udcc3\\\\udcafve name.json'\", 3)]\n"
    )


def test_read_only_host_serves_resources_and_metadata(runner):
    code = """
        import importlib.metadata, importlib.resources, inspect, pkgutil, traceback
        import kit.plugins.first, kit.faulty
        data = importlib.resources.files('kit') / 'data'
        print((data / 'words.txt').read_text(), sorted(item.name for item in data.iterdir()), (data / 'absent').is_file())
        print(pkgutil.get_data('kit', 'data/words.txt'), [module.name for module in pkgutil.iter_modules(kit.plugins.__path__)])
        print(importlib.metadata.version('kit'), [point.name for point in importlib.metadata.entry_points(group='kit.plugins')])
        print([item.name for item in sorted(data.iterdir())], data / 'words.txt' in set(data.iterdir()), data != str(data))
        print(pathlib.Path(kit.DIRECTORY, 'data') == data <= data / 'words.txt', repr(data) == repr(pathlib.Path(data)))
        print(pathlib.Path(kit.__file__).resolve().name, subprocess.run(['true']).returncode)
        try:
            kit.faulty.fail()
        except ValueError as error:
            print(traceback.extract_tb(error.__traceback__)[-1].line)
    """
    expected = runner.reference_venv.run(runner.script, runner.write_snippet(code)).stdout

    assert runner.run(code, python=create_read_only_wrapper(runner.host)).stdout == expected


@pytest.mark.parametrize(
    "statement",
    [
        "subprocess.run([sys.executable, '-V'])",
        "subprocess.run(['kit'])",
        "import sqlite3; sqlite3.connect(kit.DIRECTORY + '/new.db')",
        "open(kit.DIRECTORY + '/new.txt', 'w')",
    ],
)
def test_read_only_host_fails_with_one_line_for_real_file(statement, runner):
    message = assert_one_line_error(
        runner.run(f"import kit; {statement}", python=create_read_only_wrapper(runner.host), check=False)
    )

    assert "WHEELJAR_CACHE" in message
    assert "extract" in message


def test_read_only_host_serves_namespace_resources_and_pth_files(host, pure_wheels, tmp_path):
    code = """
        import importlib.resources, inspect, sys, added_by_pth
        print(sys.hooked, len(inspect.stack()) > 0)
        print([item.stem for item in importlib.resources.files('kit.data').iterdir() if item.suffix == '.txt'])
    """
    archive = host.build_script(code, [*pure_wheels, make_startup_wheel(tmp_path)])

    assert host.run(archive, python=create_read_only_wrapper(host)).stdout == "True True\n['words']\n"


def test_archive_runs_in_deleted_working_directory(runner):
    for start, start_options in runner.host.iterate_starts():
        result = runner.run(f"os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); {USE_PACKAGES}", **start_options)
        assert result.stdout == EXPECTED_OUTPUT, start
        # Unlike in a virtual environment, a script that is started by name goes through /bin/sh, which complains.
        assert ["getcwd" in line for line in result.stderr.splitlines()] == [True], start


def test_descriptor_exhaustion_matches_venv(runner):
    assert runner.assert_matches_venv("""
        import kit, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        held = []
        for path in [os.devnull] * 32 + [kit.DIRECTORY + '/value.py']:
            try:
                held.append(open(path))
            except OSError as error:
                last = error.errno
        held.clear()
        print(last, open(kit.DIRECTORY + '/value.py').read())
    """)


def test_script_keeps_docstring_under_path_invalid_in_shebang(host, tmp_path):
    script = '#!python\n"""Usage."""\nfrom __future__ import annotations\nprint(__doc__)\n'
    archive = host.build_script(
        "import os; os.system('tool')", [make_wheel(tmp_path, "tool", {".data/scripts/tool": script})]
    )
    (home := host.directory / "José's home").mkdir()

    assert host.run(archive, env={"HOME": home}).stdout == "Usage.\n"
