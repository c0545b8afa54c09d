"""Finds the text behind each claim id that the gate reports."""

from dataclasses import dataclass, field

from gate.console.intake import Json
from gate.monitors.splitting import sentences, uncovered

DOUBTFUL_BELOW = 0.8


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
    """A decision's id holds the end of its draft's digest."""
    return bool(decision["decision_id"].split("-")[1] == decision["digest"][-8:])
