"""The interface of every inline monitor, shipped or plugged in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar

from gate.learning.signal import Signal
from gate.messages.claims import ClaimFields
from gate.messages.inputs import Proposal
from gate.monitors.reading import Finding
from gate.monitors.words import prose_words
from gate.policy.monitoring import FamilyMonitoring, PluginSettings

Material = TypeVar("Material")
Value = TypeVar("Value")

_EXCERPT_CHARACTERS = 80


@dataclass(slots=True)
class Context:
    """What the claims of one proposal share."""

    proposal: Proposal
    family: FamilyMonitoring
    now: float
    is_draft: bool = True
    """False for a revised version and for history."""
    thread_failures: int = 0
    memo: dict[tuple[str, int], Any] = field(default_factory=dict)

    def once(self, name: str, material: Material, compute: Callable[[Material], Value]) -> Value:
        """Work on material that claims share is done once, which keeps the cost linear."""
        key = name, id(material)
        if key not in self.memo:
            self.memo[key] = material, compute(material)  # held, so that its id is not reused
        value: Value = self.memo[key][1]
        return value


class Subject:
    """One claim, as a monitor gets it. Monitors only read it."""

    __slots__ = ("context", "fields", "id", "position", "text", "whole", "words")

    def __init__(
        self,
        id: str,
        text: str,
        fields: ClaimFields,
        context: Context,
        position: int | None = None,
        whole: str | None = None,
    ) -> None:
        self.id = id
        self.text = text
        self.fields = fields
        """Its `kind`, `confidence`, `logprobs`, `samples`, `evidence` and `signals`."""
        self.context = context
        self.position = position
        self.whole = text if whole is None else whole
        """The text that `fields` speak of. For a sentence, that is all the sentences."""
        self.words = prose_words(text)
        """Lower case, without quotations and code; "." and "?" end sentences."""


class Report(NamedTuple):
    """`Report()` has nothing to say. Returning None is a failure."""

    signals: Mapping[str, float] = MappingProxyType({})
    findings: Sequence[Finding] = ()


NOTHING = Report()


class Monitor(Protocol):
    @property
    def signals(self) -> Mapping[str, Signal]:
        """Every signal that it may report."""

    def read(self, claim: Subject) -> Report: ...


class Hosted(Protocol):
    """A plug-in behind the host's watchdog. It takes all the claims at once, under one time-out."""

    @property
    def signals(self) -> Mapping[str, Signal]: ...

    def read_all(self, claims: Sequence[Subject]) -> Sequence[object]: ...


Plugins = Mapping[str, Callable[[PluginSettings], Hosted]]


def excerpt(text: str | None) -> str:
    """Someone's text, short enough for a finding's detail."""
    text = " ".join((text or "")[: 4 * _EXCERPT_CHARACTERS].split())
    return f'"{text}"' if len(text) <= _EXCERPT_CHARACTERS else f'"{text[:_EXCERPT_CHARACTERS]}…"'
