"""What a reviewer needs beside a decision: the text of each claim, its arguments' sources, and its edits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from gate.messages.content import Turn
from gate.messages.ids import DecisionId
from gate.messages.jsontext import encode
from gate.monitors.provenance import Origin, origins
from gate.monitors.splitting import sentences, uncovered
from gate.view.packing import Json

DOUBTFUL_BELOW = 0.8
_MOST_SHOWN = 100


@dataclass(slots=True)
class ShownClaim:
    id: str
    text: str
    material: Json = field(default_factory=dict)
    """The claim as the agent sent it, with its evidence and samples."""
    p: float | None = None
    findings: list[Json] = field(default_factory=list)

    @property
    def is_doubtful(self) -> bool:
        return bool(self.findings) or (self.p is not None and self.p < DOUBTFUL_BELOW)


def listed_claims(proposal: Json) -> dict[str, Json]:
    return {str(it.get("id", at)): it for at, it in enumerate(proposal.get("claims", []), 1)}


def claims_of(proposal: Json, ids: list[str]) -> list[ShownClaim]:
    text = proposal.get("text", "")
    listed = listed_claims(proposal)
    parts = {} if listed else {str(at): it for at, it in enumerate(sentences(text), 1)}
    rest = uncovered(text, [it["text"] for it in listed.values() if it.get("text")])

    def shown(name: str) -> ShownClaim:
        if name in listed:
            return ShownClaim(name, listed[name].get("text", ""), listed[name])
        return ShownClaim(name, "" if name.startswith("action") else parts.get(name, rest or text))

    return [shown(name) for name in ids]


def scored_claims(decision: Json) -> list[ShownClaim]:
    claims = claims_of(decision["proposal"], [it["id"] for it in decision["claims"]])
    for claim, scored in zip(claims, decision["claims"], strict=True):
        claim.p = scored["p"]
        claim.findings = [it for it in decision["findings"] if it["claim"] == claim.id]
    return claims


def is_first_draft(decision: Json) -> bool:
    return DecisionId.parse(decision["decision_id"]).is_of(decision["digest"])


def sources_of(proposal: Json) -> list[Origin]:
    """As the gate's own monitor finds them. Free text has no single source, and is left out."""
    if "conversation" not in proposal or "action" not in proposal:
        return []
    turns = [Turn.model_validate(it) for it in proposal["conversation"]]
    found = origins(proposal["action"].get("arguments", {}), turns)
    return [it for it in found if it.sort != "text"][:_MOST_SHOWN]


class Edit(NamedTuple):
    author: str
    changes: list[tuple[str, str | None, str | None]]
    """Each field, with its old and its new value."""


def edits_of(versions: dict[str, Json], reviews: list[Json]) -> list[Edit]:
    editors = {it["decision_id"]: it["reviewer"] for it in reviews if it["verdict"] == "edit"}
    edits = []
    for before, after in pairwise(versions.values()):
        old, new = (_editable_values(it["proposal"]) for it in (before, after))
        if changes := [(it, old.get(it), new.get(it)) for it in {**old, **new} if old.get(it) != new.get(it)]:
            edits.append(
                Edit(
                    editors.get(before["decision_id"], f"the {before['route']} worker"), changes[:_MOST_SHOWN]
                )
            )
    return edits


def _editable_values(value: Json) -> dict[str, str]:
    return dict(_leaves({it: value[it] for it in ("text", "action", "claims") if it in value}, ""))


def _leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    if not (value and isinstance(value, dict | list)):
        yield path[1:], encode(value).decode()
        return
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, f"{path}.{name}")
