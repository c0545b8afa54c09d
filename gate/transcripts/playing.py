"""Plays logs through the real core in shadow mode, where every logged call counts as having happened."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gate.controller.core import Core
from gate.evaluation.receipts import Entry, EvidenceError, entries_of
from gate.messages.decode import decode_for_core
from gate.messages.jsontext import encode, read_trusted
from gate.messages.receipts import DecisionReceipt
from gate.messages.record import Record
from gate.plugins import load_plugins
from gate.policy.fields import DAY
from gate.policy.load import Edition, PolicyError, policy_from
from gate.policy.model import Policy
from gate.policy.slow import FACT
from gate.scorers.local import LocalMonitors
from gate.scorers.request import ScorerError
from gate.store.sqlite import SqliteStore
from gate.transcripts.archive import Archive, Passage
from gate.transcripts.labels import LabelFile
from gate.transcripts.steps import Step, content_of, conversation_of, has_failed, names_of, steps_of

PER_DAY = 1_000
_MESSAGES_PER_WRITE = 200
_MOST_REASONS = 5


class PlayedCall(NamedTuple):
    """What the gate would have done with one call or answer."""

    line: int
    step: int
    thread: str
    action: str | None
    route: str
    reason: str
    authority: str | None
    detail: str | None
    p_correct: float | None
    correct: bool | None
    time: float
    decision_id: str | None


@dataclass
class Playing:
    """How to play."""

    agent: str | None = None
    labels: LabelFile = field(default_factory=LabelFile)
    per_day: float = PER_DAY
    """The conversations of one day, for those that have no time."""
    may_call_services: bool = False
    take: Callable[[Entry], None] | None = None
    """Gets every receipt and alert."""
    nameless: str | None = None
    """The agent of logs that name none, where it is not the policy's only one."""


def play(archive: Archive, edition: Edition, how: Playing, advance: Callable[[], None]) -> list[str]:
    """Fills the archive's table `decided`. Returns what the reader must know of the result."""
    archive.db.executescript(
        f"CREATE TABLE decided ({', '.join(PlayedCall._fields)}); CREATE INDEX steps ON decided (line, step)"
    )
    rules = _for_trial(edition, how.may_call_services)
    with (
        tempfile.TemporaryDirectory(prefix="gate-trial-") as folder,
        closing(SqliteStore(Path(folder, "state"), durable=False)) as store,
        closing(LocalMonitors(None, rules.policy.services)) as services,
    ):
        try:
            services.load(rules.policy.monitors.slow.values())
        except ScorerError as error:
            raise PolicyError(str(error)) from error
        stage = _Player(
            archive, how, Core(rules, store, load_plugins(), explains_shadow=True), store, services
        )
        for passage in archive.in_order():
            stage.play(passage)
            advance()
    return [*stage.notes(edition.policy), *how.labels.notes()]


def agent_of(passage: Passage, chosen: str | None, policy: Policy | None) -> str:
    listed = list(policy.agents) if policy else []
    if name := chosen or passage.agent or (listed[0] if len(listed) == 1 else None):
        return name
    choice = f" which of {', '.join(listed[:10])} it is" if listed else " which it is"
    raise EvidenceError(f"{passage.place}: names no agent; say with --agent{choice}")


def _for_trial(edition: Edition, may_call_services: bool) -> Edition:
    """Every label is a fair one, and the lack of labels withdraws nobody."""
    fields = read_trusted(edition.source) | {"shadow": True, "audit_rate": 1}
    withdrawal = fields.get("withdrawal") or {}
    fields["withdrawal"] = withdrawal | {"silence": {"audits": 10**9, "withdraw": False}}
    for roster in ("workers", "outcome_sources"):
        fields.pop(roster, None)
    if not may_call_services:
        (fields.get("monitors") or {}).pop("slow", None)
    return policy_from(fields, "the policy for this trial")


