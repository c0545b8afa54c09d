"""A report and a comparison in plain words, for the terminal and the pages alike."""

from collections.abc import Iterator
from datetime import date
from math import ceil, floor
from typing import NamedTuple

from gate.evaluation.selection import NO_ACTION
from gate.evaluation.wording import counted, figure, moment
from gate.learning.estimates import LEAST_LABELS, Estimate
from gate.learning.figures import ShadowSummary, Summary
from gate.report import comparison
from gate.report.accounts import Dimension
from gate.report.comparison import ModelComparison
from gate.report.statement import CostlyCase, GroupSummary, ShadowPart, Statement

TOO_FEW = "too few checked"
NO_STAKE = "no stake"
TITLES: dict[Dimension, str] = {
    "action": "tool",
    "family": "family of work",
    "model": "model",
    "agent": "agent",
    "route": "first step",
    "day": "day",
}
COLUMNS = (
    "Proposals",
    "Automatic",
    "To a person",
    "Drafts right",
    "Wrong, stopped",
    "Wrong, went out",
    "Cost",
    "Saving",
)
SHADOW_COLUMNS = ("Seen", "Automatic", "To a person", "Drafts right", "Wrong, held", "Wrong, let out")
COSTS = {
    "reviews": "People's reviews",
    "machines": "Automatic repairs, checks and judges",
    "declined": "Work turned down unreviewed",
    "reviewer_errors": "Allowance for reviewers' mistakes",
}

_STEPS = {
    "answer": "sent out at once",
    "retrieve": "sent for a lookup",
    "verify": "sent for a check",
    "human": "sent to a person",
    "declined": "turned down at once",
}
_PRICES = {
    "reviews": "reviews (`routes.human.cost`)",
    "machines": "repairs, checks and judges (the `cost` of a repair route or a slow monitor)",
    "declined": "work turned down unreviewed (`routes.declined.cost`, or else the whole stake)",
    "reviewer_errors": "reviewers' mistakes (`routes.human.error`)",
}
_ENDINGS = {
    "automatic": "went out automatically",
    "approved": "approved by a person",
    "edited": "corrected by a person",
    "rejected": "rejected by a person",
    "declined": "turned down unreviewed",
    "refused": "refused by a rule",
    "cancelled": "taken back",
    "open": "still waiting",
}


def money(amount: float, unit: str | None = None) -> str:
    return figure(amount, ",.0f" if abs(amount) >= 100 else ",.2f") + (f" {unit}" if unit else "")


def value(it: Estimate | None, kind: str, unit: str | None = None) -> str:
    """`kind` is share, count or money."""
    if it is None:
        return TOO_FEW
    return (
        money(it.estimate, unit)
        if kind == "money"
        else figure(it.estimate, ".1%" if kind == "share" else ",.0f")
    )


def likely_range(it: Estimate | None, kind: str) -> str:
    """Empty where there is no estimate, or it is exact to the digits that are shown."""
    if it is None or it.high - it.low < 1e-6:
        return ""
    if kind == "count":
        return f"{floor(it.low + 1e-6):,} to {ceil(it.high - 1e-6):,}"
    low, high = (money(end) if kind == "money" else figure(end, ".1%") for end in (it.low, it.high))
    return "" if low == high else f"{low} to {high}"


def ranged(it: Estimate | None, kind: str, unit: str | None = None) -> str:
    return value(it, kind, unit) + (f" ({span})" if (span := likely_range(it, kind)) else "")


def cells(it: Summary) -> list[tuple[str, str]]:
    """For each of `COLUMNS`: the figure, and its range."""
    estimates = (it.accuracy, "share"), (it.wrong_stopped, "count"), (it.wrong_released, "count")
    return [
        *((f"{count:,}", "") for count in (it.proposals, it.automatic, it.reviews)),
        *(_cell(it, *each) for each in estimates),
        (money(it.costs.total), ""),
        (value(it.saving, "money"), likely_range(it.saving, "money")),
    ]


def shadow_cells(it: ShadowSummary) -> list[tuple[str, str]]:
    """The same for `SHADOW_COLUMNS`."""
    estimates = (it.accuracy, "share"), (it.wrong_held, "count"), (it.wrong_released, "count")
    return [
        *((f"{count:,}", "") for count in (it.proposals, it.automatic, it.reviews)),
        *(_cell(it, *each) for each in estimates),
    ]


def _cell(it: Summary | ShadowSummary, estimate: Estimate | None, kind: str) -> tuple[str, str]:
    return (NO_STAKE, "") if _has_no_stake(it) else (value(estimate, kind), likely_range(estimate, kind))


def _has_no_stake(it: Summary | ShadowSummary) -> bool:
    return 0 < it.without_stake == it.proposals


