"""Reads what a gate has decided lately, and the policy that it has in force, from wherever it keeps them."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import ExitStack, aclosing, closing
from math import inf
from pathlib import Path

from gate.admin.rollout import stored_policy
from gate.controller.handlers.control import POLICY_KEY, edition_in
from gate.evaluation.past import LEAD_IN_SECONDS, Past
from gate.evaluation.receipts import EvidenceError, entry_of
from gate.evaluation.sources import Source, read_kafka
from gate.files import read_policy
from gate.kafka.errors import StreamError
from gate.messages.record import Record
from gate.policy.load import Edition, policy_from
from gate.transport.destination import Destination, InFolder, OnKafka, OverHttp
from gate.view import cases, reports
from gate.view.index import INDEX_FILE, Index

_Page = tuple[list[bytes], int | None]


def read_files(past: Past, files: Iterable[Path]) -> None:
    with ExitStack() as stack:
        for file in files:
            for entry in Source(file, stack).entries(past.add_content):
                past.add(entry)


def read_gate(past: Past, to: Destination) -> None:
    """An embedded gate has decisions to read only where `gate serve` or the console has kept them."""
    since = max(past.since - LEAD_IN_SECONDS, 0)
    if isinstance(to, OnKafka):
        asyncio.run(read_kafka(to.settings, ("proposals", "receipts"), past.add, past.add_content))
    elif isinstance(to, OverHttp):
        asyncio.run(_read_server(past, to, since))
    elif (to.state / INDEX_FILE).is_file():
        with closing(Index(to.state / INDEX_FILE)) as index:
            _take_pages(past, "receipts", lambda after: reports.receipts(index, after, None, -inf))
            _take_pages(past, "answer", lambda after: cases.actions(index, after, since))


def policy_of(to: Destination) -> Edition | None:
    """None where the gate does not tell, as a server in front of Kafka cannot."""
    if isinstance(to, InFolder):
        return stored_policy(to.state)
    return asyncio.run(_in_changelog(to) if isinstance(to, OnKafka) else _of_server(to))


def policy_of_receipts(past: Past, files: Iterable[Path]) -> Edition | None:
    """The one among these files that the latest receipt names."""
    editions = (read_policy(it) for it in files if it.is_file())
    return next(
        (it for it in editions if past.latest_policy and it.digest == past.latest_policy.digest), None
    )


def _take(past: Past, topic: str, value: bytes) -> None:
    try:
        if (entry := entry_of(topic, value)) is None:
            past.add_content(Record(topic, b"", value))
        else:
            past.add(entry)
    except ValueError as error:
        raise EvidenceError(f"one of the gate's records {error}") from None


def _take_pages(past: Past, topic: str, page_after: Callable[[int], _Page]) -> None:
    after: int | None = 0
    while after is not None:
        values, after = page_after(after)
        for value in values:
            _take(past, topic, value)


async def _read_server(past: Past, to: OverHttp, since: float) -> None:
    transport = to.open()
    try:
        async for receipt in transport.receipts(0, None):
            _take(past, "receipts", receipt)
        async for decision in transport.actions(since):
            _take(past, "answer", decision)
    finally:
        await transport.close()


async def _of_server(to: OverHttp) -> Edition | None:
    transport = to.open()
    try:
        fields = await transport.policy()
    finally:
        await transport.close()
    return None if fields is None else policy_from(fields, "the policy in force")


async def _in_changelog(to: OnKafka) -> Edition | None:
    """Every partition has the policy, so one is read."""
    from gate.kafka.changelog import decode_change
    from gate.kafka.clients import read_committed
    from gate.kafka.manifest import CHANGELOG

    entry = None
    try:
        async with aclosing(read_committed(to.settings, CHANGELOG, partitions=1)) as records:  # type: ignore[type-var]
            async for record in records:
                if record.key == POLICY_KEY.encode():
                    entry = decode_change(record.key, record.value).value
    except StreamError:  # under ACLs it is the workers' alone, and the caller says that it is unknown
        return None
    return edition_in(entry) if entry else None
