"""Past cases for the commands that learn from them: receipts with outcomes, or a replayed table or log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import fail, renames_of
from gate.cli.log_input import LabelsOption, archive_of, counting, unreadable_in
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
from gate.evaluation.table_policy import policy_for, without_service_facts
from gate.files import read_policy
from gate.policy.load import Edition, parse_policy
from gate.tables.text import TableError
from gate.transcripts.draft import DEFAULT_AGENT, draft_for
from gate.transcripts.history import NO_LABELS, holds_logs
from gate.transcripts.labels import LabelFile
from gate.transcripts.playing import Playing, play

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

    labels: LabelsOption = None

    def table(self) -> Source | None:
        """The table, or the first of the logs. None for receipts."""
        tables = [it for it in self._sources if not it.holds_receipts()]
        if tables and len(self._sources) > 1 and not self._are_logs(tables[0]):
            raise EvidenceError(
                f"{tables[0].name}: does not start with a receipt, and a table must come alone"
            )
        return tables[0] if tables else None

    def _are_logs(self, first: Source) -> bool:
        return bool(self.labels) or (not (self.column or self.ignore) and holds_logs(first))

    def of_receipts(self, selection: Selection, shadow: bool = False) -> Cases:
        if self.column or self.ignore or self.in_order or self.labels:
            fail("--column, --ignore and --in-order are for tables, and --labels is for logs")
        self.read((ledger := Ledger(selection)).add, ("receipts", "alerts"))
        return ledger.close().live_or_shadow(shadow)

    def of_table(self, table: Source, agent: str | None, policy: Path | None) -> Cases:
        given, notes = (None, []) if policy is None else without_service_facts(read_policy(policy))
        cases = self._of_logs(agent, given) if self._are_logs(table) else self._of_rows(table, agent, given)
        cases.notes = [*notes, *cases.notes]
        return cases

    def _of_rows(self, table: Source, agent: str | None, given: Edition | None) -> Cases:
        try:
            past = read_table(table, agent, given, renames_of(self.column), self.ignore or [])
            edition = policy_for(past, given)
            with progress_bar() as progress:
                bar = progress.add_task(f"Replaying {len(past.cases):,} cases", total=len(past.cases))
                return rehearse(past, edition, in_order=self.in_order, advance=lambda: progress.advance(bar))
        except TableError as error:
            raise EvidenceError(f"{table.name}: {error}") from None

    def _of_logs(self, agent: str | None, edition: Edition | None) -> Cases:
        if self.column or self.ignore:
            fail("--column and --ignore are for tables, and --labels is for logs")
        ledger, notes = Ledger(), []
        how = Playing(agent, LabelFile(self.labels), take=ledger.add)
        with archive_of(self._sources) as archive:
            if edition is None:
                edition = parse_policy(draft_for(archive, agent).policy.encode(), "the draft")
                how.nameless = DEFAULT_AGENT
                notes.append(
                    "Without --policy, the logs are played under the draft that `gate trial` writes."
                )
            with counting("Playing", archive.passages) as advance:
                notes += play(archive, edition, how, advance)
            if not archive.value("SELECT 1 FROM decided WHERE correct NOT NULL AND p_correct NOT NULL"):
                raise EvidenceError("\n".join([NO_LABELS, *notes]))
            notes += unreadable_in(archive)
        cases = ledger.close()
        cases.notes = [*cases.notes, *notes, "The gate learned each label after its conversation."]
        return cases

    def cases(self, agent: str | None, policy: Path | None) -> Cases:
        with self.opened():
            table = self.table()
            return self.of_table(table, agent, policy) if table else self.of_receipts(Selection(agent=agent))
