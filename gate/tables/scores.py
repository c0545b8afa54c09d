"""Reads scores, as Langfuse, LangSmith and promptfoo export them, into outcomes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gate.messages.decode import decode
from gate.messages.jsontext import canonical, digest_of
from gate.messages.problems import some_of
from gate.tables import cells
from gate.tables.rows import plain, read_table
from gate.tables.text import TableError

_COLUMNS = {
    "proposal_id": (
        "proposal_id",
        "vars.proposal_id",
        "testCase.vars.proposal_id",
        "metadata.proposal_id",
        "run_id",
        "trace_id",
    ),
    "thread": ("thread", "sessionId"),
    "name": ("name", "key", "reporter"),
    "score": ("correct", "success", "score", "stringValue", "value", "status"),
    "origin": ("source", "feedback_source.type", "feedback_source"),
    "time": ("updatedAt", "modified_at", "timestamp", "created_at"),
}
"""For each of ours, the names that it may have. The first that a row fills counts."""
_PEOPLE = ("annotation", "app", "audit", "review", "human")
_NO_VERDICT = re.compile(
    r"\[?(error(ed)?|exception|timeout|timed.out|skip(ped)?|pending|running|cancell?ed)\b", re.IGNORECASE
)
_PROMPTFOO_FAILED, _PROMPTFOO_BROKE = "1", "2"
_MOST_DEPTH = 3

Fields = dict[str, Any]


@dataclass(frozen=True)
class Options:
    agent: str
    renames: Mapping[str, str]
    names: Sequence[str] = ()
    source: str | None = None
    reporter: str | None = None
    scale: tuple[float, float] = (0.0, 1.0)


def read_scores(path: Path, options: Options) -> tuple[list[Fields], Counter[str]]:
    """The outcomes, and how many rows were skipped for each cause. Raises TableError."""
    rows, wanted = _rows(path, options.renames), {*map(_name, options.names)}
    names = sorted({it["name"] for it in rows if it["name"] is not None})
    if missing := sorted(wanted - {*names}):
        raise TableError(
            f"has no score named {missing[0]!r}, only {some_of(names) if names else 'unnamed ones'}"
        )
    if len(names) > 1 and not wanted:
        raise TableError(f"has the scores {some_of(names)}: say with --name which of them judge correctness")
    outcomes: dict[str, Fields] = {}
    skipped: Counter[str] = Counter()
    for row in sorted(rows, key=lambda it: it["time"]):
        if cause := "of another score" if wanted and row["name"] not in wanted else row["skipped"]:
            skipped[cause] += 1
            continue
        try:
            outcome = _outcome(row, options)
        except ValueError as error:
            raise TableError(f"row {row['number']}: {error}") from None
        if earlier := outcomes.get(key := outcome.get("supersedes") or outcome["id"]):
            is_same = earlier.get("correct") == outcome.get("correct")
            skipped["given twice" if is_same else "with a later label that differs"] += 1
        outcomes[key] = outcome
    if not outcomes and skipped.keys() - {"of another score", "without a score"}:
        raise TableError(f"has no verdict, only rows {' or '.join(skipped)}")
    if not outcomes:
        raise TableError("has no scores; name their column with --column score=NAME")
    return list(outcomes.values()), skipped


def _rows(path: Path, renames: Mapping[str, str]) -> list[Fields]:
    """Each with our columns, its `number`, and the cause for which it is `skipped`, if any."""
    if unknown := sorted(renames.keys() - _COLUMNS.keys()):
        raise TableError(f"--column: {unknown[0]!r} is not one of {', '.join(_COLUMNS)}")
    columns = {
        ours: [plain(it) for it in ([renames[ours]] if ours in renames else known)]
        for ours, known in _COLUMNS.items()
    }
    known = {name for ours, names in columns.items() if ours != "time" for name in names}
    table = read_table(path, lambda name: plain(name) in known)
    is_langsmith = any(
        it.startswith(("runid", "feedbacksource")) or it == "key" for it in map(plain, table.columns)
    )
    if is_langsmith and "thread" not in renames:
        columns["thread"].remove("sessionid")  # there it is the project
    rows = []
    for number, given in table.rows:
        flat = {name: it for name, it in _flattened(given) if not cells.is_absent(it)}
        row = {ours: next((flat[it] for it in names if it in flat), None) for ours, names in columns.items()}
        is_general = row["proposal_id"] is None and row["thread"] is None
        causes = {
            "whose evaluation broke": _has_broken(flat, given, row["score"]),
            "without a score": row["score"] is None,
            "about a whole experiment": is_general and ("sessionid" in flat or "datasetrunid" in flat),
        }
        row["name"], row["time"] = None if row["name"] is None else _name(row["name"]), _time(row["time"])
        rows.append(row | {"number": number, "skipped": next(filter(causes.get, causes), None)})
    return rows


def _flattened(fields: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, str) and value.startswith("{"):  # CSV keeps an object in one cell
            with suppress(ValueError):
                value = cells.read_json_cell(value, dict)
        if isinstance(value, dict) and depth < _MOST_DEPTH:
            yield from _flattened(value, prefix + plain(name), depth + 1)
        elif value not in (None, "") and not isinstance(value, dict | list):
            yield prefix + plain(name), value


def _has_broken(flat: Fields, given: Fields, score: Any) -> bool:
    """Tools give such a row a score of 0, though nobody judged the answer."""
    reason = str(flat.get("failurereason")).partition(".")[0]
    grading = given.get("gradingResult")
    parts = grading.get("componentResults") if isinstance(grading, dict) else None
    if isinstance(parts, list) and any(
        dict(_flattened({"it": it})).get("itmetadatagradererror") for it in parts
    ):
        return True
    if reason == _PROMPTFOO_BROKE or any(_NO_VERDICT.match(str(it)) for it in (score, flat.get("status"))):
        return True
    if reason == _PROMPTFOO_FAILED or "gradingresultpass" in flat:
        return False  # `error` then says why the answer failed
    errors = (flat.get(it, "no") for it in ("error", "errormessage", "extraerror", "responseerror"))
    return any(str(it).casefold() not in ("no", "false", "0", "0.0") for it in errors)


def _name(cell: Any) -> str:
    return unicodedata.normalize("NFC", str(cell)).strip()


def _time(cell: Any) -> float:
    """Only to tell which of two labels is the later. Where it cannot be read, the file's order does."""
    try:
        time = datetime.fromisoformat(str(cell).strip('"'))
    except ValueError:
        return 0.0
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _source(origin: Any) -> str:
    word = str(origin).strip().casefold().removeprefix("scoresource.").removeprefix("feedbacksourcetype.")
    if re.search(r"[{(]|type=", word):
        raise ValueError(f"cannot tell whether {cells.shown(origin)} is a person or a judge; give --source")
    return "complaint" if word == "complaint" else "audit" if word in _PEOPLE else "judge"


