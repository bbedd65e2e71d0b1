"""Fuzzes one parser. Only WheeljarError may come out of it, quickly and in bounded memory.

Run by hand, after `pip install atheris`, with any of libFuzzer's options:

    PYTHONPATH=tests python tests/fuzz/fuzz_formats.py zip -max_total_time=60
"""

import contextlib
import io
import sys
import tempfile
import zipfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wheeljar"]):
    from support.index_tables import create_index

    from wheeljar.boot.archive import index, manifest, spring_indexes, targets
    from wheeljar.boot.archive.archive import Archive
    from wheeljar.boot.archive.regions import RandomAccessFile, Region
    from wheeljar.boot.system.errors import WheeljarError
    from wheeljar.boot.tools import extraction, inspection, verification
    from wheeljar.boot.tools.urls import JarUrl

LIMITS = ["-timeout=5", "-rss_limit_mb=512", "-malloc_limit_mb=256", "-max_len=4096"]
MANIFEST = b"Spring-Boot-Layers-Index: layers.idx\r\nWords: a%20b %\r\n c\r\n\r\n"
TARGET = b"Name: t\r\nIndex: i\r\nPython-From: 3.10.0\r\nPython-Below: 3.12.0\r\nSystems: linux\r\nLibc: glibc 2.17\r\n"
LAYERS = b'- "one":\n  - "BOOT-INF/lib/"\n- "two":\n  - "META-INF/"\n  - "layers.idx"\n'


def read_manifest(data, temp_directory):
    parsed = manifest.Manifest.parse(data)
    manifest.split_words(parsed.get("Words"))
    assert manifest.Manifest.parse(parsed.to_bytes()).main.items() == parsed.main.items()


def read_targets(data, temp_directory):
    targets.describe_targets(targets.read_targets(manifest.Manifest.parse(data), "the archive"))


def read_spring_indexes(data, temp_directory):
    with contextlib.suppress(WheeljarError):
        spring_indexes.parse_classpath(data)
    spring_indexes.LayersIndex.parse(data).find_layer("BOOT-INF/lib/a.jar")


def read_url(data, temp_directory):
    JarUrl.parse(data.decode(errors="surrogateescape"))


def read_index(data, temp_directory):
    (temp_directory / "input").write_bytes(data)
    with contextlib.closing(RandomAccessFile(str(temp_directory / "input"))) as file:
        table = index.ArchiveIndex(Region(file))
        for row in table.rows:
            for span in row.roots[index.SITE][1].values():
                table.load_record(row, span)


def read_zip(data, temp_directory):
    (temp_directory / "input").write_bytes(data)
    with Archive.open(temp_directory / "input") as archive:
        for name in archive.entries():
            with contextlib.suppress(WheeljarError):
                archive.read(name)
            with contextlib.suppress(WheeljarError):
                nested = archive.nested(name)
                list(map(nested.read, nested.entries()))


def run_tools(data, temp_directory):
    (temp_directory / "input").write_bytes(data)
    with (
        Archive.open(temp_directory / "input") as archive,
        tempfile.TemporaryDirectory(dir=temp_directory) as destination,
    ):
        verification.verify_archive(archive)
        list(inspection.format_report(inspection.inspect_archive(archive), "#"))
        extraction.extract_archive(archive, destination, launcher=True, layers=True)


def create_zip(entries, method=zipfile.ZIP_STORED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return output.getvalue()


def create_jar_seeds():
    library = create_zip({"a": "text " * 20, "a.dist-info/RECORD": "a,sha256=x,1\n"}, zipfile.ZIP_DEFLATED)
    entries = {manifest.ENTRY: MANIFEST, "layers.idx": LAYERS, "BOOT-INF/lib/a-1.jar": library}
    plain, limit, zipfile.ZIP64_LIMIT = create_zip(entries), zipfile.ZIP64_LIMIT, -1
    zip64, zipfile.ZIP64_LIMIT = create_zip(entries), limit
    return [plain, b"#!/bin/sh\n" + zip64]


PARSERS = {
    "manifest": (read_manifest, [MANIFEST + TARGET]),
    "targets": (read_targets, [MANIFEST + TARGET]),
    "spring": (read_spring_indexes, [LAYERS, b'- "a.jar"\n']),
    "url": (read_url, [b"jar:file://localhost/a%20b!/c!/d", b"jar:nested:/a/!b!/c"]),
    "index": (read_index, [create_index([{"a/b": b"c"}])]),
    "zip": (read_zip, create_jar_seeds()),
    "tools": (run_tools, create_jar_seeds()),
}


def main(name, *options):
    parser, seeds = PARSERS[name]
    temp_directory = Path(tempfile.mkdtemp(prefix="fuzz-"))
    (temp_directory / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (temp_directory / "corpus" / str(number)).write_bytes(seed)

    def parse_input(data):
        with contextlib.suppress(WheeljarError):
            parser(data, temp_directory)

    atheris.Setup(
        [sys.argv[0], *LIMITS, f"-artifact_prefix={temp_directory}/", *options, str(temp_directory / "corpus")],
        parse_input,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    if sys.argv[1:2] not in ([name] for name in PARSERS):
        sys.exit(f"{__doc__}\nParsers: {', '.join(PARSERS)}")
    main(*sys.argv[1:])
