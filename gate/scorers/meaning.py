"""What an inference model's verdicts say of a claim: whether its evidence and its samples bear it out."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from gate.policy.slow import SlowMonitor
from gate.scorers.nli import Inference, NliModel
from gate.scorers.request import AskedClaim, Scores

_LIKELY = 0.5
_WORD = re.compile(r"\w+")


class MeaningReader:
    """Reads the claims of one request. Raises TimeoutError past the monotonic `deadline`."""

    def __init__(self, model: NliModel, settings: SlowMonitor, deadline: float) -> None:
        self._model, self._settings, self._deadline = model, settings, deadline
        # Claims often share their evidence and samples.
        self._passages: dict[str, list[str]] = {}
        self._verdicts: dict[tuple[str, str], Inference] = {}

    def score(self, claims: Sequence[AskedClaim]) -> Scores:
        scores = {}
        for claim in claims:
            signals = {}
            if claim.evidence:
                signals = self._against_evidence(claim)
            elif self._settings.block_below is not None:
                signals = {"entailment": 0.0, "contradiction": 0.0}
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
            verdicts = self._judge([(passage, part) for passage in chosen])
            entailment = min(entailment, max(verdict.entailment for verdict in verdicts))
            # Such models often call an unrelated passage a contradiction, so only the nearest is heard.
            contradiction = max(contradiction, verdicts[0].contradiction)
        return {"entailment": entailment, "contradiction": contradiction}

    def _among_samples(self, text: str, samples: Sequence[str]) -> dict[str, float]:
        """Samples that entail each other are one meaning, as in semantic entropy."""
        sizes: Counter[str] = Counter()
        for sample, count in Counter(" ".join(sample.split()) for sample in samples).items():
            sizes[self._group_of(sample, list(sizes))] += count
        total = len(samples)
        entropy = sum(size / total * math.log(total / size) for size in sizes.values())
        return {
            "agreement": sum(size for first, size in sizes.items() if self._agrees(text, first)) / total,
            "entropy": entropy / math.log(total) if total > 1 else 0.0,
        }

    def _group_of(self, sample: str, firsts: Sequence[str]) -> str:
        """The first sample of the group that this one joins: itself, where it starts one."""
        firsts = [first for first in firsts if first and sample]
        forward = self._judge([(sample, first) for first in firsts])
        for first, verdict in zip(firsts, forward, strict=True):
            if verdict.entailment >= _LIKELY and self._judge([(first, sample)])[0].entailment >= _LIKELY:
                return first
        return sample

    def _agrees(self, text: str, sample: str) -> bool:
        """One way is enough here: "30 days" agrees with "The window is 30 days", and says less."""
        if not sample:
            return False
        forward, backward = self._judge([(text, sample), (sample, text)])
        if max(forward.entailment, backward.entailment) >= _LIKELY:
            return True
        # A bare name is no statement, so models find it neutral even where the claim gives that very name.
        is_quoted = f" {' '.join(_words(sample))} " in f" {' '.join(_words(text))} "
        return is_quoted and forward.contradiction < _LIKELY

    def _judge(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        unknown = [pair for pair in dict.fromkeys(pairs) if pair not in self._verdicts]
        self._verdicts.update(zip(unknown, self._model.judge(unknown, self._deadline), strict=True))
        return [self._verdicts[pair] for pair in pairs]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def nearest(text: str, passages: Sequence[str], count: int) -> list[str]:
    """The passages that share most words with the text, best first. A word that few have counts more."""
    words = set(_words(text))
    shared = [words.intersection(_words(passage)) for passage in passages]
    holders = Counter(word for found in shared for word in found)
    weights = [math.fsum(math.log(1 + len(passages) / holders[word]) for word in found) for found in shared]
    order = sorted(range(len(passages)), key=lambda at: -weights[at])
    return [passages[at] for at in order[:count]]
