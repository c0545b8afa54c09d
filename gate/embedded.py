"""The gate inside your own process: the core, a SQLite store and the slow monitors, with no broker."""

import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

from gate.alert_log import log_unserved_routes
from gate.controller.core import Core
from gate.controller.listing import listing
from gate.controller.rewinding import rewound
from gate.files import read_policy
from gate.messages.decode import Inbound, decode_for_core
from gate.messages.fields import read_instant
from gate.messages.inputs import Control
from gate.messages.known_turns import KNOWN_TURNS
from gate.messages.outputs import timestamp
from gate.messages.problems import suggest
from gate.messages.record import Headers, Record
from gate.plugins import load_plugins
from gate.policy.fields import DAY
from gate.policy.load import Edition, PolicyError
from gate.policy.model import Policy
from gate.scorers.facts import Functions
from gate.scorers.local import LocalMonitors
from gate.scorers.request import ScorerError
from gate.store import seal
from gate.store.journal import Journal
from gate.store.outbox import Outbox, number_of
from gate.store.sqlite import SqliteStore, StoreError
from gate.tracing import tracer

STATE_FILE = "gate.sqlite"
LONGEST_STEP_SECONDS = 180 * DAY
_TIMERS_PER_COMMIT = 200

Watcher = Callable[[list[Record]], None]
Event = Callable[[Core], list[Record]]

_WAY_BACK = 'Gate.set_time(), or the line {"jump": true} in `gate run`, takes it back'

_log = logging.getLogger(__name__)


