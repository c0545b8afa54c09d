"""TLS, SASL and ACLs on one real broker that demands them."""

import json
import re
import socket
import time

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import GroupAuthorizationFailedError, TopicAuthorizationFailedError
from aiokafka.protocol.metadata import MetadataRequest

from gate.admin.dead_letters import send_again
from gate.kafka.acls import ROLES
from gate.kafka.clients import read_committed
from gate.kafka.errors import StreamError
from gate.kafka.settings import Settings
from gate.kafka.topics import admin_client
from gate.messages.record import Record
from gate.transport.errors import Forbidden
from tests.kafka.secure_broker import SECRET, issue, secure_broker
from tests.scorers.service import Service, start_monitors
from tests.support.commands import gate
from tests.support.kafka import wait_until
from tests.support.play import BOT, harmless, payment, policy, review

pytestmark = pytest.mark.kafka

GRANTS = [f"{role}={role}" for role in ROLES] + ["gate=both", "monitor=both", "monitor=User:CN=scorer"]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("secured"), ["admin", "stranger", *ROLES]) as broker:
        with broker.logged_in(broker.password("admin")) as kafka:
            created = gate(kafka, "topics", "create", "--partitions", 2)
            assert created.exit_code == 0, created.output
            applied = gate(kafka, "acls", "apply", *GRANTS)
            assert (applied.exit_code, applied.stderr) == (0, "")
        yield broker


@pytest.fixture(scope="module")
def judged():
    """A policy under which nothing is released without a slow monitor's score."""
    service = Service()
    judge = {"scorer": "http", "url": service.url, "required": True, "timeout": "10m"}
    yield policy(monitors={"slow": {"judge": judge}})
    service.close()


def write(secured, login, topic, value, key=b""):
    secured.kafka.run(send_again(Settings(**login), [Record(topic, key, json.dumps(value).encode())]))


def read(secured, login, topic):
    async def collect():
        return [json.loads(record.value) async for record in read_committed(Settings(**login), topic)]

    return secured.kafka.run(collect())


def test_every_role_does_its_job_with_only_its_acls_and_no_log_has_a_secret(secured, judged):
    agent, reviewer = secured.scram("agent", 256), secured.token("reviewer")
    executor, auditor = secured.password("executor"), secured.password("auditor", protocol="SASL_PLAINTEXT")
    with secured.logged_in(secured.scram("gate", 512) | {"log_format": "json"}) as kafka:
        worker = kafka.worker(judged, "--log-level", "debug", wait=False)
    with secured.logged_in(secured.certificate("scorer") | {"log_format": "json"}):
        monitors = start_monitors(kafka)
    worker.wait_ready()

    for key in (b"a", b"d"):  # one for each partition, so that one proposal is forwarded
        write(secured, agent, "proposals", harmless(f"chat-{key.decode()}"), key)
    kafka.wait_for("answer", 2)
    assert kafka.records("forwarded")
    write(secured, agent, "proposals", payment("pay"))
    [request] = wait_until(lambda: read(secured, reviewer, "human"), "a request for review")
    write(secured, reviewer, "reviews", review(request))
    kafka.wait_for("answer", proposal_id="pay")
    [release] = [it for it in read(secured, executor, "answer") if it["proposal_id"] == "pay"]
    effect = {"id": 1, "agent": BOT, "decision_id": release["decision_id"], "status": "done"}
    write(secured, executor, "results", effect)
    label = {"id": 1, "agent": BOT, "proposal_id": "pay", "source": "audit", "correct": True}
    write(secured, auditor, "outcomes", label)
    kafka.wait_for("receipts", kind="effect", status="confirmed")
    kafka.wait_for("receipts", kind="outcome")

    write(secured, agent, "proposals", {"id": "empty", "agent": BOT})
    kafka.wait_for("dead-letter", id="empty")
    with secured.logged_in(secured.password("operator")):
        for command in ("withdraw", "reinstate"):
            done = gate(kafka, command, "--agent", BOT, "--operator", "olga", "--timeout", 100)
            assert done.exit_code == 0, done.output
        letter = json.loads(gate(kafka, "dead-letters", "list", "--json", "--error", "needs one of").stdout)
        assert json.loads(gate(kafka, "dead-letters", "show", letter["letter"]).stdout)["id"] == "empty"

    assert (worker.stop(), monitors.stop()) == (0, 0)
    for log in (worker.log, monitors.log):
        assert SECRET not in log and "Authoriz" not in log
        assert "info" in {json.loads(line)["level"] for line in log.splitlines()}


