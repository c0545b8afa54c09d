"""`gate demo`: the whole loop, embedded, with no set-up."""

from importlib import resources
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from gate.cli.common import command
from gate.demo.story import PROPOSALS, Story
from gate.demo.summary import print_summary
from gate.embedded import Gate
from gate.files import read_policy

app = command()


@app.command()
def demo(seed: Annotated[int, typer.Option(help="Varies the simulated traffic.")] = 1) -> None:
    """Watch the gate learn, catch a model swap, withdraw itself and earn its way back."""
    console = Console(highlight=False)
    console.print(
        f"A shop's assistant makes {PROPOSALS:,} proposals. [bold]The traffic is simulated[/], and so are "
        "the workers, reviewers and auditors. The gate is the real one."
    )
    with resources.as_file(resources.files("gate.demo") / "policy.yaml") as path, Gate.open(path) as gate:
        story = Story(gate, read_policy(path).policy, seed)
        for _ in track(range(PROPOSALS), "Deciding", console=Console(stderr=True), transient=True):
            story.play_next()
    print_summary(console, story)
