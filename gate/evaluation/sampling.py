"""How many cases each fair label stands for. Labels are also fair where nearly every like case has one."""

from typing import NamedTuple

import numpy as np

from gate.evaluation.cases import UNKNOWN, Array, Cases, groups_of, ratio
from gate.evaluation.receipts import HUMAN
from gate.learning.fair_labels import is_fair_review, label_chance

CENSUS_SHARE = 0.95
_LEAST_GROUP = 20  # a smaller one may be all labelled, or all unanswered, by luck


class Sample(NamedTuple):
    chance: Array
    """That a case's label is seen."""
    is_seen: Array

    @property
    def weight(self) -> Array:
        return ratio(self.is_seen, self.chance)


def sample_of(is_labelled: Array, is_drawn: Array, draw_chance: Array, group: Array) -> Sample:
    """Within a group, audits are taken to go unanswered at random."""

    def count(flags: Array) -> Array:
        return np.bincount(group, flags)

    size, drawn, answered = np.bincount(group), count(is_drawn), is_labelled & is_drawn
    coverage = ratio(count(is_labelled), size)
    is_all_labelled = is_labelled.sum() >= max(CENSUS_SHARE * len(group), _LEAST_GROUP)
    is_census = ((coverage >= CENSUS_SHARE) & ((size >= _LEAST_GROUP) | is_all_labelled))[group]
    usual_response = answered.sum() / max(is_drawn.sum(), 1)
    response = np.where(drawn >= _LEAST_GROUP, ratio(count(answered), drawn), usual_response)
    chance = np.where(is_census, coverage[group], draw_chance * response[group])
    return Sample(chance, np.where(is_census, is_labelled, answered))


def draft_sample(cases: Cases) -> Sample:
    group = groups_of(
        cases.families()[1], cases["intended"], cases["forced"], cases["shadow"], cases["withdrawn"]
    )
    is_sent = (cases["intended"] == HUMAN) & ~cases["shadow"]
    is_reviewed = is_fair_review(is_sent, cases["forced"], cases["withdrawn"])
    is_drawn = label_chance(is_reviewed, cases["audited"], 1.0) > 0
    chance = label_chance(is_reviewed, True, cases["audit_probability"])
    return sample_of(cases["correct"] != UNKNOWN, is_drawn, chance, group)
