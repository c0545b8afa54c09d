"""Receipts, declared once: the core writes these structs, evaluation reads them, and the schema is theirs.

They refer to content by digest and never copy it. A field with a default is left out while it has that value.
"""

from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta, Struct, UnsetType

from gate.messages.ids import DecisionId

RECEIPTS_FILE = "receipts.jsonl"
"""Where a server keeps them, in its state folder."""

LISTING = "listing"
"""The `trigger` of a receipt that was made afterwards, from the state. It lacks the grounds of the choice."""

Route = Literal["answer", "retrieve", "verify", "human", "declined"]
ROUTES: tuple[Route, ...] = get_args(Route)
ENDINGS: tuple[Route, ...] = ("answer", "declined")
REPAIR_ROUTES: tuple[Route, ...] = ("retrieve", "verify")

Chance = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=-1e-6, le=1e18)]
Time = Annotated[float, Meta(ge=0, le=253_402_300_799)]


class _Part(Struct, omit_defaults=True, gc=False):
    pass


class Stamp(_Part):
    digest: str
    revision: int


class FindingEntry(_Part):
    """`blocks`: it forbids the automatic answer."""

    monitor: str
    code: str
    doubt: str
    blocks: bool


class ClaimEntry(_Part):
    """`sd` is the uncertainty of `p`, in log-odds. `p_before` and `changed` tell of the last repair."""

    id: str
    kind: str
    level: str
    stake: Amount
    doubt: str
    signals: dict[str, float]
    p: Chance
    sd: float
    findings: list[FindingEntry] = []
    p_before: Chance | None = None
    changed: bool | UnsetType | None = UNSET


class Terms(_Part):
    """What a route's expected loss was computed from.

    `branches` has the chance of each way in which a repair can come back, and the risk then left.
    `failing` says that the route's latest request brought no result.
    """

    operation: str
    claims: list[str]
    cost: Amount | None = None
    listed_cost: Amount | None = None
    fix: float | None = None
    spoil: float | None = None
    error: Chance | None = None
    seconds: float | None = None
    in_flight: int | None = None
    capacity: int | None = None
    further_cost: Amount | None = None
    branches: list[tuple[float, float]] = []
    fallback: Amount | None = None
    gap_cost: Chance | None = None
    surcharge: float | None = None
    failing: bool = False


class RulingEntry(_Part):
    """`unmet` says why each grant did not apply. It has the policy's words, and none of the proposal's."""

    verdict: Literal["allow", "approval", "deny"]
    reason: str
    rules: tuple[str, ...]
    approvals: int
    unmet: str | None = None


class WordingEntry(_Part):
    """As in the decision."""

    phrase: str
    band: tuple[Chance, Chance]
    edited_from: str | None = None


class SelfRouting(_Part):
    route: str | None
    overridden: bool


class _Receipt(_Part, tag_field="kind", kw_only=True):
    format: int
    time: Time
    policy: Stamp


class ProposalReceipt(_Receipt, kw_only=True):
    proposal_id: str | int
    agent: str


class DecisionReceipt(ProposalReceipt, tag="decision", kw_only=True):
    """`floor` is the level that the policy sets, before the proposal or a claim raises it.

    `named_family` is the family that the proposal named, where the policy does not list it. `subject` is a
    digest. `facts` has the fields that rules test, or null for one that is unknown. `verified` is a
    checker's word on this version.
    """

    decision_id: Annotated[str, Meta(pattern=r"-[1-9][0-9]{0,8}$")]
    model: str | None
    family: str
    round: int
    trigger: str
    digest: str
    level: str | None
    floor: str
    claims: list[ClaimEntry]
    permitted: list[Route]
    barred: dict[Route, str]
    losses: dict[Route, Amount]
    terms: dict[Route, Terms]
    path: Literal["rule", "fast", "slow"]
    route: Route
    operation: str
    reason: str
    p_correct: Chance
    audit_probability: Annotated[float, Meta(ge=0, le=1 + 1e-9)]
    audited: bool
    spent: Amount
    authority: RulingEntry | None = None
    named_family: str | None = None
    action: str | None = None
    consequence: str | None = None
    thread: str | None = None
    subject: str | None = None
    facts: dict[str, Any] = {}
    verified: bool | None = None
    max_error: float | None = None
    deadline: float | None = None
    findings: list[FindingEntry] = []
    failed_monitors: list[str] = []
    skipped_monitors: list[str] = []
    exploration: dict[Route, Chance] = {}
    approved_by: list[str] = []
    holds: tuple[str, ...] = ()
    shadow: bool = False
    wording: WordingEntry | None = None
    self_assessment: SelfRouting | None = None
    unit: str | None = None

    @property
    def step(self) -> int:
        """1 for a proposal's first decision."""
        return DecisionId.split(self.decision_id).step

    @property
    def is_weighed(self) -> bool:
        """False where a denial, a time-out or a person decided, and no routes were compared."""
        return bool(self.claims) and "answer" in self.losses and "declined" in self.losses

    @property
    def audit_chance(self) -> float:
        """Of a first decision, given whether it was explored: an explored one is always audited."""
        explored = sum(self.exploration.values())
        if self.reason == "exploration" or explored >= 1:
            return 1.0
        return min(max((self.audit_probability - explored) / (1 - explored), 0.0), 1.0)

    @property
    def intended(self) -> Route:
        """The route before exploration had its say."""
        if self.reason != "exploration":
            return self.route
        others = [it for it in self.permitted if it not in self.exploration and it in self.losses]
        return min(others, key=self.losses.__getitem__, default=self.route)


class ReviewReceipt(ProposalReceipt, tag="review", kw_only=True):
    id: str | int
    decision_id: str
    digest: str
    reviewer: str
    verdict: Literal["approve", "reject", "edit"]
    approvals: int | None = None
    approvals_needed: int | None = None
    lapses_at: Time | None = None


class EffectReceipt(ProposalReceipt, tag="effect", kw_only=True):
    decision_id: str
    digest: str
    status: Literal["confirmed", "failed", "unknown", "unresolved"]
    reported_by: Literal["executor", "readback", "reviewer", "gate"]


class OutcomeReceipt(ProposalReceipt, tag="outcome", kw_only=True):
    id: str | int
    source: str
    supersedes: str | int | None
    correct: bool | None
    final_correct: bool | None
    claims: dict[str, bool]
    audited: bool
    review: str | None
    status: str
    reporter: str | None = None
    score: float | None = None
    thread: str | int | None = None


class ControlReceipt(_Receipt, tag="control", kw_only=True):
    """For a control command, or for `cancel` and `start`, whose `operator` is the sender.

    `changes` is how many alerts a command for one agent caused; for `cancel`, 0 if the proposal had ended.
    `unknown_model` says that the command names a model that the agent has never used. `subject` is a digest.
    `holds` has the ids of those that it placed or ended, and `other_holds` counts the agent's others.
    """

    id: str | int
    operator: str
    command: str
    agent: str | None = None
    proposal_id: str | int | None = None
    rollback_to: int | None = None
    cause: str | None = None
    model: str | None = None
    family: str | None = None
    route: str | None = None
    note: str | None = None
    examples: int | None = None
    changes: int | None = None
    unknown_model: bool | None = None
    hold: str | None = None
    holds: list[str] = []
    other_holds: int | None = None
    taker: str | None = None
    subject: str | None = None


Receipt = DecisionReceipt | ReviewReceipt | EffectReceipt | OutcomeReceipt | ControlReceipt
