import json
import runpy
from collections import Counter
from pathlib import Path

import pytest

from gate import Gate
from tests.authority.shop import end_of

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/airline"
PASSENGER = {"first_name": "Ada", "last_name": "Byron", "dob": "1990-01-01"}
BOOKING = {"user_id": "ada_1", "flight_type": "one_way", "cabin": "economy", "insurance": "no"}


def test_the_replay_gives_the_documented_figures(shared_data, capsys):
    script = runpy.run_path(str(EXAMPLE / "replay.py"))
    calls = list(script["replay"](shared_data / "tau-bench-airline"))
    assert len(calls) == 1164
    assert sum(call.kind == "wrong write" for call in calls) == 88
    counts = Counter((call.kind, call.route) for call in calls)
    assert counts["right write", "answer"] >= 68
    assert counts["wrong write", "answer"] <= 88 - 45
    script["print_table"]("Kind", counts, script["KINDS"].values())
    assert capsys.readouterr().out in (ROOT / "docs/reference/authority.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("passengers", "payments", "route"),
    [
        (5, ["certificate", "credit_card", "gift_card", "gift_card", "gift_card"], "answer"),
        (6, ["credit_card"], "declined"),
        (1, ["certificate"] * 2, "declined"),
        (1, ["credit_card"] * 2, "declined"),
        (1, ["gift_card"] * 4, "declined"),
        (1, ["cash"], "human"),
    ],
)
def test_the_booking_rules(passengers, payments, route):
    methods = [{"payment_id": f"{kind}_{at}", "amount": 10} for at, kind in enumerate(payments)]
    arguments = BOOKING | {"passengers": [PASSENGER] * passengers, "payment_methods": methods}
    proposal = {"id": 1, "agent": "airline", "action": {"name": "book_reservation", "arguments": arguments}}
    profile = {"payment_methods": {it["payment_id"]: {} for it in methods}}
    proposal["conversation"] = [
        {
            "role": "assistant",
            "tool_calls": [{"name": "get_user_details", "arguments": {"user_id": "ada_1"}}],
        },
        {"role": "tool", "name": "get_user_details", "content": json.dumps(profile)},
    ]
    with Gate.open(EXAMPLE / "policy.yaml") as gate:
        assert end_of(gate.handle("proposals", json.dumps(proposal)))["route"] == route
