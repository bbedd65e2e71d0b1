"""Builds wheels from source: directories, source archives and git commits."""

import os
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from packaging import pylock

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import BuildCache, WheelFile, hash_file, hash_values
from wheeljar.files.git import GIT_REPOSITORY_ENV_VARS
from wheeljar.files.report import FileReport
from wheeljar.indexes.uv import UvError
from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.project.model import Project
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.targets.platforms import Platform
from wheeljar.wheels.build_config import BuildConfig
from wheeljar.wheels.incremental import build_incrementally, invalidate_cached_wheel
from wheeljar.wheels.writer import FIXED_TIMESTAMP, normalize_wheel
lazy from wheeljar.cache.source_overlay import prepare_build_directory
lazy from wheeljar.wheels.filters import filter_built_wheel


class WheelBuilder:
    def __init__(self, cache: BuildCache, project: Project, uv_runner: UvRunner) -> None:
        self._cache = cache
        self._project = project
        self._uv = uv_runner
        #: The report on packed files, for each wheel that was built from a directory.
        self.reports: dict[WheelFile, FileReport] = {}

    def build_directory(self, directory: Path, name: str, python: PythonInterpreter) -> WheelFile:
        """Build the local project in ``directory`` without modifying it."""
        pyproject = self._project.pyprojects[directory]
        config = BuildConfig(self._project.inputs, name, directory)

        def build_wheel() -> Path:
            source = prepare_build_directory(pyproject, self._cache)
            return normalize_wheel(self._run_backend(source, name, python, config), self._cache)

        key = hash_values(python.build_key, config.compute_cache_key(is_copy_only=True))
        built = build_incrementally(pyproject, key, build_wheel, self._cache) if config.is_default else build_wheel()
        wheel, report = filter_built_wheel(built, directory, self._project, self._cache)
        if report.has_removed_secrets:  # The cache may be shared, as in CI.
            invalidate_cached_wheel(pyproject, key, self._cache)
        self.reports[wheel] = report
        return wheel

    def _run_backend(self, source: Path, name: str, python: PythonInterpreter, config: BuildConfig) -> Path:
        """Build a source archive, or a directory that its backend may write to."""
        output = self._cache.make_temp_directory()
        env_vars = {
            "SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH") or str(FIXED_TIMESTAMP),
            "PYTHONHASHSEED": "0",
            # Undo the egg_base override: the backend may write to this source.
            "DIST_EXTRA_CONFIG": os.environ.get("DIST_EXTRA_CONFIG", ""),
            **config.env_vars,
        }
        if os.name == "posix" and not {"CFLAGS", "CPPFLAGS"} & {*os.environ, *config.env_vars}:
            # Debug information would contain build paths. We use CPPFLAGS because CFLAGS replaces Python's own options.
            env_vars["CPPFLAGS"] = "-g0"
        try:
            arguments: list[str | Path] = ["build", "--wheel", "--out-dir", output, *python.uv_arguments, source]
            # uv would look for its settings beside the source, which may be a download or a copy.
            arguments += ["--project", self._project.root, *config.arguments]
            if config.constraints:
                file = self._uv.connection.write_temp_file("constraints.txt", "\n".join(config.constraints).encode())
                arguments += ["--build-constraints", file]
            self._uv.run_uv(*arguments, directory=self._project.root, environment=env_vars, may_retry_offline=True)
        except UvError as error:
            raise WheeljarError(f"cannot build a wheel of {name}. Fix what its build reports:\n{error}") from None
        return next(output.glob("*.whl"))

    def build_archive(
        self, archive: Path, sha256: str, subdirectory: str | None, name: str, python: PythonInterpreter
    ) -> WheelFile:
        def prepare_source() -> Path:
            if not subdirectory:
                return archive
            directory = self._cache.make_temp_directory()
            shutil.unpack_archive(archive, directory)  # A tar file gets the "data" filter by default.
            top_level_paths = list(directory.iterdir())
            return (top_level_paths[0] if len(top_level_paths) == 1 else directory) / subdirectory

        return self._build_cached([sha256, subdirectory or ""], prepare_source, name, python, is_snapshot=False)

    def build_commit(self, vcs: pylock.PackageVcs, base: Path, name: str, python: PythonInterpreter) -> WheelFile:
        if vcs.type != "git":
            raise WheeljarError(f"{name} comes from {vcs.type}, and only git is supported. Require a wheel or a path.")

        def prepare_source() -> Path:
            directory = self._cache.make_temp_directory()
            url = vcs.url or str(base / (vcs.path or ""))
            git = partial(_run_git, directory, name, self._create_git_environ(url))
            git("clone", "--no-checkout", "--", strip_credentials(url) if url.startswith("http") else url, ".")
            try:
                git("switch", "--detach", "--", vcs.commit_id)
            except WheeljarError:  # The commit is on no branch, as a pull request's may be.
                git("fetch", "origin", "--", vcs.commit_id)
                git("switch", "--detach", "--", vcs.commit_id)
            git("submodule", "update", "--init", "--recursive")
            return directory / (vcs.subdirectory or "")

        identity = [vcs.commit_id, vcs.subdirectory or ""]
        return self._build_cached(identity, prepare_source, name, python, is_snapshot=True)

    def _create_git_environ(self, url: str) -> dict[str, str]:
        """Return git's environment, with the credentials for ``url``: git would save those of a URL in the clone."""
        environ = {name: value for name, value in os.environ.items() if name not in GIT_REPOSITORY_ENV_VARS}
        if self._uv.connection.is_offline:
            environ["GIT_ALLOW_PROTOCOL"] = "file"
        if url.startswith("http") and (authorization := self._uv.connection.credentials.get_configured_auth(url)):
            count = int(environ.get("GIT_CONFIG_COUNT") or 0)
            origin = urlsplit(strip_credentials(url))._replace(path="/").geturl()
            environ["GIT_CONFIG_COUNT"] = str(count + 1)
            environ[f"GIT_CONFIG_KEY_{count}"] = f"http.{origin}.extraHeader"
            environ[f"GIT_CONFIG_VALUE_{count}"] = f"Authorization: {authorization}"
        return {"GIT_TERMINAL_PROMPT": "0", **environ}

    def _build_cached(
        self,
        identity: list[str],
        prepare_source: Callable[[], Path],
        name: str,
        python: PythonInterpreter,
        *,
        is_snapshot: bool,
    ) -> WheelFile:
        config = BuildConfig(self._project.inputs, name)
        key = hash_values(*identity, python.build_key, str(Platform.detect_host()), config.compute_cache_key())
        if config.is_isolated and (entry := self._cache.get_entry("built", key)):
            for path in entry.glob("*/*.whl"):
                if hash_file(path) == path.parent.name:
                    return WheelFile(path, path.parent.name, is_snapshot)
            self._cache.discard_entry(entry)
        built = normalize_wheel(self._run_backend(prepare_source(), name, python, config), self._cache)
        wheel = self._cache.add_wheel(built, is_snapshot=is_snapshot)
        if not config.is_isolated:
            return wheel
        directory = self._cache.make_temp_directory()
        (directory / wheel.sha256).mkdir()
        shutil.copyfile(wheel.path, directory / wheel.sha256 / wheel.path.name)
        self._cache.put_entry("built", key, directory)
        return wheel


def _run_git(directory: Path, name: str, environ: dict[str, str], *arguments: str) -> None:
    try:
        result = subprocess.run(
            ["git", *arguments],
            cwd=directory,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise WheeljarError(f"{name} comes from a git repository, and git is not on PATH. Install git.") from None
    if result.returncode:
        reason = strip_credentials(os.fsdecode(result.stderr).strip())
        raise WheeljarError(f"cannot check out {name}. Check its URL and your access to it.\n{reason}")
