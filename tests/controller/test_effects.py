import pytest

from tests.support.desk import POLICY

CONFIRMED = {"credit": {"consequence": "low", "confirm_within": "1m"}}


def effects(desk):
    return [(it["status"], it["reported_by"]) for it in desk.log.on("receipts") if it["kind"] == "effect"]


def endings(desk):
    return [topic for topic, _ in desk.log if topic in ("answer", "declined")]


@pytest.mark.parametrize(("status", "recorded"), [("done", "confirmed"), ("failed", "failed")])
def test_the_executors_result_is_recorded_once(desk, status, recorded):
    released = desk.credit(5).one("answer")
    assert desk.result(released, status).decisions == []
    assert "closed" in desk.result(released, "unknown").error
    assert effects(desk) == [(recorded, "executor")]


def test_an_unknown_effect_is_read_back_and_never_released_again(desk):
    released = desk.credit(5).one("answer")
    out = desk.result(released, "unknown")
    assert out.verdict == ("verify", "readback", "effect_unknown")
    assert desk.result(released, "unknown").decisions == []
    desk.result(out.decision, "done", text="Anything.", confidence=1)
    assert effects(desk)[-1] == ("confirmed", "readback")
    assert endings(desk) == ["answer"]


@pytest.mark.parametrize(("verdict", "recorded"), [("approve", "confirmed"), ("reject", "failed")])
def test_a_readback_that_cannot_confirm_goes_to_a_person(desk, verdict, recorded):
    readback = desk.result(desk.credit(5).one("answer"), "unknown").decision
    out = desk.result(readback, "unknown")
    assert out.verdict == ("human", "resolve", "readback_failed")
    assert "released already" in desk.review(out.decision, "edit", text="Again.").error
    assert desk.review(out.decision, verdict).decisions == []
    assert effects(desk)[-1] == (recorded, "reviewer")
    assert endings(desk) == ["answer"]


def test_silence_where_confirmation_is_asked_ends_in_an_alert(open_desk):
    desk = open_desk(actions=CONFIRMED, grants=POLICY["grants"][:1])
    desk.credit(5)
    assert desk.wait(60).verdict == ("verify", "readback", "effect_unconfirmed")
    assert desk.wait(120).verdict == ("human", "resolve", "expired")
    assert [it["cause"] for it in desk.wait(3_600).on("alerts")] == ["route_unserved", "effect_unresolved"]
    assert effects(desk) == [("unresolved", "gate")]
    assert endings(desk) == ["answer"]


def test_silence_is_fine_where_no_confirmation_is_asked(desk):
    desk.credit(5)
    assert desk.wait(40 * 86_400) == []


def test_the_executors_late_word_calls_off_the_readback(open_desk):
    desk = open_desk(actions=CONFIRMED, grants=POLICY["grants"][:1])
    released = desk.credit(5).one("answer")
    desk.wait(60)
    desk.result(released, "done")
    assert desk.wait(86_400) == []
    assert [row["in_flight"] for row in desk.status()["routes"]] == [0]


def test_without_a_verify_route_an_unknown_effect_goes_straight_to_a_person(open_desk):
    desk = open_desk(routes={"human": {"cost": 2}})
    assert desk.result(desk.credit(5).one("answer"), "unknown").verdict == (
        "human",
        "resolve",
        "effect_unknown",
    )


def lapses(desk):
    return [it["evidence"]["why"] for it in desk.log.on("alerts") if it["cause"] == "effect_unknown"]


def test_a_release_without_a_result_by_its_deadline_is_unknown_until_the_executor_speaks(desk):
    released, reported = (desk.credit(5, deadline=desk.now + 30).decision for _ in range(2))
    desk.credit(5, deadline=desk.now + 30, metadata={"gate.guarded": True})
    desk.propose(deadline=desk.now + 30)
    desk.result(reported)
    desk.restart()
    assert desk.wait(29) == []
    out = desk.wait(1)
    assert out.one("alerts")["evidence"]["decision_id"] == released["decision_id"] and out.decisions == []
    desk.result(released)
    assert effects(desk) == [("confirmed", "executor"), ("unknown", "gate"), ("confirmed", "executor")]


@pytest.mark.parametrize(
    ("seconds", "why"),
    [(None, "erased"), (100, "erased"), (5, "deadline")],
    ids=["never", "later", "earlier"],
)
def test_an_erased_release_without_a_result_is_unknown_once(desk, seconds, why):
    desk.credit(5, subject="ann", deadline=seconds and desk.now + seconds)
    desk.wait(10)
    desk.control("erase", subject="ann")
    desk.wait(1_000)
    assert (effects(desk), lapses(desk)) == ([("unknown", "gate")], [why])


def test_a_deadline_is_told_where_the_content_has_gone_or_confirmation_is_due_later(open_desk):
    for desk in (
        open_desk(content_retention="10s"),
        open_desk(actions=CONFIRMED, grants=POLICY["grants"][:1]),
    ):
        desk.credit(5, deadline=desk.now + 30)
        assert desk.wait(30).decisions == [] and lapses(desk) == ["deadline"]
    assert desk.wait(30).verdict == ("verify", "readback", "effect_unconfirmed")


def test_every_lapse_has_a_receipt_and_an_hour_has_twenty_warnings(desk):
    for hour in (1, 2):
        for _ in range(25):
            desk.credit(1, deadline=desk.now + 1)
        desk.wait(3_602)
        assert (len(effects(desk)), len(lapses(desk))) == (25 * hour, 20 * hour)
