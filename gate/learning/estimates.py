"""The one set of estimators behind status, metrics, the console and the commands.

Labels are no random sample of the traffic: reviews label the doubtful drafts. So a `Tally` starts from what
the gate predicted for every case, and corrects that by how far the fair labels were from their predictions,
each weighted by the inverse of its chance. That is unbiased whether or not the predictions are good, and
narrow when they are.

Cases are counted in groups, such as "approved by a reviewer", within which labels go missing at random. A
judge's verdicts split a group further once labels have measured each side. Tallies hold only sums, so those
of days, families or servers add up, and a changed label can be taken back.
"""

from collections.abc import Iterable, Iterator
from math import sqrt
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import astuple

Z = 1.959964
LEAST_LABELS = 20
"""With fewer fair labels there is no estimate, unless nearly every case has a label."""

_VERDICT_MARKS = {None: "?", True: "+", False: "-"}
_LEAST_PER_VERDICT = 10
_NEGLIGIBLE_SHARE = 0.05
_UNSEEN_ERRORS = 0.5  # a sample without a rare error must not look certain

_Sum = int | float  # most stay 0, which as an int is stored in one byte and not in nine


class Estimate(Struct, frozen=True):
    """With its 95% interval."""

    estimate: float
    low: float
    high: float

    def scaled(self, factor: float, plus: float = 0.0) -> "Estimate":
        low, high = sorted((self.low * factor + plus, self.high * factor + plus))
        return Estimate(self.estimate * factor + plus, low, high)


class Item(Struct):
    """One case, as a tally counts it."""

    group: str
    predicted: float
    size: float = 1.0
    """The most that its value can be: 1 where cases are counted, and the stake where losses are."""
    passed_judge: bool | None = None


def wilson(share: float, count: float, z: float = Z) -> tuple[float, float]:
    pull = z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = sqrt(max(share * (1 - share), 0) * pull + pull**2 / 4) / (1 + pull)
    return max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0)


class _Sums(Struct, array_like=True, gc=False):
    """A miss is a value less its prediction, and `w` is the inverse of a fair label's chance."""

    cases: float = 0.0
    labels: _Sum = 0  # the fair ones
    size: float = 0.0
    predicted: float = 0.0
    known_size: _Sum = 0  # these three are of all labels, fair or not
    known_value: _Sum = 0
    known_miss: _Sum = 0
    w_size: _Sum = 0
    w_value: _Sum = 0
    w_miss: _Sum = 0
    w_miss2: _Sum = 0
    w_miss_size: _Sum = 0
    w_size2: _Sum = 0
    w2_miss2: _Sum = 0
    w2_miss_size: _Sum = 0
    w2_size2: _Sum = 0
    size2: float = 0.0

    def plus(self, other: "_Sums", scale: float = 1.0) -> "_Sums":
        factors = (1.0,) * 2 + (scale,) * 8 + (scale**2,) * 7
        return _Sums(*[a + b * it for a, b, it in zip(astuple(self), astuple(other), factors, strict=True)])

    def correction(self, widest_miss: float) -> tuple[float, float]:
        """What to add to the predictions, and its variance. `widest_miss` is in sizes of a case."""
        slope, stretch = self.w_miss / self.w_size, self.size / self.w_size
        once = self.w_miss2 - 2 * slope * self.w_miss_size + slope**2 * self.w_size2
        twice = self.w2_miss2 - 2 * slope * self.w2_miss_size + slope**2 * self.w2_size2
        # Where a few labels carry most of the weight, the sample tells as little as that few.
        effective_labels = min(self.labels, self.w_size**2 / max(self.w2_size2, 1e-18))
        unseen = _UNSEEN_ERRORS * widest_miss**2 / effective_labels
        once, twice = once + unseen * self.w_size2, twice + unseen * self.w2_size2
        return slope * self.size, max(stretch**2 * twice - stretch * once, 0.0)


class Total(NamedTuple):
    value: float
    variance: float
    below: float
    above: float
    """How far groups without a fair label could move the value either way."""
    least: float
    most: float
    """What is certain, from every label that there is."""


