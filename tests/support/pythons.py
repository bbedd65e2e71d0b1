"""Finds the other Pythons that some tests need. ``.ci/pythons`` installs them."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path

from support.prerequisites import skip_or_fail
from support.processes import REPOSITORY, run

BUILDER_VERSION = f"{sys.version_info[0]}.{sys.version_info[1]}"
#: The Python version that the launcher's tests run on.
VERSION_UNDER_TEST = os.environ.get("TEST_PYTHON") or BUILDER_VERSION


@cache
def _search_python(version):
    if version == BUILDER_VERSION:
        return Path(sys._base_executable).resolve()
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    name = f"python{version}"
    candidates = [REPOSITORY / ".pythons" / version / "bin" / name, *pyenv.glob(f"versions/{version}.*/bin/{name}")]
    for candidate in filter(None, [*candidates, shutil.which(name)]):
        if os.path.isfile(candidate) and run(candidate, "-c", "", check=False).returncode == 0:
            return Path(candidate)
    return None


def find_python(version):
    return _search_python(version) or skip_or_fail(f"Python {version} is not installed: run .ci/pythons")
