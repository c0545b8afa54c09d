"""Every topic that the gate uses, how it is configured, and which partition a record belongs on."""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from aiokafka.partitioner import murmur2

from gate.messages.inputs import MODELS
from gate.messages.record import Record

DEFAULT_PARTITIONS = 4
RECORD_BYTES = 1_000_000
"""The most that the worker writes in one record. Every topic must accept it."""

FORWARDED = "forwarded"
CHANGELOG = "changelog"
LEASES = "leases"
CONVERSATIONS = "conversations"
INPUTS = tuple(MODELS)
CONSUMED = (*INPUTS, FORWARDED)

DAY_MS = 86_400_000
COMPACTION_LAG = "max.compaction.lag.ms"
_IN_DECISION_ORDER = frozenset({"receipts", "alerts", "dead-letter"})


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    role: Literal["input", "output", "internal"]
    purpose: str
    retention_days: int = 30

    @property
    def holds_content(self) -> bool:
        return self.name not in ("receipts", "alerts", LEASES)

    @property
    def required(self) -> dict[str, str]:
        """The configuration that the worker relies on, and refuses to run without."""
        config = {"cleanup.policy": "compact" if self.name == CHANGELOG else "delete"}
        if self.role != "output":
            # A sender who could choose the time could move every deadline.
            config["message.timestamp.type"] = "LogAppendTime"
        return config

    @property
    def config(self) -> dict[str, str]:
        kept = "delete.retention.ms" if self.name == CHANGELOG else "retention.ms"
        config = {
            "message.timestamp.type": "LogAppendTime",
            "max.message.bytes": "1048588",
            kept: str(self.retention_days * DAY_MS),
        }
        if self.name == CHANGELOG:
            # Compaction skips the open segment, and a cold restore must read all of it.
            config["segment.bytes"] = str(128 * 2**20)
            config[COMPACTION_LAG] = str(7 * DAY_MS)  # or erased content would stay in a quiet log for ever
        if self.name == CONVERSATIONS:
            config["segment.ms"] = str(DAY_MS // 24)  # Kafka deletes only closed segments
        return config | self.required


TOPICS = (
    Topic("proposals", "input", "Work that agents want released."),
    Topic("results", "input", "Reports from retrieve and verify workers, and from executors."),
    Topic("reviews", "input", "Reviewers' verdicts."),
    Topic("outcomes", "input", "Labels from auditors and ground truth."),
    Topic("control", "input", "Operators' commands."),
    Topic("monitor-replies", "input", "Slow monitors' scores.", 7),
    Topic("answer", "output", "Released work, and nothing else."),
    Topic("retrieve", "output", "Work that needs evidence."),
    Topic("verify", "output", "Work that needs a check."),
    Topic("human", "output", "Work that needs a person."),
    Topic("declined", "output", "Work that was denied, rejected, expired or abstained from."),
    Topic("audit", "output", "Requests for a label."),
    Topic("receipts", "output", "The grounds of every decision.", 365),
    Topic("alerts", "output", "Warnings, withdrawals, suspensions and reinstatements.", 365),
    Topic("dead-letter", "output", "Input that was refused, and why."),
    Topic("monitor-requests", "output", "Claims for slow monitors to score.", 7),
    Topic(FORWARDED, "internal", "Input on its way to its agent's partition."),
    Topic(CHANGELOG, "internal", "The state, one record for each entry.", 7),
)
"""Those without which no worker runs."""
OUTPUTS = tuple(topic.name for topic in TOPICS if topic.role == "output")
EVERY_TOPIC = (
    *TOPICS,
    Topic(LEASES, "internal", "Who holds work that is served over HTTP, reads a case, or is signed in.", 1),
    Topic(CONVERSATIONS, "internal", "A gateway's requests, for the server that gets the response.", 1),
)


@lru_cache(maxsize=16_384)
@lru_cache(1_024)
def partition_of(agent: str, partitions: int) -> int:
    """Java's default partitioner, so that records keyed by their agent need no forwarding."""
    return (int(murmur2(agent.encode())) & 0x7FFFFFFF) % partitions


def output_partition(record: Record, deciding_partition: int, partitions: int) -> int:
    """Work is spread by key, so that many consumers can share one agent's. Its history stays in one log."""
    spread = deciding_partition if record.topic in _IN_DECISION_ORDER else zlib.crc32(record.key)
    return spread % partitions
