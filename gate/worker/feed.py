"""Merges one partition of every input topic in order of time, and knows up to when they are all read."""

import heapq
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition

from gate.kafka.changelog import Checkpoint
from gate.kafka.internals import Fetched
from gate.kafka.manifest import CONSUMED, FORWARDED, INPUTS
from gate.kafka.reader import LOG_APPEND_TIME, LogReader, Page
from gate.kafka.registry.writers import MOST_LOOKUPS, Translation, Waiting, Writers, decode_translated
from gate.kafka.settings import Settings
from gate.messages.decode import Inbound, decode_for_core
from gate.messages.record import Headers, Record

_HEADER_BYTES = 32 * 1024
"""The most that a record's headers may hold, so that it still fits when it is forwarded."""

_ENVELOPE_HEADER = "gate-origin"
_HEADER_OVERHEAD_BYTES = 10
# Within one millisecond, a withdrawal comes before a proposal, and a proposal before what answers it.
_RANKS = {topic: rank for rank, topic in enumerate(sorted(INPUTS, key=lambda name: name != "control"))}

Place = tuple[str, int]
"""The topic and the offset at which this partition read a record."""

_WINDOW_RECORDS = 5_000
_WINDOW_BYTES = 4 * 2**20
_SCOUT_SECONDS = 0.2
_MOST_COMMANDS = 5_000
_MOST_COMMAND_BYTES = 16 * 2**20
_IDLE_SECONDS = 0.25  # also how late a timer may fire on an idle partition


class InputShrank(Exception):
    """A log ends before the place where it was being read."""


class BrokerClock:
    """Never ahead of the broker's, whatever this machine's clock says, so no timer fires early."""

    def __init__(self, append_time: float) -> None:
        self.saw(append_time)

    def saw(self, append_time: float) -> None:
        """The broker has just acknowledged a record that it appended at this time."""
        self._offset = append_time - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset


class Event(NamedTuple):
    """Events sort in the order in which they are handled."""

    time: float
    rank: int
    source: str
    """The topic that it was read from here."""
    offset: int
    topic: str
    """The input topic that it was sent to."""
    origin: tuple[int, int]
    value: bytes | None
    headers: Headers
    translation: Translation | None = None
    """For a value that needs a schema, once `Feed.readable` has found it."""

    @property
    def place(self) -> Place:
        return self.source, self.offset

    def inbound(self) -> Inbound:
        size = sum(
            len(name.encode()) + len(value or b"") + _HEADER_OVERHEAD_BYTES for name, value in self.headers
        )
        if size > _HEADER_BYTES:
            inbound = self.unread(f"the headers have {size:,} bytes; the limit is {_HEADER_BYTES:,}")
        else:
            inbound = decode_translated(
                self.topic, self.value, self.headers, self.translation, decode_for_core
            )
        inbound.origin = self.origin
        return inbound

    def unread(self, error: str) -> Inbound:
        return Inbound(self.topic, self.value, (), error=error, origin=self.origin)

    def forwarded(self) -> Record:
        envelope = msgspec.json.encode(_Envelope(1, self.topic, *self.origin, self.time))
        return Record(FORWARDED, b"", self.value or b"", [(_ENVELOPE_HEADER, envelope), *self.headers])


class _Envelope(msgspec.Struct):
    format: int
    topic: str
    partition: int
    offset: int
    time: float


_read_envelope = msgspec.json.Decoder(_Envelope).decode


def event_of(source: str, partition: int, record: Fetched, time: float) -> Event:
    """The envelope counts only on the internal topic and only in first place, so no sender can supply one."""
    topic, origin, headers = source, (partition, record.offset), record.headers
    if source == FORWARDED and headers and headers[0][0] == _ENVELOPE_HEADER:
        try:
            envelope = _read_envelope(headers[0][1] or b"")
        except msgspec.DecodeError:
            pass  # it keeps the internal topic's name, which makes it a dead letter
        else:
            topic, origin, headers = envelope.topic, (envelope.partition, envelope.offset), headers[1:]
            time = envelope.time
    return Event(
        time, _RANKS.get(topic, len(_RANKS)), source, record.offset, topic, origin, record.value, headers
    )


class _Lane:
    """One topic's records between being fetched and being handled."""

    def __init__(self, name: str, log: TopicPartition, checkpoint: Checkpoint) -> None:
        self.name, self.log = name, log
        offset = checkpoint.offsets.get(name)
        self.rewind = checkpoint.rewinds.get(name)
        self.appended = checkpoint.appended.get(name, checkpoint.time)
        self.is_new = offset is None
        self.position = self.stable_end = self.end = self.scouted = offset or 0
        self.window: deque[int] = deque()
        self.handled_ahead: set[int] = set()
        self.bytes = 0
        self.latest = self.read_to = self.scouted_to = 0.0

    @property
    def is_full(self) -> bool:
        return len(self.window) >= _WINDOW_RECORDS or self.bytes >= _WINDOW_BYTES

    def has_handled(self, record: Fetched) -> bool:
        return record.offset in self.handled_ahead or (self.rewind is not None and self.rewind.covers(record))

    def slide(self) -> None:
        while self.window and self.window[0] in self.handled_ahead:
            self.handled_ahead.remove(self.window.popleft())


