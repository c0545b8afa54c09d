"""`gate explain`: one proposal's story, or those of a thread or a subject."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

from gate.cli.common import command, fail
from gate.cli.kafka_options import PrefixOption
from gate.cli.receipt_input import FilesArgument, KafkaOption, opened, read_all
from gate.cli.terminal import printable
from gate.evaluation.receipts import Entry, Outcome
from gate.evaluation.story import Chapter, tell
from gate.kafka.errors import StreamError
from gate.messages.ids import ref_of
from gate.messages.jsontext import fields_of, subject_digest
from gate.messages.receipts import ROUTES, ControlReceipt, DecisionReceipt
from gate.messages.record import Record

app = command()

_MOST_STORIES = 1_000


class By(StrEnum):
    thread = "thread"
    subject = "subject"


class _Finder:
    def __init__(self, wanted: str, by: By | None, agent: str | None) -> None:
        self._wanted, self._by, self._agent = wanted, by, agent
        self._ref = wanted.partition("-")[0] if wanted.count("-") == 2 else ""
        self._erased_at: dict[str | None, float] = {}
        self._contents: dict[tuple[str, str], dict[str, Any]] = {}
        self.stories: dict[tuple[str, str], dict[object, Chapter]] = {}

    def take(self, entry: Entry) -> None:
        if isinstance(entry, ControlReceipt) and entry.subject:
            self._erased_at[entry.subject] = entry.time
        if not isinstance(entry, Chapter) or entry.proposal_id is None:
            return
        case = entry.agent, str(entry.proposal_id)
        thread, subject = (
            (entry.thread, entry.subject) if isinstance(entry, DecisionReceipt) else (None, None)
        )
        if case in self.stories or self._is_wanted(case, thread, subject):
            chapters = self.stories.setdefault(case, {})
            key = str(entry.id) if isinstance(entry, Outcome) else msgspec.json.encode(entry)
            if (
                entry.time is not None or key not in chapters
            ):  # an outcome's receipt says more than the outcome
                chapters[key] = entry

    def take_content(self, record: Record) -> None:
        match fields_of(record.value) if record.topic in ROUTES else None:
            case {"agent": str(agent), "proposal_id": id, "digest": str(digest), "proposal": dict(proposal)}:
                case, subject = (agent, str(id)), proposal.get("subject")
                digested = None if subject is None else subject_digest(subject)
                if case in self.stories or self._is_wanted(case, proposal.get("thread"), digested):
                    self._contents.setdefault(case, {}).setdefault(digest, proposal)

    def contents(self, case: tuple[str, str]) -> dict[str, Any]:
        """None of an erased subject's, though a topic or a file may still have them."""
        decisions = (it for it in self.stories[case].values() if isinstance(it, DecisionReceipt))
        is_erased = any(it.time <= self._erased_at.get(it.subject, -1) for it in decisions)
        return {} if is_erased else self._contents.get(case, {})

    def _is_wanted(self, case: tuple[str, str], thread: object, subject: str | None) -> bool:
        if self._agent not in (None, case[0]) or len(self.stories) >= _MOST_STORIES:
            return False
        if self._by is By.thread:
            return thread is not None and str(thread) == self._wanted
        if self._by is By.subject:
            return subject == subject_digest(self._wanted)
        return case[1] == self._wanted or (len(self._ref) == 32 and ref_of(*case) == self._ref)


@app.command()
def explain(
    id: Annotated[
        str, typer.Argument(metavar="ID", help="A proposal's id, or that of one of its decisions.")
    ],
    files: FilesArgument = None,
    by: Annotated[
        By | None, typer.Option(help="ID is a thread or a subject: tell its first 1,000 cases.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Where several agents have used the id.")] = None,
    bootstrap: KafkaOption = None,
    prefix: PrefixOption = None,
) -> None:
    """Tell what happened to a proposal, and why. Exits with 1 if no receipt has the id."""
    finder = _Finder(id, by, agent)
    with opened(files) as sources:
        read_all(sources, bootstrap, prefix, finder.take, take_rest=finder.take_content)
        for topic in ROUTES if finder.stories and not sources else ():
            try:
                read_all([], bootstrap, prefix, finder.take, (topic,), finder.take_content)
            except StreamError as error:  # ACLs that were made for an earlier release
                typer.echo(printable(f"gate: the content on {topic} is left out: {error}"), err=True)
    if not finder.stories:
        fail(
            f"no receipt has the {by or 'id'} {id!r}; a proposal that was refused is on dead-letter instead",
            1,
        )
    if len(finder.stories) > 1 and not by:
        agents = ", ".join(sorted(name for name, _ in finder.stories)[:10])
        fail(printable(f"several agents have a proposal {id!r}: choose among {agents} with --agent"))
    for at, (case, chapters) in enumerate(finder.stories.items()):
        for line in [*["", ""][: 2 * bool(at)], *tell(list(chapters.values()), finder.contents(case))]:
            typer.echo(printable(line.replace("\n", "\\n")))
