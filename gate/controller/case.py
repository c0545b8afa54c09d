"""What the gate stores about one proposal, from its arrival until the retention has passed.

The structs are stored as arrays: add fields at the end, with a default.
"""

from math import prod
from typing import Literal

import msgspec

from gate.controller.lifecycle import Phase
from gate.learning.figures import Claims, Ending
from gate.learning.trace import Labels, Prediction, Trace
from gate.messages.ids import DecisionId
from gate.monitors.base import Finding
from gate.policy.routes import Doubt
from gate.state import key_of

KIND = "case"

Step = Literal["decide", "approval", "edit", "escalate"]


class Scored(msgspec.Struct, array_like=True):
    """One claim of the current version."""

    id: str
    kind: str
    level: str
    doubt: Doubt
    meaning: str
    signals: dict[str, float]
    findings: list[Finding]
    look: Prediction
    before: float | None = None
    """Its probability before the last repair, if that repair gave it a second look."""
    changed: bool | None = None


class Waiting(msgspec.Struct, array_like=True):
    """The decision that a worker or a person has yet to answer."""

    route: str
    operation: str
    since: float
    listed_cost: float
    claims: list[str] = []
    is_check: bool = False
    """It is the required check of the action, and no other repair."""
    usual_seconds: float = 0.0


class Approval(msgspec.Struct, array_like=True):
    at: float
    lifetime: float


class Check(msgspec.Struct, array_like=True):
    """A checker's word, which holds for as long as what it saw is unchanged."""

    substance: str
    passed: bool
    reason: str | None = None
    claims: list[str] = []
    """Those that it was asked about."""


class Looked(msgspec.Struct, array_like=True):
    """One fact, as it was when the gate asked."""

    at: float
    about: str
    """A digest of the action and of the fact's settings."""
    value: bytes | None = None
    """JSON. None while it is asked for, and where the lookup failed."""


class SentOutcome(msgspec.Struct, array_like=True):
    """One outcome, as it was sent."""

    id: str
    source: str
    labels: Labels
    supersedes: str | None
    repairs: int
    """How many repairs the case had by then, which tells the version that `final_correct` judges."""


class Account(msgspec.Struct, array_like=True, omit_defaults=True):
    """What the figures need of a case. From `verdicts` on, only until it has ended."""

    stakes: list[float]
    """Of the draft's claims."""
    ending: Ending = "open"
    block: int = 0
    is_revised: bool = False
    last: Claims = []
    """The last version, where it is not the draft."""
    gaps: list[str] = []
    verdicts: list[str] = []
    was_repaired: bool = False
    was_sent_to_person: bool = False
    review_cost: float = 0.0
    reviewer_risk: float = 0.0
    declining_price: float = 0.0


class Case(msgspec.Struct, array_like=True):
    agent: str
    id: str | int
    ref: str
    draft_digest: str
    digest: str
    proposal: bytes
    """The current version, canonical. Emptied once nothing can ask for it again."""
    model: str | None
    family: str
    thread: str | None
    deadline: float | None
    shadow: bool
    traceparent: bytes | None
    phase: Phase = Phase.NEW
    due: float = 0.0
    step: int = 0
    """How many decisions the case has had."""
    round: int = 0
    level: str = ""
    claims: list[Scored] = []
    findings: list[Finding] = []
    failed_monitors: list[str] = []
    skipped_monitors: list[str] = []
    consulting: dict[str, list[str]] = {}
    """The claims that each slow monitor has yet to score."""
    consulted_at: float = 0.0
    request_id: str = ""
    waiting: Waiting | None = None
    repaired_by: str | None = None
    """The route whose result made the current version."""
    repair_failed: bool = False
    futile: list[str] = []
    """Operations that failed or changed nothing."""
    spent: float = 0.0
    approvals: dict[str, Approval] = {}
    release_id: str | None = None
    needs_confirmation: bool = False
    counted_failure: bool = False
    draft: bytes | None = None
    """The first version, kept for the auditor once it has been revised."""
    trace: Trace | None = None
    reports: list[SentOutcome] = []
    labels: Labels | None = None
    conversation: bytes = b""
    subject: str | None = None
    """A digest."""
    action: str | None = None
    """Until the trace has it: the name under which the draft's action is calibrated."""
    check: Check | None = None
    verdict: bool | None = None
    """Where the result that made the current version was a plain yes or no."""
    facts: dict[str, Looked] = {}
    lookups: int = 0
    """Rounds of them since the last decision."""
    resumes: Step = "decide"
    """What goes on when the facts have come."""
    grades: dict[str, int] = {}
    """Of the draft, by judge."""
    is_filed: bool = False
    """Under its subject, as it is for as long as it has content."""
    forget_at: float = 0.0
    """Where the content is due to go before the case does: when the case is."""
    action_check: Check | None = None
    """The reply to the required check. `check` has that to any other request on `verify`."""
    rewrites: int = 0
    """How often the checker has answered the required check with another action."""
    account: Account | None = None

    @property
    def key(self) -> str:
        return key_of(KIND, self.agent, self.ref)

    @property
    def decision_id(self) -> str:
        """Of the latest decision. It starts with `ref`, so a result finds its case without an index."""
        return DecisionId.spell(self.ref, self.draft_digest, self.step)

    @property
    def in_context(self) -> bytes:
        """The current version with its conversation."""
        return (
            b'{"conversation":%s,%s' % (self.conversation, self.proposal[1:])
            if self.conversation
            else self.proposal
        )

    @property
    def p_correct(self) -> float:
        return prod([claim.look.p for claim in self.claims]) if self.claims else 0.0
