"""Tells whether a broker runs a release of Apache Kafka that can lose a commit (KAFKA-20734).

Kafka does not tell clients its release. It does tell them the newest format of metadata that it can use,
which rises with each minor release. Other makers' brokers report none, or one under another name.
"""

import asyncio
from contextlib import suppress
from io import BytesIO
from typing import Any

from aiokafka.errors import KafkaError
from aiokafka.protocol.api import Request, RequestStruct, Response, ResponseHeader_v0
from aiokafka.protocol.types import CompactArray, CompactString, Int16, Int32, Schema, TaggedFields

from gate.kafka.internals import FollowingClient
from gate.kafka.settings import Settings

UNSAFE_RELEASES = {30: "4.3", 33: "4.4"}
"""By the highest level of the feature `metadata.version`, as 4.3.2 and 4.4.0 report it. 4.2.2 has 29."""

_DEADLINE_SECONDS = 5.0
_API_VERSIONS, _FIRST_WITH_FEATURES, _FEATURES_TAG = 18, 3, 0
_RANGE = ("min", Int16), ("max", Int16), ("tags", TaggedFields)
_FEATURES = CompactArray(("name", CompactString("utf-8")), *_RANGE)


class _Versions(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _API_VERSIONS, _FIRST_WITH_FEATURES
    SCHEMA = Schema(
        ("error_code", Int16),
        ("apis", CompactArray(("key", Int16), *_RANGE)),
        ("throttle_time_ms", Int32),
        ("tags", TaggedFields),
    )


class _VersionsQuestion(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = _API_VERSIONS, _FIRST_WITH_FEATURES, _Versions
    FLEXIBLE_VERSION = True
    SCHEMA = Schema(
        ("software", CompactString("utf-8")), ("release", CompactString("utf-8")), ("tags", TaggedFields)
    )

    def parse_response_header(self, read_buffer: Any) -> Any:
        return ResponseHeader_v0.decode(read_buffer)  # this reply alone keeps the old header


class _VersionsRequest(Request[_VersionsQuestion]):  # type: ignore[misc]
    API_KEY = _API_VERSIONS

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class("metagate", "0", {})


async def metadata_levels(settings: Settings) -> dict[int, int]:
    """Of each broker that says, by its id. It waits a few seconds at most, and raises nothing of Kafka's."""
    client, levels = FollowingClient(client_id="gate", **settings.client_arguments()), {}

    async def ask(node: int) -> None:
        with suppress(KafkaError, NotImplementedError, ValueError):
            tags = (await client.send(node, _VersionsRequest())).tags
            for name, _, highest, _ in _FEATURES.decode(BytesIO(tags.get(_FEATURES_TAG, b"\1"))):
                if name == "metadata.version":
                    levels[node] = highest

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
