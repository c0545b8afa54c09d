"""How often the 95% intervals hold the truth, over runs of the real core on the laboratory's world.

    python -m benchmarks.evaluation_coverage [--runs 200] [--cases 600] [--audit-rate 0.2] [--seed 0]

Only audits are fair labels here. Reviews after a repair and complaints about wrong answers are sent too, to
tempt the estimates.
"""

import argparse
from collections import Counter

import numpy as np

from gate.evaluation import measures
from gate.evaluation.counterfactuals import route_losses
from gate.evaluation.receipts import ANSWER, RETRIEVE
from gate.evaluation.rivals import Thresholds, rivals
from gate.evaluation.sampling import draft_sample
from gate.evaluation.summary import evaluate
from tests.evaluation.world import simulate


def biased_label(is_right, routes):
    if "human" in routes:
        return "review" if "retrieve" in routes else None
    return None if is_right else "complaint"


def true_losses(cases, p, p_retrieved):
    """Of each first route, in expectation under the world's true probabilities."""
    stake, cost = cases["stake"], cases["cost"][:, RETRIEVE]
    losses = np.nan_to_num(cases["loss"]).astype(float)
    # Results say nothing here, so the first receipt tells whether an answer or the fallback would follow.
    would_answer = losses[:, RETRIEVE] < cost + cases["fallback"] - 1e-5
    would_answer = np.where(cases["route"] == RETRIEVE, cases["exit_risk"] > 0, would_answer)
    losses[:, ANSWER] = stake * (1 - p)
    losses[:, RETRIEVE] = cost + np.where(would_answer, stake * (1 - p_retrieved), cases["fallback"])
    return losses


def intervals_and_truths(cases, p, p_retrieved):
    found = evaluate(cases).overall
    yield "accuracy", found.accuracy, p.mean()
    correct, weight = np.repeat([True, False], len(p)), np.r_[p, 1 - p]
    for name, score, column in (("stated", found.stated, "stated"), ("gate's", found.calibrated, "p")):
        truth = np.tile(cases[column], 2), correct, weight
        yield f"{name} ECE", score.ece, measures.ece(*truth).value
        yield f"{name} Brier", score.brier, measures.brier(*truth, truth[0]).value
        yield f"{name} log loss", score.log_loss, measures.log_loss(*truth, truth[0]).value
        yield f"{name} AUROC", score.auroc, measures.auroc(*truth).value
        within = measures.auroc(*truth, np.tile(cases["context"], 2))
        yield f"{name} AUROC within a family", score.auroc_within_family, within.value
    losses = true_losses(cases, p, p_retrieved)
    own = (cases["chance"] * losses).sum(axis=1).mean()
    yield "loss of the gate", found.control[0].loss, own
    policies = rivals(cases, route_losses(cases, draft_sample(cases)), Thresholds())
    for rival, (name, policy) in zip(found.control[1:], policies, strict=True):
        loss = (policy * losses).sum(axis=1).mean()
        yield f"loss of {name}", rival.loss, loss
        yield f"saved against {name}", rival.gain, loss - own


def report(runs):
    covered, bias, width, count = Counter(), Counter(), Counter(), 0
    for run in runs:
        count += 1
        for name, interval, truth in intervals_and_truths(*run):
            covered[name] += int(interval.low <= truth <= interval.high)
            bias[name] += interval.value - truth
            width[name] += interval.high - interval.low
    print(f"{f'{count} runs':40}covered  mean error  mean width")
    for name, times in covered.items():
        print(f"{name:40}{times / count:7.1%}{bias[name] / count:+12.4f}{width[name] / count:12.3f}")
    return min(covered.values()) / count


def one_run(seed, cases, audit_rate):
    run = simulate(cases, seed, label=biased_label, audit_rate=audit_rate)
    return run.cases(), run.p, run.p_retrieved


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--cases", type=int, default=600)
    parser.add_argument("--audit-rate", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    least = report(one_run(seed, options.cases, options.audit_rate) for seed in seeds)
    raise SystemExit(least < 0.92)
