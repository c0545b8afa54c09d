"""The transport to a gate on Kafka. It outlives a refusal, an outage and a move of every broker."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress

from aiokafka import AIOKafkaProducer, errors

from gate.kafka.errors import StreamError, explained
from gate.kafka.internals import drop_producer, follow_moved_brokers
from gate.kafka.manifest import output_partition, partition_of
from gate.kafka.reader import LogReader, plain_record
from gate.kafka.settings import Settings
from gate.kafka.topics import admin_client, logs_of, partition_counts
from gate.messages.jsontext import fields_of
from gate.messages.receipts import ENDINGS, ROUTES
from gate.messages.record import Record
from gate.transport.base import Consumer, Handler, Status, Subscription, Transport
from gate.transport.errors import ClientError, Forbidden, Refused, Unconfirmed
from gate.transport.following import Follower, LiveFollower, ModelFollower, ReadModel
from gate.transport.member import Member
from gate.transport.outgoing import PRESENCE_SECONDS, Outgoing, is_last_word
from gate.transport.workers import ask_workers

DEADLINE_SECONDS = 60
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)

_log = logging.getLogger(__name__)


class KafkaTransport(Transport):
    longest_lag, ordered_sends = 600.0, 200

    def __init__(self, settings: Settings, workers: Sequence[str] = ()) -> None:
        """`workers`: their addresses, for `status`."""
        super().__init__()
        self._settings, self._workers = settings, workers
        self._followers: list[Follower] = []
        self._followed: set[str] = set()
        self._sender, self._resources = Sender(self._settings), AsyncExitStack()
        self._resources.push_async_callback(self._sender.close)
        self._looking, self._subscribing = asyncio.Lock(), asyncio.Lock()
        self._known: set[str] = set()

    async def send(self, record: Record) -> list[Record]:
        await self._require([record.topic])
        await self._sender.send(record)
        return []

    async def ask_together(self, messages: Sequence[Outgoing], seconds: float) -> list[Record | None]:
        if seconds <= 0:
            return await super().ask_together(messages, seconds)
        last, is_over = messages[-1], asyncio.Event()
        replies: list[Record | None] = [None] * len(messages)

        def hear(record: Record) -> None:
            for at, message in enumerate(messages):
                if replies[at] is None and message.is_answered_by(record):
                    replies[at] = record
            if replies[-1]:
                is_over.set()

        # Before sending: this also shows that we may read the reply.
        await self.follow("receipts", *(ROUTES if last.is_proposal else ()))
        await self.may_follow("dead-letter")
        keys = [str(it.id).encode() for it in messages] if last.is_proposal else ["receipts", "dead-letter"]
        with self.watching(hear, *keys):
            await super().ask_together(messages, seconds)
            with suppress(TimeoutError):
                await asyncio.wait_for(is_over.wait(), seconds)
            if replies[-1] and not all(replies):  # a commit reaches its topics one by one
                await self.catch_up()
        return replies

    async def follow(self, *topics: str) -> None:
        async with self._subscribing:
            if new := [it for it in topics if it not in self._followed]:
                await self._require(new)
                await self._start(follower := LiveFollower(self._settings, new, self._hear))
                self._followers.append(follower)
                self._followed.update(new)

    async def follow_into(self, model: ReadModel, topics: Sequence[str]) -> ModelFollower:
        """From where the model ends, until the transport is closed."""
        await self._require(topics)
        await self._start(follower := ModelFollower(self._settings, topics, model))
        return follower

    async def catch_up(self) -> None:
        """Return once watchers have heard all that was committed before the call."""
        with as_client_error(self._settings):
            for follower in self._followers:
                await follower.catch_up(DEADLINE_SECONDS)

    async def await_ending(self, proposal: Outgoing, *, is_guarded: bool) -> None:
        while is_guarded:
            await asyncio.sleep(PRESENCE_SECONDS)
            try:
                await self.send(proposal.awaited().record)
            except ClientError as error:
                _log.warning("cannot say that proposal %r is still awaited: %s", proposal.id, error)

    async def status(self) -> Status:
        if not self._workers:
            return {}, ["only workers know the standing: start the server with --worker URL for each"]
        return await asyncio.to_thread(ask_workers, self._workers)

    async def ending(self, agent: str, proposal_id: str | int) -> Record | None:
        """Reads the one partition of each topic that the id belongs on, from its start."""
        key, last = str(proposal_id).encode(), None
        may_read_receipts = await self.may_follow("receipts")
        with as_client_error(self._settings):
            async with LogReader(self._settings) as reader:
                for topic in (*ENDINGS, "receipts"):
                    if topic == "receipts" and (last or not may_read_receipts):
                        break
                    logs = await logs_of(self._settings, topic)
                    deciding = partition_of(agent, len(logs))
                    log = logs[output_partition(Record(topic, key, b""), deciding, len(logs))]
                    async for page in reader.scan(log):
                        for it in (it for it in page.records if it.key == key):
                            record = plain_record(topic, it)
                            is_ours = is_last_word(record) and fields_of(record.value).get("agent") == agent
                            if is_ours and (last is None or it.timestamp >= last[0]):  # an id may come again
                                last = it.timestamp, record
        return last and last[1]

    async def consumer(self, worker: Subscription, handler: Handler) -> Consumer:
        await self._require([worker.route])
        async with AsyncExitStack() as stack:
            member = Member(self._settings, worker, handler)
            stack.push_async_callback(member.leave)
            with as_client_error(self._settings):
                await member.join()
            self._resources.push_async_exit(stack.pop_all())
        return member

    async def close(self) -> None:
        await self._resources.aclose()

    async def _start(self, follower: Follower) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(follower.stop)
            with as_client_error(self._settings):
                await follower.start()
            self._resources.push_async_exit(stack.pop_all())

    async def _require(self, topics: Iterable[str]) -> None:
        names = {self._settings.topic(topic) for topic in topics}
        if names - self._known:
            with as_client_error(self._settings):
                async with asyncio.timeout(DEADLINE_SECONDS), self._looking:
                    if unknown := sorted(names - self._known):
                        async with admin_client(self._settings) as admin:
                            self._known.update(await partition_counts(admin, unknown))
        if missing := sorted(names - self._known):
            raise ClientError(
                f"the topic {missing[0]} does not exist; check the prefix, or run `gate topics create`"
            )


@contextmanager
def as_client_error(settings: Settings) -> Iterator[None]:
    try:
        with explained(settings.bootstrap):
            yield
    except StreamError as error:
        kind = Forbidden if isinstance(error.__cause__, errors.TopicAuthorizationFailedError) else ClientError
        raise kind(str(error).replace("--bootstrap", "the address")) from error


class Sender:
    """A producer that has failed once takes no more messages: the next send makes a new one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._connecting = asyncio.Lock()
        self._producer: AIOKafkaProducer | None = None
        self._sends: Counter[AIOKafkaProducer] = Counter()
        self._dropping: set[asyncio.Task[None]] = set()

    async def send(self, record: Record) -> None:
        with as_client_error(self._settings):
            async with asyncio.timeout(DEADLINE_SECONDS):
                producer = self._producer or await self._connect()
        self._sends[producer] += 1
        try:
            await self._deliver(producer, record)
        except BaseException:
            if self._producer is producer:
                self._producer = None
            raise
        finally:
            self._sends[producer] -= 1
            if self._producer is not producer and not self._sends[producer]:
                self._drop(producer)

    async def close(self) -> None:
        for producer in {self._producer, *self._sends} - {None}:
            self._drop(producer)
        self._producer = None
        await asyncio.gather(*self._dropping)

    async def _deliver(self, producer: AIOKafkaProducer, record: Record) -> None:
        topic, is_queued = self._settings.topic(record.topic), False
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                delivery = await producer.send(topic, record.value, record.key, headers=list(record.headers))
                is_queued = True
                await delivery
        except _TOO_LARGE as error:
            raise Refused(
                record.topic, f"the broker takes no message of {len(record.value):,} bytes"
            ) from error
        except (errors.KafkaError, OSError) as error:
            if not is_queued or isinstance(error, errors.TopicAuthorizationFailedError):
                with as_client_error(self._settings):
                    raise
            raise Unconfirmed(
                f"it is unknown whether Kafka at {self._settings.bootstrap} has the message: {error!r}"
            ) from error

    async def _connect(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._producer is None:
                # Not idempotent: one refused batch would break the sequence of those behind it, and the
                # gate knows a repeat by its id.
                arguments = self._settings.client_arguments()
                producer = AIOKafkaProducer(client_id="gate-client", acks="all", **arguments)
                follow_moved_brokers(producer)
                try:
                    await producer.start()
                except BaseException:
                    self._drop(producer)
                    raise
                self._producer = producer
            return self._producer

    def _drop(self, producer: AIOKafkaProducer) -> None:
        del self._sends[producer]
        task = asyncio.create_task(drop_producer(producer))
        self._dropping.add(task)
        task.add_done_callback(self._dropping.discard)
