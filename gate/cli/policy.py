"""`gate policy`: check a policy, test it, put it in force, and go back to an earlier one."""

import json
import re
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from gate.admin import suggestions
from gate.admin.policy_changes import changes_between
from gate.admin.policy_file import amending
from gate.admin.policy_tests import run_tests
from gate.admin.policy_words import in_words
from gate.admin.rollout import Rollout, history_of
from gate.authority.lint import rule_warnings
from gate.cli.channel import (
    BrokersOption,
    OperatorOptions,
    ServerOption,
    TimeoutOption,
    destination_of,
    session_with,
)
from gate.cli.common import PolicyOption, PrefixOption, StateOption, command, fail, is_typed, note
from gate.cli.policy_preview import RecentOptions, print_dry_run, print_suggestions
from gate.evaluation.past import Past
from gate.messages.problems import Problem, escaped
from gate.monitors.panel import Panel
from gate.plugins import load_plugins
from gate.policy.document import MOST_BYTES, Document
from gate.policy.lint import setting_warnings, trust_notes
from gate.policy.load import Edition, edition_of, error_for, parse_document
from gate.policy.schema import policy_schema
from gate.state import State
from gate.store.sqlite import SqliteStore
from gate.transport.destination import Destination
from gate.transport.workers import ask_workers

app = command("Check, test, apply and roll back policies.")

PolicyArgument = Annotated[Path, typer.Argument(envvar="GATE_POLICY", help="The policy file.")]


@dataclass
class RolloutOptions(OperatorOptions):
    context: typer.Context = field(kw_only=True)
    state: StateOption = None
    bootstrap: BrokersOption = None
    prefix: PrefixOption = None
    server: ServerOption = None
    timeout: TimeoutOption = 30
    history: Annotated[
        Path | None,
        typer.Option(
            envvar="GATE_POLICY_HISTORY", help="A folder for copies of applied revisions; the gate keeps 20."
        ),
    ] = None

    def destination(self) -> Destination:
        policy = self.state  # the state holds it
        return destination_of(self.context, policy, self.state, self.bootstrap, self.prefix, self.server)

    def rollout(self) -> Rollout:
        return Rollout(self.destination(), self.name, self.history, _warning)

    def apply(self, edition: Edition) -> None:
        rollout = self.rollout()
        with session_with(rollout.destination, self.key, self.timeout) as session:
            rollout.apply(session, edition)
        typer.echo(f"revision {edition.policy.revision} is in force\n{edition.digest}")

    def read(self, recent: RecentOptions, file: Path) -> AbstractContextManager[tuple[Past, Edition | None]]:
        """With files of receipts, no gate is needed."""
        to = (
            None
            if recent.receipts and not (self.state or self.bootstrap or self.server)
            else self.destination()
        )
        return recent.read(to, self.history or (to and history_of(to)), file)


@app.command()
def check(
    file: PolicyArgument = Path("policy.yaml"),
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning.")] = False,
    worker: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL", help="Exit with 1 unless the file is in force on these workers, or is newer."
        ),
    ] = None,
    people: Annotated[
        Path | None, typer.Option(help="Also check this people file, and the agents that it names.")
    ] = None,
) -> None:
    """Report a policy's errors, and warn of dead or shadowed rules."""
    document = _read(file)
    edition = edition_of(document)
    _build_monitors(document, edition)
    policy = edition.policy
    warnings = _warn(document, edition) + (_warn_of_people(people, edition) if people else 0)
    typer.echo(
        f"{file} is valid: revision {policy.revision}, agents {len(policy.agents)}, "
        f"grants {len(policy.grants)}, denials {len(policy.denials)}, warnings {warnings}\n{edition.digest}"
    )
    if worker:
        _require_newer(file, edition, worker)
    if strict and warnings:
        raise typer.Exit(1)


@app.command()
def explain(file: PolicyArgument = Path("policy.yaml")) -> None:
    """Say in plain words what is released, and from which probability."""
    policy = edition_of(_read(file)).policy
    for line in in_words(policy):
        typer.echo(escaped(line))


@app.command()
def test(
    files: Annotated[list[Path], typer.Argument(help="YAML files of proposals with expected routes.")],
    policy: PolicyOption = Path("policy.yaml"),
) -> None:
    """Run example proposals through an embedded gate, and compare the routes."""
    passed = failed = 0
    edition = edition_of(_read(policy))
    for file in files:
        for name, failure in run_tests(_read(file), edition, time.time()):
            typer.echo(f"FAIL {escaped(name)}\n     {failure}" if failure else f"ok   {escaped(name)}")
            passed, failed = passed + (not failure), failed + bool(failure)
    typer.echo(f"{passed} passed, {failed} failed")
    if failed:
        raise typer.Exit(1)


