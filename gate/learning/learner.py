"""The one door to the learning parts: the controller asks it for predictions and tells it what happened."""

from collections.abc import Mapping
from math import prod
from typing import Literal

import msgspec

from gate.learning import holds, silence
from gate.learning.drafts import Drafts
from gate.learning.early_warning import EarlyWarning
from gate.learning.features import Encoder
from gate.learning.holds import OTHER_MODELS, UNNAMED_MODEL, Alert, Hold, Holds
from gate.learning.lookout import DETECTORS_PER_OUTCOME, Lookout
from gate.learning.repair_rates import CHANGED, SILENT
from gate.learning.repairs import Repairs, whole_kind
from gate.learning.route_watch import RouteWatch
from gate.learning.scorecard import Scorecard, quality
from gate.learning.signal import Signal
from gate.learning.silence import SilenceWatch
from gate.learning.status import AgentStatus, FamilyStatus, ModelStatus, RouteStatus
from gate.learning.trace import Labels, Look, Outlook, Scope, Standing, Trace
from gate.learning.verdicts import is_fair_for_draft, is_fair_for_result, whole_verdict
from gate.messages.decode import Refused
from gate.messages.problems import suggest
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.state import State, key_of, parts_of

_CARD, _TRAFFIC = "learn.card", "learn.traffic"
_ROUTES = ("retrieve", "verify")
_MOST_OPERATOR_HOLDS = 1_000


class _Traffic(msgspec.Struct, array_like=True):
    proposals: int = 0
    last_at: float = 0.0


