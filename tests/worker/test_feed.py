"""The order in which a partition takes its inputs, and how long its timers wait for other partitions."""

import time

import pytest

from gate.kafka.changelog import Checkpoint
from gate.kafka.reader import LogReader
from gate.kafka.settings import WorkerSettings
from gate.worker import feed as feed_module
from gate.worker.feed import BrokerClock, Event, Feed
from gate.worker.peers import SLACK_SECONDS, Peers


@pytest.fixture
def reader(kafka):
    kafka.create_topics(2)

    async def opened():
        return await LogReader(kafka.settings).__aenter__()

    reader = kafka.run(opened())
    yield reader
    kafka.run(reader.__aexit__())


def feed_of(kafka, reader, **place):
    checkpoint = Checkpoint("lineage", 2, **place)
    return Feed(reader, kafka.settings, 0, checkpoint, BrokerClock(time.time()), on_gap=pytest.fail)


def take(kafka, feed, count):
    values = []
    while len(values) < count:
        if event := feed.peek():
            values.append(event.value)
            feed.pop()
        else:
            kafka.run(feed.refresh())
    return values


def forward(kafka, at, value):
    record = Event(at, 0, "reviews", 0, "reviews", (1, 0), value, ()).forwarded()
    kafka.send("forwarded", record.value, partition=0, headers=record.headers)


def test_an_answer_is_taken_before_a_later_proposal_however_long_its_own_topic_is(kafka, reader, monkeypatch):
    monkeypatch.setattr(feed_module, "_WINDOW_BYTES", 2**20)
    large = [b"%d" % n + bytes(600_000) for n in range(5)]  # one to a fetch
    for value in large:
        kafka.send("reviews", value, partition=0)
    time.sleep(0.01)
    kafka.send("proposals", b"later", partition=0)
    assert take(kafka, feed_of(kafka, reader), 6) == [*large, b"later"]


def test_one_refresh_fills_the_window_and_no_more(kafka, reader):
    for _ in range(9):
        kafka.send("proposals", bytes(600_000), partition=0)  # one to a fetch
    feed = feed_of(kafka, reader)
    kafka.run(feed.refresh())
    assert len(feed.coming(9)) == 7


def test_forwarded_records_are_taken_once_and_in_order_of_time_across_a_restart(kafka, reader):
    for at in (40, 10, 30, 20):
        forward(kafka, at, b"%d" % at)
    first = feed_of(kafka, reader)
    assert take(kafka, first, 2) == [b"10", b"20"]
    assert first.lags()["forwarded"] == 2
    second = feed_of(kafka, reader, offsets=first.offsets(), handled_ahead=first.handled_ahead())
    assert take(kafka, second, 2) == [b"30", b"40"]
    assert (second.peek(), second.offsets()["forwarded"], second.handled_ahead()) == (None, 4, [])


def test_timers_wait_for_an_unread_answer_on_another_partition_but_not_for_ever(kafka, reader):
    settings = WorkerSettings(bootstrap=kafka.bootstrap, prefix=kafka.prefix, peer_wait_seconds=0.3)
    feed, peers = feed_of(kafka, reader), Peers(kafka.admin, reader, settings, 0, 2)
    unread = kafka.send("reviews", b"nobody forwards this", partition=1).timestamp / 1000
    clock = BrokerClock(unread + 100)
    kafka.run(peers.check(feed, clock, unread + 50))
    assert peers.safe_until == unread + SLACK_SECONDS
    for _ in range(8):  # each waits a twentieth of a second or more
        kafka.run(peers.check(feed, clock, unread + 50))
    assert peers.safe_until > unread + 50
