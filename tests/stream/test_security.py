"""Settings, and TLS with each SASL mechanism against a real broker that demands them."""

import base64
import ipaddress
import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gate.stream.errors import StreamError
from gate.stream.settings import Settings, WorkerSettings
from gate.stream.topics import create_topics
from tests.stream.play import harmless, policy
from tests.support.kafka import Cluster, free_port, running_broker, wait_until

PASSWORD = "correct-horse-battery"
LOGIN = {"security_protocol": "SASL_SSL", "sasl_username": "gate", "sasl_password": PASSWORD}


def test_flags_win_over_variables_and_variables_over_defaults(monkeypatch):
    monkeypatch.setenv("GATE_PREFIX", "staging.")
    monkeypatch.setenv("GATE_PORT", "7000")
    settings = WorkerSettings.load(port=7001, prefix=None)
    assert (settings.port, settings.topic("answer"), settings.group_id) == (
        7001,
        "staging.answer",
        "staging.worker",
    )
    assert settings.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"bootstrap": f"kafka://gate:{PASSWORD}@localhost:9092"}, "GATE_BOOTSTRAP: must be HOST:PORT"),
        ({"bootstrap": "localhost:99999"}, "GATE_BOOTSTRAP"),
        ({"prefix": "a b"}, "GATE_PREFIX"),
        ({"batch_size": 0}, "GATE_BATCH_SIZE"),
        ({"sasl_password": PASSWORD}, "need GATE_SECURITY_PROTOCOL"),
        (LOGIN | {"sasl_username": None}, "needs GATE_SASL_USERNAME"),
        (LOGIN | {"sasl_mechanism": "OAUTHBEARER"}, "needs GATE_SASL_TOKEN_FILE"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not_shown(flags, message):
    with pytest.raises(StreamError, match=message) as failure:
        WorkerSettings.load(**flags)
    assert PASSWORD not in str(failure.value)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_faust_connects_as_the_other_clients_do_and_no_repr_shows_the_password(mechanism):
    from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

    settings = Settings.load(**LOGIN, sasl_mechanism=mechanism)
    fausts = dict(credentials_to_aiokafka_auth(settings.faust_arguments()["broker_credentials"]))
    assert fausts.pop("ssl_context").check_hostname
    assert fausts.items() <= settings.client_arguments().items()
    assert fausts["sasl_plain_password"] == PASSWORD
    assert PASSWORD not in f"{settings!r} {settings.model_dump_json()} {settings.faust_arguments()}"


def write_certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test broker"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "ca.pem").write_bytes(certificate)
    (folder / "broker.pem").write_bytes(private + certificate)


def unsigned_token():
    """What Kafka's own validator for development accepts."""
    parts = [{"alg": "none"}, {"sub": "gate", "iat": int(time.time()) - 60, "exp": int(time.time()) + 3600}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


@pytest.mark.kafka
def test_the_worker_and_faust_work_over_tls_and_sasl_and_log_no_secret(tmp_path):
    write_certificate(tmp_path)
    (tmp_path / "token").write_text(unsigned_token())
    port, secure, controller = free_port(), free_port(), free_port()
    listeners = f"PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{secure}"
    jaas, modules = (
        "listener.name.sasl_ssl.{}.sasl.jaas.config={} required {};",
        "org.apache.kafka.common.security",
    )
    broker = [
        f"listeners={listeners},CONTROLLER://127.0.0.1:{controller}",
        f"advertised.listeners={listeners}",
        f"controller.quorum.voters=1@127.0.0.1:{controller}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={tmp_path / 'broker.pem'}",
        "sasl.enabled.mechanisms=PLAIN,OAUTHBEARER",
        jaas.format("plain", f"{modules}.plain.PlainLoginModule", f'user_gate="{PASSWORD}"'),
        jaas.format(
            "oauthbearer",
            f"{modules}.oauthbearer.OAuthBearerLoginModule",
            'unsecuredLoginStringClaim_sub="broker"',
        ),
    ]
    address, trust = f"127.0.0.1:{secure}", {"tls_ca_file": tmp_path / "ca.pem"}
    with (
        running_broker(tmp_path / "kafka", port, *broker),
        Cluster(address, tmp_path, **LOGIN, **trust) as kafka,
    ):
        worker = kafka.create_topics(1).worker(policy(), "--log-level", "debug", slow_monitors=True)
        kafka.send("proposals", harmless("private"))
        kafka.wait_for("answer")
        group = f"{kafka.prefix}monitors"
        wait_until(
            lambda: group in dict(kafka.run(kafka.admin.list_consumer_groups())), "Faust to join its group"
        )
        assert worker.stop() == 0
        assert PASSWORD not in worker.log

        def connect(**security):
            return kafka.run(create_topics(Settings(bootstrap=address, prefix=kafka.prefix, **security)))

        token = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_token_file": tmp_path / "token",
        }
        assert connect(**token, **trust)[0].partitions == 1
        for wrong in (
            LOGIN | trust | {"sasl_password": "wrong-horse"},
            LOGIN,
        ):  # the second trusts no such broker
            with pytest.raises(StreamError) as failure:
                connect(**wrong)
            assert "horse" not in str(failure.value)
