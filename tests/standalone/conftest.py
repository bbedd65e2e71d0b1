import shutil
import tempfile
from pathlib import Path

import pytest
from support import sample_wheels
from support.snippet_runner import RUNNER_SOURCE, SnippetRunner
from support.standalone import HostWithoutPython


@pytest.fixture
def pythonless_host(bare_python):
    directory = Path(tempfile.mkdtemp(prefix="host-")).resolve()
    directory.chmod(0o755)
    yield HostWithoutPython(bare_python, directory)
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture(scope="session")
def shared_standalone_runner(bare_python, tmp_path_factory, pure_wheels):
    builder = HostWithoutPython(bare_python, directory := tmp_path_factory.mktemp("standalone"))
    file = builder.build_script(
        RUNNER_SOURCE, [*pure_wheels, *sample_wheels.make_native_wheels(directory, bare_python)]
    )
    return SnippetRunner(file, directory / "source" / "app.py", builder.create_reference_venv(file))


@pytest.fixture
def standalone_runner(shared_standalone_runner, pythonless_host):
    """A ``SnippetRunner`` for a standalone file, on a host with no Python."""
    return shared_standalone_runner.copy_to(pythonless_host)
