"""Requests of Kafka's protocol that aiokafka lacks."""

from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response, ResponseHeader_v0
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Schema,
    String,
    TaggedFields,
)

_API_VERSIONS, _FIRST_WITH_FEATURES, _FEATURES_TAG = 18, 3, 0
_INCREMENTAL_ALTER_CONFIGS, _TOPIC, _SET = 44, 2, 0
_TEXT = String("utf-8")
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

    def highest_levels(self) -> dict[str, int]:
        features = _FEATURES.decode(BytesIO(self.tags.get(_FEATURES_TAG, b"\1")))
        return {name: highest for name, _, highest, _ in features}


class _VersionsQuestion(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = _API_VERSIONS, _FIRST_WITH_FEATURES, _Versions
    FLEXIBLE_VERSION = True
    SCHEMA = Schema(
        ("software", CompactString("utf-8")), ("release", CompactString("utf-8")), ("tags", TaggedFields)
    )

    def parse_response_header(self, read_buffer: Any) -> Any:
        return ResponseHeader_v0.decode(read_buffer)  # this reply alone keeps the old header


class FeaturesRequest(Request[_VersionsQuestion]):  # type: ignore[misc]
    API_KEY = _API_VERSIONS

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class("metagate", "0", {})


class _Altered(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _INCREMENTAL_ALTER_CONFIGS, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("responses", Array(("code", Int16), ("message", _TEXT), ("type", Int8), ("name", _TEXT))),
    )


class _Alteration(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = _INCREMENTAL_ALTER_CONFIGS, 0, _Altered
    _CONFIGS = Array(("name", _TEXT), ("operation", Int8), ("value", _TEXT))
    SCHEMA = Schema(
        ("resources", Array(("type", Int8), ("name", _TEXT), ("configs", _CONFIGS))),
        ("validate_only", Boolean),
    )


class SetTopicConfig(Request[_Alteration]):  # type: ignore[misc]
    """Unlike aiokafka's `alter_configs`, it leaves the topic's other settings as they are."""

    API_KEY = _INCREMENTAL_ALTER_CONFIGS

    def __init__(self, topic: str, name: str, value: str) -> None:
        self._resource = (_TOPIC, topic, [(name, _SET, value)])

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([self._resource], False)
