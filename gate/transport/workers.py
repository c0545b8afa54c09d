"""The status of a gate on Kafka, gathered from its workers."""

import http.client
import json
import urllib.request
from collections.abc import Sequence
from typing import Any

from gate.transport.base import Status

_TIMEOUT_SECONDS = 15
_MOST_BYTES = 256 * 1024 * 1024


def ask_workers(urls: Sequence[str]) -> Status:
    """One report in the embedded gate's shape."""
    partitions: dict[str, dict[str, Any]] = {}
    problems: list[str] = []
    expected = 0
    for url in urls:
        try:
            answer = _fetch(url)
        except (OSError, ValueError, http.client.HTTPException) as error:
            problems.append(f"cannot read the status of {url}: {getattr(error, 'reason', error)}")
            continue
        problems += [f"{url} is not ready: {reason}" for reason in answer.get("not_ready") or ()]
        expected = max(expected, answer.get("partition_count") or 0)
        for number, report in answer["partitions"].items():
            # During a rebalance two workers may report one partition.
            if number not in partitions or report["time"] > partitions[number]["time"]:
                partitions[number] = report
    if missing := [str(number) for number in range(expected) if str(number) not in partitions]:
        problems.append(f"nothing from partition {', '.join(missing)}: name every worker with --worker")
    if not partitions:
        return {}, problems or ["no worker serves a partition yet"]
    policies = [report["policy"] for report in partitions.values()]
    if len({policy["digest"] for policy in policies}) > 1:
        revisions = (f"{number} has revision {it['policy']['revision']}" for number, it in partitions.items())
        problems.append(f"the partitions' policies differ: {', '.join(revisions)}")
    agents = {name: it for report in partitions.values() for name, it in report["agents"].items()}
    return {
        "time": max(report["time"] for report in partitions.values()),
        "policy": max(policies, key=lambda policy: policy["revision"]),
        "partitions": sorted(map(int, partitions)),
        "agents": dict(sorted(agents.items())),
    }, problems


def _fetch(url: str) -> dict[str, Any]:
    address = url if "://" in url else f"http://{url}"
    if not address.startswith(("http://", "https://")):
        raise ValueError("it must be an http or https address")
    # Workers are internal, so a proxy that is set for the internet is passed by.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(
        address.rstrip("/").removesuffix("/status") + "/status", timeout=_TIMEOUT_SECONDS
    ) as response:
        body = response.read(_MOST_BYTES)
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    match answer:
        case {"partitions": dict(reports)} if all(map(_is_report, reports.values())):
            return dict(answer)
    raise ValueError("its answer is not a gate worker's")


def _is_report(report: Any) -> bool:
    return isinstance(report, dict) and {"time", "policy", "agents"} <= report.keys()
