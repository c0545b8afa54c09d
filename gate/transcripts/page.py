"""A trial as one HTML file with no script, and nothing to fetch. It is written a conversation at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import ChoiceLoader, PackageLoader

from gate.evaluation.page import environment
from gate.messages.jsontext import encode
from gate.messages.turns import Turn
from gate.transcripts import results
from gate.transcripts.archive import Archive
from gate.transcripts.playing import PlayedCall
from gate.transcripts.steps import steps_of

MOST_CONVERSATIONS = 1_000
_MOST_PROBLEMS = 100
_CONTEXT_CHARACTERS = 1_200
_HELD_CHARACTERS = 20_000
_FLAGGED = "(route != 'answer' OR NOT correct)"
_ROUTES = {"answer": "Passes", "human": "To a person", "declined": "Declined"}


class Moment(NamedTuple):
    """A message, or one call in it."""

    role: str
    name: str | None
    text: str
    is_data: bool
    decided: PlayedCall | None = None

    @property
    def is_flagged(self) -> bool:
        return self.decided is not None and (self.decided.route != "answer" or self.decided.correct is False)


class TrialStory(NamedTuple):
    name: str
    place: str
    model: str | None
    flagged: Counter[tuple[str, str]]
    """By route and tool."""
    runs: list[list[Moment]]
    """Each but the last ends in a flagged step."""


def render(archive: Archive, summary: results.TrialSummary, policy: str) -> Iterator[str]:
    templates = environment(
        ChoiceLoader([PackageLoader("gate.transcripts"), PackageLoader("gate.evaluation")])
    )
    templates.finalize = _visible
    templates.filters["route"] = lambda route: _ROUTES.get(route, f"To {route}")
    return templates.get_template("trial.html").generate(
        it=summary,
        words=results,
        policy=policy,
        problems=list(results.first_problems(archive, _MOST_PROBLEMS)),
        flagged=archive.value(f"SELECT count(DISTINCT line) FROM decided WHERE {_FLAGGED}"),
        most=MOST_CONVERSATIONS,
        stories=_stories(archive),
    )


def _stories(archive: Archive) -> Iterator[TrialStory]:
    """What no label could change comes first."""
    order = "max(route = 'declined') DESC, max(authority != 'allow') DESC, line"
    query = f"SELECT line FROM decided WHERE {_FLAGGED} GROUP BY line ORDER BY {order} LIMIT ?"
    for (line,) in archive.db.execute(query, (MOST_CONVERSATIONS,)).fetchall():
        passage = archive.fullest(line)
        decided = {it.step: it for it in results.decisions(archive, "line = ?", line)}
        by_turn: dict[int, list[tuple[Turn | None, PlayedCall | None]]] = defaultdict(list)
        for step in steps_of(passage):
            by_turn[step.turn].append((step.call, decided.get(step.order)))
        story = TrialStory(passage.name, passage.place, passage.model, Counter(), [[]])
        for at, turn in enumerate(passage.turns):
            for moment in _moments(turn, by_turn[at]):
                most = _HELD_CHARACTERS if moment.is_flagged else _CONTEXT_CHARACTERS
                story.runs[-1].append(moment._replace(text=_cut(moment.text, most)))
                if moment.is_flagged and moment.decided:
                    story.flagged[moment.decided.route, moment.name or "an answer"] += 1
                    story.runs.append([])
        yield story


def _moments(turn: Turn, steps: list[tuple[Turn | None, PlayedCall | None]]) -> Iterator[Moment]:
    role, text = turn["role"], turn.get("content", "")
    if text or role == "tool":
        answer = next((decided for call, decided in steps if call is None), None)
        yield Moment(role, turn.get("name"), text, role == "tool", answer)
    for call, decided in steps:
        if call is not None:
            yield Moment("call", call["name"], encode(call["arguments"]).decode(), True, decided)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} … ({len(text) - most:,} more characters)"


def _visible(value: object) -> object:
    """A mark that reorders or hides text is spelt out, wherever the template prints it."""
    if type(value) is not str or value.replace("\n", "").isprintable():
        return value
    spaces = "\n\r\t\xa0\u202f"
    return "".join(it if it.isprintable() or it in spaces else f"[U+{ord(it):04X}]" for it in value)
