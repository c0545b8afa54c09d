"""The fields of receipts and alerts that evaluation reads.

`gate.messages.outputs` defines them. These structs decode a million of them in seconds, and let unknown
fields through.
"""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from gate.messages import inputs, outputs
from gate.messages.outputs import FORMAT, ROUTES, Route
from gate.messages.problems import suggest
from gate.messages.record import Record

ANSWER, RETRIEVE, VERIFY, HUMAN, DECLINED = range(len(ROUTES))
REPAIRS = (RETRIEVE, VERIFY)

Chance = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=-1e-6, le=1e18)]
Time = Annotated[float, Meta(ge=0, le=253_402_300_799)]


class EvidenceError(ValueError):
    """The input cannot be evaluated. The message names the place and the cause."""


class Stamp(Struct, gc=False):
    digest: str
    revision: int


class Finding(Struct, gc=False):
    monitor: str
    code: str
    blocks: bool


class Claim(Struct, gc=False):
    id: str
    level: str
    stake: Amount
    p: Chance
    doubt: str = "uncertain"
    signals: dict[str, float] = {}
    findings: list[Finding] = []
    p_before: Chance | None = None
    changed: bool | None = None


class Terms(Struct, gc=False):
    operation: str
    claims: list[str] = []
    cost: Amount = 0.0
    listed_cost: Amount | None = None
    further_cost: Amount = 0.0
    branches: list[tuple[float, float]] = []
    fallback: Amount = 0.0
    error: Chance = 0.0
    in_flight: int = 0
    capacity: int = 0
    gap_cost: Chance = 0.0


class Ruling(Struct, gc=False):
    verdict: str
    reason: str
    rules: list[str] = []
    approvals: int = 1


class Wording(Struct, gc=False):
    phrase: str
    band: tuple[Chance, Chance]
    edited_from: str | None = None


class _Receipt(Struct, tag_field="kind", kw_only=True, gc=False):
    time: Time
    format: int = FORMAT


class Decision(_Receipt, tag="decision", kw_only=True):
    agent: str
    proposal_id: str | int
    decision_id: Annotated[str, Meta(pattern=r"-[1-9][0-9]{0,8}$")]
    policy: Stamp
    model: str | None
    family: str
    round: int
    level: str | None
    claims: list[Claim]
    permitted: list[Route]
    barred: dict[Route, str]
    losses: dict[Route, Amount]
    terms: dict[Route, Terms]
    path: str
    route: Route
    operation: str
    reason: str
    p_correct: Chance
    audit_probability: Annotated[float, Meta(ge=0, le=1 + 1e-9)]
    audited: bool
    spent: Amount
    digest: str = ""
    floor: str | None = None
    consequence: str | None = None
    authority: Ruling | None = None
    action: str | None = None
    findings: list[Finding] = []
    failed_monitors: list[str] = []
    exploration: dict[Route, Chance] = {}
    approved_by: list[str] = []
    shadow: bool = False
    wording: Wording | None = None

    def __post_init__(self) -> None:
        if self.losses.keys() != self.terms.keys():
            raise ValueError("its losses and terms name different routes")
        if self.audited and not self.audit_probability:
            raise ValueError("it was audited with probability 0")
        if self.reason == "exploration" and not self.exploration.get(self.route):
            raise ValueError("it was explored with probability 0")

    @property
    def step(self) -> int:
        """1 for a proposal's first decision."""
        return int(self.decision_id.rpartition("-")[2])

    @property
    def is_weighed(self) -> bool:
        """False where a denial, a time-out or a person decided, and no routes were compared."""
        return bool(self.claims) and "answer" in self.losses and "declined" in self.losses

    @property
    def intended(self) -> Route:
        """The route before exploration had its say."""
        if self.reason != "exploration":
            return self.route
        others = [it for it in self.permitted if it not in self.exploration and it in self.losses]
        return min(others, key=self.losses.__getitem__, default=self.route)


class Review(_Receipt, tag="review", kw_only=True):
    agent: str
    proposal_id: str | int
    id: str | int
    digest: str
    reviewer: str
    verdict: Literal["approve", "reject", "edit"]
    approvals: int | None = None
    approvals_needed: int | None = None


class Effect(_Receipt, tag="effect", kw_only=True):
    agent: str
    proposal_id: str | int
    status: str
    reported_by: str


class Outcome(_Receipt, tag="outcome", kw_only=True):
    """Also reads an outcome as it was sent to the gate, which has no time and no status."""

    agent: str
    proposal_id: str | int
    id: str | int
    source: Literal["audit", "review", "complaint"]
    time: Time | None = None  # type: ignore[assignment]
    supersedes: str | int | None = None
    correct: bool | None = None
    final_correct: bool | None = None
    claims: dict[str, bool] | None = None
    status: str | None = None


class Control(_Receipt, tag="control", kw_only=True):
    pass


class Alert(Struct, gc=False):
    time: Time
    event: str
    agent: str
    cause: str
    model: str | None = None
    family: str | None = None
    route: str | None = None
    format: int = FORMAT


Entry = Decision | Review | Effect | Outcome | Control | Alert

_TOPICS = {**inputs.MODELS, **outputs.MODELS}
_DECODERS: dict[str, msgspec.json.Decoder[Entry]] = {
    "receipts": msgspec.json.Decoder(Decision | Review | Effect | Outcome | Control),
    "outcomes": msgspec.json.Decoder(Outcome),
    "alerts": msgspec.json.Decoder(Alert),
}


def entry_of(topic: str, value: bytes | msgspec.Raw) -> Entry | None:
    """None for a topic that evaluation has no use for. Raises ValueError."""
    name = topic.rpartition(".")[2]  # a dump from Kafka has the prefix
    if (decoder := _DECODERS.get(name)) is None:
        if name not in _TOPICS:
            raise ValueError(f"has the unknown topic {topic[:60]!r}{suggest(name, _TOPICS)}")
        return None
    try:
        entry = decoder.decode(value)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"is not a valid record of {topic[:60]}: {error}") from None
    if entry.format > FORMAT:
        raise ValueError(f"has format {entry.format}, and this release reads {FORMAT}; upgrade metagate")
    return entry


def entries_of(records: Iterable[Record]) -> Iterator[Entry]:
    for record in records:
        if (entry := entry_of(record.topic, record.value)) is not None:
            yield entry
