"""Before and after a tool's call.

Claude Code has permissions of its own, and a hook's `allow` skips their prompt. So the hook gives it only for
what a reviewer approved, or where the user chose unattended use. Otherwise it denies, asks, or says nothing.
"""

import json
from collections.abc import Callable

from gate.hook import Json, evidence, places
from gate.hook.calling import HookCaller, Unanswered
from gate.hook.options import Options
from gate.hook.proxies import is_proxied
from gate.hook.session import TEXT_CHARACTERS, Session, shortened, turn
from gate.messages.refusals import NEVER_RAN
from gate.refusals import causes, edit_notice, refusal

_QUESTIONS = {
    "no_grant": "No grant of the gate's policy covers this call.",
    "unlisted_action": "The gate's policy does not list this tool.",
    "may_be_denied": "This may run a command that the gate's policy denies.",
}
_BY_A_REVIEWER = ("approved", "edited")
_SEARCH_ADVICE = " If this is a search, one that leaves secret files out, by its path or a glob, may pass."


def before_tool(
    event: Json, session: Session, caller: HookCaller, options: Options, started_in: str
) -> Json | None:
    tool, given = event["tool_name"], event["tool_input"]
    try:
        proposed = places.as_proposed(tool, given, event["cwd"])
        if proposed == given and is_proxied(event, options, started_in):  # the proxy cannot see the disk
            return None
        return _PendingCall(event, session, caller, options).verdict(proposed)
    except (Unanswered, OSError) as error:
        reason = f"{tool} was not run, as the gate could not rule on it: {error}. Tell the user."
        return _verdict("deny", reason)


class _PendingCall:
    def __init__(self, event: Json, session: Session, caller: HookCaller, options: Options) -> None:
        self._event, self._session, self._caller, self._options = event, session, caller, options
        self._tool = event["tool_name"]

    def verdict(self, proposed: Json) -> Json | None:
        # The user at the terminal is one person, and cannot stand in for two.
        decision = self._decide(
            proposed, lambda it: self._options.reviews_in_console or (it.get("approvals") or 1) > 1
        )
        if decision.get("shadow") and decision.get("reason") not in NEVER_RAN:
            self._note(decision)
            return None
        if decision["route"] == "human":
            return _verdict("ask", _question(decision))
        if decision["route"] != "answer":
            return self._denial(decision)
        released, is_approved = decision["proposal"].get("action", {}), decision["reason"] in _BY_A_REVIEWER
        arguments, given = released.get("arguments", {}), self._event["tool_input"]
        run = places.as_run(arguments, proposed, given)
        # Authority may have ruled on a resource that an edit added, and that the tool ignores.
        if released.get("name") != self._tool or released.keys() - {"name", "arguments", "purpose"}:
            denial: Json | None = _verdict(
                "deny", f"{self._tool} was not run: more than its arguments was changed."
            )
        else:
            denial = None if arguments == proposed else self._denial_of_edit(run, arguments, is_approved)
        if denial:
            self._caller.report(decision["decision_id"], "failed")
            return denial
        self._note(decision)
        if is_approved or self._options.is_unattended:
            verdict = _verdict("allow", "A reviewer approved it" if is_approved else "The gate grants it")
        elif arguments == proposed:
            return None
        else:
            verdict = _verdict("ask", "The gate revised this call")
        if arguments == proposed:
            return verdict
        # The client shows its model only the call that the model made.
        return verdict | {"updatedInput": run, "additionalContext": edit_notice(given, run)}

    def _denial_of_edit(self, run: Json, ruled_on: Json, is_approved: bool) -> Json | None:
        """An editor does not update what the hook added, so a call that goes further is ruled on again."""
        fresh = places.as_proposed(self._tool, run, self._event["cwd"])
        names = [places.REACHES, places.CHANGES, *([] if is_approved else [places.COMMANDS])]
        if all(it in (ruled_on.get(name) or ()) for name in names for it in fresh.get(name) or ()):
            return None
        decision = self._decide(fresh, lambda _: False)
        passes = decision["route"] == "answer" or (decision["route"] == "human" and is_approved)
        return None if passes else self._denial(decision)

    def _decide(self, arguments: Json, waits: Callable[[Json], bool]) -> Json:
        purpose = "unattended" if self._options.is_unattended else "attended"
        action = {"name": self._tool, "arguments": arguments, "purpose": purpose}
        return self._caller.decide(self._session.proposal(self._event, {"action": action}), waits=waits)

    def _denial(self, decision: Json) -> Json:
        is_search = self._tool in ("Grep", "Bash") and "no-secrets" in (decision.get("detail") or "")
        return _verdict("deny", refusal(self._tool, decision) + _SEARCH_ADVICE * is_search)

    def _note(self, decision: Json) -> None:
        call, model = self._event.get("tool_use_id"), self._event.get("model")
        self._session.add({"call": call, "decision_id": decision.get("decision_id"), "model": model})


def _verdict(decision: str, reason: str) -> Json:
    return {"permissionDecision": decision, "permissionDecisionReason": reason}


def _question(decision: Json) -> str:
    reason = decision["reason"]
    return _QUESTIONS.get(reason) or " ".join(
        [f"The gate asks for your approval ({reason}).", *causes(decision)]
    )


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
