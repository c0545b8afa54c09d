"""What an erasure found, and what it reaches beyond the gate's own state."""

import asyncio
import math
import time
from contextlib import aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gate.controller.listing import count_cases
from gate.embedded import STATE_FILE
from gate.evaluation.wording import moment
from gate.messages.jsontext import fields_of
from gate.store.sqlite import SqliteStore
from gate.view.cases import count_of_subject
from gate.view.index import INDEX_FILE, Index

if TYPE_CHECKING:
    from gate.kafka.settings import Settings


class Found(NamedTuple):
    """The cases that had the subject. Those that were erased earlier count, so a repeat finds the same."""

    cases: int
    is_whole: bool = True
    """False if the search ran out of time."""


def finish_in_folder(state: Path, receipt: dict[str, Any]) -> tuple[Found, list[str]]:
    """Erases from the index too, and names that file if it is not yet wiped."""
    with closing(SqliteStore(state / STATE_FILE)) as store:
        cases = count_cases(store, receipt["subject"])
    if not (state / INDEX_FILE).exists():
        return Found(cases), []
    with closing(Index(state / INDEX_FILE)) as index:
        index.erase(receipt)
        cases = max(cases, count_of_subject(index, receipt["subject"]))
        return Found(cases), [index.unwiped] if index.unwiped else []


async def find_on_kafka(settings: "Settings", digest: str, seconds: float) -> Found:
    """In the receipts, since the erasure's own comes from one partition, which knows only its agents."""
    from gate.kafka.clients import read_committed  # slow to import

    cases: set[tuple[str, str]] = set()
    mark = digest.encode()
    try:
        async with asyncio.timeout(seconds), aclosing(read_committed(settings, "receipts")) as records:  # type: ignore[type-var]
            async for record in records:
                fields = fields_of(record.value) if mark in record.value else {}
                if fields.get("kind") == "decision" and fields.get("subject") == digest:
                    cases.add((fields["agent"], str(fields["proposal_id"])))
    except TimeoutError:
        return Found(len(cases), is_whole=False)
    return Found(len(cases))


async def kafkas_copies(settings: "Settings") -> str:
    from aiokafka.errors import KafkaError  # slow to import

    from gate.kafka.errors import StreamError
    from gate.kafka.topics import admin_client, content_lifetimes, read_layout

    try:
        async with admin_client(settings) as admin:
            lifetimes = content_lifetimes(await read_layout(admin, settings))
    except (KafkaError, StreamError, OSError) as error:
        return f"Kafka's copies expire with the topics' retention, which cannot be read: {error!r}"
    endless = [settings.topic(name) for name, it in lifetimes.items() if it == math.inf]
    last = max((it for it in lifetimes.values() if it < math.inf), default=0)
    return f"Kafka's copies expire by {moment(time.time() + last)}" + (
        f", but never on {', '.join(endless)}: set retention.ms, or max.compaction.lag.ms on the changelog."
        if endless
        else "."
    )
