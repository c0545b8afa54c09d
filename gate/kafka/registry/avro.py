"""Turns Avro into the JSON that the gate reads, at a cost that the record's size bounds.

fastavro does what a schema says, in native code: it would make a billion nulls of five bytes, or recurse
until the stack ends. So a schema is first written out in full, and refused unless every byte is worth only a
few values.
"""

import io
import json
import math
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple

import fastavro
import numpy
from fastavro.read import LOGICAL_READERS

from gate.messages import limits
from gate.messages.jsontext import OPAQUE, encode, read_json

MOST_TYPES = 10_000
_VALUES_PER_BYTE = 3
_DECIMAL_BYTES = 40
_NAME_CHARACTERS = 255
_TIMES: tuple[str, ...] = ("date", "time-millis", "time-micros", "timestamp-millis", "timestamp-micros")
_TIMES += ("local-timestamp-millis", "local-timestamp-micros")


def _exact_decimal(data: bytes, schema: dict[str, Any], _: object) -> Decimal:
    """fastavro's own would round an amount to the declared precision."""
    if not 0 < len(data) <= _DECIMAL_BYTES:
        raise ValueError(f"a decimal is empty, or has more than {_DECIMAL_BYTES} bytes")
    return Decimal(f"{int.from_bytes(data, signed=True)}e{-schema['scale']}")


def _symbol(index: int, schema: dict[str, Any], _: object) -> Any:
    """fastavro's own enum would take -1 for the last symbol, and check them all wherever it is used."""
    if not 0 <= index < len(schema["choices"]):
        raise ValueError(f"an enum has no symbol {index}")
    return schema["choices"][index]


def _as_written(value: float, *_: object) -> float:
    """19.99 in 32 bits would otherwise be 19.989999771118164."""
    return float(str(numpy.float32(value)))


_READERS: dict[str, Any] = LOGICAL_READERS
_READERS |= {"bytes-gate-decimal": _exact_decimal, "fixed-gate-decimal": _exact_decimal}
_READERS |= {"float-gate-float": _as_written, "int-gate-enum": _symbol}


class _Type(NamedTuple):
    schema: Any
    unpaid: int
    """The most by which the values that it makes exceed what its bytes are worth."""


