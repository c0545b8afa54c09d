"""Two workers under traffic meet one fault of each kind, and the judge is shown to notice what goes wrong."""

import copy
import json

import pytest

from tests.faults import harm
from tests.faults.rig import IMPATIENT, Rig
from tests.faults.verdict import judge
from tests.support.kafka import Cluster

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def crashed(broker, tmp_path_factory):
    """A finished run in which transactions that held releases were cut short."""
    with Cluster(broker, tmp_path_factory.mktemp("crashed")) as kafka, Rig(kafka, *IMPATIENT) as rig:
        rig.start("a", "b")
        rig.suffer(harm.kill_after, "a", "_send_offsets")
        rig.suffer(harm.kill_after, "b", "_end")
        rig.suffer(harm.freeze_after, "a", "_await_deliveries")
        rig.finish()
        yield rig


@pytest.fixture(scope="module")
def history(crashed):
    return crashed.history()


def test_kills_and_a_zombie_under_load_lose_and_double_nothing(crashed):
    verdict = crashed.verdict()
    assert not verdict.failures
    assert all(verdict.seen[it] for it in ("answer", "declined", "human", "reviews", "control"))
    assert verdict.seen["local stores"] >= 2


def test_a_read_uncommitted_reader_sees_aborted_releases_and_fails_the_check(crashed):
    problems = crashed.verdict("read_uncommitted").problems
    assert problems["doubled"] and problems["output unlike the replay"]
    assert problems["inputs not handled once, in order"]
    assert "one_ending" in {violation.promise for violation in problems["broken promises"]}


def lose_a_release(history):
    history.outputs.remove(next(it for it in history.outputs if it[0] == "answer"))


def lose_a_receipt(history):
    history.outputs.remove(next(it for it in history.outputs if it[0] == "receipts" and b"losses" in it[2]))


def lose_an_entry(history):
    del history.states[0][next(key for key in history.states[0] if key.startswith("case"))]


def skip_an_input(history):
    history.inputs["reviews", 0, 10**9] = json.dumps({"id": "unread", "agent": "bot-0"}).encode(), 0


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lose_a_release, {"lost", "broken promises", "output unlike the replay"}),
        (lose_a_receipt, {"broken promises", "output unlike the replay"}),
        (lose_an_entry, {"state unlike the replay", "local store unlike the changelog"}),
        (skip_an_input, {"inputs not handled once, in order", "broken promises"}),
    ],
)
def test_the_judge_notices(crashed, history, spoil, expected):
    spoiled = copy.deepcopy(history)
    spoil(spoiled)
    assert (
        judge(crashed.policy, spoiled, crashed.traffic.sent, crashed.kafka.folder).failures.keys() == expected
    )


def test_a_stuck_partition_a_broken_store_and_an_interrupted_restore_lose_nothing(kafka):
    with Rig(kafka, *IMPATIENT) as rig:
        rig.start("a", "b")
        rig.suffer(harm.hang_after, "a", "_await_deliveries")
        rig.suffer(harm.corrupt_store, "b")
        rig.suffer(harm.interrupt_restore, "a", "kill")
        rig.finish()
        assert not rig.verdict().failures
