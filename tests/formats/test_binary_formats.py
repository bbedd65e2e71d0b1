"""The zip reader, compared with ``zipfile``, and the index format."""

import io
import zipfile
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.index_tables import create_index

from wheeljar import Archive, WheeljarError
from wheeljar.boot.archive import index
from wheeljar.boot.archive.regions import RandomAccessFile, Region

NAMES = st.text("ab/é€ .", min_size=1, max_size=8).filter(lambda name: not name.endswith("/"))
FILES = st.dictionaries(
    NAMES, st.binary(max_size=60) | st.just(b"PK\5\6" + bytes(18)) | st.just(b"ab" * 900), max_size=4
)
LAYOUTS = st.fixed_dictionaries(
    {
        "prefix": st.sampled_from([b"", b"#!/bin/sh\n", b"PK\3\4" * 30]),
        "prefix_is_counted": st.booleans(),
        "comment": st.sampled_from([b"", b"a comment", b"x" * 0xFFFF]),
        "zip64": st.booleans(),
        "streamed": st.booleans(),
    }
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("formats") / "file"


class Pipe(io.BytesIO):
    """Makes ``zipfile`` write sizes after the data, as Java does."""

    def seek(self, *position):
        raise OSError


def create_zip(files, method, *, prefix, prefix_is_counted, comment, zip64, streamed):
    output = Pipe() if streamed else io.BytesIO()
    if prefix_is_counted:
        output.write(prefix)
    with (
        mock.patch("zipfile.ZIP64_LIMIT", -1 if zip64 else zipfile.ZIP64_LIMIT),
        zipfile.ZipFile(output, "w") as archive,
    ):
        archive.comment = comment
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, (2001, 2, 3, 4, 5, 6))
            entry.comment, entry.extra = name.encode(), b"\xfe\xca\0\0"
            archive.writestr(entry, data, method)
    return output.getvalue() if prefix_is_counted else prefix + output.getvalue()


def assert_matches_zipfile(archive, data):
    with zipfile.ZipFile(io.BytesIO(data)) as expected:
        assert archive.entries() == expected.namelist()
        for info in expected.infolist():
            entry = archive.central_directory.get_entry(info.filename)
            assert (entry.size, entry.date_time, entry.comment) == (info.file_size, info.date_time, info.comment)
            assert archive.read(info.filename) == expected.read(info)


@given(FILES, st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]), LAYOUTS, LAYOUTS)
def test_nested_zip_reader_matches_zipfile(file, files, method, inner_layout, outer_layout):
    inner = create_zip(files, method, **inner_layout)
    outer = create_zip({**files, "inner.whl": inner}, zipfile.ZIP_STORED, **outer_layout)
    file.write_bytes(outer)
    with Archive.open(file) as archive:
        assert_matches_zipfile(archive, outer)
        assert_matches_zipfile(archive.nested("inner.whl"), inner)


@given(FILES, LAYOUTS, st.integers(0), st.integers(1, 255))
def test_corrupt_zip_gives_error_or_correct_bytes(file, files, layout, position, mask):
    data = bytearray(create_zip(files, zipfile.ZIP_DEFLATED, **{**layout, "comment": b""}))
    data[position % len(data)] ^= mask
    file.write_bytes(data)
    try:
        with Archive.open(file) as archive:
            contents = [archive.read(name) for name in archive.entries()]
    except WheeljarError:
        return
    assert set(contents) <= set(files.values())


@pytest.mark.parametrize(
    ("method", "expected_error"), [(zipfile.ZIP_DEFLATED, "in place"), (zipfile.ZIP_BZIP2, "deflate")]
)
def test_compressed_nested_zip_is_rejected(file, method, expected_error):
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("inner.whl", "")
    with Archive.open(file) as archive, pytest.raises(WheeljarError, match=expected_error):
        archive.nested("inner.whl")


SPANS = st.tuples(*[st.integers(0, 1 << 40)] * 4, st.booleans())
PATHS = st.builds(
    lambda directories, name: "/".join([*directories, name]),
    st.lists(st.sampled_from("abé"), max_size=3),
    st.sampled_from("xyz"),
)
WHEELS = st.lists(
    st.dictionaries(PATHS, st.binary(max_size=9) | st.tuples(SPANS, st.integers(0, 15), st.none() | SPANS), max_size=6),
    max_size=3,
)


def read_index_wheels(path):
    def read_files(row, record):
        entries, directories = record
        files = {name: index.decode_file_record(entry) for name, entry in entries.items()}
        for directory, span in directories.items():
            files |= {
                f"{directory}/{name}": content
                for name, content in read_files(row, table.load_record(row, span)).items()
            }
        return files

    with closing(RandomAccessFile(str(path))) as opened:
        table = index.ArchiveIndex(Region(opened))
        return [read_files(row, row.roots[index.SITE]) for row in table.rows]


@given(WHEELS)
def test_index_round_trips(file, wheels):
    file.write_bytes(create_index(wheels))
    assert read_index_wheels(file) == wheels


@given(WHEELS, st.integers(0), st.integers(1, 255), st.booleans())
def test_index_corruption_is_detected_at_any_byte(file, wheels, position, mask, is_truncated):
    data = bytearray(create_index(wheels))
    data[position % len(data)] ^= mask
    file.write_bytes(data[: position % len(data)] if is_truncated else data)
    with pytest.raises(WheeljarError, match="damaged"):
        read_index_wheels(file)
