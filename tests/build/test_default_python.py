"""Which Python a build targets without ``--python``. The builder's own version must not decide."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.factories import NATIVE_TAG, make_wheel
from support.index_server import format_pyproject
from support.processes import run
from support.pythons import find_python

from wheeljar.targets.interpreters import PythonInterpreter

PLATFORM = NATIVE_TAG.rpartition("-")[2]


@pytest.fixture
def build_for_default(index_server):
    """Builds a project that has a wheel for each Python. Only the given directory and the builder have a Python."""
    for minor in range(10, 16):
        make_wheel(
            index_server.harness.directory / "links", "part", {"part.py": ""}, tag=f"cp3{minor}-cp3{minor}-{PLATFORM}"
        )

    def get_abi_and_warnings(files, path="", **env_vars):
        index_server.write_project({"requirements.txt": "--no-index\n-f ../links\npart", **files})
        env_vars |= {"PATH": path, "PYENV_ROOT": index_server.harness.directory / "absent"}
        result = json.loads(
            index_server.harness.run_wheeljar("build", index_server.project, "--json", env=env_vars).stdout
        )
        return result["wheels"][1].split("-")[2], result["warnings"]

    return get_abi_and_warnings


def test_default_python_is_on_path_not_managed_by_uv(build_for_default, tmp_path):
    """`uv tool install` downloads a Python for wheeljar itself, and uv prefers that one to any on PATH."""
    version = ".".join(map(str, sys.version_info[:3]))
    managed = tmp_path / "managed" / f"cpython-{version}-linux-{os.uname().machine}-gnu"
    (managed / "bin").mkdir(parents=True)
    shutil.copy(sys._base_executable, managed / "bin" / f"python3.{sys.version_info.minor}")
    (managed / "lib").symlink_to(Path(sys.base_prefix, "lib"))
    path = find_python("3.11").parent

    assert build_for_default({}, path, UV_PYTHON_INSTALL_DIR=managed.parent) == ("cp311", [])
    preferred = build_for_default({}, path, UV_PYTHON_INSTALL_DIR=managed.parent, UV_PYTHON_PREFERENCE="managed")
    assert preferred == (f"cp3{sys.version_info.minor}", [])


@pytest.mark.parametrize("is_installed", [True, False])
@pytest.mark.parametrize("pin", [".python-version", "requires-python", "global"])
def test_pinned_python_is_target(index_server, build_for_default, pin, is_installed):
    files = {
        ".python-version": {".python-version": "3.11\n"},
        "requires-python": {"pyproject.toml": format_pyproject().replace(">=3.10", "==3.11.*")},
        "global": {"../home/.config/uv/.python-version": "3.11\n"},
    }[pin]

    abi, warnings = build_for_default(files, find_python("3.11").parent if is_installed else "")

    assert abi == "cp311"
    assert [text.partition(",")[0] for text in warnings] == ([] if is_installed else ["found no Python 3.11"])


@pytest.mark.parametrize("minor", range(10, 16))
def test_standard_modules_of_missing_python_match_real_python(minor):
    names = run(find_python(f"3.{minor}"), "-c", "import sys; print(*sys.stdlib_module_names)").stdout.split()
    public_names = {name for name in names if not name.startswith("_")}

    assert {
        name for name in PythonInterpreter((3, minor, 0)).standard_modules if not name.startswith("_")
    } == public_names
