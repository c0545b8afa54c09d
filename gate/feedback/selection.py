"""Chooses training cases from a pool. It sees what the model makes of each case, and never a label."""

from collections.abc import Callable
from enum import StrEnum

import numpy as np

from gate.evaluation.cases import Array


class Selection(StrEnum):
    DIFFICULTY = "difficulty"
    UNCERTAINTY = "uncertainty"
    RANDOM = "random"


Views = tuple[Array, Array]
"""For each case: the confidence that the model states, and the probability of its answer's tokens."""


def select(
    how: Selection, pool: int, count: int, views: Callable[[], Views], random: np.random.Generator
) -> list[int]:
    """Places in the pool, in random order. `views` costs a pass over the pool, which RANDOM saves."""
    if how is Selection.RANDOM:
        chosen = random.permutation(pool)[:count]
    elif how is Selection.UNCERTAINTY:
        chosen = np.argsort(views()[1], kind="stable")[:count]
    else:
        # Drawn, not ranked: a model that saw only its hardest cases would learn to doubt everything.
        difficulty = 1 - views()[0]
        chosen = random.choice(pool, count, replace=False, p=difficulty / difficulty.sum())
    return [int(it) for it in random.permutation(chosen)]
