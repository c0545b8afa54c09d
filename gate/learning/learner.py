"""The one door to the learning parts: the controller asks it for predictions and tells it what happened."""

from collections.abc import Collection, Mapping, Sequence
from math import prod
from typing import Literal

from gate.learning import recovery
from gate.learning.alarms import Alarm, Alert, Notice
from gate.learning.audits import SHIFTS, AuditBudget
from gate.learning.detectors import bursts, complaints
from gate.learning.detectors.accuracy_fall import FallDetector
from gate.learning.detectors.accuracy_floor import FloorDetector
from gate.learning.detectors.drift import DETECTORS_PER_OUTCOME
from gate.learning.detectors.judge_confirmation import JudgeConfirmation
from gate.learning.detectors.judges import Judges
from gate.learning.detectors.route_failure import RouteFailureDetector
from gate.learning.detectors.signal_shift import ShiftDetector
from gate.learning.detectors.silence import SILENCE, SilenceDetector
from gate.learning.draft_calibration import DraftCalibration
from gate.learning.error_cap import ErrorCaps
from gate.learning.fair_labels import is_fair_for_draft, is_fair_for_result
from gate.learning.features import Encoder, Signal
from gate.learning.levels import Levels
from gate.learning.model_names import UNNAMED_MODEL, ModelNames
from gate.learning.recent_figures import RecentFigures
from gate.learning.repair_rates import CHANGED, SILENT
from gate.learning.repairs import ROUTES, Repairs, whole_kind
from gate.learning.scorecard import Scorecard, Scorecards
from gate.learning.standing import OTHER_MODELS, Holds
from gate.learning.status import Evidence
from gate.learning.trace import Labels, Prediction, Scope, Trace
from gate.learning.verdicts import whole_verdict
from gate.messages.decode import Refusal
from gate.messages.problems import suggest
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.state import State, parts_of

_NOTE_CHARACTERS = 300  # all of an agent's holds are one entry
_DRIFT = ("miscalibration", "dead_signal")


