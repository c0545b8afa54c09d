"""A policy that an earlier release stored without naming its entailment model."""

import json
import subprocess
import sys

import pytest

from benchmarks.speed.versions import ROOT, release
from gate import Gate
from gate.embedded import Internals
from gate.scorers.local import LocalMonitors
from tests.support.desk import POLICY
from tests.upgrade.release import RELEASES

MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
IMPLIED = POLICY | {
    "revision": 5,
    "monitors": {"slow": {"grounding": {"scorer": "entailment", "required": True}}},
}
APPLY = {"id": "apply", "operator": "o", "command": "set_policy", "policy": IMPLIED}


@pytest.fixture(params=RELEASES)
def launcher(request, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    try:
        release(commit=request.param)
    except SystemExit as missing:
        pytest.skip(str(missing))
    return "tests.upgrade.release", request.param


def test_in_a_state_folder_it_opens_and_can_be_rolled_back_to(tmp_path, launcher, monkeypatch):
    policy, state = tmp_path / "policy.json", tmp_path / "state"
    policy.write_text(json.dumps(POLICY))
    command = [sys.executable, "-m", *launcher, "run", "-", "--policy", policy, "--state", state]
    line = json.dumps({"topic": "control", "value": APPLY}).encode()
    subprocess.run(command, input=line, cwd=ROOT, capture_output=True, check=True)
    monkeypatch.setattr(LocalMonitors, "load", lambda *_: None)
    with Gate.open(policy, state) as gate:
        assert Internals(gate).policy.monitors.slow["grounding"].model == MODEL
        gate.handle("control", json.dumps(APPLY | {"id": "next", "policy": POLICY | {"revision": 6}}))
        assert not Internals(gate).policy.monitors.slow
        gate.handle("control", json.dumps(APPLY | {"id": "back", "policy": None, "rollback_to": 5}))
        assert Internals(gate).policy.monitors.slow["grounding"].model == MODEL


def test_in_the_changelog_it_opens(kafka, launcher):
    kafka.create_topics(1)
    old = kafka.worker(POLICY, launcher=launcher)
    kafka.send("control", APPLY)
    kafka.wait_for("receipts", kind="control", id="apply")
    old.stop()
    kafka.worker(POLICY, state="empty")
    doubtful = {"id": "p", "agent": "bot", "family": "orders", "text": "Soon.", "confidence": 0.9}
    kafka.send("proposals", doubtful | {"evidence": [{"text": "Delivery is soon."}]})
    assert kafka.wait_for("monitor-requests")[0]["settings"]["model"] == MODEL
