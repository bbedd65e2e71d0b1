"""Installs host packages that could interfere with the launcher."""

from support.factories import write_files
from support.processes import run_uv

#: Some have the same names as packed packages, and some install .pth files.
PACKAGES = ("pip", "setuptools", "pyyaml", "idna<3.5", "certifi", "attrs", "coverage", "six", "zope.interface")
PTH_HOOK_SOURCE = """
import bz2, glob, pathlib, shutil, subprocess, sys, sysconfig, tarfile, tokenize, importlib.metadata

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "host_only":
            return importlib.util.spec_from_file_location(name, __file__)

sysconfig.get_paths()
sys.meta_path.insert(0, Finder())
"""


def install_host_packages(python):
    run_uv("pip", "install", "--python", python, *PACKAGES)
    (site_packages,) = python.parents[1].glob("lib/*/site-packages")
    write_files(
        site_packages,
        {"meddler.py": PTH_HOOK_SOURCE, "meddler.pth": "elsewhere\nimport meddler\n", "elsewhere/stray.py": ""},
    )
