"""What Prometheus sees of a worker. Only committed work is counted, and a partition's series leave with it.

Nothing here takes a lock.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family

from gate.learning.status import AgentStatus, FamilyStatus, HoldStatus, Interval, ModelStatus, every_hold
from gate.messages.inputs import MODELS

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MOST_SERIES = 10_000
"""Per counter and partition. The policy bounds the labels already; this holds however often it changes."""

_BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0)
_COUNTERS = {
    "input": "gate_inputs_total",
    "duplicate": "gate_duplicates_total",
    "dead_letter": "gate_dead_letters_total",
    "decision": "gate_decisions_total",
    "work": "gate_model_decisions_total",
    "shadow": "gate_shadow_decisions_total",
    "audit": "gate_audits_total",
    "outcome": "gate_outcomes_total",
    "alert": "gate_alerts_total",
    "monitor_failure": "gate_monitor_failures_total",
}
_ALERT_CAUSES = {
    "withdrawn": ("miscalibration", "dead_signal", "low_accuracy", "outcomes_silent", "operator"),
    "suspended": ("repair_failing", "operator"),
    "reinstated": ("recovered", "operator"),
    "resolved": ("recovered", "operator"),
    "warning": (
        "signal_shift",
        "repairs_disagree",
        "drift_suspected",
        "judge_shift",
        "judge_changed",
        "complaints_rising",
        "error_above_cap",
        "calibration_restored",
        "outcomes_silent",
        "effect_unknown",
        "effect_unresolved",
        "awaits_acceptance",
        "accuracy_fell",
        "route_unserved",
    ),
}
_ZERO_FOR_EACH_TOPIC = (
    "gate_inputs_total",
    "gate_duplicates_total",
    "gate_dead_letters_total",
    "gate_retention_gaps_total",
    "gate_input_rewinds_total",
)


class Metric(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    """Those after `partition`, which every metric here has."""
    help: str


Sample = tuple[str, tuple[str, ...], float | None]
"""A metric's name, its label values and its value. None means not known yet, and is left out."""


def _counter(labels: str, help: str) -> Metric:
    return Metric("counter", tuple(labels.split()), help)


def _gauge(labels: str, help: str) -> Metric:
    return Metric("gauge", tuple(labels.split()), help)


