"""Build information and the bill of materials."""

import hashlib
import json
import os
import re
import zipfile

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hypothesis import given
from hypothesis import strategies as st
from support.factories import make_project, make_script, make_wheel, write_files
from support.processes import assert_one_line_error, build_archive, run, run_wheeljar

from wheeljar.boot.archive.properties import serialize_properties

SHOW = "import importlib.metadata as m\nprint(end=m.distribution('demo').read_text('build-info.properties'))\n"
NO_DATE = {"SOURCE_DATE_EPOCH": None}


def create_commit(directory):
    identity = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": "2024-05-06T09:08:07+02:00", **identity}
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        run("git", *command, cwd=directory, env=env)
    return run("git", "rev-parse", "HEAD", cwd=directory, env=env).stdout.strip()


def test_build_info_matches_for_source_archive_and_application(host, monkeypatch):
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    extra = '[tool.wheeljar.build-info]\n"built by" = "Zoë\\nbuild.version=9"\nempty = ""'
    project = make_project(host.directory / "demo", {"src/demo/__init__.py": f"{SHOW}def main(): pass"}, extra=extra)
    expected = [
        "build.artifact=demo",
        r"build.built\ by=Zo\u00EB\nbuild.version=9",
        f"build.commit={create_commit(project)}",
        "build.empty=",
        "build.name=demo",
        "build.time=2024-05-06T07:08:07Z",
        "build.version=1.0",
    ]
    archive = host.build(project)
    for result in (run_wheeljar("build-info", cwd=project), run_wheeljar("build-info", archive), host.run(archive)):
        assert result.stdout.splitlines() == expected


def test_build_time_never_uses_clock(tmp_path):
    script = make_script(tmp_path / "My Tool.py", "", settings='build-info = {commit = "abc"}')
    expected = "build.artifact=my-tool\nbuild.commit=abc\nbuild.name=my-tool\n{}build.version=0\n"
    assert run_wheeljar("build-info", script, env=NO_DATE).stdout == expected.format("")
    dated_result = run_wheeljar("build-info", script, env={"SOURCE_DATE_EPOCH": "86400"})
    assert dated_result.stdout == expected.format("build.time=1970-01-02T00:00:00Z\n")
    failed_result = run_wheeljar("build-info", script, env={"SOURCE_DATE_EPOCH": "noon"}, check=False)
    assert "SOURCE_DATE_EPOCH" in assert_one_line_error(failed_result)


def test_build_info_shows_dynamic_version(tmp_path):
    write_files(tmp_path, {"setup.py": "import setuptools\nsetuptools.setup(name='Old_Style', version=f'{1 + 1}.5')"})
    assert "build.version=2.5\n" in run_wheeljar("build-info", tmp_path).stdout


def test_sbom_is_valid_and_lists_each_wheel(host):
    metadata = "Metadata-Version: 2.4\nName: Some_Lib\nVersion: 1!2.0+local\nLicense-Expression: MIT OR Apache-2.0\n"
    files = {"some_lib.py": "", "some_lib-1!2.0+local.dist-info/METADATA": metadata}
    wheel = make_wheel(host.directory / "wheels", "some-lib", files, version="1!2.0+local")
    with zipfile.ZipFile(host.build_script("", [wheel, "iniconfig==2.0.0"])) as archive:
        text = archive.read("META-INF/sbom/application.cdx.json").decode()
        document = json.loads(text)
        assert JsonStrictValidator(SchemaVersion.from_version(document["specVersion"])).validate_str(text) is None
        components = [document["metadata"]["component"], *document["components"]]
        assert {component["bom-ref"]: component["hashes"][0]["content"] for component in components} == {
            name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist() if name.endswith(".whl")
        }
    purls = ["pkg:generic/app@0", "pkg:pypi/iniconfig@2.0.0", "pkg:generic/some-lib@1%212.0%2Blocal"]
    assert [component["purl"] for component in components] == purls
    assert components[2]["licenses"] == [{"expression": "MIT OR Apache-2.0"}]


def test_sbom_records_dependency_graph(host):
    directory = host.directory / "wheels"
    requirements = {
        "wj-top": ["wj_Middle[fast]>=1", "wj-both ; sys_platform == 'win32'", "wj-leaf ; extra == 'unused'"],
        "wj-middle": ["wj-middle[inner] ; extra == 'fast'", "wj-leaf ; extra == 'inner'", "wj-both"],
        "wj-leaf": [],
        "wj-both": [],
    }
    for name, requires in requirements.items():
        extras = [f"Provides-Extra: {extra}" for extra in ("fast", "inner", "unused")]
        lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0", *extras]
        lines += [*(f"Requires-Dist: {line}" for line in requires), "", "Requires-Dist: wj-top"]
        make_wheel(directory, name, {f"{name.replace('-', '_')}-1.0.dist-info/METADATA": "\r\n".join(lines).encode()})
    script = make_script(host.directory / "app.py", "", ["wj-top", "wj-both"])

    def get_dependency_graph(*options):
        build_archive(script, host.directory / "app.pyz", *options, env={"UV_FIND_LINKS": directory})
        with zipfile.ZipFile(host.directory / "app.pyz") as archive:
            text = archive.read("META-INF/sbom/application.cdx.json").decode()
        assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
        document = json.loads(text)
        names = {
            component["bom-ref"]: component["name"]
            for component in (document["metadata"]["component"], *document["components"])
        }
        return {names[node["ref"]]: [names[ref] for ref in node["dependsOn"]] for node in document["dependencies"]}

    expected = {
        "app": ["wj-both", "wj-top"],
        "wj-top": ["wj-middle"],
        "wj-middle": ["wj-both", "wj-leaf"],
        "wj-leaf": [],
        "wj-both": [],
    }
    assert get_dependency_graph() == expected
    assert get_dependency_graph("--platform", "linux", "--platform", "windows") == expected | {
        "wj-top": ["wj-both", "wj-middle"]
    }


def parse_java_properties(data):
    def unescape(text):
        escapes = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
        text = re.sub(
            r"\\u(....)|\\(.)",
            lambda match: chr(int(match[1], 16)) if match[1] else escapes.get(match[2], match[2]),
            text,
        )
        return text.encode("utf-16", "surrogatepass").decode("utf-16")

    lines = [line for line in data.decode("latin-1").splitlines() if not line.lstrip().startswith(("#", "!"))]
    pairs = [re.fullmatch(r"\s*((?:\\.|[^\\=:\s])*)\s*[=:]?\s*((?:\\.|[^\\])*)", line).groups() for line in lines]
    return {unescape(key): unescape(value) for key, value in pairs}


TEXTS = st.text(st.sampled_from(" =:#!\\\n\r\tu") | st.characters(codec="utf-8"))


@given(st.dictionaries(TEXTS, TEXTS))
def test_properties_round_trip_any_text(values):
    assert parse_java_properties(serialize_properties(values)) == values


def test_build_info_reports_git_error(tmp_path):
    app = write_files(tmp_path / "app", {"main.py": ""})
    run("git", "init", cwd=app)
    assert run_wheeljar("build-info", app).stderr == ""

    write_files(app, {".git/config": "[broken"})

    assert "has no commit: bad config line" in run_wheeljar("build-info", app).stderr
