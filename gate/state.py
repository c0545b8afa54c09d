"""The core's memory: typed entries and their timers, in front of a store that the host provides.

The core only reads the store. What it changes waits here until the host drains it, makes it durable and
writes it to the store. Nothing here may depend on when that happens, so batching never changes a decision.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import blake2b
from math import inf
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec

FORMAT = 3
"""Version of the keys and values below. Changing a stored struct other than by adding a default raises it."""
READABLE = (1, 2, 3)
"""The values of earlier formats are read as they are."""

PLAIN_IN_FORMAT_1 = ("budget", "idempotency")
"""The kinds whose keys ended in a sender's text, where they now have its digest."""

ERASURE_KIND = "erasure"
"""A store that is given such an entry also wipes from its disk all that it has deleted."""

SEPARATOR = "\x1f"  # no name or id may hold a control character, so keys cannot collide
_MOST_CACHED = 20_000
_SMALL_BYTES = 200
_TIMER_WINDOW_SECONDS = 60.0
_TIMERS_PER_WINDOW = 2_000

Entry = TypeVar("Entry", bound=msgspec.Struct)
Timer = tuple[float, str]


def key_of(*kind_and_names: str) -> str:
    return SEPARATOR.join(kind_and_names)


def parts_of(key: str) -> list[str]:
    return key.split(SEPARATOR)


def _with_digest(*parts: str) -> str:
    return key_of(*parts[:-1], "", blake2b(parts[-1].encode(), digest_size=16).hexdigest())


def present_key(stored: str) -> str:
    """What a host renames an earlier format's entry to, before the core reads the store."""
    parts = parts_of(stored)
    return _with_digest(*parts) if parts[0] in PLAIN_IN_FORMAT_1 and parts[-2] else stored


KINDS: dict[str, "Kind[Any]"] = {}
"""Every declared kind, by the first part of its keys."""


class Kind(Generic[Entry]):
    """One kind of stored entry, declared once, in the module that owns it.

    An entry whose timer comes due is forgotten, unless its owner has asked for it with `State.on_timer`.
    """

    def __init__(
        self, name: str, struct: type[Entry], *, by_model: bool = False, codec: "Codec[Entry] | None" = None
    ) -> None:
        """`by_model`: its keys go on with an agent and a model, and are deleted when that model retires."""
        assert name not in KINDS, f"{name} is declared twice"
        self.name, self.struct, self.by_model = name, struct, by_model
        KINDS[name] = self
        if codec:
            _CODECS[struct] = codec

    def key(self, *names: str) -> str:
        return SEPARATOR.join((self.name, *names))

    def get(self, state: "State", *names: str) -> Entry | None:
        key = SEPARATOR.join((self.name, *names))
        cached: dict[str, Entry | None] = state._cached
        return cached[key] if key in cached else state.get(key, self.struct)

    def get_by_digest(self, state: "State", *names: str) -> Entry | None:
        return state.get(self.digest_key(*names), self.struct)

    def delete_by_digest(self, state: "State", *names: str) -> None:
        if state.get(key := self.digest_key(*names), self.struct) is not None:
            state.delete(key)

    def digest_key(self, *names: str) -> str:
        """For a last name that is a sender's text, which must not outlive an erasure."""
        return _with_digest(self.name, *names)


class Codec(Protocol[Entry]):
    """For a kind that is not stored as its struct's array."""

    def pack(self, entry: Entry) -> bytes: ...

    def unpack(self, key: str, stored: bytes) -> Entry: ...


_CODECS: dict[type, Codec[Any]] = {}


def packed(entry: msgspec.Struct) -> bytes:
    codec = _CODECS.get(type(entry))
    return codec.pack(entry) if codec else _encode(entry)


def unpacked(key: str, stored: bytes, struct: type[Entry]) -> Entry:
    codec = _CODECS.get(struct)
    entry: Entry = codec.unpack(key, stored) if codec else _decoder(struct).decode(stored)
    return entry


class Change(NamedTuple):
    key: str
    value: bytes | None  # None deletes the entry
    due: float | None


class Store(Protocol):
    def read(self, key: str) -> bytes | None: ...

    def keys(self, prefix: str) -> Iterator[str]:
        """The keys that start with `prefix`."""

    def timers(self, after: Timer, until: float, limit: int) -> list[Timer]:
        """The first `limit` of the (due, key) pairs above `after` whose due is below `until`, in order."""


