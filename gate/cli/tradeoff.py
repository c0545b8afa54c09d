"""`gate tradeoff`: error against review load, and the settings for a wanted error or load."""

from pathlib import Path
from typing import Annotated

import typer

from gate.cli.case_input import AgentOption, CaseOptions
from gate.cli.common import command, fail
from gate.cli.terminal import print_table
from gate.evaluation.tradeoff import Point, curve
from gate.evaluation.wording import interval

app = command()

_BAR = 30
Share = Annotated[float | None, typer.Option(min=0, max=1, help="A share that you can accept, such as 0.05.")]


@app.command()
def tradeoff(
    past: CaseOptions,
    error: Share = None,
    reviews: Share = None,
    agent: AgentOption = None,
    policy: Annotated[Path | None, typer.Option(help="The policy to replay a table under.")] = None,
) -> None:
    """Draw error against review load, from receipts or a table, and suggest settings for either."""
    if error is not None and reviews is not None:
        fail("give --error or --reviews: the curve gives the other")
    points = curve(past.cases(agent, policy))
    worst = max(it.error.value for it in points) or 1.0
    rows = [
        [
            "#" * round(_BAR * it.error.value / worst),
            f"{it.released_from:.1%}",
            f"{it.reviewed:.0%}",
            interval(it.error, ".1%"),
            f"{it.labels:,}",
        ]
        for it in points
    ]
    figures = ["released from", "reviewed", "wrong among released", "labels"]
    print_table("First drafts, with no repairs", ["error"], figures, rows)
    if error is not None:
        _suggest(next((it for it in points if it.error.value <= error), None), error)
    elif reviews is not None:
        point = min((it for it in points if it.reviewed <= reviews), key=lambda it: it.error.value)
        _suggest(point, max(point.error.value, 0.001))


def _suggest(point: Point | None, error: float) -> None:
    if point is None:
        typer.echo(f"No setting is shown to keep errors within {error:.1%}: nearly all would be reviewed.")
        return
    typer.echo(
        f"Set max_error: {error:.2g}. Expect {point.reviewed:.0%} of drafts to need a repair or a review, "
        f"and {interval(point.error, '.1%')} of the others to be wrong."
    )
    if 0 < point.released_from < 1 and point.reviewed:
        times = 1 / (1 - point.released_from)
        typer.echo(f"Without a cap, a stake of {times:.3g} times the cost of a review does the same.")
