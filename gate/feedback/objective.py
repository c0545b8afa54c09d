"""Preference optimisation over pairs of completions, each pair weighted by the gap in its rewards.

Two answers meet in DPO's loss with a uniform reference. Two confidences for one answer do not: unweighted,
that loss favours whichever wins most often, which is always 0 or 1, and weighted it leans to the middle.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from gate.feedback.answers import Answer
from gate.feedback.rewards import BONUS, reward
from gate.feedback.speaker import LEVELS, Speaker

BETA = 0.5
SHARPNESS = 10.0
CONFIDENCE_WEIGHT = 4.0
IMITATION_WEIGHT = 0.2
FORM_WEIGHT = 0.1
_WRITTEN_OUT = 3  # the form is the same for every answer, so a few a step teach it


def reward_table(alpha: float | None) -> Tensor:
    """By correctness and level. Without `alpha`, only being right pays."""
    table = [[0.0 if alpha is None else reward(it, right, alpha) for it in LEVELS] for right in (False, True)]
    return torch.tensor(table) + torch.tensor([[0.0], [BONUS]])


def confidence_loss(levels: Tensor, rewards: Tensor) -> Tensor:
    """For each answer, regresses the log-odds of every pair of levels on the gap in their rewards.

    At the optimum the likeliest level is the one with the most expected reward. A variance is half the mean
    square over all pairs.
    """
    return (levels / SHARPNESS - rewards).var(-1)


def loss_of(
    speaker: Speaker, answers: Sequence[Answer], table: Tensor, random: np.random.Generator
) -> tuple[Tensor, float]:
    """The loss, and the mean reward of the answers that the model would give."""
    contested = {it.case for it in answers if it.correct} & {it.case for it in answers if not it.correct}
    answers = [it for it in answers if it.weight or it.case in contested]
    device = speaker.network.device
    case, correct, weight = (
        torch.tensor([getattr(it, name) for it in answers], device=device)
        for name in ("case", "correct", "weight")
    )
    digits = random.integers(len(LEVELS), size=min(_WRITTEN_OUT, len(answers))).tolist()
    scores = speaker.score([it.prompt for it in answers], [it.tokens for it in answers], digits)
    rewards = table.to(device)[correct.long()]
    worth = (scores.levels.detach().exp() * rewards).sum(-1)

    # Only right is paired with wrong: among wrong answers the reward favours the most hopeless.
    is_pair = (case[:, None] == case) & correct[:, None] & ~correct
    gaps = is_pair * (worth[:, None] - worth) / is_pair.sum(1, keepdim=True).clamp_min(1)
    preference = (gaps * softplus(BETA * (scores.answer - scores.answer[:, None]))).sum()
    # Pairs alone can lower the likelihood of both their sides.
    lengths = torch.tensor([len(it.tokens) + 1 for it in answers], device=device)
    imitation = -(correct * scores.answer / lengths).sum()
    share = weight / weight.sum()
    loss = (
        (preference + IMITATION_WEIGHT * imitation) / len(case.unique())
        + CONFIDENCE_WEIGHT * (share * confidence_loss(scores.levels, rewards)).sum()
        - FORM_WEIGHT * scores.form[: len(digits)].mean()
    )
    return loss, float((share * worth).sum())
