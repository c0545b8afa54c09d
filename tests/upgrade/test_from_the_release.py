"""Each release's own code, taken from git, writes the state that this one goes on from."""

import json
import subprocess
import sys

import pytest

from benchmarks.speed.versions import ROOT, release
from gate import Gate
from gate.state import FORMAT
from tests.support.desk import POLICY
from tests.upgrade.release import RELEASES

SURE = {"agent": "bot", "family": "chat", "text": "Delivery takes two days.", "confidence": 0.99}
ERASE = {"agent": "bot", "id": "open", "action": {"name": "erase", "resource": "user/1"}}
LABEL = {"id": "label", "agent": "bot", "proposal_id": "ended", "source": "audit", "correct": True}
AUDITED = POLICY | {"audit_rate": 1}


@pytest.fixture(params=RELEASES)
def launcher(request):
    try:
        release(commit=request.param)
    except SystemExit as missing:
        pytest.skip(str(missing))
    return "tests.upgrade.release", request.param


def rejection(decision):
    link = {name: decision[name] for name in ("agent", "decision_id", "digest")}
    return link | {"id": "no", "reviewer": "first", "verdict": "reject"}


def test_a_state_folder_is_taken_over_and_the_release_then_refuses_it(tmp_path, launcher):
    def old(*proposals):
        lines = "".join(json.dumps({"topic": "proposals", "value": it}) + "\n" for it in proposals)
        command = [
            sys.executable,
            "-m",
            *launcher,
            "run",
            "-",
            "--policy",
            policy,
            "--state",
            tmp_path / "state",
        ]
        return subprocess.run(command, input=lines, cwd=ROOT, capture_output=True, text=True, check=False)

    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps(AUDITED))
    written = [json.loads(line) for line in old(SURE | {"id": "ended"}, ERASE).stdout.splitlines()]
    [waiting] = [it["value"] for it in written if it["topic"] == "human"]
    with Gate.open(policy, tmp_path / "state") as gate:
        assert gate.handle("proposals", json.dumps(SURE | {"id": "ended"})) == [], "it is a repeat"
        assert json.loads(gate.handle("outcomes", json.dumps(LABEL))[0].value)["status"] == "learned"
        assert gate.handle("reviews", json.dumps(rejection(waiting)))[1].topic == "declined"
    refusal = old(SURE | {"id": "later"})
    assert (refusal.returncode, refusal.stdout) == (2, "") and f"format {FORMAT}" in refusal.stderr


@pytest.mark.parametrize("folder", ["state", "empty"])
def test_a_changelog_is_taken_over_and_the_release_then_refuses_it(kafka, folder, launcher):
    kafka.create_topics(1)
    old = kafka.worker(AUDITED, launcher=launcher)
    kafka.send_all([("proposals", SURE | {"id": "ended"}), ("proposals", ERASE)])
    [waiting] = kafka.wait_for("human")
    old.stop()
    new = kafka.worker(AUDITED, state=folder)
    kafka.send_all(
        [("proposals", SURE | {"id": "ended"}), ("outcomes", LABEL), ("reviews", rejection(waiting))]
    )
    kafka.wait_for("declined", proposal_id="open", reason="rejected")
    kafka.wait_for("receipts", kind="outcome", status="learned")
    new.stop()
    kafka.send("proposals", SURE | {"id": "later"})
    old = kafka.worker(AUDITED, state="other", launcher=launcher, wait=False)
    assert old.wait() == 1 and f"has format {FORMAT}" in old.log and "upgrade metagate" in old.log
    kafka.worker(AUDITED, state=folder)
    kafka.wait_for("answer", proposal_id="later")
    assert [it["proposal_id"] for it in kafka.read("answer")] == ["ended", "later"]