# The names and labels are part of the public contract.
CATALOG = {
    # Counted after each commit.
    "gate_decisions_total": _counter("agent family route reason", "Decisions committed."),
    "gate_model_decisions_total": _counter("agent model action route", "Decisions, by model and tool."),
    "gate_shadow_decisions_total": _counter(
        "agent family route reason", "Decisions that were only written as receipts, in shadow mode."
    ),
    "gate_audits_total": _counter("agent", "Requests for a label."),
    "gate_outcomes_total": _counter("agent source status", "Outcomes, by what became of them."),
    "gate_alerts_total": _counter("agent event cause", "Records written to the alerts topic."),
    "gate_monitor_failures_total": _counter("monitor", "Times that a monitor failed, or was late or silent."),
    "gate_inputs_total": _counter("topic", "Input records handled."),
    "gate_duplicates_total": _counter("topic", "Input records that had been handled before."),
    "gate_dead_letters_total": _counter("topic", "Input records refused."),
    # The worker itself.
    "gate_partition_owned": _gauge("", "1 for each partition that this worker serves."),
    "gate_consumer_lag_records": _gauge("topic", "Input records not yet handled."),
    "gate_open_transaction_seconds": _gauge(
        "topic", "How long a transaction has blocked the topic's readers."
    ),
    "gate_transactions_aborted_total": _counter("cause", "Transactions given up and tried again."),
    "gate_retention_gaps_total": _counter("topic", "Times that Kafka had deleted input that was never read."),
    "gate_input_rewinds_total": _counter("topic", "Times that an input had lost its end, or was made again."),
    "gate_latency_seconds": Metric("histogram", (), "From an input's arrival at the broker to its commit."),
    "gate_commit_seconds": Metric("histogram", (), "Duration of a committed transaction."),
    # Read from the committed state.
    "gate_policy_revision": _gauge("", "Revision of the policy in force."),
    "gate_policy_info": _gauge("digest shadow", "1 for the policy in force."),
    "gate_unit_info": _gauge("unit", "1 for the unit of stakes and costs, if the policy names one."),
    "gate_shadow": _gauge("agent", "1 while the agent is in shadow mode."),
    "gate_open_cases": _gauge("agent", "Proposals that wait for a monitor, a worker or a person."),
    "gate_early_outcomes": _gauge("agent", "Outcomes that wait for their proposal."),
    "gate_review_queue_depth": _gauge("agent", "Cases that wait for a person."),
    "gate_review_queue_capacity": _gauge("agent", "The most cases that may wait for a person."),
    "gate_review_oldest_timestamp_seconds": _gauge("agent", "When the oldest open review was asked for."),
    "gate_route_in_flight": _gauge("agent family route", "Work sent down a route and not yet back."),
    "gate_route_finished_total": _counter("agent family route status", "Work that came back, or failed to."),
    "gate_route_duration_seconds": _gauge("agent family route", "Recent mean time until work came back."),
    "gate_route_extra_cost": _gauge("agent family route", "Recent mean of reported less listed cost."),
    "gate_route_unserved": _gauge(
        "agent route", "1 while work on a route times out with nothing coming back."
    ),
    # Standing.
    "gate_withdrawals": _gauge("agent", "Withdrawals in force; 0 for an agent in good standing."),
    "gate_withdrawn": _gauge(
        "agent model family cause hold inherited_from", "1 for each withdrawal. No model or family means all."
    ),
    "gate_awaits_acceptance": _gauge(
        "agent model family hold",
        "1 for each withdrawal that stays because the model is not as good as before.",
    ),
    "gate_accuracy_fell": _gauge("agent model family hold", "1 until accuracy is back, or is accepted."),
    "gate_hold_accuracy_ratio": _gauge(
        "agent hold period bound", "Accuracy before a hold, and since: estimate, low or high."
    ),
    "gate_route_suspended": _gauge(
        "agent model family route cause hold", "1 for each suspension of a repair."
    ),
    "gate_drift_evidence": _gauge("agent model", "The greatest evidence of drift among a model's detectors."),
    "gate_family_drift_evidence": _gauge("agent model family", "Evidence of drift in one family."),
    "gate_drift_threshold": _gauge("agent", "The evidence at which the gate withdraws or suspends."),
    "gate_warnings_total": _counter("agent", "Early warnings, which need no labels."),
    "gate_audit_ratio": _gauge(
        "agent model", "Share of proposals now drawn for a label. A warning raises it."
    ),
    "gate_audit_reserve": _gauge("agent", "Extra audits that warnings may still spend."),
    # Labels, and what they show.
    "gate_proposals_total": _counter("agent model family", "Proposals scored."),
    "gate_labels_total": _counter("agent model family", "Labels learned from, history included."),
    "gate_complaints_total": _counter("agent model family", "Complaints, which never move the calibration."),
    "gate_label_coverage_ratio": _gauge("agent model family", "Share of proposals with a fair label."),
    "gate_last_outcome_timestamp_seconds": _gauge("agent", "When the last fair outcome came."),
    "gate_unanswered_audits": _gauge("agent", "Audits asked for since the last fair outcome."),
    "gate_outcomes_silent": _gauge("agent", "1 while outcomes have stopped, by the policy's measure."),
    "gate_calibration_error": _gauge("agent model family", "Expected calibration error over recent labels."),
    "gate_brier_score": _gauge("agent model family", "Brier score over recent labels."),
    "gate_discrimination_auroc": _gauge("agent model family", "AUROC over recent labels; 0.5 is chance."),
    "gate_accuracy_ratio": _gauge("agent model family", "Estimated share of all drafts that are right."),
    "gate_accuracy_estimate_ratio": _gauge(
        "agent model family action bound", "The same with its interval. No family or action means all."
    ),
    "gate_window_start_timestamp_seconds": _gauge("agent model", "When the window of the estimates begins."),
    "gate_window_proposals": _gauge("agent model ending", "Live proposals in the window, by how they ended."),
    "gate_window_labels": _gauge("agent model", "Fair labels in the window."),
    "gate_window_wrong_answers": _gauge(
        "agent model fate bound", "Estimated wrong answers in the window that were stopped, or released."
    ),
    "gate_window_cost": _gauge("agent model item", "What the gate cost in the window, in the policy's unit."),
    "gate_window_harm": _gauge(
        "agent model fate bound", "The stakes of the wrong answers stopped, or released."
    ),
    "gate_window_saving": _gauge("agent model bound", "The loss without a gate, less the loss with it."),
    "gate_shadow_window_proposals": _gauge(
        "agent model route", "Shadow decisions in the window: answer, repair, human or declined."
    ),
    "gate_shadow_window_wrong_answers": _gauge(
        "agent model fate bound", "Estimated wrong drafts among them that would be held, or released."
    ),
    "gate_judge_verdicts_total": _counter("agent model judge", "Verdicts of one judge."),
    "gate_judge_agreement_ratio": _gauge(
        "agent model judge", "Share of its verdicts that people agree with."
    ),
    "gate_judge_catch_ratio": _gauge("agent model judge", "Share of wrong drafts that it fails."),
    "gate_judge_pass_ratio": _gauge("agent model judge", "Share of right drafts that it passes."),
    "gate_judge_useful": _gauge("agent model judge", "1 while it is shown to tell right from wrong."),
    "gate_max_error_ratio": _gauge("agent family", "The cap on errors. No family means the agent's."),
    "gate_automatic_error_ratio": _gauge(
        "agent family bound", "Errors under a cap, by audits: estimate, low or high."
    ),
    "gate_error_cap_standing": _gauge("agent family standing", "1 for how the audits stand to the cap."),
    "gate_repair_fix_ratio": _gauge("agent model family route", "Share of wrong drafts that a repair fixes."),
    "gate_repair_spoil_ratio": _gauge(
        "agent model family route", "Share of right drafts that a repair spoils."
    ),
    "gate_repair_failure_ratio": _gauge("agent model family route", "Share of repairs that fail or expire."),
    "gate_repair_drift_evidence": _gauge(
        "agent model family route", "Evidence that a repair stopped working."
    ),
}

