"""Fills one transaction: takes events in order, fires timers between them, and forwards what is not ours."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from math import inf

from gate.controller.core import Core
from gate.messages.record import Record
from gate.state import Store
from gate.stream.events import Event
from gate.stream.feed import Feed
from gate.stream.manifest import CHANGELOG, FORWARDED, output_partition, partition_of
from gate.stream.poison import Suspects
from gate.stream.topics import Layout
from gate.stream.transaction import Outgoing

_MOST_BYTES = 8 * 2**20
_MOST_SECONDS = 0.2  # other partitions, heartbeats and probes share the event loop
_TIMERS_PER_STEP = 20


@dataclass(slots=True)
class Work:
    """What one transaction holds, besides the core's changes."""

    steps: list[Hashable] = field(default_factory=list)
    records: list[Outgoing] = field(default_factory=list)
    bytes: int = 0
    input_times: list[float] = field(default_factory=list)
    held_at: float | None = None
    """Timers are due by this time, but other partitions may hold answers that come first."""


class BrokenTimer(Exception):
    """The earliest timer can be neither fired nor given up on."""

    def __init__(self, key: str) -> None:
        self.key = key


class Decider:
    def __init__(
        self, core: Core, store: Store, feed: Feed, layout: Layout, partition: int, suspects: Suspects
    ) -> None:
        self._core, self._store, self._feed = core, store, feed
        self._layout, self._partition, self._suspects = layout, partition, suspects
        self._partitions = layout.counts[CHANGELOG]

    def fill(self, most_steps: int, timers_until: float) -> Work:
        work, core, suspects = Work(), self._core, self._suspects
        deadline = time.monotonic() + _MOST_SECONDS
        while len(work.steps) < most_steps and work.bytes < _MOST_BYTES:
            event = self._feed.peek()
            now = self._feed.drained_to if event is None else event.time
            step: Hashable
            if core.has_due(now):
                if now > timers_until and not core.has_due(timers_until):
                    work.held_at = now
                    break
                step, event, now = "timers", None, min(now, timers_until)
            elif event is None:
                break
            else:
                step = event.source, event.offset
            is_alone = suspects.goes_alone(step)
            if is_alone and work.steps:
                break
            try:
                if event is None:
                    self._fire_timers(work, now, is_alone)
                else:
                    self._handle(work, event, suspects.is_poison(step))
                    self._feed.pop()
            except BrokenTimer:
                raise
            except Exception as error:
                suspects.failed([step], error)
                raise
            work.steps.append(step)
            if is_alone or time.monotonic() > deadline:
                break
        return work

    def _fire_timers(self, work: Work, now: float, is_alone: bool) -> None:
        if not self._suspects.is_poison("timers"):
            self._emit(work, self._core.tick(now, 1 if is_alone else _TIMERS_PER_STEP))
        elif not self._suspects.quarantine_fails_too:
            self._emit(work, self._core.quarantine_timer(now))
        else:
            # The transaction is empty, so the store's earliest timer is the core's.
            [(_, key)] = self._store.timers((-inf, ""), inf, 1)
            raise BrokenTimer(key)

    def _handle(self, work: Work, event: Event, is_poison: bool) -> None:
        if is_poison:
            error = f"the gate failed on this record again and again: {self._suspects.error}"
            inbound = event.unread(error) if self._suspects.quarantine_fails_too else event.inbound()
            self._emit(work, self._core.quarantine(inbound, event.time, error))
            return
        inbound = event.inbound()
        if event.source != FORWARDED:
            agent = inbound.agent
            if agent is not None and (owner := partition_of(agent, self._partitions)) != self._partition:
                self._forward(work, event, owner)
                return
            if inbound.is_broadcast:
                for other in range(self._partitions):
                    if other != self._partition:
                        self._forward(work, event, other)
        self._emit(work, self._core.handle(inbound, event.time, time.time()))
        work.input_times.append(event.time)

    def _forward(self, work: Work, event: Event, partition: int) -> None:
        record = event.forwarded()
        work.records.append((partition, record))
        work.bytes += len(record.value)

    def _emit(self, work: Work, records: list[Record]) -> None:
        counts = self._layout.counts
        for record in records:
            work.records.append((output_partition(record, self._partition, counts[record.topic]), record))
            work.bytes += len(record.value)
