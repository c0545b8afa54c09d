"""The gate inside your own process: the core, a SQLite store and the slow monitors, with no broker."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from gate.controller.core import Core
from gate.controller.listing import open_reviews
from gate.files import read_policy
from gate.messages.decode import Inbound, decode
from gate.messages.fields import read_instant
from gate.messages.record import Headers, Record
from gate.plugins import load_plugins
from gate.policy.load import Edition, PolicyError
from gate.policy.model import Policy
from gate.scorers.local import LocalMonitors
from gate.scorers.request import ScorerError
from gate.store.receipt_file import ReceiptFile
from gate.store.sqlite import SqliteStore, StoreError

STATE_FILE = "gate.sqlite"

Watcher = Callable[[list[Record]], None]

_log = logging.getLogger(__name__)


class Gate:
    """Threads may share one gate. A call returns only after its effect on the state is on disk."""

    def __init__(self, edition: Edition, store: SqliteStore, receipts: Path | None = None) -> None:
        """Use `Gate.open`."""
        self._edition, self._store, self._plugins = edition, store, load_plugins()
        self._monitors = LocalMonitors()
        self._lock = threading.Lock()
        self._is_closed = False
        self._core: Core | None = None
        self._watchers: list[Watcher] = []
        try:
            if receipts is not None:
                self._watchers.append(ReceiptFile(receipts).add)
            self._commit(lambda core: [])
            # Now, so that loading a model uses up no request's time.
            self._monitors.load(self._live_core().policy.monitors.slow.values())
        except BaseException as error:
            self.close()
            if isinstance(error, ScorerError):
                raise PolicyError(str(error)) from error
            raise

    @classmethod
    def open(
        cls,
        policy: str | PathLike[str],
        state: str | PathLike[str] | None = None,
        *,
        receipts: str | PathLike[str] | None = None,
    ) -> Self:
        """Raises `PolicyError` or `StoreError`. Without a `state` folder, all is forgotten on closing.

        `receipts` is a file to append receipts and alerts to, for `gate evaluate`, `explain` and `replay`.
        """
        edition = read_policy(policy)
        store = SqliteStore(None if state is None else Path(state, STATE_FILE))
        return cls(edition, store, None if receipts is None else Path(receipts))

    def handle(
        self,
        topic: str,
        value: bytes | str | None,
        now: float | None = None,
        headers: Headers | Mapping[str, bytes] = (),
    ) -> list[Record]:
        """The records that one message causes, after those of any timers that are due by `now`.

        Bad input never raises: it comes back as a record on `dead-letter`.
        """
        if isinstance(value, str):
            value = value.encode(errors="surrogatepass")
        elif isinstance(value, bytearray | memoryview):
            value = bytes(value)
        elif not (value is None or isinstance(value, bytes)):
            raise TypeError(f"value must be JSON as bytes or str, not {type(value).__name__}")
        inbound = decode(topic, value, list(headers.items()) if isinstance(headers, Mapping) else headers)
        return self._with_slow_monitors(self._take(inbound, _time(now)), now)

    def tick(self, now: float | None = None) -> list[Record]:
        """The records of the timers that have come due. Call it every second or so while nothing arrives."""
        at = _time(now)
        records = self._attempt(lambda core: core.tick(at))
        if isinstance(records, Exception):
            records = self._fire_one_by_one(at)
        return self._with_slow_monitors(records, now)

    def status(self) -> dict[str, Any]:
        """Each agent's standing, calibration and load: what `gate status --json` prints."""
        with self._lock:
            return self._live_core().status()

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._monitors.close()
                self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _live_core(self) -> Core:
        if self._is_closed:
            raise StoreError("the gate is closed")
        if self._core is None:
            self._core = Core(self._edition, self._store, self._plugins)
        return self._core

    def _commit(self, event: Callable[[Core], list[Record]]) -> list[Record]:
        with self._lock:
            core = self._live_core()
            self._core = None  # until the write succeeds, its memory may be ahead of the store
            records = event(core)
            if changes := core.drain().changes:
                self._store.write(changes)
            self._core = core
            for watcher in self._watchers:
                watcher(records)
            return records

    def _attempt(self, event: Callable[[Core], list[Record]]) -> list[Record] | Exception:
        """A fault of ours in one event must not stop those behind it. A store that fails must."""
        try:
            return self._commit(event)
        except StoreError:
            raise
        except Exception as error:
            _log.exception("the gate failed on an event")
            return error

    def _take(self, inbound: Inbound, at: float, *, is_trusted: bool = False) -> list[Record]:
        def handle(core: Core) -> list[Record]:
            return core.handle(inbound, at, is_trusted=is_trusted)

        if not isinstance(records := self._attempt(handle), Exception):
            return records
        earlier = self._fire_one_by_one(at)
        if isinstance(records := self._attempt(handle), Exception):
            cause = f"the gate failed on this record ({type(records).__name__}); its log has the details"
            records = self._commit(lambda core: core.quarantine(inbound, at, cause))
        return earlier + records

    def _fire_one_by_one(self, at: float) -> list[Record]:
        records: list[Record] = []
        while self._has_due(at):
            if isinstance(fired := self._attempt(lambda core: core.tick(at, limit=1)), Exception):
                fired = self._commit(lambda core: core.quarantine_timer(at))
            records += fired
        return records

    def _has_due(self, at: float) -> bool:
        with self._lock:
            return self._live_core().has_due(at)

    def _with_slow_monitors(self, records: list[Record], now: float | None) -> list[Record]:
        while requests := [record.value for record in records if record.topic == "monitor-requests"]:
            records = [record for record in records if record.topic != "monitor-requests"]
            for reply in self._monitors.answer(requests):
                records += self._take(decode("monitor-replies", reply), _time(now), is_trusted=True)
        return records


class Tap:
    """What the client, the console and `gate run` need of a gate beyond its public calls. Not public."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @property
    def is_closed(self) -> bool:
        return self._gate._is_closed

    @property
    def policy(self) -> Policy:
        with self._gate._lock:
            return self._gate._live_core().policy

    def refuse(self, value: bytes, error: str, now: float | None) -> list[Record]:
        """The dead letter for input that could not be assigned to a topic."""
        return self._gate._commit(lambda core: core.handle(Inbound("", value, (), error=error), _time(now)))

    def watch(self, watcher: Watcher, on_listing: Callable[[Iterator[Record]], None] | None = None) -> None:
        """The open reviews now, if wanted, and then every record in order. `watcher` must not raise."""
        gate = self._gate
        with gate._lock:
            if on_listing:
                now = gate._live_core().status()["time"]
                on_listing(open_reviews(gate._edition, gate._store, gate._plugins, now))
            gate._watchers.append(watcher)

    def unwatch(self, watcher: Watcher) -> None:
        with self._gate._lock:
            self._gate._watchers.remove(watcher)


def _time(now: float | None) -> float:
    if now is None:
        return time.time()
    try:
        return read_instant(float(now))
    except ValueError:
        raise ValueError(f"now must be Unix seconds, not {now!r}") from None
