"""The audit rate, which warnings, new models and vague predictions raise within one budget."""

import msgspec

from gate.learning.alarms import Alert, Notice
from gate.learning.status import Evidence
from gate.learning.trace import Scope, Trace
from gate.policy.model import Policy
from gate.state import Kind, State

SHIFTS = ("signal_shift", "repairs_disagree", "judge_shift", "complaints_rising")
"""The warnings that owe nothing to fair labels, and that hardly ever come while nothing changes."""
NEW_MODEL = "new_model"

_NEW_MODELS_SHARE = 0.5  # of the reserve: new names must not use up what a warning needs
_WARNING_SHARE, _PROLONGING_SHARE = 0.03, 0.003  # of the threshold for a withdrawal
_MEASURING = 20
_KNOWN_SD, _VAGUE_SD = 0.45, 0.9  # of the log-odds


class Raised(msgspec.Struct, array_like=True):
    cause: str
    proposals_left: int


class AuditSpending(msgspec.Struct, array_like=True):
    spent: float = 0.0
    """Extra audits that the budget has not yet earned back."""
    warnings: int = 0
    raised: dict[str, Raised] = {}
    """By model."""
    measuring: int = 0
    """For how many more proposals labels are sought to measure a judge."""
    newest: str | None = None
    newest_left: int = 0
    """The latest model that took over a calibration, and for how many more proposals it is audited more."""


_SPENDING = Kind("learn.pulse", AuditSpending)


class AuditBudget:
    def __init__(self, policy: Policy, state: State, alert: Alert) -> None:
        self._state, self._alert = state, alert
        self._settings = policy.learning.raised_audits
        self._usual_rate = policy.audit_rate
        # A policy without audits has nobody to answer them.
        self._extra_rate = max(0.0, self._settings.rate - policy.audit_rate) if policy.audit_rate else 0.0

    def spending(self, agent: str) -> AuditSpending:
        return _SPENDING.get(self._state, agent) or AuditSpending()

    def reserve(self, agent: str) -> float:
        return max(0.0, self._settings.reserve - self.spending(agent).spent)

    def audit_rate(self, agent: str, model: str) -> float:
        if not self._cause(self.spending(agent), model):
            return self._usual_rate
        return self._usual_rate + min(self._extra_rate, self.reserve(agent))

    def rate_for(self, scope: Scope, sd: float) -> float:
        """Higher where the calibration is vague, as a label then teaches most."""
        spending, rate = self.spending(scope.agent), self._usual_rate
        if self._cause(spending, scope.model):
            return self.audit_rate(scope.agent, scope.model)
        sd = _VAGUE_SD if spending.measuring else sd
        if sd <= _KNOWN_SD or spending.spent + 1 > self._settings.to_learn * self._settings.reserve:
            return rate
        return rate + self._extra_rate * min((sd - _KNOWN_SD) / (_VAGUE_SD - _KNOWN_SD), 1.0)

    def seek_labels(self, agent: str) -> None:
        spending = self.spending(agent)
        spending.measuring = _MEASURING
        self._state.put(_SPENDING.key(agent), spending)

    def is_raised(self, scope: Scope) -> bool:
        return scope.model in self.spending(scope.agent).raised

    def cause(self, scope: Scope) -> str | None:
        return self._cause(self.spending(scope.agent), scope.model)

    def _cause(self, spending: AuditSpending, model: str) -> str | None:
        if raised := spending.raised.get(model):
            return raised.cause
        is_new = model == spending.newest and spending.spent + 1 <= _NEW_MODELS_SHARE * self._settings.reserve
        return NEW_MODEL if is_new else None

    def raise_for_new_model(self, agent: str, model: str) -> None:
        if self._settings.proposals:
            spending = self.spending(agent)
            spending.newest, spending.newest_left = model, self._settings.proposals
            self._state.put(_SPENDING.key(agent), spending)

    def was_raised_for(self, trace: Trace) -> bool:
        return self._extra_rate > 0 and trace.audit_probability >= self._usual_rate + self._extra_rate

    def saw_evidence(self, scope: Scope, before: float, after: float, threshold: float) -> None:
        """Where labels hint at drift, more of them settle it sooner, whether or not a signal shows it."""
        if self.is_raised(scope):
            if after >= _PROLONGING_SHARE * threshold:
                self.prolong(scope)
        elif self._extra_rate and before < _WARNING_SHARE * threshold <= after:
            evidence: Evidence = {"statistic": round(after, 1), "threshold": threshold}
            self.warn(scope.agent, scope.model, Notice("drift_suspected", scope.family, evidence))

    def prolong(self, scope: Scope) -> None:
        spending, least = self.spending(scope.agent), self._settings.proposals // 4
        if (raised := spending.raised.get(scope.model)) and raised.proposals_left < least:
            raised.proposals_left = least
            self._state.put(_SPENDING.key(scope.agent), spending)

    def charge(self, scope: Scope, rate: float) -> None:
        """For a proposal that had this chance of an audit."""
        spending = self.spending(scope.agent)
        spending.spent += rate - self._usual_rate
        was_measuring, spending.measuring = spending.measuring, max(spending.measuring - 1, 0)
        if is_newest := scope.model == spending.newest:
            spending.newest_left -= 1
            spending.newest = scope.model if spending.newest_left else None
        if raised := spending.raised.get(scope.model):
            raised.proposals_left -= 1
            if raised.proposals_left <= 0:
                del spending.raised[scope.model]
        elif not (spending.spent or was_measuring or is_newest):
            return
        spending.spent = max(0.0, spending.spent - self._settings.budget)
        self._state.put(_SPENDING.key(scope.agent), spending)

    def calm_down(self, agent: str, model: str, cause: str | None = None) -> None:
        spending = self.spending(agent)
        if (raised := spending.raised.get(model)) and cause in (None, raised.cause):
            del spending.raised[model]
            self._state.put(_SPENDING.key(agent), spending)

    def warn(self, agent: str, model: str, notice: Notice) -> None:
        spending, proposals = self.spending(agent), self._settings.proposals
        if self._cause(spending, model) in SHIFTS and notice.cause != "judge_shift":
            return  # one change shows in many streams
        spending.warnings += 1
        if proposals:
            spending.raised[model] = Raised(notice.cause, proposals)
        self._state.put(_SPENDING.key(agent), spending)
        evidence = {**notice.evidence, "audit_rate": self.audit_rate(agent, model), "proposals": proposals}
        self._alert(notice._replace(evidence=evidence).as_alert(agent, model))
