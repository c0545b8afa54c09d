"""Settings and their secrets. `tests/kafka/test_secured.py` tries them on a broker that demands them."""

import pytest

from gate.kafka.errors import StreamError
from gate.kafka.settings import Settings, WorkerSettings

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
