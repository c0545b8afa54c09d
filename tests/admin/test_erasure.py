"""`gate erase` never reports success while the content may still be on the disk."""

import json
import sqlite3

from typer.testing import CliRunner

from gate.cli.main import app
from gate.store.wiping import WipedDatabase
from gate.view.index import INDEX_FILE, Index

ERASE = ["erase", "--subject", "ann", "--operator", "on-call"]


def no_space(self):
    raise sqlite3.OperationalError("database or disk is full")


def test_each_file_that_is_not_yet_wiped_is_named(desk, monkeypatch):
    desk.credit(500, subject="ann")
    desk.close()
    state = desk.folder / "state"
    Index(state / INDEX_FILE).close()
    where = ["--policy", str(desk.folder / "policy.json"), "--state", str(state)]
    with monkeypatch.context() as patch:
        patch.setattr(WipedDatabase, "checkpoint", no_space)
        done = CliRunner().invoke(app, [*ERASE, *where])
    assert (done.exit_code, done.stdout) == (1, ""), done.output
    assert "gate.sqlite" in done.stderr and INDEX_FILE in done.stderr and "not yet wiped" in done.stderr
    assert CliRunner().invoke(app, [*ERASE, *where]).exit_code == 0


def test_a_file_that_a_server_has_not_wiped_is_named(monkeypatch):
    async def answer(self, method, path, body, headers):
        if path == "caller":
            return 200, b'{"name": "on-call"}'
        receipt = {
            "kind": "control",
            "id": json.loads(body)["id"],
            "unwiped": ["gate.sqlite is not yet wiped"],
        }
        return 200, json.dumps(receipt).encode()

    monkeypatch.setattr("gate.transport.http.HttpTransport._try", answer)
    done = CliRunner().invoke(app, [*ERASE, "--url", "http://127.0.0.1"], env={"GATE_TOKEN": "token"})
    assert done.exit_code == 1 and "gate.sqlite is not yet wiped" in done.stderr
