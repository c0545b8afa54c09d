"""A checker's yes or no: what it holds for, and the actions that are not released without a yes.

A reply answers the request that it names. So only the reply to the required check can pass the action, and
that reply says nothing about the other claims.
"""

from gate.controller import pricing
from gate.controller.case import Case, Check
from gate.controller.context import Context
from gate.controller.pricing import Choice
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical, digest_of
from gate.messages.receipts import REPAIR_ROUTES
from gate.monitors.base import Finding

_OPERATION = "solve"
_MOST_REWRITES = 2
_NO = "the checker said no"


def is_required(ctx: Context, proposal: Proposal) -> bool:
    rule = ctx.policy.actions.get(proposal.action.name) if proposal.action else None
    return rule is not None and rule.verify is not None


def note_repair(case: Case, proposal: Proposal, claims: list[str], passed: bool, reason: str | None) -> None:
    """The reply to a request that was priced. A word on some claims lifts no `no` about others."""
    earlier = _on_claims(case, proposal)
    if earlier and not earlier.passed and not set(earlier.claims) <= set(claims):
        return
    is_about_action = proposal.action and not set(claims).isdisjoint(_action_claims(case, proposal))
    case.check = Check(_action(proposal) if is_about_action else _words(proposal), passed, reason, claims)


def note_check(case: Case, proposal: Proposal, passed: bool, reason: str | None) -> None:
    """The reply to the required check, which was asked about this proposal's action."""
    case.action_check = Check(_action(proposal), passed, reason)


def note_rewrite(case: Case, proposal: Proposal) -> None:
    """The checker sent another action. Nobody has been asked about that one, so it is checked in turn."""
    case.rewrites += 1
    if case.rewrites > _MOST_REWRITES:
        note_check(case, proposal, False, f"the checker rewrote the action {case.rewrites} times")


def verified(ctx: Context, case: Case, proposal: Proposal) -> bool | None:
    """For the receipt. Where a check is required, no other word is shown as that."""
    if not (case.check or case.action_check):
        return None
    check = _on_action(case, proposal) if is_required(ctx, proposal) else _on_claims(case, proposal)
    return check.passed if check else None


def findings(case: Case, proposal: Proposal) -> list[Finding]:
    if not (case.check or case.action_check):
        return []
    return [
        Finding("verify", "failed_check", "uncertain", True, check.reason or _NO)
        for check in (_on_action(case, proposal), _on_claims(case, proposal))
        if check and not check.passed
    ]


def with_required_check(ctx: Context, case: Case, proposal: Proposal, choice: Choice) -> Choice:
    """What would release the action, or ask people to, asks the checker first. No stopping rule bars that."""
    if not is_required(ctx, proposal):
        return choice
    check, claims = _on_action(case, proposal), _action_claims(case, proposal)
    if choice.route == "declined" and (check is None or choice.operation != "abstain"):
        return choice
    if check and check.passed:
        return choice
    if check:
        refusal = Choice("declined", "abstain", "not_verified", detail=check.reason or _NO)
        return pricing.impose(refusal, choice.options)
    # Other repairs come first, as they may change the action. One that asks the same is not paid for twice.
    if choice.route in REPAIR_ROUTES and (choice.operation, choice.claims) != (_OPERATION, claims):
        return choice
    if offer := choice.options.get("verify"):
        offer.barred = None
    detail = "Say whether the action is right, with correct: true or false."
    request = Choice("verify", _OPERATION, "verification_required", detail=detail, checked=claims)
    return pricing.impose(request, choice.options)


def _on_action(case: Case, proposal: Proposal) -> Check | None:
    check = case.action_check
    return check if check and check.substance == _action(proposal) else None


def _on_claims(case: Case, proposal: Proposal) -> Check | None:
    check = case.check
    return check if check and check.substance in (_action(proposal), _words(proposal)) else None


def _action_claims(case: Case, proposal: Proposal) -> list[str]:
    """Beside listed claims the action is scored last, and otherwise together with the text."""
    return [it.id for it in (case.claims[-1:] if proposal.claims else case.claims)]


def _action(proposal: Proposal) -> str:
    """An action stands for itself. Scores, evidence and words may change around it."""
    return digest_of(canonical(proposal.action and proposal.action.model_dump()))[-32:]


def _words(proposal: Proposal) -> str:
    return digest_of(canonical([proposal.text, *(it.text for it in proposal.claims or ())]))[-32:]
