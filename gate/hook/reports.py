"""Holds the last message of an agent or a sub-agent to what the session shows."""

import json

from gate.hook import Json, evidence
from gate.hook.calling import HookCaller
from gate.hook.options import Options
from gate.hook.session import Session, last_reply, shortened
from gate.refusals import causes

MOST_RETURNS = 3
_REPORT_CHARACTERS = 30_000
_ADVICE = (
    "Only runs since the last edit count. Do what is missing now. Or else report only what you changed and "
    "what is not done, without calling anything fixed, implemented or passing."
)


class _NotPassed(Exception):
    """For a cause that the agent cannot mend."""


def before_stop(event: Json, session: Session, caller: HookCaller, options: Options) -> Json | None:
    is_repeat, who = bool(event.get("stop_hook_active")), event.get("agent_id")
    whose = "a sub-agent's" if event["hook_event_name"] == "SubagentStop" else "this"
    try:
        objection = _objection(event, session, caller, options)
        earlier = [it["returns"] for it in session.entries() if "returns" in it and it.get("of") == who]
    except Exception as error:  # sending the report back would only make the agent repeat it
        return {"systemMessage": f"The gate has not checked {whose} report: {error}."}
    returns = earlier[-1] if is_repeat and earlier else 0
    try:
        session.add({"returns": returns + 1 if objection else 0, "of": who})
    except OSError:  # without a count, only Claude Code's own flag can bound the returns
        returns = MOST_RETURNS * is_repeat
    if objection and returns >= MOST_RETURNS:
        return {"systemMessage": f"The gate has not passed {whose} report. {objection}"}
    return {"decision": "block", "reason": objection} if objection else None


def _objection(event: Json, session: Session, caller: HookCaller, options: Options) -> str | None:
    if not (report := event.get("last_assistant_message") or _last_words(event)).strip():
        return None
    text = shortened(report, _REPORT_CHARACTERS)
    content = {"text": text, "family": "report", "evidence": evidence.standing(session.entries())}
    decision = caller.decide(
        session.proposal(event, content), waits=lambda it: options.reviews_in_console and not _is_blocked(it)
    )
    if decision.get("shadow"):
        return None
    if decision["route"] == "answer":
        if (released := decision["proposal"].get("text")) == text or decision["reason"] != "edited":
            return None
        return f"A reviewer has corrected your report. Give this one: {released}"
    if not (_is_blocked(decision) or decision["reason"] == "rejected"):
        raise _NotPassed(f"it was not released, for the reason {json.dumps(decision['reason'])}")
    return " ".join(
        [f"The gate did not pass your report ({decision['reason']}).", *causes(decision), _ADVICE]
    )


def _is_blocked(decision: Json) -> bool:
    return any(it["blocks"] for it in decision.get("findings") or ())


def _last_words(event: Json) -> str:
    """For a Claude Code whose event does not have them."""
    content = last_reply(event).get("content", "")
    return content if isinstance(content, str) else "\n".join(it.get("text", "") for it in content)
