"""Relates what an operator names to what the gate knows."""

from gate.learning.status import HoldStatus, every_hold
from gate.view.packing import Json


def known_names(status: Json) -> dict[str, list[str]]:
    agents = status.get("agents", {})
    models = [it for agent in agents.values() for it in agent["learning"]["models"].items()]
    return {
        "agent": list(agents),
        "model": sorted({name for name, _ in models}),
        "family": sorted({family for _, model in models for family in model["families"]}),
    }


def hold_named(command: Json, status: Json) -> HoldStatus | None:
    agent = status.get("agents", {}).get(command["agent"])
    holds = every_hold(agent["learning"]) if agent else []
    return next((it for it in holds if it["id"] == command["hold"]), None)
