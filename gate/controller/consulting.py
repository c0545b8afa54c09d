"""Asks slow monitors about a version, where the policy requires it or the answer could change the route."""

from math import prod
from typing import Any

import msgspec

from gate.authority.ruling import Ruling
from gate.controller.case import Case, Scored
from gate.controller.context import Context
from gate.controller.dispatch import move
from gate.controller.lifecycle import Move
from gate.controller.pricing import Choice
from gate.controller.scoring import with_signals
from gate.controller.weighing import weigh
from gate.learning.features import Signal
from gate.learning.trace import Scope
from gate.messages.inputs import Proposal
from gate.messages.outputs import timestamp
from gate.monitors.base import Reading
from gate.monitors.slow import slow_claims, slow_findings, slow_signals
from gate.policy.slow import FACT, QUEUE_SECONDS, Service
from gate.state import Kind

_PLAUSIBLE = {"probability": (0.02, 0.98), "share": (0.0, 1.0)}


class _Answered(msgspec.Struct, array_like=True):
    """When a monitor last answered for an agent."""

    at: float


_ANSWERED = Kind("answered", _Answered)


def request_id(ctx: Context, case: Case, turn: str = "") -> str:
    """Monitors also see requests of aborted transactions, so the id binds the content and the settings."""
    return f"{case.decision_id}-{turn}{case.digest[-24:]}{ctx.edition.digest[-8:]}"


def ask(
    ctx: Context,
    case: Case,
    proposal: Proposal,
    ruling: Ruling,
    scope: Scope,
    readings: list[Reading],
    choice: Choice,
) -> bool:
    """Send the requests and park the case. False if no monitor is worth the wait."""
    if not ctx.policy.monitors.slow:
        return False
    is_listed = case.family == proposal.family
    for name, settings in ctx.policy.monitors.slow.items():
        unscored = _unscored(ctx, case, name)
        candidates = [it for it in readings if it.id in unscored]
        claims = slow_claims(settings, proposal, candidates, is_listed_family=is_listed) if candidates else []
        ids = [claim["id"] for claim in claims]
        if not ids or not (
            settings.required or _is_worth_asking(ctx, case, proposal, ruling, scope, name, ids, choice)
        ):
            continue
        if (
            not settings.required
            and settings.cost
            and case.spent + settings.cost > ctx.prices(case).max_spend
        ):
            case.skipped_monitors = [*(it for it in case.skipped_monitors if it != name), name]
        else:
            case.consulting[name], case.consulted_at, case.request_id = ids, ctx.wall, request_id(ctx, case)
            request: dict[str, Any] = {
                "request_id": case.request_id,
                "monitor": name,
                "expires_at": timestamp(due_of(ctx, case, name)),
                "settings": settings.model_dump(mode="json"),
                "claims": claims,
            }
            if case.conversation and settings.scorer != "entailment":
                request["conversation"] = msgspec.Raw(case.conversation)
            case.spent += settings.cost
            ctx.out.about(case, "monitor-requests", request)
    if not case.consulting:
        return False
    case.resumes = "decide"
    park(ctx, case, proposal)
    return True


def park(ctx: Context, case: Case, proposal: Proposal) -> None:
    ctx.workload.end(case, ctx.now, True)
    move(ctx, case, Move.CONSULT)
    ctx.authority.reserve(proposal)
    wait(ctx, case)


def _unscored(ctx: Context, case: Case, name: str) -> set[str]:
    """The claims that lack the monitor's signals. Unless it is required, only those with a new look."""
    if name in case.failed_monitors:
        return set()
    settings = ctx.policy.monitors.slow[name]
    signals = slow_signals(name, settings).keys()
    return {
        claim.id
        for claim in case.claims
        if signals.isdisjoint(claim.signals)
        and (settings.required or claim.before is not None or not case.repaired_by)
    }


def has_policy_changed(ctx: Context, case: Case) -> bool:
    return not case.request_id.endswith(ctx.edition.digest[-8:])


def wait(ctx: Context, case: Case) -> None:
    case.due = max(ctx.now, min(due_of(ctx, case, name) for name in case.consulting))
    ctx.save(case)


def due_of(ctx: Context, case: Case, name: str) -> float:
    """While a monitor answers others, the case only waits its turn, so each answer restarts the time-out."""
    settings = _settings_of(ctx, name)
    answered = ctx.state.get(_ANSWERED.key(case.agent, name), _Answered)
    start = min(max(case.consulted_at, answered.at if answered else 0.0), case.consulted_at + QUEUE_SECONDS)
    due = start + (settings.timeout if settings else 0.0)
    return due if case.deadline is None else min(due, case.deadline)


def note_answer(ctx: Context, agent: str, name: str) -> None:
    if agent in ctx.policy.agents and (settings := _settings_of(ctx, name)):
        ctx.state.put(_ANSWERED.key(agent, name), _Answered(ctx.wall), ctx.wall + settings.timeout)


def _settings_of(ctx: Context, name: str) -> Service | None:
    policy = ctx.policy
    return policy.facts.get(name[len(FACT) :]) if name.startswith(FACT) else policy.monitors.slow.get(name)


def enriched(
    ctx: Context,
    case: Case,
    scope: Scope,
    name: str,
    scores: dict[str, dict[str, float]],
    reason: str | None = None,
) -> list[Scored]:
    settings = ctx.policy.monitors.slow[name]
    return [
        with_signals(
            ctx, case, it, scope, scores[it.id], slow_findings(name, settings, scores[it.id], reason)
        )
        if it.id in scores
        else it
        for it in case.claims
    ]


def _is_worth_asking(
    ctx: Context,
    case: Case,
    proposal: Proposal,
    ruling: Ruling,
    scope: Scope,
    name: str,
    ids: list[str],
    choice: Choice,
) -> bool:
    """Whether the best or the worst that it could say leads to another route, by enough to pay for it."""
    settings = ctx.policy.monitors.slow[name]
    signals, gains, chances = slow_signals(name, settings), [], []
    for is_good in (False, True):
        extreme = {signal_name: _extreme(signal, is_good) for signal_name, signal in signals.items()}
        claims = enriched(ctx, case, scope, name, dict.fromkeys(ids, extreme))
        other = weigh(ctx, case, claims, proposal, ruling, scope)
        if not settings.cost and (other.route, other.operation) != (choice.route, choice.operation):
            return True
        # News that bars a cheaper answer is no reason not to ask.
        gains.append(max(other.options[choice.route].loss - other.options[other.route].loss, 0.0))
        chances.append(prod(it.look.p for it in claims))
    # Good news is as likely as it must be for the two to average to what is believed now.
    good = min(max((case.p_correct - chances[0]) / (chances[1] - chances[0] or 1.0), 0.0), 1.0)
    return (1 - good) * gains[0] + good * gains[1] > settings.cost


def _extreme(signal: Signal, is_good: bool) -> float:
    reach = 2 * signal.spread
    low, high = _PLAUSIBLE.get(signal.shape, (signal.neutral - reach, signal.neutral + reach))
    return high if is_good == (signal.sign >= 0) else low
