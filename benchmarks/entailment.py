"""AUROC of an entailment score on the XSum hallucination annotations (Maynez et al., 2020).

    python benchmarks/entailment.py FOLDER

FOLDER holds claims.csv. Its `entailment` column comes from the authors' model, which read the articles. The
articles are not in the file, so the shipped model cannot be run on it.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score


def main(folder):
    with (Path(folder) / "claims.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    articles = {name: at for at, name in enumerate(dict.fromkeys(row["bbcid"] for row in rows))}
    owner = [articles[row["bbcid"]] for row in rows]
    scores = np.array([float(row["entailment"]) for row in rows])
    # Summaries of one article are alike, so the interval resamples whole articles.
    draws = np.random.default_rng(0).multinomial(len(articles), [1 / len(articles)] * len(articles), 500)
    for label in ("supported", "factual"):
        truth = np.array([int(row[label]) for row in rows])
        resampled = [roc_auc_score(truth, scores, sample_weight=draw[owner]) for draw in draws]
        low, high = np.percentile(resampled, [2.5, 97.5])
        print(
            f"{label}: {len(rows)} claims, AUROC {roc_auc_score(truth, scores):.3f} ({low:.2f} to {high:.2f})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
