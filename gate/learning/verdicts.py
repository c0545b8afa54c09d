"""Which outcomes are a fair sample, and what a verdict on a whole proposal says about its claims."""

from collections.abc import Mapping
from math import prod

from gate.learning.trace import Labels, Look, Trace

_MOST_CLAIMS_PER_CASE = 3.0  # claims of one proposal fail together, so many count only as a few


def is_fair_for_draft(trace: Trace) -> bool:
    """Whether the label was asked for on no more than what the first look saw."""
    return trace.audited or trace.review == "withdrawn" or (trace.review == "chosen" and not trace.repairs)


def is_fair_for_result(trace: Trace) -> bool:
    """Whether the label was asked for on no more than what the second look saw."""
    return trace.audited or trace.review in ("withdrawn", "after_result", "chosen")


def whole_verdict(trace: Trace, labels: Labels) -> bool | None:
    """Whether every claim of the draft was right."""
    if labels.correct is False or False in labels.claims.values():
        return False
    return True if labels.correct or all(claim in labels.claims for claim in trace.draft) else None


def claim_labels(
    looks: Mapping[str, Look], verdict: bool | None, known: Mapping[str, bool]
) -> dict[str, tuple[float, float]]:
    """For each claim that can be judged: the chance that it was right, and its weight.

    "Right" labels every claim, while "wrong" does not say which. To skip the second kind would teach that
    long proposals never fail, so the blame is shared out in proportion to each claim's doubt.
    """
    rights = {claim: float(known[claim]) for claim in looks if claim in known}
    unknown = {claim: look.p for claim, look in looks.items() if claim not in known}
    if verdict is False and 0.0 not in rights.values():
        any_wrong = max(1 - prod(unknown.values()), 1e-12)
        rights |= {claim: max(0.0, 1 - (1 - p) / any_wrong) for claim, p in unknown.items()}
    elif verdict is False:
        rights |= unknown  # the named claims explain the verdict, so the others stay as predicted
    elif verdict:
        rights |= dict.fromkeys(unknown, 1.0)
    weight = min(1.0, _MOST_CLAIMS_PER_CASE / max(len(looks), 1))
    return {claim: (right, weight) for claim, right in rights.items()}
