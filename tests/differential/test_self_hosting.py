"""wheeljar builds examples/hello when it is run from an archive, or installed from its wheel or from git."""

import os
import shutil
import sys

import pytest
from support.processes import REPOSITORY, run, run_uv

pytestmark = pytest.mark.slow


@pytest.fixture
def checkout(host):
    """A copy of the working tree's files that are needed to install wheeljar."""
    directory = host.directory / "checkout"
    shutil.copytree(REPOSITORY / "src", directory / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, directory)
    return directory


def assert_builds_hello(host, *command):
    """Assert that ``command`` builds examples/hello with no programs on PATH, and therefore no uv."""
    archive = host.directory / "hello.pyz"
    env = {**os.environ, "PATH": host.work_directory, "VIRTUAL_ENV": None, "WHEELJAR_CACHE": host.cache_directory}

    run(*command, "build", REPOSITORY / "examples" / "hello", "-o", archive, "--python", host.python, env=env)

    assert host.run(REPOSITORY / "examples" / "demo.py", archive).stdout.endswith("\nHello World!\n")


def install_wheeljar(host, requirement):
    """Install ``requirement`` into a new virtual environment, and return its scripts directory."""
    directory = host.directory / "elsewhere"
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    run_uv("pip", "install", "--python", directory / "bin" / "python", requirement)
    return directory / "bin"


def test_wheeljar_builds_from_archive(host, checkout):
    archive = host.build(checkout, "--python", sys.executable, name="wheeljar.pyz")
    shutil.rmtree(checkout)

    assert_builds_hello(host, sys._base_executable, archive)


def test_wheeljar_builds_after_wheel_install(host, checkout):
    run_uv("build", "--out-dir", host.work_directory, checkout)  # Builds the wheel from the sdist.
    shutil.rmtree(checkout)
    (wheel,) = host.work_directory.glob("*.whl")

    assert_builds_hello(host, install_wheeljar(host, wheel) / "wheeljar")


def test_wheeljar_builds_as_module_after_git_install(host, checkout):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], [*identity, "commit", "--message", "Everything"]):
        run("git", *step, cwd=checkout, env=host.env)
    scripts_directory = install_wheeljar(host, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)

    assert_builds_hello(host, scripts_directory / "python", "-m", "wheeljar")
