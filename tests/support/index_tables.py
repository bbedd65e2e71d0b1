"""Writes an index without building an archive."""

import inspect

from wheeljar.boot.archive import index


def create_index(wheels):
    """Return the index bytes for ``wheels``, each a mapping of paths to files. Other row fields are None."""
    rows, parts = [], b""
    for number, files in enumerate(wheels):
        writer = index.SegmentWriter()
        fields = dict.fromkeys(inspect.signature(index.WheelRow).parameters)
        fields.update(name=f"w{number}", segment_offset=len(parts), roots={index.SITE: writer.add_tree(files)})
        rows.append(index.WheelRow(**fields))
        parts += writer.data
    return index.serialize_header(b"\1\2\r\n", rows) + parts
