"""The queue in front of each service. Waiting behind calls that succeed does not use up a time-out."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gate.policy.slow import QUEUE_SECONDS


class _Turnstile:
    def __init__(self, places: int) -> None:
        self.places = asyncio.Semaphore(places)
        self.requests: Counter[str] = Counter()
        self.doors: dict[str, asyncio.Semaphore] = {}
        """An agent queues for no more places than there are, so that its burst does not hold up another."""
        self.answered_at = -math.inf


class Lanes:
    def __init__(self) -> None:
        self._lanes: dict[str, _Turnstile] = {}

    @property
    def is_idle(self) -> bool:
        return not self._lanes

    @asynccontextmanager
    async def turn(
        self, target: str, agent: str, places: int, allowed: float, left: float
    ) -> AsyncIterator[float]:
        """Gives the seconds that the call has, and raises TimeoutError when they or the wait are up.

        A request has `left` of its `allowed` seconds. Each answer restarts them, as in the controller.
        """
        loop, lane = asyncio.get_running_loop(), self._lanes.setdefault(target, _Turnstile(places))
        asked_at = loop.time() + left - allowed

        def seconds_left() -> float:
            is_late = loop.time() > asked_at + max(QUEUE_SECONDS, allowed)
            return 0.0 if is_late else max(asked_at, lane.answered_at) + allowed - loop.time()

        watching: asyncio.TimerHandle

        def watch() -> None:
            nonlocal watching
            if (seconds := seconds_left()) > 0:
                watching = loop.call_later(seconds, watch)
            else:
                limit.reschedule(loop.time())

        lane.requests[agent] += 1
        door = lane.doors.setdefault(agent, asyncio.Semaphore(places))
        watching = loop.call_later(left, watch)
        try:
            async with asyncio.timeout(None) as limit, door, lane.places:
                watching.cancel()
                if (seconds := seconds_left()) <= 0:
                    raise TimeoutError
                limit.reschedule(loop.time() + seconds)
                yield seconds
                lane.answered_at = loop.time()
        finally:
            watching.cancel()
            lane.requests[agent] -= 1
            if not lane.requests[agent]:
                del lane.requests[agent], lane.doors[agent]
            if not lane.requests:
                del self._lanes[target]
