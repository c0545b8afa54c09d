"""The records of the compacted topic that holds a partition's state: entries, and the worker's checkpoint."""

import math
import struct

import msgspec

from gate.kafka.errors import StreamError
from gate.kafka.internals import Fetched
from gate.state import FORMAT, READABLE, Change, key_of

_PREAMBLE = struct.Struct(">Hd")  # the state's format, and when the entry's timer is due (NaN for none)
CHECKPOINT = key_of("worker", "checkpoint")
_MOST_WRITERS = 16


class Rewind(msgspec.Struct):
    """What had been handled of an input log when it turned out to have lost its end."""

    offset: int
    time: float
    ahead: list[int] = []

    def covers(self, record: Fetched) -> bool:
        """A record that we have handled cannot have been appended after we did."""
        return record.timestamp / 1000 <= self.time and (
            record.offset < self.offset or record.offset in self.ahead
        )


class Early(msgspec.Struct, array_like=True):
    """A command that was handled before its turn."""

    source: str
    offset: int
    withdrawal: bytes


class Attempt(msgspec.Struct):
    """A batch that a worker is about to decide."""

    id: str
    steps: int
    step: str = ""
    """Its name, if there is just one."""
    strikes: int = 0


class Checkpoint(msgspec.Struct):
    """The last changelog record of every transaction. It holds the offsets, since a group's expire."""

    lineage: str
    """Drawn when the changelog was empty: it tells a recreated topic from the one that a store cached."""
    partitions: int
    sequence: int = 0
    time: float = 0.0
    """No record before the offsets was appended later than this."""
    offsets: dict[str, int] = {}
    handled_ahead: list[int] = []
    """Forwarded records past the offset that are handled already, as they are taken in order of time."""
    writers: dict[str, int] = {}
    """The latest producers and their last sequences. A restored snapshot repeats sequences, but no name."""
    appended: dict[str, float] = {}
    """As `time`, for each topic."""
    rewinds: dict[str, Rewind] = {}
    forwarded_early: list[int] = []
    """Offsets of `control`."""
    applied_early: list[Early] = []
    attempt: Attempt | None = None
    has_present_keys: bool = False
    """Whether the keys that format 1 wrote have been renamed."""
    moves: list[str] = []
    """The ids of the moves that brought embedded gates here."""

    def sign(self, writer: str) -> None:
        self.writers = dict([*(self.writers | {writer: self.sequence}).items()][-_MOST_WRITERS:])


def checkpoint_change(checkpoint: Checkpoint) -> Change:
    return Change(CHECKPOINT, msgspec.msgpack.encode(checkpoint), None)


def encode_change(change: Change) -> tuple[bytes, bytes | None]:
    if change.value is None:
        return change.key.encode(), None
    return change.key.encode(), _PREAMBLE.pack(
        FORMAT, math.nan if change.due is None else change.due
    ) + change.value


def decode_change(key: bytes | None, value: bytes | None) -> Change:
    try:
        name = (key or b"").decode()
        if value is None:
            return Change(name, None, None)
        version, due = _PREAMBLE.unpack_from(value)
    except (UnicodeError, struct.error):
        raise StreamError("the changelog holds a record that no worker wrote") from None
    if version not in READABLE:
        raise StreamError(
            f"the changelog has format {version} and this release reads up to {FORMAT}; upgrade metagate"
        )
    return Change(name, value[_PREAMBLE.size :], None if math.isnan(due) else due)
