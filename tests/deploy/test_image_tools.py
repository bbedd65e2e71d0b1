"""An image on a base with a real Python, checked by skopeo and umoci, and run from its unpacked root."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.factories import write_files
from support.hosts import Host
from support.images import Link, create_tar, read_image, write_oci_archive
from support.prerequisites import require_program, require_root
from support.processes import assert_error, find_free_port, run, run_wheeljar, wait_until
from support.pythons import BUILDER_VERSION, find_python

pytestmark = pytest.mark.slow

APP = """
import importlib.metadata, os, sys, markupsafe._speedups
print(os.getuid(), sys.flags.utf8_mode, os.path.isfile(os.environ["SELF"]), markupsafe.escape("<"), importlib.metadata.version("markupsafe"), sys.argv[1:])
"""
UNUSED = {"site-packages", "test", "idlelib", "tkinter", "ensurepip", "lib2to3", "__pycache__"}


def create_python_layer():
    """Return a tar layer with this machine's Python at its original path, its shared libraries, and no shell."""
    python = find_python(BUILDER_VERSION)
    library = Path(os.__file__).resolve().parent
    files = [python]
    for directory, subdirectories, names in os.walk(library):
        subdirectories[:] = [name for name in subdirectories if name not in UNUSED and not name.startswith("config-")]
        files += [Path(directory, name) for name in names]
    ldd_output = run("ldd", python, *library.glob("lib-dynload/*.so"), check=False).stdout
    libraries = list(map(Path, re.findall(r"(/\S+) \(0x", ldd_output)))
    files += libraries
    libc = next(path for path in files if path.name == "libc.so.6")
    files.append(libc.with_name("libpthread.so.0"))  # Older wheels link to it.
    contents = {os.path.normpath(path).lstrip("/"): path.read_bytes() for path in sorted(set(files)) if path.is_file()}
    # Without /proc, the dynamic loader cannot expand $ORIGIN in the executable's search path.
    contents |= {str(libc.with_name(path.name)).lstrip("/"): path.read_bytes() for path in libraries}
    link = {} if python.parent == Path("/usr/local/bin") else {"usr/local/bin/python3": Link(str(python))}
    return create_tar(contents | link)


@pytest.fixture(scope="module")
def archive_and_base(tmp_path_factory):
    require_program("skopeo")
    require_program("umoci")
    builder = Host(sys.executable, tmp_path_factory.mktemp("image"))
    base = write_oci_archive(builder.directory / "base.tar", create_python_layer(), Env=["PATH=/usr/local/bin"])
    return builder.build_script(
        APP, ["markupsafe==3.0.2"], "--python-args", "-X utf8=0", "--env", "SELF={app}/app.py"
    ), base


@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive"])
def test_image_unpacks_and_runs_as_configured_user(archive_and_base, host, kind):
    archive, base = archive_and_base
    run("skopeo", "copy", f"oci-archive:{base}", f"{kind}:base.tar", cwd=host.work_directory)
    run_wheeljar("build-image", archive, "--base", "base.tar", "-o", "image.tar", cwd=host.work_directory)
    image_info = json.loads(run("skopeo", "inspect", "oci-archive:image.tar:latest", cwd=host.work_directory).stdout)
    assert image_info["Labels"]["org.opencontainers.image.title"] == "app"
    run("skopeo", "copy", "oci-archive:image.tar", "oci:layout:app", cwd=host.work_directory)
    run("skopeo", "copy", "docker-archive:image.tar:app:latest", "dir:as-docker-loads-it", cwd=host.work_directory)
    require_root()
    run("umoci", "unpack", "--image", "layout:app", "bundle", cwd=host.work_directory)
    process = json.loads((host.work_directory / "bundle" / "config.json").read_text())["process"]
    user = f"--userspec={process['user']['uid']}:{process['user']['gid']}"
    env = dict(line.split("=", 1) for line in process["env"])
    result = run(
        shutil.which("chroot"), user, host.work_directory / "bundle" / "rootfs", *process["args"], "x", env=env
    )
    assert (result.stdout, result.stderr) == ("65534 0 True &lt; 3.0.2 ['x']\n", "")


def test_registry_serves_base_and_accepts_image(archive_and_base, host):
    require_program("docker-registry")
    archive, base = archive_and_base
    address = f"127.0.0.1:{find_free_port()}"
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": "."}}, "http": {"addr": address}}
    write_files(host.work_directory, {"registry.yml": json.dumps(settings)})
    plain_http = f'[[registry]]\nlocation = "{address}"\ninsecure = true\n'
    write_files(host.home, {".config/containers/registries.conf": plain_http})
    options = {"cwd": host.work_directory, "env": host.env}
    with subprocess.Popen(["docker-registry", "serve", "registry.yml"], **options) as registry:
        try:
            push = ["skopeo", "copy", "--format", "v2s2", f"oci-archive:{base}", f"docker://{address}/python:3"]
            wait_until(lambda: run(*push, check=False, **options).returncode == 0)
            run_wheeljar("build-image", archive, "--base", f"{address}/python:3", "-o", "image.tar", **options)
            missing_base_result = run_wheeljar(
                "build-image", archive, "--base", f"{address}/none", "-o", "x", check=False, **options
            )
            command = ["build-image", archive, "--base", base, "--push", "--tag", f"{address}/shop:1"]
            pushed = json.loads(run_wheeljar(*command, "--json", **options).stdout)
            registry_info = json.loads(run("skopeo", "inspect", f"docker://{address}/shop:1", **options).stdout)
        finally:
            registry.kill()
    assert (pushed["digest"], pushed["path"]) == (registry_info["Digest"], None)
    (host.work_directory / "earlier").write_text("earlier")
    assert "cannot push" in assert_error(run_wheeljar(*command, "-o", "earlier", check=False, **options))
    assert (host.work_directory / "earlier").read_text() == "earlier"
    assert "cannot fetch" in assert_error(missing_base_result)
    assert read_image(host.work_directory / "image.tar")[1][0] == read_image(base)[1][0]
