"""`gate move`, on a real broker."""

import json
import re
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
import yaml
from aiokafka import AIOKafkaProducer

from gate import Gate, StoreError
from gate.admin.moving import move, records
from gate.demo.cast import Cast
from gate.embedded import Internals
from gate.kafka import stopped
from gate.kafka.manifest import INPUTS
from gate.messages.record import Record
from gate.server.in_process import linked
from gate.transport.embedded import EmbeddedTransport
from gate.view import work
from gate.view.index import INDEX_FILE, TOPICS, Index
from gate.view.intake import START
from gate.view.retention import Keeping
from tests.registry.mock import MockRegistry
from tests.support.commands import gate
from tests.support.desk import Emitted
from tests.support.kafka import ROOT, Cluster, wait_until
from tests.support.play import AGENTS, BOT, ROUTES, harmless, ids, payment, policy, review
from tests.upgrade import test_format_1 as first

OTHER = AGENTS[1]
GRANT = {"id": "small", "agent": BOT, "action": "pay", "max_amount": 3, "budget": {"count": 99, "per": "1d"}}
POLICY = policy(grants=[GRANT])
OUTPUTS = (*ROUTES, "audit", "receipts", "alerts", "dead-letter")


class Embedded:
    """A state folder, which is closed between calls."""

    def __init__(self, folder, rules=POLICY, **options):
        self.state, self.policy, self._options = folder, folder.with_suffix(".json"), options
        self.policy.write_text(json.dumps(rules))

    def open(self):
        return Gate.open(self.policy, self.state, **self._options)

    def send(self, topic, *messages, now=None):
        with self.open() as embedded:
            return first.emitted(
                it for sent in messages for it in embedded.handle(topic, json.dumps(sent), now)
            )


def granted(name, **fields):
    return payment(name) | {"action": {"name": "pay", "amount": 1}, **fields}


def result(decision, status="done"):
    link = {name: decision[name] for name in ("agent", "decision_id")}
    return {"id": f"{status}-{decision['decision_id']}", "status": status, **link}


def erasure(subject):
    return {"id": f"erase-{subject.encode().hex()}", "operator": "o", "command": "erase", "subject": subject}


def moved(kafka, folder, *flags):
    done = gate(kafka, "move", folder, *flags)
    assert done.exit_code == 0, done.output

    async def settle():
        """A commit reaches its topics a little later. Taking the transactional id waits for that."""
        async with stopped.deployment_at(kafka.settings) as deployment:
            await deployment.glance()

    kafka.run(settle())
    return done.output


def refusal(kafka, folder, *flags):
    done = gate(kafka, "move", folder, *flags)
    assert done.exit_code in (1, 2), done.output
    return done.output


def index_of(kafka, *earlier):
    """As a server in front of Kafka fills it."""
    (index := Index(None)).add([*earlier])
    for topic in TOPICS:
        index.add([Record(topic, it.key, it.value, it.headers) for it in kafka.records(topic)])
    return closing(index)


def on_offer(index, route):
    return ids(map(json.loads, work.free(index, route, "anyone", 100, time.time()).values()))


def lease(key, holder, until):
    return Record("leases", b"", json.dumps({"key": key, "holder": holder, "at": 0, "until": until}).encode())


def state_on(kafka):
    live = {(it.partition, it.key): it.value for it in kafka.records("changelog")}
    return {place: it for place, it in live.items() if it and not place[1].startswith(b"worker")}


@pytest.fixture
def any_clock(monkeypatch):
    """A clock in the future stands still on Kafka, so that two gates can be given the very same times."""
    monkeypatch.setattr(move, "_MOST_SECONDS_AHEAD", 1e10)


