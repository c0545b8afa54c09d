"""Reading ahead and the short form of an ended case are for speed and size alone."""

import copy
import json

import msgspec
import pytest

from gate.controller.case import Case
from gate.controller.core import Core
from gate.controller.lifecycle import OPEN
from gate.controller.packing import _Packing
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.state import packed, unpacked
from gate.store.sqlite import SqliteStore
from tests.simulation.host import simulate
from tests.support.desk import POLICY, START


@pytest.mark.parametrize("monitors", [{}, {"enabled": ["novelty"]}])
def test_reading_ahead_changes_no_record(monitors):
    def outputs(reads_ahead):
        core = Core(policy_from(POLICY | {"monitors": monitors}), SqliteStore(None))
        draft = {"agent": "bot", "family": "chat", "thread": "t", "confidence": 0.99}
        messages = []
        for number in range(70):
            text = f"These parcels travel with carrier {number * 'x'}, and {number} + 2 = 5."
            label = {"agent": "bot", "proposal_id": number, "source": "audit", "correct": number % 3 > 0}
            messages += [
                ("proposals", draft | {"id": number, "text": text}),
                ("outcomes", label | {"id": number}),
            ]
        coming = [
            (decode(topic, json.dumps(it).encode()), START + at) for at, (topic, it) in enumerate(messages)
        ]
        if reads_ahead:
            core.read_ahead(coming)
        return [record for inbound, now in coming for record in core.handle(inbound, now)]

    assert outputs(True) == outputs(False)


def test_an_ended_case_loses_nothing_in_half_the_bytes(monkeypatch):
    ended, pack = {}, _Packing.pack

    def noted(self, case):
        if case.phase not in OPEN:
            ended[case.key, case.step, bool(case.proposal)] = copy.deepcopy(case)
        return pack(self, case)

    with monkeypatch.context() as patch:
        patch.setattr(_Packing, "pack", noted)
        simulate(0)
    assert len(ended) > 20 and sum(bool(it.claims) for it in ended.values()) > 5
    for (key, *_), case in ended.items():
        assert unpacked(key, msgspec.msgpack.encode(case), Case) == unpacked(key, packed(case), Case) == case
    short, whole = (sum(map(len, map(form, ended.values()))) for form in (packed, msgspec.msgpack.encode))
    assert short < 0.6 * whole


@pytest.mark.parametrize("damaged", [b"\xc1", b"\xc1\x90", b"\xc1\x95\x01\x02\x03\x04\x05"])
def test_damage_to_one_is_told_as_damage(damaged):
    with pytest.raises(msgspec.DecodeError):
        unpacked("case\x1fbot\x1fref", damaged, Case)
