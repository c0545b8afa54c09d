"""For Pydantic AI."""

from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, messages
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import (
    ApprovalRequired,
    ModelRetry,
    ToolFailed,
    ToolFailedError,
    ToolRetryError,
    UserError,
)
from pydantic_core import to_jsonable_python

from gate.client import AsyncClient, Client, Failed
from gate.client.answers import AnswerGate, as_data
from gate.client.endings import DECIDE_SECONDS
from gate.client.tools import Arguments, More, NotRun, ToolGate, place_in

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
    answers: bool | str = False
    proposal: More = None
    timeout: float | None = DECIDE_SECONDS

    @property
    def _gate(self) -> ToolGate:
        return ToolGate(self.client, self.proposal, self.timeout)

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if self.answers is not False and request_context.streaming:
            raise UserError("a streamed answer would go out before the gate has seen it: use run()")
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: messages.ModelResponse
    ) -> messages.ModelResponse:
        if (answers := AnswerGate.of(self._gate, self.answers)) is None:
            return response
        seen = {"thread": _thread(ctx), "conversation": list(_turns(request_context.messages))}
        asked, text = request_context.model_request_parameters, response.text or ""
        for call in response.tool_calls:
            if any(it.name == call.tool_name for it in asked.output_tools):
                await answers.require_async(as_data(call.args_as_json_str()), ctx, **seen)
        if response.tool_calls:
            return response
        if asked.output_object is not None:
            await answers.require_async(as_data(text), ctx, **seen)
        elif asked.allow_text_output and (shown := await answers.text_async(text, ctx, **seen)) != text:
            return replace(response, parts=[messages.TextPart(shown)])
        return response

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

        turns = list(_turns(ctx.messages[:-1]))
        gated = self._gate.call(call.tool_name, proposed, ctx, thread=_thread(ctx), conversation=turns)
        try:
            result = await gated.known_as([call.tool_call_id, place_in(turns)]).run_async(run)
        except NotRun as refusal:
            raise ToolFailed(str(refusal)) from None
        except _NotDone as error:
            raise _error_with_notice(error.__cause__ or error, gated.notice) from None
        except _NOT_DONE as error:
            raise _error_with_notice(error, gated.notice) from error.__cause__
        return _with_notice(result, gated.notice) if gated.notice else result

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: messages.ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        """These hooks run inside every wrapper, and so after the release."""
        if _as_json(args) != _released.get():
            raise ToolFailed(
                f"{call.tool_name} was not run: its arguments changed after the gate released them"
            )
        return args


def _thread(ctx: RunContext[Any]) -> str | None:
    return ctx.conversation_id or ctx.run_id


def _with_notice(result: Any, notice: str) -> Any:
    if isinstance(result, messages.ToolReturn):
        return replace(result, return_value=_with_notice(result.return_value, notice))
    if isinstance(result, str):
        return f"{notice}\n{result}"
    return [notice, *result] if isinstance(result, list) else [notice, result]


def _error_with_notice(error: BaseException, notice: str) -> BaseException:
    if notice and isinstance(error, ModelRetry | ToolRetryError):
        return ModelRetry(f"{notice}\n{error}")
    if notice and isinstance(error, ToolFailed | ToolFailedError):
        return ToolFailed(f"{notice}\n{error}")
    return error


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
