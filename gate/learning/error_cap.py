"""`max_error`: an account of the errors that automatic answers may still make.

Each automatic answer earns the cap and pays its own chance of being wrong. That credit never goes below zero,
so the predicted share of errors is under the cap from the first answer on. While it is low, a wrong answer is
priced higher, which spends it where a release saves most.

Predictions fail when the agent changes, and labels say so late. Three things allow for that. A balance counts
the errors that audits really found, and a debt tightens the cap. No more answers may be ahead of their labels
than the balance could pay for if the agent had fallen. And a few labels that suggest a fall stop the answers
at once, on far less evidence than a withdrawal needs.
"""

from math import exp, prod, sqrt
from typing import NamedTuple, cast

import msgspec

from gate.learning.alarms import Alert, Notice
from gate.learning.estimates import wilson
from gate.learning.fair_labels import is_fair_for_draft, label_chance
from gate.learning.features import logit, sigmoid
from gate.learning.shiryaev_roberts import factor
from gate.learning.status import CapStatus, Evidence
from gate.learning.trace import Labels, Prediction, Scope, Trace
from gate.learning.verdicts import whole_verdict
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.state import Kind, State

_MARGIN = 0.92
_MOST_SAVED = 100  # answers' worth of the cap: a good month must not pay for a bad day
_STEEPNESS = 5.0
_KEPT_PER_AUDIT = 1 - 1 / 2_000
_KEPT_PER_REFUSAL = 1 - 1 / 1_000
_LOCKING = 1.25
_PRIOR_ERRORS = 20.0
_FEARED_CAPS, _MOST_FEARED = 3.0, 0.5  # a fall spoils this many times the cap, of the answers that were right
_FIRST_UNLABELLED = 12.5  # over the cap: the answers that may be ahead of their labels without a balance
_MOST_OWED = 150.0  # errors. The balance is an estimate, so a small debt may be chance
_LOST_LABELS = 4.0  # a label vouches for this many times its share, as some never come
_FALLEN, _SUREST = 500.0, 10_000.0
ERRORS_TO_VOUCH = 3.0  # fewer audits than this over the cap could not show a rate below it
_Z = 1.96


class Terms(NamedTuple):
    surcharge: float = 0.0
    is_over: bool = False


class _Account(msgspec.Struct, array_like=True):
    credit: float = 0.0
    answers: int = 0
    weight: float = 0.0
    squares: float = 0.0
    wrong: float = 0.0
    predicted: float = 0.0
    """These four are sums over audited answers, each weighted by one over its chance of an audit."""
    is_above: bool = False
    balance: float = 0.0
    """The errors that the cap allowed all answers, less an unbiased estimate of those that they made."""
    vouched: float | None = None
    """How many of the answers labels have caught up with. None stands for all."""
    fall: float = 0.0
    """A Shiryaev-Roberts statistic for a fall."""
    cap: float = 0.0
    """The one under which the balance was earned."""

    @property
    def unlabelled(self) -> float:
        return 0.0 if self.vouched is None else self.answers - self.vouched

    def is_too_far_ahead(self, cap: float) -> bool:
        """The balance already holds up to `cap` for each unlabelled answer, which a fall would take back."""
        return self.unlabelled >= max(_FIRST_UNLABELLED / cap, self.balance / (_feared(cap) + cap))

    def earnings(self, cap: float) -> float:
        """Of one answer. They shrink by what the balance lacks to cover a fall, which builds it up.

        The margin builds it up too, so it counts towards that and does not come on top.
        """
        share = 1 - (self.unlabelled * _feared(cap) - self.balance) / _MOST_OWED
        return cap * min(max(_MARGIN * share, min(share, _MARGIN), 0.0), 1.0)

    def price(self, error: float, cap: float) -> float:
        """What an answer with that predicted `error` pays."""
        return error * self.correction + (self.fall >= _FALLEN) * _feared(cap) * (1 - error)

    def vouch(self, answers: int, chance: float) -> None:
        """For a label of a case that was decided when that many answers had gone out."""
        if self.vouched is not None:
            reached = min(answers, self.answers, self.vouched + _LOST_LABELS / chance)
            self.vouched = max(self.vouched, float(reached))  # an int would be stored as other bytes

    def watch_for_fall(self, wrong: bool, error: float, cap: float) -> None:
        if error > _feared(cap):  # such drafts are not what goes out, and a fall would hardly show in them
            return
        usual = max(error, cap / 2)  # or one error among very sure answers would look like a fall
        self.fall = min((self.fall + 1) * factor(wrong, usual, usual + _feared(cap) * (1 - usual)), _SUREST)

    def pay(self, errors: float) -> None:
        self.balance = max(self.balance - errors, -_MOST_OWED)

    def work_off_debt(self, wrong: bool, error: float, chance: float, cap: float) -> None:
        """By a sure draft that was held back, or a debt that stops every answer would last for ever."""
        if self.balance < 0 and error <= _MARGIN * cap and self.earnings(cap) < self.price(error, cap):
            self.pay(max((wrong - cap) / chance, self.balance))

    def count(self, wrong: bool, was_wrong: bool | None, error: float, chance: float) -> None:
        if was_wrong is None:
            self.weight = _KEPT_PER_AUDIT * self.weight + 1 / chance
            self.squares = _KEPT_PER_AUDIT**2 * self.squares + 1 / chance**2
            self.predicted = _KEPT_PER_AUDIT * self.predicted + error / chance
            self.wrong *= _KEPT_PER_AUDIT
        self.wrong = max(self.wrong + (wrong - bool(was_wrong)) / chance, 0.0)

    def forget(self, kept: float) -> None:
        self.weight, self.squares = kept * self.weight, kept * self.squares
        self.wrong, self.predicted = kept * self.wrong, kept * self.predicted

    @property
    def audits(self) -> float:
        """The number of equally likely audits that would tell as much."""
        return self.weight**2 / self.squares if self.squares else 0.0

    @property
    def correction(self) -> float:
        """How much more often audits find errors than was predicted. It never relaxes the cap."""
        scale = self.audits / self.weight if self.weight else 0.0
        return max(1.0, (scale * self.wrong + _PRIOR_ERRORS) / (scale * self.predicted + _PRIOR_ERRORS))

    def interval(self, z: float = _Z) -> tuple[float, float]:
        if not (count := self.audits):
            return 0.0, 1.0
        return wilson(min(max(self.wrong / self.weight, 0.0), 1.0), count, z)


