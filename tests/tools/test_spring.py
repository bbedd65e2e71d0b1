"""The tools on jars and wars in Spring Boot's layout."""

import io
import json
import time
import zipfile

import pytest
from support.file_trees import take_snapshot, write_zip
from support.processes import assert_one_line_error, run_wheeljar

DATE_TIME = (2020, 2, 3, 4, 5, 6)
LAYERS = """\
- "dependencies":
  - "{top}/lib/engine-core-5.3.jar"
  - "{top}/lib-provided/"
- "spring-boot-loader":
  - "org/"
- "snapshot-dependencies":
- "application":
  - "{top}/"
  - "META-INF/"
"""


@pytest.fixture(params=["jar", "war"])
def root_name(request):
    return {"jar": "BOOT-INF", "war": "WEB-INF"}[request.param]


@pytest.fixture
def jar(tmp_path, root_name):
    library = io.BytesIO()
    with zipfile.ZipFile(library, "w", zipfile.ZIP_DEFLATED) as nested:
        nested.writestr("engine/notes.txt", "nested\n")
    manifest = (
        "Manifest-Version: 1.0\r\nStart-Class: com.example.a.package.with.a.name.long.enough.to.be.folded.\r\n Shop\r\n"
        f"Spring-Boot-Version: 3.3.2\r\nSpring-Boot-Layers-Index: {root_name}/layers.idx\r\n\r\n"
    )
    unpacked = zipfile.ZipInfo(f"{root_name}/lib/engine-core-5.3.jar", DATE_TIME)
    unpacked.comment = b"UNPACK:0123"
    entries = {
        "META-INF/": "",
        "META-INF/MANIFEST.MF": manifest,
        "org/springframework/boot/loader/Launcher.class": "loader",
        f"{root_name}/classes/application.properties": "port=1\n",
        unpacked: library.getvalue(),
        f"{root_name}/lib/own-1.0-SNAPSHOT.jar": library.getvalue(),
        **({f"{root_name}/lib-provided/server-10.jar": library.getvalue()} if root_name == "WEB-INF" else {}),
        f"{root_name}/layers.idx": LAYERS.format(top=root_name),
    }
    path = write_zip(tmp_path / "shop.jar", entries)
    path.write_bytes(b"#!/bin/bash\nexit 0\n" + path.read_bytes())  # As the launch script was added.
    return path


def test_list_layers_reads_jar(jar):
    layers = ["dependencies", "spring-boot-loader", "snapshot-dependencies", "application"]
    assert run_wheeljar("list-layers", jar).stdout.splitlines() == layers


def test_inspect_reads_jar(jar, root_name):
    report = json.loads(run_wheeljar("inspect", jar, "--json").stdout)
    assert report["manifest"]["Start-Class"].endswith("folded.Shop")
    assert [
        (wheel["name"], wheel["version"], wheel["layer"], wheel["provided"], len(wheel["writes"]))
        for wheel in report["wheels"]
    ] == [
        ("engine-core", "5.3", "dependencies", False, 1),
        ("own", "1.0-SNAPSHOT", "application", False, 0),
        *([("server", "10", "dependencies", True, 0)] if root_name == "WEB-INF" else []),
    ]
    assert "requiresUnpack" in run_wheeljar("inspect", jar).stdout
    assert "is intact" in run_wheeljar("verify", jar).stdout


@pytest.mark.parametrize("form", ["jar:file:{jar}!/{top}/{inner}", "jar:nested:{jar}/!{top}/{inner}"])
def test_cat_reads_jar(jar, root_name, form):
    for inner, text in [
        ("lib/engine-core-5.3.jar!/engine/notes.txt", "nested\n"),
        ("classes!/application.properties", "port=1\n"),
        ("classes/!/application.properties", "port=1\n"),
    ]:
        assert run_wheeljar("cat", form.format(jar=jar, top=root_name, inner=inner)).stdout == text


def test_extract_writes_jar_layers(jar, root_name):
    run_wheeljar("extract", jar, "--launcher", "--layers", cwd=jar.parent)
    directory = jar.with_suffix("")
    assert {name for name in take_snapshot(directory) if "provided" not in name} == {
        f"dependencies/{root_name}/lib/engine-core-5.3.jar",
        "spring-boot-loader/org/springframework/boot/loader/Launcher.class",
        f"application/{root_name}/lib/own-1.0-SNAPSHOT.jar",
        f"application/{root_name}/classes/application.properties",
        f"application/{root_name}/layers.idx",
        "application/META-INF/MANIFEST.MF",
    }
    assert list((directory / "snapshot-dependencies").iterdir()) == []
    assert (
        time.localtime((directory / f"dependencies/{root_name}/lib/engine-core-5.3.jar").stat().st_mtime)[:6]
        == DATE_TIME
    )


def test_jar_extraction_needs_launcher_option(jar):
    assert "--launcher" in assert_one_line_error(run_wheeljar("extract", jar, cwd=jar.parent, check=False))


def test_jar_without_layers_is_reported(tmp_path):
    jar = write_zip(tmp_path / "old.jar", {"META-INF/MANIFEST.MF": "Spring-Boot-Version: 2.1.0\r\n"})
    assert "no layers index" in assert_one_line_error(run_wheeljar("list-layers", jar, check=False))
    assert json.loads(run_wheeljar("inspect", jar, "--json").stdout)["layers"] == []
