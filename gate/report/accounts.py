"""The account of one proposal: from its receipts to what it cost and what became of it.

Receipts are cut down to postings first, so that a million of them can be sorted. Repeats change nothing.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from math import inf
from typing import Literal, NamedTuple

from msgspec import Struct

from gate.evaluation import losses
from gate.evaluation.labels import Label, judges_score, label_of, settle
from gate.evaluation.receipts import Entry, LoggedOutcome
from gate.evaluation.selection import NO_ACTION, UNNAMED
from gate.learning.figures import CaseSummary, Claims, Ending, exposure_of, released_exposure
from gate.learning.trace import Labels
from gate.messages.ids import DecisionId
from gate.messages.receipts import ENDINGS, REPAIR_ROUTES, DecisionReceipt, ReviewReceipt

Dimension = Literal["agent", "action", "family", "model", "day", "route"]

_TAKEN_BACK = ("cancelled", "erased")


class Place(NamedTuple):
    """Where a proposal stands in each `Dimension`. `route` is that of its first decision."""

    agent: str
    action: str
    family: str
    model: str
    day: str
    route: str


class _Posting(Struct, array_like=True, gc=False):
    time: float


class Decided(_Posting, tag=1):
    step: int
    route: str
    is_taken_back: bool
    spent: float
    claims: Claims
    gaps: list[str]
    is_revised: bool
    review_price: float
    reviewer_risk: float
    declining_price: float | None
    """None where no routes were weighed."""
    gap_cost: float


class Opened(_Posting, tag=0):
    place: Place
    proposal_id: str
    is_audited: bool
    audit_chance: float
    decision: Decided
    is_shadow: bool = False


class Reviewed(_Posting, tag=2):
    id: str
    step: int
    verdict: str


class Labelled(_Posting, tag=3):
    label: Label


class Judged(_Posting, tag=4):
    passed: bool


Posting = Opened | Decided | Reviewed | Labelled | Judged


class ProposalAccount(NamedTuple):
    place: Place
    proposal_id: str
    time: float
    case: CaseSummary
    is_shadow: bool = False


def posting_of(entry: Entry) -> Posting | None:
    """None for what has no bearing on an account."""
    if isinstance(entry, DecisionReceipt):
        return _opened(entry) if entry.step == 1 else _decided(entry)
    if isinstance(entry, ReviewReceipt):
        return Reviewed(entry.time, str(entry.id), DecisionId.split(entry.decision_id).step, entry.verdict)
    if not isinstance(entry, LoggedOutcome) or entry.proposal_id is None:
        return None
    time = inf if entry.time is None else entry.time
    if entry.source != "judge":
        return Labelled(time, label_of(entry))
    return None if (score := judges_score(entry)) is None else Judged(time, score >= 0.5)


def account_of(opened: Opened, postings: Iterable[Posting]) -> ProposalAccount:
    """`postings` are the proposal's others, oldest first."""
    first, postings = opened.decision, list(postings)
    by_step = {it.step: it for it in (first, *postings) if isinstance(it, Decided)}
    decisions = [by_step[it] for it in sorted(by_step)]
    last = next((it for it in decisions if it.route in ENDINGS), decisions[-1])
    reviews = list({it.id: it for it in postings if isinstance(it, Reviewed)}.values())
    ending = _ending(first, last, reviews)
    if opened.is_shadow and ending == "open":  # nothing follows a shadow decision
        ending = "declined"
    is_revised = ending == "edited" or any(it.is_revised for it in decisions if it.step <= last.step)
    repairs = [it.step for it in decisions if it.route in REPAIR_ROUTES and it.step < last.step]
    repaired_at = by_step.get(repairs[-1] + 1, last).time if repairs else 0.0
    claims = [name for name, _, _ in first.claims]
    labels = settle((it.label for it in postings if isinstance(it, Labelled)), claims, repaired_at)
    is_as_drafted = not (is_revised or last.gaps)
    correct = labels.final_correct if labels.correct is None and is_as_drafted else labels.correct
    case = CaseSummary(
        ending=ending,
        draft=exposure_of(first.claims, correct, labels.claims),
        was_repaired=any(it.route in REPAIR_ROUTES for it in decisions),
        was_sent_to_person=any(it.route == "human" for it in decisions),
        is_audited=opened.is_audited,
        audit_chance=opened.audit_chance,
        passed_judge=next((it.passed for it in postings if isinstance(it, Judged)), None),
        machine_cost=decisions[-1].spent,
        review_cost=sum(by_step[it.step].review_price for it in reviews if it.step in by_step),
    )
    if not is_as_drafted:
        case.released = released_exposure(last.claims, last.gaps, Labels(*labels[:3]), ending, is_revised)
    if ending in ("approved", "edited", "rejected"):
        case.reviewer_risk = max(it.reviewer_risk for it in decisions)
    elif ending == "declined":
        case.declining_cost = (first if last.declining_price is None else last).declining_price or 0.0
    elif ending == "automatic":
        case.declining_cost = last.gap_cost
    return ProposalAccount(opened.place, opened.proposal_id, opened.time, case, opened.is_shadow)


def _ending(first: Decided, last: Decided, reviews: list[Reviewed]) -> Ending:
    verdicts = {it.verdict for it in reviews if it.step < last.step}
    if last.route not in ENDINGS:
        return "open"
    if last.is_taken_back:
        return "cancelled"
    if last.route == "answer":
        return "edited" if "edit" in verdicts else "approved" if verdicts else "automatic"
    if "reject" in verdicts:
        return "rejected"
    return "refused" if first is last and first.declining_price is None else "declined"


def day_of(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"


def _opened(first: DecisionReceipt) -> Opened:
    day = day_of(first.time)
    place = Place(
        first.agent, first.action or NO_ACTION, first.family, first.model or UNNAMED, day, first.route
    )
    id, decision = str(first.proposal_id), _decided(first)
    return Opened(first.time, place, id, first.audited, first.audit_chance, decision, first.shadow)


def _decided(it: DecisionReceipt) -> Decided:
    stake, review = sum(claim.stake for claim in it.claims), it.terms.get("human")
    is_partial = it.route == "answer" and it.operation == "partial"
    return Decided(
        time=it.time,
        step=it.step,
        route=it.route,
        is_taken_back=it.reason in _TAKEN_BACK,
        spent=it.spent,
        claims=[(claim.id, claim.stake, claim.p) for claim in it.claims],
        gaps=it.terms["answer"].claims if is_partial else [],
        is_revised=any(claim.p_before is not None and claim.changed is not False for claim in it.claims),
        review_price=losses.listed_review_cost(review) if review else 0.0,
        reviewer_risk=(review.error or 0.0) * stake if review and it.route == "human" else 0.0,
        declining_price=it.losses["declined"] if it.is_weighed else None,
        gap_cost=losses.price_of(it, "answer", stake).cost if is_partial else 0.0,
    )
