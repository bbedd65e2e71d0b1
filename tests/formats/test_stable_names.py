"""Names that users, released archives and existing installations depend on. Each may be added to, but not renamed."""

import dataclasses
import inspect
import json
import marshal
import os
import re
import zipfile
import zlib
from importlib.resources import files
from pathlib import Path

import pytest
from support import processes
from support.factories import make_script, make_wheel
from support.hosts import UNPACKED

import wheeljar

BUILD_KEYWORDS = """package main args env python_args shebang standalone python platform requirements extras groups
    unpack provided exclude exclude_with_deps include omit build_info image bytecode smoke smoke_timeout max_size"""
RUN_OPTIONS = """--main --env --python-args --python -r --requirements --extra --group --exclude --exclude-with-deps
    --include --omit"""
OUTPUT_OPTIONS = "-o --output --json --no-json -q --quiet -v --verbose"
ARCHIVE_OPTIONS = f"""{RUN_OPTIONS} {OUTPUT_OPTIONS} --args --shebang --standalone --no-standalone --platform --unpack
    --provided --bytecode --no-bytecode --smoke --no-smoke --smoke-timeout --max-size"""
TOOL_OPTIONS = {
    "inspect": "--json --files",
    "cat": "--help",
    "verify": "--help",
    "list-layers": "--help",
    "extract": "--destination --layers --launcher --force --python",
}
COMMAND_OPTIONS = {
    "": "-V --version -h --help",
    "build": f"--package {ARCHIVE_OPTIONS}",
    "repackage": ARCHIVE_OPTIONS,
    "run": f"--package {RUN_OPTIONS}",
    "start": f"--package --ready --timeout {RUN_OPTIONS}",
    "stop": "--timeout",
    "build-image": f"--base --tag --env --port --label --user --workdir --push {OUTPUT_OPTIONS}",
    "cache remove": "--yes",
    **dict.fromkeys(["build-info", "cache dir", "cache list", "cache prune", "cache clean"], "--help"),
    **TOOL_OPTIONS,
}
SETTINGS = """
output = "demo.pyz"
main = "demo.py"
args = ["{app}"]
env = { GREETING = "hello" }
python-args = ["-B"]
shebang = "/usr/bin/env python3"
standalone = false
unpack = ["library"]
exclude = ["omitted"]
bytecode = true
smoke = false
smoke-timeout = 60
max-size = "50MB"
json = true
quiet = false
verbose = false
layers = {}
build-info = { team = "core" }
image = { env = { MODE = "image" }, ports = [80], labels = { team = "core" }, user = "1", workdir = "{app}" }
package = []
python = []
platform = []
requirements = []
extras = []
groups = []
provided = []
exclude-with-deps = []
include = []
omit = []
"""


@pytest.fixture(scope="module")
def build_result(bare_python, tmp_path_factory):
    """The ``--json`` output of a build that sets every ``[tool.wheeljar]`` key."""
    directory = tmp_path_factory.mktemp("names")
    entry_points = "[console_scripts]\ntool = library:main\n"
    wheels = [
        make_wheel(directory, "library", {"library.py": "def main(): print('tool')"}, entry_points=entry_points),
        make_wheel(directory, "omitted", {"omitted.py": ""}),
    ]
    source = "import os, sys, library\nprint(sys.argv[1], os.environ['GREETING'])"
    script = make_script(directory / "demo.py", source, wheels, SETTINGS)
    return json.loads(processes.run_wheeljar("build", script, "--python", bare_python, cwd=directory).stdout)


@pytest.fixture(scope="module")
def archive(build_result):
    return Path(build_result["path"])


def find_missing(expected, actual):
    return set(expected.split()) - set(actual)


def find_options(help_text):
    return re.findall(r"(?<![\w-])--?[A-Za-z][a-z-]*", help_text)


