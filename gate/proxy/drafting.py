"""A first policy from a server's tools. Its hints are its own word: they may raise a stake, never grant."""

import json
import secrets
from typing import Any

from mcp import Client

from gate.authority.spelling import is_action_name
from gate.proxy.upstream import Upstream

_MOST_PAGES = 100
_HEAD = """\
# A draft. Until you grant a tool, a person decides each of its calls.
version: 1
revision: 1
consequences: {{none: 0, low: 1, medium: 10, high: 50}}
routes:
  human: {{cost: 2, timeout: 1h}}
families:
  default: {{consequence: low}}
agents:
  {agent}: {{}}
audit_seed: "{seed}"

# Give a tool that only reads the level `none`: once granted, it never needs a person.
# A granted tool at `low` runs at once. At a higher level it needs a person until labels earn it trust."""


async def draft_policy(upstream: Upstream, agent: str) -> str:
    tools, cursor = [], None
    async with Client(upstream.streams()) as server:
        for _ in range(_MOST_PAGES):
            page = await server.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
    named = {it.name: it for it in tools if is_action_name(it.name)}
    lines = [
        _HEAD.format(agent=json.dumps(agent), seed=secrets.token_hex(16)),
        "actions:" + " {}" * (not named),
    ]
    lines += [f"  {json.dumps(name)}: {_rule(tool.annotations)}" for name, tool in named.items()]
    lines += [
        f"  # {it.name!a} is left out, so it is declined: its name is not plain"
        for it in tools
        if it.name not in named
    ]
    lines += [
        "",
        "# Uncomment the grant of each tool that you trust, and lower its level above.",
        "grants: [",
    ]
    lines += [f"  # {json.dumps({'id': name, 'agent': agent, 'action': name})}," for name in named]
    return "\n".join([*lines, "]\n"])


def _rule(hints: Any) -> str:
    if hints and hints.destructive_hint and not hints.read_only_hint:
        return "{consequence: high, irreversible: true}  # the server calls it destructive"
    if hints and hints.open_world_hint:
        return "{consequence: high}  # the server says that it reaches outside"
    return "{consequence: medium}" + (
        "  # the server calls it read-only" if hints and hints.read_only_hint else ""
    )
