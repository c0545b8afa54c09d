"""Turns each call of a function into a proposal, and runs it only as it was released."""

import functools
import inspect
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from string import Formatter
from typing import Any, Protocol, TypedDict, cast, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter

from gate.client.actions import Arguments, Derived, action_of, filled
from gate.client.contexts import WithUnseen, is_context
from gate.client.endings import DECIDE_SECONDS, Unclaimed
from gate.client.exchange import as_json
from gate.client.messages import ActionDict, Decision, Declined, Failed, Proposal
from gate.client.resuming import SameCall
from gate.client.workers import Status, describe
from gate.messages.fields import read_amount
from gate.messages.inputs import GUARDED
from gate.messages.jsontext import read_trusted
from gate.transport.errors import ClientError

Step = Coroutine[Any, Any, Any]

_NOT_RUN = "the caller had stopped waiting, so nothing ran"

_log = logging.getLogger(__name__)


class GuardOptions(TypedDict, total=False):
    name: str
    """The action's name in the policy; the function's where absent."""
    resource: Derived
    amount: Derived
    idempotency_key: Derived
    purpose: str
    family: str
    timeout: float | None
    unseen: Collection[str]
    """Parameters that go to the function as they are, and not to the gate: a connection, a secret."""
    proposal: Proposal | Callable[[Arguments], Proposal]
    """More fields, such as the model and its confidence."""
    call_id: Derived
    """The same call under the same id, from any process, finds the same proposal."""
    patience: float | None
    """With `call_id`: after this many seconds the call raises `Pending`, and its proposal stays open."""
    may_repeat: bool
    """With `call_id`: a call that another process has started is proposed anew, and not refused."""


class _Caller(Protocol):
    async def _decide(
        self,
        proposal: Proposal,
        seconds: float | None,
        traceparent: str | None,
        unclaimed: Unclaimed,
        call: SameCall | None,
    ) -> Decision: ...

    async def result(self, decision: Decision, status: Status, *, error: str | None) -> None: ...


