"""Tells which program wrote a record, and reads the conversation or the requests in it."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from gate.messages.fields import read_instant
from gate.transcripts.messages import Fields, messages_in, parsed

_THREADS = ("thread", "thread_id", "conversation_id", "session_id", "sessionId")
_TIMES = ("time", "timestamp", "startTime", "start_time", "created_at", "createdAt", "created")
_PAGES = ("data", "observations", "conversations", "results")
_CHATS = ("chat", "generate_content", "text_completion")
_CHAT_CALLS = ("completion", "responses", "anthropic_messages")
_OF_LITELLM = {"spend", "response_cost", "api_base", "proxy_server_request"}
_OF_LANGFUSE = {"traceId", "trace_id", "projectId", "project_id"}
_OF_PLAIN_LOGS = {"messages", "conversation", "request"}
"""Beside one of these, a field such as `results` or `trace_id` is the application's own."""
_LATEST_SECONDS = 1e11
_MOST_DEPTH = 4


class LoggedChat(NamedTuple):
    """A whole conversation, or one request with its `reply`."""

    thread: Any
    messages: list[Fields]
    reply: list[Fields] | None = None
    time: float | None = None
    agent: Any = None
    model: Any = None
    family: Any = None
    id: Any = None
    """Of the response."""
    follows: Any = None
    """The response that it goes on from, where the provider keeps the conversation."""
    correct: Any = None


class Other(NamedTuple):
    """Understood, and nothing to play."""

    kind: str


class UnreadLog(NamedTuple):
    problem: str
    id: Any = None
    """Of a response whose content may stand in another record."""


Reading = LoggedChat | Other | UnreadLog

_NO_MODEL_CALL = Other("spans and rows that are no request to a chat model")
_FAILED = Other("requests that failed")


def read_record(value: Any, depth: int = 0) -> Iterator[tuple[str, Reading]]:
    """Each with its place within the record."""
    try:
        parts = list(_parts(value, depth))
    except (TypeError, AttributeError, LookupError) as error:
        yield "", _malformed(error)
        return
    for place, read in parts:
        if isinstance(read, tuple):
            yield from ((place + within, it) for within, it in read_record(read[0], depth + 1))
            continue
        try:
            yield place, read()
        except ValueError as error:
            yield place, UnreadLog(str(error))
        except (TypeError, AttributeError, LookupError, RecursionError, ArithmeticError) as error:
            yield place, _malformed(error)


def _malformed(error: Exception) -> UnreadLog:
    if isinstance(error, KeyError):
        return UnreadLog(f"lacks the field {error}")
    return UnreadLog(f"has a field of the wrong type ({error})")


def _parts(value: Any, depth: int) -> Iterator[tuple[str, Callable[[], Reading] | tuple[Any]]]:
    """How to read each part, or the record that it holds."""
    if isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]:
        value = {"messages": value}
    elif isinstance(value, list):
        value = {"data": value}
    if not isinstance(value, dict) or depth > _MOST_DEPTH:
        yield "", lambda: UnreadLog("is not a JSON object")
    elif "resourceSpans" in value or "resourceLogs" in value:
        yield from _spans(value)
    elif "call_type" in value and (
        value.keys() & _OF_LITELLM or str(value["call_type"]).endswith(_CHAT_CALLS)
    ):
        yield "", partial(_litellm, value)
    elif value.keys() & _OF_PLAIN_LOGS:
        yield "", partial(_plain, value)
    elif page := next((it for it in _PAGES if _is_page(value.get(it))), None):
        shared = {it: value[it] for it in _THREADS if value.get(it)}
        for number, it in enumerate(value[page], 1):
            yield f", item {number}", (it | shared if isinstance(it, dict) else it,)
    elif value.keys() & _OF_LANGFUSE:
        yield "", partial(_langfuse, value)
    else:
        yield "", partial(_plain, value)


def _is_page(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(it, dict) and "role" not in it for it in value[:1])


def _first(fields: Fields, *names: str) -> Any:
    return next((fields[it] for it in names if fields.get(it) not in (None, "", "null", "{}")), None)


def _plain(fields: Fields) -> Reading:
    request = parsed(fields.get("request"))
    request = request if request and isinstance(request, dict) else fields
    if not request.keys() & {"messages", "input", "conversation"}:
        found = ", ".join([*request][:8])[:100] or "none"
        return UnreadLog(f"has no `messages`, and is no trace or export that is known; its fields: {found}")
    said = {it: request[it] for it in request.keys() & {"system", "instructions"}}
    said["messages"] = _first(request, "messages", "input", "conversation")
    response = parsed(_first(fields, "response", "output"))
    logged = _request(_first(fields, *_THREADS, "id"), said, response, fields)
    if not logged.messages:
        return UnreadLog("has no messages")
    is_answered = logged.reply or logged.messages[-1].get("role") == "assistant"
    if not is_answered and (request is not fields or "response" in fields):
        return _FAILED
    return logged._replace(
        reply=logged.reply or None,
        model=logged.model or request.get("model"),
        agent=fields.get("agent"),
        family=fields.get("family"),
        follows=request.get("previous_response_id"),
        correct=fields.get("correct"),
    )


