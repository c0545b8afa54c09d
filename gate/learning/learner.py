"""The one door to the learning parts: the controller asks it for predictions and tells it what happened."""

from collections.abc import Collection, Mapping
from math import prod
from typing import Literal

from gate.learning import bursts, complaints
from gate.learning.accuracy import AccuracyWatch
from gate.learning.alarms import Alarm
from gate.learning.confirming import Confirming
from gate.learning.drafts import Drafts
from gate.learning.drift import DETECTORS_PER_OUTCOME, DriftWatch
from gate.learning.early_warning import EarlyWarning
from gate.learning.error_cap import ErrorCaps
from gate.learning.falls import FallDetector
from gate.learning.features import Encoder, Signal
from gate.learning.judges import Judges
from gate.learning.model_names import UNNAMED_MODEL, ModelNames
from gate.learning.recent_figures import RecentFigures
from gate.learning.repair_rates import CHANGED, SILENT
from gate.learning.repairs import ROUTES, Repairs, whole_kind
from gate.learning.reporting import Reporter
from gate.learning.route_watch import RouteWatch
from gate.learning.scorecard import Scorecard, Scorecards
from gate.learning.shiryaev_roberts import DRAFT_STAKES
from gate.learning.silence import SilenceWatch
from gate.learning.standing import OTHER_MODELS, Alert, Hold, Holds
from gate.learning.status import AgentStatus, Evidence
from gate.learning.trace import Labels, Outlook, Prediction, Scope, Standing, Trace
from gate.learning.verdicts import is_fair_for_draft, is_fair_for_result, whole_verdict
from gate.messages.decode import Refused
from gate.messages.problems import suggest
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.state import State

_NOTE_CHARACTERS = 300  # all of an agent's holds are one entry
_MOST_OPERATOR_HOLDS = 1_000


