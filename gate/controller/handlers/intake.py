"""Checks who sent a message and whether it is new, and hands it to its handler.

A handler refuses before it changes anything, so a dead letter leaves no trace and does not use up the id.
"""

import msgspec

from gate.controller.context import Context
from gate.controller.handlers.control import on_control
from gate.controller.handlers.outcomes import on_outcome
from gate.controller.handlers.proposals import new_case, on_cancellation, on_proposal
from gate.controller.handlers.results import on_result
from gate.controller.handlers.reviews import on_review
from gate.controller.handlers.slow_monitors import on_reply
from gate.messages.decode import Inbound, Refusal
from gate.messages.inputs import Cancellation, Control, MonitorReply, Outcome, Proposal, Result, Review
from gate.messages.jsontext import digest_of
from gate.messages.refusals import RefusalCode
from gate.state import Kind


class _Seen(msgspec.Struct, array_like=True):
    digest: str


_SEEN = Kind("seen", _Seen)


def take_in(ctx: Context, inbound: Inbound, *, is_trusted: bool) -> None:
    message, sent = inbound.message, inbound.fields
    if message is None or sent is None:
        raise Refusal(inbound.error, RefusalCode.MALFORMED)
    is_signed = not is_trusted and ctx.signatures.check(inbound, ctx.now)
    if type(message) is MonitorReply:
        on_reply(ctx, message)
        return
    digest = digest_of(inbound.canonical)
    if isinstance(message, Proposal):
        case = new_case(ctx, message, inbound.canonical, digest, inbound.traceparent)
        case.conversation = inbound.conversation
        known = ctx.case(case.agent, case.ref)
        if _is_new(ctx, inbound, digest, known.draft_digest if known else None):
            ctx.signatures.check_age(message.sent_at, is_signed, ctx.now)
            on_proposal(ctx, case, message)
        return
    key = _SEEN.key(inbound.topic, message.agent or "", str(message.id))
    seen = ctx.state.get(key, _Seen)
    if not _is_new(ctx, inbound, digest, seen.digest if seen else None):
        return
    ctx.signatures.check_age(message.sent_at, is_signed, ctx.now)
    match message:
        case Cancellation():
            on_cancellation(ctx, message)
        case Result():
            on_result(ctx, message, sent)
        case Review():
            on_review(ctx, message, sent)
        case Outcome():
            on_outcome(ctx, message)
        case Control():
            on_control(ctx, message, sent)
    ctx.state.put(key, _Seen(digest), ctx.now + ctx.policy.retention)


def _is_new(ctx: Context, inbound: Inbound, digest: str, earlier: str | None) -> bool:
    if earlier is None:
        return True
    if earlier != digest:
        raise Refusal(
            "id: was used before for other content; send new content under a new id", RefusalCode.ID_REUSED
        )
    ctx.out.counts["duplicate", inbound.topic] += 1
    return False
