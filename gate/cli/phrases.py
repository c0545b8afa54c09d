"""`gate feedback phrases`: fit an audience's phrases to past cases."""

import math
from pathlib import Path
from typing import Annotated

import typer
import yaml

from gate.cli.case_input import AgentOption, CaseOptions
from gate.cli.common import fail, note
from gate.evaluation.wording import interval
from gate.feedback.phrases import FairLabel, fit, labelled_of, usage_of
from gate.files import read_policy
from gate.messages.problems import suggest
from gate.policy.audiences import SHIPPED, Term


def phrases(
    past: CaseOptions,
    audience: Annotated[str, typer.Option(help=f"{', '.join(SHIPPED)}, or one of the policy's.")] = "general",
    policy: Annotated[
        Path | None,
        typer.Option(envvar="GATE_POLICY", help="For your own audiences, and to replay a table under."),
    ] = None,
    agent: AgentOption = None,
    family: Annotated[str | None, typer.Option(help="Only this family.")] = None,
) -> None:
    """Fit an audience's phrases to receipts and outcomes, or to a table, and print them for the policy."""
    known = SHIPPED | (read_policy(policy).policy.audiences if policy else {})
    if audience not in known:
        fail(f"--audience: {audience!r} is not one of {', '.join(known)}{suggest(audience, known)}")
    labelled = labelled_of(cases := past.cases(agent, policy), family)
    for remark in cases.notes:
        note(remark)
    typer.echo(_as_policy(audience, known[audience], labelled))


def _as_policy(name: str, audience: list[Term], labelled: FairLabel) -> str:
    fitted = fit(audience, labelled)
    lines = [f"# Fitted to {len(labelled.p):,} labels. Ranges are 95% intervals.", "audiences:"]
    lines.append(f"  {_yaml(name)}:")
    for term, labels, share, right in usage_of(fitted, labelled):
        is_outside = right is not None and not term.band[0] <= right.value <= term.band[1]
        figures = f"{share:.1%} of cases; {interval(right, '.1%')} right, of {labels:,} labels"
        lines.append(f"    # {figures if labels else 'No case'}{': OUTSIDE ITS BAND' if is_outside else ''}")
        lines.append(f"    - {_yaml(term.model_dump(exclude_none=True))}")
    kept = {term.phrase for term in fitted}
    lines += [
        f"    # Left out, since the labels do not support it: {_yaml(term.phrase)}"
        for term in audience
        if term.phrase not in kept
    ]
    return "\n".join(lines)


def _yaml(value: object) -> str:
    """On one line."""
    text: str = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf)
    return text.strip()[1:-1]
