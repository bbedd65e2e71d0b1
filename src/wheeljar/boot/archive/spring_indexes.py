"""``classpath.idx`` and ``layers.idx``, in Spring Boot's grammar. They look like YAML, but have no escapes."""

from collections.abc import Iterator
from itertools import chain

from ..system.errors import WheeljarError

CLASSPATH_ENTRY = "BOOT-INF/classpath.idx"
LAYERS_ENTRY = "BOOT-INF/layers.idx"


def serialize_classpath(entries: list[str]) -> bytes:
    return "".join(f'- "{_validate_entry_name(entry)}"\n' for entry in entries).encode()


def parse_classpath(data: bytes, name: str = CLASSPATH_ENTRY) -> list[str]:
    entries = []
    for line_number, line in _split_lines(data, name):
        entry = _strip_delimiters(line, '- "', '"')
        if entry is None:
            raise _create_syntax_error(name, line_number)
        entries.append(entry)
    return entries


class LayersIndex:
    """Layers in order, each with its entry names, and its directories ending in ``/``."""

    def __init__(self, entries_by_layer: dict[str, list[str]]) -> None:
        self.entries_by_layer = entries_by_layer
        #: For each name, the index and name of the first layer that lists it.
        self._first_layer_by_name: dict[str, tuple[int, str]] = {}
        for index, layer in enumerate(entries_by_layer):
            for name in entries_by_layer[layer]:
                self._first_layer_by_name.setdefault(name, (index, layer))

    @classmethod
    def parse(cls, data: bytes, name: str = LAYERS_ENTRY) -> "LayersIndex":
        entries_by_layer: dict[str, list[str]] = {}
        layer_entries = None
        for line_number, line in _split_lines(data, name):
            if (layer := _strip_delimiters(line, '- "', '":')) is not None and is_layer_name(layer):
                layer_entries = entries_by_layer.setdefault(layer, [])
            elif (entry := _strip_delimiters(line, '  - "', '"')) is not None and layer_entries is not None:
                layer_entries.append(entry)
            else:
                raise _create_syntax_error(name, line_number)
        return cls(entries_by_layer)

    @classmethod
    def from_entries(cls, layer_order: list[str], layer_by_entry: dict[str, str]) -> "LayersIndex":
        """Build the index. A directory whose entries are all in one layer is listed instead of those entries."""
        layers_by_directory: dict[str, set[str]] = {}
        for entry, layer in layer_by_entry.items():
            for directory in _iter_parent_directories(entry):
                layers_by_directory.setdefault(directory, set()).add(layer)
        names: dict[str, set[str]] = {layer: set() for layer in layer_order}
        for entry, layer in layer_by_entry.items():
            parents = _iter_parent_directories(entry)
            names[layer].add(next((parent for parent in parents if len(layers_by_directory[parent]) == 1), entry))
        return cls({layer: sorted(entries) for layer, entries in names.items()})

    def to_bytes(self) -> bytes:
        lines = []
        for layer, entries in self.entries_by_layer.items():
            lines.append(f'- "{layer}":\n')
            lines += [f'  - "{_validate_entry_name(entry)}"\n' for entry in entries]
        return "".join(lines).encode()

    def find_layer(self, entry: str) -> str:
        """Return the first layer that lists ``entry`` or one of its parent directories."""
        if matches := [
            self._first_layer_by_name[name]
            for name in chain([entry], _iter_parent_directories(entry))
            if name in self._first_layer_by_name
        ]:
            return min(matches)[1]
        raise WheeljarError(f"the layers index puts {entry} in no layer. Build the archive again.")


def is_layer_name(name: str) -> bool:
    return name.isascii() and name.replace("-", "a").isalnum()


def _iter_parent_directories(entry: str) -> Iterator[str]:
    return (entry[: index + 1] for index, character in enumerate(entry) if character == "/")


def _split_lines(data: bytes, name: str) -> list[tuple[int, str]]:
    try:
        lines = data.decode("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise WheeljarError(f"{name} is not UTF-8. Build the archive again.") from None
    return [(line_number, line.rstrip()) for line_number, line in enumerate(lines, 1) if line.strip()]


def _strip_delimiters(line: str, opening: str, closing: str) -> str | None:
    if len(line) > len(opening + closing) and line.startswith(opening) and line.endswith(closing):
        return line[len(opening) : -len(closing)]
    return None


def _validate_entry_name(entry: str) -> str:
    if "\n" in entry or "\r" in entry:
        raise WheeljarError(f"{entry!r} cannot go into an index. Remove the line break from its name.")
    return entry


def _create_syntax_error(name: str, line_number: int) -> WheeljarError:
    return WheeljarError(f"line {line_number} of {name} is malformed. Build the archive again.")
