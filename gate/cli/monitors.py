"""`gate monitors`: the slow monitors, in a process of their own."""

from pathlib import Path
from typing import Annotated

import typer

from gate import logs
from gate.cli.common import PrefixOption, command, fail
from gate.cli.kafka_options import BootstrapOption, run_or_exit, settings_or_exit
from gate.messages.problems import suggest
from gate.policy.slow import Service
from gate.scorers.kafka import ScorerSettings, serve
from gate.scorers.responder import CONCURRENCY

app = command()


@app.command()
def monitors(
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    policy: Annotated[
        Path | None, typer.Option(envvar="GATE_POLICY", help="Load its models, and send tokens to its URLs.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Serve only this monitor; may be repeated.", show_default="all"),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            envvar="GATE_SCORER_CONCURRENCY",
            help="The most calls to one URL at a time.",
            show_default=str(CONCURRENCY),
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            envvar="GATE_SCORER_ALLOW",
            metavar="URL|MODEL",
            help="Refuse every other URL and model; may be repeated.",
            show_default="any, but without a token",
        ),
    ] = None,
    key: Annotated[
        Path | None, typer.Option(envvar="GATE_SCORER_KEY_FILE", help="Sign replies with this private key.")
    ] = None,
    log_format: logs.LogFormatOption = logs.LogFormat.TEXT,
) -> None:
    """Score claims for the workers: run the slow monitors on Faust."""
    logs.set_up(log_format)
    settings = settings_or_exit(
        ScorerSettings,
        bootstrap=bootstrap,
        prefix=prefix,
        scorer_concurrency=concurrency,
        scorer_allow=" ".join(allow) if allow else None,
        scorer_key_file=key,
    )
    served = [] if policy is None else _served(policy, only or [])
    run_or_exit(serve(settings, served, only or []))


def _served(path: Path, only: list[str]) -> list[Service]:
    from gate.files import read_policy

    policy = read_policy(path).policy
    slow = policy.monitors.slow
    for name in only:
        if name not in slow:
            fail(f"--only: {path} has no slow monitor {name!r}{suggest(name, slow)}")
    return [slow[name] for name in only] or policy.services
