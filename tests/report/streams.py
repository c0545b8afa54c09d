"""Accounts whose truth is known, without the cost of running the core."""

from random import Random

from gate.evaluation.selection import Selection
from gate.learning.figures import CaseSummary, Exposure
from gate.report.accounts import Place, ProposalAccount

START = 1_800_000_000.0


def account(rng, time, model, family, error):
    """The gate sees the risk through noise, reviews the doubtful, and audits a tenth of the rest."""
    chance = rng.betavariate(2 * error, 2 * (1 - error))
    predicted, is_wrong = min(chance * rng.uniform(0.4, 1.4), 0.99), rng.random() < chance
    is_reviewed, is_audited = predicted > 0.5, rng.random() < 0.1
    draft = Exposure(5, predicted, 5 * predicted)
    if is_reviewed or is_audited:
        draft.wrong, draft.harm = float(is_wrong), 5.0 * is_wrong
    ending = ("rejected" if is_wrong else "approved") if is_reviewed else "automatic"
    case = CaseSummary(ending=ending, draft=draft, is_audited=is_audited, audit_chance=0.1)
    return ProposalAccount(Place("bot", "(answers)", family, model, "", ""), str(time), START + time, case)


class Stream:
    """Stands for a journal. `draw(rng, at)` gives a proposal's model, family and chance of being wrong."""

    selection = Selection()

    def __init__(self, count, draw, seed=0, seconds_apart=1.0):
        rng = Random(seed)
        self.all = [account(rng, at * seconds_apart, *draw(rng, at)) for at in range(count)]
        self.seen = count

    def accounts(self):
        return iter(self.all[: self.seen])