OF_THE_WORKER = {
    "gate_partitions": _gauge("", "Partitions of each input topic."),
    "gate_registry_wait_seconds": _gauge("", "How long work has been waiting for the schema registry."),
}
"""Those without a `partition` label."""


class _Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(_BUCKET_SECONDS) + 1)
        self.sum = 0.0

    def observe(self, values: Iterable[float]) -> None:
        for value in values:
            # The broker's clock may run ahead of ours, and a falling sum would read as a restart.
            self.sum += max(value, 0.0)
            self.counts[bisect_left(_BUCKET_SECONDS, value)] += 1

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, _BUCKET_SECONDS), "+Inf"], accumulate(self.counts), strict=True))


class _Partition:
    def __init__(self) -> None:
        self.status: Callable[[], dict[str, Any]] | None = None
        self.lag: dict[str, int] = {}
        self.open_transactions: Mapping[str, float] = {}
        self.histograms = {"gate_latency_seconds": _Histogram(), "gate_commit_seconds": _Histogram()}
        # Prometheus sees no increase in a series that is born at 1.
        self.counters: dict[str, dict[tuple[str, ...], int]] = {
            name: {(topic,): 0 for topic in MODELS} for name in _ZERO_FOR_EACH_TOPIC
        }

    def count(self, name: str, labels: tuple[str, ...], amount: int = 1) -> None:
        series = self.counters.setdefault(name, {})
        if labels not in series and len(series) >= MOST_SERIES:
            labels = ("other",) * len(labels)
        series[labels] = series.get(labels, 0) + amount

    def samples(self) -> Iterator[Sample]:
        if status := self.status and self.status():
            yield "gate_partition_owned", (), 1
            yield from status_samples(status)
            for agent in status["agents"]:
                self._start_at_zero(agent)
        for name, series in self.counters.items():
            for labels, value in series.items():
                yield name, labels, value
        for topic, records in self.lag.items():
            yield "gate_consumer_lag_records", (topic,), records
        for topic, seconds in self.open_transactions.items():
            yield "gate_open_transaction_seconds", (topic,), seconds

    def _start_at_zero(self, agent: str) -> None:
        self.count("gate_audits_total", (agent,), 0)
        for event, causes in _ALERT_CAUSES.items():
            for cause in causes:
                self.count("gate_alerts_total", (agent, event, cause), 0)


