"""Answers a hook's event. Only a refusal or exit code 2 holds a tool back, so every failure ends in one."""

import json
import os
import signal
import sys

from gate.hook import DEFAULT_SECONDS, DEFAULT_URL, Json, evidence, places
from gate.hook.calling import HookCaller, Unanswered
from gate.hook.session import Session, tail
from gate.refusals import causes, refusal

MOST_RETURNS = 3
_MOST_EVENT_BYTES = 64 * 2**20
_TEXT_CHARACTERS = 4_000
_REPORT_CHARACTERS = 30_000
_CONVERSATION_BYTES = 64_000
_PROPOSAL_BYTES = 250_000
_MOST_TURNS = 100
_BRIEF_SECONDS = 5.0
_HANDLED_EVENTS = (
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "UserPromptSubmit",
    "Stop",
    "SessionEnd",
)
_EVENTS_WITH_NOTHING_TO_HOLD = ("SessionStart", "SubagentStart", "SubagentStop", "Notification", "PreCompact")


def main(arguments: list[str]) -> int:
    try:
        options = _options(arguments)
        seconds = float(options["--timeout"])
        if not 1 <= seconds <= 86_400:
            raise ValueError("--timeout takes 1 to 86,400 seconds")
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, _stop)
        signal.setitimer(
            signal.ITIMER_REAL, seconds
        )  # for what has no time-out of its own, as a name's lookup
        event = json.loads(sys.stdin.buffer.read(_MOST_EVENT_BYTES))
        name = event["hook_event_name"]
        if name not in _HANDLED_EVENTS + _EVENTS_WITH_NOTHING_TO_HOLD:
            raise ValueError(
                f"it does not know the event {name!a}; `gate hook settings` lists those it takes"
            )
        caller = HookCaller(
            options["--url"],
            os.environ.get("GATE_TOKEN", ""),
            seconds if name in ("PreToolUse", "Stop") else min(seconds, _BRIEF_SECONDS),
        )
        reply = _Hook(event, caller).answer(name)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException as error:
        print(f"gate hook: {_describe(error)}", file=sys.stderr)
        return 2
    if reply:
        print(json.dumps(reply))
    return 0


def _options(arguments: list[str]) -> dict[str, str]:
    options = {"--url": os.environ.get("GATE_URL") or DEFAULT_URL, "--timeout": str(DEFAULT_SECONDS)}
    words = iter([part for it in arguments for part in (it.split("=", 1) if it.startswith("--") else [it])])
    for name in words:
        if name not in options:
            raise ValueError(f"there is no option {name!a}; see gate hook --help")
        options[name] = next(words, "")
    return options


def _stop(number: int, frame: object) -> None:
    raise Unanswered("the gate did not answer in time" if number == signal.SIGALRM else "it was interrupted")


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyError | TypeError | json.JSONDecodeError):
        return f"standard input is not a hook's event ({type(error).__name__}: {error})"
    return str(error) or type(error).__name__


