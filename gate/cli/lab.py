"""`gate lab`: the synthetic laboratory's table."""

import json
from typing import Annotated

import typer

from gate.cli.common import command
from gate.cli.terminal import print_table
from gate.evaluation.lab import CASES, LAB_ROUTES, SEED, run_lab

app = command()


@app.command()
def lab(
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random cases.")] = SEED,
    cases: Annotated[int, typer.Option(min=1, max=5_000_000, help="How many cases to make.")] = CASES,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare the gate's loss arithmetic with its rivals, on synthetic cases whose truth is known."""
    results = run_lab(seed, cases)
    if as_json:
        typer.echo(json.dumps([it._asdict() for it in results], indent=2))
        return
    rows = [
        [it.policy, f"{it.loss:.3f}", *(f"{share:.1%}" for share in it.routes.values())] for it in results
    ]
    print_table(
        f"Mean loss of {cases:,} synthetic cases, seed {seed}", ["policy"], ["loss", *LAB_ROUTES], rows
    )
    typer.echo("This says nothing about any real model. For yours, run `gate evaluate`.")
