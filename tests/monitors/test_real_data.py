from statistics import mean

from benchmarks.monitors import ORDERS, Reader, corpora, mmlu, online_brier


def test_combined_signals_predict_no_worse_than_the_best_alone(shared_data):
    cases = mmlu(shared_data)
    combined, tokens = (
        mean(online_brier(cases, only, it) for it in ORDERS) for only in (None, "token_probability")
    )
    assert combined <= tokens
    # These are 0.02 behind, a hundred times what the order changes, so one order tells.
    assert combined < min(online_brier(cases, only, 0) for only in ("sample_agreement", "sample_entropy"))


def test_ordinary_answers_and_prose_are_not_blocked(shared_data):
    reader, confirmed_sums = Reader(), 0
    for name, proposals in corpora(shared_data).items():
        for fields in proposals[:: 1 if "airline" in name else 10]:
            [reading] = reader.read(**fields).readings
            if "evidence" not in name:
                assert not any(it.blocks for it in reading.findings), reading
            confirmed_sums += "inputs_supported" in reading.signals
    assert confirmed_sums > 5
