"""Checks a test's prerequisites: programs and privileges."""

import os
import shutil

import pytest


def skip_or_fail(reason):
    """Skip the test with ``reason``. In CI, fail it instead, since a skip would hide that it never runs."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    """Return the path of the program ``name``, or skip the test if it is not installed."""
    return shutil.which(name) or skip_or_fail(f"{name} is not installed: see CONTRIBUTING.md")


def require_root():
    if os.geteuid():
        skip_or_fail("only root can run this test")
