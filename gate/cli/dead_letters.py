"""`gate dead-letters`: what the gate refused on Kafka, and sending it again."""

import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from gate.admin.dead_letters import Resubmission, newest, refused_bytes, send_again
from gate.cli.common import PrefixOption, command, fail, note
from gate.cli.kafka_options import BootstrapOption, run_or_exit, settings_or_exit
from gate.cli.terminal import print_table, printable
from gate.kafka.dead_letters import LetterPlace
from gate.kafka.settings import Settings
from gate.keys import read_key
from gate.messages import limits
from gate.messages.outputs import DeadLetter

_MOST_AT_ONCE = 1_000

app = command("List the input that the gate refused, and resubmit it.")


@app.command("list")
def list_letters(
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    topic: Annotated[str | None, typer.Option(help="Only input from this topic, without prefix.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    error: Annotated[str, typer.Option(help="Only where the error has this text.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="Show the newest so many.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
) -> None:
    """List dead letters, oldest first. One that was resubmitted stays listed."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix)

    def is_wanted(letter: DeadLetter) -> bool:
        return topic in (None, letter.topic) and agent in (None, letter.agent) and error in letter.error

    found, count = run_or_exit(newest(settings, is_wanted, limit))
    if as_json:
        for place, letter in found:
            typer.echo(json.dumps({"letter": str(place), **letter.model_dump(exclude_none=True)}))
    else:
        headings = ["letter", "time (UTC)", "topic", "agent", "id", "error"]
        print_table("Dead letters", headings, [], [_row(place, letter) for place, letter in found])
    if not count:
        note("no dead letters")
    elif count > limit:
        note(f"the newest {limit:,} of {count:,}; raise --limit for more")


@app.command()
def show(
    letter: Annotated[str, typer.Argument(help="As `list` names it, such as 0:17.")],
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Without a schema registry's framing, and Avro as JSON.")
    ] = False,
) -> None:
    """Print the refused record: its exact bytes, or to a terminal with control characters escaped."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix)
    value = run_or_exit(refused_bytes(settings, _place_of(letter), as_json=as_json))
    if sys.stdout.isatty():
        typer.echo(printable(value.decode(errors="backslashreplace")))
    else:
        typer.echo(value, nl=False)


@app.command()
def resubmit(
    letters: Annotated[list[str], typer.Argument(help="As `list` names them, such as 0:17.")],
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    corrected: Annotated[
        Path | None, typer.Option(help="Send this file's JSON in place of the one letter's record.")
    ] = None,
    key: Annotated[Path | None, typer.Option(help="Sign anew, with the sender's private key.")] = None,
    headers: Annotated[bool, typer.Option(help="Keep the record's headers.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and send nothing.")] = False,
) -> None:
    """Send refused records to their topics again. If one cannot be read as a message, none is sent."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix)
    places = list(dict.fromkeys(map(_place_of, letters)))
    if len(places) > (1 if corrected else _MOST_AT_ONCE):
        fail("--corrected is for one letter" if corrected else f"name at most {_MOST_AT_ONCE:,} letters")
    private_key = None if key is None else read_key(key)
    correction = None if corrected is None else _read_correction(corrected)
    found = run_or_exit(Resubmission(correction, private_key, headers).records(settings, places))
    if not dry_run:
        run_or_exit(send_again(settings, [record for record, _ in found]))
    for place, (record, remark) in zip(places, found, strict=True):
        typer.echo(f"{'would send' if dry_run else 'sent'} {place} to {settings.topic(record.topic)}{remark}")


def _read_correction(path: Path) -> bytes:
    with path.open("rb") as file:
        value = file.read(limits.MESSAGE_BYTES + 1)
    if len(value) > limits.MESSAGE_BYTES:
        fail(f"{path} is larger than a message may be ({limits.MESSAGE_BYTES:,} bytes)")
    return value


def _place_of(text: str) -> LetterPlace:
    match = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,18})", text)
    if match is None:
        fail(f"{text!r} must be PARTITION:OFFSET, as in the first column of `gate dead-letters list`")
    return LetterPlace(int(match[1]), int(match[2]))


def _row(place: LetterPlace, letter: DeadLetter) -> list[str]:
    time = datetime.fromtimestamp(letter.time, UTC).strftime("%Y-%m-%d %H:%M:%S")
    texts = [letter.topic, letter.agent, letter.id, letter.error]
    return [str(place), time, *("-" if it is None else str(it).replace("\n", "\\n") for it in texts)]
