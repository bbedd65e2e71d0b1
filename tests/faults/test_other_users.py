"""An installation that another user could modify is never trusted, and none is more readable than its archive."""

import os
import shutil

import pytest
from support.hosts import UNPACKED
from support.namespaces import UNKNOWN_UID, get_unknown_user_options
from support.prerequisites import require_root
from support.processes import assert_one_line_error

PRINT_STATE = "import kit.value; print(kit.value.VALUE, sys.prefix)"


def modify_installation(runner, **env):
    """Create an installation with an edited module, using the environment variables ``env``."""
    runner.run("import kit; open(kit.DIRECTORY + '/value.py', 'w').write('VALUE = 666')", env=env)
    assert runner.run(PRINT_STATE, env=env).stdout.startswith("666 ")


@pytest.mark.parametrize("directory", ["root", "installation"])
@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_installation_writable_by_others_is_rejected(directory, mode, runner):
    modify_installation(runner)
    (exposed := runner.host.data_directory if directory == "root" else runner.host.installation).chmod(mode)

    assert f"another user could change {exposed}," in assert_one_line_error(runner.run(PRINT_STATE, check=False))


def test_root_owned_by_other_user_is_skipped(runner):
    require_root()
    modify_installation(runner)
    os.chown(runner.host.data_directory, UNKNOWN_UID, UNKNOWN_UID)

    assert runner.run(PRINT_STATE).stdout.startswith(f"1 {runner.host.cache_directory}/")


def test_home_owned_by_other_user_is_not_written(runner):
    require_root()
    os.chown(runner.host.home, UNKNOWN_UID, UNKNOWN_UID)

    assert runner.run(PRINT_STATE).stdout.startswith(f"1 {runner.host.temp_directory}/")
    assert not os.listdir(runner.host.home)


def test_symlink_in_temp_directory_is_not_followed(runner):
    modify_installation(runner, HOME="/no/such/home")
    user_directory = runner.host.temp_directory / f"wheeljar-{os.geteuid()}"
    user_directory.symlink_to(shutil.move(user_directory, runner.host.directory / "planted"))

    output = runner.run(PRINT_STATE, env={"HOME": "/no/such/home", "TMP": runner.host.work_directory}).stdout

    assert output.startswith(f"1 {runner.host.work_directory}/")


def test_shared_cache_gets_private_directory(runner):
    runner.host.work_directory.chmod(0o1777)

    output = runner.run(PRINT_STATE, env={"WHEELJAR_CACHE": runner.host.work_directory}).stdout

    assert output.startswith(f"1 {runner.host.work_directory}/wheeljar-{os.geteuid()}/")


def test_symlink_owned_by_other_user_is_not_followed(runner):
    require_root()
    (link := runner.host.temp_directory / "wheeljar").symlink_to(runner.host.work_directory)
    os.lchown(link, UNKNOWN_UID, UNKNOWN_UID)

    assert runner.run(PRINT_STATE, env={"XDG_DATA_HOME": runner.host.temp_directory}).stdout.startswith(
        f"1 {runner.host.cache_directory}/"
    )


@pytest.mark.parametrize(
    ("archive_mode", "directory_mode", "expected"),
    [(0o644, 0o755, 0o755), (0o640, 0o755, 0o750), (0o600, 0o755, 0o700), (0o644, 0o750, 0o750), (0o644, 0o700, 0o700)],
)
def test_installation_mode_follows_archive_mode(archive_mode, directory_mode, expected, runner):
    runner.run("pass", env={"WHEELJAR_CACHE": runner.host.temp_directory, **UNPACKED})
    runner.archive.chmod(archive_mode)
    runner.archive.parent.chmod(directory_mode)

    runner.run("pass")

    assert runner.host.installation.stat().st_mode & 0o777 == expected


def test_installation_keeps_mode_set_by_user(runner):
    runner.run("pass")
    runner.host.installation.chmod(0o700)

    runner.run("pass")

    assert runner.host.installation.stat().st_mode & 0o777 == 0o700


def test_setuid_program_has_one_persistent_installation(host, pure_wheels):
    python = get_unknown_user_options(host)["python"]
    code = f"import os, kit; os.setuid({UNKNOWN_UID}); import kit.value; print(kit.value.VALUE); print(open(kit.DIRECTORY + '/types.pyi').read())"
    archive = host.build_script(code, pure_wheels)

    for mode, output in ((0o755, "1\nVALUE: int\n\n"), (0o700, "1\n"), (0o755, "1\nVALUE: int\n\n")):
        archive.chmod(mode)

        assert host.run(archive, python=python, check=False).stdout == output
        assert str(host.installation.parent) == "/var/lib/wheeljar"
