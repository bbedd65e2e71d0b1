"""The public names of ``wheeljar``, and shell completion."""

import contextlib
import io
import os
import random
import shutil
import sys
import urllib.error
import urllib.request

import pytest
from support import processes
from support.factories import make_script
from support.file_trees import read_zip_entries, write_zip

import wheeljar

KIT = "BOOT-INF/lib/kit-1.0-py3-none-any.whl"


@contextlib.contextmanager
def assert_no_descriptor_leak():
    before = set(os.listdir("/dev/fd"))
    yield
    assert set(os.listdir("/dev/fd")) <= before


def test_build_returns_result_or_raises(host):
    script = make_script(host.directory / "source" / "greet.py", "import sys; print(sys.argv[1:])")
    result = wheeljar.build(script, host.directory / "greet.pyz", args=["a b"], python=[str(host.python)])
    assert isinstance(result, wheeljar.BuildResult)
    assert host.run(result.path).stdout == "['a b']\n"
    with pytest.raises(wheeljar.WheeljarError, match="nowhere"):
        wheeljar.build(host.directory / "nowhere")


def test_every_public_name_is_documented():
    text = (processes.REPOSITORY / "docs" / "api.md").read_text()
    assert [name for name in wheeljar.__all__ if not getattr(wheeljar, name).__doc__ or name not in text] == []


@pytest.mark.parametrize("unzipped", [False, True])
def test_archive_reads_manifest_and_entries(host, archive, unzipped):
    expected = read_zip_entries(archive)
    if unzipped:
        shutil.unpack_archive(archive, host.work_directory, "zip")
    with assert_no_descriptor_leak(), wheeljar.Archive.open(host.work_directory if unzipped else archive) as opened:
        assert opened.manifest["start-class"] == "demo:main"
        assert {name: opened.read(name) for name in opened.entries()} == expected
        assert ("BOOT-INF/lib" in opened, "../demo.pyz" in opened, opened.size(KIT)) == (
            False,
            False,
            len(expected[KIT]),
        )
        with opened.nested(KIT) as wheel:
            assert wheel.read("kit/value.py") == b"VALUE = 1\n"
        assert opened.read(KIT) == expected[KIT]
        with pytest.raises(wheeljar.WheeljarError, match="limit"):
            opened.read(KIT, limit=10)


def test_closed_archive_stays_closed(archive):
    with assert_no_descriptor_leak():
        with wheeljar.Archive.open(archive) as opened:
            wheel, chunks = opened.nested(KIT), opened.chunks(KIT)
        for read in (lambda: opened.read(KIT), lambda: wheel.read("single.py"), lambda: next(chunks)):
            with pytest.raises(wheeljar.WheeljarError, match="has been closed"):
                read()
        opened.close()


def test_dropped_archive_closes_after_last_reader(archive):
    with assert_no_descriptor_leak():
        wheel = wheeljar.Archive.open(archive).nested(KIT)
        assert "single.py" in wheel and wheel.read("single.py")
        del wheel


def test_failed_open_leaks_nothing():
    with assert_no_descriptor_leak(), pytest.raises(wheeljar.WheeljarError, match="not a zip"):
        wheeljar.Archive.open(__file__)


def test_jar_handler_opens_nested_entry(archive):
    opener = urllib.request.build_opener(wheeljar.JarHandler)
    with assert_no_descriptor_leak():
        with opener.open(f"jar:{archive.as_uri()}!/{KIT}!/kit/data/words.txt#top") as response:
            assert (response.headers.get_content_type(), response.headers["Content-Length"]) == ("text/plain", "11")
            assert list(response) == [b"alpha\n", b"beta\n"]
        with pytest.raises(urllib.error.URLError, match="no entry"):
            opener.open(f"jar:{archive.as_uri()}!/{KIT}!/nothing")


def test_jar_handler_reports_corruption_on_exact_length_read(tmp_path):
    data = random.Random(0).randbytes(3 << 20)
    zipped = write_zip(io.BytesIO(), {"large": data}).getvalue()
    (tmp_path / "a.zip").write_bytes(zipped.replace(data[:9], b"different"))
    opener = urllib.request.build_opener(wheeljar.JarHandler)
    with opener.open(f"jar:file:{tmp_path}/a.zip!/large") as response, pytest.raises(wheeljar.WheeljarError):
        response.read(len(data))


def test_application_opens_jar_urls_without_wheeljar(host, archive):
    code = (
        "import urllib.request; from _wheeljar.tools.urls import JarHandler; "
        f"print(urllib.request.build_opener(JarHandler).open('jar:file:{archive}!/{KIT}!/single.py').read())"
    )
    assert host.run(archive, "exec", code).stdout == "b'ALONE = True\\n'\n"


@pytest.mark.slow
def test_type_checker_sees_annotations(tmp_path):
    code = 'import wheeljar\nreveal_type(wheeljar.Archive.open("a").nested("b").read("c"))\nwheeljar.biuld\n'
    output = processes.run(sys.executable, "-m", "mypy", "-c", code, cwd=tmp_path, check=False).stdout
    assert 'bytes"' in output and '"biuld"' in output


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("wheeljar li", "plain,list-layers\n"),
        ("wheeljar extract --lau", "plain,--launcher\n"),
        ("wheeljar verify d", "file,d\n"),
    ],
)
def test_completion_offers_commands_options_and_files(command_line, expected):
    completion_env = {
        "_WHEELJAR_COMPLETE": "bash_complete",
        "COMP_WORDS": command_line,
        "COMP_CWORD": command_line.count(" "),
    }
    assert processes.run_wheeljar(env=completion_env).stdout == expected


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_completion_script(shell):
    assert f"{shell}_complete" in processes.run_wheeljar(env={"_WHEELJAR_COMPLETE": f"{shell}_source"}).stdout
