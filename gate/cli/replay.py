"""`gate replay`: check receipts, and try another policy on them."""

from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import command, fail
from gate.cli.receipt_input import (
    JsonOption,
    ReceiptOptions,
    print_json,
)
from gate.cli.terminal import print_table, printable
from gate.evaluation.replay import Replay, Replayed, WhatIf
from gate.evaluation.wording import figure
from gate.files import read_policy
from gate.messages.receipts import ROUTES

app = command()


@app.command()
def replay(
    receipts: ReceiptOptions,
    policy: Annotated[
        Path | None, typer.Option(metavar="NEW", help="Show what this policy would change.")
    ] = None,
    show: Annotated[int, typer.Option(min=0, help="The most decisions to list.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """Recompute every decision from its receipt. Exits with 1 if any differs."""
    with receipts.opened():
        replayer = Replay(None if policy is None else read_policy(policy).policy, show)
        topics = (*ROUTES, "receipts") if policy else ("receipts",)
        receipts.read(replayer.add, topics, replayer.add_content)
    result = replayer.result()
    if not result.decisions:
        fail("found no receipt of a decision")
    if as_json:
        print_json(result)
    else:
        _print(result)
    raise typer.Exit(1 if result.differing else 0)


def _print(result: Replayed) -> None:
    rows = [[it.agent, str(it.proposal_id), "; ".join(it.problems)] for it in result.differences]
    print_table("Receipts that do not add up", ["agent", "proposal", "problem"], [], rows)
    typer.echo(f"Recomputed {result.decisions:,} decisions; {result.differing:,} differ from their receipts.")
    if result.what_if:
        typer.echo("")
        _print_changes(result.what_if)


def _print_changes(change: WhatIf) -> None:
    rows = [[it.family, it.old, it.new, f"{it.decisions:,}"] for it in change.moves]
    print_table("Routes that would change", ["family", "from", "to"], ["decisions"], rows)
    rows = [
        [it.agent, str(it.proposal_id), it.family, it.old, it.new, f"{it.p_correct:.3f}"]
        for it in change.examples
    ]
    print_table(
        f"The first {len(rows):,}", ["agent", "proposal", "family", "from", "to"], ["p_correct"], rows
    )
    lines = [
        f"Under the new policy, {change.changed:,} of {change.decisions:,} first decisions change.",
        f"Expected loss per proposal at its prices: {change.old_routes_loss:,.3f} -> "
        f"{change.new_loss:,.3f} ({figure(change.new_loss - change.old_routes_loss, '+,.3f')}).",
        f"Expected loss per proposal as logged: {change.logged_loss:,.3f}.",
        f"Sent straight to a person: {change.old_reviews:,} -> {change.new_reviews:,} "
        f"({change.new_reviews - change.old_reviews:+,}).",
        *(f"No receipt prices {route}, so it is never chosen here." for route in change.unpriced_routes),
    ]
    if change.no_longer_denied:
        lines.append(f"No longer denied, and never scored: {change.no_longer_denied:,}.")
    if change.actions_as_logged:
        lines.append(
            f"Actions not at hand, whose grants and denials stay as logged: {change.actions_as_logged:,}."
        )
    typer.echo(printable("\n".join(lines)))
