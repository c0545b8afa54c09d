"""Which labels are a fair sample, and how many cases each stands for.

A label counts if its case was drawn for an audit, or if nearly every case like it has a label. Any other
label came for a reason that may have to do with being wrong. Complaints never get this far.
"""

from typing import NamedTuple

import numpy as np

from gate.evaluation.cases import UNKNOWN, Array, Cases, groups_of, ratio

CENSUS_SHARE = 0.95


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

    coverage = ratio(count(is_labelled), np.bincount(group))
    is_census = (coverage >= CENSUS_SHARE)[group]
    answered = is_labelled & is_drawn
    # That a small group drew no audit is luck, which the chance allows for; only silence makes it unseen.
    response = np.where(count(is_drawn) > 0, ratio(count(answered), count(is_drawn)), float(answered.any()))
    chance = np.where(is_census, coverage[group], draw_chance * response[group])
    return Sample(chance, np.where(is_census, is_labelled, answered))


def draft_sample(cases: Cases) -> Sample:
    group = groups_of(cases.families()[1], cases["intended"], cases["forced"], cases["shadow"])
    return sample_of(cases["correct"] != UNKNOWN, cases["audited"], cases["audit_probability"], group)
