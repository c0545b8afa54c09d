"""How a case is stored. An ended one, a released action's too, is kept for long, so it has a short form.

That form leaves out what the key says and what has its usual value, and spells digests in bytes and the
shipped signals by number. It loses nothing.
"""

from itertools import compress
from operator import ne
from typing import Any

import msgspec

from gate.controller.case import KIND, Account, Case, Scored
from gate.controller.lifecycle import OPEN
from gate.learning.trace import Prediction, Scope, Trace
from gate.state import Kind, parts_of

_SHORT = b"\xc1"  # the one byte that MessagePack never uses
_DIGEST = "sha256:"
_SIGNALS = (
    *("confidence", "token_probability", "weakest_token", "evidence_coverage", "evidence_conflict"),
    *("evidence_freshness", "evidence_superseded", "source_rank", "arithmetic", "inputs_supported"),
    *("completion_proof", "effect_confirmed", "capability", "weak_area", "thread_failures", "novelty"),
    *("hedging", "ambiguity", "unsupported_words", "unsupported_numbers", "new_words", "repeated_call"),
    *("last_result_failed", "last_result_empty", "first_call", "tool_errors", "earlier_calls"),
    *("earlier_uses", "tool_unnamed", "conditional_request", "request_length", "last_result_size"),
    *(
        f"{sort}_from_{origin}"
        for sort in ("id", "address", "date", "number", "word")
        for origin in ("user", "field", "prose", "nowhere")
    ),
)
"""Stored by position: add at the end only."""
_NUMBERS = {name: at for at, name in enumerate(_SIGNALS)}
_WHOLE = {0.0: 0, 1.0: 1}  # a byte in place of nine
_FIELDS = Case.__struct_fields__
_BLANK = msgspec.structs.astuple(Case("", "", "", "", "", b"", None, "", None, None, False, None))
_OWN_FORM = [*map(_FIELDS.index, ("agent", "ref", "draft_digest", "digest", "release_id", "trace"))]
_CLAIMS, _ACCOUNT = map(_FIELDS.index, ("claims", "account"))
_OWN_SIGNALS, _LOOK = map(Scored.__struct_fields__.index, ("signals", "look"))

_encode, _decode_whole = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Case).decode


class _Packing:
    def pack(self, entry: Case) -> bytes:
        if entry.proposal and entry.phase in OPEN:
            return _encode(entry)
        values, trace = [*msgspec.structs.astuple(entry)], None
        for at in _OWN_FORM:
            values[at] = _BLANK[at]
        if (account := entry.account) and account == Account(account.stakes, account.ending, account.block):
            values[_ACCOUNT] = account.stakes, account.ending, account.block
        if entry.trace:
            scope, level, draft, *rest = msgspec.structs.astuple(entry.trace)
            if entry.claims:
                values[_CLAIMS] = [_without_look(it, draft.get(it.id)) for it in entry.claims]
            claims = [
                (
                    name,
                    it.p,
                    it.sd,
                    {_NUMBERS.get(k, k): _WHOLE.get(v, v) for k, v in it.signals.items()},
                    it.epoch,
                )
                for name, it in draft.items()
            ]
            trace = [None if scope == _scope_of(entry) else scope, level, claims, *rest]
        return _SHORT + _encode(
            (
                bytes.fromhex(entry.draft_digest.removeprefix(_DIGEST)),
                None if entry.digest == entry.draft_digest else entry.digest,
                entry.release_id and (entry.release_id == entry.decision_id or entry.release_id),
                trace,
                dict(compress(enumerate(values), map(ne, values, _BLANK))),
            )
        )

    def unpack(self, key: str, stored: bytes) -> Case:
        if not stored.startswith(_SHORT):
            return _decode_whole(stored)
        try:
            draft_digest, digest, release, trace, plain = msgspec.msgpack.decode(stored[1:])
            values = [plain.get(at, blank) for at, blank in enumerate(_BLANK)]
            scored, values[_CLAIMS] = values[_CLAIMS], []
            case = msgspec.convert(values, Case)
            _, case.agent, case.ref = parts_of(key)
            case.draft_digest = _DIGEST + draft_digest.hex()
            case.digest = digest or case.draft_digest
            case.release_id = case.decision_id if release is True else release
            if trace:
                scope, level, claims, *rest = trace
                draft = {name: [p, sd, _named(signals), epoch] for name, p, sd, signals, epoch in claims}
                case.trace = msgspec.convert([scope or _scope_of(case), level, draft, *rest], Trace)
                for it in scored:
                    if it[_LOOK] is None:
                        it[_LOOK], it[_OWN_SIGNALS] = draft[it[0]], draft[it[0]][2]
            case.claims = msgspec.convert(scored, list[Scored])
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise msgspec.DecodeError(f"an ended case is damaged: {error}") from error
        return case


CASE = Kind(KIND, Case, codec=_Packing())


def _scope_of(case: Case) -> Scope:
    return Scope(case.agent, case.model or "default", case.family)


def _without_look(claim: Scored, first: Prediction | None) -> Scored:
    """A claim that was not repaired has the look and the signals that the trace has."""
    if claim.look == first and [*claim.signals.items()] == [*claim.look.signals.items()]:
        return msgspec.structs.replace(claim, signals=None, look=None)
    return claim


def _named(signals: dict[Any, float]) -> dict[str, float]:
    return {_SIGNALS[name] if isinstance(name, int) else name: value for name, value in signals.items()}
