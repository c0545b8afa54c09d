"""One schema that cannot be had stops nobody else, and an outage is never taken for that."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest

from gate.kafka.changelog import Checkpoint
from gate.kafka.registry import writers as writers_module
from gate.kafka.registry.api import Unavailable
from gate.kafka.registry.writers import Waiting, Writers
from gate.kafka.settings import Settings
from gate.worker.feed import Event, Feed
from tests.registry.mock import error
from tests.registry.wire import framed, record

SCHEMA, GOOD, BAD = record(id="string"), framed(1, b"\2p"), framed(2, b"\2p")


@pytest.fixture
def writers(registry):
    registry.add(SCHEMA), registry.add(SCHEMA | {"name": "Other"})
    return Writers(Settings(schema_registry_url=registry.url))


def only_for(name, fault):
    return lambda call: fault if call.parts[-1] == name else None


async def read(writers, value):
    return (await writers.translation_now(value, ()))()


@pytest.mark.parametrize(
    "fault", [error(40301), error(50001), error(42201), (404, b"a proxy"), (200, b"[]")], ids=str
)
async def test_a_schema_that_alone_fails_is_refused_unless_a_command_needs_it(registry, writers, fault):
    await read(writers, GOOD)
    registry.fault = only_for("2", fault)
    with pytest.raises(ValueError, match=f"2, cannot be had, .* answers {fault[0]}"):
        await read(writers, BAD)
    with pytest.raises(Waiting) as waiting:
        writers.translation(BAD, (), age=1e9, may_give_up=False)
    assert f"answers {fault[0]}" in waiting.value.problem


async def test_so_is_one_whose_reference_cannot_be_asked_for(registry, writers):
    number = registry.add('"Part"', references=[{"name": "Part", "subject": "..", "version": 1}])
    with pytest.raises(ValueError, match="cannot be had"):
        await read(writers, framed(number, b"\2p"))


async def test_a_new_record_waits_for_a_right_that_is_about_to_be_granted(registry, writers, monkeypatch):
    monkeypatch.setattr(writers_module, "_PATIENCE_SECONDS", 1e6)
    monkeypatch.setattr(writers_module, "_RETRY_SECONDS", 0)
    await read(writers, GOOD)
    registry.fault = only_for("2", error(403))
    for _ in range(3):
        with pytest.raises(Waiting):
            writers.translation(BAD, (), age=60)
        await writers.pause(60)
    registry.fault = None
    with pytest.raises(Waiting):
        writers.translation(BAD, (), age=60)
    await writers.pause(60)
    assert writers.translation(BAD, (), age=60)() == b'{"id":"p"}'


OUTAGES = {
    "all-rights-lost": lambda call: error(403) if call.parts[-1] in ("1", "2") else None,
    "store-down-behind-a-cache": lambda call: None if call.parts[-1] == "1" else error(50001),
    "only-reads-of-content-fail": lambda call: error(500) if call.parts[-1] in ("1", "2") else None,
    **{str(it): only_for("2", error(it)) for it in (401, 429, 503)},
}


@pytest.mark.parametrize("fault", OUTAGES.values(), ids=OUTAGES)
async def test_an_outage_is_not_blamed_on_the_schema(registry, writers, fault):
    await read(writers, GOOD)
    registry.fault = fault
    with pytest.raises(Unavailable):
        await read(writers, BAD)


async def test_nor_is_a_403_to_a_login_that_has_never_read_a_schema(registry, writers):
    registry.fault = only_for("2", error(403))
    with pytest.raises(Unavailable):
        await read(writers, BAD)


@pytest.mark.parametrize("failures", [[1, 0], [1, 1, 1, 0], [1] * 5 + [0] * 99], ids=sum)
async def test_a_balancer_with_broken_servers_or_the_end_of_an_outage_only_delays(
    registry, writers, failures
):
    turns = itertools.cycle(failures)
    registry.fault = lambda call: error(500) if next(turns) else None
    assert await read(writers, BAD) == b'{"id":"p"}'


async def test_the_schemas_of_later_records_cannot_keep_the_next_ones_out(registry, writers, monkeypatch):
    monkeypatch.setattr(writers_module, "_MOST_CACHED", 1)
    fetch, turn = writers._fetch, asyncio.Lock()

    async def in_order(name):
        async with turn:
            return await fetch(name)

    monkeypatch.setattr(writers, "_fetch", in_order)
    feed = Feed(None, Settings(), 0, Checkpoint("", 1), SimpleNamespace(now=lambda: 99.0), print, writers)
    feed._events = [
        Event(1, 0, "proposals", n, "proposals", (0, n), it, ()) for n, it in enumerate([GOOD, BAD])
    ]
    feed.drained_to = 2
    for _ in range(2):
        assert feed.awaited_schema()
        await asyncio.gather(*writers._lookups.values())
    assert feed.awaited_schema() is None
