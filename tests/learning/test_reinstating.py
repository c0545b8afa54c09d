"""Each hold has an id and ends alone, and a model comes back by itself only if it is as good as before."""

import json

import msgspec
import pytest

from gate.state import KINDS, key_of
from tests.learning.traffic import broken, honest

BOTH = ("faq", "billing")


def held(traffic):
    return {it["id"]: it for it in traffic.status()["holds"]}


def withdraw(traffic, operator="ana", **scope):
    [hold] = traffic.send("control", command="withdraw", operator=operator, **scope)["receipts"]["holds"]
    return hold


def refusal(traffic, **fields):
    return traffic.attempt("control", **{"command": "reinstate", "operator": "ana"} | fields)["dead-letter"][
        "error"
    ]


def steady(chance, said=0.97):
    return lambda _: (said, chance)


def ruined(traffic, families=("faq",)):
    traffic.run(300, steady(0.96), families)
    traffic.run_until("withdrawn", 200, steady(0.46), families=families)
    return traffic


def test_a_hold_has_one_id_in_alerts_receipts_and_status_across_a_restart(open_traffic):
    traffic = open_traffic(durable=True)
    hold = withdraw(traffic, family="faq")
    traffic.restart()
    assert list(held(traffic)) == [hold]
    assert traffic.send("proposals", family="faq", text="A")["receipts"]["holds"] == [hold]
    assert "holds" not in traffic.send("proposals", family="billing", text="A")["receipts"]
    assert traffic.control("reinstate", hold=hold)["receipts"]["holds"] == [hold]
    assert [(it["event"], it["hold"]) for it in traffic.alerts] == [("withdrawn", hold), ("reinstated", hold)]


def test_an_old_or_foreign_id_ends_nothing(traffic):
    first, peers = withdraw(traffic), withdraw(traffic, agent="peer")
    traffic.control("reinstate", hold=first)
    second = withdraw(traffic)
    for hold in (first, peers, "1"):
        assert f"In force: {second}" in refusal(traffic, hold=hold)
    assert "takes no model" in refusal(traffic, hold=second, family="faq")
    assert "needs an agent" in refusal(traffic, hold=second, agent=None)
    assert list(held(traffic)) == [second]


@pytest.mark.parametrize("cause", ["miscalibration", "low_accuracy"])
def test_of_holds_for_drift_and_low_accuracy_only_the_named_one_ends(open_traffic, cause):
    traffic = ruined(open_traffic(families={"faq": {"consequence": "low", "min_accuracy": 0.85}}))
    traffic.run(60, steady(0.46))
    ids = {it["cause"]: name for name, it in held(traffic).items()}
    assert ids.keys() == {"miscalibration", "low_accuracy"}
    assert "name one" in refusal(traffic, model="default", family="faq", cause="drift")
    assert traffic.control("reinstate", hold=ids.pop(cause))["receipts"]["other_holds"] == 1
    assert list(held(traffic)) == list(ids.values()) and traffic.route() == "human"


@pytest.mark.parametrize("narrow", [{"family": "faq"}, {"model": "default"}, {"operator": "bo"}])
@pytest.mark.parametrize("route", [None, "verify"])
@pytest.mark.parametrize("is_wide_first", [True, False])
@pytest.mark.parametrize("way", ["hold", "cause", "scope"])
def test_lifting_a_wide_withdrawal_leaves_another_within_it(traffic, narrow, route, is_wide_first, way):
    scopes = [{}, narrow][:: 1 if is_wide_first else -1]
    wide, other = [withdraw(traffic, route=route, **it) for it in scopes][:: 1 if is_wide_first else -1]
    ways = {"hold": {"hold": wide}, "cause": {"cause": "operator", "route": route}, "scope": {"route": route}}
    traffic.control("reinstate", **ways[way])
    assert list(held(traffic)) == [other]
    assert route or traffic.route() == "human"


def test_undoing_ones_own_withdrawal_leaves_the_gates(traffic):
    withdraw(traffic)
    ruined(traffic).control("reinstate")
    assert [it["cause"] for it in held(traffic).values()] == ["miscalibration"]
    traffic.control("reinstate")
    assert not held(traffic)


def test_ending_the_gates_withdrawal_leaves_an_operators_within_it(traffic):
    ruined(traffic)
    ordered = withdraw(traffic, "bo", family="billing")
    assert traffic.control("reinstate")["receipts"]["other_holds"] == 1
    assert list(held(traffic)) == [ordered]
    traffic.control("reinstate")
    assert not held(traffic)


def test_the_same_withdrawal_twice_is_one_hold(traffic):
    assert withdraw(traffic) == withdraw(traffic) and len(traffic.alerts) == 1


def test_a_hold_on_a_name_that_was_never_used_stops_no_other(open_traffic):
    traffic = open_traffic(agents={"bot": {}, "peer": {"models": ["spare", "main"]}})
    traffic.propose(model="gpt-4o")
    withdraw(traffic, model="gtp-4o"), withdraw(traffic, agent="peer", model="spare")
    assert {traffic.route(model=it) for it in ("gpt-4o", "gpt-5", None)} == {"answer"}
    assert traffic.route(agent="peer", model="main") == "answer"
    assert [it["is_idle"] for it in held(traffic).values()] == [True]
    assert traffic.route(model="gtp-4o") == "human"


