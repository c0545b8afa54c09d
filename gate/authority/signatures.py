"""Who wrote a message: rosters, and Ed25519 signatures over the topic and the body."""

import base64
import binascii
from collections.abc import Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gate.messages.decode import Inbound, Refused
from gate.messages.inputs import Control, MonitorReply, Outcome, Proposal, Result, Review
from gate.policy.identities import KEY_PREFIX, Identity
from gate.policy.model import Policy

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

    def check(self, inbound: Inbound, now: float) -> None:
        """Raises Refused unless the sender is on its roster and has signed, where the policy asks."""
        policy = self._policy
        match message := inbound.message:
            case Proposal():
                # An unlisted agent is declined, not refused.
                _verify(inbound, "agent", message.agent, policy.agents.get(message.agent), now)
            case Result():
                _admit(inbound, "worker", message.worker, policy.workers, now)
            case Review():
                _admit(inbound, "reviewer", message.reviewer, policy.reviewers, now)
            case Outcome():
                _admit(inbound, "reporter", message.reporter or message.source, policy.outcome_sources, now)
            case Control():
                _admit(inbound, "operator", message.operator, policy.operators, now)
            case MonitorReply():
                _verify(inbound, "monitor", message.monitor, policy.monitors.slow.get(message.monitor), now)


def _admit(
    inbound: Inbound, role: str, name: str | None, roster: Mapping[str, Identity] | None, now: float
) -> None:
    if roster is None:
        return
    if name is None:
        raise Refused(f"{role}: is required, as the policy lists who may write to {inbound.topic}")
    if name not in roster:
        raise Refused(f"{role}: {name!r} is not among those whom the policy lets write to {inbound.topic}")
    _verify(inbound, role, name, roster[name], now)


def _verify(inbound: Inbound, role: str, name: str, identity: Identity | None, now: float) -> None:
    if identity is None or not identity.keys:
        return
    sender = f"the {role} {name!r}"
    headers = [value for header, value in inbound.headers if header == HEADER]
    if len(headers) != 1:
        raise Refused(f"{sender} has a key, so the message needs one {HEADER} header; it has {len(headers)}")
    try:
        signature = base64.b64decode(headers[0] or b"", validate=True)
    except (binascii.Error, ValueError):
        raise Refused(f"the {HEADER} header is not a signature in base64") from None
    signed = _signed_bytes(inbound.topic, inbound.value or b"")
    for key in sorted(identity.keys, key=lambda key: not key.in_force(now)):
        try:
            Ed25519PublicKey.from_public_bytes(key.raw).verify(signature, signed)
        except InvalidSignature:
            continue
        if key.in_force(now):
            return
        raise Refused(f"the signature is by a key of {sender} that has expired or is not yet in force")
    raise Refused(f"the signature is not one by {sender} over this topic and these bytes")