class Gate:
    """Threads may share one gate. A call returns only after its effect on the state is on disk."""

    def __init__(
        self,
        edition: Edition,
        store: SqliteStore,
        receipts: Path | None = None,
        facts: Functions | None = None,
        outbox: bool = False,
        *,
        may_have_moved: bool = False,
    ) -> None:
        """Use `Gate.open`. A state that has moved to Kafka only gives its status, and erases."""
        self._edition, self._store, self._plugins = edition, store, load_plugins()
        self._monitors = LocalMonitors(facts, edition.policy.services)
        self._lock, self._pid, self._opened_at = threading.Lock(), os.getpid(), time.time()
        self._unreturned: list[Record] = []
        self._is_closed = self._has_begun = False
        self._core: Core | None = None
        self._watchers: list[Watcher] = [trace] if (trace := tracer()) else []
        self._on_counts: Callable[[dict[tuple[str, ...], int], float], None] | None = None
        try:
            self._seal = seal.read(store)
            if self._seal and not may_have_moved:
                raise self._seal.refusal(store)
            if self._seal:
                _log.warning("this state is as it was before its move to %s", self._seal.target)
            self._journal = Journal(store, receipts, keep_all=outbox)
            if self._journal.file:
                self._watchers.append(self._journal.file.add)
            self._commit(lambda core: [])
            self._has_begun = True
            known = [name for name, it in self._live_core().policy.facts.items() if not it.tools]
            if unknown := [name for name in facts or () if name not in known]:
                raise PolicyError(
                    f"facts: the policy has no fact {unknown[0]!r} to look up{suggest(unknown[0], known)}"
                )
            if (clock := self._live_core().time) > self._opened_at + LONGEST_STEP_SECONDS:
                _log.warning("the state's clock stands at %s; %s", timestamp(clock), _WAY_BACK)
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
        facts: Functions | None = None,
        outbox: bool = False,
    ) -> Self:
        """Raises `PolicyError` or `StoreError`. Without a `state` folder, all is forgotten on closing.

        `receipts` is a file to append receipts and alerts to, for `gate evaluate`, `explain` and `replay`.
        `facts` has a function for any of the policy's facts, to call in place of its URL.
        A state keeps its decisions, audits and dead letters, for `pending`. With `outbox`, it from now on
        keeps every record until it is acknowledged.
        """
        if outbox and state is None:
            raise StoreError("an outbox needs a state folder")
        edition = read_policy(policy)
        store = SqliteStore(None if state is None else Path(state, STATE_FILE))
        return cls(edition, store, None if receipts is None else Path(receipts), facts, outbox)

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
        inbound = decode_for_core(topic, value, [*headers.items()] if hasattr(headers, "items") else headers)
        if self._seal and not (isinstance(sent := inbound.message, Control) and sent.command == "erase"):
            raise self._seal.refusal(self._store)
        if self._journal.outbox:
            self._tidy(self._checked_time(now))
        return self._with_slow_monitors(self._take(inbound, now), now)

    def tick(self, now: float | None = None) -> list[Record]:
        """The records of the timers that have come due. Call it every second or so while nothing arrives."""
        self._fire_timers(at := self._checked_time(now), self._wall(now))
        self._tidy(at)
        with self._locked():
            self._store.finish_wiping()
        return self._with_slow_monitors(self._commit(lambda core: []), now)

    def pending(self, topics: Collection[str] | None = None, limit: int = 1_000) -> list[Record]:
        """The oldest records in the outbox that are not acknowledged, those from before a crash included."""
        with self._outbox_locked() as outbox:
            return outbox.pending([topics] if isinstance(topics, str) else topics, limit)

    def acknowledge(self, records: Iterable[Record]) -> None:
        """Take records out of the outbox, once you have acted on them."""
        with self._outbox_locked():
            self._journal.acknowledge(records)

    def set_time(self, now: float | None = None) -> list[Record]:
        """Move the state's clock to `now`, however far ahead or back that is. Returns what `tick` would."""
        at = _time(now)
        self._fire_timers(at, None)
        with self._locked():
            core, self._core = self._live_core(), None
            if at < core.time:
                self._store.write(list(rewound(self._store, core.time, at)))
        return self._with_slow_monitors(self._commit(lambda core: core.pass_time(at)), now)

    def status(self) -> dict[str, Any]:
        """Each agent's standing, calibration and load: what `gate status --json` prints."""
        with self._locked():
            return self._live_core().status()

    def close(self) -> None:
        if os.getpid() != self._pid:
            return  # it is the parent's to close
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                with suppress(StoreError):
                    if self._has_begun:
                        self._journal.drop_written_receipts()
                self._monitors.close()
                self._store.close()
                KNOWN_TURNS.clear()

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

    def _locked(self) -> AbstractContextManager[Any]:
        if os.getpid() != self._pid:
            raise StoreError(
                "this gate was opened before a fork, and each process would spend the same budgets and keys: "
                "open it after the fork in one process only, or let the processes share a gate on Kafka"
            )
        return self._lock

    @contextmanager
    def _outbox_locked(self) -> Iterator[Outbox]:
        with self._locked():
            self._live_core()
            yield self._journal.require_outbox()

    def _tidy(self, at: float) -> None:
        if self._journal.is_expiry_due(at):
            with self._locked():
                core = self._live_core()
                self._journal.expire(at, core.policy, core.is_open)

    def _commit(self, event: Event, *, keep: bool = False) -> list[Record]:
        """With `keep` the records wait for the next commit's caller, so a later failure loses none."""
        with self._locked():
            core = self._live_core()
            self._core = None  # until the write succeeds, its memory may be ahead of the store
            records = event(core)
            self._store.require_sound()  # a monitor's watchdog may have caught the first word of it
            (changes, counts), began = core.drain(), time.monotonic()
            self._journal.write(changes, records, core.time)
            self._core = core
            if self._on_counts and counts:
                self._on_counts(counts, time.monotonic() - began)
            log_unserved_routes(records)
            for watcher in self._watchers:
                watcher(records)
            if keep:
                self._unreturned += records
            elif self._unreturned:
                records, self._unreturned = self._unreturned + records, []
            return records

    def _attempt(self, event: Event, *, keep: bool = False) -> list[Record] | Exception:
        """A fault of ours in one event must not stop those behind it. A store that fails must."""
        try:
            return self._commit(event, keep=keep)
        except StoreError:
            raise
        except Exception as error:
            _log.exception("the gate failed on an event")
            return error

    def _take(self, inbound: Inbound, now: float | None, *, is_trusted: bool = False) -> list[Record]:
        at = self._checked_time(now)
        self._fire_timers(at, self._wall(now))
        records = self._attempt(lambda core: core.handle(inbound, at, is_trusted=is_trusted))
        if isinstance(records, Exception):
            cause = f"the gate failed on this record ({type(records).__name__}); its log has the details"
            return self._commit(lambda core: core.quarantine(inbound, at, cause))
        return records

    def _take_together(self, inbounds: list[Inbound]) -> list[list[Record]]:
        """In one commit. After a fault one at a time, so that only the culprit is set aside."""
        at = time.time()
        counts: list[int] = []
        self._fire_timers(at, self._wall(None))

        def take_all(core: Core) -> list[Record]:
            parts = [core.handle(it, at) for it in inbounds]
            counts.extend(map(len, parts))
            return [*chain.from_iterable(parts)]

        records = self._attempt(take_all)
        if isinstance(records, Exception):
            return [self._take(it, None) for it in inbounds]
        counts[0] += len(records) - sum(counts)  # those of timers
        rest = iter(records)
        return [[*islice(rest, count)] for count in counts]

    def _fire_timers(self, at: float, wall: float | None) -> None:
        """A few at a time, which bounds the memory; after a fault one at a time, to find the culprit."""
        limit = _TIMERS_PER_COMMIT
        while self._has_due(at):
            if isinstance(
                self._attempt(partial(Core.tick, now=at, limit=limit, wall=wall), keep=True), Exception
            ):
                if limit == 1:
                    self._commit(lambda core: core.quarantine_timer(at), keep=True)
                limit = 1

    def _has_due(self, at: float) -> bool:
        with self._locked():
            return self._live_core().has_due(at)

    def _wall(self, now: float | None) -> float | None:
        """On the machine's clock, what came due before this gate was opened fell in an outage."""
        return self._opened_at if now is None else None

    def _checked_time(self, now: float | None, longest_step: float = LONGEST_STEP_SECONDS) -> float:
        """A mistyped date would expire every case and forget every id, for good where the state is stored."""
        at = _time(now)
        if now is not None and self._store.is_on_disk:
            with self._locked():
                clock = self._live_core().time
            if clock and at > max(clock, time.time()) + longest_step:
                raise ValueError(
                    f"the time {timestamp(at)} is more than {longest_step / DAY:,.0f} day(s) ahead of the "
                    f"state's clock ({timestamp(clock)}) and the machine's; if it is meant, say so with "
                    'Gate.set_time(), or "jump": true in `gate run`'
                )
        return at

    def _with_slow_monitors(self, records: list[Record], now: float | None) -> list[Record]:
        while requests := [record.value for record in records if record.topic == "monitor-requests"]:
            records = [record for record in records if record.topic != "monitor-requests"]
            for reply in self._monitors.answer(requests):
                records += self._take(decode_for_core("monitor-replies", reply), now, is_trusted=True)
        return records


