"""Past cases, through the same monitors that score live ones: to warm the learner, or to try a repair."""

from typing import Any

from pydantic import ValidationError

from gate.controller import revision
from gate.controller.context import Context
from gate.controller.handlers.outcomes import labels_of
from gate.controller.handlers.proposals import new_case
from gate.controller.pricing import Choice, ClaimAtStake
from gate.controller.scoring import repair_trace, scope_of, score_draft, score_repair
from gate.controller.weighing import claims_at_stake, weigh
from gate.learning.trace import Trace
from gate.messages.decode import Refusal
from gate.messages.inputs import Content, Example, Proposal
from gate.messages.jsontext import canonical
from gate.messages.problems import problems_of


def calibrate(ctx: Context, agent: str, examples: list[Example], sent: list[dict[str, Any]]) -> None:
    """All or nothing: a first pass, which learns nothing, finds the examples that must be refused."""
    for should_learn in (False, True):
        for at, (example, fields) in enumerate(zip(examples, sent, strict=True)):
            try:
                _replay(ctx, agent, example, fields, should_learn)
            except Refusal as error:
                raise Refusal(f"examples[{at}]: {error}") from None


def _replay(ctx: Context, agent: str, example: Example, sent: dict[str, Any], should_learn: bool) -> None:
    names = {name: sent[name] for name in ("model", "family", "conversation") if name in sent}
    fields = {"id": "history", "agent": agent, **names, **sent["draft"]}
    if not (example.draft.text or example.draft.claims or example.draft.action):
        fields["text"] = "?"  # history often keeps only the scores
    try:
        proposal = Proposal.model_validate(fields)
    except ValidationError as error:
        raise Refusal(str(problems_of(error, Proposal)[0])) from None
    revision.check_against_policy(ctx, agent, proposal)
    case = new_case(ctx, proposal, canonical(fields), "", None)
    scope = ctx.learner.scope(agent, case.model, case.family, ctx.now, inherits=False)
    score_draft(ctx, case, proposal, scope, is_live=False)
    trace = case.trace = Trace(scope, case.level, {it.id: it.look for it in case.claims}, 1.0, True)
    trace.action = case.action
    if repair := example.repair:
        revision.check_against_policy(ctx, agent, repair)
        repaired, _ = revision.revised(ctx, case, sent["repair"])
        score_repair(ctx, case, repaired, repair, repair.route, trace.draft)
        trace.repairs.append(repair_trace(case, repair.route))
    labels = labels_of(example, trace)
    if should_learn:
        ctx.learner.warm(trace, labels, ctx.now)


def try_repair(
    ctx: Context, draft: Proposal, form: bytes, route: str, sent: dict[str, Any], targets: list[str]
) -> tuple[Choice, list[ClaimAtStake]]:
    result = Content.model_validate(sent)
    try:
        revision.check_against_policy(ctx, draft.agent, result)
    except Refusal as error:
        raise Refusal(f"{route}_{error}") from None
    case = new_case(ctx, draft, form, "", None)
    scope = scope_of(ctx, case)
    score_draft(ctx, case, draft, scope, is_live=False)
    repaired, _ = revision.revised(ctx, case, sent)
    score_repair(ctx, case, repaired, result, route, targets or [it.id for it in case.claims])
    case.round = 1
    choice = weigh(ctx, case, case.claims, repaired, ctx.rule(case, draft), scope)
    return choice, claims_at_stake(ctx, case, case.claims)
