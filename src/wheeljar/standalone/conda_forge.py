"""Chooses conda-forge's build of a Python, and fetches it with its hashes checked."""

import json
import os
import shutil
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from urllib.parse import quote, urlencode
lazy import asyncio

from packaging import pylock

from wheeljar.boot.archive.targets import format_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.indexes.config import ServerUnreachableError
from wheeljar.indexes.connection import IndexConnection
from wheeljar.indexes.downloads import Downloader
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.standalone.python_installation import PythonComponent, PythonInstallation
from wheeljar.targets.platforms import Platform

SUBDIRS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("darwin", "x86_64"): "osx-64",
    ("darwin", "aarch64"): "osx-arm64",
}
_CHANNEL_VARIABLE = "WHEELJAR_CONDA_FORGE"
#: After this time the channel is queried again, so that security fixes arrive.
_SOLUTION_TTL_SECONDS = 24 * 3600
#: Do not choose a Python that needs a newer glibc than this, even when building on a newer system.
_MAX_GLIBC_VERSION = (2, 28)


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str
    build: str
    license: str
    #: Relative to the channel. The channel's URL is not stored, since it may hold a password.
    path: str
    sha256: str

    @property
    def component(self) -> PythonComponent:
        qualifiers = urlencode({"build": self.build, "channel": "conda-forge", "subdir": self.path.partition("/")[0]})
        purl = f"pkg:conda/{self.name}@{quote(self.version)}?{qualifiers}"
        return PythonComponent(self.name, self.version, self.license, purl, self.sha256)


def _import_rattler() -> ModuleType:
    try:
        import rattler
        import rattler.exceptions
        import rattler.package_streaming
    except ImportError:
        raise WheeljarError(
            "--standalone fetches its Python with py-rattler, which is not installed. "
            "Install wheeljar with the extra: wheeljar[standalone]."
        ) from None
    return rattler


def _get_channel() -> str:
    return os.environ.get(_CHANNEL_VARIABLE) or "conda-forge"


class CondaForgeClient:
    def __init__(self, cache: BuildCache, connection: IndexConnection, pool: Executor) -> None:
        self._cache = cache
        self._connection_config = connection
        self._pool = pool

    def resolve_packages(self, releases: str, threading: str, version: str, platform: Platform) -> list[CondaPackage]:
        """Resolve Python and its dependencies. Python comes first in the result.

        ``releases`` is in conda's syntax, ``threading`` is "t" or empty, and ``version`` is for messages.
        """
        specs = [f"python {releases} *_cp*t" if threading else f"python {releases}"]
        if platform.system == "linux":
            specs.append("libstdcxx")  # Many wheels expect the host to have this library, but minimal hosts do not.
            host_specs = {
                "__glibc": format_version(min(platform.version, _MAX_GLIBC_VERSION)),
                "__linux": "4.18",
                "__unix": "0",
            }
        else:
            host_specs = {"__osx": format_version(platform.version), "__unix": "0"}
        subdir = SUBDIRS[platform.system, platform.machine]
        key = hash_values(_get_channel(), subdir, *specs, repr(host_specs))
        solved_at, records = json.loads(self._cache.get_bytes("python-choices", key) or "[0, []]")
        cached = [CondaPackage(**fields) for fields in records]
        if cached and (self._connection_config.is_offline or 0 <= time.time() - solved_at < _SOLUTION_TTL_SECONDS):
            return cached
        try:
            packages = self._run_solver(specs, subdir, host_specs, f"Python {version} for {platform}")
        except ServerUnreachableError:
            if not cached:
                raise
            return cached
        self._cache.put_bytes("python-choices", key, json.dumps([time.time(), list(map(asdict, packages))]).encode())
        return packages

    def _run_solver(
        self, specs: list[str], subdir: str, host_specs: dict[str, str], subject: str
    ) -> list[CondaPackage]:
        if self._connection_config.is_offline:
            raise WheeljarError(
                f"{subject} is not in the cache, and uv is set to work offline. "
                "Build once with the network, without UV_OFFLINE."
            )
        rattler = _import_rattler()
        virtual = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(value), rattler.BuildString("0"))
            for name, value in host_specs.items()
        ]
        gateway = rattler.Gateway(self._cache.make_temp_directory())
        coroutine = rattler.solve([_get_channel()], specs, gateway, [subdir, "noarch"], virtual_packages=virtual)
        try:
            with ThreadPoolExecutor(1) as thread:  # The caller may have an event loop of its own running.
                records = thread.submit(asyncio.run, coroutine).result()
        except rattler.exceptions.SolverError as error:
            raise WheeljarError(
                f"conda-forge has no {subject} ({strip_credentials(' '.join(str(error).split())).rstrip('.')}). "
                "Choose another --python or --platform."
            ) from None
        except (rattler.exceptions.GatewayError, rattler.exceptions.InvalidChannelError) as error:
            raise ServerUnreachableError(
                f"cannot query conda-forge for {subject}: {strip_credentials(' '.join(str(error).split()))}. "
                f"Check the network and the proxy, or name a mirror in {_CHANNEL_VARIABLE}."
            ) from None
        packages = [
            CondaPackage(
                record.name.normalized,
                str(record.version),
                str(record.build),
                record.license or "",
                f"{record.subdir}/{record.file_name}",
                (record.sha256 or b"").hex(),
            )
            for record in records
        ]
        if unhashed := [package.name for package in packages if not package.sha256]:
            raise WheeljarError(f"the channel gives no SHA-256 for {unhashed[0]}. Check {_CHANNEL_VARIABLE}.")
        return sorted(packages, key=lambda package: (package.name != "python", package.name))

    def unpack_packages(self, packages: list[CondaPackage]) -> PythonInstallation:
        """Extract the packages into one directory. A real conda install would write that directory's path into them."""
        prefix = self._cache.make_temp_directory()
        installation = PythonInstallation(prefix, "", packages[0].component)
        for package, directory in zip(packages, self._pool.map(self._fetch_and_extract, packages), strict=True):
            entries = json.loads((directory / "info" / "paths.json").read_bytes())["paths"]
            installation.components_by_path |= {entry["_path"]: package.component for entry in entries}
            placeholders = {entry["prefix_placeholder"] for entry in entries if "prefix_placeholder" in entry}
            installation.old_prefixes |= placeholders
            installation.licenses[package.component] = {
                file.relative_to(license_root).as_posix(): file
                for license_root in directory.glob("*/licenses")
                for file in license_root.rglob("*")
                if file.is_file()
            }
            for name in ("bin", "include", "lib"):
                if (directory / name).is_dir():
                    shutil.copytree(
                        directory / name, prefix / name, symlinks=True, dirs_exist_ok=True, copy_function=os.replace
                    )
        installation.name = next(
            path.parent.name for path in prefix.glob("lib/python*/os.py") if not path.parent.is_symlink()
        )
        return installation

    def _fetch_and_extract(self, package: CondaPackage) -> Path:
        rattler, directory = _import_rattler(), self._cache.make_temp_directory()
        url = f"{rattler.Channel(_get_channel()).base_url.rstrip('/')}/{package.path}"
        locked = pylock.PackageArchive(url=url, hashes={"sha256": package.sha256})
        file, _ = Downloader(self._cache, self._connection_config).fetch_file(locked, directory)
        streaming = rattler.package_streaming
        (streaming.extract if file.suffix == ".conda" else streaming.extract_tar_bz2)(file, directory)
        return directory
