"""What an ended proposal costs `gate serve` on disk, and whether a long history slows the server."""

import asyncio
import json
import random
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, in_turn, ratio_of, show
from benchmarks.speed.serving import rate
from benchmarks.speed.versions import TODAY, Version, release
from gate import Gate
from gate.controller.case import Case
from gate.controller.packing import CASE
from gate.embedded import STATE_FILE
from gate.messages.ids import ref_of
from gate.messages.jsontext import subject_digest
from gate.server.api.leasing import Leasing
from gate.server.callers import Role, add_person
from gate.server.in_process import linked
from gate.state import Change, packed, unpacked
from gate.store.sqlite import SqliteStore
from gate.transport.embedded import EmbeddedTransport
from gate.view import intake
from gate.view.index import INDEX_FILE, Index
from gate.view.retention import Keeping

_SERVED, _SIZES = 10_000, (25_000, 250_000)
_RECORDS_AT_ONCE = 100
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
    taking, counting = zip(*(_fill(folder / str(size), policy, size) for size in sizes), strict=True)
    costs: dict[str, dict[int, list[float]]] = {}
    for number in range(plan.rounds + 1):
        for size in in_turn(sizes, number):
            for what, cost in asyncio.run(_round(folder / str(size), policy, number)).items():
                if number:  # the first start reads the state through, once
                    costs.setdefault(what, {}).setdefault(size, []).append(cost)
    rows: list[tuple[str, ...]] = [
        (what, *(f"{it:.3f}" for it in each), "")
        for what, each in (("Indexing a proposal", taking), ("Counting it into the tallies", counting))
    ]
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
    versions = release(), TODAY
    old, new = (_served(it, folder / f"served-{at}", policy, count) for at, it in enumerate(versions))
    rows = [(name, f"{old[name]:.0f}", f"{new[name]:.0f}", f"{new[name] / old[name]:.2f}") for name in new]
    header = "File", *(it.name for it in versions), "Ratio"
    show(f"Bytes on disk for each of {count:,} actions of {_ACTION_BYTES} bytes", header, rows)


def _served(version: Version, state: Path, policy: Path, count: int) -> dict[str, float]:
    people = state.with_suffix(".yaml")
    tokens = {_AGENT: add_person(people, _AGENT, roles=[Role.AGENT])}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = "--policy", policy, "--state", state, "--people", people, "--port", port
    with subprocess.Popen(**version.python("gate", "serve", *flags), stderr=subprocess.PIPE) as server:
        try:
            server.stderr.readline()
            messages = [(_AGENT, json.dumps(it).encode()) for it in _actions(count)]
            asyncio.run(rate(f"http://127.0.0.1:{port}", tokens, messages))
        finally:
            server.terminate()
    if version is TODAY:
        with closing(Index(state / INDEX_FILE)) as index:
            index.count(count)
            if index.rows("SELECT count(*) FROM cases WHERE is_released") != [(count,)]:
                raise RuntimeError("not every proposal was released")
    sizes = {it.name: it.stat().st_size / count for it in sorted(state.iterdir())}
    return sizes | {"All": sum(sizes.values())}


def _fill(state: Path, policy: Path, count: int) -> tuple[float, float]:
    """With copies of one release, each about another subject. Most are inserted as rows, in bulk.

    The last come in as records, and give the ms of CPU for indexing one and for counting it.
    """
    first = next(_actions(1)) | {"id": "pattern", "subject": "pattern", "deadline": time.time() + 86_400}
    with Gate.open(policy, state, outbox=True) as gate:
        records = [it for it in gate.handle("proposals", json.dumps(first)) if it.topic != "audit"]
        gate.acknowledge(gate.pending())
    ref, digest, taken = ref_of(_AGENT, "pattern"), subject_digest("pattern"), min(count // 5, 5_000)
    with (
        closing(SqliteStore(state / STATE_FILE, durable=False)) as store,
        closing(Index(state / INDEX_FILE)) as index,
    ):
        key, due, changes = CASE.key(_AGENT, ref), time.time() + 30 * 86_400, []
        case = unpacked(key, store.read(key), Case)
        for number in range(1, count):
            case.id = f"pattern~{number}"
            case.ref = ref_of(_AGENT, case.id)
            case.release_id = case.decision_id
            changes.append(Change(CASE.key(_AGENT, case.ref), packed(case), due))
        store.write(changes)
        index.add(records)
        index.count(1)
        multiply(index, count - taken)
        batches = [[] for _ in range(0, taken, _RECORDS_AT_ONCE)]
        for at, id in enumerate(f"pattern~{it}" for it in range(count - taken, count)):
            names = {"pattern": id, ref: ref_of(_AGENT, id), digest: subject_digest(id)}
            batches[at // _RECORDS_AT_ONCE] += [
                it._replace(value=_renamed(it.value, names)) for it in records
            ]
        began = time.process_time()
        for batch in batches:
            index.add(batch)
        indexed = time.process_time()
        index.count(taken)
        return (indexed - began) / taken * 1_000, (time.process_time() - indexed) / taken * 1_000


def multiply(index: Index, times: int) -> None:
    """Copies every case's rows under new ids. The tallies stay, as their size does not go by the traffic."""
    with index.writing() as db:
        db.create_function("ref", 2, intake.ref)
        db.create_function("digest", 1, subject_digest)
        [(cases,)], id = db.execute("SELECT max(case_seq) FROM cases"), "proposal || '~' || n"
        changed = {"case_seq": f"case_seq + n * {cases}", "seq": "NULL", "proposal": id}
        changed |= {"ref": f"ref(agent, {id})", "subject": f"digest({id})"}
        for table in ("cases", "versions", "receipts", "accounts", "work"):
            names = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
            db.execute(
                f"WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies "
                f"LIMIT {times - 1}), "
                f"originals AS MATERIALIZED (SELECT * FROM {table} WHERE case_seq <= {cases}) "
                f"INSERT INTO {table} ({', '.join(names)}) "
                f"SELECT {', '.join(changed.get(it, it) for it in names)} FROM copies CROSS JOIN originals"
            )
        db.execute("UPDATE tallied SET seq = (SELECT max(seq) FROM receipts)")
    index.sync()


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
