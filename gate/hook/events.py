"""Answers a hook's event. Only a refusal or exit code 2 holds a tool back, so every failure ends in one."""

import json
import os
import signal
import sys

from gate.hook import Json
from gate.hook.calling import HookCaller, Unanswered
from gate.hook.calls import after_tool, before_tool
from gate.hook.options import Options
from gate.hook.reports import before_stop
from gate.hook.session import Session, turn

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
HANDLED_EVENTS = ("SessionStart", "UserPromptSubmit", *TOOL_EVENTS, "SubagentStop", "Stop", "SessionEnd")
_EVENTS_WITH_NOTHING_TO_HOLD = ("SubagentStart", "Notification", "PreCompact")
_EVENTS_THAT_WAIT = ("PreToolUse", "SubagentStop", "Stop")
_MOST_EVENT_BYTES = 64 * 2**20
_BRIEF_SECONDS = 5.0


def main(arguments: list[str]) -> int:
    try:
        options = Options(arguments)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, _stop)
        # For what has no time-out of its own, as a name's lookup.
        signal.setitimer(signal.ITIMER_REAL, options.seconds)
        reply = _answer(json.loads(sys.stdin.buffer.read(_MOST_EVENT_BYTES)), options)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException as error:
        print(f"gate hook: {_describe(error)}", file=sys.stderr)
        return 2
    if reply:
        print(json.dumps(reply))
    return 0


def _answer(event: Json, options: Options) -> Json | None:
    if (name := event["hook_event_name"]) not in HANDLED_EVENTS + _EVENTS_WITH_NOTHING_TO_HOLD:
        raise ValueError(f"it does not know the event {name!a}; `gate hook settings` lists those it takes")
    event["cwd"] = str(event.get("cwd") or os.getcwd())
    # Where the client started counts too, or one `cd` would leave the gate behind.
    started_in = os.environ.get("CLAUDE_PROJECT_DIR") or event["cwd"]
    if not (options.covers(started_in) or options.covers(event["cwd"])):
        return None
    session = Session(str(event["session_id"]))
    seconds = options.seconds if name in _EVENTS_THAT_WAIT else min(options.seconds, _BRIEF_SECONDS)
    caller = HookCaller(options.url, options.token, seconds)
    if name == "PreToolUse":
        verdict = before_tool(event, session, caller, options, started_in)
        return verdict and {"hookSpecificOutput": {"hookEventName": name, **verdict}}
    if name in ("SubagentStop", "Stop"):
        return before_stop(event, session, caller, options)
    try:
        if name in TOOL_EVENTS:
            after_tool(event, session, caller)
        elif name == "SessionStart":
            session.add({"model": event.get("model")})
            caller.identity()  # so that the user hears at once of a gate that is down
        elif name == "UserPromptSubmit":
            session.tidy()
            session.add({"turns": [turn("user", str(event["prompt"]))], "is_prompt": True})
        elif name == "SessionEnd":
            session.forget()
    except (Unanswered, OSError) as error:  # nothing is left to hold back
        return {"systemMessage": f"gate hook: {error}"}
    return None


def _stop(number: int, frame: object) -> None:
    raise Unanswered("the gate did not answer in time" if number == signal.SIGALRM else "it was interrupted")


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyError | TypeError | json.JSONDecodeError):
        return f"standard input is not a hook's event ({type(error).__name__}: {error})"
    return str(error) or type(error).__name__
