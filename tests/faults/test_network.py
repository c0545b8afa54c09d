"""Network partitions between a worker and a lone broker. The soak has them on three."""

import pytest

from tests.faults import harm
from tests.faults.rig import IMPATIENT, Rig

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_a_commit_that_arrives_late_or_is_never_confirmed_happens_at_most_once(kafka):
    with Rig(kafka, *IMPATIENT, is_proxied=True) as rig:
        rig.start("a", "b")
        rig.suffer(harm.cut_off_after, "a", "_send_offsets")
        rig.suffer(harm.lose_replies_after, "b", "_send_offsets")
        rig.suffer(harm.lose_requests_after, "a", "_begin")
        rig.suffer(harm.cut_off_all, "a")
        rig.finish()
        assert not rig.verdict().failures