class Tally(Struct, array_like=True):
    """Estimates the total of one value, such as "is wrong", over the counted cases."""

    sums: dict[str, _Sums] = {}
    is_signed: bool = False
    """A value may be as low as minus its case's size, rather than 0."""

    def count(self, item: Item, times: float = 1.0) -> None:
        """Every case is counted, labelled or not. `times=-1` takes it back."""
        sums = self._sums_of(item)
        sums.cases += times
        sums.size += times * item.size
        sums.size2 += times * item.size**2
        sums.predicted += times * item.predicted

    def label(self, item: Item, value: float, chance: float, times: float = 1.0) -> None:
        """The true value of a counted case, with its `label_chance`."""
        sums, size, miss = self._sums_of(item), item.size, value - item.predicted
        sums.known_size += times * size
        sums.known_value += times * value
        sums.known_miss += times * miss
        if chance > 0:
            w, w2 = times / chance, times / chance**2
            sums.labels += times
            sums.w_size += w * size
            sums.w_value += w * value
            sums.w_miss += w * miss
            sums.w_miss2 += w * miss * miss
            sums.w_miss_size += w * miss * size
            sums.w_size2 += w * size * size
            sums.w2_miss2 += w2 * miss * miss
            sums.w2_miss_size += w2 * miss * size
            sums.w2_size2 += w2 * size * size

    def add(self, other: "Tally", scale: float = 1.0) -> Self:
        """`scale` is how much each of the other's cases weighs."""
        for key, sums in other.sums.items():
            self.sums[key] = self.sums.get(key, _Sums()).plus(sums, scale)
        return self

    def only(self, *groups: str) -> "Tally":
        return Tally({key: it for key, it in self.sums.items() if key[1:] in groups}, self.is_signed)

    @property
    def cases(self) -> int:
        return round(sum(it.cases for it in self.sums.values()))

    @property
    def labels(self) -> int:
        return round(sum(it.labels for it in self.sums.values()))

    @property
    def size(self) -> float:
        return sum(it.size for it in self.sums.values())

    @property
    def effective_cases(self) -> float:
        """How many cases of equal weight would be as precise."""
        return self.size**2 / sum(it.size2 for it in self.sums.values())

    def total(self, *, is_vouched_for: bool = False) -> Estimate | None:
        """None where the labels are too few, unless these cases are part of a set that has enough."""
        found, size = self.moments(), self.size
        is_unknown = found.most - found.least > _NEGLIGIBLE_SHARE * size + 1e-6
        if self.labels < LEAST_LABELS and is_unknown and not is_vouched_for:
            return None
        reach = Z * sqrt(found.variance)
        low, high = found.value - reach, found.value + reach
        if reach and not self.is_signed:
            # Wilson's interval leans away from 0, at the number of equal labels that would be as precise.
            edge = _UNSEEN_ERRORS / (self.labels + 1)
            share = min(max(found.value / size, 0.0), 1.0)
            spread = max(share * (1 - share), edge * (1 - edge))
            low, high = (size * it for it in wilson(share, spread * size**2 / found.variance))
        ends = found.value, low - found.below, high + found.above
        return Estimate(*(min(max(it, found.least), found.most) for it in ends))

    def share(self) -> Estimate | None:
        total, size = self.total(), self.size
        return total.scaled(1 / size) if total and size > 1e-6 else None

    def moments(self) -> Total:
        parts = [self._total_of(it) for it in self._strata()]
        return Total(*map(sum, zip(*parts, strict=True))) if parts else Total(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    def _total_of(self, sums: _Sums) -> Total:
        unknown = max(sums.size - sums.known_size, 0.0)
        least, most = sums.known_value - unknown * self.is_signed, sums.known_value + unknown
        if unknown < 1e-6 or sums.labels < 0.5 or sums.w_size < 1e-9:
            value = min(max(sums.predicted + sums.known_miss, least), most)
            return Total(value, 0.0, value - least, most - value, least, most)
        correction, variance = sums.correction(2.0 if self.is_signed else 1.0)
        value = sums.predicted + correction
        if sums.w_miss < -1e-9 and not self.is_signed:
            # Predictions that are too high are scaled down. Taking their excess off could go below 0, and
            # so cancel errors that labels have shown.
            found = max(sums.w_value, 0.0)
            value = sums.predicted * found / (found - sums.w_miss)
        return Total(value, variance, 0.0, 0.0, least, most)

    def _sums_of(self, item: Item) -> _Sums:
        key = _VERDICT_MARKS[item.passed_judge] + item.group
        if (sums := self.sums.get(key)) is None:
            sums = self.sums[key] = _Sums()
        return sums

    def _strata(self) -> Iterator[_Sums]:
        for group in sorted({key[1:] for key in self.sums}):
            sides = sorted(self.only(group).sums.values(), key=lambda it: -it.size)
            measured = [it for it in sides if it.labels >= _LEAST_PER_VERDICT]
            rest, whole = _pooled(it for it in sides if it.labels < _LEAST_PER_VERDICT), _pooled(sides)
            if measured and rest.size <= _NEGLIGIBLE_SHARE * whole.size:
                yield from (measured[0].plus(rest), *measured[1:])
            else:
                yield whole


def _pooled(parts: Iterable[_Sums]) -> _Sums:
    pooled = _Sums()
    for sums in parts:
        pooled = pooled.plus(sums)
    return pooled
