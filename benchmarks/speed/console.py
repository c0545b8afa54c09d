"""What the console's pages cost with a million receipts in its index."""

import asyncio
import json
import logging
import random
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.speed import workload
from benchmarks.speed.index import multiply
from benchmarks.speed.measure import Plan, show
from gate import Gate
from gate.policy.fields import DAY
from gate.server.app import listening
from gate.server.callers import People, add_person
from gate.server.in_process import linked
from gate.server.pages.access import Site
from gate.transport.embedded import EmbeddedTransport
from gate.view.index import Index
from gate.view.retention import Keeping

_PROPOSALS, _RECEIPTS, _DAYS = 6_000, 1_000_000, 28
_AGENTS, _TOOLS = workload.AGENTS[:3], [f"tool-{it}" for it in range(20)]
_POLICY = workload.policy(_AGENTS) | {
    "actions": {name: {"consequence": "low"} for name in _TOOLS},
    "grants": [{"id": "tools", "agent": list(_AGENTS), "action": _TOOLS}],
    "audit_rate": 0.2,
}
_PAGES = {
    "Agents": "/agents?days=30",
    "One agent's report": f"/report?days=30&agent={_AGENTS[0]}",
    "The report of all agents": "/report?days=30",
    "The cases behind a figure": f"/receipts/cases?days=30&agent={_AGENTS[0]}&which=released",
    "A search that finds no case": "/receipts/cases?days=30&action=none",
    "Receipts": "/receipts",
}


def run(plan: Plan) -> None:
    logging.getLogger("gate").setLevel(logging.CRITICAL)  # it would say that nobody serves the repairs
    (folder := plan.folder / "console").mkdir()
    with Gate.open(workload.write_policy(folder, _POLICY)) as gate, closing(Index(folder / "index")) as index:
        _trade(gate, index, plan.sized(_PROPOSALS))
        add_person(folder / "people.yaml", "reader")
        [(few,)] = index.rows("SELECT count(*) FROM receipts")
        before = asyncio.run(_read(gate, index, folder, plan.rounds))
        multiply(index, times := -(-plan.sized(_RECEIPTS) // few))
        after = asyncio.run(_read(gate, index, folder, plan.rounds))
    rows = [(name, f"{before[name]:.0f}", f"{after[name]:.0f}") for name in _PAGES]
    show("A page: ms of CPU", ("Page", f"At {few:,} receipts", f"At {few * times:,}"), rows)


def _trade(gate: Gate, index: Index, count: int) -> None:
    draw, start = random.Random(0), time.time() - _DAYS * DAY
    for number in range(count):
        now, agent = start + number * _DAYS * DAY / count, draw.choice(_AGENTS)
        fields = {
            "id": f"p{number}",
            "agent": agent,
            "model": draw.choice(["old", "new"]),
            "confidence": 0.95,
        }
        fields |= {"family": draw.choice(["delivery", "warranty"]), "action": {"name": draw.choice(_TOOLS)}}
        records = gate.handle("proposals", json.dumps(fields), now)
        for audit in [json.loads(it.value) for it in records if it.topic == "audit"]:
            label = {name: audit[name] for name in ("agent", "proposal_id")} | {"id": audit["decision_id"]}
            label |= {"source": "audit", "correct": draw.random() < 0.95}
            records += gate.handle("outcomes", json.dumps(label), now)
        index.add(records)
    index.count(count)


async def _read(gate: Gate, index: Index, folder: Path, rounds: int) -> dict[str, float]:
    site, costs = Site(port=0, proxy_header="X-User", proxy_addresses=["127.0.0.1"]), {}
    with linked(gate, index, EmbeddedTransport(gate), Keeping(most_cases=None)) as backend:
        async with (
            listening(backend, People(folder / "people.yaml"), site) as url,
            aiohttp.ClientSession(url, headers={"X-User": "reader"}, raise_for_status=True) as session,
        ):
            for name, path in [*_PAGES.items()] * (rounds + 1):
                began = time.process_time()
                async with session.get(path) as reply:
                    if "reader" not in await reply.text():
                        raise RuntimeError(f"{path} was not shown")
                costs.setdefault(name, []).append((time.process_time() - began) * 1_000)
    return {name: median(it[1:]) for name, it in costs.items()}
