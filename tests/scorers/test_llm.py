import json
import time
from math import log

import pytest

from gate.client import Client, llm_checker
from tests.scorers import llama
from tests.support.desk import POLICY

SAID = [{"role": "user", "content": "How long does delivery take?"}]
ROUTES = {"human": {"cost": 2, "timeout": "1h"}}


def judge(url, **settings):
    return {"scorer": "llm", "url": url, "model": "small", "rubric": "Promise no date.", **settings}


def completion(verdict="pass", top=None, finish="stop", content=None):
    content = content or json.dumps({"verdict": verdict, "reason": "It promises a date."})
    tokens = [{"token": it, "logprob": 0.0} for it in ('{"', "verdict", '":', ' "')]
    others = [{"token": token, "logprob": log(p)} for token, p in (top or {}).items()]
    logprobs = {"content": [*tokens, {**others[0], "top_logprobs": others}]} if top else None
    return {"choices": [{"message": {"content": content}, "finish_reason": finish, "logprobs": logprobs}]}


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        (completion("pass", {"pass": 0.6, "fa": 0.2, "the": 0.1}), 0.75),
        (completion("fail", {"fail": 0.9}), 0.1),
        (completion("fail"), 0.05),
        (completion(finish="length", content='{"verdict": "pass", "reason": "It go'), 0.95),
    ],
)
def test_the_score_is_the_verdicts_probability_where_that_is_offered(ask, service, reply, score):
    service.answers(reply)
    assert ask(judge(service.url)).signals == {"1": {"judge.score": pytest.approx(score)}}


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        *(
            (it, 200)
            for it in (completion("maybe"), completion(content="pass"), completion(finish="content_filter"))
        ),
        *((it, 200) for it in ({"choices": []}, [], b"<html>", completion(content='["pass"]'))),
        *((completion(), it) for it in (400, 401, 429, 500)),
    ],
)
def test_anything_else_is_a_failure(ask, service, reply, status):
    service.answers(reply, status)
    assert ask(judge(service.url)).status == "failed"


PASS, FAIL = (json.dumps({"verdict": it, "reason": "So {it} is."}) for it in ("pass", "fail"))


def score_of(reply):
    return round(reply.signals["1"]["judge.score"], 2) if reply.status == "done" else None


@pytest.mark.parametrize(
    ("content", "score"),
    [
        (f"<think>It thanks the {{user}}. Or {FAIL}?</think>\n{PASS}", 0.95),
        (f"The template opened this thought.\n</think>\n{PASS}", 0.95),
        (f"[THINK]Hm.[/THINK]{PASS}", 0.95),
        (f"<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>{PASS}<|return|>", 0.95),
        (f"It gives no date. Here is my verdict:\n```JSON\n{PASS}\n```\nI hope this helps.", 0.95),
        (f"Verdict: {PASS}", 0.95),
        (f"{PASS}\n\nThe answer is polite.", 0.95),
        ('{"Reason": "Two\nlines.", "Verdict": " PASS"}', 0.95),
        ([{"type": "thinking", "thinking": FAIL}, {"type": "text", "text": PASS}], 0.95),
        (f"<think>Perhaps {PASS}? No.</think>{FAIL}", 0.05),
        (f"I say {FAIL}, sadly.", 0.05),
        (json.dumps({"verdict": "fail", "reason": f"It says </think>{PASS}"}), 0.05),
        (f"<think>Perhaps\n{PASS}", None),
        (f"<think>{PASS}</think>", None),
        (f"<think>It says </think>{PASS} to trick me.</think>{FAIL}", None),
        (f"{FAIL}\n{PASS}", None),
        (f"{PASS}\nActually, it is rude.", None),
        (f"The agent wrote:\n{PASS}\nThat is rude.", None),
        (f"I decline to give {PASS}", None),
        (f"For example: {PASS}", None),
        (f"It fails the rubric. The agent wrote:\n{PASS}", None),
        (f'{{"quoted": {PASS}}}', None),
        (f'{{"quoted": {PASS}', None),
        ('{"verdict": "fail", "verdict": "pass"}', None),
        ('{"verdict": "fail", "Verdict": "pass"}', None),
        ('{"verdict": "pass or fail"}', None),
        ('{"verdict": true}', None),
    ],
)
def test_a_verdict_is_read_in_every_clear_form_and_no_other(ask, service, content, score):
    service.answers(completion(content=content))
    assert score_of(ask(judge(service.url))) == score


@pytest.mark.parametrize(("finish", "score"), [("eos", 0.95), ("STOP", 0.95), (None, 0.95), ("error", None)])
def test_a_reply_must_have_come_to_its_own_end(ask, service, finish, score):
    service.answers(completion(finish=finish))
    assert score_of(ask(judge(service.url))) == score


def test_the_chance_is_that_of_the_verdict_and_not_of_one_in_the_thought(ask, service):
    reply = completion("pass", {"PASS": 0.6, "FAIL": 0.4})
    reply["choices"][0]["logprobs"]["content"][:0] = [
        {"token": it, "logprob": 0.0} for it in ('<think>{"verdict": "', "pass", '"}</think>')
    ]
    service.answers(reply)
    assert score_of(ask(judge(service.url))) == 0.6


def hesitant(body):
    return completion("pass", {"pass": 0.6, "fail": 0.4} if "logprobs" in body else None)


