from pathlib import Path

import pytest

from tests.support.desk import Desk

pytest_plugins = ["tests.support.kafka", "tests.support.browser"]

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def open_desk(tmp_path):
    """Opens a `Desk` on the test policy; keyword arguments replace its top-level keys."""
    desks = []

    def opened(**changes):
        desks.append(Desk(tmp_path / f"desk-{len(desks)}", **changes))
        return desks[-1]

    yield opened
    for desk in desks:
        desk.close()


@pytest.fixture
def desk(open_desk):
    return open_desk()
