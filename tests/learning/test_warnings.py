"""Early warnings, the audits that they raise, and outcomes that stop."""

from tests.learning.traffic import DAY, WITH_VERIFY, honest


def stating(*confidences):
    return lambda rng: 2 * (rng.choice(confidences),)


def unlabelled(traffic, count, **fields):
    for _ in range(count):
        traffic.propose(**fields)


def test_a_shift_in_confidence_warns_without_labels_and_raises_audits_for_a_while(open_traffic):
    traffic = open_traffic(audit_rate=0.05, learning={"raised_audits": {"rate": 0.8, "proposals": 100}})
    for _ in range(400):
        traffic.propose(confidence=honest(traffic.rng)[0])
    assert not traffic.alerts
    traffic.audits = 0
    unlabelled(traffic, 40, confidence=1.0)
    [warning] = traffic.alerts
    assert (warning["cause"], warning["evidence"]["signal"]) == ("signal_shift", "confidence")
    assert traffic.status()["audit_rate"] == 0.8
    unlabelled(traffic, 100, confidence=1.0)
    assert 65 <= traffic.audits <= 95
    assert traffic.status()["audit_rate"] == 0.05


def test_a_harder_mix_of_families_brings_no_warning(open_traffic):
    traffic = open_traffic(audit_rate=0.05)
    for hard_share in (0.2, 0.8):
        for _ in range(600):
            if traffic.rng.random() < hard_share:
                traffic.run(1, stating(0.5, 0.7), ["billing"])
            else:
                traffic.run(1, stating(0.9, 0.99), ["faq"])
    assert not traffic.alerts


def test_repeated_warnings_stay_within_the_budget(open_traffic):
    raised = {"rate": 1.0, "proposals": 100, "budget": 0.02, "reserve": 50}
    traffic = open_traffic(audit_rate=0.01, learning={"raised_audits": raised})
    for spell in range(10):
        unlabelled(traffic, 150, confidence=(0.7, 0.99)[spell % 2])
    assert len(traffic.events("warning")) >= 8
    allowed = 50 + 1_500 * (0.01 + 0.02)
    assert 60 < traffic.audits < allowed + 20


def test_results_that_start_to_disagree_bring_a_warning(open_traffic):
    def worker(disagreement):
        return lambda rng, right: (
            {"status": "done", "text": "B" if rng.random() < disagreement else "A"},
            True,
        )

    traffic = open_traffic(audit_rate=0.05, routes=WITH_VERIFY, max_rounds=1)
    traffic.run(200, stating(0.7), worker=worker(0.1), consequence="high")
    assert not traffic.alerts
    traffic.run_until("warning", 80, stating(0.7), worker=worker(0.9), consequence="high")
    assert traffic.alerts[0]["cause"] == "repairs_disagree"


def test_labels_that_hint_at_drift_buy_more_labels(open_traffic):
    traffic = open_traffic(audit_rate=0.3)
    traffic.run(500)
    traffic.run_until("withdrawn", 400, lambda rng: (honest(rng)[0], 0.5))
    warning, withdrawal = (alert["cause"] for alert in traffic.alerts)
    assert warning == "drift_suspected" and withdrawal in ("miscalibration", "dead_signal")  # it is both


def test_a_withdrawal_ends_the_warnings_about_the_same_change(open_traffic):
    traffic = open_traffic(learning={"raised_audits": {"proposals": 0}})
    traffic.run(150)
    traffic.run_until("withdrawn", 15, lambda rng: (0.999, 0.0))
    traffic.run(60, lambda rng: (0.999, 0.0))
    assert traffic.alerts[-1]["event"] == "withdrawn"


def test_outcomes_that_stop_bring_a_warning_then_a_withdrawal_that_ends_when_they_return(traffic):
    traffic.run(30)
    for event in ("warning", "withdrawn"):
        unlabelled(traffic, 20)
        traffic.wait(DAY - 1)
        assert not traffic.events(event)
        traffic.wait(1)
        assert [alert["cause"] for alert in traffic.events(event)] == ["outcomes_silent"]
    assert traffic.status()["silent"]
    assert traffic.route(family="billing", model="renamed") == "human"
    assert traffic.run_until("reinstated", 50) == 20
    assert traffic.route() == "answer"


def test_complaints_do_not_break_the_silence(traffic):
    unlabelled(traffic, 20)
    traffic.outcome(traffic.propose()["proposal_id"], False, "complaint")
    traffic.wait(DAY)
    assert traffic.status()["silent"]


def test_an_idle_agent_is_never_withdrawn(traffic):
    traffic.run(30)
    traffic.wait(100 * DAY)
    assert not traffic.alerts
    unlabelled(traffic, 60)
    traffic.wait(100 * DAY)
    assert not traffic.events("withdrawn")
    assert traffic.route() == "answer"


def test_where_no_audit_is_sent_nothing_is_silent(open_traffic):
    traffic = open_traffic(audit_rate=0)
    for _ in range(3):
        for _ in range(25):
            traffic.send("proposals", text="A", confidence=0.97, family="faq")
        traffic.wait(2 * DAY)
    assert not traffic.alerts
