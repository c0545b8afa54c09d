"""What a release also depends on: the cap on errors, and that no withdrawal is in force."""

from collections.abc import Iterator

import numpy as np

from gate.evaluation import measures
from gate.evaluation.cases import UNKNOWN, Cases, Setting
from gate.evaluation.receipts import ANSWER, LoggedAlert
from gate.evaluation.selection import UNNAMED
from gate.evaluation.verdict import Reason
from gate.evaluation.wording import interval
from gate.learning.error_cap import ERRORS_TO_VOUCH


def reasons(cases: Cases) -> Iterator[Reason]:
    yield from _withdrawals(cases)
    for cap in np.unique(cases["max_error"][cases["max_error"] > 0]).tolist():
        yield _against_cap(cases, cap)


def _withdrawals(cases: Cases) -> Iterator[Reason]:
    """By the alerts, and by each scope's latest proposal where no later alert ended a hold on it."""
    alerts = [it for it in cases.alerts if it.route is None and it.event in ("withdrawn", "reinstated")]
    # Alerts of formats 1 and 2 name no hold.
    latest = {(it.agent, it.hold or (it.model, it.family)): it for it in alerts}
    in_force = [it for it in latest.values() if it.event == "withdrawn"]
    endings = [it for it in alerts if it.event == "reinstated"]
    order = np.argsort(cases["time"], kind="stable")
    order = order[~cases["forced"][order] | cases["withdrawn"][order]]  # another rule hides the standing
    agents = set()
    for context, row in dict(zip(cases["context"][order].tolist(), order.tolist(), strict=True)).items():
        setting, time = cases.contexts[context], cases["time"][row]
        if cases["withdrawn"][row]:
            is_withdrawn = not any(it.time >= time and _covers(it, setting) for it in endings)
            is_withdrawn |= any(_covers(it, setting) for it in in_force)
        else:
            is_withdrawn = any(it.time >= time and _covers(it, setting) for it in in_force)
        if is_withdrawn:
            agents.add(setting.agent)
    for agent in sorted(agents):
        yield Reason(
            "open", "withdrawn", f"A withdrawal of {agent!r} is in force at the end of these records."
        )


def _covers(alert: LoggedAlert, setting: Setting) -> bool:
    is_its_model = alert.model in (None, setting.model or UNNAMED)
    return alert.agent == setting.agent and is_its_model and alert.family in (None, setting.family)


def _against_cap(cases: Cases, cap: float) -> Reason:
    seen = (cases["max_error"] == cap) & (cases["ending"] == ANSWER) & ~cases["reviewed"] & cases["audited"]
    seen &= cases["final_correct"] != UNKNOWN
    if seen.sum() * cap < ERRORS_TO_VOUCH:
        text = f"{seen.sum():,} audited automatic answers are too few to vouch for a max_error of {cap:.1%}."
        return Reason("open", "cap_unvouched", text)
    error = measures.share(cases["final_correct"][seen] == 0, 1 / cases["audit_probability"][seen])
    text = (
        f"Audits find {interval(error, '.1%')} of automatic answers wrong, against a max_error of {cap:.1%}."
    )
    return Reason("against", "above_cap", text) if error.low > cap else Reason("note", "cap", text)
