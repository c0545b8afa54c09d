import asyncio
import inspect
import time
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from gate.client import AsyncClient, Declined, Failed

CART = {"resource": "cart/{cart}", "family": "chat", "proposal": {"confidence": 0.99}}


class Address(BaseModel):
    town: str
    since: date


@pytest.fixture
def ran():
    return []


@pytest.fixture
def credit(client, ran):
    @client.guard(**CART, amount="euros")
    def credit(cart: str, euros: Decimal, note="none"):
        """Credits a cart."""
        ran.append((cart, euros, note))
        return "credited"

    return credit


def edit(resource="cart/1", amount=50, name="credit", **arguments):
    arguments = {
        name: it for name, it in ({"cart": "1", "euros": 50, "note": "cut"} | arguments).items() if it
    }
    return {"name": name, "resource": resource, "amount": amount, "arguments": arguments}


def test_a_granted_call_runs_once_even_beside_an_executor(gate, client, credit, ran):
    client.worker("answer")(ran.append)
    client.start()
    assert credit("1", Decimal("9.95")) == "credited"
    client.close()
    assert (ran, gate.effects()) == ([("1", Decimal("9.95"), "none")], ["confirmed"])
    assert (credit.__doc__, list(inspect.signature(credit).parameters)) == (
        "Credits a cart.",
        ["cart", "euros", "note"],
    )


def test_a_denied_or_rejected_call_does_not_run(credit, ran, reviewing):
    reviewing("reject", note="Too much.")
    with pytest.raises(Declined, match="denied"):
        credit("held-1", 1)
    with pytest.raises(Declined, match=r"\(rejected\): Too much") as raised:
        credit("1", 500)
    assert (ran, raised.value.decision.action["amount"]) == ([], 500)


def test_an_edited_call_runs_as_edited(credit, ran, reviewing):
    reviewing("edit", action=edit())
    credit("1", 500)
    assert ran == [("1", Decimal(50), "cut")]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (edit(euros=500), "amount is 50, but its arguments mean 500"),
        (edit(cart="held-1"), "resource is cart/1, but its arguments mean cart/held-1"),
        (edit(note=None), "'note' is missing"),
        (edit(force=True), "no argument 'force'"),
        (edit(cart=1), "valid string"),
    ],
)
def test_an_edit_that_authority_did_not_rule_on_does_not_run(gate, credit, ran, reviewing, action, cause):
    reviewing("edit", action=action)
    with pytest.raises(Declined, match=cause):
        credit("1", 500)
    assert (ran, gate.effects()) == ([], ["failed"])


def test_changing_an_argument_during_the_review_changes_nothing(gate, client, open_client):
    items, ana = ["kettle"], open_client(gate, "ana")
    ana.worker("human")(lambda decision: items.append("car") or ana.review(decision, "approve"))
    ana.start()
    assert client.guard(name="ship")(lambda items: items)(items) == ["kettle"]


def test_every_kind_of_parameter_comes_back_as_it_was(gate, client):
    class Shop:
        @client.guard(**CART, unseen=["secret"])
        def credit(self, cart, /, amount: float, *days: date, to: Address, secret, **more):
            return self, cart, amount, days, to, secret, more

    shop, secret, day = Shop(), object(), date(2027, 1, 2)
    to = Address(town="Ghent", since=day)
    assert shop.credit(7, 0.1, day, to=to, secret=secret, gift=None) == (
        shop,
        7,
        0.1,
        (day,),
        to,
        secret,
        {"gift": None},
    )
    assert gate.on("answer")[0]["proposal"]["action"]["arguments"].keys() == {
        "cart",
        "amount",
        "days",
        "to",
        "gift",
    }


@pytest.mark.parametrize("note", [date(2027, 1, 2), object(), float("nan"), {1: "one"}])
def test_an_argument_that_json_would_change_is_not_proposed(gate, credit, note):
    with pytest.raises(TypeError, match="argument 'note'"):
        credit("1", 1, note)
    assert not gate.log


@pytest.mark.parametrize(
    ("error", "effect"), [(Failed("no cart"), "failed"), (KeyboardInterrupt(), "unknown")]
)
def test_what_the_function_raises_is_reported_and_raised(gate, client, error, effect):
    @client.guard(**CART)
    def credit(cart, amount):
        raise error

    with pytest.raises(type(error)):
        credit(1, 1)
    assert gate.effects() == [effect]


def test_a_release_that_comes_after_its_deadline_does_not_run(gate, client, ran, monkeypatch):
    handle, deadline = gate.handle, time.time() - 30

    def handle_a_minute_ago(topic, value, now, headers):
        return handle(topic, value, deadline - 30, headers)

    monkeypatch.setattr(gate, "handle", handle_a_minute_ago)
    monkeypatch.setattr(gate, "tick", list)
    late = CART | {"proposal": {"confidence": 0.99, "deadline": deadline}}
    credit = client.guard(**late, name="credit")(lambda cart, amount: ran.append(cart))
    with pytest.raises(Declined, match="came after its deadline"):
        credit(1, 5)
    assert (ran, gate.effects()) == ([], ["failed"])


def test_a_repeated_key_is_declined(client, ran):
    credit = client.guard(**CART, name="credit", idempotency_key="c-{cart}")(
        lambda cart, amount: ran.append(cart)
    )
    credit(1, 5)
    with pytest.raises(Declined):
        credit(1, 5)
    assert ran == [1]


@pytest.mark.parametrize(
    "options", [{"resource": "cart/{kart}"}, {"amount": "sum"}, {"unseen": ["db"]}, {"famly": "x"}]
)
def test_a_mistake_in_the_options_shows_at_once(client, options):
    with pytest.raises(TypeError, match=r"kart|sum|db|famly"):
        client.guard(**options)(lambda cart: None)


async def test_either_client_guards_an_async_function(gate, client):
    async def credit(cart, amount):
        return asyncio.get_running_loop()

    async with AsyncClient.embedded(gate, name="bot") as other:
        for guarded in (client.guard(**CART)(credit), other.guard(**CART)(credit)):
            assert await guarded(1, 5) is asyncio.get_running_loop()
            with pytest.raises(Declined):
                await guarded("held-1", 5)
    assert gate.effects() == ["confirmed"] * 2
