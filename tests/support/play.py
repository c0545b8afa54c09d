"""The policy and the messages that the worker's tests share."""

import itertools

from gate.kafka.manifest import partition_of

ROUTES = ("answer", "retrieve", "verify", "human", "declined")
ENDINGS = ("answer", "declined")
QUICK_TAKEOVER = ("--session-timeout-seconds", 6)  # the least that a broker allows by default

# One agent for each of two partitions.
AGENTS = [
    next(name for name in (f"bot-{n}" for n in itertools.count()) if partition_of(name, 2) == partition)
    for partition in (0, 1)
]
BOT = AGENTS[0]


def policy(review_timeout="1h", **changes):
    return {
        "version": 1,
        "consequences": {"low": 1, "high": 10},
        "routes": {"human": {"cost": 2, "timeout": review_timeout}},
        "families": {"chat": {"consequence": "low"}},
        "agents": {agent: {} for agent in AGENTS},
        "actions": {"pay": {"consequence": "low"}},
        "audit_rate": 0,
    } | changes


def harmless(name, agent=BOT, **fields):
    """Released at once."""
    return {
        "id": name,
        "agent": agent,
        "family": "chat",
        "text": "Shipping is free.",
        "confidence": 0.99,
        **fields,
    }


def payment(name, agent=BOT):
    """No grant covers it, so it waits for a review."""
    return {
        "id": name,
        "agent": agent,
        "family": "chat",
        "confidence": 0.99,
        "action": {"name": "pay", "amount": 5},
    }


def review(decision, verdict="approve"):
    link = {name: decision[name] for name in ("agent", "decision_id", "digest")}
    return {"id": f"review-of-{decision['decision_id']}", "reviewer": "desk", "verdict": verdict, **link}


def faulty(fault):
    return ("tests.support.faulty_worker", fault)


def ids(values):
    return sorted(value["proposal_id"] for value in values)


def settle(kafka, name="last"):
    """Return once all that was sent before is handled. It adds releases whose ids start with `~`."""
    markers = [
        (f"~{name}-{agent}-{source}", agent, source) for agent in AGENTS for source in range(kafka.partitions)
    ]
    kafka.send_all(
        [("proposals", harmless(marker, agent), {"partition": at}) for marker, agent, at in markers]
    )
    for marker, _, _ in markers:
        kafka.wait_for(ROUTES, proposal_id=marker)


def released(kafka):
    return [name for name in ids(kafka.read("answer")) if not name.startswith("~")]
