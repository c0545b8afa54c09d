"""Whether a candidate model's drafts are as often right as the baseline's.

The two are compared hour by hour and family by family, where both had traffic, and weighed to one mix. So
neither an old incident nor a harder share of the work counts against either. The interval is a normal-mixture
confidence sequence: it holds at every look at once, so a pipeline may ask as often as it likes.
"""

from collections import Counter, defaultdict
from math import ceil, inf, log, sqrt
from typing import Literal

from msgspec import Struct

from gate.evaluation.receipts import EvidenceError
from gate.learning.estimates import Estimate, Tally
from gate.learning.figures import Figures
from gate.messages.problems import suggest
from gate.report.journal import Journal
from gate.report.statement import MOST_NAMES

Verdict = Literal["promote", "hold", "roll back"]
EXIT_CODES: dict[Verdict, int] = {"promote": 0, "roll back": 1, "hold": 3}
MARGIN = 0.02
LEAST_LABELS = 50
"""Of each model, before any verdict: with fewer, the estimate of the variance is itself too rough."""
LEAST_COVERAGE = 0.9

_ERROR = 0.05
_LIKELY_GAP = 0.08  # the spread of the mixture; the bound is valid for any, and tightest near this
_LEAST_OF_A_FAMILY = 20
_LEAST_SLOT_SECONDS, _MOST_SLOTS = 3_600.0, 200
_MOST_GROWTH = 1e6

Family = tuple[str, str]
"""With its agent."""
Sides = tuple[Figures, Figures]


class Side(Struct):
    model: str
    proposals: int
    labels: int
    accuracy: Estimate | None
    """On the common mix of families, so it may differ from the model's own figure in a report."""
    refused: int = 0
    """Drafts that were turned down unweighed, as by a denial. No label judges them."""


class ModelComparison(Struct, kw_only=True):
    verdict: Verdict
    reason: Literal["not_worse", "worse", "too_few_labels", "too_close", "unlike_traffic", "refused_more"]
    baseline: Side
    candidate: Side
    difference: Estimate | None
    """The candidate's accuracy less the baseline's."""
    margin: float
    since: float
    until: float
    coverage: float
    """The share of the baseline's traffic that is in families which the candidate has had too."""
    untried_families: list[str]
    more_proposals: int | None = None
    """About how many more the candidate needs, with the baseline's traffic growing alike."""


def compare(journal: Journal, baseline: str, candidate: str, margin: float = MARGIN) -> ModelComparison:
    """Raises EvidenceError unless both models had traffic at the same time."""
    models = baseline, candidate
    since, until = _common_window(journal, models)
    width = max(_LEAST_SLOT_SECONDS, (until - since) / _MOST_SLOTS)
    cells: defaultdict[Family, defaultdict[int, Sides]] = defaultdict(
        lambda: defaultdict(lambda: (Figures(), Figures()))
    )
    for place, _, time, case, is_shadow in journal.accounts():
        if not is_shadow and place.model in models and since <= time <= until:
            cells[place.agent, place.family][int((time - since) / width)][models.index(place.model)].count(
                case
            )
    tallies, traffic, untried = (Tally(), Tally()), Counter[Family](), []
    for family, slots in sorted(cells.items()):
        pairs = [(old.wrong_drafts, new.wrong_drafts) for old, new in slots.values()]
        traffic[family] = sum(old.cases for old, _ in pairs)
        if not _add_alike(pairs, tallies) and traffic[family]:
            untried.append(family)
    sides = [
        Side(model, it.cases, it.labels, (wrong := it.share()) and wrong.scaled(-1, 1))
        for model, it in zip(models, tallies, strict=True)
    ]
    all_slots = [it for slots in cells.values() for it in slots.values()]
    for at, side in enumerate(sides):
        side.refused = round(sum(it[at].counts.get("refused", 0) for it in all_slots))
    found = ModelComparison(
        verdict="hold",
        reason="too_few_labels",
        baseline=sides[0],
        candidate=sides[1],
        difference=None,
        margin=margin,
        since=since,
        until=until,
        coverage=1 - sum(traffic[it] for it in untried) / max(traffic.total(), 1),
        untried_families=sorted({name for _, name in untried}),
    )
    if (labels := min(it.labels for it in sides)) >= LEAST_LABELS:
        _decide(found, *tallies)
        if found.verdict == "promote" and _is_refused_more(all_slots, margin):
            found.verdict, found.reason = "hold", "refused_more"
    elif labels:
        found.more_proposals = _rounded_up(found.candidate.proposals * (LEAST_LABELS / labels - 1))
    return found