def test_a_gate_that_moves_decides_as_one_that_stays(kafka, tmp_path, any_clock):
    rules = yaml.safe_load((ROOT / "gate/demo/policy.yaml").read_text()) | {"audit_rate": 0.7}
    rules["grants"][0]["budget"] = {"count": 12, "per": "1d"}
    mover, cast = Embedded(tmp_path / "mover", rules, receipts=tmp_path / "past.jsonl"), Cast("run", 1)
    now, replies = float(int(time.time()) + 86_400), []

    def reactions(emitted):
        return [it for record in emitted for it in cast.react(record.topic, json.loads(record.value))]

    with mover.open() as embedded:
        command = {"id": 1, "operator": "o", "command": "set_policy", "policy": rules | {"revision": 9}}
        embedded.handle("control", json.dumps(command), now - 1_000)
        scope = {"agent": "shop-assistant", "family": "warranty"}
        embedded.handle(
            "control", json.dumps({"id": 2, "operator": "o", "command": "withdraw", **scope}), now - 99
        )
        for step in range(30):
            sent = [*replies, *(retried := [cast.propose() for _ in range(10)])]
            replies = reactions(
                r for it in sent for r in embedded.handle(it.topic, it.value, now - 29 + step)
            )
    stayer = Embedded(shutil.copytree(mover.state, tmp_path / "stayer"), rules)
    moved(
        kafka.create_topics(3), mover.state, "--receipts", tmp_path / "past.jsonl", "--start-from", "latest"
    )

    # What waits is on its topic, and so is the past.
    assert {it.topic for it in replies} == {"results", "reviews", "outcomes"}
    answered = {json.loads(it.value).get("decision_id") for it in replies if it.topic != "outcomes"}
    assert {it["decision_id"] for it in kafka.read(*ROUTES)} == answered
    lines = (tmp_path / "past.jsonl").read_bytes().splitlines()
    assert sorted(it.value for it in kafka.records("receipts") + kafka.records("alerts")) == sorted(lines)
    for arguments in (["report", "--json"], ["explain", "simulated-run-7"]):
        there, here = (gate(kafka, *arguments, *file) for file in ([], [tmp_path / "past.jsonl"]))
        assert (there.exit_code, there.stdout) == (0, here.stdout)

    past = {it.value for topic in OUTPUTS for it in kafka.records(topic)}
    kafka.worker(rules)
    expected, replies = [], replies + retried
    with stayer.open() as embedded:
        for _ in range(12):
            sent, emitted = [*replies, *(cast.propose() for _ in range(8))], []
            for topic in INPUTS:  # the order in which a worker takes those of one millisecond
                batch = [it for it in sent if it.topic == topic]
                kafka.send_all((topic, it.value, {"key": it.key}) for it in batch)
                emitted += [record for it in batch for record in embedded.handle(topic, it.value, now)]
            expected, replies, ended = expected + emitted, reactions(emitted), time.time()
            wait_until(lambda: time.time() > ended + 0.002, "a later millisecond")  # noqa: B023

    def since_the_move():
        return sorted((it, r.value) for it in OUTPUTS for r in kafka.records(it) if r.value not in past)

    wait_until(lambda: len(since_the_move()) >= len(expected), "the worker's records")
    assert since_the_move() == sorted((it.topic, it.value) for it in expected)
    after = first.emitted(expected)
    assert {"withdrawn", "budget_exceeded", "approved"} <= {it["reason"] for it in after.decisions}
    assert {it["policy"]["revision"] for it in after.on("receipts")} == {9} and after.on("audit")


@pytest.mark.parametrize("number", [1, 2])
def test_an_earlier_releases_folder_moves_and_its_work_goes_on(
    kafka, tmp_path, monkeypatch, any_clock, number
):
    fixture = first.FIXTURE.with_name(f"format-{number}")
    facts, state = json.loads((fixture / "facts.json").read_text()), tmp_path / "old"
    shutil.copytree(fixture / "state", state)
    assert "Would move" in moved(kafka.create_topics(2), state, "--dry-run", "--start-from", "latest")
    assert all(it.read_bytes() == (state / it.name).read_bytes() for it in (fixture / "state").iterdir())
    assert kafka.records("changelog") == []

    moved(kafka, state, "--start-from", "latest")
    with index_of(kafka) as index:
        assert {"reviewing", "miscalculated", "resolving"} <= set(on_offer(index, "human"))
        assert "repairing" in on_offer(index, "retrieve") and on_offer(index, "verify") == ["reading-back"]
        assert on_offer(index, "audit") and "waiting-erased" not in on_offer(index, "human")
    past = {it.value for topic in OUTPUTS for it in kafka.records(topic)}
    links = {f"for-{case}": link for case, link in facts["links"].items()}
    for (
        topic,
        value,
    ) in first.NEXT_INPUTS:  # before any worker has run, as by senders that were switched first
        own = {name: it for name, it in links.get(value["id"], {}).items() if name in value}
        kafka.send(topic, value | own, key=value["agent"].encode())
    kafka.worker(fixture / "policy.json")
    monkeypatch.setattr(first, "FACTS", facts)

    def has_gone_on():
        found = ((it, r.value) for it in OUTPUTS for r in kafka.records(it) if r.value not in past)
        out = Emitted((topic, json.loads(value)) for topic, value in found)
        receipts = [it for it in out.on("receipts") if it["kind"] == "decision" or "status" in it]
        count = len(first.NEXT_ROUTES)
        return len(out.decisions) >= count and len(receipts) >= count + 5 and out.on("dead-letter") and out

    first.assert_work_went_on(wait_until(has_gone_on, "the work to go on"))


