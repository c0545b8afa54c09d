"""Fills one transaction: takes events in order, fires timers between them, and forwards what is not ours."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from gate.controller.core import Core
from gate.kafka.manifest import CHANGELOG, FORWARDED, output_partition, partition_of
from gate.kafka.topics import Layout
from gate.messages.decode import Inbound
from gate.messages.record import Record
from gate.worker.feed import Event, Feed, Place
from gate.worker.overtaking import Move, Overtaking
from gate.worker.poison import Suspects, run_within
from gate.worker.transaction import Outgoing

_MOST_BYTES = 8 * 2**20
_READ_AHEAD = 32
_LIGHT_BYTES = 4_096
_LIGHT_BYTES_WITH_CONVERSATION = 65_536
_MOST_SECONDS = 0.2  # other partitions, heartbeats and probes share the event loop


@dataclass(slots=True)
class Pending:
    """What one transaction holds, besides the core's changes."""

    steps: list[str] = field(default_factory=list)
    records: list[Outgoing] = field(default_factory=list)
    bytes: int = 0
    input_times: list[float] = field(default_factory=list)


Step = tuple[str, Callable[[Pending, bool], None]]
"""A name that is the same on every worker, and what does the step or, if it is poison, sets it aside."""


class BrokenTimer(Exception):
    """The earliest timer can be neither fired nor given up on."""

    def __init__(self, step: str, key: str) -> None:
        self.step, self.key = step, key


