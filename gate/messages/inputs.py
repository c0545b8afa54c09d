"""The messages that the gate reads, one model per input topic."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gate.messages import limits
from gate.messages.content import Action, Claim, ClaimFields, SelfAssessment, Turn
from gate.messages.fields import Id, Input, Instant, Name, Probability, Quantity, Revision

GUARDED = "gate.guarded"
"""In a proposal's metadata: whoever proposed the action runs it too, so no executor may."""
RESUMABLE = "gate.resumable"
"""In a guarded call's metadata: its caller may leave during the review, and come back for the release."""
READ_ONLY = "gate.read_only"
"""In a guarded call's metadata: its caller, who also reports its effect, says that it changes nothing."""
AWAITED_UNTIL = "gate-awaited-until"
"""A header of a guarded proposal on Kafka: unless it comes again by this time, its caller has gone."""


class Sent(Input):
    sent_at: Instant | None = None
    """When the message was sent. Under a signature, it keeps an old copy from counting as new."""


class Content(ClaimFields):
    """The part of a proposal that a worker or a reviewer may revise."""

    claims: Annotated[list[Claim], Field(max_length=limits.CLAIMS)] | None = None
    """The statements that are scored one by one."""
    action: Action | None = None
    """The tool call to be made."""

    @property
    def states_content(self) -> bool:
        return not (self.text is None and self.claims is None and self.action is None)

    @model_validator(mode="after")
    def _claim_ids_differ(self) -> Self:
        if self.claims and len(self.claims) > 1:
            ids = {str(at if claim.id is None else claim.id) for at, claim in enumerate(self.claims, 1)}
            if len(ids) < len(self.claims):
                raise ValueError("two claims have the same id (a claim without one is named by its position)")
        return self


REVISABLE = frozenset(Content.model_fields)


class Proposal(Sent, Content):
    """Work that an agent wants released. It needs one of `text`, `claims` and `action`."""

    id: Id
    """Your id for the proposal, unique for this agent. Sending the same one again does nothing."""
    agent: Name
    """The agent's name in the policy."""
    model: Name | None = None
    """The model or prompt version that wrote it. Each is calibrated apart."""
    family: Name | None = None
    """The kind of work, such as `billing`. It sets the stake, and each is calibrated apart."""
    thread: Id | None = None
    """Ties together the steps of one task, for `after`, budgets and the breaker."""
    subject: Id | None = None
    """The person whom it is for or about. Receipts hold only a digest."""
    conversation: Annotated[list[Turn], Field(max_length=limits.TURNS)] | None = None
    """What came before. Workers, reviewers and auditors get it; endings and receipts do not."""
    deadline: Instant | None = None
    """Nothing is released from this time on."""
    self_assessment: SelfAssessment | None = None
    """The agent's view of its own fitness for the task. It can only add caution."""
    metadata: dict[str, Any] | None = None
    """Passed through untouched."""

    @model_validator(mode="after")
    def _proposes_something(self) -> Self:
        if not (self.claims or self.action or (self.text and not self.text.isspace())):
            raise ValueError("a proposal needs one of text, claims and action")
        return self


class Cancellation(Sent):
    """Takes a proposal back, unless it has ended. It is sent on `proposals`, and may come first."""

    id: Id
    """Your id for this message. Sending the same one again does nothing."""
    agent: Name
    """The agent that made the proposal."""
    cancels: Id
    """The proposal's id."""
    metadata: dict[str, Any] | None = None
    """Any data of your own."""


class Result(Sent, Content):
    """A worker's report on a `retrieve` or `verify` decision, or an executor's on an `answer`."""

    id: Id
    """Your id for this message. Sending the same one again does nothing."""
    agent: Name
    """The agent that made the proposal."""
    decision_id: Name
    """The decision that asked for the work."""
    status: Literal["done", "failed", "unknown", "started"]
    """How the work ended. `started` only leaves a receipt, so that one of several takers acts."""
    taker: Name | None = None
    """With `started`: a word of the sender's own. The receipt has the winner's."""
    worker: Name | None = None
    """Needed where the policy lists `workers`."""
    cost: Quantity | None = None
    """What the work really cost, in the policy's unit."""
    seconds: Quantity | None = None
    """How long the work really took."""
    error: str | None = None
    """Why the work failed."""
    correct: bool | None = None
    """A checker's plain yes or no on the version that it was sent."""
    reason: Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)] | None = None
    """Why not, for the agent and the reviewer."""
    metadata: dict[str, Any] | None = None
    """Any data of your own."""

    @model_validator(mode="after")
    def _a_no_revises_nothing(self) -> Self:
        if self.correct is False and self.states_content:
            raise ValueError("correct is false, so send no text, claims or action; or send the mended ones")
        return self


