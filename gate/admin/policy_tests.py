"""Runs example proposals with expected routes through an embedded gate."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from gate import alert_log
from gate.authority.tool_results import Unknown, wanted_values
from gate.embedded import Gate, Internals
from gate.messages.content import read_arguments
from gate.messages.fields import Input, Instant, Name
from gate.messages.jsontext import encode, read_trusted
from gate.messages.problems import Problem
from gate.messages.record import Record
from gate.messages.turns import turns_of
from gate.policy.document import Document
from gate.policy.fields import Seconds, listed
from gate.policy.load import Edition, error_for, explain, policy_from
from gate.policy.model import Policy
from gate.scorers.request import ScorerError
from gate.store.sqlite import SqliteStore

_ENDS = ("answer", "retrieve", "verify", "human", "declined", "dead-letter")
Route = Literal["answer", "retrieve", "verify", "human", "declined", "dead-letter"]


class Expectation(Input):
    route: Annotated[list[Route], Field(min_length=1), BeforeValidator(listed)] | None = None
    authority: Literal["allow", "approval", "deny"] | None = None
    reason: Name | None = None
    operation: Name | None = None

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.route is None and self.authority is None:
            raise ValueError("needs route, authority or both")
        return self

    def __str__(self) -> str:
        if self.route is None:
            return _summary(f"the ruling {self.authority}", self.operation, self.reason)
        ruling = self.authority and f"the ruling {self.authority}"
        return _summary(" or ".join(self.route), self.operation, self.reason, ruling)


def _expectation(value: Any) -> Any:
    return {"route": value} if isinstance(value, str | list) else value


Expected = Annotated[Expectation, BeforeValidator(_expectation)]


Facts = dict[Name, Any]


class PolicyTestStep(Input):
    proposal: dict[str, Any]
    expect: Expected
    times: Annotated[int, Field(ge=1, le=10_000)] = 1
    after: Seconds | None = None
    facts: Facts | None = None


class PolicyTest(Input):
    name: Name
    now: Instant | None = None
    proposal: dict[str, Any] | None = None
    expect: Expected | None = None
    facts: Facts = {}
    steps: Annotated[list[PolicyTestStep], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if not (self.proposal is None) == (self.expect is None) != (self.steps is None):
            raise ValueError("needs either proposal and expect, or steps")
        return self


class Suite(Input):
    now: Instant | None = None
    tests: Annotated[list[PolicyTest], Field(min_length=1)]


class Verdict(NamedTuple):
    name: str
    failure: str | None


def run_tests(document: Document, edition: Edition, now: float) -> Iterator[Verdict]:
    try:
        suite = Suite.model_validate(document.value)
    except ValidationError as error:
        raise error_for(document, document.problems + explain(error, Suite, document)) from None
    if document.problems:
        raise error_for(document, document.problems)
    edition = _for_testing(edition)
    for at, example in enumerate(suite.tests):
        start = next(time for time in (example.now, suite.now, now) if time is not None)
        facts: Facts = {}
        # No test calls a service: a fact that it does not give is a lookup that fails.
        lookups = {
            name: partial(_given, facts, name) for name, it in edition.policy.facts.items() if not it.tools
        }
        with alert_log.silenced(), Gate(edition, SqliteStore(None), facts=lookups) as gate:
            problem = _first_failure(gate, example, start, facts)
        failure = problem and document.describe(Problem(("tests", at, *problem.path), problem.text))
        yield Verdict(example.name, failure or None)


def _given(facts: Facts, name: str, _: object) -> Any:
    if (fact := facts.get(name)) is None:
        raise ScorerError("the test gives no such fact")
    return fact


def _for_testing(edition: Edition) -> Edition:
    """The same routing, with no need of private keys and no route left to a draw."""
    fields = read_trusted(edition.source) | {"shadow": False}
    for name, agent in fields["agents"].items():
        fields["agents"][name] = {
            key: it for key, it in (agent or {}).items() if key not in ("keys", "shadow")
        }
    learning = fields.setdefault("learning", {})
    learning["exploration"] = learning.get("exploration", {}) | {"rate": 0}
    return policy_from(fields)


def _first_failure(gate: Gate, example: PolicyTest, now: float, facts: Facts) -> Problem | None:
    steps = example.steps or [
        PolicyTestStep.model_validate({"proposal": example.proposal, "expect": example.expect})
    ]
    for at, step in enumerate(steps):
        facts.clear()
        facts |= example.facts | (step.facts or {})
        if unknown := sorted(facts.keys() - Internals(gate).policy.facts.keys()):
            return Problem(("facts",), f"the policy has no fact {unknown[0]!r}")
        try:
            proposal = _with_results(step.proposal, Internals(gate).policy, facts)
        except ValueError as error:
            return Problem(("steps", at) if example.steps else (), str(error))
        now += step.after or 0
        gate.tick(now)
        for turn in range(1, step.times + 1):
            records = gate.handle("proposals", encode({"id": f"test-{at}-{turn}"} | proposal), now)
            end = next((record for record in reversed(records) if record.topic in _ENDS), None)
            got = read_trusted(end.value) | {"route": end.topic} if end else {"route": "no decision"}
            ruling = _ruling(records)
            if not _meets(got, ruling, step.expect):
                said = _summary(got["route"], got.get("operation"), got.get("reason"))
                if step.expect.authority and ruling:
                    said = f"{_summary('the ruling ' + ruling['verdict'], ruling['reason'])} and {said}"
                text = f"expected {step.expect}, got {said}"
                if why := got.get("error") or got.get("detail"):
                    text += f": {why}"
                if step.times > 1:
                    text += f" (on turn {turn} of {step.times})"
                return Problem(("steps", at) if example.steps else (), text)
    return None


def _with_results(proposal: dict[str, Any], policy: Policy, facts: Facts) -> dict[str, Any]:
    """The conversation ends in a call and its result for each tool's fact that the test gives."""
    turns, action = turns_of(proposal.get("conversation") or []), proposal.get("action")
    arguments = read_arguments(action.get("arguments")) if isinstance(action, dict) else None
    for name, it in policy.facts.items():
        if it.tools and facts.get(name) is not None:
            with suppress(Unknown):
                call = {"name": it.tools[0], "arguments": wanted_values(it, arguments or {}, facts)}
                turns.append({"role": "assistant", "tool_calls": [call]})
                turns.append({"role": "tool", "name": it.tools[0], "content": encode(facts[name]).decode()})
    return proposal | {"conversation": turns} if turns else proposal


def _ruling(records: list[Record]) -> dict[str, Any]:
    receipts = (read_trusted(it.value) for it in reversed(records) if it.topic == "receipts")
    return next((it["authority"] for it in receipts if "authority" in it), {})


def _meets(got: dict[str, Any], ruling: dict[str, Any], expected: Expectation) -> bool:
    """Without a route, the reason is that of the ruling."""
    return (
        (expected.route is None or got["route"] in expected.route)
        and expected.authority in (None, ruling.get("verdict"))
        and expected.reason in (None, (got if expected.route else ruling).get("reason"))
        and expected.operation in (None, got.get("operation"))
    )


def _summary(route: str, *details: str | None) -> str:
    given = ", ".join(filter(None, details))
    return f"{route} ({given})" if given else route