def _request(thread: Any, request: Any, response: Any, fields: Fields) -> LoggedChat:
    response = parsed(response)
    about = response if isinstance(response, dict) else {}
    return LoggedChat(
        thread,
        messages_in(request, "user"),
        [] if about.get("error") else messages_in(response, "assistant"),
        _time(_first(fields, *_TIMES) or _first(about, *_TIMES)),
        model=_first(fields, "model", "providedModelName", "provided_model_name") or about.get("model"),
        id=about.get("id"),
    )


def _litellm(fields: Fields) -> Reading:
    """Its standard logging payload, or a row of its spend logs."""
    if fields.get("status") == "failure":
        return _FAILED
    response = parsed(fields.get("response"))
    has_reply = isinstance(response, dict) and response.keys() & {"choices", "output", "role"}
    if not (has_reply or str(fields["call_type"]).endswith(_CHAT_CALLS)):
        return _NO_MODEL_CALL
    body = parsed(fields.get("proxy_server_request")) or {}
    request = parsed(fields.get("messages")) or body
    thread = _first(fields, "session_id", "trace_id", "request_id", "id")
    logged = _request(thread, request, response, fields)
    texts = [str(it.get("content")) for it in (*logged.messages, *(logged.reply or ()))]
    if not (logged.messages and logged.reply) or "redacted-by-litellm" in texts:
        return UnreadLog("has no content: set store_prompts_in_spend_logs, and not turn_off_message_logging")
    return logged._replace(follows=body.get("previous_response_id"))


def _langfuse(fields: Fields) -> Reading:
    """An observation, or a trace that was exported without its observations."""
    if str(fields.get("type", "generation")).lower() != "generation":
        return _NO_MODEL_CALL
    thread = _first(fields, *_THREADS, "traceId", "trace_id", "id")
    logged = _request(thread, _first(fields, "input"), _first(fields, "output"), fields)
    if not logged.reply and fields.get("level") == "ERROR":
        return _FAILED
    if not (logged.messages and logged.reply):
        return UnreadLog("has no input or no output: export the observations, with both")
    return logged._replace(id=fields.get("id"))


def _spans(export: Fields) -> Iterator[tuple[str, Callable[[], Reading]]]:
    """OTLP JSON. The content may stand on a span, on its event, or in a log record."""
    for kind, items in (("Spans", "spans"), ("Logs", "logRecords")):
        for resource in export.get(f"resource{kind}", ()):
            for scope in resource.get(f"scope{kind}", ()):
                for span in scope.get(items, ()):
                    yield f", span {str(span.get('spanId'))[:32]}", partial(_span, span)


def _span(span: Fields) -> Reading:
    pairs = [it for part in (span, *span.get("events", ())) for it in part.get("attributes", ())]
    fields = _value({"kvlistValue": {"values": pairs}})
    operation, response = fields.get("gen_ai.operation.name"), fields.get("gen_ai.response.id")
    has_content = fields.get("gen_ai.input.messages") and fields.get("gen_ai.output.messages")
    is_older = any(it.startswith(("gen_ai.prompt", "llm.input_messages")) for it in fields)
    if not (operation in _CHATS or (operation is None and (has_content or is_older))):
        return _NO_MODEL_CALL
    if not has_content and span.get("status", {}).get("code") in (2, "STATUS_CODE_ERROR"):
        return _FAILED
    if not has_content:
        problem = "has no gen_ai.input.messages and gen_ai.output.messages: turn on the capture of content"
        return UnreadLog(problem, response)
    prompt = parsed(fields.get("gen_ai.system_instructions"))
    system = {"role": "system", "parts" if isinstance(prompt, list) else "content": prompt}
    nanoseconds = _first(span, "startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano")
    return LoggedChat(
        _first(fields, "gen_ai.conversation.id", "session.id") or span.get("traceId"),
        messages_in(prompt and system, "system") + messages_in(fields["gen_ai.input.messages"], "user"),
        messages_in(fields["gen_ai.output.messages"], "assistant"),
        _time(nanoseconds and int(nanoseconds) / 1e9),
        agent=fields.get("gen_ai.agent.name"),
        model=_first(fields, "gen_ai.response.model", "gen_ai.request.model"),
        id=response or span.get("spanId"),
    )


def _value(typed: Fields) -> Any:
    kind = next(iter(typed), "")
    value: Any = typed.get(kind)
    if kind == "kvlistValue":
        return {it["key"]: _value(it.get("value", {})) for it in value.get("values", ())}
    if kind == "arrayValue":
        return [_value(it) for it in value.get("values", ())]
    return int(value) if kind == "intValue" else value


def _time(value: Any) -> float | None:
    """Databases write UTC without its zone, and JavaScript counts milliseconds."""
    if not value:
        return None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(value.strip('" '))
            return read_instant(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        return read_instant(float(value) / (1_000 if float(value) > _LATEST_SECONDS else 1))
    except ValueError:
        raise ValueError(f"has the time {str(value)[:40]!r}; write one like 2027-01-15T08:00:30Z") from None