def test_executors_get_only_the_releases_that_nobody_has_taken(kafka, tmp_path):
    old = Embedded(tmp_path / "old", POLICY | {"audit_rate": 1})
    with old.open() as embedded:
        Internals(embedded).start_executor(None)
    then = time.time() - 99
    assert old.send("proposals", granted("late", deadline=then + 50), now=then).on("answer")
    names = ("owed", "acknowledged", "done", "unknown")
    releases = old.send("proposals", *map(granted, names), harmless("text")).on("answer")
    old.send("proposals", granted("guarded", metadata={"gate.guarded": True}), granted("gone", subject="Ann"))
    old.send("proposals", payment("open"), payment("closed") | {"subject": "Ann"})
    old.send("results", result(releases[2]), result(releases[3], "unknown"))
    old.send("outcomes", {"id": 1, "agent": BOT, "proposal_id": "done", "source": "audit", "correct": True})
    old.send("control", erasure("Ann"))
    with old.open() as embedded:
        embedded.acknowledge(
            it for it in embedded.pending(["answer", "human"]) if it.key in (b"acknowledged", b"open")
        )

    said = moved(kafka.create_topics(2), old.state)
    assert "releases for executors: 2\n" in said and "no file of receipts" in said
    assert sorted(kafka.read("answer"), key=lambda it: it["proposal_id"]) == [releases[0], releases[4]]
    assert not any(b"Ann" in it.value for topic in (*OUTPUTS, "changelog") for it in kafka.records(topic))
    # An executor over HTTP began after the release, and before the move.
    began = kafka.wait_for("receipts", proposal_id="owed")[0]["time"] + 0.001
    with index_of(kafka, lease(START, repr(began), 1e11)) as index:
        assert on_offer(index, "answer") == ["owed", "text"] and on_offer(index, "human") == [
            "open",
            "unknown",
        ]
        assert {"owed", "acknowledged", "guarded"} <= set(audits := on_offer(index, "audit"))
        assert not {"done", "gone", "closed"} & set(audits)
    for command in (["report"], ["explain", "owed"], ["explain", "text"], ["explain", "open"]):
        assert gate(kafka, *command).exit_code == 0, command
    assert "found no receipt of a decision" in gate(kafka, "replay").stderr


def test_a_servers_leased_releases_stay_and_the_others_need_a_start(kafka, tmp_path):
    old = Embedded(tmp_path / "old", outbox=True)
    with (
        old.open() as embedded,
        closing(Index(old.state / INDEX_FILE)) as index,
        linked(embedded, index, EmbeddedTransport(embedded), Keeping()),
    ):
        for age, name in enumerate(("early", "owed", "leased")):
            out = first.emitted(embedded.handle("proposals", json.dumps(granted(name)), 1e9 + 10 * age))
        index.add([lease(f"{out.decision['decision_id']} 0", "somebody", 1)])
        Internals(embedded).drop_through(Internals(embedded).last_number)
    kafka.create_topics(1)
    assert "--start-from" in refusal(kafka, old.state)
    assert "takes latest, earliest or a time" in refusal(kafka, old.state, "--start-from", "soon")
    for start, count in (("latest", 0), ("earliest", 2), (1_000_000_005, 1)):
        assert f"executors: {count}\n" in moved(kafka, old.state, "--start-from", start, "--dry-run")
    with closing(Index(old.state / INDEX_FILE)) as index:
        index.add([lease(START, "1000000005", 1e11)])
    moved(kafka, old.state)
    assert ids(kafka.read("answer")) == ["owed"] and ids(kafka.read("receipts")) == [
        "early",
        "leased",
        "owed",
    ]

    # Back in the folder, it is not offered a second time.
    kafka.recreate("changelog")
    assert "have lost its state" in refusal(kafka, old.state)
    assert "knows nothing of what was decided" in moved(kafka, old.state, "--undo")
    with closing(Index(old.state / INDEX_FILE)) as index:
        assert on_offer(index, "answer") == []


class Crash(BaseException):
    pass


def crash(*_):
    raise Crash


