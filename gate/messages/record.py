"""What the gate emits: a topic without its prefix, a key and JSON bytes."""

from collections.abc import Sequence
from typing import NamedTuple

Headers = Sequence[tuple[str, bytes]]
UNEDITED = "gate-unedited"
"""A header of a release that the gate has shortened or reworded: the version before that, for the console."""
MOVED = "gate-moved"
"""A header of the receipt of a release that `gate move` hands to executors: when it did, in Unix seconds."""


class Record(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    headers: Headers = ()
