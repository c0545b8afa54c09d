"""`gate replay`: check receipts, and try another policy on them."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import command, fail
from gate.cli.receipt_input import JsonOption, ReceiptOptions, print_json
from gate.cli.terminal import print_table
from gate.cli.what_if import NOT_ALL_JUDGED, gaps_of, print_changes, print_list
from gate.evaluation.past import Past
from gate.evaluation.receipts import Entry
from gate.evaluation.replay import Replayed
from gate.evaluation.what_if import what_if
from gate.files import read_policy
from gate.messages.receipts import LISTING, ROUTES, DecisionReceipt

app = command()


@app.command()
def replay(
    receipts: ReceiptOptions,
    policy: Annotated[
        Path | None, typer.Option(metavar="NEW", help="Show what this policy would change.")
    ] = None,
    old: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The receipts' own policy, so that more can be judged."),
    ] = None,
    show: Annotated[int, typer.Option(min=0, help="The most decisions to list.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """Recompute every decision from its receipt.

    Exits with 1 if any differs, and with 4 if some could not be judged under the new policy.
    """
    new, earlier = (read_policy(it) if it else None for it in (policy, old))
    result = Replayed()
    with receipts.opened(), closing(Past()) as past:

        def take(entry: Entry) -> None:
            if isinstance(entry, DecisionReceipt) and entry.trigger == LISTING:
                return
            result.add(entry, show)
            if new:
                past.add(entry)

        if new:
            receipts.read(take, (*ROUTES, "proposals", "receipts"), past.add_content)
            result.what_if = what_if(past, new, earlier, show)
        else:
            receipts.read(take)
    if not result.decisions:
        fail("found no receipt of a decision; check the file, or the --prefix on Kafka")
    gaps = list(gaps_of(result.what_if)) if result.what_if else []
    if as_json:
        print_json(result)
    else:
        print_list("Not judged", gaps)
        _print(result)
    raise typer.Exit(1 if result.differing else NOT_ALL_JUDGED if gaps else 0)


def _print(result: Replayed) -> None:
    rows = [[it.agent, str(it.proposal_id), "; ".join(it.problems)] for it in result.differences]
    print_table("Receipts that do not add up", ["agent", "proposal", "problem"], [], rows)
    typer.echo(f"Recomputed {result.decisions:,} decisions; {result.differing:,} differ from their receipts.")
    if result.what_if:
        typer.echo("")
        print_changes(result.what_if)
