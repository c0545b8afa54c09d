"""The slow monitors as a Faust agent, inside the worker or in a process of their own.

Faust's delivery is enough here: to the controller a lost, late or doubled reply is harmless, and so is the
reply to a request whose transaction was aborted, which Faust reads like any other.
"""

import asyncio
import logging
import signal
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from gate.authority.signatures import sign
from gate.kafka.errors import StreamError, explained
from gate.kafka.settings import Settings
from gate.kafka.topics import logs_of
from gate.keys import read_key
from gate.messages.framing import without_header
from gate.messages.jsontext import canonical, read_trusted
from gate.policy.slow import Service
from gate.scorers.request import ScorerError, read_envelope
from gate.scorers.responder import CONCURRENCY, Responder

log = logging.getLogger(__name__)

_REQUESTS, _REPLIES = "monitor-requests", "monitor-replies"
MOST_PENDING = 1_000
_GRACE_SECONDS = 5.0
_SEND_SECONDS = 30.0
_STOP_SECONDS = 20.0


class ScorerSettings(Settings):
    scorer_concurrency: Annotated[int, Field(ge=1, le=MOST_PENDING)] = CONCURRENCY
    scorer_key_file: Path | None = None
    scorer_allow: str | None = None
    """The only URLs and models that a request may name, with spaces between them."""


def monitor_group(settings: Settings, only: Collection[str] = ()) -> str:
    """The Faust app's id and consumer group. Processes that serve the same monitors share the requests."""
    return ".".join([f"{settings.prefix}monitors", *sorted(set(only))])


class MonitorAgent:
    """Gives each request a task of its own, and acknowledges the requests of a partition in order.

    Faust's own `concurrency` would let one hung service take every place, and would commit past a request
    that is still being scored when the next one is done first.
    """

    def __init__(
        self, app: Any, settings: ScorerSettings, only: Collection[str], known: Sequence[Service]
    ) -> None:
        allowed = None if settings.scorer_allow is None else frozenset(settings.scorer_allow.split())
        self.responder = Responder(allowed, settings.scorer_concurrency, known=known)
        self._app, self._replies, self._only = app, settings.topic(_REPLIES), only
        self._key = None if settings.scorer_key_file is None else read_key(settings.scorer_key_file)
        self._room = asyncio.Semaphore(MOST_PENDING)
        self._loading: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._unacknowledged: dict[Any, deque[tuple[Any, asyncio.Task[None]]]] = defaultdict(deque)

    async def consume(self, stream: Any) -> None:
        stream.enable_acks = False
        async for event in stream.events():
            await self._room.acquire()
            task = asyncio.create_task(self._answer(event.message.value))
            self._tasks.add(task)
            self._unacknowledged[event.message.tp].append((event, task))
            task.add_done_callback(partial(self._finish, event.message.tp))

    def preload(self, monitors: Sequence[Service]) -> None:
        async def load() -> None:
            try:
                await self.responder.load(monitors)
            except ScorerError as error:
                log.error("%s", error)

        self._loading = asyncio.create_task(load())

    async def stop(self, *_: Any, **__: Any) -> None:
        """Finish what can be finished soon. The rest stays unacknowledged, for the next process."""
        if self._loading:
            self._loading.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_GRACE_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.responder.close()

    def _finish(self, partition: Any, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._room.release()
        waiting = self._unacknowledged[partition]
        while waiting and waiting[0][1].done() and not waiting[0][1].cancelled():
            waiting.popleft()[0].ack()

    async def _answer(self, value: bytes | None) -> None:
        try:
            envelope, fields = read_envelope(without_header(value or b""))
            seconds = envelope.expires_at - time.time()
            if self._only and envelope.monitor not in self._only:
                return
            if seconds <= 0 and self.responder.lanes.is_idle:  # or it may only have waited its turn
                log.info("skipped request %r, which expired %.1f s ago", envelope.request_id, -seconds)
                return
            reply = await self.responder.reply(envelope, fields, seconds)
            headers = []
            if self._key is not None:
                reply = canonical(read_trusted(reply) | {"sent_at": time.time()})
                headers = [sign(self._key, _REPLIES, reply)]
            async with asyncio.timeout(_SEND_SECONDS):
                # Keyed by its agent, a reply needs no forwarding.
                key = envelope.agent.encode()
                await self._app.producer.send_and_wait(self._replies, key, reply, None, None, headers)
        except ScorerError as error:
            log.warning("skipped a monitor request: %r", str(error))
        except Exception:
            log.exception("could not answer a monitor request; the controller will time it out")


def add_monitor_agents(
    app: Any, settings: Settings, monitors: Sequence[Service] = (), only: Collection[str] = ()
) -> MonitorAgent:
    """Have a Faust app answer `monitor-requests`, and load the models of `monitors` in the background.

    Raises StreamError for a bad GATE_SCORER_* variable, and OSError for a bad key file.
    """
    if not isinstance(settings, ScorerSettings):
        settings = ScorerSettings.load(**settings.model_dump(include=set(Settings.model_fields)))
    agent = MonitorAgent(app, settings, only, monitors)
    # A rebalance must not wait for a slow request. Its new owner reads it again.
    app.conf.stream_wait_empty = False
    app.conf.stream_buffer_maxsize = MOST_PENDING
    # Faust would close the connection under the stop's own request to leave, and stall the group.
    app._on_rebalance_when_stopped = lambda: None
    requests = app.topic(settings.topic(_REQUESTS), key_serializer="raw", value_serializer="raw")

    async def consume(stream: Any) -> None:
        agent.preload(monitors)
        await agent.consume(stream)

    app.agent(requests, name="slow-monitors")(consume)
    app.on_before_shutdown.connect(agent.stop)
    return agent


async def serve(settings: ScorerSettings, monitors: Sequence[Service], only: Collection[str]) -> None:
    """Answer requests until SIGTERM or SIGINT. Joins the group only once the models are loaded."""
    import faust

    loop, main = asyncio.get_running_loop(), asyncio.current_task()
    assert main is not None
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, main.cancel)
    with tempfile.TemporaryDirectory(prefix="gate-monitors-") as folder:  # Faust wants one; it stays empty
        group = monitor_group(settings, only)
        app = faust.App(group, loop=loop, datadir=folder, web_enabled=False, **settings.faust_arguments())
        agent = add_monitor_agents(app, settings, monitors, only)
        try:
            await _require_topics(settings)
            await agent.responder.load(monitors)
            with explained(settings.bootstrap):
                await _run(app, group)
        except ScorerError as error:
            raise StreamError(str(error)) from None
        except asyncio.CancelledError:
            log.info("stopped")


async def _run(app: Any, group: str) -> None:
    try:
        await app.start()
        if not app.should_stop:
            log.info("ready, in the group %r", group)
            await app.wait_for_stopped()
        raise StreamError(f"Faust stopped: {app.crash_reason!r}")
    finally:
        _, late = await asyncio.wait([asyncio.ensure_future(app.stop())], timeout=_STOP_SECONDS)
        if late:
            log.warning("could not leave the group within %.0f s", _STOP_SECONDS)


async def _require_topics(settings: Settings) -> None:
    with explained(settings.bootstrap):
        await logs_of(settings, _REQUESTS, _REPLIES)
