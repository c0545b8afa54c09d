"""`gate run`: the embedded gate as a filter over JSON Lines."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gate.cli.common import PolicyOption, StateOption, command, note
from gate.embedded import Gate, Internals
from gate.json_lines import Feeder, line_of, numbered_lines
from gate.messages.jsontext import read_trusted
from gate.messages.problems import suggest
from gate.messages.receipts import ROUTES
from gate.messages.record import Record

app = command()


class _Proposal(msgspec.Struct):
    family: str | None = None


class _Decision(msgspec.Struct):
    proposal: _Proposal


_MOST_NAMED = 10
_read_decision = msgspec.json.Decoder(_Decision).decode


@app.command()
def run(
    file: Annotated[str, typer.Argument(help="JSON Lines, or - for standard input.")],
    policy: PolicyOption,
    state: StateOption = None,
) -> None:
    """Decide the messages of a file, and print one {"topic", "value"} line per record.

    A line is a bare proposal, or {"topic", "value", "time"?, "headers"?}. A line with only "time" fires the
    timers that are due by then. Once a line has set the time, it stands until another does. With
    --state, a time far ahead needs "jump": true, which also takes the state's clock back.
    """
    with (
        nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source,
        Gate.open(policy, state) as gate,
    ):
        feeder, number, refused = Feeder(gate), 0, _Refusals()
        unlisted: set[str] = set()
        if unprinted := Internals(gate).read_as("run"):
            note(f"first, {len(unprinted)} record(s) that the last run may not have printed")
            print_records(unprinted)
            gate.acknowledge(unprinted)
        for number, line in numbered_lines(source, file):
            records = feeder.feed(number, line)
            _warn_of_unlisted_family(gate, records, unlisted)
            refused.add(number, records)
            print_records(records)
            if unprinted is not None:
                gate.acknowledge(records)
    if not number:
        note(f"{'standard input' if file == '-' else file} holds no message")
    refused.report()


class _Refusals:
    def __init__(self) -> None:
        self._count, self._first_cause = 0, ""
        self._lines: list[str] = []

    def add(self, number: int, records: list[Record]) -> None:
        if letter := next((it for it in records if it.topic == "dead-letter"), None):
            self._count += 1
            self._first_cause = self._first_cause or read_trusted(letter.value)["error"]
            if len(self._lines) <= _MOST_NAMED:
                self._lines.append(str(number) if len(self._lines) < _MOST_NAMED else "...")

    def report(self) -> None:
        if self._count:
            where = f"{self._count} dead letter(s), from line {', '.join(self._lines)}"
            note(f"{where}; the first: {self._first_cause}")


def _warn_of_unlisted_family(gate: Gate, records: list[Record], named: set[str]) -> None:
    """A misspelt family is no error, but it changes the stakes."""
    families = Internals(gate).policy.families
    for record in records:
        if record.topic in ROUTES and "default" not in families and len(named) < _MOST_NAMED:
            family = _read_decision(record.value).proposal.family
            if family is not None and families and family not in families and family not in named:
                named.add(family)
                warning = f"the policy lacks the family {family!a}, so it gets the highest level"
                note(f"{warning}{suggest(family, families)}")


def print_records(records: list[Record]) -> None:
    """In one write, so that the lines of two threads do not mix."""
    sys.stdout.buffer.write(b"".join(map(line_of, records)))
    sys.stdout.buffer.flush()
