"""Who wrote a message: rosters, and Ed25519 signatures over the topic and the body."""

import base64
import binascii
from collections.abc import Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gate.messages.decode import Inbound, Refusal
from gate.messages.inputs import Cancellation, Control, MonitorReply, Outcome, Proposal, Result, Review
from gate.messages.refusals import RefusalCode
from gate.policy.identities import KEY_PREFIX, Identity
from gate.policy.model import Policy
from gate.policy.slow import FACT

HEADER = "gate-signature"


def sign(key: Ed25519PrivateKey, topic: str, value: bytes) -> tuple[str, bytes]:
    """The header for exactly these bytes on this topic, which is named without its prefix."""
    return HEADER, base64.b64encode(key.sign(_signed_bytes(topic, value)))


def public_key_of(key: Ed25519PrivateKey) -> str:
    """The public key as a policy states it."""
    return KEY_PREFIX + base64.b64encode(key.public_key().public_bytes_raw()).decode()


def _signed_bytes(topic: str, value: bytes) -> bytes:
    return b"metagate-v1\n%s\n%s" % (topic.encode(), value)


class Signatures:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def check(self, inbound: Inbound, now: float) -> bool:
        """Whether it is signed. Raises Refused unless its sender is listed and has signed, where asked."""
        policy = self._policy
        match message := inbound.message:
            case Proposal() | Cancellation():
                # An unlisted agent is declined, not refused.
                return _verify(inbound, "agent", message.agent, policy.agents.get(message.agent), now)
            case Result():
                return _admit(inbound, "worker", message.worker, policy.workers, now)
            case Review():
                return _admit(inbound, "reviewer", message.reviewer, policy.reviewers, now)
            case Outcome():
                return _admit(
                    inbound, "reporter", message.reporter or message.source, policy.outcome_sources, now
                )
            case Control():
                return _admit(inbound, "operator", message.operator, policy.operators, now)
            case MonitorReply():
                name = message.monitor
                asked = (
                    policy.facts.get(name[len(FACT) :])
                    if name.startswith(FACT)
                    else policy.monitors.slow.get(name)
                )
                return _verify(inbound, "monitor", name, asked, now)
        return False

    def check_age(self, sent_at: float | None, is_signed: bool, now: float) -> None:
        """For a message whose id is new, as that of an old copy is once it has been forgotten."""
        if sent_at is None:
            if is_signed:
                raise _unauthorized(
                    "sent_at: is required in a signed message, or an old copy would pass for a new one; "
                    "add the time of sending, and sign it again"
                )
            return
        # Half, as a copy that is dated ahead stays fresh for twice as long.
        most = self._policy.max_message_age or self._policy.retention / 2
        if abs(now - sent_at) >= most:
            side = "before" if sent_at < now else "after"
            raise _unauthorized(
                f"sent_at: is {abs(now - sent_at):,.0f} s {side} the message's arrival, and the limit is "
                f"{most:,.0f} s; it may be an old copy, or the sender's clock is wrong"
            )


def _admit(
    inbound: Inbound, role: str, name: str | None, roster: Mapping[str, Identity] | None, now: float
) -> bool:
    if roster is None:
        return False
    if name is None:
        raise _unauthorized(f"{role}: is required, as the policy lists who may write to {inbound.topic}")
    if name not in roster:
        raise _unauthorized(
            f"{role}: {name!r} is not among those whom the policy lets write to {inbound.topic}"
        )
    return _verify(inbound, role, name, roster[name], now)


def _verify(inbound: Inbound, role: str, name: str, identity: Identity | None, now: float) -> bool:
    if identity is None or not identity.keys:
        return False
    sender = f"the {role} {name!r}"
    headers = [value for header, value in inbound.headers if header == HEADER]
    if len(headers) != 1:
        raise _unauthorized(
            f"{sender} has a key, so the message needs one {HEADER} header; it has {len(headers)}"
        )
    try:
        signature = base64.b64decode(headers[0] or b"", validate=True)
    except (binascii.Error, ValueError):
        raise _unauthorized(f"the {HEADER} header is not a signature in base64") from None
    signed = _signed_bytes(inbound.topic, inbound.value or b"")
    for key in sorted(identity.keys, key=lambda key: not key.in_force(now)):
        try:
            Ed25519PublicKey.from_public_bytes(key.raw).verify(signature, signed)
        except InvalidSignature:
            continue
        if key.in_force(now):
            return True
        raise _unauthorized(f"the signature is by a key of {sender} that has expired or is not yet in force")
    raise _unauthorized(f"the signature is not one by {sender} over this topic and these bytes")


def _unauthorized(error: str) -> Refusal:
    return Refusal(error, RefusalCode.UNAUTHORIZED)
