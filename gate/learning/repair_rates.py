"""What a repair does to right and to wrong drafts, counted apart by whether it changed the answer."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import msgspec

SILENT, SAME, CHANGED = range(3)
"""A result without text, one that kept the answer, and one that changed it."""

_KEPT_PER_LABEL = 1 - 1 / 400
_KEPT_PER_RESULT = 1 - 1 / 200

# By draft (wrong, right). (Mean, strength): a repair fixes half of the wrong and spoils 1% of the right.
_CHANGES = ((0.65, 2.0), (0.2, 4.0))
_ENDS_RIGHT = (
    ((0.5, 2.0), (0.01, 4.0), (0.764, 2.0)),
    ((0.99, 20.0), (0.999, 20.0), (0.954, 2.0)),
)
_SHARED_LABELS = 8.0
_UNSEEN_RESULTS = 2.0


def kind_of(changed: bool | None) -> int:
    return SILENT if changed is None else CHANGED if changed else SAME


class Counts(msgspec.Struct, array_like=True):
    labels: int = 0
    cells: list[float] = msgspec.field(default_factory=lambda: [0.0] * 12)
    """By whether the draft was right, the kind of result, and whether it ended right."""

    def add(self, before: bool, kind: int, after: bool, weight: float) -> None:
        at = 6 * before + 2 * kind + after
        self.cells[at] = max(0.0, self.cells[at] + weight)

    def age(self) -> None:
        self.labels += 1
        self.cells = [cell * _KEPT_PER_LABEL for cell in self.cells]

    def ended(self, before: bool, after: bool) -> float:
        return sum(self.cells[6 * before + after : 6 * before + 6 : 2])

    def error_logit_sd(self, before: bool) -> float:
        return sqrt(1 / (self.ended(before, False) + 0.5) + 1 / (self.ended(before, True) + 0.5))


class Results(msgspec.Struct, array_like=True):
    """What results say without labels."""

    requests: float = 0.0
    failures: float = 0.0
    counts: list[float] = msgspec.field(default_factory=lambda: [0.0] * 3)
    """By kind, as are the sums of what the result's own signals added to the log-odds, and of its square."""
    sums: list[float] = msgspec.field(default_factory=lambda: [0.0] * 3)
    squares: list[float] = msgspec.field(default_factory=lambda: [0.0] * 3)

    def add_request(self, failed: bool) -> None:
        self.requests = self.requests * _KEPT_PER_RESULT + 1
        self.failures = self.failures * _KEPT_PER_RESULT + failed

    def add_result(self, kind: int, shift: float) -> None:
        for column, value in ((self.counts, 1.0), (self.sums, shift), (self.squares, shift * shift)):
            column[:] = [it * _KEPT_PER_RESULT for it in column]
            column[kind] += value

    @property
    def failure(self) -> float:
        return self.failures / (self.requests + 10)

    @property
    def silence(self) -> float:
        """Until results show otherwise, none is expected to say whether it agrees."""
        return (self.counts[SILENT] + 0.5) / (sum(self.counts) + 0.5)

    def shift(self, kind: int) -> tuple[float, float]:
        """Shrunk towards none, or one timid result would decide what the route is worth."""
        count = self.counts[kind] + _UNSEEN_RESULTS
        mean = self.sums[kind] / count
        return mean, sqrt(max(0.0, self.squares[kind] / count - mean * mean))


class Rates(NamedTuple):
    """Each pair is for a wrong draft and a right one."""

    changes: Sequence[float]
    ends_right: Sequence[Sequence[float]]
    """Then by the kind of result."""

    def given(self, p: float, kind: int) -> tuple[float, float]:
        """The chance of this kind among results with text (1 for `SILENT`), and that it is then right."""
        wrong, right = 1 - p, p
        if kind == CHANGED:
            wrong, right = wrong * self.changes[0], right * self.changes[1]
        elif kind == SAME:
            wrong, right = wrong * (1 - self.changes[0]), right * (1 - self.changes[1])
        chance = wrong + right
        return chance, (wrong * self.ends_right[0][kind] + right * self.ends_right[1][kind]) / chance

    def overall(self, before: bool, silence: float) -> float:
        """The chance that such a draft ends right."""
        ends, changes = self.ends_right[before], self.changes[before]
        return silence * ends[SILENT] + (1 - silence) * (changes * ends[CHANGED] + (1 - changes) * ends[SAME])


def rates(family: Counts, model: Counts) -> Rates:
    """The family's counts, shrunk towards those of all the model's families, and these towards the prior."""

    def estimate(hits: slice, trials: slice, prior: tuple[float, float]) -> float:
        mean, strength = prior
        shared = (sum(model.cells[hits]) + mean * strength) / (sum(model.cells[trials]) + strength)
        strength = max(strength, _SHARED_LABELS)
        return (sum(family.cells[hits]) + shared * strength) / (sum(family.cells[trials]) + strength)

    changes, ends_right = [], []
    for before, row in enumerate((0, 6)):
        changes.append(estimate(slice(row + 4, row + 6), slice(row + 2, row + 6), _CHANGES[before]))
        cells = zip(range(row, row + 6, 2), _ENDS_RIGHT[before], strict=True)
        ends_right.append([estimate(slice(at + 1, at + 2), slice(at, at + 2), prior) for at, prior in cells])
    return Rates(changes, ends_right)


def transitions(kinds: Sequence[int], before: bool, after: bool) -> list[list[tuple[bool, bool, float]]]:
    """For each of a case's repairs: (right before, right after, weight).

    Only the first and the last version have labels. Where they differ, each repair that may have changed the
    answer is as likely as the others to have done it.
    """
    if before == after:
        return [[(before, after, 1.0)] for _ in kinds]
    turns = [at for at, kind in enumerate(kinds) if kind != SAME] or list(range(len(kinds)))
    return [
        [(before if at <= turn else after, before if at < turn else after, 1 / len(turns)) for turn in turns]
        for at in range(len(kinds))
    ]
