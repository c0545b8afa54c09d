"""AUROC of the entailment monitor's signals on the XSum hallucination annotations (Maynez et al., 2020).

    python tests/scorers/measure_entailment.py FOLDER [ARTICLES]

FOLDER holds claims.csv. Its `entailment` column comes from the authors' model, which read the articles. The
articles are not in the file, so our model reads each summary against the other summaries of the same article.
"""

import csv
import math
import random
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from gate.monitors.slow import slow_signals
from gate.policy.slow import SlowMonitor
from gate.scorers.meaning import Reader
from gate.scorers.nli import NliModel
from gate.scorers.request import AskedClaim, Passage

LABELS = ("supported", "factual")


def report(name, articles, score):
    """Prints each label's AUROC, with a 95% interval from resampling whole articles."""
    rows = [row for article in articles for row in article]
    owner = [at for at, article in enumerate(articles) for _ in article]
    scores = [score(row) for row in rows]
    draws = np.random.default_rng(0).multinomial(len(articles), [1 / len(articles)] * len(articles), 500)
    cells = []
    for label in LABELS:
        truth = [int(row[label]) for row in rows]
        resampled = [roc_auc_score(truth, scores, sample_weight=draw[owner]) for draw in draws]
        low, high = np.percentile(resampled, [2.5, 97.5])
        cells.append(f"{label} {roc_auc_score(truth, scores):.3f} ({low:.2f} to {high:.2f})")
    print(f"{name:<24} {len(rows):>5} claims  {'  '.join(cells)}", flush=True)


def score_against_each_other(model, settings, article):
    claims = []
    for row in article:
        others = [other["claim"] for other in article if other is not row]
        evidence = [Passage(text=text) for text in others]
        claims.append(AskedClaim(id=row["system"], text=row["claim"], evidence=evidence, samples=others))
    scores = Reader(model, settings, math.inf).score(claims)
    for row in article:
        row["ours"] = scores[row["system"]]


def main(folder, count=150):
    by_article = defaultdict(list)
    with (Path(folder) / "claims.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            by_article[row["bbcid"]].append(row)
    articles = list(by_article.values())
    report("authors' entailment", articles, lambda row: float(row["entailment"]))

    settings = SlowMonitor(scorer="entailment")
    model = NliModel(settings.model)
    chosen = random.Random(0).sample(articles, int(count))
    started = time.process_time()
    for article in chosen:
        score_against_each_other(model, settings, article)
    pairs = sum(len(article) * (len(article) - 1) for article in chosen)
    print(f"{settings.model}: {(time.process_time() - started) / pairs:.2f} CPU seconds a pair of sentences")
    for name, signal in slow_signals("ours", settings).items():
        own_name = name.removeprefix("ours.")
        report(name, chosen, lambda row, sign=signal.sign, at=own_name: sign * row["ours"][at])


if __name__ == "__main__":
    main(*sys.argv[1:])
