"""Posts as LiteLLM makes them, to real servers. On Kafka, one gets the request and another the response."""

import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from gate.server.api.gateway.guardrail import BODY_BYTES, PATH
from tests.gateway.exchange import HOLDING, PASS, WATCHING, Exchange
from tests.gateway.model import call
from tests.gateway.shop import ASKING, POLICY, after, denied, granted, held
from tests.server.served import Served
from tests.support.kafka import Cluster


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("gate"), POLICY) as server:
        yield server, server


@pytest.fixture(scope="module", params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def pair(request, tmp_path_factory):
    if request.param == "embedded":
        yield request.getfixturevalue("one")
        return
    folder = tmp_path_factory.mktemp("gates")
    with Cluster(request.getfixturevalue("broker"), folder) as kafka:
        flags = "--worker", kafka.create_topics(1).worker(POLICY).url
        with (
            Served(folder / "one", POLICY, *flags, kafka=kafka) as first,
            Served(folder / "two", POLICY, *flags, kafka=kafka, beside=first) as second,
        ):
            yield first, second


def why(reply):
    assert reply["action"] == "BLOCKED"
    return reply["blocked_reason"]


def test_a_response_is_judged_by_the_conversation_of_its_request(pair):
    refund, paid = call("refund", order_id="K7", amount=30), after(granted(), '{"total": 30}')
    rich, poor = Exchange(pair), Exchange(pair)
    assert rich.request(paid) == poor.request() == PASS
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(poor.response, refund)
        [review] = pair[0].work("first", "human")
        assert rich.response(refund) == PASS and not waiting.done()
        pair[0].review(review)
        assert waiting.result() == PASS
    assert review["proposal"]["thread"] == poor.id


@pytest.mark.parametrize("call_id", ["call_0", "call_" + "x1" * 12])
@pytest.mark.parametrize(
    ("result", "effect"), [('{"total": 30}', "confirmed"), ("Error: no order", "failed")]
)
def test_a_result_is_reported_once_and_its_conversation_stays_one_thread(pair, call_id, result, effect):
    first, look = Exchange(pair), granted() | {"id": call_id}
    assert first.both(look) == PASS
    for _ in range(2):  # the client tries again
        assert Exchange(pair).request(after(look, result)) == PASS
        assert first.effects() == [effect]
    shipped = Exchange(pair, HOLDING | {"timeout": 2}).both(call("ship"), messages=after(look, result))
    assert (shipped == PASS) == (effect == "confirmed")


def test_a_server_that_lags_gives_the_effect_to_the_latest_call_with_that_id(pair):
    lagging, other = pair
    if lagging is other:
        pytest.skip("one server cannot lag behind itself")
    look = granted() | {"id": "call_" + "y2" * 12}
    earlier, later = Exchange(pair), Exchange((other, other))
    assert earlier.both(look) == Exchange(pair).request(after(look, "{}")) == PASS
    assert earlier.effects() == ["confirmed"]
    with ThreadPoolExecutor() as pool:
        lagging.process.send_signal(signal.SIGSTOP)
        try:
            assert later.both(look) == PASS
            telling = pool.submit(Exchange(pair).request, after(look, "Error"))
            wait([telling], timeout=0.2)
        finally:
            lagging.process.send_signal(signal.SIGCONT)
        assert telling.result() == PASS
    assert later.effects() == ["failed"]


def test_numbered_calls_of_another_conversation_or_client_are_not_taken_for_ours(one):
    first, look = Exchange(one), granted() | {"id": "call_1"}
    assert first.both(look) == PASS
    assert Exchange(one).request(after(look, "Error", [{"role": "user", "content": "Hi"}])) == PASS
    assert Exchange(one, request_data={"user_api_key_hash": "key-2"}).request(after(look, "Error")) == PASS
    assert not first.receipts("effect")


def test_a_block_takes_back_the_rest_of_the_response(pair):
    exchange = Exchange(pair)
    assert "close_account run (denied)" in why(exchange.both(granted(), held(), denied(), granted()))
    assert exchange.effects() == ["failed"]
    decided = [(it["action"], it["route"]) for it in exchange.receipts("decision")]
    assert decided == [
        ("get_order", "answer"),
        ("refund", "human"),
        ("close_account", "declined"),
        ("refund", "declined"),
    ]


def test_a_review_that_does_not_come_blocks_and_leaves_the_queue(one):
    assert "(expired)" in why(Exchange(one, HOLDING | {"timeout": 1}).both(held()))
    assert one[0].work("first", "human", "wait=0") == []


def test_an_edit_of_the_text_alone_blocks_too(one):
    exchange = Exchange(one)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(exchange.both, held(), text="It is free.")
        one[0].review(*one[0].work("first", "human"), "edit", text="It costs a little.")
        while not waiting.done():
            for review in one[0].work("second", "human", "wait=0.2"):
                one[0].review(review, who="second")
    assert "It costs a little." in why(waiting.result()) and "free" not in why(waiting.result())
    assert exchange.effects() == ["failed"]


def test_the_same_call_delivered_twice_counts_twice(one):
    exchange, look = Exchange(one), granted()
    assert exchange.both(look) == exchange.both(look) == PASS
    assert len({it["proposal_id"] for it in exchange.receipts("decision")}) == 2


def test_an_erasure_takes_the_subjects_requests_from_every_server(pair):
    theirs, others = (
        Exchange(pair, request_data={"user_api_key_end_user_id": it}) for it in ("user-41", "user-42")
    )
    assert theirs.request() == others.request() == theirs.response(granted()) == PASS
    erased = pair[1].gate("on-call", "erase", "--subject", "user-41", "--url", pair[1].url)
    assert erased.returncode == 0, erased
    assert "does not have the request" in why(theirs.response(granted()))
    assert others.response(granted()) == PASS


def test_a_response_without_its_own_request_is_blocked(one):
    assert "does not have the request" in why(Exchange(one).response(granted()))
    (ours := Exchange(one)).request()
    theirs = Exchange(one, litellm_call_id=ours.id, request_data={"user_api_key_hash": "key-2"})
    assert "does not have the request" in why(theirs.response(granted()))
    ours.request(after(granted(), "{}"))
    assert "same x-litellm-call-id" in why(ours.response(granted()))
    assert "no call id" in why(Exchange(one, litellm_call_id=None).request())


@pytest.mark.parametrize(
    "change",
    [
        {"mode": "post_call"},
        {"mode": ["during_call", "post_call"]},
        {"streaming_buffer_until_moderated": False},
        {"streaming_transform_mode": "incremental_diff"},
        {"mask_response_content": True},
        {"stream_scope": "non_streaming"},
        {"unreachable_fallback": "fail_open"},
        {"fail_on_error": False},
        {"timeout": None},
    ],
    ids=str,
)
def test_settings_that_cannot_hold_block_everything_and_name_the_cure(one, change):
    exchange = Exchange(one, HOLDING | change)
    assert next(iter(change)) in why(exchange.request()) == why(exchange.response(granted()))


def test_only_an_agent_in_shadow_mode_may_be_just_watched(pair):
    assert "shadow mode" in why(Exchange(pair, WATCHING).request())
    for settings in (WATCHING, HOLDING, None):
        exchange, closing = Exchange(pair, settings, "other-bot"), denied()
        assert exchange.both(held(), closing) == PASS
        assert Exchange(pair, settings, "other-bot").request(after(closing, "Closed.")) == PASS
        assert exchange.effects() == ["confirmed"]
        assert [it["route"] for it in exchange.receipts("decision") if it["shadow"]] == ["human", "declined"]
        assert exchange.both({"id": "1", "function": {"name": "refund", "arguments": "{"}}) == PASS


@pytest.mark.parametrize(
    "function",
    [
        {"name": "get_order", "arguments": '{"order_id": "K'},
        {"name": "get_order", "arguments": '{"order_id": "K7", "order_id": "K8"}'},
        {"name": "get_order", "arguments": "[]"},
        {"name": "get_order", "arguments": json.dumps({"note": "x" * 300_000})},
        {"name": "", "arguments": "{}"},
        None,
    ],
    ids=["cut off", "a key twice", "a list", "too large", "no name", "no function"],
)
def test_a_call_that_cannot_be_read_blocks_before_any_is_proposed(one, function):
    exchange = Exchange(one)
    assert why(exchange.both(granted(), {"id": "1", "function": function}))
    assert not exchange.receipts("decision")


def test_what_the_gate_cannot_see_passes_only_where_it_is_listed(one):
    search = [{"type": "web_search"}]
    assert "ungated_tools" in why(Exchange(one).request(tools=search))
    assert Exchange(one, HOLDING | {"ungated_tools": ["web_search"]}).request(tools=search) == PASS
    assert "ungated_models" in why(Exchange(one).request(None, texts=["Embed this."]))
    listed = Exchange(one, HOLDING | {"ungated_models": ["m-1"]})
    assert listed.both(messages=None, text="Hello.") == PASS and not listed.receipts("decision")
    assert "cannot read the conversation" in why(Exchange(one).request([{"content": "No role."}]))


def test_a_conversation_larger_than_a_kafka_record_is_cut_to_fit(pair):
    pages = [{"role": "user", "content": random.Random(it).randbytes(50_000).hex()} for it in range(20)]
    assert Exchange(pair).both(granted(), messages=pages + ASKING) == PASS


def test_strangers_and_bad_bodies_get_no_200(one):
    def status(token, body):
        return one[0].call(None, "POST", PATH, body, {"x-api-key": one[0].tokens.get(token, token)}).status

    good = {"input_type": "request"}
    assert [status(it, good) for it in ("", "guess", "first", "bot")] == [401, 401, 403, 200]
    assert {status("bot", it) for it in ("", "[]", b"\xff", {}, good | {"texts": "one"})} == {400}
    assert status("bot", b" " * (BODY_BYTES + 1)) == 413
