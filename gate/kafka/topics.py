"""Creates the manifest's topics on a cluster, with an operator's changes, and checks those that are there."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.metadata import MetadataRequest

from gate.kafka.errors import StreamError, explained
from gate.kafka.internals import ask
from gate.kafka.manifest import (
    CHANGELOG,
    COMPACTION_LAG,
    DAY_MS,
    DEFAULT_PARTITIONS,
    EVERY_TOPIC,
    RECORD_BYTES,
    TOPICS,
    Topic,
)
from gate.kafka.requests import SetTopicConfig
from gate.kafka.settings import Settings

_TIMEOUT_SECONDS = 60
_REFUSED_SETTING = (errors.InvalidConfigurationError.errno, errors.PolicyViolationError.errno)

TOMBSTONES = "delete.retention.ms"
_LEAST_MESSAGE_BYTES = RECORD_BYTES + 1_000  # with its batch's overhead
_LEAST_TOMBSTONE_MS = 3_600_000
_NO_LIMIT = str(2**63 - 1)
_CHANGE = re.compile(r"(?:([\w-]+):)?([a-z][a-z0-9._-]*)(?:=(.+))?")
_NUMBERS = ("max.message.bytes", "min.insync.replicas", "retention.ms", "retention.bytes", TOMBSTONES)

Config = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Override:
    topic: str | None
    """None for every topic."""
    name: str
    value: str | None
    """None leaves the setting to the cluster."""


@dataclass(frozen=True, slots=True)
class Layout:
    """What a cluster has of the manifest's topics, by their names without the prefix."""

    counts: dict[str, int]
    configs: dict[str, dict[str, str]]
    replicas: dict[str, int] = field(default_factory=dict)

    @property
    def partitions(self) -> int:
        return self.counts[CHANGELOG]

    @property
    def tombstone_seconds(self) -> float:
        """0 where the cluster does not say, so that no local store is trusted."""
        milliseconds = int(self.configs[CHANGELOG].get(TOMBSTONES, 0))
        return math.inf if milliseconds < 0 else milliseconds / 1000

    def warnings(self, settings: Settings) -> list[str]:
        return [
            f"{settings.topic(topic.name)} {risk}"
            for topic in TOPICS
            for risk in risks(topic, self.configs[topic.name], self.replicas.get(topic.name, 1))
        ]

    def require_usable(self, settings: Settings) -> None:
        if problems := self.problems(settings):
            raise StreamError("\n".join(problems))

    def problems(self, settings: Settings) -> list[str]:
        if missing := [settings.topic(topic.name) for topic in TOPICS if topic.name not in self.counts]:
            names = f"{settings.prefix}*" if len(missing) == len(TOPICS) else ", ".join(missing)
            return [f"the topics {names} do not exist; run `gate topics create`"]
        problems = []
        for topic in TOPICS:
            name, count, config = (
                settings.topic(topic.name),
                self.counts[topic.name],
                self.configs[topic.name],
            )
            if topic.role != "output" and count != self.partitions:
                problems.append(
                    f"{name} has {count} partitions and {settings.topic(CHANGELOG)} has {self.partitions}; "
                    "input and internal topics must all have the same number"
                )
            problems += [f"{name} {need}" for need in unmet_needs(topic, config)]
        return problems


@asynccontextmanager
async def admin_client(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(client_id="gate", request_timeout_ms=20_000, **settings.client_arguments())
    try:
        with explained(settings.bootstrap):
            await admin.start()
        yield admin
    finally:
        await admin.close()


async def partition_counts(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, int]:
    """Of the topics that exist."""
    return {name: len(replicas) for name, replicas in (await _replica_counts(admin, names)).items()}


async def _replica_counts(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, list[int]]:
    # `describe_topics` would let a broker create the missing ones, with the wrong configuration.
    response = await ask(admin, MetadataRequest(names, allow_auto_topic_creation=False))
    counts = {}
    for code, name, _, partitions in response.topics:
        if not code:
            counts[name] = [len(replicas) for _, _, _, replicas, *_ in partitions]
        elif code != errors.UnknownTopicOrPartitionError.errno:
            raise errors.for_code(code)(name)
    return counts


async def logs_of(settings: Settings, *topics: str) -> list[TopicPartition]:
    """Every partition of these topics, which must exist."""
    names = [settings.topic(topic) for topic in topics]
    async with admin_client(settings) as admin:
        counts = await partition_counts(admin, names)
    if missing := [name for name in names if name not in counts]:
        raise StreamError(
            f"the topic {missing[0]} does not exist; check --prefix, or run `gate topics create`"
        )
    return [TopicPartition(name, partition) for name in names for partition in range(counts[name])]


async def group_offsets(
    admin: AIOKafkaAdminClient, group: str, logs: list[TopicPartition]
) -> dict[TopicPartition, int]:
    """Of the logs that have one."""
    found = await admin.list_consumer_group_offsets(group, partitions=logs)
    return {log: entry.offset for log, entry in found.items() if entry.offset >= 0}


async def read_layout(
    admin: AIOKafkaAdminClient, settings: Settings, topics: Iterable[Topic] = TOPICS
) -> Layout:
    found = await _replica_counts(admin, [settings.topic(topic.name) for topic in topics])
    configs = {}
    for response in await admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, n) for n in found]
    ):
        for code, _, _, name, entries in response.resources:
            if not code:
                configs[name.removeprefix(settings.prefix)] = {
                    it[0]: it[1] for it in entries if it[1] is not None
                }
            elif code != errors.UnknownTopicOrPartitionError.errno:
                raise errors.for_code(code)(name)
    counts = {name: len(found[settings.topic(name)]) for name in configs}
    return Layout(counts, configs, {name: max(found[settings.topic(name)], default=1) for name in configs})


