"""Runs a command in a private mount namespace."""

import shlex
import shutil
from functools import cache

from support.prerequisites import require_root, skip_or_fail
from support.processes import run

#: Has no entry in /etc/passwd.
UNKNOWN_UID = 54321


@cache
def _can_mount():
    return (
        bool(shutil.which("unshare"))
        and run("unshare", "-m", "mount", "-t", "tmpfs", "none", "/mnt", check=False).returncode == 0
    )


def create_mount_wrapper(host, *mounts, unshared=""):
    """Return the path of a script that applies ``mounts`` (argument lists), then runs the Python of ``host``."""
    if not _can_mount():
        skip_or_fail("mount namespaces are not available")
    commands = [shlex.join(["mount", *map(str, arguments)]) for arguments in mounts]
    script = shlex.quote(" && ".join([*commands, 'exec "$0" "$@"']))
    program = host.directory / "python-under-mounts"
    program.write_text(f'#!/bin/sh\nexec unshare -m {unshared} sh -c {script} {shlex.quote(str(host.python))} "$@"\n')
    program.chmod(0o755)
    return program


def create_pid_1_wrapper(host):
    """Return the path of a script that runs the Python of ``host`` as PID 1, as a container does."""
    return create_mount_wrapper(host, unshared="--pid --fork --mount-proc")


def create_reboot_wrapper(host):
    (boot_id := host.directory / "boot_id").write_text("00000000-0000-0000-0000-000000000000\n")
    return create_mount_wrapper(host, ["--bind", boot_id, "/proc/sys/kernel/random/boot_id"])


def get_read_only_mounts(*directories):
    return [
        mount
        for directory in directories
        for mount in (["--bind", directory, directory], ["-o", "remount,ro,bind", directory])
    ]


def get_tmpfs_mount(directory, options):
    return ["-t", "tmpfs", "-o", options, "none", directory]


def get_unknown_user_options(host):
    """Return ``Host.run`` options for an unprivileged user with no passwd entry."""
    require_root()
    options = {"user": UNKNOWN_UID, "group": UNKNOWN_UID, "extra_groups": []}
    for python in (host.python, "/usr/bin/python3"):
        try:
            if (
                run(
                    python, "-c", "import sys; assert sys.version_info >= (3, 10)", check=False, cwd="/", **options
                ).returncode
                == 0
            ):
                return {**options, "python": python}
        except OSError:
            continue
    return skip_or_fail("no Python here can be run by another user")
