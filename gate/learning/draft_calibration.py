"""Predicts whether a draft's claims are right, and bets on whether such predictions still hold."""

from collections.abc import Mapping
from math import log, log1p, pi, prod, sqrt
from statistics import fmean

import msgspec

from gate.learning.alarms import Alarm, Notice
from gate.learning.audits import SHIFTS
from gate.learning.calibrator import UNTAUGHT, Calibrator, Example, Posterior
from gate.learning.detectors.drift import DriftDetector
from gate.learning.features import CONFIDENCE, Encoder, Features, logit, readable, sigmoid
from gate.learning.shiryaev_roberts import DRAFT_STAKES
from gate.learning.trace import WITHIN, Labels, Prediction, Scope, Trace
from gate.learning.verdicts import Labelling, Trial, claim_labels, claim_weight, mean_factors, whole_verdict
from gate.policy.model import Policy
from gate.state import Kind, State, parts_of

_FIRST_SNAPSHOT, _LAST_SNAPSHOT = 25, 3_200
_PROBATION = 200  # labels, over which a tool's odds may rise no faster than their count
_ACTIONS = "actions"
_RETURN, _OWN_RETURN = log(20_000), log(20)
_SETTLED_SNAPSHOT, _YOUNG_SNAPSHOT = 100, 400


class _Epochs(msgspec.Struct, array_like=True):
    current: int = 0
    model_began: int = 0
    family_began: dict[str, int] = {}


class _Baseline(msgspec.Struct, array_like=True):
    epoch: int
    outcomes: int = 0
    error: float = 0.5
    next_snapshot: int = _FIRST_SNAPSHOT
    labelling: Labelling = msgspec.field(default_factory=Labelling)
    inherited: int = 0
    """The labels that the model's predecessor had."""

    @property
    def experience(self) -> int:
        return self.outcomes + self.inherited


class _Snapshot(msgspec.Struct, array_like=True):
    """A calibrator that keeps adapting would hide drift. This copy does not adapt."""

    epoch: int
    posterior: Posterior
    units: list[str]
    error: float
    usual_claims: float = 1.0
    outcomes: int = _FIRST_SNAPSHOT


class _Rollback(msgspec.Struct, array_like=True):
    """The last good calibration before a withdrawal, in case the change is rolled back."""

    snapshot: _Snapshot
    lead: float = 0.0
    """Its log-likelihood over the live one's, since that was last ahead."""


class _RollbackLead(msgspec.Struct, array_like=True):
    lead: float = 0.0


_ROLLBACK_LEAD = Kind("learn.rivals", _RollbackLead, by_model=True)
_ROLLBACK = Kind("learn.rival", _Rollback, by_model=True)
_EPOCHS = Kind("learn.epochs", _Epochs, by_model=True)
_BASELINE = Kind("learn.baseline", _Baseline, by_model=True)
_SNAPSHOT = Kind("learn.snapshot", _Snapshot, by_model=True)