class Learner:
    def __init__(self, policy: Policy, state: State, signals: Mapping[str, Signal], alert: Alert) -> None:
        self._policy = policy
        self._state = state
        self._threshold = float(DETECTORS_PER_OUTCOME * policy.withdrawal.outcomes_per_false_alarm)
        encoder = Encoder(signals)
        self._holds = Holds(state, policy.withdrawal, alert)
        self._drafts = Drafts(state, encoder, Lookout(state, self._threshold), self._holds)
        self._repairs = Repairs(state, encoder)
        self._routes = RouteWatch(state, self._repairs, self._threshold, self._holds)
        self._warning = EarlyWarning(policy, state, signals, alert)
        self._silence = SilenceWatch(state, policy.withdrawal.silence, self._holds, alert)

    def scope(self, agent: str, model: str | None, family: str, now: float) -> Scope:
        model = model or UNNAMED_MODEL
        known = self._holds.models(agent)
        if model not in known:
            listed = self._policy.agents[agent].models
            if model != UNNAMED_MODEL and not (
                model in listed if listed is not None else len(known) < self._policy.learning.max_models
            ):
                model = OTHER_MODELS
            if model not in known:
                self._holds.add_model(agent, model, now)
        return Scope(agent, model, family)

    def first_look(self, scope: Scope, signals: dict[str, float]) -> Look:
        return self._drafts.look(scope, signals)

    def second_look(
        self, scope: Scope, route: str, before: float, changed: bool | None, signals: dict[str, float]
    ) -> Look:
        look = self._repairs.look(scope, route, before, changed, signals)
        if self._holds.covering(scope, route):
            look.p = min(look.p, before)  # a suspended route earns a draft no trust
        return look

    def outlook(self, scope: Scope, route: str, p: float) -> Outlook:
        return self._repairs.outlook(scope, route, p)

    def rates(self, scope: Scope, route: str) -> tuple[float, float]:
        """The shares of wrong drafts that the route fixes, and of right ones that it spoils."""
        return self._repairs.fix_and_spoil(scope, route)

    def standing(self, scope: Scope) -> Standing:
        return self._holds.standing(scope)

    def audit_rate(self, scope: Scope, now: float) -> float:
        return self._warning.audit_rate(scope.agent, scope.model)

    def saw_proposal(self, trace: Trace, now: float) -> None:
        key = _key(_TRAFFIC, trace.scope)
        traffic = self._state.get(key, _Traffic) or _Traffic()
        traffic.proposals += 1
        traffic.last_at = now
        self._state.put(key, traffic)
        if trace.draft:
            self._warning.saw_proposal(trace, traffic.proposals)
        if trace.audited:
            self._silence.asked(trace.scope.agent, now)

    def saw_result(
        self, trace: Trace, route: str, status: Literal["done", "failed", "expired"], now: float
    ) -> None:
        repair = trace.repairs[-1] if status == "done" else None
        self._repairs.saw_result(trace.scope, route, repair)
        self._routes.saw_result(trace.scope, route, repair is None, now)
        if repair is not None and len(trace.repairs) == 1 and (kind := whole_kind(repair)) != SILENT:
            self._warning.saw_change(trace, route, kind == CHANGED)

    def learn(self, trace: Trace, labels: Labels, previous: Labels | None, now: float) -> bool:
        scope, card = trace.scope, self._card(trace.scope)
        card.last_outcome_at = now
        is_fair = is_fair_for_draft(trace)
        if is_fair and previous is None:
            self._silence.answered(scope.agent, now)
        learned = False
        if trace.draft and self._drafts.is_current(trace):
            learned = self._learn_repairs(trace, labels, previous, now)
            if is_fair:
                learned |= self._learn_draft(trace, labels, previous, card, now)
        if previous is not None:
            card.corrections += _contradicts(labels, previous)
        elif learned:
            card.labels += 1
        else:
            card.ignored += 1
        self._state.put(_key(_CARD, scope), card)
        return learned

    def warm(self, trace: Trace, labels: Labels, now: float) -> None:
        card, verdict = self._card(trace.scope), whole_verdict(trace, labels)
        if trace.repairs:
            self._repairs.saw_result(trace.scope, trace.repairs[-1].route, trace.repairs[-1])
            if labels.final_correct is not None:
                self._repairs.learn_result(trace, labels.final_correct, None)
                if verdict is not None:
                    self._repairs.count(trace, verdict, labels.final_correct)
        if self._drafts.learn(trace, labels, None):
            card.history += 1
        if verdict is not None:
            card.add(prod(look.p for look in trace.draft.values()), verdict)
            self._drafts.count(trace.scope, not verdict)
        self._state.put(_key(_CARD, trace.scope), card)

    def saw_complaint(self, scope: Scope, now: float) -> None:
        card = self._card(scope)
        card.complaints += 1
        self._state.put(_key(_CARD, scope), card)

    def withdraw(
        self, agent: str, model: str | None, family: str | None, route: str | None, operator: str, now: float
    ) -> None:
        self._check(agent, family)
        if sum(hold.cause == "operator" for hold in self._holds.all(agent)) >= _MOST_OPERATOR_HOLDS:
            raise Refused(f"{agent!r} has {_MOST_OPERATOR_HOLDS} withdrawals by operators: lift some first")
        self._holds.place(agent, Hold(model, family, route, "operator", now, {"operator": operator}))

    def reinstate(
        self, agent: str, model: str | None, family: str | None, route: str | None, operator: str, now: float
    ) -> None:
        """Lifts every hold within the named scope. Where there is none, it does nothing."""
        held = [hold for hold in self._holds.all(agent) if hold.route == route]
        within = [hold for hold in held if hold.lies_within(model, family)]
        if not within:
            self._check(agent, family)
            for hold in held:
                if model in (None, hold.model) or hold.model is None:
                    if family in (None, hold.family) or hold.family is None:
                        raise Refused(
                            f"the withdrawal covers model {hold.model or '(all)'} and family "
                            f"{hold.family or '(all)'}: reinstate that scope, then withdraw what should stay"
                        )
        for hold in within:
            self._holds.lift(agent, hold, now, operator)
            if hold.cause == "outcomes_silent":
                self._silence.excuse(agent)
            elif hold.cause == "repair_failing" and hold.model and hold.route:
                self._routes.start_again(agent, hold.model, hold.route, hold.family)

    def on_timer(self, key: str, now: float) -> None:
        kind, agent = parts_of(key)
        if kind == silence.TIMER:
            self._silence.on_timer(agent, now)
        elif kind == holds.TIMER:
            self._holds.start_trials(agent, now)

    def status(self, agent: str) -> AgentStatus:
        models = {model: self._model_status(agent, model) for model in self._holds.models(agent)}
        quiet = self._silence.read(agent)
        return {
            "holds": self._holds.status(agent),
            "drift_threshold": self._threshold,
            "audit_rate": max((it["audit_rate"] for it in models.values()), default=self._policy.audit_rate),
            "audit_reserve": self._warning.reserve(agent),
            "warnings": self._warning.pulse(agent).warnings,
            "unanswered_audits": quiet.unanswered,
            "silent": quiet.warned_after is not None,
            "last_outcome_at": quiet.last_outcome_at,
            "models": models,
        }

    def _learn_draft(
        self, trace: Trace, labels: Labels, previous: Labels | None, card: Scorecard, now: float
    ) -> bool:
        if not self._drafts.learn(trace, labels, previous):
            return False
        looks, verdict = _judged(trace, labels)
        earlier_looks, earlier = _judged(trace, previous) if previous else ([], None)
        if earlier is not None:
            card.add(prod(look.p for look in earlier_looks), earlier, -1.0)
        if verdict is not None:
            card.add(prod(look.p for look in looks), verdict)
            if earlier is None:
                hold = self._drafts.watch(trace, looks, not verdict, now)
                self._drafts.count(trace.scope, not verdict)
                if hold is not None:
                    self._withdraw_for_drift(trace.scope, hold)
        return True

    def _learn_repairs(self, trace: Trace, labels: Labels, previous: Labels | None, now: float) -> bool:
        after = labels.final_correct
        if not trace.repairs or trace.edited or after is None or not is_fair_for_result(trace):
            return False
        before = whole_verdict(trace, labels)
        old_before, old_after = (
            (whole_verdict(trace, previous), previous.final_correct) if previous else (None, None)
        )
        learned = after != old_after and self._repairs.learn_result(trace, after, old_after)
        if before is None or (before, after) == (old_before, old_after) or not is_fair_for_draft(trace):
            return learned
        if old_before is not None and old_after is not None:
            self._repairs.count(trace, old_before, old_after, sign=-1, is_new=False)
            self._repairs.count(trace, before, after, is_new=False)
        else:
            self._routes.saw_label(trace.scope, trace.repairs[-1].route, before, after, now)
            self._repairs.count(trace, before, after)
        return True

    def _withdraw_for_drift(self, scope: Scope, hold: Hold) -> None:
        self._holds.place(scope.agent, hold)
        self._drafts.start_again(scope, hold.family)
        for route in _ROUTES:
            self._routes.start_again(scope.agent, scope.model, route, hold.family)
        if hold.family is None:
            self._warning.stand_down(scope.agent, scope.model)

    def _check(self, agent: str, family: str | None) -> None:
        if agent not in self._policy.agents:
            raise Refused(f"agent {agent!r} is not in the policy{suggest(agent, self._policy.agents)}")
        if family not in (None, DEFAULT_FAMILY, *self._policy.families):
            hint = suggest(str(family), self._policy.families)
            raise Refused(f"family {family!r} is not in the policy, where unlisted ones are 'default'{hint}")

    def _card(self, scope: Scope) -> Scorecard:
        return self._state.get(_key(_CARD, scope), Scorecard) or Scorecard()

    def _model_status(self, agent: str, model: str) -> ModelStatus:
        scopes = [
            Scope(agent, model, family) for family in dict.fromkeys([*self._policy.families, DEFAULT_FAMILY])
        ]
        scopes = [
            it
            for it in scopes
            if self._state.get(_key(_TRAFFIC, it), _Traffic) or self._card(it) != Scorecard()
        ]
        families = {scope.family: self._family_status(scope) for scope in scopes}
        evidence = [
            self._drafts.model_evidence(agent, model),
            *(it["drift_evidence"] for it in families.values()),
        ]
        raised = self._warning.pulse(agent).raised.get(model)
        covering = [it.cause for it in self._holds.all(agent) if it.route is None and it.covers(model, None)]
        return {
            **quality(map(self._card, scopes)),
            "withdrawn": covering[0] if covering else None,
            "drift_evidence": max(evidence),
            "audit_rate": self._warning.audit_rate(agent, model),
            "warning": raised.cause if raised else None,
            "families": families,
        }

    def _family_status(self, scope: Scope) -> FamilyStatus:
        card, withdrawals = self._card(scope), self._holds.covering(scope)
        proposals = (self._state.get(_key(_TRAFFIC, scope), _Traffic) or _Traffic()).proposals
        routes = [route for route in _ROUTES if self._policy.routes.repair(route)]
        return {
            **quality([card]),
            "withdrawn": withdrawals[0].cause if withdrawals else None,
            "suspended": sorted(self.standing(scope).suspended),
            "proposals": proposals,
            "labels": card.labels + card.history,
            "ignored_labels": card.ignored,
            "corrections": card.corrections,
            "complaints": card.complaints,
            "label_coverage": min(1.0, card.labels / proposals) if proposals else 0.0,
            "last_outcome_at": card.last_outcome_at,
            "drift_evidence": self._drafts.family_evidence(scope),
            "weights": self._drafts.weights(scope),
            "routes": {route: self._route_status(scope, route) for route in routes},
        }

    def _route_status(self, scope: Scope, route: str) -> RouteStatus:
        fix, spoil = self.rates(scope, route)
        return {
            "fix": fix,
            "spoil": spoil,
            "failure": self._repairs.results(scope, route).failure,
            "labels": self._repairs.counts(scope, route).labels,
            "suspended": bool(self._holds.covering(scope, route)),
            "drift_evidence": self._routes.evidence(scope, route),
        }


def _key(kind: str, scope: Scope) -> str:
    return key_of(kind, scope.agent, scope.model, scope.family)


def _judged(trace: Trace, labels: Labels) -> tuple[list[Look], bool | None]:
    """The claims that one verdict covers: all of them, or else the first that has a label."""
    if labels.correct is not None or all(claim in labels.claims for claim in trace.draft):
        return list(trace.draft.values()), whole_verdict(trace, labels)
    return next(
        (([look], labels.claims[it]) for it, look in trace.draft.items() if it in labels.claims), ([], None)
    )


def _contradicts(labels: Labels, previous: Labels) -> bool:
    pairs = [(previous.correct, labels.correct), (previous.final_correct, labels.final_correct)]
    pairs += [(old, labels.claims.get(claim)) for claim, old in previous.claims.items()]
    return any(old is not None and new != old for old, new in pairs)
