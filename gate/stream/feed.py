"""Merges one partition of every input topic in order of time, and knows up to when they are all read."""

import heapq
from collections import deque
from collections.abc import Callable
from math import inf

from aiokafka import TopicPartition

from gate.stream.changelog import Checkpoint
from gate.stream.clock import BrokerClock
from gate.stream.events import Event, event_of
from gate.stream.manifest import CONSUMED, FORWARDED
from gate.stream.reader import LOG_APPEND_TIME, LogReader, Page
from gate.stream.settings import Settings

_WINDOW_RECORDS = 5_000
_WINDOW_BYTES = 4 * 2**20
_IDLE_SECONDS = 0.25  # also how late a timer may fire on an idle partition


class _Lane:
    """One topic's records between being fetched and being handled."""

    def __init__(self, name: str, log: TopicPartition, offset: int | None) -> None:
        self.name, self.log = name, log
        self.is_new = offset is None
        self.position = self.stable_end = self.end = offset or 0
        self.window: deque[int] = deque()
        self.handled_ahead: set[int] = set()
        self.bytes = 0
        self.latest = self.read_to = -inf

    @property
    def is_full(self) -> bool:
        return len(self.window) >= _WINDOW_RECORDS or self.bytes >= _WINDOW_BYTES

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
    ) -> None:
        self._reader, self._clock, self._on_gap = reader, clock, on_gap
        self._lanes = {
            name: _Lane(name, TopicPartition(settings.topic(name), partition), checkpoint.offsets.get(name))
            for name in CONSUMED
        }
        self._forwarded = self._lanes[FORWARDED]
        self._forwarded.handled_ahead.update(checkpoint.handled_ahead)
        self._events: list[Event] = []
        self.drained_to = -inf
        """Every record that was readable here by this time has been fetched."""

    def peek(self) -> Event | None:
        """The next event, unless an earlier one may still be unread."""
        return self._events[0] if self._events and self._events[0].time <= self.drained_to else None

    def pop(self) -> None:
        event = heapq.heappop(self._events)
        lane = self._lanes[event.source]
        lane.bytes -= _size(event)
        lane.handled_ahead.add(event.offset)
        lane.slide()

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
            if page and page.position >= page.stable_end:
                lane.read_to = max(lane.read_to, began)
            elif lane is not self._forwarded or lane.is_full:  # forwarded times are in no order
                lane.read_to = max(lane.read_to, lane.latest)
        self.drained_to = min(lane.read_to for lane in lanes)

    def _take(self, lane: _Lane, page: Page) -> None:
        if page.start != lane.position and not lane.is_new:
            self._on_gap(lane.name)
        if page.start < lane.position:
            lane.handled_ahead.clear()
        lane.is_new = False
        lane.position, lane.stable_end, lane.end = page.position, page.stable_end, page.end
        for record in page.records:
            at = record.timestamp / 1000
            if record.timestamp_type != LOG_APPEND_TIME:  # written while the topic let senders choose
                at = min(at, self._clock.now())
            # Where a new leader's clock is behind, the log's own order still holds.
            lane.latest = max(lane.latest, at)
            lane.window.append(record.offset)
            if record.offset not in lane.handled_ahead:
                event = event_of(lane.name, record, lane.latest)
                lane.latest = max(lane.latest, event.time)
                lane.bytes += _size(event)
                heapq.heappush(self._events, event)
        lane.slide()


def _size(event: Event) -> int:
    size = len(event.value or b"")
    for name, value in event.headers:
        size += len(name) + len(value or b"")
    return size
