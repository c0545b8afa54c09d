"""What /metrics says of a real core, without a broker."""

import json
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gate.controller.core import Core
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.store.sqlite import SqliteStore
from gate.worker.metrics import MOST_SERIES, Metrics
from tests.support.desk import POLICY, START
from tests.support.monitoring import program


class Partition:
    def __init__(self):
        self.store, self.metrics = SqliteStore(None), Metrics()
        self.core = Core(policy_from(POLICY | {"audit_rate": 1}), self.store)
        self.status = self.core.status()
        self.metrics.attach(0, lambda: self.status)

    def handle(self, topic, **fields):
        self.core.handle(decode(topic, json.dumps({"agent": "bot", **fields}).encode()), START)

    def propose(self, id, **fields):
        self.handle("proposals", **{"id": id, "family": "chat", "text": "Yes.", "confidence": 0.99, **fields})

    def commit(self, latencies=()):
        batch = self.core.drain()
        self.store.write(batch.changes)
        self.status = self.core.status()
        self.metrics.committed(0, batch.counts, latencies, 0.01)

    def samples(self):
        families = text_string_to_metric_families(self.metrics.render().decode())
        return [sample for family in families for sample in family.samples if sample.name.startswith("gate_")]

    def values(self, name, **labels):
        return [it.value for it in self.samples() if it.name == name and labels.items() <= it.labels.items()]


@pytest.fixture
def partition():
    partition = Partition()
    yield partition
    partition.store.close()


@pytest.fixture
def busy(partition):
    for number in range(20):
        partition.propose(number, model='a "quoted\\ name', confidence=0.9 if number % 4 else 0.6)
        partition.handle("outcomes", id=number, proposal_id=number, source="audit", correct=bool(number % 4))
    partition.handle("control", id=1, operator="on-call", command="withdraw", family="chat")
    partition.handle("control", id=2, operator="on-call", command="withdraw", route="verify")
    partition.propose("held", confidence=1.0)
    partition.commit([0.02])
    partition.metrics.lag(0, "proposals", 3)
    partition.metrics.aborted(0, "fenced")
    return partition


def test_the_series_say_what_happened(busy):
    assert sum(busy.values("gate_decisions_total", agent="bot", family="chat")) == 21
    assert busy.values("gate_labels_total", model='a "quoted\\ name') == [20]
    assert busy.values("gate_accuracy_ratio") == [pytest.approx(0.75, abs=0.02)]  # the wrong ones are open
    assert sum(busy.values("gate_model_decisions_total", model='a "quoted\\ name', action="")) == 20
    for route in ("answer", "human"):
        by_model = busy.values("gate_model_decisions_total", route=route)
        assert sum(by_model) == sum(busy.values("gate_decisions_total", route=route)) > 0
    assert busy.values("gate_withdrawn", agent="bot", model="", family="chat", cause="operator") == [1]
    assert busy.values("gate_route_suspended", agent="bot", route="verify") == [1]
    assert (
        busy.values("gate_withdrawals", agent="bot"),
        busy.values("gate_withdrawals", agent="other-bot"),
    ) == ([1], [0])
    assert busy.values("gate_last_outcome_timestamp_seconds") == [START]


@pytest.mark.prometheus
def test_promtool_finds_nothing_to_lint(busy):
    busy.metrics.expect(1)
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=busy.metrics.render(), capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_partitions_series_leave_with_it_and_others_stay(busy):
    busy.metrics.lag(1, "proposals", 5)
    assert {sample.labels["partition"] for sample in busy.samples()} == {"0", "1"}
    busy.metrics.detach(0)
    assert {sample.labels["partition"] for sample in busy.samples()} == {"1"}


def test_attaching_again_after_an_abort_keeps_the_counts(busy):
    before = busy.samples()
    busy.metrics.attach(0, lambda: busy.status)
    assert busy.samples() == before


def test_counters_for_rare_events_start_at_zero_and_rise_only_on_commit(partition):
    def counts():
        return (
            partition.values("gate_dead_letters_total", topic="proposals"),
            partition.values("gate_alerts_total", agent="bot", event="withdrawn", cause="operator"),
        )

    partition.propose("bad", confidence=85)
    partition.handle("control", id=1, operator="on-call", command="withdraw")
    assert counts() == ([0], [0])
    partition.commit()
    assert counts() == ([1], [1])


def test_latency_buckets_include_their_bound_and_survive_clock_skew(partition):
    partition.commit([-3.0, 0.1, 0.11, 1e6])
    buckets = [
        partition.values("gate_latency_seconds_bucket", le=le) for le in ("0.005", "0.1", "300.0", "+Inf")
    ]
    assert buckets == [[1], [2], [3], [4]]
    assert partition.values("gate_latency_seconds_sum") == [pytest.approx(1e6 + 0.21)]


def test_ten_thousand_made_up_names_add_no_series(partition):
    def series_after(numbers):
        for number in numbers:
            name = f"made-up-{number}"
            fields = [{"agent": name}, {"action": {"name": name}}, {"signals": {name: 0.5}}, {name: 1}][
                number % 4
            ]
            partition.propose(number, model=name, family=name, **fields)
        partition.commit()
        return len(partition.samples())

    early = series_after(range(500))
    assert series_after(range(500, 10_000)) <= early + 10  # a late reason or warning, never a name
    assert sum(partition.values("gate_inputs_total")) == 10_000


def test_a_counter_is_capped_whatever_it_is_given(partition):
    partition.metrics.committed(
        0, {("monitor_failure", f"m{it}"): 1 for it in range(MOST_SERIES + 50)}, [], 0.01
    )
    values = partition.values("gate_monitor_failures_total")
    assert (len(values), sum(values)) == (MOST_SERIES + 1, MOST_SERIES + 50)
