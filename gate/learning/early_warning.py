"""Warnings that need no labels, and the audits that they raise within a budget.

Each stream (a signal of one family, or how often a repair changes its drafts) has a long and a short
histogram. A Shiryaev-Roberts statistic bets that the short one predicts better. Both are measured rates, so
tied values do no harm. A warning proves nothing: it only buys labels.
"""

from bisect import bisect_right
from collections.abc import Mapping

import msgspec

from gate.learning.features import CONFIDENCE, Signal, sigmoid
from gate.learning.standing import Alert
from gate.learning.status import Evidence
from gate.learning.trace import Scope, Trace
from gate.policy.model import Policy
from gate.state import Kind, State

SHIFTS = ("signal_shift", "repairs_disagree", "judge_shift", "complaints_rising")
"""The warnings that owe nothing to fair labels, and that hardly ever come while nothing changes."""
NEW_MODEL = "new_model"

_NEW_MODELS_SHARE = 0.5  # of the reserve: new names must not use up what a warning needs
_WARNING_SHARE, _PROLONGING_SHARE = 0.03, 0.003  # of the threshold for a withdrawal
_THRESHOLD = 1e7
_LEAST_REFERENCE = 100
_MOST_REFERENCE = 4_000
_RECENT = 40
_STAKE = 0.6
_UNSEEN = 0.5
_MEASURING = 20
_KNOWN_SD, _VAGUE_SD = 0.45, 0.9  # of the log-odds

# Between the round numbers that people and models state, then by nines.
_PROBABILITY_EDGES = (
    *(0.125, 0.275, 0.425, 0.575, 0.675, 0.775, 0.825, 0.875, 0.925, 0.965, 0.995),
    *(sigmoid(z) for z in (8, 12, 18)),
)
_SPREAD_EDGES = (-2.0, -1.0, -0.5, -0.1, 0.1, 0.5, 1.0, 2.0)
_ABSENT = -1