class Review(Sent, Content):
    """A person's verdict on a `human` decision. An edit carries the revised fields."""

    id: Id
    """Your id for this message. Sending the same one again does nothing."""
    agent: Name
    """The agent that made the proposal."""
    decision_id: Name
    """The decision that asked for the review."""
    digest: Name
    """That decision's `digest`, which ties the verdict to the version that was shown."""
    reviewer: Name
    """The person's name."""
    verdict: Literal["approve", "reject", "edit"]
    """What the person decided."""
    note: str | None = None
    """The reviewer's comment. With a rejection, it reaches the agent as `detail`."""
    metadata: dict[str, Any] | None = None
    """Any data of your own."""

    @model_validator(mode="after")
    def _only_edits_revise(self) -> Self:
        revised = sorted(
            name for name in REVISABLE & self.model_fields_set if getattr(self, name) is not None
        )
        if self.verdict == "edit" and not revised:
            raise ValueError("an edit needs the revised text, claims or action")
        if self.verdict != "edit" and revised:
            raise ValueError(f'{", ".join(revised)} can only be revised with the verdict "edit"')
        return self


class Judgement(Input):
    correct: bool | None = None
    """Whether the first draft was right."""
    final_correct: bool | None = None
    """Whether the last version was right."""
    claims: Annotated[dict[Name, bool], Field(max_length=limits.CLAIMS + 1)] | None = None
    """Whether each claim of the first draft was right, by claim id."""

    @model_validator(mode="after")
    def _judges_something(self) -> Self:
        has_score = getattr(self, "score", None) is not None
        if self.correct is None and self.final_correct is None and not (self.claims or has_score):
            raise ValueError("needs one of correct, final_correct and claims")
        if self.correct and not all((self.claims or {}).values()):
            raise ValueError("correct is true, but claims marks one as wrong")
        return self


class Outcome(Sent, Judgement):
    """What turned out to be true of a proposal."""

    id: Id
    """Your id for this message. Sending the same one again does nothing."""
    agent: Name
    """The agent that made the proposal."""
    proposal_id: Id | None = None
    """The proposal that is judged."""
    thread: Id | None = None
    """In place of `proposal_id`: it judges the thread's proposals so far."""
    source: Literal["audit", "review", "complaint", "judge"]
    """Where the judgement comes from, which decides whether the gate learns from it."""
    score: Probability | None = None
    """A judge's grade of the first draft, in place of `correct`: 1 is surely right."""
    reporter: Name | None = None
    """The sender's name in the policy's `outcome_sources`; `source` where absent."""
    supersedes: Id | None = None
    """The id of the outcome that this one corrects."""
    metadata: dict[str, Any] | None = None
    """Any data of your own."""

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.proposal_id is None) == (self.thread is None):
            raise ValueError("needs either proposal_id or thread")
        if self.score is not None and (self.source != "judge" or self.correct is not None):
            raise ValueError("score is for the source judge, in place of correct")
        if self.thread is not None and (self.claims or self.final_correct is not None):
            raise ValueError("a thread is judged as a whole, by correct or score")
        return self


def superseded(outcomes: Iterable[tuple[str, str | int | None]]) -> set[str]:
    """Of one case's ids in their order, each with the id that it supersedes: those that no longer count.

    Of several that correct the same outcome, the last stands.
    """
    corrections = [(id, str(old)) for id, old in outcomes if old is not None and str(old) != id]
    last = {old: id for id, old in corrections}
    return set(last) | {id for id, old in corrections if last[old] != id}


class PastRepair(Content):
    route: Literal["retrieve", "verify"]
    """The route that made the repair."""


class Example(Judgement):
    """One labelled case from before the gate was deployed."""

    draft: Content
    """What the agent proposed."""
    model: Name | None = None
    """The model that wrote it."""
    family: Name | None = None
    """The kind of work."""
    conversation: Annotated[list[Turn], Field(max_length=limits.TURNS)] | None = None
    """What came before the draft."""
    repair: PastRepair | None = None
    """What a worker made of the draft; `final_correct` judges it."""


