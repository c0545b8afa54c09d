"""What the store keeps for each proposal that has ended, until the retention has passed."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.speed import workload
from benchmarks.speed.handle import embedded
from benchmarks.speed.measure import Plan, show
from benchmarks.speed.versions import TODAY, Version, release

_PROPOSALS = 2_000
_WARM_UP = 200


def run(plan: Plan) -> None:
    count, rows = _WARM_UP + plan.sized(_PROPOSALS), []
    loads = {
        "Tool calls": workload.tool_calls(plan.data, count),
        "Templated": list(workload.proposals(count, high_stakes=0)),
    }
    for name, messages in (loads | workload.real(plan.data, count, high_stakes=0)).items():
        old, new = (_kept(version, messages, plan.folder) for version in (release(), TODAY))
        for what, before, now in zip(
            ("the entries", "the file, with an outbox that nobody acknowledges"), old, new, strict=True
        ):
            rows.append((f"{name}: {what}", f"{before:,.0f}", f"{now:,.0f}", f"{now / before:.2f}"))
    header = ("", "Release", "This checkout", "Ratio")
    show(f"Bytes of state for an ended proposal, over {count - _WARM_UP:,}", header, rows)


def _kept(version: Version, messages: workload.Messages, folder: Path) -> list[float]:
    """The growth after a warm-up, which leaves out what is kept once for each agent."""
    state, sizes = Path(tempfile.mkdtemp(dir=folder)), []
    policy = workload.policy()
    policy["routes"] = {}  # so that every proposal ends at once
    for part in (messages[:_WARM_UP], messages[_WARM_UP:]):
        with embedded(version, workload.write_policy(state, policy), state) as decide:
            decide(part)
        sizes.append(_sizes(state / "gate.sqlite"))
    return [(after - before) / (len(messages) - _WARM_UP) for before, after in zip(*sizes, strict=True)]


def _sizes(path: Path) -> tuple[int, int]:
    with closing(sqlite3.connect(path)) as store:
        cells = [cell for row in store.execute("SELECT key, value, due FROM entries") for cell in row]
    return sum(len(cell) if isinstance(cell, str | bytes) else 8 for cell in cells), path.stat().st_size
