"""`gate evaluate`: does this gate beat the cheap alternatives?"""

from pathlib import Path
from typing import Annotated

import typer

from gate.cli.case_input import TABLES, CaseOptions
from gate.cli.common import command, fail, is_typed
from gate.cli.receipt_input import (
    FilterOptions,
    JsonOption,
    ModelOption,
    check_page,
    print_json,
)
from gate.cli.terminal import print_table, printable
from gate.evaluation import summary
from gate.evaluation.page import render
from gate.evaluation.rivals import Thresholds
from gate.evaluation.wording import duration, figure, fraction, interval
from gate.messages.receipts import ROUTES

app = command()


@app.command()
def evaluate(
    context: typer.Context,
    past: CaseOptions,
    filters: FilterOptions,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write the report here.")] = None,
    as_json: JsonOption = False,
    model: ModelOption = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Judge the shadow decisions, where there are live ones too.")
    ] = False,
    thresholds: Annotated[
        tuple[float, float], typer.Option(metavar="REPAIR ANSWER", help="Of the fixed-thresholds rival.")
    ] = Thresholds(),
    policy: Annotated[
        Path | None,
        typer.Option(envvar="GATE_POLICY", help="The policy to replay under.", rich_help_panel=TABLES),
    ] = None,
) -> None:
    """Judge a gate by its receipts and outcomes, or by replaying labelled logs or a table of past cases.

    Exits with 0 for release, 1 for do not release, 3 for inconclusive, and 2 if the input cannot be read.
    """
    if not 0 <= thresholds[0] <= thresholds[1] <= 1:
        fail("--thresholds takes two probabilities, the lower first, such as 0.42 0.78")
    selection = filters.selection(model)
    with past.opened():
        check_page(report, past.files)
        if table := past.table():
            if filters != FilterOptions(agent=filters.agent) or model or shadow:
                fail("--since, --until, --model, --family, --action and --shadow are only for receipts")
            cases = past.of_table(table, filters.agent, policy)
        elif is_typed(context, "policy"):
            fail("--policy is for tables; to try another policy on receipts, use `gate replay --policy`")
        else:
            cases = past.of_receipts(selection, shadow)
        evaluation = summary.evaluate(cases, Thresholds(*thresholds))
        if report:
            report.write_text(render(evaluation), encoding="utf-8")
    if as_json:
        print_json(evaluation)
    else:
        _print(evaluation)
        typer.echo(f"\nThe report is {report}." if report else "\nFor charts, add --report report.html.")
    raise typer.Exit(evaluation.verdict.exit_code)


def _print(evaluation: summary.Evaluation) -> None:
    overall, work, evidence = evaluation.overall, evaluation.operations, evaluation.evidence
    typer.echo(f"{overall.cases:,} cases, {overall.labels:,} with a fair label. Ranges are 95% intervals.")
    typer.echo(f"Drafts that were right: {interval(overall.accuracy, '.1%')}\n")
    scores = {
        name: it for name, it in (("as stated", overall.stated), ("the gate's", overall.calibrated)) if it
    }
    measures = {"ECE": "ece", "Brier": "brier", "log loss": "log_loss", "AUROC": "auroc"}
    measures["AUROC within a family"] = "auroc_within_family"
    rows = [
        [name, *(interval(getattr(it, field)) for it in scores.values())] for name, field in measures.items()
    ]
    print_table("Calibration and discrimination", [""], list(scores), rows if scores else [])
    used = [route for route in ROUTES if any(it.routes[route] for it in overall.control)]
    rows = [
        [
            it.name,
            interval(it.loss),
            interval(it.gain),
            "/".join(f"{100 * it.routes[route]:.0f}" for route in used),
        ]
        for it in overall.control
    ]
    print_table(
        f"Loss per proposal, and the mix of {'/'.join(used)}", [""], ["loss", "the gate saves", "%"], rows
    )
    rows = [
        [
            name,
            f"{it.cases:,}",
            f"{it.labels:,}",
            figure(it.accuracy.value if it.accuracy else None, ".1%"),
            figure(it.calibrated.ece.value if it.calibrated else None),
            figure(it.calibrated.auroc.value if it.calibrated and it.calibrated.auroc else None),
            interval(it.control[0].loss),
        ]
        for name, it in evaluation.families.items()
    ]
    print_table(
        "Families", [""], ["cases", "labels", "right", "ECE", "AUROC", "loss"], rows if rows[1:] else []
    )
    rows = [
        [it.name, f"{it.coverage:.0%}", interval(it.alone), interval(it.unique)] for it in evaluation.signals
    ]
    print_table("Log loss that each signal saves", [""], ["present", "alone", "beside the others"], rows)
    lines = [
        f"Cost per proposal: {work.repair_cost:,.3f} for repairs, {work.review_cost:,.3f} for reviews.",
        f"Sent to a person: {fraction(work.reviewed)}.",
    ]
    if work.overturned.of:
        lines.append(f"Reviews that rejected or edited: {fraction(work.overturned)}.")
    if work.reviewers_disagree.of:
        lines.append(f"Reviewers who split on one version: {fraction(work.reviewers_disagree)}.")
    for route, ages in work.unresolved.items():
        lines.append(
            f"Still waiting on {route}: {ages.cases:,}, the oldest for {duration(ages.oldest_seconds)}."
        )
    if evidence.complaints or evidence.biased_labels:
        lines.append(
            f"Left out as biased: {evidence.complaints:,} complaints, {evidence.biased_labels:,} labels."
        )
    lines += [*evidence.notes, "", f"Verdict: {evaluation.verdict.decision}"]
    lines += [f"  {it.bearing:8}{it.text}" for it in evaluation.verdict.reasons]
    typer.echo(printable("\n".join(lines)))
