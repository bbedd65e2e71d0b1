"""An archive at a new path continues an installation only if it is the same deployment of the same application."""

import os
import shutil

import pytest
from support.namespaces import UNKNOWN_UID, create_mount_wrapper, get_unknown_user_options
from support.processes import assert_one_line_error, run
from support.stateful_app import copy_archive


def count_rows(result):
    return int(result.stdout.split()[1])


def test_file_names_match_ignoring_dotted_version(app):
    host, build = app.host, app.build("a")
    expected = {
        "shop-1.0.pyz": 1,
        "shop-1.1.pyz": 2,
        "shop-v2.0.1rc1.pyz": 3,
        "shop-2.1.dev3+g1a2b.pyz": 4,
        "shop-1.1-staging.pyz": 1,
        "shop-1.2-staging.pyz": 2,
        "shop-2.pyz": 1,
        "other/shop-1.2.pyz": 1,
    }

    assert {
        name: count_rows(host.run(copy_archive(build, host.work_directory / name))) for name in expected
    } == expected


def test_move_keeps_data_and_copy_does_not(app):
    host, build = app.host, app.build("a")
    host.run(copy_archive(build, host.work_directory / "srv/app.pyz"))
    (host.work_directory / "srv").rename(host.work_directory / "moved")

    moved = host.run(host.work_directory / "moved/app.pyz")
    os.link(host.work_directory / "moved/app.pyz", host.work_directory / "linked.pyz")
    others = [
        host.run(path)
        for path in (copy_archive(build, host.work_directory / "srv/app.pyz"), host.work_directory / "linked.pyz")
    ]

    assert (moved.stdout, moved.stderr) == ("a 2 2\n", "")
    assert list(map(count_rows, others)) == [1, 1]
    assert count_rows(host.run(host.work_directory / "moved/app.pyz")) == 3


def test_starting_backup_leaves_deployed_path_its_data(app):
    app.run(build=app.build("a"))
    backup = app.archive.rename(app.host.work_directory / "backup.pyz")
    app.deploy(app.build("b"))

    app.host.run(backup, "-c", "")

    assert app.run().stdout == "b 2 2\n"


def test_copy_reusing_inode_and_mtime_gets_new_installation(app):
    host, build = app.host, app.build("a")
    counts = []
    for name in ("first.pyz", "second.pyz"):
        counts.append(count_rows(host.run(shutil.copy2(build, host.work_directory / name))))
        (host.work_directory / name).unlink()

    assert counts == [1, 1]


def test_directory_links_to_one_release_stay_separate(app):
    host = app.host
    copy_archive(app.build("a"), host.work_directory / "releases/1/app.pyz")
    for name in ("staging", "production"):
        (host.work_directory / name).mkdir()
        (host.work_directory / name / "current").symlink_to("../releases/1")
    (host.work_directory / "tool").symlink_to("production/current/app.pyz")
    production = host.work_directory / "production/current"

    counts = [count_rows(host.run(host.work_directory / "staging/current/app.pyz")) for _ in range(3)]
    counts.append(count_rows(host.run("app.pyz", cwd=production, env={"PWD": production})))
    counts.append(count_rows(host.run(host.work_directory / "tool")))

    assert counts == [1, 2, 3, 1, 2]


def test_other_application_at_same_path_is_reported_once(app):
    host = app.host
    host.run(host.build(app.write_source("a", name="магазин")))

    archive = host.build(app.write_source("b", name="блог"))
    first, second = host.run(archive), host.run(archive)

    assert (first.stdout, second.stdout, second.stderr) == ("b 2 2\n", "b 3 3\n", "")
    assert first.stderr.count("\n") == 1 and "блог takes over the files of магазин" in first.stderr


def test_application_names_match_in_unicode_without_version(app):
    host, env = app.host, {"WHEELJAR_HOME": app.host.work_directory}
    expected = {"магазин": 1, "блог": 1, "app": 1, "Магазин-1.2": 2, "caf\u00e9": 1, "cafe\u0301": 2, "cafe": 1}

    counts = {name: count_rows(host.run(host.build(app.write_source("a", name=name)), env=env)) for name in expected}

    assert counts == expected


def test_volume_stays_usable_with_group_write_access(app):
    env = {"WHEELJAR_HOME": app.host.work_directory, "HOME": "/no/such/home"}
    app.run(build=app.build("a"), env=env)
    run("chmod", "-R", "g+rwXs", app.host.work_directory)

    result = app.run(build=app.build("b"), env=env)

    assert (result.stdout, result.stderr) == ("b 2 2\n", "")