def _common_window(journal: Journal, models: tuple[str, str]) -> tuple[float, float]:
    spans: dict[str, tuple[float, float]] = {}
    shadowed: set[str] = set()
    for place, _, time, _, is_shadow in journal.accounts():
        if is_shadow and place.model in models:
            shadowed.add(place.model)
        if not is_shadow and (place.model in spans or place.model in models or len(spans) < MOST_NAMES):
            first, last = spans.get(place.model, (inf, -inf))
            spans[place.model] = min(first, time), max(last, time)
    for model in models:
        if model not in spans:
            about = journal.selection.described()
            hint = "; those in shadow mode are not compared" if model in shadowed else suggest(model, spans)
            raise EvidenceError(f"no live proposal{about} names the model {model!r}{hint}")
    since, until = max(spans[it][0] for it in models), min(spans[it][1] for it in models)
    if since > until:
        raise EvidenceError(
            f"{models[0]!r} and {models[1]!r} never had traffic at the same time, so a difference could come "
            "from the traffic; send each a share of it, or see `gate report --by model`"
        )
    return since, until


def _add_alike(slots: list[tuple[Tally, Tally]], totals: tuple[Tally, Tally]) -> bool:
    """Adds one family to both totals, weighing as much in each as its traffic. False if it is too rare."""
    shared = [(old, new) for old, new in slots if old.cases and new.cases]
    if min(sum(pair[side].cases for pair in shared) for side in (0, 1)) < _LEAST_OF_A_FAMILY:
        return False
    precisions = [1 / (1 / old.cases + 1 / new.cases) for old, new in shared]
    scale = sum(old.cases + new.cases for old, new in slots) / sum(precisions)
    for pair, precision in zip(shared, precisions, strict=True):
        for total, tally in zip(totals, pair, strict=True):
            total.add(tally, scale * precision / tally.cases)
    return True


def _decide(found: ModelComparison, old: Tally, new: Tally) -> None:
    size, before, after = old.size, old.moments(), new.moments()
    gap, variance = (before.value - after.value) / size, 0.0
    for tally, wrong in ((old, before), (new, after)):
        # Even with every draft labelled, the drafts are only a sample of what the model will write.
        share = min(max(wrong.value / size, 1 / tally.cases), 1 - 1 / tally.cases)
        variance += wrong.variance / size**2 + share * (1 - share) / tally.effective_cases
    below, above = (before.below + after.above) / size, (before.above + after.below) / size
    low, high = max(gap - below - _reach(variance), -1.0), min(gap + above + _reach(variance), 1.0)
    found.difference = Estimate(gap, low, high)
    if low > -found.margin:
        is_like = found.coverage >= LEAST_COVERAGE
        found.verdict, found.reason = ("promote", "not_worse") if is_like else ("hold", "unlike_traffic")
    elif high < 0:
        found.verdict, found.reason = "roll back", "worse"
    else:
        found.reason, growth = "too_close", 1.0
        while growth < _MOST_GROWTH and _reach(variance / growth) > max(gap + found.margin, -gap):
            growth *= 1.05
        found.more_proposals = _rounded_up(found.candidate.proposals * max(growth - 1, 0.05))


def _is_refused_more(slots: list[Sides], margin: float) -> bool:
    """Accuracy leaves these drafts out, so a model whose bad calls are denied would look better."""
    weight = gap = variance = 0.0
    for sides in slots:
        (old, of_old), (new, of_new) = (
            (it.counts.get("refused", 0), it.counts.get("proposals", 0)) for it in sides
        )
        if of_old and of_new:
            precision, pooled = 1 / (1 / of_old + 1 / of_new), (old + new) / (of_old + of_new)
            weight, gap = weight + precision, gap + precision * (new / of_new - old / of_old)
            variance += precision * pooled * (1 - pooled)
    return variance > 0 and gap / weight > max(margin, _reach(variance / weight**2))


def _reach(variance: float) -> float:
    spread = 1 + variance / _LIKELY_GAP**2
    return sqrt(variance * spread * log(spread * _LIKELY_GAP**2 / variance / _ERROR**2))


def _rounded_up(count: float) -> int:
    """To two digits, as it is a guess."""
    step: int = 10 ** max(len(str(ceil(count))) - 2, 0)
    return ceil(count / step) * step
