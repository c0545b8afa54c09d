"""The operator's commands against a real worker on a real Kafka."""

import json

from gate.authority.signatures import public_key_of
from gate.keys import create_key
from tests.support.commands import gate
from tests.support.desk import POLICY
from tests.support.kafka import wait_until


def learning(worker, agent):
    reports = worker.status()["partitions"].values()
    return next(it["agents"][agent]["learning"] for it in reports if agent in it["agents"])


def test_withdraw_waits_for_the_gates_answer_and_status_shows_it(kafka, tmp_path, closed_address):
    key = tmp_path / "key.pem"
    signed = ("--operator", "ops", "--key", key)
    policy = POLICY | {"operators": {"ops": {"keys": [public_key_of(create_key(key))]}}}
    kafka.create_topics(2)

    unheard = kafka.gate("withdraw", "--agent", "bot", *signed, "--timeout", 0.5)
    assert unheard.returncode == 3 and "takes effect when a worker reads it" in unheard.stderr
    worker = kafka.worker(policy)
    wait_until(lambda: learning(worker, "bot")["holds"], "the command that had no answer to take effect")

    unsigned = kafka.gate("reinstate", "--agent", "bot", "--operator", "ops")
    assert unsigned.returncode == 1 and "the gate refused" in unsigned.stderr

    status = kafka.gate("status", "--worker", worker.url, "--worker", closed_address)
    assert ["bot", "WITHDRAWN"] in [line.split()[:2] for line in status.stdout.splitlines()]
    assert status.returncode == 1 and "cannot read the status of" in status.stderr

    lifted = kafka.gate("reinstate", "--all", *signed, "--json")
    assert json.loads(lifted.stdout)["value"]["command"] == "reinstate"
    wait_until(lambda: not learning(worker, "bot")["holds"], "the reinstatement")
    status = kafka.gate("status", "--worker", worker.url, "--json")
    assert (status.returncode, sorted(json.loads(status.stdout)["agents"])) == (0, ["bot", "other-bot"])


def test_a_check_refuses_a_file_that_running_workers_could_ignore(kafka, tmp_path, closed_address):
    worker = kafka.create_topics(1).worker(POLICY | {"revision": 3})

    def check(address, **changes):
        (file := tmp_path / "next.json").write_text(json.dumps(POLICY | changes))
        return gate(kafka, "policy", "check", file, "--worker", address)

    assert check(worker.url, revision=3).exit_code == 0
    assert check(worker.url, revision=4, audit_rate=0.7).exit_code == 0
    for revision in (2, 3):
        refused = check(worker.url, revision=revision, audit_rate=0.7)
        assert refused.exit_code == 1 and "give this one `revision: 4`" in refused.stderr
    unheard = check(closed_address, revision=2)
    assert unheard.exit_code == 0 and "warning: cannot read the status of" in unheard.stderr


def test_history_is_counted_once_on_kafka(kafka, tmp_path):
    worker = kafka.create_topics(2).worker(POLICY)
    path = tmp_path / "history.csv"
    rows = [f"{'bot' if at % 4 else 'other-bot'},chat,0.9,{at % 3 > 0}" for at in range(800)]
    path.write_text("\n".join(["agent,family,confidence,correct", *rows]))
    assert "took 800 cases." in kafka.gate("calibrate", path).stdout
    assert "took 0 cases; it had 800 already" in kafka.gate("calibrate", path).stdout
    assert sum(receipt["examples"] for receipt in kafka.read("receipts")) == 800
    wait_until(lambda: worker.metric("gate_labels_total") == 800, "the labels to show")

    path.write_text("agent,confidence,correct\nbot,0.5,1\nstranger,0.5,1")
    refused = kafka.gate("calibrate", path)
    assert refused.returncode == 1 and "'stranger' is not in the policy" in refused.stderr
    assert sum(receipt["examples"] for receipt in kafka.read("receipts")) == 800
