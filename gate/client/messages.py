"""What the client's calls take, return and raise."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Required, Self, TypedDict

from pydantic import PrivateAttr

from gate.messages import outputs
from gate.messages.content import Kind
from gate.messages.ids import DecisionId
from gate.messages.jsontext import read_trusted
from gate.messages.record import Record
from gate.messages.refusals import NEVER_RAN
from gate.transport.errors import ClientError
from gate.transport.outgoing import Outgoing


class ActionDict(TypedDict, total=False):
    name: Required[str]
    resource: str | None
    amount: int | float | Decimal | None
    purpose: str | None
    arguments: Mapping[str, Any] | str | None
    idempotency_key: str | int | None


class _ClaimFields(TypedDict, total=False):
    text: str | None
    kind: Kind | None
    confidence: float | str | None
    consequence: str | None
    logprobs: Sequence[float] | None
    samples: Sequence[str] | None
    interpretations: Sequence[str] | None
    evidence: Sequence[Mapping[str, Any]] | None
    signals: Mapping[str, float] | None


class ClaimDict(_ClaimFields, total=False):
    id: str | int | None


class ContentDict(_ClaimFields, total=False):
    """What a worker or a reviewer may revise."""

    claims: Sequence[ClaimDict] | None
    action: ActionDict | None


class _Sent(TypedDict, total=False):
    id: str | int | None
    metadata: Mapping[str, Any] | None


class Proposal(ContentDict, _Sent, total=False):
    agent: str | None
    model: str | None
    family: str | None
    thread: str | int | None
    subject: str | int | None
    conversation: Sequence[Any] | None
    deadline: datetime | float | str | None
    self_assessment: Mapping[str, Any] | None


class ResultDict(ContentDict, _Sent, total=False):
    cost: float | None
    seconds: float | None
    error: str | None
    correct: bool | None
    reason: str | None


class ReviewDict(ContentDict, _Sent, total=False):
    reviewer: str | None
    note: str | None


class OutcomeDict(_Sent, total=False):
    agent: str | None
    correct: bool | None
    final_correct: bool | None
    claims: Mapping[str, bool] | None
    score: float | None
    thread: str | int | None
    reporter: str | None
    supersedes: str | int | None


class Decision(outputs.Decision):
    """A record of `answer`, `retrieve`, `verify`, `human` or `declined`."""

    traceparent: str | None = None
    _is_shadow: bool = PrivateAttr(False)

    @classmethod
    def of(cls, record: Record) -> Self:
        """Raises ValueError for a record that is not a decision of its topic."""
        decision = cls.model_validate(read_trusted(record.value))
        if decision.route != record.topic:
            raise ValueError(f"a decision for {decision.route} lies on {record.topic}")
        if header := dict(record.headers).get("traceparent"):
            decision.traceparent = header.decode()
        return decision

    @classmethod
    def in_shadow(cls, receipt: Record, sent: Outgoing) -> Self:
        """The gate holds nothing back, so the work goes ahead as proposed, unless it was called off."""
        said, proposal = read_trusted(receipt.value), read_trusted(sent.record.value)
        proposal.pop("conversation", None)
        is_called_off = said.get("reason") in NEVER_RAN
        decision = cls(
            format=outputs.FORMAT,
            proposal_id=sent.id,
            agent=said["agent"],
            decision_id=said["decision_id"],
            round=0,
            route="declined" if is_called_off else "answer",
            operation="abstain" if is_called_off else "proceed",
            reason=said["reason"] if is_called_off else "shadow",
            p_correct=0.0,
            digest=sent.digest,
            expires_at=None,
            proposal=proposal,
            traceparent=dict(sent.record.headers).get("traceparent", b"").decode() or None,
        )
        decision._is_shadow = True
        return decision

    @property
    def is_shadow(self) -> bool:
        """The gate only watched. What it would have done is in its receipt."""
        return self._is_shadow

    @property
    def is_released(self) -> bool:
        return self.route == "answer"

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and time.time() >= self.expires_at.timestamp()

    @property
    def text(self) -> str | None:
        """Of the current version, which a repair or an edit may have changed."""
        return self.proposal.get("text")

    @property
    def action(self) -> dict[str, Any] | None:
        return self.proposal.get("action")

    @property
    def conversation(self) -> list[dict[str, Any]]:
        """Empty in an ending."""
        return list(self.proposal.get("conversation", ()))

    @property
    def idempotency_key(self) -> str:
        """The action's key, else one for the proposal: the same on a redelivery and in a readback."""
        key = (self.action or {}).get("idempotency_key")
        return DecisionId.split(self.decision_id).stem if key is None else str(key)

    def __bool__(self) -> bool:
        raise TypeError("a declined decision would be true as well: test decision.is_released")


class Declined(ClientError):
    """A guarded function was not run."""

    def __init__(self, message: str, decision: Decision) -> None:
        super().__init__(message, decision)
        self.decision = decision

    def __str__(self) -> str:
        return str(self.args[0])


class Pending(ClientError):
    """A guarded function has not run, and its proposal is still open. The same call finds it again."""

    id: str | int

    @classmethod
    def of(cls, id: str | int) -> Self:
        error = cls(f"proposal {id!r} is still open")
        error.id = id
        return error


class Failed(Exception):
    """For a worker or a guarded function to raise where it is certain that nothing took effect."""