async def create_topics(
    settings: Settings,
    partitions: int | None = None,
    replication: int | None = None,
    overrides: Sequence[Override] = (),
) -> tuple[Layout, list[str]]:
    """Create the missing topics and check them all. Returns the layout and the names that are new."""
    with explained(settings.bootstrap):
        async with asyncio.timeout(_TIMEOUT_SECONDS), admin_client(settings) as admin:
            layout = await read_layout(admin, settings, EVERY_TOPIC)
            counts = {
                t.name: layout.counts[t.name]
                for t in TOPICS
                if t.role != "output" and t.name in layout.counts
            }
            partitions = partitions or next(iter(counts.values()), DEFAULT_PARTITIONS)
            for name, count in counts.items():
                if count != partitions:
                    raise StreamError(
                        f"{settings.topic(name)} has {count} partitions, not {partitions}. "
                        "Each agent's state lives on one partition, so only `gate topics grow` may add any"
                    )
            layout = await _limit_compaction_lag(admin, settings, layout, overrides)
            missing = [topic for topic in EVERY_TOPIC if topic.name not in layout.counts]
            if missing:
                replication = replication or min(3, len((await admin.describe_cluster())["brokers"]))
                new = [
                    NewTopic(
                        settings.topic(t.name),
                        partitions,
                        replication,
                        topic_configs=config_of(t, overrides, replication),
                    )
                    for t in missing
                ]
                for name, code, message in (await admin.create_topics(new)).topic_errors:
                    if code and code != errors.TopicAlreadyExistsError.errno:
                        raise StreamError(
                            f"cannot create {name}: {message or errors.for_code(code).__name__}"
                            + "; --drop NAME leaves a setting to the cluster" * (code in _REFUSED_SETTING)
                        )
            while len(layout.counts) < len(EVERY_TOPIC):  # brokers hear of a new topic a little later
                await asyncio.sleep(0.05)
                layout = await read_layout(admin, settings, EVERY_TOPIC)
    layout.require_usable(settings)
    _require_overrides(settings, layout, overrides, [it for it in EVERY_TOPIC if it not in missing])
    return layout, [topic.name for topic in missing]


async def _limit_compaction_lag(
    admin: AIOKafkaAdminClient, settings: Settings, layout: Layout, overrides: Sequence[Override]
) -> Layout:
    """A changelog that was made without a limit would keep erased content for ever."""
    changelog = next(it for it in TOPICS if it.name == CHANGELOG)
    lag = config_of(changelog, overrides, replication=1).get(COMPACTION_LAG, _NO_LIMIT)
    if lag == _NO_LIMIT or layout.configs.get(CHANGELOG, {}).get(COMPACTION_LAG) != _NO_LIMIT:
        return layout
    name = settings.topic(CHANGELOG)
    [(code, message, *_)] = (await ask(admin, SetTopicConfig(name, COMPACTION_LAG, lag))).responses
    if code:
        raise StreamError(
            f"cannot set {COMPACTION_LAG} on {name}: {message or errors.for_code(code).__name__}; "
            "--drop NAME leaves a setting to the cluster"
        )
    while layout.configs[CHANGELOG][COMPACTION_LAG] == _NO_LIMIT:
        await asyncio.sleep(0.05)
        layout = await read_layout(admin, settings, EVERY_TOPIC)
    return layout


def _require_overrides(
    settings: Settings, layout: Layout, overrides: Sequence[Override], topics: list[Topic]
) -> None:
    """A topic that exists keeps its settings, so one that it lacks must not pass as applied."""
    if unlike := [
        f"{settings.topic(topic.name)} exists with {name}={found}, not {value}; change it with Kafka's tools"
        for topic in topics
        for name, value in overrides_for(topic, overrides).items()
        if value not in (None, found := layout.configs[topic.name].get(name))
    ]:
        raise StreamError("\n".join(unlike))


def keeping_content(days: int) -> list[Override]:
    """Kafka deletes whole segments, so they are closed daily."""
    return [
        Override(topic.name, name, str(value * DAY_MS))
        for topic in TOPICS
        if topic.holds_content
        for name, value in (
            (COMPACTION_LAG, min(days, 7))
            if topic.name == CHANGELOG
            else ("retention.ms", min(days, topic.retention_days) if topic.retention_days < 30 else days),
            ("segment.ms", 1),
        )
    ]


