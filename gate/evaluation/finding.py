"""Finds the receipts and the content of one proposal, or of a thread's or a subject's."""

from enum import StrEnum
from typing import Any

import msgspec

from gate.evaluation.receipts import Entry, LoggedOutcome
from gate.evaluation.story import Chapter
from gate.messages.ids import DecisionId, ref_of
from gate.messages.jsontext import fields_of, subject_digest
from gate.messages.receipts import ROUTES, ControlReceipt, DecisionReceipt
from gate.messages.record import Record

_MOST_STORIES = 1_000


class By(StrEnum):
    thread = "thread"
    subject = "subject"


class StoryFinder:
    def __init__(self, wanted: str, by: By | None, agent: str | None) -> None:
        self._wanted, self._by, self._agent = wanted, by, agent
        self._ref = named.ref if (named := DecisionId.split(wanted)).step else ""
        self._erased_at: dict[str | None, float] = {}
        self._contents: dict[tuple[str, str], dict[str, Any]] = {}
        self.stories: dict[tuple[str, str], dict[object, Chapter]] = {}

    def take(self, entry: Entry) -> None:
        if isinstance(entry, ControlReceipt) and entry.subject:
            self._erased_at[entry.subject] = entry.time
        if not isinstance(entry, Chapter) or entry.proposal_id is None:
            return
        case = entry.agent, str(entry.proposal_id)
        thread, subject = (
            (entry.thread, entry.subject) if isinstance(entry, DecisionReceipt) else (None, None)
        )
        if case in self.stories or self._is_wanted(case, thread, subject):
            chapters = self.stories.setdefault(case, {})
            key = str(entry.id) if isinstance(entry, LoggedOutcome) else msgspec.json.encode(entry)
            if (
                entry.time is not None or key not in chapters
            ):  # an outcome's receipt says more than the outcome
                chapters[key] = entry

    def take_content(self, record: Record) -> None:
        match fields_of(record.value) if record.topic in ROUTES else None:
            case {"agent": str(agent), "proposal_id": id, "digest": str(digest), "proposal": dict(proposal)}:
                case, subject = (agent, str(id)), proposal.get("subject")
                digested = None if subject is None else subject_digest(subject)
                if case in self.stories or self._is_wanted(case, proposal.get("thread"), digested):
                    self._contents.setdefault(case, {}).setdefault(digest, proposal)

    def contents(self, case: tuple[str, str]) -> dict[str, Any]:
        """None of an erased subject's, though a topic or a file may still have them."""
        decisions = (it for it in self.stories[case].values() if isinstance(it, DecisionReceipt))
        is_erased = any(it.time <= self._erased_at.get(it.subject, -1) for it in decisions)
        return {} if is_erased else self._contents.get(case, {})

    def _is_wanted(self, case: tuple[str, str], thread: object, subject: str | None) -> bool:
        if self._agent not in (None, case[0]) or len(self.stories) >= _MOST_STORIES:
            return False
        if self._by is By.thread:
            return thread is not None and str(thread) == self._wanted
        if self._by is By.subject:
            return subject == subject_digest(self._wanted)
        return case[1] == self._wanted or (bool(self._ref) and ref_of(*case) == self._ref)
