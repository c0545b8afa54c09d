"""Do the phrases' bands hold on questions that neither the calibrator nor the fit has seen?

    python -m benchmarks.phrases ../shared/data

Half of the questions calibrate a gate and fit each audience. The answers to the others then go through that
gate, which gets no more outcomes, and each decision's probability is put into words.
"""

import csv
import gzip
import json
import random
import re
import sys
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

from gate import Gate
from gate.evaluation.measures import wilson
from gate.evaluation.rehearsal import rehearse
from gate.evaluation.table import read_cases
from gate.feedback.phrases import fit, labelled_of
from gate.messages.limits import EXAMPLES
from gate.monitors.splitting import sentences
from gate.policy.audiences import SHIPPED, term_for
from gate.policy.load import policy_from
from gate.wording.editor import Stretch, edits_for

LEAST_ROWS = 100
_MARKED = re.compile(
    r"\b(?:definitely|certainly|undoubtedly|clearly|obviously|probably|likely|perhaps|maybe|sure|certain"
    r"|confident|I think|I believe|it seems|it appears)\b",
    re.IGNORECASE,
)


def halves(data, one_in=1):
    """`one_in` thins the questions. A question's right and made-up answers stay on one side."""
    sides = [], []
    with gzip.open(data / "stated-confidence-11-models/answers.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            question = f"{row['task']} {row['item_id'].removesuffix('_r').removesuffix('_h')}"
            draw, side = divmod(zlib.crc32(question.encode()), 2)
            if draw % one_in == 0:
                case = {"model": row["model"], "family": row["task"], "correct": row["correct"] == "1"}
                sides[side].append(
                    case | {"confidence": float(row["stated_confidence"]), "question": question}
                )
    random.Random(0).shuffle(sides[0])
    return sides


def policy_for(rows, **more):
    return {
        "version": 1,
        "consequences": {"low": 1},
        "routes": {"human": {"cost": 2}},
        "agents": {"agent": {}},
        "families": {row["family"]: {"audience": "general"} for row in rows},
        "audit_rate": 1,
        **more,
    }


def fitted_audiences(rows, folder):
    table = folder / "past.jsonl"
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))
    past = read_cases(table, {}, ["question"])
    cases = rehearse(past, policy_from(policy_for(rows)), in_order=True, advance=lambda: None)
    return {name: fit(audience, labelled_of(cases)) for name, audience in SHIPPED.items()}


def decisions(past, rows, general, folder):
    audiences = {"general": [term.model_dump(exclude_none=True) for term in general]}
    (folder / "policy.json").write_text(json.dumps(policy_for(past, audiences=audiences, audit_rate=0)))
    with Gate.open(folder / "policy.json") as gate:
        for start in range(0, len(past), EXAMPLES):
            examples = [
                {name: it[name] for name in ("model", "family", "correct")}
                | {"draft": {"text": "draft", "confidence": it["confidence"]}}
                for it in past[start : start + EXAMPLES]
            ]
            command = {"id": start, "operator": "me", "command": "calibrate", "agent": "agent"}
            [receipt] = gate.handle("control", json.dumps(command | {"examples": examples}).encode(), 0)
            assert receipt.topic == "receipts", receipt
        for at, row in enumerate(rows):
            proposal = {name: row[name] for name in ("model", "family", "confidence")}
            proposal |= {"id": at, "agent": "agent", "text": "draft"}
            records = gate.handle("proposals", json.dumps(proposal).encode(), 0)
            yield next(json.loads(it.value) for it in records if it.topic in ("answer", "declined", "human"))


def held_out(data, one_in=1):
    """Each audience as fitted, and the held-out rows with their decisions."""
    past, rows = halves(data, one_in)
    with tempfile.TemporaryDirectory() as name:
        audiences = fitted_audiences(past, Path(name))
        decided = decisions(past, rows, audiences["general"], Path(name))
        return audiences, list(zip(rows, decided, strict=True))


def labels_by_phrase(audience, decided):
    labels = {term.phrase: [] for term in audience}
    for row, decision in decided:
        if "wording" in decision:
            labels[term_for(audience, decision["p_correct"]).phrase].append(row["correct"])
    return [(term, labels[term.phrase]) for term in audience]


def _line(term, labels):
    if not labels:
        return f"{term.phrase}: no rows"
    right = wilson(sum(labels) / len(labels), len(labels))
    is_inside = term.band[0] <= right.value <= term.band[1]
    is_clear = right.high < term.band[0] or right.low > term.band[1]
    verdict = "" if is_inside else " OUTSIDE, beyond its interval" if is_clear else " OUTSIDE"
    return f"{term.phrase} {term.band} from {term.threshold}: {right.value:.1%} of {len(labels):,}{verdict}"


def editor_reach(data):
    """Of the models' own sentences that hold a word of certainty, how many can be reworded?"""
    with gzip.open(data / "stated-confidence-11-models/reasoning.jsonl.gz", "rt") as file:
        marked = [
            it for line in file for it in sentences(json.loads(line)["reasoning"]) if _MARKED.search(it)
        ]
    ends = SHIPPED["general"][0], SHIPPED["general"][-1]
    edited = sum(any(edits_for(it, [Stretch(0, len(it), term, term)]) for term in ends) for it in marked)
    return f"{edited:,} of {len(marked):,} sentences with a word of certainty can be reworded"


def main(data):
    print(editor_reach(data))
    audiences, decided = held_out(data)
    print(f"{len(decided):,} held-out rows, {sum('wording' in it for _, it in decided):,} with a phrase")
    for name, audience in audiences.items():
        for title, terms in ((f"{name}, fitted", audience), (f"{name}, as shipped", SHIPPED[name])):
            print(title, *(_line(*it) for it in labels_by_phrase(terms, decided)), sep="\n  ")
    for column in ("family", "model"):
        groups = defaultdict(list)
        for row, decision in decided:
            groups[row[column]].append((row, decision))
        lines = [
            f"{name}: {_line(term, labels)}"
            for name, group in sorted(groups.items())
            for term, labels in labels_by_phrase(audiences["general"], group)
            if len(labels) >= LEAST_ROWS
        ]
        outside = [line for line in lines if "OUTSIDE" in line]
        print(f"general by {column}: {len(outside)} of {len(lines)} cells outside", *outside, sep="\n  ")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
