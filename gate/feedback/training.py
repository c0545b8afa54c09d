"""One training run, a step at a time. Each step's randomness comes from the seed and the step's number."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gate.feedback.answers import answers_to, assess, missed_answers
from gate.feedback.cases import Exercise, FeedbackError
from gate.feedback.objective import loss_of, reward_table
from gate.feedback.settings import Recipe, Views, select
from gate.feedback.speaker import Speaker

POOL_FACTOR = 2
_RISING_STEPS = 5
_DECAYS = (0.7, 0.95)  # short memories: the first steps, which learn the form, are unlike the rest
_MOMENTS = ("exp_avg", "exp_avg_sq")


class Snapshot(NamedTuple):
    step: int
    order: list[int]
    tensors: dict[str, Tensor]


class TrainingRun:
    """The first steps take random cases. Then the model chooses the rest from a pool."""

    def __init__(self, speaker: Speaker, cases: list[Exercise], settings: Recipe) -> None:
        self._speaker, self._cases, self._settings = speaker, cases, settings
        self._table = reward_table(settings.alpha)
        self.step, self.selection = 0, settings.selection
        first = settings.random_steps * settings.batch
        self._wanted = settings.steps * settings.batch - first
        random, size = np.random.default_rng(settings.seed), first + POOL_FACTOR * self._wanted
        epochs = np.concatenate([random.permutation(len(cases)) for _ in range(size // len(cases) + 1)])
        self._order: list[int] = epochs[:first].tolist()
        self._pool: list[int] = epochs[first:size].tolist()
        speaker.network.set_weights()
        self._optimiser = torch.optim.Adam(speaker.network.weights.values(), betas=_DECAYS, fused=True)

    def advance(self) -> float:
        """Returns the step's mean reward."""
        settings, start = self._settings, self.step * self._settings.batch
        random = np.random.default_rng([settings.seed, self.step + 1])
        if start == len(self._order):
            chosen = select(self.selection, len(self._pool), self._wanted, lambda: self._views, random)
            self._order += [self._pool[at] for at in chosen]
        batch = [self._cases[at] for at in self._order[start : start + settings.batch]]
        answers = answers_to(self._speaker, batch, settings.samples, random)
        answers += missed_answers(self._speaker, batch, answers)
        loss, mean_reward = loss_of(self._speaker, answers, self._table, random)
        self._optimiser.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(self._speaker.network.weights.values(), 1.0).isfinite():
            raise FeedbackError(f"training diverged at step {self.step + 1}; lower --learning-rate")
        pace = min((self.step + 1) / _RISING_STEPS, 1 - self.step / settings.steps)
        self._optimiser.param_groups[0]["lr"] = settings.learning_rate * pace
        self._optimiser.step()
        self.step += 1
        return mean_reward

    def snapshot(self) -> Snapshot:
        tensors: dict[str, Tensor] = {}
        for name, weight in self._speaker.network.weights.items():
            state = self._optimiser.state.get(weight, {})
            tensors |= {name: weight, **{f"{name}/{key}": it for key, it in state.items()}}
        copies = {name: it.detach().to("cpu", copy=True).contiguous() for name, it in tensors.items()}
        return Snapshot(self.step, list(self._order), copies)

    def restore(self, snapshot: Snapshot) -> None:
        self.step, self._order, tensors = snapshot.step, list(snapshot.order), snapshot.tensors
        self._speaker.network.set_weights(tensors)
        state = {
            at: {key: tensors[f"{name}/{key}"].clone() for key in ("step", *_MOMENTS)}
            for at, name in enumerate(self._speaker.network.weights)
            if f"{name}/step" in tensors
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})

    @cached_property
    def _views(self) -> Views:
        """Taken as the random steps end, so a run that is restored to there needs no second pass."""
        distinct, place = np.unique(self._pool, return_inverse=True)
        seen = assess(self._speaker, [self._cases[at] for at in distinct])
        count = np.bincount(seen.case)
        stated, likelihood = (np.bincount(seen.case, it) / count for it in (seen.stated, seen.likelihood))
        return stated[place], likelihood[place]
