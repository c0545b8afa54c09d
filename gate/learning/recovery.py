"""What a draft's label says in favour of ending a hold on the quality of drafts."""

from statistics import fmean

from gate.learning.detectors.accuracy_floor import floor_of
from gate.learning.fair_labels import label_chance
from gate.learning.features import logit, sigmoid
from gate.learning.shiryaev_roberts import log_likelihood_ratio, recovery
from gate.learning.standing import Hold, Holds
from gate.learning.trace import Trace
from gate.learning.verdicts import Trial
from gate.policy.model import Policy

_SETTLING_OUTCOMES = 50
_FEARED_SHIFT, _FEARED_SHARE = 0.5, 0.03
_ABOVE_FLOOR = 0.3  # in log-odds


def credit_accuracy(policy: Policy, holds: Holds, hold: Hold, trace: Trace, wrong: bool, now: float) -> None:
    """A withdrawal sends every draft to a person, so then reviews are as fair a sample as audits."""
    agent, is_reviewed = trace.scope.agent, trace.review == "withdrawn"
    if not (chance := label_chance(is_reviewed, trace.audited, trace.audit_probability)):
        return
    floor, share = floor_of(policy, agent, hold.family), 1.0
    if compared := holds.comparison(agent, hold):
        floors = ((compared.before.value, floor), (compared.model_before, floor_of(policy, agent, None)))
        room = min([level - least for level, least in floors if least], default=1.0)
        if hold.cause == "accuracy_fell":  # a margin as wide as the fall would take it for a recovery
            room = (float(hold.evidence["accuracy_before"] or 0) - float(hold.evidence["accuracy"] or 0)) / 2
        share = compared.update(trace, not wrong, 1 / chance, room)
    if hold.cause == "low_accuracy":  # the policy may have dropped the floor
        odds = (
            log_likelihood_ratio(wrong, sigmoid(logit(1 - floor) - _ABOVE_FLOOR), 1 - floor) if floor else 1
        )
        holds.credit(agent, hold, share * odds, now)
    elif hold.cause == "accuracy_fell":
        holds.credit(agent, hold, 0.0, now)
    else:
        holds.save(agent)


def credit_calibration(holds: Holds, agent: str, hold: Hold, trials: list[Trial], now: float) -> None:
    odds = fmean(recovery(it.wrong, it.error, _FEARED_SHIFT, _FEARED_SHARE) for it in trials)
    holds.credit(agent, hold, odds if hold.outcomes >= _SETTLING_OUTCOMES else 0.0, now)
