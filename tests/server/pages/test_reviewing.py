import json
from decimal import Decimal

import pytest

from gate.authority.signatures import public_key_of
from gate.keys import create_key
from gate.messages.jsontext import encode
from gate.server.callers import add_person
from tests.support.desk import POLICY
from tests.support.office import Visitor, path_of

ERASE = {"name": "erase", "resource": "user/7"}
CONFLICT = [
    {"source": "terms", "text": "Returns within 30 days.", "stance": "supports"},
    {"source": "leaflet", "text": "Returns within 14 days.", "stance": "contradicts"},
]


def test_the_queue_has_what_expires_soon_first_and_then_the_greatest_risk(office):
    desk = office.desk
    small = desk.credit(500).decision
    great = desk.credit(500, consequence="high", confidence=0.5).decision
    urgent = desk.credit(500, deadline=desk.now + 600).decision
    small_but_earlier = desk.credit(500, deadline=desk.now + 2_000).decision
    assert office.visitor().get("/").rows == [*map(path_of, (urgent, great, small_but_earlier, small))]


def test_a_long_queue_comes_in_pages_and_by_agent(office):
    paths = {path_of(office.desk.credit(500).decision) for _ in range(52)}
    other = path_of(office.desk.credit(500, agent="other-bot").decision)
    visitor = office.visitor()
    first, second = visitor.get("/?agent=bot").rows, visitor.get("/?agent=bot&page=1").rows
    assert (len(first), set(first + second)) == (50, paths)
    assert visitor.get("/?agent=other-bot&page=-1").rows == [other]


def test_approving_releases_and_labels_in_one_step(office):
    decision = office.desk.credit(500, id=7).decision
    page = office.visitor().submit(path_of(decision), verdict="approve", label="right")
    assert "Released 7." in page.text and page.rows == []
    assert office.caused.one("answer")["digest"] == decision["digest"]
    [label] = [it for it in office.caused.on("receipts") if it["kind"] == "outcome"]
    assert (label["proposal_id"], label["source"], label["correct"]) == (7, "review", True)


def test_a_verdict_alone_is_no_label(office):
    office.visitor().submit(path_of(office.desk.credit(500).decision), verdict="reject", note="Too much.")
    assert office.caused.one("declined")["detail"] == "Too much."
    assert "outcome" not in [it["kind"] for it in office.caused.on("receipts")]


def test_two_approvals_need_two_people(office):
    path = path_of(office.desk.propose(action=ERASE).decision)
    first, second = office.visitor("first"), office.visitor("second")
    for _ in range(2):
        assert "1 of 2" in first.submit(path, verdict="approve").text
    assert "Approvals: 1 of 2, by first." in second.get(path).text and not office.caused.on("answer")
    second.submit(path, verdict="approve")
    assert office.caused.receipt["approved_by"] == ["first", "second"]


def test_a_conflict_shows_its_claims_and_sources_and_takes_a_label_per_claim(office):
    claims = [
        {"id": "open", "text": "We open at nine.", "confidence": 0.999},
        {"id": "window", "text": "Returns take 30 days.", "evidence": CONFLICT},
    ]
    decision = office.desk.propose(claims=claims, text="We open at nine. Bring the box.").decision
    assert decision["operation"] == "resolve"
    visitor = office.visitor()
    page = visitor.get(path_of(decision))
    assert "May this answer go out?" in page.text and "Expected loss of each route" in page.text
    assert "Returns take 30 days. doubtful" in page.text and "We open at nine. open" in page.text
    assert "contradicts leaflet Returns within 14 days." in page.text and "Bring the box. text" in page.text
    assert visitor.submit(page.path, verdict="reject", label="right", **{"wrong-1": "on"}).code == 422
    visitor.submit(page.path, verdict="reject", label="wrong", **{"wrong-1": "on"})
    assert office.caused.on("receipts")[-1]["claims"] == {"open": True, "window": False, "text": True}


def test_the_label_of_a_revised_version_does_not_judge_the_draft(office):
    edited = office.desk.review(
        office.desk.credit(500).decision,
        "edit",
        action={"name": "credit", "resource": "cart/1", "amount": 400},
    ).decision
    office.visitor().submit(path_of(edited), verdict="approve", label="right")
    label = office.caused.on("receipts")[-1]
    assert (label["correct"], label["final_correct"]) == (None, True)