def test_api_keeps_its_names():
    exports = "Archive BuildResult ImageResult JarHandler Manifest Progress WheeljarError __version__ build build_image"
    assert not find_missing(exports, [name for name in wheeljar.__all__ if getattr(wheeljar, name)])
    assert not find_missing("step note warn", dir(wheeljar.Progress))
    for function, positional, kwargs in [
        (wheeljar.build, "source output", BUILD_KEYWORDS),
        (wheeljar.build_image, "archive base output", "tag env ports labels user workdir push"),
    ]:
        parameters = list(inspect.signature(function).parameters)
        assert " ".join(parameters).startswith(f"{positional} ")
        assert not find_missing(f"{kwargs} progress", parameters)
    for result_type, fields in [
        (wheeljar.BuildResult, "path size wheels targets sha256 warnings"),
        (wheeljar.ImageResult, "path size name digest pushed warnings"),
    ]:
        assert not find_missing(fields, [field.name for field in dataclasses.fields(result_type)])


def test_archive_reader_keeps_its_members(archive):
    with wheeljar.Archive.open(archive) as opened:
        assert not find_missing("open location manifest entries size read chunks nested close", dir(opened))
        assert not find_missing("main sections get", dir(opened.manifest))
        assert ("Start-Class", opened.manifest["Start-Class"]) in opened.manifest.main.items()


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_command_keeps_its_options(command):
    help_text = processes.run_wheeljar(*command.split(), "--help").stdout
    assert not find_missing(COMMAND_OPTIONS[command], find_options(help_text))


@pytest.mark.parametrize("command", TOOL_OPTIONS)
def test_embedded_tool_keeps_its_options(command, archive, host):
    help_text = host.run(archive, command, "--help", env={"WHEELJAR_MODE": "tools"}).stdout
    assert not find_missing(TOOL_OPTIONS[command], find_options(help_text))


def test_json_output_keeps_its_keys(build_result, archive):
    assert not find_missing("path size wheels targets sha256 warnings", build_result)
    report = json.loads(processes.run_wheeljar("inspect", archive, "--json", "--files").stdout)
    assert not find_missing("path size contents manifest targets layers wheels files", report)
    assert not find_missing("name version entry size bytecode layer provided writes", report["wheels"][0])
    assert not find_missing("why size files", report["wheels"][0]["writes"][0])
    assert report["layers"] == ["dependencies", "loader", "snapshot-dependencies", "application"]


def test_archive_keeps_its_entry_names(archive):
    expected = """__main__.py _wheeljar/__init__.py _wheeljar/modules.txt META-INF/MANIFEST.MF META-INF/image.json
        META-INF/build-info.properties META-INF/sbom/application.cdx.json BOOT-INF/classpath.idx BOOT-INF/layers.idx
        BOOT-INF/classes/demo-0-py3-none-any.whl BOOT-INF/lib/library-1.0-py3-none-any.whl"""
    with zipfile.ZipFile(archive) as opened:
        assert not find_missing(expected, opened.namelist())
        for prefix in ("BOOT-INF/index/", "BOOT-INF/bytecode/", "_wheeljar/bytecode-", "_wheeljar/patterns-"):
            assert any(name.startswith(prefix) for name in opened.namelist()), prefix
        assert not find_missing("env ports labels user workdir", json.loads(opened.read("META-INF/image.json")))


def test_manifest_keeps_its_attribute_names(archive):
    expected = """Manifest-Version Created-By Implementation-Title Implementation-Version Main-Class Start-Class
        Start-Script Start-Arguments Start-Environment Python-Arguments Wheeljar-Format Wheeljar-Build Wheeljar-Classes
        Wheeljar-Lib Wheeljar-Classpath-Index Wheeljar-Layers-Index Wheeljar-App-Folder Wheeljar-Excluded
        Wheeljar-Unpack Wheeljar-Launcher Sbom-Format Sbom-Location"""
    with wheeljar.Archive.open(archive) as opened:
        manifest = opened.manifest
    assert not find_missing(expected, dict(manifest.main.items()))
    assert not find_missing("Name Index Python-From Python-Below Systems", dict(manifest.sections[0].items()))
    assert manifest["Main-Class"] == "_wheeljar.launcher:launch"