def test_group_writable_cache_fails_with_working_remedy(app):
    host, env = app.host, {"WHEELJAR_CACHE": app.host.work_directory, "HOME": "/no/such/home"}
    app.run(build=app.build("a"), env=env)
    run("chmod", "-R", "g+rwX", host.work_directory)
    (installation,) = host.work_directory.glob("wj-apps/ledger-*")

    assert f"move {installation} to DIR/ledger" in assert_one_line_error(app.run(env=env, check=False))
    installation.rename(host.work_directory / "ledger")
    assert app.run(env={**env, "WHEELJAR_HOME": host.work_directory}).stdout == "a 2 2\n"


def test_arbitrary_user_ids_share_group_volume(app):
    """OpenShift runs an image as any user id in group 0."""
    host = app.host
    options = {**get_unknown_user_options(host), "group": 0, "env": {"WHEELJAR_HOME": host.work_directory, "HOME": "/"}}
    app.deploy(app.build("a"))
    os.chown(host.work_directory, 1001, 0)
    host.work_directory.chmod(0o775)

    outputs = [app.run(**options).stdout]
    run("chmod", "-R", "g+rwX", host.work_directory)
    outputs.append(app.run(build=app.build("b"), **{**options, "user": UNKNOWN_UID + 1}).stdout)

    assert outputs == ["a 1 1\n", "b 2 2\n"]
    message = assert_one_line_error(app.run(check=False, **{**options, "group": UNKNOWN_UID}))
    assert f"another user could change {host.work_directory}," in message


def test_root_is_warned_of_other_user_with_data(app):
    host = app.host
    options = get_unknown_user_options(host)
    os.chown(host.home, UNKNOWN_UID, UNKNOWN_UID)
    app.run("-c", "os.system('')", build=app.build("a"), **options)
    assert app.run("-c", "", env={"XDG_DATA_HOME": host.work_directory / "first"}).stderr == ""
    app.run(**options)

    result = app.run("-c", "", env={"XDG_DATA_HOME": host.work_directory / "second"})

    assert result.stderr.count("\n") == 1 and f"user #{UNKNOWN_UID} in {host.installation}" in result.stderr


def test_state_directory_and_var_tmp_precede_tmp(runner):
    host, env = runner.host, {"HOME": "/no/such/home", "TMPDIR": "/tmp"}
    python = create_mount_wrapper(host, ["--bind", host.temp_directory, "/var/tmp"])

    assert runner.run("print(sys.prefix)", env=env, python=python).stdout.startswith("/var/tmp/wheeljar-")
    shutil.rmtree(next(host.temp_directory.iterdir()))
    env["STATE_DIRECTORY"] = f"{host.work_directory}:/other"
    assert runner.run("print(sys.prefix)", env=env, python=python).stdout.startswith(f"{host.work_directory}/wheeljar/")


@pytest.mark.parametrize(
    "write", ["open(HERE / 'x', 'w')", "sqlite3.connect(HERE / 'x')", "os.system(f'touch {HERE}/x')"]
)
def test_data_in_temporary_directory_is_reported_despite_kill(write, app):
    app.deploy(app.build("a"))
    env = {"HOME": "/no/such/home"}

    killed = app.run("-c", f"{write}; os.kill(os.getpid(), 15)", env=env, check=False)
    later = app.run("-c", "os.kill(os.getpid(), 15)", env=env, check=False)

    assert killed.stderr.count("temporary directory") == ("system" not in write)
    assert later.stderr.count("temporary directory") == 1 and "app/x" in later.stderr


@pytest.mark.parametrize("is_other_disk", [False, True])
def test_temporary_installation_moves_once_persistent_directory_exists(is_other_disk, app):
    host, env = app.host, {"HOME": "/no/such/home"}
    app.deploy(app.build("a"))
    python = (
        create_mount_wrapper(host, ["--bind", host.work_directory, host.work_directory])
        if is_other_disk
        else host.python
    )
    with app.start_server(env=env) as server:
        assert "moved" not in app.run(env={**env, "STATE_DIRECTORY": host.work_directory}).stderr
        server.kill()

    moved = app.run(env={**env, "STATE_DIRECTORY": host.work_directory}, python=python)

    assert (
        moved.stdout == "a 3 3\n"
        and moved.stderr.count("\n") == 1
        and f"to {host.work_directory}/wheeljar/" in moved.stderr
    )
    assert not list(host.temp_directory.rglob("ledger.db"))
    without_variable = app.run(env=env)
    assert (without_variable.stdout, without_variable.stderr) == ("a 4 4\n", "")
