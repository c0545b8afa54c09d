"""Bounds the model names of an agent, which the agent itself chooses, and finds a new one's predecessor."""

from collections.abc import Callable

import msgspec

from gate.learning.estimates import LEAST_LABELS
from gate.learning.scorecard import Scorecards
from gate.learning.standing import OTHER_MODELS, Holds
from gate.policy.model import Policy
from gate.state import KINDS, Kind, State

UNNAMED_MODEL = "default"

_SWEEP_SECONDS = 3_600.0


class _Sweep(msgspec.Struct, array_like=True):
    next_at: float


_SWEEP = Kind("learn.sweep", _Sweep)


class ModelNames:
    def __init__(
        self, policy: Policy, state: State, holds: Holds, cards: Scorecards, on_retired: Callable[[], None]
    ) -> None:
        self._on_retired = on_retired
        self._policy = policy
        self._state = state
        self._holds = holds
        self._cards = cards

    def admit(self, agent: str, model: str | None, now: float) -> str:
        """The name that this model is learned under."""
        model = model or UNNAMED_MODEL
        if model in self._holds.models(agent):
            return model
        if not self._has_room_for(agent, model, now):
            model = OTHER_MODELS
        if model not in self._holds.models(agent):
            self._holds.add_model(agent, model, now)
        return model

    def predecessor(self, agent: str, model: str) -> str | None:
        """The latest in use of those that labels have taught, unless its drafts got it withdrawn."""
        unfit = {it.model for it in self._holds.all(agent) if it.is_about_quality and it.withdraws}
        others = (it for it in self._holds.models(agent) if it not in (model, OTHER_MODELS, *unfit))
        taught = [it for it in others if self._cards.labels(agent, it) >= LEAST_LABELS]
        return max(reversed(taught), key=lambda it: self._cards.last_used_at(agent, it), default=None)

    def _has_room_for(self, agent: str, model: str, now: float) -> bool:
        entry, most = self._policy.agents.get(agent), self._policy.learning.max_models
        if model == UNNAMED_MODEL:
            return True
        if entry is not None and entry.models is not None:
            return model in entry.models
        if self._count(agent) >= most:
            self._forget_retired(agent, now)
        return self._count(agent) < most

    def _count(self, agent: str) -> int:
        return sum(name not in (UNNAMED_MODEL, OTHER_MODELS) for name in self._holds.models(agent))

    def _forget_retired(self, agent: str, now: float) -> None:
        """Those unused for the whole retention that no hold names. It scans, so hourly at most."""
        sweep = _SWEEP.get(self._state, agent)
        if sweep is not None and now < sweep.next_at:
            return
        self._state.put(_SWEEP.key(agent), _Sweep(now + _SWEEP_SECONDS))
        kept = {UNNAMED_MODEL, OTHER_MODELS, *(hold.model for hold in self._holds.all(agent))}
        for model in [name for name in self._holds.models(agent) if name not in kept]:
            if now - self._cards.last_used_at(agent, model) > self._policy.retention:
                self._holds.remove_model(agent, model)
                self._on_retired()
                for kind in [it for it in KINDS.values() if it.by_model]:
                    for key in (kind.key(agent, model), *self._state.keys(kind, agent, model)):
                        self._state.delete(key)
