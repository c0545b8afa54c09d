"""Open cases by the million: copies of real ones under new ids, as deciding that many would take too long."""

import json
import time
from collections.abc import Iterator

from benchmarks.speed import workload
from gate.controller.core import Core
from gate.controller.packing import CASE
from gate.messages.decode import decode
from gate.messages.ids import ref_of
from gate.policy.load import policy_from
from gate.state import Change
from gate.store.sqlite import SqliteStore

_ORIGINALS = 64


class OpenCases:
    """Each waits for a repair, and a worker can take its result like any other."""

    def __init__(self) -> None:
        core = Core(policy_from(workload.policy()), SqliteStore(None))
        self._originals = []
        for agent, value in workload.proposals(_ORIGINALS, seed=-1, high_stakes=1):
            record, *_ = core.handle(decode("proposals", value), time.time())
            decision = json.loads(record.value)
            key = CASE.key(agent, ref_of(agent, decision["proposal_id"]))
            if record.topic in ("retrieve", "verify"):
                [case] = [change for change in core.drain().changes if change.key == key]
                self._originals.append((decision, key[-32:], case))

    def changes(self, count: int) -> Iterator[Change]:
        """In the order of their keys, which is quick, and leaves no room in any page for later cases."""
        for key, number in sorted((self._key(number), number) for number in range(count)):
            decision, ref, case = self._originals[number % len(self._originals)]
            value = case.value.replace(ref.encode(), key[-32:].encode())
            value = value.replace(decision["proposal_id"].encode(), b"%016x" % number)
            yield Change(key, value, case.due)

    def result_for(self, number: int) -> tuple[str, bytes]:
        decision, ref, _ = self._originals[number % len(self._originals)]
        result = {
            "id": f"result-{number}",
            "agent": decision["agent"],
            "decision_id": decision["decision_id"].replace(ref, self._key(number)[-32:]),
            "status": "done",
            "confidence": 0.99,
        }
        return decision["agent"], json.dumps(result).encode()

    def _key(self, number: int) -> str:
        agent = self._originals[number % len(self._originals)][0]["agent"]
        return CASE.key(agent, ref_of(agent, f"{number:016x}"))
