"""Nothing is lost: what a gate with a state folder has committed is delivered at least once."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from gate import Gate, StoreError
from gate.cli import run
from gate.cli.main import app
from gate.client import Client, ClientError
from gate.controller.core import Core
from gate.embedded import Internals
from gate.messages.record import Record
from tests.server.served import RULES, credit
from tests.support.desk import POLICY, START
from tests.support.kafka import ROOT, wait_until


@pytest.fixture
def place(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(RULES | {"content_retention": "1d"}))
    return tmp_path / "policy.json", tmp_path / "state"


def proposal(id, amount=5, **fields):
    return json.dumps(credit(amount, id=id, agent="bot", **fields))


def test_records_stay_until_they_are_acknowledged_or_past_the_retention(place):
    with Gate.open(*place, outbox=True) as gate:
        first, second = (gate.handle("proposals", proposal(id), START) for id in "ab")
        gate.acknowledge(first)
    with Gate.open(*place) as gate:
        assert gate.pending() == second and gate.pending(["answer"]) == second[:1]
        gate.tick(START + 2 * 86_400)
        assert gate.pending() == second and Internals(gate).ending("bot", "a") is None
        gate.tick(START + 31 * 86_400)
        assert gate.pending() == []
    with Gate.open(place[0]) as gate, pytest.raises(StoreError, match="state folder"):
        gate.pending()


def test_receipts_that_a_crash_kept_from_the_file_are_written_once(place, tmp_path):
    file = tmp_path / "receipts.jsonl"
    with Gate.open(*place, outbox=True, receipts=file) as gate:
        for id in "abc":
            gate.handle("proposals", proposal(id))
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    Gate.open(*place, receipts=file).close()
    assert file.read_bytes() == whole


def test_work_that_a_crash_interrupted_comes_again_and_a_wait_is_resumed(place):
    program = f"""
import os, threading
from gate.client import Client
client = Client.embedded({str(place[0])!r}, name="bot", state={str(place[1])!r})
client.propose(**{credit(500, id="open")!r})
client.propose(**{credit(5, id="released")!r})
client.worker("answer")(lambda decision: os._exit(9))
client.start()
threading.Event().wait(60)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 9
    done = []
    with (
        Client.embedded(place[0], name="bot", state=place[1]) as client,
        ThreadPoolExecutor() as pool,
    ):
        waiting = pool.submit(client.resume, "open")
        client.worker("answer")(lambda decision: done.append(decision.proposal_id))
        client.worker("human")(lambda decision: client.review(decision, "approve", reviewer="first"))
        client.start()
        assert waiting.result().is_released and client.resume("released").is_released
        wait_until(lambda: len(done) == 2, "the executor")
    with Gate.open(*place) as gate:
        assert sorted(done) == ["open", "released"] and gate.pending(["answer", "human"]) == []


