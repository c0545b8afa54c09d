import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_taken_or_refused_but_breaks_nothing(name):
    accepted = [TARGETS[name](random.Random(seed)) for seed in range(200)]
    assert 5 < sum(accepted) < 195, "the cases must fall on both sides"
