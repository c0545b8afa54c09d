"""Logs in place of a table of past cases, for the commands that learn from labels."""

from collections import Counter
from typing import Any

from gate.evaluation.receipts import EvidenceError
from gate.evaluation.sources import Source
from gate.messages.inputs import Example
from gate.messages.jsontext import canonical, digest_of
from gate.policy.model import Policy
from gate.tables.history import PastCase
from gate.tables.rows import plain
from gate.tables.text import MOST_BYTES
from gate.transcripts.archive import Archive
from gate.transcripts.labels import LabelFile
from gate.transcripts.playing import agent_of
from gate.transcripts.records import records_in
from gate.transcripts.steps import content_of, conversation_of, names_of, steps_of

NO_LABELS = "no call or answer with a stake has a label; give --labels, or `correct` in the logs"

_OF_LOGS = {"messages", "resourceSpans", "resourceLogs", "call_type", "observations", "conversations"}
_OF_TABLES = {"text", "action", "draft", "claims", "confidence", "signals", "logprobs", "samples"}


def holds_logs(source: Source) -> bool:
    """By its first record, which stays to be read. A table's row has a draft, and a log has none."""
    value: Any = next((it.value for it in records_in(source.name, source.peek())), None)
    if isinstance(value, dict) and isinstance(value.get("data"), list) and value["data"]:
        value = value["data"][0]
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], dict) and "role" in value[0]
    if not isinstance(value, dict) or _OF_TABLES & {plain(str(it).partition(".")[0]) for it in value}:
        return False
    is_observation = value.keys() & {"traceId", "trace_id"} and value.keys() & {"startTime", "start_time"}
    is_request = isinstance(value.get("request"), dict) or isinstance(value.get("input"), list)
    return bool(value.keys() & _OF_LOGS or is_observation or is_request)


def history_in(
    archive: Archive, labels: LabelFile, defaults: dict[str, str | None], policy: Policy | None
) -> tuple[list[PastCase], list[str]]:
    """Each labelled step that a live gate would have scored, and warnings. A row is a step's number."""
    cases: list[PastCase] = []
    ids: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    given, size = {it: defaults[it] for it in ("model", "family") if defaults[it]}, 0
    for passage in archive.in_order():
        for step in steps_of(passage):
            if step.number is None or (label := labels.of(archive, passage, step)) is None:
                continue
            draft = content_of(passage, step)
            example: dict[str, Any] = given | names_of(passage, step, policy.families if policy else ())
            example |= {
                "correct": label,
                "draft": draft,
                "conversation": conversation_of(passage, step, draft),
            }
            if cause := _why_unscored(example, policy):
                left_out[cause] += 1
                continue
            if (size := size + len(form := canonical(example))) > MOST_BYTES:
                raise EvidenceError(f"the labelled steps pass {MOST_BYTES >> 20} MiB; send the logs in parts")
            # A repeat is known by its id, so that must not follow from a file's name or order.
            ids[
                id := digest_of(form + (passage.name.encode() if passage.name != passage.place else b""))
            ] += 1
            agent = agent_of(passage, None if passage.agent else defaults["agent"], policy)
            cases.append(PastCase(len(cases) + 1, f"{id} {ids[id]}", agent, example))
    warnings = [f"left out {count:,} labelled steps {cause}" for cause, count in left_out.items()]
    warnings += labels.notes()
    if not cases:
        raise EvidenceError("\n".join([NO_LABELS, *warnings]))
    return cases, warnings


def _why_unscored(fields: dict[str, Any], policy: Policy | None) -> str | None:
    """Right reads must not earn trust for the writes of their family."""
    try:
        example = Example.model_validate(fields)
    except ValueError:
        return "that are malformed"
    if policy is None:
        return None
    levels = [policy.family_of(example.family)[1].consequence]
    if action := example.draft.action:
        levels.append(rule.consequence if (rule := policy.actions.get(action.name)) else None)
    return (
        None if any(policy.consequences[it or policy.highest_level] for it in levels) else "without a stake"
    )
