"""The policy and the proposals that every contender gets."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

START = 1_800_000_000.0
AGENTS = tuple(f"assistant-{number}" for number in range(8))

_GOODS = ("kettle", "toaster", "blender", "heater", "printer", "monitor", "lamp", "drill", "scanner", "fan")
_TOWNS = ("Leeds", "Ghent", "Porto", "Turin", "Malmo", "Graz", "Lyon", "Brno", "Cork", "Basel", "Split")


def policy(agents: Sequence[str] = AGENTS) -> dict[str, Any]:
    """Every monitor is at its default. The waits outlast any run, so that no case expires in one."""
    return {
        "version": 1,
        "consequences": {"low": 1, "medium": 6, "high": 25},
        "routes": {
            "retrieve": {"cost": 0.4, "timeout": "8h"},
            "verify": {"cost": 0.8, "timeout": "8h"},
            "human": {"cost": 3, "timeout": "8h"},
        },
        "families": {"delivery": {"consequence": "low"}, "warranty": {"consequence": "medium"}},
        "agents": {agent: {} for agent in agents},
        "limits": {"open_cases": 10_000_000},
        "audit_rate": 0.05,
    }


def write_policy(folder: Path, fields: dict[str, Any] | None = None) -> Path:
    path = folder / "policy.yaml"
    path.write_text(yaml.safe_dump(fields or policy()))
    return path


def proposal(draw: random.Random, agent: str, family: str) -> dict[str, Any]:
    """Three claims that cover the text, one with evidence: about 700 bytes. No two texts are alike."""
    good, order, days = draw.choice(_GOODS), draw.randrange(10**6), draw.randrange(14, 90)
    sentences = (
        f"Order {order} left our {draw.choice(_TOWNS)} depot this morning.",
        f"You can return the {good} within {days} days.",
        f"The courier will bring it to {draw.choice(_TOWNS)} on Friday.",
    )
    claims: list[dict[str, Any]] = [
        {"id": name, "text": sentence, "confidence": draw.randrange(90, 100) / 100}
        for name, sentence in zip(("sent", "returns", "arrival"), sentences, strict=True)
    ]
    claims[1]["evidence"] = [
        {"source": "terms/v7", "text": f"Return a {good} within {days} days.", "stance": "supports"}
    ]
    return {
        "id": f"{draw.getrandbits(64):016x}",  # in no order, like UUIDs: the store's worst case
        "agent": agent,
        "model": "shop-model",
        "family": family,
        "text": " ".join(sentences),
        "confidence": draw.randrange(85, 100) / 100,
        "claims": claims,
        "metadata": {"channel": "chat", "locale": "en"},
    }


def proposals(
    count: int, seed: int = 0, agents: Sequence[str] = AGENTS, high_stakes: float = 0.2
) -> Iterator[tuple[str, bytes]]:
    """Each one's agent and bytes. Those with higher stakes are sent for repair, and stay open."""
    draw = random.Random(seed)
    for number in range(count):
        agent = agents[number % len(agents)]
        family = "warranty" if draw.random() < high_stakes else "delivery"
        yield agent, json.dumps(proposal(draw, agent, family)).encode()
