"""`gate dead-letters` against a real worker."""

import json
import time

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from gate.authority.signatures import public_key_of, sign
from gate.keys import create_key
from gate.messages import limits
from tests.support.commands import gate
from tests.support.kafka import Cluster, wait_until
from tests.support.play import AGENTS, harmless, policy

SIGNER, PLAIN = AGENTS


@pytest.fixture(scope="module")
def kafka(broker, tmp_path_factory):
    with Cluster(broker, tmp_path_factory.mktemp("letters")) as cluster:
        cluster.key_file = cluster.folder / "agent.key"
        cluster.key = create_key(cluster.key_file)
        cluster.policy = policy(agents={SIGNER: {"keys": [public_key_of(cluster.key)]}, PLAIN: {}})
        cluster.create_topics(2).worker(cluster.policy)
        yield cluster


def listed(kafka, *flags):
    return [
        json.loads(line) for line in gate(kafka, "dead-letters", "list", "--json", *flags).stdout.splitlines()
    ]


def refused(kafka, value, key=None):
    """Sends a proposal, and returns its letter as the command lists it."""
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    sent = kafka.send("proposals", value, partition=1, headers=[sign(key, "proposals", value)] if key else [])
    [letter] = wait_until(
        lambda: [it for it in listed(kafka) if it.get("offset") == sent.offset], "the letter"
    )
    return letter


def test_the_original_is_sent_with_its_signature_once_the_policy_has_the_key(kafka):
    new_key = create_key(kafka.folder / "new.key")
    letter = refused(kafka, harmless("rotated", SIGNER, sent_at=time.time()), new_key)
    assert "signature" in letter["error"]
    agents = {SIGNER: {"keys": [public_key_of(key) for key in (kafka.key, new_key)]}, PLAIN: {}}
    edition = kafka.policy | {"agents": agents, "revision": 1}
    kafka.send("control", {"id": 1, "operator": "o", "command": "set_policy", "policy": edition})
    wait_until(
        lambda: all(it["policy"]["revision"] for it in kafka.workers[0].status()["partitions"].values()),
        "the new policy",
    )
    sent = len(kafka.records("proposals"))
    assert gate(kafka, "dead-letters", "resubmit", letter["letter"], "--dry-run").stdout.startswith(
        "would send"
    )
    assert len(kafka.records("proposals")) == sent
    assert gate(kafka, "dead-letters", "resubmit", letter["letter"]).exit_code == 0
    assert kafka.wait_for("answer", proposal_id="rotated")


def test_a_correction_of_a_signed_record_must_be_signed_anew(kafka):
    letter = refused(kafka, harmless("typo", SIGNER, confidance=0.9), kafka.key)["letter"]
    assert "would be refused again" in gate(kafka, "dead-letters", "resubmit", letter).stderr
    fields = json.loads(gate(kafka, "dead-letters", "show", letter).stdout)
    del fields["confidance"]
    (path := kafka.folder / "mended.json").write_text(json.dumps(fields))
    assert "give --key" in gate(kafka, "dead-letters", "resubmit", letter, "--corrected", path).stderr
    done = gate(kafka, "dead-letters", "resubmit", letter, "--corrected", path, "--key", kafka.key_file)
    assert done.exit_code == 0
    assert kafka.wait_for("answer", proposal_id="typo")


def test_a_record_too_large_for_its_letter_is_fetched_by_offset_while_the_topic_has_it(kafka):
    large, small = b"\xff\x00" * limits.MESSAGE_BYTES, b"not json"
    letters = [refused(kafka, value) for value in (large, small)]
    assert gate(kafka, "dead-letters", "show", letters[0]["letter"]).stdout_bytes == large
    log = TopicPartition(kafka.prefix + "proposals", 1)
    kafka.run(kafka.admin.delete_records({log: RecordsToDelete(letters[1]["offset"] + 1)}))
    assert "no longer holds it" in gate(kafka, "dead-letters", "show", letters[0]["letter"]).stderr
    assert gate(kafka, "dead-letters", "show", letters[1]["letter"]).stdout_bytes == small


def test_the_list_filters_and_shows_a_senders_text_as_text(kafka):
    names = ["[bold]first[/bold]\x1b[2J\n", "second"]
    for name in names:
        refused(kafka, {"id": name, "agent": "lister"})
    assert [it["id"] for it in listed(kafka, "--agent", "lister")] == names
    assert [it["id"] for it in listed(kafka, "--agent", "lister", "--limit", 1)] == ["second"]
    assert listed(kafka, "--agent", "lister", "--topic", "reviews") == []
    assert r"[bold]first[/bold]\x1b[2J\n" in gate(kafka, "dead-letters", "list", "--agent", "lister").stdout


@pytest.mark.parametrize(
    ("letter", "message"),
    [("0:999999", "no dead letter 0:999999"), ("9:0", "no dead letter 9:0"), ("p-1", "PARTITION:OFFSET")],
)
def test_a_letter_that_does_not_exist_is_named(kafka, letter, message):
    done = gate(kafka, "dead-letters", "resubmit", letter)
    assert done.exit_code and message in done.stderr