class DraftCalibration:
    def __init__(self, state: State, policy: Policy, encoder: Encoder, threshold: float) -> None:
        self._state, self._policy, self._encoder = state, policy, encoder
        self._drift = DriftDetector(state, threshold, DRAFT_STAKES)
        self._of_texts = Calibrator(state, encoder.priors)
        # What a signal says differs more from tool to tool than from family to family.
        priors = {
            name: it._replace(sd=0.4, family_sd=0.35) if it.unit else it
            for name, it in encoder.priors.items()
        }
        self._of_actions = Calibrator(state, priors)

    def predict(self, scope: Scope, action: str | None, claims: list[dict[str, float]]) -> list[Prediction]:
        posterior, epoch = self._posterior(scope, action), self._epochs(scope).current
        is_on_probation = (
            action is not None and (labels := self._baseline(scope, action).experience) < _PROBATION
        )
        looks = []
        for signals in claims:
            features = self._encoder.encode(signals, action is not None)
            p, sd = self._predict(posterior, features, action)
            if is_on_probation:  # the weights that tools share may have been earned by others
                untaught = p if posterior is UNTAUGHT else self._predict(UNTAUGHT, features, action)[0]
                p = min(p, sigmoid(logit(untaught) + log1p(labels)))
            looks.append(Prediction(p, sd, signals, epoch))
        return looks

    def inherit(self, agent: str, source: str, heir: str) -> None:
        """Snapshots and evidence of drift are not passed on: they are about the predecessor's promises."""
        self._of_texts.inherit((agent, source, "draft"), (agent, heir, "draft"))
        for level in self._policy.consequences:
            self._of_actions.inherit((agent, source, _ACTIONS, level), (agent, heir, _ACTIONS, level))
        for key in self._state.keys(_BASELINE, agent, source):
            family, _, action = (cell := parts_of(key)[-1]).partition(WITHIN)
            old = self._baseline(Scope(agent, source, family), action or None)
            labelling = msgspec.structs.replace(old.labelling)
            self._state.put(
                _BASELINE.key(agent, heir, cell), _Baseline(0, labelling=labelling, inherited=old.experience)
            )

    def is_current(self, trace: Trace) -> bool:
        return next(iter(trace.draft.values())).epoch >= self._began(trace.scope)

    def learn(self, trace: Trace, labels: Labels, previous: Labels | None) -> bool:
        examples = self._examples(trace, labels)
        earlier = self._examples(trace, previous) if previous else []
        if not examples or examples == earlier:
            return False
        calibrator, pool = self._pool(trace.scope, trace.action)
        calibrator.learn(pool, _cell(trace.scope, trace.action).family, examples, earlier)
        return True

    def learn_from_judge(self, trace: Trace, reading: tuple[float, float]) -> None:
        calibrator, pool = self._pool(trace.scope, trace.action)
        examples = self._examples(trace, Labels(True, None, {}))
        calibrator.learn(pool, _cell(trace.scope, trace.action).family, examples, reading=reading)

    def renew_young_snapshots(self, agent: str, model: str) -> None:
        """At a judge's alarm. Few labels can have come since the change, and a young snapshot lacks many."""
        for key in self._state.keys(_SNAPSHOT, agent, model):
            family, _, action = parts_of(key)[-1].partition(WITHIN)
            scope = Scope(agent, model, family)
            old, baseline = self._snapshot(scope, action or None), self._baseline(scope, action or None)
            if (
                old
                and old.outcomes < _YOUNG_SNAPSHOT
                and not self._drift.is_suspicious(_owner(scope), family)
            ):
                self._take_snapshot(scope, action or None, baseline)

    def _take_snapshot(self, scope: Scope, action: str | None, baseline: _Baseline) -> None:
        posterior, usual_claims = self._posterior(scope, action), baseline.labelling.usual_claims
        units = [self._encoder.priors[name].unit for name in posterior.index]
        snapshot = _Snapshot(
            baseline.epoch, posterior, units, baseline.error, usual_claims, baseline.outcomes
        )
        self._state.put(_cell(scope, action).key(_SNAPSHOT), snapshot)

    def frozen_error(self, trace: Trace) -> tuple[float, int] | None:
        """The draft's chance of being wrong by the snapshot, and the model's labels behind such snapshots."""
        if (snapshot := self._snapshot(trace.scope, trace.action)) is None:
            return None
        cells = self._state.keys(_SNAPSHOT, trace.scope.agent, trace.scope.model)
        known = [it.outcomes for key in cells if (it := self._state.get(key, _Snapshot))]
        return 1 - self._chance(snapshot.posterior, trace), sum(known)

    def try_rollback(self, trace: Trace, wrong: bool) -> list[Notice]:
        """Brings the calibration from before a withdrawal back where outcomes favour it."""
        scope, cell = trace.scope, _cell(trace.scope, trace.action)
        if (rollback := self._rollback(cell)) is None:
            return []
        posteriors = rollback.snapshot.posterior, self._posterior(scope, trace.action)
        then, live = (max(abs(wrong - self._chance(it, trace)), 1e-6) for it in posteriors)
        whole = _ROLLBACK_LEAD.get(self._state, scope.agent, scope.model) or _RollbackLead()
        rollback.lead, whole.lead = (max(0.0, it.lead + log(then / live)) for it in (rollback, whole))
        self._state.put(cell.key(_ROLLBACK), rollback)
        due = [cell] if rollback.lead >= _RETURN else []
        if whole.lead >= _RETURN:  # a rollback is of the whole model, so its families' evidence adds up
            keys = self._state.keys(_ROLLBACK, scope.agent, scope.model)
            due = [Scope(*parts_of(key)[1:]) for key in keys]
            whole.lead = _RETURN - _OWN_RETURN  # so the families that lack evidence yet follow soon
        self._state.put(_ROLLBACK_LEAD.key(scope.agent, scope.model), whole)
        restored = ", ".join(it.family.replace(WITHIN, ": ") for it in due if self._roll_back(it))
        return [Notice("calibration_restored", None, {"families": restored[:1_000]})] if restored else []

    def _rollback(self, cell: Scope) -> _Rollback | None:
        if (rollback := self._state.get(cell.key(_ROLLBACK), _Rollback)) is None:
            return None
        if self._of_texts.knows_only_declared(
            list(rollback.snapshot.posterior.index), rollback.snapshot.units
        ):
            return rollback
        self._state.delete(cell.key(_ROLLBACK))
        return None

    def _roll_back(self, cell: Scope) -> bool:
        if (rollback := self._rollback(cell)) is None or rollback.lead < _OWN_RETURN:
            return False
        old, (family, _, action) = rollback.snapshot, cell.family.partition(WITHIN)
        scope = Scope(cell.agent, cell.model, family)
        calibrator, pool = self._pool(scope, action or None)
        calibrator.restore(pool, cell.family, old.posterior)
        baseline = self._baseline(scope, action or None)
        baseline.outcomes, baseline.error, baseline.next_snapshot = old.outcomes, old.error, 2 * old.outcomes
        self._state.put(cell.key(_BASELINE), baseline)
        self._state.put(cell.key(_SNAPSHOT), msgspec.structs.replace(old, epoch=baseline.epoch))
        self._state.delete(cell.key(_ROLLBACK))
        return True

    def _chance(self, posterior: Posterior, trace: Trace) -> float:
        looks = (self._encoder.encode(it.signals, trace.action is not None) for it in trace.draft.values())
        priors = self._pool(trace.scope, trace.action)[0].priors
        return prod(sigmoid(posterior.predict(it, priors)[0]) for it in looks)

    def present_errors(self, trace: Trace) -> dict[str, float]:
        """Each claim's log-odds of an error by the labels so far, averaged over what they leave open."""
        looks = self._predict_again(self._posterior(trace.scope, trace.action), trace)
        return {claim: -logit(it.p) / sqrt(1 + pi * it.sd**2 / 8) for claim, it in looks.items()}

    def trials(
        self, trace: Trace, labels: Labels, wrong: bool, present: Mapping[str, float]
    ) -> tuple[list[Trial], list[Trial]]:
        """The label against the prediction that was made, and against the snapshot's."""
        baseline, snapshot = (
            self._baseline(trace.scope, trace.action),
            self._snapshot(trace.scope, trace.action),
        )
        if trace.warning in SHIFTS and snapshot and snapshot.outcomes >= _SETTLED_SNAPSHOT:
            present = {}  # a warning without labels is so rare that a gap is a change, and not bad luck
        labelling, error = (
            baseline.labelling,
            baseline.error if baseline.outcomes >= _FIRST_SNAPSHOT else None,
        )
        live = labelling.trials(trace.draft, labels, wrong, labelling.usual_claims, error, present)
        if snapshot is None:
            return live, live
        looks = self._predict_again(snapshot.posterior, trace)
        return live, labelling.trials(looks, labels, wrong, snapshot.usual_claims, snapshot.error, present)

    def update(self, trace: Trace, live: list[Trial], frozen: list[Trial]) -> list[Alarm]:
        """One bet per proposal, as its claims are not independent."""
        scope, factors = trace.scope, mean_factors(live) + mean_factors(frozen)
        observed, predicted = fmean(it.wrong for it in live), fmean(it.error for it in live)
        return self._drift.update(_owner(scope), scope.family, factors, observed, predicted, trace.audited)

    def count(self, trace: Trace, labels: Labels, wrong: bool, *, is_under_warning: bool) -> None:
        """Keeps the family's base rate, and takes its snapshots as its outcomes double."""
        scope, baseline = trace.scope, self._baseline(trace.scope, trace.action)
        cell = _cell(scope, trace.action)
        baseline.labelling.add(len(trace.draft), labels, wrong)
        baseline.outcomes += 1
        baseline.error += (wrong - baseline.error) / min(baseline.outcomes + 1, _LAST_SNAPSHOT)
        is_due = not is_under_warning and baseline.next_snapshot <= min(baseline.outcomes, _LAST_SNAPSHOT)
        is_missing = baseline.outcomes >= _FIRST_SNAPSHOT and self._snapshot(scope, trace.action) is None
        # A snapshot taken under a warning, or while evidence builds up, would take the change for normal.
        if is_missing or (is_due and not self._drift.is_suspicious(_owner(scope), scope.family)):
            self._take_snapshot(scope, trace.action, baseline)
            while baseline.next_snapshot <= baseline.outcomes:
                baseline.next_snapshot *= 2
        self._state.put(cell.key(_BASELINE), baseline)

    def start_again(self, agent: str, model: str, family: str | None) -> None:
        """A new epoch for the model, or for one family: what was learned describes something that is gone."""
        epochs = self._epochs(scope := Scope(agent, model, family or ""))
        for key in self._state.keys(_SNAPSHOT, scope.agent, scope.model):
            cell, snapshot = Scope(*parts_of(key)[1:]), self._state.get(key, _Snapshot)
            if snapshot and family in (None, cell.family.partition(WITHIN)[0]) and not self._rollback(cell):
                self._state.put(cell.key(_ROLLBACK), _Rollback(snapshot))
        epochs.current += 1
        if family is None:
            epochs.model_began, epochs.family_began = epochs.current, {}
        else:
            epochs.family_began[family] = epochs.current
        self._state.put(_EPOCHS.key(scope.agent, scope.model), epochs)
        self._of_texts.forget(_owner(scope), family)
        for pool in self._action_pools(scope):
            cells = [it for it in self._of_actions.families(pool) if it.startswith(scope.family + WITHIN)]
            for name in [*cells] if family else [None]:
                self._of_actions.forget(pool, name)
        self._drift.reset(_owner(scope), family)

    def greatest_evidence(self, scope: Scope) -> float:
        return self._drift.greatest_evidence(_owner(scope), scope.family)

    def evidence(self, agent: str, model: str, family: str | None = None) -> float:
        return self._drift.evidence((agent, model, "draft"), family)

    def weights(self, scope: Scope) -> dict[str, float]:
        posterior = self._posterior(scope, None)
        return {readable(name): posterior.mean[i] for name, i in posterior.index.items()}

    def actions(self, scope: Scope) -> dict[str, int]:
        """The labels of each that has any."""
        start = scope.family + WITHIN
        cells = (it for pool in self._action_pools(scope) for it in self._of_actions.families(pool))
        names = [it.removeprefix(start) for it in cells if it.startswith(start)]
        return {name: self._baseline(scope, name).outcomes for name in names}

    def _pool(self, scope: Scope, action: str | None) -> tuple[Calibrator, tuple[str, ...]]:
        """Actions share weights only with others of their level, so right reads say nothing of writes."""
        if action is None:
            return self._of_texts, _owner(scope)
        rule = self._policy.actions.get(action)
        level = (rule and rule.consequence) or self._policy.highest_level
        return self._of_actions, (scope.agent, scope.model, _ACTIONS, level)

    def _action_pools(self, scope: Scope) -> list[tuple[str, ...]]:
        return [(scope.agent, scope.model, _ACTIONS, level) for level in self._policy.consequences]

    def _posterior(self, scope: Scope, action: str | None) -> Posterior:
        calibrator, pool = self._pool(scope, action)
        return calibrator.posterior(pool, _cell(scope, action).family)

    def _predict_again(self, posterior: Posterior, trace: Trace) -> dict[str, Prediction]:
        looks = {}
        for claim, it in trace.draft.items():
            features = self._encoder.encode(it.signals, trace.action is not None)
            looks[claim] = Prediction(*self._predict(posterior, features, trace.action), it.signals)
        return looks

    def _predict(self, posterior: Posterior, features: Features, action: str | None) -> tuple[float, float]:
        z, variance = posterior.predict(
            features, (self._of_texts if action is None else self._of_actions).priors
        )
        sd = sqrt(variance)
        if CONFIDENCE not in features and z > 0:
            z = max(0.0, z - sd)  # saying nothing earns only the trust that labels have proved
        return sigmoid(z), sd

    def _examples(self, trace: Trace, labels: Labels) -> list[Example]:
        judged = claim_labels(trace.draft, whole_verdict(trace, labels), labels.claims)
        return [
            Example(
                self._encoder.encode(trace.draft[claim].signals, trace.action is not None),
                right,
                claim_weight(len(trace.draft)),
            )
            for claim, right in judged.items()
        ]

    def _epochs(self, scope: Scope) -> _Epochs:
        return _EPOCHS.get(self._state, scope.agent, scope.model) or _Epochs()

    def _began(self, scope: Scope) -> int:
        epochs = self._epochs(scope)
        return epochs.family_began.get(scope.family, epochs.model_began)

    def _baseline(self, scope: Scope, action: str | None) -> _Baseline:
        baseline, began = self._state.get(_cell(scope, action).key(_BASELINE), _Baseline), self._began(scope)
        return baseline if baseline and baseline.epoch == began else _Baseline(began)

    def _snapshot(self, scope: Scope, action: str | None) -> _Snapshot | None:
        snapshot = self._state.get(_cell(scope, action).key(_SNAPSHOT), _Snapshot)
        if snapshot is None or snapshot.epoch != self._began(scope):
            return None
        is_usable = self._of_texts.knows_only_declared(list(snapshot.posterior.index), snapshot.units)
        return snapshot if is_usable else None


def _owner(scope: Scope) -> tuple[str, ...]:
    return scope.agent, scope.model, "draft"


def _cell(scope: Scope, action: str | None) -> Scope:
    """What has weights, a base rate and a snapshot of its own: a family's texts, or one of its actions."""
    return scope if action is None else Scope(scope.agent, scope.model, scope.family + WITHIN + action)
