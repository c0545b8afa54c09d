"""Turns a partition's committed status into samples."""

from collections.abc import Iterator
from typing import Any

from gate.stream.metrics_catalog import Sample


def status_samples(status: dict[str, Any]) -> Iterator[Sample]:
    policy = status["policy"]
    yield "gate_policy_revision", (), policy["revision"]
    yield "gate_policy_info", (policy["digest"], "true" if policy["shadow"] else "false"), 1
    for agent, report in status["agents"].items():
        yield from _work(agent, report)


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
