"""A released action that can no longer run, and that nobody has reported on.

Its agent was told `answer`, and an executor skips it from then on, so the gate must be the one to say so.
"""

import msgspec

from gate.controller.case import Case
from gate.controller.context import Context, current_version
from gate.controller.lifecycle import Phase
from gate.messages.inputs import GUARDED, Proposal
from gate.messages.receipts import EffectReceipt
from gate.state import Kind, parts_of

MOST_WARNINGS = 20
"""For one agent in an hour, so that they drown no other alert. Each lapse has its receipt."""
_WARNING_SECONDS = 3_600.0


class _Deadline(msgspec.Struct, array_like=True):
    """Its key has the agent and the ref of a case, and its timer is that case's deadline."""


class _Warnings(msgspec.Struct, array_like=True):
    until: float
    count: int = 0


DEADLINE = Kind("deadline", _Deadline)
_WARNINGS = Kind("lapses", _Warnings)


def on_release(ctx: Context, case: Case, proposal: Proposal) -> None:
    if case.deadline is not None and _is_for_an_executor(case, proposal):
        ctx.state.put(DEADLINE.key(case.agent, case.ref), _Deadline(), case.deadline)


def on_deadline(ctx: Context, key: str) -> None:
    ctx.state.delete(key)
    case = ctx.case(*parts_of(key)[1:])
    if case and case.phase is Phase.RELEASED and case.deadline is not None and case.deadline <= ctx.now:
        _lapse(ctx, case, "deadline")


def on_erasure(ctx: Context, case: Case) -> None:
    """For a released case, while it still has its content."""
    if (case.deadline is None or case.deadline > ctx.now) and _is_for_an_executor(
        case, current_version(case)
    ):
        if DEADLINE.get(ctx.state, case.agent, case.ref):
            ctx.state.delete(DEADLINE.key(case.agent, case.ref))
        _lapse(ctx, case, "erased")


def _is_for_an_executor(case: Case, proposal: Proposal) -> bool:
    return not case.shadow and proposal.action is not None and GUARDED not in (proposal.metadata or ())


def _lapse(ctx: Context, case: Case, why: str) -> None:
    release = {"decision_id": case.release_id}
    ctx.receipt(case, EffectReceipt, **release, digest=case.digest, status="unknown", reported_by="gate")
    warnings = _WARNINGS.get(ctx.state, case.agent) or _Warnings(ctx.now + _WARNING_SECONDS)
    if warnings.count < MOST_WARNINGS:
        warnings.count += 1
        ctx.state.put(_WARNINGS.key(case.agent), warnings, warnings.until)
        scope = {"agent": case.agent, "model": case.model, "family": case.family}
        evidence = {"proposal_id": case.id, **release, "why": why}
        ctx.alert({"event": "warning", **scope, "cause": "effect_unknown", "evidence": evidence})
