"""An installation is looked up by its archive's path. An existing one is used, or the start fails."""

import os
import shutil

import pytest
from support.factories import NATIVE_TAG, make_wheel, write_files
from support.namespaces import create_mount_wrapper, get_read_only_mounts
from support.processes import assert_one_line_error
from support.stateful_app import copy_archive


def test_copy_gets_second_installation_and_warns_once(app):
    host, build = app.host, app.build("a")
    staging, production = (copy_archive(build, host.directory / name / "app.pyz") for name in ("staging", "prod"))

    runs = [host.run(archive) for archive in (staging, staging, production, production, staging)]

    assert [result.stdout.split()[1] for result in runs] == ["1", "2", "1", "2", "3"]
    assert [result.stderr.count("\n") for result in runs] == [0, 0, 1, 0, 0]
    assert str(staging) in runs[2].stderr and "WHEELJAR_HOME" in runs[2].stderr


@pytest.mark.parametrize("start_method", ["by its path", "after cd", "then as a service", "through a link to the file"])
def test_deploy_through_symlink_keeps_installation(start_method, app):
    host, link = app.host, app.host.directory / "current"
    outputs = []
    for name in "abc":
        release = copy_archive(app.build(name), host.directory / "releases" / name / "app.pyz")
        link.unlink(missing_ok=True)
        link.symlink_to(release if "file" in start_method else release.parent)
        if start_method == "after cd":
            outputs.append(host.run("app.pyz", cwd=link, env={"PWD": link}))
        elif start_method == "then as a service" and outputs:
            outputs.append(host.run("app.pyz", cwd=link))
        else:
            outputs.append(host.run(link if "file" in start_method else link / "app.pyz"))
    outputs.append(host.run(release))

    assert [result.stdout + result.stderr for result in outputs] == ["a 1 1\n", "b 2 2\n", "c 3 3\n", "c 4 4\n"]


def test_wheeljar_home_holds_one_installation_per_application(app):
    host, env = app.host, {"WHEELJAR_HOME": app.host.directory / "a volume"}

    outputs = [host.run(app.build(name), env=env).stdout for name in "ab"]
    host.run(host.build_script("", name="other"), env=env)

    assert outputs == ["a 1 1\n", "b 2 2\n"]
    assert sorted(os.listdir(env["WHEELJAR_HOME"])) == ["ledger", "other"]


@pytest.mark.parametrize("variable", ["XDG_DATA_HOME", "WHEELJAR_CACHE", "WHEELJAR_HOME"])
def test_start_without_variables_finds_installation(variable, app):
    app.run(build=app.build("a"), env={variable: app.host.work_directory})

    assert app.run(env={"TMPDIR": None}).stdout == "a 2 2\n"
    assert app.host.installation.is_relative_to(app.host.work_directory)


def test_variable_does_not_move_existing_installation(app):
    app.run(build=app.build("a"))

    assert app.run(env=dict.fromkeys(["WHEELJAR_CACHE", "XDG_DATA_HOME"], app.host.work_directory)).stdout == "a 2 2\n"


def test_new_build_on_read_only_disk_fails(app):
    app.run(build=app.build("a"))
    python = create_mount_wrapper(app.host, *get_read_only_mounts(app.host.home))

    message = assert_one_line_error(app.run(build=app.build("b"), python=python, check=False))

    assert str(app.host.installation) in message
    assert not os.listdir(app.host.temp_directory)


def test_new_native_dependency_on_noexec_disk_fails(app, tmp_path):
    home = app.host.home
    app.run(build=app.build("a"))
    build = app.build("b", None, [make_wheel(tmp_path, "native", {"native.py": ""}, tag=NATIVE_TAG)])
    python = create_mount_wrapper(app.host, ["--bind", home, home], ["-o", "remount,noexec,bind", home])

    assert "noexec" in assert_one_line_error(app.run(build=build, python=python, check=False))
    assert not os.listdir(app.host.temp_directory)


def test_data_in_temp_directory_warns_at_exit(app):
    app.deploy(app.build("a"))
    env = {"HOME": "/no/such/home"}

    quiet, warning = (app.run(*arguments, env=env).stderr for arguments in (["-c", "os.system('')"], []))

    assert quiet == ""
    assert warning.count("\n") == 1 and str(app.host.temp_directory) in warning and "WHEELJAR_HOME" in warning


def test_suggested_move_restores_data(app):
    host, env = app.host, {"WHEELJAR_HOME": app.host.work_directory}
    app.run(build=app.build("a"))
    first = host.installation

    assert f"move {first} to DIR/ledger," in app.run("-c", "", env=env).stderr
    shutil.rmtree(host.work_directory / "ledger")
    first.rename(host.work_directory / "ledger")

    assert [app.run(env=env_vars).stdout for env_vars in (env, {})] == ["a 2 2\n", "a 3 3\n"]


def test_unmounted_volume_fails_start_without_variables(app):
    volume = app.host.work_directory / "volume"
    app.run(build=app.build("a"), env={"WHEELJAR_HOME": volume})
    unmounted = volume.rename(app.host.work_directory / "away")

    assert "is not there now" in assert_one_line_error(app.run(check=False))
    unmounted.rename(volume)
    assert app.run().stdout == "a 2 2\n"


def test_temporary_wheeljar_home_is_not_registered(app):
    app.run(build=app.build("a"), env={"WHEELJAR_HOME": app.host.temp_directory / "trial"})

    assert app.run().stdout == "a 1 1\n"


def test_wheeljar_home_rejects_unrelated_directory(app):
    write_files(app.host.work_directory, {"ledger/notes.txt": ""})

    result = app.run(build=app.build("a"), env={"WHEELJAR_HOME": app.host.work_directory}, check=False)

    assert "is not an installation" in assert_one_line_error(result)
    assert os.listdir(app.host.work_directory / "ledger") == ["notes.txt"]
