"""The shipped monitors, and the input without which each is not even called."""

from typing import NamedTuple

from gate.monitors.ambiguity import Ambiguity
from gate.monitors.arithmetic import Arithmetic
from gate.monitors.base import Monitor
from gate.monitors.completion import Completion
from gate.monitors.confidence import Confidence
from gate.monitors.declared import Declared
from gate.monitors.effect import Effect
from gate.monitors.evidence import EvidenceMonitor
from gate.monitors.hedging import Hedging
from gate.monitors.logprobs import Logprobs
from gate.monitors.novelty import Novelty
from gate.monitors.samples import Samples
from gate.monitors.sources import Sources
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
    sources = Sources(settings.evidence)
    needs_evidence = any(family.requires_evidence for family in policy.families.values())
    seats = [
        Seat("confidence", Confidence(scales), "confidence"),
        Seat("logprobs", Logprobs(), "logprobs"),
        Seat("samples", Samples(), "samples"),
        Seat("evidence", EvidenceMonitor(sources), None if needs_evidence else "evidence"),
        Seat("novelty", Novelty(state, policy.agents), None),
        Seat("ambiguity", Ambiguity(settings.ambiguity), None),
        Seat("arithmetic", Arithmetic(sources), None),
        Seat("hedging", Hedging(settings.hedging), None),
        Seat("completion", Completion(settings.completion, sources), None),
        Seat("effect", Effect(sources), "kind"),
    ]
    if settings.signals:
        seats.append(Seat("signals", Declared(settings.signals), None))
    return [seat for seat in seats if seat.name not in settings.disabled]
