"""What each inline monitor is worth on real data, how often it blocks real prose, and what it costs.

python benchmarks/monitors.py DATA_FOLDER [auroc] [brier] [blocks] [cost]
"""

import csv
import gzip
import json
import math
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gate.learning.learner import Learner
from gate.learning.trace import Labels, Trace
from gate.messages.inputs import Proposal
from gate.monitors.base import Assessment
from gate.monitors.panel import Panel
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore

Row = dict[str, Any]
NOW = 1_800_000_000.0
MMLU_SIGNALS = ("token_probability", "sample_agreement", "sample_entropy")
OFF_BY_DEFAULT = ("novelty", "hedging", "ambiguity")
ORDERS = range(5)
POLICY = {
    "version": 1,
    "consequences": {"low": 1},
    "routes": {},
    "agents": {"bot": {}},
    "families": {"prose": {"split_sentences": True}},
    "monitors": {"signals": {"entailment": {"probability": True}}},
}


class Reader:
    def __init__(self, *enabled: str) -> None:
        fields = POLICY | {"monitors": POLICY["monitors"] | {"enabled": list(enabled)}}
        self.panel = Panel(policy_from(fields).policy, State(SqliteStore(None)))
        self._count = 0

    def read(self, thread_failures: int = 0, **fields: Any) -> Assessment:
        self._count += 1
        proposal = Proposal.model_validate({"id": self._count, "agent": "bot", **fields})
        assessment = self.panel.read(proposal, NOW, thread_failures=thread_failures)
        assert not assessment.failed, (assessment.failed, fields)
        return assessment

    def signals(self, **fields: Any) -> dict[str, float]:
        return self.read(**fields).readings[0].signals


def rows(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file] if ".jsonl" in path.name else list(csv.DictReader(file))


def show(data: str, names: str, cases: Iterable[tuple[dict[str, float], Any]]) -> None:
    """An absent signal counts as its neutral value, and the sign is the one that the monitor declares."""
    from sklearn.metrics import roc_auc_score  # here, as the tests import the rest without it

    signals, labels = zip(*((it, int(label)) for it, label in cases), strict=True)
    declared = Reader(*OFF_BY_DEFAULT).panel.signals
    for name in names.split():
        scores = [declared[name].sign * it.get(name, declared[name].neutral) for it in signals]
        present = sum(name in it for it in signals)
        print(f"{name:20} {data:34} {len(labels):6} {present:7} {roc_auc_score(labels, scores):6.3f}")


def logprobs(row: Row, most: float = 1.0) -> list[float]:
    return [math.log(min(most, max(float(row["token_prob"]), 1e-9)))]


def replies(episode: Row) -> Iterator[Row]:
    """Each reply of the airline agent, with the tool results that came before it as evidence."""
    evidence: list[Row] = []
    for message in episode["messages"]:
        if message["role"] == "tool" and message["content"]:
            evidence.append({"source": message["name"], "text": message["content"]})
        elif message["role"] == "assistant" and (message["content"] or "").strip():
            yield {"text": message["content"], "evidence": evidence[-100:] or None}