def _unchecked(it: Summary | ShadowSummary) -> Iterator[str]:
    if it.without_stake:
        yield (
            f"Nothing was at stake in {it.without_stake:,} of them, as in a lookup. Nobody is asked to "
            "check those, so they count as neither right nor wrong."
        )


def name_of(part: GroupSummary | ShadowPart, dimension: Dimension) -> str:
    return _STEPS.get(part.name, part.name) if dimension == "route" else part.name


class WordedTable(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, list[tuple[str, str]]]]


def tables(it: Statement, dimension: Dimension) -> Iterator[WordedTable]:
    """The live breakdown, and then that of shadow mode, if there is one."""
    yield WordedTable(
        f"By {TITLES[dimension]}", COLUMNS, [(name_of(p, dimension), cells(p)) for p in it.by[dimension]]
    )
    if it.shadow:
        rows = [(name_of(part, dimension), shadow_cells(part)) for part in it.shadow.by[dimension]]
        yield WordedTable(
            f"What it would have done in shadow mode, by {TITLES[dimension]}", SHADOW_COLUMNS, rows
        )


def days_apart(first: GroupSummary | ShadowPart, last: GroupSummary | ShadowPart) -> int:
    return (date.fromisoformat(last.name) - date.fromisoformat(first.name)).days


def period(it: Statement | ModelComparison) -> str:
    return f"from {moment(it.since)} to {moment(it.until)}"


def tone(it: Summary) -> str:
    if it.saving is None or it.saving.low <= 0 <= it.saving.high:
        return "open"
    return "for" if it.saving.low > 0 else "against"


def headline(it: Statement) -> str:
    if not it.proposals:
        return "The gate only watched, in shadow mode, and held nothing back."
    if it.saving is None:
        return "Too few answers have been checked to say what the gate saved."
    amount = money(abs(it.saving.estimate), it.unit)
    if it.saving.high - it.saving.low < 1e-6 and abs(it.saving.estimate) < 1e-6:
        return "The gate neither saved nor cost anything."
    if tone(it) != "open":
        return (
            f"The gate saved about {amount}."
            if tone(it) == "for"
            else f"The gate cost about {amount} more than it saved."
        )
    leaning = f"saved about {amount}" if it.saving.estimate > 0 else f"cost about {amount} more than it saved"
    return f"It is too early to tell whether the gate pays for itself. The best guess is that it {leaning}."


def findings(it: Statement) -> Iterator[str]:
    if it.proposals:
        yield from _live_findings(it)
    if it.shadow:
        yield from _shadow_findings(it.shadow, "Apart from those, it" if it.proposals else "It")


def _work(proposals: int) -> str:
    return counted(f"{proposals:,}", "answer or action", "answers and actions")


def _wrong_ones(it: Estimate) -> str:
    return counted(ranged(it, "count"), "wrong one", "wrong ones")


def _shadow_findings(it: ShadowSummary, subject: str) -> Iterator[str]:
    counts = it.automatic, it.repairs, it.reviews, it.proposals - it.automatic - it.repairs - it.reviews
    automatic, repairs, reviews, declined = (f"{count:,} ({count / it.proposals:.0%})" for count in counts)
    yield (
        f"{subject} saw {_work(it.proposals)} in shadow mode. It would have let "
        f"{automatic} out at once, had {repairs} looked up or checked, sent {reviews} to a person, and "
        f"turned {declined} down."
    )
    yield from _unchecked(it)
    if _has_no_stake(it):
        return
    if it.accuracy and it.wrong_held and it.wrong_released:
        yield (
            f"Of these, {ranged(it.accuracy, 'share')} were right. It would have held about "
            f"{_wrong_ones(it.wrong_held)}, and let about "
            f"{_wrong_ones(it.wrong_released)} out."
        )
    else:
        yield (
            f"Only {it.labels:,} of these have been checked at random, and an estimate needs {LEAST_LABELS}. "
            "Answer the audits that the gate asks for."
        )
    yield "Nobody saw what a check or a person would have done with them, so no saving is claimed for them."


