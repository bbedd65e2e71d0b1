import shutil
import tempfile
from pathlib import Path

import pytest
from support.wine import WindowsHost, find_windows_python, start_wine


@pytest.fixture(scope="session")
def wine():
    with start_wine() as environment:
        yield environment


@pytest.fixture
def version():
    """From 3.12 on, os.path's checks are C functions on Windows."""
    return "3.13"


@pytest.fixture
def windows(wine, version):
    """A ``WindowsHost`` whose paths contain a space and an accent, as many Windows user names do."""
    directory = Path(tempfile.mkdtemp(prefix="José Luis ")).resolve()
    yield WindowsHost(find_windows_python(version), directory, version, wine)
    shutil.rmtree(directory, ignore_errors=True)
