"""Holds that formats 1 and 2 stored have no ids, and get lasting ones."""

import json
import shutil
from pathlib import Path

import pytest

from gate import Gate


def holds(gate):
    agents = gate.status()["agents"]
    return [(name, it["id"]) for name, agent in agents.items() for it in agent["learning"]["holds"]]


@pytest.mark.parametrize("fixture", ["format-1", "format-2"])
def test_each_stored_hold_gets_an_id_that_lasts_and_ends_it_alone(fixture, tmp_path):
    folder = Path(__file__).parent / fixture
    opening = folder / "policy.json", shutil.copytree(folder / "state", tmp_path / "state")
    with Gate.open(*opening) as gate:
        left = holds(gate)
    assert len({name for _, name in left}) == len(left) > 1
    while left:
        with Gate.open(*opening) as gate:
            assert holds(gate) == left
            agent, name = left.pop(0)
            command = {
                "id": name,
                "operator": "on-call",
                "command": "reinstate",
                "agent": agent,
                "hold": name,
            }
            gate.handle("control", json.dumps(command), gate.status()["time"])
            assert holds(gate) == left
