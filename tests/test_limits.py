"""Each limit lets its last value through and refuses the next. `make bench ARGS=limits` times them."""

import json
from pathlib import Path

import pytest

from benchmarks.speed import workload
from benchmarks.speed.limits import AGENT, LIMITS, proposal
from benchmarks.speed.measure import START
from gate.controller.core import Core
from gate.messages import limits
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.store.sqlite import SqliteStore


def open_core(**changes):
    return Core(policy_from(workload.policy() | changes), SqliteStore(None))


def handle(core, topic, value):
    return [(it.topic, json.loads(it.value)) for it in core.handle(decode(topic, value), START)]


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_a_message_at_a_limit_is_taken_and_its_records_fit_kafka(limit):
    core = open_core()
    records = core.handle(decode(limit.topic, limit.message(limit.most)), START)
    assert "receipts" in {record.topic for record in records}, records[0].value[:300]
    assert all(len(it.value or b"") < 1_000_000 for it in [*records, *core.drain().changes])


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_one_more_is_refused_by_the_decoder_which_names_the_limit(limit):
    inbound = decode(limit.topic, limit.message(limit.most + 1))
    assert inbound.message is None
    assert str(limit.most) in inbound.error.replace(",", "")


def test_an_oversized_message_is_refused_without_being_parsed():
    assert "the limit is" in decode("proposals", b"?" * (limits.MESSAGE_BYTES + 1)).error


def test_open_cases_are_limited_for_each_agent_and_an_ending_makes_room():
    core = open_core(limits={"open_cases": 2})

    def propose(number, agent=AGENT):
        return handle(core, "proposals", proposal(id=number, agent=agent, action={"name": "unlisted"}))[0][1]

    first, second, third = propose(1), propose(2), propose(3)
    assert (first["route"], second["route"], third["reason"]) == ("human", "human", "too_many_open_cases")
    assert propose(4, workload.AGENTS[1])["route"] == "human"
    review = {name: first[name] for name in ("agent", "decision_id", "digest")}
    handle(core, "reviews", json.dumps(review | {"id": 1, "reviewer": "r", "verdict": "reject"}).encode())
    assert propose(5)["route"] == "human"


def test_the_manual_gives_the_limits_in_force():
    manual = (Path(__file__).parents[1] / "docs/reference/messages.md").read_text()
    for figures in (
        f"| {limits.MESSAGE_BYTES // 1024} KiB |",
        f"| {limits.NESTING} levels |",
        f"name | {limits.NAME_CHARACTERS} characters |",
        f"resource | {limits.RESOURCE_CHARACTERS:,} characters |",
        f"Claims in a proposal | {limits.CLAIMS} |",
        f"Samples for one claim | {limits.SAMPLES} |",
        f"Evidence items for one claim | {limits.EVIDENCE} |",
        f"Log-probabilities for one claim | {limits.LOGPROBS:,} |",
        f"Signals for one claim | {limits.SIGNALS} |",
        f"amount | {limits.AMOUNT_DIGITS} |",
        f"command | {limits.EXAMPLES} |",
    ):
        assert figures in manual
