import json
import time
import tracemalloc

import pytest

from gate import Gate
from tests.cli.test_run import EXAMPLES, run, topics

YEAR_2062 = 2_903_299_200
POLICY = EXAMPLES / "policy.yaml"
WAITING = json.loads((EXAMPLES / "proposals.jsonl").read_text().splitlines()[2])


def test_a_line_dated_decades_ahead_changes_nothing_in_a_stored_state(tmp_path):
    state = ("--state", str(tmp_path))
    assert topics(run(json.dumps(WAITING), *state)[1]) == ["human"]
    _, lines = run(json.dumps({"topic": "proposals", "value": {}, "time": YEAR_2062}), *state)
    assert topics(lines) == ["dead-letter"] and '"jump": true' in lines[0]["value"]["error"]
    assert run(json.dumps(WAITING), *state)[1] == []
    with Gate.open(POLICY, tmp_path) as gate:
        assert gate.status()["time"] <= time.time()
        assert gate.status()["agents"][WAITING["agent"]]["open_cases"] == 1


def test_a_jump_that_is_meant_happens_and_can_be_taken_back(tmp_path):
    state = ("--state", str(tmp_path))
    run(json.dumps(WAITING), *state)
    assert topics(run(json.dumps({"time": YEAR_2062, "jump": True}), *state)[1]) == ["alerts", "declined"]
    run(json.dumps({"jump": True}), *state)
    with Gate.open(POLICY, tmp_path) as gate:
        assert gate.status()["time"] <= time.time()


def test_python_refuses_the_jump_too(desk):
    desk.propose()
    with pytest.raises(ValueError, match="set_time"):
        desk.gate.tick(YEAR_2062)


def test_after_the_way_back_waits_budgets_and_ids_keep_their_time(open_desk):
    grant = {"id": "g", "agent": "bot", "action": "credit", "budget": {"count": 1, "per": "1h"}}
    desk = open_desk(grants=[grant])
    home, desk.now = desk.now, YEAR_2062
    desk.credit(1, id="paid").one("answer")
    desk.credit(2).one("human")
    desk.gate.set_time(home)
    desk.now = home
    assert desk.status()["reviews"]["oldest_at"] == home
    assert desk.credit(1, id="paid") == []
    assert desk.wait(3_599) == []
    assert desk.wait(2).verdict == ("declined", "expire", "expired")
    desk.wait(600)
    assert desk.credit(3).one("answer")


def test_after_the_way_back_an_unserved_route_is_tried_again(open_desk):
    desk = open_desk(routes={"retrieve": {"cost": 0.2, "timeout": "30s"}})
    home, desk.now = desk.now, YEAR_2062
    desk.propose(family="orders", confidence=0.2).one("retrieve")
    desk.wait(30)
    desk.gate.set_time(home)
    desk.now = home
    assert desk.propose(family="orders", confidence=0.2).decision["reason"] == "unserved"
    desk.wait(30)
    assert desk.propose(family="orders", confidence=0.2).one("retrieve")


def test_a_tick_after_a_long_gap_needs_little_more_memory_than_it_returns(tmp_path):
    with Gate.open(POLICY) as gate:
        for number in range(2_000):
            gate.handle(
                "proposals", json.dumps(WAITING | {"id": number, "action": {"name": "launch"}}), 1_000
            )
        tracemalloc.start()
        records = gate.tick(1_000 + 2 * 86_400)
        returned, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert sum(it.topic == "declined" for it in records) == 2_000
    assert peak < 1.6 * returned