class _Stream(msgspec.Struct, array_like=True):
    seen: int = 0
    reference: dict[int, int] = {}
    recent: bytes = b""
    """The bins of the latest values, offset by one."""
    wealth: float = 0.0

    def add(self, at: int) -> None:
        count, mark = self.reference.get(at, 0), at + 1
        if self.seen >= _LEAST_REFERENCE:
            usual = (count + _UNSEEN) / (self.seen + _UNSEEN)
            lately = self.recent.count(mark) / _RECENT
            self.wealth = (self.wealth + 1) * (1 - _STAKE + _STAKE * lately / usual)
        self.recent = self.recent[1 - _RECENT :] + bytes((mark,))
        self.reference[at] = count + 1
        self.seen += 1
        if self.seen >= _MOST_REFERENCE:
            self.reference = {key: value // 2 for key, value in self.reference.items()}
            self.seen = sum(self.reference.values())

    @property
    def usual_mean(self) -> float:
        return sum(at * count for at, count in self.reference.items()) / self.seen

    @property
    def recent_mean(self) -> float:
        return sum(self.recent) / len(self.recent) - 1

    @property
    def evidence(self) -> Evidence:
        return {"statistic": round(self.wealth, 1), "threshold": _THRESHOLD}


class Raised(msgspec.Struct, array_like=True):
    cause: str
    proposals_left: int


class Pulse(msgspec.Struct, array_like=True):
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


_STREAM = Kind("learn.stream", _Stream, by_model=True)
_PULSE = Kind("learn.pulse", Pulse)


class EarlyWarning:
    def __init__(self, policy: Policy, state: State, signals: Mapping[str, Signal], alert: Alert) -> None:
        self._state = state
        self._signals = signals
        self._alert = alert
        self._settings = policy.learning.raised_audits
        self._usual_rate = policy.audit_rate
        # A policy without audits has nobody to answer them.
        self._extra_rate = max(0.0, self._settings.rate - policy.audit_rate) if policy.audit_rate else 0.0

    def pulse(self, agent: str) -> Pulse:
        return _PULSE.get(self._state, agent) or Pulse()

    def reserve(self, agent: str) -> float:
        return max(0.0, self._settings.reserve - self.pulse(agent).spent)

    def audit_rate(self, agent: str, model: str) -> float:
        if not self._cause(self.pulse(agent), model):
            return self._usual_rate
        return self._usual_rate + min(self._extra_rate, self.reserve(agent))

    def audit_rate_to_learn(self, scope: Scope, sd: float) -> float:
        """Higher where the calibration is vague, as a label then teaches most."""
        pulse, rate = self.pulse(scope.agent), self._usual_rate
        if self._cause(pulse, scope.model):
            return self.audit_rate(scope.agent, scope.model)
        sd = _VAGUE_SD if pulse.measuring else sd
        if sd <= _KNOWN_SD or pulse.spent + 1 > self._settings.to_learn * self._settings.reserve:
            return rate
        return rate + self._extra_rate * min((sd - _KNOWN_SD) / (_VAGUE_SD - _KNOWN_SD), 1.0)

    def seek_labels(self, agent: str) -> None:
        pulse = self.pulse(agent)
        pulse.measuring = _MEASURING
        self._state.put(_PULSE.key(agent), pulse)

    def is_raised(self, scope: Scope) -> bool:
        return scope.model in self.pulse(scope.agent).raised

    def cause(self, scope: Scope) -> str | None:
        return self._cause(self.pulse(scope.agent), scope.model)

    def _cause(self, pulse: Pulse, model: str) -> str | None:
        if raised := pulse.raised.get(model):
            return raised.cause
        is_new = model == pulse.newest and pulse.spent + 1 <= _NEW_MODELS_SHARE * self._settings.reserve
        return NEW_MODEL if is_new else None

    def raise_for_new_model(self, agent: str, model: str) -> None:
        if self._settings.proposals:
            pulse = self.pulse(agent)
            pulse.newest, pulse.newest_left = model, self._settings.proposals
            self._state.put(_PULSE.key(agent), pulse)

    def was_raised_for(self, trace: Trace) -> bool:
        return self._extra_rate > 0 and trace.audit_probability >= self._usual_rate + self._extra_rate

    def saw_proposal(self, trace: Trace, turn: int, rate: float) -> None:
        """Watches the confidence and, in turn, one other signal, so that any number cost the same."""
        scope = trace.scope
        self._keep_accounts(scope, rate)
        signals = next(iter(trace.draft.values())).signals
        stated = signals.get(CONFIDENCE)
        self._watch(
            scope, CONFIDENCE, _ABSENT if stated is None else bisect_right(_PROBABILITY_EDGES, stated)
        )
        if others := [name for name in signals if name != CONFIDENCE]:
            name = others[turn % len(others)]
            if signal := self._signals.get(name):
                self._watch(scope, name, _bin(signal, signals[name]), signal)

    def saw_change(self, trace: Trace, route: str, changed: bool) -> None:
        """Levels are watched apart, because the stake decides which drafts get repaired."""
        shifted = self._add(trace.scope.key(_STREAM, route, trace.level), int(changed))
        if shifted and shifted.recent_mean > shifted.usual_mean:
            shares = {
                "usual_share": round(shifted.usual_mean, 4),
                "recent_share": round(shifted.recent_mean, 4),
            }
            self.warn(trace.scope, "repairs_disagree", {"route": route, **shares, **shifted.evidence})

    def saw_evidence(self, scope: Scope, before: float, after: float, threshold: float) -> None:
        """Where labels hint at drift, more of them settle it sooner, whether or not a signal shows it."""
        if self.is_raised(scope):
            if after >= _PROLONGING_SHARE * threshold:
                self.prolong(scope)
        elif self._extra_rate and before < _WARNING_SHARE * threshold <= after:
            self.warn(scope, "drift_suspected", {"statistic": round(after, 1), "threshold": threshold})

    def prolong(self, scope: Scope) -> None:
        pulse, least = self.pulse(scope.agent), self._settings.proposals // 4
        if (raised := pulse.raised.get(scope.model)) and raised.proposals_left < least:
            raised.proposals_left = least
            self._state.put(_PULSE.key(scope.agent), pulse)

    def stand_down(self, agent: str, model: str, family: str | None) -> None:
        """After a withdrawal. Slower streams would only spend more audits on the same change."""
        for key in self._state.keys(_STREAM, agent, model, *([family] if family else [])):
            self._state.delete(key)
        pulse = self.pulse(agent)
        if family is None and model in pulse.raised:
            del pulse.raised[model]
            self._state.put(_PULSE.key(agent), pulse)

    def _keep_accounts(self, scope: Scope, rate: float) -> None:
        pulse = self.pulse(scope.agent)
        pulse.spent += rate - self._usual_rate
        was_measuring, pulse.measuring = pulse.measuring, max(pulse.measuring - 1, 0)
        if is_newest := scope.model == pulse.newest:
            pulse.newest_left -= 1
            pulse.newest = scope.model if pulse.newest_left else None
        if raised := pulse.raised.get(scope.model):
            raised.proposals_left -= 1
            if raised.proposals_left <= 0:
                del pulse.raised[scope.model]
        elif not (pulse.spent or was_measuring or is_newest):
            return
        pulse.spent = max(0.0, pulse.spent - self._settings.budget)
        self._state.put(_PULSE.key(scope.agent), pulse)

    def _watch(self, scope: Scope, name: str, at: int, signal: Signal | None = None) -> None:
        shifted = self._add(scope.key(_STREAM, name), at)
        if shifted is None:
            return
        # A probability that rises may be inflated. Other signals may improve, as novelty does with use.
        if (
            signal
            and signal.shape != "probability"
            and signal.sign * (shifted.recent_mean - shifted.usual_mean) > 0
        ):
            return
        self.warn(scope, "signal_shift", {"signal": name, **shifted.evidence})

    def _add(self, key: str, at: int) -> _Stream | None:
        """Returns the stream if it has shifted. It then starts again, taking the new traffic as usual."""
        stream = self._state.get(key, _Stream) or _Stream()
        stream.add(at)
        has_shifted = stream.wealth >= _THRESHOLD
        self._state.put(key, _Stream() if has_shifted else stream)
        return stream if has_shifted else None

    def calm_down(self, scope: Scope, cause: str) -> None:
        pulse = self.pulse(scope.agent)
        if (raised := pulse.raised.get(scope.model)) and raised.cause == cause:
            del pulse.raised[scope.model]
            self._state.put(_PULSE.key(scope.agent), pulse)

    def warn(self, scope: Scope, cause: str, details: Evidence) -> None:
        pulse = self.pulse(scope.agent)
        if self.cause(scope) in SHIFTS and cause != "judge_shift":
            return  # one change shows in many streams
        pulse.warnings += 1
        if self._settings.proposals:
            pulse.raised[scope.model] = Raised(cause, self._settings.proposals)
        self._state.put(_PULSE.key(scope.agent), pulse)
        evidence = {
            **details,
            "audit_rate": self.audit_rate(scope.agent, scope.model),
            "proposals": self._settings.proposals,
        }
        self._alert(
            {"event": "warning", **msgspec.structs.asdict(scope), "cause": cause, "evidence": evidence}
        )


def _bin(signal: Signal, value: float) -> int:
    if signal.shape == "probability":
        return bisect_right(_PROBABILITY_EDGES, value)
    return bisect_right(_SPREAD_EDGES, (value - signal.neutral) / (signal.spread or 1.0))
