import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support import build_client, sample_wheels  # noqa: E402
from support.backend_bytecode import compile_backends  # noqa: E402
from support.hosts import Host  # noqa: E402
from support.processes import run  # noqa: E402
from support.pythons import VERSION_UNDER_TEST, find_python  # noqa: E402
from support.snippet_runner import make_snippet_runner  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")
# Many containers set this. Each of the hundreds of builds would then compile wheeljar and its backend again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more worker than cores, since a test often waits for a server, a lock or a download."""
    return os.process_cpu_count() + 1


@pytest.fixture(scope="session", autouse=True)
def uv_cache(pytestconfig):
    """Separate from the developer's uv cache, because ``compile_backends`` adds files to it."""
    directory = pytestconfig.cache.mkdir("uv")
    os.environ["UV_CACHE_DIR"] = str(directory)
    return directory


@pytest.fixture(scope="session", autouse=True)
def build_cache(pytestconfig):
    """The cache that all builds share. It is separate from the developer's, and persists to save downloads."""
    directory = pytestconfig.cache.mkdir("wheeljar")
    os.environ["WHEELJAR_CACHE"] = str(directory)
    return directory


@pytest.fixture(scope="session", autouse=True)
def isolated_home(tmp_path_factory):
    """Every start records its installation in the home directory, whatever WHEELJAR_CACHE says.

    The tests therefore get a home with symlinks to everything in the real one except wheeljar's data.
    """
    real_home, home = Path.home(), tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        if os.name == "nt":
            patch.setenv("LOCALAPPDATA", str(home))
        else:
            data = Path("Library/Application Support" if sys.platform == "darwin" else ".local/share", "wheeljar")
            for path in (data, *data.parents[:-1]):
                (home / path.parent).mkdir(parents=True, exist_ok=True)
                for other in set((real_home / path.parent).glob("*")) - {real_home / path}:
                    (home / path.parent / other.name).symlink_to(other)
            patch.setenv("HOME", str(home))
        yield home


@pytest.fixture(scope="session", autouse=True)
def build_server(isolated_home):
    with build_client.serve_builds() if build_client.is_enabled(os.environ) else nullcontext():
        yield


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory, uv_cache):
    """The Python under test. It has no packages, unless TEST_HOST=crowded."""
    compile_backends(uv_cache)
    directory = tmp_path_factory.mktemp("python")
    run(find_python(VERSION_UNDER_TEST), "-m", "venv", "--without-pip", directory)
    if os.environ.get("TEST_HOST") == "crowded":
        from support.host_packages import install_host_packages

        install_host_packages(directory / "bin" / "python")
    with ExitStack() as stack:
        if os.environ.get("COVERAGE_RUN"):
            from support.launcher_coverage import record_coverage

            stack.enter_context(record_coverage(directory / "bin" / "python"))
        yield directory / "bin" / "python"


@pytest.fixture
def host(bare_python):
    """A ``Host`` outside pytest's temporary directory, which is too deep for a socket path and private to one user."""
    directory = Path(tempfile.mkdtemp(prefix="host-")).resolve()
    directory.chmod(0o755)
    yield (host := Host(bare_python, directory))
    host.uninstall()
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture(scope="session")
def pure_wheels(tmp_path_factory):
    return sample_wheels.make_pure_wheels(tmp_path_factory.mktemp("wheels"))


@pytest.fixture(scope="session")
def shared_runner(bare_python, tmp_path_factory, pure_wheels):
    return make_snippet_runner(bare_python, tmp_path_factory.mktemp("pure"), pure_wheels)


@pytest.fixture(scope="session")
def shared_native_runner(bare_python, tmp_path_factory, pure_wheels):
    directory = tmp_path_factory.mktemp("native")
    return make_snippet_runner(
        bare_python,
        directory,
        [
            *pure_wheels,
            *sample_wheels.make_native_wheels(directory, bare_python),
            sample_wheels.make_startup_wheel(directory),
        ],
    )


@pytest.fixture
def runner(shared_runner, host):
    """A ``SnippetRunner`` with the pure-Python sample wheels."""
    return shared_runner.copy_to(host)


@pytest.fixture
def native_runner(shared_native_runner, host):
    """A ``SnippetRunner`` with the pure-Python, native and startup-file sample wheels."""
    return shared_native_runner.copy_to(host)
