"""`max_error`: an account of the errors that automatic answers may still make.

Each automatic answer earns the cap and pays its own chance of being wrong. The account never goes below zero,
so the predicted share of errors is under the cap from the first answer on. While it is low, a wrong answer is
priced higher, which spends it where a release saves most.
"""

from math import exp, prod, sqrt
from typing import NamedTuple

import msgspec

from gate.learning.estimates import wilson
from gate.learning.features import logit, sigmoid
from gate.learning.standing import Alert
from gate.learning.status import CapStatus
from gate.learning.trace import Prediction, Scope
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.state import Kind, State

_MARGIN = 0.92
_MOST_SAVED = 100  # answers' worth of the cap: a good month must not pay for a bad day
_STEEPNESS = 5.0
_KEPT_PER_AUDIT = 1 - 1 / 2_000
_KEPT_PER_REFUSAL = 1 - 1 / 1_000
_LOCKING = 1.25
_PRIOR_ERRORS = 20.0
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
            account, aim = self._account(scope.agent, name), _MARGIN * cap
            fullness = min(account.credit / (_MOST_SAVED * cap), 1.0)
            price = fallback / aim * (exp(-_STEEPNESS * fullness) - exp(-_STEEPNESS))
            surcharge = max(surcharge, price)
            is_over |= error * account.correction > account.credit + aim
        return Terms(surcharge, is_over)

    def charge(self, scope: Scope, looks: list[Prediction]) -> float | None:
        """For an automatic answer. Returns its chance of being wrong, where a cap covers it."""
        if not (caps := self.of(scope.agent, scope.family)):
            return None
        error = error_of(looks)
        for name, cap in caps:
            account = self._account(scope.agent, name)
            credit = account.credit + _MARGIN * cap - error * account.correction
            account.credit, account.answers = min(credit, _MOST_SAVED * cap), account.answers + 1
            self._state.put(_ACCOUNT.key(scope.agent, name), account)
        return error

    def saw_refusal(self, scope: Scope) -> None:
        """A correction that bars answers also stops the audits that could ease it, so it fades meanwhile."""
        for name, cap in self.of(scope.agent, scope.family):
            if (it := self._account(scope.agent, name)).correction > _LOCKING:
                sums = (it.weight, it.squares, it.wrong, it.predicted)
                it.weight, it.squares, it.wrong, it.predicted = (_KEPT_PER_REFUSAL * each for each in sums)
                it.is_above &= it.interval()[0] > cap
                self._state.put(_ACCOUNT.key(scope.agent, name), it)

    def start_again(self, agent: str, family: str | None) -> None:
        """After a withdrawal for drift, the audits describe a calibration that is gone."""
        for name in self._caps(agent):
            if family is None or name in ("", family):
                self._state.delete(_ACCOUNT.key(agent, name))

    def audited(self, scope: Scope, error: float, chance: float, wrong: bool, was_wrong: bool | None) -> None:
        for name, cap in self.of(scope.agent, scope.family):
            it = self._account(scope.agent, name)
            if was_wrong is None:
                it.weight = _KEPT_PER_AUDIT * it.weight + 1 / chance
                it.squares = _KEPT_PER_AUDIT**2 * it.squares + 1 / chance**2
                it.predicted = _KEPT_PER_AUDIT * it.predicted + error / chance
                it.wrong *= _KEPT_PER_AUDIT
            it.wrong = max(it.wrong + (wrong - bool(was_wrong)) / chance, 0.0)
            # It is looked at after every audit, so the alarm takes a wider interval than is shown.
            was_above, it.is_above = it.is_above, it.interval(_Z if it.is_above else 3.0)[0] > cap
            self._state.put(_ACCOUNT.key(scope.agent, name), it)
            if it.is_above and not was_above:
                about = {"agent": scope.agent, "model": None, "family": name or None}
                evidence = {
                    k: v for k, v in _status(it, name, cap).items() if k not in ("family", "standing")
                }
                self._alert({"event": "warning", **about, "cause": "error_above_cap", "evidence": evidence})

    def status(self, agent: str) -> list[CapStatus]:
        return [_status(self._account(agent, name), name, cap) for name, cap in self._caps(agent).items()]

    def _caps(self, agent: str) -> dict[str, float]:
        return dict(
            cap for family in (DEFAULT_FAMILY, *self._policy.families) for cap in self.of(agent, family)
        )

    def _account(self, agent: str, name: str) -> _Account:
        return _ACCOUNT.get(self._state, agent, name) or _Account()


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
