"""The proposals for a model's response, and whether a release is still that response."""

import uuid
from typing import Any

from gate.client.actions import action_of
from gate.client.conversation import fitted
from gate.messages import limits
from gate.messages.content import read_arguments
from gate.messages.inputs import GUARDED
from gate.messages.jsontext import canonical, encode
from gate.messages.turns import turns_of
from gate.refusals import refusal
from gate.server.api.gateway.history import stem_of
from gate.server.api.gateway.joining import Request
from gate.server.api.gateway.posts import Blocked, Post
from gate.transcripts.steps import ANSWER_FAMILY

Fields = dict[str, Any]

MOST_CALLS = 64


def drafts_of(post: Post, request: Request, deadline: float | None) -> list[Fields]:
    """One for each tool call, with the text beside it, or else one for the text."""
    if len(post.tool_calls or ()) > MOST_CALLS:
        raise Blocked(f"The gate takes at most {MOST_CALLS} tool calls in one response.")
    text = "\n\n".join(it for it in post.texts or () if it.strip())
    known = {
        "text": text,
        "model": post.model,
        "thread": request.thread,
        "subject": post.sender.user_api_key_end_user_id,
        "deadline": deadline,
        "metadata": {GUARDED: True, "litellm_call_id": post.litellm_call_id},
    }
    known = {name: it for name, it in known.items() if it}
    drafts = [known | _of_call(it, post, request) for it in post.tool_calls or ()]
    if text and not drafts:
        drafts = [known | {"id": uuid.uuid4().hex, "family": ANSWER_FAMILY}]
    return [it | {"conversation": fitted(request.turns, it, len(encode(it)))} for it in drafts]


def _of_call(call: Fields, post: Post, request: Request) -> Fields:
    """The id is new each time: a call that reaches the client twice must count twice."""
    function = call.get("function")
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        raise Blocked("The gate cannot read a tool call that names no function.")
    try:
        arguments = read_arguments(function.get("arguments") or {})
        if not isinstance(arguments, dict):
            raise ValueError("is no JSON object")
    except ValueError as error:
        raise Blocked(
            f"The gate did not let {name[: limits.NAME_CHARACTERS]} run: what the model gave as its "
            f"arguments {error}."
        ) from None
    [as_in_history] = turns_of([{"role": "assistant", "tool_calls": [call]}])[0]["tool_calls"]
    stem = stem_of(post.sender.user_api_key_hash, call.get("id"), as_in_history, request.asked)
    return {"id": f"{stem}-{uuid.uuid4().hex[:16]}", "action": action_of(name, arguments)}


def objection_to(draft: Fields, ending: Fields) -> str | None:
    """Why the response must stay. LiteLLM drops edits of tool calls and of streams, so any edit counts."""
    action, released = draft.get("action"), ending["proposal"]
    if ending["route"] != "answer":
        if action:  # findings may quote the text that is held back
            return refusal(action["name"], ending | ({"findings": []} if "text" in draft else {}))
        return f"The gate did not let the model's answer out ({ending['reason']})."
    text, claims = released.get("text"), [it.get("text") or "" for it in released.get("claims", ())]
    is_same_text = text == draft.get("text") and all(it in (text or "") for it in claims)
    if is_same_text and canonical(released.get("action")) == canonical(action):
        return None
    edit = {"text": text or " ".join(claims), "action": released.get("action")}
    return (
        "The gate released an edited version, which LiteLLM cannot pass on, so nothing was delivered or run. "
        f"The edit is: {encode({name: it for name, it in edit.items() if it}).decode()}"
    )