def test_a_worker_with_a_token_runs_the_monitors_itself(secured, judged):
    login = secured.token("both")
    with secured.logged_in(login) as kafka:
        worker = kafka.worker(judged, "--log-level", "debug", slow_monitors=True)
    kafka.send("proposals", harmless("by-token"))
    kafka.wait_for("answer", proposal_id="by-token")
    assert worker.stop() == 0
    assert login["sasl_token_file"].read_text().strip() not in worker.log


def test_the_gates_own_role_can_move_an_embedded_gate_in(secured, desk):
    desk.now = time.time()
    desk.credit(1_000)
    desk.close()
    there = ("--prefix", f"{secured.kafka.prefix}moved.")
    with secured.logged_in(secured.password("admin")) as kafka:
        assert gate(kafka, "topics", "create", "--partitions", 1, *there).exit_code == 0
        assert gate(kafka, "acls", "apply", "gate=mover", "operator=onlooker", *there).exit_code == 0
    with secured.logged_in(secured.token("onlooker")):
        assert "lack an ACL" in gate(kafka, "move", desk.folder / "state", *there).stderr
    with secured.logged_in(secured.token("mover")):
        done = gate(kafka, "move", desk.folder / "state", *there)
    assert done.exit_code == 0 and "open reviews: 1" in done.stdout, done.output


def test_an_agent_cannot_write_answers_reviews_or_outcomes(secured):
    for topic in ("answer", "reviews", "outcomes", "results", "control", "forwarded", "changelog"):
        with pytest.raises(Forbidden):
            write(secured, secured.password("agent"), topic, {"id": "from-the-agent"})
        assert not any(b"from-the-agent" in (it.value or b"") for it in secured.kafka.records(topic))


@pytest.mark.parametrize("role", [*ROLES, "stranger"])
def test_the_broker_grants_each_role_its_row_of_the_table_and_no_more(secured, role):
    async def visible():
        async with admin_client(Settings(**secured.password(role))) as admin:
            topics = (await admin._send_request(MetadataRequest(None))).topics
        return {name.removeprefix(secured.kafka.prefix) for _, name, *_ in topics}

    def may_read(topic):
        try:
            read(secured, secured.password(role), topic)
        except StreamError as error:
            assert isinstance(error.__cause__, TopicAuthorizationFailedError)
            return False
        return True

    reads, writes = (ROLES[role].reads, ROLES[role].writes) if role in ROLES else ((), ())
    assert secured.kafka.run(visible()) == {*reads, *writes}
    tried = {*reads[:2], *writes[:3]}  # a topic is visible only to one who may read or write it
    assert {topic for topic in tried if may_read(topic)} == tried & set(reads)


def test_a_repair_worker_reports_and_has_groups_of_its_own_but_not_the_gates(secured):
    settings = Settings(**secured.password("worker"))

    async def join(group):
        consumer = AIOKafkaConsumer(settings.topic("retrieve"), group_id=group, **settings.client_arguments())
        try:
            await consumer.start()
            return consumer.assignment()
        finally:
            await consumer.stop()

    write(secured, secured.password("worker"), "results", {"id": "from-a-worker"})
    assert secured.kafka.wait_for("results", id="from-a-worker")
    assert len(secured.kafka.run(join(settings.topic("clients.worker.search")))) == 2
    with pytest.raises(GroupAuthorizationFailedError):
        secured.kafka.run(join(settings.group_id))


