"""`gate traffic`: the demo's simulated agent, workers, reviewer and auditor, on Kafka."""

import logging
import secrets
from typing import Annotated

import typer

from gate import logs
from gate.cli.common import PrefixOption, command, fail
from gate.cli.kafka_options import BootstrapOption, run_or_exit, settings_or_exit
from gate.demo.cast import Cast
from gate.demo.on_kafka import play, summary
from gate.kafka.settings import Settings

app = command()


@app.command()
def traffic(
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    rate: Annotated[float, typer.Option(min=0.01, max=2_000, help="Proposals a second.")] = 10,
    seconds: Annotated[int, typer.Option(min=1, max=604_800, help="How long to go on proposing.")] = 60,
    wait_seconds: Annotated[
        int, typer.Option(min=0, max=3_600, help="How long the last proposals may take to end.")
    ] = 60,
    swap_at: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Swap in a worse model from the Nth proposal on.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Draws the same tasks.", show_default="random")] = None,
    log_format: logs.LogFormatOption = logs.LogFormat.TEXT,
) -> None:
    """Simulate traffic for workers that run the demo's policy. Never in production: the gate learns it."""
    logs.set_up(log_format)
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix)
    if not rate * seconds >= 1:  # NaN too
        fail("--rate times --seconds must come to one proposal or more")
    cast = Cast(secrets.token_hex(4), secrets.randbits(32) if seed is None else seed, swap_at)
    ran_its_course = run_or_exit(play(settings, cast, rate, seconds, wait_seconds))
    if log_format is logs.LogFormat.JSON:
        logging.getLogger(__name__).info("%s", summary(cast))
    else:
        typer.echo(summary(cast))
    if ran_its_course and cast.open:
        fail(
            f"{cast.open:,} proposals have not ended: is a worker running? See also `gate dead-letters list`",
            1,
        )
