"""`gate policy rollback` takes its history from the gate."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gate import Gate
from gate.cli.main import app
from tests.support.kafka import wait_until
from tests.support.play import BOT, payment, policy

PAYS = policy(revision=1, grants=[{"id": "g", "agent": BOT, "action": "pay", "max_amount": 10}])
LONG_AGO = 1_700_000_000.0


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gate(line, code=0):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def file_of(fields):
    path = Path(f"revision-{fields['revision']}.json").absolute()
    path.write_text(json.dumps(fields))
    return path


def pays(name, fields=PAYS):
    with Gate.open(file_of(fields), state="state") as embedded:
        return "answer" in [
            it.topic for it in embedded.handle("proposals", json.dumps(payment(name)), LONG_AGO)
        ]


def test_an_embedded_gate_goes_back_to_a_revision_that_came_from_a_file():
    assert pays("a") and not pays("b", policy(revision=2))
    assert "no earlier revision 7; it keeps 1" in gate("policy rollback 7 --state state", 2)
    assert "revision 3 is in force, with the content of revision 1" in gate("policy rollback 1 --state state")
    assert pays("c")


def test_the_gates_history_wins_over_a_copy_and_a_copy_serves_beyond_it():
    assert not pays("a", policy(revision=2)) and not pays("b", policy(revision=3))
    Path("copies").mkdir()
    for revision in (1, 2):
        Path(f"copies/{revision}.json").write_text(json.dumps(PAYS | {"revision": revision}))
    assert "revision 4 is in force" in gate("policy rollback 2 --state state --history copies")
    assert not pays("c")
    output = gate("policy rollback 1 --state state --history copies")
    assert "using copies/1.json" in output and "revision 5 is in force" in output
    assert pays("d")


def test_a_signed_rollback_is_dated_by_the_gates_time_and_an_unsigned_one_is_refused():
    guard = {"operators": {"ops": {"keys": gate("keys new ops.key").strip()}}, "max_message_age": "5m"}
    assert pays("a", PAYS | guard) and not pays("b", policy(revision=2) | guard)
    assert "signature" in gate("policy rollback 1 --state state --operator ops", 1)
    assert not pays("c")
    gate("policy rollback 1 --state state --operator ops --key ops.key")
    assert pays("d")


def test_another_machine_goes_back_to_the_revision_that_the_workers_started_on(kafka):
    guard = {"operators": {"ops": {"keys": gate("keys new ops.key").strip()}}, "max_message_age": "5m"}
    worker = kafka.create_topics(2).worker(file_of(PAYS | guard))
    flags = (
        f"--bootstrap {kafka.bootstrap} --prefix {kafka.prefix} --operator ops --key ops.key --timeout 120"
    )
    gate(f"policy apply {file_of(policy(revision=2) | guard)} {flags}")
    shutil.rmtree(".gate")
    assert "revision 3 is in force" in gate(f"policy rollback 1 {flags}")
    wait_until(
        lambda: {it["policy"]["revision"] for it in worker.status()["partitions"].values()} == {3},
        "every partition to adopt it",
    )
    kafka.send("proposals", payment("paid"))
    kafka.wait_for("answer", proposal_id="paid")
    assert "revision 4 is in force, with the content of revision 2" in gate(f"policy rollback 2 {flags}")
    assert kafka.read("dead-letter") == []
