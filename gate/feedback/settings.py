"""What a training run depends on besides its cases, and how it chooses those from a pool.

The choice sees what the model makes of each case, and never a label.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gate.evaluation.cases import Array
from gate.feedback.rewards import ALPHA


class CaseChoice(StrEnum):
    DIFFICULTY = "difficulty"
    UNCERTAINTY = "uncertainty"
    RANDOM = "random"


Views = tuple[Array, Array]
"""For each case: the confidence that the model states, and the probability of its answer's tokens."""


def select(
    how: CaseChoice, pool: int, count: int, views: Callable[[], Views], random: np.random.Generator
) -> list[int]:
    """Places in the pool, in random order. `views` costs a pass over the pool, which RANDOM saves."""
    if how is CaseChoice.RANDOM:
        chosen = random.permutation(pool)[:count]
    elif how is CaseChoice.UNCERTAINTY:
        chosen = np.argsort(views()[1], kind="stable")[:count]
    else:
        # Drawn, not ranked: a model that saw only its hardest cases would learn to doubt everything.
        difficulty = 1 - views()[0]
        chosen = random.choice(pool, count, replace=False, p=difficulty / difficulty.sum())
    return [int(it) for it in random.permutation(chosen)]


@dataclass(frozen=True)
class Recipe:
    model: str = "google/flan-t5-small"
    steps: int = 60
    batch: int = 12
    samples: int = 2
    layers: int = 3
    answer_tokens: int = 8
    learning_rate: float = 1e-3
    alpha: float | None = ALPHA
    """None rewards correctness alone."""
    selection: CaseChoice = CaseChoice.RANDOM
    seed: int = 0

    @property
    def random_steps(self) -> int:
        """A model can judge difficulty only after some training, so the first third takes random cases."""
        return max(self.steps // 3, 1)
