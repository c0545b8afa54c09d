"""A label is fair if the gate asked for it, with a known chance, on no more than what the estimate knows.

Any other label came for a reason that may have to do with being wrong. The first two functions take single
cases, or the arrays of an evaluation.
"""

from typing import Any

from gate.learning.trace import Trace


def label_chance(is_reviewed: Any, is_audited: Any, audit_chance: Any) -> Any:
    """Above 0 for a fair label. A review counts if the estimate knows its cause, as by the ending."""
    return is_reviewed + (1 - is_reviewed) * is_audited * audit_chance


def is_fair_review(is_reviewed: Any, is_forced: Any, is_withdrawn: Any) -> Any:
    """For an estimate that knows only the prediction. What forced a review is no part of that."""
    return is_reviewed & (is_withdrawn | (is_forced ^ True))


def is_fair_for_result(trace: Trace) -> bool:
    is_reviewed = is_fair_review(bool(trace.review), trace.review == "forced", trace.review == "withdrawn")
    return bool(label_chance(is_reviewed, trace.audited, 1.0))


def is_fair_for_draft(trace: Trace) -> bool:
    """The draft's prediction knew nothing of a result that then brought the review."""
    saw_result = trace.review == "after_result" or (trace.review == "chosen" and bool(trace.repairs))
    return trace.audited or (is_fair_for_result(trace) and not saw_result)
