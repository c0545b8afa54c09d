"""`gate worker`: the gate as a Kafka service."""

from pathlib import Path
from typing import Annotated

import typer

from gate import logs
from gate.cli.common import PolicyOption, PrefixOption, command
from gate.cli.folders import refuse_embedded_folder
from gate.cli.kafka_options import BootstrapOption, RegistryOption, run_or_exit, settings_or_exit
from gate.files import read_policy
from gate.kafka.settings import WorkerSettings

app = command()


def _option(name: str, description: str, *declarations: str) -> typer.models.OptionInfo:
    """The default stays in `WorkerSettings`, and is only shown here."""
    default = WorkerSettings.model_fields[name].default
    shown = "<prefix>worker" if default is None else str(default).lower()
    option: typer.models.OptionInfo = typer.Option(
        *declarations, envvar=f"GATE_{name.upper()}", help=description, show_default=shown
    )
    return option


@app.command()
def worker(
    policy: PolicyOption,
    state: Annotated[
        Path, typer.Option(envvar="GATE_STATE", help="This worker's own folder for its local stores.")
    ],
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    group: Annotated[str | None, _option("group", "The consumer group; the same for every worker.")] = None,
    schema_registry_url: RegistryOption = None,
    host: Annotated[str | None, _option("host", "The address that the web endpoints listen on.")] = None,
    port: Annotated[
        int | None, _option("port", "The port of /metrics, /healthz, /readyz and /status.")
    ] = None,
    slow_monitors: Annotated[
        bool | None, _option("slow_monitors", "Also run slow monitors in this process.")
    ] = None,
    batch_size: Annotated[int | None, _option("batch_size", "The most records in one transaction.")] = None,
    compression: Annotated[
        str | None, _option("compression", "Of the output topics: none, gzip, snappy, lz4 or zstd.")
    ] = None,
    internal_compression: Annotated[
        str | None, _option("internal_compression", "Of the topics that only workers read.")
    ] = None,
    session_timeout_seconds: Annotated[
        float | None, _option("session_timeout_seconds", "Silence after which a worker loses its partitions.")
    ] = None,
    transaction_timeout_seconds: Annotated[
        float | None, _option("transaction_timeout_seconds", "The deadline for a transaction or a fetch.")
    ] = None,
    peer_wait_seconds: Annotated[
        float | None,
        _option("peer_wait_seconds", "The longest that timers wait for other partitions to forward."),
    ] = None,
    accept_state_loss: Annotated[
        bool | None,
        _option("accept_state_loss", "Go on from the group's offsets although the changelog is gone."),
    ] = None,
    log_level: Annotated[str | None, _option("log_level", "debug, info, warning or error.")] = None,
    log_format: logs.LogFormatOption = logs.LogFormat.TEXT,
) -> None:
    """Decide on Kafka, exactly once. TLS and SASL are set through GATE_* variables."""
    flags = {name: value for name, value in locals().items() if name in WorkerSettings.model_fields}
    logs.set_up(log_format)
    settings = settings_or_exit(WorkerSettings, **flags)
    logs.set_level(settings.log_level)
    edition = read_policy(policy)
    refuse_embedded_folder(state)

    from gate.worker.app import serve  # Faust is slow to import, and --help does without it

    run_or_exit(serve(settings, edition, state))