class Metrics:
    def __init__(self, registry_wait: Callable[[], float | None] = lambda: None) -> None:
        self._registry_wait = registry_wait
        self._partitions: dict[int, _Partition] = {}
        self._partition_count: int | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def expect(self, partition_count: int) -> None:
        """State how many partitions the topics have, so that an alert can tell when one has no worker."""
        self._partition_count = partition_count

    def attach(self, partition: int, status: Callable[[], dict[str, Any]]) -> None:
        """Serve a partition's series. Attaching again, as after an abort, keeps its counts."""
        self._of(partition).status = status

    def detach(self, partition: int) -> None:
        self._partitions.pop(partition, None)

    def committed(
        self,
        partition: int,
        counts: Mapping[tuple[str, ...], int],
        latencies_seconds: Iterable[float],
        commit_seconds: float,
    ) -> None:
        series = self._of(partition)
        for key, amount in counts.items():
            series.count(_COUNTERS[key[0]], key[1:], amount)
        series.histograms["gate_latency_seconds"].observe(latencies_seconds)
        series.histograms["gate_commit_seconds"].observe((commit_seconds,))

    def aborted(self, partition: int, cause: str) -> None:
        self._of(partition).count("gate_transactions_aborted_total", (cause,))

    def lag(self, partition: int, topic: str, records: int) -> None:
        self._of(partition).lag[topic] = max(records, 0)

    def open_transactions(self, partition: int, seconds_by_topic: Mapping[str, float]) -> None:
        self._of(partition).open_transactions = seconds_by_topic

    def retention_gap(self, partition: int, topic: str) -> None:
        self._of(partition).count("gate_retention_gaps_total", (topic,))

    def rewind(self, partition: int, topic: str) -> None:
        self._of(partition).count("gate_input_rewinds_total", (topic,))

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Family]:
        families = {name: _family(name) for name in CATALOG}
        for number, partition in sorted(self._partitions.items()):
            for name, labels, value in partition.samples():
                if value is not None:
                    families[name].add_metric((str(number), *labels), value)
            for name, histogram in partition.histograms.items():
                families[name].add_metric((str(number),), histogram.buckets(), histogram.sum)
        yield from families.values()
        for (name, metric), value in zip(
            OF_THE_WORKER.items(), (self._partition_count, self._registry_wait()), strict=True
        ):
            if value is not None:
                yield GaugeMetricFamily(name, metric.help, value)

    def _of(self, partition: int) -> _Partition:
        # A restore can fail, or find a gap, before the partition is attached.
        if partition not in self._partitions:
            self._partitions[partition] = _Partition()
        return self._partitions[partition]


def _family(name: str) -> Any:
    kind, labels, description = CATALOG[name]
    make = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily, "histogram": HistogramMetricFamily}
    return make[kind](name, description, labels=("partition", *labels))


def status_samples(status: dict[str, Any]) -> Iterator[Sample]:
    policy = status["policy"]
    yield "gate_policy_revision", (), policy["revision"]
    yield "gate_policy_info", (policy["digest"], "true" if policy["shadow"] else "false"), 1
    if policy["unit"]:
        yield "gate_unit_info", (policy["unit"],), 1
    for agent, report in status["agents"].items():
        yield from _work(agent, report)
        yield from _standing(agent, report["learning"])


def _work(agent: str, report: dict[str, Any]) -> Iterator[Sample]:
    reviews = report["reviews"]
    yield "gate_shadow", (agent,), report["shadow"]
    yield "gate_open_cases", (agent,), report["open_cases"]
    yield "gate_early_outcomes", (agent,), report["early_outcomes"]
    yield "gate_review_queue_depth", (agent,), reviews["depth"]
    yield "gate_review_queue_capacity", (agent,), reviews["capacity"]
    yield "gate_review_oldest_timestamp_seconds", (agent,), reviews["oldest_at"]
    for name in dict.fromkeys(it["route"] for it in report["routes"]):
        is_unserved = any(it["unserved"] for it in report["routes"] if it["route"] == name)
        yield "gate_route_unserved", (agent, name), is_unserved
    for route in report["routes"]:
        labels = (agent, route["family"], route["route"])
        yield "gate_route_in_flight", labels, route["in_flight"]
        yield "gate_route_finished_total", (*labels, "done"), route["done"]
        yield "gate_route_finished_total", (*labels, "failed"), route["failed"]
        yield "gate_route_duration_seconds", labels, route["seconds"]
        yield "gate_route_extra_cost", labels, route["extra_cost"]


def _standing(agent: str, learning: AgentStatus) -> Iterator[Sample]:
    yield "gate_withdrawals", (agent,), sum(hold["route"] is None for hold in learning["holds"])
    for hold in every_hold(learning):
        yield from _of_hold(agent, hold)
    yield "gate_drift_threshold", (agent,), learning["drift_threshold"]
    yield "gate_warnings_total", (agent,), learning["warnings"]
    yield "gate_audit_reserve", (agent,), learning["audit_reserve"]
    yield "gate_unanswered_audits", (agent,), learning["unanswered_audits"]
    yield "gate_outcomes_silent", (agent,), learning["silent"]
    yield "gate_last_outcome_timestamp_seconds", (agent,), learning["last_outcome_at"]
    for cap in learning["error_caps"]:
        covered = (agent, cap["family"] or "")
        yield "gate_max_error_ratio", covered, cap["max_error"]
        yield "gate_error_cap_standing", (*covered, cap["standing"]), 1
        for bound, value in (("estimate", cap["error"]), ("low", cap["low"]), ("high", cap["high"])):
            yield "gate_automatic_error_ratio", (*covered, bound), value
    for name, model in learning["models"].items():
        for reporter, judge in model["judges"].items():
            yield "gate_judge_verdicts_total", (agent, name, reporter), judge["verdicts"]
            yield "gate_judge_agreement_ratio", (agent, name, reporter), judge["agreement"]
            yield "gate_judge_catch_ratio", (agent, name, reporter), judge["catches_wrong"]
            yield "gate_judge_pass_ratio", (agent, name, reporter), judge["passes_right"]
            yield "gate_judge_useful", (agent, name, reporter), judge["useful"]
        yield "gate_drift_evidence", (agent, name), model["drift_evidence"]
        yield "gate_audit_ratio", (agent, name), model["audit_rate"]
        yield from _of_window((agent, name), model)
        for family, report in model["families"].items():
            yield from _of_family((agent, name, family), report)


