"""The shipped monitors, and the input without which each is not even called."""

from typing import NamedTuple

from gate.monitors.base import Monitor
from gate.monitors.confidence import Confidence
from gate.monitors.logprobs import Logprobs
from gate.policy.model import Policy
from gate.state import State


class Seat(NamedTuple):
    name: str
    monitor: Monitor
    needs: str | None
    """The claim's field that it reads, where it has nothing to say without it."""


def shipped(policy: Policy, state: State) -> list[Seat]:
    settings = policy.monitors
    scales = {name: agent.confidence_scale for name, agent in policy.agents.items()}
    seats = [
        Seat("confidence", Confidence(scales), "confidence"),
        Seat("logprobs", Logprobs(), "logprobs"),
    ]
    return [seat for seat in seats if seat.name not in settings.disabled]
