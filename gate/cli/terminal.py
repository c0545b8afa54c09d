"""Tables for people. Names come from agents and files, so none is read as markup or as a control code."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gate.messages.problems import escaped

_UNBOUNDED_COLUMNS = 1_000


def printable(text: str) -> str:
    return "\n".join(map(escaped, text.split("\n")))


def number(value: float | None, form: str = ",.0f") -> str:
    return "-" if value is None else format(value, form)


def print_table(
    title: str, names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    """The `names` columns come first, then the `figures`, set right. A table without rows is left out."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in names:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if table.row_count:
        console = Console()
        if not console.is_terminal:  # one line a row, for grep
            console.width = _UNBOUNDED_COLUMNS
        console.print(Text(printable(title), style="bold"), table, "", sep="\n")
