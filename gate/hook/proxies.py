"""Which MCP servers are behind `gate mcp`. The proxy rules on their calls, so the hook need not."""

import json
import os

from gate.hook import DEFAULT_URL, Json
from gate.hook.options import Options


def is_proxied(event: Json, options: Options, started_in: str) -> bool:
    if not (tool := str(event["tool_name"])).startswith("mcp__"):
        return False
    server = event.get("mcp_server") or {}
    name = server.get("name") or tool.removeprefix("mcp__").rpartition("__")[0]
    if name in options.proxied:
        return True
    try:
        entries = [it[name] for it in _tables(server.get("source"), started_in) if name in it]
        return bool(entries) and all(_gate_of(it) == options.url for it in entries)
    except (OSError, ValueError, TypeError, AttributeError, LookupError):
        return False  # the call is then reviewed twice, which is safe


def _tables(source: str | None, started_in: str) -> list[Json]:
    """Every table of servers that the entry may be from. Those of flags and plugins cannot be seen."""
    if source not in (None, "user", "local", "project"):
        return []
    folders = [os.path.abspath(started_in)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    user = _read(os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~"), ".claude.json"))
    files = [user, *(user.get("projects", {}).get(it, {}) for it in folders)]
    files += [_read(os.path.join(it, ".mcp.json")) for it in folders]
    return [it.get("mcpServers") or {} for it in files]


def _read(path: str) -> Json:
    try:
        with open(path, "rb") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return {}


def _gate_of(entry: Json) -> str | None:
    """The address of the gate that the server is behind."""
    program, words = os.path.basename(entry["command"]), list(entry["args"])
    if program.startswith("python") and words[:2] == ["-m", "gate"]:
        program, words = "gate", words[2:]
    if program != "gate" or words[:1] != ["mcp"] or entry.get("type", "stdio") != "stdio":
        return None
    own = [part for it in words[: [*words, "--"].index("--")] for part in it.split("=", 1)]
    urls = [own[at + 1] for at, it in enumerate(own) if it == "--url"]
    variables = os.environ | (entry.get("env") or {})
    return str(urls[-1] if urls else variables.get("GATE_URL") or DEFAULT_URL).rstrip("/")
