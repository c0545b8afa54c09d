"""Verdicts that may not be what the reviewer meant. The page asks before it sends one."""

import re
from collections.abc import Iterator
from decimal import Decimal

from gate.monitors.provenance import values_in
from gate.view.packing import Json

_NUMBER = re.compile(r"\d+(?:[.,]\d+|['\u00a0\u202f ]\d{3}(?!\d))*")
_MOST_DOUBTS = 10
_SHOWN_CHARACTERS = 60


def doubts_about(review: Json, label: Json | None, proposal: Json) -> list[str]:
    verdict, doubts = review["verdict"], []
    if verdict != "reject" and "note" in review:
        doubts.append(
            f"You wrote the note “{review['note']}”, but only a rejection takes a note to the agent."
        )
    if verdict == "approve" and label and False in (label.get("correct"), label.get("final_correct")):
        doubts.append("You labelled it wrong, and approving releases it as it is.")
    if verdict == "edit":
        doubts += _misspelt(proposal.get("action"), review.get("action"))
        doubts += _left_behind(proposal, proposal | review)
    return list(dict.fromkeys(doubts))[:_MOST_DOUBTS]


def _misspelt(old: object, new: object) -> Iterator[str]:
    """The gate does not know a tool's parameters. It would release the call, and the tool would refuse it."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    if new.get("name") != old.get("name"):
        yield f"You changed the action's name from “{old.get('name')}”, so it is another tool's call."
    before, after = old.get("arguments") or {}, new.get("arguments") or {}
    for name in ("resource", "amount"):
        if name in old and name not in new and name in before:
            yield f"You removed the action's {name}, which must stay in step with its argument."
    for name in {**before, **after} if isinstance(after, dict) else ():
        shown = name[:_SHOWN_CHARACTERS]
        if name not in before or name not in after:
            change = "added" if name in after else "removed"
            yield f"You {change} the argument “{shown}”, which the tool may refuse."
        elif isinstance(before[name], str) != isinstance(after[name], str):
            kind = "text" if isinstance(before[name], str) else "not text"
            yield f"The argument “{shown}” was {kind} before."


def _left_behind(old: Json, new: Json) -> Iterator[str]:
    """What the edit took out of the action or the text, and another part still names."""
    before, after = (dict(values_in({it: of.get(it) for it in ("action", "text")})) for of in (old, new))
    numbers = {place: _numbers(value) for place, value in after.items()}
    for place, value in before.items():
        if after.get(place) == value:
            continue
        gone = {it: text for it, text in _numbers(value).items() if it not in numbers.get(place, ())}
        whole = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)", re.IGNORECASE)
        is_replaced = place != "text" and not whole.search(after.get(place, ""))
        for other, text in after.items():
            named = [gone[it] for it in gone if it in numbers[other]]
            if other != place and (named or (is_replaced and not gone and whole.search(text))):
                shown = (named or [value])[0][:_SHOWN_CHARACTERS]
                yield f"You changed “{shown}” in {_name(place)}, but {_name(other)} still has it."


def _name(place: str) -> str:
    return "the text" if place == "text" else f"the action's {place.removeprefix('action.')}"


def _numbers(text: str) -> dict[Decimal, str]:
    """Each as it is written, under every value that it could mean: 1.500 is one and a half, or 1500."""
    found = {}
    for written in _NUMBER.findall(text):
        for spelling in {written, re.sub(r"[^\d.,]", "", written), *re.split(r"[^\d.,]", written)}:
            for point, comma in (".,", ",."):
                if re.fullmatch(rf"\d+(?:[{comma}]\d{{2,3}})*(?<![{comma}]\d\d)(?:[{point}]\d+)?", spelling):
                    found[Decimal(spelling.replace(comma, "").replace(point, "."))] = written
    return found