def auroc(data: Path) -> None:
    print(f"{'signal':20} {'data':34} {'cases':>6} {'present':>7} {'AUROC':>6}")
    read = Reader().signals
    answers = [
        it for it in rows(data / "stated-confidence-11-models/answers.csv.gz") if it["task"] != "halueval"
    ]
    cases = [(read(text="A", confidence=it["stated_confidence"]), it["correct"]) for it in answers]
    show("11 models", "confidence", cases)
    for name, most in (("3 models", 1.0), ("3 models, clipped at 0.99", 0.99)):
        cases = [
            (read(text="A", logprobs=logprobs(it, most)), it["correct"]) for it in answers if it["token_prob"]
        ]
        show(name, "token_probability", cases)
    show("MMLU", " ".join(MMLU_SIGNALS), mmlu(data))

    items = [it for it in rows(data / "retrieval-counterfactuals/items.csv.gz") if it["answer_none"].strip()]
    drafts = [
        (it["answer_none"], [it["answer_single"], it["answer_multi"]], it["correct_none"]) for it in items
    ]
    cases = [(read(text=text, samples=samples), label) for text, samples, label in drafts]
    show("open questions", "sample_agreement sample_entropy", cases)
    cases = [({"sample_agreement": samples.count(text) / 2}, label) for text, samples, label in drafts]
    show("open questions, by equal strings", "sample_agreement", cases)

    correct = {(it["task"], it["item_id"], it["model"]): it["correct"] for it in answers}
    reasonings = rows(data / "stated-confidence-11-models/reasoning.jsonl.gz")
    random.Random(0).shuffle(reasonings)
    for task in ("boolq", "lsat_ar"):
        readers: dict[str, Reader] = defaultdict(lambda: Reader(*OFF_BY_DEFAULT))
        cases = [
            (
                readers[it["model"]].signals(text=it["reasoning"]),
                correct[task, str(it["item_id"]), it["model"]],
            )
            for it in reasonings
            if it["task"] == task and it["reasoning"].strip()
        ]
        show(f"reasoning, {task}", "hedging ambiguity novelty arithmetic", cases)

    read = Reader(*OFF_BY_DEFAULT).signals
    cases = [
        (read(text=it["claim"], signals={"entailment": float(it["entailment"])}), it["supported"])
        for it in rows(data / "claims-xsum-entailment/claims.csv")
    ]
    show("XSum", "signals.entailment novelty", cases)

    cases = []
    for episode in rows(data / "tau-bench-airline/episodes.jsonl.gz"):
        values = defaultdict(list)
        for reply in replies(episode):
            for name, value in read(**reply).items():
                values[name].append(value)
        cases.append(({name: sum(it) / len(it) for name, it in values.items()}, episode["success"]))
    show("airline episodes, mean of replies", "evidence_coverage arithmetic inputs_supported hedging", cases)

    cases = []
    for episode in rows(data / "intercode-retries/episodes.jsonl.gz"):
        for failures, step in enumerate(it for it in episode["steps"] if it["is_attempt"]):
            cases.append((read(text="A", thread_failures=failures), step["reward"] == 1))
            if step["reward"] == 1:
                break
    show("InterCode attempts", "thread_failures", cases)


def mmlu(data: Path) -> list[tuple[dict[str, float], bool]]:
    read = Reader().signals
    return [
        (read(text=it["answer"], samples=list(it["samples"]), logprobs=logprobs(it)), it["correct"] == "1")
        for it in rows(data / "mmlu-prompt-agreement/items.csv")
    ]


def online_brier(cases: list[tuple[dict[str, float], bool]], only: str | None, seed: int) -> float:
    """In a shuffled order, the gate's own learner predicts each case and is then told its label."""
    state = State(SqliteStore(None))
    learner = Learner(policy_from(POLICY).policy, state, Reader().panel.signals, lambda alert: None)
    total = 0.0
    for signals, correct in random.Random(seed).sample(cases, len(cases)):
        scope = learner.scope("bot", None, "default", NOW)
        look = learner.predict_draft(scope, [signals if only is None else {only: signals[only]}])[0]
        total += (look.p - correct) ** 2
        trace = Trace(scope, "low", {"text": look}, audit_probability=1.0, audited=True)
        learner.learn(trace, Labels(correct, None, {"text": correct}), None, NOW)
    return total / len(cases)


def brier(data: Path) -> None:
    cases = mmlu(data)
    for only in (*MMLU_SIGNALS, None):
        scores = [online_brier(cases, only, seed) for seed in ORDERS]
        print(
            f"{only or 'combined':20} mean {sum(scores) / len(scores):.5f}:", *(f"{it:.4f}" for it in scores)
        )


