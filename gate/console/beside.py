"""The console of an embedded gate, served from a thread of the process that holds it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path

from gate.console.access import Site
from gate.console.app import listening
from gate.console.index import Index
from gate.console.intake import Json
from gate.console.link import Status
from gate.console.people import People
from gate.embedded import Gate, Tap
from gate.messages.jsontext import read_trusted
from gate.messages.record import Record

_log = logging.getLogger(__name__)


class _EmbeddedLink:
    def __init__(self, gate: Gate, index: Index, on_records: Callable[[list[Record]], object]) -> None:
        self.index = index
        self.problem: str | None = None
        self._gate, self._on_records = gate, on_records
        self._one_at_a_time = threading.Lock()
        Tap(gate).watch(self._saw, index.reconcile)

    def close(self) -> None:
        Tap(self._gate).unwatch(self._saw)

    async def submit(self, record: Record, message_id: str) -> Json | None:
        records = await asyncio.to_thread(self._handle, record)
        values = (read_trusted(it.value) for it in records if it.topic in ("receipts", "dead-letter"))
        return next((value for value in values if value.get("id") == message_id), None)

    async def status(self) -> Status:
        return await asyncio.to_thread(self._gate.status), []

    def _handle(self, record: Record) -> list[Record]:
        with self._one_at_a_time:
            records = self._gate.handle(record.topic, record.value, headers=record.headers)
            try:
                self._on_records(records)
            except Exception:
                _log.exception("on_records failed, and the gate will not emit these records again")
                self.problem = (
                    "The application failed to take a verdict's records: released work may be lost."
                )
        return records

    def _saw(self, records: list[Record]) -> None:
        try:
            if records:
                self.index.add(records)
        except Exception:  # the gate has committed, so its caller must get the records whatever happens here
            _log.exception("cannot write the console's index")
            self.problem = "The console could not record a decision, so the queue is incomplete. Restart it."


@contextmanager
def serve(
    gate: Gate,
    people: str | PathLike[str],
    on_records: Callable[[list[Record]], object],
    *,
    site: Site | None = None,
    index: str | PathLike[str] | None = None,
) -> Iterator[str]:
    """Serve until the block ends, and give the address. Raises `ConsoleError`, or OSError for the port.

    `on_records` gets what `Gate.handle` returned for each message that the console sends, released work
    included. It is called from another thread, one call at a time.
    """
    roster = People(Path(people))
    with ExitStack() as stack:
        known = stack.enter_context(closing(Index(None if index is None else Path(index))))
        link = stack.enter_context(closing(_EmbeddedLink(gate, known, on_records)))
        loop = stack.enter_context(_background_loop())
        server = listening(link, roster, site or Site())
        url = asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
        try:
            yield url
        finally:
            asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()


@contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="gate-console", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        # A verdict that is under way must still reach `on_records`.
        asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