def untrusted_authority(it):
    issue(it.folder, "other-ca")
    return it.password("admin") | {"tls_ca_file": it.folder / "other-ca.crt"}


def by_another_name(it):
    if socket.gethostbyname("localhost") != "127.0.0.1":
        pytest.skip("localhost is not 127.0.0.1")
    return it.password("admin") | {
        "bootstrap": it.listener("SASL_SSL")["bootstrap"].replace("127.0.0.1", "localhost")
    }


def at(it, protocol):
    return {"bootstrap": it.listener(protocol)["bootstrap"]}


WRONG = {"sasl_password": f"wrong-{SECRET}"}
MISTAKES = {
    "PLAIN password": (lambda it: it.password("admin") | WRONG, "refused the login"),
    "SCRAM password": (lambda it: it.scram("admin", 512) | WRONG, "refused the login"),
    "expired token": (lambda it: it.token("admin", -3600), "has not expired"),
    "authority": (untrusted_authority, "not trusted.*GATE_TLS_CA_FILE"),
    "host name": (by_another_name, "not trusted.*a name that it lists"),
    "mechanism": (lambda it: it.password("admin", "SCRAM-SHA-256", "SASL_PLAINTEXT"), "GATE_SASL_MECHANISM"),
    "no certificate": (lambda it: it.listener("SSL"), "GATE_TLS_CERT_FILE"),
    "key password": (lambda it: it.certificate("x") | {"tls_key_password": SECRET}, "GATE_TLS_KEY_PASSWORD"),
    "no TLS": (lambda it: it.listener("PLAINTEXT") | at(it, "SASL_SSL"), "may want TLS"),
    "no SASL": (lambda it: it.listener("SSL") | at(it, "SASL_SSL"), "GATE_SECURITY_PROTOCOL has SASL"),
    "needless TLS": (lambda it: it.listener("SSL") | at(it, "PLAINTEXT"), "speaks TLS"),
    "needless SASL": (
        lambda it: it.password("admin", protocol="SASL_PLAINTEXT") | at(it, "PLAINTEXT"),
        "takes no SASL login",
    ),
    "no ACL": (lambda it: it.password("stranger"), "lack an ACL"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_settings_is_named_in_one_line(secured, mistake):
    login, cause = MISTAKES[mistake]
    with secured.logged_in(login(secured)) as kafka:
        done = gate(kafka, "topics", "create")
    assert done.exit_code == 1
    assert re.fullmatch(f"gate: .*{cause}.*\n", done.stderr)
    assert SECRET not in done.output


@pytest.mark.parametrize(
    ("mistake", "cause"), [(WRONG, "refused the login"), ({}, "lack an ACL")], ids=["password", "role"]
)
def test_a_worker_that_is_turned_away_says_why_and_exits(secured, mistake, cause):
    with secured.logged_in(secured.password("agent") | mistake) as kafka:
        worker = kafka.worker(policy(), "--log-format", "json", wait=False)
    assert worker.wait() == 1
    last = json.loads(worker.log.splitlines()[-1])
    assert last["level"] == "error" and cause in last["message"]
    assert SECRET not in worker.log


def test_applying_again_adds_nothing_and_names_what_goes_beyond_the_roles(secured):
    with secured.logged_in(secured.password("admin")) as kafka:
        assert gate(kafka, "acls", "apply", *GRANTS).stdout.startswith("added 0 ACLs")
        gate(kafka, "acls", "apply", "reviewer=promoted")
        done = gate(kafka, "acls", "apply", "agent=promoted")
    [warning] = done.stderr.splitlines()
    assert f"User:promoted also has Write on {kafka.prefix}reviews" in warning
    with secured.logged_in(secured.password("operator")):
        assert "only an administrator" in gate(kafka, "acls", "apply", "gate=operator").stderr
