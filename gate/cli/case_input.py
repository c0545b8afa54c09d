"""Past cases for the commands that learn from them: receipts with outcomes, or a table that is replayed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import fail, renames_of
from gate.cli.receipt_input import (
    ReceiptOptions,
    progress_bar,
)
from gate.evaluation.cases import Cases
from gate.evaluation.ledger import Ledger
from gate.evaluation.receipts import EvidenceError
from gate.evaluation.rehearsal import rehearse
from gate.evaluation.selection import Selection
from gate.evaluation.sources import Source
from gate.evaluation.table import read_table
from gate.evaluation.table_policy import policy_for
from gate.files import read_policy
from gate.tables.text import TableError

TABLES = "For a table"

AgentOption = Annotated[
    str | None, typer.Option(help="Only this agent; in a table, also for rows that name none.")
]


@dataclass
class CaseOptions(ReceiptOptions):
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Such as family=task. Repeatable.", rich_help_panel=TABLES),
    ] = None
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Leave it out. Repeatable.", rich_help_panel=TABLES),
    ] = None
    in_order: Annotated[
        bool,
        typer.Option(
            "--in-order", help="The rows are in time order: do not shuffle.", rich_help_panel=TABLES
        ),
    ] = False

    def table(self) -> Source | None:
        tables = [it for it in self._sources if not it.holds_receipts()]
        if tables and len(self._sources) > 1:
            raise EvidenceError(
                f"{tables[0].name}: does not start with a receipt, and a table must come alone"
            )
        return tables[0] if tables else None

    def of_receipts(self, selection: Selection, shadow: bool = False) -> Cases:
        if self.column or self.ignore or self.in_order:
            fail("--column, --ignore and --in-order are for tables")
        self.read((ledger := Ledger(selection)).add, ("receipts", "alerts"))
        return ledger.close().live_or_shadow(shadow)

    def of_table(self, table: Source, agent: str | None, policy: Path | None) -> Cases:
        given = None if policy is None else read_policy(policy)
        try:
            past = read_table(table, agent, given, renames_of(self.column), self.ignore or [])
            edition = policy_for(past, given)
            with progress_bar() as progress:
                bar = progress.add_task(f"Replaying {len(past.cases):,} cases", total=len(past.cases))
                return rehearse(past, edition, in_order=self.in_order, advance=lambda: progress.advance(bar))
        except TableError as error:
            raise EvidenceError(f"{table.name}: {error}") from None

    def cases(self, agent: str | None, policy: Path | None) -> Cases:
        with self.opened():
            table = self.table()
            return self.of_table(table, agent, policy) if table else self.of_receipts(Selection(agent=agent))
