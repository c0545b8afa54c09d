"""Gets the facts that authority needs. One is bound to the action, and is fresh whenever it is used."""

from gate.authority.pruning import tested
from gate.authority.ruling import Ruling
from gate.controller import consulting
from gate.controller.case import Case, Looked
from gate.controller.context import Context
from gate.messages import limits
from gate.messages.inputs import MonitorReply, Proposal
from gate.messages.jsontext import canonical, read_trusted
from gate.messages.outputs import timestamp
from gate.policy.slow import FACT

_MOST_ROUNDS = 100  # behind a backlog replies are stale when they are read, and each round takes max_age


def rule_afresh(ctx: Context, case: Case, proposal: Proposal) -> Ruling:
    """Reads the tools' results again first, since a release in the meantime may have outdated them."""
    if not ctx.policy.facts:
        return ctx.rule(case, proposal)
    found, why_unknown = ctx.authority.recall(proposal, is_revised=case.digest != case.draft_digest)
    for name, fact in tested(ctx.policy, found).items():
        value = None if fact is None else canonical(fact)
        if value and len(value) > limits.FACT_BYTES:
            value, why_unknown[name] = (
                None,
                f"what rules read of it has more than {limits.FACT_BYTES:,} bytes",
            )
        case.facts = case.facts | {name: Looked(ctx.wall, ctx.lookup_digest(name, proposal), value)}
    ruling = ctx.rule(case, proposal)
    if not (ruling.detail and why_unknown):
        return ruling
    causes = (f"the fact {name} is unknown, as {why}" for name, why in why_unknown.items())
    return ruling._replace(detail="; ".join([ruling.detail, *causes]))


def lacking(ctx: Context, case: Case, proposal: Proposal) -> list[str]:
    if proposal.action is None or not ctx.policy.facts:
        return []
    return [
        name
        for name in ctx.policy.facts_for(proposal.action.name)
        if not ctx.policy.facts[name].tools
        if (known := case.facts.get(name)) is None
        or known.about != ctx.lookup_digest(name, proposal)
        or (ctx.wall - known.at >= ctx.policy.facts[name].max_age and (known.value or not case.lookups))
    ]


def ask(ctx: Context, case: Case, proposal: Proposal, names: list[str]) -> bool:
    """Send the requests and park the case. False where it has asked too often: the facts are then unknown."""
    case.facts = case.facts | {name: Looked(ctx.wall, ctx.lookup_digest(name, proposal)) for name in names}
    if case.lookups >= _MOST_ROUNDS:
        return False
    case.lookups += 1
    case.consulted_at, case.request_id = ctx.wall, consulting.request_id(ctx, case, f"{ctx.wall:.3f}")
    fields = read_trusted(case.proposal)
    for name in names:
        case.consulting[FACT + name] = []
        request = {
            "request_id": case.request_id,
            "monitor": FACT + name,
            "expires_at": timestamp(consulting.due_of(ctx, case, FACT + name)),
            "settings": ctx.policy.facts[name].model_dump(mode="json"),
            "claims": [],
            "lookup": {it: fields.get(it) for it in ("agent", "thread", "subject", "action")},
        }
        ctx.out.about(case, "monitor-requests", request)
    consulting.park(ctx, case, proposal)
    return True


def take(case: Case, reply: MonitorReply) -> str | None:
    """Why the reply gives no fact, if it does not."""
    if reply.status != "done" or reply.fact is None:
        return reply.error or "it gave no fact"
    if len(value := canonical(reply.fact)) > limits.FACT_BYTES:
        return f"the fact has more than {limits.FACT_BYTES:,} bytes"
    case.facts[reply.monitor.removeprefix(FACT)].value = value
    return None


def start_ageing(ctx: Context, case: Case, name: str) -> None:
    """A lookup takes at most its time-out. Before that, the request only waited its turn."""
    if settings := ctx.policy.facts.get(name):
        case.facts[name].at = max(case.facts[name].at, ctx.now - settings.timeout)
