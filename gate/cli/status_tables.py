"""Lays out a status report for people."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import typer

from gate.cli.terminal import number, print_table
from gate.learning.status import (
    AgentStatus,
    CapStatus,
    FamilyStatus,
    HoldStatus,
    Interval,
    ModelStatus,
    every_hold,
)

Row = list[str]
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def print_status(report: dict[str, Any]) -> None:
    policy, now, agents = report["policy"], report["time"], report["agents"].items()
    mode = ", in shadow mode" if policy["shadow"] else ""
    moment = f"as of {_moment(now)} UTC" if now else "no input yet"
    typer.echo(f"Policy revision {policy['revision']} ({policy['digest'][:19]}){mode}; {moment}\n")
    print_table(
        "Agents",
        ("agent", "standing"),
        ("open", "reviews", "oldest", "audits", "last label"),
        (_agent_row(name, agent, now) for name, agent in agents),
    )
    print_table(
        "Holds",
        ("agent", "model", "family", "route", "cause", "id", "for", "ends"),
        (),
        ([name, *_hold_row(hold, now)] for name, agent in agents for hold in every_hold(agent["learning"])),
    )
    families = [found for name, agent in agents for found in _families(name, agent["learning"])]
    models = [
        ([name, model], it) for name, agent in agents for model, it in agent["learning"]["models"].items()
    ]
    amounts = f" and amounts in {policy['unit']}" if policy["unit"] else ""
    print_table(
        f"Recent scored proposals, with 95% intervals{amounts}",
        ("agent", "model", "since"),
        ("scored", "labels", "drafts right", "wrong stopped", "wrong released", "costs", "saving"),
        ([*scope, *_window_row(model)] for scope, model in models if model["figures"]["proposals"]),
    )
    print_table(
        "Recent scored proposals in shadow mode: what the gate would have done",
        ("agent", "model", "since"),
        ("seen", "answer", "repair", "person", "labels", "drafts right", "wrong held", "wrong released"),
        ([*scope, *_shadow_row(model, it)] for scope, model in models if (it := model["shadow"])),
    )
    print_table(
        "Calibration",
        ("agent", "model", "family"),
        ("seen", "labels", "right", "ECE", "Brier", "AUROC", "drift"),
        ([*scope, *_calibration_row(family, threshold)] for scope, family, threshold in families),
    )
    print_table(
        "Errors among automatic answers, by audits",
        ("agent", "family", "standing"),
        ("cap", "wrong", "95% interval", "audits"),
        ([name, *_cap_row(cap)] for name, agent in agents for cap in agent["learning"]["error_caps"]),
    )
    print_table(
        "Judges, against people",
        ("agent", "model", "judge", "used"),
        ("verdicts", "compared", "agrees", "catches wrong", "passes right"),
        ([name, *row] for name, agent in agents for row in _judge_rows(agent["learning"])),
    )
    print_table(
        "Learned repairs",
        ("agent", "model", "family", "route"),
        ("labels", "fixes", "spoils", "fails"),
        ([*scope, *row] for scope, family, _ in families for row in _repair_rows(family)),
    )
    print_table(
        "Routes",
        ("agent", "family", "route"),
        ("in flight", "done", "failed", "takes", "extra cost"),
        ([name, *_route_row(route)] for name, agent in agents for route in agent["routes"]),
    )


def _agent_row(name: str, agent: dict[str, Any], now: float) -> Row:
    learning: AgentStatus = agent["learning"]
    reviews, last = agent["reviews"], learning["last_outcome_at"]
    return [
        name,
        _standing(learning) + ", in shadow mode" * agent["shadow"],
        number(agent["open_cases"]),
        f"{reviews['depth']:,}/{number(reviews['capacity'])}",
        "-" if reviews["oldest_at"] is None else _span(now - reviews["oldest_at"]),
        number(learning["audit_rate"], ".1%"),
        "never" if last is None else f"{_span(now - last)} ago",
    ]


def _standing(learning: AgentStatus) -> str:
    models = learning["models"].values()
    notes = {"all": ["WITHDRAWN"], "part": ["PARTLY WITHDRAWN"], None: []}[learning["withdrawn"]]
    notes += sorted({f"{hold['route']} suspended" for hold in learning["holds"] if hold["route"]})
    notes += sorted({f"warning: {model['warning']}" for model in models if model["warning"]})
    notes += ["ERRORS ABOVE THE CAP"] * any(it["standing"] == "above" for it in learning["error_caps"])
    notes += ["ACCURACY FELL"] * bool(learning["falls"])
    notes += ["outcomes stopped"] * learning["silent"]
    return ", ".join(notes) or "good"


def _hold_row(hold: HoldStatus, now: float) -> Row:
    if hold["needs_operator"]:
        end = "by an operator"
    elif hold["awaits_acceptance"]:
        before, since = (_estimate(it, ".0%") for it in (hold["accuracy_before"], hold["accuracy_since"]))
        end = f"when accepted, or at {before} right again; now {since}"
    else:
        end = f"outcomes {hold['outcomes']:,}/{hold['outcomes_needed']:,}"
        if hold["recovery_needed"]:
            end += f", evidence {hold['recovery']:.1f}/{hold['recovery_needed']:.1f}"
    operator = hold["evidence"].get("operator")
    cause = f"{hold['cause']} {operator}" if operator else hold["cause"]
    if source := hold["evidence"].get("inherited_from"):
        cause += f", from {source}"
    cause += ", but no such model is in use" * hold["is_idle"]
    scope = [hold["model"] or "(all)", hold["family"] or "(all)", hold["route"] or "answer"]
    if hold["cause"] == "accuracy_fell":
        scope[-1] = "-"
    return [*scope, cause, hold["id"], _span(now - hold["since"]), end]


def _families(agent: str, learning: AgentStatus) -> Iterator[tuple[Row, FamilyStatus, float]]:
    for name, model in learning["models"].items():
        for family, report in model["families"].items():
            yield [agent, name, family], report, learning["drift_threshold"]


def _window_row(model: ModelStatus) -> Row:
    figures = model["figures"]
    return [
        _moment(model["window"]["since"] or 0),
        number(figures["proposals"]),
        number(figures["labels"]),
        _estimate(figures["accuracy"], ".0%"),
        _estimate(figures["wrong_stopped"]),
        _estimate(figures["wrong_released"]),
        number(sum(figures["costs"].values())),
        _estimate(figures["saving"]),
    ]


def _shadow_row(model: ModelStatus, shadow: dict[str, Any]) -> Row:
    return [
        _moment(model["window"]["since"] or 0),
        *(number(shadow[it]) for it in ("proposals", "automatic", "repairs", "reviews", "labels")),
        _estimate(shadow["accuracy"], ".0%"),
        _estimate(shadow["wrong_held"]),
        _estimate(shadow["wrong_released"]),
    ]


def _estimate(it: Interval | None, form: str = ",.0f") -> str:
    if it is None:
        return "too few labels"
    is_exact = it["high"] - it["low"] < 1e-6
    return f"{it['estimate']:{form}}" + ("" if is_exact else f" ({it['low']:{form}} to {it['high']:{form}})")


def _calibration_row(family: FamilyStatus, threshold: float) -> Row:
    return [
        number(family["proposals"]),
        number(family["labels"]),
        _estimate(family["accuracy_interval"], ".0%"),
        number(family["calibration_error"], ".3f"),
        number(family["brier"], ".3f"),
        number(family["auroc"], ".2f"),
        number(family["drift_evidence"] / threshold, ".0%"),
    ]


def _cap_row(cap: CapStatus) -> Row:
    shares = [
        number(cap["max_error"], ".1%"),
        number(cap["error"], ".1%"),
        f"{cap['low']:.1%} to {cap['high']:.1%}",
    ]
    return [cap["family"] or "(all)", cap["standing"].replace("_", " "), *shares, number(cap["audits"])]


def _judge_rows(learning: AgentStatus) -> Iterator[Row]:
    for name, model in learning["models"].items():
        for reporter, it in model["judges"].items():
            shares = [_estimate(share, ".0%") for share in it["intervals"].values()]
            counts = number(it["verdicts"]), number(it["compared"])
            yield [name, reporter, "yes" if it["useful"] else "no", *counts, *shares]


def _repair_rows(family: FamilyStatus) -> Iterator[Row]:
    for route, it in family["routes"].items():
        # Without labels the rates are only the prior's.
        rates = [number(rate if it["labels"] else None, ".0%") for rate in (it["fix"], it["spoil"])]
        name = f"{route} (suspended)" if it["suspended"] else route
        if it["labels"] or it["suspended"] or it["failure"] >= 0.05:
            yield [name, number(it["labels"]), *rates, number(it["failure"], ".0%")]


def _route_row(route: dict[str, Any]) -> Row:
    counts = [number(route[name]) for name in ("in_flight", "done", "failed")]
    seconds = "-" if route["seconds"] is None else _span(route["seconds"])
    return [route["family"], route["route"], *counts, seconds, number(route["extra_cost"], "+.3g")]


def _span(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"
