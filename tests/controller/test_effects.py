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
    assert desk.wait(3_600).one("alerts")["cause"] == "effect_unresolved"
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
