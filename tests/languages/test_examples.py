"""The Java and TypeScript examples, on a real `gate worker` and a broker that demands TLS, SASL and ACLs."""

import itertools
import json
import signal
import zlib
from decimal import Decimal

import pytest

from gate.kafka.manifest import partition_of
from gate.messages.ids import DecisionId
from tests.docs.terminal import Terminal
from tests.kafka.secure_broker import secure_broker
from tests.languages.scene import PROGRAMS, QUICK_JVM, ROLES, Scene, voucher
from tests.languages.shop import BROKEN, REFUSED, SLOW, STRANGER, Shop
from tests.support.commands import gate
from tests.support.kafka import DEADLINE_SECONDS, ROOT, Cluster, free_port, wait_until
from tests.support.needs import missing

pytestmark = [pytest.mark.languages, pytest.mark.kafka]

PARTITIONS = 3
# One for each test, and only names that librdkafka's default partitioner would put in the wrong place.
NAMES = (f"shop-{number}" for number in range(60))
AGENTS = [it for it in NAMES if zlib.crc32(it.encode()) % PARTITIONS != partition_of(it, PARTITIONS)]
UNUSED_AGENTS = iter(AGENTS)
QUICK_TAKEOVER = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 500}
STOPPED = (0, 128 + signal.SIGTERM)  # the JVM gives the signal even after a clean stop


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    for program in PROGRAMS.values():
        (ROOT / program.split()[-1]).exists() or missing("the built examples: make test-languages")
    with secure_broker(tmp_path_factory.mktemp("languages"), ROLES.values()) as broker:
        kafka = broker.kafka.create_topics(PARTITIONS)
        grants = [f"{role}={role}" for role in ROLES.values()] + ["follower=agent", "follower=executor"]
        assert gate(kafka, "acls", "apply", *grants).exit_code == 0
        public, _ = (
            gate(kafka, "keys", "new", broker.folder / f"{it}.key").stdout for it in ("right", "wrong")
        )
        kafka.worker(
            {
                "version": 1,
                "consequences": {"low": 1},
                "routes": {"verify": {"cost": 2, "timeout": "1h"}, "human": {"cost": 3, "timeout": "1h"}},
                "families": {"vouchers": {"consequence": "low"}},
                "agents": {agent: {} for agent in AGENTS},
                "workers": {"vouchers": {"keys": [public.strip()]}, "tests": {}},
                "actions": {
                    it: {"consequence": "low", "verify": "required"} for it in ("issue_voucher", "refund")
                },
                "grants": [
                    {"id": f"{agent}-{action}", "agent": agent, "action": action, "max_amount": 25}
                    for agent, action in itertools.product(AGENTS, ("issue_voucher", "refund"))
                ],
                "audit_rate": 0,
            }
        )
        yield broker


@pytest.fixture(params=PROGRAMS)
def scene(request, secured, tmp_path):
    with Shop() as shop:
        scene = Scene(secured, request.param, next(UNUSED_AGENTS), shop, tmp_path)
        yield scene
        scene.close()


def stop(process):
    process.terminate()
    assert process.wait(DEADLINE_SECONDS) in STOPPED


def test_it_proposes_verifies_executes_and_leaves_a_receipt(scene):
    verifier, executor = scene.start("verify"), scene.start("execute")
    amount = "10.00000000000000000001"  # a double would lose the last digit
    code, ending = scene.propose(json.dumps(voucher(7777)).replace("7777", amount))
    assert (code, ending["route"], ending["proposal"]["action"]["amount"]) == (0, "answer", Decimal(amount))
    assert scene.effect(ending["proposal_id"], "confirmed")["digest"] == ending["digest"]

    code, ending = scene.propose(json.dumps(voucher(2, STRANGER)))
    assert (code, ending["reason"]) == (3, "not_verified") and "no such customer" in ending["detail"]
    scene.send("proposals", {"id": "unchecked", **voucher(3, BROKEN)})
    assert scene.decision("declined", "unchecked")["reason"] == "not_verified"
    assert scene.statuses(scene.decision("verify", "unchecked")) == ["failed"]

    stop(verifier), stop(executor)
    assert scene.shop.issued == [Decimal(amount)]
    sent = [it for topic in ("proposals", "results") for it in scene.kafka.records(topic)]
    places = {(it.key, it.partition) for it in sent if json.loads(it.value)["agent"] == scene.agent}
    assert places == {(scene.agent.encode(), partition_of(scene.agent, PARTITIONS))}


@pytest.mark.slow
def test_a_refused_proposal_ends_the_wait_with_its_cause(scene):
    process = scene.start("propose", json.dumps(voucher(1, confidense=1)))
    assert process.wait(DEADLINE_SECONDS) == 1
    assert "malformed: confidense" in process.log.read_text()


def test_an_aborted_release_is_never_executed(scene):
    request = scene.checked("large", voucher(30), "human")
    # After a rollback, the gate gives the same id to whatever it releases in the end.
    id = DecisionId.parse(request["decision_id"])
    release = {"route": "answer", "operation": "release", "decision_id": str(id._replace(step=id.step + 1))}
    scene.abort([request | release | {"proposal": request["proposal"] | voucher(it)} for it in (998, 999)])
    assert scene.approve(request)["decision_id"] == release["decision_id"]
    scene.start("execute")
    scene.effect("large", "confirmed")
    assert scene.shop.issued == [30]


