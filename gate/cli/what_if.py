"""Prints what another policy would have decided."""

from collections.abc import Iterator

import typer

from gate.cli.terminal import print_table
from gate.evaluation.what_if import WhatIf
from gate.evaluation.wording import figure
from gate.messages.problems import escaped

NOT_ALL_JUDGED = 4
"""The exit code."""


def gaps_of(change: WhatIf) -> Iterator[str]:
    for why in dict.fromkeys(it.why for it in change.not_judged):
        parts = [it for it in change.not_judged if it.why == why]
        names = ", ".join(it.action or "answers" for it in parts[:5]) + " and more" * (len(parts) > 5)
        yield f"{sum(it.decisions for it in parts):,} first decisions ({names}): {why}."
    for route in change.unpriced_routes:
        yield f"The route {route}: some receipts do not price it, so it is never chosen for them."


def print_list(title: str, lines: list[str]) -> None:
    if lines:
        typer.echo("\n".join([title, *(f"  {escaped(it)}" for it in lines), ""]))


def print_changes(change: WhatIf) -> None:
    rows = [[it.agent, it.action or "", it.old, it.new, f"{it.decisions:,}"] for it in change.rulings]
    print_table("Rulings that would change", ["agent", "action", "from", "to"], ["decisions"], rows)
    rows = [[it.family, it.old, it.new, f"{it.decisions:,}"] for it in change.moves]
    print_table("Routes that would change", ["family", "from", "to"], ["decisions"], rows)
    rows = [
        [it.agent, str(it.proposal_id), it.action or it.family, it.old, it.new, it.why, f"{it.p_correct:.3f}"]
        for it in change.examples
    ]
    headings = ["agent", "proposal", "action or family", "from", "to", "why"]
    print_table(f"The first {len(rows):,}", headings, ["p_correct"], rows)
    unjudged = sum(it.decisions for it in change.not_judged)
    rest = f", and {unjudged:,} more could not be judged" if unjudged else ""
    typer.echo(
        f"Under the new policy, {change.changed:,} of {change.decisions:,} first decisions change{rest}."
    )
    if change.changed_of_other_policies:
        typer.echo(
            f"Another revision made {change.changed_of_other_policies:,} of those, so the old policy may "
            "already decide them in the new way. A later --since leaves them out."
        )
    if change.logged_loss or change.new_loss:
        typer.echo(
            f"Expected loss per scored proposal at its prices: {change.old_routes_loss:,.3f} -> "
            f"{change.new_loss:,.3f} ({figure(change.new_loss - change.old_routes_loss, '+,.3f')}).\n"
            f"Expected loss per scored proposal as logged: {change.logged_loss:,.3f}."
        )
    typer.echo(
        f"Sent straight to a person: {change.old_reviews:,} -> {change.new_reviews:,} "
        f"({change.new_reviews - change.old_reviews:+,})."
    )
