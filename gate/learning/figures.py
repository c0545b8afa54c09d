"""What the gate did, cost and saved over any set of cases, as sums that add up.

The loss without a gate is that of releasing every draft. The loss with it is what workers, judges and
reviewers cost, the price of work declined unreviewed, and the stakes of the wrong answers that went out.
"""

from math import prod
from operator import attrgetter
from typing import Literal, Self

from msgspec import Struct, field

from gate.learning.estimates import Estimate, Item, Tally
from gate.learning.fair_labels import label_chance
from gate.learning.trace import Labels

Claims = list[tuple[str, float, float]]
"""The id, stake and probability of each."""
Ending = Literal["open", "refused", "cancelled", "automatic", "approved", "edited", "rejected", "declined"]
"""`refused` is before any route was weighed, as by a denial, and `declined` is after that, unreviewed.

In shadow mode, all that would not have gone out at once is `declined`.
"""

_RELEASED: tuple[Ending, ...] = ("automatic", "approved", "edited")
_REVIEWED: tuple[Ending, ...] = ("approved", "edited", "rejected")
_NEVER_LABELLED: tuple[Ending, ...] = ("refused", "cancelled")
_COSTS = ("machine_cost", "review_cost", "reviewer_risk", "declining_cost")
_AMOUNTS = ("reviews", "repairs", "audits", *_COSTS)
_amounts_of = attrgetter("was_sent_to_person", "was_repaired", "is_audited", *_COSTS)


class Exposure(Struct, gc=False):
    """What one version of a proposal could lose, and what it did lose, once a label says."""

    stake: float = 0.0
    error: float = 0.0
    """The predicted chance that some claim is wrong."""
    risk: float = 0.0
    """The predicted loss."""
    wrong: float | None = None
    harm: float = 0.0


class CaseSummary(Struct, kw_only=True):
    ending: Ending
    draft: Exposure
    released: Exposure | None = None
    """The last version, where it differs from the draft."""
    was_repaired: bool = False
    was_sent_to_person: bool = False
    is_audited: bool = False
    audit_chance: float = 0.0
    """Given whether the case was explored."""
    passed_judge: bool | None = None
    machine_cost: float = 0.0
    review_cost: float = 0.0
    reviewer_risk: float = 0.0
    """The policy's error rate of reviewers, times the stake."""
    declining_cost: float = 0.0

    @property
    def was_released_wrong(self) -> bool:
        return self.ending in _RELEASED and bool((self.released or self.draft).wrong)

    @property
    def known_loss(self) -> float:
        harm = (self.released or self.draft).harm if self.was_released_wrong else 0.0
        return harm + self.machine_cost + self.review_cost + self.declining_cost


class Costs(Struct):
    machines: float = 0.0
    """Repairs, checks and paid judges."""
    reviews: float = 0.0
    reviewer_errors: float = 0.0
    """What the policy expects reviewers to get wrong, beyond what labels have shown."""
    declined: float = 0.0

    @property
    def total(self) -> float:
        return self.machines + self.reviews + self.reviewer_errors + self.declined


class Summary(Struct, kw_only=True):
    """An estimate is None where the labels are too few."""

    proposals: int
    automatic: int
    reviews: int
    repairs: int
    audits: int
    without_stake: int
    """Nobody is asked to label these, so they are in no estimate."""
    labels: int
    endings: dict[str, int]
    accuracy: Estimate | None
    wrong_released: Estimate | None
    wrong_stopped: Estimate | None
    costs: Costs
    harm_released: Estimate | None
    harm_avoided: Estimate | None
    saving: Estimate | None


class ShadowSummary(Struct, kw_only=True):
    """First decisions that nothing followed. So they have no costs, and no saving can be claimed."""

    proposals: int
    automatic: int
    reviews: int
    repairs: int
    without_stake: int
    labels: int
    accuracy: Estimate | None
    wrong_released: Estimate | None
    wrong_held: Estimate | None
    """Wrong drafts that would have been repaired, reviewed or declined."""

    @classmethod
    def of(cls, it: Summary) -> Self:
        shared = {name: getattr(it, name) for name in cls.__struct_fields__ if name != "wrong_held"}
        return cls(**shared, wrong_held=it.wrong_stopped)


