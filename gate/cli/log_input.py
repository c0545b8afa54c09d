"""What the commands over logged conversations share: reading and playing them, with progress."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.receipt_input import progress_bar
from gate.evaluation.receipts import EvidenceError
from gate.evaluation.sources import Source
from gate.transcripts.archive import Archive
from gate.transcripts.results import first_problems

LabelsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="For logs: a table with the columns thread, call or answer, and correct."
    ),
]

MOST_PROBLEMS = 10


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[], None]]:
    with progress_bar() as progress:
        bar = progress.add_task(what, total=total)
        yield lambda: progress.advance(bar)


@contextmanager
def archive_of(sources: list[Source]) -> Iterator[Archive]:
    with closing(Archive()) as archive:
        with progress_bar() as progress:
            sizes = [it.path.stat().st_size if it.path.is_file() else 0 for it in sources]
            bar = progress.add_task("Reading logs", total=sum(sizes) if all(sizes) else None)
            archive.read(
                sources, lambda: progress.update(bar, completed=sum(it.bytes_read for it in sources))
            )
        with counting("Joining conversations", archive.records) as advance:
            archive.join(advance)
        if not archive.passages:
            others = (f"passed over {count:,} {kind}" for kind, count in archive.passed_over.items())
            causes = [*first_problems(archive, MOST_PROBLEMS), *others]
            raise EvidenceError("\n".join(["found no conversation that can be read", *causes]))
        yield archive


def unreadable_in(archive: Archive) -> list[str]:
    if not archive.unreadable:
        return []
    count = f"{archive.unreadable:,} of the records could not be read, and are in none of the figures:"
    return [count, *(f"  {it}" for it in first_problems(archive, MOST_PROBLEMS))]