class _Player:
    def __init__(
        self, archive: Archive, how: Playing, core: Core, store: SqliteStore, services: LocalMonitors
    ) -> None:
        self._archive, self._how, self._core, self._store, self._services = (
            archive,
            how,
            core,
            store,
            services,
        )
        self._gap = DAY / how.per_day
        self._now, self._sent, self._thread = 0.0, 0, 0
        self._unknown_facts: Counter[str] = Counter()
        self._withdrawals: Counter[str] = Counter()

    def play(self, passage: Passage) -> None:
        """The labels come last, so that none tells of a later call in its own conversation."""
        self._move_clock(passage)
        agent = agent_of(passage, self._how.agent or passage.agent or self._how.nameless, self._core.policy)
        failed: list[Step] = []
        outcomes = []
        for step in steps_of(passage):
            while failed and (failed[0].result or 0) < step.turn:
                self._report_failure(passage, agent, failed.pop(0))
            if step.number is not None:
                receipt, label = self._propose(passage, agent, step)
                if receipt and receipt.audited and label is not None:
                    outcomes.append({"proposal_id": receipt.proposal_id, "source": "audit", "correct": label})
            if (step.result or 0) >= passage.start and has_failed(passage, step):
                failed.append(step)
        for step in failed:
            self._report_failure(passage, agent, step)
        for outcome in outcomes:
            self._send("outcomes", agent, outcome)

    def notes(self, policy: Policy) -> Iterator[str]:
        for name, count in self._unknown_facts.items():
            yield (
                f"The service of the fact {name} was not asked, so it was unknown for {count:,} calls, which "
                "may have been held for that alone. To ask it, add --call-services."
            )
        if policy.monitors.slow and not self._how.may_call_services:
            names = ", ".join(policy.monitors.slow)
            yield f"The slow monitors {names} were not run. To run them, add --call-services."
        for cause, count in self._withdrawals.items():
            yield f"The labels would have brought {count:,} withdrawals with the cause {cause}."

    def _move_clock(self, passage: Passage) -> None:
        """Conversations without a time follow those with one, or else end now."""
        if passage.time is not None:
            self._now = max(self._now, passage.time)
        elif not self._now:
            self._now = max(time.time() - (self._archive.untimed_threads - 1) * self._gap, 1.0)
        elif passage.thread > self._thread:
            self._now += self._gap
        self._thread = max(self._thread, passage.thread) if passage.time is None else 0

    def _propose(
        self, passage: Passage, agent: str, step: Step
    ) -> tuple[DecisionReceipt | None, bool | None]:
        content = content_of(passage, step)
        fields = content | names_of(passage, step, self._core.policy.families)
        fields |= {"thread": passage.thread, "conversation": conversation_of(passage, step, content)}
        records = self._send("proposals", agent, fields)
        said: Any = next(
            (read_trusted(it.value) for it in records if it.topic in ("shadow", "dead-letter")), {}
        )
        receipt = next((it for it in _entries(records) if isinstance(it, DecisionReceipt)), None)
        label = self._how.labels.of(self._archive, passage, step)
        decided = PlayedCall(
            passage.line,
            step.order,
            passage.name,
            action=step.call["name"] if step.call else None,
            route=receipt.route if receipt else "declined",
            reason=receipt.reason if receipt else "malformed",
            authority=receipt.authority.verdict if receipt and receipt.authority else None,
            detail=_why(said),
            p_correct=receipt.p_correct if receipt and receipt.is_weighed else None,
            correct=label,
            time=self._now,
            decision_id=receipt.decision_id if receipt else None,
        )
        self._archive.db.execute(f"INSERT INTO decided VALUES ({', '.join('?' * len(decided))})", decided)
        return receipt, label

    def _report_failure(self, passage: Passage, agent: str, step: Step) -> None:
        query = "SELECT decision_id FROM decided WHERE line = ? AND step = ?"
        if decision_id := self._archive.value(query, passage.line, step.order):
            self._send("results", agent, {"decision_id": decision_id, "status": "failed"})

    def _send(self, topic: str, agent: str, fields: dict[str, Any]) -> list[Record]:
        self._sent += 1
        if self._sent % _MESSAGES_PER_WRITE == 0:
            self._store.write(self._core.drain().changes)
        records = self._handle(topic, encode({"id": self._sent, "agent": agent, **fields}))
        for record in records:  # it grows by what the replies cause
            if record.topic == "monitor-requests":
                for reply in self._replies(record.value):
                    records.extend(self._handle("monitor-replies", reply))
            elif record.topic == "alerts" and (alert := read_trusted(record.value))["event"] == "withdrawn":
                self._withdrawals[alert["cause"]] += 1
        if self._how.take:
            for entry in _entries(records):
                self._how.take(entry)
        return records

    def _handle(self, topic: str, value: bytes) -> list[Record]:
        return self._core.handle(decode_for_core(topic, value), self._now, is_trusted=True)

    def _replies(self, request: bytes) -> list[bytes]:
        if self._how.may_call_services:
            return self._services.answer([request])
        asked = read_trusted(request)
        self._unknown_facts[asked["monitor"].removeprefix(FACT)] += 1
        reply = {name: asked[name] for name in ("agent", "request_id", "monitor")}
        return [encode(reply | {"id": self._sent, "status": "failed", "error": "a trial calls no service"})]


def _entries(records: list[Record]) -> Iterator[Entry]:
    return entries_of(it for it in records if it.topic in ("receipts", "alerts"))


def _why(decision: dict[str, Any]) -> str | None:
    """A line for each cause."""
    findings = (f"{it['monitor']}: {it['detail'] or it['code']}" for it in decision.get("findings", ()))
    causes = dict.fromkeys(filter(None, [decision.get("error"), decision.get("detail"), *findings]))
    return "\n".join(list(causes)[:_MOST_REASONS]) or None
