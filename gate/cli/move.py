"""`gate move`: takes an embedded gate to Kafka."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from gate.admin.moving import move as moving
from gate.admin.moving.folder import held
from gate.cli.common import PrefixOption, command, fail, note
from gate.cli.kafka_options import BootstrapOption, GroupOption, RegistryOption, run_or_exit, settings_or_exit
from gate.cli.terminal import printable
from gate.evaluation.selection import read_moment
from gate.kafka.settings import Settings
from gate.messages.receipts import RECEIPTS_FILE

_WORDS = {
    "human": "open reviews",
    "retrieve": "open requests to retrieve",
    "verify": "open requests to verify",
    "audit": "open audits",
    "answer": "releases for executors",
    "declined": "unacknowledged refusals",
    "dead-letter": "unacknowledged dead letters",
    "receipts": "receipts",
    "alerts": "alerts",
}
_ALWAYS_SHOWN = ("human", "audit", "answer", "receipts")
_MOST_NAMED = 10

app = command()


@app.command()
def move(
    folder: Annotated[Path, typer.Argument(help="The state folder of a stopped embedded gate or server.")],
    bootstrap: BootstrapOption = None,
    prefix: PrefixOption = None,
    group: GroupOption = None,
    schema_registry_url: RegistryOption = None,
    receipts: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help=f"A file of its receipts, besides the folder's {RECEIPTS_FILE}."),
    ] = None,
    index: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its console's index, if not in the folder.")
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="If it has had no executor, which releases are still to run: latest for none, earliest for "
            "all, or those from a time on.",
        ),
    ] = None,
    accept_policy: Annotated[
        bool, typer.Option("--accept-policy", help="Move although the deployment's policy differs.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and say what would move.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let the folder decide again.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --undo: do not ask Kafka, as the cluster is gone.")
    ] = False,
) -> None:
    """Move an embedded gate's state, open work and receipts to Kafka. Stop it and every worker first."""
    if force and not undo:
        fail("--force goes with --undo")
    if undo and (dry_run or receipts or start_from or accept_policy):
        fail("--undo takes none of --dry-run, --receipts, --start-from and --accept-policy")
    settings = settings_or_exit(
        Settings, bootstrap=bootstrap, prefix=prefix, group=group, schema_registry_url=schema_registry_url
    )
    files = [*(receipts or ()), *filter(Path.is_file, [folder / RECEIPTS_FILE])]
    choices = moving.Choices(files, _start(start_from), accept_policy, dry_run)
    with held(folder, index, keep_format=dry_run) as stopped:
        if undo:
            had_arrived = run_or_exit(moving.undo(stopped, settings, asks_kafka=not force))
            _say(f"{folder} can decide again.")
            if had_arrived:
                _say("It knows nothing of what was decided on Kafka, and offers no earlier release again.")
            return
        try:
            plan = run_or_exit(moving.move(stopped, settings, choices))
        except moving.PolicyDiffers as error:
            _say(*error.differences)
            raise
    if plan is None:
        _say(f"{folder} has already moved to {settings.prefix}*.")
        return
    _show(plan, f"{'Would move' if dry_run else 'Moved'} {folder} to {settings.prefix}*")
    if not (files or stopped.index):
        note("no file of receipts was found, so reports on Kafka will lack the past; --receipts names one")
    _say("Nothing has changed." if dry_run else "The folder decides nothing more. Start the workers.")


def _start(text: str | None) -> float | None:
    named = {None: None, "earliest": 0.0, "latest": math.inf}
    try:
        return named[text] if text in named else read_moment(str(text), time.time())
    except ValueError as error:
        fail(f"--start-from takes latest, earliest or a time: {error}")


def _show(plan: moving.Plan, title: str) -> None:
    agents = sorted(plan.agents)
    more = f" and {len(agents) - _MOST_NAMED:,} more" * (len(agents) > _MOST_NAMED)
    _say(
        f"{title} (partitions: {plan.partitions})",
        f"  agents: {', '.join(agents[:_MOST_NAMED]) or 'none'}{more}",
        f"  policy: the {'folder' if plan.brings_policy else 'deployment'}'s, revision {plan.revision}",
        *(f"    {it}" for it in plan.differences),
        f"  entries of state: {plan.entries:,}",
    )
    for topic, words in _WORDS.items():
        if topic in plan.records or topic in _ALWAYS_SHOWN:
            _say(f"  {words}: {plan.records.get(topic, 0):,}")
    for topic, count in plan.left_behind.items():
        note(f"too large for Kafka, so only the folder has them: {count:,} of the {_WORDS[topic]}")


def _say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))
