"""What an ended proposal costs `gate serve` on disk, and whether a long history slows the server."""

import asyncio
import json
import random
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, in_turn, ratio_of, show
from benchmarks.speed.serving import rate
from gate import Gate
from gate.controller.packing import CASE
from gate.embedded import STATE_FILE
from gate.messages.ids import ref_of
from gate.messages.jsontext import subject_digest
from gate.server.api.leasing import Leasing
from gate.server.callers import Role, add_person
from gate.server.in_process import linked
from gate.state import Change
from gate.store.sqlite import SqliteStore
from gate.transport.embedded import EmbeddedTransport
from gate.view.index import INDEX_FILE, Index
from gate.view.retention import Keeping

_SERVED, _SIZES = 10_000, (25_000, 250_000)
_AGENT, _ACTION_BYTES = workload.AGENTS[0], 650
_POLICY = workload.policy([_AGENT]) | {
    "actions": {"refund": {"consequence": "low"}},
    "grants": [{"id": "refunds", "agent": _AGENT, "action": "refund", "resource": "order/*"}],
    "learning": {"exploration": {"rate": 0}},
}


def run(plan: Plan) -> None:
    (folder := plan.folder / "index").mkdir()
    policy = workload.write_policy(folder, _POLICY)
    _disk(folder, policy, plan.sized(_SERVED))
    small, large = sizes = [plan.sized(it) for it in _SIZES]
    taking = [_fill(folder / str(size), policy, size) for size in sizes]
    costs: dict[str, dict[int, list[float]]] = {}
    for number in range(plan.rounds + 1):
        for size in in_turn(sizes, number):
            for what, cost in asyncio.run(_round(folder / str(size), policy, number)).items():
                if number:  # the first start reads the state through, once
                    costs.setdefault(what, {}).setdefault(size, []).append(cost)
    rows: list[tuple[str, ...]] = [("Indexing a proposal", *(f"{it:.3f}" for it in taking), "")]
    for what, it in costs.items():
        _, text = ratio_of(it[large], it[small])
        medians = (f"{median(it[size]):.3f}" for size in sizes)
        rows.append((what, *medians, text))
    show("A server's history: ms of CPU", ("What", f"At {small:,}", f"At {large:,}", "Ratio"), rows)


def _actions(count: int, seed: int = 0) -> Iterator[dict[str, object]]:
    """Released at once and never reported on, so the state and the index both keep their content."""
    draw = random.Random(seed)
    for _ in range(count):
        fields, order = workload.proposal(draw, _AGENT, "delivery"), draw.randrange(10**6)
        del fields["claims"]
        arguments = {"order": order, "note": ""}
        action = {
            "name": "refund",
            "resource": f"order/{order}",
            "amount": draw.randrange(99),
            "arguments": arguments,
        }
        fields |= {"confidence": 0.99, "action": action}
        note = " ".join(workload.proposal(draw, _AGENT, "")["text"] for _ in range(3))
        arguments["note"] = note[: _ACTION_BYTES - len(json.dumps(fields))]
        yield fields


def _disk(folder: Path, policy: Path, count: int) -> None:
    state, people = folder / "served", folder / "people.yaml"
    tokens = {_AGENT: add_person(people, _AGENT, roles=[Role.AGENT])}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "gate",
        "serve",
        "--policy",
        policy,
        "--state",
        state,
        "--people",
        people,
    ]
    with subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.PIPE) as server:
        try:
            server.stderr.readline()
            messages = [(_AGENT, json.dumps(it).encode()) for it in _actions(count)]
            asyncio.run(rate(f"http://127.0.0.1:{port}", tokens, messages))
        finally:
            server.terminate()
    with closing(Index(state / INDEX_FILE)) as index:
        if index.rows("SELECT count(*) FROM cases WHERE is_released") != [(count,)]:
            raise RuntimeError("not every proposal was released")
    sizes = {it.name: it.stat().st_size / count for it in sorted(state.iterdir())}
    rows = [(name, f"{it:.0f}") for name, it in sizes.items()]
    rows.append(("All", f"{sum(sizes.values()):.0f}"))
    show(f"Disk for each of {count:,} actions of {_ACTION_BYTES} bytes", ("File", "Bytes"), rows)