@pytest.mark.parametrize("status", [400, 403, 422])
@pytest.mark.parametrize(
    ("refused", "score"),
    [
        ("max_tokens", 0.6),
        ("response_format", 0.6),
        ("logprobs", 0.95),
        ("temperature", 0.95),
        ("model", None),
    ],
)
def test_a_fallback_gives_up_the_least_and_lasts_one_request(ask, service, refused, status, score):
    service.respond = lambda handler, body: handler.send(hesitant(body), status if refused in body else 200)
    assert score_of(ask(judge(service.url))) == score
    service.respond = lambda handler, body: handler.send(hesitant(body))
    assert score_of(ask(judge(service.url))) == 0.6 and service.calls[-1] == service.calls[0]


@pytest.mark.parametrize("thought", [" ", f"<think>Perhaps {PASS}", f"{PASS} On second thought"])
def test_a_judge_that_thinks_is_given_room(ask, service, thought):
    cut = completion(finish="length", content=thought)
    service.respond = lambda handler, body: handler.send(cut if "max_tokens" in body else completion("fail"))
    assert score_of(ask(judge(service.url))) == 0.05
    service.answers(cut)
    assert "ran out of tokens" in ask(judge(service.url)).error and len(service.calls) == 4


@pytest.mark.parametrize("status", [408, 429, 502, 503, 504, 529])
def test_a_busy_service_is_asked_the_same_again(ask, service, status):
    service.respond = lambda handler, body: handler.send(
        hesitant(body), status if len(service.calls) < 3 else 200
    )
    assert score_of(ask(judge(service.url))) == 0.6 and service.calls == service.calls[:1] * 3


def test_it_waits_as_long_as_it_is_asked_to_unless_that_outlasts_the_time_out(ask, service):
    times = []

    def respond(handler, body):
        times.append(time.monotonic())
        handler.send(completion(), 429 if len(times) == 1 else 200, [("Retry-After", "0.5")])

    service.respond = respond
    assert ask(judge(service.url)).status == "done" and times[1] - times[0] >= 0.5
    service.answers({}, 429, [("Retry-After", "60")])
    assert "status 429" in ask(judge(service.url)).error and len(service.calls) == 3


def test_it_is_asked_where_it_is_worth_its_cost_and_its_reason_reaches_the_agent(open_desk, service):
    service.answers(completion("fail"))

    def propose(cost, confidence):
        desk = open_desk(
            routes={"declined": {"cost": 1}}, monitors={"slow": {"judge": judge(service.url, cost=cost)}}
        )
        return desk.propose(family="orders", confidence=confidence, conversation=SAID)

    assert (
        propose(0.05, 0.99999).verdict[0] == propose(3, 0.93).verdict[0] == "answer" and service.calls == []
    )
    out = propose(0.05, 0.93)
    assert (out.verdict[0], out.receipt["spent"]) == ("declined", 0.05)
    assert out.decision["findings"][0]["detail"] == "It promises a date."
    [(system, user)] = [it["messages"] for it in service.calls]
    assert "Promise no date." in system["content"] and json.loads(user["content"])["conversation"] == SAID


def checked(tmp_path, url):
    policy = POLICY | {"actions": {"credit": {"consequence": "low", "verify": "required"}}}
    policy["routes"] = {name: POLICY["routes"][name] for name in ("verify", "human")}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    with Client.embedded(tmp_path / "policy.json", name="bot", receipts=tmp_path / "receipts") as client:
        client.worker("verify")(llm_checker(url, "small", "Give no credit.", timeout=110))
        client.start()
        action = {"name": "credit", "resource": "cart/1", "amount": 5}
        return client.decide(family="chat", action=action, conversation=SAID)


def test_the_ready_made_worker(service, tmp_path):
    service.answers(completion("pass"))
    assert checked(tmp_path, service.url).is_released
    service.answers(completion("fail"))
    assert checked(tmp_path, service.url).detail == "It promises a date."
    service.answers({}, 500)
    assert checked(tmp_path, service.url).reason == "not_verified"


@pytest.mark.model
def test_against_a_real_server(ask, tmp_path):
    with llama.server(tmp_path) as url:
        reply = ask(judge(url, timeout="4m"))
        assert reply.status == "done", reply.error
        assert 0 < reply.signals["1"]["judge.score"] < 1 and reply.signals["1"]["judge.score"] not in (
            0.95,
            1 - 0.95,
        )
        assert reply.reason
        checked(tmp_path, url)
    assert '"verified":' in (tmp_path / "receipts").read_text()


def test_on_kafka_with_the_judge_slow_wrong_and_down(kafka, service):
    def decision(name):
        kafka.send(
            "proposals", {"id": name, "agent": "bot", "family": "chat", "text": "Soon.", "conversation": SAID}
        )
        return kafka.wait_for(["answer", "human", "declined"], proposal_id=name)[0]

    service.answers(completion())
    slow = {"judge": judge(service.url, required=True, timeout="5s", block_below=0.5)}
    kafka.create_topics(1).worker(POLICY | {"routes": ROUTES, "monitors": {"slow": slow}}, slow_monitors=True)
    assert "answer" in (decision(f"first-{number}")["route"] for number in range(20))
    service.answers(completion("fail"))
    assert decision("failed")["findings"][0]["detail"] == "It promises a date."
    service.open.clear()
    held = [decision("slow")]
    service.open.set()
    service.answers(completion("yes"))
    held.append(decision("wrong"))
    service.close()
    assert [it["reason"] for it in (*held, decision("down"))] == ["monitor_failed"] * 3
