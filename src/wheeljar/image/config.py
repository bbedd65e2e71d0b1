"""An image's settings for starting the application: its command, variables, user, ports and labels."""

import json
from typing import Any

from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.archive.manifest import APP_DIRECTORY, PYTHON_ARGUMENTS, VERSION, expand_app_placeholder, split_words
from wheeljar.boot.archive.targets import parse_version
from wheeljar.boot.startup.settings import find_missing_options
from wheeljar.boot.system.errors import CorruptArchiveError, WheeljarError
from wheeljar.image.rootfs import RootFilesystem
from wheeljar.progress import Progress
from wheeljar.project.image_settings import IMAGE_SETTINGS_ENTRY, ImageSettings

#: The user "nobody". Nearly every base image has it, so looking up its name works.
_NOBODY_USER = "65534:65534"


def read_image_settings(archive: Archive) -> ImageSettings:
    try:
        return ImageSettings.from_table(
            json.loads(archive.read(IMAGE_SETTINGS_ENTRY)) if IMAGE_SETTINGS_ENTRY in archive else {}
        )
    except ValueError, AttributeError:
        raise CorruptArchiveError(archive.location, IMAGE_SETTINGS_ENTRY, "not a JSON object") from None


def create_container_config(
    base: dict[str, Any],
    rootfs: RootFilesystem,
    archive: Archive,
    settings: ImageSettings,
    python: tuple[str, str],
    root: str,
    progress: Progress,
) -> dict[str, Any]:
    """Build the image's configuration.

    ``python`` is the interpreter's path and version, and ``root`` is where the archive is extracted. The archive's
    variables and interpreter options are included, so that the launcher need not restart Python to apply them.
    """
    manifest, (program, version) = archive.manifest, python
    app_directory = f"{root}/{manifest.get(APP_DIRECTORY) or f'lib/python{version}/site-packages'}"
    python_arguments = split_words(manifest.get(PYTHON_ARGUMENTS))
    options = find_missing_options(python_arguments, [], parse_version(version.removesuffix("t")))
    base_env = dict(line.partition("=")[::2] for line in base.get("Env") or ())
    archive_env, overrides = (
        {name: expand_app_placeholder(value, app_directory) for name, value in env.items()}
        for env in (manifest.start_environment, settings.env)
    )
    for name in sorted((archive_env.keys() & base_env.keys()) - overrides.keys()):
        if archive_env[name] != base_env[name]:
            progress.warn(
                f"the base sets {name}, which overrides the archive's env. To replace it, give --env {name}=VALUE."
            )
    environ = base_env | {name: value for name, value in archive_env.items() if name not in base_env} | overrides
    labels = {
        "org.opencontainers.image.title": manifest.title,
        "org.opencontainers.image.version": manifest.get(VERSION),
    }
    user = _resolve_user(settings.user, rootfs) if settings.user else _get_default_user(base.get("User") or "", rootfs)
    updates: dict[str, Any] = {
        "Entrypoint": [program, *options, root],
        "Env": [f"{name}={value}" for name, value in environ.items()],
        "ExposedPorts": (base.get("ExposedPorts") or {}) | {port: {} for port in settings.ports},
        "Labels": {**(base.get("Labels") or {}), **labels, **settings.labels},
        "User": user,
        "WorkingDir": expand_app_placeholder(settings.workdir, app_directory),
    }
    # The base's Cmd would become the application's arguments.
    inherited = {key: value for key, value in base.items() if key != "Cmd"}
    return inherited | {key: value for key, value in updates.items() if value}


def _convert_to_numeric_user(user: str, rootfs: RootFilesystem) -> str | None:
    """Convert the name in ``user`` to a uid, since Kubernetes can check only numeric ids for ``runAsNonRoot``.

    We add no group, because that would drop the user's supplementary groups.
    """
    name, colon, group = user.partition(":")
    uid = int(name) if name.isdecimal() else 0 if name == "root" else rootfs.look_up_id(name, "/etc/passwd")
    return None if uid is None else f"{uid}{colon}{group}"


def _get_default_user(base_user: str, rootfs: RootFilesystem) -> str:
    """Return ``base_user`` with a numeric id, or "nobody" if it is root or unknown."""
    user = _convert_to_numeric_user(base_user, rootfs)
    return user if user and user.partition(":")[0] != "0" else _NOBODY_USER


def _resolve_user(requested: str, rootfs: RootFilesystem) -> str:
    user, group = _convert_to_numeric_user(requested, rootfs), requested.partition(":")[2]
    if user is None or not (not group or group.isdecimal() or rootfs.look_up_id(group, "/etc/group") is not None):
        raise WheeljarError(f"the base has no user or group {requested}. Name one that it has, or give numeric ids.")
    return user
