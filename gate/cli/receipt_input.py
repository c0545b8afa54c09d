"""What the commands over receipts share: their options, and reading with progress and one-line errors."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.progress import Progress

from gate.cli.common import PrefixOption, fail
from gate.evaluation.receipts import Entry, EvidenceError
from gate.evaluation.selection import Selection, read_moment
from gate.evaluation.sources import Source, TakeRest, read_kafka
from gate.kafka.errors import StreamError
from gate.kafka.settings import Settings
from gate.messages.receipts import RECEIPTS_FILE

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_WHICH = "Which proposals"
_TIMES = "A date (midnight UTC), a time with its zone, or an age such as 7d."
ModelOption = Annotated[str | None, typer.Option(help="Only this model.", rich_help_panel=_WHICH)]

_ENTRIES_PER_UPDATE = 2_000


@dataclass
class FilterOptions:
    since: Annotated[str | None, typer.Option(metavar="TIME", help=_TIMES, rich_help_panel=_WHICH)] = None
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Up to this, and not including it.", rich_help_panel=_WHICH),
    ] = None
    agent: Annotated[str | None, typer.Option(help="Only this agent.", rich_help_panel=_WHICH)] = None
    family: Annotated[str | None, typer.Option(help="Only this family.", rich_help_panel=_WHICH)] = None
    action: Annotated[str | None, typer.Option(help="Only calls of this tool.", rich_help_panel=_WHICH)] = (
        None
    )

    def selection(self, model: str | None = None) -> Selection:
        ends = []
        for option, text, default in (("--since", self.since, -inf), ("--until", self.until, inf)):
            try:
                ends.append(default if text is None else read_moment(text, time.time()))
            except ValueError as error:
                fail(f"{option} {error}")
        if ends[0] >= ends[1]:
            fail("--since must be earlier than --until; a date stands for the start of that day")
        return Selection(ends[0], ends[1], self.agent, model, self.family, self.action)


@dataclass
class ReceiptOptions:
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="A file of receipts, the output of `gate run`, the state folder of `gate serve`, "
            "or - for standard input.",
        ),
    ] = None
    bootstrap: Annotated[
        str | None,
        typer.Option(envvar="GATE_BOOTSTRAP", metavar="HOST:PORT", help="Without a FILE, read Kafka."),
    ] = None
    prefix: PrefixOption = None

    @contextmanager
    def opened(self) -> Iterator[list[Source]]:
        """For `read`. Whatever stops the reading inside this block ends the command with exit code 2."""
        try:
            with ExitStack() as stack:
                self._sources = [Source(_receipts_in(path), stack) for path in self.files or ()]
                yield self._sources
        except (EvidenceError, StreamError) as error:
            fail(str(error).replace("\n", "\n  "))

    def read(
        self,
        take: Callable[[Entry], None],
        topics: tuple[str, ...] = ("receipts",),
        rest: TakeRest | None = None,
    ) -> None:
        if not (sources := self._sources) and not self.bootstrap:
            fail("name a file of receipts, or give --bootstrap to read them from Kafka")
        with progress_bar() as progress:
            sizes = [it.path.stat().st_size if it.path.is_file() else 0 for it in sources]
            bar = progress.add_task("Reading receipts", total=sum(sizes) if sizes and all(sizes) else None)
            for source in sources:
                for count, entry in enumerate(source.entries(rest)):
                    take(entry)
                    if count % _ENTRIES_PER_UPDATE == 0:
                        progress.update(bar, completed=sum(it.bytes_read for it in sources))
            if not sources:
                logging.getLogger("aiokafka").addHandler(logging.NullHandler())
                settings = Settings.load(bootstrap=self.bootstrap, prefix=self.prefix)
                asyncio.run(read_kafka(settings, topics, take, rest))


def _receipts_in(path: Path) -> Path:
    if not path.is_dir():
        return path
    if not (path / RECEIPTS_FILE).is_file():
        fail(
            f"{path} is a folder without a {RECEIPTS_FILE}. Name a file or the state folder of `gate serve`; "
            "for a gate on Kafka, give --bootstrap instead"
        )
    return path / RECEIPTS_FILE


def check_page(page: Path | None, files: Sequence[Path] | None) -> None:
    """Before the long part."""
    if page and (page.is_dir() or not page.parent.is_dir()):
        fail(f"--report: {page} must be a file in a folder that exists")
    inputs = (it / RECEIPTS_FILE if it.is_dir() else it for it in files or ())
    if page and page.exists() and any(it.exists() and it.samefile(page) for it in inputs):
        fail(f"--report: {page} is an input, and would be overwritten")


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def print_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value)))
