"""`gate serve` against `Gate.handle`, both on disk, and `gate hook` against a bare Python."""

import asyncio
import json
import os
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, ratio_of, show
from gate import Gate
from gate.server.callers import Role, add_person

CALLERS = 64
_PER_ROUND, _HOOKS_PER_ROUND = 3_000, 20
_GATE = str(Path(sys.executable).with_name("gate"))


def run(plan: Plan) -> None:
    folder, count = plan.folder / "serving", plan.sized(_PER_ROUND)
    folder.mkdir()
    rules = workload.policy() | {
        "families": workload.policy()["families"] | {"default": {"consequence": "low"}},
        "actions": {"Bash": {"consequence": "low"}},
        "grants": [{"id": "all", "agent": workload.AGENTS[0], "action": "Bash"}],
        "learning": {"exploration": {"rate": 0}},
        "routes": {"human": workload.policy()["routes"]["human"] | {"capacity": 10**6}},
    }
    policy, people = workload.write_policy(folder, rules), folder / "people.yaml"
    tokens = {it: add_person(people, it, roles=[Role.AGENT]) for it in workload.AGENTS}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, messages = f"http://127.0.0.1:{port}", list(workload.proposals(count * plan.rounds))
    command = [_GATE, "serve", "--policy", policy, "--state", folder / "served", "--people", people]
    direct, served, hooks, bare = [], [], [], []
    with (
        subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.PIPE) as server,
        Gate.open(policy, folder / "direct") as gate,
    ):
        try:
            server.stderr.readline()
            for at in range(0, len(messages), count):
                began = time.perf_counter()
                for _, value in messages[at : at + count]:
                    gate.handle("proposals", value)
                direct.append(count / (time.perf_counter() - began))
                served.append(asyncio.run(rate(url, tokens, messages[at : at + count])))
                variables = {"GATE_TOKEN": tokens[workload.AGENTS[0]], "XDG_STATE_HOME": str(folder)}
                hooks.append(_cpu([_GATE, "hook", "--url", url], variables))
                bare.append(_cpu([sys.executable, "-c", "pass"], variables))
        finally:
            server.terminate()
    (_, shares), (_, costs) = ratio_of(served, direct), ratio_of(hooks, bare)
    rows = [
        (
            f"{CALLERS} callers, a second",
            f"{median(served):.0f}",
            f"Gate.handle: {median(direct):.0f}",
            shares,
        ),
        (
            "A hook, ms of CPU",
            f"{median(hooks):.1f}",
            f"bare Python: {median(bare):.1f}",
            costs,
        ),
    ]
    show(f"Serving: median of {plan.rounds} rounds", ("What", "Measured", "Against", "Ratio"), rows)


async def rate(url: str, tokens: dict[str, str], messages: workload.Messages) -> float:
    waiting = iter(messages)

    async def call(session: aiohttp.ClientSession) -> None:
        for agent, value in waiting:
            headers = {"Authorization": f"Bearer {tokens[agent]}"}
            async with session.post(f"{url}/v1/proposals", data=value, headers=headers) as reply:
                if b'"decision_id"' not in await reply.read():
                    raise RuntimeError(f"the server did not decide: {await reply.text()}")

    async with aiohttp.ClientSession() as session:
        began = time.perf_counter()
        await asyncio.gather(*(call(session) for _ in range(CALLERS)))
        return len(messages) / (time.perf_counter() - began)


def _cpu(command: list[str], variables: dict[str, str]) -> float:
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "s",
        "tool_name": "Bash",
        "tool_input": {"command": "ls"},
    }
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for _ in range(_HOOKS_PER_ROUND):
        done = subprocess.run(
            command, input=json.dumps(event), env=os.environ | variables, capture_output=True, text=True
        )
        if done.returncode or done.stdout:
            raise RuntimeError(f"the hook objected to the call: {done}")
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / _HOOKS_PER_ROUND * 1000
