"""The policy and the proposals that every contender gets."""

import gzip
import json
import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from gate.messages.jsontext import encode
from gate.messages.turns import turns_of

AGENTS = tuple(f"assistant-{number}" for number in range(8))
ROUTES = ("answer", "retrieve", "verify", "human", "declined")

Messages = Sequence[tuple[str, bytes]]

_GOODS = ("kettle", "toaster", "blender", "heater", "printer", "monitor", "lamp", "drill", "scanner", "fan")
_TOWNS = ("Leeds", "Ghent", "Porto", "Turin", "Malmo", "Graz", "Lyon", "Brno", "Cork", "Basel", "Split")
_READS = (
    *("get_reservation_details", "get_user_details", "get_flight_status", "list_all_airports", "calculate"),
    *("search_direct_flight", "search_onestop_flight", "transfer_to_human_agents"),
)
_WRITES = (
    *("book_reservation", "cancel_reservation", "send_certificate"),
    *("update_reservation_flights", "update_reservation_baggages", "update_reservation_passengers"),
)


def policy(agents: Sequence[str] = AGENTS) -> dict[str, Any]:
    """Every monitor is at its default. The waits outlast any run, so that no case expires in one."""
    return {
        "version": 1,
        "consequences": {"slight": 0.1, "low": 1, "medium": 6, "high": 25},
        "routes": {
            "retrieve": {"cost": 0.4, "timeout": "8h"},
            "verify": {"cost": 0.8, "timeout": "8h"},
            "human": {"cost": 3, "timeout": "8h"},
        },
        "families": {
            "delivery": {"consequence": "low"},
            "warranty": {"consequence": "medium"},
            "tools": {"consequence": "slight"},
        },
        "actions": {name: {"consequence": "slight"} for name in _READS}
        | {name: {"consequence": "medium"} for name in _WRITES},
        "grants": [{"id": "tools", "agent": list(agents), "action": [*_READS, *_WRITES]}],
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


def tool_calls(data: Path, count: int, seed: int = 0, *, all_new: bool = False) -> Messages:
    """Real calls, each with the system prompt and the conversation so far. Episodes are shuffled.

    The episodes repeat 50 tasks, and a long run repeats the episodes, which would flatter a host that
    remembers turns. So each thread's turns end in blanks of its own, and only the system prompt is shared.
    With `all_new` each call's do, as if the host had not seen the thread before.
    """
    folder = data / "tau2-strong-agents"
    if not (folder / "episodes.jsonl.gz").is_file():
        raise SystemExit(f"The real tool calls are missing from {folder}; see --data.")
    draw, episodes, messages = random.Random(seed), _episodes(folder), []
    while len(messages) < count:
        for number, calls in enumerate(draw.sample(episodes, len(episodes))):
            agent, thread = AGENTS[number % len(AGENTS)], f"{draw.getrandbits(64):016x}"
            for at, call in enumerate(calls[: count - len(messages)]):
                if all_new or at == 0:
                    blanks = "".join(draw.choices(" \t", k=14))
                prompt, *turns = call["conversation"]
                turns = [it | {"content": it.get("content", "") + blanks} for it in turns]
                fields = {"id": f"{draw.getrandbits(64):016x}", "agent": agent, "thread": thread} | call
                messages.append((agent, encode(fields | {"conversation": [prompt, *turns]})))
    return messages


@cache
def _episodes(folder: Path) -> list[list[dict[str, Any]]]:
    """A call that an episode repeats counts once, or one model's endless loops would be half of the load."""
    prompt = {"role": "system", "content": (folder / "policy-airline.md").read_text(encoding="utf-8")}
    episodes = []
    for episode in _rows(folder / "episodes.jsonl.gz"):
        turns, calls = [*map(_without_ids, turns_of([prompt, *episode["messages"]]))], {}
        for at, turn in enumerate(turns):
            for call in turn.get("tool_calls", ()):
                fields = {
                    "model": episode["run"],
                    "family": "tools",
                    "action": call,
                    "conversation": turns[:at],
                }
                calls.setdefault(encode(call), fields)
        episodes.append(list(calls.values()))
    return episodes


def _without_ids(turn: dict[str, Any]) -> dict[str, Any]:
    """The release refuses the ids that tie a result to its call."""
    kept = {name: turn[name] for name in turn if name in ("role", "content", "name", "error")}
    calls = [{name: it[name] for name in it if name != "id"} for it in turn.get("tool_calls", ())]
    return kept | {"tool_calls": calls} if calls else kept


def long_thread(data: Path, turns: int, seed: int = 0) -> Messages:
    """A call after each turn of 1 KB. The user's words and the tools' results are real."""
    draw, conversation, messages = random.Random(seed), [], []
    said = [
        it for episode in _rows(data / "tau2-strong-agents/episodes.jsonl.gz") for it in episode["messages"]
    ]
    words = " ".join(it["content"] for it in said if it["role"] == "user" and it["content"])
    results = [
        it["content"] for it in said if it["role"] == "tool" and 900 < len(it["content"] or "") < 1_100
    ]
    results = [it for it in dict.fromkeys(results) if "reservation_id" in json.loads(it)]
    for number, result in enumerate(draw.choices(results, k=turns)):
        booking = f"Z{draw.randrange(10**5):05}"
        if number % 2:
            record = json.loads(result) | {"reservation_id": booking}
            conversation.append({"role": "tool", "name": _READS[0], "content": json.dumps(record)})
        else:
            start = draw.randrange(len(words) - 1_000)
            conversation.append({"role": "user", "content": f"{words[start : start + 980]} It is {booking}."})
        fields = {"id": f"{seed}-{number}", "agent": AGENTS[0], "family": "tools", "thread": f"long-{seed}"}
        action = {"name": _READS[0], "arguments": {"reservation_id": booking}}
        messages.append((AGENTS[0], encode(fields | {"action": action, "conversation": conversation})))
    return messages


def real(data: Path, count: int, high_stakes: float = 0.2) -> dict[str, Messages]:
    """Up to `count` of each kind, in which no text comes twice: repeats would flatter compression."""
    answers, episodes = (
        data / "ragtruth-answers/answers.jsonl.gz",
        data / "tau-bench-airline/episodes.jsonl.gz",
    )
    if not (answers.is_file() and episodes.is_file()):
        print(f"\nReal text is left out, as {answers} or {episodes} is missing; see --data.")
        return {}
    draw = random.Random(0)
    turns = (turn for episode in _rows(episodes) for turn in episode["messages"])
    drafts = {
        "RAG claims": [_three_claims(draw, row) for row in _rows(answers)],
        "Airline replies": [{"text": it["content"]} for it in turns if it["role"] == "assistant"],
    }
    loads = {}
    for name, found in drafts.items():
        distinct = list({it["text"]: it for it in found if it["text"]}.values())
        loads[name] = []
        for number, draft in enumerate(draw.sample(distinct, min(count, len(distinct)))):
            agent = AGENTS[number % len(AGENTS)]
            fields = proposal(draw, agent, "warranty" if draw.random() < high_stakes else "delivery")
            del fields["claims"]
            loads[name].append((agent, json.dumps(fields | draft).encode()))
    return loads


def mean_size(messages: Messages) -> str:
    return f"{sum(len(value) for _, value in messages) / len(messages):,.0f}"


def _three_claims(draw: random.Random, row: dict[str, Any]) -> dict[str, Any]:
    """The shape of `proposal`: an answer's first sentences, one with a sentence of its source as evidence."""
    sentences, sources = (
        re.findall(r"\w[^\n]{20,300}?[.!?](?=\s|$)", row[it]) for it in ("answer", "evidence")
    )
    claims: list[dict[str, Any]] = [
        {"id": f"c{number}", "text": sentence, "confidence": draw.randrange(90, 100) / 100}
        for number, sentence in enumerate(sentences[:3])
    ]
    if claims and sources:
        claims[0]["evidence"] = [{"source": row["group"], "text": draw.choice(sources), "stance": "supports"}]
    return {"text": " ".join(sentences[:3]), "claims": claims}


@cache
def _rows(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]