class Learner:
    def __init__(self, policy: Policy, state: State, signals: Mapping[str, Signal], alert: Alert) -> None:
        self._policy = policy
        threshold = float(DETECTORS_PER_OUTCOME * policy.withdrawal.outcomes_per_false_alarm)
        encoder = Encoder(signals)
        self._holds = Holds(state, policy.withdrawal, policy.families, alert)
        self._state, self._alert = state, alert
        self._accuracy = AccuracyWatch(policy, state, self._holds)
        self._falls = FallDetector(state, policy.audit_rate)
        drift = DriftWatch(state, threshold, DRAFT_STAKES)
        self._drafts = Drafts(state, policy, encoder, drift, self._holds)
        self._judges, self._confirming = Judges(state), Confirming(state)
        self.caps = ErrorCaps(policy, state, alert)
        self._repairs = Repairs(state, encoder)
        self._routes = RouteWatch(state, self._repairs, threshold, self._holds)
        self._warning = EarlyWarning(policy, state, signals, alert)
        self._silence = SilenceWatch(state, policy.withdrawal.silence, self._holds, alert)
        self._cards = Scorecards(state)
        self._names = ModelNames(policy, state, self._holds, self._cards, self._repairs.drop_caches)
        self._threshold = threshold

    def scope(
        self, agent: str, model: str | None, family: str, now: float, *, inherits: bool = True
    ) -> Scope:
        """A new model starts from its predecessor's calibration. History speaks for itself, and does not."""
        is_new = (model or UNNAMED_MODEL) not in self._holds.models(agent)
        name = self._names.admit(agent, model, now)
        if is_new and inherits and name != OTHER_MODELS and (source := self._names.predecessor(agent, name)):
            for part in (self._drafts, self._repairs, self._falls):
                part.inherit(agent, source, name)
            self._warning.raise_for_new_model(agent, name)
        return Scope(agent, name, family)

    def known_as(self, agent: str, model: str | None) -> str:
        """For work that is not scored, and so admits no name."""
        return UNNAMED_MODEL if not model else model if model in self.known_models(agent) else OTHER_MODELS

    def known_models(self, agent: str) -> list[str]:
        """The names that this agent has a record under, and those that the policy lists for it."""
        entry = self._policy.agents.get(agent)
        return list(dict.fromkeys([*self._holds.models(agent), *((entry and entry.models) or ())]))

    def first_looks(
        self, scope: Scope, claims: list[dict[str, float]], action: str | None = None
    ) -> list[Prediction]:
        """From each claim's signals."""
        return self._drafts.looks(scope, action, claims)

    def second_look(
        self, scope: Scope, route: str, before: float, changed: bool | None, signals: dict[str, float]
    ) -> Prediction:
        look = self._repairs.look(scope, route, before, changed, signals)
        if self._holds.covering(scope, route):
            look.p = min(look.p, before)  # a suspended route earns a draft no trust
        return look

    def after_no(self, scope: Scope, route: str, before: float) -> Prediction:
        return self._repairs.after_no(scope, route, before)

    def outlook(self, scope: Scope, route: str, p: float) -> Outlook:
        return self._repairs.outlook(scope, route, p)

    def rates(self, scope: Scope, route: str) -> tuple[float, float]:
        """The shares of wrong drafts that the route fixes, and of right ones that it spoils."""
        return self._repairs.fix_and_spoil(scope, route)

    def standing(self, scope: Scope) -> Standing:
        return self._holds.standing(scope)

    def holds(self, agent: str) -> list[Hold]:
        return self._holds.all(agent)

    def audit_rate(self, scope: Scope, sd: float = 0.0) -> float:
        """`sd` is that of the vaguest claim's log-odds."""
        return self._warning.audit_rate_to_learn(scope, sd)

    def suspicion(self, scope: Scope) -> int:
        return self._confirming.number(scope)

    def warning(self, scope: Scope) -> str | None:
        return self._warning.cause(scope)

    def warnings(self, agent: str) -> int:
        return self._warning.pulse(agent).warnings

    def saw_proposal(self, trace: Trace, now: float, rate: float | None = None) -> None:
        """`rate` is the chance that it had of an audit, apart from exploration."""
        turn = self._cards.count_proposal(trace.scope, now)
        self._warning.saw_proposal(trace, turn, self.audit_rate(trace.scope) if rate is None else rate)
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
        scope, card = trace.scope, self._cards.card(trace.scope)
        card.last_outcome_at = now
        is_fair = is_fair_for_draft(trace)
        if is_fair and previous is None:
            self._silence.answered(scope.agent, now)
        learned = False
        if self.caps.are_set and trace.draft:
            self.caps.update(trace, labels, previous, is_current=self._drafts.is_current(trace))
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
        self._cards.save(scope, card)
        return learned

    def warm(self, trace: Trace, labels: Labels, now: float) -> None:
        card, verdict = self._cards.card(trace.scope), whole_verdict(trace, labels)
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
            self._drafts.count(trace, labels, not verdict, is_under_warning=False)
        card.last_taught_at = now
        self._cards.save(trace.scope, card)

    def saw_complaint(self, scope: Scope, *, is_first: bool = True) -> None:
        card = self._cards.card(scope)
        card.complaints += 1
        self._cards.save(scope, card)
        if is_first and (rise := complaints.has_risen(self._state, scope, self._cards.proposals(scope))):
            self._warning.warn(scope, "complaints_rising", rise)

    def admit_judge(self, scope: Scope, name: str) -> None:
        self._judges.admit(scope, name)

    def saw_verdict(self, trace: Trace, name: str, grade: int, earlier: Collection[str] = ()) -> None:
        """A judge's. It teaches only where no fair label is due and no `earlier` judge could have."""
        scope = trace.scope
        shift = self._judges.watch(trace, name, grade)
        if self._judges.needs_labels(scope, name):
            self._warning.seek_labels(scope.agent)
        if not self._drafts.is_current(trace):
            return
        if self._confirming.number(scope):
            self._confirming.wait(scope)
        elif shift and not self._holds.covering(scope):
            self._confirming.begin(scope, name)
            self._drafts.renew_young_snapshots(scope.agent, scope.model)
            self._warning.warn(scope, "judge_shift", shift)
        elif not is_fair_for_draft(trace) and (reading := self._judges.lesson(scope, name, grade, earlier)):
            self._drafts.learn_from_judge(trace, reading)

    def compare_verdict(self, trace: Trace, name: str, grade: int, is_right: bool, now: float) -> None:
        scope = trace.scope
        if is_fair_for_draft(trace) and (change := self._judges.compare(scope, name, grade, is_right, now)):
            about = {"agent": scope.agent, "model": scope.model, "family": None}
            self._alert({"event": "warning", **about, "cause": "judge_changed", "evidence": change})
            if self._confirming.close(scope, name):
                self._warning.calm_down(scope, "judge_shift")

    def withdraw(
        self,
        agent: str,
        model: str | None,
        family: str | None,
        route: str | None,
        operator: str,
        now: float,
        note: str | None = None,
    ) -> str:
        """Returns the hold's id."""
        self._check(agent, family)
        if sum(hold.cause == "operator" for hold in self._holds.all(agent)) >= _MOST_OPERATOR_HOLDS:
            raise Refused(f"{agent!r} has {_MOST_OPERATOR_HOLDS} withdrawals by operators: lift some first")
        evidence: Evidence = (
            {"operator": operator, "note": note[:_NOTE_CHARACTERS]} if note else {"operator": operator}
        )
        return self._holds.place(agent, Hold(model, family, route, "operator", now, evidence)).id

    def reinstate(
        self,
        agent: str,
        model: str | None,
        family: str | None,
        route: str | None,
        operator: str,
        now: float,
        cause: Literal["operator", "drift"] | None = None,
        hold_id: str | None = None,
    ) -> list[str]:
        """Returns the ids of the holds that it ended."""
        if hold_id is not None:
            ended = [self._holds.named(agent, hold_id)]
        elif not (ended := self._holds.meant(agent, model, family, route, operator, cause)):
            self._check(agent, family)
        for hold in ended:
            self._holds.lift(agent, hold, now, operator)
            if hold.cause == "outcomes_silent":
                self._silence.excuse(agent)
            elif hold.cause == "repair_failing" and hold.model and hold.route:
                self._routes.start_again(agent, hold.model, hold.route, hold.family)
        return [hold.id for hold in ended]

    def status(self, agent: str) -> AgentStatus:
        parts = (
            self._holds,
            self._cards,
            self._drafts,
            self._repairs,
            self._routes,
            self._warning,
            self._silence,
            self._judges,
            self.caps,
            RecentFigures(self._state),
        )
        return Reporter(self._policy, self._threshold, *parts).agent(agent)

    def _learn_draft(
        self, trace: Trace, labels: Labels, previous: Labels | None, card: Scorecard, now: float
    ) -> bool:
        present = self._drafts.present_errors(trace)
        if not self._drafts.learn(trace, labels, previous):
            return False
        looks, verdict = _judged(trace, labels)
        earlier_looks, earlier = _judged(trace, previous) if previous else ([], None)
        if earlier is not None:
            card.add(prod(look.p for look in earlier_looks), earlier, -1.0)
        if verdict is not None:
            card.add(prod(look.p for look in looks), verdict)
            if earlier is None:
                self._watch(trace, labels, not verdict, present, now)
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

    def _watch(
        self, trace: Trace, labels: Labels, wrong: bool, present: dict[str, float], now: float
    ) -> None:
        scope = trace.scope
        is_suspect = trace.warning or self._warning.is_raised(scope) or self._falls.is_testing(scope)
        fall = self._accuracy.add(trace, wrong, now, is_calm=not is_suspect)
        self._warning.saw_evidence(scope, *fall, self._accuracy.threshold)
        before = self._drafts.greatest_evidence(scope)
        hold, is_repeat = None, bursts.is_repeat(self._state, trace, wrong)
        if not is_repeat or self._holds.covering(scope):
            hold = self._drafts.watch(trace, labels, wrong, present, now)
            hold = hold or self._confirm(trace, labels, wrong, now)
        is_under_warning = bool(self._confirming.number(scope)) or self._warning.was_raised_for(trace)
        self._drafts.count(trace, labels, wrong, is_under_warning=is_under_warning or is_repeat)
        if hold is None and (restored := self._drafts.try_rival(trace, wrong)):
            about = {"agent": scope.agent, "model": scope.model, "family": None}
            evidence = {"families": ", ".join(restored)[:1_000]}
            self._alert({"event": "warning", **about, "cause": "calibration_restored", "evidence": evidence})
        if hold is not None:
            self._withdraw_for_drift(scope, hold)
        else:
            self._warning.saw_evidence(scope, before, self._drafts.greatest_evidence(scope), self._threshold)
        if held := [it for it in self._holds.over(scope) if it.is_about_quality]:
            self._falls.leave_out(scope, held[0].family, self.warnings(scope.agent))
        else:
            for alarm in self._falls.update(trace, not wrong):
                self._on_alarm(scope, alarm, now)

    def _confirm(self, trace: Trace, labels: Labels, wrong: bool, now: float) -> Hold | None:
        if not trace.suspicion or whole_verdict(trace, labels) is None:
            return None
        frozen = self._drafts.frozen_error(trace)
        evidence = frozen and self._confirming.weigh(trace, wrong, *frozen)
        if self._confirming.number(trace.scope):
            self._warning.prolong(trace.scope)
        return Hold(trace.scope.model, None, None, "miscalibration", now, evidence) if evidence else None

    def _on_alarm(self, scope: Scope, alarm: Alarm, now: float) -> None:
        self._holds.on_alarm(scope.agent, scope.model, alarm, now)

    def _withdraw_for_drift(self, scope: Scope, hold: Hold) -> None:
        self._confirming.close(scope)
        self.caps.start_again(scope.agent, hold.family)
        self._holds.place(scope.agent, hold)
        self._drafts.start_again(scope, hold.family)
        for route in ROUTES:
            self._routes.start_again(scope.agent, scope.model, route, hold.family)
        self._warning.stand_down(scope.agent, scope.model, hold.family)

    def _check(self, agent: str, family: str | None) -> None:
        if agent not in self._policy.agents:
            raise Refused(f"agent {agent!r} is not in the policy{suggest(agent, self._policy.agents)}")
        if family not in (None, DEFAULT_FAMILY, *self._policy.families):
            hint = suggest(str(family), self._policy.families)
            raise Refused(f"family {family!r} is not in the policy, where unlisted ones are 'default'{hint}")


def _judged(trace: Trace, labels: Labels) -> tuple[list[Prediction], bool | None]:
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