_ACCOUNT = Kind("learn.cap", _Account)


def _feared(cap: float) -> float:
    return min(_FEARED_CAPS * cap, _MOST_FEARED)


def error_of(looks: list[Prediction]) -> float:
    """The mean chance that a claim is wrong, which is above the median where the calibration is vague."""
    return 1 - prod(min(it.p, sigmoid(logit(it.p) / sqrt(1 + 0.4 * it.sd**2))) for it in looks)


class ErrorCaps:
    def __init__(self, policy: Policy, state: State, alert: Alert) -> None:
        self._policy, self._state, self._alert = policy, state, alert
        self.are_set = any(it.max_error for it in (*policy.agents.values(), *policy.families.values()))

    def of(self, agent: str, family: str) -> list[tuple[str, float]]:
        """Each cap that covers the family, with the name of its account."""
        if not self.are_set:
            return []
        entry, own = self._policy.agents.get(agent), self._policy.family_of(family)[1].max_error
        caps = [] if entry is None or entry.max_error is None else [("", entry.max_error)]
        return caps if own is None else [*caps, (family, own)]

    def terms(self, scope: Scope, looks: list[Prediction], fallback: float) -> Terms | None:
        """`fallback` is the loss of not answering. At the top price, only what is under the cap pays."""
        if not (caps := self.of(scope.agent, scope.family)):
            return None
        surcharge, is_over, error = 0.0, False, error_of(looks)
        for name, cap in caps:
            account, aim = self._account(scope.agent, name, cap), _MARGIN * cap
            fullness = min(account.credit / (_MOST_SAVED * cap), 1.0)
            price = fallback / aim * (exp(-_STEEPNESS * fullness) - exp(-_STEEPNESS))
            surcharge = max(surcharge, price)
            can_pay = account.price(error, cap) <= account.credit + account.earnings(cap)
            is_over |= not can_pay or account.is_too_far_ahead(cap)
        return Terms(surcharge, is_over)

    def charge(self, scope: Scope, looks: list[Prediction]) -> float | None:
        """For an automatic answer. Returns its chance of being wrong, where a cap covers it."""
        if not (caps := self.of(scope.agent, scope.family)):
            return None
        error = error_of(looks)
        for name, cap in caps:
            it = self._account(scope.agent, name, cap)
            it.credit = min(max(it.credit + it.earnings(cap) - it.price(error, cap), 0.0), _MOST_SAVED * cap)
            it.vouched, it.answers = it.answers - it.unlabelled, it.answers + 1
            it.balance += cap - error
            self._state.put(_ACCOUNT.key(scope.agent, name), it)
        return error

    def answers(self, scope: Scope) -> dict[str, int]:
        """How many answers each cap that covers the scope has let out."""
        caps = self.of(scope.agent, scope.family)
        return {name: self._account(scope.agent, name, cap).answers for name, cap in caps}

    def saw_refusal(self, scope: Scope) -> None:
        """A correction that bars answers also stops the audits that could ease it, so it fades meanwhile."""
        for name, cap in self.of(scope.agent, scope.family):
            if (it := self._account(scope.agent, name, cap)).correction > _LOCKING:
                it.forget(_KEPT_PER_REFUSAL)
                it.is_above &= it.interval()[0] > cap
                self._state.put(_ACCOUNT.key(scope.agent, name), it)

    def start_again(self, agent: str, family: str | None) -> None:
        """After a withdrawal for drift, the audits describe a calibration that is gone. Debts stay."""
        for name, cap in self._caps(agent).items():
            if family is None or name in ("", family):
                it = self._account(agent, name, cap)
                it.forget(0.0)
                it.credit, it.is_above = 0.0, False
                self._state.put(_ACCOUNT.key(agent, name), it)

    def update(self, trace: Trace, labels: Labels, previous: Labels | None, *, is_current: bool) -> None:
        """A label from an earlier calibration counts errors, but says nothing of today's predictions."""
        agent, draft = trace.scope.agent, whole_verdict(trace, labels)
        right, was_right = _final_verdict(trace, labels), previous and _final_verdict(trace, previous)
        is_reviewed, predicted = trace.review is not None, error_of(list(trace.draft.values()))
        chance = label_chance(is_reviewed, trace.audited, trace.draw or 1.0)
        for name, cap in self.of(agent, trace.scope.family):
            it = self._account(agent, name, cap)
            if chance and previous is None:
                it.vouch(trace.capped_answers.get(name, 0), chance)
                # Reviews count too, as they are all there is while answers are stopped.
                if is_current and draft is not None and is_fair_for_draft(trace):
                    it.watch_for_fall(not draft, predicted, cap)
                    if trace.capped_error is None:
                        it.work_off_debt(not draft, predicted, chance, cap)
            if (error := trace.capped_error) is not None and chance and right not in (None, was_right):
                charged = error if was_right is None else not was_right
                it.pay((int(not right) - charged) / chance)
                if is_current:
                    it.count(not right, None if was_right is None else not was_right, error, chance)
                    self._judge(agent, name, cap, it)
            self._state.put(_ACCOUNT.key(agent, name), it)

    def _judge(self, agent: str, name: str, cap: float, it: _Account) -> None:
        # It is looked at after every audit, so the alarm takes a wider interval than is shown.
        was_above, it.is_above = it.is_above, it.interval(_Z if it.is_above else 3.0)[0] > cap
        if it.is_above and not was_above:
            evidence = {k: v for k, v in _status(it, name, cap).items() if k not in ("family", "standing")}
            self._alert(
                Notice("error_above_cap", name or None, cast(Evidence, evidence)).as_alert(agent, None)
            )

    def status(self, agent: str) -> list[CapStatus]:
        return [_status(self._account(agent, it, cap), it, cap) for it, cap in self._caps(agent).items()]

    def _caps(self, agent: str) -> dict[str, float]:
        return dict(
            cap for family in (DEFAULT_FAMILY, *self._policy.families) for cap in self.of(agent, family)
        )

    def _account(self, agent: str, name: str, cap: float) -> _Account:
        found = _ACCOUNT.get(self._state, agent, name) or _Account(cap=cap)
        return found if found.cap == cap else msgspec.structs.replace(found, cap=cap, balance=0.0)


def _status(account: _Account, family: str, cap: float) -> CapStatus:
    low, high = account.interval()
    has_enough = account.audits * cap >= ERRORS_TO_VOUCH
    return {
        "family": family or None,
        "max_error": cap,
        "answers": account.answers,
        "audits": round(account.audits),
        "error": min(account.wrong / account.weight, 1.0) if account.weight else None,
        "low": low,
        "high": high,
        "standing": "above"
        if account.is_above
        else "too_few_audits"
        if not has_enough
        else "below"
        if high <= cap
        else "consistent",
    }


def _final_verdict(trace: Trace, labels: Labels) -> bool | None:
    if labels.final_correct is None and trace.is_unrevised:
        return whole_verdict(trace, labels)
    return labels.final_correct