def _fill(state: Path, policy: Path, count: int) -> float:
    """With copies of one release, each about another subject. Gives the index's ms of CPU for one."""
    first = next(_actions(1)) | {"id": "pattern", "subject": "pattern", "deadline": time.time() + 86_400}
    with Gate.open(policy, state, outbox=True) as gate:
        records = [it for it in gate.handle("proposals", json.dumps(first)) if it.topic != "audit"]
        gate.acknowledge(gate.pending())
    ref, digest = ref_of(_AGENT, "pattern"), subject_digest("pattern")
    with (
        closing(SqliteStore(state / STATE_FILE, durable=False)) as store,
        closing(Index(state / INDEX_FILE)) as index,
    ):
        case, due, spent = store.read(CASE.key(_AGENT, ref)), time.time() + 30 * 86_400, 0.0
        for start in range(0, count, 1_000):
            changes, copies = [], []
            for id in (f"p-{it}" for it in range(start, min(start + 1_000, count))):
                names = {"pattern": id, ref: ref_of(_AGENT, id), digest: subject_digest(id)}
                changes.append(Change(CASE.key(_AGENT, names[ref]), _renamed(case, {ref: names[ref]}), due))
                copies += [it._replace(value=_renamed(it.value, names)) for it in records]
            store.write(changes)
            began = time.process_time()
            index.add(copies)
            spent += time.process_time() - began
    return spent / count * 1_000


def _renamed(value: bytes, names: dict[str, str]) -> bytes:
    for old, new in names.items():
        value = value.replace(old.encode(), new.encode())
    return value


@asynccontextmanager
async def _started(state: Path, policy: Path) -> AsyncIterator[tuple[Gate, Leasing, Index]]:
    with (
        Gate.open(policy, state, outbox=True) as gate,
        closing(Index(state / INDEX_FILE)) as index,
        linked(gate, index, EmbeddedTransport(gate), Keeping(most_cases=None)) as backend,
    ):
        index.prune(backend.keeping)
        yield gate, Leasing(backend), index


async def _round(state: Path, policy: Path, number: int) -> dict[str, float]:
    def since(began: float, times: int = 1) -> float:
        return (time.process_time() - began) * 1_000 / times

    began = time.process_time()
    async with _started(state, policy) as (gate, leasing, index):
        costs, began = {"Starting, after the imports": since(began)}, time.process_time()
        for _ in range(20):
            if len(await leasing.take("answer", "executor", 10, 0.001, 0)) != 10:
                raise RuntimeError("the executor got no work")
        costs["Leasing ten releases"], began = since(began, 20), time.process_time()
        for _ in range(200):
            await leasing.take("verify", "worker", 10, 60, 0)
        costs["Polling an empty route"], began = since(began, 200), time.process_time()
        for _ in range(20):
            index.prune(Keeping(most_cases=None))
        costs["The upkeep of each second"] = since(began, 20)
        subjects = [f"ann-{number}-{it}" for it in range(5)]
        for at, it in enumerate(_actions(25, number + 1)):
            gate.handle("proposals", json.dumps(it | {"subject": subjects[at % 5]}))
        began = time.process_time()
        for it in subjects:
            gate.handle(
                "control", json.dumps({"id": it, "operator": "on-call", "command": "erase", "subject": it})
            )
        costs["Erasing a subject of five cases"] = since(began, 5)
        if index.rows("SELECT count(*) FROM cases WHERE is_forgotten") != [(25 * (number + 1),)]:
            raise RuntimeError("the index has not erased them")
    return costs
