"""The console of an embedded gate, served from a thread of the process that holds it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path

from gate.embedded import Gate, Internals
from gate.messages.record import Record
from gate.server.app import listening
from gate.server.backend import Backend
from gate.server.callers import People
from gate.server.errors import ConsoleError
from gate.server.pages.access import Site
from gate.store.outbox import number_of
from gate.store.sqlite import StoreError
from gate.transport.embedded import EmbeddedTransport, GuestTransport
from gate.view.index import INDEX_FILE, Index
from gate.view.retention import Keeping
from gate.view.schema import OUTBOX

_LISTED = ("listing", 0)

_log = logging.getLogger(__name__)


@contextmanager
def linked(gate: Gate, index: Index, transport: EmbeddedTransport, keeping: Keeping) -> Iterator[Backend]:
    """The index follows the gate until the block ends. It first takes what it has missed of an outbox."""
    internals = Internals(gate)
    backend = Backend(transport, index, keeping, internals)
    if index.positions().get(OUTBOX, 0) > internals.last_number:  # the state was started afresh
        index.clear()
    has_failed, positions = False, index.positions()
    unseen = internals.last_number - positions.get(OUTBOX, 0)

    def note(records: list[Record]) -> None:
        nonlocal has_failed, unseen
        try:
            if records and not has_failed:
                number = max(number_of(it) or 0 for it in records)
                index.add(records, (*OUTBOX, number) if number else None)
                unseen -= len(records)
        except Exception:  # the gate has committed, so its caller must get the records whatever happens here
            has_failed = internals.has_outbox  # its position must not pass what it lacks
            _log.exception("cannot write the index")
            backend.failure = (
                "The console could not record a decision, so the queue is incomplete. Restart it."
            )

    def reconcile(listing: Iterator[Record]) -> None:
        """A listing reads every case, so it is left out where the outbox has had all that happened."""
        if unseen or _LISTED not in positions:
            index.reconcile(listing, (*_LISTED, 0) if internals.keeps_all else None)

    internals.watch(note, reconcile, positions.get(OUTBOX, 0))
    try:
        yield backend
    finally:
        internals.unwatch(note)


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

    def deliver(records: list[Record]) -> None:
        try:
            on_records(records)
        except Exception:
            _log.exception("on_records failed, and the gate will not emit these records again")
            backend.failure = "The application failed to take a verdict's records: released work may be lost."

    roster, internals = People(Path(people)), Internals(gate)
    with ExitStack() as stack:
        try:
            known = stack.enter_context(
                closing(Index(Path(index) if index else internals.folder and internals.folder / INDEX_FILE))
            )
        except StoreError as error:
            raise ConsoleError(str(error)) from None
        backend = stack.enter_context(linked(gate, known, GuestTransport(gate, deliver), Keeping()))
        backend.callers_since = internals.opened_at
        loop = stack.enter_context(_background_loop())
        server = listening(backend, roster, site or Site())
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
