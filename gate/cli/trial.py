"""`gate trial`: what the gate would have done with logged conversations."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import command, fail, is_typed, note
from gate.cli.log_input import LabelsOption, archive_of, counting, unreadable_in
from gate.cli.receipt_input import JsonOption, check_page
from gate.cli.terminal import print_table, printable
from gate.cli.what_if import NOT_ALL_JUDGED
from gate.evaluation.sources import Source
from gate.files import read_policy
from gate.policy.load import parse_policy
from gate.transcripts import page, results
from gate.transcripts.draft import DEFAULT_AGENT, Draft, draft_for
from gate.transcripts.labels import LabelFile
from gate.transcripts.playing import PER_DAY, Playing, play
from gate.transcripts.records import PIECE_BYTES

app = command()

_MOST_TOOLS = 30
_A_DRAFT = (
    "A draft saves typing, and finds no errors. It permits what the agent did, so try it on other logs too, "
    "and add the rules of your business."
)


@app.command()
def trial(
    context: typer.Context,
    logs: Annotated[
        list[Path],
        typer.Argument(
            help="OpenAI's or Anthropic's transcripts, OTLP JSON, or Langfuse's or LiteLLM's exports; "
            "- is standard input."
        ),
    ],
    policy: Annotated[
        Path | None, typer.Option(envvar="GATE_POLICY", help="The policy to try.", show_default="a draft")
    ] = None,
    draft: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a policy and its tests from the logs, and try it."),
    ] = None,
    labels: LabelsOption = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write the page here.")] = None,
    as_json: JsonOption = False,
    agent: Annotated[str | None, typer.Option(help="Play all the logs as this agent.")] = None,
    per_day: Annotated[
        int,
        typer.Option(min=1, max=10**9, help="The conversations of one day, where the logs have no times."),
    ] = PER_DAY,
    call_services: Annotated[
        bool,
        typer.Option(
            "--call-services", help="Send the logs to the policy's slow monitors and fact services."
        ),
    ] = False,
) -> None:
    """Play logged conversations through the gate, and show what it would have held, and why.

    Exits with 4 if some records could not be read.
    """
    if draft and is_typed(context, "policy"):
        fail("--policy and --draft cannot go together, as the draft is the policy that is tried; give one")
    edition = read_policy(policy) if policy and not draft else None
    _check_outputs(draft, report, [it for it in (*logs, policy, labels) if it])
    how = Playing(agent, LabelFile(labels), per_day, call_services)
    with ExitStack() as stack:
        archive = stack.enter_context(archive_of([Source(it, stack, PIECE_BYTES) for it in logs]))
        drafted = None
        if edition is None:
            with counting("Drafting", archive.threads) as advance:
                drafted = draft_for(archive, agent, advance)
            edition = parse_policy(drafted.policy.encode(), "the draft")
            how.nameless = DEFAULT_AGENT
        with counting("Playing", archive.passages) as advance:
            notes = play(archive, edition, how, advance)
        summary = results.summary_of(archive, per_day, notes + [_A_DRAFT] * bool(drafted))
        next_steps = [*_save(drafted, draft)] if drafted else []
        if report:
            with report.open("w", encoding="utf-8") as file:
                file.writelines(page.render(archive, summary, str(draft or policy or "a draft")))
        next_steps.append(
            f"The page is {report}." if report else "To see each call, add --report trial.html."
        )
        if as_json:
            sys.stdout.buffer.writelines(results.as_json(archive, summary))
        else:
            _print(summary, next_steps)
        for line in unreadable_in(archive):
            note(line)
    if summary.unreadable:
        raise typer.Exit(NOT_ALL_JUDGED)


def _tests_beside(draft: Path) -> Path:
    return draft.with_name(f"{draft.stem}.tests.yaml")


def _check_outputs(draft: Path | None, report: Path | None, inputs: list[Path]) -> None:
    """Before the long part."""
    check_page(report, inputs)
    if draft and (draft.is_dir() or not draft.parent.is_dir()):
        fail(f"--draft: {draft} must be a file in a folder that exists")
    for path in (draft, _tests_beside(draft)) if draft else ():
        if path.exists() or path.is_symlink():
            fail(f"--draft: will not overwrite {path}; to try a policy that you have, use --policy")
        if report and report.resolve() == path.resolve():
            fail(f"--report: {report} is where the draft goes")


def _save(drafted: Draft, path: Path | None) -> list[str]:
    if path is None:
        return ["To keep the draft, add --draft policy.yaml."]
    for place, text in ((path, drafted.policy), (_tests_beside(path), drafted.tests)):
        with place.open("x", encoding="utf-8") as file:
            file.write(text)
    return [f"The draft is {path}. Test it with: gate policy test {_tests_beside(path)} --policy {path}"]


def _print(summary: results.TrialSummary, next_steps: list[str]) -> None:
    typer.echo(f"{results.headline(summary)}, in {summary.conversations:,} conversations.\n")
    rows = [
        [
            name,
            *(f"{n:,}" for n in (it.total, it.granted, it.released, it.reviewed, it.repaired, it.declined)),
        ]
        for name, it in list(summary.tools.items())[:_MOST_TOOLS]
    ]
    title = "Tools" if len(summary.tools) <= _MOST_TOOLS else f"The {_MOST_TOOLS} most used tools"
    print_table(title, [""], ["calls", "granted", "pass", "person", "repair", "declined"], rows)
    rows = [
        [it.route, it.reason, results.reason_in_words(it.reason), f"{it.count:,}"] for it in summary.causes
    ]
    print_table("Why work was held", ["route", "reason", "because"], ["count"], rows)
    passed = (f"Passed over {count:,} {kind}." for kind, count in summary.passed_over.items())
    typer.echo(printable("\n".join([*results.findings(summary), *passed, *summary.notes, "", *next_steps])))
