"""Plays the demo's cast against workers on Kafka, at a steady rate."""

import asyncio
import json
import logging
import signal
import time
from contextlib import AsyncExitStack, suppress

from gate.demo.cast import WATCHED, Cast
from gate.kafka.settings import Settings
from gate.messages.record import Record
from gate.transport.destination import OnKafka

_STEP_SECONDS = 0.1
_REPORT_SECONDS = 30.0
_MOST_OPEN = 10_000  # without a worker, nothing more is piled up

_log = logging.getLogger(__name__)


async def play(settings: Settings, cast: Cast, rate: float, seconds: float, wait_seconds: float) -> bool:
    """Returns whether it ran its course, and was not stopped by SIGTERM or SIGINT."""
    playing = asyncio.create_task(_play(settings, cast, rate, seconds, wait_seconds))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, playing.cancel)
    with suppress(asyncio.CancelledError):
        await playing
    return not playing.cancelled()


def summary(cast: Cast) -> str:
    seen = ", ".join(f"{topic} {cast.seen[topic]:,}" for topic in WATCHED)
    return f"{cast.proposed:,} proposed, {cast.open:,} open; {seen}"


async def _play(settings: Settings, cast: Cast, rate: float, seconds: float, wait_seconds: float) -> None:
    heard: list[Record] = []
    async with AsyncExitStack() as stack:
        stack.push_async_callback((transport := OnKafka(settings).open()).close)
        stack.enter_context(transport.watching(heard.append, *WATCHED))
        await transport.follow(*WATCHED)
        _log.info("Sending %g proposals a second for %g s", rate, seconds)
        began, elapsed, reported_at, due, had_ended = time.monotonic(), 0.0, 0.0, 0, False
        while not had_ended and elapsed < seconds + wait_seconds + _STEP_SECONDS:
            await asyncio.sleep(_STEP_SECONDS)
            elapsed = time.monotonic() - began
            if had_ended := due == int(rate * seconds) and not cast.open:
                await transport.catch_up()  # an audit may show a little after its ending
            earlier, due = due, int(rate * min(elapsed, seconds))
            records = [cast.propose() for _ in range(min(due - earlier, _MOST_OPEN - cast.open))]
            records += [reply for it in heard for reply in cast.react(it.topic, json.loads(it.value))]
            heard.clear()
            await asyncio.gather(*map(transport.send, records))
            if elapsed - reported_at >= _REPORT_SECONDS:
                _log.info("%s", summary(cast))
                reported_at = elapsed
