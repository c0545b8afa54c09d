"""Online Bayesian logistic regression, with each family shrunk towards the model's other families.

A family keeps the Gaussian likelihood of its labels (a precision L and a shift h), and the pool keeps the sum
of what its families say about the shared weights. So a label costs the same however many families there are,
and the matrices have rows only for features that labelled claims have really had.
"""

from collections.abc import Mapping, Sequence
from math import pi, prod, sqrt
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gate.learning.features import Features, Prior, sigmoid
from gate.state import Kind, State

Matrix = NDArray[np.float64]

KEPT_PER_CASE = 1 - 1 / 2_000
_MOST_FEATURES = 96
_MOST_CACHED = 4_096
_VERSION_VARIANCE = 1 / 8  # how much two versions of a model differ, as a share of how much families do


class Example(NamedTuple):
    features: Features
    right: bool | None
    """None for each of a case's examples of which at least one was wrong."""
    weight: float = 1.0
    offset: float = 0.0
    """Log-odds that are known apart from the features."""


class Posterior(msgspec.Struct, array_like=True):
    index: dict[str, int]
    mean: list[float]
    covariance: list[list[float]]

    def predict(self, features: Features, priors: Mapping[str, Prior]) -> tuple[float, float]:
        """The log-odds of being right, and their variance."""
        z = variance = 0.0
        index, mean, covariance = self.index, self.mean, self.covariance
        earlier: list[tuple[int, float]] = []
        for name, x in features.items():
            i = index.get(name)
            if i is None:
                prior = priors[name]
                z += prior.mean * x
                variance += (prior.sd**2 + prior.family_sd**2) * x * x
                continue
            z += mean[i] * x
            row = covariance[i]
            cross = 0.0
            for j, other in earlier:
                cross += row[j] * other
            variance += x * (2 * cross + row[i] * x)
            earlier.append((i, x))
        return z, max(variance, 0.0)

    def weight(self, name: str, priors: Mapping[str, Prior]) -> float:
        i = self.index.get(name)
        return priors[name].mean if i is None else self.mean[i]


class _Pool(msgspec.Struct, array_like=True):
    """Matrices are little-endian doubles, n by n + 1: the shift, then the precision."""

    version: int = 0
    features: list[str] = []
    units: list[str] = []
    families: list[str] = []
    messages: bytes = b""


class _Family(msgspec.Struct, array_like=True):
    likelihood: bytes = b""
    message: bytes = b""


_POOL = Kind("learn.pool", _Pool, by_model=True)
_FAMILY = Kind("learn.family", _Family, by_model=True)


class _Layout(NamedTuple):
    """The priors of one list of features, as matrices."""

    places: dict[str, int]
    rising: list[int]
    identity: Matrix
    shared_prior: Matrix
    family_covariance: Matrix


UNTAUGHT = Posterior({}, [], [])