class _Hook:
    def __init__(self, event: Json, caller: HookCaller) -> None:
        self._event, self._caller = event, caller
        self._thread = str(event["session_id"])
        self._session = Session(self._thread)

    def answer(self, name: str) -> Json | None:
        if name == "PreToolUse":
            verdict = self._before_tool()
            return verdict and {"hookSpecificOutput": {"hookEventName": name, **verdict}}
        if name == "Stop":
            return self._before_stop()
        try:
            if name in ("PostToolUse", "PostToolUseFailure"):
                self._after_tool(has_failed=name != "PostToolUse")
            elif name == "UserPromptSubmit":
                self._session.tidy()
                self._session.add({"turns": [_turn("user", str(self._event["prompt"]))]})
            elif name == "SessionEnd":
                self._session.forget()
        except (Unanswered, OSError) as error:  # nothing is left to hold back
            return {"systemMessage": f"gate hook: {error}"}
        return None

    def _before_tool(self) -> Json | None:
        """`allow` skips Claude Code's own prompt, so only a person's approval gives it."""
        tool, cwd = self._event["tool_name"], str(self._event.get("cwd") or os.getcwd())
        try:
            arguments = places.as_proposed(tool, self._event["tool_input"], cwd)
            proposal = self._proposal({"action": {"name": tool, "arguments": arguments}})
            decision = self._caller.decide(
                proposal | {"metadata": {"gate.guarded": True, "cwd": self._event.get("cwd")}}
            )
            if decision["route"] != "answer":
                is_wide = tool == "Grep" and places.REACHES in arguments
                advice = " A search that leaves secret files out, by its path or glob, may pass." * is_wide
                return _denial(refusal(tool, decision) + advice)
            action, id = decision["proposal"].get("action", {}), decision["decision_id"]
            # Authority may have ruled on a resource that an edit added, and that the tool ignores.
            if action.get("name") != tool or action.keys() - {"name", "arguments"}:
                self._caller.report(id, "failed")
                return _denial(f"{tool} was not run: a reviewer changed more than its arguments.")
            self._session.add({"call": self._event.get("tool_use_id"), "decision_id": id})
        except (Unanswered, OSError) as error:
            return _denial(f"{tool} was not run, as the gate could not rule on it: {error}. Tell the user.")
        released, is_approved = action.get("arguments", {}), decision["reason"] in ("approved", "edited")
        if released == arguments and not is_approved:
            return None
        verdict: Json = {
            "permissionDecision": "allow" if is_approved else "ask",
            "permissionDecisionReason": "A reviewer approved it"
            if is_approved
            else "The gate revised this call",
        }
        if released != arguments:
            is_added = places.REACHES not in self._event["tool_input"]
            verdict["updatedInput"] = {
                k: it for k, it in released.items() if k != places.REACHES or not is_added
            }
        return verdict

    def _after_tool(self, *, has_failed: bool) -> None:
        event = self._event
        tool, arguments = event["tool_name"], event["tool_input"]
        response = event.get("error") if has_failed else event.get("tool_response")
        fields = response if isinstance(response, dict) else {}
        text = response if isinstance(response, str) else json.dumps(response, ensure_ascii=False)
        if isinstance(response, list) and all(isinstance(it, dict) and "text" in it for it in response):
            text = "\n".join(str(it["text"]) for it in response)  # an MCP tool's blocks
        if tool == "Bash" and fields:
            text = "\n".join(str(fields[it]) for it in ("stdout", "stderr") if fields.get(it))
        is_unfinished = (
            event.get("is_interrupt") or fields.get("interrupted") or fields.get("backgroundTaskId")
        )
        # A response that explains its exit code had one other than 0.
        code = int(
            has_failed
            or bool(
                fields.get("returnCodeInterpretation") or fields.get("exit_code") or fields.get("exitCode")
            )
        )
        result = _turn("tool", text) | {"name": tool, "error": has_failed}
        short = {name: _shortened(it, 500) if isinstance(it, str) else it for name, it in arguments.items()}
        call = {"name": tool, "arguments": short if len(json.dumps(short)) < _TEXT_CHARACTERS else None}
        self._session.add(
            {"turns": [{"role": "assistant", "tool_calls": [call]}, result]}
            | evidence.bearing(tool, arguments, str(result["content"]), None if is_unfinished else code)
        )
        releases = [
            it for it in self._session.entries() if "call" in it and it["call"] == event.get("tool_use_id")
        ]
        if releases and not is_unfinished:  # a command that exits with an error has run all the same
            self._caller.report(
                releases[-1]["decision_id"], "failed" if has_failed and tool != "Bash" else "done"
            )

    def _before_stop(self) -> Json | None:
        is_repeat, returns = bool(self._event.get("stop_hook_active")), MOST_RETURNS
        try:
            earlier = [it["returns"] for it in self._session.entries() if "returns" in it]
            returns = earlier[-1] if is_repeat and earlier else 0
            objection = self._objection()
        except Exception as error:
            objection = f"The gate could not check your report: {_describe(error)}. Tell the user so."
        try:
            self._session.add({"returns": returns + 1 if objection else 0})
        except OSError:  # without a count, only Claude Code's own flag can bound the returns
            returns = MOST_RETURNS * is_repeat
        if objection and returns >= MOST_RETURNS:
            return {"systemMessage": f"The gate has not passed this report. {objection}"}
        return {"decision": "block", "reason": objection} if objection else None

    def _objection(self) -> str | None:
        report = self._event.get("last_assistant_message") or _last_words(
            self._event.get("transcript_path") or ""
        )
        if not report.strip():
            return None
        claims = {"text": _shortened(report, _REPORT_CHARACTERS), "family": "report"}
        proposal = self._proposal(claims | {"evidence": evidence.standing(self._session.entries())})
        decision = self._caller.decide(proposal | {"metadata": {"gate.guarded": True}}, stops_at_a_block=True)
        if decision["route"] == "answer":
            if (text := decision["proposal"].get("text")) == claims["text"] or decision["reason"] != "edited":
                return None
            return f"A reviewer has corrected your report. Give the user this one: {text}"
        advice = (
            "Only runs since your last edit count. Run the check now, or say plainly what is not verified."
        )
        return " ".join(
            [f"The gate did not pass your report ({decision['reason']}).", *causes(decision), advice]
        )

    def _proposal(self, content: Json) -> Json:
        turns = [turn for it in self._session.entries() for turn in it.get("turns", ())]
        room = min(_CONVERSATION_BYTES, _PROPOSAL_BYTES - len(json.dumps(content)))
        kept: list[Json] = []
        for turn in reversed(turns[-_MOST_TURNS:]):
            if (room := room - len(json.dumps(turn))) < 0:
                break
            kept.insert(0, turn)
        if kept and len(kept) < len(turns):
            kept[0] = kept[0] | {"cut": True}
        return content | {"thread": self._thread, "conversation": kept, "model": self._event.get("model")}


def _denial(reason: str) -> Json:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _turn(role: str, text: str) -> Json:
    return {"role": role, "content": _shortened(text, _TEXT_CHARACTERS), "cut": len(text) > _TEXT_CHARACTERS}


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n…\n{text[-most // 2 :]}"


def _last_words(transcript: str) -> str:
    """For a Claude Code whose event does not have them."""
    for line in reversed(tail(transcript, 2**20)):
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if entry.get("type") == "assistant":
            content = entry["message"]["content"]
            return content if isinstance(content, str) else "\n".join(it.get("text", "") for it in content)
    return ""
