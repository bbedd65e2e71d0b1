"""Downloads or builds the wheel for each selected artifact, concurrently and once per build."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path

from packaging import pylock

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import WheelFile
from wheeljar.indexes.downloads import Downloader, LockedFile, get_file_name
from wheeljar.progress import Progress
from wheeljar.resolve.resolution import Resolution
from wheeljar.resolve.selection import SelectedArtifact, create_no_wheel_error
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.targets.platforms import BuildTarget
from wheeljar.wheels.backend import WheelBuilder


def is_prebuilt(artifact: SelectedArtifact) -> bool:
    return isinstance(artifact.source, LockedFile) and get_file_name(artifact.source).endswith(".whl")


def check_compatible(wheel: WheelFile, package: pylock.Package, target: BuildTarget, *, is_built_here: bool) -> None:
    """Raise unless ``wheel`` runs on ``target``. A local build's ``linux_*`` tag also matches another C library."""
    if not wheel.tags & target.supported_tags or (
        is_built_here and not wheel.is_pure and not target.platform.is_buildable
    ):
        raise create_no_wheel_error(package, target, () if is_built_here else wheel.tags)


class WheelProvider:
    def __init__(self, downloader: Downloader, builder: WheelBuilder, pool: Executor, progress: Progress) -> None:
        self._downloader = downloader
        self._builder = builder
        self._pool = pool
        self._progress = progress
        self._futures: dict[object, Future[WheelFile]] = {}

    def submit_once(self, key: object, function: Callable[..., WheelFile], *arguments: object) -> Future[WheelFile]:
        if key not in self._futures:
            self._futures[key] = self._pool.submit(function, *arguments)
            self._progress.track_future("fetched", self._futures[key])
        return self._futures[key]

    def submit_artifact(
        self, artifact: SelectedArtifact, resolution: Resolution, target: BuildTarget
    ) -> Future[WheelFile]:
        key = repr(artifact.source), target.python
        return self.submit_once(key, self._obtain_wheel, artifact, resolution, target)

    def build_directory(self, directory: Path, name: str, python: PythonInterpreter) -> WheelFile:
        if not directory.is_dir():
            raise WheeljarError(f"{name} is required from {directory}, which is missing. Restore it, or lock again.")
        with self._progress.track_task(f"Building {name}"):
            return self._builder.build_directory(directory, name, python)

    def _obtain_wheel(self, artifact: SelectedArtifact, resolution: Resolution, target: BuildTarget) -> WheelFile:
        name, source, python, base = artifact.package.name, artifact.source, target.python, resolution.base_directory
        if isinstance(source, pylock.PackageDirectory):
            return self.build_directory((base / source.path / (source.subdirectory or "")).resolve(), name, python)
        if isinstance(source, pylock.PackageVcs):
            with self._progress.track_task(f"Building {name}"):
                return self._builder.build_commit(source, base, name, python)
        with self._progress.track_task(f"Fetching {name}") as task:
            path, sha256 = self._downloader.fetch_file(source, base, task)
        resolution.pins.verify_file_hash(artifact.package, path)
        if path.suffix == ".whl":
            return WheelFile(path, sha256, is_snapshot=isinstance(source, pylock.PackageArchive) and bool(source.path))
        try:
            with self._progress.track_task(f"Building {name}"):
                return self._builder.build_archive(path, sha256, getattr(source, "subdirectory", None), name, python)
        except WheeljarError as error:
            if target.can_build:
                raise
            raise WheeljarError(
                f"{create_no_wheel_error(artifact.package, target)}\nThe attempt to build it failed: {error}"
            ) from None
