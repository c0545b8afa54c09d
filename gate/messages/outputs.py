"""The messages that the gate writes.

The controller builds receipts as the structs of `receipts.py`, and the rest as plain dictionaries, for speed.
The tests hold every record to these models. Outputs may gain fields and codes,
so the models let unknown ones through.
"""

from datetime import UTC, datetime
from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel, ConfigDict, RootModel, model_validator

from gate.messages import receipts
from gate.messages.jsontext import encode
from gate.messages.receipts import Route

FORMAT = 1


def timestamp(seconds: float) -> str:
    return encode(datetime.fromtimestamp(seconds, UTC))[1:-1].decode()


def without_content(proposal_id: str | int, agent: str) -> bytes:
    """What stands for a proposal that was erased, or whose content has passed its retention."""
    return encode({"agent": agent, "id": proposal_id, "erased": True})


class Part(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True, protected_namespaces=())


class ExplainedFinding(Part):
    monitor: str
    """The monitor that found it."""
    code: str
    """What was found, as a reason code."""
    doubt: str
    """The kind of doubt, which chooses the repair."""
    blocks: bool
    """Whether it forbids the automatic answer."""
    claim: str | None
    """The id of the claim that it is about, if it is about one."""
    detail: str
    """What was found, in words."""


class ClaimSummary(Part):
    id: str
    """The claim's id."""
    p: float
    """The calibrated probability that it is right."""
    doubt: str
    """The kind of doubt about it, which chooses the repair."""


class Wording(Part):
    """The probability in the words of the family's audience."""

    phrase: str
    """The audience's phrase, such as "very likely"."""
    band: tuple[float, float]
    """The least and the most share of such answers that the phrase says are right."""
    edited_from: str | None = None
    """Where the gate changed how sure the text sounds: the digest of the version before."""


class Output(Part):
    format: int
    """The version of the outputs' format, which is 1."""


class AboutProposal(Output):
    proposal_id: str | int
    """The proposal's id."""
    agent: str
    """The agent that made the proposal."""


class Decision(AboutProposal):
    """Where a proposal goes next."""

    decision_id: str
    """The same on a replay: executors deduplicate on it."""
    round: int
    """How many machine repairs the proposal has had."""
    route: Route
    """Where the proposal goes, which is also the topic."""
    operation: str
    """What is to be done there, such as `release`, `search` or `approve`."""
    reason: str
    """Why, as a reason code."""
    p_correct: float
    """The product of the claims' probabilities; 0 where the proposal was declined before it was scored."""
    digest: str
    """The SHA-256 digest of this version of the proposal."""
    expires_at: datetime | None
    """When the gate stops waiting. On `answer` it is the proposal's deadline, if any."""
    proposal: dict[str, Any]
    """The current version. Except in an ending it has its `conversation`, which `digest` does not cover."""
    detail: str | None = None
    """The reason in words. It is not given on `answer`."""
    claims: list[ClaimSummary] = []
    """Each claim's probability. They are not given on `answer`."""
    findings: list[ExplainedFinding] = []
    """What the monitors found. They are not given on `answer`."""
    repair: list[str] = []
    """The claims to repair, riskiest first."""
    gaps: list[str] = []
    """The claims that a partial answer leaves out."""
    approvals: int | None = None
    """How many different reviewers must approve."""
    wording: Wording | None = None
    """The probability in words, where the family has an `audience`."""
    facts: dict[str, Any] = {}
    """For workers and reviewers: what was looked up, with null for a lookup that failed."""


class AuditRequest(AboutProposal):
    """Please label this proposal with an outcome."""

    decision_id: str
    """The decision that ended the proposal."""
    ending: Literal["answer", "declined", "shadow"]
    """How the proposal ended."""
    probability: float
    """The chance with which it was drawn for an audit."""
    claims: list[str]
    """The ids of the first draft's claims."""
    proposal: dict[str, Any]
    """The last version."""
    draft: dict[str, Any] | None = None
    """The first version, where it differs."""


class Receipt(RootModel[Any]):
    """The audit trail. It refers to content by digest and never copies it."""

    @model_validator(mode="after")
    def _is_declared(self) -> Self:
        msgspec.convert(self.root, receipts.Receipt)
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        (schema,), parts = msgspec.json.schema_components([receipts.Receipt], ref_template="{name}")

        def inlined(node: Any) -> Any:
            if isinstance(node, list):
                return [inlined(item) for item in node]
            if not isinstance(node, dict):
                return node
            return (
                inlined(parts[node["$ref"]]) if "$ref" in node else {k: inlined(v) for k, v in node.items()}
            )

        return {"title": "Receipt", "description": cls.__doc__, "oneOf": inlined(schema["anyOf"])}


class Alert(Output):
    """A change of standing, or a warning. A null model or family means all of them."""

    event: str
    """One of `withdrawn`, `reinstated`, `suspended`, `warning` and `resolved`."""
    agent: str
    """The agent that it is about."""
    model: str | None
    """The model that it is about, or null for all."""
    family: str | None
    """The family that it is about, or null for all."""
    cause: str
    """Why, as a code such as `miscalibration`."""
    time: float
    """When it happened, in Unix seconds."""
    route: str | None = None
    """The route that it is about, if any."""
    hold: str | None = None
    """The id of the hold that it is about."""
    evidence: dict[str, Any] = {}
    """The figures behind it, which depend on the cause."""


class DeadLetter(Output):
    """An input that was refused, with its bytes or the place where they are."""

    error: str
    """What was wrong, for people. Its words may change."""
    topic: str
    """The topic of the refused record."""
    time: float
    """When it was refused, in Unix seconds."""
    code: str | None = None
    """The kind of cause, for programs. Letters that were stored before there were codes have none."""
    revision: int | None = None
    """With the code `stale_revision`: the revision in force."""
    id: str | int | None = None
    """The message's id, if it could be read."""
    agent: str | int | None = None
    """The message's agent, if it could be read."""
    partition: int | None = None
    """On Kafka, the refused record's partition."""
    offset: int | None = None
    """On Kafka, the refused record's offset."""
    value_base64: str | None = None
    """The record's bytes. On Kafka, the offset stands in for bytes that are too large."""


class MonitorRequest(AboutProposal):
    """Asks a slow monitor to score some claims, or to look up a fact."""

    request_id: str
    """The id to send back in the reply."""
    monitor: str
    """The monitor's name in the policy."""
    expires_at: datetime
    """When the gate stops waiting for the reply."""
    settings: dict[str, Any]
    """The monitor's entry in the policy."""
    claims: list[dict[str, Any]]
    """The claims to score."""
    conversation: list[dict[str, Any]] | None = None
    """The proposal's conversation, if the monitor reads it."""
    lookup: dict[str, Any] | None = None
    """Asks for a fact, in place of scores: what to post to the `url` in `settings`."""


MODELS: dict[str, type[BaseModel]] = {
    "answer": Decision,
    "retrieve": Decision,
    "verify": Decision,
    "human": Decision,
    "declined": Decision,
    "audit": AuditRequest,
    "receipts": Receipt,
    "alerts": Alert,
    "dead-letter": DeadLetter,
    "monitor-requests": MonitorRequest,
}


def emptied(decision: dict[str, Any]) -> bytes:
    """The decision without the proposal, and without the details, findings and facts that may quote it."""
    kept = {name: it for name, it in decision.items() if name not in ("detail", "findings", "facts")}
    proposal = msgspec.Raw(without_content(decision["proposal_id"], decision["agent"]))
    return encode(kept | {"proposal": proposal})