class Decider:
    def __init__(
        self,
        core: Core,
        feed: Feed,
        overtaking: Overtaking,
        layout: Layout,
        partition: int,
        suspects: Suspects,
        step_seconds: float,
    ) -> None:
        self._core, self._feed, self._overtaking = core, feed, overtaking
        self._layout, self._partition, self._suspects = layout, partition, suspects
        self._partitions = layout.counts[CHANGELOG]
        self._step_seconds = step_seconds
        self._steps: Iterator[Step] = iter(())
        self._ahead: dict[Place, Inbound] = {}
        self._most_steps = 0
        self._step: Step | None = None
        self.held_at: float | None = None
        """Timers are due by this time, but other partitions may hold answers that come first."""

    def plan(self, timers_until: float) -> str | None:
        """The name of the step that `fill` will begin with, if there is anything to do."""
        self.held_at = None
        self._steps = self._in_order(timers_until)
        self._step = next(self._steps, None)
        return self._step[0] if self._step else None

    def fill(self, most_steps: int) -> Pending:
        try:
            return run_within(self._step_seconds, partial(self._fill, most_steps))
        except BrokenTimer:
            raise
        except Exception as error:
            if self._step:
                self._suspects.failed([self._step[0]], error)
            raise

    def _fill(self, most_steps: int) -> Pending:
        work, suspects, self._most_steps = Pending(), self._suspects, most_steps
        deadline = time.monotonic() + _MOST_SECONDS
        while self._step:
            name, run = self._step
            is_alone = suspects.goes_alone(name)
            if is_alone and work.steps:
                break
            run(work, suspects.is_poison(name))
            work.steps.append(name)
            self._step = None
            is_full = len(work.steps) >= most_steps or work.bytes >= _MOST_BYTES
            if not (is_alone or is_full or time.monotonic() > deadline):
                self._step = next(self._steps, None)
        return work

    def _in_order(self, timers_until: float) -> Iterator[Step]:
        if self._feed.drained_to:
            for move, command in self._overtaking.moves():
                yield f"{move} {command.source} {command.offset}", partial(self._overtake, move, command)
        while not self._feed.unreadable_commands:  # one of them may be a withdrawal
            event, now = self._feed.peek(), self._feed.present
            if timer := self._core.next_due(now):
                due, key = timer
                if due > timers_until:
                    self.held_at = now
                    return
                name = f"timer {due!r} {key}"
                yield name, partial(self._fire_timer, name, key, min(now, timers_until))
            elif event is None or (event := self._feed.readable(event)) is None:
                return
            else:
                yield f"{event.source} {event.offset}", partial(self._take_turn, event)

    def _fire_timer(self, name: str, key: str, now: float, work: Pending, is_poison: bool) -> None:
        if not is_poison:
            self._emit(work, self._core.tick(now, 1, time.time()))
        elif not self._suspects.quarantine_fails_too:
            self._emit(work, self._core.quarantine_timer(now))
        else:
            raise BrokenTimer(name, key)

    def _take_turn(self, event: Event, work: Pending, is_poison: bool) -> None:
        if event.place in self._overtaking.applied:
            pass
        elif is_poison:
            self._set_aside(work, event, event.time)
        elif self._pass_on(work, event, inbound := self._read(event, work)):
            self._emit(work, self._core.handle(inbound, event.time, time.time()))
            work.input_times.append(event.time)
            for withdrawal in self._overtaking.undone_by(inbound):
                self._emit(work, self._core.handle(withdrawal, event.time, time.time(), is_trusted=True))
        if event.topic == "control":
            self._overtaking.reached(event)
        self._feed.pop()

    def _read(self, event: Event, work: Pending) -> Inbound:
        """Only small proposals are read ahead, and never on probation, so none takes another's blame."""
        if (
            event.place not in self._ahead
            and work.steps
            and self._most_steps > _READ_AHEAD
            and _is_light(event)
            and not event.translation  # its size says little of its cost
        ):
            events = map(self._feed.readable, filter(_is_light, self._feed.coming(_READ_AHEAD)))
            coming = [(it, it.inbound()) for it in events if it and not it.translation]
            self._ahead = {it.place: inbound for it, inbound in coming}
            own = [(inbound, it.time) for it, inbound in coming if self._owner(inbound) == self._partition]
            self._core.read_ahead([it for it in own if len(it[0].canonical) <= _LIGHT_BYTES])
        return self._ahead.pop(event.place, None) or event.inbound()

    def _owner(self, inbound: Inbound) -> int:
        return self._partition if inbound.agent is None else partition_of(inbound.agent, self._partitions)

    def _overtake(self, move: Move, event: Event, work: Pending, is_poison: bool) -> None:
        # At the backlog's time. The command's own would expire cases whose answers are still unread.
        now = self._feed.present
        if self._core.has_due(now):
            now = 0.0  # the core's clock stays where it is
        if is_poison:
            self._set_aside(work, event, now)
            self._overtaking.note_applied(event, None)
        elif move == "read":
            self._overtaking.read(event)
        elif move == "forward":
            self._pass_on(work, event, event.inbound())
            self._overtaking.forwarded.add(event.offset)
        else:
            inbound = self._overtaking.vouched_for(event)
            self._emit(work, self._core.handle(inbound, now, time.time(), is_trusted=True))
            self._overtaking.note_applied(event, inbound)
            work.input_times.append(event.time)

    def _set_aside(self, work: Pending, event: Event, now: float) -> None:
        error = f"the gate cannot get through this record: {self._suspects.error}"
        inbound = event.unread(error) if self._suspects.quarantine_fails_too else event.inbound()
        self._emit(work, self._core.quarantine(inbound, now, error))

    def _pass_on(self, work: Pending, event: Event, inbound: Inbound) -> bool:
        """Forward it to the other partitions that must have it. Returns whether this one must."""
        if event.source == FORWARDED:
            return True
        owner = self._owner(inbound)
        if event.source != "control" or event.offset not in self._overtaking.forwarded:
            for partition in range(self._partitions) if inbound.is_broadcast else (owner,):
                if partition != self._partition:
                    record = event.forwarded()
                    work.records.append((partition, record))
                    work.bytes += len(record.value)
        return owner == self._partition

    def _emit(self, work: Pending, records: list[Record]) -> None:
        counts = self._layout.counts
        for record in records:
            work.records.append((output_partition(record, self._partition, counts[record.topic]), record))
            work.bytes += len(record.value)


def _is_light(event: Event) -> bool:
    return event.topic == "proposals" and len(event.value or b"") <= _LIGHT_BYTES_WITH_CONVERSATION
