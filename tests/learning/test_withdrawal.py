import pytest

from tests.learning.traffic import DAY, broken, honest

BOTH = ("faq", "billing")
QUICK_RETURN = {"min_outcomes": 60}


def drifted(traffic, families=("faq",), **fields):
    traffic.run(150 * len(families), families=families, **fields)
    assert not traffic.events("withdrawn")
    traffic.run_until("withdrawn", 150, broken, families=families, **fields)
    return traffic


def test_drift_withdraws_from_the_next_decision_and_across_a_restart(open_traffic):
    traffic = drifted(open_traffic(durable=True))
    [alert] = traffic.events("withdrawn")
    evidence = alert["evidence"]
    assert (alert["agent"], alert["cause"]) == ("bot", "miscalibration")
    assert evidence["statistic"] >= evidence["threshold"] == 100_000
    assert evidence["recent_error"] > evidence["predicted_error"]
    traffic.restart()
    assert traffic.propose()["reason"] == "withdrawn"
    assert traffic.family()["withdrawn"] == "miscalibration"
    assert traffic.route(agent="peer") == "answer"


def test_one_bad_family_is_withdrawn_alone(traffic):
    traffic.run(300, families=BOTH)
    for _ in range(80):
        traffic.run(1, honest, ["faq"])
        traffic.run(1, broken, ["billing"])
    assert [alert["family"] for alert in traffic.events("withdrawn")] == ["billing"]
    assert (traffic.route(family="faq"), traffic.route(family="billing")) == ("answer", "human")


def test_a_change_in_every_family_is_one_withdrawal_of_that_model(traffic):
    traffic.propose(model="spare")
    drifted(traffic, BOTH, model="main").run(100, broken, BOTH, model="main")
    assert [(it["model"], it["family"]) for it in traffic.events("withdrawn")] == [("main", None)]
    assert traffic.route(model="spare") == "answer"


def test_a_signal_that_dies_is_found_though_accuracy_stays(traffic):
    traffic.run(300, lambda rng: 2 * (rng.choice((0.6, 0.99)),))
    traffic.run_until("withdrawn", 300, lambda rng: (rng.choice((0.6, 0.99)), 0.795))
    assert traffic.events("withdrawn")[0]["cause"] == "dead_signal"


def test_improvement_and_a_harder_mix_are_not_drift(traffic):
    traffic.run(200)
    traffic.run(200, lambda rng: (0.7, 0.7))
    traffic.run(200, lambda rng: (honest(rng)[0], 0.99))
    assert not traffic.events("withdrawn")


def test_drift_after_months_of_calm_is_found_as_quickly(open_traffic):
    def delay(days):
        traffic = open_traffic()
        for _ in range(days // 2):
            traffic.run(20)
            traffic.wait(2 * DAY)
        traffic.rng.seed(1)
        return traffic.run_until("withdrawn", 200, broken)

    assert delay(days=120) <= delay(days=20) + 5


def test_many_calm_families_stay_within_one_agents_budget(open_traffic):
    families = [f"family-{at}" for at in range(40)]
    traffic = open_traffic(
        families={name: {"consequence": "low"} for name in families},
        withdrawal={"outcomes_per_false_alarm": 1_000},
    )
    traffic.run(1_000, families=families)
    assert traffic.status()["drift_threshold"] == 4_000
    assert len(traffic.events("withdrawn")) <= 1


def test_it_earns_its_way_back_and_a_relapse_doubles_the_wait(open_traffic):
    traffic = drifted(open_traffic(withdrawal=QUICK_RETURN))
    assert traffic.run_until("reinstated", 900) >= 60
    assert traffic.events("reinstated")[0]["cause"] == "recovered"
    assert traffic.route() == "answer"
    traffic.run_until("withdrawn", 300, lambda rng: (0.9, 0.05))
    assert traffic.status()["holds"][0]["outcomes_needed"] == 120


def test_an_agent_that_no_longer_errs_at_all_is_reinstated(traffic):
    assert drifted(traffic).run_until("reinstated", 250, lambda rng: (0.97, 1.0)) >= 200


def test_time_alone_does_not_reinstate(traffic):
    drifted(traffic).wait(400 * DAY)
    assert traffic.route() == "human"


def test_manual_reinstatement_waits_for_an_operator(open_traffic):
    traffic = drifted(open_traffic(withdrawal={**QUICK_RETURN, "reinstatement": "manual"}))
    traffic.run(500)
    [hold] = traffic.status()["holds"]
    assert hold["needs_operator"] and hold["recovery"] >= hold["recovery_needed"]
    traffic.control("reinstate")
    assert traffic.events("reinstated")[0]["evidence"]["operator"] == "ana"
    assert traffic.route() == "answer"


def test_outcomes_from_before_a_withdrawal_do_not_teach_the_new_calibrator(traffic):
    old = traffic.propose()["proposal_id"]
    fresh = drifted(traffic).propose()["p_correct"]
    traffic.outcome(old, False)
    assert traffic.propose()["p_correct"] == fresh
    assert traffic.status()["holds"][0]["outcomes"] == 0


def test_only_an_operator_lifts_an_operators_withdrawal(open_traffic):
    traffic = open_traffic(withdrawal={"min_outcomes": 1})
    traffic.control("withdraw")
    traffic.run(400, lambda rng: (0.6, 0.6))
    assert traffic.route() == "human"
    assert (
        "a part of one cannot be ended"
        in traffic.attempt("control", command="reinstate", operator="ana", family="faq")["dead-letter"][
            "error"
        ]
    )
    traffic.control("reinstate")
    assert traffic.route() == "answer"
    assert [(it["event"], it["cause"]) for it in traffic.alerts if it["event"] != "warning"] == [
        ("withdrawn", "operator"),
        ("reinstated", "operator"),
    ]


def test_the_fallback_can_be_to_decline(open_traffic):
    traffic = open_traffic(withdrawal={"fallback": "decline"})
    traffic.control("withdraw", family="faq")
    assert (traffic.route(), traffic.route(family="billing")) == ("declined", "answer")


def test_with_a_full_queue_the_overflow_is_declined(open_traffic):
    traffic = open_traffic(routes={"human": {"cost": 0.95, "capacity": 5}})
    drifted(traffic)
    assert [traffic.route() for _ in range(20)] == ["human"] * 5 + ["declined"] * 15


@pytest.mark.parametrize(
    ("held", "named", "families"),
    [("faq", "faq", ["default"]), ("default", "new", ["default", "new", "billing"])],
    ids=["dropped", "newly listed"],
)
def test_a_withdrawal_follows_its_proposals_when_the_families_change(open_traffic, held, named, families):
    low = {"consequence": "low"}
    traffic = open_traffic(families={"faq": low, "billing": low, "default": low})
    traffic.control("withdraw", family=held)
    traffic.set_policy(families=dict.fromkeys([*families, "billing"], low))
    assert (traffic.route(family=named), traffic.route(family="billing")) == ("human", "answer")
