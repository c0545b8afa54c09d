"""A checked message on its way to a gate, and the one rule for which record is its reply."""

import base64
import time
from typing import Any, NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import sign
from gate.messages.decode import Inbound, decode
from gate.messages.ids import DecisionId
from gate.messages.inputs import AWAITED_UNTIL, Message, Proposal
from gate.messages.jsontext import canonical, digest_of, fields_of
from gate.messages.receipts import ENDINGS, ROUTES
from gate.messages.record import Record
from gate.messages.refusals import RefusalCode
from gate.transport.errors import Refused

PRESENCE_SECONDS = 20.0
_RECEIPT_KINDS = {"reviews": "review", "outcomes": "outcome"}


class Outgoing(NamedTuple):
    record: Record
    message: Message
    digest: str

    @classmethod
    def of(cls, record: Record, inbound: Inbound | None = None) -> Self:
        """Keyed by its agent, so that it needs no forwarding. Raises Refused if the gate cannot read it."""
        inbound = inbound or decode(record.topic, record.value, record.headers)
        if inbound.message is None:
            raise Refused(record.topic, str(inbound.error), RefusalCode.MALFORMED)
        keyed = record._replace(key=(inbound.agent or "").encode())
        return cls(keyed, inbound.message, digest_of(inbound.canonical))

    @property
    def id(self) -> str | int:
        return self.message.id

    @property
    def is_proposal(self) -> bool:
        return isinstance(self.message, Proposal)

    def awaited(self) -> Self:
        """Nobody else can run a guarded call, so a reviewer must be able to tell that its caller has gone."""
        stamp = AWAITED_UNTIL, b"%d" % (time.time() + 3 * PRESENCE_SECONDS)
        return self._replace(record=self.record._replace(headers=[*self.record.headers, stamp]))

    def is_answered_by(self, record: Record) -> bool:
        """By its dead letter; or else a proposal by a decision on it, and any other by its receipt."""
        fields, topic = fields_of(record.value), self.record.topic
        if fields.get("agent") != self.message.agent:
            return False
        if record.topic == "dead-letter":
            sent = base64.b64encode(self.record.value).decode()  # another message may have used the same id
            is_ours = fields.get("topic") == topic and fields.get("value_base64", sent) == sent
            return is_ours and str(fields.get("id")) == str(self.id)
        if not self.is_proposal:
            is_ours = record.topic == "receipts" and fields.get("kind") == _RECEIPT_KINDS.get(
                topic, "control"
            )
            is_ours = is_ours and fields.get("taker") == getattr(self.message, "taker", None)
            return is_ours and str(fields.get("id")) == str(self.id)
        # In shadow mode a decision has only its receipt. An earlier proposal of this id has another draft.
        is_decision = record.topic in ROUTES or is_shadow_receipt(record)
        is_ours = is_decision and str(fields.get("proposal_id")) == str(self.id)
        return is_ours and DecisionId.split(str(fields.get("decision_id"))).is_of(self.digest)

    def is_cancelled_by(self, record: Record) -> bool:
        """By the receipt of a cancellation that came in time, so that the proposal is never released."""
        fields = fields_of(record.value) if record.topic == "receipts" else {}
        is_ours = fields.get("agent") == self.message.agent and str(fields.get("proposal_id")) == str(self.id)
        return is_ours and fields.get("command") == "cancel" and fields.get("changes") == 1

    def refusal_in(self, record: Record | None) -> Refused | None:
        if record and record.topic == "dead-letter" and self.is_answered_by(record):
            return Refused.of(self.record.topic, fields_of(record.value))
        return None


def is_shadow_receipt(record: Record) -> bool:
    """Only the gate writes receipts, and only the receipt's own field counts."""
    return record.topic == "receipts" and fields_of(record.value).get("shadow") is True


def is_last_word(record: Record) -> bool:
    """An ending, or the one receipt that a proposal gets in shadow mode."""
    return record.topic in ENDINGS or is_shadow_receipt(record)


def record_of(
    topic: str, fields: dict[str, Any], key: Ed25519PrivateKey | None, now: float | None = None
) -> Record:
    """With a key, dated and signed."""
    value = canonical(fields | ({"sent_at": round(now or time.time(), 3)} if key else {}))
    return Record(topic, b"", value, [sign(key, topic, value)] if key else [])
