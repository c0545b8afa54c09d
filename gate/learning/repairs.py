"""The second look at a repair's result, and what a repair is expected to bring.

Counts give the chance that a result is right from the draft's probability and whether the answer changed.
A calibrator corrects that with the result's own signals. It also learns from reviews that were chosen after
a result: they are a biased sample of drafts, but a fair one given everything that the second look saw.
"""

from copy import deepcopy
from math import sqrt

from gate.learning.calibrator import Calibrator, Example
from gate.learning.features import (
    BASE,
    CONFIDENCE,
    UNSTATED,
    Encoder,
    Features,
    Prior,
    logit,
    sigmoid,
    split_odds,
)
from gate.learning.repair_rates import (
    CHANGED,
    SAME,
    SILENT,
    Counts,
    Rates,
    Results,
    kind_of,
    rates,
    transitions,
)
from gate.learning.trace import Prediction, RepairTrace, Scope, Trace
from gate.learning.verdicts import claim_labels, claim_weight
from gate.state import Kind, State, parts_of

ROUTES = ("retrieve", "verify")

_LEVEL = [f"\x1e{kind}" for kind in ("silent", "same", "changed")]
_SLOPE = [f"{name}\x1ebefore" for name in _LEVEL]
_CONFIDENCE_IF_CHANGED = f"{CONFIDENCE}\x1echanged"
_TYPICAL_LOGIT = (
    1.5  # centres the draft's log-odds and the worker's, so that their slopes leave the level alone
)
_RARE = 0.01
_SMALL_SD = 0.1
_MOST_CACHED = 4_096
_MOST_INHERITED = 50.0  # labels
_NO_COUNTS, _NO_RESULTS = Counts(), Results()


_COUNTS = Kind("learn.repairs", Counts, by_model=True)
_RESULTS = Kind("learn.results", Results, by_model=True)


