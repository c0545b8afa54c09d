"""Past cases for the commands that learn from them: receipts with outcomes, or a table that is replayed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.receipt_input import progress_bar, read_all
from gate.evaluation.cases import Cases
from gate.evaluation.ledger import Ledger
from gate.evaluation.receipts import EvidenceError
from gate.evaluation.rehearsal import rehearse
from gate.evaluation.selection import Selection
from gate.evaluation.sources import Source
from gate.evaluation.table import read_cases
from gate.evaluation.table_policy import policy_for
from gate.files import read_policy
from gate.tables.text import MOST_BYTES, TableError

TABLES = "For a table"

AgentOption = Annotated[
    str | None, typer.Option(help="Only this agent; in a table, also for rows that name none.")
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(metavar="OURS=YOURS", help="Such as family=task. Repeatable.", rich_help_panel=TABLES),
]
IgnoreOption = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Leave it out. Repeatable.", rich_help_panel=TABLES)
]
InOrderOption = Annotated[
    bool,
    typer.Option("--in-order", help="The rows are in time order: do not shuffle.", rich_help_panel=TABLES),
]


def table_among(sources: list[Source]) -> Source | None:
    tables = [it for it in sources if not it.holds_receipts()]
    if tables and len(sources) > 1:
        raise EvidenceError(f"{tables[0].name}: does not start with a receipt, and a table must come alone")
    return tables[0] if tables else None


def cases_of_receipts(
    sources: list[Source],
    bootstrap: str | None,
    prefix: str | None,
    selection: Selection,
    shadow: bool = False,
) -> Cases:
    ledger = Ledger(selection)
    read_all(sources, bootstrap, prefix, ledger.add, ("receipts", "alerts"))
    return ledger.close().live_or_shadow(shadow)


def cases_of_table(
    source: Source,
    agent: str | None,
    policy: Path | None,
    renames: dict[str, str],
    ignore: list[str],
    in_order: bool,
) -> Cases:
    given = None if policy is None else read_policy(policy)
    listed = list(given.policy.agents) if given else []
    try:
        with _on_disk(source) as path:
            default = agent or (listed[0] if len(listed) == 1 else "agent")
            past = read_cases(path, renames, ignore, default, [*listed, agent] if agent else listed)
        past.cases = [it for it in past.cases if agent in (None, it.agent)]
        if not past.cases:
            raise TableError(f"has no row of the agent {agent!r}")
        if given and "agent" not in listed and past.cases[0].agent == "agent":
            raise TableError(f"names no agent; say with --agent which of {', '.join(listed[:10])} it is")
        edition = policy_for(past, given)
        with progress_bar() as progress:
            bar = progress.add_task(f"Replaying {len(past.cases):,} cases", total=len(past.cases))
            return rehearse(past, edition, in_order=in_order, advance=lambda: progress.advance(bar))
    except TableError as error:
        raise EvidenceError(f"{source.name}: {error}") from None


@contextmanager
def _on_disk(source: Source) -> Iterator[Path]:
    """The start of a pipe has been read already, to tell a table from receipts."""
    if str(source.path) != "-" and source.path.is_file():
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        with path.open("wb") as file:
            for _, line in source.lines():
                if file.write(line) and file.tell() > MOST_BYTES:
                    break  # the reader says that it is too large
        yield path
