"""The manifest, Spring Boot's indexes, properties and URLs."""

import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeljar import WheeljarError
from wheeljar.boot.archive import spring_indexes
from wheeljar.boot.archive.manifest import Attributes, Manifest, join_words, split_words
from wheeljar.boot.archive.properties import serialize_properties
from wheeljar.boot.archive.spring_indexes import LayersIndex
from wheeljar.boot.tools.urls import JarUrl


def create_text_strategy(without="", **options):
    letters = st.characters(codec="utf-8", exclude_characters=without)
    return st.text(
        st.sampled_from([character for character in ' %20:"=#!/\\é€\t\n' if character not in without]) | letters,
        **options,
    )


NAMES = st.text("abZ09_-", min_size=1, max_size=70)
VALUES = st.builds(lambda text, count: text * count, create_text_strategy("\0\r\n"), st.integers(1, 40))
SECTIONS = st.lists(st.tuples(NAMES, VALUES), min_size=1, max_size=4, unique_by=lambda item: item[0].lower())
ENTRIES = st.lists(st.sampled_from(["a", "b", "a b", 'é"']), min_size=1, max_size=4).map("/".join)


@given(st.lists(SECTIONS, min_size=1, max_size=3), st.sampled_from([b"\r\n", b"\n", b"\r"]), st.booleans())
def test_manifest_round_trips_with_any_newline_or_bom(sections, newline, with_bom):
    main, *others = (Attributes(dict(items)) for items in sections)
    data = Manifest(main, others).to_bytes()
    assert data.endswith(b"\r\n") and max(map(len, data.split(b"\r\n"))) <= 72
    parsed = Manifest.parse((b"\xef\xbb\xbf" if with_bom else b"") + data.replace(b"\r\n", newline))
    assert [section.items() for section in [parsed.main, *parsed.sections]] == sections


def test_manifest_names_are_case_insensitive_and_last_wins():
    assert Manifest.parse(b"Start-Class: a\r\nSTART-CLASS: b\r\n")["start-class"] == "b"


@pytest.mark.parametrize(
    "line", [b"Name:value", b"Na me: value", b": value", b"Name: \xff", b"Name: \0", b"N" * 71 + b": v"]
)
def test_invalid_manifest_line_is_reported(line):
    with pytest.raises(WheeljarError, match="line 2 "):
        Manifest.parse(b"Manifest-Version: 1.0\r\n" + line + b"\r\n")


@pytest.mark.parametrize("value", ["a\nMain-Class: b", "a\rb", "a\0"])
def test_manifest_value_cannot_add_line(value):
    with pytest.raises(WheeljarError):
        Manifest(Attributes({"Name": value}), []).to_bytes()


@given(st.lists(create_text_strategy()))
def test_word_list_round_trips_through_attribute(words):
    data = Manifest(Attributes({"Words": join_words(words)}), []).to_bytes()
    assert split_words(Manifest.parse(data)["Words"]) == words


@given(st.lists(create_text_strategy("\r\n", min_size=1)), st.sampled_from([b"\n", b"\r\n", b"\n\n"]))
def test_classpath_round_trips(entries, newline):
    assert (
        spring_indexes.parse_classpath(spring_indexes.serialize_classpath(entries).replace(b"\n", newline)) == entries
    )


@given(st.dictionaries(ENTRIES, st.sampled_from(["one", "two", "three"])))
def test_layers_index_round_trips(layer_of):
    order = ["one", "empty", "two", "three"]
    parsed = LayersIndex.parse(LayersIndex.from_entries(order, layer_of).to_bytes())
    assert list(parsed.entries_by_layer) == order
    assert {entry: parsed.find_layer(entry) for entry in layer_of} == layer_of


@given(st.lists(st.lists(ENTRIES | ENTRIES.map("{}/".format), max_size=4), max_size=4), ENTRIES)
def test_first_matching_layer_wins(lists, entry):
    layers = LayersIndex({f"layer-{number}": names for number, names in enumerate(lists)})
    matching = [
        layer
        for layer, names in layers.entries_by_layer.items()
        if any(entry == name or (name.endswith("/") and entry.startswith(name)) for name in names)
    ]
    if matching:
        assert layers.find_layer(entry) == matching[0]
    else:
        with pytest.raises(WheeljarError, match="in no layer"):
            layers.find_layer(entry)


@pytest.mark.parametrize("data", [b'  - "orphan"\n', b'- "../up":\n', b'- "a":\n- "b"\n', b"\xff"])
def test_invalid_layers_index_is_rejected(data):
    with pytest.raises(WheeljarError, match=r"layers\.idx"):
        LayersIndex.parse(data)


def parse_java_properties(data):
    """Parse ``data`` as ``java.util.Properties.load`` does, without line continuations."""

    def unescape(text):
        escapes = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
        units = re.sub(
            r"\\u(\w{4})|\\(.)",
            lambda match: chr(int(match[1], 16)) if match[1] else escapes.get(match[2], match[2]),
            text,
        )
        return units.encode("utf-16", "surrogatepass").decode("utf-16")

    lines = [line.lstrip(" \t\f") for line in re.split("\r\n|\r|\n", data.decode("latin-1"))]
    pairs = [
        re.fullmatch(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)", line)
        for line in lines
        if line[:1] not in "#!"
    ]
    return {unescape(pair[1]): unescape(pair[2]) for pair in pairs}


@given(st.dictionaries(create_text_strategy(), create_text_strategy()))
def test_properties_round_trip(values):
    assert parse_java_properties(serialize_properties(values)) == values


@given(
    create_text_strategy("\0", min_size=1).filter(lambda path: path[:2] != "//"),
    st.lists(create_text_strategy(min_size=1), min_size=1, max_size=4),
)
def test_url_round_trips(path, entries):
    assert JarUrl.parse("jar:file:" + "!/".join(map(quote, [path, *entries]))) == (path, tuple(entries))


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("jar:file:/a%21/app.jar!/lib/x.jar!/y", "/a!/app.jar"),
        ("jar:nested:/a%21/app.jar/!lib/x.jar!/y", "/a!/app.jar"),
        ("jar:nested:///app.jar/!lib/x.jar!/y", "/app.jar"),
        ("JAR:FILE://localhost/app.jar!/lib/x.jar!/y", "/app.jar"),
        ("jar:file:my app.jar!/lib/x.jar!/y", "my app.jar"),
    ],
)
def test_url_parser_accepts_each_form(url, path):
    assert JarUrl.parse(url) == (path, ("lib/x.jar", "y"))


@pytest.mark.parametrize(
    "url",
    [
        "",
        "file:a!/b",
        "jar:http://host/a!/b",
        "jar:file://host/a!/b",
        "jar:file:a!/",
        "jar:nested:a!/b",
        "jar:file:%00!/b",
    ],
)
def test_url_without_local_entry_is_rejected(url):
    with pytest.raises(WheeljarError):
        JarUrl.parse(url)
