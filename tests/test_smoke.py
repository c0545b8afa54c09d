"""One pass through each dependency, as a user meets it. `make lowest` runs it on their lowest versions."""

import json

from typer.testing import CliRunner

from gate.cli.main import COMMANDS, app
from tests.support.play import BOT, harmless, policy


def gate(line, code=0):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_every_command_has_its_help():
    assert "worker" in gate("--help")
    for name in COMMANDS:
        assert "Usage" in gate(f"{name} --help")


def test_a_missing_argument_or_option_is_named():
    assert "Missing argument" in gate("topics export", 2)
    assert "Missing option" in gate("topics grow", 2)


def test_an_embedded_gate_from_start_to_status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gate("init")
    assert "0 failed" in gate("policy test policy.tests.yaml")
    assert "grants" in json.loads(gate("policy schema"))["properties"]
    assert "asyncapi" in gate("topics export topics")
    signed = policy(operators={"ops": {"keys": gate("keys new ops.key").strip()}})
    (tmp_path / "signed.json").write_text(json.dumps(signed))
    (tmp_path / "input").write_text(json.dumps(harmless("p", text="Dr. Lee says that 2 + 2 = 4. It is so.")))
    (tmp_path / "history.csv").write_text(f"agent,family,confidence,correct\n{BOT},chat,0.9,yes\n")
    where, who = "--policy signed.json --state state", "--operator ops --key ops.key"
    assert '"answer"' in gate(f"run input {where}")
    gate(f"calibrate history.csv {where} {who}")
    gate(f"withdraw --agent {BOT} {where} {who}")
    assert "WITHDRAWN" in gate(f"status {where}")


def test_a_worker_decides_and_serves_its_metrics(kafka):
    worker = kafka.create_topics(1).worker(policy(), slow_monitors=True)
    kafka.send("proposals", harmless("p"))
    kafka.wait_for("answer", proposal_id="p")
    assert "gate_consumer_lag_records" in worker.get("/metrics")[1]
    assert worker.stop() == 0
