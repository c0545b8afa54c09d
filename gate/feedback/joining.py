"""Joins what was said to what came of it. Receipts hold no content, so digests tie them to the proposals."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from gate.evaluation.cases import UNKNOWN
from gate.evaluation.ledger import Ledger
from gate.evaluation.receipts import Entry, LoggedOutcome
from gate.evaluation.sampling import draft_sample
from gate.evaluation.selection import Selection
from gate.learning.features import CONFIDENCE
from gate.messages.decode import decode
from gate.messages.ids import DecisionId
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical, digest_of
from gate.messages.receipts import DecisionReceipt
from gate.messages.record import Headers, Record

TOPICS = ("receipts", "proposals", "audit", "answer", "declined")

_SCHEMA = """
CREATE TABLE versions (agent, id, tail, prompt, text, PRIMARY KEY (agent, id, tail));
CREATE TABLE firsts (row INTEGER PRIMARY KEY, agent, id, stem);
CREATE TABLE lasts (stem PRIMARY KEY, step, digest, confidence);
"""
_TAIL = 8  # a decision's id has this much of the draft's digest; its receipt may name a later version's
_ABSENT = msgspec.Raw()


class LabelledAnswer(NamedTuple):
    prompt: str
    text: str
    confidence: float
    correct: bool
    weight: float
    version: Literal["draft", "final"]
    agent: str
    proposal_id: str
    model: str
    family: str


class _Holder(msgspec.Struct):
    """A decision, an audit request, or any bare line."""

    proposal: msgspec.Raw = _ABSENT
    draft: msgspec.Raw = _ABSENT
    agent: msgspec.Raw = _ABSENT
    time: msgspec.Raw = _ABSENT
    specversion: msgspec.Raw = _ABSENT


_read_holder = msgspec.json.Decoder(_Holder).decode


class Join:
    """Labels are settled and weighted as `gate evaluate` does it. Content waits in the database."""

    def __init__(
        self, database: sqlite3.Connection, prompt_key: str, agent: str | None, *, include_biased: bool
    ) -> None:
        self._database, self._prompt_key, self._agent = database, prompt_key, agent
        self._include_biased = include_biased
        self._ledger = Ledger(Selection(agent=agent), needs_final_label=True)
        self._complaints: list[LoggedOutcome] = []
        self.left_out: Counter[str] = Counter()
        """Proposals, by cause."""
        database.executescript(_SCHEMA)

    def add(self, entry: Entry) -> None:
        if isinstance(entry, LoggedOutcome) and entry.source == "complaint" and self._include_biased:
            self._complaints.append(entry)
            return
        self._ledger.add(entry)
        if isinstance(entry, DecisionReceipt) and self._agent in (None, entry.agent):
            self._note(entry)

    def add_content(self, record: Record) -> None:
        """A record without a topic is a bare line of a file. Raises ValueError."""
        if record.topic == "proposals":
            self._keep(record.value, record.headers)
            return
        try:
            holder = _read_holder(record.value)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise ValueError(f"is not a JSON object: {error}") from None
        if len(holder.proposal):
            for version in filter(len, (holder.proposal, holder.draft)):
                self._keep(bytes(version))
        elif not record.topic and (len(holder.agent) or len(holder.specversion)):
            self._keep(record.value)
        elif not record.topic and not len(holder.time):
            raise ValueError(
                'is not a proposal, a decision, a receipt, an outcome or a {"topic", "value"} line'
            )

    def close(self) -> Iterator[LabelledAnswer]:
        """Raises EvidenceError if no proposal was scored."""
        for complaint in self._complaints:  # last, so that any other label stands
            self._ledger.add(msgspec.structs.replace(complaint, source="review", time=None, supersedes=None))
        cases = self._ledger.close()
        weights = np.ones(len(cases)) if self._include_biased else draft_sample(cases).weight
        query = "SELECT * FROM firsts JOIN lasts USING (stem) ORDER BY row"
        for row, agent, name, stem, _, last_digest, last_confidence in self._database.execute(query):
            case, context = cases.rows[row], cases.contexts[cases["context"][row]]
            prompt, text = self._version(agent, name, stem[-_TAIL:])
            lacks = {
                "no label, or only a complaint": case["correct"] == UNKNOWN,
                "a label that no audit asked for": not weights[row],
                "no stated confidence": np.isnan(case["stated"]),
                "no content: add the file of proposals": text is None,
                f"no text in metadata.{self._prompt_key}": prompt is None,
            }
            if cause := next((cause for cause, holds in lacks.items() if holds), None):
                self.left_out[cause] += 1
                continue
            assert prompt is not None and text is not None
            label = float(case["stated"]), bool(case["correct"]), float(weights[row])
            draft = LabelledAnswer(
                prompt, text, *label, "draft", agent, name, context.model or "", context.family
            )
            yield draft
            if case["final_correct"] != UNKNOWN and last_confidence is not None:
                final = self._version(agent, name, last_digest)[1]
                if final not in (None, text):
                    yield draft._replace(
                        text=str(final),
                        confidence=last_confidence,
                        correct=bool(case["final_correct"]),
                        version="final",
                    )

    def _note(self, decision: DecisionReceipt) -> None:
        stem, name = DecisionId.split(decision.decision_id).stem, str(decision.proposal_id)
        if decision.step == 1 and (row := self._ledger.row_of(decision.agent, name)) is not None:
            self._write("INSERT OR IGNORE INTO firsts VALUES (?, ?, ?, ?)", row, decision.agent, name, stem)
        stated = [it.signals[CONFIDENCE] for it in decision.claims if CONFIDENCE in it.signals]
        # A partial answer's receipt also scores the claims that it left out.
        confidence = min(max(min(stated), 0.0), 1.0) if stated and decision.operation != "partial" else None
        digest = (decision.wording and decision.wording.edited_from) or decision.digest
        self._write(
            "INSERT INTO lasts VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (stem) DO UPDATE SET step = ?2, digest = ?3, confidence = ?4 WHERE step < ?2",
            *(stem, decision.step, digest, confidence),
        )

    def _keep(self, value: bytes, headers: Headers = ()) -> None:
        """What the gate would have refused has no receipt, and is passed over."""
        inbound = decode("proposals", value, headers)
        if isinstance(it := inbound.message, Proposal) and inbound.fields and self._agent in (None, it.agent):
            prompt = (it.metadata or {}).get(self._prompt_key)
            prompt = prompt if isinstance(prompt, str) and prompt.strip() else None
            said = it.text or " ".join(claim.text for claim in it.claims or () if claim.text)
            action = canonical(inbound.fields["action"]).decode() if it.action else ""
            digest, text = digest_of(inbound.canonical), f"{said.strip()}\n{action}".strip()
            self._write(
                "INSERT OR IGNORE INTO versions VALUES (?, ?, ?, ?, ?)",
                *(it.agent, str(it.id), digest[-_TAIL:], prompt, text or None),
            )

    def _version(self, agent: str, name: str, digest: str) -> tuple[str | None, str | None]:
        """Its prompt and its text, by a digest or the tail of one."""
        query = "SELECT prompt, text FROM versions WHERE agent = ? AND id = ? AND tail = ?"
        return self._database.execute(query, (agent, name, digest[-_TAIL:])).fetchone() or (None, None)

    def _write(self, statement: str, *values: object) -> None:
        self._database.execute(statement, values)
