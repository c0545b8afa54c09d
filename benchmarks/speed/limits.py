"""What it costs to refuse a message that is over a limit, and to decide on the dearest within them."""

import json
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from benchmarks.speed import workload
from benchmarks.speed.measure import START, Plan, cpu_per_item, show
from gate.controller.core import Core
from gate.messages import limits
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.store.sqlite import SqliteStore

AGENT = workload.AGENTS[0]
_ROOM = limits.MESSAGE_BYTES - 200


class Limit(NamedTuple):
    most: int
    message: Callable[[int], bytes]
    """A message that uses this much of it."""
    topic: str = "proposals"


def proposal(**fields: Any) -> bytes:
    base = {"id": "p", "agent": AGENT, "family": "delivery", "text": "It ships today."}
    return json.dumps(base | fields, separators=(",", ":")).encode()


def _nested(levels: int) -> bytes:
    return proposal(metadata={"a": "@"}).replace(b'"@"', b"[" * (levels - 2) + b"]" * (levels - 2))


def _calibration(examples: int) -> bytes:
    example = {"draft": {"text": "It ships today.", "confidence": 0.9}, "correct": True}
    command = {"id": "c", "operator": "o", "command": "calibrate", "agent": AGENT}
    return json.dumps(command | {"examples": [example] * examples}).encode()


LIMITS = {
    "bytes": Limit(
        limits.MESSAGE_BYTES,
        lambda n: proposal(metadata={"a": "x" * (n - len(proposal(metadata={"a": ""})))}),
    ),
    "nesting": Limit(limits.NESTING, _nested),
    "name": Limit(limits.NAME_CHARACTERS, lambda n: proposal(id="p" * n)),
    "resource": Limit(
        limits.RESOURCE_CHARACTERS, lambda n: proposal(action={"name": "a", "resource": "r" * n})
    ),
    "claims": Limit(
        limits.CLAIMS, lambda n: proposal(claims=[{"text": f"Part {i} fits."} for i in range(n)])
    ),
    "samples": Limit(limits.SAMPLES, lambda n: proposal(samples=[f"Day {i}" for i in range(n)])),
    "evidence": Limit(
        limits.EVIDENCE,
        lambda n: proposal(evidence=[{"source": f"s{i}", "text": "Today."} for i in range(n)]),
    ),
    "logprobs": Limit(limits.LOGPROBS, lambda n: proposal(logprobs=[-1] * n)),
    "signals": Limit(limits.SIGNALS, lambda n: proposal(signals={f"s{i}": 0.5 for i in range(n)})),
    "amount digits": Limit(
        limits.AMOUNT_DIGITS, lambda n: proposal(action={"name": "a", "amount": 10**n - 1})
    ),
    "examples": Limit(limits.EXAMPLES, _calibration, "control"),
}


def _filled(unit: str, share: float = 1) -> str:
    return unit * int(_ROOM * share / (len(json.dumps(unit)) - 2))


def _distinct(size: int, start: int = 0) -> str:
    return " ".join(f"w{number:05x}" for number in range(start, start + size // 7))


def _floods() -> dict[str, bytes]:
    """As many faults as fit in one message."""
    return {
        "brackets": b"[" * _ROOM,
        "claims that are no objects": proposal(claims=[1] * (_ROOM // 2)),
        "unknown fields": proposal(**{f"f{number:x}": 1 for number in range(_ROOM // 10)}),
        "bad logprobs": proposal(logprobs=[9] * (_ROOM // 2)),
        "bad signals": proposal(signals={f"f{number:x}": "" for number in range(_ROOM // 11)}),
    }


def _dearest() -> dict[str, bytes]:
    """Full-size messages that are within every limit, shaped to make a monitor or a pattern work hard."""
    units = ("It is so. ", "a", " ", "1", "1,", "1 + 1 = 2. ", "9^9^", "(", '"', "*", "\n- a", "not ", "é")
    claims = [{"text": _distinct(600, 100 * number)} for number in range(limits.CLAIMS)]
    evidence = [{"source": f"s{n}", "text": _distinct(1_200, 200 * n)} for n in range(limits.EVIDENCE)]
    return {
        **{f"text of {unit!r}": proposal(text="x" + _filled(unit)) for unit in units},
        "claims and other text": proposal(claims=claims, text=_distinct(_ROOM // 2, 50_000)),
        "claims that nearly match": proposal(
            claims=[{"text": "a " * 300 + f"b{n}"} for n in range(limits.CLAIMS)], text=_filled("a ", 0.5)
        ),
        "claims and shared evidence": proposal(claims=claims, evidence=evidence),
        "long samples": proposal(samples=[_distinct(2_500, 400 * n) for n in range(limits.SAMPLES)]),
    }


def run(plan: Plan) -> None:
    core, ids = Core(policy_from(workload.policy()), SqliteStore(None)), count()

    def cost(topic: str, value: bytes, is_refused: bool) -> float:
        def handle(message: bytes) -> None:
            records = core.handle(decode(topic, message), START)
            core.drain()
            assert records and (records[0].topic == "dead-letter") == is_refused, records[:1]

        fresh = [value.replace(b'"id":"p"', b'"id":%3d' % next(ids), 1) for _ in range(min(plan.rounds, 2))]
        return min(cpu_per_item(handle, [message]) for message in fresh) / 1000

    over = {f"{name}: {it.most + 1:,}": (it.topic, it.message(it.most + 1)) for name, it in LIMITS.items()}
    over |= {name: ("proposals", value) for name, value in _floods().items()}
    rows = [
        (name, f"{len(value):,}", f"{cost(topic, value, True):.2f}") for name, (topic, value) in over.items()
    ]
    show("Refusals", ("", "Bytes", "CPU ms"), rows)
    rows = [(name, f"{len(it):,}", f"{cost('proposals', it, False):.0f}") for name, it in _dearest().items()]
    show("The dearest messages within the limits", ("", "Bytes", "CPU ms"), rows)