def test_a_move_that_is_cut_short_ends_the_same_when_it_is_run_again(kafka, broker, tmp_path, monkeypatch):
    old = Embedded(tmp_path / "old", outbox=True)
    old.send("proposals", granted("owed"), payment("open"), payment("other", OTHER))
    commit = AIOKafkaProducer.commit_transaction

    async def crash_after_commit(producer):
        await commit(producer)
        crash()

    def cut_short(*where):
        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(*where)
            gate(kafka, "move", old.state)

    with Cluster(broker, tmp_path) as clean:
        moved(clean.create_topics(2), shutil.copytree(old.state, tmp_path / "copy"))
        kafka.create_topics(2)
        cut_short(stopped.Transaction, "emit", crash)
        old.open().close()
        cut_short(AIOKafkaProducer, "commit_transaction", crash)  # which leaves the transaction open
        with pytest.raises(StoreError, match="was cut short"):
            old.open()
        assert "name those with" in refusal(clean, old.state)
        assert "name those with" in refusal(clean, old.state, "--undo")
        assert moved(kafka, old.state, "--undo") == f"{old.state} can decide again.\n"
        with old.open() as embedded:
            assert [it.key for it in embedded.pending(["answer"])] == [b"owed"]

        cut_short(AIOKafkaProducer, "commit_transaction", crash)
        cut_short(AIOKafkaProducer, "commit_transaction", crash_after_commit)
        assert "can still decide" in refusal(kafka, old.state, "--undo")
        assert "already moved" in moved(kafka, old.state)
        assert state_on(kafka) == state_on(clean) != {}
        for topic in ("answer", "human", "receipts"):
            expected = clean.wait_for(topic)
            assert kafka.wait_for(topic, len(expected)) == expected


def test_the_old_folder_can_be_read_and_erased_but_decides_nothing(kafka, tmp_path):
    old = Embedded(tmp_path / "old", outbox=True)
    old.send("proposals", granted("owed"), payment("open") | {"subject": "Ann Lee"})
    with old.open():
        for flags in ([], ["--dry-run"]):
            assert "another gate has it open" in refusal(kafka.create_topics(1), old.state, *flags)
    assert "nothing to undo" in refusal(kafka, old.state, "--undo")
    moved(kafka, old.state)

    with pytest.raises(StoreError, match=f"has moved to Kafka .*{kafka.prefix}"):
        old.open()
    here = ("--policy", old.policy, "--state", old.state)
    for command in (["withdraw", "--agent", BOT, "--operator", "o"], ["run", old.policy]):
        done = gate(kafka, *command, *here)
        assert done.exit_code and "has moved to Kafka" in done.stderr and "unknown" not in done.stderr
    assert json.loads(gate(kafka, "status", "--json", *here).stdout)["agents"][BOT]["open_cases"] == 1
    assert gate(kafka, "erase", "--subject", "Ann Lee", "--operator", "o", *here).exit_code == 0
    assert not any(b"Ann Lee" in it.read_bytes() for it in old.state.iterdir())

    moved(kafka, old.state, "--undo", "--force")
    with old.open() as embedded:
        assert embedded.pending(["answer"]) == []


def test_a_second_gate_joins_a_deployment_that_keeps_its_policy_and_its_state(kafka, tmp_path):
    ours = policy(agents={BOT: {}}, grants=[GRANT])
    theirs = policy(agents={OTHER: {}}, grants=[GRANT | {"id": "other", "agent": OTHER}], revision=3)
    one, two = (Embedded(tmp_path / name, it, outbox=True) for name, it in (("one", theirs), ("two", ours)))
    [first_request] = one.send("proposals", payment("pay", OTHER) | {"subject": "Bo"}).on("human")
    [request] = two.send("proposals", payment("pay"), payment("x") | {"subject": "Ann"}).on("human")[:1]
    two.send("control", erasure("Bo"))
    # The workers have only been tried out, under an older policy.
    assert kafka.create_topics(2).worker(policy()).stop() == 0
    assert "policy: the folder's, revision 3" in moved(kafka, shutil.copytree(one.state, tmp_path / "copy"))
    assert f"already has a state for '{OTHER}'" in refusal(kafka, one.state)
    assert "erase it there too" in refusal(kafka, two.state)

    worker = kafka.worker(policy())
    assert "stop every worker" in refusal(kafka, two.state)
    assert "already moved" in moved(kafka, tmp_path / "copy")
    both = theirs | {"agents": POLICY["agents"], "grants": [GRANT, *theirs["grants"]]}
    command = {
        "id": 1,
        "operator": "o",
        "command": "set_policy",
        "policy": both | {"revision": 4, "max_rounds": 1},
    }
    kafka.send_all([("reviews", review(first_request), {"key": OTHER.encode()})])
    kafka.wait_for("answer", agent=OTHER)
    kafka.send_all(("control", it, {"partition": 0}) for it in (erasure("Bo"), erasure("Ann"), command))
    wait_until(
        lambda: {it["policy"]["revision"] for it in worker.status()["partitions"].values()} == {4}, "it"
    )
    wait_until(lambda: sum(key.startswith(b"erasure") for _, key in state_on(kafka)) == 4, "both erasures")
    assert worker.stop() == 0
    assert "erase it in the folder too" in refusal(kafka, two.state)
    two.send("control", erasure("Ann"))
    assert refusal(kafka, two.state).startswith(
        "max_rounds changes from 2 to 1.\ngate: the deployment's policy"
    )
    stranger = Embedded(tmp_path / "three", policy(agents={"new": {}}), outbox=True)
    stranger.send("proposals", harmless("hello", "new"))
    assert "it lacks 'new'" in refusal(kafka, stranger.state, "--accept-policy")

    before = {place: it for place, it in state_on(kafka).items() if place[1] != b"clock"}
    assert "policy: the deployment's, revision 4" in moved(kafka, two.state, "--accept-policy")
    assert before.items() < state_on(kafka).items()
    kafka.send("reviews", review(request))
    assert "reading the whole changelog" not in kafka.worker(policy()).log
    assert kafka.wait_for("receipts", agent=BOT, reason="approved")[0]["policy"]["revision"] == 4


