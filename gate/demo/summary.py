"""Tells what happened in the demo."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from gate.demo.story import SWAP_AT, Chapter, DemoStory, StoryEvent
from gate.messages.receipts import ROUTES

_SHOWN = (
    ("answer", "low_risk"),
    ("retrieve", "least_loss"),
    ("verify", "least_loss"),
    ("human", "least_loss"),
    ("human", "no_grant"),
    ("declined", "denied"),
)
_TOLD = {
    "swapped": "A weaker model is swapped in under the same name. Nobody tells the gate.",
    "restored": "The engineer who was paged brings the old model back. Nobody tells the gate.",
    "warning": "Warning ({cause}) for {scope}: the gate asks for more audits.",
    "calibration_restored": "The earlier calibration fits again, and returns for {evidence[families]}.",
    "judge_changed": "The judge no longer errs as it did, so it is measured again.",
    "error_above_cap": "Audits find more errors than the cap allows.",
    "awaits_acceptance": "The withdrawal for {scope} stays.",
    "accuracy_fell": "Accuracy has fallen for {scope}, and the gate pages.",
    "resolved": "Accuracy is back for {scope}.",
    "withdrawn": "Withdrawn ({cause}) for {scope}: no more automatic answers.",
    "suspended": "Route {route} is suspended ({cause}) for {scope}.",
    "reinstated": "Reinstated ({cause}) for {scope}.",
}


def print_summary(console: Console, story: DemoStory) -> None:
    for title, table in (
        ("Some decisions, once the gate had learned", _decisions(story)),
        ("What happened", _events(story.events)),
        ("First routes in per cent, and loss per proposal", _chapters(story.chapters)),
    ):
        console.print(f"\n[bold]{title}[/]", table)
    console.print(
        "These figures are the simulation's truth; those in the report are estimates from labels. Wrong is "
        "the share of automatic answers, in per cent. Loss is what workers and reviewers cost, plus the "
        "stake of each wrong release or unreviewed refusal; ungated is that of releasing every draft. "
        "Withdrawal is a safety control, not a saving.",
        style="dim",
    )


def _table(*columns: str, numbers: tuple[str, ...] = ()) -> Table:
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in numbers:
        table.add_column(name, justify="right")
    return table


def _decisions(story: DemoStory) -> Table:
    table = _table("proposal", "calibrated", "route", "why")
    for proposal, receipt in (story.examples[kind] for kind in _SHOWN if kind in story.examples):
        action = proposal.get("action")
        content = f"voucher of {action['amount']} for {action['resource']}" if action else proposal["text"]
        calibrated = f"{receipt['p_correct']:.1%}" if receipt["claims"] else "-"
        table.add_row(content, calibrated, receipt["route"], _why(receipt))
    return table


def _why(receipt: dict[str, Any]) -> str:
    losses, reason = receipt["losses"], receipt["reason"]
    if receipt["path"] == "rule":
        rules = ", ".join(receipt["authority"]["rules"])
        return f"{reason}: by the rule {rules}" if rules else f"{reason}: confidence is not permission"
    if receipt["route"] == "answer":
        return f"{reason}: {losses['answer']:.2f} is less than any help costs"
    return f"{reason}: {losses[receipt['route']]:.2f}, against {losses['answer']:.2f} to answer"


def _events(events: list[StoryEvent]) -> Table:
    table = _table("proposal", "event")
    for event in events:
        alert = event.alert or {}
        scope = f"the family {alert['family']}" if alert.get("family") else "every family"
        told = _TOLD[alert["cause"] if alert.get("cause") in _TOLD else event.what].format(
            **{**alert, "scope": scope}
        )
        if quality := alert.get("evidence", {}).get("quality"):
            told += f" It is {quality}."
        if event.what == "withdrawn" and event.at >= SWAP_AT:
            told += f" That is {event.at - SWAP_AT:,} proposals after the swap."
        table.add_row(f"{event.at:,}", told)
    return table


def _chapters(chapters: list[Chapter]) -> Table:
    table = _table("", numbers=("n", *ROUTES, "wrong", "loss", "ungated"))
    whole = Chapter("all")
    for chapter in chapters:
        whole.proposals += chapter.proposals
        whole.first_routes += chapter.first_routes
        whole.automatic += chapter.automatic
        whole.wrong += chapter.wrong
        whole.loss += chapter.loss
        whole.ungated_loss += chapter.ungated_loss
    for chapter in (*chapters, whole):
        if count := chapter.proposals:
            shares = (f"{100 * chapter.first_routes[route] / count:.0f}" for route in ROUTES)
            wrong = f"{100 * chapter.wrong / chapter.automatic:.1f}" if chapter.automatic else "-"
            losses = (f"{loss / count:.2f}" for loss in (chapter.loss, chapter.ungated_loss))
            table.add_row(
                chapter.title, f"{count:,}", *shares, wrong, *losses, style="bold" * (chapter is whole)
            )
    return table
