"""Folds receipts into one row a proposal. Repeats change nothing, and files may come in any order."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from math import nan, prod

import msgspec
import numpy as np

from gate.evaluation import losses
from gate.evaluation.cases import ROW, UNKNOWN, Cases, Setting, Verdicts
from gate.evaluation.labels import Label, judges_score, label_of, settle
from gate.evaluation.receipts import Entry, EvidenceError, LoggedAlert, LoggedOutcome
from gate.evaluation.selection import Selection
from gate.learning.features import CONFIDENCE
from gate.learning.figures import harm_of
from gate.messages.receipts import REPAIR_ROUTES, ROUTES, DecisionReceipt, EffectReceipt, ReviewReceipt

MOST_SIGNALS = 32
MOST_ALERTS = 10_000
_GROWTH_ROWS = 16_384
_UNSCORED = -1
_PLACE = {route: at for at, route in enumerate(ROUTES)}
_ABSENT = losses.Price(nan, 0.0, 0.0)
_NOTHING_LATER = (0, UNKNOWN, 0, UNKNOWN, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, UNKNOWN, UNKNOWN, 0, 0)

_pack = msgspec.msgpack.Encoder().encode
_unpack_claims = msgspec.msgpack.Decoder(list[tuple[str, float, float]]).decode
_unpack_sequel = msgspec.msgpack.Decoder(
    DecisionReceipt | ReviewReceipt | EffectReceipt | LoggedOutcome
).decode


_unpack_label = msgspec.msgpack.Decoder(Label).decode


class Ledger:
    def __init__(self, selection: Selection | None = None, *, needs_final_label: bool = False) -> None:
        """With `needs_final_label`, a draft's label never stands for the last version."""
        self._selection, self._needs_final_label = selection or Selection(), needs_final_label
        self._rows = np.zeros(0, ROW)
        self._count = 0
        # Hashes and packed bytes, not ids and objects: that keeps a million receipts well under a gigabyte.
        self._row_of: dict[int, int] = {}
        self._claims: dict[int, bytes] = {}
        self._labels: dict[int, tuple[bytes, ...]] = {}
        self._early: list[bytes] = []
        self._seen: set[int] = set()
        self._contexts: dict[Setting, int] = {}
        self._signals: dict[str, tuple[array[int], array[float]]] = {}
        self._blocks: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._verdicts = array("q")
        self._reviewers: dict[str, int] = {}
        self._effects: dict[int, tuple[float, str]] = {}
        self._alerts: list[LoggedAlert] = []
        self._policies: dict[str, None] = {}
        self._tally: Counter[str] = Counter()
        self._last_time = 0.0

    def add_all(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self._last_time = max(self._last_time, entry.time or 0.0)
        if not isinstance(
            entry, DecisionReceipt | ReviewReceipt | EffectReceipt | LoggedOutcome | LoggedAlert
        ):
            return
        if self._selection.agent not in (None, entry.agent):
            return
        if isinstance(entry, LoggedAlert):
            if len(self._alerts) < MOST_ALERTS and self._is_new(_pack(entry)):
                self._alerts.append(entry)
            return
        if entry.proposal_id is None:  # for a whole thread; its receipts name the proposals
            return
        self._tally["receipts"] += 1
        if isinstance(entry, DecisionReceipt) and entry.step == 1:
            self._open(entry)
        elif not self._follow(entry):
            self._early.append(_pack(entry))

    def row_of(self, agent: str, proposal_id: str) -> int | None:
        row = self._row_of.get(hash((agent, proposal_id)))
        return None if row == _UNSCORED else row

    def close(self) -> Cases:
        """Raises EvidenceError if no proposal was scored."""
        for packed in self._early:
            self._tally["without_start"] += not self._follow(_unpack_sequel(packed))
        if not self._count:
            raise EvidenceError(f"found no receipt of a scored proposal{self._selection.described()}")
        for row, packed_labels in self._labels.items():
            self._settle(row, [_unpack_label(it) for it in packed_labels])
        self._tally.update(f"effect_{status}" for _, status in self._effects.values())
        for held in (self._row_of, self._claims, self._labels, self._early, self._seen, self._effects):
            held.clear()
        reviewed, reviewer, digest, approves = np.frombuffer(self._verdicts, np.int64).reshape(-1, 4).T
        return Cases(
            rows=self._rows[: self._count],
            contexts=list(self._contexts),
            signals={name: (np.asarray(at), np.asarray(it)) for name, (at, it) in self._signals.items()},
            blocks={name: np.asarray(rows) for name, rows in self._blocks.items()},
            verdicts=Verdicts(reviewed, reviewer, digest, approves == 1, list(self._reviewers)),
            alerts=sorted(self._alerts, key=lambda alert: alert.time),
            tally=self._tally,
            policies=list(self._policies),
            last_time=self._last_time,
        )

    def _is_new(self, *identity: object) -> bool:
        size = len(self._seen)
        self._seen.add(hash(identity))
        return len(self._seen) > size

    def _open(self, decision: DecisionReceipt) -> None:
        key = hash((decision.agent, str(decision.proposal_id)))
        earlier = self._row_of.get(key)
        if not (is_selected := self._selection.has(decision)) or not decision.is_weighed:
            self._tally["unscored"] += is_selected and earlier != _UNSCORED
            self._row_of[key] = _UNSCORED
            return
        if earlier not in (None, _UNSCORED) and self._rows["time"][earlier] == decision.time:
            return  # an id that returns at another time is a new proposal, as it is after the retention
        row = self._row_of[key] = self._count
        self._count += 1
        if row == len(self._rows):
            self._rows.resize(row + max(_GROWTH_ROWS, row // 8), refcheck=False)
        self._rows[row] = self._first_decision(decision) + _NOTHING_LATER
        self._policies[decision.policy.digest] = None
        if len(decision.claims) > 1:
            released = {it.id for it in losses.released_claims(decision)}
            self._claims[row] = _pack(
                [(it.id, it.stake * (it.id in released), it.p) for it in decision.claims]
            )
        self._note_monitors(row, decision)
        self._advance(row, decision)

    def _first_decision(self, decision: DecisionReceipt) -> tuple[object, ...]:
        stake = sum(it.stake for it in decision.claims)
        prices = [losses.price_of(decision, it, stake) if it in decision.losses else _ABSENT for it in ROUTES]
        intended = decision.intended
        chance = [decision.exploration.get(it, 0.0) for it in ROUTES]
        chance[_PLACE[intended]] += max(1 - sum(chance), 0.0)
        # A suspended route that exploration may try is on offer to nobody else.
        permitted = {it for it in decision.permitted if it in decision.losses} | {intended}
        stated = [it.signals[CONFIDENCE] for it in decision.claims if CONFIDENCE in it.signals]
        context = Setting(decision.agent, decision.model, decision.family)
        return (
            decision.time,
            self._contexts.setdefault(context, len(self._contexts)),
            decision.p_correct,
            min(max(min(stated), 0.0), 1.0) if stated else nan,
            stake,
            prices[0].loss - prices[0].cost,
            *zip(*prices, strict=True),
            chance,
            max(terms.fallback or 0.0 for terms in decision.terms.values()),
            sum(1 << _PLACE[it] for it in permitted),
            _PLACE[decision.route],
            _PLACE[intended],
            decision.path == "rule",
            "withdrawn" in (decision.reason, decision.barred.get("answer")),
            decision.shadow,
            decision.audit_probability,
            decision.audit_chance,
            decision.audited,
            decision.max_error or 0.0,
        )

    def _note_monitors(self, row: int, decision: DecisionReceipt) -> None:
        riskiest = max(decision.claims, key=lambda claim: claim.stake * (1 - claim.p))
        for name, value in riskiest.signals.items():
            if name not in self._signals:
                if len(self._signals) == MOST_SIGNALS:
                    self._tally["signals_left_out"] += 1
                    continue
                self._signals[name] = array("i"), array("d")
            rows, values = self._signals[name]
            rows.append(row)
            values.append(value)
        findings = decision.findings + [it for claim in decision.claims for it in claim.findings]
        for monitor in dict.fromkeys(it.monitor for it in findings if it.blocks):
            self._blocks[monitor].append(row)

    def _follow(self, entry: DecisionReceipt | ReviewReceipt | EffectReceipt | LoggedOutcome) -> bool:
        row = self._row_of.get(hash((entry.agent, str(entry.proposal_id))))
        if row is None or row == _UNSCORED:
            return row is not None
        if isinstance(entry, DecisionReceipt):
            self._advance(row, entry)
        elif isinstance(entry, LoggedOutcome):
            self._label(row, entry)
        elif isinstance(entry, EffectReceipt):
            if entry.time >= self._effects.get(row, (0.0, ""))[0]:
                self._effects[row] = entry.time, entry.status
        elif self._is_new(row, str(entry.id)):
            reviewer = self._reviewers.setdefault(entry.reviewer, len(self._reviewers))
            self._verdicts.extend((row, reviewer, hash(entry.digest), entry.verdict == "approve"))
        return True

    def _advance(self, row: int, decision: DecisionReceipt) -> None:
        case, step, route = self._rows[row], decision.step, decision.route
        if step > case["step"]:
            case["step"], case["latest_route"], case["latest_at"] = step, _PLACE[route], decision.time
            case["spent"] = decision.spent
        if route in ("answer", "declined") or decision.shadow:
            case["ending"], case["expired"] = _PLACE[route], decision.operation == "expire"
        if route == "human":
            case["reviewed"] = True
            if terms := decision.terms.get("human"):
                case["review_cost"] = losses.listed_review_cost(terms)
        if "queue_full" in (decision.reason, decision.barred.get("human")):
            case["turned_away"] = True
        if step == 1:
            return
        if any(it.p_before is not None and it.changed is not False for it in decision.claims):
            case["revised"] = True
        if route not in REPAIR_ROUTES and not 0 < case["exit_step"] <= step:
            self._leave_repairs(row, decision)

    def _leave_repairs(self, row: int, decision: DecisionReceipt) -> None:
        case, route = self._rows[row], decision.route
        case["exit_step"], case["exit_at"], case["exit_risk"] = decision.step, decision.time, 0.0
        if route in decision.losses and decision.claims:
            price = losses.price_of(decision, route, sum(it.stake for it in decision.claims))
        else:  # denied or expired: the work is lost as if it had been declined at once
            lost = float(case["loss"][_PLACE["declined"]])
            price = losses.Price(lost, lost, 0.0)
        if route == "answer" and decision.is_weighed:
            claims = losses.released_claims(decision)
            case["exit_risk"], case["exit_p"] = losses.risk_of(claims), prod(it.p for it in claims)
            case["exit_stake"] = sum(it.stake for it in claims)
        case["exit_cost"] = decision.spent + price.loss - case["exit_risk"]

    def _label(self, row: int, outcome: LoggedOutcome) -> None:
        if outcome.source != "judge":
            self._labels[row] = (*self._labels.get(row, ()), _pack(label_of(outcome)))
        elif (score := judges_score(outcome)) is not None and not self._rows[row]["judged"]:
            self._rows[row]["judged"] = 1 + round(100 * score)

    def _settle(self, row: int, labels: list[Label]) -> None:
        case = self._rows[row]
        claims = _unpack_claims(self._claims[row]) if row in self._claims else []
        correct, final, known, verdicts, complaints = settle(
            labels, [it for it, _, _ in claims], case["exit_at"]
        )
        self._tally["complaints"] += complaints
        self._tally["labelled_twice"] += len(verdicts) > 1
        self._tally["labels_conflict"] += len(set(verdicts)) > 1
        if correct is None and case["step"] == 1 and case["route"] == _PLACE["answer"]:
            correct = final
        if correct is not None:
            case["correct"] = correct
            case["harm"] = harm_of(claims, correct, known) if claims else case["stake"] * (not correct)
        if final is not None or (correct is not None and not (case["revised"] or self._needs_final_label)):
            case["final_correct"] = correct if final is None else final
