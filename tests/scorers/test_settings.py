"""What a policy may say of a slow monitor, what the monitor is asked, and what its scores mean."""

import json

import pytest
from pydantic import ValidationError

from gate.messages import limits
from gate.messages.inputs import Proposal
from gate.messages.jsontext import encode
from gate.monitors.base import Reading
from gate.monitors.slow import slow_claims, slow_findings, slow_problem, slow_signals
from gate.policy.slow import SlowMonitor
from gate.scorers.request import read_request
from tests.scorers.service import request

HTTP = {"scorer": "http", "url": "https://scorer.example.com/score"}
NLI = {"scorer": "entailment", "model": "nli"}
BLOCKING = NLI | {"required": True, "block_below": 0.2}
monitor = SlowMonitor.model_validate


def reading(name, position=None, kind="fact", text="It is so."):
    return Reading(name, text, kind, None, position, {}, [], "uncertain", "")


def proposal(**fields):
    return Proposal.model_validate({"id": "p", "agent": "bot", "text": "It is so.", **fields})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scorer": "http"}, "needs a url"),
        ({"scorer": "entailment"}, "needs a model"),
        (HTTP | {"url": "file:///scores.json"}, "must be a URL"),
        (HTTP | {"url": "https://scorer.example.com/a\nb"}, "must be a URL"),
        (HTTP | {"url": "https://me:secret@scorer.example.com/"}, "no user name or password"),
        (HTTP | {"token_env": "GATE_SASL_PASSWORD"}, "GATE_SCORER_TOKEN"),
        (
            HTTP | {"url": "http://scorer.example.com/", "token_env": "GATE_SCORER_TOKEN"},
            "needs an https url",
        ),
        (HTTP | {"model": "other"}, "model: only for the scorer entailment"),
        (NLI | {"url": HTTP["url"]}, "url: only for the scorer http"),
        (NLI | {"timeout": "2h"}, "at most 1h"),
        (NLI | {"block_below": 0.2}, "need required: true"),
        (HTTP | {"signals": {"toxic": {"block_at": 0.2}}}, "need required: true"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        monitor(fields)


@pytest.mark.parametrize(
    "fields",
    [
        BLOCKING | {"timeout": "90s", "kinds": "fact", "families": "faq"},
        HTTP | {"keys": {"public": "ed25519:" + "A" * 43 + "=", "expires": "2030-01-01"}},
    ],
)
def test_settings_survive_the_request(fields):
    settings = monitor(fields)
    assert read_request(json.loads(request(settings.model_dump(mode="json")))).settings == settings


def test_entailment_is_asked_only_about_claims_with_something_to_compare():
    claims = [
        {"text": "a", "evidence": [{"source": "s", "text": "e", "stance": "supports"}]},
        {"text": "b", "evidence": [{"source": "s"}]},
        {"text": "c", "samples": ["x", "y", "z"]},
    ]
    readings = [reading(str(at), at) for at in range(3)]
    asked = slow_claims(monitor(NLI | {"max_samples": 2}), proposal(claims=claims), readings)
    assert [(it["id"], it.get("evidence"), it.get("samples")) for it in asked] == [
        ("0", [{"source": "s", "text": "e"}], None),
        ("2", None, ["x", "y"]),
    ]


def test_leaving_out_the_evidence_is_no_way_round_a_block():
    assert slow_claims(monitor(NLI), proposal(), [reading("text")]) == []
    assert len(slow_claims(monitor(BLOCKING), proposal(), [reading("text")])) == 1
    assert slow_problem("m", monitor(BLOCKING), {"m.agreement": 1, "m.entropy": 0}) == "lacks m.entailment"


def test_top_level_evidence_serves_every_claim_and_samples_only_the_whole():
    sent = proposal(claims=[{"text": "a"}, {"text": "b"}], evidence=[{"text": "e"}], samples=["s"])
    asked = slow_claims(monitor(NLI), sent, [reading("1", 0), reading("2", 1), reading("text")])
    claims = read_request(json.loads(request(NLI, asked))).claims
    assert [(it.evidence[0].text, it.samples) for it in claims] == [("e", []), ("e", []), ("e", ["s"])]


def test_shared_evidence_is_sent_once():
    sent = proposal(evidence=[{"text": "e" * 200_000}])
    asked = slow_claims(monitor(NLI), sent, [reading(str(at)) for at in range(limits.CLAIMS)])
    assert len(asked) == limits.CLAIMS
    assert len(encode(asked)) < limits.MESSAGE_BYTES


def test_an_http_scorer_sees_the_action():
    sent = proposal(action={"name": "refund", "amount": 40.1})
    (claim,) = slow_claims(monitor(HTTP), sent, [reading("action", text="")])
    assert encode(claim["action"]) == b'{"name":"refund","amount":40.1}'


@pytest.mark.parametrize(
    ("scope", "family", "is_listed", "is_asked"),
    [
        ({"families": "billing"}, "billing", True, True),
        ({"families": "billing"}, "faq", True, False),
        ({"families": "billing"}, None, False, True),
        ({"families": "billing"}, "made-up", False, True),
        ({"agents": "coder"}, None, False, False),
        ({"kinds": "code"}, None, False, False),
    ],
)
def test_a_monitor_keeps_to_its_scope(scope, family, is_listed, is_asked):
    sent = proposal(family=family)
    asked = slow_claims(monitor(HTTP | scope), sent, [reading("text")], is_listed_family=is_listed)
    assert bool(asked) == is_asked


@pytest.mark.parametrize(
    ("entailment", "contradiction", "found"),
    [
        (0.9, 0.9, []),
        (0.4, 0.1, [("not_entailed", "missing_fact", False)]),
        (0.1, 0.1, [("not_entailed", "missing_fact", True)]),
        (0.1, 0.8, [("contradicted_by_evidence", "reasoning", True)]),
    ],
)
def test_the_scores_name_the_doubt(entailment, contradiction, found):
    findings = slow_findings(
        "m", monitor(BLOCKING), {"m.entailment": entailment, "m.contradiction": contradiction}
    )
    assert [(it.code, it.doubt, it.blocks) for it in findings] == found


def test_a_score_may_be_worse_when_higher():
    toxic = {"higher_is": "worse", "doubt_at": 0.5, "block_at": 0.8, "doubt": "capability"}
    settings = monitor(HTTP | {"required": True, "signals": {"toxic": toxic}})
    assert slow_signals("m", settings)["m.toxic"].sign == -1
    blocks = [[it.blocks for it in slow_findings("m", settings, {"m.toxic": at})] for at in (0.4, 0.5, 0.8)]
    assert blocks == [[], [False], [True]]
