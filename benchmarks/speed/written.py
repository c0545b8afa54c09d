"""The bytes that a worker adds to the broker's logs for a proposal on real text."""

from collections import Counter

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Int64, Schema, String

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, show
from benchmarks.speed.rig import Rig, rigs_for, workers_of_both_versions
from gate.kafka.topics import admin_client

_WARM_UP = 50
# The slower they come, the fewer share a batch and a transaction.
_PACES = {"a backlog": (None, 1_000), "500 a second": (500, 1_000), "20 a second": (20, 60)}


class _LogDirsResponse(Response):
    API_KEY, API_VERSION = 35, 1
    _LOGS = Array(("partition", Int32), ("size", Int64), ("lag", Int64), ("is_future", Boolean))
    _TOPICS = Array(("name", String("utf-8")), ("logs", _LOGS))
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("folders", Array(("error_code", Int16), ("path", String("utf-8")), ("topics", _TOPICS))),
    )


class _LogDirsStruct(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 35, 1, _LogDirsResponse
    SCHEMA = Schema(("topics", Array(("name", String("utf-8")), ("partitions", Array(Int32)))))


class _LogDirsRequest(Request[_LogDirsStruct]):
    """DescribeLogDirs for every topic, which aiokafka lacks."""

    API_KEY = 35

    def build(self, request_struct_class: type[_LogDirsStruct]) -> _LogDirsStruct:
        return request_struct_class(None)


async def run(plan: Plan) -> None:
    wanted = [plan.sized(count) for _, count in _PACES.values()]
    rows = []
    loads = {"Tool calls": workload.tool_calls(plan.data, _WARM_UP + sum(wanted))}
    for name, messages in (loads | workload.real(plan.data, _WARM_UP + sum(wanted))).items():
        counts = shares_of(len(messages) - _WARM_UP, wanted)
        async with rigs_for(plan, *workers_of_both_versions()) as rigs:
            for rig in rigs:
                await rig.drive(messages[:_WARM_UP])
            at = _WARM_UP
            for (pace, (rate, _)), count in zip(_PACES.items(), counts, strict=True):
                part, at = messages[at : at + count], at + count
                if not part:
                    raise SystemExit(f"{plan.data} has too few distinct texts for {name!r}")
                old, new = [await _written(rig, part, rate) for rig in rigs]
                shares = ", ".join(f"{topic} {size:.0f}" for topic, size in new.most_common(3))
                totals = (f"{it.total():,.0f}" for it in (old, new))
                rows.append((f"{name}, {pace}", workload.mean_size(part), *totals, shares))
    if rows:
        header = ("", "Proposal", "Release", "This checkout", "Its largest topics")
        show("Bytes written to Kafka for a proposal, by the broker's count", header, rows)


def shares_of(available: int, wanted: list[int]) -> list[int]:
    """No text may come twice, so a small data set shortens every pace alike."""
    return [min(count, max(0, available) * count // sum(wanted)) for count in wanted]


async def _written(rig: Rig, messages: workload.Messages, rate: int | None) -> Counter[str]:
    before = await _sizes(rig)
    await (rig.pace(messages, rate) if rate else rig.drive(messages))
    await rig.settle()
    grown = await _sizes(rig) - before
    return Counter({topic: size / len(messages) for topic, size in grown.items() if topic != "proposals"})


async def _sizes(rig: Rig) -> Counter[str]:
    """With batch headers and transaction markers."""
    async with admin_client(rig.settings) as admin:
        response = await admin._send_request(_LogDirsRequest())
    prefix, sizes = rig.settings.prefix, Counter[str]()
    for _, _, topics in response.folders:
        for name, logs in topics:
            if name.startswith(prefix):
                sizes[name.removeprefix(prefix)] += sum(size for _, size, *_ in logs)
    return sizes
