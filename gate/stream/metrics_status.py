"""Turns a partition's committed status into samples."""

from collections.abc import Iterator
from typing import Any

from gate.learning.status import AgentStatus, FamilyStatus
from gate.stream.metrics_catalog import Sample


def status_samples(status: dict[str, Any]) -> Iterator[Sample]:
    policy = status["policy"]
    yield "gate_policy_revision", (), policy["revision"]
    yield "gate_policy_info", (policy["digest"], "true" if policy["shadow"] else "false"), 1
    for agent, report in status["agents"].items():
        yield from _work(agent, report)
        yield from _standing(agent, report["learning"])


def _work(agent: str, report: dict[str, Any]) -> Iterator[Sample]:
    reviews = report["reviews"]
    yield "gate_open_cases", (agent,), report["open_cases"]
    yield "gate_early_outcomes", (agent,), report["early_outcomes"]
    yield "gate_review_queue_depth", (agent,), reviews["depth"]
    yield "gate_review_queue_capacity", (agent,), reviews["capacity"]
    yield "gate_review_oldest_timestamp_seconds", (agent,), reviews["oldest_at"]
    for route in report["routes"]:
        labels = (agent, route["family"], route["route"])
        yield "gate_route_in_flight", labels, route["in_flight"]
        yield "gate_route_finished_total", (*labels, "done"), route["done"]
        yield "gate_route_finished_total", (*labels, "failed"), route["failed"]
        yield "gate_route_duration_seconds", labels, route["seconds"]
        yield "gate_route_extra_cost", labels, route["extra_cost"]


def _standing(agent: str, learning: AgentStatus) -> Iterator[Sample]:
    yield "gate_withdrawals", (agent,), sum(hold["route"] is None for hold in learning["holds"])
    for hold in learning["holds"]:
        scope = (agent, hold["model"] or "", hold["family"] or "")
        if hold["route"] is None:
            yield "gate_withdrawn", (*scope, hold["cause"]), 1
        else:
            yield "gate_route_suspended", (*scope, hold["route"], hold["cause"]), 1
    yield "gate_drift_threshold", (agent,), learning["drift_threshold"]
    yield "gate_warnings_total", (agent,), learning["warnings"]
    yield "gate_audit_reserve", (agent,), learning["audit_reserve"]
    yield "gate_unanswered_audits", (agent,), learning["unanswered_audits"]
    yield "gate_outcomes_silent", (agent,), learning["silent"]
    yield "gate_last_outcome_timestamp_seconds", (agent,), learning["last_outcome_at"]
    for name, model in learning["models"].items():
        yield "gate_drift_evidence", (agent, name), model["drift_evidence"]
        yield "gate_audit_ratio", (agent, name), model["audit_rate"]
        for family, report in model["families"].items():
            yield from _family((agent, name, family), report)


def _family(scope: tuple[str, ...], family: FamilyStatus) -> Iterator[Sample]:
    yield "gate_proposals_total", scope, family["proposals"]
    yield "gate_labels_total", scope, family["labels"]
    yield "gate_complaints_total", scope, family["complaints"]
    yield "gate_label_coverage_ratio", scope, family["label_coverage"]
    yield "gate_calibration_error", scope, family["calibration_error"]
    yield "gate_brier_score", scope, family["brier"]
    yield "gate_discrimination_auroc", scope, family["auroc"]
    yield "gate_accuracy_ratio", scope, family["accuracy"]
    yield "gate_family_drift_evidence", scope, family["drift_evidence"]
    for route, repair in family["routes"].items():
        yield "gate_repair_fix_ratio", (*scope, route), repair["fix"]
        yield "gate_repair_spoil_ratio", (*scope, route), repair["spoil"]
        yield "gate_repair_failure_ratio", (*scope, route), repair["failure"]
        yield "gate_repair_drift_evidence", (*scope, route), repair["drift_evidence"]
