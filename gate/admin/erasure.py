"""What an erasure reaches beyond the gate's own state."""

import math
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gate.evaluation.wording import moment
from gate.view.index import INDEX_FILE, Index

if TYPE_CHECKING:
    from gate.kafka.settings import Settings


def erase_from_index(state: Path, receipt: dict[str, Any]) -> list[str]:
    """Names the file if it is not yet wiped."""
    if not (state / INDEX_FILE).exists():
        return []
    with closing(Index(state / INDEX_FILE)) as index:
        index.erase(receipt)
        return [index.unwiped] if index.unwiped else []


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