def _live_findings(it: Statement) -> Iterator[str]:
    automatic, reviews = (f"{count:,} ({count / it.proposals:.0%})" for count in (it.automatic, it.reviews))
    yield (
        f"Of {_work(it.proposals)} proposed, {automatic} went out automatically, and "
        f"{reviews} went to a person."
    )
    yield from _unchecked(it)
    if _has_no_stake(it):
        yield f"The gate's work cost {money(it.costs.total, it.unit)}."
        return
    if it.accuracy:
        yield f"The first draft was right {ranged(it.accuracy, 'share')} of the time."
    else:
        yield (
            f"Only {it.labels:,} have been checked at random or by a reviewer, and an estimate needs "
            f"{LEAST_LABELS}. Answer the audits that the gate asks for."
        )
    if it.wrong_stopped and it.wrong_released:
        yield (
            f"The gate stopped or corrected about {_wrong_ones(it.wrong_stopped)}, and about "
            f"{_wrong_ones(it.wrong_released)} went out."
        )
    if it.saving and it.harm_avoided:
        yield (
            f"That avoided losses of {ranged(it.harm_avoided, 'money', it.unit)} at a cost of "
            f"{money(it.costs.total, it.unit)}. Against having no gate, the saving is "
            f"{ranged(it.saving, 'money', it.unit)}."
        )
    else:
        yield f"The gate's work cost {money(it.costs.total, it.unit)}."
    if it.saving and it.saving.estimate < 0:
        yield _cause(it)
    names = {key: f"the {TITLES[key]} {name}" for key, name in it.worst.items()}
    if it.worst.get("action") == NO_ACTION:
        names["action"] = "answers rather than tool calls"
    if worst := [names[key] for key in TITLES if key in names]:
        yield f"The wrong ones that went out did the most harm in {', and in '.join(worst)}."


def _cause(it: Statement) -> str:
    losing = [(part.saving.estimate, part.name, part) for part in it.by["route"] if part.saving]
    amount, _, part = min(losing) if losing else (0.0, "", None)
    costs = part.costs if part and amount < 0 else it.costs
    dearest = max(_PRICES, key=lambda name: getattr(costs, name))
    price = f"The largest cost is {_PRICES[dearest]}, at {money(getattr(costs, dearest), it.unit)}."
    if not part or amount >= 0:
        return price
    where = (
        f"The most was lost on the {part.proposals:,} that were {_STEPS[part.name]} (`{part.name}`): "
        f"{money(-amount, it.unit)}."
    )
    spoiled = part.harm_avoided and -part.harm_avoided.estimate > getattr(costs, dearest)
    return f"{where} {'That step made more answers wrong than it put right.' if spoiled else price}"


def left_out(it: Statement) -> Iterator[str]:
    counted = {
        "Refused outright, as by a rule, and so given no value either way": it.endings["refused"],
        "Still waiting, and so counted only with what they have cost so far": it.endings["open"],
        "Taken back or erased, and so counted only with what they had cost": it.endings["cancelled"],
        "Drawn for a random check, whose effort has no price here": it.audits,
        "Left out because their first receipt is missing": it.without_start,
    }
    yield from (f"{what}: {count:,}." for what, count in counted.items() if count)
    if it.proposals and not it.unit:
        yield "Amounts are in the policy's own numbers. Its `unit` can name them, such as EUR."


def fate(case: CostlyCase) -> str:
    return _ENDINGS[case.ending] + (", and was wrong" if case.was_released_wrong else "")


def comparison_lines(it: ModelComparison) -> Iterator[str]:
    old, new, margin = it.baseline.model, it.candidate.model, f"{100 * it.margin:g} points"
    yield f"Compared on like traffic {period(it)}. Ranges are 95% intervals."
    for side in (it.baseline, it.candidate):
        accuracy = ranged(side.accuracy, "share") if side.accuracy else "unknown"
        counts = f"{side.proposals:,} proposals, {side.labels:,} labels"
        refused = f", and {side.refused:,} more that a rule refused outright" if side.refused else ""
        yield f"  {side.model}: {counts}, accuracy {accuracy}{refused}"
    if gap := it.difference:
        yield (
            f"  The difference is {100 * gap.estimate:+.1f} points ({100 * gap.low:+.1f} to "
            f"{100 * gap.high:+.1f}), and that range holds however often you look."
        )
    if it.untried_families:
        names = ", ".join(it.untried_families[:10])
        yield f"  Left out for want of traffic: {names}, with {1 - it.coverage:.0%} of the work of {old}."
    yield {
        "not_worse": f"Promote: {new} is better than {old}, or worse by less than {margin}.",
        "worse": f"Roll back: {new} is right less often than {old}.",
        "too_few_labels": f"Hold: a verdict needs {comparison.LEAST_LABELS} labels of each model.",
        "too_close": f"Hold: {new} is not shown to be worse than {old}, nor to be within {margin} of it.",
        "unlike_traffic": f"Hold: {new} does well, but has not been tried on enough of what {old} does.",
        "refused_more": f"Hold: the rules refuse drafts of {new} more often than those of {old}.",
    }[it.reason]
    if it.more_proposals:
        yield f"If things go on as now, that takes about {it.more_proposals:,} more proposals of {new}."
    elif it.reason == "too_few_labels":
        yield "Send both models more traffic, and answer the audits that the gate asks for."
