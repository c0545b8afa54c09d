"""An embedded gate and a deployment on Kafka do not start in each other's folders."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from gate import Gate
from gate.cli import console, serve
from gate.cli.main import app
from gate.server.callers import REVIEWING, add_person
from gate.view.index import INDEX_FILE, Index
from gate.view.schema import OUTBOX
from gate.worker import LOCK_FILE
from gate.worker import app as worker
from tests.support.play import policy

KAFKA = "--bootstrap 127.0.0.1:1"


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Runs a command up to the point where it would serve, and says whether it got there."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.json").write_text(json.dumps(policy()))
    add_person(tmp_path / "people.yaml", "ann", roles=REVIEWING)
    calls = []

    async def note(*arguments):
        calls.append(arguments)

    for place in ((worker, "serve"), (serve, "serve_embedded"), (serve, "serve_on_kafka")):
        monkeypatch.setattr(*place, note)
    monkeypatch.setattr(console, "serve_on_kafka", note)
    monkeypatch.setattr("gate.logs.set_up", lambda _: None)
    monkeypatch.setattr("gate.logs.set_level", lambda _: None)

    def run(command, refusal):
        calls.clear()
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0 if calls else (done.exit_code == 2 and refusal in done.stderr), done.output
        return bool(calls)

    return run


def index_in(folder, log):
    with closing(Index(folder / INDEX_FILE)) as index:
        index.add([], (*log, 5))


@pytest.mark.parametrize(
    "command",
    [
        f"worker {KAFKA} --policy policy.json --state state",
        f"serve {KAFKA} --state state",
        f"console {KAFKA} --index state/{INDEX_FILE}",
    ],
)
def test_kafkas_programs_refuse_an_embedded_gates_folder(started, tmp_path, command):
    assert started(command, "")
    Gate.open(tmp_path / "policy.json", tmp_path / "state").close()
    assert not started(command, "state is an embedded gate's folder")


def test_an_embedded_server_starts_no_new_gate_in_a_folder_of_kafkas(started, tmp_path):
    index_in(tmp_path / "server", ("gate.receipts", 0))
    index_in(tmp_path / "emptied", OUTBOX)
    for name in ("worker", "both"):
        (tmp_path / name).mkdir()
        (tmp_path / name / LOCK_FILE).touch()
    Gate.open(tmp_path / "policy.json", tmp_path / "both").close()
    outcomes = {
        name: started(f"serve --policy policy.json --state {name}", "belongs to a gate on Kafka")
        for name in ("server", "worker", "emptied", "both", "new")
    }
    assert outcomes == {"server": False, "worker": False, "emptied": True, "both": True, "new": True}
