"""What an entailment model adds on RAGTruth's answers: alone, through the gate, and its CPU cost.

    python benchmarks/entailment.py FOLDER [--each 100]

FOLDER holds answers.jsonl.gz. The model reads each answer once; the gate's runs reuse its verdicts.
"""

import argparse
import gzip
import json
import math
import random
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

from gate import Gate
from gate.policy.slow import SlowMonitor
from gate.scorers.meaning import MeaningReader
from gate.scorers.nli import NliModel
from gate.scorers.request import AskedClaim, CitedText

MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MONITOR = {"scorer": "entailment", "model": MODEL, "required": True, "timeout": "10m"}
ORDERS = 5


class Remembering(NliModel):
    def __init__(self, name):
        super().__init__(name)
        self.verdicts = {}

    def judge(self, pairs, deadline):
        new = [pair for pair in pairs if pair not in self.verdicts]
        self.verdicts.update(zip(new, super().judge(new, deadline), strict=True))
        return [self.verdicts[pair] for pair in pairs]


def alone(rows, model, settings):
    """Each answer's entailment, and the CPU seconds that it took."""
    for row in rows:
        claim = AskedClaim(
            id="1", text=row["answer"], kind="fact", evidence=[CitedText(source="s", text=row["evidence"])]
        )
        started = time.process_time()
        score = MeaningReader(model, settings, math.inf).score([claim])["1"]["entailment"]
        yield score, time.process_time() - started


def through_the_gate(rows, slow, seed):
    """The probability that each answer had before its label came."""
    policy = {
        "version": 1,
        "consequences": {"high": 5},
        "routes": {"declined": {"cost": 1.2}},
        "families": {row["task"]: {"consequence": "high"} for row in rows},
        "agents": {"bot": {}},
        "audit_rate": 1,
        "monitors": {"slow": slow},
    }
    found = np.empty(len(rows))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.json").write_text(json.dumps(policy))
        with Gate.open(Path(folder, "policy.json")) as gate:
            for now, at in enumerate(random.Random(seed).sample(range(len(rows)), len(rows))):
                row, sender = rows[at], {"id": str(at), "agent": "bot"}
                proposal = sender | {"model": row["model"], "family": row["task"], "text": row["answer"]}
                proposal["evidence"] = [{"source": "passages", "text": row["evidence"]}]
                records = gate.handle("proposals", json.dumps(proposal), now=now)
                ending = next(it for it in records if it.topic in ("answer", "declined"))
                found[at] = json.loads(ending.value)["p_correct"]
                label = {"proposal_id": str(at), "source": "audit", "correct": not row["unsupported"]}
                gate.handle("outcomes", json.dumps(sender | label), now=now)
    return found


def main(folder, each):
    with gzip.open(Path(folder, "answers.jsonl.gz"), "rt") as file:
        everything = [json.loads(line) for line in file]
    tasks = sorted({row["task"] for row in everything})
    rows = [
        row
        for task in tasks
        for row in random.Random(0).sample([it for it in everything if it["task"] == task], each)
    ]
    settings = SlowMonitor.model_validate(MONITOR)
    model = Remembering(settings.model)
    scores, seconds = np.array(list(alone(rows, model, settings))).T
    with patch("gate.scorers.entailment.NliModel", lambda *_: model):
        without, with_it = (
            [through_the_gate(rows, slow, seed) for seed in range(ORDERS)]
            for slow in ({}, {"model": MONITOR})
        )
    truth, draw = np.array([not row["unsupported"] for row in rows]), np.random.default_rng(0)

    def area(runs, part):
        return np.mean([roc_auc_score(truth[part], run[part]) for run in runs])

    print(
        "| Task | Answers | Model alone | Gate without | Gate with | Gain, 95% interval | CPU s an answer |"
    )
    for task in [*tasks, "all"]:
        part = np.flatnonzero([task in ("all", row["task"]) for row in rows])
        resamples = draw.choice(part, (300, len(part)))
        low, high = np.percentile([area(with_it, it) - area(without, it) for it in resamples], [2.5, 97.5])
        print(
            f"| {task} | {len(part)} | {area([scores], part):.2f} | {area(without, part):.2f} "
            f"| {area(with_it, part):.2f} | {low:+.2f} to {high:+.2f} | {seconds[part].mean():.1f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--each", type=int, default=100, help="answers of each task")
    main(**vars(parser.parse_args()))