def _outcome(row: Fields, options: Options) -> Fields:
    about = "thread" if row["proposal_id"] is None else "proposal_id"
    if row[about] is None:
        raise ValueError("names no proposal; give that column with --column proposal_id=NAME")
    source, score = options.source or _source(row["origin"]), _score(row["score"], options.scale)
    if source != "judge" and score not in (0, 1):
        raise ValueError(f"a person's label is right or wrong, not {cells.shown(row['score'])}")
    outcome: Fields = {"agent": options.agent, about: cells.read_id(row[about]), "source": source}
    outcome["reporter"] = options.reporter or ((row["name"] or source) if source == "judge" else source)
    version = {}
    if source == "audit" and about == "proposal_id":
        # Every version of one label supersedes the same id, so the gate keeps the last.
        outcome["supersedes"] = _id({"agent": options.agent, about: outcome[about], "name": row["name"]})
        version = {"time": row["time"]}
    outcome |= {"correct": bool(score)} if score in (0, 1) else {"score": score}
    outcome["id"] = _id(outcome | version)  # so the same score is never counted twice
    if error := decode("outcomes", canonical(outcome)).error:
        raise ValueError(error)
    return outcome


def _id(fields: Fields) -> str:
    return f"import-{digest_of(canonical(fields))[-32:]}"


def _score(cell: Any, scale: tuple[float, float]) -> float:
    worst, best = scale
    if cells.is_percentage(cell):
        worst, best = (0.0, 100.0) if best > worst else (100.0, 0.0)
    try:
        value = float(unicodedata.normalize("NFKC", str(cell)).replace(",", ".").strip().removesuffix("%"))
    except ValueError:
        return float(cells.read_flag(str(cell).removeprefix("[").partition("]")[0]) == (best > worst))
    if not 0 <= (score := (value - worst) / (best - worst)) <= 1:
        raise ValueError(f"{cells.shown(cell)} is not from {worst:g} to {best:g}; give --scale WORST BEST")
    return round(score, 6)
