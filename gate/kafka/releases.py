"""Tells whether a broker runs a release of Apache Kafka that can lose a commit (KAFKA-20734).

Kafka does not tell clients its release. It does tell them the newest format of metadata that it can use,
which rises with each minor release. Other makers' brokers report none, or one under another name.
"""

import asyncio
from contextlib import suppress

from aiokafka.errors import KafkaError

from gate.kafka.internals import FollowingClient
from gate.kafka.requests import FeaturesRequest
from gate.kafka.settings import Settings

UNSAFE_RELEASES = {30: "4.3", 33: "4.4"}
"""By the highest level of the feature `metadata.version`, as 4.3.2 and 4.4.0 report it. 4.2.2 has 29."""

_DEADLINE_SECONDS = 5.0


async def metadata_levels(settings: Settings) -> dict[int, int]:
    """Of each broker that says, by its id. It waits a few seconds at most, and raises nothing of Kafka's."""
    client, levels = FollowingClient(client_id="gate", **settings.client_arguments()), {}

    async def ask(node: int) -> None:
        with suppress(KafkaError, NotImplementedError, ValueError):
            features = (await client.send(node, FeaturesRequest())).highest_levels()
            if level := features.get("metadata.version"):
                levels[node] = level

    try:
        with suppress(KafkaError, OSError):
            async with asyncio.timeout(_DEADLINE_SECONDS):
                await client.bootstrap()
                await asyncio.gather(*(ask(it.nodeId) for it in client.cluster.brokers()))
    finally:
        await client.close()
    return levels


async def release_warnings(settings: Settings) -> list[str]:
    return [
        f"Broker {node} appears to run Apache Kafka {UNSAFE_RELEASES[level]}, which can lose a commit while "
        "a partition has no leader (KAFKA-20734). Use 4.2.2, or a release in which that is mended"
        for node, level in sorted((await metadata_levels(settings)).items())
        if level in UNSAFE_RELEASES
    ]
