"""What a long thread costs in stored state."""

import pytest

from gate.controller.threads import MOST_CASES
from gate.state import State

ACTIONS = {name: {"consequence": "low"} for name in ("look_up", "cancel")}
LOOKS = {"id": "looks", "agent": "bot", "action": "look_up"}
CANCELS = {"id": "cancels", "agent": "bot", "action": "cancel"}


@pytest.fixture
def changes(monkeypatch):
    drain, seen = State.drain, []
    monkeypatch.setattr(State, "drain", lambda state: seen.extend(it := drain(state)) or it)
    return seen


@pytest.mark.parametrize("after", [[], {"action": "look_up", "same": ["booking"]}])
def test_the_200th_turn_writes_under_2_kb_and_nothing_outlasts_the_thread(open_desk, changes, after):
    desk = open_desk(actions=ACTIONS, grants=[LOOKS, CANCELS | {"after": after}], denials=[])
    for turn in range(200):
        before = len(changes)
        action = {"name": "cancel" if turn % 2 else "look_up", "arguments": {"booking": turn // 2}}
        assert desk.propose(action=action, thread="long").verdict[0] == "answer"
    assert sum(len(it.key) + len(it.value or b"") for it in changes[before:]) < 2_000
    desk.wait(62 * 86_400)
    assert not any({it.key: it.value for it in changes if "long" in it.key}.values())


@pytest.mark.parametrize("turns", [10, 11, 50, 51, 123])
def test_an_outcome_for_a_thread_reaches_its_latest_cases(desk, turns):
    for turn in range(turns):
        desk.propose(id=turn, thread="long")
    desk.restart()
    out = desk.send("outcomes", agent="bot", thread="long", source="audit", correct=True)
    labelled = [it["proposal_id"] for it in out.on("receipts") if it["kind"] == "outcome"]
    assert labelled == [*range(turns)][-MOST_CASES:]