def test_an_inherited_hold_names_its_first_source(traffic):
    traffic.propose(model="a")
    source = withdraw(traffic, model="a", note="Wrong prices")
    traffic.propose(model="b"), traffic.propose(model="c")
    origin = {"inherited_from": "a", "inherited_hold": source, "operator": "ana", "note": "Wrong prices"}
    assert [it["evidence"] for it in held(traffic).values()][1:] == [origin, origin]


def test_a_ruined_model_stays_withdrawn_until_an_operator_accepts_it(open_traffic):
    traffic = ruined(open_traffic(durable=True))
    traffic.run(300, steady(0.46))
    traffic.restart()
    traffic.run(700, steady(0.46))
    [(name, hold)] = held(traffic).items()
    assert hold["awaits_acceptance"] and hold["recovery"] >= hold["recovery_needed"]
    for period, truth in (("accuracy_before", 0.96), ("accuracy_since", 0.46)):
        assert hold[period]["low"] < truth < hold[period]["high"]
    assert [it["hold"] for it in traffic.alerts if it["cause"] == "awaits_acceptance"] == [name]

    traffic.control("reinstate", hold=name)
    assert traffic.events("reinstated")[0]["evidence"]["quality"] == "accepted as the new level"
    assert traffic.propose()["p_correct"] == pytest.approx(0.46, abs=0.1)
    traffic.run(300, steady(0.46))
    traffic.run_until("withdrawn", 300, steady(0.02))
    traffic.run_until("reinstated", 1_500, steady(0.46))


def test_a_rolled_back_model_comes_back_however_long_it_was_bad(traffic):
    ruined(traffic).run(800, steady(0.46))
    traffic.run_until("reinstated", 900, steady(0.96))
    evidence = traffic.events("reinstated")[0]["evidence"]
    assert evidence["quality"] == "as good as before"
    assert evidence["accuracy"] == pytest.approx(evidence["accuracy_before"], abs=0.03)


def test_a_partial_recovery_is_not_enough_even_above_min_accuracy(open_traffic):
    traffic = ruined(open_traffic(agents={"bot": {"min_accuracy": 0.6}}))
    traffic.run(200, steady(0.3))
    traffic.run(1_000, steady(0.85))
    assert len(held(traffic)) == 2 and not traffic.events("reinstated")


def test_ending_a_hold_early_keeps_the_level_to_come_back_to(traffic):
    ruined(traffic).control("reinstate")
    traffic.run(60, steady(1.0))
    traffic.run_until("withdrawn", 200, steady(0.2))
    [hold] = held(traffic).values()
    assert 0.91 < hold["accuracy_before"]["low"] < 0.96 < hold["accuracy_before"]["high"] < 0.995


@pytest.mark.parametrize(("family", "chance", "is_back"), [("billing", 0.7, True), ("faq", 0.82, False)])
def test_a_change_of_mix_neither_hides_a_loss_nor_fakes_one(traffic, family, chance, is_back):
    for _ in range(300):
        traffic.run(1, steady(0.97), ["faq"]), traffic.run(1, steady(0.7, 0.7), ["billing"])
    traffic.run_until("withdrawn", 200, steady(0.2), families=BOTH)
    assert [it["family"] for it in held(traffic).values()] == [None]
    traffic.run(900, steady(chance, chance), [family])
    assert bool(traffic.events("reinstated")) == is_back


def test_reviews_of_the_doubtful_do_not_bias_either_level(open_traffic):
    traffic = open_traffic(audit_rate=0.2, routes={"human": {"cost": 0.2}})
    traffic.run(2_500)
    traffic.run_until("withdrawn", 600, broken)
    traffic.run_until("reinstated", 1_500, honest)
    evidence = traffic.events("reinstated")[0]["evidence"]
    assert [evidence["accuracy_before"], evidence["accuracy"]] == pytest.approx([0.857] * 2, abs=0.04)


def test_without_an_audit_from_before_only_an_operator_can_end_it(open_traffic):
    traffic = open_traffic(audit_rate=0, routes={"human": {"cost": 0.01}})
    traffic.run(150, steady(0.9, 0.9))
    traffic.run_until("withdrawn", 200, steady(0.2, 0.9))
    traffic.run(600, steady(0.9, 0.9))
    [hold] = held(traffic).values()
    assert hold["needs_operator"] and "no audit" in json.dumps(traffic.alerts[-1])


def test_the_level_that_format_2_stored_is_the_one_to_come_back_to(traffic):
    traffic.propose()
    state = traffic.gate._core._state
    stored = {
        ("learn.accuracy", "bot", "default", it): [[480, 500], [9, 20], 0, 1, [[]]] for it in ("", "faq")
    }
    stored["learn.standing", "bot"] = [["default"], [["default", "faq", None, "miscalibration", 1.0, {}]], []]
    for key, entry in stored.items():
        state.put(key_of(*key), msgspec.convert(entry, KINDS[key[0]].struct))
    [name] = held(traffic)
    traffic.run(400, steady(0.46))
    assert held(traffic)[name]["accuracy_before"]["estimate"] == pytest.approx(0.96)
    traffic.run_until("reinstated", 900, steady(0.96))
    assert traffic.events("reinstated")[0]["hold"] == name
