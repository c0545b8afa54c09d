"""The words in which an audience is told a probability."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gate.messages.fields import Input, Probability

_WORDS = re.compile(r"(?:[^\W\d_]+(?:[ ',-]{1,2}[^\W\d_]+)*,?)?")
_DENIES = re.compile(
    r"\b(?:not?|never|cannot|hardly|scarcely|unlikely|improbabl[ey]|impossibl[ey]|doubt(?:ful)?|false)\b|n't\b",
    re.IGNORECASE,
)


def _insertable(words: str) -> str:
    if not _WORDS.fullmatch(words):
        raise ValueError("goes into a sentence, so it must be plain words, without numbers or markup")
    if denial := _DENIES.search(words):
        raise ValueError(f"{denial[0]!r} would turn a claim into its opposite; use words such as 'possibly'")
    return words


Insertable = Annotated[str, Field(max_length=60), AfterValidator(_insertable)]


class Term(Input):
    """One step of an audience's scale."""

    phrase: Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
    """The words that stand for this probability, in up to 100 characters of any language."""
    band: Annotated[list[Probability], Field(min_length=2, max_length=2)]
    """What the phrase promises: the least and the most share of such answers that are right."""
    min_p: Probability | None = None
    """The least calibrated probability that earns it. Where absent, the band's lower end."""
    adverb: Insertable | None = None
    """Replaces a word such as "definitely". Empty removes the word; absent leaves it."""
    lead: Insertable | None = None
    """Replaces an opening such as "I am sure that". Empty removes it; absent leaves it."""

    @model_validator(mode="after")
    def _band_rises(self) -> Self:
        if self.band[0] >= self.band[1]:
            raise ValueError("band must be two probabilities, the lower first, such as [0.7, 0.9]")
        return self

    @property
    def threshold(self) -> float:
        return self.band[0] if self.min_p is None else self.min_p


def _monotone(terms: list[Term]) -> list[Term]:
    if len({term.phrase for term in terms}) < len(terms):
        raise ValueError("names one phrase twice")
    for surer, weaker in pairwise(terms):
        if weaker.band[1] > surer.band[0] or weaker.threshold >= surer.threshold:
            raise ValueError(
                f"{weaker.phrase!r} must lie below {surer.phrase!r}, in its band and its min_p: "
                "list the surest phrase first"
            )
    if terms[-1].threshold or terms[-1].band[0]:
        raise ValueError("the last phrase takes all that is left, so its band and min_p must start at 0")
    return terms


Audience = Annotated[list[Term], Field(min_length=1, max_length=12), AfterValidator(_monotone)]


def _scale(*steps: tuple[str, float, str, str]) -> list[Term]:
    tops = [1.0, *(low for _, low, _, _ in steps)]
    return [
        Term(phrase=phrase, band=[low, high], adverb=adverb, lead=lead)
        for (phrase, low, adverb, lead), high in zip(steps, tops, strict=False)
    ]


_PLAIN = "", ""
_VERY_LIKELY = "very probably", "It is very likely that"
_LIKELY = "probably", "It is likely that"
_POSSIBLE = "possibly", "It is possible that"

SHIPPED = {
    "general": _scale(
        ("almost certain", 0.95, *_PLAIN),
        ("very likely", 0.85, *_VERY_LIKELY),
        ("likely", 0.65, *_LIKELY),
        ("uncertain", 0.35, *_POSSIBLE),
        ("unlikely", 0.0, *_POSSIBLE),
    ),
    "technical": _scale(
        ("virtually certain", 0.99, *_PLAIN),
        ("very likely", 0.9, *_VERY_LIKELY),
        ("likely", 0.66, *_LIKELY),
        ("about as likely as not", 0.33, *_POSSIBLE),
        ("unlikely", 0.1, *_POSSIBLE),
        ("very unlikely", 0.0, *_POSSIBLE),
    ),
    "brief": _scale(
        ("high confidence", 0.9, *_VERY_LIKELY),
        ("medium confidence", 0.6, *_LIKELY),
        ("low confidence", 0.0, *_POSSIBLE),
    ),
}


def term_for(audience: Sequence[Term], p: float) -> Term:
    """Monotone, since the policy holds an audience's thresholds and bands to one order."""
    return next((term for term in audience if p >= term.threshold), audience[-1])