def test_a_redelivered_release_runs_once(scene):
    release = scene.release("twice", voucher(1))
    scene.kafka.send("answer", release)
    scene.start("execute")
    scene.wait_for_the_executor()
    assert scene.shop.issued == [1]
    assert scene.statuses(release) == ["started", "done", "started", "unknown"]
    scene.effect("twice", "confirmed")


def test_a_kill_in_the_middle_of_an_action_does_not_double_it(scene):
    scene.release("killed", voucher(1, SLOW))
    first = scene.start("execute", settings=QUICK_TAKEOVER)
    wait_until(lambda: scene.shop.issued, "the action")
    first.kill()
    scene.shop.may_answer.set()
    scene.start("execute")
    scene.wait_for_the_executor()
    assert scene.shop.issued == [1]
    scene.effect("killed", "unknown")
    scene.start("verify")
    scene.effect("killed", "confirmed", by="readback")


@pytest.mark.slow
def test_a_rebalance_in_the_middle_of_an_action_does_not_double_it(scene):
    scene.release("frozen", voucher(1, SLOW))
    first = scene.start("execute", settings=QUICK_TAKEOVER)
    wait_until(lambda: scene.shop.issued, "the action")
    first.send_signal(signal.SIGSTOP)
    second = scene.start("execute")
    scene.effect("frozen", "unknown")
    stop(second)
    scene.shop.may_answer.set()
    first.send_signal(signal.SIGCONT)
    scene.release("next", voucher(2))  # it has lost its place in the group, and must find a new one
    wait_until(lambda: 2 in scene.shop.issued, "the next action")
    assert scene.shop.issued == [1, 2]


@pytest.mark.slow
def test_an_action_waits_for_the_right_key_and_a_shutdown_finishes_it(scene):
    scene.release("waiting", voucher(1, SLOW))
    unsigned = scene.start("execute", key="wrong.key")
    assert unsigned.wait(DEADLINE_SECONDS) == 1 and "unauthorized" in unsigned.log.read_text()
    assert scene.shop.issued == []
    executor = scene.start("execute")
    wait_until(lambda: scene.shop.issued, "the action")
    executor.terminate()
    scene.shop.may_answer.set()
    assert executor.wait(DEADLINE_SECONDS) in STOPPED
    scene.effect("waiting", "confirmed")


def test_it_runs_only_what_is_its_own_and_reports_each_failure(scene):
    def copy_of(id, amount):
        """A release that only this test writes, under an id on which the gate would accept a start."""
        release = scene.release(id, voucher(amount, name="refund"))
        return release | {"proposal": release["proposal"] | voucher(amount)}

    bad = copy_of("bad", 1)
    framed = b"\0\0\0\0\x2a" + json.dumps(copy_of("framed", 2) | {"new_field": 1}).encode()
    late = copy_of("late", 3) | {"expires_at": "2020-01-01T00:00:00Z"}
    changes = [{"route": "human"}, {"format": 2}, {"expires_at": "soon"}, {"decision_id": "x" * 500}]
    changes += [{"proposal": None}, {"agent": "someone-else"}, {"decision_id": "never-released"}]
    garbage = [None, b"", b"\0", b"\xff\xfe", b"[]", b"[" * 20_000, json.dumps(bad).encode() + b"}"]
    values = [*garbage, *(bad | it for it in changes), late, framed]
    scene.kafka.send_all([("answer", it, {"partition": 0, "key": b"test"}) for it in values])
    guarded = scene.release("guarded", voucher(4, metadata={"gate.guarded": True}))
    scene.release("refused", voucher(5, REFUSED))
    scene.release("broken", voucher(6, BROKEN))

    scene.start("execute")
    scene.wait_for_the_executor()
    assert scene.shop.issued == [2]
    assert scene.statuses(bad) == scene.statuses(guarded) == []
    for id, status in {"late": "failed", "refused": "failed", "broken": "unknown"}.items():
        scene.effect(id, status)
    scene.start("verify")
    assert scene.decision("human", "broken")["reason"] == "readback_failed"


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=list(PROGRAMS))
def test_the_guide(program, secured, tmp_path):
    with Cluster(secured.kafka.bootstrap, tmp_path) as kafka:
        changes = {"127.0.0.1:9092": kafka.bootstrap, PROGRAMS["java"]: program, "8099": str(free_port())}
        changes |= {"mvn -": ": ", "npm -": ": "}  # `make test-languages` has built both
        changes["gate explain"] = (
            "until [[ $(gate explain $ID) = *confirmed* ]]; do sleep .2; done; gate explain"
        )
        variables = {"GATE_PREFIX": kafka.prefix, "SHOP_URL": "http://127.0.0.1:8099", **QUICK_JVM}
        variables["GATE_COMPRESSION"] = "zstd"  # the other tests have the default
        with Terminal(tmp_path, changes, **variables) as terminal:
            terminal.follow("docs/guides/other-languages.md")
            assert terminal.output.count("Issued") == 1
