"""The options and the printing of `gate policy apply --dry-run` and `gate policy suggest`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gate.admin import recent
from gate.admin.policy_changes import changes_between, rule_in_words
from gate.admin.policy_file import as_yaml
from gate.admin.suggestions import Suggestions
from gate.cli.channel import errors_of
from gate.cli.common import fail
from gate.cli.what_if import NOT_ALL_JUDGED, gaps_of, print_changes, print_list
from gate.evaluation.past import Past
from gate.evaluation.receipts import EvidenceError
from gate.evaluation.selection import read_moment
from gate.evaluation.what_if import what_if
from gate.files import read_policy
from gate.messages.problems import escaped
from gate.policy.load import Edition
from gate.policy.rules import Grant
from gate.transport.destination import Destination

_PANEL = "Recent decisions"
_MOST_LISTED = 20


@dataclass
class RecentOptions:
    since: Annotated[
        str,
        typer.Option(
            metavar="TIME", help="A date, a time with its zone, or an age such as 7d.", rich_help_panel=_PANEL
        ),
    ] = "7d"
    receipts: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Read them from this file, and not from the gate.", rich_help_panel=_PANEL
        ),
    ] = None
    old: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The policy in force, where the gate does not tell.", rich_help_panel=_PANEL
        ),
    ] = None

    @contextmanager
    def read(
        self, to: Destination | None, history: Path | None, file: Path
    ) -> Iterator[tuple[Past, Edition | None]]:
        """With the policy in force, if it can be found."""
        try:
            since = read_moment(self.since, time.time())
        except ValueError as error:
            fail(f"--since {error}")
        with closing(Past(since)) as past:
            try:
                with errors_of(to) if to else nullcontext():
                    in_force = to and recent.policy_of(to)
                    if self.receipts:
                        recent.read_files(past, self.receipts)
                    elif to:
                        recent.read_gate(past, to)
            except EvidenceError as error:
                fail(str(error))
            stamp = past.latest_policy
            copies = [history / f"{stamp.revision}.json"] if history and stamp else []
            if in_force is None:
                in_force = (
                    read_policy(self.old) if self.old else recent.policy_of_receipts(past, [file, *copies])
                )
            yield past, in_force


def print_dry_run(past: Past, old: Edition | None, new: Edition) -> int:
    """Returns the exit code."""
    effect, revision = what_if(past, new, old, _MOST_LISTED), new.policy.revision
    changes = list(changes_between(old.policy, new.policy)) if old else []
    gaps = list(gaps_of(effect))
    if old is None:
        gaps.append("The difference: the policy in force is not at hand. Name its file with --old.")
    if not (effect.decisions or effect.not_judged):
        gaps.append("The effect: no recent decision was found. Try an earlier --since, or --receipts FILE.")
    if untried := [key for it in changes for key in it.untried]:
        gaps.append(f"The effect of {', '.join(untried)}: past decisions cannot show it.")
    print_list("Not judged", gaps)
    if old:
        lines = [it.words for it in changes] or ["None."]
        print_list(f"Changes from revision {old.policy.revision} to revision {revision}", lines)
    if effect.decisions or effect.not_judged:
        print_changes(effect)
    typer.echo("Nothing was applied.")
    if old and revision <= old.policy.revision and new.digest != old.digest:
        fail(f"the gate would refuse it: revision {revision} is not above revision {old.policy.revision}", 1)
    return NOT_ALL_JUDGED if gaps else 0


def print_suggestions(found: Suggestions) -> None:
    for it in found.offered:
        people = ", ".join(it.reviewers[:5]) + " and others" * (len(it.reviewers) > 5)
        lines = [
            f"Approved {it.approvals:,} times by {people}, and never rejected. "
            f"This grant would have saved {it.reviews_saved:,} reviews:",
            f"{rule_in_words(Grant.model_validate(it.grant))}.",
        ]
        typer.echo("\n".join([*map(escaped, lines), "", *(f"  {line}" for line in as_yaml(it.grant)), ""]))
    print_list("No grant is suggested for", found.notes)
    if found.offered:
        typer.echo("Nothing has changed. To put one in force, run this again with --accept and its id.")
    else:
        typer.echo("There is no grant to suggest.")
