"""Builds archives from a directory of small wheels, and runs them."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.factories import make_project
from support.hosts import Host
from support.indexes import REPORT, make_library
from support.processes import assert_error, build_archive, run, run_uv, run_wheeljar


@dataclass
class BuildHarness:
    host: Host
    directory: Path
    #: Contains wj-a 1.0 and 2.0, wj-b (which requires wj-a), wj-c and wj-dev.
    wheels: Path
    env: dict

    @property
    def archive(self):
        return self.host.directory / "app.pyz"

    def make_project(self, dependencies=(), extra="", directory="app", backend="flit_core", **options):
        files = {"src/demo/__init__.py": REPORT, **options.pop("files", {})}
        return make_project(
            self.directory / directory, files, dependencies=dependencies, extra=extra, backend=backend, **options
        )

    def _merge_options(self, env=None, **options):
        return {"env": {**self.env, **(env or {})}, "cwd": self.directory, **options}

    def run_wheeljar(self, *arguments, **options):
        return run_wheeljar(*arguments, **self._merge_options(**options))

    def run_uv(self, *arguments, cwd, env=None):
        return run_uv(*arguments, cwd=cwd, env={**self.env, **(env or {})})

    def build(self, source, *arguments, **options):
        return build_archive(
            source, self.archive, "--python", self.host.python, *arguments, **self._merge_options(**options)
        )

    def build_and_run(self, source, *arguments, **options):
        """Build ``source``, run the archive, and return its stripped stdout."""
        self.build(source, *arguments, **options)
        return self.host.run(self.archive).stdout.strip()

    def assert_build_fails(self, source, *arguments, **options):
        """Assert that building ``source`` fails and preserves the previous output. Return the error message."""
        self.archive.write_bytes(b"earlier")
        message = assert_error(self.build(source, *arguments, check=False, **options))
        assert self.archive.read_bytes() == b"earlier"
        return message

    def read_wheels(self, archive=None):
        """Map the file name of each wheel in ``archive`` to its bytes."""
        with zipfile.ZipFile(archive or self.archive) as outer:
            return {Path(name).name: outer.read(name) for name in outer.namelist() if name.endswith(".whl")}


def get_isolated_env(directory):
    """Return environment overrides that put the home and caches in ``directory`` and unset inherited settings."""
    prefixes = ("UV_", "PIP_", "POETRY_", "PDM_", "PIPENV_", "SSL_", "XDG_")
    inherited_names = [name for name in os.environ if name.startswith(prefixes) or "_proxy" in name.lower()]
    return {
        **dict.fromkeys([*inherited_names, "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "VIRTUAL_ENV"]),
        "HOME": directory / "home",
        "XDG_CONFIG_DIRS": directory / "system",
        "WHEELJAR_CACHE": directory / "caches" / "wheeljar",
        "UV_CACHE_DIR": directory / "caches" / "uv",
        "UV_HTTP_RETRIES": "0",
    }


def run_git(directory, *arguments):
    return run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments, cwd=directory).stdout


def commit_all(directory):
    run_git(directory, "init")
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", "Change")
    return run_git(directory, "rev-parse", "HEAD").strip()


def read_zip_recursively(file):
    """Return the concatenated contents of the entries of ``file`` and of its nested wheels."""
    with zipfile.ZipFile(file) as archive:
        return b"".join(
            read_zip_recursively(archive.open(name)) if name.endswith(".whl") else archive.read(name)
            for name in archive.namelist()
        )


@pytest.fixture
def harness(host, tmp_path):
    wheels = tmp_path / "wheels"
    for name, version in (("a", "1.0"), ("a", "2.0"), ("c", "1.0"), ("dev", "1.0")):
        make_library(wheels, name, version)
    make_library(wheels, "b", requires=["wj-a"])
    return BuildHarness(host, tmp_path, wheels, {"UV_FIND_LINKS": wheels})