class Figures(Struct, array_like=True):
    counts: dict[str, float] = {}
    wrong_drafts: Tally = field(default_factory=Tally)
    wrong_released: Tally = field(default_factory=Tally)
    wrong_stopped: Tally = field(default_factory=Tally)
    harm_released: Tally = field(default_factory=Tally)
    harm_avoided: Tally = field(default_factory=lambda: Tally(is_signed=True))

    def count(self, case: CaseSummary, times: float = 1.0) -> None:
        """When a case changes, take its old summary back with `times=-1`, and count the new one."""
        counts = self.counts
        counts["proposals"] = counts.get("proposals", 0.0) + times
        counts[case.ending] = counts.get(case.ending, 0.0) + times
        if any(amounts := _amounts_of(case)):
            for name, amount in zip(_AMOUNTS, amounts, strict=True):
                if amount:
                    counts[name] = counts.get(name, 0.0) + times * amount
        if case.ending not in _NEVER_LABELLED and case.draft.stake:  # without a stake, no label is asked for
            self._tally(case, times)

    def add(self, other: "Figures") -> Self:
        for name, amount in other.counts.items():
            self.counts[name] = self.counts.get(name, 0.0) + amount
        for name in self.__struct_fields__[1:]:
            getattr(self, name).add(getattr(other, name))
        return self

    def accuracy(self) -> Estimate | None:
        wrong = self.wrong_drafts.share()
        return wrong and wrong.scaled(-1, 1)

    def summary(self) -> Summary:
        def amount(name: str) -> float:
            return self.counts.get(name, 0.0)

        has_labels = self.wrong_drafts.total() is not None
        shown = self.harm_released.only(*_REVIEWED, *(f"{it} revised" for it in _REVIEWED)).moments().value
        costs = Costs(
            amount("machine_cost"),
            amount("review_cost"),
            max(amount("reviewer_risk") - max(shown, 0.0), 0.0),
            amount("declining_cost"),
        )
        avoided = self.harm_avoided.total(is_vouched_for=has_labels)
        endings = (*_RELEASED, "rejected", "declined", "open", *_NEVER_LABELLED)
        return Summary(
            proposals=round(amount("proposals")),
            automatic=round(amount("automatic")),
            reviews=round(amount("reviews")),
            repairs=round(amount("repairs")),
            audits=round(amount("audits")),
            without_stake=round(amount("proposals") - sum(map(amount, _NEVER_LABELLED)))
            - self.wrong_drafts.cases,
            labels=self.wrong_drafts.labels,
            endings={it: round(amount(it)) for it in endings},
            accuracy=self.accuracy(),
            wrong_released=self.wrong_released.total(is_vouched_for=has_labels),
            wrong_stopped=self.wrong_stopped.total(is_vouched_for=has_labels),
            costs=costs,
            harm_released=self.harm_released.total(is_vouched_for=has_labels),
            harm_avoided=avoided,
            saving=avoided and avoided.scaled(1, -costs.total),
        )

    def _tally(self, case: CaseSummary, times: float) -> None:
        is_reviewed, draft, last = case.ending in _REVIEWED, case.draft, case.released or case.draft
        group = case.ending + (" revised" if case.released else "")
        verdict = None if is_reviewed else case.passed_judge

        def add(tally: Tally, predicted: float, size: float, value: float | None) -> None:
            if size > 0:
                tally.count(item := Item(group, predicted, size, verdict), times)
                if value is not None:
                    chance = label_chance(is_reviewed, case.is_audited, case.audit_chance)
                    tally.label(item, value, chance, times)

        if is_reviewed:  # a person's verdict is a better guess than the gate's
            is_kept = case.ending == "approved"
            last = _expecting(last, is_wrong=False)
            draft = draft if is_kept and case.released else _expecting(draft, is_wrong=not is_kept)
        add(self.wrong_drafts, draft.error, 1.0, draft.wrong)
        if case.ending == "open":
            return
        if case.ending not in _RELEASED:
            last = Exposure(wrong=0.0)
        else:
            add(self.wrong_released, last.error, 1.0, last.wrong)
            add(self.harm_released, last.risk, last.stake, None if last.wrong is None else last.harm)
            if not case.released:
                return  # it went out as it would have without a gate
        stopped = None if draft.wrong is None or last.wrong is None else max(draft.wrong - last.wrong, 0.0)
        avoided = None if stopped is None else draft.harm - last.harm
        add(self.wrong_stopped, draft.error * (1 - last.error), 1.0, stopped)
        add(self.harm_avoided, draft.risk - last.risk, max(draft.stake, last.stake), avoided)


def _expecting(it: Exposure, *, is_wrong: bool) -> Exposure:
    return Exposure(it.stake, float(is_wrong), is_wrong * it.stake, it.wrong, it.harm)


def released_exposure(
    last: Claims, gaps: list[str], labels: Labels, ending: Ending, is_revised: bool
) -> Exposure:
    kept = [it for it in last if it[0] not in gaps]
    if labels.final_correct is not None or labels.correct is None:
        return exposure_of(kept, labels.final_correct, {})
    if ending == "edited":  # the editor vouches for it, and the label has nothing against that
        return exposure_of(kept, True, {})
    if is_revised or labels.correct:
        return exposure_of(kept, None if is_revised else True, {})
    # Some claim of the draft was wrong, perhaps one that the partial answer left out.
    named = [name for name, is_right in labels.claims.items() if not is_right]
    if named:
        return exposure_of(kept, not any(name in named for name, _, _ in kept), labels.claims)
    exposure = exposure_of(kept, False, labels.claims)
    exposure.wrong = min(exposure.error / max(1 - prod(p for _, _, p in last), 1e-9), 1.0)
    exposure.harm *= exposure.wrong
    return exposure


def exposure_of(claims: Claims, correct: bool | None, known: dict[str, bool]) -> Exposure:
    stakes, right, risk = 0.0, 1.0, 0.0
    for _, stake, p in claims:
        stakes, right, risk = stakes + stake, right * p, risk + stake * (1 - p)
    exposure = Exposure(stakes, 1 - right, risk)
    if correct is not None:
        exposure.wrong, exposure.harm = float(not correct), harm_of(claims, correct, known)
    return exposure


def harm_of(claims: Claims, correct: bool, known: dict[str, bool]) -> float:
    """Under a verdict on the whole and on some of the claims."""
    if correct:
        return 0.0
    named = [stake for name, stake, _ in claims if known.get(name) is False]
    others = exposure_of([it for it in claims if it[0] not in known], None, {})
    if named:
        return sum(named) + others.risk
    return min(others.risk / others.error, others.stake) if others.error > 1e-9 else others.stake
