"""What the gate learns about a repair route, and what it does when the route stops working."""

import pytest

from gate.learning.repair_rates import CHANGED, SAME, transitions
from tests.learning.traffic import WITH_VERIFY, decision

HOUR = 3_600


def unsure(rng):
    return 0.6, 0.6


def worker(fix, spoil):
    def work(rng, right):
        ends_right = rng.random() >= spoil if right else rng.random() < fix
        changed = ends_right != right or (not right and rng.random() < 0.3)
        return {"status": "done", "text": "B" if changed else "A"}, ends_right

    return work


def failing(rng, right):
    return {"status": "failed"}, None


GOOD, USELESS, HARMFUL = worker(0.8, 0.05), worker(0.0, 0.05), worker(0.8, 0.7)


@pytest.fixture
def traffic(open_traffic):
    return open_traffic(
        routes=WITH_VERIFY, max_rounds=1, learning={"exploration": {"rate": 0.5, "max_extra_loss": 50}}
    )


def run(traffic, count, work):
    return traffic.run(count, unsure, worker=work, consequence="high")


def run_until(traffic, event, most, work):
    return traffic.run_until(event, most, unsure, worker=work, consequence="high")


def test_it_learns_the_rates_and_what_agreement_is_worth(traffic):
    run(traffic, 400, GOOD)
    route = traffic.family()["routes"]["verify"]
    assert (route["fix"], route["spoil"]) == (pytest.approx(0.8, abs=0.08), pytest.approx(0.05, abs=0.03))

    def after(text):
        asked = traffic.propose(confidence=0.6, consequence="high")
        return decision(traffic.send("results", decision_id=asked["decision_id"], status="done", text=text))

    assert after("A")["p_correct"] == pytest.approx(0.57 / (0.57 + 0.056), abs=0.05)
    assert after("B")["p_correct"] == pytest.approx(0.32 / (0.32 + 0.024 + 0.03), abs=0.07)
    assert not traffic.events("suspended")


def test_the_workers_own_confidence_counts_once_it_has_proved_itself(traffic):
    def candid(rng, right):
        confidence = rng.choice((0.3, 0.98))
        return {"status": "done", "text": "B", "confidence": confidence}, rng.random() < confidence

    traffic.run(300, lambda rng: (0.3, 0.3), worker=candid, consequence="high")
    for confidence in (0.3, 0.98):
        asked = traffic.propose(confidence=0.3, consequence="high")
        result = {
            "decision_id": asked["decision_id"],
            "status": "done",
            "text": "B",
            "confidence": confidence,
        }
        assert decision(traffic.send("results", **result))["p_correct"] == pytest.approx(confidence, abs=0.1)


@pytest.mark.parametrize(
    ("work", "symptom"), [(USELESS, "still_wrong"), (HARMFUL, "spoiled"), (failing, "no_result")]
)
def test_a_route_that_stops_working_is_suspended_rests_and_earns_its_way_back(traffic, work, symptom):
    run(traffic, 220, GOOD)
    run_until(traffic, "suspended", 300, work)
    [alert] = traffic.events("suspended")
    assert (alert["route"], alert["cause"], alert["evidence"]["symptom"]) == (
        "verify",
        "repair_failing",
        symptom,
    )
    assert "verify" not in {it["route"] for it in run(traffic, 20, GOOD)}
    assert traffic.route() == "answer"

    traffic.wait(HOUR)
    assert {it["reason"] for it in run(traffic, 60, work) if it["route"] == "verify"} == {"exploration"}
    assert not traffic.events("reinstated")
    run_until(traffic, "reinstated", 600, GOOD)
    assert traffic.events("reinstated")[0]["route"] == "verify"
    assert {it["route"] for it in run(traffic, 10, GOOD)} == {"verify"}
    assert not traffic.events("withdrawn")


def test_a_route_that_costs_more_than_exploration_may_lose_still_gets_its_trial(open_traffic):
    routes = WITH_VERIFY | {"verify": {"cost": 2}}
    traffic = open_traffic(routes=routes, max_rounds=1, learning={"exploration": {"rate": 0.5}})
    run(traffic, 60, GOOD)
    run_until(traffic, "suspended", 100, failing)
    traffic.wait(HOUR)
    assert "verify" in {traffic.route() for _ in range(20)}


def test_a_route_that_an_operator_suspended_is_never_tried(traffic):
    traffic.control("withdraw", route="verify")
    traffic.wait(100 * HOUR)
    assert "verify" not in {it["route"] for it in run(traffic, 30, GOOD)}
    traffic.control("reinstate", route="verify")
    assert run(traffic, 1, GOOD)[0]["route"] == "verify"


def test_credit_for_a_fix_goes_to_the_repairs_that_changed_something():
    assert transitions([SAME, CHANGED], False, True) == [[(False, False, 1.0)], [(False, True, 1.0)]]
    first, second = transitions([CHANGED, CHANGED], False, True)
    assert first == [(False, True, 0.5), (False, False, 0.5)]
    assert second == [(True, True, 0.5), (False, True, 0.5)]