def _of_hold(agent: str, hold: HoldStatus) -> Iterator[Sample]:
    scope, name = (agent, hold["model"] or "", hold["family"] or ""), hold["id"]
    if hold["cause"] == "accuracy_fell":
        yield "gate_accuracy_fell", (*scope, name), 1
    elif hold["route"]:
        yield "gate_route_suspended", (*scope, hold["route"], hold["cause"], name), 1
    else:
        source = str(hold["evidence"].get("inherited_from", ""))
        yield "gate_withdrawn", (*scope, hold["cause"], name, source), 1
        yield "gate_awaits_acceptance", (*scope, name), hold["awaits_acceptance"] or None
    yield from _bounds("gate_hold_accuracy_ratio", (agent, name, "before"), hold["accuracy_before"])
    yield from _bounds("gate_hold_accuracy_ratio", (agent, name, "since"), hold["accuracy_since"])


def _of_window(scope: tuple[str, str], model: ModelStatus) -> Iterator[Sample]:
    figures = model["figures"]
    yield from _bounds("gate_accuracy_estimate_ratio", (*scope, "", ""), model["accuracy_interval"])
    yield "gate_window_start_timestamp_seconds", scope, model["window"]["since"]
    yield "gate_window_labels", scope, model["window"]["labels"]
    for ending, count in figures["endings"].items():
        yield "gate_window_proposals", (*scope, ending), count or None
    for item, amount in figures["costs"].items():
        yield "gate_window_cost", (*scope, item), amount
    for fate, harm in (("stopped", "harm_avoided"), ("released", "harm_released")):
        yield from _bounds("gate_window_wrong_answers", (*scope, fate), figures[f"wrong_{fate}"])
        yield from _bounds("gate_window_harm", (*scope, fate), figures[harm])
    yield from _bounds("gate_window_saving", scope, figures["saving"])
    if shadow := model["shadow"]:
        counts = {"answer": shadow["automatic"], "repair": shadow["repairs"], "human": shadow["reviews"]}
        for route, count in (*counts.items(), ("declined", shadow["proposals"] - sum(counts.values()))):
            yield "gate_shadow_window_proposals", (*scope, route), count
        for fate in ("held", "released"):
            yield from _bounds("gate_shadow_window_wrong_answers", (*scope, fate), shadow[f"wrong_{fate}"])


def _bounds(name: str, labels: tuple[str, ...], interval: Interval | None) -> Iterator[Sample]:
    if interval:
        yield name, (*labels, "estimate"), interval["estimate"]
        yield name, (*labels, "low"), interval["low"]
        yield name, (*labels, "high"), interval["high"]


def _of_family(scope: tuple[str, ...], family: FamilyStatus) -> Iterator[Sample]:
    yield "gate_proposals_total", scope, family["proposals"]
    yield "gate_labels_total", scope, family["labels"]
    yield "gate_complaints_total", scope, family["complaints"]
    yield "gate_label_coverage_ratio", scope, family["label_coverage"]
    yield "gate_calibration_error", scope, family["calibration_error"]
    yield "gate_brier_score", scope, family["brier"]
    yield "gate_discrimination_auroc", scope, family["auroc"]
    yield "gate_accuracy_ratio", scope, family["accuracy"]
    for action, it in {"": family, **family["actions"]}.items():
        yield from _bounds("gate_accuracy_estimate_ratio", (*scope, action), it["accuracy_interval"])
    yield "gate_family_drift_evidence", scope, family["drift_evidence"]
    for route, repair in family["routes"].items():
        yield "gate_repair_fix_ratio", (*scope, route), repair["fix"]
        yield "gate_repair_spoil_ratio", (*scope, route), repair["spoil"]
        yield "gate_repair_failure_ratio", (*scope, route), repair["failure"]
        yield "gate_repair_drift_evidence", (*scope, route), repair["drift_evidence"]
