from benchmarks.monitors import OFF_BY_DEFAULT, Reader
from benchmarks.speed import __main__ as speed
from benchmarks.speed.written import shares_of


def test_a_small_data_set_is_shared_among_the_paces():
    assert shares_of(5_000, [1_000, 1_000, 60]) == [1_000, 1_000, 60]
    assert shares_of(1_245, [1_000, 1_000, 60]) == [604, 604, 36]


def test_monitors_that_are_off_by_default_can_still_be_measured():
    reader = Reader(*OFF_BY_DEFAULT)
    assert reader.panel.signals.keys() >= set(OFF_BY_DEFAULT)
    assert "hedging" in reader.signals(text="It is probably Paris.").keys() - Reader().signals(
        text="Perhaps."
    )


def test_every_part_of_the_speed_benchmarks_can_be_imported():
    assert all(map(callable, (speed.EMBEDDED | speed.ON_KAFKA).values()))
