"""Release, do not release, or inconclusive, with the reasons in plain words."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Literal

from msgspec import Struct

from gate.evaluation.measures import Measure
from gate.evaluation.operations import Fraction, Operations
from gate.evaluation.questions import Answers, Contender, ProbabilityScore
from gate.evaluation.rivals import ALWAYS, THRESHOLDS
from gate.evaluation.wording import interval
from gate.learning.estimates import Z

Ruling = Literal["release", "do not release", "inconclusive"]
Bearing = Literal["against", "open", "for", "note"]

EXIT_CODES: dict[Ruling, int] = {"release": 0, "do not release": 1, "inconclusive": 3}
"""2 is for input that cannot be read, as in every command."""

LEAST_LABELS = 100
LEAST_OF_EACH_KIND = 10
LEAST_ANSWERED = 0.8
WORTHWHILE_GAIN = 0.01
MOST_UNSERVED = 0.05
_ORDER: tuple[Bearing, ...] = ("against", "open", "for", "note")


class Reason(Struct):
    bearing: Bearing
    code: str
    text: str


class ReleaseVerdict(Struct):
    decision: Ruling
    reasons: list[Reason]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.decision]


def judge(
    overall: Answers,
    families: dict[str, Answers],
    work: Operations,
    audits: Fraction,
    more: Iterable[Reason] = (),
) -> ReleaseVerdict:
    """A release needs every test passed, so testing many things makes it no likelier by chance."""
    reasons = [*_load(work), *more]
    if _has_enough_labels(overall):
        reasons += [_against_rival(it) for it in overall.control[1:]]
        for reason in reasons if any(it.code in ("cap", "cap_unvouched") for it in reasons) else ():
            if reason.code in ("rival_wins", "rival_matches"):
                reason.bearing, reason.text = "open", f"{reason.text} That rival keeps no cap on errors."
        reasons += [
            *_of_monitor(overall.calibrated),
            *_of_confidence(overall.stated),
            *_of_families(families),
        ]
    else:
        text = (
            f"There are {overall.labels:,} fair labels, {overall.wrong:,} of them on wrong drafts. "
            f"A verdict needs {LEAST_LABELS}, with at least {LEAST_OF_EACH_KIND} of each kind."
        )
        reasons.append(Reason("open", "too_few_labels", text))
    if audits.of and audits.share < LEAST_ANSWERED:
        text = f"Only {audits.share:.0%} of the audits were answered, and the rest may differ from them."
        reasons.append(Reason("open", "audits_unanswered", text))
    reasons.sort(key=lambda reason: _ORDER.index(reason.bearing))
    rulings: dict[Bearing, Ruling] = {"against": "do not release", "for": "release"}
    return ReleaseVerdict(rulings.get(reasons[0].bearing, "inconclusive"), reasons)


def _has_enough_labels(answers: Answers) -> bool:
    scarcer = min(answers.wrong, answers.labels - answers.wrong)
    return answers.labels >= LEAST_LABELS and scarcer >= LEAST_OF_EACH_KIND


def _against_rival(rival: Contender) -> Reason:
    gain = rival.gain
    assert gain is not None
    name = {ALWAYS: "always answering", THRESHOLDS: THRESHOLDS}.get(rival.name, f"the {rival.name}")
    figure, noise = f"{interval(gain)} a proposal", 1e-6 * abs(rival.loss.value)
    if gain.low > noise:
        return Reason("for", "beats_rival", f"The gate beats {name}: it saves {figure}.")
    if gain.high < -noise:
        extra = interval(Measure(-gain.value, -gain.high, -gain.low))
        return Reason("against", "rival_wins", f"The gate loses more than {name}, by {extra} a proposal.")
    if gain.high <= WORTHWHILE_GAIN * rival.loss.value:
        return Reason("against", "rival_matches", f"The gate does no better than {name}: it saves {figure}.")
    text = f"The gate is not shown to beat {name}: it saves {figure}."
    if gain.least <= 0 < gain.most and rival.unseen >= 0.005:
        text += (
            f" The result of {rival.unseen:.0%} of that rival's choices is never seen, so more of the same"
            " receipts may not settle it: raise audit_rate or learning.exploration.max_extra_loss, or"
            " evaluate a table."
        )
        return Reason("open", "rival_unseen", text)
    if gain.least > 0 and (times := ceil((Z * gain.error / gain.least) ** 2)) <= 100:
        text += f" If that holds, about {max(times, 2)} times the evidence would show it."
    return Reason("open", "rival_close", text)


def _of_monitor(score: ProbabilityScore | None) -> Iterator[Reason]:
    within = score.auroc_within_family if score else None
    if score is None or within is None:
        yield Reason("open", "monitor_unproven", "No family has both right and wrong drafts to tell apart.")
        return
    figure = f"within a family: AUROC {interval(within)}"
    if score.ranking == "informative":
        yield Reason("for", "monitor_discriminates", f"The gate tells right from wrong {figure}.")
    elif score.ranking == "unknown":
        yield Reason("open", "monitor_unproven", f"The gate is not shown to tell right from wrong {figure}.")
    else:
        yield Reason("against", "monitor_blind", f"The gate cannot tell right from wrong {figure}.")
    if score.calibration == "miscalibrated":
        text = (
            f"The gate's own probabilities are off (ECE {interval(score.ece)}), so it misprices the routes."
        )
        yield Reason("against", "gate_miscalibrated", text)


def _of_confidence(score: ProbabilityScore | None) -> Iterator[Reason]:
    if score is None or score.auroc_within_family is None:
        return
    figure = f"AUROC within a family is {interval(score.auroc_within_family)}"
    if score.ranking == "uninformative":
        text = f"The stated confidence adds nothing to knowing the task family: {figure}."
        yield Reason("note", "confidence_adds_nothing", text)
    elif score.ranking == "unknown":
        text = f"The stated confidence is not shown to add anything to knowing the task family: {figure}."
        yield Reason("note", "confidence_unproven", text)
    elif score.ranking == "inverted":
        yield Reason(
            "note", "confidence_inverted", f"The stated confidence is higher on wrong drafts: {figure}."
        )
    elif score.calibration == "miscalibrated":
        text = (
            f"The stated confidence ranks cases but is miscalibrated: {figure}, "
            f"yet ECE is {interval(score.ece)}. Use it only after calibration, as the gate does."
        )
        yield Reason("note", "confidence_ranks_but_miscalibrated", text)


def _of_families(families: dict[str, Answers]) -> Iterator[Reason]:
    """Only a note: among many families and rivals, some will look worse by chance."""
    for name, answers in families.items() if len(families) > 1 else ():
        better = [
            it.name for it in answers.control if it.gain and it.gain.high < -WORTHWHILE_GAIN * it.loss.value
        ]
        if better and _has_enough_labels(answers):
            text = f"In the family {name!r} the gate loses more than: {', '.join(better)}."
            yield Reason("note", "family_worse", text)


def _load(work: Operations) -> Iterator[Reason]:
    """The losses take every review as done, so a gate that floods the queue would look better than it is."""
    for fraction, code, what in (
        (work.expired_reviews, "reviews_expire", "reviews expired before anyone gave a verdict"),
        (work.turned_away, "queue_full", "proposals met a full review queue"),
    ):
        if fraction.share > MOST_UNSERVED and fraction.count >= LEAST_OF_EACH_KIND:
            yield Reason("against", code, f"{fraction.count:,} of {fraction.of:,} {what}.")
