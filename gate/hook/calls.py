"""Before and after a tool's call.

Claude Code has permissions of its own, and a hook's `allow` skips their prompt. So the hook gives it only for
what a reviewer approved, or where the user chose unattended use. Otherwise it denies, asks, or says nothing.
"""

import json

from gate.hook import Json, evidence, places
from gate.hook.calling import HookCaller, Unanswered
from gate.hook.options import Options
from gate.hook.proxies import is_proxied
from gate.hook.session import TEXT_CHARACTERS, Session, shortened, turn
from gate.refusals import causes, refusal

_QUESTIONS = {
    "no_grant": "No grant of the gate's policy covers this call.",
    "unlisted_action": "The gate's policy does not list this tool.",
    "may_be_denied": "This may run a command that the gate's policy denies.",
}
_SEARCH_ADVICE = " If this is a search, one that leaves secret files out, by its path or a glob, may pass."


def before_tool(
    event: Json, session: Session, caller: HookCaller, options: Options, started_in: str
) -> Json | None:
    tool, given = event["tool_name"], event["tool_input"]
    try:
        proposed = places.as_proposed(tool, given, event["cwd"])
        if proposed == given and is_proxied(event, options, started_in):  # the proxy cannot see the disk
            return None
        purpose = "unattended" if options.is_unattended else "attended"
        action = {"name": tool, "arguments": proposed, "purpose": purpose}
        # The user at the terminal is one person, and cannot stand in for two.
        decision = caller.decide(
            session.proposal(event, {"action": action}),
            waits=lambda it: options.reviews_in_console or (it.get("approvals") or 1) > 1,
        )
        if decision.get("shadow"):
            session.add({"call": event.get("tool_use_id"), "decision_id": decision.get("decision_id")})
            return None
        if decision["route"] == "human":
            return _verdict("ask", _question(decision))
        if decision["route"] != "answer":
            is_search = tool in ("Grep", "Bash") and "no-secrets" in (decision.get("detail") or "")
            return _verdict("deny", refusal(tool, decision) + _SEARCH_ADVICE * is_search)
        released, id = decision["proposal"].get("action", {}), decision["decision_id"]
        # Authority may have ruled on a resource that an edit added, and that the tool ignores.
        if released.get("name") != tool or released.keys() - action.keys():
            caller.report(id, "failed")
            return _verdict("deny", f"{tool} was not run: a reviewer changed more than its arguments.")
        session.add({"call": event.get("tool_use_id"), "decision_id": id, "model": event.get("model")})
    except (Unanswered, OSError) as error:
        reason = f"{tool} was not run, as the gate could not rule on it: {error}. Tell the user."
        return _verdict("deny", reason)
    is_approved, arguments = decision["reason"] in ("approved", "edited"), released.get("arguments", {})
    if is_approved:
        verdict = _verdict("allow", "A reviewer approved it")
    elif options.is_unattended:
        verdict = _verdict("allow", "The gate's policy grants it")
    elif arguments != proposed:
        verdict = _verdict("ask", "The gate revised this call")
    else:
        return None
    if arguments != proposed:
        verdict |= _edit(tool, given, places.as_run(arguments, proposed, given), is_approved)
    return verdict


def _verdict(decision: str, reason: str) -> Json:
    return {"permissionDecision": decision, "permissionDecisionReason": reason}


def _question(decision: Json) -> str:
    reason = decision["reason"]
    return _QUESTIONS.get(reason) or " ".join(
        [f"The gate asks for your approval ({reason}).", *causes(decision)]
    )


def _edit(tool: str, given: Json, run: Json, is_by_reviewer: bool) -> Json:
    """The client shows its model only the call that the model made."""
    changed = {name: run.get(name) for name in given | run if run.get(name) != given.get(name)}
    told = (
        f"{'A reviewer' if is_by_reviewer else 'The gate'} changed this {tool} call before it ran. These "
        f"arguments replace yours: {shortened(json.dumps(changed, ensure_ascii=False), TEXT_CHARACTERS)}. "
        "Report what ran, not what you asked for."
    )
    return {"updatedInput": run, "additionalContext": told}


def after_tool(event: Json, session: Session, caller: HookCaller) -> None:
    tool, arguments = event["tool_name"], event["tool_input"]
    has_failed = event["hook_event_name"] == "PostToolUseFailure"
    response = event.get("error") if has_failed else event.get("tool_response")
    fields = response if isinstance(response, dict) else {}
    text = response if isinstance(response, str) else json.dumps(response, ensure_ascii=False)
    if isinstance(response, list) and all(isinstance(it, dict) and "text" in it for it in response):
        text = "\n".join(str(it["text"]) for it in response)  # an MCP tool's blocks
    if tool == "Bash" and fields:
        text = "\n".join(str(fields[it]) for it in ("stdout", "stderr") if fields.get(it))
    is_unfinished = event.get("is_interrupt") or fields.get("interrupted") or fields.get("backgroundTaskId")
    # A response that explains its exit code had one other than 0.
    code = int(has_failed or any(map(fields.get, ("returnCodeInterpretation", "exit_code", "exitCode"))))
    result = turn("tool", text) | {"name": tool, "error": has_failed}
    short = {name: shortened(it, 500) if isinstance(it, str) else it for name, it in arguments.items()}
    call = {"name": tool, "arguments": short if len(json.dumps(short)) < TEXT_CHARACTERS else None}
    session.add(
        {"turns": [{"role": "assistant", "tool_calls": [call]}, result]}
        | evidence.bearing(tool, arguments, str(result["content"]), None if is_unfinished else code)
    )
    id = event.get("tool_use_id")
    releases = [it["decision_id"] for it in session.entries() if it.get("decision_id") and it["call"] == id]
    if releases and not is_unfinished:  # a command that exits with an error has run all the same
        caller.report(releases[-1], "failed" if has_failed and tool != "Bash" else "done")