@cache
def _decoder(kind: type[Any]) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


_encode = msgspec.msgpack.Encoder().encode


class State:
    """`get` returns the live object: after changing it, `put` it, or the change is lost on a restart."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cached: dict[str, Any] = {}
        self._changed: dict[str, float | None] = {}
        # Every timer up to `_window_end` is in the heap; `_dues` tells the live ones from the replaced.
        self._heap: list[Timer] = []
        self._dues: dict[str, float] = {}
        self._window_end: Timer = (-inf, "")
        self._on_timer: dict[str, Callable[[str, float], None]] = {}

    def get(self, key: str, kind: type[Entry]) -> Entry | None:
        entry: Entry | None = self._cached.get(key)
        if entry is None and key not in self._cached:
            stored = self._store.read(key)
            entry = self._cached[key] = None if stored is None else unpacked(key, stored, kind)
        return entry

    def put(self, key: str, entry: msgspec.Struct, due: float | None = None) -> None:
        """Keep `entry`. An entry has at most one timer, and every `put` replaces it."""
        self._cached[key] = entry
        self._changed[key] = due
        if due is None or (due, key) > self._window_end:
            self._dues.pop(key, None)
        elif self._dues.get(key) != due:
            self._dues[key] = due
            heapq.heappush(self._heap, (due, key))

    def delete(self, key: str) -> None:
        self._cached[key] = self._changed[key] = None
        self._dues.pop(key, None)

    def keys(self, kind: Kind[Any], *names: str) -> list[str]:
        """The keys below `kind.key(*names)`, in order. It scans, so it is not for the decision path."""
        prefix = kind.key(*names, "")
        found = {*self._store.keys(prefix), *(key for key in self._changed if key.startswith(prefix))}
        return sorted(key for key in found if key not in self._changed or self._cached[key] is not None)

    def on_timer(self, kind: Kind[Any], handler: Callable[[str, float], None]) -> None:
        """`handler` gets the key and the time, and must `put` or `delete` the entry."""
        self._on_timer[kind.name] = handler

    def fire(self, key: str, now: float) -> None:
        if handler := self._on_timer.get(key.partition(SEPARATOR)[0]):
            handler(key, now)
        else:
            self.delete(key)

    def next_due(self, now: float) -> Timer | None:
        """The earliest timer at or before `now`."""
        while True:
            while self._heap and self._heap[0][0] <= now:
                due, key = self._heap[0]
                if self._dues.get(key) == due:
                    return due, key
                heapq.heappop(self._heap)
            if now < self._window_end[0]:
                return None
            self._widen_window(now + _TIMER_WINDOW_SECONDS)

    def pop_due(self, now: float) -> Timer | None:
        """Take the timer of `next_due`. The caller must `put` or `delete` its entry."""
        if timer := self.next_due(now):
            del self._dues[heapq.heappop(self._heap)[1]]
        return timer

    def drain(self) -> list[Change]:
        """What changed since the last call. The host must write it to the store before the next event."""
        cached, changes = self._cached, []
        for key, due in self._changed.items():
            codec = _CODECS.get(type(entry := cached[key]))
            value = None if entry is None else codec.pack(entry) if codec else _encode(entry)
            changes.append(tuple.__new__(Change, (key, value, due)))  # a third of the cost of `Change(...)`
            # Large entries with a timer are cases: many, and seldom read again soon.
            if value is None or (due is not None and len(value) > _SMALL_BYTES):
                del cached[key]
        self._changed.clear()
        if len(cached) > _MOST_CACHED:
            cached.clear()
        return changes

    def _widen_window(self, until: float) -> None:
        start = self._window_end
        stored = self._store.timers(start, until, _TIMERS_PER_WINDOW)
        end = self._window_end = stored[-1] if len(stored) == _TIMERS_PER_WINDOW else (until, "")
        timers = [timer for timer in stored if timer[1] not in self._changed]
        timers += [
            (due, key) for key, due in self._changed.items() if due is not None and start < (due, key) <= end
        ]
        for due, key in timers:
            self._dues[key] = due
            heapq.heappush(self._heap, (due, key))
