"""`gate feedback export`: from a gate's records to training data."""

import math
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import fail
from gate.cli.receipt_input import (
    ReceiptOptions,
)
from gate.cli.terminal import printable
from gate.feedback import export as writing
from gate.feedback.joining import TOPICS, Join
from gate.feedback.rewards import ALPHA


def finite(value: float) -> float:
    if not 0 <= value < math.inf:
        raise typer.BadParameter("must be a finite number, 0 or more")
    return value


AlphaOption = Annotated[
    float, typer.Option(callback=finite, help="The penalty for a wrong answer stated above 0.5.")
]


def export(
    out: Annotated[Path, typer.Option(metavar="FOLDER", file_okay=False, help="Write the files here.")],
    receipts: ReceiptOptions,
    prompt_key: Annotated[str, typer.Option(help="Where a proposal's metadata has the prompt.")] = "prompt",
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    alpha: AlphaOption = ALPHA,
    include_biased: Annotated[
        bool, typer.Option("--include-biased", help="Also use complaints and unasked labels, unweighted.")
    ] = False,
) -> None:
    """Join proposals, receipts and outcomes into reward records and preference pairs, in TRL's formats.

    A FILE may also hold bare proposals or outcomes.
    """
    with receipts.opened(), writing.scratch(out, receipts.files or ()) as database:
        join = Join(database, prompt_key, agent, include_biased=include_biased)
        receipts.read(join.add, TOPICS, join.add_content)
        records, pairs = writing.export(join.close(), database, out, alpha)
    for cause, count in join.left_out.most_common():
        typer.echo(printable(f"Left out {count:,} proposal(s) with {cause}."), err=True)
    if not records:
        fail("no proposal has a prompt, a confidence and a fair label, so nothing was written")
    typer.echo(f"Wrote {records:,} record(s) to {out / writing.REWARDS}.")
    hint = "" if pairs else " A pair needs two labelled answers to one prompt."
    typer.echo(f"Wrote {pairs:,} pair(s) to {out / writing.PAIRS}.{hint}")
