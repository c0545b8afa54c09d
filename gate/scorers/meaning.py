"""What an inference model's verdicts say of a claim: whether its evidence and its samples bear it out."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from gate.policy.slow import SlowMonitor
from gate.scorers.nli import NliModel
from gate.scorers.request import AskedClaim, Scores

_ENTAILED = 0.5
_WORD = re.compile(r"\w+")


class Reader:
    """Reads the claims of one request. Raises TimeoutError past the monotonic `deadline`."""

    def __init__(self, model: NliModel, settings: SlowMonitor, deadline: float) -> None:
        self._model, self._settings, self._deadline = model, settings, deadline
        # Claims often share their evidence and samples.
        self._passages: dict[str, list[str]] = {}
        self._entails: dict[tuple[str, str], bool] = {}

    def score(self, claims: Sequence[AskedClaim]) -> Scores:
        scores = {}
        for claim in claims:
            signals = self._against_evidence(claim) if claim.evidence else {}
            if samples := claim.samples[: self._settings.max_samples]:
                signals |= self._among_samples(claim.text, samples)
            scores[claim.id] = {name: round(value, 6) for name, value in signals.items()}
        return scores

    def _against_evidence(self, claim: AskedClaim) -> dict[str, float]:
        """Each part of the claim needs one passage that entails it. No part of a long claim goes unread."""
        for item in claim.evidence:
            if item.text not in self._passages:
                self._passages[item.text] = self._model.cut(item.text, self._model.passage_tokens)
        passages = list(
            dict.fromkeys(piece for item in claim.evidence for piece in self._passages[item.text])
        )
        entailment, contradiction = 1.0, 0.0
        for part in self._model.cut(claim.text, self._model.claim_tokens):
            chosen = nearest(part, passages, self._settings.max_passages)
            verdicts = self._model.judge([(passage, part) for passage in chosen], self._deadline)
            entailment = min(entailment, max(verdict.entailment for verdict in verdicts))
            # Such models often call an unrelated passage a contradiction, so only the nearest is heard.
            contradiction = max(contradiction, verdicts[0].contradiction)
        return {"entailment": entailment, "contradiction": contradiction}

    def _among_samples(self, text: str, samples: Sequence[str]) -> dict[str, float]:
        """Samples that entail each other are one meaning, as in Kuhn, Gal and Farquhar's semantic entropy."""
        sizes: Counter[str] = Counter()
        for sample, count in Counter(" ".join(sample.split()) for sample in samples).items():
            both_ways = self._both_ways(sample, list(sizes))
            sizes[next((first for first, ways in both_ways.items() if all(ways)), sample)] += count
        # One way is enough here: "30 days" agrees with "The window is 30 days", and says less.
        agreeing = sum(
            sizes[first] for first, ways in self._both_ways(text, list(sizes)).items() if any(ways)
        )
        total = len(samples)
        entropy = sum(size / total * math.log(total / size) for size in sizes.values())
        return {"agreement": agreeing / total, "entropy": entropy / math.log(total) if total > 1 else 0.0}

    def _both_ways(self, text: str, others: Sequence[str]) -> dict[str, tuple[bool, bool]]:
        """For each other text, whether `text` entails it and whether it entails `text`."""
        pairs = [pair for other in others for pair in ((text, other), (other, text))]
        for first, second in pairs:
            if first == second or not (first and second):
                self._entails[first, second] = first == second
        unknown = [pair for pair in pairs if pair not in self._entails]
        for pair, verdict in zip(unknown, self._model.judge(unknown, self._deadline), strict=True):
            self._entails[pair] = verdict.entailment >= _ENTAILED
        return {other: (self._entails[text, other], self._entails[other, text]) for other in others}


def nearest(text: str, passages: Sequence[str], count: int) -> list[str]:
    """The passages that share most words with the text, best first. A word that few have counts more."""
    words = set(_WORD.findall(text.casefold()))
    shared = [words.intersection(_WORD.findall(passage.casefold())) for passage in passages]
    holders = Counter(word for found in shared for word in found)
    weights = [math.fsum(math.log(1 + len(passages) / holders[word]) for word in found) for found in shared]
    order = sorted(range(len(passages)), key=lambda at: -weights[at])
    return [passages[at] for at in order[:count]]