@app.command()
def apply(
    file: PolicyArgument,
    options: RolloutOptions,
    recent: RecentOptions,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only show what would change. Exits with 4 if some of that could not be judged."
        ),
    ] = False,
) -> None:
    """Put a policy in force without a restart, and wait for the gate's answer."""
    document = _read(file)
    edition = edition_of(document)
    _warn(document, edition)
    if dry_run:
        _build_monitors(document, edition)
        with options.read(recent, file) as (past, in_force):
            raise typer.Exit(print_dry_run(past, in_force, edition))
    if stray := [it for it in ("since", "receipts", "old") if is_typed(options.context, it)]:
        fail(f"--{stray[0]} is only for --dry-run, so nothing was applied")
    options.apply(edition)


@app.command()
def suggest(
    options: RolloutOptions,
    recent: RecentOptions,
    file: PolicyArgument = Path("policy.yaml"),
    least: Annotated[int, typer.Option("--min", min=2, help="The fewest approvals of one call.")] = 5,
    free: Annotated[
        list[str] | None,
        typer.Option("--any", metavar="ARGUMENT", help="Let this argument, or `resource`, have any value."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Add this grant to the file, and put that in force as a new revision."
        ),
    ] = None,
) -> None:
    """Suggest grants for calls that people keep approving. Nothing changes without --accept."""
    edition = edition_of(_read(file))
    with options.read(recent, file) as (past, in_force):
        if past.latest_policy is None:
            fail("found no receipt of a decision; for an embedded gate, give --receipts FILE")
        found = suggestions.suggest(past, edition, least, free or ())
    if not accept:
        print_suggestions(found)
        return
    offered = {it.grant["id"]: it.grant for it in found.offered}
    if unknown := [it for it in accept if it not in offered]:
        fail(f"{unknown[0]} is not suggested now; run this without --accept, and with the same other options")
    if in_force is None or any(changes_between(in_force.policy, edition.policy)):
        fail(f"{file} is not known to be the policy in force, so accepting might change more; apply it first")
    revision = max(in_force.policy.revision, edition.policy.revision) + 1
    grants = [offered[it] for it in dict.fromkeys(accept)]
    with amending(file, grants, revision) as amended:
        options.apply(amended)
    note(f"{file} now has the grant{'s' * (len(grants) > 1)}, and revision {revision}")


@app.command()
def rollback(
    earlier: Annotated[
        str, typer.Argument(help="An earlier policy file, or the number of an earlier revision.")
    ],
    options: RolloutOptions,
) -> None:
    """Put an earlier policy in force again, as a new revision."""
    rollout = options.rollout()
    with session_with(rollout.destination, options.key, options.timeout) as session:
        file, in_force = Path(earlier), None
        if re.fullmatch("[0-9]{1,18}", earlier):
            revision = int(earlier)
            file, in_force = rollout.file_of(revision), rollout.roll_back_to(session, revision)
            if in_force is None:
                note(f"revision {revision} is not in the gate's history; using {file}")
        if in_force is None:
            document = _read(file)
            old = edition_of(document)
            _warn(document, old)
            revision, new = old.policy.revision, rollout.roll_back(session, old)
            in_force = {"revision": new.policy.revision, "digest": new.digest}
    typer.echo(
        f"revision {in_force['revision']} is in force, with the content of revision {revision}; "
        f"give the next change a higher number\n{in_force['digest']}"
    )


@app.command()
def schema() -> None:
    """Print the policy's JSON Schema, for editors."""
    typer.echo(json.dumps(policy_schema(), indent=2))


def _read(path: Path) -> Document:
    with path.open("rb") as file:
        return parse_document(file.read(MOST_BYTES + 1), str(path))


def _build_monitors(document: Document, edition: Edition) -> None:
    store = SqliteStore(None)
    try:
        Panel(edition.policy, State(store), load_plugins())
    except ValueError as error:
        raise error_for(document, [Problem(("monitors",), str(error))]) from None
    finally:
        store.close()


def _warn_of_people(file: Path, edition: Edition) -> int:
    from gate.server.callers import unknown_agents

    warnings = unknown_agents(file, edition.policy.agents)
    for it in warnings:
        _warning(it)
    return len(warnings)


def _require_newer(file: Path, edition: Edition, workers: list[str]) -> None:
    """Workers pass over an older file without a word, and two files of one revision take turns in a roll."""
    status, problems = ask_workers(workers)
    for problem in problems:  # no refusal, or a gate whose workers are down could not be mended
        _warning(problem)
    if status and status["policy"]["digest"] != edition.digest:
        in_force = status["policy"]["revision"]
        if edition.policy.revision <= in_force:
            fail(
                f"{file} has revision {edition.policy.revision}, but the workers have another policy, of "
                f"revision {in_force}. Use that one, or give this one `revision: {in_force + 1}`",
                1,
            )


def _warn(document: Document, edition: Edition) -> int:
    now = time.time()
    warnings = [*rule_warnings(edition.policy, now), *setting_warnings(edition, now)]
    for warning in warnings:
        _warning(document.describe(warning))
    for reliance in trust_notes(edition.policy):
        typer.echo(f"note: {document.describe(reliance)}", err=True)
    return len(warnings)


def _warning(text: str) -> None:
    typer.echo(f"warning: {text}", err=True)
