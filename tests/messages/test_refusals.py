import json

from gate import Gate
from tests.support.desk import POLICY

PROPOSAL = {"id": 1, "agent": "bot", "text": "Paris."}
SET_POLICY = {"id": 2, "operator": "ops", "command": "set_policy"}


def test_a_dead_letter_has_the_code_of_its_cause(tmp_path):
    policy = POLICY | {"revision": 4, "operators": {"ops": {}}}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    refused = {
        "malformed": ("proposals", {"id": 3}),
        "id_reused": ("proposals", PROPOSAL | {"text": "Lyon."}),
        "unauthorized": ("control", SET_POLICY | {"operator": "stranger", "rollback_to": 1}),
        "unknown_revision": ("control", SET_POLICY | {"rollback_to": 1}),
        "not_applicable": ("results", {"id": 3, "agent": "bot", "decision_id": "none", "status": "done"}),
        "stale_revision": ("control", SET_POLICY | {"policy": policy | {"revision": 3}}),
    }
    with Gate.open(tmp_path / "policy.json") as gate:
        gate.handle("proposals", json.dumps(PROPOSAL))
        letters = [json.loads(gate.handle(topic, json.dumps(it))[0].value) for topic, it in refused.values()]
    assert [it["code"] for it in letters] == list(refused)
    assert letters[-1]["revision"] == 4