def test_a_repair_that_a_crash_interrupted_comes_again(place):
    doubtful = {"id": "p", "family": "orders", "text": "The parcel left today.", "confidence": 0.5}
    place[0].write_text(json.dumps(POLICY | {"routes": {"retrieve": {"cost": 0.01}}}))
    program = f"""
import os, threading
from gate.client import Client
client = Client.embedded({str(place[0])!r}, name="bot", state={str(place[1])!r})
client.worker("retrieve")(lambda decision: os._exit(9))
client.start()
client.propose(**{doubtful!r})
threading.Event().wait(60)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 9
    repaired = []
    with Client.embedded(place[0], name="bot", state=place[1]) as client:
        client.worker("retrieve")(lambda decision: repaired.append(decision.proposal_id))
        client.start()
        wait_until(lambda: repaired, "the repair")
        with pytest.raises(ClientError, match="knows no proposal"):
            client.resume("q")
    assert repaired[0] == "p"


def test_any_state_keeps_the_work_but_no_receipts_and_no_content_past_its_time(place):
    with Gate.open(place[0]) as gate:
        expected = gate.handle("proposals", proposal("released"), START)
    place[0].write_text(json.dumps(RULES | {"content_retention": "1s"}))
    with Gate.open(*place) as gate:
        released = gate.handle("proposals", proposal("released"), START)
        waiting = gate.handle("proposals", proposal("open", 500), START)
        assert released[0] == expected[0]
    with Gate.open(*place) as gate:
        assert gate.pending() == [released[0], waiting[0]]
        gate.tick(START + 61)
        assert gate.pending() == [waiting[0]]
        gate.handle("proposals", json.dumps({"id": "x", "agent": "bot", "cancels": "open"}), START + 62)
        gate.tick(START + 200)
        assert gate.pending() == []


def test_gate_run_prints_first_what_it_could_not_print_and_nothing_of_others(place, monkeypatch):
    def printed(*ids):
        arguments = ["run", "-", "--policy", str(place[0]), "--state", str(place[1])]
        out = CliRunner().invoke(app, arguments, input="\n".join(map(proposal, ids))).stdout
        return [(it["topic"], it["value"]["proposal_id"]) for it in map(json.loads, out.splitlines())]

    with monkeypatch.context() as patch:
        patch.setattr(run, "print_records", lambda records: sys.exit(9))
        assert printed("cut-off") == []
    with Gate.open(*place) as gate:
        gate.handle("proposals", proposal("an application's"))
    assert printed("next") == [(topic, id) for id in ("cut-off", "next") for topic in ("answer", "receipts")]
    assert printed("next") == []


@pytest.mark.parametrize(
    "refused",
    [
        b'{"id": 1, "subject": "ann lee", "text": "Dear zyx',
        b'{"id": 1, "subjekt": "ann lee"}',
        b'{"id": 1, "subject": "\\u0061nn lee"}',
        b"{'subject': 'ann lee'}",
        '{"subject": "ann lee"}'.encode("utf-16"),
    ],
)
def test_an_erasure_reaches_dead_letters_that_cannot_be_read(place, refused):
    with Gate.open(*place) as gate:
        gate.handle("proposals", refused)
        gate.handle("proposals", b'{"subject": "ann leed", "te')
        erasure = {"id": 1, "operator": "me", "command": "erase", "subject": "ann lee"}
        gate.handle("control", json.dumps(erasure))
        assert [b"base64" in it.value for it in gate.pending(["dead-letter"])] == [False, True]


def test_messages_share_a_commit_and_a_fault_in_one_spares_the_others(place, monkeypatch):
    handle, commits = Core.handle, []

    def faulty(core, inbound, *arguments, **options):
        assert inbound.message.id != "bad"
        return handle(core, inbound, *arguments, **options)

    def topics(*ids):
        parts = Internals(gate).handle_together(
            [Record("proposals", b"", proposal(id).encode()) for id in ids]
        )
        return [(part[0].topic, part[0].key.decode()) for part in parts]

    monkeypatch.setattr(Core, "handle", faulty)
    with Gate.open(*place, outbox=True) as gate:
        Internals(gate).watch(lambda records: records and commits.append(records))
        assert topics("a", "b") == [("answer", "a"), ("answer", "b")] and len(commits) == 1
        assert topics("c", "bad", "d") == [("answer", "c"), ("dead-letter", "bad"), ("answer", "d")]
        assert len(gate.pending(["answer"])) == 4


def test_an_erasure_reaches_dead_letters_that_are_wrapped_or_about_a_case(place):
    with Gate.open(*place, outbox=True) as gate:
        [case] = [
            it for it in gate.handle("proposals", proposal(1, 500, subject="ann")) if it.topic == "human"
        ]
        about = {"id": 2, "agent": "bot", "decision_id": json.loads(case.value)["decision_id"], "txet": "Ann"}
        event = {"specversion": "1.0", "id": "3", "source": "s", "type": "t", "data": {"subject": "ann"}}
        gate.handle("reviews", json.dumps(about))
        gate.handle("proposals", json.dumps(event))
        gate.handle("proposals", json.dumps({"subject": "bo"}))
        gate.handle("control", json.dumps({"id": 1, "operator": "me", "command": "erase", "subject": "ann"}))
        assert [b"base64" in it.value for it in gate.pending(["dead-letter"])] == [False, False, True]


def test_an_erasure_reaches_the_outbox(place):
    with Gate.open(*place, outbox=True) as gate:
        for at, fields in enumerate([{}, {"amount": 500}, {"txet": "zyxwv"}]):
            gate.handle("proposals", proposal(at, subject="ann", text="Dear zyxwv.", **fields), time.time())
        gate.handle("proposals", proposal("other", subject="bo"))
        gate.handle(
            "control", json.dumps({"id": 1, "operator": "on-call", "command": "erase", "subject": "ann"})
        )
        left = [it for it in gate.pending() if it.topic not in ("receipts", "alerts")]
        assert [(it.topic, it.key) for it in left] == [
            ("dead-letter", b"2"),
            ("answer", b"other"),
            ("declined", b"1"),
        ]
        assert b"base64" not in left[0].value and not any(
            b"zyxwv" in it.read_bytes() for it in place[1].iterdir()
        )


@pytest.mark.parametrize(("start", "expected"), [("latest", ["new"]), ("earliest", ["new", "old"])])
def test_a_first_executor_is_not_handed_what_the_application_may_have_run(place, start, expected):
    with Gate.open(*place) as gate:
        gate.handle("proposals", proposal("old"))
    with Client.embedded(place[0], name="bot", state=place[1]) as client:
        client.worker("answer")(pytest.fail)
        with pytest.raises(ClientError, match="start_from"):
            client.run()
    done = []
    with Client.embedded(place[0], name="bot", state=place[1]) as client:
        client.worker("answer", concurrency=1, start_from=start)(lambda it: done.append(it.proposal_id))
        client.start()
        client.propose(**credit(5, id="new"))
        wait_until(lambda: "new" in done, "the executor")
    assert sorted(done) == expected


def test_a_release_waits_for_its_executor_beyond_the_content_retention(place):
    with Gate.open(*place) as gate:
        assert Internals(gate).start_executor(None) is None
        released = gate.handle("proposals", proposal("p"), START)[0]
        gate.tick(START + 2 * 86_400)
        assert gate.pending(["answer"]) == [released]


def test_a_command_on_a_stopped_gate_reaches_the_receipt_file_and_takes_nothing_from_it(place, tmp_path):
    file = tmp_path / "receipts.jsonl"
    program = f"""
import os, gate
gate.Gate.open(*{[*map(str, place)]!r}, receipts={str(file)!r}).handle("proposals", {proposal("p")!r})
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
    file.write_bytes(b"")  # the crash came before the write
    where = ["--policy", str(place[0]), "--state", str(place[1])]
    assert CliRunner().invoke(app, ["withdraw", "--agent", "bot", "--operator", "o", *where]).exit_code == 0
    Gate.open(*place, receipts=file).close()
    kinds = [json.loads(it).get("kind") for it in file.read_bytes().splitlines()]
    assert kinds.count("decision") == kinds.count("control") == 1
