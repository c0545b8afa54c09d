"""Keeps the folder of an embedded gate apart from those of a deployment on Kafka. Both are `--state`."""

from contextlib import closing
from pathlib import Path

from gate.cli.common import fail
from gate.embedded import STATE_FILE
from gate.view.index import INDEX_FILE, TOPICS, Index
from gate.worker import LOCK_FILE


def refuse_embedded_folder(folder: Path) -> None:
    """A worker would start afresh there, and a server would empty the index of the releases that wait."""
    if (folder / STATE_FILE).exists():
        fail(
            f"{folder} is an embedded gate's folder, which a gate on Kafka does not read. Use a new folder "
            "here. Only `gate move` takes an embedded gate's state to Kafka"
        )


def refuse_kafka_folder(folder: Path) -> None:
    """A new gate there would spend the budgets again, and offer the releases that were made on Kafka."""
    if not (folder / STATE_FILE).exists() and ((folder / LOCK_FILE).exists() or _has_kafkas_index(folder)):
        fail(
            f"{folder} belongs to a gate on Kafka, and --policy would start a second, new gate. "
            "Leave --policy out to serve the one on Kafka, or give an embedded gate a folder of its own"
        )


def _has_kafkas_index(folder: Path) -> bool:
    if not (folder / INDEX_FILE).exists():
        return False
    with closing(Index(folder / INDEX_FILE)) as index:
        return any(topic.endswith(TOPICS) for topic, _ in index.positions())