def corpora(data: Path) -> dict[str, list[Row]]:
    def texts(path: str, *columns: str) -> list[Row]:
        return [{"text": row[it]} for row in rows(data / path) for it in columns if row[it].strip()]

    airline = [reply for it in rows(data / "tau-bench-airline/episodes.jsonl.gz") for reply in replies(it)]
    return {
        "short answers": texts("retrieval-counterfactuals/items.csv.gz", "answer_none", "answer_multi"),
        "news summaries": texts("claims-xsum-entailment/claims.csv", "claim"),
        "reasoning": texts("stated-confidence-11-models/reasoning.jsonl.gz", "reasoning"),
        "airline replies": [{"text": it["text"]} for it in airline],
        "airline replies with evidence": airline,
    }


def blocks(data: Path) -> None:
    for name, proposals in corpora(data).items():
        reader = Reader()
        found = [
            [it for it in reader.read(**fields).readings[0].findings if it.blocks] for fields in proposals
        ]
        codes = Counter(it.code for findings in found for it in findings)
        print(f"{name}: {sum(map(bool, found))} of {len(found)} blocked {dict(codes)}")
        for detail in sorted({it.detail for findings in found for it in findings}):
            print(f"    {detail}")


def microseconds(fields: Row, repeats: int) -> float:
    panel = Panel(policy_from(POLICY | {"monitors": {}}).policy, State(SqliteStore(None)))
    proposals = [Proposal.model_validate({"id": at, "agent": "bot", **fields}) for at in range(repeats)]
    best = math.inf
    for _ in range(3):
        start = time.process_time()
        failed = [panel.read(proposal, NOW).failed for proposal in proposals]
        best = min(best, time.process_time() - start)
    assert not any(failed)
    return best / repeats * 1e6


def hostile(size: int) -> dict[str, Row]:
    units = [
        "1+",
        "1+1=2 ",
        "2*3=7\n",
        "(",
        "1,",
        "9",
        "`",
        "```a",
        '"a',
        " 'a",
        "a. ",
        " ",
        "\n",
        "a.",
        "\ufdfa",
    ]
    units += [
        "i fixed tests pass ",
        "changed the test to match ",
        "1 passed ",
        "1 a ",
        "9^9^9=1 ",
        "1 = 2 + ",
    ]
    shapes: dict[str, Row] = {}
    for unit in units:
        text = "1+1=2 x " + unit * (size // len(unit.encode()))
        half = text[: len(text) // 2]
        shapes[f"{unit!r} as a report"] = {"text": text, "kind": "completion"}
        shapes[f"{unit!r} in sentences"] = {
            "text": "It is 3*40=120. " * (size // 1_400) + half,
            "family": "prose",
            "kind": "completion",
            "evidence": [{"text": half}],
        }
        claims = [{"text": unit * 3 + str(at)} for at in range(size // 1_400)]
        shapes[f"{unit!r} with claims"] = {"text": half, "claims": claims, "samples": [half]}
    return shapes


def cost(data: Path) -> None:
    sentence = "You are within the refund window, so I am refunding 40 euros."
    evidence = [{"source": "terms/v7", "text": "Refunds within 30 days.", "stance": "supports"}]
    everything = {"logprobs": [-0.02, -0.4], "samples": ["30 days", "14 days"], "evidence": evidence}
    shapes = {
        "one word": {"text": "Paris"},
        "one sentence": {"text": sentence},
        "with logprobs, samples, evidence": {"text": sentence, **everything},
        "a sum": {"text": "3 x $19.99 = $59.97"},
        "a report": {"text": "All tests pass.\n12 passed in 0.3s", "kind": "completion"},
    }
    costs = {name: microseconds({"confidence": 0.9, **fields}, 3_000) for name, fields in shapes.items()}
    for name, took in costs.items():
        print(f"{name:34} {took:7.1f} us {took / costs['one word']:5.1f}x")
    small, large = hostile(64_000), hostile(256_000)
    times = sorted(((microseconds(fields, 1), name) for name, fields in large.items()), reverse=True)
    print(f"{len(times)} hostile shapes of 256 KB: median {times[len(times) // 2][0] / 1e3:.0f} ms")
    for took, name in times[:8]:
        print(f"    {name:44} {took / 1e3:6.0f} ms, {took / microseconds(small[name], 1):.1f}x that of 64 KB")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for part in (auroc, brier, blocks, cost):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(Path(sys.argv[1]))
