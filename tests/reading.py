"""What the readers make of a source, as plain Python."""

import json

from onepass import _core
from onepass.inputs import sources


def blocks(source, start=None, **options):
    return _core.read_blocks(sources.resolve(source), json.dumps(options), start)


def read(source, start=None, **options):
    """The records as (line, cells), and the messages of the bad rows."""
    found = blocks(source, start, **options)
    return [r for block in found for r in block[0]], [bad for block in found for bad in block[1]]


def rows(source, **options):
    """The records as dicts, of a source that has no bad row."""
    records, bad = read(source, **options)
    assert bad == []
    return [dict(cells) for _, cells in records]


def saved(folder, content, name="log"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