class Guard:
    def __init__(self, client: _Caller, function: Callable[..., Any], options: GuardOptions) -> None:
        if unknown := sorted(options.keys() - GuardOptions.__annotations__.keys()):
            raise TypeError(
                f"{unknown[0]} is not one of guard's options: {', '.join(GuardOptions.__annotations__)}"
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator acts after it has returned, so it cannot be guarded")
        self._client, self._function, self._options = client, function, options
        self._name = options.get("name") or function.__name__
        self._signature = inspect.signature(function)
        self._parameters = self._signature.parameters
        self._listed = {*options.get("unseen", ()), *({"self", "cls"} & set(list(self._parameters)[:1]))}
        self._rest = next((it.name for it in self._parameters.values() if it.kind is it.VAR_KEYWORD), None)
        self._adapters: dict[str, TypeAdapter[Any]] = {}
        self._check_names()

    def blocking(self, wait: Callable[[Step], Any]) -> Callable[..., Any]:
        def report(decision: Decision, error: BaseException | None) -> None:
            with _quietly():
                wait(self._report(decision, error))

        @functools.wraps(self._function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            released: list[Decision] = []
            try:
                decision, call = wait(self._release(*self._draft(args, kwargs), released))
            except BaseException:
                for decision in released:
                    report(decision, Failed(_NOT_RUN))
                raise
            try:
                value = self._function(*call.args, **call.kwargs)
            except BaseException as error:
                report(decision, error)
                raise
            # What returns an awaitable has not acted yet.
            if not inspect.isawaitable(value):
                report(decision, None)
            return value

        return guarded

    def asynchronous(self, bridge: Callable[[Step], Awaitable[Any]]) -> Callable[..., Any]:
        async def report(decision: Decision, error: BaseException | None) -> None:
            with _quietly():
                await bridge(self._report(decision, error))

        @functools.wraps(self._function)
        async def guarded(*args: Any, **kwargs: Any) -> Any:
            released: list[Decision] = []
            try:
                decision, call = await bridge(self._release(*self._draft(args, kwargs), released))
            except BaseException:
                for decision in released:
                    await report(decision, Failed(_NOT_RUN))
                raise
            try:
                value = await self._function(*call.args, **call.kwargs)
            except BaseException as error:
                await report(decision, error)
                raise
            await report(decision, None)
            return value

        return guarded

    def _check_names(self) -> None:
        options, seen = self._options, self._parameters.keys() - self._listed
        named = [amount] if isinstance(amount := options.get("amount"), str) else []
        for template in (options.get("resource"), options.get("idempotency_key")):
            if isinstance(template, str):
                fields = (field for _, field, _, _ in Formatter().parse(template) if field is not None)
                named += [field.partition("[")[0] for field in fields]
        if missing := sorted(
            (self._listed - self._parameters.keys()) | (set() if self._rest else set(named) - seen)
        ):
            raise TypeError(f"{self._name} has no parameter {missing[0]!r} for guard to use")

    @functools.cached_property
    def _unseen(self) -> set[str]:
        """At the first call, when the annotations' forward references can be resolved."""
        rest = self._parameters.keys() - self._listed
        return self._listed | {
            it for it in rest if is_context(self._resolved(self._parameters[it].annotation))
        }

    def _new_adapter(self, parameter: Parameter) -> TypeAdapter[Any]:
        hint = Any if parameter.annotation is Parameter.empty else self._resolved(parameter.annotation)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            hint = tuple[hint, ...]  # type: ignore[valid-type]
        elif parameter.default is None:
            hint = hint | None
        try:
            return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))
        except PydanticUserError:  # a model or a dataclass, which has a configuration of its own
            return TypeAdapter(hint)

    def _resolved(self, annotation: Any) -> Any:
        holder = type("Holder", (), {"__annotations__": {"it": annotation}})
        scope = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            return get_type_hints(holder, scope, scope, include_extras=True)["it"]
        except (NameError, AttributeError):
            return Any

    def _draft(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Proposal, dict[str, Any]]:
        """The proposal, and the values of the parameters that it leaves out."""
        call = self._signature.bind(*args, **kwargs)
        call.apply_defaults()
        values = dict(call.arguments)
        unseen = {name: values.pop(name) for name in self._unseen}
        if self._rest in values:
            values |= values.pop(self._rest)
        arguments = {name: self._written(name, value) for name, value in values.items()}
        options, action = self._options, self._action(arguments)
        if "idempotency_key" in options:
            action["idempotency_key"] = filled(options["idempotency_key"], WithUnseen(arguments, unseen))
        action["purpose"] = options.get("purpose")
        more = options.get("proposal", Proposal())
        more = more(WithUnseen(arguments, unseen)) if callable(more) else more
        metadata = {**(more.get("metadata") or {}), GUARDED: True}
        return {"family": options.get("family"), **more, "action": action, "metadata": metadata}, unseen

    def _action(self, arguments: Arguments) -> ActionDict:
        return action_of(self._name, arguments, self._options.get("resource"), self._options.get("amount"))

    def _adapter(self, name: str) -> TypeAdapter[Any]:
        owner = name if name in self._parameters and name not in self._unseen else self._rest
        if owner is None or owner in self._unseen:
            raise ValueError(f"{self._name} takes no argument {name!r} from the gate")
        if owner not in self._adapters:
            self._adapters[owner] = self._new_adapter(self._parameters[owner])
        return self._adapters[owner]

    def _written(self, name: str, value: Any) -> Any:
        """As JSON, from which the function must get back the same value."""
        try:
            adapter = self._adapter(name)
            value = adapter.validate_python(value)
            written = read_trusted(as_json(adapter.dump_python(value, by_alias=True)))
            if adapter.validate_python(written) != value:
                raise ValueError(f"a {type(value).__name__} does not come back from JSON as it was")
        except Exception as error:  # pydantic has many for a type that it cannot handle
            raise TypeError(
                f"{self._name} cannot propose its argument {name!r} "
                f"(annotate its type, or list it in unseen=[{name!r}]): {error}"
            ) from None
        return written

    async def _release(
        self, proposal: Proposal, unseen: dict[str, Any], released: list[Decision]
    ) -> tuple[Decision, inspect.BoundArguments]:
        """Adds to `released`, for a caller who is interrupted just as this returns."""
        seconds = self._options.get("timeout", DECIDE_SECONDS)
        traceparent = cast(dict[str, Any], proposal).pop("traceparent", None)
        options, same = self._options, None
        if "call_id" in options:
            arguments = cast(Arguments, cast(ActionDict, proposal["action"])["arguments"])
            id = str(filled(options["call_id"], WithUnseen(arguments, unseen)))
            same = SameCall(id, options.get("patience"), options.get("may_repeat", False))
        decision = await self._client._decide(
            proposal, seconds, traceparent, lambda release: self._report(release, Failed(_NOT_RUN)), same
        )
        if not decision.is_released:
            causes = dict.fromkeys([decision.detail, *(it.detail for it in decision.findings if it.blocks)])
            detail = "".join(f": {it}" for it in causes if it)
            raise Declined(f"{self._name} was declined ({decision.reason}){detail}", decision)
        obstacle = "came after its deadline"
        if not decision.has_expired:
            try:
                call = self._call_for(decision.action or {}, unseen)
            except Exception as error:
                obstacle = f"does not fit it: {error}"
            else:
                released.append(decision)
                return decision, call
        await self._report(decision, Failed(f"the release {obstacle}"))
        raise Declined(f"{self._name} was not run, as its release {obstacle}", decision)

    def _call_for(self, released: Mapping[str, Any], unseen: dict[str, Any]) -> inspect.BoundArguments:
        """An edit may have changed anything, and authority ruled on the name, the resource and the amount."""
        arguments = released.get("arguments") or {}
        implied = self._action(arguments)
        for field in ("name", "resource", "amount"):
            ruled, meant = released.get(field), implied.get(field)
            if field == "amount" and ruled is not None and meant is not None:
                ruled, meant = read_amount(ruled), read_amount(meant)
            if ruled != meant:
                raise ValueError(f"its {field} is {ruled}, but its arguments mean {meant}")
        values = {name: self._adapter(name).validate_python(value) for name, value in arguments.items()}
        if taken := sorted(values.keys() & unseen.keys()):
            raise ValueError(f"{taken[0]!r} does not come from the gate")
        named = [name for name in self._parameters if name != self._rest and name not in unseen]
        if missing := [name for name in named if name not in values]:
            raise ValueError(f"the argument {missing[0]!r} is missing")
        call = self._signature.bind_partial()
        call.arguments.update({name: values.pop(name) for name in named} | unseen)
        if self._rest and self._rest not in unseen:
            call.arguments[self._rest] = values
        return call

    async def _report(self, decision: Decision, error: BaseException | None) -> None:
        status: Status = "done" if error is None else "failed" if isinstance(error, Failed) else "unknown"
        await self._client.result(decision, status, error=None if error is None else describe(error))


@contextmanager
def _quietly() -> Iterator[None]:
    """The function has run, so its caller must get what came of it."""
    try:
        yield
    except ClientError as problem:
        _log.error("cannot report an action's effect: %s", problem)