class Repairs:
    def __init__(self, state: State, encoder: Encoder) -> None:
        self._state = state
        self._encoder = encoder
        self._priors = {
            **{name: it._replace(mean=it.mean / 2, sd=it.sd * 0.6) for name, it in encoder.priors.items()},
            **dict.fromkeys(_LEVEL, Prior(0.0, 0.4, 0.3)),
            **dict.fromkeys(_SLOPE, Prior(0.0, 0.25, 0.15)),
            CONFIDENCE: Prior(0.4, 0.4, 0.2, rising=True),
            _CONFIDENCE_IF_CHANGED: Prior(0.0, 0.3, 0.15),
        }
        self._calibrator = Calibrator(state, self._priors)
        self._rates: dict[tuple[Scope, str], Rates] = {}
        self._overall: dict[tuple[Scope, str], tuple[float, float]] = {}

    def predict(
        self, scope: Scope, route: str, before: float, changed: bool | None, signals: dict[str, float]
    ) -> Prediction:
        kind = kind_of(changed)
        p = self.rates(scope, route).given(before, kind)[1]
        if not _says_something(kind, signals):
            return Prediction(p, 1 / sqrt(1 + p * (1 - p) * self.counts(scope, route).labels), signals)
        posterior = self._calibrator.posterior(_owner(scope, route), scope.family)
        z, variance = posterior.predict(self._features(before, kind, signals), self._priors)
        return Prediction(sigmoid(logit(p) + z), sqrt(variance), signals)

    def after_no(self, scope: Scope, route: str, before: float) -> Prediction:
        """A checker's no counts as a change that mends nothing: it tells as much as such changes have."""
        if_wrong, if_right = self.rates(scope, route).changes
        p = before * if_right / (before * if_right + (1 - before) * if_wrong)
        return Prediction(min(p, before), 1 / sqrt(1 + p * (1 - p) * self.counts(scope, route).labels), {})

    def outlook(self, scope: Scope, route: str, p: float) -> list[tuple[float, float]]:
        """Each way in which a repair can come back: its chance, and the probability after it."""
        rates, results = self.rates(scope, route), self.results(scope, route)
        failure, silence = results.failure, results.silence
        weight = self._calibrator.posterior(_owner(scope, route), scope.family).weight
        # Rare branches are left out, as each costs the controller time and a line in the receipt.
        failure = failure if failure > _RARE else 0.0
        silence = 0.0 if silence < _RARE else 1.0 if silence > 1 - _RARE else silence
        branches = [(failure, p)] if failure else []
        centred = _centred(p)
        for kind, share in ((SILENT, silence), (SAME, 1 - silence), (CHANGED, 1 - silence)):
            if not share:
                continue
            chance, after = rates.given(p, kind)
            chance *= share * (1 - failure)
            mean, sd = results.shift(kind)
            if kind == SILENT and not (mean or sd):
                branches.append((chance, after))
                continue
            z = logit(after) + mean + weight(_LEVEL[kind], self._priors)
            z += weight(_SLOPE[kind], self._priors) * centred
            if sd < _SMALL_SD:
                branches.append((chance, sigmoid(z)))
            else:
                branches += ((chance / 2, sigmoid(z - sd)), (chance / 2, sigmoid(z + sd)))
        return branches

    def fix_and_spoil(self, scope: Scope, route: str) -> tuple[float, float]:
        if (found := self._overall.get((scope, route))) is None:
            rates, silence = self.rates(scope, route), self.results(scope, route).silence
            found = self._overall[scope, route] = (
                rates.overall(False, silence),
                1 - rates.overall(True, silence),
            )
        return found

    def saw_result(self, scope: Scope, route: str, repair: RepairTrace | None) -> None:
        """`repair` is None where the request failed or expired."""
        key = _RESULTS.key(*_owner(scope, route), scope.family)
        results = self._state.get(key, Results) or Results()
        results.add_request(failed=repair is None)
        if repair is not None and repair.after:
            claim = min(repair.after, key=repair.before.__getitem__)
            kind, signals = kind_of(repair.changed[claim]), repair.after[claim].signals
            shift = 0.0
            if _says_something(kind, signals):
                posterior = self._calibrator.posterior(_owner(scope, route), scope.family)
                own = self._own_features(kind, signals)
                shift = sum(x * posterior.weight(name, self._priors) for name, x in own.items())
            results.add_result(kind, shift)
        self._state.put(key, results)
        self._overall.pop((scope, route), None)

    def learn_result(self, trace: Trace, right: bool, earlier: bool | None) -> bool:
        repair, scope = trace.repairs[-1], trace.scope
        examples = [] if repair.verdict is False else self._examples(scope, repair, right)
        if examples:
            taught = [] if earlier is None else self._examples(scope, repair, earlier)
            self._calibrator.learn(_owner(scope, repair.route), scope.family, examples, taught)
        return bool(examples)

    def count(self, trace: Trace, before: bool, after: bool, sign: int = 1, is_new: bool = True) -> None:
        """A sign of -1 takes a case back."""
        kinds = [whole_kind(repair) for repair in trace.repairs]
        for repair, kind, steps in zip(trace.repairs, kinds, transitions(kinds, before, after), strict=True):
            owner = _owner(trace.scope, repair.route)
            for key in (_COUNTS.key(*owner), _COUNTS.key(*owner, trace.scope.family)):
                counts = self._state.get(key, Counts) or Counts()
                counts = Counts(counts.labels, counts.cells[:])  # a frozen copy may share the old one
                if is_new:
                    counts.age()
                for start, end, weight in steps:
                    counts.add(start, kind, end, sign * weight)
                self._state.put(key, counts)
        self.drop_caches()

    def inherit(self, agent: str, source: str, heir: str) -> None:
        for route in ROUTES:
            self._calibrator.inherit((agent, source, route), (agent, heir, route))
        for key in self._state.keys(_COUNTS, agent, source):
            cells = (self._state.get(key, Counts) or _NO_COUNTS).cells
            kept = _MOST_INHERITED / max(sum(cells), _MOST_INHERITED)
            counts = Counts(0, [kept * it for it in cells])
            self._state.put(_COUNTS.key(agent, heir, *parts_of(key)[3:]), counts)
        for key in self._state.keys(_RESULTS, agent, source):
            results = deepcopy(self._state.get(key, Results) or _NO_RESULTS)
            self._state.put(_RESULTS.key(agent, heir, *parts_of(key)[3:]), results)
        self.drop_caches()

    def forget(self, agent: str, model: str, route: str, family: str | None) -> None:
        owner = (agent, model, route)
        self._calibrator.forget(owner, family)
        for kind in (_COUNTS, _RESULTS):
            whole = [kind.key(*owner), *self._state.keys(kind, *owner)] if family is None else []
            for key in whole or [kind.key(*owner, family or "")]:
                self._state.delete(key)
        self.drop_caches()

    def drop_caches(self) -> None:
        self._rates.clear()
        self._overall.clear()

    def counts(self, scope: Scope, route: str) -> Counts:
        return _COUNTS.get(self._state, scope.agent, scope.model, route, scope.family) or _NO_COUNTS

    def results(self, scope: Scope, route: str) -> Results:
        key = _RESULTS.key(scope.agent, scope.model, route, scope.family)
        return self._state.get(key, Results) or _NO_RESULTS

    def rates(self, scope: Scope, route: str) -> Rates:
        if (found := self._rates.get((scope, route))) is None:
            if len(self._rates) >= _MOST_CACHED:
                self.drop_caches()
            shared = _COUNTS.get(self._state, scope.agent, scope.model, route) or _NO_COUNTS
            found = self._rates[scope, route] = rates(self.counts(scope, route), shared)
        return found

    def _examples(self, scope: Scope, repair: RepairTrace, right: bool) -> list[Example]:
        rates, examples = self.rates(scope, repair.route), []
        weight = claim_weight(len(repair.after))
        for claim, label in claim_labels(repair.after, right, {}).items():
            before, kind, signals = (
                repair.before[claim],
                kind_of(repair.changed[claim]),
                repair.after[claim].signals,
            )
            if _says_something(kind, signals):
                offset = logit(rates.given(before, kind)[1])
                examples.append(Example(self._features(before, kind, signals), label, weight, offset))
            elif label is None:  # it teaches nothing, but takes its share of the blame
                examples.append(Example({}, label, weight, logit(repair.after[claim].p)))
        return examples if any(example.features for example in examples) else []

    def _features(self, before: float, kind: int, signals: dict[str, float]) -> Features:
        return {_LEVEL[kind]: 1.0, _SLOPE[kind]: _centred(before), **self._own_features(kind, signals)}

    def _own_features(self, kind: int, signals: dict[str, float]) -> Features:
        features = self._encoder.encode(signals)
        del features[BASE]
        if features.pop(UNSTATED, None) is None:
            features[CONFIDENCE] -= _TYPICAL_LOGIT
            if kind == CHANGED:
                features[_CONFIDENCE_IF_CHANGED] = features[CONFIDENCE]
        return features


def whole_kind(repair: RepairTrace) -> int:
    changes = repair.changed.values()
    return CHANGED if True in changes else SAME if False in changes else SILENT


def _says_something(kind: int, signals: dict[str, float]) -> bool:
    """A bare "done" leaves the draft's own signals, which the first look has already counted."""
    return kind != SILENT or CONFIDENCE in signals


def _centred(p: float) -> float:
    return split_odds(p)[0] - _TYPICAL_LOGIT


def _owner(scope: Scope, route: str) -> tuple[str, ...]:
    return scope.agent, scope.model, route