def test_index_row_keeps_its_field_order(archive):
    with wheeljar.Archive.open(archive) as opened:
        data = opened.read(opened.manifest.sections[0]["Index"])
    header = data[12 : 12 + int.from_bytes(data[4:8], "little")]
    assert data[:4] == b"WJI2" and int.from_bytes(data[8:12], "little") == zlib.crc32(header)
    _, (application, library) = marshal.loads(header)
    name, entry, pack, segment_offset, roots, commands, provided, segment_size, identity, size, jobs, *rest = library
    assert (name, entry) == ("library", "BOOT-INF/lib/library-1.0-py3-none-any.whl")
    assert pack.startswith("BOOT-INF/bytecode/library-")
    assert (list(roots), commands, provided) == (["site"], {"tool": "library:main"}, False)
    assert 12 + len(header) + segment_offset + segment_size == len(data)
    assert isinstance(identity, str) and size % 4096 == 0 and len(jobs) == 5
    libraries, changes_user, is_synthetic, app_directory_names = rest
    assert (list(libraries), changes_user, is_synthetic, list(app_directory_names)) == ([], False, False, [])
    assert application[12:14] == (False, True)


def test_installation_keeps_its_file_names(archive, host):
    assert host.run(archive, env=UNPACKED).stdout == f"{host.installation / 'app'} hello\n"
    assert list((host.data_directory / ".paths").iterdir())
    assert not find_missing("app env .wheeljar", os.listdir(host.installation))
    assert not find_missing(
        "description key records unpacked lock running", os.listdir(host.installation / ".wheeljar")
    )
    assert not find_missing("key records unpacked commands", os.listdir(host.prefix / ".wheeljar"))


def test_description_keeps_its_field_order(archive, host):
    host.run(archive)
    fields = (host.installation / ".wheeljar" / "description").read_text().split("\0")
    title, size, archive_path, environment, mode, name, app, file_identity = fields
    assert (title, archive_path, environment, name, app) == ("demo", str(archive), "env", "demo", "app")
    assert size.isdigit() and mode.startswith("(") and str(archive.stat().st_ino) in file_identity


def test_launcher_keeps_its_variables(archive, host):
    home, cache, overrides = (host.work_directory / name for name in ("home", "cache", "overrides"))
    overrides.mkdir()
    (overrides / "library.py").write_text("def main(): print('override')")
    env_vars = {"WHEELJAR_MAIN": "tool", "WHEELJAR_PATH": str(overrides), "WHEELJAR_DEBUG": "1"}
    result = host.run(archive, env={"WHEELJAR_CACHE": str(cache), **env_vars})
    assert result.stdout == "override\n" and str(archive) in result.stderr
    assert (cache / "wj-apps").is_dir()
    assert host.run(archive, env={"WHEELJAR_HOME": str(home)}).stdout == f"{home / 'demo' / 'app'} hello\n"


def test_launcher_keeps_its_cross_version_module_paths(archive, host):
    code = """if True:
        import sys
        sys.path.insert(0, sys.argv[1])
        from _wheeljar import main
        from _wheeljar.launcher import attach_for_stub, launch
        from _wheeljar.tools.tree import run
        from _wheeljar.tools.urls import JarHandler
        print(all(map(callable, [main, attach_for_stub, launch, run, JarHandler])))
    """
    assert host.run("-c", code, archive).stdout == "True\n"


def test_source_keeps_names_that_sample_archive_lacks():
    """These need a standalone build, native code, an upgrade conflict or a daemon, which other tests exercise."""
    paths = Path(str(files("wheeljar"))).rglob("*")
    source = "".join(path.read_text() for path in paths if path.suffix in (".py", ".sh"))
    literals = """seed.zip needs python.idx BOOT-INF/python/ claims kept .from-build .edited .wheeljar-damaged
        wj-build wj-launchers wj-pythons wj-no-project wj-run wj-started record.json WHEELJAR_BUILD WHEELJAR_STARTED
        WHEELJAR_CONDA_FORGE WHEELJAR_ Wheeljar-Application Wheeljar-Native Wheeljar-Finds-Arguments Wheeljar-Python
        Wheeljar-Python-Libraries Machines Abi Libc Macos-From Without"""
    assert [literal for literal in literals.split() if f'"{literal}"' not in source] == []


def test_shell_completion_keeps_its_variable():
    result = processes.run_wheeljar(env={**os.environ, "_WHEELJAR_COMPLETE": "zsh_source"})
    assert "compdef" in result.stdout
