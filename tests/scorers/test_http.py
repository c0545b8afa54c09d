import asyncio
import gzip
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from gate.extras import install_command
from gate.scorers import http
from gate.scorers.lanes import Lanes
from gate.scorers.request import read_envelope
from gate.scorers.responder import Responder
from tests.scorers.service import Service, request


@pytest.fixture
def settings(service):
    return {"scorer": "http", "url": service.url, "timeout": 60}


def test_each_claim_gets_its_declared_scores_and_no_others(ask, service, settings):
    service.answers({"signals": {"a": {"score": 1, "why": "fine"}, "b": {"score": 0.25}, "c": {"score": 7}}})
    reply = ask(settings, [{"id": "a", "text": "A"}, {"id": "b", "text": "B"}])
    assert (reply.status, reply.agent, reply.request_id, reply.monitor) == ("done", "bot", "r-1", "judge")
    assert reply.signals == {"a": {"judge.score": 1.0}, "b": {"judge.score": 0.25}}


def test_the_service_gets_each_claim_with_its_own_evidence_and_no_settings(ask, service, settings):
    evidence = [{"source": "terms", "text": "30 days"}]
    ask(
        settings,
        [{"id": "1", "text": "A", "evidence": evidence}, {"id": "2", "text": "B", "evidence_of": "1"}],
    )
    (call,) = service.calls
    assert call["claims"][1] == {"id": "2", "text": "B", "kind": "fact", "evidence": evidence, "samples": []}
    assert set(call) == {"request_id", "agent", "proposal_id", "monitor", "claims"}


@pytest.mark.parametrize(
    "score", ["1.01", "-0.1", "true", '"0.9"', "null", "NaN", "1e999", "[0.9]", "9" * 400]
)
def test_what_is_not_a_number_from_0_to_1_fails(ask, service, settings, score):
    service.answers(b'{"signals": {"1": {"score": %s}}}' % score.encode())
    reply = ask(settings)
    assert (reply.status, reply.signals) == ("failed", {})
    assert "score" in reply.error


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "cannot be read as JSON"),
        (b"<html>", "cannot be read as JSON"),
        (b"[" * 100_000, "nested"),
        (gzip.compress(b"{}", mtime=0), "cannot be read as JSON"),
        (b'{"signals": {"1": {"score": 0.1, "score": 0.9}}}', "given twice"),
        (b"[]", "must be an object"),
        (b'{"signals": {}}', "no object of scores for claim '1'"),
        (b'{"signals": {"1": 0.9}}', "no object of scores for claim '1'"),
    ],
    ids=range(8),
)
def test_junk_fails_with_its_cause(ask, service, settings, body, cause):
    service.answers(body)
    assert cause in ask(settings).error


def test_an_error_status_fails_whatever_its_body(ask, service, settings):
    service.answers({"signals": {"1": {"score": 1}}}, status=503)
    assert "status 503" in ask(settings).error


def test_a_redirect_is_not_followed(ask, service, settings):
    elsewhere = Service()
    service.answers(b"", status=307, headers=[("Location", elsewhere.url)])
    reply = ask(settings)
    elsewhere.close()
    assert "redirects are not followed" in reply.error
    assert elsewhere.calls == []


def test_an_endless_response_is_cut_off(ask, service, settings):
    def flood(handler, _):
        handler.send(b"")
        while True:
            handler.wfile.write(b" " * 65_536)

    service.respond = flood
    assert "more than 1,048,576 bytes" in ask(settings).error


def test_a_trickle_does_not_extend_the_time_out(ask, service, settings):
    def trickle(handler, _):
        handler.send(b"")
        while True:
            handler.wfile.write(b" ")
            time.sleep(0.02)

    service.respond = trickle
    assert ask(settings | {"timeout": "300ms"}).error == "no scores within 0.3 s"


def test_a_dropped_connection_is_tried_once_more(ask, service, settings):
    answer = service.respond
    service.respond = lambda handler, body: answer(handler, body) if len(service.calls) == 2 else None
    assert ask(settings).status == "done"
    assert "ServerDisconnectedError" in ask(settings).error
    assert len(service.calls) == 4


def test_a_refused_connection_is_named(ask, settings):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{bound.getsockname()[1]}"
        assert f"cannot connect to {place}" in ask(settings | {"url": f"http://{place}/"}).error


def test_shared_evidence_cannot_swell_the_call_without_bound(ask, service, settings):
    first = {"id": "0", "text": "A", "evidence": [{"text": "x" * 200_000}]}
    claims = [first, *({"id": str(at), "text": "A", "evidence_of": "0"} for at in range(1, 200))]
    assert f"{http.REQUEST_BYTES:,} bytes" in ask(settings, claims).error
    assert service.calls == []


