"""Takes a state back from a time that was set by mistake. Waits and budgets keep the time they had left."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import Any

import msgspec

from gate.controller.case import Case
from gate.controller.workload import QUEUE, ReviewAges
from gate.state import KINDS, Change, Store, packed, parts_of, unpacked

_INSTANTS = ("now", "due", "since", "first", "last", "at", "until")
"""The name of a stored field that holds one of the gate's own times ends in one of these words."""


def rewound(store: Store, now: float, to: float) -> Iterator[Change]:
    """The changes that move each time after `to` back by as much as the clock, which stands at `now`."""

    def shift(instant: float) -> float:
        return to + (instant - now) if instant > to else instant

    def moved(value: Any, name: str = "") -> Any:
        if isinstance(value, msgspec.Struct):
            fields = {it: moved(getattr(value, it), it) for it in value.__struct_fields__}
            return msgspec.structs.replace(value, **fields)
        if type(value) in (list, tuple):
            return [moved(item) for item in value]
        if type(value) is dict:
            return {key: moved(item) for key, item in value.items()}
        return shift(value) if type(value) is float and name.rpartition("_")[2] in _INSTANTS else value

    dues = {key: shift(due) for due, key in store.timers((-inf, ""), inf, -1)}
    queues: dict[str, ReviewAges] = defaultdict(ReviewAges)  # filed by time, so counted again from the cases
    for key in list(store.keys("")):
        entry = moved(unpacked(key, store.read(key) or b"", KINDS[parts_of(key)[0]].struct))
        if isinstance(entry, Case) and entry.waiting and entry.waiting.route == "human":
            queues[QUEUE.key(entry.agent)].count(entry.waiting.since, 1)
        yield Change(key, packed(entry), dues.get(key))
    yield from (Change(key, packed(queue), None) for key, queue in queues.items())
