"""Selects and fetches the Python that a standalone archive bundles."""

import re
from concurrent.futures import Executor

from wheeljar.boot.archive.targets import format_version, parse_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.connection import IndexConnection
from wheeljar.progress import Progress
from wheeljar.project.model import Project
from wheeljar.standalone.conda_forge import SUBDIRS, CondaForgeClient, CondaPackage
from wheeljar.standalone.packed_python import PackedPython, get_or_pack_python
from wheeljar.targets.interpreters import (
    PythonInterpreter,
    check_python,
    describe_python,
    find_pythons,
    read_pinned_version,
)
from wheeljar.targets.platforms import BuildTarget, Platform
lazy from wheeljar.standalone.local_python import compute_cache_key, describe_local_python

_VERSION_REQUEST = re.compile(r"(?:c?python[-@]?)?(3\.\d+(?:\.\d+)?t?)")
#: More patch releases than any minor version has had.
_MAX_PATCH_RELEASES = 100


def select_python(
    project: Project, cache: BuildCache, pool: Executor, progress: Progress
) -> tuple[PackedPython, BuildTarget]:
    """Return the Python to bundle, and a build target that uses the same release in a form that runs here."""
    platform = _select_platform(project)
    request = next(iter(project.options.python), "") or project.inputs.settings.python or _get_default_version(project)
    if not (_VERSION_REQUEST.fullmatch(request) or "/" in request):  # Such as ">=3.12".
        request = _find_installed_version(project)
    if version := _VERSION_REQUEST.fullmatch(request):
        client = CondaForgeClient(cache, IndexConnection(project.inputs, cache), pool)
        packed, python = _fetch_conda_python(version[1], platform, project, client, cache, progress)
    else:
        packed, python = _pack_local_python(platform, project, cache, progress)
    check_python(python, project)
    return packed, BuildTarget(python, platform)


def _is_supported(platform: Platform) -> bool:
    return (platform.system, platform.machine) in SUBDIRS and platform.libc != "musl"


def _select_platform(project: Project) -> Platform:
    options = project.options
    platform, *others = dict.fromkeys(map(Platform.from_name, options.platform)) or [Platform.detect_host()]
    if others or len(set(options.python)) > 1:
        raise WheeljarError("a standalone file has one Python for one platform. Build one for each, with its own -o.")
    if options.shebang:
        raise WheeljarError(
            "a standalone file starts with its own shell script, so it takes no shebang. Leave that out."
        )
    supported = "Linux with glibc and macOS, on x86_64 and aarch64"
    if not _is_supported(platform):
        raise WheeljarError(
            f"--standalone does not build for {platform}, only for {supported}. "
            "Choose one of those with --platform, or build an ordinary archive."
        )
    if not _is_supported(Platform.detect_host()):
        raise WheeljarError(f"--standalone does not build on {Platform.detect_host()}. Build on {supported}.")
    return platform


def _get_default_version(project: Project) -> str:
    """Return the version that an ordinary build would use or, if none is installed, the oldest allowed."""
    return read_pinned_version(project) or _find_installed_version(project)


def _find_installed_version(project: Project) -> str:
    (python,) = find_pythons(project, Progress())
    return format_version(python.minor_version) + ("t" if python.is_free_threaded else "")


def _list_allowed_releases(version: str, project: Project) -> list[str]:
    releases = [version] if version.count(".") > 1 else [f"{version}.{patch}" for patch in range(_MAX_PATCH_RELEASES)]
    return list(project.requires_python.filter(releases))


def _fetch_conda_python(
    version: str, platform: Platform, project: Project, client: CondaForgeClient, cache: BuildCache, progress: Progress
) -> tuple[PackedPython, PythonInterpreter]:
    def fetch_python(packages: list[CondaPackage], platform: Platform) -> PackedPython:
        progress.step(f"Preparing Python {packages[0].version} for {platform}")
        return get_or_pack_python(
            cache, platform, [package.sha256 for package in packages], lambda: client.unpack_packages(packages)
        )

    number = version.removesuffix("t")
    threading = "t" if version.endswith("t") else ""
    allowed = _list_allowed_releases(number, project)
    check_python(PythonInterpreter((*parse_version(allowed[0] if allowed else number), 99)[:3]), project)
    progress.step(f"Choosing Python {version}")
    spec = f"{number}.*" if len(allowed) == _MAX_PATCH_RELEASES else "|".join(f"{release}.*" for release in allowed)
    host_python = packed = fetch_python(client.resolve_packages(spec, threading, version, platform), platform)
    if not platform.is_buildable:
        host = Platform.detect_host()
        host_packages = client.resolve_packages(f"{packed.version}.*", threading, packed.version, host)
        host_python = fetch_python(host_packages, host)
    return packed, describe_python(str(host_python.unpack_to_cache(cache)))


def _pack_local_python(
    platform: Platform, project: Project, cache: BuildCache, progress: Progress
) -> tuple[PackedPython, PythonInterpreter]:
    (python,) = find_pythons(project, progress)
    if not platform.is_buildable:
        raise WheeljarError(f"{python.executable} does not run on {platform}. Give --python a version such as 3.13.")
    installation = describe_local_python(python)
    progress.step(f"Preparing the Python in {installation.prefix}")
    packed = get_or_pack_python(cache, platform, compute_cache_key(installation), lambda: installation)
    return packed, describe_python(str(packed.unpack_to_cache(cache)))
