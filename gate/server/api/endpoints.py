"""Every endpoint of the API, declared once for the router and for the OpenAPI document."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, RootModel

from gate.messages import inputs, outputs
from gate.server.api.call import Call
from gate.server.api.handlers import Api, Reply
from gate.server.callers import Role


class Error(BaseModel):
    error: str
    code: str | None = None
    """As in a dead letter, where the gate refuses the message or would."""
    revision: int | None = None


class Undecided(BaseModel):
    """There is no decision yet. In shadow mode there will be none."""

    proposal_id: str
    agent: str
    route: None
    shadow: bool
    decision_id: str | None = None
    """In shadow mode: what a result refers to."""
    reason: str | None = None
    """In shadow mode: the reason for what the gate would have done."""


class Taken(BaseModel):
    """The gate has it, or on Kafka the broker has."""

    id: str | int


class Caller(BaseModel):
    name: str
    roles: list[Role]
    agents: dict[str, list[str]] | None = None
    """For each role that is limited, the agents that it is limited to."""


class Latest(RootModel[outputs.Decision | Undecided]):
    """The latest decision of a proposal that has not ended."""


class Work(RootModel[list[outputs.Decision | outputs.AuditRequest]]):
    """Leased to the caller."""


class Status(RootModel[dict[str, Any]]):
    """What `gate status --json` prints."""


class Receipts(BaseModel):
    """Oldest first. A page may be empty; the last has no `next`."""

    receipts: list[outputs.Receipt]
    next: int | None


class Actions(BaseModel):
    """A page may be empty; the last has no `next`."""

    decisions: list[outputs.Decision]
    next: int | None


class PolicyInForce(BaseModel):
    policy: dict[str, Any] | None
    """Null on Kafka, where the workers hold it."""


class Endpoint(NamedTuple):
    method: str
    path: str
    handler: Callable[[Api, Call], Awaitable[Reply]]
    summary: str
    roles: tuple[Role, ...]
    replies: dict[int, type[BaseModel]]
    parameters: tuple[str, ...] = ()
    body: type[BaseModel] | None = None
    filled: tuple[str, ...] = ()
    """The fields of the body that the server fills in."""


_AGENT, _WORKER, _EXECUTOR, _REVIEWER, _REPORTER, _OPERATOR, _ = Role
_ENDING: dict[int, type[BaseModel]] = {200: outputs.Decision, 202: Latest}
_TAKEN: dict[int, type[BaseModel]] = {200: outputs.Receipt, 202: Taken}

ENDPOINTS = (
    Endpoint(
        "POST",
        "/v1/proposals",
        Api.propose,
        "Propose. The same proposal again gets the same reply",
        (_AGENT,),
        _ENDING,
        ("wait",),
        inputs.Proposal,
        ("id", "agent"),
    ),
    Endpoint(
        "GET",
        "/v1/proposals/{id}",
        Api.fetch,
        "Fetch or await a proposal's ending",
        (_AGENT, _REVIEWER, _OPERATOR),
        _ENDING,
        ("id", "wait", "agent"),
    ),
    Endpoint(
        "DELETE",
        "/v1/proposals/{id}",
        Api.cancel,
        "Cancel a proposal, and get its ending, whichever it is",
        (_AGENT,),
        _ENDING,
        ("id",),
    ),
    Endpoint(
        "GET",
        "/v1/work/{route}",
        Api.work,
        "Lease work",
        (_WORKER, _EXECUTOR, _REVIEWER, _REPORTER),
        {200: Work},
        ("route", "wait", "limit", "lease", "start"),
    ),
    Endpoint(
        "POST",
        "/v1/results",
        Api.result,
        "Report on a repair or a release. An agent reports only on its own guarded releases",
        (_WORKER, _EXECUTOR, _AGENT),
        {202: Taken},
        (),
        inputs.Result,
        ("id", "agent", "worker"),
    ),
    Endpoint(
        "POST",
        "/v1/reviews",
        Api.review,
        "Give a verdict",
        (_REVIEWER,),
        _TAKEN,
        (),
        inputs.Review,
        ("id", "agent", "reviewer"),
    ),
    Endpoint(
        "POST",
        "/v1/outcomes",
        Api.outcome,
        "Label a proposal or a thread",
        (_REPORTER, _REVIEWER),
        _TAKEN,
        (),
        inputs.Outcome,
        ("id", "reporter"),
    ),
    Endpoint(
        "POST",
        "/v1/control",
        Api.control,
        "Send a command",
        (_OPERATOR,),
        _TAKEN,
        (),
        inputs.Control,
        ("id", "operator"),
    ),
    Endpoint("GET", "/v1/status", Api.status, "Each agent's standing", (_OPERATOR, _REVIEWER), {200: Status}),
    Endpoint(
        "GET",
        "/v1/receipts",
        Api.receipts,
        "The receipts of the proposals that the server keeps, a page at a time",
        (_OPERATOR, _REVIEWER),
        {200: Receipts},
        ("after", "since", "agent"),
    ),
    Endpoint(
        "GET",
        "/v1/actions",
        Api.actions,
        "The decisions on actions whose content the server keeps, a page at a time",
        (_OPERATOR,),
        {200: Actions},
        ("after", "since"),
    ),
    Endpoint("GET", "/v1/policy", Api.policy, "The policy in force", (_OPERATOR,), {200: PolicyInForce}),
    Endpoint("GET", "/v1/caller", Api.caller, "Whose token this is", tuple(Role), {200: Caller}),
)