class Calibrator:
    """All the calibrators of one kind. `owner` names one of them, such as (agent, model, "draft")."""

    def __init__(self, state: State, priors: Mapping[str, Prior]) -> None:
        self._state = state
        self.priors = priors
        self._cache: dict[tuple[str, str], tuple[_Pool, int, Posterior]] = {}
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def posterior(self, owner: tuple[str, ...], family: str) -> Posterior:
        key = _POOL.key(*owner)
        pool = self._state.get(key, _Pool)
        if pool is None:
            return UNTAUGHT
        cached = self._cache.get((key, family))
        if cached is not None and cached[0] is pool and cached[1] == pool.version:
            return cached[2]
        if len(self._cache) >= _MOST_CACHED:
            self._cache.clear()
        posterior = self._solve(*self._as_declared(owner, pool, family))
        self._cache[key, family] = pool, pool.version, posterior
        return posterior

    def families(self, owner: tuple[str, ...]) -> list[str]:
        pool = _POOL.get(self._state, *owner)
        return list(pool.families) if pool else []

    def knows_only_declared(self, features: Sequence[str], units: Sequence[str]) -> bool:
        return all(self._is_declared(name, unit) for name, unit in zip(features, units, strict=True))

    def learn(
        self,
        owner: tuple[str, ...],
        family: str,
        examples: Sequence[Example],
        earlier: Sequence[Example] = (),
        reading: tuple[float, float] | None = None,
    ) -> None:
        """Add one case. With `earlier`, what the same case taught before, change only its labels.

        A `reading` stands in for the labels: the chances of a judge's verdict if all are right, and if not.
        """
        posterior = self.posterior(owner, family)
        pool = self._tidy_pool(owner)
        for example in (*examples, *earlier):
            for name in example.features:
                if name not in pool.features and len(pool.features) < _MOST_FEATURES:
                    pool.features.append(name)
                    pool.units.append(self.priors[name].unit)
        entry = self._family(owner, family)
        likelihood = _unpack(entry.likelihood, len(pool.features))
        if earlier:
            likelihood[:, 0] += self._evidence(posterior, pool, examples, is_correction=True)[:, 0]
            likelihood[:, 0] -= self._evidence(posterior, pool, earlier, is_correction=True)[:, 0]
        else:
            kept = 1.0 if reading else KEPT_PER_CASE
            likelihood = kept * likelihood + self._evidence(posterior, pool, examples, reading=reading)
        self._replace(owner, pool, family, likelihood)

    def restore(self, owner: tuple[str, ...], family: str, posterior: Posterior) -> None:
        """Put an earlier calibration in place of the family's labels."""
        pool = self._tidy_pool(owner)
        for name in posterior.index:
            if name not in pool.features and len(pool.features) < _MOST_FEATURES:
                pool.features.append(name)
                pool.units.append(self.priors[name].unit)
        names = [name for name in posterior.index if name in pool.features]
        old, new = [posterior.index[it] for it in names], [pool.features.index(it) for it in names]
        precision = np.linalg.inv(np.array(posterior.covariance)[np.ix_(old, old)])
        shift = precision @ np.array(posterior.mean)[old]
        likelihood = _unpack(b"", len(pool.features))
        likelihood[np.ix_(new, [0, *(it + 1 for it in new)])] = np.column_stack([shift, precision])
        self._replace(owner, pool, family, likelihood)

    def inherit(self, source: tuple[str, ...], heir: tuple[str, ...]) -> None:
        """The heir starts with the same weights, and is less sure of them however many labels they had."""
        if not (families := self.families(source)):
            return
        old = self._tidy_pool(source)
        pool, layout = _Pool(0, old.features[:], old.units[:]), self._layout(old.features)
        for family in families:
            likelihood = _unpack(self._family(source, family).likelihood, len(old.features))
            precision = likelihood[:, 1:]
            spread = layout.identity + _VERSION_VARIANCE * precision @ layout.family_covariance
            kept = np.linalg.solve(spread, precision)
            # The likelihood keeps its slope at the old mean, which therefore stays the mean.
            shift = likelihood[:, 0] - (precision - kept) @ np.array(self.posterior(source, family).mean)
            self._replace(heir, pool, family, np.column_stack([shift, kept]))

    def forget(self, owner: tuple[str, ...], family: str | None = None) -> None:
        pool = _POOL.get(self._state, *owner)
        if pool is None:
            return
        if family is None:
            for name in pool.families:
                self._state.delete(_FAMILY.key(*owner, name))
            self._state.delete(_POOL.key(*owner))
        elif family in pool.families:
            pool = self._tidy_pool(owner)
            self._replace(owner, pool, family, _unpack(b"", len(pool.features)))

    def _evidence(
        self,
        posterior: Posterior,
        pool: _Pool,
        examples: Sequence[Example],
        is_correction: bool = False,
        reading: tuple[float, float] | None = None,
    ) -> Matrix:
        """Assumed-density filtering. A Newton step would overshoot while the weights are still vague."""
        predictions = []
        for example in examples:
            z, variance = posterior.predict(example.features, self.priors)
            damping = 1 / sqrt(1 + pi * variance / 8)
            predictions.append((z, variance, damping, sigmoid(damping * (z + example.offset))))
        cases = list(zip(examples, predictions, strict=True))
        blame, information = _blame([p for example, (*_, p) in cases if example.right is None])
        rows, sites = [], []
        for (features, right, weight, _), (z, variance, damping, p) in cases:
            surprise, curvature = bool(right) - p, damping**2 * p * (1 - p)
            if reading:
                whole = prod(it[-1] for it in predictions)
                chance = reading[0] * whole + reading[1] * (1 - whole)
                slope = (reading[0] - reading[1]) * whole * (1 - p)
                surprise, curvature = slope / chance, (damping * slope) ** 2 / (chance * (1 - chance))
            elif right is None:
                surprise, curvature = (1 - p) * (1 - blame), curvature * information
            scale = weight / (1 - curvature * variance)
            shift = damping * surprise + (0.0 if is_correction else curvature * z)
            row = [features.get(name, 0.0) for name in pool.features]
            rows.append(row)
            sites.append([scale * shift, *(scale * curvature * x for x in row)])
        evidence: Matrix = np.array(rows).T @ np.array(sites)
        return evidence

    def _replace(self, owner: tuple[str, ...], pool: _Pool, family: str, likelihood: Matrix) -> None:
        size = len(pool.features)
        message = self._message(pool.features, likelihood)
        others = _unpack(pool.messages, size) - _unpack(self._family(owner, family).message, size)
        pool.messages = _pack(others + message)
        pool.version += 1
        if family not in pool.families:
            pool.families.append(family)
        self._state.put(_POOL.key(*owner), pool)
        self._state.put(_FAMILY.key(*owner, family), _Family(_pack(likelihood), _pack(message)))

    def _message(self, features: list[str], likelihood: Matrix) -> Matrix:
        """What a family's labels say about the shared weights."""
        layout = self._layout(features)
        spread = layout.identity + likelihood[:, 1:] @ layout.family_covariance
        return np.asarray(np.linalg.solve(spread, likelihood), np.float64)

    def _layout(self, features: list[str]) -> _Layout:
        names = tuple(features)
        if names not in self._layouts:
            if len(self._layouts) >= _MOST_CACHED:
                self._layouts.clear()
            priors = [self.priors[name] for name in names]
            mean, sd, family_sd = np.array([prior[:3] for prior in priors]).T
            self._layouts[names] = _Layout(
                places={name: i for i, name in enumerate(names)},
                rising=[i for i, prior in enumerate(priors) if prior.rising],
                identity=np.eye(len(names)),
                shared_prior=np.column_stack([mean / sd**2, np.diag(sd**-2)]),
                family_covariance=np.diag(family_sd**2),
            )
        return self._layouts[names]

    def _solve(self, features: list[str], likelihood: Matrix, others: Matrix) -> Posterior:
        """The other families give this one its prior, and its own labels update that."""
        layout = self._layout(features)
        shared = layout.shared_prior + others
        shared_covariance = np.linalg.inv(shared[:, 1:])
        prior_covariance = shared_covariance + layout.family_covariance
        pull = prior_covariance @ likelihood
        gain = np.linalg.inv(layout.identity + pull[:, 1:])
        mean, covariance = gain @ (shared_covariance @ shared[:, 0] + pull[:, 0]), gain @ prior_covariance
        pinned: list[int] = []
        free = mean
        while falling := [i for i in layout.rising if mean[i] < 0 and i not in pinned]:
            pinned += falling
            mean = free - covariance[:, pinned] @ np.linalg.solve(covariance[pinned][:, pinned], free[pinned])
            mean[pinned] = 0.0
        return Posterior(layout.places, mean.tolist(), covariance.tolist())

    def _as_declared(
        self, owner: tuple[str, ...], pool: _Pool, family: str
    ) -> tuple[list[str], Matrix, Matrix]:
        """The features that this policy still has, the family's likelihood and the others' messages."""
        size = len(pool.features)
        if self.knows_only_declared(pool.features, pool.units):
            entry = self._family(owner, family)
            others = _unpack(pool.messages, size) - _unpack(entry.message, size)
            return pool.features, _unpack(entry.likelihood, size), others
        features, likelihoods = self._without_undeclared(owner, pool)
        nothing = _unpack(b"", len(features))
        own = likelihoods.pop(family, nothing)
        return features, own, sum((self._message(features, it) for it in likelihoods.values()), nothing)

    def _without_undeclared(self, owner: tuple[str, ...], pool: _Pool) -> tuple[list[str], dict[str, Matrix]]:
        """Dropping a row pins that weight to zero, which refits the others as if it had never been."""
        kept = [i for i, name in enumerate(pool.features) if self._is_declared(name, pool.units[i])]
        cells = np.ix_(kept, [0, *(i + 1 for i in kept)])
        return [pool.features[i] for i in kept], {
            family: _unpack(self._family(owner, family).likelihood, len(pool.features))[cells]
            for family in pool.families
        }

    def _tidy_pool(self, owner: tuple[str, ...]) -> _Pool:
        pool = _POOL.get(self._state, *owner) or _Pool()
        if self.knows_only_declared(pool.features, pool.units):
            return pool
        features, likelihoods = self._without_undeclared(owner, pool)
        pool = _Pool(pool.version, features, [self.priors[name].unit for name in features])
        for family, likelihood in likelihoods.items():
            self._state.delete(_FAMILY.key(*owner, family))
            self._replace(owner, pool, family, likelihood)
        return pool

    def _is_declared(self, name: str, unit: str) -> bool:
        return name in self.priors and self.priors[name].unit == unit

    def _family(self, owner: tuple[str, ...], family: str) -> _Family:
        return _FAMILY.get(self._state, *owner, family) or _Family()


def _blame(chances: Sequence[float]) -> tuple[float, float]:
    """Given that one of these at least was wrong: the factor on each one's doubt, and how much that tells.

    The second is a share of what a label for each would tell (Louis's missing information). Without it, long
    proposals that are nearly always wrong would make the calibrator sure of its first guess.
    """
    any_wrong = max(1 - prod(chances), 1e-12)
    mean, variance = sum(1 - p for p in chances), sum(p * (1 - p) for p in chances)
    variance_left = (variance + mean**2) / any_wrong - (mean / any_wrong) ** 2
    return 1 / any_wrong, min(1.0, max(0.0, 1 - variance_left / variance)) if chances else 1.0


def _pack(matrix: Matrix) -> bytes:
    return matrix.astype("<f8", copy=False).tobytes()


def _unpack(stored: bytes, size: int) -> Matrix:
    """Features that came after it was stored get zeros."""
    values = np.frombuffer(stored, "<f8")
    known = int(sqrt(len(values)))
    if known == size:
        return values.reshape(size, size + 1).copy()
    matrix = np.zeros((size, size + 1))
    matrix[:known, : known + 1] = values.reshape(known, known + 1)
    return matrix
