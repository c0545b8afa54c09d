"""The policy's settings for monitors."""

from gate.messages.fields import Input, Name
from gate.policy.fields import Seconds


class SelfModel(Input):
    strong: list[str] = []
    weak: list[str] = []
    forbidden: list[str] = []


class FamilyMonitoring(Input):
    """The monitor settings that stand in a family's entry."""

    split_sentences: bool = False


class SlowMonitor(Input):
    required: bool = False
    timeout: Seconds = 10.0


class Monitoring(Input):
    slow: dict[Name, SlowMonitor] = {}
