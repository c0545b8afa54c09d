"""`gate topics`: the gate's topics on a cluster, and their description as files."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import ContentDaysOption, PrefixOption, command, fail
from gate.cli.kafka_options import BootstrapOption, GroupOption, RegistryOption, run_or_exit, settings_or_exit
from gate.kafka.errors import StreamError
from gate.kafka.growth import grow_partitions
from gate.kafka.manifest import DEFAULT_PARTITIONS, EVERY_TOPIC, INPUTS
from gate.kafka.registry.api import Registry
from gate.kafka.registry.subjects import Kind, schema_id, subject_of
from gate.kafka.settings import Settings
from gate.kafka.topics import create_topics, keeping_content, parse_overrides

app = command("Create the Kafka topics, add partitions, register their schemas, or export them.")


@app.command()
def create(
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    partitions: Annotated[
        int | None,
        typer.Option(
            envvar="GATE_PARTITIONS",
            min=1,
            max=1024,
            help="The most workers that can share the load. Only `gate topics grow` may change it.",
            show_default=f"that of the existing topics, else {DEFAULT_PARTITIONS}",
        ),
    ] = None,
    replication: Annotated[
        int | None,
        typer.Option(
            envvar="GATE_REPLICATION",
            min=1,
            max=32,
            help="Copies of each partition.",
            show_default="3, or the number of brokers if fewer",
        ),
    ] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="[TOPIC:]NAME=VALUE", help="Change or add a topic setting."),
    ] = None,
    drops: Annotated[
        list[str] | None,
        typer.Option("--drop", metavar="[TOPIC:]NAME", help="Leave a setting to a cluster that refuses it."),
    ] = None,
    content_days: ContentDaysOption = None,
) -> None:
    """Create the topics that are missing, and check those that exist."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix)
    try:
        overrides = (keeping_content(content_days) if content_days else []) + parse_overrides(
            sets or (), drops or ()
        )
    except StreamError as error:
        fail(str(error))
    layout, created = run_or_exit(create_topics(settings, partitions, replication, overrides))
    for warning in layout.warnings(settings):
        typer.echo(f"warning: {warning}", err=True)
    for topic in EVERY_TOPIC:
        state = "created" if topic.name in created else "checked"
        typer.echo(f"{state} {settings.topic(topic.name)} (partitions: {layout.counts[topic.name]})")


@app.command()
def grow(
    partitions: Annotated[int, typer.Option(min=1, max=1024, help="The new number. It can never go down.")],
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    group: GroupOption = None,
) -> None:
    """Add partitions, and move each agent's state to its new one. Stop every worker first."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix, group=group)
    moved = run_or_exit(grow_partitions(settings, partitions))
    typer.echo(f"{settings.prefix}* has {partitions} partitions; agents moved: {moved}. Start the workers")


class InputForm(StrEnum):
    JSON = "json"
    AVRO = "avro"


@app.command()
def register(
    schema_registry_url: RegistryOption = None,
    prefix: PrefixOption = None,
    inputs: Annotated[
        InputForm | None, typer.Option(help="Also register the inputs' schemas, in this form.")
    ] = None,
) -> None:
    """Register the outputs' schemas with a schema registry, for workers that may not."""
    settings = settings_or_exit(Settings, schema_registry_url=schema_registry_url, prefix=prefix)
    if not settings.schema_registry_url:
        fail("give --schema-registry-url, or set GATE_SCHEMA_REGISTRY_URL")
    kinds: dict[str, Kind] = dict.fromkeys(settings.framed_topics, "JSON")
    for topic in INPUTS if inputs else ():
        kinds[topic] = "AVRO" if inputs is InputForm.AVRO else "JSON"

    async def register_all() -> None:
        registry = Registry(settings)
        for topic, kind in kinds.items():
            number = await schema_id(registry, settings.prefix, topic, kind, may_register=True)
            typer.echo(f"{subject_of(settings.prefix, topic)} has the schema {number}")

    run_or_exit(register_all())


@app.command()
def export(folder: Annotated[Path, typer.Argument(help="Where to write the files.")]) -> None:
    """Write the topic manifest, and the schemas of every message and of the policy."""
    from gate.schemas import exported_files

    for name, text in exported_files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
        typer.echo(f"wrote {folder / name}")
