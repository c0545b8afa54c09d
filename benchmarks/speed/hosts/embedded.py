"""An embedded gate, opened in a way that every version can run.

Each line of input is a JSON list of proposals. Its reply is their CPU time, decisions and bytes of state.
"""

import json
import os
import sys
from itertools import count
from pathlib import Path

import gate
from benchmarks.speed.measure import START, cpu_per_item
from gate.store.sqlite import SqliteStore


def main() -> None:
    assert Path(gate.__file__).is_relative_to(Path.cwd()), f"the wrong version: {gate.__file__}"
    clock, records, written, write = count(START, 0.002), [], [], SqliteStore.write

    def noted(store: SqliteStore, changes: list, *others: object, **named: object) -> None:
        written.extend(changes)
        write(store, changes, *others, **named)

    SqliteStore.write = noted
    with gate.Gate.open(os.environ["GATE_POLICY"], os.environ["GATE_STATE"] or None) as embedded:

        def handle(message: bytes) -> None:
            records.append(embedded.handle("proposals", message, next(clock))[0])

        for line in sys.stdin:
            cpu = cpu_per_item(handle, [text.encode() for text in json.loads(line)])
            size = sum(len(it.key) + len(it.value or b"") for it in written) / len(records)
            decisions = [json.loads(it.value) for it in records]
            choices = [[it.get(name) for name in ("operation", "reason", "p_correct")] for it in decisions]
            print(json.dumps([cpu, [it.topic for it in records], choices, size]), flush=True)
            records.clear()
            written.clear()


if __name__ == "__main__":
    main()
