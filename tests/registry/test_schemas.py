"""This release's schemas can follow the last release's in a registry, and describe what the gate writes."""

import json
import subprocess
from copy import deepcopy
from functools import cache

import jsonschema_rs
import pytest
from jsonschema import Draft7Validator

from gate.kafka.errors import StreamError
from gate.kafka.manifest import INPUTS, OUTPUTS
from gate.kafka.registry import subjects
from gate.kafka.registry.api import Registry
from gate.kafka.registry.schemas import avro_schema, in_draft_7, json_schema, published
from gate.kafka.settings import Settings
from tests.registry.rules import avro_breaks, json_breaks
from tests.simulation.host import simulate
from tests.simulation.world import Faults, RecordsWorld, ScarceWorld, World
from tests.support.kafka import ROOT
from tests.upgrade.release import RELEASES

LAST = RELEASES[-1]
DERIVED = {"json": json_schema, "avsc": avro_schema}
# What the changelog tells consumers that validate against the last release's files.
ANNOUNCED = {"#/ending: enum NARROWED", "#/facts/additionalProperties: TYPE_CHANGED"}


def of_last_release(path):
    shown = subprocess.run(["git", "-C", ROOT, "show", f"{LAST}:topics/{path}"], capture_output=True)
    return None if shown.returncode else json.loads(shown.stdout)


@cache
def last_published():
    schemas = {name: of_last_release(f"schemas/{name}.json") for name in published()}
    assert all(schemas.values()), f"this copy lacks the commit {LAST}; run `git fetch --unshallow`"
    return schemas


def last_registered(topic, form):
    """Where that release shipped none, what its messages would have given."""
    return of_last_release(f"registry/{topic}.{form}") or DERIVED[form](topic, last_published())


@pytest.mark.parametrize("topic", [*INPUTS, *OUTPUTS])
def test_the_new_schema_reads_all_that_the_last_one_wrote(topic):
    schema = json_schema(topic, published())
    Draft7Validator.check_schema(schema)
    assert json_breaks(schema, last_registered(topic, "json")) == []
    if topic in INPUTS:
        assert avro_breaks(avro_schema(topic, published()), last_registered(topic, "avsc")) == []


def test_a_consumer_with_the_last_releases_open_schemas_reads_the_new_outputs():
    old, new = last_published(), published()
    found = {it for name in OUTPUTS for it in json_breaks(in_draft_7(old[name]), json_schema(name, new))}
    assert found == ANNOUNCED


def gains_a_field(schema):
    schema["properties"]["new"] = {"type": "string"}
    schema["$defs"]["ClaimSummary"]["properties"]["new"] = {"type": "string"}


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (gains_a_field, None),
        (lambda it: it["properties"]["route"]["enum"].append("new"), None),
        (lambda it: it["properties"].pop("gaps"), "PROPERTY_REMOVED"),
        (lambda it: it["required"].append("gaps"), "REQUIRED_ATTRIBUTE_ADDED"),
        (lambda it: it["properties"]["round"].update(type="string"), "TYPE_CHANGED"),
        (lambda it: it["properties"]["proposal_id"]["anyOf"].pop(), "SUM_TYPE_NARROWED"),
    ],
)
async def test_a_later_release_registers_after_this_one_and_a_rollback_finds_its_id(
    registry, monkeypatch, change, refusal
):
    client, later = Registry(Settings(schema_registry_url=registry.url)), deepcopy(published())
    change(later["answer"])

    async def start(schemas):
        monkeypatch.setattr(subjects, "published", lambda: schemas)
        return await subjects.schema_id(client, "gate.", "answer", "JSON", may_register=True)

    assert await start(published()) == 1
    if refusal:
        with pytest.raises(StreamError, match=f"{refusal}.*compatibility BACKWARD"):
            await start(later)
    else:
        assert await start(later) == 2
    assert await start(published()) == 1


def test_an_open_schema_could_not_gain_a_field():
    gains_a_field(later := deepcopy(published()["answer"]))
    assert "#/new: PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL" in json_breaks(
        in_draft_7(later), in_draft_7(published()["answer"])
    )


def test_all_that_the_gate_writes_meets_the_closed_schemas():
    validators = {
        topic: jsonschema_rs.Draft7Validator(json_schema(topic, published()), validate_formats=True)
        for topic in OUTPUTS
    }
    seen, faults = set(), Faults(0.05, 0.15, 0.05, 0.3)
    for seed, kind in enumerate([World, ScarceWorld, RecordsWorld]):
        for record in simulate(seed, faults, kind=kind).outputs:
            validators[record.topic].validate(json.loads(record.value))
            seen.add(record.topic)
    assert seen == {*OUTPUTS}
