"""For Pydantic AI."""

from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, messages
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed, ToolFailedError, ToolRetryError
from pydantic_core import to_jsonable_python

from gate.client import AsyncClient, Client, Failed
from gate.client.endings import DECIDE_SECONDS
from gate.client.tools import Arguments, More, NotRun, ToolGate

__all__ = ["Gated"]

_NOT_DONE = (ApprovalRequired, ModelRetry, ToolFailed, ToolFailedError, ToolRetryError)
_released: ContextVar[Any] = ContextVar("released", default=None)


class _NotDone(Failed):
    """The tool has said so with one of the framework's own exceptions, which is the cause."""


@dataclass
class Gated(AbstractCapability[Any]):
    """A capability. A call that another one changes after its release is not run."""

    client: Client | AsyncClient
    _: KW_ONLY
    proposal: More = None
    timeout: float | None = DECIDE_SECONDS

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: messages.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        assert ctx.tool_manager and ctx.tool_manager.tools
        validator = ctx.tool_manager.tools[call.tool_name].args_validator

        def validated(arguments: Arguments) -> Any:
            return validator.validate_python(arguments, context=ctx.validation_context)

        proposed = _as_json(args)
        with suppress(ValueError):  # in the model's own words, unless another capability has changed them
            if _as_json(validated(call.args_as_dict())) == proposed:
                proposed = call.args_as_dict()

        async def run(released: Arguments) -> Any:
            try:
                values = args if released == proposed else validated(released)
            except ValidationError as error:
                raise _NotDone from ToolFailed(f"a reviewer's edit does not fit the tool: {error}")
            _released.set(_as_json(values))
            try:
                return await handler(values)
            except _NOT_DONE as error:
                if _has_timed_out(error):
                    raise  # the tool may have acted, so its effect is unknown
                raise _NotDone from error

        seen = {"thread": ctx.conversation_id or ctx.run_id, "conversation": list(_turns(ctx.messages[:-1]))}
        gate = ToolGate(self.client, self.proposal, self.timeout)
        try:
            return await gate.call(call.tool_name, proposed, ctx, **seen).run_async(run)
        except NotRun as refusal:
            raise ToolFailed(str(refusal)) from None
        except _NotDone as error:
            raise error.__cause__ or error from None

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: messages.ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        """These hooks run inside every wrapper, and so after the release."""
        if _as_json(args) != _released.get():
            raise ToolFailed(
                f"{call.tool_name} was not run: its arguments changed after the gate released them"
            )
        return args


def _has_timed_out(error: BaseException | None) -> bool:
    """The framework turns a tool's time-out into a request to try again."""
    return error is not None and (isinstance(error, TimeoutError) or _has_timed_out(error.__context__))


def _as_json(arguments: Any) -> Any:
    return to_jsonable_python(arguments, serialize_unknown=True, bytes_mode="base64")


def _turns(history: list[messages.ModelMessage]) -> Iterator[dict[str, Any]]:
    if instructions := next(filter(None, (getattr(it, "instructions", None) for it in history[::-1])), None):
        yield {"role": "system", "content": instructions}
    for part in (part for message in history for part in message.parts):
        match part:
            case messages.SystemPromptPart():
                yield {"role": "system", "content": part.content}
            case messages.UserPromptPart():
                pieces = [part.content] if isinstance(part.content, str) else part.content
                yield {"role": "user", "content": "\n".join(it for it in pieces if isinstance(it, str))}
            case messages.TextPart():
                yield {"role": "assistant", "content": part.content}
            case messages.ToolCallPart():
                call = {"name": part.tool_name, "arguments": part.args, "id": part.tool_call_id}
                yield {"role": "assistant", "tool_calls": [call]}
            case messages.ToolReturnPart():
                text, has_failed = part.model_response_str(), part.outcome != "success"
                yield {
                    "role": "tool",
                    "name": part.tool_name,
                    "content": text,
                    "error": has_failed,
                    "call_id": part.tool_call_id,
                }
            case messages.RetryPromptPart():
                yield {
                    "role": "tool",
                    "name": part.tool_name,
                    "content": part.model_response(),
                    "error": True,
                    "call_id": part.tool_call_id,
                }
