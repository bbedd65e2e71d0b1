"""A find-links directory of wheels, used instead of an index."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from support.factories import make_script, make_wheel
from support.processes import build_archive

_FAKE_PLATFORM_SOURCE = """
import os, runpy, sys

traits, system = TRAITS, os.uname()
release, machine = traits.get("release", system.release), traits.get("machine", system.machine)
os.uname = lambda: os.uname_result([system.sysname, system.nodename, release, system.version, machine])
sys.platform = traits.get("system", sys.platform)
if "libc" in traits:
    os.confstr = lambda name: traits["libc"]
if "patch" in traits:
    sys.version_info = (*sys.version_info[:2], traits["patch"], "final", 0)
del sys.argv[0]
sys.path[0] = sys.argv[0]
runpy._run_module_as_main("__main__", False)
"""


@dataclass
class Wheelhouse:
    directory: Path

    def __post_init__(self):
        self.wheels = self.directory / "shelf"
        self.wheels.mkdir()
        self.archive = self.directory / "app.pyz"

    def add_wheels(self, name, *tags, version="1.0", files=None):
        """Write a wheel of ``name`` for each of ``tags``. Its module's ``BUILD`` identifies the version and tag."""
        for tag in tags or ["py3-none-any"]:
            members = {f"{name}.py": f"BUILD = '{version} {tag}'\n", **(files or {})}
            make_wheel(self.wheels, name, members, version=version, tag=tag)

    def build(self, source, dependencies=(), *options, **settings):
        """Build ``self.archive`` from the script source code ``source``."""
        script = make_script(self.directory / "source" / "app.py", source, dependencies)
        env = {"UV_FIND_LINKS": self.wheels, "UV_NO_INDEX": "1", "UV_OFFLINE": "1"}
        return build_archive(script, self.archive, *options, env=env, **settings)

    def list_entries(self, suffix):
        with zipfile.ZipFile(self.archive) as archive:
            return [name.rpartition("/")[2] for name in archive.namelist() if name.endswith(suffix)]


def fake_platform_args(**overrides):
    """Return Python arguments that run an archive with platform ``overrides``. A ``libc`` of None means musl."""
    return "-c", _FAKE_PLATFORM_SOURCE.replace("TRAITS", repr(overrides))
