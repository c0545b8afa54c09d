"""A model that gives an answer and then says how sure it is.

It writes "Paris confidence: 0.85". The one free digit makes ten levels, and one pass scores them all.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gate.feedback.cases import Exercise, FeedbackError
from gate.feedback.completions import CUE
from gate.feedback.network import Network, Tokens
from gate.feedback.settings import Recipe

LEVELS = [(digit + 0.5) / 10 for digit in range(10)]


class Scores(NamedTuple):
    """Log-probabilities, with a row for each answer."""

    answer: Tensor
    """Of its tokens, and of stopping there."""
    levels: Tensor
    """Of each of LEVELS, given that one follows."""
    form: Tensor
    """Of there being a digit and, for an answer that was given one, of the fixed tokens around it."""


class Speaker:
    def __init__(self, settings: Recipe) -> None:
        self.network = network = Network(settings.model, settings.layers)
        self._answer_tokens = settings.answer_tokens
        vocabulary, self._end = network.tokenizer.get_vocab(), network.tokenizer.eos_token_id
        self._cue = network.tokens(f"{CUE} 0.")
        if self._end is None or not vocabulary.keys() >= set("0123456789"):
            raise FeedbackError(
                f"the tokenizer of {settings.model} needs an end token, and one for each digit"
            )
        if self.text_of(self._cue[:1]) != CUE.strip(" :"):
            raise FeedbackError(
                f'the tokenizer of {settings.model} needs one token for the word "confidence"'
            )
        self._digits = [vocabulary[it] for it in "0123456789"]
        line_ends = [it[-1] for it in map(network.tokens, ("\n", "\n\n")) if it and not network.is_seq2seq]
        self._stops = sorted({self._end, self._cue[0], *line_ends})

    def tokens_of(self, answer: str) -> Tokens:
        return self.network.tokens(answer if self.network.is_seq2seq else f" {answer}")

    def text_of(self, tokens: Tokens) -> str:
        return str(self.network.tokenizer.decode(list(tokens), skip_special_tokens=True)).strip()

    def fits(self, case: Exercise) -> bool:
        answer = max((len(self.tokens_of(it.text)) for it in case.logged), default=self._answer_tokens)
        sizes = len(self.network.tokens(case.prompt, is_prompt=True)), answer + len(self._cue) + 3
        return (max(sizes) if self.network.is_seq2seq else sum(sizes)) <= self.network.most_tokens

    def can_answer(self, case: Exercise) -> bool:
        shortest = min((len(self.tokens_of(it)) for it in case.answers), default=0)
        return shortest <= self._answer_tokens

    def answer(self, prompts: Sequence[str], each: int, random: np.random.Generator) -> list[list[Tokens]]:
        """For each prompt the greedy answer, then `each - 1` sampled ones.

        Unlike `generate`, this gives answers one row while they agree, and none once they have stopped.
        """
        answers: list[Tokens] = [()] * (len(prompts) * each)
        sharing = [list(range(at, at + each)) for at in range(0, len(answers), each)]
        with torch.no_grad():
            context, logits = self.network.begin(prompts)
            for length in range(1, self._answer_tokens + 1):
                branches = defaultdict[tuple[int, int], list[int]](list)
                for row, members in enumerate(sharing):
                    for at in members:
                        token = _sample(logits[row], random) if at % each else int(logits[row].argmax())
                        if token not in self._stops:
                            answers[at] += (token,)
                            branches[row, token].append(at)
                if not branches or length == self._answer_tokens:
                    break
                sharing = list(branches.values())
                context, logits = self.network.extend(context, *map(list, zip(*branches, strict=True)))
        return [answers[at : at + each] for at in range(0, len(answers), each)]

    def score(self, prompts: Sequence[str], answers: Sequence[Tokens], digits: Sequence[int] = ()) -> Scores:
        """The first answers are written out to their end, with these digits."""
        network, rows = self.network, [[*it, *self._cue] for it in answers]
        for row, digit in zip(rows, digits, strict=False):
            row += [self._digits[digit], self._digits[5]]
        written = network.padded(rows)
        place = torch.arange(written.shape[1] + 1, device=network.device)
        past_answer = place - torch.tensor([[len(it)] for it in answers], device=network.device)
        past_digit = past_answer - len(self._cue)
        is_whole = torch.arange(len(rows), device=network.device)[:, None] < len(digits)
        is_fixed = is_whole & (past_answer >= 0) & (past_digit != 0) & (past_digit <= 2)
        is_read = (past_answer <= 0) | (past_digit == 0) | is_fixed
        targets = pad(written, (0, 1)).masked_fill(past_digit == 2, self._end)[is_read]
        always = torch.tensor(self._digits + self._stops, device=network.device).expand(len(targets), -1)
        logs = network.logits(prompts, written, is_read).log_softmax(-1)
        picked = logs.gather(-1, torch.cat([targets[:, None], always], 1))
        chosen = picked.new_zeros(is_read.shape).masked_scatter(is_read, picked[:, 0])
        levels = picked[(past_digit == 0)[is_read], 1:11]
        stops = picked[(past_answer == 0)[is_read], 11:].logsumexp(-1)
        return Scores(
            answer=(chosen * (past_answer < 0)).sum(-1) + stops,
            levels=levels.log_softmax(-1),
            form=(chosen * is_fixed).sum(-1) - stops * is_whole[:, 0] + levels.logsumexp(-1),
        )


def _sample(logits: Tensor, random: np.random.Generator) -> int:
    below = logits.softmax(-1).cumsum(-1)
    return int(torch.searchsorted(below, below[-1] * random.random()).clamp_max(len(below) - 1))
