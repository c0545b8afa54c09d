"""Writes the receipts of a made-up month, for trying `gate report` and `gate compare`.

    python examples/month.py > receipts.jsonl

The demo's simulated shop runs through the real gate in March 2026. From the 11th a new version gets half
of the traffic. It is worse, and sounds surer. Half of the proposals are audited, so that a short run will do.
"""

import json
from collections import deque
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from gate import Gate
from gate.demo.cast import Cast

PROPOSALS = 1_200
START, LENGTH = datetime(2026, 3, 1, tzinfo=UTC).timestamp(), 31 * 86_400

casts = {"shop-v1": Cast("v1", seed=1), "shop-v2": Cast("v2", seed=2, swap_at=1)}
policy = yaml.safe_load((files("gate.demo") / "policy.yaml").read_text()) | {"audit_rate": 0.5}
with TemporaryDirectory() as folder:
    Path(folder, "policy.json").write_text(json.dumps(policy))
    gate = Gate.open(Path(folder, "policy.json"))
with gate:
    for number in range(PROPOSALS):
        model = "shop-v2" if number > PROPOSALS / 3 and number % 2 else "shop-v1"
        proposal = json.loads(casts[model].propose().value) | {"model": model}
        waiting = deque([("proposals", json.dumps(proposal).encode())])
        while waiting:
            for record in gate.handle(*waiting.popleft(), START + LENGTH * number / PROPOSALS):
                if record.topic == "receipts":
                    print(record.value.decode())
                replies = casts[model].react(record.topic, json.loads(record.value))
                waiting += [(reply.topic, reply.value) for reply in replies]
