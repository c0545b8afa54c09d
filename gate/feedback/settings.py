"""What a training run depends on, besides its cases."""

from dataclasses import dataclass

from gate.feedback.rewards import ALPHA
from gate.feedback.selection import Selection


@dataclass(frozen=True)
class Settings:
    model: str = "google/flan-t5-small"
    steps: int = 60
    batch: int = 12
    samples: int = 2
    layers: int = 3
    answer_tokens: int = 8
    learning_rate: float = 1e-3
    alpha: float | None = ALPHA
    """None rewards correctness alone."""
    selection: Selection = Selection.RANDOM
    seed: int = 0

    @property
    def random_steps(self) -> int:
        """A model can judge difficulty only after some training, so the first third takes random cases."""
        return max(self.steps // 3, 1)
