"""A real agent with no API key, and its loss with and without the gate. Needs the `entailment` extra.

python examples/agent/quiz.py [--questions N] [--seed N]
"""

import argparse
import csv
import math
import operator
import re
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev

import yaml
from model import NAME, Model

from gate.client import Client, Failed

HERE = Path(__file__).parent
POLICY = yaml.safe_load((HERE / "policy.yaml").read_text())
STAKE = POLICY["consequences"]["wrong-answer"]
COSTS = {route: settings["cost"] for route, settings in POLICY["routes"].items()}
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def words(text):
    return re.findall(r"-?\w+", text.lower())


PASSAGES = {passage: set(words(passage)) for passage in (HERE / "corpus.txt").read_text().splitlines()}
FREQUENCY = Counter(word for terms in PASSAGES.values() for word in terms)


def search(question):
    """The passage that shares the rarest words with the question. It need not hold the answer."""
    asked = sorted(set(words(question)) & FREQUENCY.keys())
    rarity = {word: math.log(len(PASSAGES) / FREQUENCY[word]) for word in asked}
    return max(PASSAGES, key=lambda passage: sum(rarity[word] for word in asked if word in PASSAGES[passage]))


def calculate(question):
    if not (found := re.search(r"(\d+) ([-+*]) (\d+)", question)):
        raise Failed("not a sum")
    return {"text": str(OPERATORS[found[2]](int(found[1]), int(found[3]))), "confidence": 1}


def look_up_all(model, questions):
    """In one batch, ahead of need: the rival that repairs every answer needs them all anyway."""
    passages = [search(question) for question in questions]
    answers = model.answer(
        [f"{it}\nQuestion: {asked}" for it, asked in zip(passages, questions, strict=True)]
    )
    return {
        question: answer | {"evidence": [{"source": "corpus.txt", "text": passage}]}
        for question, passage, answer in zip(questions, passages, answers, strict=True)
    }


def is_right(row, text):
    return words(text) == words(row["answer"])


def through_the_gate(rows, drafts, readings):
    """Each question's loss, and a count of what happened. The key is read only after the ending."""
    losses, counts, repairs = [], Counter(), []
    with Client.embedded(HERE / "policy.yaml", name="quiz") as client:

        @client.worker("retrieve")
        def retrieve(decision):
            repairs.append("retrieve")
            question = decision.proposal["metadata"]["question"]
            if question not in readings:
                raise Failed("the corpus has no sums")
            return readings[question]

        @client.worker("verify")
        def verify(decision):
            repairs.append("verify")
            return calculate(decision.proposal["metadata"]["question"])

        client.start()
        for number, (row, draft) in enumerate(zip(rows, drafts, strict=True)):
            repairs.clear()
            about = {"id": number, "model": NAME, "family": row["family"]}
            ending = client.decide(**about, **draft, metadata={"question": row["question"]})
            ended_right = is_right(row, ending.text)
            client.outcome(ending, correct=is_right(row, draft["text"]), final_correct=ended_right)
            loss = STAKE * (not ended_right) if ending.is_released else COSTS["declined"]
            losses.append(loss + sum(COSTS[route] for route in repairs))
            counts.update(
                [*repairs, ("right" if ended_right else "wrong") if ending.is_released else "declined"]
            )
    return losses, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.questions < 2:
        parser.error("--questions must be at least 2")
    with (HERE / "answers.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))[: options.questions]

    model = Model(options.seed)
    drafts = model.answer([row["question"] for row in rows], samples=3)
    readings = look_up_all(model, [row["question"] for row in rows if row["family"] != "sums"])
    gated, counts = through_the_gate(rows, drafts, readings)

    def repaired(row):
        if row["family"] == "sums":
            return COSTS["verify"] + STAKE * (not is_right(row, calculate(row["question"])["text"]))
        return COSTS["retrieve"] + STAKE * (not is_right(row, readings[row["question"]]["text"]))

    strategies = {
        "no gate": [STAKE * (not is_right(row, it["text"])) for row, it in zip(rows, drafts, strict=True)],
        "decline all": [COSTS["declined"]] * len(rows),
        "repair all": [repaired(row) for row in rows],
        "gate": gated,
    }
    print(f"{len(rows)} questions      loss   less the gate's (standard error)")
    for name, losses in strategies.items():
        gaps = [loss - ours for loss, ours in zip(losses, gated, strict=True)]
        print(f"{name:<16}{fmean(losses):7.2f}{fmean(gaps):+8.2f} ({stdev(gaps) / len(gaps) ** 0.5:.2f})")
    print(
        "gate:",
        ", ".join(f"{counts[it]} {it}" for it in ("right", "wrong", "declined", "retrieve", "verify")),
    )


if __name__ == "__main__":
    main()
