import time

import pytest

from tests.server.served import RULES, Served
from tests.support.kafka import Cluster
from tests.support.office import Office


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("serve")) as server:
        yield server


@pytest.fixture(scope="module", params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def pair(request, tmp_path_factory):
    """Two servers in front of one Kafka, or one embedded server twice."""
    if request.param == "embedded":
        yield (request.getfixturevalue("embedded"),) * 2
        return
    folder = tmp_path_factory.mktemp("serve")
    with Cluster(request.getfixturevalue("broker"), folder) as kafka:
        flags = "--worker", kafka.create_topics(2).worker(RULES).url
        with (
            Served(folder / "one", RULES, *flags, kafka=kafka) as one,
            Served(folder / "two", RULES, *flags, kafka=kafka, beside=one) as two,
        ):
            one.kafka = kafka
            yield one, two


@pytest.fixture
def new_office(open_desk):
    """An `Office` that is yet to be opened. Keyword arguments replace keys of the policy."""
    offices = []

    def made(**changes):
        desk = open_desk(**changes)
        desk.now = time.time()  # the console goes by the clock
        offices.append(Office(desk))
        return offices[-1]

    yield made
    for office in offices:
        office.close()


@pytest.fixture
def office(new_office):
    return new_office().open()