class Internals:
    """What the rest of this package needs of a gate beyond its public calls. Not public."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._outbox = gate, gate._journal.outbox

    @property
    def is_closed(self) -> bool:
        return self._gate._is_closed

    @property
    def policy(self) -> Policy:
        with self._gate._locked():
            return self._gate._live_core().policy

    @property
    def policy_source(self) -> bytes:
        with self._gate._locked():
            return self._gate._live_core().edition.source

    @property
    def folder(self) -> Path | None:
        return self._gate._store.path and self._gate._store.path.parent

    @property
    def has_outbox(self) -> bool:
        return self._outbox is not None

    @property
    def keeps_all(self) -> bool:
        """No record leaves the outbox until it is acknowledged."""
        return bool(self._outbox and self._outbox.keeps_all)

    @property
    def unwiped(self) -> str | None:
        """What an erasure has left on the disk for now, and why."""
        return self._gate._store.unwiped

    @property
    def has_receipt_file(self) -> bool:
        return self._gate._journal.file is not None

    @property
    def opened_at(self) -> float:
        return self._gate._opened_at

    @property
    def last_number(self) -> int:
        return self._outbox.last_number if self._outbox else 0

    def handle_together(self, messages: list[Record]) -> list[list[Record]]:
        """Each message's records. Give those with a `monitor-requests` among them to `consult`."""
        return self._gate._take_together([decode_for_core(it.topic, it.value, it.headers) for it in messages])

    def consult(self, records: list[Record]) -> list[Record]:
        return self._gate._with_slow_monitors(records, None)

    def is_open(self, agent: str, proposal_id: str | int) -> bool | None:
        with self._gate._locked():
            return self._gate._live_core().is_open(agent, proposal_id)

    def ending(self, agent: str, proposal_id: str | int) -> Record | None:
        with self._gate._outbox_locked() as outbox:
            return outbox.ending(agent, proposal_id)

    def pending_after(self, number: int, topics: Collection[str] | None = None) -> list[Record]:
        with self._gate._outbox_locked() as outbox:
            return outbox.pending(topics, 1_000, number)

    def start_executor(self, start: float | None) -> str | None:
        with self._gate._outbox_locked() as outbox:
            return outbox.start_executor(start)

    def read_as(self, reader: str) -> list[Record] | None:
        """What that reader was given and did not acknowledge. None if the records are not for it to take."""
        with self._gate._locked():
            outbox = self._outbox
            if outbox is None or outbox.keeps_all:
                return None
            outbox.reader = reader
            return outbox.pending_for_reader()

    def drop_through(self, number: int) -> None:
        """For a reader that keeps all of the outbox elsewhere."""
        with self._gate._outbox_locked():
            self._gate._journal.drop_through(number)

    def count_with(self, on_counts: Callable[[dict[tuple[str, ...], int], float], None]) -> None:
        """It gets what each commit counted, and the seconds that the commit took."""
        self._gate._on_counts = on_counts

    def check_step(self, now: float) -> None:
        """Stricter than the gate's own check, for typed times: no id may be forgotten by a slip."""
        self._gate._checked_time(now, min(max(self.policy.retention, DAY), LONGEST_STEP_SECONDS))

    def refuse(self, value: bytes, error: str, now: float | None) -> list[Record]:
        """The dead letter for input that could not be assigned to a topic."""
        return self._gate._take(Inbound("", value, (), error=error), now)

    def watch(
        self,
        watcher: Watcher,
        on_listing: Callable[[Iterator[Record]], None] | None = None,
        after: int | None = None,
    ) -> None:
        """The outbox past `after` and a listing, if wanted, then every record. `watcher` must not raise."""
        gate = self._gate
        with gate._locked():
            while (
                self._outbox and after is not None and (records := self._outbox.pending(None, 1_000, after))
            ):
                watcher(records)
                after = number_of(records[-1])
            if on_listing:
                now = gate._live_core().time
                on_listing(listing(gate._edition, gate._store, gate._plugins, now))
            watcher([])
            gate._watchers.append(watcher)

    def unwatch(self, watcher: Watcher) -> None:
        with self._gate._locked():
            self._gate._watchers.remove(watcher)


def _time(now: float | None) -> float:
    if now is None:
        return time.time()
    try:
        return read_instant(float(now))
    except ValueError:
        raise ValueError(f"now must be Unix seconds, not {now!r}") from None
