"""The messages' schemas in the forms that a registry takes, made from those in topics/schemas."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel

from gate.messages import inputs, outputs

Schema = dict[str, Any]
Published = Mapping[str, Schema]
"""JSON Schemas by topic, and that of `cancellation`."""

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_AVRO_TYPES = {"string": "string", "integer": "long", "number": "double", "boolean": "boolean"}


@cache
def published() -> Published:
    models: dict[str, type[BaseModel]] = {**inputs.MODELS, **outputs.MODELS}
    models["cancellation"] = inputs.Cancellation
    return {name: model.model_json_schema() for name, model in models.items()}


def json_schema(topic: str, schemas: Published) -> Schema:
    """In draft 7, which every registry reads, and closed.

    Under BACKWARD, the default rule, only an object that forbids unknown fields may gain a field.
    """
    schema = {name: it for name, it in schemas[topic].items() if name != "$schema"}
    if topic == "proposals":
        cancellation = {name: it for name, it in schemas["cancellation"].items() if name != "$schema"}
        schema = {"title": schema["title"], "$defs": schema.pop("$defs"), "anyOf": [schema, cancellation]}

    def closed(node: Schema) -> Schema:
        if "$ref" in node:  # draft 7 ignores what stands beside it
            return {"$ref": node["$ref"].replace("/$defs/", "/definitions/")}
        node = {"definitions" if name == "$defs" else name: it for name, it in node.items()}
        return node | {"additionalProperties": False} if "properties" in node else node

    return {"$schema": _DRAFT_7, **_changed(in_draft_7(schema), closed)}


def in_draft_7(schema: Schema) -> Schema:
    """It spells tuples in its own way, and has no discriminators."""
    changed: Schema = _changed(
        schema,
        lambda node: {
            "items" if name == "prefixItems" else name: it
            for name, it in node.items()
            if name != "discriminator"
        },
    )
    return changed


def _changed(node: Any, change: Callable[[Schema], Schema]) -> Any:
    """The schema with each of its parts changed, innermost first."""
    if not isinstance(node, dict):
        return [_changed(it, change) for it in node] if isinstance(node, list) else node
    parts = dict(node)
    for name, it in node.items():
        if name in ("properties", "patternProperties", "$defs"):
            parts[name] = {key: _changed(part, change) for key, part in it.items()}
        elif name in ("anyOf", "oneOf", "allOf", "items", "prefixItems", "additionalProperties"):
            parts[name] = _changed(it, change)
    return change(parts)


def avro_schema(topic: str, schemas: Published) -> Schema:
    """Of an input. A field that may be left out is null by default, and a free-form object is a string."""
    schema, defined = schemas[topic], set[str]()
    if topic == "proposals":  # one record for both, as the gate drops nulls
        cancels = schemas["cancellation"]["properties"]["cancels"]
        doc = "Makes this a cancellation of the proposal with this id."
        schema = schema | {"properties": schema["properties"] | {"cancels": cancels | {"description": doc}}}

    def record(node: Schema) -> Schema:
        fields = []
        for name, part in node["properties"].items():
            is_optional = name not in node.get("required", ())
            kind = union(part, node["title"] + name.title().replace("_", ""), is_optional)
            doc = {"doc": part["description"]} if "description" in part else {}
            fields.append({"name": name, "type": kind, **doc, **({"default": None} if is_optional else {})})
        return {"type": "record", "name": node["title"], "fields": fields}

    def union(node: Schema, name: str, is_optional: bool = False) -> Any:
        kinds = ["null"] * is_optional + branches(node, name)
        kinds = [it for at, it in enumerate(kinds) if it not in kinds[:at]]
        return kinds if len(kinds) > 1 else kinds[0]

    def branches(node: Schema, name: str) -> list[Any]:
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            is_new = name not in defined
            defined.add(name)
            return [record(schema["$defs"][name]) if is_new else name]
        if symbols := [it for part in node.get("anyOf", [node]) for it in part.get("enum", ())]:
            return [{"type": "enum", "name": name, "symbols": symbols}]
        if "anyOf" in node:
            return [it for part in node["anyOf"] for it in branches(part, name)]
        if node["type"] == "array":
            return [{"type": "array", "items": union(node["items"], name)}]
        if node["type"] == "object":
            values = next(iter(node.get("patternProperties", {}).values()), None)
            return [{"type": "map", "values": union(values, name)} if values else "string"]
        kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
        return [_AVRO_TYPES[it] for it in kinds if it != "null"]

    return {"namespace": "metagate", **record(schema)}
