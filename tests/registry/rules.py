"""Whether one schema reads all that another wrote, by the rules that Confluent's registry applies."""

import json
from itertools import permutations

from avro.compatibility import ReaderWriterCompatibilityChecker
from avro.schema import parse

MOSTS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
LEASTS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
NOTES = ("title", "description", "default", "$schema", "$defs", "definitions")
UNCHECKED = ("format", "propertyNames")
STRUCTURE = ("type", "enum", "pattern", "items", "properties", "required", "additionalProperties")


def avro_breaks(reader, writer):
    """By Apache Avro's own checker."""
    schemas = (parse(json.dumps(it)) for it in (reader, writer))
    return sorted(ReaderWriterCompatibilityChecker().get_compatibility(*schemas).messages)


def json_breaks(reader, writer):
    return list(_breaks(_inlined(reader, reader), _inlined(writer, writer), "#"))


def _inlined(node, root):
    if isinstance(node, list):
        return [_inlined(it, root) for it in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, group, name = node["$ref"].split("/")
        return _inlined(root[group][name], root)
    return {name: _inlined(it, root) for name, it in node.items()}


def _branches(node):
    if isinstance(node.get("type"), list):
        return [{"type": it} for it in node["type"]]
    return node.get("anyOf") or node.get("oneOf")


def _breaks(reader, writer, at):
    reader, writer = ({} if it is True else it for it in (reader, writer))
    if not reader.keys() - {*NOTES}:
        return
    if _branches(reader) or _branches(writer):
        yield from _union_breaks(_branches(reader) or [reader], _branches(writer) or [writer], at)
        return
    known = {*MOSTS, *LEASTS, *NOTES, *UNCHECKED, *STRUCTURE, "patternProperties"}
    assert (reader.keys() | writer.keys()) <= known, f"{at}: there is no rule for one of its keywords"
    kinds = reader.get("type"), writer.get("type")
    if kinds[0] != kinds[1] and kinds != ("number", "integer"):
        yield f"{at}: TYPE_CHANGED"
        return
    for name in reader.keys() & {*MOSTS, *LEASTS, "enum", "pattern", "patternProperties"}:
        if name not in writer or not _is_as_wide(name, reader[name], writer[name]):
            yield f"{at}: {name} NARROWED"
    if isinstance(reader.get("items"), list):
        for place, pair in enumerate(zip(reader["items"], writer["items"], strict=True)):
            yield from _breaks(*pair, f"{at}/{place}")
    elif "items" in reader:
        yield from _breaks(reader["items"], writer.get("items", {}), f"{at}/items")
    if reader.get("type") == "object":
        yield from _object_breaks(reader, writer, at)


def _is_as_wide(name, read, written):
    if name in MOSTS + LEASTS:
        return read >= written if name in MOSTS else read <= written
    return {*written} <= {*read} if name == "enum" else read == written


def _union_breaks(readers, writers, at):
    """Each of the writer's branches needs one of its own among the reader's."""
    if len(readers) < len(writers):
        yield f"{at}: SUM_TYPE_NARROWED"
        return
    found = [[list(_breaks(reader, writer, at)) for reader in readers] for writer in writers]
    pairings = permutations(range(len(readers)), len(writers))
    yield from min(
        ([it for row, n in zip(found, way, strict=True) for it in row[n]] for way in pairings), key=len
    )


def _object_breaks(reader, writer, at):
    read, written = reader.get("properties", {}), writer.get("properties", {})
    read_rest, written_rest = (it.get("additionalProperties", True) for it in (reader, writer))
    for name in written.keys() - read.keys():
        if read_rest is False:
            yield f"{at}/{name}: PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL"
    for name, part in read.items():
        if name in written:
            yield from _breaks(part, written[name], f"{at}/{name}")
        elif written_rest is not False:
            yield f"{at}/{name}: PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"
    for name in {*reader.get("required", ())} - {*writer.get("required", ())}:
        yield f"{at}/{name}: REQUIRED_ATTRIBUTE_ADDED"
    if read_rest is False and written_rest is not False:
        yield f"{at}: ADDITIONAL_PROPERTIES_REMOVED"
    elif read_rest is not False and written_rest is not False:
        yield from _breaks(read_rest, written_rest, f"{at}/additionalProperties")
