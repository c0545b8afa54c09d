"""Small logs, and `gate` in this process."""

import json
from pathlib import Path

from typer.testing import CliRunner

from gate.cli.main import app

EXPORTS = Path(__file__).parent / "exports"
EXAMPLE = Path(__file__).parents[2] / "examples" / "trial"
POLICY = {
    "version": 1,
    "consequences": {"none": 0, "high": 50},
    "routes": {"human": {"cost": 2}},
    "families": {"default": {"consequence": "none"}},
    "agents": {"desk": {}},
    "actions": {"get_order": {"consequence": "none"}, "refund": {"consequence": "none"}},
    "grants": [
        {"id": "look", "agent": "desk", "action": "get_order"},
        {"id": "pay", "agent": "desk", "action": "refund", "after": {"action": "get_order", "same": "id"}},
    ],
}


def chat(id, *calls, said="Help me.", **fields):
    """Each call is a name, its arguments and perhaps its result."""
    messages = [{"role": "user", "content": said}]
    for number, (name, arguments, *result) in enumerate(calls):
        given = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": f"{id}-{number}", "type": "function", "function": {"name": name, "arguments": given}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": (result or ["{}"])[0]})
    return {"id": id, "messages": [*messages, {"role": "assistant", "content": "Goodbye."}], **fields}


def saved(folder, name, *values):
    (path := folder / name).write_text("".join(json.dumps(it) + "\n" for it in values))
    return path


def gate(*arguments, input=None):
    return CliRunner().invoke(app, [*map(str, arguments)], input=input, catch_exceptions=False)


def trial(*arguments):
    result = gate("trial", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def tried(folder, *chats, policy=POLICY, flags=()):
    return trial(
        saved(folder, "logs.jsonl", *chats), "--policy", saved(folder, "policy.json", policy), *flags
    )


def routes(found):
    return [(it["action"], it["route"], it["reason"]) for it in found["calls"]]
