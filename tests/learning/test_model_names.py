import sqlite3
from contextlib import closing

from tests.learning.traffic import DAY, broken


def learned_keys(traffic, tmp_path):
    traffic.gate.close()
    with closing(sqlite3.connect(tmp_path / "0" / "state" / "gate.sqlite")) as db:
        keys = [key for (key,) in db.execute("SELECT key FROM entries WHERE key LIKE 'learn%'")]
    traffic.restart()
    return keys


def test_ten_thousand_made_up_names_leave_the_state_bounded(traffic):
    def flood(numbers):
        for at in numbers:
            traffic.propose(model=f"model-{at}", family=f"family-{at}", signals={f"signal-{at}": 0.5})
        return sum(1 for _ in traffic.gate._store.keys("learn"))

    # The figures gain an entry with the first case of each ending.
    assert flood(range(100)) + 3 >= flood(range(100, 10_000))
    models = traffic.status()["models"]
    assert len(models) == 17
    assert models["(other)"]["families"]["default"]["proposals"] == 10_000 - 16


def test_a_new_name_starts_withdrawn_and_earns_its_own_way_back(open_traffic):
    traffic = open_traffic(withdrawal={"min_outcomes": 60})
    traffic.run(150, model="old")
    traffic.run_until("withdrawn", 150, broken, model="old")
    assert traffic.route(model="new") == traffic.route() == "human"
    source, heir, _ = traffic.events("withdrawn")
    assert heir["evidence"] == {"inherited_from": "old", "inherited_hold": source["hold"]}
    traffic.run(400, lambda rng: (0.6, 0.6), model="new")
    assert not traffic.events("reinstated")
    traffic.run_until("reinstated", 900, model="new")
    assert (traffic.route(model="new"), traffic.route(model="old")) == ("answer", "human")


def test_names_beyond_the_bound_do_not_escape_a_withdrawal(open_traffic):
    traffic = open_traffic(learning={"max_models": 2})
    assert {traffic.route(model=name) for name in ("a", "b", "c")} == {"answer"}
    traffic.control("withdraw", model="a")
    assert [traffic.route(model=name) for name in ("a", "b", "d")] == ["human", "answer", "human"]


def test_a_retired_name_gives_up_its_place_unless_it_is_withdrawn(open_traffic, tmp_path):
    traffic = open_traffic(durable=True, learning={"max_models": 2})
    traffic.run(30, model="retired")
    traffic.run(1, model="banned")
    traffic.control("withdraw", model="banned")
    assert any("retired" in key for key in learned_keys(traffic, tmp_path))
    traffic.wait(31 * DAY)
    traffic.propose(model="next")
    assert list(traffic.status()["models"]) == ["banned", "next"]
    assert not any("retired" in key for key in learned_keys(traffic, tmp_path))