def test_the_token_comes_from_the_environment(ask, service, settings, monkeypatch):
    settings |= {"token_env": "GATE_SCORER_TOKEN_JUDGE"}
    assert "GATE_SCORER_TOKEN_JUDGE is not set" in ask(settings).error
    monkeypatch.setenv("GATE_SCORER_TOKEN_JUDGE", "two\nlines")
    assert "a header cannot carry" in ask(settings).error
    monkeypatch.setenv("GATE_SCORER_TOKEN_JUDGE", "sesame\n")
    assert ask(settings).status == "done"
    assert [headers["Authorization"] for headers in service.headers] == ["Bearer sesame"]


def test_a_request_cannot_name_another_variable(ask, service, settings, monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", "sesame")
    assert "token_env: must name" in ask(settings | {"token_env": "OTHER_SECRET"}).error
    assert service.calls == []


async def test_only_allowed_urls_and_models_are_used(service, settings):
    responder = Responder(allowed={service.url})
    replies = [
        json.loads(await responder.reply(*read_envelope(request(named))))
        for named in (
            settings,
            settings | {"url": service.url + "/other"},
            {"scorer": "entailment", "model": "m"},
        )
    ]
    await responder.close()
    assert ["is not among" in reply.get("error", "") for reply in replies] == [False, True, True]
    assert len(service.calls) == 1


def test_requests_are_scored_side_by_side(monitors, service, settings):
    together, answer = threading.Barrier(5, timeout=60), service.respond
    service.respond = lambda handler, body: (together.wait(), answer(handler, body))
    replies = monitors.answer([request(settings, request_id=f"r-{at}") for at in range(5)])
    assert [json.loads(reply)["status"] for reply in replies] == ["done"] * 5


def test_an_unreadable_request_does_not_stop_the_others(monitors, settings):
    dangling = request(settings, [{"id": "1", "text": "A", "evidence_of": "9"}])
    replies = monitors.answer([b"", b"\xff", b"[]", b"{}", b"[" * 100_000, dangling, request(settings)])
    assert [json.loads(reply)["status"] for reply in replies] == ["failed", "done"]


def test_a_crash_is_a_failed_reply_that_keeps_its_text_to_the_log(ask, settings, monkeypatch, caplog):
    monkeypatch.setattr(http, "_read_scores", lambda *_: {}["sesame"])
    assert ask(settings).error == "the scorer crashed with KeyError; see its log"
    assert "sesame" in caplog.text


def test_replies_that_differ_have_different_ids(ask, service, settings):
    first, again = ask(settings), ask(settings)
    service.scores = {"score": 0.1}
    assert first.id == again.id != ask(settings).id


async def test_it_works_inside_a_running_event_loop_and_after_close(ask, monitors, settings):
    assert ask(settings).status == "done"
    monitors.close()
    assert ask(settings).status == "done"


def test_closing_frees_a_thread_that_waits_for_a_reply(monitors, service, settings):
    service.open.clear()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(monitors.answer, [request(settings)])
        while not service.calls and not waiting.done():
            time.sleep(0.01)
        monitors.close()
        assert waiting.result() == []


async def through(lanes, call, agent="bot", seconds=0.5):
    async with lanes.turn("service", agent, 1, seconds, seconds):
        return await call()


async def test_waiting_behind_calls_that_succeed_uses_up_no_time_out():
    lanes = Lanes()
    calls = (through(lanes, lambda: asyncio.sleep(0.02, True)) for _ in range(40))
    assert await asyncio.gather(*calls) == [True] * 40 and lanes.is_idle


async def test_behind_a_hung_service_all_fail_together_and_no_wait_is_endless(monkeypatch):
    lanes = Lanes()
    async with asyncio.timeout(20):
        calls = (through(lanes, asyncio.Event().wait) for _ in range(100))
        assert {type(it) for it in await asyncio.gather(*calls, return_exceptions=True)} == {TimeoutError}
    monkeypatch.setattr("gate.scorers.lanes.QUEUE_SECONDS", 0.5)
    calls = (through(lanes, lambda: asyncio.sleep(0.02, True)) for _ in range(40))
    first, *_, last = await asyncio.gather(*calls, return_exceptions=True)
    assert first is True and isinstance(last, TimeoutError) and lanes.is_idle


async def test_one_agents_burst_does_not_hold_up_another():
    lanes, order = Lanes(), []

    async def note(agent):
        order.append(agent)
        await asyncio.sleep(0)

    await asyncio.gather(*(through(lanes, partial(note, it), it, 60) for it in ["bot"] * 50 + ["other"]))
    assert order.index("other") == 1


def test_nothing_imports_torch_until_a_model_is_needed(settings):
    script = f"""
import sys
import gate.cli.monitors, gate.scorers.kafka
from gate.scorers.local import LocalMonitors
monitors = LocalMonitors()
assert b'"done"' in monitors.answer([{request(settings)!r}])[0]
assert not {{"torch", "transformers"}} & set(sys.modules)

sys.modules["torch"] = None  # as in the base install
print(monitors.answer([{request({"scorer": "entailment", "model": "m", "timeout": 60})!r}])[0].decode())
monitors.close()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert install_command("entailment") in result.stdout