class AvroReader:
    """Of one writer's schema. Both making and calling it raise ValueError, saying why."""

    def __init__(self, texts: Sequence[str]) -> None:
        """The schemas that it refers to come first."""
        self._named: dict[str, Any] = {}
        self.types = 0
        try:
            for text in texts:
                parsed = fastavro.parse_schema(json.loads(text, object_hook=_prepared), self._named)
            # In a record, as fastavro would parse a bare union again for each message.
            whole = {"type": "record", "name": "", "fields": [{"name": "it", "type": parsed}]}
            self._schema = fastavro.parse_schema(self._written_out(whole, ()).schema)
        except Exception as error:  # fastavro raises many kinds
            raise ValueError(_words_of(error)) from None
        self._named.clear()

    def __call__(self, payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        try:
            whole: Any = fastavro.schemaless_reader(stream, self._schema)
        except EOFError:
            raise ValueError("it is cut short, or was written with another schema") from None
        except Exception as error:
            raise ValueError(_words_of(error)) from None
        if stream.read(1):
            raise ValueError("it has bytes after its end, so it was written with another schema")
        if type(whole["it"]) is not dict:
            raise ValueError("it must be a record")
        fields = _AsJson().of(whole["it"], "the message", keeps_nulls=False)
        for name in OPAQUE:  # the models read an action's `arguments` from a string themselves
            if type(fields.get(name)) is str:
                try:
                    fields[name] = read_json(fields[name].encode())[0]
                except ValueError as error:
                    raise ValueError(f"{name}: is a string that is not JSON ({error})") from None
        return encode(fields)

    def _written_out(self, schema: Any, within: tuple[str, ...]) -> _Type:
        """With every name replaced by its type. `within` has the containers around it."""
        self.types += 1
        if self.types > MOST_TYPES:
            raise ValueError(f"written out, it has more than {MOST_TYPES:,} types")
        if len(within) > limits.NESTING:
            raise ValueError(f"it is nested more than {limits.NESTING} deep")
        if type(schema) is list:
            if any(type(it) is list for it in schema):
                raise ValueError("it has a union in a union")
            branches = [self._written_out(it, within) for it in schema]
            dearest = max((it.unpaid for it in branches), default=0)
            return _Type([it.schema for it in branches], dearest - _VALUES_PER_BYTE)
        schema = self._named.get(schema, {"type": schema}) if type(schema) is str else schema
        kind, name = schema["type"], f"t{self.types}"
        if kind in ("record", "error"):
            if schema["name"] in within:
                raise ValueError(f"{schema['name']} contains itself; send such data as a string of JSON")
            inside = (*within, schema["name"])
            parts = {it["name"]: self._written_out(it["type"], inside) for it in schema["fields"]}
            if len(parts) < len(schema["fields"]):
                raise ValueError(f"{schema['name']} has two fields of one name")
            fields = [{"name": field, "type": it.schema} for field, it in parts.items()]
            unpaid = 1 + sum(it.unpaid for it in parts.values())
            return _Type({"type": "record", "name": name, "fields": fields}, unpaid)
        if kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            item = self._written_out(schema[key], (*within, ""))
            if item.unpaid > (_VALUES_PER_BYTE if kind == "map" else 0):  # a map's keys take bytes
                raise ValueError(f"the {key} of one {kind} in it take next to no bytes")
            return _Type({"type": kind, key: item.schema}, 1 - _VALUES_PER_BYTE)
        leaf = _leaf(schema) | ({"name": name, "size": schema["size"]} if kind == "fixed" else {})
        is_empty = kind == "null" or (kind == "fixed" and schema["size"] < 1)
        return _Type(leaf if len(leaf) > 1 else kind, 1 if is_empty else 1 - _VALUES_PER_BYTE)


def _leaf(schema: dict[str, Any]) -> dict[str, Any]:
    """Only what bears on reading, as it is copied for each use. So a `uuid` stays as it was spelt."""
    kind, meaning = schema["type"], schema.get("logicalType")
    if meaning == "decimal" and kind in ("int", "long"):  # Avro would ignore the scale: 19.99 would be 1999
        raise ValueError(f"it has a decimal of the type {kind}, and only bytes or a fixed can be one")
    if meaning == "decimal" and kind in ("bytes", "fixed"):
        return {"type": kind, "logicalType": "gate-decimal", "scale": int(schema.get("scale", 0))}
    if kind == "enum":
        return {"type": "int", "logicalType": "gate-enum", "choices": schema["symbols"]}
    if kind == "float":
        return {"type": kind, "logicalType": "gate-float"}
    return {"type": kind, "logicalType": meaning} if meaning in _TIMES else {"type": kind}


class _AsJson:
    """Stops at the limit of a message: a byte may stand for a long symbol, or for a long name."""

    def __init__(self) -> None:
        self._room = limits.MESSAGE_BYTES

    def of(self, value: Any, field: str, keeps_nulls: bool) -> Any:
        self._room -= 1 + (len(value) if type(value) is str else 0)
        if self._room < 0:
            raise ValueError(f"as JSON, it is above the limit of {limits.MESSAGE_BYTES:,} bytes")
        if type(value) is dict:
            kept = {name: item for name, item in value.items() if keeps_nulls or item is not None}
            self._room -= sum(map(len, kept))
            return {name: self.of(item, name, keeps_nulls or name in OPAQUE) for name, item in kept.items()}
        if type(value) is list:
            return [self.of(item, field, keeps_nulls) for item in value]
        if type(value) is bytes:
            raise ValueError(f"{field[:60]}: is bytes, which JSON lacks; send a string")
        if type(value) is float and not math.isfinite(value):
            raise ValueError(f"{field[:60]}: is NaN or infinite; send a finite number, or null")
        return value.isoformat() if isinstance(value, date | time) else value


def _prepared(node: dict[str, Any]) -> dict[str, Any]:
    # A writer's defaults are never used, and registries let through some that fastavro refuses.
    node.pop("default", None)
    # fastavro copies a namespace into every name within it.
    if any(type(it := node.get(key)) is str and len(it) > _NAME_CHARACTERS for key in ("name", "namespace")):
        raise ValueError(f"it has a name of more than {_NAME_CHARACTERS} characters")
    return node


def _words_of(error: Exception) -> str:
    return (str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}")[:300]
