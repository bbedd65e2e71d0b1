import shutil
from pathlib import Path

import pytest
from support import sample_wheels
from support.factories import make_project, make_wheel
from support.hosts import Host

APPLICATION = """
import sys

def main():
    if sys.argv[2:3] == ["exec"]:
        exec(sys.argv[3], {})
    else:
        print("demo", *sys.argv[1:])
"""
SETTINGS = """
[tool.wheeljar]
args = ["first word"]
[tool.wheeljar.layers]
stable = ["kit", "Space_*"]
"""


@pytest.fixture(scope="session")
def wheels(tmp_path_factory, bare_python):
    directory = tmp_path_factory.mktemp("wheels")
    documented = make_wheel(
        directory, "documented", {".data/scripts/documented": '#!python\n"Its text."\nprint(__doc__)\n'}
    )
    return [
        *sample_wheels.make_pure_wheels(directory),
        sample_wheels.make_startup_wheel(directory),
        documented,
        *sample_wheels.make_native_wheels(directory, bare_python),
    ]


@pytest.fixture(scope="session")
def project(tmp_path_factory, wheels):
    files = {"src/demo/__init__.py": APPLICATION}
    return make_project(tmp_path_factory.mktemp("demo"), files, dependencies=wheels, extra=SETTINGS)


@pytest.fixture(scope="session")
def built_archive(tmp_path_factory, bare_python, project):
    return Host(bare_python, tmp_path_factory.mktemp("built")).build(project, name="demo.pyz")


@pytest.fixture
def archive(built_archive, host):
    """An archive with native code, scripts and startup files. It executes the argument after ``exec``."""
    return Path(shutil.copy(built_archive, host.directory))