class Learner:
    """The controller and the status read its public parts."""

    def __init__(self, policy: Policy, state: State, signals: Mapping[str, Signal], alert: Alert) -> None:
        self.policy, self._state, self._alert = policy, state, alert
        self.threshold = float(DETECTORS_PER_OUTCOME * policy.withdrawal.outcomes_per_false_alarm)
        encoder = Encoder(signals)
        self.drafts, self.repairs = (
            DraftCalibration(state, policy, encoder, self.threshold),
            Repairs(state, encoder),
        )
        self.holds = Holds(state, policy.withdrawal, policy.families, alert)
        self.audits, self.caps = AuditBudget(policy, state, alert), ErrorCaps(policy, state, alert)
        self.cards, self.figures, self._levels = Scorecards(state), RecentFigures(state), Levels(state)
        self.judges, self.confirmation = Judges(state), JudgeConfirmation(state)
        self.routes = RouteFailureDetector(state, self.repairs, self.threshold, self.holds)
        self.silence = SilenceDetector(state, policy.withdrawal.silence)
        self._floors, self._falls = FloorDetector(policy, state), FallDetector(state, policy.audit_rate)
        self._shifts = ShiftDetector(state, signals)
        self._names = ModelNames(policy, state, self.holds, self.cards, self.repairs.drop_caches)
        state.on_timer(SILENCE, self._on_silence)

    def scope(
        self, agent: str, model: str | None, family: str, now: float, *, inherits: bool = True
    ) -> Scope:
        """A new model starts from its predecessor's calibration. History speaks for itself, and does not."""
        if (name := model or UNNAMED_MODEL) in self.holds.models(agent):
            return Scope(agent, name, family)
        name = self._names.admit(agent, name, now)
        if inherits and name != OTHER_MODELS and (source := self._names.predecessor(agent, name)):
            for part in (self.drafts, self.repairs, self._falls):
                part.inherit(agent, source, name)
            self.audits.raise_for_new_model(agent, name)
        return Scope(agent, name, family)

    def known_as(self, agent: str, model: str | None) -> str:
        """For work that is not scored, and so admits no name."""
        return UNNAMED_MODEL if not model else model if model in self.known_models(agent) else OTHER_MODELS

    def known_models(self, agent: str) -> list[str]:
        """The names that this agent has a record under, and those that the policy lists for it."""
        entry = self.policy.agents.get(agent)
        return list(dict.fromkeys([*self.holds.models(agent), *((entry and entry.models) or ())]))

    def predict_draft(
        self, scope: Scope, claims: list[dict[str, float]], action: str | None = None
    ) -> list[Prediction]:
        """From each claim's signals."""
        return self.drafts.predict(scope, action, claims)

    def predict_result(
        self, scope: Scope, route: str, before: float, changed: bool | None, signals: dict[str, float]
    ) -> Prediction:
        look = self.repairs.predict(scope, route, before, changed, signals)
        if self.holds.covering(scope, route):
            look.p = min(look.p, before)  # a suspended route earns a draft no trust
        return look

    def stamp(self, trace: Trace) -> Trace:
        """Notes which warnings were open at the decision, since its label comes long after."""
        scope = trace.scope
        trace.suspicion, trace.capped_answers = self.confirmation.number(scope), self.caps.answers(scope)
        trace.warning, trace.warnings = self.audits.cause(scope), self.audits.spending(scope.agent).warnings
        return trace

    def saw_proposal(self, trace: Trace, now: float, rate: float | None = None) -> None:
        """`rate` is the chance that it had of an audit, apart from exploration."""
        scope, turn = trace.scope, self.cards.count_proposal(trace.scope, now)
        self.audits.charge(scope, self.audits.rate_for(scope, 0.0) if rate is None else rate)
        self._respond(scope, self._shifts.update(trace, turn), now)
        if trace.audited:
            self.silence.asked(scope.agent, now)

    def saw_result(
        self, trace: Trace, route: str, status: Literal["done", "failed", "expired"], now: float
    ) -> None:
        scope, repair = trace.scope, trace.repairs[-1] if status == "done" else None
        self.repairs.saw_result(scope, route, repair)
        self._respond(scope, self.routes.update_request(scope, route, not repair, now), now)
        if repair is not None and len(trace.repairs) == 1 and (kind := whole_kind(repair)) != SILENT:
            self._respond(scope, self._shifts.update_repair(trace, route, kind == CHANGED))

    def learn(self, trace: Trace, labels: Labels, previous: Labels | None, now: float) -> bool:
        scope, card = trace.scope, self.cards.card(trace.scope)
        card.last_outcome_at = now
        is_fair = is_fair_for_draft(trace)
        if is_fair and previous is None:
            self.silence.answered(scope.agent, now)
            for hold in [it for it in self.holds.all(scope.agent) if it.cause == "outcomes_silent"]:
                self.holds.credit(scope.agent, hold, 0.0, now)
        learned = False
        if self.caps.are_set and trace.draft:
            self.caps.update(trace, labels, previous, is_current=self.drafts.is_current(trace))
        if trace.draft and self.drafts.is_current(trace):
            learned = self._learn_repairs(trace, labels, previous, now)
            if is_fair:
                learned |= self._learn_draft(trace, labels, previous, card, now)
        if previous is not None:
            card.corrections += _contradicts(labels, previous)
        elif learned:
            card.labels += 1
        else:
            card.ignored += 1
        self.cards.save(scope, card)
        return learned

    def warm(self, trace: Trace, labels: Labels, now: float) -> None:
        card, verdict = self.cards.card(trace.scope), whole_verdict(trace, labels)
        if trace.repairs:
            self.repairs.saw_result(trace.scope, trace.repairs[-1].route, trace.repairs[-1])
            if labels.final_correct is not None:
                self.repairs.learn_result(trace, labels.final_correct, None)
                if verdict is not None:
                    self.repairs.count(trace, verdict, labels.final_correct)
        if self.drafts.learn(trace, labels, None):
            card.history += 1
        if verdict is not None:
            card.add(prod(look.p for look in trace.draft.values()), verdict)
            self.drafts.count(trace, labels, not verdict, is_under_warning=False)
        card.last_taught_at = now
        self.cards.save(trace.scope, card)

    def saw_complaint(self, scope: Scope, *, is_first: bool = True) -> None:
        card = self.cards.card(scope)
        card.complaints += 1
        self.cards.save(scope, card)
        if is_first:
            self._respond(scope, complaints.update(self._state, scope, self.cards.proposals(scope)))

    def saw_verdict(self, trace: Trace, name: str, grade: int, earlier: Collection[str] = ()) -> None:
        """A judge's. It teaches only where no fair label is due and no `earlier` judge could have."""
        scope = trace.scope
        shift = self.judges.update(trace, name, grade)
        if self.judges.needs_labels(scope, name):
            self.audits.seek_labels(scope.agent)
        if not self.drafts.is_current(trace):
            return
        if self.confirmation.number(scope):
            self.confirmation.wait(scope)
        elif shift and not self.holds.covering(scope):
            self.confirmation.begin(scope, name)
            self.drafts.renew_young_snapshots(scope.agent, scope.model)
            self._respond(scope, shift)
        elif not is_fair_for_draft(trace) and (reading := self.judges.lesson(scope, name, grade, earlier)):
            self.drafts.learn_from_judge(trace, reading)

    def compare_verdict(self, trace: Trace, name: str, grade: int, is_right: bool, now: float) -> None:
        scope = trace.scope
        if is_fair_for_draft(trace) and (
            change := self.judges.update_pair(scope, name, grade, is_right, now)
        ):
            self._respond(scope, change)
            if self.confirmation.close(scope, name):
                self.audits.calm_down(scope.agent, scope.model, "judge_shift")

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
        by: Evidence = (
            {"operator": operator, "note": note[:_NOTE_CHARACTERS]} if note else {"operator": operator}
        )
        return self.holds.on_order(agent, model, family, route, by, now).id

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
            ended = [self.holds.named(agent, hold_id)]
        elif not (ended := self.holds.meant(agent, model, family, route, operator, cause)):
            self._check(agent, family)
        for hold in ended:
            self.holds.lift(agent, hold, now, operator)
            if hold.cause == "outcomes_silent":
                self.silence.excuse(agent)
            elif hold.cause == "repair_failing" and hold.model and hold.route:
                self.routes.start_again(agent, hold.model, hold.route, hold.family)
        return [hold.id for hold in ended]

    def _learn_draft(
        self, trace: Trace, labels: Labels, previous: Labels | None, card: Scorecard, now: float
    ) -> bool:
        present = self.drafts.present_errors(trace)
        if not self.drafts.learn(trace, labels, previous):
            return False
        looks, verdict = _judged(trace, labels)
        earlier_looks, earlier = _judged(trace, previous) if previous else ([], None)
        if earlier is not None:
            card.add(prod(look.p for look in earlier_looks), earlier, -1.0)
        if verdict is not None:
            card.add(prod(look.p for look in looks), verdict)
            if earlier is None:
                self._detect(trace, labels, not verdict, present, now)
        return True

    def _learn_repairs(self, trace: Trace, labels: Labels, previous: Labels | None, now: float) -> bool:
        after = labels.final_correct
        if not trace.repairs or trace.edited or after is None or not is_fair_for_result(trace):
            return False
        before = whole_verdict(trace, labels)
        old_before, old_after = (
            (whole_verdict(trace, previous), previous.final_correct) if previous else (None, None)
        )
        learned = after != old_after and self.repairs.learn_result(trace, after, old_after)
        if before is None or (before, after) == (old_before, old_after) or not is_fair_for_draft(trace):
            return learned
        if old_before is not None and old_after is not None:
            self.repairs.count(trace, old_before, old_after, sign=-1, is_new=False)
            self.repairs.count(trace, before, after, is_new=False)
        else:
            alarms = self.routes.update(trace.scope, trace.repairs[-1].route, before, after, now)
            self._respond(trace.scope, alarms, now)
            self.repairs.count(trace, before, after)
        return True

    def _detect(
        self, trace: Trace, labels: Labels, wrong: bool, present: dict[str, float], now: float
    ) -> None:
        """For a draft's first fair verdict."""
        scope = trace.scope
        self._check_accuracy(trace, wrong, now)
        before, is_repeat = self.drafts.greatest_evidence(scope), bursts.is_repeat(self._state, trace, wrong)
        is_skipped = is_repeat and not self.holds.covering(scope)
        alarms = [] if is_skipped else self._check_calibration(trace, labels, wrong, present, now)
        is_under_warning = bool(self.confirmation.number(scope)) or self.audits.was_raised_for(trace)
        self.drafts.count(trace, labels, wrong, is_under_warning=is_under_warning or is_repeat)
        self._respond(scope, alarms or self.drafts.try_rollback(trace, wrong), now)
        if not alarms:
            self.audits.saw_evidence(scope, before, self.drafts.greatest_evidence(scope), self.threshold)
        if held := [it for it in self.holds.over(scope) if it.is_about_quality]:
            self._falls.leave_out(scope, held[0].family, self.audits.spending(scope.agent).warnings)
        else:
            self._respond(scope, self._falls.update(trace, not wrong), now)

    def _check_accuracy(self, trace: Trace, wrong: bool, now: float) -> None:
        scope, threshold = trace.scope, self._floors.threshold
        self._floors.adopt_stored_levels(scope)
        holds = [it for it in self.holds.over(scope) if it.route is None]
        for hold in holds:
            if hold.is_about_quality and hold.model == scope.model:
                recovery.credit_accuracy(self.policy, self.holds, hold, trace, wrong, now)
        if not trace.audited:  # reviewers choose whether to label
            return
        if not any(it.is_about_quality for it in holds):
            is_suspect = (
                holds or trace.warning or self.audits.is_raised(scope) or self._falls.is_testing(scope)
            )
            self._levels.update(trace, not wrong, 1 / trace.audit_probability, is_suspect=bool(is_suspect))
        before, alarms = self._floors.evidence(scope), self._floors.update(trace, wrong, holds)
        self._respond(scope, alarms, now)
        self.audits.saw_evidence(
            scope, before, threshold if alarms else self._floors.evidence(scope), threshold
        )

    def _check_calibration(
        self, trace: Trace, labels: Labels, wrong: bool, present: dict[str, float], now: float
    ) -> list[Alarm]:
        scope, (live, frozen) = trace.scope, self.drafts.trials(trace, labels, wrong, present)
        holds = [it for it in self.holds.covering(scope) if it.cause in _DRIFT]
        for hold in holds:
            if hold.model == scope.model:
                recovery.credit_calibration(self.holds, scope.agent, hold, live, now)
        alarms = [] if holds else self.drafts.update(trace, live, frozen)
        if not alarms and trace.suspicion and whole_verdict(trace, labels) is not None:
            if expected := self.drafts.frozen_error(trace):
                alarms = self.confirmation.update(trace, wrong, *expected)
            if self.confirmation.number(scope):
                self.audits.prolong(scope)
        return alarms

    def _respond(self, scope: Scope, alarms: Sequence[Alarm | Notice], now: float = 0.0) -> None:
        """Only a hold needs the time."""
        for it in alarms:
            if isinstance(it, Alarm):
                self.holds.on_alarm(scope.agent, scope.model, it, now)
                if it.cause in _DRIFT:
                    self._start_again(scope, it.family)
            elif it.cause in SHIFTS:
                self.audits.warn(scope.agent, scope.model, it)
            else:
                self._alert(it.as_alert(scope.agent, scope.model))

    def _on_silence(self, key: str, now: float) -> None:
        for it in self.silence.update(agent := parts_of(key)[1]):
            if isinstance(it, Alarm):
                self.holds.on_alarm(agent, None, it, now)
            else:
                self._alert(it.as_alert(agent, None))

    def _start_again(self, scope: Scope, family: str | None) -> None:
        """After drift, what was learned describes something that is gone."""
        self.confirmation.close(scope)
        self.caps.start_again(scope.agent, family)
        self.drafts.start_again(scope.agent, scope.model, family)
        self._shifts.start_again(scope.agent, scope.model, family)
        for route in ROUTES:
            self.routes.start_again(scope.agent, scope.model, route, family)
        if family is None:
            self.audits.calm_down(scope.agent, scope.model)

    def _check(self, agent: str, family: str | None) -> None:
        if agent not in self.policy.agents:
            raise Refusal(f"agent {agent!r} is not in the policy{suggest(agent, self.policy.agents)}")
        if family not in (None, DEFAULT_FAMILY, *self.policy.families):
            hint = suggest(str(family), self.policy.families)
            raise Refusal(f"family {family!r} is not in the policy, where unlisted ones are 'default'{hint}")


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