def content_lifetimes(layout: Layout) -> dict[str, float]:
    """By topic, the most seconds for which it keeps content that is written now."""
    lifetimes = {}
    for topic in (it for it in TOPICS if it.holds_content and it.name in layout.configs):
        config, name = (
            layout.configs[topic.name],
            COMPACTION_LAG if topic.name == CHANGELOG else "retention.ms",
        )
        kept, rolled = int(config.get(name, -1)), int(config.get("segment.ms", 7 * DAY_MS))
        if topic.name == CHANGELOG:
            rolled = min(rolled, kept)
        lifetimes[topic.name] = (kept + rolled) / 1000 if 0 <= kept < 36_500 * DAY_MS else math.inf
    return lifetimes


def parse_overrides(sets: Iterable[str], drops: Iterable[str]) -> list[Override]:
    """Refuses any that would make a topic on which the worker cannot run."""
    overrides = [*(_parse(it, "--set") for it in sets), *(_parse(it, "--drop") for it in drops)]
    values: dict[tuple[str | None, str], str | None] = {}
    for it in overrides:
        if values.setdefault((it.topic, it.name), it.value) != it.value:
            raise StreamError(f"{it.name} is given twice, in different ways")
    for topic in TOPICS:
        config = config_of(topic, overrides, replication=1)
        for name, value in topic.required.items():
            if config.get(name) != value:
                raise StreamError(
                    f"{topic.name} needs {name}={value}, which cannot be changed or dropped; "
                    "write TOPIC:NAME to reach one topic"
                )
        if "max.message.bytes" in config and (found := unmet_needs(topic, config)):
            raise StreamError(f"with these settings {topic.name} {found[0]}")
    return overrides


def _parse(text: str, flag: str) -> Override:
    match = _CHANGE.fullmatch(text)
    if match is None or (match[3] is None) != (flag == "--drop"):
        raise StreamError(f"{flag} takes [TOPIC:]NAME{'=VALUE' * (flag == '--set')}, not {text!r}")
    topic, name, value = match.groups()
    if topic not in (None, *(it.name for it in EVERY_TOPIC)):
        raise StreamError(f"{flag}: the gate has no topic {topic!r}; name it without the prefix")
    if value is not None and name in _NUMBERS and not re.fullmatch(r"-1|0|[1-9][0-9]{0,18}", value):
        raise StreamError(f"{flag}: {name} takes a whole number, not {value!r}")
    if value is None and not any(name in config_of(it, (), 1) for it in TOPICS if topic in (None, it.name)):
        raise StreamError(f"{flag}: the gate does not set {text}")
    return Override(topic, name, value)


def overrides_for(topic: Topic, overrides: Iterable[Override]) -> dict[str, str | None]:
    """One that names the topic wins over one for all."""
    ordered = sorted(overrides, key=lambda it: it.topic is not None)
    return {it.name: it.value for it in ordered if it.topic in (None, topic.name)}


def config_of(topic: Topic, overrides: Iterable[Override], replication: int) -> dict[str, str]:
    durability = {"min.insync.replicas": str(2 if replication > 2 else 1)}
    config = {**topic.config, **durability, **overrides_for(topic, overrides)}
    return {name: value for name, value in config.items() if value is not None}


def unmet_needs(topic: Topic, config: Config) -> list[str]:
    """Why no worker may run on it. A setting that the cluster does not report is not known to be right."""
    problems = [
        f"{_has(config, name)}; set it to {value}"
        for name, value in topic.required.items()
        if config.get(name) != value
    ]
    if topic.role != "input" and int(config.get("max.message.bytes", 0)) < _LEAST_MESSAGE_BYTES:
        problems.append(f"{_has(config, 'max.message.bytes')}; set it to {_LEAST_MESSAGE_BYTES} or more")
    return problems


def risks(topic: Topic, config: Config, replication: int) -> list[str]:
    """What a worker can run with, at a price that the operator must hear of."""
    prices = {}
    if replication > 2 and int(config.get("min.insync.replicas", 1)) < 2:
        prices["min.insync.replicas"] = "one broker's failure can lose decisions that were committed"
    if config.get("unclean.leader.election.enable", "").lower() == "true":
        prices["unclean.leader.election.enable"] = "a new leader can lose decisions that were committed"
    if topic.name != CHANGELOG:
        if 0 <= int(config.get("retention.ms", 0)) < int(topic.config["retention.ms"]):
            prices["retention.ms"] = f"records may be deleted before {topic.retention_days} days, read or not"
        if int(config.get("retention.bytes", -1)) >= 0:
            prices["retention.bytes"] = "records beyond that size are deleted, read or not"
    elif TOMBSTONES not in config:
        prices[TOMBSTONES] = "a worker reads the whole changelog each time that it takes a partition"
    elif 0 <= int(config[TOMBSTONES]) < _LEAST_TOMBSTONE_MS:
        prices[TOMBSTONES] = "a restore that takes longer can bring deleted state back"
    return [f"{_has(config, name)}: {price}" for name, price in prices.items()]


def _has(config: Config, name: str) -> str:
    return f"has {name}={config[name]}" if name in config else f"does not report {name}"
