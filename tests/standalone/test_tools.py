"""The other commands, given a standalone file."""

import gzip
import io
import json
import os
import shutil
import tarfile

import pytest
from support.factories import write_files
from support.images import Link, create_tar, read_image, write_oci_archive
from support.processes import assert_one_line_error, find_free_port, run, run_wheeljar
from support.pythons import VERSION_UNDER_TEST
from support.standalone import create_busybox_root
from support.tracing_agent import AGENT, REPORT_AGENT_STATE

CODE = """
    import fast.core, sqlite3
    print(fast.core.answer(), os.path.basename(sys.base_prefix), flush=True)
    subprocess.run([sys.executable, "-c", "import kit.value; print(kit.value.VALUE)"])
"""


def test_inspect_verify_and_cat_read_standalone_file(standalone_runner):
    report = json.loads(run_wheeljar("inspect", "--json", standalone_runner.archive).stdout)
    (python,) = [wheel for wheel in report["wheels"] if wheel["name"] == "cpython"]
    assert (python["layer"], report["layers"][0]) == ("interpreter", "interpreter")
    assert "openssl 3" in report["manifest"]["Wheeljar-Python-Libraries"]
    assert report["targets"] == [f"Python {VERSION_UNDER_TEST} on Linux {os.uname().machine} glibc 2.17+"]
    tools = {"env": {"WHEELJAR_MODE": "tools"}}
    sbom = json.loads(
        standalone_runner.host.run(
            standalone_runner.archive, "cat", "META-INF/sbom/application.cdx.json", **tools
        ).stdout
    )
    (python_component,) = [component for component in sbom["components"] if component["name"] == "python"]
    assert python_component["purl"].startswith(f"pkg:conda/python@{python['version']}?")
    libraries = {
        library["name"]: library["licenses"][0]["license"]["name"] for library in python_component["components"]
    }
    assert libraries["openssl"] == "Apache-2.0"
    assert "readline" not in libraries
    assert "is intact" in standalone_runner.host.run(standalone_runner.archive, "verify", **tools).stdout
    original = standalone_runner.archive.read_bytes()
    standalone_runner.archive.write_bytes(original.replace(b"Fatal Python error", b"Fatal Python errow", 1))
    assert f"bin/python{VERSION_UNDER_TEST}: " in run_wheeljar("verify", standalone_runner.archive, check=False).stderr


def test_extracted_environment_has_python_and_is_relocatable(standalone_runner):
    host, snippet = standalone_runner.host, standalone_runner.write_snippet(CODE)
    stdout = host.run(
        standalone_runner.archive, "extract", "--destination", "tree", env={"WHEELJAR_MODE": "tools"}
    ).stdout
    assert stdout.endswith(f"Run it with tree/python/bin/python{VERSION_UNDER_TEST} tree\n")
    host.uninstall()
    tree = (host.work_directory / "tree").rename(host.directory / "moved tree")
    before = sorted(tree.rglob("*"))
    assert host.run(*tree.glob("python/bin/*"), tree, snippet).stdout == "42 python\n1\n"
    assert host.run(tree / "bin" / "python", "-c", "import kit; print(1)").stdout == "1\n"
    assert run(host.python, tree, snippet, env=host.env).stdout == "42 python\n1\n"
    assert (
        run(
            host.python, "-bb", tree, standalone_runner.write_snippet("print(sys.flags.bytes_warning)"), env=host.env
        ).stdout
        == "2\n"
    )
    assert (sorted(tree.rglob("*")), host.list_written_files()) == (before, [])


def test_run_start_and_stop_accept_standalone_file(standalone_runner):
    options = {
        "env": {"WHEELJAR_CACHE": str(standalone_runner.host.directory / "cache")},
        "cwd": standalone_runner.host.work_directory,
    }
    assert run_wheeljar(
        "run", standalone_runner.archive, "--", standalone_runner.write_snippet(CODE), **options
    ).stdout.startswith(f"42 {VERSION_UNDER_TEST}")
    assert "own Python" in assert_one_line_error(
        run_wheeljar("run", "--python", "3.12", standalone_runner.archive, check=False, **options)
    )
    port = find_free_port()
    server = standalone_runner.write_snippet(
        f"import socket; server = socket.create_server(('127.0.0.1', {port}))\nwhile True: server.accept()"
    )
    run_wheeljar("start", standalone_runner.archive, "--ready", port, "--", server, **options)
    assert "topped" in run_wheeljar("stop", standalone_runner.archive, **options).stdout


@pytest.mark.slow
def test_image_runs_on_base_without_python(standalone_runner):
    host = standalone_runner.host
    root = create_busybox_root(host.directory / "root")
    files = [file for file in sorted(root.rglob("*")) if not file.is_dir()]
    layer = {str(file.relative_to(root)): Link("busybox") if file.is_symlink() else file.read_bytes() for file in files}
    base, image = write_oci_archive(host.directory / "base.tar", create_tar(layer)), host.directory / "image.tar"
    run_wheeljar("build-image", standalone_runner.archive, "--base", base, "-o", image)
    config, (_, *layers) = read_image(image)
    assert config["history"][1]["created_by"] == "wheeljar: interpreter"
    for data in layers:
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(data))) as tar:
            tar.extractall(root, filter="fully_trusted")
    shutil.copy(standalone_runner.write_snippet(CODE), root)
    (root / "proc").mkdir()
    in_container = host.create_wrapper(["-t", "proc", "none", root / "proc"])
    command = [shutil.which("chroot"), "--userspec=65534:65534", root, *config["config"]["Entrypoint"], "/snippet.py"]
    assert host.run(*command, python=in_container).stdout == "42 python\n1\n"
    write_files(root, {"agent/sitecustomize.py": AGENT, "snippet.py": REPORT_AGENT_STATE})
    traced = host.run(*command, python=in_container, env={"PYTHONPATH": "/agent"})
    assert traced.stdout.startswith("agent started\ninstrumented 1 ['MainThread', 'exporter']\n")
    write_oci_archive(base, create_tar({"lib/ld-musl-x86_64.so.1": b""}))
    assert "has musl" in assert_one_line_error(
        run_wheeljar("build-image", standalone_runner.archive, "--base", base, "-o", image, check=False)
    )
