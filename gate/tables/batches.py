"""Packs labelled history into `calibrate` commands whose ids follow from their content.

The gate ignores an id that it has seen. A row with an `id` travels alone, so exports may overlap or be
sorted anew. Rows without one travel in file order: two equal rows may be two cases, so only an equal batch
is a repeat.
"""

import hashlib
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gate.messages import limits
from gate.messages.jsontext import canonical
from gate.messages.refusals import RefusalCode
from gate.tables.history import PastCase, raise_problems, repeated_ids

_ROUND_CASES = 500  # small enough that live proposals are not kept waiting behind them
_ROOM_BYTES = limits.MESSAGE_BYTES - 4_096  # less the id, the agent and the operator


class CaseBatch(NamedTuple):
    id: str
    agent: str
    cases: list[PastCase]

    def command(self, operator: str) -> dict[str, Any]:
        examples = [case.example for case in self.cases]
        fields = {"id": self.id, "operator": operator, "command": "calibrate", "agent": self.agent}
        return fields | {"examples": examples}


def batches_of(cases: list[PastCase]) -> list[CaseBatch]:
    """Raises TableError for a row that names no agent, repeats an id or fits in no message."""
    by_agent: dict[str, list[tuple[PastCase, bytes]]] = {}
    problems = repeated_ids(cases)
    for case in cases:
        form = canonical(case.example)
        if case.agent is None:
            problems.append(f"row {case.row}: names no agent; add a column 'agent' or pass --agent")
        elif len(form) >= _ROOM_BYTES:
            problems.append(f"row {case.row}: has {len(form):,} bytes; the limit is {_ROOM_BYTES:,}")
        else:
            by_agent.setdefault(case.agent, []).append((case, form))
    raise_problems(problems)
    batches = []
    seen: Counter[bytes] = Counter()
    for agent, rows in by_agent.items():
        for group in _groups(rows):
            content = canonical([agent, group[0][0].id]) + b"".join(form for _, form in group)
            digest = hashlib.sha256(content).digest()[:16]
            seen[digest] += 1  # equal batches within one file are different cases
            batches.append(
                CaseBatch(f"history-{digest.hex()}-{seen[digest]}", agent, [case for case, _ in group])
            )
    return batches


def _groups(rows: list[tuple[PastCase, bytes]]) -> Iterator[list[tuple[PastCase, bytes]]]:
    group: list[tuple[PastCase, bytes]] = []
    size = 0
    for case, form in rows:
        if case.id is not None:
            yield [(case, form)]
            continue
        if len(group) == limits.EXAMPLES or size + len(form) + 1 > _ROOM_BYTES:
            yield group
            group, size = [], 0
        group.append((case, form))
        size += len(form) + 1
    if group:
        yield group


def send(
    batches: list[CaseBatch], operator: str, ask: Callable[[list[dict[str, Any]]], list[dict[str, Any]]]
) -> Iterator[tuple[Counter[str], str | None]]:
    """After each round: the cases `taken` and `repeated` so far, and any refusal."""
    tally: Counter[str] = Counter()
    for agent, group in _rounds(batches):
        # A repeat gets no answer, so the answer to an empty batch shows that the rest has been read.
        group.append(CaseBatch(f"history-end-{uuid.uuid4()}", agent, []))
        answers, refusal = ask([batch.command(operator) for batch in group]), None
        for batch, answer in zip(group, answers, strict=True):
            # The id follows from the cases, so only the operator's name can differ.
            if not answer or answer.get("code") == RefusalCode.ID_REUSED:
                tally["repeated"] += len(batch.cases)
            elif "error" in answer:
                refusal = refusal or _by_row(answer["error"], batch)
            else:
                tally["taken"] += len(batch.cases)
        yield tally, refusal


def _rounds(batches: list[CaseBatch]) -> Iterator[tuple[str, list[CaseBatch]]]:
    """A round is one agent's. Empty ones come first, to find a refused name or key before a case is sent."""
    yield from ((agent, []) for agent in dict.fromkeys(batch.agent for batch in batches))
    group: list[CaseBatch] = []
    for batch in batches:
        if group and (batch.agent != group[0].agent or sum(len(it.cases) for it in group) >= _ROUND_CASES):
            yield group[0].agent, group
            group = []
        group.append(batch)
    yield group[0].agent, group


def _by_row(error: str, batch: CaseBatch) -> str:
    return re.sub(r"^examples\[([0-9]+)\][.:]? ?", lambda it: f"row {batch.cases[int(it[1])].row}: ", error)
