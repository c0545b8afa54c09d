"""Reads the receipts, outcomes and alerts that evaluation goes by."""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from gate.messages import inputs, outputs
from gate.messages.outputs import FORMAT
from gate.messages.problems import ExplainedError, suggest
from gate.messages.receipts import ROUTES, ControlReceipt, DecisionReceipt, EffectReceipt, ReviewReceipt, Time
from gate.messages.record import Record

ANSWER, RETRIEVE, VERIFY, HUMAN, DECLINED = range(len(ROUTES))
REPAIRS = (RETRIEVE, VERIFY)


class EvidenceError(ValueError, ExplainedError):
    """The input cannot be evaluated. The message names the place and the cause."""


class LoggedOutcome(Struct, tag_field="kind", tag="outcome", kw_only=True, gc=False):
    """Also reads an outcome as it was sent to the gate, which has no time and no status."""

    agent: str
    id: str | int
    source: Literal["audit", "review", "complaint", "judge"]
    proposal_id: str | int | None = None
    score: float | None = None
    reporter: str | None = None
    time: Time | None = None
    format: int = FORMAT
    supersedes: str | int | None = None
    correct: bool | None = None
    final_correct: bool | None = None
    claims: dict[str, bool] | None = None
    status: str | None = None


class LoggedAlert(Struct, gc=False):
    time: Time
    event: str
    agent: str
    cause: str
    model: str | None = None
    family: str | None = None
    route: str | None = None
    hold: str | None = None
    format: int = FORMAT


Entry = DecisionReceipt | ReviewReceipt | EffectReceipt | LoggedOutcome | ControlReceipt | LoggedAlert

_TOPICS = {**inputs.MODELS, **outputs.MODELS}
_DECODERS: dict[str, msgspec.json.Decoder[Entry]] = {
    "receipts": msgspec.json.Decoder(
        DecisionReceipt | ReviewReceipt | EffectReceipt | LoggedOutcome | ControlReceipt
    ),
    "outcomes": msgspec.json.Decoder(LoggedOutcome),
    "alerts": msgspec.json.Decoder(LoggedAlert),
}


def entry_of(topic: str, value: bytes | msgspec.Raw) -> Entry | None:
    """None for a topic that evaluation has no use for. Raises ValueError."""
    name = topic.rpartition(".")[2]  # a dump from Kafka has the prefix
    if (decoder := _DECODERS.get(name)) is None:
        if name not in _TOPICS:
            raise ValueError(f"has the unknown topic {topic[:60]!r}{suggest(name, _TOPICS)}")
        return None
    try:
        entry = decoder.decode(value)
        if isinstance(entry, DecisionReceipt):
            _check(entry)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"is not a valid record of {topic[:60]}: {error}") from None
    if entry.format > FORMAT:
        raise ValueError(f"has format {entry.format}, and this release reads {FORMAT}; upgrade metagate")
    return entry


def _check(decision: DecisionReceipt) -> None:
    if decision.losses.keys() != decision.terms.keys():
        raise msgspec.ValidationError("its losses and terms name different routes")
    if decision.audited and not decision.audit_probability:
        raise msgspec.ValidationError("it was audited with probability 0")
    if decision.reason == "exploration" and not decision.exploration.get(decision.route):
        raise msgspec.ValidationError("it was explored with probability 0")


def entries_of(records: Iterable[Record]) -> Iterator[Entry]:
    for record in records:
        if (entry := entry_of(record.topic, record.value)) is not None:
            yield entry
