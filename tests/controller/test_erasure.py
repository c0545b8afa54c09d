import time

from typer.testing import CliRunner

from gate.cli.main import app
from gate.controller.handlers import erasure
from gate.messages.jsontext import subject_digest
from tests.support.office import Office

NAME = "zyxwv"
BUDGETED = [
    {"id": "credits", "agent": "bot", "action": "credit", "budget": {"count": 1, "per": "1d", "each": it}}
    for it in ("resource", "subject")
]


def is_on_disk(desk, text=NAME):
    return any(text.encode() in it.read_bytes() for it in (desk.folder / "state").iterdir())


def theirs(desk, amount=5, **fields):
    turns = [{"role": "user", "content": f"I am {NAME}. " * 1_000}]
    return desk.credit(
        amount, f"cart/{NAME}", subject=NAME, text=f"Dear {NAME}.", conversation=turns, **fields
    )


def test_open_cases_end_content_leaves_the_disk_and_others_go_on(open_desk, monkeypatch):
    monkeypatch.setattr(erasure, "_CASES_PER_STEP", 2)
    desk = open_desk(audit_rate=1)
    waiting = [theirs(desk, 500, key=f"{NAME}-{it}").decision for it in range(3)]
    released = theirs(desk, id="released").decision
    doubted = desk.result(theirs(desk).decision, "unknown").decision
    other = desk.credit(500, subject="someone-else").decision
    assert is_on_disk(desk)
    desk.log.clear()
    desk.control("erase", subject=NAME)
    assert "is closed" in desk.review(waiting[-1]).on("dead-letter")[0]["error"]
    assert [it["reason"] for it in desk.log.decisions] == ["erased"] * 3 and not desk.log.on("audit")
    [receipt] = [it for it in desk.log.on("receipts") if it["kind"] == "control"]
    assert receipt["subject"] == subject_digest(NAME) and NAME not in str(desk.log) and not is_on_disk(desk)
    warned = {it["evidence"]["proposal_id"]: it["cause"] for it in desk.log.on("alerts")}
    assert warned == {doubted["proposal_id"]: "effect_unresolved", "released": "effect_unknown"}
    assert desk.status()["open_cases"] == 1 and desk.review(other).decision["route"] == "answer"
    assert desk.result(released).one("receipts")["status"] == "confirmed"
    assert desk.outcome("released", True).one("receipts")["status"] == "learned"
    assert theirs(desk, 500, key=f"{NAME}-0").decision["route"] == "human"  # an unspent key is free again


def test_keys_and_budgets_hold_after_it(open_desk):
    for grant in BUDGETED:
        desk = open_desk(grants=[grant])
        assert theirs(desk, key=NAME).decision["route"] == "answer"
        desk.control("erase", subject=NAME)
        assert not is_on_disk(desk)
        assert theirs(desk, key=NAME).decision["reason"] == "repeated_idempotency_key"
        assert theirs(desk).decision["reason"] == "budget_exceeded"


def test_it_needs_a_subject_and_takes_no_scope(desk):
    assert "needs it" in desk.control("erase").error
    assert "every agent" in desk.control("erase", subject=NAME, agent="bot").error


def test_content_has_a_retention_of_its_own_and_the_id_outlives_it(open_desk):
    desk = open_desk(content_retention="1h")
    theirs(desk, id="p")
    desk.wait(3_601)
    desk.restart()
    assert not is_on_disk(desk) and theirs(desk, id="p") == []
    desk.wait(30 * 86_400)
    assert theirs(desk, id="p").decision and len([*desk.gate._store.keys("filed")]) == 1


def test_the_command_and_a_console_that_was_down_both_wipe_its_index(open_desk):
    for by_command in (True, False):
        desk = open_desk(audit_rate=1)
        desk.now = time.time()
        office = Office(desk).open(index=None)
        theirs(desk, id="released"), theirs(desk, 500)
        office.close()
        if by_command:
            desk.close()
            where = ["--policy", str(desk.folder / "policy.json"), "--state", str(desk.folder / "state")]
            assert "Erased" in CliRunner().invoke(app, ["erase", "--subject", NAME, *where]).stdout
        else:
            desk.control("erase", subject=NAME)
            assert "it was erased" in office.open(index=None).visitor().get("/receipts?id=released").text
            office.close()
        assert not is_on_disk(desk)