class Feed:
    def __init__(
        self,
        reader: LogReader,
        settings: Settings,
        partition: int,
        checkpoint: Checkpoint,
        clock: BrokerClock,
        on_gap: Callable[[str], None],
        writers: Writers | None = None,
    ) -> None:
        self._reader, self._clock, self._on_gap, self._writers = reader, clock, on_gap, writers
        self._lanes = {
            name: _Lane(name, TopicPartition(settings.topic(name), partition), checkpoint)
            for name in CONSUMED
        }
        self._forwarded = self._lanes[FORWARDED]
        self._forwarded.handled_ahead.update(checkpoint.handled_ahead)
        self._events: list[Event] = []
        self.commands: dict[Place, Event] = {}
        """The records of `control` that are not popped yet, also those far behind other records."""
        self.unreadable_commands: dict[Place, None] = {}
        """Those of them that may need a schema which is not here yet, in the order of their coming."""
        self._commands_since: dict[Place, float] = {}
        self._command_bytes = 0
        self._asked_ahead_of: Place | None = None
        self.drained_to = 0.0
        """Every record that was readable here by this time has been fetched. 0 until that is known."""

    def peek(self) -> Event | None:
        """The next event, unless an earlier one may still be unread."""
        return self._events[0] if self._events and self._events[0].time <= self.drained_to else None

    @property
    def present(self) -> float:
        """The time that the partition has reached."""
        head = self.peek()
        return self.drained_to if head is None else head.time

    def readable(self, event: Event) -> Event | None:
        """The event with what it takes to read it; None while its schema is awaited."""
        found = self._with_schema(event)
        return None if isinstance(found, Waiting) else found

    def awaited_schema(self) -> Waiting | None:
        """What a command or the next event waits for. The schemas of those behind it are asked for too."""
        if self._writers is None:
            return None
        waits: list[Waiting] = []
        for place in list(self.unreadable_commands):
            if not isinstance(found := self._with_schema(self.commands[place]), Waiting):
                self.commands[place] = found
                del self.unreadable_commands[place]
            elif len(waits := [*waits, found]) >= MOST_LOOKUPS:
                break
        if (head := self.peek()) and isinstance(found := self._with_schema(head), Waiting):
            waits.append(found)
            if self._asked_ahead_of != head.place:  # once, or large ones could keep its own out of the cache
                self._asked_ahead_of = head.place
                for event in self.coming(MOST_LOOKUPS):
                    self._with_schema(event)
        return max(waits, key=lambda it: bool(it.problem), default=None)

    def _with_schema(self, event: Event) -> Event | Waiting:
        if self._writers is None:
            return event
        age, may_withdraw = self._clock.now() - event.time, event.topic == "control"
        try:
            translation = self._writers.translation(
                event.value, event.headers, age, may_give_up=not may_withdraw
            )
        except Waiting as waiting:
            return waiting
        return event._replace(translation=translation) if translation else event

    def coming(self, most: int) -> list[Event]:
        events = [heapq.heappop(self._events) for _ in range(min(most, len(self._events)))]
        for event in events:
            heapq.heappush(self._events, event)
        return events

    def pop(self) -> None:
        event = heapq.heappop(self._events)
        lane = self._lanes[event.source]
        lane.bytes -= _size(event)
        lane.handled_ahead.add(event.offset)
        lane.slide()
        if event.topic == "control":
            self._forget_command(event.place)

    @property
    def commands_since(self) -> float | None:
        """When the command that has waited longest was fetched, by the monotonic clock."""
        return next(iter(self._commands_since.values()), None)

    def appended(self) -> dict[str, float]:
        return {name: lane.appended for name, lane in self._lanes.items()}

    def offsets(self) -> dict[str, int]:
        """The first offset of each topic that has not been popped."""
        return {name: lane.window[0] if lane.window else lane.position for name, lane in self._lanes.items()}

    def handled_ahead(self) -> list[int]:
        return sorted(self._forwarded.handled_ahead)

    def lags(self) -> dict[str, int]:
        """Positions pass commit markers, so a drained topic has no lag."""
        return {
            name: lane.end - lane.position + len(lane.window) - len(lane.handled_ahead)
            for name, lane in self._lanes.items()
        }

    @property
    def latest(self) -> float:
        """The time of the newest record fetched."""
        return max(lane.latest for lane in self._lanes.values())

    @property
    def forwarded_end(self) -> int:
        return self._forwarded.end

    def has_forwarded(self, offset: int) -> bool:
        """Whether the forwarded records before this offset are fetched, as far as there is room."""
        return self._forwarded.position >= offset or self._forwarded.is_full

    async def wait(self) -> None:
        """Return when there may be something to handle, or after a short while."""
        lanes = self._lanes.values()
        if self._events or any(lane.position < lane.stable_end for lane in lanes):
            return
        pages = await self._reader.wait({lane.log: lane.position for lane in lanes}, _IDLE_SECONDS)
        for lane in lanes:
            if (page := pages.get(lane.log)) and page.start == lane.position:
                self._take(lane, page)

    async def refresh(self) -> None:
        """Fetch from every topic. What was appended before this call is then in its place in the order."""
        lanes = self._lanes.values()
        began = max(self._clock.now(), self.latest)
        pages = await self._reader.read({lane.log: lane.position for lane in lanes if not lane.is_full})
        for lane in lanes:
            if page := pages.get(lane.log):
                self._take(lane, page)
                # A page has only dozens of proposals with conversations, which are too few for a commit.
                while page.records and lane.position < lane.stable_end and not lane.is_full:
                    self._take(lane, page := (await self._reader.read({lane.log: lane.position}))[lane.log])
            if page and page.position >= page.stable_end:
                lane.read_to = max(lane.read_to, began)
            elif lane is not self._forwarded or lane.is_full:  # forwarded times are in no order
                lane.read_to = max(lane.read_to, lane.latest)
        self.drained_to = min(lane.read_to for lane in lanes)
        await self._scout(self._lanes["control"])
        await self._scout(self._forwarded)

    async def _scout(self, lane: _Lane) -> None:
        """Look for commands in the part of the log that there is no room for yet."""
        deadline = time.monotonic() + _SCOUT_SECONDS
        has_more = lane.is_full or lane.position < lane.stable_end
        while has_more and len(self.commands) < _MOST_COMMANDS and self._command_bytes < _MOST_COMMAND_BYTES:
            start = max(lane.scouted, lane.position)
            page = (await self._reader.read({lane.log: start}))[lane.log]
            if page.start < start:
                raise InputShrank(f"{lane.log.topic} has lost its end")
            for record in page.records:
                lane.scouted_to = max(lane.scouted_to, lane.latest, self._time_of(record))
                if not lane.has_handled(record):
                    self._note_if_command(event_of(lane.name, lane.log.partition, record, lane.scouted_to))
            lane.scouted = page.position
            has_more = start < page.position < page.stable_end and time.monotonic() < deadline

    def _note_if_command(self, event: Event) -> None:
        if event.topic == "control" and event.place not in self.commands:
            self.commands[event.place] = event
            self._commands_since[event.place] = time.monotonic()
            self._command_bytes += _size(event)
            if self._writers:
                self.unreadable_commands[event.place] = None

    def _forget_command(self, place: Place) -> None:
        del self._commands_since[place]
        self.unreadable_commands.pop(place, None)
        self._command_bytes -= _size(self.commands.pop(place))

    def _time_of(self, record: Fetched) -> float:
        at: float = record.timestamp / 1000
        # Any other type was written while the topic let senders choose.
        return at if record.timestamp_type == LOG_APPEND_TIME else min(at, self._clock.now())

    def _take(self, lane: _Lane, page: Page) -> None:
        if page.start < lane.position:
            raise InputShrank(f"{lane.log.topic} has lost its end")
        if page.start > lane.position and not lane.is_new:
            self._on_gap(lane.name)
            for place in [
                it for it in self.commands if it[0] == lane.name and lane.position <= it[1] < page.start
            ]:
                self._forget_command(place)
        lane.is_new = False
        lane.position, lane.stable_end, lane.end = page.position, page.stable_end, page.end
        for record in page.records:
            at = self._time_of(record)
            lane.appended = max(lane.appended, at)
            # Where a new leader's clock is behind, the log's own order still holds.
            lane.latest = max(lane.latest, at)
            lane.window.append(record.offset)
            if lane.has_handled(record):
                lane.handled_ahead.add(record.offset)
            else:
                event = event_of(lane.name, lane.log.partition, record, lane.latest)
                lane.latest = max(lane.latest, event.time)
                lane.bytes += _size(event)
                heapq.heappush(self._events, event)
                self._note_if_command(event)
        lane.slide()


def _size(event: Event) -> int:
    size = len(event.value or b"")
    for name, value in event.headers:
        size += len(name) + len(value or b"")
    return size
