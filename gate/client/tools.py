"""Gates a tool call that is known only by its name and JSON arguments. A refusal is for the model."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from gate.client.asynchronous import AsyncClient
from gate.client.blocking import Client
from gate.client.endings import DECIDE_SECONDS
from gate.client.exchange import as_json
from gate.client.guard import GuardOptions
from gate.client.messages import Decision, Declined, Failed, Pending, Proposal
from gate.messages.turns import turns_of
from gate.refusals import edit_notice, refusal
from gate.transport.errors import ClientError

T = TypeVar("T")
Arguments = dict[str, Any]
More = Proposal | Callable[[Any], Proposal] | None
"""More fields for each proposal, or a function that makes them from the framework's context."""


class NotRun(Exception):
    """Its text tells the model why, and what would mend it."""


class ToolError(Failed):
    """For a tool that reports its failure as a result, which is then returned."""

    def __init__(self, result: Any) -> None:
        super().__init__("the tool reported an error")
        self.result = result


class ToolRaised(Exception):
    """For an exception that the framework has turned into a result. The tool may have acted before it."""

    def __init__(self, result: Any) -> None:
        super().__init__("the tool raised an exception")
        self.result = result


@dataclass(frozen=True)
class ToolGate:
    client: Client | AsyncClient
    more: More = None
    timeout: float | None = DECIDE_SECONDS

    def fields(self, context: Any, seen: Mapping[str, Any]) -> dict[str, Any]:
        """`seen` are the proposal's fields that the framework knows."""
        more = self.more(context) if callable(self.more) else self.more
        return {**seen, **(more or {})}

    def call(self, name: str, arguments: Mapping[str, Any], context: Any, **seen: Any) -> "GatedCall[Any]":
        return GatedCall(self, name, arguments, self.fields(context, seen), {"timeout": self.timeout})


@dataclass
class GatedCall(Generic[T]):
    gate: ToolGate
    name: str
    arguments: Mapping[str, Any]
    fields: Any
    options: GuardOptions
    has_started: bool = False
    notice: str = ""
    """Once it has started: what the model must be told, if the arguments were edited."""

    def known_as(self, call_id: object, *, patience: float | None = None, may_repeat: bool = False) -> Self:
        """So that it finds its proposal again. Ids mean nothing outside a thread."""
        if call_id and self.fields.get("thread") is not None:
            self.options |= {"call_id": lambda _: call_id, "patience": patience, "may_repeat": may_repeat}
        return self

    def run(self, tool: Callable[[Arguments], T]) -> T:
        """Raises NotRun, Pending, or what the tool raises."""

        def start(**arguments: Any) -> T:
            return tool(self._start(arguments))

        guarded = self._guarded(start)
        try:
            return guarded(**self.arguments)  # type: ignore[no-any-return]
        except Exception as error:
            return self._result_of(error)

    async def run_async(self, tool: Callable[[Arguments], Awaitable[T]]) -> T:
        async def start(**arguments: Any) -> T:
            return await tool(self._start(arguments))

        guarded = self._guarded(start)
        try:
            return await guarded(**self.arguments)  # type: ignore[no-any-return]
        except Exception as error:
            return self._result_of(error)

    def _guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        options: GuardOptions = {**self.options, "name": self.name, "proposal": self.fields}
        return self.gate.client.guard(**options)(function)

    def _start(self, released: Arguments) -> Arguments:
        self.has_started = True
        arguments = dict(json.loads(as_json(released)))  # an edit may hold exact decimals
        self.notice = edit_notice(json.loads(as_json(self.arguments)), arguments)
        return arguments

    def _result_of(self, error: Exception) -> T:
        if isinstance(error, ToolError | ToolRaised):
            return error.result  # type: ignore[no-any-return]
        if self.has_started or isinstance(error, Pending):
            raise error
        if not isinstance(error, ClientError | ValueError | TypeError):
            raise error
        if isinstance(error, Declined) and not error.decision.is_released:
            raise NotRun(refusal(self.name, _fields(error.decision))) from error
        raise NotRun(f"{self.name} was not run: {error}") from error


def _fields(decision: Decision) -> dict[str, Any]:
    return decision.model_dump(include={"reason", "detail", "findings"})


def place_in(conversation: Iterable[Any] | None) -> list[object]:
    """Some models number their calls afresh in each turn. Instructions may hold the time, so do not count."""
    turns = [it for it in turns_of(conversation or ()) if it["role"] != "system"]
    return [len(turns), [it.get("content") for it in turns if it["role"] == "user"][-1:]]
