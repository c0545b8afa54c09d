"""The accuracy of an evaluation's drafts, by the estimator that the status and the report use."""

from math import hypot, sqrt

import numpy as np

from gate.evaluation.cases import UNKNOWN, Array, Cases
from gate.evaluation.measures import Measure
from gate.evaluation.receipts import ANSWER
from gate.learning.estimates import Z
from gate.learning.figures import CaseSummary, Ending, Exposure, Figures

_COLUMNS = ["ending", "revised", "p", "correct", "audited", "audit_chance", "judged"]


def accuracies(cases: Cases, family: Array) -> list[Measure | None]:
    """Overall, and then for each family."""
    verdicts, parts = cases.verdicts, [Figures() for _ in range(family.max() + 1)]
    reviews, objections = (np.bincount(verdicts.row, it, len(cases)) for it in (None, ~verdicts.approves))
    for row, case in enumerate(cases.rows[_COLUMNS]):
        route, is_revised, p, correct, is_audited, chance, grade = case.item()
        ending = _ending(route, reviews[row], objections[row])
        summary = CaseSummary(
            ending=ending,
            draft=Exposure(1.0, 1 - p, wrong=None if correct == UNKNOWN else 1 - correct),
            released=Exposure() if is_revised or ending == "edited" else None,
            is_audited=is_audited,
            audit_chance=chance,
            passed_judge=grade > 50 if grade else None,
        )
        parts[family[row]].count(summary)
    whole = Figures()
    for part in parts:
        whole.add(part)
    return [_of_the_model(it) for it in (whole, *parts)]


def _ending(route: int, reviews: int, objections: int) -> Ending:
    if route == ANSWER:
        return "edited" if objections else "approved" if reviews else "automatic"
    return "open" if route == UNKNOWN else "rejected" if objections else "declined"


def _of_the_model(figures: Figures) -> Measure | None:
    """An evaluation is about drafts to come, of which these are themselves only a sample."""
    if (it := figures.accuracy()) is None:
        return None
    cases = figures.wrong_drafts.cases
    share = (it.estimate * cases + 2) / (cases + 4)
    reach = Z * sqrt(share * (1 - share) / (cases + 4))
    low, high = (
        it.estimate - hypot(it.estimate - it.low, reach),
        it.estimate + hypot(it.high - it.estimate, reach),
    )
    return Measure(it.estimate, max(low, 0.0), min(high, 1.0))
