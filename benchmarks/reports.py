"""Whether `gate report` and `gate compare` keep their word, on real models' recorded answers.

    python -m benchmarks.reports DATA_FOLDER [--runs 200] [--proposals 2000]

The data and the loop are those of `model_swap`, with 15% audits. Each run draws one model's answers, and
gives half of them another name, so the candidate is the baseline's equal.
"""

import argparse
import random
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.model_swap import POLICY, VERIFIER, Row, Run, read_pairs
from gate.evaluation.receipts import entries_of
from gate.evaluation.selection import Selection
from gate.messages.record import Record
from gate.policy.load import policy_from
from gate.report.comparison import compare
from gate.report.journal import Journal
from gate.report.statement import statement_of

LOOK_EVERY = 100
FIGURES = ("accuracy", "wrong_released", "wrong_stopped", "saving")
# Reviewers are never wrong here, so that the true loss is known.
ROUTES = {"verify": {"cost": 0.1}, "human": {"cost": 1.2, "error": 0.0}}
EDITION = policy_from(POLICY | {"routes": ROUTES, "audit_rate": 0.15})


class ReportedRun(Run):
    def __init__(self) -> None:
        super().__init__({}, EDITION)
        self.journal = Journal(Selection())
        self.truth = Counter[str]()

    def keep(self, records: list[Record]) -> None:
        for entry in entries_of(records):
            self.journal.add(entry)

    def count(self, draft: Row, check: Row, level: str, model: str) -> None:
        topics = self.play(draft, check, level, model=model)
        was_wrong = draft["correct"] != "1"
        is_wrong = "answer" in topics and (check if "verify" in topics else draft)["correct"] != "1"
        self.truth["right"] += not was_wrong
        self.truth["wrong_released"] += is_wrong
        self.truth["wrong_stopped"] += was_wrong and not is_wrong
        self.truth["harm_avoided"] += (was_wrong - is_wrong) * POLICY["consequences"][level]


def one_run(pairs: list[tuple[Row, Row]], proposals: int, rng: random.Random) -> list[str]:
    """The figures whose intervals held the truth, and the verdicts that any look gave."""
    run, verdicts = ReportedRun(), set()
    with closing(run.journal) as journal:
        for level in rng.choices(("low", "medium", "high"), (50, 35, 15), k=proposals):
            run.count(*rng.choice(pairs), level, rng.choice(("old", "new")))
            if run.at % LOOK_EVERY == 0:
                verdicts.add(compare(journal, "old", "new").verdict)
        said = statement_of(journal)
    truth = {
        **run.truth,
        "accuracy": run.truth["right"] / proposals,
        "saving": run.truth["harm_avoided"] - said.costs.total,
    }
    held = [name for name in FIGURES if (it := getattr(said, name)) and it.low <= truth[name] <= it.high]
    return [*held, *verdicts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--proposals", type=int, default=2_000)
    options = parser.parse_args()
    models = [it for name, it in sorted(read_pairs(options.data).items()) if name != VERIFIER]
    counts = Counter[str]()
    for seed in range(options.runs):
        counts.update(one_run(models[seed % len(models)], options.proposals, random.Random(seed)))
    for name in FIGURES:
        print(f"{name}: the interval held the truth in {counts[name]} of {options.runs} runs")
    print(f"an equal candidate was rolled back at some look in {counts['roll back']} of {options.runs} runs")


if __name__ == "__main__":
    main()
