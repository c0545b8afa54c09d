"""`gate erase` never reports success when it found nothing, or while the content may still be on the disk."""

import asyncio
import json
import sqlite3

import pytest
from typer.testing import CliRunner

from gate.admin.erasure import find_on_kafka
from gate.cli.main import app
from gate.messages.jsontext import subject_digest
from gate.messages.record import Record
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


def test_it_says_what_it_found_and_fails_if_that_is_nothing(desk):
    desk.credit(500, subject="ann")
    desk.propose(text="Hello.", family="chat", confidence=0.99, subject="ann")
    desk.credit(500, subject="bob")
    desk.close()
    where = ["--policy", str(desk.folder / "policy.json"), "--state", str(desk.folder / "state")]
    for _ in range(2):
        missed = CliRunner().invoke(app, ["erase", "--subject", "Ann", "--operator", "on-call", *where])
        assert (missed.exit_code, missed.stdout) == (1, ""), missed.output
        assert "no case with exactly the subject 'Ann'" in missed.stderr
        done = CliRunner().invoke(app, [*ERASE, *where])
        assert done.exit_code == 0 and "Erased the content of 2 cases" in done.stdout, done.output


@pytest.mark.parametrize(("subjects", "count"), [(["ann", "bob", "ann"], 2), (["bob"], 0)])
async def test_a_search_that_runs_out_of_time_says_so(desk, monkeypatch, subjects, count):
    for it in subjects:
        desk.credit(500, subject=it)

    async def endless(settings, topic):
        for receipt in desk.log.on(topic):
            yield Record(topic, b"", json.dumps(receipt).encode())
        await asyncio.Event().wait()

    monkeypatch.setattr("gate.kafka.clients.read_committed", endless)
    assert await find_on_kafka(None, subject_digest("ann"), 0.01) == (count, False)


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
