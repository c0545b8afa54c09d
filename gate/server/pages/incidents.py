"""What is wrong with each agent, in plain words: what changed, the evidence, and what to do."""

from statistics import fmean
from typing import NamedTuple

from gate.server.pages.text import words
from gate.view import cases
from gate.view.index import Index
from gate.view.packing import Json

_CHANGED = {
    "miscalibration": "Its drafts have become wrong more often than the gate predicted.",
    "dead_signal": "Its signals have stopped telling right drafts from wrong ones.",
    "low_accuracy": "Its drafts are right less often than the policy's min_accuracy.",
    "accuracy_fell": "Its drafts are right less often than they were. It still answers.",
    "repair_failing": "This repair fails, expires or has stopped fixing drafts.",
    "outcomes_silent": "Audits have gone unanswered, so the gate cannot see drift.",
}
_TO_DO = {
    "miscalibration": "Look for a new model, prompt, index or kind of request then, and roll it back.",
    "dead_signal": "Look for a constant confidence, lost log-probabilities or a broken scorer.",
    "low_accuracy": "Mend or roll back the agent.",
    "accuracy_fell": "Look for a new model, prompt or index then. Roll it back, or accept the new level.",
    "repair_failing": "Check this route's workers and what they depend on.",
    "outcomes_silent": "Answer the audits, and look on dead-letter for refused outcomes.",
    "operator": "Ask them before you reinstate it.",
}
_WARNINGS = {
    "signal_shift": "its scores have shifted",
    "repairs_disagree": "repairs change its drafts more often",
    "drift_suspected": "recent labels hint at drift",
    "judge_shift": "a judge fails more of its drafts",
    "complaints_rising": "complaints have risen",
}
_FULL_QUEUE = 0.8
_LABELS_PER_POINT, _MOST_POINTS = 10, 16
_LEFT, _RIGHT, _TOP, _BOTTOM = 8, 592, 8, 152


class Incident(NamedTuple):
    hold: Json
    changed: str
    to_do: str


class Plot(NamedTuple):
    """In the picture's own units."""

    observed: list[tuple[float, float]]
    predicted: list[tuple[float, float]]
    marks: list[float]
    first: float
    last: float
    top: float
    labels: int


class Card(NamedTuple):
    name: str
    agent: Json
    incidents: list[Incident]
    warnings: list[str]
    plot: Plot | None

    @property
    def is_calm(self) -> bool:
        return not (self.incidents or self.warnings)


def cards(status: Json, index: Index) -> list[Card]:
    found = []
    for name, agent in status.get("agents", {}).items():
        holds = agent["learning"]["holds"] + agent["learning"]["falls"]
        incidents = [Incident(it, _changed(it), _to_do(it)) for it in holds]
        warnings = _warnings(agent)
        since = [it.hold["since"] for it in incidents if not it.hold["is_idle"]]
        found.append(
            Card(
                name,
                agent,
                incidents,
                warnings,
                _plot(cases.labels(index, name), since) if since or warnings else None,
            )
        )
    return sorted(
        found, key=lambda it: (not it.agent["learning"]["withdrawn"], not it.incidents, not it.warnings)
    )


def _changed(hold: Json) -> str:
    evidence = hold["evidence"]
    said = [_CHANGED.get(hold["cause"], "")]
    if "inherited_from" in evidence:
        said = [f"It took this over from the model {evidence['inherited_from']}, as a new name does.", *said]
    if "operator" in evidence:
        note = f": “{evidence['note']}”" if "note" in evidence else ", with no note."
        said.append(f"By {evidence['operator']}{note}")
    if {"recent_error", "predicted_error"} <= evidence.keys() and hold["route"] is None:
        said.append(
            f"{evidence['recent_error']:.0%} of recent labels were wrong, "
            f"against {evidence['predicted_error']:.0%} predicted."
        )
    if {"accuracy", "min_accuracy"} <= evidence.keys():
        said.append(
            f"{evidence['accuracy']:.0%} were right, against a floor of {evidence['min_accuracy']:.0%}."
        )
    return " ".join(filter(None, said))


def _to_do(hold: Json) -> str:
    advice = _TO_DO.get(hold["cause"], "")
    if hold["needs_operator"] and hold["cause"] not in ("operator", "accuracy_fell"):
        return f"{advice} Then reinstate it here: it will not end by itself."
    if hold["route"]:
        return f"{advice} Then you may reinstate it here."
    if hold["needs_operator"] or hold["cause"] == "outcomes_silent":
        return advice
    return f"{advice} Keep labelling reviews and audits: they show when it is as good as before."


def _warnings(agent: Json) -> list[str]:
    learning, reviews, found = agent["learning"], agent["reviews"], []
    for name, model in learning["models"].items():
        if cause := model["warning"]:
            found.append(
                f"Audits of {name} are raised, as {_WARNINGS.get(cause, words(cause))}. Answer them soon."
            )
    for cap in learning["error_caps"]:
        if cap["standing"] == "above":
            found.append(
                f"{cap['error']:.1%} of automatic answers are wrong, above the cap of {cap['max_error']:.1%}."
            )
    if learning["silent"]:
        found.append("Outcomes have stopped. Answer the audits, or the agent will be withdrawn.")
    if reviews["depth"] > _FULL_QUEUE * reviews["capacity"]:
        found.append("Its review queue is nearly full. Beyond that, work is declined.")
    return found


def _plot(labels: list[tuple[float, float, bool]], since: list[float]) -> Plot | None:
    """Each point has the same number of labels."""
    count = min(len(labels) // _LABELS_PER_POINT, _MOST_POINTS)
    if count < 2:
        return None
    groups = [labels[at * len(labels) // count : (at + 1) * len(labels) // count] for at in range(count)]
    means = [[fmean(column) for column in zip(*group, strict=True)] for group in groups]
    first, last = labels[0][0], max([labels[-1][0], *since])
    top = min(round(max(1 - min(p, right) for _, p, right in means) + 0.06, 1), 1.0)

    def x(time: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (time - first) / (last - first or 1), 1)

    def y(right: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (1 - right) / top, 1)

    observed, predicted = ([(x(it[0]), y(it[column])) for it in means] for column in (2, 1))
    return Plot(observed, predicted, [x(it) for it in since if it >= first], first, last, top, len(labels))
