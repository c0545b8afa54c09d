"""`gate demo`: the whole loop, embedded, with no set-up."""

from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from gate.cli.common import command
from gate.cli.report import print_statement
from gate.demo.story import PROPOSALS, DemoStory
from gate.demo.summary import print_summary
from gate.embedded import Gate
from gate.evaluation.receipts import entries_of
from gate.evaluation.selection import Selection
from gate.files import read_policy
from gate.report.journal import Journal
from gate.report.page import render
from gate.report.statement import statement_of

app = command()


@app.command()
def demo(
    seed: Annotated[int, typer.Option(help="Varies the simulated traffic.")] = 1,
    report: Annotated[Path, typer.Option(help="Where to write the report.")] = Path("gate-demo-report.html"),
    serve: Annotated[bool, typer.Option("--serve", help="Open the console on live traffic instead.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The console's port, on loopback.")] = 8080,
) -> None:
    """Watch the gate learn, catch a model swap, withdraw itself and earn its way back."""
    if serve:
        from gate.server.demo import serve_demo

        serve_demo(port, seed)
    else:
        _tell(seed, report)


def _tell(seed: int, report: Path) -> None:
    console = Console(highlight=False)
    console.print(
        f"A shop's assistant makes {PROPOSALS:,} proposals. It states no confidence, a judge grades each, "
        "and at most 5% of its automatic answers may be wrong.\n[bold]The traffic is simulated[/], and so "
        "are the judge, workers, reviewers and auditors. The gate is the real one."
    )
    with resources.as_file(resources.files("gate.demo") / "policy.yaml") as path, Gate.open(path) as gate:
        story = DemoStory(gate, read_policy(path).policy, seed)
        for _ in track(range(PROPOSALS), "Deciding", console=Console(stderr=True), transient=True):
            story.play_next()
    print_summary(console, story)
    with closing(Journal(Selection())) as journal:
        for entry in entries_of(story.records):
            journal.add(entry)
        statement = statement_of(journal)
    report.write_text(render(statement), encoding="utf-8")
    console.print("\nA real team sees only receipts and labels. From those alone, `gate report` says:\n")
    print_statement(statement)
    console.print(f"The whole report is in {report}", markup=False)