class Control(Sent):
    """An operator's command. Without `agent` it reaches every partition."""

    id: Id
    """Your id for this message. Sending the same one again does nothing."""
    operator: Name
    """The sender's name."""
    command: Literal["withdraw", "reinstate", "set_policy", "calibrate", "erase"]
    """What to do."""
    agent: Name | None = None
    """Limits the command to this agent."""
    model: Name | None = None
    """Limits `withdraw` or `reinstate` to this model."""
    family: Name | None = None
    """Limits `withdraw` or `reinstate` to this family."""
    route: Literal["retrieve", "verify"] | None = None
    """Suspend or reinstate this repair route, not the automatic answer."""
    cause: Literal["operator", "drift"] | None = None
    """For `reinstate`: end only the withdrawal of exactly this scope that an operator, or the gate, made."""
    hold: Name | None = None
    """For `reinstate`, in place of a scope: the id of the one hold to end."""
    note: Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)] | None = None
    """Why, for the receipt."""
    policy: dict[str, Any] | None = None
    """For `set_policy`: the whole policy, with a higher revision than the one in force."""
    rollback_to: Revision | None = None
    """For `set_policy`, in place of `policy`: an earlier revision, to be put in force again."""
    revision: Revision | None = None
    """With `rollback_to`: its new revision. Where absent, one above the revision in force."""
    examples: Annotated[list[Example], Field(max_length=limits.EXAMPLES)] | None = None
    """For `calibrate`."""
    subject: Id | None = None
    """For `erase`: the person, as proposals name them."""
    metadata: dict[str, Any] | None = None
    """Any data of your own."""

    @model_validator(mode="after")
    def _fits_command(self) -> Self:
        if (self.policy is not None) + (self.rollback_to is not None) != (self.command == "set_policy"):
            raise ValueError("policy goes with the command set_policy, which needs it or else rollback_to")
        if self.revision is not None and self.rollback_to is None:
            raise ValueError("revision goes with rollback_to")
        if self.cause is not None and self.command != "reinstate":
            raise ValueError("cause goes with the command reinstate")
        if self.hold is not None and (self.command != "reinstate" or self.agent is None):
            raise ValueError("hold goes with the command reinstate, and needs an agent")
        if self.hold is not None and (self.model or self.family or self.route or self.cause):
            raise ValueError("hold names what to end, so it takes no model, family, route or cause")
        if self.command == "set_policy" and self.agent is not None:
            raise ValueError("set_policy holds for every agent, so it takes no agent")
        if (self.command == "calibrate") != (self.examples is not None):
            raise ValueError("examples go with the command calibrate, which needs them")
        if (self.command == "erase") != (self.subject is not None):
            raise ValueError("subject goes with the command erase, which needs it")
        if self.command == "erase" and (self.agent or self.model or self.family or self.route):
            raise ValueError("erase holds for every agent, so it takes no agent, model, family or route")
        if self.command == "calibrate" and self.agent is None:
            raise ValueError("calibrate needs an agent")
        return self


class MonitorReply(Sent):
    """A slow monitor's scores for one request on `monitor-requests`."""

    id: Id
    """Your id for this message. Sending the same one again does nothing."""
    agent: Name
    """The agent that made the proposal."""
    request_id: Name
    """The request that this answers."""
    monitor: Name
    """The monitor's name, as in the request."""
    status: Literal["done", "failed"]
    """Whether the monitor did its work."""
    signals: Annotated[
        dict[Name, Annotated[dict[Name, float], Field(max_length=limits.SIGNALS)]],
        Field(max_length=limits.CLAIMS + 1),
    ] = {}
    """Scores by claim id, then by signal name."""
    reason: Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)] | None = None
    """Why, in words. It becomes the detail of the monitor's findings."""
    fact: dict[str, Any] | None = None
    """In place of scores, for a request with a `lookup`."""
    error: Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS)] | None = None
    """Why it failed."""


Message = Proposal | Cancellation | Result | Review | Outcome | Control | MonitorReply

MODELS: dict[str, type[Message]] = {
    "proposals": Proposal,
    "results": Result,
    "reviews": Review,
    "outcomes": Outcome,
    "control": Control,
    "monitor-replies": MonitorReply,
}