def test_a_review_times_out_on_kafka_when_it_would_have(kafka, tmp_path):
    old = Embedded(tmp_path / "old", receipts=tmp_path / "past.jsonl")
    old.send("proposals", payment("overdue"), now=(then := time.time() - 3_601))
    old.send("proposals", payment("in-time"), now=then + 3_000)
    moved(kafka.create_topics(2), old.state, "--receipts", tmp_path / "past.jsonl")
    kafka.worker(POLICY)
    [receipt] = kafka.wait_for("receipts", reason="expired")
    assert (receipt["proposal_id"], receipt["time"]) == ("overdue", pytest.approx(then + 3_600, abs=1e-3))


def test_with_a_schema_registry_the_records_are_framed(kafka, tmp_path):
    old = Embedded(tmp_path / "old", outbox=True)
    request = old.send("proposals", payment("open")).decision
    with MockRegistry() as registry:
        moved(kafka.create_topics(1), old.state, "--schema-registry-url", registry.url)
    [framed], [receipt] = kafka.records("human"), kafka.records("receipts")
    assert framed.value[0] == receipt.value[0] == 0 and framed.value[:5] != receipt.value[:5]
    assert json.loads(framed.value[5:]) == request
    assert gate(kafka, "explain", "open").exit_code == 0


def test_what_cannot_move_is_refused_and_nothing_changes(kafka, tmp_path, monkeypatch):
    old = Embedded(tmp_path / "old", outbox=True)
    assert "holds no embedded gate's state" in refusal(kafka, old.state)
    old.send("proposals", payment("long") | {"text": "Words. " * 3_000}, now=time.time() + 3_600)
    assert "gate topics create" in refusal(kafka, old.state)
    assert "clock stands at" in refusal(kafka.create_topics(1), old.state)
    with old.open() as embedded:
        embedded.set_time()
        embedded.handle("proposals", b"x" * 1_100_000)
    (tmp_path / "torn.jsonl").write_text('{"kind":"decision","for')
    assert "torn.jsonl: line 1" in refusal(kafka, old.state, "--receipts", tmp_path / "torn.jsonl")
    assert "No such file" in refusal(kafka, old.state, "--receipts", tmp_path / "none.jsonl")
    assert "no file" in refusal(kafka, old.state, "--index", tmp_path / "none.sqlite")
    with monkeypatch.context() as patch:
        patch.setattr(records, "MOST_BYTES", 20_000)
        assert re.search("case 'long' has [0-9,]+ bytes", refusal(kafka, old.state))

    # Something else writes to the state between the survey and the transaction.
    def intrude(*arguments):
        fit_in(*arguments)
        kafka.send("changelog", None, key=b"clock")

    fit_in = move._fit_in
    with monkeypatch.context() as patch:
        patch.setattr(move, "_fit_in", intrude)
        assert "has changed since it was read" in refusal(kafka, old.state)
    assert state_on(kafka) == {} and kafka.read(*OUTPUTS) == []
    with closing(sqlite3.connect(old.state / "gate.sqlite")) as db:
        assert not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'seal'").fetchall()

    assert "only the folder has them: 1 of the unacknowledged dead" in moved(kafka, old.state)
    # Under the clock that was set back, and not as it was first written.
    assert kafka.wait_for("human")[0]["expires_at"] < move.timestamp(time.time() + 3_700)
