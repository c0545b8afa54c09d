"""`gate report` and `gate compare`: what the gate saved, and whether to promote a new version."""

import asyncio
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from gate.cli.common import command, fail, is_typed
from gate.cli.receipt_input import (
    FilterOptions,
    JsonOption,
    ModelOption,
    ReceiptOptions,
    check_page,
    print_json,
)
from gate.cli.terminal import print_table, printable
from gate.evaluation.sources import read_server
from gate.report import comparison, words
from gate.report.accounts import Dimension
from gate.report.journal import Journal
from gate.report.page import render
from gate.report.statement import DIMENSIONS, Statement, statement_of

report, compare = command(), command()

By = StrEnum("By", list(DIMENSIONS))  # type: ignore[misc]


@dataclass(kw_only=True)
class ServedReceiptOptions(ReceiptOptions):
    context: typer.Context
    url: Annotated[
        str | None,
        typer.Option(
            envvar="GATE_URL", help="Without a FILE, ask `gate serve`, with the token in GATE_TOKEN."
        ),
    ] = None

    def read_into(self, journal: Journal) -> None:
        """A flag wins over a variable. Beside a worker both variables are set, and then Kafka is meant."""
        is_asked = is_typed(self.context, "url")
        if is_asked and (self.files or is_typed(self.context, "bootstrap")):
            fail("--url is for `gate serve`: give it without a FILE and --bootstrap")
        if not is_asked and (self.files or self.bootstrap):
            self.read(journal.add)
        elif self.url:
            asyncio.run(read_server(self.url, journal.selection, journal.add))
        else:
            fail("name a file of receipts, or give --bootstrap for Kafka or --url for `gate serve`")


@report.command()
def _report(
    receipts: ServedReceiptOptions,
    filters: FilterOptions,
    model: ModelOption = None,
    by: Annotated[list[By] | None, typer.Option(help="Show only this breakdown. Repeatable.")] = None,
    page: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.html", help="Write a page here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what the gate stopped, cost and saved over a period, against having no gate."""
    with closing(Journal(filters.selection(model))) as journal, receipts.opened():
        check_page(page, receipts.files)
        receipts.read_into(journal)
        statement = statement_of(journal)
        if page:
            page.write_text(render(statement), encoding="utf-8")
    if as_json:
        print_json(statement)
        return
    print_statement(statement)
    for dimension in words.TITLES:
        _print_parts(statement, dimension, is_asked_for=dimension in by if by else None)
    rows = [
        [it.agent, it.proposal_id, it.family, words.fate(it), words.money(it.loss)]
        for it in statement.costliest
    ]
    print_table("The costliest cases", ["agent", "proposal", "family", "what happened"], ["loss"], rows)
    typer.echo("\n".join(words.left_out(statement)))
    typer.echo(f"The page is {page}." if page else "For a page to pass on, add --report report.html.")


@compare.command()
def _compare(
    baseline: Annotated[str, typer.Option(metavar="MODEL", help="The model or prompt version in use.")],
    candidate: Annotated[str, typer.Option(metavar="MODEL", help="The one on trial.")],
    receipts: ServedReceiptOptions,
    filters: FilterOptions,
    margin: Annotated[
        float, typer.Option(help="The loss of accuracy that you would accept: 0.02 is two points.")
    ] = comparison.MARGIN,
    as_json: JsonOption = False,
) -> None:
    """Say whether to promote a new model or prompt, from traffic that it shared with the old one.

    Exits with 0 for promote, 1 for roll back, 3 for hold, and 2 if the input cannot be read.
    """
    if baseline == candidate:
        fail("--baseline and --candidate name the same model; give the one in use and the one on trial")
    if not 0 <= margin <= 0.25:
        fail("--margin takes a share from 0 to 0.25, such as 0.02 for two points")
    with closing(Journal(filters.selection())) as journal, receipts.opened():
        receipts.read_into(journal)
        found = comparison.compare(journal, baseline, candidate, margin)
    if as_json:
        print_json(found)
    else:
        typer.echo(printable("\n".join(words.comparison_lines(found))))
    raise typer.Exit(comparison.EXIT_CODES[found.verdict])


def print_statement(statement: Statement) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(printable(words.headline(statement)), style="bold", soft_wrap=not console.is_terminal)
    lines = [*words.findings(statement), f"This is {words.period(statement)}. Ranges are 95% intervals.", ""]
    console.print(printable("\n".join(lines)), soft_wrap=not console.is_terminal)


def _print_parts(statement: Statement, dimension: Dimension, *, is_asked_for: bool | None) -> None:
    gap = "\n" if Console().is_terminal else " "
    for table in words.tables(statement, dimension):
        rows = [
            [name, *(f"{figure}{gap}({span})" if span else figure for figure, span in cells)]
            for name, cells in table.rows
        ]
        if rows[1:] if is_asked_for is None else is_asked_for:
            print_table(table.title, [""], [it.lower() for it in table.columns], rows)