def test_amounts_are_exact_and_hidden_characters_are_shown(office):
    amount = Decimal("12345678901234567890.123456789")
    action = {"name": "credit", "resource": "cart/1", "amount": amount}
    action["arguments"] = {"to": "b\u0430nk\u202e21", "n\u200b": "40"}
    proposal = {
        "id": "p",
        "agent": "bot",
        "model": "m\u202e",
        "text": "Yes\ufe0f\U000e0041.",
        "action": action,
    }
    decision = office.desk.raw("proposals", encode(proposal)).decision
    visitor = office.visitor()
    page = visitor.get(path_of(decision))
    assert f"amount {amount}" in page.text and 'arguments.nU+200B "40"' in page.text
    assert "nkU+202E21" in page.text and 'title="U+0430"' in page.html and "YesU+FE0FU+E0041." in page.text
    assert not {"\u202e", "\u200b"} & set(page.html)
    assert str(amount) in visitor.get("/").text


def test_the_edit_box_spells_out_hidden_characters_and_gives_them_back(office):
    text = "Pay \u202e005, not [U+200B] or [U+D800].\r\n\U000e0041"
    decision = office.desk.credit(500, text=text, metadata={"question": "How much?"}).decision
    visitor = office.visitor()
    page = visitor.get(path_of(decision))
    box = page.html.split("</textarea>")[0].rpartition(">\n")[2]
    assert box.startswith("Pay [U+202E]005") and box.isascii() and "question How much?" in page.text
    visitor.submit(page.path, verdict="edit", text=box.replace("\n", "\r\n") + "[U+D800]")
    assert office.caused.one("human")["proposal"]["text"] == text + "[U+D800]"


def test_an_edit_sends_only_what_changed(office):
    decision = office.desk.credit(500, text="One.\nTwo.", key="k").decision
    visitor, action = office.visitor(), json.dumps(decision["proposal"]["action"] | {"amount": 99.95})
    for fields, complaint in (
        ({"verdict": "edit", "text": "One.\r\nTwo."}, "changes nothing"),
        ({"verdict": "edit", "action": "{"}, "cannot be read as JSON"),
        ({"verdict": "edit", "action": "null", "text": "None."}, "cannot remove the action"),
        ({"verdict": "approve", "action": action}, "approving would release the original"),
        ({}, "Choose a verdict"),
    ):
        assert complaint in visitor.submit(path_of(decision), **fields).text
    assert office.caused == []
    visitor.submit(path_of(decision), verdict="edit", text="One.\r\nTwo.", action=action)
    released = office.caused.one("answer")["proposal"]
    assert (released["text"], released["action"]["amount"]) == ("One.\nTwo.", 99.95)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"verdict": "approve", "digest": "sha256:other"}, "digest: is not that of the decision"),
        ({"verdict": "edit", "action": '{"name": "credit", "amuont": 5}'}, "amuont"),
    ],
)
def test_a_refused_verdict_is_shown_with_its_reason_and_sends_no_label(office, fields, reason):
    page = office.visitor().submit(path_of(office.desk.credit(500).decision), label="right", **fields)
    assert page.code == 409 and "The gate refused your verdict" in page.text
    assert reason in page.text and {topic for topic, _ in office.caused} <= {"dead-letter"}


def test_an_approval_that_a_later_denial_overrides_is_not_called_a_release(office):
    decision = office.desk.credit(500).decision
    office.desk.set_policy(denials=[{"id": "all", "action": "credit"}])
    assert "all the same: denied" in office.visitor().submit(path_of(decision), verdict="approve").text


def test_a_case_that_someone_else_decided_shows_what_happened(office):
    decision, visitor = office.desk.credit(500).decision, office.visitor()
    token = visitor.get(path_of(decision)).field("form_token")
    office.desk.review(decision, "reject", reviewer="second")
    page = visitor.post(path_of(decision), form_token=token, digest=decision["digest"], verdict="approve")
    assert page.code == 409 and "reject by second" in page.text and office.caused == []


def test_a_released_action_in_doubt_asks_whether_it_took_effect(new_office):
    office = new_office(routes={"human": POLICY["routes"]["human"]}).open()
    question = office.desk.result(office.desk.credit(5).one("answer"), "unknown").one("human")
    visitor = office.visitor()
    page = visitor.get(path_of(question))
    assert "Did this action take effect?" in page.text and 'value="edit"' not in page.html
    after = visitor.submit(page.path, verdict="reject")
    assert "had no effect" in after.text and after.rows == []
    assert office.caused.on("receipts")[-1]["status"] == "failed" and not office.caused.decisions


def test_messages_are_dated_and_signed_with_the_key_of_whoever_is_signed_in(new_office, tmp_path):
    keys = {"keys": [public_key_of(create_key(tmp_path / "keyed.key"))]}
    reviewers = {"keyed": keys, "first": keys}
    office = new_office(reviewers=reviewers, outcome_sources=["second"], max_message_age=600).open()
    token = add_person(office.people, "keyed", key=tmp_path / "keyed.key")
    path = path_of(office.desk.credit(500).decision)
    assert "gate-signature" in office.visitor("first").submit(path, verdict="approve").text
    page = Visitor(office.url, token).submit(path, verdict="approve", label="right")
    assert "Released" in page.text and "The gate refused your label" in page.text


def test_an_audit_asks_about_the_draft_and_the_last_version(new_office):
    office = new_office(audit_rate=1).open()
    repair = office.desk.propose(family="orders", confidence=0.6).decision
    assert office.desk.result(repair, text="Delivery takes three days.", confidence=0.999).on("audit")
    office.desk.outcome(repair["proposal_id"], False, source="complaint")
    visitor = office.visitor()
    [path] = visitor.get("/audits").rows
    assert "two days" in visitor.get(path).text and "three days" in visitor.get(path).text
    assert visitor.submit(path, label="wrong").code == 422
    assert visitor.submit(path, label="wrong", final="right").rows == []
    label = office.caused.one("receipts")
    assert (label["correct"], label["final_correct"], label["status"]) == (False, True, "learned")


def test_only_an_operator_withdraws_and_reinstates(office):
    office.desk.propose()
    reviewer, operator = office.visitor(), office.visitor("on-call")
    assert reviewer.submit("/agents", command="withdraw", agent="bot").code == 403
    assert operator.submit("/agents", command="set_policy", agent="bot").path == "/agents"
    assert office.caused == []
    assert "refused your command" in operator.submit("/agents", command="withdraw", agent="bto").text
    assert "Withdrew bot." in operator.submit("/agents", command="withdraw", agent="bot").text
    assert office.desk.propose().verdict == ("human", "review", "withdrawn")
    assert (
        "Cause: operator" in reviewer.get("/agents").text and "Reinstate" not in reviewer.get("/agents").text
    )
    assert "Reinstated bot." in operator.submit("/agents", command="reinstate", agent="bot").text
    assert "Nothing changed" in operator.submit("/agents", command="reinstate", agent="bot").text
    assert office.desk.propose().decision["route"] == "answer"


def test_a_history_is_found_by_any_of_its_ids(office):
    decision = office.desk.credit(500, id="p-1").decision
    office.desk.review(decision, id="r-1")
    office.desk.propose(id="p-2")
    visitor = office.visitor()
    for wanted in ("p-1", "r-1", decision["decision_id"]):
        text = visitor.get(f"/receipts?id={wanted}").text
        assert "approve by first" in text and "answer: release, approved" in text and "p-2" not in text
    assert "holds no receipt" in visitor.get("/receipts?id=%27+OR+1--").text
    assert len(visitor.get("/receipts").rows) == 4


def test_the_queue_follows_what_happened_while_the_console_was_down(new_office):
    office = new_office().open()
    desk = office.desk
    kept, closed = desk.propose(action=ERASE).decision, desk.credit(500).decision
    office.close()
    desk.review(closed)
    desk.review(kept, reviewer="second")
    unseen = desk.credit(600).decision
    desk.restart()
    before = desk.gate.status()
    visitor = office.open().visitor()
    assert set(visitor.get("/").rows) == {path_of(kept), path_of(unseen)} and desk.gate.status() == before
    assert "by second" in visitor.get(path_of(kept)).text and "again" not in visitor.get(path_of(kept)).text
    assert (
        "no grant" in visitor.get(path_of(unseen)).text
        and "Worked out again" in visitor.get(path_of(unseen)).text
    )
    visitor.submit(path_of(unseen), verdict="approve")
    assert office.caused.one("answer")["digest"] == unseen["digest"]


def test_a_callback_that_fails_is_reported_on_every_page(new_office):
    office = new_office()
    office.take = lambda records: 1 / 0
    visitor = office.open().visitor()
    page = visitor.submit(path_of(office.desk.credit(500).decision), verdict="approve")
    assert "released work may be lost" in page.text and "may be lost" in visitor.get("/audits").text


def test_the_conversation_is_shown_as_text_and_apart_from_what_is_released(office):
    turns = [
        {"role": "user", "content": "Credit <b>me</b>."},
        {"role": "assistant", "tool_calls": [{"name": "find_cart", "arguments": {"cart": 1}}]},
        {"role": "tool", "name": "find_cart", "content": "None.", "error": True},
    ]
    page = office.visitor().get(path_of(office.desk.credit(500, conversation=turns).decision))
    assert "find_cart · failed" in page.text and "<b>me</b>" not in page.html
    assert page.text.count("Credit <b>me</b>.") == 1
